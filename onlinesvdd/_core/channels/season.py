"""A cycle of fixed length: each channel is expected to do what it did at this phase before."""

import math

import numpy as np

from onlinesvdd._core.channels.part import Part
from onlinesvdd._core.channels.robust import TINY, clip, gain, huber, median, relative_spread
from onlinesvdd._core.channels.tuning import (
    HUBER,
    OFFSET_ROWS,
    PHASE_PRIOR,
    QUIET_PRIOR,
    ROUGHNESS_SHARE,
    SKILL_CYCLES,
    SKILL_DOUBT,
    SKILL_OFF,
    SKILL_ON,
    SPREAD_PRIOR,
    WEEK_MARGIN,
)
from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.packs import packs
from onlinesvdd._core.compiler.struct import Flags, Matrix, Vector, call_python, struct, zeros

MOST_SLOTS = 288  # five minutes of a day
SHORT_LAGS = 7  # the cycles that vote
LONG_LAGS = 3  # and the long cycles, such as weeks
N_LAGS = SHORT_LAGS + LONG_LAGS
LEAST_ENERGY = 0.04  # a swing of a fifth of the spread, below which a cycle is not worth following
STIR_SHARE = 1 / 16  # of a cycle, either way, by which its busy part may come early or late
ROUGHNESS_GAIN = 0.25  # for each cycle
SHORT, LONG, SCATTER, ROUGHNESS, STIR, N_VOTES = range(6)
OUTLOOK = 6


