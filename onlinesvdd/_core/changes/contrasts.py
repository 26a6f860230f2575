"""Compare two adjacent windows feature by feature, where the kernel would dilute a change."""

import math

from onlinesvdd._core.changes.innovations import CLIP
from onlinesvdd._core.changes.null_level import (
    log_tail,
    series_inflation,
    short_sample_allowance,
    size_inflation,
)
from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.simd import (
    LANES,
    Lanes,
    lane_max,
    lane_sum,
    load,
    padded,
    splat,
    store,
)
from onlinesvdd._core.compiler.struct import Indices, Matrix, Struct, Vector, grown, struct

LEVEL, SPREAD, LINK, PRESENCE = range(4)
KINDS = 4
LEAST_VARIANCE = 1e-3  # of a contrast; innovations have 1
LEAST_CORRELATION = 0.5
MOST_CORRELATION = 0.999
LINK_ROWS = 256
MOST_LINKED_FEATURES = 256  # the search for partners is quadratic
UNEVEN = 3.0  # standard errors between the windows' counts of measured values


@jit
def explained_share(
    difference: Lanes, total: Lanes, squares: Lanes, size: int, floor: float
) -> Lanes:
    """Return the share of a value's variance over two windows that their means explain.

    `floor` is added to the variance.
    """
    count = 2.0 * size
    return difference * difference / (squares * count - total * total + floor * count**2)


@jit
def evidence(share: float, n_tested: int, size: int) -> float:
    """Return -ln of the chance that any of `n_tested` two-sample t-tests explains `share`."""
    # Without the cap, 0/1 values would seem rarer than any order of the rows can be.
    z = math.sqrt((2 * size - 2.5) * min(-math.log(1 - share), math.log(4) * share))
    return log_tail(z) - math.log(2 * max(n_tested, 1))


