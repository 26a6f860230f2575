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
    SPARSE,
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
from onlinesvdd._core.compiler.struct import Indices, Matrix, Vector, struct, zeros

FOLLOWER_GAINS = (0.08, 0.3, 1.0)  # for white noise, for noise on a slope, for a smooth channel
MOST_SPREADS = 1e20  # keeps sums finite
N_FOLLOWERS = len(FOLLOWER_GAINS)


@jit
def smaller(a: float, b: float) -> float:
    return b if abs(b) < abs(a) else a


@struct
class ValueView(Part):
    """Each channel's residual in one row."""

    scale: Scale

    def __init__(self) -> None:
        super().__init__()
        self.scale = Scale(VIEWS["value"], is_centered=False, is_two_sided=True)

    @jit
    def observe(self, baseline: Baseline) -> None:
        for j in range(self.n_features):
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
    def is_watched(self, baseline: Baseline, j: int) -> bool:
        return True

    @jit
    def observe(self, values: Vector, baseline: Baseline, gauges: Gauges) -> None:
        scale = self.scale
        for j in range(self.n_features):
            reading = values[j]
            previous = self.previous[j]
            center = scale.center[j]
            spread = baseline.spread[j]
            weight = min((1 + SPARSE * max(gauges.interval[j] - 1, 0.0)) / scale.rows, 1.0)
            noise_gain = math.sqrt(weight / (2 - weight))
            rounding = baseline.least_spread[j] * min(noise_gain * math.sqrt(gauges.dwell(j)), 1.0)
            floor = max(rounding, WHITE_FLOOR * noise_gain * spread)
            scale.floor[j] = floor if self.is_watched(baseline, j) else math.inf
            value = gap = reading - center
            # A lone spike is for the views of one row, and would leave a trail (Hampel's filter).
            if abs(reading - previous) > SPIKE_SPREADS * spread:
                value = smaller(gap, previous - center)
            value = clip(value, -self.bound() * spread, self.bound() * spread)
            mean = scale.last[j] - center
            mean += (value - mean) * weight
            # The mean comes back as soon as the rows do.
            trail = TRAIL * spread
            mean = center + clip(mean, min(gap, 0.0) - trail, max(gap, 0.0) + trail)
            is_first = scale.is_centered & (scale.count[j] == 0)
            scale.signal[j] = reading if is_first | (reading != reading) else mean
        scale.rate()

    @jit
    def keep(self, values: Vector) -> None:
        for j in range(self.n_features):
            if values[j] == values[j]:
                self.previous[j] = values[j]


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
    def is_watched(self, baseline: Baseline, j: int) -> bool:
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
        for j in range(self.n_features):
            residual = baseline.residual[j]
            gap = residual - self.course[j]
            if abs(self.course[j]) > baseline.spread[j]:  # the way back from a fault is no swing
                gap = smaller(gap, residual)
            error = self.error[j] * baseline.quiet[j]
            spread = max(error, baseline.least_spread[j])
            trail = SWING_TRAIL * error / spread
            gap /= spread
            gap = clip(gap, -MOST_SPREADS, MOST_SPREADS) if gap == gap else gap
            mean = scale.last[j] + (gap - scale.last[j]) * weight
            mean = clip(mean, min(gap, 0.0) - trail, max(gap, 0.0) + trail)
            scale.signal[j] = mean if self.count[j] > 3 else math.nan
            scale.floor[j] = SWING_FLOOR
        scale.rate()

    @jit
    def keep(self, baseline: Baseline) -> None:
        for j in range(self.n_features):
            gap = baseline.residual[j] - self.course[j]
            if gap != gap:
                continue
            self.count[j] += 1
            spread = self.error[j] if self.count[j] > 3 else baseline.spread[j]
            gap = huber(gap, max(spread, baseline.least_spread[j]))
            change = SD_PER_DEVIATION * abs(gap) + TINY - self.error[j]
            self.error[j] += change * gain(self.count[j] / 2 + 0.5, SPREAD_ROWS)
            self.course[j] += gap * COURSE_GAIN if abs(gap) > TINY else gap

    @jit
    def restart(self, j: int) -> None:
        self.course[j] = self.count[j] = 0.0


