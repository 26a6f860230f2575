"""Support vector clustering: the parts into which a narrow kernel's ball falls."""

import math

from onlinesvdd._core.balls.ball import Ball
from onlinesvdd._core.balls.neighbours import squared_distances
from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.simd import (
    LANES,
    count_from,
    lane_min,
    lane_sum,
    load,
    splat,
    store,
    where,
)
from onlinesvdd._core.compiler.struct import Matrix, Vector, grown, struct
from onlinesvdd._core.sliding.model import LARGEST
from onlinesvdd._core.sliding.window import NONE

PRECISION = 4e-9  # of the squared radius: once for the solver, once for the ridge
PROBES = 64
NEIGHBOURS = 0.8  # a point's kernel values sum to this times the root of the window's count
# Limits on the mean kernel value between points. The lower one bounds the solver's work.
LEAST_CLOSENESS = 0.02
MOST_CLOSENESS = 0.25
CLOSENESS_MOVED = 1.3
SAMPLES_PER_WIDTH = 4
MOST_SAMPLES = 15


@struct
class Clusters(Ball):
    """Learning only moves the window, and `catch_up` solves for all of it at once.

    A point's tag is its cluster, from 1, or 0 if it has none yet.
    """

    finds_gamma: bool
    join_level: float  # two points are joined if f stays above this times rho between them
    n_changes: int  # arrivals and departures since `catch_up`
    gap: Vector  # these three are scratch, by slot
    link: Vector
    waiting: Vector
    nearest_distance2: float

    def resized(self) -> None:
        super().resized()
        for name in ("gap", "link", "waiting"):
            setattr(self, name, grown(getattr(self, name), len(self.window.weights)))

    @jit
    def enter(self, slot: int) -> None:
        self.add_to_problem(slot)
        self.n_changes += 1

    @jit
    def leave(self, slot: int) -> None:
        self.qp.remove(slot)
        self.window.tags[slot] = 0.0
        self.n_changes += 1

    @jit
    def restore(self) -> None:
        self.window.update_total_weight()
        if self.stale:
            self.refresh()

    @entry
    def catch_up(self, retunes: bool) -> None:
        """Restore optimality, first following the window's scale and spacing if asked."""
        if retunes:
            self.review()
            if self.finds_gamma:
                self.window.rescale()  # The spacing must be measured in the new scale.
                self.follow_spacing()
        self.precision = PRECISION
        self.solve_with_ridge(self.radius2 if self.radius2 > 0 else 1.0)
        self.solve_with_ridge(self.radius2)

    @jit
    def solve_with_ridge(self, radius2: float) -> None:
        """Under a narrow kernel in one or two dimensions, hundreds of nearly equal points tie for
        the boundary, and the solver stalls. A ridge too small to break `PRECISION` parts them.
        """
        heaviest = 0.0
        total = self.weight_to_share()
        for slot in range(self.window.extent):
            heaviest = max(heaviest, self.bounds(slot)[1])
        wanted = PRECISION / 4 * radius2 * (total / heaviest if heaviest < total else 1.0)
        if not wanted / 2 <= self.ridge <= 2 * wanted:
            self.ridge = wanted
            self.stale = True
        if self.stale:
            self.refresh()
        self.solve_plain()

    @jit
    def adapt(self, slot: int) -> None:
        self.qp.gram.ridge[slot] = self.ridge

    @jit
    def follow_spacing(self) -> None:
        """Set gamma so that each point is close, by the kernel, to a small share of the others."""
        kernel = self.kernel
        count = max(self.window.count, 1)
        wanted = min(max(NEIGHBOURS / math.sqrt(count), LEAST_CLOSENESS), MOST_CLOSENESS)
        allowed = math.log(CLOSENESS_MOVED)
        low = -690.0
        high = 690.0
        for step in range(64):
            closeness = self.mean_closeness()
            excess = math.log(closeness / wanted)
            log_gamma = math.log(kernel.gamma)
            if not abs(excess) > allowed:  # NaN if all points coincide
                return
            low, high = (log_gamma, high) if excess > 0 else (low, log_gamma)
            log_gamma += max(excess, -3.0)
            bisects = step >= 12 or not low < log_gamma < high
            kernel.gamma = math.exp((low + high) / 2 if bisects else log_gamma)
            self.stale = True
            allowed = 0.03

    @jit
    def mean_closeness(self) -> float:
        """Return the mean kernel value between distinct points, from a sample of them."""
        window = self.window
        row = self.gap
        point = self.window.query
        points = window.scaled
        weights = window.weights
        n_features = window.n_features
        total = splat(0.0)
        pairs = splat(0.0)
        slot = window.oldest
        stride = window.count // PROBES
        for age in range(window.count):
            if age % (stride + 1) == 0 and weights[slot] > 0:
                self.qp.gram.copy_point(slot, point)
                self.kernel.row(points, window.extent, point, row)
                for i in range(0, window.extent, LANES):
                    apart = squared_distances(points, i, point, n_features) > 0.0
                    counted = apart & (load(weights, i) > 0.0)
                    total += where(counted, load(row, i), 0.0)
                    pairs += where(counted, 1.0, 0.0)
            slot = window.newer[slot]
        return lane_sum(total) / lane_sum(pairs)

    @entry
    def find_parts(self) -> None:
        """Grow the shortest tree over the points inside, and cut each edge that dips out."""
        qp = self.qp
        window = self.window
        tags = self.window.tags
        boundary = qp.mu + max(4 * qp.allowed_residual(), 1e-8 * self.radius2 * self.total)
        slot = NONE
        n_parts = 0
        for i in range(window.extent):
            inside = window.weights[i] > 0 and qp.gradient(i) <= boundary
            tags[i] = 0.0
            self.waiting[i] = inside
            self.gap[i] = math.inf
            self.link[i] = NONE
            slot = i if inside else slot
        while slot != NONE:
            parent = int(self.link[slot])
            if parent != NONE and self.stays_inside(parent, slot):
                tags[slot] = tags[parent]
            else:
                tags[slot] = n_parts = n_parts + 1
            slot = self.join_tree(slot)
        self.n_changes = 0

    @jit
    def join_tree(self, slot: int) -> int:
        """Add a point to the tree, and return the waiting point nearest to the tree, or NONE."""
        window = self.window
        gap = self.gap
        link = self.link
        waiting = self.waiting
        points = window.scaled
        point = window.query
        n_features = window.n_features
        self.qp.gram.copy_point(slot, point)
        waiting[slot] = 0.0
        least = splat(math.inf)
        which = splat(float(NONE))
        for i in range(0, window.extent, LANES):
            distances = min(LARGEST, squared_distances(points, i, point, n_features))
            store(link, i, where(distances < load(gap, i), float(slot), load(link, i)))
            distances = min(load(gap, i), distances)
            store(gap, i, distances)
            nearer = (distances < least) & (load(waiting, i) > 0.0)
            least = where(nearer, distances, least)
            which = where(nearer, count_from(i), which)
        return int(lane_min(where(least <= lane_min(least), which, math.inf)))

    @jit
    def stays_inside(self, start: int, end: int) -> bool:
        points = self.window.scaled
        point = self.window.query
        widths = math.sqrt(self.kernel.gamma * self.gap[end])
        n_samples = math.ceil(min(SAMPLES_PER_WIDTH * widths, MOST_SAMPLES))
        least = self.join_level * (1 - self.mu) / 2 * self.total
        for k in range(1, n_samples + 1):
            share = k / (n_samples + 1)
            for j in range(self.window.n_features):
                point[j] = points[j, start] * (1 - share) + points[j, end] * share
            if self.qp.gram.evaluate(point) < least:
                return False
        return True

    @entry
    def nearest_tag(self) -> float:
        """Return the tag of the clustered point nearest to the current row; 0 if there is none."""
        window = self.window
        window.read()
        points = window.scaled
        tags = window.tags
        point = window.query
        least = splat(math.inf)
        which = splat(0.0)
        for i in range(0, window.extent, LANES):
            distances = min(LARGEST, squared_distances(points, i, point, window.n_features))
            nearer = (distances < least) & (load(tags, i) > 0.0)
            least = where(nearer, distances, least)
            which = where(nearer, load(tags, i), which)
        self.nearest_distance2 = lane_min(least)
        return lane_min(where(least <= self.nearest_distance2, which, math.inf))

    @entry
    def nearest_tags(self, rows: Matrix, tags: Vector, closeness: Vector) -> None:
        """Give each row's nearest tag, and the kernel value between the two points."""
        for i in range(len(rows)):
            self.take_row(rows, i)
            tags[i] = self.nearest_tag()
            closeness[i] = math.exp(-self.kernel.gamma * self.nearest_distance2)
