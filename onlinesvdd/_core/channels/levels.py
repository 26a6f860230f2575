"""The few levels at which a channel runs, such as on and off, and its spread around each."""

import math

from onlinesvdd._core.channels.part import Part
from onlinesvdd._core.channels.robust import SD_PER_DEVIATION, gain, huber, median
from onlinesvdd._core.channels.tuning import LEVEL_GAP, LEVEL_ROWS, SPREAD_ROWS, TRACKING
from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.struct import Indices, Matrix, Vector, struct, zeros

N_LEVELS = 6
FIRST_VALUES = 16  # a level begins as the median of this many
SHARE_ROWS = 1000.0


@struct
class Levels(Part):
    """Each level is a Huber mean that follows slow drift. Most channels have one."""

    BY_FEATURE = dict.fromkeys(
        ("means", "spreads", "counts", "shares", "strays", "n_strays", "lag", "n_used"), 0
    )
    TRANSIENT = ("scratch",)

    n_used: Indices  # levels, which fill the first columns
    means: Matrix
    spreads: Matrix  # as standard deviations
    counts: Matrix
    shares: Matrix  # of the latest values
    strays: Matrix  # the latest run of values that belong to no level
    n_strays: Vector
    lag: Vector  # the mean residual in spreads, by which a drifting level is followed faster
    scratch: Vector

    def __init__(self) -> None:
        super().__init__()
        for name in ("means", "spreads", "counts", "shares"):
            setattr(self, name, zeros(0, N_LEVELS))
        self.strays = zeros(0, FIRST_VALUES)
        self.scratch = zeros(FIRST_VALUES)

    @jit
    def nearest(self, j: int, value: float) -> int:
        """Return the level nearest to `value`, or -1 if the channel has none yet."""
        best = -1
        distance = math.inf
        for k in range(self.n_used[j]):
            if not abs(value - self.means[j, k]) >= distance:
                best = k
                distance = abs(value - self.means[j, k])
        return best

    @jit
    def widest(self, j: int) -> float:
        spread = 0.0
        for k in range(self.n_used[j]):
            spread = max(spread, self.spreads[j, k])
        return spread

    @jit
    def forget(self, j: int) -> None:
        self.n_strays[j] = 0.0
        self.n_used[j] = 0

    @jit
    def drop_rare(self, j: int, share: float, enough: float) -> bool:
        """Drop the levels that have had less than a share of the values, and not enough. Return
        whether there were any.
        """
        before = self.n_used[j]
        total = 0.0
        for k in range(before):
            total += self.counts[j, k]
        self.n_used[j] = 0
        for k in range(before):
            if self.counts[j, k] >= min(share * total, enough):
                for field in (self.means, self.spreads, self.counts, self.shares):
                    field[j, self.n_used[j]] = field[j, k]
                self.n_used[j] += 1
        return self.n_used[j] < before

    @jit
    def learn(self, j: int, value: float, least_spread: float, may_add: bool) -> None:
        k = self.nearest(j, value)
        is_stray = True
        if k >= 0:
            spread = max(self.spreads[j, k], least_spread)
            gap = value - self.means[j, k]
            # A flag's two levels are one step apart, so a step sets no lower limit here.
            is_stray = may_add and abs(gap) > LEVEL_GAP * self.spreads[j, k]
            if not is_stray or self.n_strays[j] < 2:
                self.counts[j, k] += 1
                gap = huber(gap, spread)
                self.lag[j] += (gap / spread + 1e-9 - self.lag[j]) / LEVEL_ROWS
                rows = LEVEL_ROWS / (1 + min((TRACKING * self.lag[j]) ** 2, 5.0))
                self.means[j, k] += gap * gain(self.counts[j, k], rows)
                change = SD_PER_DEVIATION * abs(gap) - self.spreads[j, k]
                if spread > 1e-9 * least_spread and abs(change) > 1e-12 * spread:
                    self.spreads[j, k] += change * gain(self.counts[j, k] / 2, SPREAD_ROWS)
            for other in range(self.n_used[j]):
                self.shares[j, other] += ((other == k) + 1e-9 - self.shares[j, other]) / SHARE_ROWS
        if not is_stray:
            self.n_strays[j] = 0.0
            return
        self.strays[j, int(self.n_strays[j])] = value
        self.n_strays[j] += 1
        if self.n_strays[j] == FIRST_VALUES:
            self.n_strays[j] = 0.0
            self.add_level(j, k)

    @jit
    def add_level(self, j: int, nearest: int) -> None:
        """Make a level of the strays, or widen the nearest one if they are not well apart."""
        scratch = self.scratch
        mean = median(self.strays[j], FIRST_VALUES)
        for i in range(FIRST_VALUES):
            scratch[i] = abs(self.strays[j, i] - mean)
        median(scratch, FIRST_VALUES)
        spread = scratch[FIRST_VALUES * 2 // 3]  # two thirds of a Gaussian lie within one
        if nearest >= 0 and abs(mean - self.means[j, nearest]) < LEVEL_GAP * spread:
            self.spreads[j, nearest] = max(self.spreads[j, nearest], spread)
            return
        k = self.n_used[j]
        if k < N_LEVELS:
            self.n_used[j] += 1
        else:  # The rarest gives way.
            k = 0
            for other in range(N_LEVELS):
                if self.counts[j, other] < self.counts[j, k]:
                    k = other
        self.means[j, k] = mean
        self.spreads[j, k] = spread
        self.counts[j, k] = FIRST_VALUES
        self.shares[j, k] = 1.0 if nearest < 0 else 0.0
