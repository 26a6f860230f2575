"""The ellipsoid's geometry in a kernel's feature space.

With kc the kernel centred at the u-weighted mean and divided by the ridge, and U the support's
weights, (x - c)' S^-1 (y - c) = kc(x, y) - kc_x' U^1/2 (I + U^1/2 Kc U^1/2)^-1 U^1/2 kc_y.
"""

import math
from typing import Any

from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.simd import (
    LANES,
    Lanes,
    dot,
    lane_bits,
    lane_max,
    load,
    splat,
    store,
    where,
)
from onlinesvdd._core.compiler.struct import Indices, Matrix, Vector, call_python, grown, struct
from onlinesvdd._core.ellipsoids.dense import GROUP, Cholesky, four_products, roomy
from onlinesvdd._core.ellipsoids.log_det import LogDet
from onlinesvdd._core.sliding.model import LARGEST
from onlinesvdd._core.solver.kernels import CALLABLE

# These three are shares of the largest k(x, x) in the window.
LEAST_RIDGE = 1e-10  # Below it, rounding in the kernel would outweigh the ridge.
ROUNDING = 1e-14  # A kernel value is uncertain by this much.
NOT_SEMIDEFINITE = 1e-5  # A distance more negative than this is the kernel's fault, not rounding.


@struct
class KernelEllipsoid(LogDet):
    used_ridge: float
    largest_value: float
    own_values: Vector  # k(x, x), by slot

    packed: Matrix  # by position in the pool, as are the next three
    gram: Matrix
    packed_own_values: Vector
    row: Vector
    whitened: Matrix  # a row for each support point, as in the next six
    positions: Indices
    shares: Vector  # u, made to sum to 1
    roots: Vector  # sqrt(u) / ridge
    shifts: Vector  # |c|^2 - the point's product with c
    window_rows: Matrix
    tile: Matrix
    factor: Cholesky
    center_norm2: float
    closeness: Vector  # each member's product with c
    point: Vector

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.factor = Cholesky()
        self.used_ridge = self.ridge

    def resized(self) -> None:
        super().resized()
        n_rows, n_slots = self.window.scaled.shape
        self.own_values = grown(self.own_values, n_slots)
        self.point = grown(self.point, n_rows)
        self.grow_packed(1)

    def grow_packed(self, count: int) -> None:
        n_rows, n_slots = self.window.scaled.shape
        size = max(roomy(count), len(self.row))
        for name in ("packed_own_values", "row", "positions", "shares", "roots", "shifts"):
            setattr(self, name, grown(getattr(self, name), size))
        self.closeness = grown(self.closeness, size)
        self.tile = grown(self.tile, size, LANES)
        self.gram = grown(self.gram, size, size)
        self.whitened = grown(self.whitened, size, size)
        self.packed = grown(self.packed, n_rows, size)
        self.window_rows = grown(self.window_rows, size, n_slots)
        self.factor.reserve(size)

    @jit
    def take_point(self, points: Matrix, i: int) -> None:
        point = self.point
        for j in range(self.kernel.n_features):
            point[j] = points[j, i]

    @jit
    def reset(self) -> None:
        for slot in range(self.window.extent):
            self.take_point(self.window.scaled, slot)
            self.own_values[slot] = self.kernel.own_value(self.point, self.row)

    @jit
    def review_ridge(self) -> None:
        largest = splat(1.0)
        if not self.kernel.is_radial():
            largest = splat(0.0)
            for i in range(0, self.window.extent, LANES):
                counts = load(self.window.weights, i) > 0.0
                largest = max(where(counts, load(self.own_values, i), 0.0), largest)
        self.largest_value = lane_max(largest)
        ridge = self.ridge
        if ridge < LEAST_RIDGE * self.largest_value:
            ridge = 2.0 ** math.ceil(math.log2(LEAST_RIDGE * self.largest_value))
        if ridge != self.used_ridge:
            self.used_ridge = ridge
            self.factored = False
            self.guided = False
        noise = ROUNDING * self.largest_value / ridge
        self.settled &= noise >= self.noise or self.allowed > self.noise
        self.noise = noise

    @jit
    def distances(self, rows: Matrix, i: int, own_values: Lanes) -> Lanes:
        """Whiten sixteen columns of kernel values against the support, in place. Return their
        distances.
        """
        shares = self.shares
        roots = self.roots
        shifts = self.shifts
        closeness = splat(0.0)
        for a in range(self.factor.size):
            closeness += load(rows, (a, i)) * shares[a]
        for a in range(self.factor.size):
            store(rows, (a, i), (load(rows, (a, i)) - closeness + shifts[a]) * roots[a])
        own = (own_values - closeness * 2.0 + self.center_norm2) * (1 / self.used_ridge)
        return min(LARGEST, own - self.factor.whiten(rows, i))

    @jit
    def checked(self, distances: Lanes, own_values: Lanes) -> Lanes:
        if self.kernel.kind == CALLABLE:
            slack = (own_values + self.largest_value) * (NOT_SEMIDEFINITE / self.used_ridge)
            if lane_bits(distances + slack < 0.0):
                raise ValueError("the kernel is not positive semidefinite: is it a distance?")
        return max(0.0, distances)

    @jit
    def query_lanes(self, own_value: float) -> Lanes:
        """Return the distance of the row that was just read, in every lane."""
        self.kernel.row(self.packed, self.pool.count, self.window.query, self.row)
        for a in range(self.factor.size):
            store(self.tile, (a, 0), splat(self.row[self.positions[a]]))
        return self.distances(self.tile, 0, splat(own_value))

    @jit
    def query_distance(self) -> float:
        return max(
            lane_max(self.query_lanes(self.kernel.own_value(self.window.query, self.row))), 0.0
        )

    @jit
    def place(self, slot: int) -> float:
        self.own_values[slot] = own_value = self.kernel.own_value(self.window.query, self.row)
        if not self.guided:
            return 0.0
        return lane_max(self.checked(self.query_lanes(own_value), splat(own_value)))

    @jit
    def scan(self) -> None:
        window = self.window
        rows = self.window_rows
        for a in range(self.factor.size):
            self.take_point(self.packed, self.positions[a])
            self.kernel.row(window.scaled, window.extent, self.point, rows[a])
        for i in range(0, window.extent, LANES):
            own_values = load(self.own_values, i)
            distances = self.distances(rows, i, own_values)
            distances = where(load(window.weights, i) > 0.0, distances, 0.0)
            store(self.dual.distances, i, self.checked(distances, own_values))

    @jit
    def gather(self) -> None:
        count = self.pool.count
        if count + LANES > len(self.row):
            call_python(self, "grow_packed", count + LANES)
        packed = self.packed
        self.pool.copy_points(self.window.scaled, self.kernel.n_features, packed)
        for k in range(count):
            self.take_point(packed, k)
            self.kernel.row(packed, count, self.point, self.gram[k])
            self.packed_own_values[k] = self.gram[k, k]

    @jit
    def center_support(self) -> int:
        """List the support, find each point's product with the centre, and return the count."""
        weights = self.pool.weights
        count = self.pool.count
        gram = self.gram
        positions = self.positions
        shares = self.shares
        closeness = self.closeness
        size = 0
        mass = 0.0
        for k in range(count):
            if weights[k] > 0:
                positions[size] = k
                size = size + 1
                mass = mass + weights[k]
        for a in range(size):
            shares[a] = weights[positions[a]] / mass
            self.roots[a] = math.sqrt(weights[positions[a]]) / self.used_ridge
        for k in range(0, count, LANES):
            total = splat(0.0)
            for a in range(size):
                total += load(gram, (positions[a], k)) * shares[a]
            store(closeness, k, total)
        self.center_norm2 = dot(closeness, weights, count) / mass
        for a in range(size):
            self.shifts[a] = self.center_norm2 - closeness[positions[a]]
        return size

    @jit
    def evaluate(self) -> float:
        pool = self.pool
        size = self.center_support()
        gram = self.gram
        matrix = self.factor.upper
        positions = self.positions
        closeness = self.closeness
        roots = self.roots
        whitened = self.whitened
        for a in range(size):
            row = gram[positions[a]]
            shift = self.shifts[a]
            root = roots[a] * self.used_ridge
            for b in range(a, size):
                matrix[a, b] = (
                    (row[positions[b]] - closeness[positions[b]] + shift) * roots[b] * root
                )
            matrix[a, a] += 1.0
            for k in range(0, pool.size, LANES):
                store(whitened, (a, k), load(row, k))
        log_det = self.factor.factorise(size)
        for k in range(0, pool.size, LANES):
            distances = self.distances(whitened, k, load(self.packed_own_values, k))
            store(pool.distances, k, max(0.0, distances))
        return log_det

    @jit
    def couple(self) -> None:
        pool = self.pool
        whitened = self.whitened
        closeness = self.closeness
        inverse = 1 / self.used_ridge
        for k in range(0, pool.size, LANES):
            shifts = self.center_norm2 - load(closeness, k)
            for i in range(0, pool.size, GROUP):
                explained = four_products(whitened, i, whitened, k, self.factor.size)
                for m in range(GROUP):
                    centred = load(self.gram, (i + m, k)) - closeness[i + m] + shifts
                    pool.store_couplings(i + m, k, centred * inverse - explained[m])

    @jit
    def query_blame(self) -> None:
        """Blame each feature for its squared gap to the nearest point in the window."""
        window = self.window
        nearest = 0
        least = math.inf
        for slot in range(window.extent):
            total = 0.0
            for j in range(window.n_features):
                total += min((window.query[j] - window.scaled[j, slot]) ** 2, LARGEST)
            if total < least and window.weights[slot] > 0:
                nearest = slot
                least = total
        for j in range(window.n_features):
            window.shares[j] = min((window.query[j] - window.scaled[j, nearest]) ** 2, LARGEST)

    @entry
    def project(self, coefficients: Vector, row: Vector, out: Vector) -> None:
        """Add K @ coefficients to `out`. All three go by slot, and `row` is scratch."""
        window = self.window
        for slot in range(window.extent):
            if coefficients[slot] != 0:
                self.take_point(window.scaled, slot)
                self.kernel.row(window.scaled, window.extent, self.point, row)
                for i in range(0, window.extent, LANES):
                    store(out, i, load(out, i) + load(row, i) * coefficients[slot])
