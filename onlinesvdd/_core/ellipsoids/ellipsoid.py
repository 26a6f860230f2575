"""The ellipsoid's geometry in the features' own space."""

import math

from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.simd import (
    LANES,
    ROUGH_LANES,
    Lanes,
    lane_max,
    load,
    padded,
    splat,
    store,
)
from onlinesvdd._core.compiler.struct import Matrix, Vector, call_python, grown, struct
from onlinesvdd._core.ellipsoids.dense import (
    GROUP,
    Cholesky,
    center_columns,
    clipped,
    four_products,
    roomy,
    scatter,
    unit_columns,
)
from onlinesvdd._core.ellipsoids.frame import Frame
from onlinesvdd._core.ellipsoids.log_det import LogDet
from onlinesvdd._core.ellipsoids.screen import Screen
from onlinesvdd._core.sliding.model import LARGEST
from onlinesvdd._core.sliding.window import Window
from onlinesvdd._core.solver.kernels import Kernel

FLAT = 1e-3  # The window is flat when the ridge alone holds up this much of a dimension.
DRIFT = 64.0  # In the frame, S may stray from the identity by this factor.
LARGE_POOL = 32  # A smaller pool is solved as quickly with the solver's own factor.
WIDE = 8  # With fewer features than this, float32 saves nothing on a scan.


