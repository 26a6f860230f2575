"""Seeded synthetic streams: ordinary ones, and the kinds that break incremental solvers."""

from collections.abc import Callable

import numpy as np

Generator = Callable[[np.random.Generator, int, int], np.ndarray]
ORDINARY: dict[str, Generator] = {}
HARD: dict[str, Generator] = {}


def make(name: str, n: int, d: int, seed: int = 0) -> np.ndarray:
    """Return `n` rows of `d` features of the named stream."""
    return (ORDINARY | HARD)[name](np.random.default_rng(seed), n, d).astype(float)


def as_dicts(rows: np.ndarray) -> list[dict[str, float]]:
    keys = [f"x{j}" for j in range(rows.shape[1])]
    return [dict(zip(keys, row, strict=True)) for row in rows.tolist()]


def _noise(rng: np.random.Generator, n: int, d: int) -> np.ndarray:
    return rng.normal(size=(n, d))


def _modes(rng: np.random.Generator, n: int, d: int) -> np.ndarray:
    return 5 * _noise(rng, 3, d)[rng.integers(3, size=n)] + _noise(rng, n, d)


def _circle(rng: np.random.Generator, n: int, d: int) -> np.ndarray:
    angle = rng.uniform(0, 2 * np.pi, n)
    return np.column_stack([np.cos(angle), np.sin(angle), np.zeros((n, d))])[:, :d]


def _stuck(rng: np.random.Generator, n: int, d: int) -> np.ndarray:
    rows = _noise(rng, n, d)
    rows[n // 4 : 3 * n // 4, 0] = rows[n // 4, 0]
    rows[:, 1:2] = 7.0
    return rows


def _spikes(rng: np.random.Generator, n: int, d: int) -> np.ndarray:
    size = rng.choice([1e3, 1e9, 1e300], size=(n, d))
    return _noise(rng, n, d) * np.where(rng.random((n, d)) < 0.01 / d, size, 1.0)


def _steps(rng: np.random.Generator, n: int, d: int) -> np.ndarray:
    return 3 * _noise(rng, n, d)[np.cumsum(rng.random(n) < 0.01) % n]


ORDINARY.update(
    gaussian=_noise,
    drifting=lambda rng, n, d: _noise(rng, n, d) + 0.03 * _noise(rng, n, d).cumsum(axis=0),
    multimodal=_modes,
    quantised=lambda rng, n, d: (2 * _noise(rng, n, d)).round(),
    heavy_tailed=lambda rng, n, d: rng.standard_t(2, size=(n, d)),
)
HARD.update(
    constant=lambda rng, n, d: np.ones((n, 1)) * _noise(rng, 1, d),
    duplicates=lambda rng, n, d: _noise(rng, 5, d)[rng.integers(5, size=n)],
    binary=lambda rng, n, d: rng.integers(2, size=(n, d)),
    circle=_circle,
    line=lambda rng, n, d: _noise(rng, n, 1) * _noise(rng, 1, d),
    ramp=lambda rng, n, d: np.arange(n)[:, None] * _noise(rng, 1, d),
    steps=_steps,
    walk=lambda rng, n, d: _noise(rng, n, d).cumsum(axis=0),
    stuck=_stuck,
    offset=lambda rng, n, d: 1e9 + _noise(rng, n, d),
    jump=lambda rng, n, d: _noise(rng, n, d) + 1e9 * (np.arange(n)[:, None] > n // 3),
    spikes=_spikes,
)
