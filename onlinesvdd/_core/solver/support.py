"""The points that have a weight, and kernel sums over them."""

import math

from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.simd import (
    LANES,
    LOG2_E,
    Lanes,
    count_from,
    dot,
    exp2,
    lane_bits,
    load,
    padded,
    splat,
    store,
)
from onlinesvdd._core.compiler.struct import (
    Indices,
    Matrix,
    Struct,
    Vector,
    call_python,
    grown,
    struct,
    zeros,
)
from onlinesvdd._core.solver.kernels import RBF, Kernel, rbf_row

# |x - y|^2 as |x|^2 + |y|^2 - 2 x'y takes half the arithmetic, but cancels. While gamma |x|^2 times
# the root of the number of features is below this, a kernel value is off by about 1e-15, for any y.
HARMLESS_NORM = 8.0


@struct
class Support(Struct):
    """Packs some of `points` into the `support_` arrays, so that a kernel row against them is one
    dense loop.
    """

    kernel: Kernel
    points: Matrix
    extent: int  # slots from here on have never been used
    features: Indices  # those that are not 0 in every point, in order; the rest add no distance
    n_features: int

    n_support: int
    support_points: Matrix
    support_weights: Vector
    support_slots: Indices
    support_position: Indices  # by slot, plus 1; 0 for none

    probe: Vector  # the point last evaluated
    probe_is_current: bool
    probe_row: Vector  # k(probe, support point)
    probe_sum: float
    probe_own_value: float

    support_norms: Vector  # these two are scratch for `sum_rbf`
    distances: Matrix

    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self.kernel = kernel
        self.distances = zeros(LANES, LANES)

    def resize(self, points: Matrix) -> None:
        n_rows, capacity = points.shape
        self.points = points
        self.support_position = grown(self.support_position, capacity)
        self.features = grown(self.features, n_rows)
        self.probe = grown(self.probe, n_rows)
        self.probe_is_current = False
        self.grow_support(0)

    def grow_support(self, wanted: int) -> None:
        size = padded(max(len(self.support_weights), 2 * wanted, 1))
        self.support_points = grown(self.support_points, len(self.points), size)
        for name in ("support_weights", "support_slots", "support_norms", "probe_row"):
            setattr(self, name, grown(getattr(self, name), size))

    @entry
    def evaluate(self, query: Vector) -> float:
        """Return the sum of weight * k(query, point), and leave the details in `probe_*`.

        Learning the point that was just scored reuses the result.
        """
        probe = self.probe
        same = self.probe_is_current
        for j in range(self.kernel.n_features):
            same &= probe[j] == query[j]
            probe[j] = query[j]
        if not same:
            self.probe_is_current = False
            self.probe_own_value = self.kernel.own_value(probe, self.probe_row)
            if self.has_unlisted_feature(probe):
                self.kernel.row(self.support_points, self.n_support, probe, self.probe_row)
            else:
                self.row(self.support_points, self.n_support, probe, self.probe_row)
            self.probe_sum = dot(self.probe_row, self.support_weights, self.n_support)
            self.probe_is_current = True
        return self.probe_sum

    @entry
    def row(self, points: Matrix, count: int, query: Vector, out: Vector) -> None:
        """Do as the kernel's `row` does, for points and a query with only listed features."""
        kernel = self.kernel
        if kernel.kind == RBF:
            rbf_row(points, count, query, self.features, self.n_features, kernel.gamma, out)
        else:
            kernel.row(points, count, query, out)

    @jit
    def copy_point(self, slot: int, out: Vector) -> None:
        points = self.points
        for j in range(self.kernel.n_features):
            out[j] = points[j, slot]

    @jit
    def list_features(self) -> None:
        points = self.points
        self.n_features = 0
        for j in range(self.kernel.n_features):
            for i in range(0, self.extent, LANES):
                if lane_bits((abs(load(points, (j, i))) > 0.0) & (count_from(i) < self.extent)):
                    self.features[self.n_features] = j
                    self.n_features += 1
                    break

    @jit
    def has_unlisted_feature(self, point: Vector) -> bool:
        if self.n_features == self.kernel.n_features:
            return False
        n_unlisted = 0
        for j in range(self.kernel.n_features):
            n_unlisted += point[j] != 0
        for k in range(self.n_features):
            n_unlisted -= point[self.features[k]] != 0
        return n_unlisted > 0

    @jit
    def join_support(self, slot: int) -> None:
        if self.support_position[slot] > 0:
            return
        position = self.n_support
        if position == len(self.support_weights):
            call_python(self, "grow_support", position + 1)
        points = self.points
        support_points = self.support_points
        for j in range(self.kernel.n_features):
            support_points[j, position] = points[j, slot]
        self.support_slots[position] = slot
        self.support_position[slot] = self.n_support = position + 1
        self.probe_is_current = False

    @jit
    def leave_support(self, slot: int) -> None:
        """Take a point out of the support, unless it has weight."""
        position = self.support_position[slot] - 1
        weights = self.support_weights
        if position < 0 or weights[position] != 0:
            return
        self.n_support = last = self.n_support - 1
        points = self.support_points
        for j in range(self.kernel.n_features):
            points[j, position] = points[j, last]
        weights[position] = weights[last]
        weights[last] = 0.0
        self.support_slots[position] = self.support_slots[last]
        self.support_position[self.support_slots[last]] = position + 1
        self.support_position[slot] = 0
        self.probe_is_current = False

    @jit
    def clear_support(self) -> None:
        for slot in range(len(self.support_position)):
            self.support_position[slot] = 0
        for i in range(0, len(self.support_weights), LANES):
            store(self.support_weights, i, splat(0.0))
            for j in range(len(self.support_points)):
                store(self.support_points, (j, i), splat(0.0))
        self.n_support = 0
        self.probe_is_current = False

    @jit
    def sum_rbf(self, out: Vector) -> None:
        """Give every slot its sum of weight * k(slot, point), for the RBF kernel."""
        for k in range(0, self.n_support, LANES):
            store(self.support_norms, k, self.norms(self.support_points, k))
        factor = -LOG2_E * self.kernel.gamma
        for i in range(0, self.extent, LANES):
            norms = self.norms(self.points, i)
            size = norms * (self.kernel.gamma * math.sqrt(self.n_features))
            may_expand = lane_bits(size > HARMLESS_NORM) == 0
            total = splat(0.0)
            # One long sum would build up rounding.
            for start in range(0, self.n_support, LANES):
                count = min(LANES, self.n_support - start)
                if may_expand:
                    self.expand_distances(i, norms, start, count)
                else:
                    self.sum_distances(i, start, count)
                part = splat(0.0)
                for k in range(count):
                    values = exp2(load(self.distances, (k, 0)) * factor)
                    part += values * self.support_weights[start + k]
                total += part
            store(out, i, total)

    @jit
    def norms(self, points: Matrix, i: int) -> Lanes:
        total = splat(0.0)
        for n in range(self.n_features):
            values = load(points, (self.features[n], i))
            total += values * values
        return total

    @jit
    def sum_distances(self, i: int, start: int, count: int) -> None:
        """Fill `distances`, squared, from some support points to the slots from `i` on."""
        points = self.points
        centers = self.support_points
        features = self.features
        for k in range(0, count, 2):  # Two centres share each load.
            first = second = splat(0.0)
            for n in range(self.n_features):
                j = features[n]
                values = load(points, (j, i))
                gap = values - centers[j, start + k]
                next_gap = values - centers[j, start + k + 1]
                first += gap * gap
                second += next_gap * next_gap
            store(self.distances, (k, 0), first)
            store(self.distances, (k + 1, 0), second)

    @jit
    def expand_distances(self, i: int, norms: Lanes, start: int, count: int) -> None:
        """Do the same by dot products. An overflow gives NaN, whose kernel value is rightly 0."""
        points = self.points
        centers = self.support_points
        center_norms = self.support_norms
        features = self.features
        for k in range(0, count, 2):
            first = second = splat(0.0)
            for n in range(self.n_features):
                j = features[n]
                values = load(points, (j, i))
                first += values * centers[j, start + k]
                second += values * centers[j, start + k + 1]
            store(self.distances, (k, 0), norms + center_norms[start + k] - first * 2.0)
            store(self.distances, (k + 1, 0), norms + center_norms[start + k + 1] - second * 2.0)
