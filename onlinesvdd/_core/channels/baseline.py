"""Each channel's expected value and spread now, given the context, the cycles and its level."""

import math

from onlinesvdd._core.channels.conditions import Conditions
from onlinesvdd._core.channels.levels import Levels
from onlinesvdd._core.channels.part import Part
from onlinesvdd._core.channels.robust import SD_PER_DEVIATION, TINY
from onlinesvdd._core.channels.season import Season
from onlinesvdd._core.channels.tuning import (
    AFTERMATH,
    AFTERMATH_ROWS,
    MOST_AFTERMATH,
    SPREAD_PRIOR,
    STEP_SPREAD,
    YOUNG_CYCLE,
)
from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.packs import Pack, packs
from onlinesvdd._core.compiler.simd import Lanes, Mask, where
from onlinesvdd._core.compiler.struct import Flags, Vector, struct

QUIET_WIDTH = 1.05 * math.sqrt(SPREAD_PRIOR / (1 + SPREAD_PRIOR))  # hardly more than no spread
NARROWEST = 0.3  # a level counts as at least this share as wide as its channel's widest

_CURRENT = (
    *("value", "net", "sure_net", "is_plain", "between", "adjusted", "residual", "expected"),
    *("spread", "least_spread", "least_step", "width", "roughness", "level", "quiet", "band"),
)