@struct
class Ellipsoid(LogDet):
    """All of it is in the frame's coordinates.

    The support outside the pool keeps its weights for a round. So it is folded into one point at
    its mean, which follows the members, and a fixed part of S.
    """

    frame: Frame
    has_frame: bool
    factor: Cholesky  # of S
    center: Vector
    screen: Screen
    fixed: Matrix  # the ridge, and the scatter of the folded points
    fixed_spread: float  # the trace of that scatter
    row: Vector

    packed: Matrix  # by position in the pool, as are the next two
    masses: Vector
    whitened: Matrix

    def __init__(
        self, window: Window, *, scales: bool, nu: float, cost: float, ridge: float
    ) -> None:
        kernel = Kernel("linear", 1.0, 1, 0.0)
        super().__init__(
            window, kernel, scales=scales, tunes_gamma=False, nu=nu, cost=cost, ridge=ridge
        )
        self.centers = scales  # The frame has its own origin.
        self.frame = Frame(window)
        self.factor = Cholesky()
        self.screen = Screen()

    def resized(self) -> None:
        super().resized()
        n_rows = max(padded(self.window.n_features), len(self.row))
        for part in (self.frame, self.factor, self.screen):
            part.reserve(n_rows)
        for name in ("center", "row"):
            setattr(self, name, grown(getattr(self, name), n_rows))
        self.fixed = grown(self.fixed, n_rows, n_rows)
        self.grow_packed(n_rows)

    def grow_packed(self, count: int) -> None:
        size = max(roomy(count), len(self.masses))
        self.masses = grown(self.masses, size)
        for name in ("packed", "whitened"):
            setattr(self, name, grown(getattr(self, name), len(self.row), size))

    @entry
    def is_ready(self) -> bool:
        # The mean distance is the number of dimensions that the data hold up.
        spans = self.ridge > 0 or self.dual.mean > self.window.n_features - FLAT
        return self.window.is_warm() and spans

    @jit
    def reset(self) -> None:
        self.has_frame = False

    @jit
    def review_ridge(self) -> None:
        """The ridge changes with the frame."""

    @jit
    def distances(self, columns: Matrix, i: int) -> Lanes:
        """Return the distances of sixteen points, and leave them whitened in the frame's tile."""
        tile = self.frame.tile
        center = self.center
        for j in range(self.window.n_features):
            store(tile, (j, 0), load(columns, (j, i)) - center[j])
        return min(LARGEST, self.factor.whiten(tile, 0))

    @jit
    def query_distance(self) -> float:
        self.frame.take_query()
        return lane_max(self.distances(self.frame.tile, 0))

    @jit
    def place(self, slot: int) -> float:
        if not self.has_frame:
            return 0.0
        self.frame.take_query()
        self.frame.keep_query(slot)
        return lane_max(self.distances(self.frame.tile, 0))

    @jit
    def scan(self) -> None:
        pool = self.pool
        screen = self.screen
        points = self.frame.points
        distances = self.dual.distances
        low, high = pool.interval()
        # Unless members pin the boundary down, the other points' exact distances will.
        screens = self.window.n_features >= WIDE and low >= high > 1
        n_screened = self.window.extent & -ROUGH_LANES if screens else 0
        if screens:
            screen.adopt(self.factor)
        for i in range(0, self.window.extent, ROUGH_LANES):
            if i < n_screened:
                screen.measure(points, i, self.center, distances)
                if screen.is_clear(high, pool.is_member[i:]):
                    continue
            for k in range(i, min(i + ROUGH_LANES, self.window.extent), LANES):
                store(distances, k, self.distances(points, k))
        for k in range(pool.size):
            distances[pool.slots[k]] = pool.distances[k]

    @jit
    def gather(self) -> None:
        if self.pool.count + LANES > len(self.masses):
            call_python(self, "grow_packed", self.pool.count + LANES)
        if self.has_frame:
            self.pack_and_fold()

    @jit
    def pack_and_fold(self) -> None:
        pool = self.pool
        packed = self.packed
        fixed = self.fixed
        d = self.window.n_features
        size = pool.size
        count = pool.count
        mean = self.row
        pool.copy_points(self.frame.points, d, packed)
        store(self.masses, size, splat(0.0))
        self.masses[size] = center_columns(packed, d, pool.weights, size, count, mean, packed)
        scatter(packed, d, pool.weights, size, count, fixed)
        self.fixed_spread = 0.0
        for j in range(d):
            self.fixed_spread += fixed[j, j]
            store(packed, (j, size), splat(mean[j]))
            for k in range(j & -LANES, d, LANES):
                store(fixed, (j, k), load(fixed, (j, k)) + load(self.frame.ridge, (j, k)))

    @jit
    def evaluate(self) -> float:
        pool = self.pool
        for attempt in range(2):
            if attempt > 0 or not self.has_frame:
                self.frame.fit(pool, self.ridge, self.whitened)
                self.pack_and_fold()
            log_det = self.factorise()
            if self.has_frame:
                break
        self.has_frame = True
        for k in range(0, pool.size, LANES):
            store(pool.distances, k, self.factor.whiten(self.whitened, k))
        return log_det + self.frame.log_det

    @jit
    def factorise(self) -> float:
        """Return ln det S in the frame. Clear `has_frame` if S has strayed too far from it."""
        d = self.window.n_features
        matrix = self.factor.upper
        center = self.center
        size = self.pool.size
        masses = self.masses
        weights = self.pool.weights
        for k in range(size):
            masses[k] = weights[k]
        center_columns(self.packed, d, masses, 0, size + 1, center, self.whitened)
        scatter(self.whitened, d, masses, 0, size + 1, matrix)
        spread = self.fixed_spread
        offset = 0.0
        largest = 0.0
        for j in range(d):
            spread = spread + matrix[j, j]
            offset = offset + center[j] ** 2
            for k in range(j & -LANES, d, LANES):
                store(matrix, (j, k), load(matrix, (j, k)) + load(self.fixed, (j, k)))
            largest = max(largest, matrix[j, j])
        log_det = self.factor.factorise(d)
        for j in range(d):
            largest = max(largest, self.factor.reciprocal[j] ** 2)
        self.has_frame = math.isfinite(log_det) and largest < DRIFT and offset <= DRIFT**2 * spread
        return log_det

    @jit
    def couple(self) -> None:
        pool = self.pool
        whitened = self.whitened
        d = self.window.n_features
        for k in range(0, pool.size, LANES):
            for i in range(0, pool.size, GROUP):
                couplings = four_products(whitened, i, whitened, k, d)
                for m in range(GROUP):
                    pool.store_couplings(i + m, k, couplings[m])

    @jit
    def suits_rough_steps(self) -> bool:
        d = self.window.n_features
        highest_rank = (d + 1) * (d + 2) // 2
        return self.pool.size >= LARGE_POOL and self.dual.n_free < 0.8 * highest_rank

    @jit
    def couple_roughly(self) -> None:
        self.pool.couple_roughly(self.whitened, self.window.n_features)

    @jit
    def query_blame(self) -> None:
        """Blame each feature for what the distance would lose if it took its likeliest value."""
        tile = self.frame.tile
        row = self.row
        d = self.window.n_features
        largest = 1e-300
        self.query_distance()
        for j in range(d):
            row[j] = lane_max(clipped(load(tile, (j, 0)), LARGEST))
            largest = max(largest, abs(row[j]))
        for k in range(0, d, LANES):
            unit_columns(self.frame.widths, d, k, tile, 0)
            self.frame.factor.whiten(tile, 0)
            length = self.factor.whiten(tile, 0)
            along = splat(0.0)
            for j in range(d):
                along += load(tile, (j, 0)) * (row[j] / largest)
            store(tile, (0, 0), max(0.0, along * along / length))
            for j in range(k, min(k + LANES, d)):
                self.window.shares[j] = tile[0, j - k]
