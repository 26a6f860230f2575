"""Views of one channel at a time. `observe` changes nothing that lasts, and `keep` follows it."""

import math

from onlinesvdd._core.alarms.scale import Scale
from onlinesvdd._core.channels.baseline import Baseline
from onlinesvdd._core.channels.gauges import Gauges
from onlinesvdd._core.channels.part import Part
from onlinesvdd._core.channels.robust import SD_PER_DEVIATION, TINY, clip, gain, huber
from onlinesvdd._core.channels.tuning import (
    COURSE_GAIN,
    MEMORY_ROWS,
    SHIFT_BOUND,
    SPIKE_SPREADS,
    SPREAD_ROWS,
    STEP_BOUND,
    SWING_FLOOR,
    SWING_TRAIL,
    TRAIL,
    VIEWS,
    WHITE_FLOOR,
)
from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.packs import Pack, across, packs
from onlinesvdd._core.compiler.simd import Lanes, Mask, where
from onlinesvdd._core.compiler.struct import Matrix, Vector, struct, zeros

FOLLOWER_GAINS = (0.08, 0.3, 1.0)  # for white noise, for noise on a slope, for a smooth channel
MOST_SPREADS = 1e20  # keeps sums finite
N_FOLLOWERS = len(FOLLOWER_GAINS)


@jit
def smaller(a: Lanes, b: Lanes) -> Lanes:
    return where(abs(b) < abs(a), b, a)


@struct
class ValueView(Part):
    """Each channel's residual in one row."""

    scale: Scale

    def __init__(self) -> None:
        super().__init__()
        self.scale = Scale(VIEWS["value"], is_centered=False, is_two_sided=True)

    @jit
    def observe(self, baseline: Baseline) -> None:
        for j in packs(self.n_features):
            self.scale.signal[j] = baseline.residual[j]
            self.scale.floor[j] = baseline.least_spread[j]
        self.scale.rate()


@struct
class MeanView(Part):
    """A running mean of each channel."""

    BY_FEATURE = {"previous": math.nan}

    scale: Scale
    previous: Vector  # the last value

    @jit
    def bound(self) -> float:
        """Return the most spreads that one row counts for."""
        return MOST_SPREADS

    @jit
    def is_watched(self, baseline: Baseline, j: Pack) -> Mask:
        return True

    @jit
    def observe(self, values: Vector, baseline: Baseline, gauges: Gauges) -> None:
        scale = self.scale
        for j in packs(self.n_features):
            reading = values[j]
            previous = self.previous[j]
            center = scale.center[j]
            spread = baseline.spread[j]
            weight = min(gauges.rows_worth(j) / scale.rows, 1.0)
            noise_gain = math.sqrt(weight / (2 - weight))
            rounding = baseline.least_spread[j] * min(noise_gain * math.sqrt(gauges.dwell[j]), 1.0)
            floor = max(rounding, WHITE_FLOOR * noise_gain * spread)
            scale.floor[j] = where(self.is_watched(baseline, j), floor, math.inf)
            gap = reading - center
            # A lone spike is for the views of one row, and would leave a trail (Hampel's filter).
            is_spike = abs(reading - previous) > SPIKE_SPREADS * spread
            value = where(is_spike, smaller(gap, previous - center), gap)
            value = clip(value, -self.bound() * spread, self.bound() * spread)
            mean = scale.last[j] - center
            mean += (value - mean) * weight
            # The mean comes back as soon as the rows do.
            trail = TRAIL * spread
            mean = center + clip(mean, min(gap, 0.0) - trail, max(gap, 0.0) + trail)
            is_first = scale.is_centered & (scale.count[j] == 0)
            scale.signal[j] = where(is_first | (reading != reading), reading, mean)
        scale.rate()

    @jit
    def keep(self, values: Vector) -> None:
        for j in packs(self.n_features):
            self.previous[j[values[j] == values[j]]] = values[j]


@struct
class ShiftView(MeanView):
    """The mean residual, which shows a lasting shift that is too small for one row."""

    def __init__(self) -> None:
        super().__init__()
        self.scale = Scale(VIEWS["shift"], is_centered=False, is_two_sided=True)

    @jit
    def bound(self) -> float:
        return SHIFT_BOUND


@struct
class RecordView(MeanView):
    """The mean value against all its past."""

    def __init__(self) -> None:
        super().__init__()
        self.scale = Scale(VIEWS["record"], is_centered=True, is_two_sided=True)

    @jit
    def is_watched(self, baseline: Baseline, j: Pack) -> Mask:
        return baseline.is_plain[j]  # A move to another known level is no record.