@struct
class Baseline(Part):
    """Stages take from a value, in turn, what the context, a short cycle and a long one explain.

    Each also evens out the spread, so what is left is alike at all times, in the channel's units.
    `expect` changes nothing that lasts. NaN stands for a value that is unmeasured, or unexpected
    only because too little is known.
    """

    BY_FEATURE = dict.fromkeys(_CURRENT, 0) | {"usual_spread": 0, "aftermath": 0}
    TRANSIENT = _CURRENT

    conditions: Conditions
    short: Season
    long: Season
    levels: Levels
    usual_spread: Vector  # `spread` as of the last row
    aftermath: Vector  # a least spread, since a machine seldom comes back from a fault exactly

    value: Vector
    net: Vector  # less what the context explains
    sure_net: Vector  # and scaled down in conditions where that is a rough guess
    between: Vector  # less the short cycle too
    adjusted: Vector  # less both cycles
    residual: Vector  # less the level
    expected: Vector  # the value that would have left no residual
    band: Vector  # its spread in the value, as shown to people: with no aftermath
    spread: Vector  # of the residual
    least_spread: Vector  # what the step, a young cycle, the context and the aftermath allow
    least_step: Vector  # the same for a jump, in which a steady error of the context cancels
    width: Vector  # a residual of 1 is this much in the value
    roughness: Vector  # how large steps of `net` are now, relative to their usual size
    quiet: Vector  # below 1 in a part of the cycle where the channel hardly moves
    level: Vector  # the nearest, or -1
    is_plain: Flags  # it is measured, and has one level

    def __init__(self, n_conditions: int) -> None:
        super().__init__()
        self.conditions = Conditions(n_conditions)
        self.short = Season()
        self.long = Season()
        self.levels = Levels()

    @entry
    def expect(
        self,
        values: Vector,
        resolution: Vector,
        context: Vector,
        row: int,
        local_time: float,
        interval: float,
    ) -> None:
        position, span = self.short.position(row, local_time, interval)
        self.short.locate(position, span)
        position, span = self.long.position(row, local_time, interval)
        self.long.locate(position, span)
        has_context = self.conditions.n_inputs > 0
        for j in packs(self.n_features):
            self.value[j] = self.net[j] = value = values[j]
            self.least_spread[j] = STEP_SPREAD * resolution[j]
            self.width[j] = self.roughness[j] = self.quiet[j] = 1.0
            for i in j[(value == value) & has_context]:
                self.net[i] = self.remove_context(i, values[i], context)
            self.sure_net[j] = self.net[j] / max(self.width[j], 1.0)
            self.between[j] = self.net[j]
            for i in j[self.short.is_active[j]]:
                self.between[i] = self.remove_cycle(self.short, i, self.net[i])
            self.adjusted[j] = self.between[j]
            for i in j[self.long.is_active[j]]:
                self.adjusted[i] = self.remove_cycle(self.long, i, self.between[i])
            self.remove_level(j, self.adjusted[j])

    @jit
    def remove_context(self, j: int, value: float, context: Vector) -> float:
        forecast, self.width[j] = self.conditions.forecast(j, context)
        # Steps in quiet conditions, such as stopped, say nothing beside the others.
        self.roughness[j] = self.width[j] if self.width[j] > QUIET_WIDTH else math.nan
        return value - forecast

    @jit
    def remove_cycle(self, season: Season, j: int, value: float) -> float:
        forecast, width, roughness, quiet = season.forecast(j, value, self.usual_spread[j])
        self.width[j] *= width
        self.quiet[j] *= quiet
        # A cycle comes into use at some quiet phase, which says nothing of its busy ones.
        doubt = YOUNG_CYCLE * season.amplitude[j] / max(season.n_tested[j], 1.0) ** 2
        self.least_spread[j] = max(self.least_spread[j], doubt)
        self.roughness[j] *= roughness
        return season.anchor[j] + (value - forecast)

    @jit
    def set_floors(self, j: Pack) -> Lanes:
        """Add the context's error and the aftermath to `least_spread`, and set `least_step`.

        Return the floor for `band`, which has no aftermath.
        """
        conditions = self.conditions
        self.least_step[j] = max(self.least_spread[j], self.aftermath[j])
        for i in j[(self.value[j] == self.value[j]) & (conditions.n_inputs > 0)]:
            # Where a curve is steep its error is overstated, which must not narrow the rest.
            error = SD_PER_DEVIATION * conditions.typical_error[i]
            self.least_spread[i] = max(self.least_spread[i], error)
            # While the conditions stay as they are, so does that error.
            self.least_step[i] = max(self.least_step[i], min(error, conditions.lags.recent_move(i)))
        shown = self.least_spread[j]
        self.least_spread[j] = max(shown, self.aftermath[j])
        return shown

    @jit
    def remove_level(self, j: Pack, value: Lanes) -> None:
        levels = self.levels
        self.level[j], mean, own_spread = levels.nearest(j, value)
        has_level = self.level[j] >= 0
        width = self.width[j]
        spread = where(has_level, levels.widest(j), self.usual_spread[j])
        usual = where(has_level, max(own_spread, NARROWEST * spread), spread)
        self.band[j] = max(usual, self.set_floors(j)) * width
        least = self.least_spread[j]
        self.spread[j] = spread = max(spread, least)
        own = where(has_level, max(own_spread, least, NARROWEST * spread) / spread, 1.0)
        evened = (value - mean) / width
        self.adjusted[j] = where(has_level & (width != 1), mean + evened, value)
        self.residual[j] = evened / own
        self.width[j] = width * own
        # Steps at a quiet level, such as off, say nothing beside those at a noisy one.
        self.roughness[j] *= where(own > NARROWEST * 1.01, own, math.nan)
        self.is_plain[j] = (levels.n_used[j] == 1) & (self.net[j] == self.net[j])
        self.expected[j] = self.value[j] - self.residual[j] * self.width[j]

    @entry
    def record(self, row: int, local_time: float, interval: float, suspect_rows: Vector) -> None:
        """Learn what needs no delay: the lags, the aftermath, and cycles, which outvote a fault."""
        for j in packs(self.n_features):
            self.usual_spread[j[self.level[j] >= 0]] = self.spread[j]
            for i in j[(self.value[j] == self.value[j]) & (self.conditions.n_inputs > 0)]:
                self.conditions.lags.keep(i, self.value[i], suspect_rows[i])
            self.follow_aftermath(j, suspect_rows[j] > 0)
        position, span = self.short.position(row, local_time, interval)
        if position == position:
            self.short.record(position, span, self.net, self.spread, suspect_rows)
        position, span = self.long.position(row, local_time, interval)
        if position == position:
            self.long.record(position, span, self.between, self.spread, suspect_rows)

    @jit
    def follow_aftermath(self, j: Pack, is_suspect: Mask) -> None:
        size = min(AFTERMATH * abs(self.residual[j]), MOST_AFTERMATH * self.levels.widest(j))
        size = TINY + where(is_suspect & (size > 0), size, 0.0)
        self.aftermath[j] += (size - self.aftermath[j]) / AFTERMATH_ROWS

    @jit
    def has_switched(self, j: Pack) -> Mask:
        """Whether a cycle has come into or gone out of use since this was last asked."""
        has_switched = self.short.has_switched[j] | self.long.has_switched[j]
        self.short.has_switched[j] = self.long.has_switched[j] = False
        return has_switched

    @jit
    def is_cyclic(self, j: Pack | int) -> Mask:
        return self.short.is_active[j] | self.long.is_active[j]

    @jit
    def learn_level(self, j: Pack, adjusted: Lanes, may_add: bool) -> None:
        """Learn an earlier value that has proved normal. `may_add` lets it found a new level."""
        is_explained = self.is_cyclic(j) | (self.conditions.n_inputs > 0)
        measured = j[adjusted == adjusted]
        self.levels.learn(measured, adjusted, self.least_spread[j], may_add & ~is_explained)

    @jit
    def restart_cycles(self, j: int, keeps_shape: bool) -> None:
        """Let a channel's cycles find their level anew, and the long one perhaps its shape too.

        The short one is soon learned again, so it always is.
        """
        for season in (self.short, self.long):
            season.n_closed[j] = season.total[j] = season.count[j] = 0.0
        self.short.forget(j)
        if not keeps_shape:
            self.long.forget(j)