@struct
class MotionViews(Part):
    """Two views of how a channel moves: a jump from its recent course, and its mean step."""

    BY_FEATURE = {
        **dict.fromkeys(("previous", "followers"), math.nan),
        **dict.fromkeys(("errors", "count", "level", "best"), 0),
    }

    jump: Scale
    activity: Scale
    previous: Vector  # the last value
    followers: Matrix  # exponential averages, of which the one that forecasts best is used
    errors: Matrix
    best: Indices
    count: Vector
    level: Indices  # at which the last value lay

    def __init__(self) -> None:
        super().__init__()
        self.jump = Scale(VIEWS["jump"], is_centered=False, is_two_sided=True)
        self.activity = Scale(VIEWS["activity"], is_centered=True, is_two_sided=True)
        self.followers = zeros(0, N_FOLLOWERS)
        self.errors = zeros(0, N_FOLLOWERS)

    @jit
    def observe(self, baseline: Baseline, suspect_rows: Vector, last_residual: Vector) -> None:
        activity = self.activity
        noise_gain = 1 / math.sqrt(activity.rows)
        for j in range(self.n_features):
            roughness = baseline.roughness[j]
            floor = baseline.least_spread[j]
            jump = (baseline.net[j] - self.followers[j, self.best[j]]) / roughness
            step = abs(baseline.net[j] - self.previous[j]) / roughness
            if baseline.level[j] != self.level[j]:  # a move to another known level is no fault
                jump = smaller(jump, baseline.residual[j])
                step = math.nan
            elif suspect_rows[j] > 0 or abs(last_residual[j]) > TRAIL * baseline.spread[j]:
                # Nor is the way back from a fault.
                jump = smaller(jump, baseline.residual[j])
            self.jump.signal[j] = jump
            self.jump.floor[j] = baseline.least_step[j]
            if step == step:
                last = activity.last[j]
                usual = max(activity.center[j] if activity.count[j] > 0 else last, floor / 10)
                step = min(step, STEP_BOUND * usual) if self.count[j] > 3 else step
                step = last + (step - last) * gain(max(self.count[j], 1.0), activity.rows)
            activity.signal[j] = step
            activity.floor[j] = floor * noise_gain
        self.jump.rate()
        activity.rate()

    @jit
    def keep(self, baseline: Baseline) -> None:
        for j in range(self.n_features):
            value = baseline.net[j]
            if value != value:
                continue
            self.count[j] += 1
            if baseline.level[j] != self.level[j] or self.count[j] == 1:
                for k in range(N_FOLLOWERS):
                    self.followers[j, k] = value
            else:
                self.follow_value(j, value, baseline.least_step[j])
            self.previous[j] = value
            self.level[j] = baseline.level[j]

    @jit
    def follow_value(self, j: int, value: float, floor: float) -> None:
        weight = gain(self.count[j] / 2, MEMORY_ROWS)
        best = 0
        for k in range(N_FOLLOWERS):
            error = value - self.followers[j, k]
            bound = STEP_BOUND * max(self.errors[j, k], floor)
            size = min(abs(error), bound) + TINY
            self.errors[j, k] += weight * (size - self.errors[j, k])
            if abs(error) <= bound:
                self.followers[j, k] += FOLLOWER_GAINS[k] * error if abs(error) > TINY else error
            elif abs(self.previous[j] - self.followers[j, k]) > bound:
                # A far value is followed only once a second one shows that it was no spike.
                self.followers[j, k] = value
            if self.errors[j, k] < 0.95 * self.errors[j, best]:
                best = k
        self.best[j] = best

    @jit
    def restart(self, j: int) -> None:
        self.count[j] = 0.0
        self.previous[j] = math.nan
        for k in range(N_FOLLOWERS):
            self.followers[j, k] = math.nan
