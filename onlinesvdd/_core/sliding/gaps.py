"""Look for empty space inside a sample: between operating modes, or within a curve."""

import math

from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.simd import (
    LANES,
    exp,
    lane_min,
    lane_sum,
    load,
    maximum,
    minimum,
    splat,
    store,
)
from onlinesvdd._core.compiler.struct import Indices, Matrix, Struct, Vector, struct, zeros

SAMPLE = 128
GOLDEN = (math.sqrt(5) - 1) / 2
CORE = 0.8  # the share of least isolated points; gaps towards outliers do not count
SAME_VISIT = 8  # neighbours this close in time do not count: a drift's path is not a structure
PAIRINGS = 3
GAP_SPACINGS = 2.0  # a midpoint is in a gap this many squared spacings from every point
NARROW_GAP = 0.25  # the quantile of the gaps that the kernel must resolve
DEPTH, LEAST_DEPTH = 2.0, 0.7  # the kernel falls to e^-2 half way across such a gap
MOST_PATCHES = 24.0  # of the kernel's size, to cover the sample; each costs a few free points
STEP = math.sqrt(2)
MARGIN = 1 + 1e-6  # so that rounding cannot settle ties in quantised data


@jit
def select(values: Vector, rank: int) -> float:
    """Return the value with `rank` values below it, reordering them."""
    low, high = 0, len(values) - 1
    while low < high:
        pivot, i, j = values[rank], low, high
        while i <= j:
            while values[i] < pivot:
                i += 1
            while values[j] > pivot:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        low, high = i if j < rank else low, j if rank < i else high
    return values[rank]


@struct
class Gaps(Struct):
    """The caller fills `sample`, a feature a row, and names the rows to use in `features`."""

    sample: Matrix
    count: int
    slots: Indices
    features: Indices
    n_features: int
    share_seen: float  # of the midpoints: those in gaps that the last search's kernel sees

    distances: Vector
    isolation: Vector
    exile: Vector  # infinite for points that do not count: one stray would fill a gap
    core: Indices
    work: Vector

    def reserve(self, n_features: int) -> None:
        self.sample, self.features = zeros(n_features, SAMPLE), zeros(n_features, dtype="i8")
        self.slots, self.core = zeros(SAMPLE, dtype="i8"), zeros(SAMPLE, dtype="i8")
        self.distances, self.isolation, self.exile = zeros(SAMPLE), zeros(SAMPLE), zeros(SAMPLE)
        self.work = zeros(PAIRINGS * SAMPLE)

    @jit
    def nearest(self, a: int, b: int) -> float:
        """Fill `distances`, squared, from the midpoint of two points, and return the least."""
        sample, distances, features = self.sample, self.distances, self.features
        least = splat(math.inf)
        for i in range(0, SAMPLE, 2 * LANES):
            first, second = load(self.exile, i), load(self.exile, i + LANES)
            for k in range(self.n_features):
                j = features[k]
                middle = (sample[j, a] + sample[j, b]) / 2
                gap, next_gap = load(sample, (j, i)) - middle, load(sample, (j, i + LANES)) - middle
                first, second = first + gap * gap, second + next_gap * next_gap
            store(distances, i, first)
            store(distances, i + LANES, second)
            least = minimum(least, minimum(first, second))
        return lane_min(least)

    @jit
    def recall_exiles(self) -> None:
        for a in range(SAMPLE):
            self.exile[a] = 0.0 if a < self.count else math.inf

    @jit
    def find_core(self) -> tuple[int, float]:
        """List the points that are not isolated. Return their number and squared spacing."""
        distances, count, work = self.distances, self.count, self.work
        self.recall_exiles()
        for a in range(count):
            self.nearest(a, a)
            for i in range(max(a - SAME_VISIT, 0), min(a + SAME_VISIT + 1, count)):
                distances[i] = math.inf
            # Each lane's minimum is over a sixteenth of the sample, so their median is about
            # the distance to the tenth neighbour, at a fraction of the cost.
            least = splat(math.inf)
            for i in range(0, SAMPLE, LANES):
                least = minimum(least, load(distances, i))
            work[a] = lane_min(least)
            store(distances, 0, least)
            self.isolation[a] = work[SAMPLE + a] = select(distances[:LANES], LANES // 2)
        rank, n_core = int(CORE * count), 0
        limit = select(work[SAMPLE : SAMPLE + count], rank) * MARGIN
        for a in range(count):
            self.core[n_core] = a
            n_core += self.isolation[a] <= limit
            self.exile[a] = 0.0 if self.isolation[a] <= limit else math.inf
        return n_core, select(work[:count], rank)

    @jit
    def narrowing(self, gamma: float, least_gap: float, least_share: float) -> float:
        """Return the factor by which `gamma` must grow for the kernel to see the gaps.

        It is 1 unless `least_share` of midpoints are `least_gap`, squared, from every point.
        """
        n_core, spacing = self.find_core()
        least_gap = max(GAP_SPACINGS * spacing, least_gap) * MARGIN
        n_pairs, n_gaps, core, work = PAIRINGS * n_core, 0, self.core, self.work
        for pair in range(n_pairs):
            a, b = core[pair % n_core], core[partner(pair, n_core)]
            work[n_gaps] = self.nearest(a, b)
            n_gaps += work[n_gaps] > least_gap
        self.share_seen = 0.0
        if n_gaps < least_share * n_pairs:
            return 1.0
        gap, factor = select(work[:n_gaps], int(NARROW_GAP * n_gaps)), 1.0
        while gamma * factor * STEP * gap < DEPTH:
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
        patches = 0.0
        for a in range(0, self.count, 2):
            self.nearest(a, a)
            neighbours = splat(0.0)
            for i in range(0, SAMPLE, LANES):
                neighbours += exp(maximum(load(self.distances, i) * -gamma, -1e3))
            patches += 2 / lane_sum(neighbours)
        return patches


@jit
def partner(pair: int, count: int) -> int:
    """Pair points at all distances in time, since neighbours in time tend to be alike."""
    return (pair + 1 + int(pair * GOLDEN % 1 * (count - 1))) % count