@struct
class SwingView(Part):
    """The last few residuals against their recent course, which is where a day differs from the
    days before. A dip that is small beside that difference still stands out.
    """

    BY_FEATURE = dict.fromkeys(("course", "error", "count"), 0)

    scale: Scale
    course: Vector  # a Huber mean of the latest residuals
    error: Vector  # their spread around it, faults and all, so that a long upset fades
    count: Vector

    def __init__(self) -> None:
        super().__init__()
        self.scale = Scale(VIEWS["swing"], is_centered=False, is_two_sided=True)

    @jit
    def observe(self, baseline: Baseline) -> None:
        scale = self.scale
        weight = 1 / scale.rows
        for j in packs(self.n_features):
            residual = baseline.residual[j]
            gap = residual - self.course[j]
            # The way back from a fault is no swing.
            gap = where(abs(self.course[j]) > baseline.spread[j], smaller(gap, residual), gap)
            error = self.error[j] * baseline.quiet[j]
            spread = max(error, baseline.least_spread[j])
            trail = SWING_TRAIL * error / spread
            gap = clip(gap / spread, -MOST_SPREADS, MOST_SPREADS)
            mean = scale.last[j] + (gap - scale.last[j]) * weight
            mean = clip(mean, min(gap, 0.0) - trail, max(gap, 0.0) + trail)
            scale.signal[j] = where(self.count[j] > 3, mean, math.nan)
            scale.floor[j] = SWING_FLOOR
        scale.rate()

    @jit
    def keep(self, baseline: Baseline) -> None:
        for j in packs(self.n_features):
            gap = baseline.residual[j] - self.course[j]
            measured = j[gap == gap]
            self.count[measured] = count = self.count[j] + 1
            spread = where(count > 3, self.error[j], baseline.spread[j])
            gap = huber(gap, max(spread, baseline.least_spread[j]))
            change = SD_PER_DEVIATION * abs(gap) + TINY - self.error[j]
            self.error[measured] += change * gain(count / 2 + 0.5, SPREAD_ROWS)
            self.course[measured] += where(abs(gap) > TINY, gap * COURSE_GAIN, gap)

    @jit
    def restart(self, j: int) -> None:
        self.course[j] = self.count[j] = 0.0


@struct
class MotionViews(Part):
    """Two views of how a channel moves: a jump from its recent course, and its mean step."""

    BY_FEATURE = {"previous": math.nan, "course": math.nan, "count": 0, "level": 0}
    BY_COLUMN = {"followers": math.nan, "errors": 0}

    jump: Scale
    activity: Scale
    previous: Vector  # the last value
    followers: Matrix  # exponential averages
    errors: Matrix
    course: Vector  # the follower that forecasts best
    count: Vector
    level: Vector  # at which the last value lay

    def __init__(self) -> None:
        super().__init__()
        self.jump = Scale(VIEWS["jump"], is_centered=False, is_two_sided=True)
        self.activity = Scale(VIEWS["activity"], is_centered=True, is_two_sided=True)
        self.followers = zeros(N_FOLLOWERS, 0)
        self.errors = zeros(N_FOLLOWERS, 0)

    @jit
    def observe(
        self, baseline: Baseline, gauges: Gauges, suspect_rows: Vector, last_residual: Vector
    ) -> None:
        activity = self.activity
        for j in packs(self.n_features):
            roughness = baseline.roughness[j]
            floor = baseline.least_spread[j]
            count = self.count[j]
            # A move to another known level is no fault, and nor is the way back from one.
            has_moved = baseline.level[j] != self.level[j]
            was_out = (suspect_rows[j] > 0) | (abs(last_residual[j]) > TRAIL * baseline.spread[j])
            jump = (baseline.net[j] - self.course[j]) / roughness
            jump = where(has_moved | was_out, smaller(jump, baseline.residual[j]), jump)
            self.jump.signal[j] = jump
            self.jump.floor[j] = baseline.least_step[j]
            last = activity.last[j]
            usual = max(where(activity.count[j] > 0, activity.center[j], last), floor / 10)
            step = abs(baseline.net[j] - self.previous[j]) / roughness
            step = where(count > 3, min(step, STEP_BOUND * usual), step)
            memory = max(activity.rows / gauges.rows_worth(j), 1.0)
            mean = last + (step - last) * gain(max(count, 1.0), memory)
            activity.signal[j] = where(has_moved, math.nan, mean)
            activity.floor[j] = floor / math.sqrt(memory)
        self.jump.rate()
        activity.rate()

    @jit
    def keep(self, baseline: Baseline) -> None:
        for j in packs(self.n_features):
            value = baseline.net[j]
            measured = j[value == value]
            self.count[measured] += 1
            is_first = (baseline.level[j] != self.level[j]) | (self.count[j] == 1)
            self.follow_value(measured[~is_first], value, baseline.least_step[j])
            for i in measured[is_first]:
                self.start_at(i, value[i])
            self.previous[measured] = value
            self.level[measured] = baseline.level[j]

    @jit
    def follow_value(self, j: Pack, value: Lanes, floor: Lanes) -> None:
        weight = gain(self.count[j] / 2, MEMORY_ROWS)
        least = best = across(math.inf)
        for k in range(N_FOLLOWERS):
            follower = self.followers[k, j]
            usual = self.errors[k, j]
            error = value - follower
            bound = STEP_BOUND * max(usual, floor)
            usual += weight * (min(abs(error), bound) + TINY - usual)
            near = follower + where(abs(error) > TINY, FOLLOWER_GAINS[k] * error, error)
            # A far value is followed only once a second one shows that it was no spike.
            far = where(abs(self.previous[j] - follower) > bound, value, follower)
            self.followers[k, j] = follower = where(abs(error) <= bound, near, far)
            self.errors[k, j] = usual
            is_better = usual < 0.95 * least
            best = where(is_better, follower, best)
            least = where(is_better, usual, least)
        self.course[j] = best

    @jit
    def start_at(self, j: int, value: float) -> None:
        self.previous[j] = self.course[j] = value
        for k in range(N_FOLLOWERS):
            self.followers[k, j] = value

    @jit
    def restart(self, j: int) -> None:
        self.count[j] = 0.0
        self.start_at(j, math.nan)
