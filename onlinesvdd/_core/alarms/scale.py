"""The one rule that puts any view's signal on a common scale, from that signal's own past."""

import math

from onlinesvdd._core.channels.part import Part
from onlinesvdd._core.channels.robust import SD_PER_DEVIATION, TINY, clip, gain
from onlinesvdd._core.channels.tuning import (
    DEPENDENT,
    DOUBT,
    MEMORY_ROWS,
    PEAK_RANK,
    PEAK_ROWS,
    SERIOUS,
    SKEW,
    SLOW_POWER,
    TAIL_MARGIN,
    UNIT_CLIP,
    View,
)
from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.struct import Matrix, Vector, struct, zeros

PENDING = 64  # rows whose signals are kept until they are learned
LEAST_VALUES = 30  # with fewer, a signal is not rated
FIRST_WAIT = 10  # values from one review to the next,
EARLY_VALUES = 200  # until there are this many
LATER_WAIT = 40
N_PEAKS = 4
PEAK_GAP = 30  # values this near to a peak belong to the same one
PEAK_VALUES = 60  # and a peak is taken about this often
GAUSSIAN_PEAK = 3.5  # in standard deviations, over some thousand values
GLITCH = 1000.0  # in standard deviations; what a peak has beyond this fades fast
GLITCH_FADE = 0.02  # the power of that excess that is lost with each new peak
MOST_PEAK = 1e6  # in standard deviations; beyond this a value is always news
MOST_SLOWNESS = 10.0
MOST_URGENCY = 1e30
LOW, HIGH = range(2)

_SETTINGS = (
    "weight",
    "emphasis",
    "habit",
    "margin",
    "rows",
    "white_rate",
    "youth",
    "is_centered",
    "is_two_sided",
)
_BY_SIDE = ("units", "side_counts", "rising_peak", "peak_age", "fitted_peak", "factors", "boosts")