@struct
class Contrasts(Struct):
    """Running two-sample tests on bounded functions of the innovations.

    Feature j has the contrasts `KINDS * j + kind`: its value, its size, the size of what its
    best-correlated partner leaves unexplained, and whether it was measured.
    """

    size: int  # of each window
    n_features: int
    partner: Indices
    correlation: Vector  # 0 for a feature with no partner
    efficiency: Vector  # 1 / the contrast's variance inflation factor; 0 if it is not tested
    earlier_inflation: Vector  # from before the feature changed: a floor
    watched: Vector  # 1 for the presence of each feature in use
    n_tested: int

    values: Matrix  # a row for each slot of the ring
    difference: Vector  # the newer window's sum minus the older one's
    total: Vector
    squares: Vector
    strongest: float  # the largest share of a tested contrast's variance that the split explains
    is_uneven: bool  # some feature in use was measured much more in one window

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def reserve(self, n_features: int) -> None:
        width = padded(KINDS * n_features)
        self.partner = grown(self.partner, n_features)
        self.correlation = grown(self.correlation, n_features)
        for name in (
            "efficiency",
            "earlier_inflation",
            "watched",
            "difference",
            "total",
            "squares",
        ):
            setattr(self, name, grown(getattr(self, name), width))

    def reserve_ring(self, n_slots: int) -> None:
        """Make room for the values of the two windows, and for those of the arriving row."""
        self.values = grown(self.values, n_slots + 1, len(self.total))

    @jit
    def link(self, j: int, own: float, partners: float) -> float:
        correlation = self.correlation[j]
        return min(abs(own - correlation * partners) / math.sqrt(1 - correlation**2), CLIP)

    @jit
    def write(self, row: int, point: Vector, measured: Vector) -> None:
        values = self.values[row]
        for j in range(self.n_features):
            own = point[j]
            values[KINDS * j + LEVEL] = own
            values[KINDS * j + SPREAD] = abs(own)
            values[KINDS * j + LINK] = (
                self.link(j, own, point[self.partner[j]]) if self.correlation[j] != 0 else 0.0
            )
            values[KINDS * j + PRESENCE] = measured[j]

    @jit
    def slide(self, oldest: int, middle: int, point: Vector, measured: Vector) -> None:
        values = self.values
        difference = self.difference
        total = self.total
        squares = self.squares
        spare = 2 * self.size
        self.write(spare, point, measured)
        for c in range(0, KINDS * self.n_features, LANES):
            new = load(values, (spare, c))
            old = load(values, (oldest, c))
            store(difference, c, load(difference, c) + new + old - load(values, (middle, c)) * 2.0)
            store(total, c, load(total, c) + new - old)
            store(squares, c, load(squares, c) + (new - old) * (new + old))
            store(values, (oldest, c), new)

    @jit
    def recount(self, head: int) -> None:
        """Sum `values` afresh. The older window starts at `head`."""
        values = self.values
        count = 2 * self.size
        for c in range(0, KINDS * self.n_features, LANES):
            difference = total = squares = splat(0.0)
            for rank in range(count):
                value = load(values, ((head + rank) % count, c))
                difference += value * (1.0 if rank >= self.size else -1.0)
                total += value
                squares += value * value
            store(self.difference, c, difference)
            store(self.total, c, total)
            store(self.squares, c, squares)
        self.n_tested = 0
        for c in range(KINDS * self.n_features):
            self.n_tested += self.efficiency[c] > 0

    @jit
    def compare(self) -> None:
        strongest = uneven = splat(0.0)
        for c in range(0, KINDS * self.n_features, LANES):
            total = load(self.total, c)
            squares = load(self.squares, c)
            share = explained_share(
                load(self.difference, c), total, squares, self.size, LEAST_VARIANCE
            )
            strongest = max(share * load(self.efficiency, c), strongest)
            uneven = max(share * load(self.watched, c), uneven)
        self.strongest = lane_max(strongest)
        self.is_uneven = 2 * self.size * lane_max(uneven) > UNEVEN**2

    @jit
    def find_partners(self, series: Matrix, starts: Indices, count: int) -> None:
        """Pair each feature with the one it follows most closely in the first `count` columns."""
        partner = self.partner
        correlation = self.correlation
        d = self.n_features
        rows = min(count, LINK_ROWS) & -LANES
        sums = self.total  # `recount` follows, so these are free.
        norms = self.squares
        for j in range(d):
            partner[j] = j
            correlation[j] = 0.0
            sums[j] = 0.0
            for i in range(count - rows, count):
                sums[j] += series[j, i]
        for j in range(d if d <= MOST_LINKED_FEATURES else 0):
            for k in range(j, -1, -1):
                products = splat(0.0)
                for i in range(count - rows, count, LANES):
                    products += load(series, (j, i)) * load(series, (k, i))
                covariance = lane_sum(products) - sums[j] * sums[k] / rows
                if k == j:
                    norms[j] = math.sqrt(max(covariance, 0.0) + LEAST_VARIANCE * rows)
                    continue
                found = covariance / (norms[j] * norms[k])
                shared = min(max(count - max(starts[j], starts[k]), 1), rows)
                least = max(LEAST_CORRELATION, 4 / math.sqrt(shared))
                for one, other in ((j, k), (k, j)):
                    if abs(found) > max(abs(correlation[one]), least):
                        partner[one] = other
                        correlation[one] = found
        for j in range(d):
            correlation[j] = min(max(correlation[j], -MOST_CORRELATION), MOST_CORRELATION)

    @jit
    def calibrate(
        self, j: int, series: Matrix, starts: Indices, stop: int, least: float, work: Vector
    ) -> float:
        """Put feature `j` to use, discounting each contrast by how its past behaved. Return the
        variance inflation of its level. None is taken to be below `least`.
        """
        level_inflation = 1.0
        self.watched[KINDS * j + PRESENCE] = 1.0
        for kind in range(LINK + 1 if self.correlation[j] != 0 else LINK):
            other = self.partner[j] if kind == LINK else j
            start = max(starts[j], starts[other])
            own = series[j, start:]
            partners = series[other, start:]
            count = stop - start
            for i in range(count):
                if kind == LINK:
                    work[i] = self.link(j, own[i], partners[i])
                else:
                    work[i] = own[i] if kind == LEVEL else abs(own[i])
            # The closer two features agree, the more of what is left is their slow drift apart.
            known = count * math.sqrt(1 - self.correlation[j] ** 2) if kind == LINK else count
            inflation = max(series_inflation(work, count, self.size), least)
            if kind == LEVEL:
                level_inflation = inflation
            elif kind == SPREAD:
                inflation = max(inflation, size_inflation(own, count))
            inflation *= short_sample_allowance(known)
            c = KINDS * j + kind
            self.efficiency[c] = 1 / max(inflation, self.earlier_inflation[c])
        return level_inflation
