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
from onlinesvdd._core.compiler.struct import Flags, Indices, Vector, struct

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
    least_spread: Vector  # what the channel's step allows
    least_step: Vector  # the same for a jump
    width: Vector  # a residual of 1 is this much in the value
    roughness: Vector  # how large steps of `net` are now, relative to their usual size
    quiet: Vector  # below 1 in a part of the cycle where the channel hardly moves
    level: Indices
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
        for j in range(self.n_features):
            self.value[j] = value = values[j]
            self.least_spread[j] = STEP_SPREAD * resolution[j]
            self.least_step[j] = max(self.least_spread[j], self.aftermath[j])
            self.width[j] = self.roughness[j] = self.quiet[j] = 1.0
            if has_context and value == value:
                value = self.remove_context(j, value, context)
            self.net[j] = value
            self.sure_net[j] = value / max(self.width[j], 1.0)
            if self.short.is_active[j]:
                value = self.remove_cycle(self.short, j, value)
            self.between[j] = value
            if self.long.is_active[j]:
                value = self.remove_cycle(self.long, j, value)
            self.remove_level(j, value)

    @jit
    def remove_context(self, j: int, value: float, context: Vector) -> float:
        conditions = self.conditions
        forecast, self.width[j] = conditions.forecast(j, context)
        # Where a curve is steep its error is overstated, which must not narrow the rest.
        error = SD_PER_DEVIATION * conditions.typical_error[j]
        self.least_spread[j] = max(self.least_spread[j], error)
        # While the conditions stay as they are, so does that error.
        self.least_step[j] = max(self.least_step[j], min(error, conditions.lags.recent_move(j)))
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
        self.least_step[j] = max(self.least_step[j], doubt)
        self.roughness[j] *= roughness
        return season.anchor[j] + (value - forecast)

    @jit
    def remove_level(self, j: int, value: float) -> None:
        levels = self.levels
        self.level[j] = k = levels.nearest(j, value)
        spread = levels.widest(j) if k >= 0 else self.usual_spread[j]
        usual = max(levels.spreads[j, k], NARROWEST * spread) if k >= 0 else spread
        self.band[j] = max(usual, self.least_spread[j]) * self.width[j]
        self.least_spread[j] = max(self.least_spread[j], self.aftermath[j])
        self.spread[j] = spread = max(spread, self.least_spread[j])
        residual = math.nan
        if k >= 0:
            own = max(levels.spreads[j, k], self.least_spread[j], NARROWEST * spread) / spread
            evened = (value - levels.means[j, k]) / self.width[j]
            value = value if self.width[j] == 1 else levels.means[j, k] + evened
            residual = evened / own
            self.width[j] *= own
            # Steps at a quiet level, such as off, say nothing beside those at a noisy one.
            self.roughness[j] *= own if own > NARROWEST * 1.01 else math.nan
        self.is_plain[j] = levels.n_used[j] == 1 and self.net[j] == self.net[j]
        self.adjusted[j] = value
        self.residual[j] = residual
        self.expected[j] = self.value[j] - residual * self.width[j]

    @entry
    def record(self, row: int, local_time: float, interval: float, suspect_rows: Vector) -> None:
        """Learn what needs no delay: the lags, the aftermath, and cycles, which outvote a fault."""
        for j in range(self.n_features):
            self.usual_spread[j] = self.spread[j] if self.level[j] >= 0 else self.usual_spread[j]
            if self.conditions.n_inputs > 0 and self.value[j] == self.value[j]:
                self.conditions.lags.keep(j, self.value[j], suspect_rows[j])
            self.follow_aftermath(j, suspect_rows[j] > 0)
        position, span = self.short.position(row, local_time, interval)
        if position == position:
            self.short.record(position, span, self.net, self.spread, suspect_rows)
        position, span = self.long.position(row, local_time, interval)
        if position == position:
            self.long.record(position, span, self.between, self.spread, suspect_rows)

    @jit
    def follow_aftermath(self, j: int, is_suspect: bool) -> None:
        size = TINY
        if is_suspect and abs(self.residual[j]) > 0:
            most = MOST_AFTERMATH * self.levels.widest(j)
            size += min(AFTERMATH * abs(self.residual[j]), most)
        self.aftermath[j] += (size - self.aftermath[j]) / AFTERMATH_ROWS

    @jit
    def has_switched(self, j: int) -> bool:
        """Whether a cycle has come into or gone out of use since this was last asked."""
        has_switched = self.short.has_switched[j] or self.long.has_switched[j]
        self.short.has_switched[j] = self.long.has_switched[j] = False
        return has_switched

    @jit
    def is_cyclic(self, j: int) -> bool:
        return self.short.is_active[j] or self.long.is_active[j]

    @jit
    def learn(self, j: int, value: float, adjusted: float, context: Vector, may_add: bool) -> None:
        """Learn an earlier value that has proved normal. `may_add` lets it found a new level."""
        if self.conditions.n_inputs > 0 and value == value:
            self.conditions.learn(j, context, value)
        if adjusted == adjusted:
            is_explained = self.conditions.n_inputs > 0 or self.is_cyclic(j)
            self.levels.learn(j, adjusted, self.least_spread[j], may_add and not is_explained)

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