@struct
class Scale(Part):
    """A signal's *urgency* is its distance from its centre, in standard deviations on that side.

    But it stays below `SERIOUS` within the peaks that the signal has reached several times before.
    So a heavy tail, or a spike that comes every day, is no news.
    """

    BY_FEATURE = {
        "signal": math.nan,
        **dict.fromkeys(
            ("floor", "urgency", "surprise", "last", "count", "center", "peaks", *_BY_SIDE), 0
        ),
        **dict.fromkeys(("crossings", "side", "slowness", "widening", "doubt", "review_count"), 0),
    }
    BY_COLUMN = {"pending": math.nan}
    TRANSIENT = ("signal", "floor", "urgency", "surprise", *_SETTINGS)

    weight: float  # these five are the view's, and `View` describes them
    emphasis: float
    habit: float
    margin: float
    rows: float
    white_rate: float  # how often the signal would cross its centre, were the rows independent
    youth: float  # peaks fade within this many times the values seen, if that is sooner
    is_centered: bool  # or the signal's centre is zero
    is_two_sided: bool  # or only high signals are abnormal

    signal: Vector  # of the current row; NaN for none
    floor: Vector  # the least that a standard deviation can be
    urgency: Vector  # negative on the low side
    surprise: Vector  # its part in the score
    last: Vector  # the last signal
    pending: Matrix

    count: Vector
    review_count: Vector  # the count at which the factors are next set
    center: Vector
    crossings: Vector  # of the centre, which count the independent stretches seen
    side: Vector  # of the last signal learned
    slowness: Vector  # how much more rarely than white noise it crosses
    widening: Vector  # for that
    doubt: Vector  # how much wider than it has shown a signal may be

    units: Matrix  # these are by side; this one is the standard deviation
    side_counts: Matrix
    peaks: Matrix  # the highest few, fading
    rising_peak: Matrix
    peak_age: Matrix  # the count at which that last rose
    fitted_peak: Matrix  # from fitted history, which does not fade
    boosts: Matrix  # from an urgency to its part in the score
    factors: Matrix  # from a distance to its urgency; 0 while too little is known

    def __init__(self, view: View, *, is_centered: bool, is_two_sided: bool) -> None:
        super().__init__()
        self.rows, self.weight, self.emphasis, self.habit, self.margin = view
        self.white_rate = math.acos(1 - 1 / view.rows) / math.pi
        self.youth = math.inf
        self.is_centered = is_centered
        self.is_two_sided = is_two_sided
        for name in _BY_SIDE:
            setattr(self, name, zeros(0, 2))
        self.peaks = zeros(0, 2 * N_PEAKS)
        self.pending = zeros(PENDING, 0)

    @jit
    def rate(self) -> None:
        """Set `urgency` and `surprise` from `signal` and `floor`."""
        for j in range(self.n_features):
            gap = self.signal[j] - self.center[j]
            side = int(gap > 0 or not self.is_two_sided)
            factor = min(self.factors[j, side], self.weight / self.floor[j])
            value = clip(gap * factor, -MOST_URGENCY, MOST_URGENCY) if gap == gap else 0.0
            self.urgency[j] = value if self.is_two_sided else max(value, 0.0)
            value *= self.boosts[j, side]
            if not self.is_two_sided and value != 0:
                # A smooth positive part, which keeps the order of ordinary rows.
                value = (value + math.sqrt(value * value + self.emphasis**2)) / 2
            self.surprise[j] = abs(value)

    @jit
    def keep(self, row: int) -> None:
        pending = self.pending[row % PENDING]
        for j in range(self.n_features):
            pending[j] = value = self.signal[j]
            self.last[j] = self.last[j] if value != value else value if abs(value) > TINY else 0.0

    @jit
    def learn(self, row: int, is_normal: Vector, is_history: bool) -> None:
        """Take in an earlier row's signals. An abnormal one counts only towards the peaks."""
        pending = self.pending[row % PENDING]
        for j in range(self.n_features):
            gap = pending[j] - self.center[j]
            if gap != gap:
                continue
            side = int(gap > 0)
            size = abs(gap)
            count = self.count[j]
            peak = size if is_normal[j] else self.habit * size
            if peak > self.rising_peak[j, side] and count > LEAST_VALUES / 2:
                self.rising_peak[j, side] = peak
                self.peak_age[j, side] = count
            if not is_normal[j]:
                continue
            self.count[j] = count = count + 1
            if count > 3:
                unit = max(self.units[j, side], SKEW * self.units[j, 1 - side], self.floor[j])
                size = min(size, UNIT_CLIP * unit)
            # Later values weigh more, since the first ones met a poor fit.
            if self.is_centered:
                self.center[j] += math.copysign(size, gap) * gain(count / 2 + 0.5, MEMORY_ROWS)
                if count == 1:
                    continue
            self.side_counts[j, side] += 1
            weight = gain(self.side_counts[j, side] / 2 + 0.5, MEMORY_ROWS / 2)
            self.units[j, side] += weight * (SD_PER_DEVIATION * size + TINY - self.units[j, side])
            self.crossings[j] += side != self.side[j]
            self.side[j] = side
            if count >= max(self.review_count[j], FIRST_WAIT):
                self.review(j, is_history)

    @entry
    def review(self, j: int, is_history: bool) -> None:
        count = self.count[j]
        wait = FIRST_WAIT if count < EARLY_VALUES else LATER_WAIT
        self.review_count[j] = count + wait
        self.review_doubt(j)
        whiteness = max(1 - (self.slowness[j] - 1) / DEPENDENT, 0.0) if self.rows == 1 else 0.0
        for side in range(2):
            unit = max(self.units[j, side], SKEW * self.units[j, 1 - side], TINY)
            # Only normal rows age a peak, so a fault does not grow used to itself while it lasts.
            if count - self.peak_age[j, side] > PEAK_GAP:
                self.add_peak(j, side, max(unit, self.floor[j]), is_history)
            first = side * N_PEAKS + int(PEAK_RANK) - 1
            peak = math.sqrt(self.peaks[j, first]) * math.sqrt(self.peaks[j, first + 1])
            if is_history:
                self.fitted_peak[j, side] = peak
            peak = max(peak, self.fitted_peak[j, side])
            tail = whiteness * max(peak - GAUSSIAN_PEAK * unit, 0.0)
            reach = self.margin * peak + TAIL_MARGIN * tail + self.floor[j]
            unit *= self.doubt[j]
            factor = min(self.weight / unit, SERIOUS / (reach + TINY))
            self.factors[j, side] = factor if count >= LEAST_VALUES else 0.0
            # The score takes half of the limit that habit sets, in logarithms, and no widening.
            limited = self.weight / max(unit, self.floor[j]) / max(factor, TINY)
            boost = math.sqrt(clip(limited, 1.0, 1e3)) * self.widening[j]
            self.boosts[j, side] = boost * self.emphasis / self.weight
        self.crossings[j] *= 1 - wait / MEMORY_ROWS

    @jit
    def review_doubt(self, j: int) -> None:
        """A signal that has seldom crossed its centre has shown little of its range. One that
        crosses slowly has long excursions, and heavier tails than its spread suggests.
        """
        crossings = self.crossings[j]
        expected = self.white_rate * MEMORY_ROWS * -math.expm1(-self.count[j] / MEMORY_ROWS)
        share = self.side_counts[j, HIGH] / self.count[j]
        expected *= 4 * share * (1 - share) if self.rows == 1 else 1.0  # if it keeps to one side
        slowness = clip(expected / (crossings + 2 + math.sqrt(crossings)), 1.0, MOST_SLOWNESS)
        self.slowness[j] = slowness
        self.widening[j] = slowness**SLOW_POWER
        self.doubt[j] = (1 + DOUBT / (1 + crossings)) * self.widening[j]

    @jit
    def add_peak(self, j: int, side: int, unit: float, is_history: bool) -> None:
        size = min(self.rising_peak[j, side], MOST_PEAK * unit)
        self.rising_peak[j, side] = 0.0
        self.peak_age[j, side] = self.count[j]
        for k in range(side * N_PEAKS, (side + 1) * N_PEAKS):
            peak = self.peaks[j, k]
            if not is_history or self.youth < math.inf:
                peak *= 1 - PEAK_VALUES / min(
                    PEAK_ROWS, self.youth * self.count[j] + 1.5 * PEAK_VALUES
                )
            if peak > GLITCH * unit and not is_history:
                peak /= min(peak / (GLITCH * unit), MOST_URGENCY) ** GLITCH_FADE
            self.peaks[j, k] = max(peak, size)
            size = min(peak, size)

    @entry
    def restart(self, j: int) -> None:
        """Learn a signal anew."""
        for k in range(2 * N_PEAKS):
            self.peaks[j, k] = 0.0
        self.review_count[j] = 0.0
        self.count[j] = self.center[j] = self.crossings[j] = self.last[j] = 0.0
        for k in range(PENDING):
            self.pending[k, j] = math.nan
        for side in range(2):
            self.units[j, side] = self.side_counts[j, side] = self.factors[j, side] = 0.0
            self.rising_peak[j, side] = self.peak_age[j, side] = 0.0
            self.fitted_peak[j, side] = 0.0
