"""Streams with empty space inside them, and anomalies placed there."""

from typing import NamedTuple

import numpy as np

SEPARATION = 12.0  # between modes, in standard deviations


class Shape(NamedTuple):
    rows: np.ndarray
    labels: np.ndarray  # True for the rows in a gap; none before `WARM_UP`


WARM_UP = 1000


def _plant(normal: np.ndarray, gaps: np.ndarray, rng: np.random.Generator) -> Shape:
    labels = (rng.random(len(normal)) < 0.01) & (np.arange(len(normal)) >= WARM_UP)
    normal[labels] = gaps[rng.integers(len(gaps), size=labels.sum())]
    return Shape(normal, labels)


def modes(
    count: int, d: int, *, noise_channels: int = 0, dwell: int = 1, n: int = 4000, seed: int = 0
) -> Shape:
    """Gaussian modes, each kept for `dwell` rows. Anomalies lie half way between two."""
    rng = np.random.default_rng(seed)
    first, second = np.triu_indices(count, 1)
    centers = np.zeros((count, d))
    while np.linalg.norm(centers[first] - centers[second], axis=1).min() < SEPARATION:
        centers = rng.uniform(-1.5, 1.5, (count, d)) * SEPARATION
    centers = np.pad(centers, ((0, 0), (0, noise_channels)))
    middles = (centers[first] + centers[second]) / 2
    clearance = np.linalg.norm(middles[:, None] - centers, axis=2).min(axis=1)
    middles = np.repeat(middles[clearance >= 0.49 * SEPARATION], 50, axis=0)
    mode = rng.integers(count, size=n) if dwell == 1 else np.arange(n) // dwell % count
    normal = centers[mode] + rng.normal(size=(n, centers.shape[1]))
    return _plant(normal, middles + 0.5 * rng.normal(size=middles.shape), rng)


def ring(width: float = 0.05, n: int = 4000, seed: int = 0) -> Shape:
    """A unit circle with noise. Anomalies lie within half its radius of the centre."""
    rng = np.random.default_rng(seed)
    angle = rng.uniform(0, 2 * np.pi, n)
    circle = np.column_stack([np.cos(angle), np.sin(angle)])
    inside = circle * rng.uniform(0, 0.5, (n, 1))
    return _plant(circle + width * rng.normal(size=(n, 2)), inside, rng)
