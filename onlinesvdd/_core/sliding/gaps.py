"""Look for empty space inside a sample: between operating modes, or within a curve."""

import math

from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.simd import (
    LANES,
    LOG2_E,
    Lanes,
    count_from,
    exp2,
    lane_max,
    lane_min,
    lane_sum,
    load,
    splat,
    store,
    where,
)
from onlinesvdd._core.compiler.struct import Indices, Matrix, Struct, Vector, struct, zeros

SAMPLE = 128
GOLDEN = (math.sqrt(5) - 1) / 2
CORE = 0.8  # the share of least isolated points; gaps towards outliers do not count
SAME_VISIT = 8  # neighbours this close in time do not count: a drift's path is not a structure
PAIRINGS = 3
GAP_SPACINGS = 2.0  # a midpoint is in a gap this many squared spacings from every point
NARROW_GAP = 0.25  # the quantile of the gaps that the kernel must resolve
DEPTH = 2.0  # The kernel should fall to e^-2 half way across such a gap.
LEAST_DEPTH = 0.7  # If it cannot even fall by half, narrowing it is not worth while.
MOST_PATCHES = 24.0  # of the kernel's size, to cover the sample; each costs a few free points
STEP = math.sqrt(2)
MARGIN = 1 + 1e-6  # so that rounding cannot settle ties in quantised data


@jit
def select(values: Vector, rank: int) -> float:
    """Return the value with `rank` values below it, reordering them."""
    low = 0
    high = len(values) - 1
    while low < high:
        pivot = values[rank]
        i = low
        j = high
        while i <= j:
            while values[i] < pivot:
                i += 1
            while values[j] > pivot:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i = i + 1
                j = j - 1
        low = i if j < rank else low
        high = j if rank < i else high
    return values[rank]