@struct
class Season(Part):
    """The cycle is cut into slots, and a ring keeps each slot's mean over the last cycles.

    Each past cycle is shifted to the present level, and their median is the forecast. A fault is
    thus outvoted, while whatever comes back at the same phase, such as a nightly job, is expected.
    A channel uses the forecast only while that has been doing better than its plain level.
    """

    BY_FEATURE = {
        **dict.fromkeys(("means", "roughness", "last"), math.nan),
        **dict.fromkeys(("offsets", "level", "anchor", "amplitude", "n_closed", "n_tested"), 0),
        **dict.fromkeys(
            (
                "agreement",
                "energy",
                "bias",
                "is_active",
                "has_switched",
                "is_barred",
                "has_slipped",
            ),
            0,
        ),
        **dict.fromkeys(("typical_roughness", "typical_scatter", "outlook"), 0),
        **dict.fromkeys(("total", "count", "largest_step", "suspect_rows"), 0),
    }
    TRANSIENT = ("outlook", "outlook_slot", "has_outlook", "votes", "share", "span")

    period: float  # 0 for none
    in_rows: bool  # or seconds
    multiple: int  # cycles in a long cycle, or 0
    slack: int  # slots by which the cycle may come early or late
    skips_faults: bool  # in following the level; any forecast beats a level that they have dragged
    n_slots: int
    ring_size: int
    origin: int  # the slot at the start of the ring
    slot: int  # the one being filled
    slot_rows: int  # 0 before the first row

    means: Matrix
    roughness: Matrix  # by slot of the cycle: the largest step from row to row
    offsets: Matrix  # by lag: from that cycle's level to the present one
    level: Vector
    anchor: Vector  # the level when the forecast came into use
    amplitude: Vector  # the largest recent swing of the forecast from the level
    n_closed: Vector  # slots since the level was last forgotten
    n_tested: Vector
    agreement: Matrix  # over `energy`, the slope of what came on what was forecast
    energy: Matrix
    bias: Matrix
    has_slipped: Flags  # its phase has wandered, so it stays barred
    is_barred: Flags  # the channel is known not to have this cycle
    is_active: Flags
    has_switched: Flags
    typical_roughness: Vector
    typical_scatter: Vector

    total: Vector  # these describe the slot being filled
    count: Vector
    largest_step: Vector
    suspect_rows: Vector
    last: Vector

    outlook: Matrix  # the forecasts for `outlook_slot` and the next
    outlook_slot: int
    has_outlook: bool
    share: float  # of the later one
    span: float  # the slots that a row covers
    votes: Vector

    def __init__(self) -> None:
        super().__init__()
        self.votes = zeros(N_LAGS)
        widths = {"means": 0, "roughness": 0, "offsets": N_LAGS, "outlook": 2 * OUTLOOK}
        for name, width in (widths | {"agreement": 2, "energy": 2, "bias": 2}).items():
            setattr(self, name, zeros(0, width))

    def begin(self, period: float, in_rows: bool, multiple: int = 0) -> None:
        """Forget all, and take on a period."""
        self.period = period
        self.in_rows = in_rows
        self.multiple = multiple
        self.n_slots = min(max(round(period), 2), MOST_SLOTS) if in_rows else MOST_SLOTS
        # One cycle more than the longest lag, which would otherwise find the slot just closed.
        self.ring_size = self.n_slots * (max(SHORT_LAGS, LONG_LAGS * multiple) + 1)
        self.slack = self.slot_rows = 0
        self.has_outlook = False
        self.widen("means", 0)
        self.widen("roughness", 0)
        self.follow(np.empty(0, np.int64), self.n_features)

    def drop(self, j: int) -> None:
        """Stop using a channel's forecast, and let the next row restart its level."""
        self.has_switched[j] |= self.is_active[j]
        self.is_active[j] = False
        self.n_tested[j] = self.count[j] = 0
        self.means[j] = self.roughness[j] = math.nan

    def make_room(self, n_slots: int) -> None:
        width = min(2 * n_slots + 8, self.ring_size)
        self.widen("means", width)
        self.widen("roughness", min(width, self.n_slots))

    @jit
    def position(self, row: int, time: float, interval: float) -> tuple[float, float]:
        """Return the middle of a row in slots, and the slots that it spans."""
        if self.period == 0:
            return math.nan, 0.0
        scale = self.n_slots / self.period
        span = scale if self.in_rows else scale * interval
        start = scale * (row if self.in_rows else time)
        middle = start + span / 2
        return middle if abs(middle) < 1e15 else math.nan, span

    @jit
    def past_mean(self, j: int, slot: int, lag: int) -> float:
        cycles = lag + 1 if lag < SHORT_LAGS else (lag + 1 - SHORT_LAGS) * self.multiple
        column = (slot - self.origin - cycles * self.n_slots) % self.ring_size
        return self.means[j, column] if cycles > 0 and column < self.means.shape[1] else math.nan

    @jit
    def vote(self, j: int, slot: int, first: int, stop: int, tie_break: float) -> int:
        """Put the forecasts of some lags in `votes`, made odd in number, and return how many."""
        count = 0
        for lag in range(first, stop):
            self.votes[count] = forecast = self.past_mean(j, slot, lag) + self.offsets[j, lag]
            count += forecast == forecast
        if count > 0 and count % 2 == 0:
            self.votes[count] = tie_break
            count += 1
        return count

    @entry
    def look_ahead(self, j: int, slot: int, outlook: Vector) -> None:
        votes = self.votes
        outlook[N_VOTES] = count = self.vote(j, slot, 0, SHORT_LAGS, self.level[j])
        outlook[SHORT] = forecast = median(votes, count) if count else math.nan
        outlook[SCATTER] = (votes[count - 1 - count // 4] - votes[count // 4]) / 2 if count else 0.0
        count = self.vote(j, slot, SHORT_LAGS, N_LAGS, forecast) if self.multiple else 0
        outlook[LONG] = median(votes, count) if count else forecast
        outlook[ROUGHNESS] = self.roughness_at(j, slot)

    @jit
    def roughness_at(self, j: int, slot: int) -> float:
        column = (slot - self.origin) % self.n_slots
        is_known = column < self.roughness.shape[1] and self.roughness[j, column] >= 0
        return self.roughness[j, column] if is_known else self.typical_roughness[j]

    @jit
    def stir_near(self, j: int, slot: int) -> float:
        """Return the largest roughness around a slot, if all of it is below the typical."""
        reach = int(STIR_SHARE * self.n_slots) + 1
        stir = 0.0
        for near in range(slot - reach, slot + reach + 1):
            stir = max(stir, self.roughness_at(j, near))
            if stir >= self.typical_roughness[j]:
                break
        return stir

    @jit
    def locate(self, position: float, span: float) -> None:
        """Prepare `forecast` for a row. Rows shorter than a slot fall between two slots."""
        self.span = span
        if position != position:
            self.share = math.nan
            return
        position -= 0.5 if span < 0.75 else 0.0
        slot = int(np.floor(position))
        self.share = position - slot if span < 0.75 else 0.0
        if self.has_outlook and slot == self.outlook_slot:
            return
        for j in packs(self.n_features):
            for i in j[self.is_active[j]]:
                self.set_outlook(i, slot)
        self.outlook_slot = slot
        self.has_outlook = True

    @jit
    def set_outlook(self, j: int, slot: int) -> None:
        for k in range(2):
            outlook = self.outlook[j, k * OUTLOOK :]
            self.look_ahead(j, slot + k, outlook)
            # A period in rows is known only roughly, so an edge may come a slot early or late.
            for near in range(slot + k - 1, slot + k + (2 if self.in_rows else -1), 2):
                outlook[ROUGHNESS] = max(outlook[ROUGHNESS], self.roughness_at(j, near))
        self.outlook[j, STIR] = self.stir_near(j, slot)

    @jit
    def blend(self, j: int, field: int) -> float:
        early = self.outlook[j, field]
        late = self.outlook[j, OUTLOOK + field]
        return early + self.share * (late - early) if late == late else early

    @jit
    def forecast(self, j: int, value: float, spread: float) -> tuple[float, float, float, float]:
        """Return the forecast nearest to `value`, and as shares of the usual: the spread, the
        roughness, and how quiet this phase is.
        """
        if self.share != self.share or self.n_closed[j] == 0:
            return math.nan, 1.0, 1.0, 1.0
        forecast = self.blend(j, SHORT)
        # One past cycle may have been a fault, so the plain level is a forecast too.
        other = self.level[j] if self.outlook[j, N_VOTES] < 3 else self.blend(j, LONG)
        is_own_fault = self.suspect_rows[j] * self.span > self.n_slots
        if is_own_fault and forecast != forecast:  # It has outlasted every cycle that votes.
            forecast = self.level[j]
        is_apart = abs(other - forecast) > WEEK_MARGIN * spread and not is_own_fault
        if is_apart and abs(value - other) < abs(value - forecast):
            forecast = other
        if self.slack > 0 and abs(value - forecast) > HUBER * spread:
            forecast = self.nearest_in_phase(j, value, forecast)
        roughness = self.blend(j, ROUGHNESS)
        scatter = self.blend(j, SCATTER) + ROUGHNESS_SHARE * roughness
        return (
            forecast,
            relative_spread(scatter, self.typical_scatter[j], PHASE_PRIOR),
            relative_spread(roughness, self.typical_roughness[j], SPREAD_PRIOR),
            min(
                relative_spread(self.outlook[j, STIR], self.typical_roughness[j], QUIET_PRIOR), 1.0
            ),
        )

    @entry
    def nearest_in_phase(self, j: int, value: float, forecast: float) -> float:
        """Return the value nearest to `value` that the cycle passes through within `slack`."""
        low = high = forecast
        for slot in range(self.outlook_slot - self.slack, self.outlook_slot + self.slack + 1):
            count = self.vote(j, slot, 0, SHORT_LAGS, self.level[j])
            near = median(self.votes, count) if count else forecast
            low = min(low, near)
            high = max(high, near)
        return clip(value, low, high)

    @jit
    def record(
        self, position: float, span: float, values: Vector, spreads: Vector, suspect_rows: Vector
    ) -> None:
        """Add a row to its slot. `suspect_rows` is how long each channel has been abnormal."""
        slot = int(np.floor(position))
        if self.slot_rows == 0:
            self.origin = slot
        elif slot != self.slot:
            for j in packs(self.n_features):
                for i in j[self.count[j] > 0]:
                    self.close(i, spreads[i], span)
                self.total[j] = self.count[j] = self.largest_step[j] = 0.0
            self.slot_rows = 0
            self.has_outlook = False
        self.slot = slot
        self.slot_rows += 1
        for j in packs(self.n_features):
            value = values[j]
            self.suspect_rows[j] = suspect_rows[j]
            counted = j[(value == value) & ~self.is_barred[j]]
            self.total[counted] += value
            self.count[counted] += 1
            self.largest_step[counted] = max(self.largest_step[j], abs(value - self.last[j]))
            self.last[counted] = value

    @jit
    def close(self, j: int, spread: float, span: float) -> None:
        """Learn the slot that has just been filled."""
        mean = self.total[j] / self.count[j]
        outlook = self.outlook[j]
        self.look_ahead(j, self.slot, outlook)
        slots = max(span, 1.0)
        # A fault that has filled a whole cycle must not vote a second time. Within the usual
        # range it may be a slip of phase, and then shows that the forecast is of no more use.
        is_overlong = self.suspect_rows[j] * span > self.n_slots
        is_fair = not is_overlong or abs(mean - self.level[j]) <= self.amplitude[j] + 3 * spread
        if outlook[N_VOTES] > 0 and self.n_closed[j] > 0 and is_fair:
            self.test_skill(j, mean, spread, slots / self.n_slots, is_overlong)
        if is_overlong:
            return
        self.follow_level(j, mean, spread)
        step = self.largest_step[j]
        known = max(outlook[ROUGHNESS], self.typical_roughness[j])
        if outlook[N_VOTES] > 0:
            limited = min(step, 4 * known) if known > TINY else step
            step = outlook[ROUGHNESS] + ROUGHNESS_GAIN * (limited - outlook[ROUGHNESS])
        reach = min(int(span / 2 + 0.25), self.n_slots)
        for slot in range(self.slot - reach, self.slot + reach + 1):
            column = (slot - self.origin) % self.ring_size
            if column >= self.means.shape[1]:
                call_python(self, "make_room", column + 1)
            self.means[j, column] = mean
            self.roughness[j, column % self.n_slots] = step

    @jit
    def follow_level(self, j: int, mean: float, spread: float) -> None:
        self.n_closed[j] += 1
        weight = gain(self.n_closed[j], max(OFFSET_ROWS / self.slot_rows, 1.0))
        is_young = self.n_closed[j] <= 2
        gap = mean - self.level[j]
        swing = abs(self.outlook[j, SHORT] - self.level[j])
        if is_young or self.suspect_rows[j] == 0 or not self.skips_faults:
            self.level[j] += weight * (gap if is_young else huber(gap, max(spread, swing)))
        for lag in range(N_LAGS if self.suspect_rows[j] == 0 else 0):
            gap = mean - self.past_mean(j, self.slot, lag) - self.offsets[j, lag]
            if gap == gap:
                self.offsets[j, lag] += weight * (gap if is_young else huber(gap, spread))

    @jit
    def test_skill(
        self, j: int, mean: float, spread: float, cycles: float, is_overlong: bool
    ) -> None:
        """Compare the slot with its forecasts, and switch those on or off for the channel."""
        outlook = self.outlook[j]
        self.n_tested[j] += cycles
        weight = min(cycles / min(self.n_tested[j], SKILL_CYCLES), 1.0)
        scatter = outlook[SCATTER] + ROUGHNESS_SHARE * outlook[ROUGHNESS]
        self.typical_scatter[j] += weight * (scatter - self.typical_scatter[j])
        self.typical_roughness[j] += weight * (outlook[ROUGHNESS] - self.typical_roughness[j])
        skill = 0.0
        for kind in range(2):
            # The forecast's own mean is taken out, or following a step would pass for skill.
            swing = outlook[kind] - self.level[j]
            self.bias[j, kind] += min(cycles / 2, 1.0) * (swing - self.bias[j, kind])
            swing -= self.bias[j, kind]
            bound = 2 * abs(swing) + 3 * spread
            came = clip(mean - self.level[j], -bound, bound) / swing if swing != 0 else 0.0
            self.amplitude[j] = max(self.amplitude[j] * (1 - weight / 4), abs(swing))
            # The fewer the votes, the likelier it is that a large swing was a fault.
            energy = min(abs(swing) / spread, 2 * outlook[N_VOTES]) ** 2
            self.energy[j, kind] += weight * (energy + LEAST_ENERGY - self.energy[j, kind])
            self.agreement[j, kind] += weight * (came * energy + TINY - self.agreement[j, kind])
            skill = max(skill, self.agreement[j, kind] / self.energy[j, kind])
        needed = (
            SKILL_OFF if self.is_active[j] else SKILL_ON + SKILL_DOUBT / math.sqrt(self.n_tested[j])
        )
        is_active = skill > needed and self.n_tested[j] > 0.5
        # In the middle of a fault, a switch would make that fault the new level.
        may_switch = self.suspect_rows[j] == 0 or (is_overlong and not is_active)
        if is_active != self.is_active[j] and may_switch:
            self.is_active[j] = is_active
            self.has_switched[j] = True
            self.anchor[j] = self.level[j]

    @jit
    def forget(self, j: int) -> None:
        self.is_active[j] = False
        self.n_tested[j] = 0.0
        self.last[j] = math.nan
        for column in range(self.means.shape[1]):
            self.means[j, column] = math.nan
        for column in range(self.roughness.shape[1]):
            self.roughness[j, column] = math.nan
