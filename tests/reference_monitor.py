"""A slow, plain monitor. It takes constants from onlinesvdd, and none of the monitor's code.

It is for complete rows of two or more channels, each with one level. Times, if any, are evenly
spaced and at least five minutes apart. The row view's detector is handed in. Left out: missing,
stuck, held and counting sensors, context, cycles other than the day and the week, shapes, drift,
direction, tolerance, fitting, freezing, accepting an incident, faults of a day or more, glitches
of 1,000 spreads, and the wording of incidents.
"""

import dataclasses
import itertools
import math
import statistics
from math import inf, isnan, nan, sqrt

import numpy as np

from onlinesvdd._core.alarms import (
    calibration,
    channel_views,
    episode,
    evidence,
    learner,
    relations,
    row_view,
    scale,
    suspicion,
)
from onlinesvdd._core.channels import curves, gauges, levels, season, tuning
from onlinesvdd._core.channels.robust import TINY

SD_PER_DEVIATION = sqrt(math.pi / 2)
SLOTS = 288
DAYS_BACK = range(1, 8)
WEEKS_BACK = (7, 14, 21)


def clip(value, bound):
    return value if isnan(value) else min(max(value, -bound), bound)


def toward(mean, value, count, memory=inf):
    """Return a mean of `count` values, of which `value` is the last, that fades past `memory`."""
    return mean + (value - mean) / min(count, memory)


def nearer_zero(a, b):
    return b if abs(b) < abs(a) else a


def shrunk(ratio, prior):
    return sqrt((ratio**2 + prior) / (1 + prior))


def rise(urgency, reference):
    return clip(tuning.STEEPNESS * math.log(max(urgency, TINY) / reference), suspicion.MOST_RISE)


def power(surprise):
    if surprise > tuning.KNEE:
        surprise = tuning.KNEE * (1 + math.log(surprise / tuning.KNEE))
    return surprise**4


class Gauge:
    """A channel's step is the smallest change that it has made."""

    def __init__(self):
        self.last = nan
        self.step = inf
        self.n_readings = self.n_changes = 0
        self.lowest = inf
        self.highest = -inf

    def dwell(self):
        if self.highest - self.lowest <= gauges.FLAG_STEPS * self.step:
            return 1
        return self.n_readings / self.n_changes

    def least_spread(self):
        step = self.step if self.n_changes else TINY
        if self.n_changes < gauges.CHANGES_TO_KNOW < self.n_readings / 2:
            step = max(step, tuning.CONSTANT_STEP * abs(self.last))
        return tuning.STEP_SPREAD * step

    def keep(self, value):
        if abs(value - self.last) > 0:
            self.step = min(self.step, abs(value - self.last))
            self.n_changes += 1
        self.n_readings += 1
        self.lowest = min(self.lowest, value)
        self.highest = max(self.highest, value)
        self.last = value


