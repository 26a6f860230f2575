"""The ellipsoid's geometry in the features' own space."""

import math

from onlinesvdd._core.dense import GROUP, Cholesky, four_products, roomy, scatter
from onlinesvdd._core.jit import entry, jit
from onlinesvdd._core.kernels import Kernel
from onlinesvdd._core.log_det import LARGEST, LogDet
from onlinesvdd._core.pool import VACANT
from onlinesvdd._core.simd import (
    LANES,
    Lanes,
    count_from,
    lane_max,
    lane_sum,
    load,
    maximum,
    minimum,
    padded,
    splat,
    store,
    where,
)
from onlinesvdd._core.struct import Matrix, Vector, call_python, grown, struct
from onlinesvdd._core.window import Window

# Float64 cannot resolve a width, the square root of a ridge, below these:
THINNEST = 1e-12  # times the feature's spread
ROUNDING = 4e-16  # times its level
LEAST_WIDTH = 1e-140
FLAT = 1e-3  # the window is flat when the ridge alone holds up this much of a dimension

FAR = 1e100  # framed coordinates saturate here, until the frame follows
DRIFT = 64.0  # S in the frame may stray this far from the identity
LEAST_TO_KEEP = 48  # with fewer free points, a fresh Hessian costs less than extending the last


@jit
def clipped(values: Lanes, limit: float) -> Lanes:
    """Clip to [-limit, limit]. NaN, which only an overflow makes, becomes the limit."""
    return maximum(minimum(values, limit), -limit)


