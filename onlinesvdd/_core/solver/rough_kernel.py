"""RBF kernel values in float32, at under half the cost of exact ones, with bounds on the error."""

import math

from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.simd import (
    LANES,
    ROUGH_LANES,
    Lanes,
    load,
    padded,
    rounded,
    store,
    widened,
    zeros_for,
)
from onlinesvdd._core.compiler.struct import RoughMatrix, RoughVector, Struct, Vector, grown, struct
from onlinesvdd._core.solver.kernels import ROWS_PER_PASS
from onlinesvdd._core.solver.support import Support

CHUNK = 64  # Only this many terms are added in float32, which bounds their rounding.
UNIT = 0.060340510838644584  # of the exponent; in it the series has no factor on its last term
LARGEST_COORDINATE = 1e15  # Its square is finite in float32.
LEAST_VALUE = 1e-15  # It is added to each value, or products could be denormal, which is slow.

# The error of one kernel value is at most the sum of these three. The first holds 1.9e-6 from
# the series, and 2.4e-6 from rounding it and its powers.
FIXED_ERROR = 4.5e-6
ERROR_PER_FEATURE = 3e-8
ERROR_PER_WIDTH = 1.2e-7  # for each kernel width between the origin and either of the two points
ROUNDING = 6e-8  # of one float32 operation
SUM_ERROR = ROUNDING * (CHUNK / 2 + 3)  # What adding up a chunk, pair by pair, adds to that error.


@jit
def rough_growth(u: Lanes) -> Lanes:
    """Return about e^(u / UNIT) for u >= 0, as the eighth power of a short series.

    The series is fitted for the least absolute error in the inverse. Only that is used, so the
    result may overflow.
    """
    power = (((u + 1.43525863) * u + 2.14881325) * u + 2.07152247) * u + 1.0
    for _ in range(3):
        power *= power
    return power


@jit
def add_widened(out: Vector, i: int, stop: int, values: Lanes, factor: float) -> None:
    """Add `factor` times rough lanes to `out[i:stop]`, which is padded only for plain lanes."""
    low, high = widened(values)
    store(out, i, load(out, i) + low * factor)
    if i + LANES < stop:
        store(out, i + LANES, load(out, i + LANES) + high * factor)


