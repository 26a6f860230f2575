"""The few levels at which a channel runs, such as on and off, and its spread around each."""

import math

from onlinesvdd._core.channels.part import Part
from onlinesvdd._core.channels.robust import SD_PER_DEVIATION, gain, huber, median
from onlinesvdd._core.channels.tuning import LEVEL_GAP, LEVEL_ROWS, SPREAD_ROWS, TRACKING
from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.packs import Pack, across
from onlinesvdd._core.compiler.simd import Lanes, Mask, lane_max, where
from onlinesvdd._core.compiler.struct import Matrix, Vector, struct, zeros

N_LEVELS = 6
FIRST_VALUES = 16  # a level begins as the median of this many
SHARE_ROWS = 1000.0


@struct
class Levels(Part):
    """Each level is a Huber mean that follows slow drift. Most channels have one."""

    BY_FEATURE = dict.fromkeys(("strays", "n_strays", "lag", "n_used"), 0)
    BY_COLUMN = dict.fromkeys(("means", "spreads", "counts", "shares"), 0)
    TRANSIENT = ("scratch",)

    n_used: Vector  # levels, which fill the first rows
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
        for name in self.BY_COLUMN:
            setattr(self, name, zeros(N_LEVELS, 0))
        self.strays = zeros(0, FIRST_VALUES)
        self.scratch = zeros(FIRST_VALUES)

    def has_wider_mode(self, j: int, level: int, share: float) -> bool:
        """Whether a channel's widest level is another one, which has had a share of its values."""
        n_used = int(self.n_used[j])
        if n_used < 2:
            return False
        widest = self.spreads[:n_used, j].argmax()
        counts = self.counts[:n_used, j]
        return bool(widest != level and counts[widest] >= share * counts.sum())

    @jit
    def most_used(self, j: Pack) -> int:
        return int(lane_max(self.n_used[j]))

    @jit
    def nearest(self, j: Pack, value: Lanes) -> tuple[Lanes, Lanes, Lanes]:
        """Return the level nearest to `value`, its mean and spread; -1, NaN and 0 for none."""
        level = across(-1.0)
        mean = across(math.nan)
        spread = across(0.0)
        for k in range(self.most_used(j)):
            is_no_nearer = abs(value - self.means[k, j]) >= abs(value - mean)
            is_nearer = (k < self.n_used[j]) & ~is_no_nearer
            level = where(is_nearer, k, level)
            mean = where(is_nearer, self.means[k, j], mean)
            spread = where(is_nearer, self.spreads[k, j], spread)
        return level, mean, spread

    @jit
    def widest(self, j: Pack) -> Lanes:
        spread = across(0.0)
        for k in range(self.most_used(j)):
            spread = max(spread, where(k < self.n_used[j], self.spreads[k, j], 0.0))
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
        before = int(self.n_used[j])
        total = 0.0
        for k in range(before):
            total += self.counts[k, j]
        n_kept = 0
        for k in range(before):
            if self.counts[k, j] >= min(share * total, enough):
                for field in (self.means, self.spreads, self.counts, self.shares):
                    field[n_kept, j] = field[k, j]
                n_kept += 1
        self.n_used[j] = n_kept
        return n_kept < before

    @jit
    def learn(self, j: Pack, value: Lanes, least_spread: Lanes, may_add: Mask) -> None:
        level, mean, spread = self.nearest(j, value)
        gap = value - mean
        # A flag's two levels are one step apart, so a step sets no lower limit here.
        is_stray = (level < 0) | (may_add & (abs(gap) > LEVEL_GAP * spread))
        counted = j[~is_stray | (self.n_strays[j] < 2)]
        for k in range(self.most_used(j)):
            self.follow_gap(k, counted[level == k], gap, least_spread)
            used = j[k < self.n_used[j]]
            self.shares[k, used] += ((level == k) + 1e-9 - self.shares[k, j]) / SHARE_ROWS
        self.n_strays[j[~is_stray]] = 0.0
        for i in j[is_stray]:
            self.strays[i, int(self.n_strays[i])] = value[i]
            self.n_strays[i] += 1
            if self.n_strays[i] == FIRST_VALUES:
                self.n_strays[i] = 0.0
                self.add_level(i, int(level[i]))

    @jit
    def follow_gap(self, k: int, j: Pack, gap: Lanes, least_spread: Lanes) -> None:
        """Move a level and its spread for a value that is `gap` away."""
        spread = max(self.spreads[k, j], least_spread)
        gap = huber(gap, spread)
        self.counts[k, j] = count = self.counts[k, j] + 1
        self.lag[j] = lag = self.lag[j] + (gap / spread + 1e-9 - self.lag[j]) / LEVEL_ROWS
        haste = TRACKING * lag
        self.means[k, j] += gap * gain(count, LEVEL_ROWS / (1 + min(haste * haste, 5.0)))
        change = SD_PER_DEVIATION * abs(gap) - self.spreads[k, j]
        matters = (spread > 1e-9 * least_spread) & (abs(change) > 1e-12 * spread)
        self.spreads[k, j[matters]] += change * gain(count / 2, SPREAD_ROWS)

    @jit
    def add_level(self, j: int, nearest: int) -> None:
        """Make a level of the strays, or widen the nearest one if they are not well apart."""
        scratch = self.scratch
        mean = median(self.strays[j], FIRST_VALUES)
        for i in range(FIRST_VALUES):
            scratch[i] = abs(self.strays[j, i] - mean)
        median(scratch, FIRST_VALUES)
        spread = scratch[FIRST_VALUES * 2 // 3]  # two thirds of a Gaussian lie within one
        if nearest >= 0 and abs(mean - self.means[nearest, j]) < LEVEL_GAP * spread:
            self.spreads[nearest, j] = max(self.spreads[nearest, j], spread)
            return
        k = int(self.n_used[j])
        if k < N_LEVELS:
            self.n_used[j] += 1
        else:  # The rarest gives way.
            k = 0
            for other in range(N_LEVELS):
                if self.counts[other, j] < self.counts[k, j]:
                    k = other
        self.means[k, j] = mean
        self.spreads[k, j] = spread
        self.counts[k, j] = FIRST_VALUES
        self.shares[k, j] = 1.0 if nearest < 0 else 0.0