@jit
def lane_median(values: Lanes, scratch: Vector) -> float:
    """Return the value with half the lanes below it. Counting needs no branch, unlike `select`."""
    store(scratch, 0, values)
    n_below = splat(0.0)
    for k in range(LANES):
        n_below += where(values > scratch[k], 1.0, 0.0)
    return lane_max(where(n_below <= LANES // 2, values, -math.inf))


@struct
class Gaps(Struct):
    """The caller fills `sample`, a feature a row, and names the rows to use in `features`."""

    sample: Matrix
    count: int
    slots: Indices
    features: Indices
    n_features: int
    most_strays: int  # that the middle of a gap may hold
    share_seen: float  # of the midpoints: those in gaps that the last search's kernel sees

    distances: Vector
    isolation: Vector
    exile: Vector  # infinite for points that do not count: one stray would fill a gap
    core: Indices
    work: Vector

    def reserve(self, n_features: int) -> None:
        self.sample = zeros(n_features, SAMPLE)
        self.features = zeros(n_features, dtype="i8")
        self.slots = zeros(SAMPLE, dtype="i8")
        self.core = zeros(SAMPLE, dtype="i8")
        self.distances = zeros(SAMPLE)
        self.isolation = zeros(SAMPLE)
        self.exile = zeros(SAMPLE)
        self.work = zeros(PAIRINGS * SAMPLE)

    @jit
    def nearest(self, a: int, b: int) -> float:
        """Fill `distances`, squared, from the midpoint of two points. Return the least that is
        not an exile's.
        """
        sample = self.sample
        distances = self.distances
        least = splat(math.inf)
        for i in range(0, SAMPLE, 2 * LANES):
            first = second = splat(0.0)
            for k in range(self.n_features):
                j = self.features[k]
                middle = (sample[j, a] + sample[j, b]) / 2
                gap = load(sample, (j, i)) - middle
                next_gap = load(sample, (j, i + LANES)) - middle
                first += gap * gap
                second += next_gap * next_gap
            store(distances, i, first)
            store(distances, i + LANES, second)
            least = min(first + load(self.exile, i), least)
            least = min(second + load(self.exile, i + LANES), least)
        return lane_min(least)

    @jit
    def is_empty(self, gap: float) -> bool:
        """Whether the inner half of the gap that `nearest` just found holds only a few strays."""
        n_inside = splat(0.0)
        for i in range(0, SAMPLE, LANES):
            is_inside = (load(self.distances, i) < gap / 4) & (count_from(i) < self.count)
            n_inside += where(is_inside, 1.0, 0.0)
        return lane_sum(n_inside) <= self.most_strays

    @jit
    def recall_exiles(self) -> None:
        for a in range(SAMPLE):
            self.exile[a] = 0.0 if a < self.count else math.inf

    @jit
    def find_core(self) -> tuple[int, float]:
        """List the points that are not isolated. Return their number and squared spacing."""
        distances = self.distances
        count = self.count
        work = self.work
        self.recall_exiles()
        for a in range(count):
            self.nearest(a, a)
            for i in range(max(a - SAME_VISIT, 0), min(a + SAME_VISIT + 1, count)):
                distances[i] = math.inf
            # Each lane's minimum is over a sixteenth of the sample, so their median is about
            # the distance to the tenth neighbour, at a fraction of the cost.
            least = splat(math.inf)
            for i in range(0, SAMPLE, LANES):
                least = min(load(distances, i) + load(self.exile, i), least)
            work[a] = lane_min(least)
            self.isolation[a] = work[SAMPLE + a] = lane_median(least, distances)
        rank = int(CORE * count)
        n_core = 0
        limit = select(work[SAMPLE : SAMPLE + count], rank) * MARGIN
        for a in range(count):
            self.core[n_core] = a
            n_core += self.isolation[a] <= limit
            self.exile[a] = 0.0 if self.isolation[a] <= limit else math.inf
        return n_core, select(work[:count], rank)

    @jit
    def narrowing(self, gamma: float, least_gap: float, least_share: float, most: float) -> float:
        """Return the factor, up to `most`, by which `gamma` must grow to see the gaps.

        It is 1 unless `least_share` of midpoints are `least_gap`, squared, from every point.
        """
        n_core, spacing = self.find_core()
        least_gap = max(GAP_SPACINGS * spacing, least_gap) * MARGIN
        n_pairs = PAIRINGS * n_core
        n_gaps = 0
        core = self.core
        work = self.work
        for pair in range(n_pairs):
            a = core[pair % n_core]
            b = core[partner(pair, n_core)]
            work[n_gaps] = self.nearest(a, b)
            n_gaps += work[n_gaps] > least_gap and self.is_empty(work[n_gaps])
            if pair == n_core and n_gaps == 0:
                break  # One pairing of all the points found no gap, so the others will find few.
        self.share_seen = 0.0
        if n_gaps < least_share * n_pairs:
            return 1.0
        gap = select(work[:n_gaps], int(NARROW_GAP * n_gaps))
        factor = 1.0
        while gamma * factor * STEP * gap < DEPTH and factor * MARGIN < most:
            factor *= STEP
        while factor > 1 + 1e-9 and self.n_patches(gamma * factor) > MOST_PATCHES:
            factor /= STEP
        if gamma * factor * gap < LEAST_DEPTH or factor < MARGIN:
            return 1.0  # a kernel that cannot be made to see the gaps had better stay wide
        self.share_seen = n_gaps / n_pairs
        return factor

    @jit
    def n_patches(self, gamma: float) -> float:
        """Return about how many kernels cover the whole sample, outliers included."""
        self.recall_exiles()
        factor = -LOG2_E * gamma
        patches = 0.0
        for a in range(0, self.count, 2):
            self.nearest(a, a)
            neighbours = splat(0.0)
            for i in range(0, SAMPLE, LANES):
                neighbours += exp2((load(self.distances, i) + load(self.exile, i)) * factor)
            patches += 2 / lane_sum(neighbours)
        return patches


@jit
def partner(pair: int, count: int) -> int:
    """Pair points at all distances in time, since neighbours in time tend to be alike."""
    return (pair + 1 + int(pair * GOLDEN % 1 * (count - 1))) % count