@struct
class RoughKernel(Struct):
    """A float32 copy of some points. It is measured from an origin among them, to keep digits."""

    origin: Vector
    unit: float
    least_error: float
    points: RoughMatrix
    norms: RoughVector  # squared
    centers: RoughMatrix  # a chunk of support points, one a row
    shares: RoughVector  # their weights, over the sum of all weights' sizes

    def reserve(self, n_features: int, n_slots: int) -> None:
        self.origin = grown(self.origin, n_features)
        width = padded(n_slots, ROUGH_LANES) | ROUGH_LANES  # Odd, to spread over cache sets.
        self.points = grown(self.points, n_features, width)
        self.norms = grown(self.norms, width)
        self.centers = grown(self.centers, CHUNK, n_features)
        self.shares = grown(self.shares, CHUNK)

    @entry
    def copy_all(self, source: Support) -> None:
        self.unit = math.sqrt(source.kernel.gamma * UNIT)
        self.least_error = FIXED_ERROR + ERROR_PER_FEATURE * source.kernel.n_features
        count = source.extent
        norms = self.norms
        for i in range(0, count, ROUGH_LANES):
            store(norms, i, zeros_for(norms))
        for j in range(source.kernel.n_features):
            values = source.points[j]
            # One spike cannot move the median of three points.
            a = values[0]
            b = values[count // 2]
            self.origin[j] = max(min(a, b), min(max(a, b), values[max(count - 1, 0)]))
            for i in range(0, count, ROUGH_LANES):
                low = self.coordinates(load(values, i), j)
                high = self.coordinates(load(values, i + LANES if i + LANES < count else i), j)
                both = rounded(low, high)
                store(self.points, (j, i), both)
                store(norms, i, load(norms, i) + both * both)

    @jit
    def copy_one(self, point: Vector, n_features: int, slot: int) -> None:
        norm = 0.0
        for j in range(n_features):
            value = self.coordinates(point[j], j)
            self.points[j, slot] = value
            norm += value * value
        self.norms[slot] = norm

    @jit
    def coordinates(self, values: Lanes | float, j: int) -> Lanes | float:
        values = (values - self.origin[j]) * self.unit
        return min(max(values, -LARGEST_COORDINATE), LARGEST_COORDINATE)

    @jit
    def error_for(self, norms: Lanes | float) -> Lanes | float:
        """Return a bound on the error of any kernel value with a point of this squared norm."""
        return min(math.sqrt(norms) * (ERROR_PER_WIDTH / math.sqrt(UNIT)) + self.least_error, 1.0)

    @jit
    def error_at(self, slot: int) -> float:
        return self.error_for(self.norms[slot])

    @jit
    def column(self, source: Support, slot: int, out: RoughVector) -> None:
        """Fill `out` with the kernel's values between one of the copied points and all."""
        points = self.points
        features = source.features
        center = self.centers[0]
        for k in range(source.n_features):
            center[k] = points[features[k], slot]
        for left in range(max(source.n_features - 1, 0) & -ROWS_PER_PASS, -1, -ROWS_PER_PASS):
            stop = source.n_features - left
            first = max(stop - ROWS_PER_PASS, 0)
            for i in range(0, source.extent, ROUGH_LANES):
                total = load(out, i) if first else zeros_for(out)
                for k in range(first, stop):
                    gap = load(points, (features[k], i)) - center[k]
                    total += gap * gap
                store(out, i, total if left else 1.0 / rough_growth(total) + LEAST_VALUE)

    @entry
    def add_sums(self, source: Support, first: int, count: int, out: Vector, width: int) -> float:
        """Add to `out` each copied point's sum over a slice of a support. Return the sum of the
        sizes of that slice's weights.
        """
        stop = min(first + count, source.n_support)
        mass = 0.0
        for k in range(first, stop):
            mass += abs(source.support_weights[k])
        for start in range(first, stop if mass > 0 else first, CHUNK):
            n_centers = min(CHUNK, stop - start)
            self.take_centers(source, start, n_centers, mass)
            for i in range(0, width, ROUGH_LANES):
                sums = self.sum_chunk(i, n_centers, source.kernel.n_features)
                add_widened(out, i, width, sums, mass)
        return mass

    @jit
    def add_errors(self, mass: float, out: Vector, count: int) -> None:
        """Add to `out` a bound on the error of each point's sum, for weights of this size."""
        for i in range(0, count, ROUGH_LANES):
            add_widened(out, i, count, self.error_for(load(self.norms, i)) + SUM_ERROR, mass)

    @jit
    def take_centers(self, source: Support, first: int, count: int, mass: float) -> None:
        for k in range(count):
            self.shares[k] = source.support_weights[first + k] / mass
            for j in range(source.kernel.n_features):
                self.centers[k, j] = self.coordinates(source.support_points[j, first + k], j)
        if count < CHUNK:
            self.shares[count] = 0.0  # `sum_chunk` takes them in pairs.

    @jit
    def sum_chunk(self, i: int, n_centers: int, n_features: int) -> Lanes:
        points = self.points
        centers = self.centers
        shares = self.shares
        total = zeros_for(shares)
        # Two centres at a time share each load, and keep the CPU's adders busy.
        for k in range(0, n_centers, 2):
            first = second = zeros_for(shares)
            for j in range(n_features):
                values = load(points, (j, i))
                gap = values - centers[k, j]
                next_gap = values - centers[k + 1, j]
                first += gap * gap
                second += next_gap * next_gap
            total += shares[k] / rough_growth(first) + shares[k + 1] / rough_growth(second)
        return total
