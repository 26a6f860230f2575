"""Seeded streams with one known change, and streams with none."""

from collections.abc import Callable

import numpy as np
from scipy.signal import lfilter

Quiet = Callable[[np.random.Generator, int, int], np.ndarray]


def noise(rng: np.random.Generator, n: int, d: int) -> np.ndarray:
    return rng.normal(size=(n, d))


def autoregress(rows: np.ndarray, coefficient: float) -> np.ndarray:
    """Return an AR(1) stream of the same variance, driven by `rows`."""
    start = coefficient * rows[-1:]
    return lfilter([np.sqrt(1 - coefficient**2)], [1, -coefficient], rows, axis=0, zi=start)[0]


def correlate(rows: np.ndarray, correlation: float | np.ndarray) -> np.ndarray:
    """Give the first two features a correlation, and leave every marginal as it is."""
    rows = rows.copy()
    rows[:, 1] = correlation * rows[:, 0] + np.sqrt(1 - correlation**2) * rows[:, 1]
    return rows


def _cycle(rng: np.random.Generator, n: int, d: int) -> np.ndarray:
    angle = 2 * np.pi * (np.arange(n)[:, None] / rng.uniform(20, 600, d) + rng.random(d))
    return np.sin(angle) + 0.3 * noise(rng, n, d)


def _gappy(rng: np.random.Generator, n: int, d: int) -> np.ndarray:
    return np.where(rng.random((n, d)) < 0.2, np.nan, noise(rng, n, d))


QUIET: dict[str, Quiet] = {
    "Gaussian": noise,
    "Student t, 3 degrees": lambda rng, n, d: rng.standard_t(3, (n, d)),
    "Cauchy": lambda rng, n, d: rng.standard_cauchy((n, d)),
    "AR(1) at 0.9": lambda rng, n, d: autoregress(noise(rng, n, d), 0.9),
    "0/1 at 0.5": lambda rng, n, d: 1.0 * (rng.random((n, d)) < 0.5),
    "0/1 at 0.05": lambda rng, n, d: 1.0 * (rng.random((n, d)) < 0.05),
    "0/1 at 0.005": lambda rng, n, d: 1.0 * (rng.random((n, d)) < 0.005),
    "constant": lambda rng, n, d: np.ones((n, 1)) * noise(rng, 1, d),
    "log-normal": lambda rng, n, d: np.exp(noise(rng, n, d)),
    "common factor": lambda rng, n, d: 2 * noise(rng, n, 1) + noise(rng, n, d),
    "random walk": lambda rng, n, d: noise(rng, n, d).cumsum(axis=0),
    "AR(1) at 0.98 under noise": lambda rng, n, d: (
        autoregress(noise(rng, n, d), 0.98) + noise(rng, n, d)
    ),
    "AR(2), smooth": lambda rng, n, d: autoregress(autoregress(noise(rng, n, d), 0.9), 0.8),
    "cycles under noise": _cycle,
    "20% missing": _gappy,
}


def _first(rows: np.ndarray) -> np.ndarray:
    return np.arange(rows.shape[1]) == 0


def _cross(rows: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Every feature takes the size of the first: no marginal and no correlation changes."""
    return np.where(after, np.abs(rows[:, :1]) * np.sign(rows), rows)


NEED_TWO_FEATURES = ("correlation", "shape")

# Each takes Gaussian rows, and a column that is True after the change.
CHANGES: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "mean +1.5 sd, one feature": lambda rows, after: rows + 1.5 * (after & _first(rows)),
    "spread doubled": lambda rows, after: rows * np.where(after, 2, 1),
    "spread halved": lambda rows, after: rows * np.where(after, 0.5, 1),
    "correlation +0.9 to -0.9": lambda rows, after: correlate(
        rows, np.where(after[:, 0], -0.9, 0.9)
    ),
    "spread doubled, one feature": lambda rows, after: rows * np.where(after & _first(rows), 2, 1),
    "spread halved, one feature": lambda rows, after: rows * np.where(after & _first(rows), 0.5, 1),
    "correlation 0 to +0.9": lambda rows, after: correlate(rows, np.where(after[:, 0], 0.9, 0)),
    "correlation 0.99, one of the two +0.3 sd": lambda rows, after: (
        correlate(rows, 0.99) + 0.3 * (after & _first(rows))
    ),
    "shape: a cloud becomes an X": _cross,
    "mean +0.4 sd, every feature": lambda rows, after: rows + 0.4 * after,
    "mean +5 sd, one AR(1) feature": lambda rows, after: (
        autoregress(rows, 0.9) + 5 * (after & _first(rows))
    ),
}


def with_change(name: str, d: int, before: int, after: int, seed: int) -> np.ndarray:
    rows = noise(np.random.default_rng(seed), before + after, d)
    return CHANGES[name](rows, np.arange(len(rows))[:, None] >= before)


def three_levels(seed: int) -> np.ndarray:
    """Three levels with three spreads, 1000 rows each."""
    rng = np.random.default_rng(seed)
    return rng.normal(np.repeat([0.8, 0.4, 0.6], 1000), np.repeat([0.05, 0.02, 0.1], 1000))
