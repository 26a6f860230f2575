"""Sums of RBF kernel values in float32, three times as fast as exact ones, with error bounds."""

import math

import numpy as np

from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.simd import (
    LANES,
    ROUGH_LANES,
    Lanes,
    load,
    maximum,
    minimum,
    rounded,
    splat,
    store,
    zeros_for,
)
from onlinesvdd._core.compiler.struct import (
    Matrix,
    RoughMatrix,
    RoughVector,
    Struct,
    Vector,
    grown,
    struct,
)
from onlinesvdd._core.solver.gram import Gram

CHUNK = 64  # Only this many terms are added in float32, which bounds their rounding.
UNIT = 0.060340510838644584  # of the exponent; in it the series has no factor on its last term
LARGEST_COORDINATE = 1e15  # Its square is finite in float32.

# The error of one kernel value is at most the sum of these three. The first holds 1.9e-6 from
# the series, 2.4e-6 from rounding it and its powers, and 2.1e-6 from rounding the sum.
FIXED_ERROR = 7e-6
ERROR_PER_FEATURE = 3e-8
ERROR_PER_WIDTH = 1.2e-7  # for each kernel width between the point and the origin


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


@struct
class RoughSums(Struct):
    """Scratch space. Coordinates are taken from an origin among the points, to keep digits."""

    origin: Vector
    distances: Vector  # by slot
    centers: RoughMatrix  # a chunk of them, one a row
    shares: RoughVector  # their weights, over the sum of all weights' sizes
    block: RoughMatrix  # one set of lanes of the points, a feature a row
    sums: RoughVector

    def reserve(self, n_features: int, n_slots: int) -> None:
        self.origin = grown(self.origin, n_features)
        self.distances = grown(self.distances, n_slots)
        self.centers = grown(self.centers, CHUNK, n_features)
        self.shares = grown(self.shares, CHUNK)
        self.block = grown(self.block, n_features, ROUGH_LANES)
        self.sums = grown(self.sums, ROUGH_LANES)

    @jit
    def add(self, source: Gram, target: Gram, errors: Vector) -> None:
        """Add to `target.product` the kernel sums over the support of `source`, and to `errors`
        a bound on how far off each may be.
        """
        mass = 0.0
        for k in range(source.n_support):
            mass += abs(source.support_weights[k])
        if mass == 0:
            return
        kernel = target.kernel
        self.choose_origin(target.points, target.extent, kernel.n_features)
        unit = math.sqrt(kernel.gamma * UNIT)
        for first in range(0, source.n_support, CHUNK):
            count = self.take_centers(source, first, unit, mass)
            for i in range(0, target.extent, ROUGH_LANES):
                self.take_block(target, i, unit)
                self.sum_block(count, kernel.n_features)
                product = target.product
                sums = self.sums
                for k in range(min(ROUGH_LANES, target.extent - i)):
                    product[i + k] += mass * np.float64(sums[k])
        distances = self.distances
        for i in range(0, target.extent, LANES):
            total = splat(0.0)
            for j in range(kernel.n_features):
                gap = load(target.points, (j, i)) - self.origin[j]
                total += gap * gap
            store(distances, i, total)
        least = FIXED_ERROR + ERROR_PER_FEATURE * kernel.n_features
        gamma = kernel.gamma
        for slot in range(target.extent):
            error = least + ERROR_PER_WIDTH * math.sqrt(gamma * distances[slot])
            errors[slot] += mass * min(error, 1.0)

    @jit
    def choose_origin(self, points: Matrix, count: int, n_features: int) -> None:
        """Take the median of three points, which one spike cannot move."""
        for j in range(n_features):
            a = points[j, 0]
            b = points[j, count // 2]
            self.origin[j] = max(min(a, b), min(max(a, b), points[j, count - 1]))

    @jit
    def take_centers(self, source: Gram, first: int, unit: float, mass: float) -> int:
        """Round a chunk of the support, and return its size."""
        count = min(CHUNK, source.n_support - first)
        for k in range(count):
            self.shares[k] = source.support_weights[first + k] / mass
            for j in range(source.kernel.n_features):
                value = (source.support_points[j, first + k] - self.origin[j]) * unit
                self.centers[k, j] = min(max(value, -LARGEST_COORDINATE), LARGEST_COORDINATE)
        if count < CHUNK:
            self.shares[count] = 0.0  # `sum_block` takes them in pairs.
        return count

    @jit
    def take_block(self, target: Gram, i: int, unit: float) -> None:
        second = i + LANES if i + LANES < target.extent else i
        for j in range(target.kernel.n_features):
            low = self.coordinates(target.points, j, i, unit)
            high = self.coordinates(target.points, j, second, unit)
            store(self.block, (j, 0), rounded(low, high))

    @jit
    def coordinates(self, points: Matrix, j: int, i: int, unit: float) -> Lanes:
        values = (load(points, (j, i)) - self.origin[j]) * unit
        return minimum(maximum(values, -LARGEST_COORDINATE), LARGEST_COORDINATE)

    @jit
    def sum_block(self, count: int, n_features: int) -> None:
        block = self.block
        centers = self.centers
        shares = self.shares
        total = zeros_for(shares)
        # Two centres at a time share each load, and keep the CPU's adders busy.
        for k in range(0, count, 2):
            first = second = zeros_for(shares)
            for j in range(n_features):
                values = load(block, (j, 0))
                gap = values - centers[k, j]
                next_gap = values - centers[k + 1, j]
                first += gap * gap
                second += next_gap * next_gap
            total += shares[k] / rough_growth(first) + shares[k + 1] / rough_growth(second)
        store(self.sums, 0, total)
