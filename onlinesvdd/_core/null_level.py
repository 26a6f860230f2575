"""How far apart two windows lie when nothing changes, measured on the stream's own past."""

import math

from onlinesvdd._core.jit import jit
from onlinesvdd._core.kernels import Kernel
from onlinesvdd._core.struct import Matrix, Vector

DOUBTED, BELIEVED = 1.5, 3.0  # in standard errors
BATCHES_PER_WINDOW = 4


@jit
def surprise(z: float) -> float:
    """Return -ln P(Z > z) for a standard normal, to within 0.06. It is ln 2 for z <= 0."""
    z = max(z, 0.0)
    return z * z / 2 + math.log((z + math.sqrt(z * z + 8 / math.pi)) * math.sqrt(math.pi / 2))


@jit
def chi_square_deviate(ratio: float, freedom: float) -> float:
    """Return the normal deviate of a chi-square that is `ratio` times its mean."""
    variance = 2 / (9 * freedom)
    return (max(ratio, 0.0) ** (1 / 3) - 1 + variance) / math.sqrt(variance)


@jit
def believed_inflation(ratio: float, n_batches: float, freedom: float) -> float:
    """Turn a measured ratio of variances into one to rely on: 1 if it could be chance, and on
    the high side if not. Each difference of two batches has `freedom` degrees of freedom.
    """
    freedom *= 1.5 * (n_batches - 1.5)  # overlapping batches
    belief = (chi_square_deviate(ratio, freedom) - DOUBTED) / (BELIEVED - DOUBTED)
    return 1 + min(max(belief, 0.0), 1.0) * (ratio * (1 + math.sqrt(2 / freedom)) - 1)


@jit
def series_inflation(values: Vector, count: int, size: int) -> float:
    """Return how much more adjacent windows of `values` differ than if rows were independent.

    `values` is overwritten.
    """
    total = squares = 0.0
    for i in range(count):
        value = values[i]
        values[i] = total
        total += value
        squares += value * value
    values[count] = total
    variance, inflation = squares / count - (total / count) ** 2, 1.0
    for batch in (max(size // BATCHES_PER_WINDOW, 2), size):
        if count >= 3 * batch and variance > 1e-9:
            spread, n = 0.0, 0
            for i in range(count, 2 * batch - 1, -1 - batch // 8):
                spread += (values[i] - 2 * values[i - batch] + values[i - 2 * batch]) ** 2
                n += 1
            ratio = spread / (n * 2 * batch * variance)
            inflation = max(inflation, believed_inflation(ratio, count / batch, 1.0))
    return inflation


@jit
def kernel_null(
    kernel: Kernel, series: Matrix, count: int, size: int, query: Vector, rows: Matrix
) -> tuple[float, float]:
    """Return the mean and variance of `BallPair.separation` on the first `count` columns.

    For independent rows it is a weighted sum of chi-squares with mean 1. The weights are the
    eigenvalues of the covariance in feature space, and double differences of the kernel give
    the sum of their squares. Dependence shows as more similarity at short lags than at long ones.
    """
    batch = max(size // BATCHES_PER_WINDOW, 2)
    reach = 2 * batch - 1
    first = max(reach, count - 4 * max(size, 100))
    between = apart = squares = 0.0
    for i in range(first, count):
        row, last_row = rows[i & 1], rows[1 - (i & 1)]
        for j in range(kernel.n_features):
            query[j] = series[j, i]
        kernel.row(series[:, i - reach :], reach, query, row)
        for lag in range(1, batch):
            between += (3 * lag - 2 * batch) * (1 - row[reach - lag])
        for lag in range(batch, 2 * batch):
            between += (2 * batch - lag) * (1 - row[reach - lag])
            apart += 1 - row[reach - lag]
        if i > first:
            for k in range(1, batch):
                squares += (row[k] - row[k - 1] - last_row[k + 1] + last_row[k]) ** 2
    n = count - first
    trace = apart / (n * batch)
    if trace < 1e-6:
        return 1.0, 2.0
    concentration = min(max(squares / (4 * (n - 1) * (batch - 1) * trace**2), 1e-4), 1.0)
    mean = believed_inflation(between / apart, (n + reach) / batch, 1 / concentration)
    # The excess may lie along as few as two directions.
    return mean, 2 * concentration * mean + (mean - 1) ** 2


@jit
def kernel_surprise(separation: float, mean: float, variance: float) -> float:
    """Return -ln P(a larger separation), from a shifted chi-square.

    Its skew is the geometric mean of the least and the most that the two moments allow.
    """
    freedom = max(mean * math.sqrt(2 / variance), 1.0)
    ratio = 1 + (separation - mean) * math.sqrt(2 / (variance * freedom))
    return surprise(chi_square_deviate(ratio, freedom))
