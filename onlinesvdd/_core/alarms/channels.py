"""What each channel has been doing lately, measured against the profile."""

import math

from onlinesvdd._core.alarms.profile import ACTIVITY_ROWS, LEVEL_ROWS, Profile, clip
from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.struct import Vector, struct
from onlinesvdd._core.sliding.by_feature import ByFeature

BOUND = 4.0  # no row counts for more spreads than this, so that a spike leaves no long trail
USUAL = 1.5  # creep is movement beyond this many spreads,
JUMP = 4.0  # in steps no larger than this many usual ones
QUICK_ROWS, LEVEL_LEAD = 4, 0.5  # the level falls back as soon as the last few rows do
FADE = 1 - 1 / 60  # for each row in which a channel says nothing new
HELD = 1 / math.e  # a value is held until it has faded this far
RARE_REPEATS = 0.05


@struct
class Channels(ByFeature):
    BLANK = dict.fromkeys(("last", "anchor"), math.nan) | dict.fromkeys(
        ("freshness", "deviation", "quick", "level", "activity"), 0.0
    )

    last: Vector  # the last value measured
    anchor: Vector  # the last value reached without a jump
    freshness: Vector  # 1 when just measured
    deviation: Vector  # the last value, in spreads from the mean
    quick: Vector
    level: Vector
    activity: Vector  # the mean step, less its usual size

    @jit
    def copy_from(self, other: "Channels") -> None:
        for j in range(self.n_features):
            self.last[j], self.anchor[j] = other.last[j], other.anchor[j]
            self.freshness[j], self.deviation[j] = other.freshness[j], other.deviation[j]
            self.quick[j], self.level[j] = other.quick[j], other.level[j]
            self.activity[j] = other.activity[j]

    @jit
    def advance(self, before: "Channels", profile: Profile, j: int, value: float) -> float:
        """Become `before` plus one value. Return that value as the detector should judge it."""
        last, spread = before.last[j], profile.spread[j]
        measured = value == value
        stuck = value == last and spread > 0 and profile.repeats[j] < RARE_REPEATS
        fade = 1.0 if measured and not stuck else FADE
        self.freshness[j] = freshness = 1.0 if fade == 1 else before.freshness[j] * fade + 1e-12
        self.last[j] = value = value if measured else last
        self.anchor[j] = value
        if spread == 0 or value != value:
            self.deviation[j] = self.quick[j] = self.level[j] = self.activity[j] = 0.0
            return value if measured or freshness > HELD else math.nan
        excused = self.excused_creep(before, profile, j, value)
        deviation = clip((value - profile.mean[j]) / spread - excused, -BOUND, BOUND)
        quick, level, activity = before.quick[j], before.level[j], before.activity[j]
        if fade == 1:
            quick += (deviation - quick) * (1 / QUICK_ROWS)
            reach = abs(quick) + LEVEL_LEAD
            level = clip(level + (deviation - level) * (1 / LEVEL_ROWS), -reach, reach)
        if measured and last == last:
            step = min(abs(value - last) / spread, profile.longest_step[j]) - profile.mean_step[j]
            activity += (step - activity) * (1 / ACTIVITY_ROWS)
        elif freshness > 1e-9:
            activity *= fade
        if freshness <= 1e-9:  # further fading would reach slow subnormal numbers
            fade = 0.0
        self.deviation[j], self.activity[j] = deviation * freshness, activity
        self.quick[j], self.level[j] = quick * fade, level * fade
        return value - excused * spread if measured or freshness > HELD else math.nan

    @jit
    def excused_creep(self, before: "Channels", profile: Profile, j: int, value: float) -> float:
        """Return how many spreads of `value` are put down to a smooth channel's wandering."""
        mean, spread, anchor = profile.mean[j], profile.spread[j], before.anchor[j]
        deviation = (value - mean) / spread
        if abs(deviation) <= USUAL or anchor != anchor:
            return 0.0
        excess = deviation - clip(deviation, -USUAL, USUAL)
        if not abs(value - anchor) / spread <= JUMP * profile.usual_step[j]:
            self.anchor[j], crept = anchor, (anchor - mean) / spread
            excess = clip(crept - clip(crept, -USUAL, USUAL), min(excess, 0.0), max(excess, 0.0))
        return profile.creep_discount[j] * excess if abs(excess * spread) < 1e300 else 0.0

    @jit
    def change_units(self, j: int, factor: float, shift: float) -> None:
        """Follow a refit, after which a deviation `z` reads `z * factor + shift`."""
        if not abs(factor) + abs(shift) < 1e6:
            factor = shift = 0.0
        self.level[j] = clip(self.level[j] * factor + shift * self.freshness[j], -BOUND, BOUND)
        self.activity[j] *= min(factor, BOUND)
