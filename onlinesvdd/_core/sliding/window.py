"""The points in the window: their order, their age, and how the kernel sees them."""

import math

import numpy as np

from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.simd import (
    LANES,
    Lanes,
    lane_sum,
    load,
    padded,
    splat,
    store,
)
from onlinesvdd._core.compiler.struct import (
    FlagMatrix,
    Flags,
    Indices,
    Matrix,
    Struct,
    Vector,
    grown,
    struct,
)
from onlinesvdd._core.sliding.gaps import Gaps

WARM_UP = 32
NONE = -1

_BY_FEATURE = (
    "row",
    "values",
    "query",
    "held",
    "offset",
    "scale",
    "mean",
    "spread",
    "is_flat",
    "is_focused",
    "shares",
)
_BY_SLOT = ("weights", "times", "tags", "older", "newer")
_BY_BOTH = ("points", "scaled", "measured")


class InfiniteValue(ValueError):
    """The current row holds an infinity. Whoever knows the feature's name reports it."""


@jit
def scaled_by(values: Lanes | float, offset: float, scale: float, limit: float) -> Lanes | float:
    return min(max((values - offset) / scale, -limit), limit)


@struct
class Window(Struct):
    """Each point keeps one slot while it lives. A list through the slots gives arrival order."""

    size: int
    max_age: float  # infinite for none
    holds_missing: bool  # or a missing value is zero
    n_features: int

    row: Vector  # the input, with NaN for "not measured"
    values: Vector  # the same, filled in
    query: Vector  # the same, scaled
    held: Vector  # the last value learned
    shares: Vector  # where models explain the current row

    offset: Vector
    scale: Vector
    limit: float  # scaled values saturate here
    mean: Vector  # these three are as of the last review
    spread: Vector
    is_flat: Flags
    n_flat: int
    flat_feature_moved: bool  # in the current row
    gaps: Gaps  # these are bandwidth.py's
    survey_in: int
    gaps_doubted: bool  # a survey that disagrees with the kernel must be confirmed
    narrowing: float
    focus: float
    is_focused: Flags

    points: Matrix
    scaled: Matrix
    measured: FlagMatrix
    weights: Vector  # 0 for an empty slot
    times: Vector
    tags: Vector  # one number that a model keeps with each point, such as a label
    older: Indices
    newer: Indices  # for an empty slot, the next empty one
    oldest: int
    newest: int
    empty: int
    count: int
    n_arrivals: int  # since this struct was made; it tells Python whether a row was learned
    extent: int
    total_weight: float
    weight_change: float  # since `total_weight` was last summed

    clock: float  # the latest time seen
    started: float  # the time when the window last began to fill
    disorder: int  # arrivals until no point is behind an older one in time

    def __init__(self, size: int, max_age: float, holds_missing: bool) -> None:
        super().__init__()
        self.size = size
        self.max_age = max_age
        self.holds_missing = holds_missing
        self.oldest = self.newest = self.empty = NONE
        self.clock = self.started = -math.inf
        self.gaps = Gaps()
        self.narrowing = 1.0
        self.focus = 1.0

    def reserve(self, n_features: int, n_slots: int) -> None:
        """Make room, growing by steps so that the copying stays linear."""
        rows, capacity = self.points.shape
        if n_features > rows:
            rows = max(n_features, rows + rows // 2)
        if n_slots > capacity:
            growth = 4 if capacity < 1024 else 2
            capacity = padded(max(n_slots, min(growth * capacity, self.size + 1)))
            if capacity % 256 == 0:
                capacity += LANES  # rows a power of two apart would share cache sets
        for names, shape in (
            (_BY_FEATURE, (rows,)),
            (_BY_SLOT, (capacity,)),
            (_BY_BOTH, (rows, capacity)),
        ):
            for name in names:
                setattr(self, name, grown(getattr(self, name), *shape))

    def fill(
        self, points: Matrix, measured: FlagMatrix, weights: Vector, times: Vector, tags: Vector
    ) -> None:
        """Put points, oldest first, into slots 0, 1, ... of an empty window."""
        d, n = points.shape
        if n > self.size:
            raise ValueError(f"{n:,} points do not fit window_size={self.size:,}")
        self.reserve(d, n + 1)
        self.n_features = d
        self.count = n
        self.extent = n
        self.points[:d, :n] = points
        self.measured[:d, :n] = measured
        self.scale[:d] = 1.0
        self.weights[:n] = weights
        self.times[:n] = times
        self.tags[:n] = tags
        if n:
            self.older[:n] = np.arange(-1, n - 1)
            self.newer[:n] = np.arange(1, n + 1)
            self.oldest = 0
            self.newest = n - 1
            self.newer[n - 1] = NONE
            self.held[:d] = points[:, -1]
            self.clock = times.max()
            self.started = times[0]
        self.weight_change = math.inf
        self.disorder = self.size

    def keep_features(self, kept: np.ndarray) -> None:
        """Drop the other features. The old arrays stay as they were, so this can be undone."""
        for name in _BY_FEATURE + _BY_BOTH:
            array = getattr(self, name)
            setattr(self, name, grown(np.ascontiguousarray(array[kept]), *array.shape))
        self.n_features = len(kept)

    def slots(self) -> np.ndarray:
        """Return the points' slots, oldest first."""
        order = np.empty(self.count, np.int64)
        self.direct.list_slots(self, order)
        return order

    @entry
    def list_slots(self, order: Indices) -> None:
        slot = self.oldest
        for k in range(self.count):
            order[k] = slot
            slot = self.newer[slot]

    @jit
    def read(self) -> bool:
        """Fill in and scale the current row. Return whether it says anything."""
        row = self.row
        values = self.values
        query = self.query
        offset = self.offset
        scale = self.scale
        limit = self.limit
        informative = not self.holds_missing
        for j in range(self.n_features):
            value = row[j]
            if math.isfinite(value):
                informative = True
            elif math.isnan(value):
                value = self.held[j] if self.holds_missing else 0.0
            else:
                raise InfiniteValue
            values[j] = value
            query[j] = scaled_by(value, offset[j], scale[j], limit)
        self.flat_feature_moved = False
        if self.n_flat > 0:
            for j in range(self.n_features):
                if self.is_flat[j] and abs(values[j] - self.mean[j]) > self.spread[j]:
                    self.flat_feature_moved = True
        return informative

    @jit
    def rescale(self) -> None:
        """Recompute the scaled points, after a change of `offset`, `scale` or `limit`."""
        points = self.points
        scaled = self.scaled
        limit = self.limit
        for j in range(self.n_features):
            for i in range(0, self.extent, LANES):
                values = load(points, (j, i))
                store(scaled, (j, i), scaled_by(values, self.offset[j], self.scale[j], limit))

    @jit
    def is_out_of_slots(self) -> bool:
        return self.empty == NONE and self.extent == len(self.weights)

    @jit
    def push(self, weight: float, time: float, tag: float) -> int:
        """Store the row that was just read as the newest point, and return its slot."""
        slot = self.empty
        if slot == NONE:
            slot = self.extent
            self.extent += 1
        else:
            self.empty = self.newer[slot]
        points = self.points
        scaled = self.scaled
        measured = self.measured
        row = self.row
        values = self.values
        query = self.query
        held = self.held
        for j in range(self.n_features):
            points[j, slot] = held[j] = values[j]
            scaled[j, slot] = query[j]
            measured[j, slot] = not (self.holds_missing and math.isnan(row[j]))
        self.weights[slot] = weight
        self.times[slot] = time
        self.tags[slot] = tag
        self.older[slot] = self.newest
        self.newer[slot] = NONE
        if self.count == 0:
            self.oldest = slot
            self.started = time
        else:
            self.newer[self.newest] = slot
        self.newest = slot
        self.count += 1
        self.n_arrivals += 1
        self.weight_change = weight if self.weight_change == 0 else math.inf
        self.disorder = self.size if time < self.clock else max(self.disorder - 1, 0)
        self.clock = max(self.clock, time)
        return slot

    @jit
    def pop(self, slot: int) -> None:
        older = self.older[slot]
        newer = self.newer[slot]
        if older == NONE:
            self.oldest = newer
        else:
            self.newer[older] = newer
        if newer == NONE:
            self.newest = older
        else:
            self.older[newer] = older
        self.newer[slot] = self.empty
        self.empty = slot
        self.count -= 1
        self.weight_change = 0.0 if self.weight_change == self.weights[slot] else math.inf
        self.weights[slot] = 0.0
        if not self.holds_missing:  # so that a feature that is 0 in every point is 0 in every slot
            for j in range(self.n_features):
                self.points[j, slot] = 0.0

    @jit
    def update_total_weight(self) -> None:
        """Sum the weights afresh, unless a point only replaced its like: running sums cancel."""
        if self.weight_change != 0:
            total = splat(0.0)
            for i in range(0, self.extent, LANES):
                total += load(self.weights, i)
            self.total_weight = lane_sum(total)
            self.weight_change = 0.0

    @jit
    def first_expired(self, slot: int, time: float) -> int:
        """Return the first point from `slot` on that is too old once `time` arrives, or NONE."""
        if self.clock - time > self.max_age:
            return slot
        now = max(self.clock, time)
        while slot != NONE and now - self.times[slot] <= self.max_age:
            slot = self.newer[slot] if self.disorder > 0 else NONE
        return slot

    @jit
    def is_warm(self) -> bool:
        """Whether the window holds enough points, or as many as its size and age allow."""
        if self.total_weight == 0:
            return False
        full_in_time = self.count > 1 and self.clock - self.started >= self.max_age
        return self.count >= min(WARM_UP, self.size) or full_in_time