@struct
class Ellipsoid(LogDet):
    """Forming S squares the data's condition number. So points are first put in a frame where S
    is near the identity; it comes from a QR factorisation, and changes only when S has strayed.
    """

    frame: Cholesky
    frame_origin: Vector
    frame_log_det: float
    has_frame: bool
    widths: Vector  # the square root of each feature's ridge
    framed_ridge: Matrix
    framed: Matrix  # by slot

    packed: Matrix  # by position in the pool, as are the next two
    whitened: Matrix
    anchored: Matrix  # whitened as of the pool's matrix
    factor: Cholesky  # of S, in the frame
    center: Vector
    anchor: Cholesky
    anchor_center: Vector
    tile: Matrix  # sixteen columns of scratch
    row: Vector

    def __init__(
        self, window: Window, *, scales: bool, nu: float, cost: float, ridge: float
    ) -> None:
        kernel = Kernel("linear", 1.0, 1, 0.0)
        super().__init__(
            window, kernel, scales=scales, tunes_gamma=False, nu=nu, cost=cost, ridge=ridge
        )
        self.centers = scales  # the frame has its own origin
        self.frame, self.factor, self.anchor = Cholesky(), Cholesky(), Cholesky()

    def resized(self) -> None:
        super().resized()
        rows = max(padded(self.window.n_features), len(self.row))
        for factor in (self.frame, self.factor, self.anchor):
            factor.reserve(rows)
        for name in ("frame_origin", "widths", "center", "anchor_center", "row"):
            setattr(self, name, grown(getattr(self, name), rows))
        self.framed_ridge = grown(self.framed_ridge, rows, rows)
        self.framed = grown(self.framed, *self.window.scaled.shape)
        self.tile = grown(self.tile, rows, LANES)
        self.grow_packed(rows)

    def grow_packed(self, count: int) -> None:
        shape = len(self.row), max(roomy(count), self.packed.shape[1])
        for name in ("packed", "whitened", "anchored"):
            setattr(self, name, grown(getattr(self, name), *shape))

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
    def frame_tile(self) -> None:
        """Take the scaled points in `tile` to the frame."""
        tile = self.tile
        for j in range(self.window.n_features):
            store(tile, (j, 0), load(tile, (j, 0)) - self.frame_origin[j])
        self.frame.whiten(tile, 0)

    @jit
    def distances(self, columns: Matrix, i: int) -> Lanes:
        """Return the distances of framed points, and leave them whitened in `tile`."""
        tile, center = self.tile, self.center
        for j in range(self.window.n_features):
            store(tile, (j, 0), load(columns, (j, i)) - center[j])
        return minimum(self.factor.whiten(tile, 0), LARGEST)

    @jit
    def frame_query(self) -> None:
        for j in range(self.window.n_features):
            store(self.tile, (j, 0), splat(self.window.query[j]))
        self.frame_tile()

    @jit
    def query_distance(self) -> float:
        self.frame_query()
        return lane_max(self.distances(self.tile, 0))

    @jit
    def place(self, slot: int) -> float:
        if not self.has_frame:
            return 0.0
        self.frame_query()
        for j in range(self.window.n_features):
            self.framed[j, slot] = lane_max(clipped(load(self.tile, (j, 0)), FAR))
        return lane_max(self.distances(self.tile, 0))

    @jit
    def scan(self) -> None:
        for i in range(0, self.window.extent, LANES):
            store(self.dual.distances, i, self.distances(self.framed, i))

    @jit
    def gather(self) -> None:
        if self.pool.count > self.packed.shape[1]:
            call_python(self, "grow_packed", self.pool.count)
        self.pack_columns(self.framed)

    @jit
    def pack_columns(self, columns: Matrix) -> None:
        slots, count, packed = self.pool.slots, self.pool.count, self.packed
        for j in range(self.window.n_features):
            source, target = columns[j], packed[j]
            for k in range(count):
                target[k] = 0.0 if slots[k] == VACANT else source[slots[k]]

    @jit
    def center_packed(self, center: Vector) -> None:
        """Find the weighted mean of `packed`, and put the gaps from it in `whitened`."""
        weights, count, packed, gaps = (
            self.pool.weights,
            self.pool.count,
            self.packed,
            self.whitened,
        )
        mass, first = splat(0.0), 0
        for k in range(0, count, LANES):
            mass += load(weights, k)
        while weights[first] == 0 and first < count - 1:
            first += 1
        inverse = 1 / lane_sum(mass)
        for j in range(self.window.n_features):
            total, reference = splat(0.0), packed[j, first]  # so that equal values cancel exactly
            for k in range(0, count, LANES):
                total += (load(packed, (j, k)) - reference) * load(weights, k)
            center[j] = mean = reference + lane_sum(total) * inverse
            for k in range(0, count, LANES):
                store(gaps, (j, k), load(packed, (j, k)) - mean)

    @jit
    def evaluate(self) -> float:
        for attempt in range(2):
            if attempt > 0 or not self.has_frame:
                self.reframe()
            log_det = self.factorise()
            if self.has_frame:
                break
        self.has_frame = True
        for k in range(0, self.pool.size, LANES):
            store(self.pool.distances, k, self.factor.whiten(self.whitened, k))
        return log_det + self.frame_log_det

    @jit
    def factorise(self) -> float:
        """Return ln det S in the frame. Clear `has_frame` if S has strayed too far from it."""
        d, matrix, center = self.window.n_features, self.factor.upper, self.center
        self.center_packed(center)
        scatter(self.whitened, d, self.pool.weights, self.pool.count, matrix)
        spread = offset = largest = 0.0
        for j in range(d):
            spread, offset = spread + matrix[j, j], offset + center[j] ** 2
            for k in range(j & -LANES, d, LANES):
                store(matrix, (j, k), load(matrix, (j, k)) + load(self.framed_ridge, (j, k)))
            largest = max(largest, matrix[j, j])
        log_det = self.factor.factorise(d)
        for j in range(d):
            largest = max(largest, self.factor.reciprocal[j] ** 2)
        self.has_frame = math.isfinite(log_det) and largest < DRIFT and offset <= DRIFT**2 * spread
        return log_det

    @jit
    def reframe(self) -> None:
        window, pool, gaps, row, d = (
            self.window,
            self.pool,
            self.whitened,
            self.row,
            self.window.n_features,
        )
        self.pack_columns(window.scaled)
        self.center_packed(self.frame_origin)
        self.choose_widths()
        self.frame.start_diagonal(self.widths, d)
        for k in range(pool.count):
            if pool.weights[k] > 0:
                root = math.sqrt(pool.weights[k])
                for j in range(len(row)):
                    row[j] = root * gaps[j, k] if j < d else 0.0
                self.frame.rotate_in(row)
        self.frame_log_det = 0.0
        for j in range(d):
            self.frame_log_det -= 2 * math.log(self.frame.reciprocal[j])
        self.frame_ridge()
        for i in range(0, window.extent, LANES):
            for j in range(d):
                store(self.tile, (j, 0), load(window.scaled, (j, i)))
            self.frame_tile()
            for j in range(d):
                store(self.framed, (j, i), clipped(load(self.tile, (j, 0)), FAR))
        self.pack_columns(self.framed)
        pool.has_matrix = False

    @jit
    def choose_widths(self) -> None:
        window, pool = self.window, self.pool
        for j in range(window.n_features):
            variance = splat(0.0)
            for k in range(0, pool.count, LANES):
                gap = load(self.whitened, (j, k))
                variance += gap * gap * load(pool.weights, k)
            least = math.sqrt(self.ridge)
            if self.ridge == 0:
                least = ROUNDING * abs(self.frame_origin[j] + window.offset[j] / window.scale[j])
            self.widths[j] = max(least, THINNEST * math.sqrt(lane_sum(variance)), LEAST_WIDTH)

    @jit
    def frame_ridge(self) -> None:
        d, columns = self.window.n_features, self.whitened
        for k in range(0, d, LANES):
            for j in range(d):
                store(columns, (j, k), where(abs(count_from(k) - j) < 0.5, self.widths[j], 0.0))
            self.frame.whiten(columns, k)
            store(self.row, k, splat(1.0))
        scatter(columns, d, self.row, d, self.framed_ridge)

    @jit
    def couple(self) -> None:
        pool, whitened, d = self.pool, self.whitened, self.window.n_features
        for k in range(0, pool.size, LANES):
            for i in range(0, pool.size, GROUP):
                couplings = four_products(whitened, i, whitened, k, d)
                for m in range(GROUP):
                    pool.store_couplings(i + m, k, couplings[m])
            for j in range(d):
                store(self.anchored, (j, k), load(whitened, (j, k)))
        self.anchor.copy_from(self.factor)
        for j in range(d):
            self.anchor_center[j] = self.center[j]

    @jit
    def keeps_matrix(self) -> bool:
        return self.dual.n_free >= LEAST_TO_KEEP

    @jit
    def couple_newcomers(self) -> bool:
        pool, anchored, tile, d = self.pool, self.anchored, self.tile, self.window.n_features
        for i in range(pool.size):
            if not pool.is_new[i]:
                continue
            for j in range(d):
                store(tile, (j, 0), splat(self.packed[j, i] - self.anchor_center[j]))
            distance = lane_max(self.anchor.whiten(tile, 0))
            if self.is_gross(distance):
                return False
            # The ellipsoid will stretch until the point is on its boundary.
            shrink = self.radius2 / distance if distance > self.radius2 else 1.0
            for j in range(d):
                anchored[j, i] = tile[j, 0] = tile[j, 0] * shrink
            for k in range(0, pool.size, LANES):
                couplings = splat(0.0)
                for j in range(d):
                    couplings += load(anchored, (j, k)) * tile[j, 0]
                pool.store_couplings(i, k, couplings)
            pool.adopt_row(i, self.radius2)
        return True

    @jit
    def query_blame(self) -> None:
        """Blame each feature for what the distance would lose if it took its likeliest value."""
        tile, row, d, largest = self.tile, self.row, self.window.n_features, 1e-300
        self.query_distance()
        for j in range(d):
            row[j] = lane_max(clipped(load(tile, (j, 0)), LARGEST))
            largest = max(largest, abs(row[j]))
        for k in range(0, d, LANES):
            for j in range(d):
                store(tile, (j, 0), where(abs(count_from(k) - j) < 0.5, self.widths[j], 0.0))
            self.frame.whiten(tile, 0)
            length, along = self.factor.whiten(tile, 0), splat(0.0)
            for j in range(d):
                along += load(tile, (j, 0)) * (row[j] / largest)
            store(tile, (0, 0), maximum(along * along / length, 0.0))
            for j in range(k, min(k + LANES, d)):
                self.window.shares[j] = tile[0, j - k]
