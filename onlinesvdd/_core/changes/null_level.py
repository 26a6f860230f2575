"""How far apart two windows lie when nothing changes, measured on the stream's own past."""

import math

from onlinesvdd._core.changes.ball_pair import BallPair
from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.struct import Matrix, Struct, Vector, struct, zeros
from onlinesvdd._core.solver.kernels import Kernel

DOUBTED, BELIEVED = 1.5, 3.0  # in standard errors
BATCHES_PER_WINDOW = 4
SHORT_REFERENCE = 35  # rows
NULL_FIELDS = ("mean", "variance", "weight", "total", "squares")
LEAST_CORRECTION = 0.6
LEAST_SCATTER = 0.01  # windows that are all but constant teach nothing
PRIOR_FOR_MEAN, PRIOR_FOR_VARIANCE, MEMORY = 2, 6, 100  # in windows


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
def inexperience(count: float) -> float:
    """Return the allowance, on a variance, for dependence that `count` rows are too few to show."""
    return 1 + (SHORT_REFERENCE / count) ** 1.5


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
    kernel: Kernel, series: Matrix, start: int, stop: int, size: int, query: Vector, rows: Matrix
) -> tuple[float, float]:
    """Return the mean and variance of `BallPair.separation` on the columns `start:stop`.

    For independent rows it is a weighted sum of chi-squares with mean 1. The weights are the
    eigenvalues of the covariance in feature space, and double differences of the kernel give
    the sum of their squares. Dependence shows as more similarity at short lags than at long ones.
    """
    batch = max(size // BATCHES_PER_WINDOW, 2)
    reach = 2 * batch - 1
    first = max(start + reach, stop - 4 * max(size, 100))
    between = apart = squares = 0.0
    for i in range(first, stop):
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
    n = stop - first
    trace = apart / (n * batch)
    if trace < 1e-6:
        return 1.0, 2.0
    concentration = min(max(squares / (4 * (n - 1) * (batch - 1) * trace**2), 1e-4), 1.0)
    mean = believed_inflation(between / apart, (n + reach) / batch, 1 / concentration)
    # The excess may lie along as few as two directions.
    return mean, (2 * concentration * mean + (mean - 1) ** 2) * inexperience(stop - start) ** 2


@struct
class JointNull(Struct):
    """The law of the separation: as `kernel_null` predicts, corrected by how it then behaved.

    A separation is learned a window late, by when a change behind it would have been reported.
    """

    mean: float
    variance: float
    pending: Vector  # deviates from the prediction, by slot of the ring; NaN for none
    weight: float  # these three sum the deviates learned, in windows
    total: float
    squares: float

    def __init__(self, size: int) -> None:
        super().__init__()
        self.mean = self.variance = 1.0
        self.pending = zeros(2 * size)

    @jit
    def correction(self) -> tuple[float, float]:
        """Return the mean and the deviation of the deviates."""
        scatter = self.squares - self.total**2 / max(self.weight, 1e-9)
        variance = (scatter + PRIOR_FOR_VARIANCE) / (self.weight + PRIOR_FOR_VARIANCE)
        prior = PRIOR_FOR_MEAN if self.total < 0 else PRIOR_FOR_MEAN / 4
        return self.total / (self.weight + prior), math.sqrt(max(variance, LEAST_CORRECTION**2))

    @jit
    def evidence(self, pair: BallPair) -> float:
        """Return -ln P(a larger separation), from a shifted chi-square.

        Its skew is the geometric mean of the least and the most that the two moments allow. One
        direction that holds much of the scatter, as with rare events, sets a floor under both.
        """
        self.learn(self.pending[pair.slot(pair.size - 1)], pair.size)
        shift, stretch = self.correction()
        floor = 2 * pair.alignment() ** 2
        variance = max(self.variance, floor)
        deviate = (pair.separation() - self.mean) / math.sqrt(variance)
        lesson = min(deviate, shift + 6 * stretch) if pair.scatter() > LEAST_SCATTER else math.nan
        self.pending[pair.slot(2 * pair.size - 1)] = lesson
        freedom = max(min(self.mean * math.sqrt(2 / variance), (variance / floor) ** 3), 1.0)
        ratio = 1 + (deviate - shift) / stretch * math.sqrt(2 / freedom)
        return surprise(chi_square_deviate(ratio, freedom))

    @jit
    def learn(self, deviate: float, size: int) -> None:
        if not math.isnan(deviate):
            kept = 1 - 1 / (MEMORY * size)
            self.weight = kept * self.weight + 1 / size
            self.total = kept * self.total + deviate / size
            self.squares = kept * self.squares + deviate * deviate / size

    @jit
    def start_anew(self) -> None:
        """Drop what was learned, unless it was to be more careful."""
        for slot in range(len(self.pending)):
            self.pending[slot] = math.nan
        if self.total < 0:
            self.weight = self.total = self.squares = 0.0