class Level:
    """A Huber mean and spread, begun from the median of the first values."""

    def __init__(self):
        self.lag = 0.0
        self.forget()

    def forget(self):
        self.mean = self.spread = nan
        self.count = 0
        self.first_values = []

    def learn(self, value, least_spread):
        if self.count == 0:
            self.begin(value)
            return
        self.count += 1
        spread = max(self.spread, least_spread)
        gap = clip(value - self.mean, tuning.HUBER * spread)
        self.lag += (gap / spread - self.lag) / tuning.LEVEL_ROWS
        memory = tuning.LEVEL_ROWS / (1 + min((tuning.TRACKING * self.lag) ** 2, 5))
        self.mean += gap / min(self.count, memory)
        size = SD_PER_DEVIATION * abs(gap)
        self.spread = toward(self.spread, size, self.count / 2, tuning.SPREAD_ROWS)

    def begin(self, value):
        self.first_values.append(value)
        if len(self.first_values) == levels.FIRST_VALUES:
            self.count = levels.FIRST_VALUES
            self.mean = statistics.median(self.first_values)
            gaps = sorted(abs(it - self.mean) for it in self.first_values)
            self.spread = gaps[self.count * 2 // 3]


class Day:
    """The same time on earlier days and weeks votes on what a channel does now."""

    def __init__(self):
        self.values = {}  # by slot since 1970
        self.steps = {}  # by slot of the day
        self.offsets = dict.fromkeys((*DAYS_BACK, *WEEKS_BACK), 0.0)
        self.level = self.anchor = self.usual_step = self.usual_scatter = self.amplitude = 0.0
        self.n_closed = self.days_tested = 0
        self.bias = [0.0, 0.0]
        self.energy = [0.0, 0.0]
        self.agreement = [0.0, 0.0]
        self.is_active = False
        self.last = nan
        self.open_slot = None

    def votes(self, slot, lags, tie_break):
        past = [(self.values.get(slot - days * SLOTS), self.offsets[days]) for days in lags]
        votes = [value + offset for value, offset in past if value is not None]
        return sorted([*votes, tie_break] if votes and len(votes) % 2 == 0 else votes)

    def outlook(self, slot):
        """Return the forecasts by day and by week, the votes, the scatter and the usual step."""
        votes = self.votes(slot, DAYS_BACK, self.level)
        by_day = statistics.median(votes or [nan])
        by_week = statistics.median(self.votes(slot, WEEKS_BACK, by_day) or [by_day])
        step = self.steps.get(slot % SLOTS, self.usual_step)
        quarter = len(votes) // 4
        scatter = (votes[-1 - quarter] - votes[quarter]) / 2 if votes else 0.0
        return by_day, by_week, len(votes), scatter + tuning.ROUGHNESS_SHARE * step, step

    def remove(self, slot, value, spread):
        """Return the value without its cycle, and how wide, rough and quiet it is at this time."""
        if not self.is_active:
            return value, 1.0, 1.0, 1.0
        forecast, by_week, n_votes, scatter, step = self.outlook(slot)
        other = by_week if n_votes >= 3 else self.level
        if abs(other - forecast) > tuning.WEEK_MARGIN * spread:
            forecast = min(forecast, other, key=lambda it: abs(value - it))
        reach = int(season.STIR_SHARE * SLOTS) + 1
        around = range(slot - reach, slot + reach + 1)
        stir = max(self.steps.get(near % SLOTS, self.usual_step) for near in around)
        return (
            self.anchor + value - forecast,
            shrunk(scatter / self.usual_scatter, tuning.PHASE_PRIOR),
            shrunk(step / self.usual_step, tuning.SPREAD_PRIOR),
            min(shrunk(stir / self.usual_step, tuning.QUIET_PRIOR), 1),
        )

    def least_spread(self):
        if not self.is_active:
            return 0.0
        return tuning.YOUNG_CYCLE * self.amplitude / max(self.days_tested, 1) ** 2

    def record(self, slot, span, value, spread, is_suspect):
        """Learn the row before, whose slot is now over."""
        if self.open_slot:
            self.close(*self.open_slot, span, spread)
        self.open_slot = (
            slot,
            value,
            0.0 if isnan(self.last) else abs(value - self.last),
            is_suspect,
        )
        self.last = value

    def close(self, slot, value, step, is_suspect, span, spread):
        by_day, _, n_votes, _, usual_step = outlook = self.outlook(slot)
        if n_votes:
            is_skilled = self.test(outlook, value, spread, max(span, 1) / SLOTS)
            if is_skilled != self.is_active and not is_suspect:
                self.is_active = is_skilled
                self.anchor = self.level
            limited = min(step, 4 * max(usual_step, self.usual_step) or inf)
            step = usual_step + season.ROUGHNESS_GAIN * (limited - usual_step)
        self.follow(slot, value, spread, abs(by_day - self.level) if n_votes else 0.0, is_suspect)
        reach = int(span / 2 + 0.25)
        for near in range(slot - reach, slot + reach + 1):
            self.values[near] = value
            self.steps[near % SLOTS] = step

    def follow(self, slot, value, spread, swing, is_suspect):
        self.n_closed += 1
        weight = 1 / min(self.n_closed, tuning.OFFSET_ROWS)
        huber = tuning.HUBER if self.n_closed > 2 else inf
        self.level += weight * clip(value - self.level, huber * max(spread, swing))
        if is_suspect:
            return
        for days, offset in self.offsets.items():
            if (past := self.values.get(slot - days * SLOTS)) is not None:
                self.offsets[days] += weight * clip(value - past - offset, huber * spread)

    def test(self, outlook, value, spread, days):
        """Return whether what came has been following either forecast closely enough."""
        *forecasts, n_votes, scatter, step = outlook
        self.days_tested += days
        count = min(self.days_tested, tuning.SKILL_CYCLES) / days
        self.usual_scatter = toward(self.usual_scatter, scatter, count)
        self.usual_step = toward(self.usual_step, step, count)
        for k, forecast in enumerate(forecasts):
            self.bias[k] = toward(self.bias[k], forecast - self.level, 2 / days)
            swing = forecast - self.level - self.bias[k]
            self.amplitude = max(self.amplitude * (1 - 1 / (4 * count)), abs(swing))
            came = clip(value - self.level, 2 * abs(swing) + 3 * spread) / swing
            energy = min(abs(swing) / spread, 2 * n_votes) ** 2
            self.energy[k] = toward(self.energy[k], energy + season.LEAST_ENERGY, count)
            self.agreement[k] = toward(self.agreement[k], came * energy, count)
        skill = max(a / e for a, e in zip(self.agreement, self.energy, strict=True))
        needed = tuning.SKILL_ON + tuning.SKILL_DOUBT / sqrt(self.days_tested)
        return skill > (tuning.SKILL_OFF if self.is_active else needed) and self.days_tested > 0.5


class Side:
    """What a signal has done on one side of its centre."""

    def __init__(self):
        self.unit = self.factor = self.boost = self.rising_peak = 0.0
        self.count = self.peak_age = 0
        self.peaks = [0.0] * scale.N_PEAKS


class View:
    """One signal, rated against its own past."""

    def __init__(self, name, *, is_centered=False, is_two_sided=True):
        self.rows, self.weight, self.emphasis, self.habit, self.margin = tuning.VIEWS[name]
        self.is_centered = is_centered
        self.is_two_sided = is_two_sided
        self.doubt = self.slowness = 0.0
        self.was_high = False
        self.restart()

    def restart(self):
        self.center = self.last = self.crossings = 0.0
        self.count = 0
        self.next_review = scale.FIRST_WAIT
        self.sides = Side(), Side()
        self.pending = {}

    def rate(self, signal, floor):
        self.signal = signal
        self.floor = floor
        gap = 0.0 if isnan(signal) else signal - self.center
        side = self.sides[gap > 0 or not self.is_two_sided]
        distance = gap * min(side.factor, self.weight / floor)
        surprise = distance * side.boost
        if self.is_two_sided:
            self.urgency = abs(distance)
            self.surprise = abs(surprise)
        else:
            self.urgency = max(distance, 0.0)
            softened = (surprise + math.hypot(surprise, self.emphasis)) / 2
            self.surprise = softened if surprise else 0.0

    def rate_mean_of(self, reading, previous, spread, least, dwell, bound=inf):
        """Rate a running mean, which a lone spike does not enter and which leaves no long trail."""
        n_averaged = 2 * self.rows - 1
        rounding = least / sqrt(max(n_averaged / dwell, 1))
        floor = max(rounding, tuning.WHITE_FLOOR * spread / sqrt(n_averaged))
        if isnan(reading) or (self.is_centered and self.count == 0):
            self.rate(reading, floor)
            return
        value = gap = reading - self.center
        if abs(reading - previous) > tuning.SPIKE_SPREADS * spread:
            value = nearer_zero(gap, previous - self.center)
        mean = toward(self.last - self.center, clip(value, bound * spread), self.rows)
        trail = tuning.TRAIL * spread
        self.rate(self.center + min(max(mean, min(gap, 0) - trail), max(gap, 0) + trail), floor)

    def rate_mean_size(self, size, least):
        floor = least / sqrt(self.rows)
        bound = tuning.RISE_BOUND * max(self.last, self.center, floor)
        size = clip(size, bound if self.count > self.rows else inf)
        self.rate(toward(self.last, size, self.count + 1, self.rows), floor)

    def keep(self, row):
        if not isnan(self.signal):
            self.pending[row] = self.last = self.signal

    def unit(self, side):
        return max(side.unit, tuning.SKEW * max(it.unit for it in self.sides), TINY)

    def learn(self, row, is_normal):
        if row not in self.pending:
            return
        gap = self.pending.pop(row) - self.center
        side = self.sides[gap > 0]
        size = abs(gap)
        peak = size if is_normal else self.habit * size
        if peak > side.rising_peak and self.count > scale.LEAST_VALUES / 2:
            side.rising_peak = peak
            side.peak_age = self.count
        if not is_normal:
            return
        self.count += 1
        if self.count > 3:
            size = min(size, tuning.UNIT_CLIP * max(self.unit(side), self.floor))
        if self.is_centered:
            self.center += math.copysign(size, gap) / min((self.count + 1) / 2, tuning.MEMORY_ROWS)
            if self.count == 1:
                return
        side.count += 1
        memory = tuning.MEMORY_ROWS / 2
        side.unit = toward(side.unit, SD_PER_DEVIATION * size, (side.count + 1) / 2, memory)
        self.crossings += (gap > 0) != self.was_high
        self.was_high = gap > 0
        if self.count >= self.next_review:
            self.review()

    def review(self):
        wait = scale.FIRST_WAIT if self.count < scale.EARLY_VALUES else scale.LATER_WAIT
        self.next_review = self.count + wait
        self.review_doubt()
        whiteness = max(1 - (self.slowness - 1) / tuning.DEPENDENT, 0) if self.rows == 1 else 0
        for side in self.sides:
            if self.count - side.peak_age > scale.PEAK_GAP:
                fade = 1 - scale.PEAK_VALUES / tuning.PEAK_ROWS
                peaks = [side.rising_peak, *(fade * peak for peak in side.peaks)]
                side.peaks = sorted(peaks, reverse=True)[:-1]
                side.rising_peak = 0.0
                side.peak_age = self.count
            rank = int(tuning.PEAK_RANK)
            habitual = sqrt(side.peaks[rank - 1] * side.peaks[rank])
            unit = self.unit(side) * self.doubt
            tail = whiteness * max(habitual - scale.GAUSSIAN_PEAK * self.unit(side), 0)
            reach = self.margin * habitual + tuning.TAIL_MARGIN * tail + self.floor
            factor = min(self.weight / unit, tuning.SERIOUS / reach)
            held_back = self.weight / max(unit, self.floor) / max(factor, TINY)
            emphasis = self.emphasis / self.weight * self.slowness**tuning.SLOW_POWER
            side.boost = emphasis * sqrt(min(max(held_back, 1), 1e3))
            side.factor = factor if self.count >= scale.LEAST_VALUES else 0.0
        self.crossings *= 1 - wait / tuning.MEMORY_ROWS

    def review_doubt(self):
        """Compare the crossings of the centre with those of white noise, smoothed alike."""
        remembered = tuning.MEMORY_ROWS * (1 - math.exp(-self.count / tuning.MEMORY_ROWS))
        expected = remembered * math.acos(1 - 1 / self.rows) / math.pi
        if self.rows == 1:
            high = self.sides[1].count / self.count
            expected *= 4 * high * (1 - high)
        ratio = expected / (self.crossings + 2 + sqrt(self.crossings))
        self.slowness = min(max(ratio, 1), scale.MOST_SLOWNESS)
        self.doubt = (1 + tuning.DOUBT / (1 + self.crossings)) * self.slowness**tuning.SLOW_POWER


class Course:
    """Three exponential averages, of which the one that has forecast best is used."""

    def __init__(self):
        self.averages = [nan] * 3
        self.errors = [0.0] * 3
        self.best = 0

    def follow(self, value, previous, count, least):
        self.best = 0
        for k, gain in enumerate(channel_views.FOLLOWER_GAINS):
            error = value - self.averages[k]
            bound = tuning.STEP_BOUND * max(self.errors[k], least)
            size = min(abs(error), bound)
            self.errors[k] = toward(self.errors[k], size, count / 2, tuning.MEMORY_ROWS)
            if abs(error) <= bound:
                self.averages[k] += gain * error
            elif abs(previous - self.averages[k]) > bound:
                self.averages[k] = value
            if self.errors[k] < 0.95 * self.errors[self.best]:
                self.best = k


class Swing:
    """The residual against a Huber mean of its own recent course."""

    def __init__(self):
        self.error = 0.0
        self.restart()

    def restart(self):
        self.course = 0.0
        self.count = 0

    def signal(self, residual, last, rows, spread, least, quiet):
        if self.count <= 3 or isnan(residual):
            return nan
        gap = residual - self.course
        if abs(self.course) > spread:
            gap = nearer_zero(gap, residual)
        gap /= max(self.error * quiet, least)
        trail = tuning.SWING_TRAIL * min(self.error * quiet / least, 1)
        return min(max(toward(last, gap, rows), min(gap, 0) - trail), max(gap, 0) + trail)

    def follow(self, residual, spread, least):
        if isnan(residual):
            return
        self.count += 1
        spread = max(self.error if self.count > 3 else spread, least)
        gap = clip(residual - self.course, tuning.HUBER * spread)
        size = SD_PER_DEVIATION * abs(gap)
        self.error = toward(self.error, size, (self.count + 1) / 2, tuning.SPREAD_ROWS)
        self.course += tuning.COURSE_GAIN * gap


@dataclasses.dataclass
class Knot:
    x: float
    y: float
    error: float = 0.0
    count: int = 0


class Curve:
    """A channel as a broken line of its partner, and whether that beats the regression."""

    def __init__(self, partner):
        self.partner = partner
        self.knots = []
        self.reach = self.error = self.linear_error = 0.0
        self.count = 0

    def forecast(self, x, least_count):
        knots = [knot for knot in self.knots if knot.count >= least_count]
        if not knots:
            return nan, nan
        xs = [knot.x for knot in knots]
        ys = [knot.y for knot in knots]
        left = max((knot for knot in knots if knot.x <= x), key=lambda it: it.x, default=knots[0])
        right = min((knot for knot in knots if knot.x >= x), key=lambda it: it.x, default=knots[-1])
        error = float(np.interp(x, xs, [knot.error for knot in knots]))
        error += curves.BEND * abs(right.y - left.y)
        error *= 1 + curves.YOUNG / min(left.count, right.count)
        distance = min(abs(x - it) for it in xs)
        if distance > self.reach or not xs[0] <= x <= xs[-1]:
            known = xs[-1] - xs[0] - distance
            error += curves.STEEPEST * (max(ys) - min(ys)) * distance / known if known > 0 else inf
        return float(np.interp(x, xs, ys)), error

    def learn(self, x, y, linear):
        error = abs(y - self.forecast(x, 1)[0])
        bound = tuning.MISFIT_BOUND * max(linear, self.linear_error)
        error = linear if isnan(error) else min(error, bound)
        knot = min(self.knots, key=lambda it: abs(x - it.x), default=None)
        if knot is None or abs(x - knot.x) > self.reach:
            self.make_room()
            self.knots.append(knot := Knot(x, y))
        knot.count += 1
        for name, value in (("x", x), ("y", y), ("error", error)):
            setattr(knot, name, toward(getattr(knot, name), value, knot.count, curves.KNOT_MEMORY))
        self.knots.sort(key=lambda it: it.x)
        self.count += 1
        count = min((self.count + 1) / 2, tuning.SPREAD_ROWS)
        self.error = toward(self.error, error, count)
        self.linear_error = toward(self.linear_error, linear, count)

    def make_room(self):
        if len(self.knots) < curves.KNOTS:
            return
        kept, freed = min(itertools.pairwise(self.knots), key=lambda pair: pair[1].x - pair[0].x)
        self.reach = freed.x - kept.x
        kept.count += freed.count
        for name in ("x", "y", "error"):
            merged = toward(getattr(kept, name), getattr(freed, name), kept.count / freed.count)
            setattr(kept, name, merged)
        self.knots.remove(freed)


class Suspicion:
    """A CUSUM of urgency, and the stretch of rows that it keeps from being learned."""

    def __init__(self):
        self.cusum = 0.0
        self.n_rows = 0
        self.is_lasting = False
        self.first = self.last = -inf

    def observe(self, urgency, row, n_released):
        change = rise(urgency, tuning.CALM if self.is_lasting else tuning.SERIOUS)
        self.cusum = min(max(self.cusum + change, 0), tuning.GUARD_ROWS)
        self.n_rows = self.n_rows + 1 if self.cusum else 0
        self.is_lasting = self.cusum > 0 and (self.is_lasting or self.cusum == tuning.GUARD_ROWS)
        if self.is_lasting:
            self.exclude(row - self.n_rows - suspicion.RUN_UP, row, n_released)

    def exclude(self, first, last, n_released):
        self.first = min(first, self.first) if self.last >= n_released else first
        self.last = last

    def trusts(self, row):
        return not self.first <= row <= self.last


class Channel:
    def __init__(self):
        self.gauge = Gauge()
        self.day = Day()
        self.level = Level()
        self.course = Course()
        self.swing = Swing()
        self.curve = Curve(None)
        self.suspicion = Suspicion()
        self.views = {name: View(name) for name in ("value", "swing", "shift", "jump")}
        self.views |= {name: View(name, is_centered=True) for name in ("record", "activity")}
        self.views["relation"] = View("relation", is_centered=True, is_two_sided=False)
        self.previous = dict.fromkeys(("value", "residual"), nan)
        self.had_level = True
        self.usual_spread = self.aftermath = 0.0
        self.pending = {}

    def expect(self, value, slot):
        """Split a value into what is expected of it now, and a residual."""
        self.value = value
        self.has_level = self.level.count > 0
        self.least = max(self.gauge.least_spread(), self.day.least_spread(), self.aftermath)
        self.spread = max(self.level.spread if self.has_level else self.usual_spread, self.least)
        removed = self.day.remove(slot, value, self.usual_spread)
        self.adjusted, width, self.roughness, self.quiet = removed
        self.residual = (self.adjusted - self.level.mean) / width
        if self.has_level and width != 1:
            self.adjusted = self.level.mean + self.residual

    def weigh_level(self):
        views = self.views
        sizes = self.spread, self.least
        views["value"].rate(self.residual, self.least)
        residuals = self.residual, self.previous["residual"]
        swing = views["swing"]
        signal = self.swing.signal(self.residual, swing.last, swing.rows, *sizes, self.quiet)
        swing.rate(signal, tuning.SWING_FLOOR)
        dwell = self.gauge.dwell()
        views["shift"].rate_mean_of(*residuals, *sizes, dwell, tuning.SHIFT_BOUND)
        least = self.least if self.has_level else inf
        values = self.value, self.previous["value"]
        views["record"].rate_mean_of(*values, self.spread, least, dwell)
        usual = clip(self.residual, row_view.USUAL_SPREADS * self.spread)
        doubt = max(views["shift"].doubt - row_view.SLIGHT_DOUBT, 1)
        self.tempered = usual + (self.residual - usual) / doubt

    def weigh_motion(self, row):
        activity = self.views["activity"]
        jump = (self.value - self.course.averages[self.course.best]) / self.roughness
        step = abs(self.value - self.previous["value"]) / self.roughness
        was_far = abs(self.views["value"].last) > tuning.TRAIL * self.spread
        if self.has_level != self.had_level:
            step = nan
        if self.has_level != self.had_level or self.suspicion.n_rows or was_far:
            jump = nearer_zero(jump, self.residual)
        self.views["jump"].rate(jump, self.least)
        usual = max(activity.center if activity.count else activity.last, self.least / 10)
        step = clip(step, tuning.STEP_BOUND * usual if row > 3 else inf)
        mean_step = toward(activity.last, step, max(row, 1), activity.rows)
        activity.rate(mean_step, self.least / sqrt(activity.rows))

    def weigh_relation(self, linear, values):
        curve = self.curve
        misfit = self.linear_misfit = linear
        least = max(self.least, tuning.RELATION_FLOOR * self.spread)
        if curve.error < relations.CURVE_ADVANTAGE * curve.linear_error:
            least = self.least
            expected, error = curve.forecast(values[curve.partner], curves.SETTLED)
            misfit = (self.value - expected) / max(error / max(curve.error, TINY), 1)
            misfit = clip(misfit, tuning.MISFIT_BOUND * self.spread)
        self.views["relation"].rate_mean_size(abs(misfit), least)

    def keep(self, row, slot, span):
        for view in self.views.values():
            view.keep(row)
        if self.has_level != self.had_level or row == 0:
            self.course.averages = [self.value] * 3
        else:
            self.course.follow(self.value, self.previous["value"], row + 1, self.least)
        self.swing.follow(self.residual, self.spread, self.least)
        self.had_level = self.has_level
        for name in self.previous:
            if not isnan(getattr(self, name)):
                self.previous[name] = getattr(self, name)
        self.gauge.keep(self.value)
        self.pending[row] = self.adjusted
        if self.has_level:
            self.usual_spread = self.spread
        size = 0.0
        if self.has_level and self.suspicion.n_rows:
            most = tuning.MOST_AFTERMATH * self.level.spread
            size = min(tuning.AFTERMATH * abs(self.residual), most)
        self.aftermath = toward(self.aftermath, size, tuning.AFTERMATH_ROWS)
        was_active = self.day.is_active
        if slot is not None:
            self.day.record(slot, span, self.value, self.spread, self.suspicion.n_rows > 0)
        if self.day.is_active != was_active:
            self.level.forget()
            self.aftermath = 0.0
            self.swing.restart()
            self.pending = {}
            for name in ("value", "swing", "shift", "relation"):
                self.views[name].restart()


class Threshold:
    """A quantile of the normal rows' scores, which starts from a prior."""

    def __init__(self, rate):
        self.rate = rate
        self.histogram = np.zeros(calibration.BINS)
        self.total = 0.0
        self.count = 0
        self.review()

    def add(self, score):
        if score >= 1:
            index = int(math.log(score) * calibration.BINS_PER_E)
            self.histogram[min(index, calibration.BINS - 1)] += 1
        self.total += 1
        self.count += 1
        every = calibration.REVIEW_ROWS
        if self.count % every == 0:
            fade = 1 - every / min(self.count + every, calibration.MEMORY_ROWS)
            self.histogram *= fade
            self.total *= fade
            self.review()

    def quantile(self, share_above):
        # A running difference, like the monitor's: at an empty bin, rounding decides a tie.
        wanted = share_above * self.total
        for i, count in reversed(list(enumerate(self.histogram))):
            if count > wanted:
                return math.exp((i + 1 - wanted / count) / calibration.BINS_PER_E)
            wanted -= count
        return 1.0

    def review(self):
        rarity = math.log(self.rate) / math.log(0.01)
        prior = tuning.PRIOR_AT_ONE_PERCENT * rarity**calibration.PRIOR_POWER
        seen = max(self.rate, min(calibration.TAIL_ROWS / max(self.total, 1), 0.05))
        slope = (self.quantile(seen) - self.quantile(4 * seen)) / math.log(4)
        estimate = self.quantile(seen) + slope * math.log(seen / self.rate)
        doubt = math.exp(-self.count / tuning.PRIOR_ROWS)
        self.value = max(estimate ** (1 - doubt) * prior**doubt, 1.0)

    def during_anomaly(self, height):
        reset_level = tuning.RESET_SHARE * height if self.count < 2 * tuning.PRIOR_ROWS else inf
        return min(max(reset_level, 1.0), self.value)


class Pager:
    """Opens and ends incidents. `events` has each one's kind, its row, and the start or the end."""

    def __init__(self, n_channels, sensitivity):
        self.serious = tuning.SERIOUS / sqrt(sensitivity)
        self.spike = tuning.SPIKE * n_channels**tuning.SPIKE_POWER / sqrt(sensitivity)
        self.cusum = 0.0
        self.is_open = False
        self.n_stirring = 0
        self.events = []

    def observe(self, urgency, row):
        is_urgent = urgency > min(tuning.CALM, self.serious)
        if is_urgent:
            self.last_row = row
        if self.is_open:
            self.calm_rows = max(self.calm_rows + (-1 if is_urgent else 1), 0)
            if self.calm_rows >= tuning.END_ROWS:
                self.is_open = False
                self.events.append(("ended", row, self.last_row))
            return
        if self.cusum == 0:
            self.start_row = row - (self.n_stirring if self.n_stirring <= episode.LEAD_IN else 0)
        is_stirring = is_urgent and self.cusum == 0 and urgency <= self.serious
        self.n_stirring = self.n_stirring + 1 if is_stirring else 0
        self.cusum = max(self.cusum + rise(urgency, self.serious), 0)
        if self.cusum >= tuning.OPEN_ROWS or urgency > self.spike:
            self.is_open = True
            self.cusum = 0.0
            self.calm_rows = 0
            self.events.append(("opened", row, self.start_row))


@dataclasses.dataclass
class Note:
    """What is kept of a row until it is learned."""

    values: list
    standard: np.ndarray
    misfits: list
    score: float
    detector_score: float
    is_trusted: bool


class PlainMonitor:
    def __init__(self, detector, n_channels, alarm_rate=0.01, warm_up=290, sensitivity=1.0):
        self.detector = detector
        self.warm_up = warm_up
        self.channels = [Channel() for _ in range(n_channels)]
        self.joint = View("joint", is_centered=True, is_two_sided=False)
        self.whole = View("row", is_centered=True, is_two_sided=False)
        self.suspicion = Suspicion()
        self.threshold = Threshold(alarm_rate)
        self.pager = Pager(n_channels, sensitivity)
        self.covariance = np.zeros((n_channels, n_channels))
        self.precision = None
        self.n_related = self.next_refit = self.n_released = 0
        self.score = self.mean_score = self.height = self.gated_share = 0.0
        self.echoes = [0.0, 0.0]
        self.notes = []
        self.times = []

    def update(self, values, time=None):
        """Return the row's score and threshold."""
        row = len(self.notes)
        slot, span = self.place(time)
        for channel, value in zip(self.channels, values, strict=True):
            channel.expect(value, slot)
            channel.weigh_level()
            channel.weigh_motion(row)
        detector_score = self.weigh_row()
        standard = self.weigh_relations(values)
        self.add_up()
        is_warm = row >= self.warm_up
        threshold = self.threshold.value if is_warm else inf
        if is_warm:
            self.decide(row)
            if self.pager.is_open and any(it.suspicion.is_lasting for it in (self, *self.channels)):
                threshold = self.threshold.during_anomaly(self.height)
        misfits = [channel.linear_misfit for channel in self.channels]
        score = self.score if row >= learner.UNSETTLED else 0.0
        self.notes.append(Note(values, standard, misfits, score, detector_score, not is_warm))
        self.joint.keep(row)
        self.whole.keep(row)
        for channel in self.channels:
            channel.keep(row, slot, span)
        longest = min(learner.DELAY, self.detector.window_size // learner.DELAYS_PER_WINDOW)
        delay = min(longest, max(row + 1 - self.warm_up, 0))
        while self.n_released <= row - delay:
            self.learn(self.n_released)
            self.n_released += 1
        return self.score if row >= levels.FIRST_VALUES else 0.0, threshold

    def place(self, time):
        """Return the slot in which a row's middle lies, and the slots that it spans."""
        if time is None:
            return None, 0.0
        interval = time - self.times[-1] if len(self.times) > 2 else 0.0
        self.times.append(time)
        per_second = SLOTS / 86_400
        return math.floor(per_second * time + per_second * interval / 2), per_second * interval

    def weigh_row(self):
        window = self.detector._window
        x = {}
        for j, channel in enumerate(self.channels):
            x[j] = channel.adjusted
            if channel.has_level:
                # The detector must not see a far finer spread than the channel's own.
                shrink = min(2 * window.spread[j] / channel.spread, 1) or 1
                x[j] += shrink * channel.tempered - channel.residual
        has_levels = all(channel.has_level for channel in self.channels)
        score = self.detector.score_one(x) if has_levels else 0.0
        self.whole.rate(math.log(1 + score) if score else nan, tuning.ROW_FLOOR)
        return score

    def weigh_relations(self, values):
        """Regress each channel on the others, and take the Mahalanobis distance of them all."""
        spreads = np.array([channel.spread for channel in self.channels])
        tempered = np.array([channel.tempered for channel in self.channels])
        standard = np.nan_to_num(
            np.clip(tempered / spreads, -tuning.MISFIT_BOUND, tuning.MISFIT_BOUND)
        )
        misfits = np.full(len(values), nan)
        n_measured = 0 if self.precision is None else np.count_nonzero(~np.isnan(tempered))
        if n_measured:
            misfits = self.precision @ standard / self.precision.diagonal() * spreads
            misfits[np.isnan(tempered)] = nan
        for channel, misfit in zip(self.channels, misfits.tolist(), strict=True):
            channel.weigh_relation(misfit, values)
        energy = float(standard @ self.precision @ standard) if n_measured > 1 else nan
        count = max(n_measured, 1)
        self.joint.rate_mean_size(sqrt(energy / count), relations.LEAST_JOINT_SPREAD / sqrt(count))
        return standard

    def add_up(self):
        channels = self.channels
        excesses = [it.views["value"].slowness - 1 if it.has_level else 0 for it in channels]
        dependence = min(float(np.clip(excesses, 0, 1).mean()) / tuning.DEPENDENT, 1)
        chance = sqrt(1 + 2 * math.log(len(channels)) / tuning.SERIOUS**2)
        crowd = tuning.CROWD * dependence * min(math.log(len(channels)), evidence.MOST_CHOICE)
        urgencies = [max(view.urgency for view in it.views.values()) for it in channels]
        for channel, urgency in zip(channels, urgencies, strict=True):
            channel.urgency = urgency / (chance + crowd / 2)
        furthest = max((abs(it.residual) / it.spread for it in channels if it.has_level), default=0)
        row_urgency = 0.0 if furthest > tuning.CALM else min(self.whole.urgency, tuning.SPIKE)
        self.joint_urgency = max(self.joint.urgency, row_urgency)
        self.urgency = max(max(urgencies) / (chance + crowd), self.joint_urgency)
        surprises = [view.surprise for channel in channels for view in channel.views.values()]
        surprises.append(self.joint.surprise)
        discount = (1 - tuning.ROW_SHARE) * dependence
        own = furthest**2 / len(channels) / tuning.ROW_SPREADS**2
        surprises.append(self.whole.surprise * (1 - discount) / (1 + own))
        total = sum(map(power, surprises)) + 1e-3
        score = (
            tuning.SCORE_UNIT * total / (total + evidence.ORDINARY_POWER * len(channels)) ** 0.75
        )
        kinds = (tuning.ECHO, tuning.ECHO_BOUND), (tuning.FAINT_ECHO, tuning.FAINT_ECHO_BOUND)
        self.echoes = [
            max(score, min(share * dependence * echo, bound * score))
            for echo, (share, bound) in zip(self.echoes, kinds, strict=True)
        ]
        self.score = max(self.echoes)

    def decide(self, row):
        channels = self.channels
        self.mean_score = toward(self.mean_score, self.score, tuning.HEIGHT_ROWS)
        is_running = self.pager.is_open or self.pager.cusum > 0
        self.height = max(self.height if is_running else 0.0, self.mean_score)
        self.pager.observe(self.urgency, row)
        self.suspicion.observe(self.joint_urgency, row, self.n_released)
        for channel in channels:
            channel.suspicion.observe(channel.urgency, row, self.n_released)
        if any(part.suspicion.is_lasting for part in (self, *channels)):
            for channel in channels:
                if channel.urgency > tuning.FREEZE:
                    channel.suspicion.exclude(row, row, self.n_released)

    def learn(self, row):
        note = self.notes[row]
        is_normal = note.is_trusted or self.suspicion.trusts(row)
        x = {}
        for j, channel in enumerate(self.channels):
            x[j] = channel.pending.pop(row, nan)
            is_trusted = note.is_trusted or channel.suspicion.trusts(row)
            is_normal &= is_trusted
            if is_trusted and not isnan(x[j]):
                channel.level.learn(x[j], channel.least)
            for view in channel.views.values():
                view.learn(row, is_trusted)
        self.joint.learn(row, is_normal)
        self.whole.learn(row, is_normal)
        if not is_normal:
            return
        self.learn_relations(note)
        if note.score:
            self.threshold.add(note.score)
        is_far = note.detector_score > learner.GATE
        self.gated_share = toward(self.gated_share, is_far, learner.GATED_ROWS)
        if note.is_trusted or not is_far or self.gated_share > learner.MOST_GATED:
            self.detector.learn_one(x)

    def learn_relations(self, note):
        self.n_related += 1
        # The monitor's floor against subnormal numbers decides ties on a rounded channel.
        product = np.outer(note.standard, note.standard) + 1e-30
        count = (self.n_related + 1) / 2
        self.covariance = toward(self.covariance, product, count, tuning.SPREAD_ROWS)
        for channel, value, misfit in zip(self.channels, note.values, note.misfits, strict=True):
            if channel.curve.partner is not None and not isnan(misfit):
                channel.curve.learn(note.values[channel.curve.partner], value, abs(misfit))
        if self.n_related < self.next_refit:
            return
        rows = min(self.n_related, 2 * tuning.SPREAD_ROWS)
        self.next_refit = self.n_related + 16 + int(rows / relations.REFITS)
        variances = self.covariance.diagonal()
        shrunk = self.covariance.copy()
        np.fill_diagonal(shrunk, np.maximum(variances, 0.5) + tuning.RIDGE + len(shrunk) / rows)
        self.precision = np.linalg.inv(shrunk)
        if self.n_related < relations.PARTNER_ROWS:
            return
        for j, channel in enumerate(self.channels):
            if (partner := self.choose_partner(j)) != channel.curve.partner:
                channel.curve = Curve(partner)

    def choose_partner(self, j):
        variances = self.covariance.diagonal()
        merits = {None: relations.PARTNER_CORRELATION}
        for k in range(len(variances)):
            if k != j and min(variances[j], variances[k]) > 1e-6:
                correlation = abs(self.covariance[j, k]) / sqrt(variances[j] * variances[k])
                merits[k] = correlation + 0.2 * (k == self.channels[j].curve.partner)
        return max(merits, key=merits.get)
