"""Which rows of which channels must not be learned."""

import math

from onlinesvdd._core.channels.part import Part
from onlinesvdd._core.channels.robust import clip
from onlinesvdd._core.channels.tuning import CALM, GUARD_ROWS, SERIOUS, STEEPNESS
from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.packs import Pack, across, packs
from onlinesvdd._core.compiler.simd import Lanes, lane_max, where
from onlinesvdd._core.compiler.struct import Flags, Vector, struct

MOST_RISE = 2.0  # no row counts for more than two, so that a spike is not lasting
RUN_UP = 10  # rows before a fault shows, which are not trusted either


@jit
def rise(urgency: float, reference: float) -> float:
    """Return what a row adds to a CUSUM of urgency, in rows."""
    ratio = urgency / reference
    return clip(STEEPNESS * math.log(ratio), -MOST_RISE, MOST_RISE) if ratio > 0.3 else -MOST_RISE


@struct
class Suspicion(Part):
    """A CUSUM for each channel. It does not depend on `sensitivity`, so nor does learning."""

    BY_FEATURE = {
        **dict.fromkeys(("cusum", "rows", "is_lasting", "share", "is_normal"), 0),
        **dict.fromkeys(("first", "last"), -math.inf),
    }
    TRANSIENT = ("is_normal",)

    cusum: Vector
    rows: Vector  # the length of the present run of suspicious rows
    is_lasting: Flags  # whether that run is more than a spike
    first: Vector  # the latest rows that are not to be learned
    last: Vector
    share: Vector  # of recent rows that lay in a lasting run
    is_normal: Flags  # in the row being learned

    @jit
    def observe(self, j: Pack, urgency: Lanes, row: int, n_released: int, fade: float) -> bool:
        """Take in a row's urgency, or NaN if the channel did not report. Return whether any of
        these channels is in a lasting run.
        """
        self.share[j] += fade * (self.is_lasting[j] + 1e-9 - self.share[j])
        is_lasting = False
        for i in j[(self.cusum[j] > 0) | (urgency > SERIOUS)]:
            self.follow_run(i, urgency[i], row, n_released)
            is_lasting |= self.is_lasting[i]
        return is_lasting

    @jit
    def follow_run(self, j: int, urgency: float, row: int, n_released: int) -> None:
        if urgency == urgency:
            change = rise(urgency, CALM if self.is_lasting[j] else SERIOUS)
            self.cusum[j] = clip(self.cusum[j] + change, 0.0, GUARD_ROWS)
        if self.cusum[j] == 0:
            self.rows[j] = 0.0
            self.is_lasting[j] = False
            return
        self.rows[j] += 1
        self.is_lasting[j] |= self.cusum[j] >= GUARD_ROWS
        if self.is_lasting[j]:
            self.exclude(j, row - self.rows[j] - RUN_UP, row, n_released)

    @jit
    def exclude(self, j: int, first: float, last: int, n_released: int) -> None:
        is_pending = self.last[j] >= n_released
        self.first[j] = min(self.first[j], first) if is_pending else first
        self.last[j] = last

    @jit
    def recall(self, row: int, is_trusted: bool) -> bool:
        """Set `is_normal` for an earlier row, and return whether every channel is."""
        n_normal = 0
        for j in packs(self.n_features):
            is_normal = (row < self.first[j]) | (row > self.last[j]) | is_trusted
            self.is_normal[j] = is_normal
            n_normal += len(j[is_normal])
        return n_normal == self.n_features

    @jit
    def since(self, row: int) -> tuple[float, float]:
        """Return the longest present run, and the largest share of a channel excluded since."""
        rows = shares = across(0.0)
        for j in packs(self.n_features):
            rows = max(rows, self.rows[j])
            shares = max(shares, where(self.last[j] >= row, self.share[j], 0.0))
        return lane_max(rows), lane_max(shares)

    @jit
    def clear(self) -> None:
        for j in range(self.n_features):
            self.cusum[j] = self.rows[j] = 0.0
            self.is_lasting[j] = False
            self.first[j] = self.last[j] = -math.inf
