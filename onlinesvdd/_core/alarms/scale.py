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
from onlinesvdd._core.compiler.packs import Pack, packs
from onlinesvdd._core.compiler.simd import Lanes, Mask, where
from onlinesvdd._core.compiler.struct import Flags, Matrix, Vector, struct, zeros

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


@jit
def of_side(by_side: Matrix, j: Pack, is_high: Mask) -> Lanes:
    return where(is_high, by_side[HIGH, j], by_side[LOW, j])


@struct
class Scale(Part):
    """A signal's *urgency* is its distance from its centre, in standard deviations on that side.

    But it stays below `SERIOUS` within the peaks that the signal has reached several times before.
    So a heavy tail, or a spike that comes every day, is no news.
    """

    BY_FEATURE = {
        "signal": math.nan,
        **dict.fromkeys(("floor", "urgency", "surprise", "last", "count", "center", "peaks"), 0),
        **dict.fromkeys(("crossings", "side", "slowness", "widening", "doubt", "review_count"), 0),
    }
    BY_COLUMN = dict.fromkeys(_BY_SIDE, 0) | {"pending": math.nan}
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
    rising_peak: Matrix
    peak_age: Matrix  # the count at which that last rose
    fitted_peak: Matrix  # from fitted history, which does not fade
    boosts: Matrix  # from an urgency to its part in the score
    factors: Matrix  # from a distance to its urgency; 0 while too little is known
    peaks: Matrix  # by feature: the highest few of each side, fading

    def __init__(self, view: View, *, is_centered: bool, is_two_sided: bool) -> None:
        super().__init__()
        self.rows, self.weight, self.emphasis, self.habit, self.margin = view
        self.white_rate = math.acos(1 - 1 / view.rows) / math.pi
        self.youth = math.inf
        self.is_centered = is_centered
        self.is_two_sided = is_two_sided
        for name in _BY_SIDE:
            setattr(self, name, zeros(2, 0))
        self.peaks = zeros(0, 2 * N_PEAKS)
        self.pending = zeros(PENDING, 0)

    @jit
    def rate(self) -> None:
        """Set `urgency` and `surprise` from `signal` and `floor`."""
        for j in packs(self.n_features):
            gap = self.signal[j] - self.center[j]
            is_high = (gap > 0) | (not self.is_two_sided)
            factor = min(of_side(self.factors, j, is_high), self.weight / self.floor[j])
            value = where(gap == gap, clip(gap * factor, -MOST_URGENCY, MOST_URGENCY), 0.0)
            surprise = value * of_side(self.boosts, j, is_high)
            if not self.is_two_sided:
                value = max(value, 0.0)
                # A smooth positive part, which keeps the order of ordinary rows.
                smooth = (surprise + math.sqrt(surprise * surprise + self.emphasis**2)) / 2
                surprise = where(surprise != 0, smooth, 0.0)
            self.urgency[j] = value
            self.surprise[j] = abs(surprise)

    @jit
    def keep(self, row: int) -> None:
        for j in packs(self.n_features):
            self.pending[row % PENDING, j] = value = self.signal[j]
            self.last[j[value == value]] = where(abs(value) > TINY, value, 0.0)

    @jit
    def learn(self, row: int, is_normal: Flags, is_history: bool) -> None:
        """Take in an earlier row's signals. An abnormal one counts only towards the peaks."""
        for j in packs(self.n_features):
            gap = self.pending[row % PENDING, j] - self.center[j]
            if len(j[gap == gap]) > 0:
                self.follow_peaks(j, where(is_normal[j], gap, self.habit * gap))
                self.follow_spread(j[is_normal[j] & (gap == gap)], gap)
        for j in packs(self.n_features):
            for i in j[self.count[j] >= max(self.review_count[j], FIRST_WAIT)]:
                self.review(i, is_history)

    @jit
    def follow_peaks(self, j: Pack, gap: Lanes) -> None:
        count = self.count[j]
        for side in range(2):
            peak = gap if side == HIGH else -gap
            risen = j[(peak > self.rising_peak[side, j]) & (count > LEAST_VALUES / 2)]
            self.rising_peak[side, risen] = peak
            self.peak_age[side, risen] = count

    @jit
    def follow_spread(self, j: Pack, gap: Lanes) -> None:
        """Move the centre, and the spread of the side that the signal is on."""
        self.count[j] = count = self.count[j] + 1
        is_high = gap > 0
        unit = of_side(self.units, j, is_high)
        widest = max(unit, SKEW * of_side(self.units, j, ~is_high), self.floor[j])
        size = min(abs(gap), where(count > 3, UNIT_CLIP * widest, math.inf))
        # Later values weigh more, since the first ones met a poor fit.
        if self.is_centered:
            self.center[j] += where(is_high, size, -size) * gain(count / 2 + 0.5, MEMORY_ROWS)
        learned = j[(count > 1) | (not self.is_centered)]
        side_count = of_side(self.side_counts, j, is_high) + 1
        weight = gain(side_count / 2 + 0.5, MEMORY_ROWS / 2)
        unit += weight * (SD_PER_DEVIATION * size + TINY - unit)
        for side in range(2):
            on_side = learned[is_high if side == HIGH else ~is_high]
            self.side_counts[side, on_side] = side_count
            self.units[side, on_side] = unit
        self.crossings[learned] += is_high != self.side[j]
        self.side[learned] = is_high

    @entry
    def review(self, j: int, is_history: bool) -> None:
        count = self.count[j]
        wait = FIRST_WAIT if count < EARLY_VALUES else LATER_WAIT
        self.review_count[j] = count + wait
        self.review_doubt(j)
        whiteness = max(1 - (self.slowness[j] - 1) / DEPENDENT, 0.0) if self.rows == 1 else 0.0
        for side in range(2):
            unit = max(self.units[side, j], SKEW * self.units[1 - side, j], TINY)
            # Only normal rows age a peak, so a fault does not grow used to itself while it lasts.
            if count - self.peak_age[side, j] > PEAK_GAP:
                self.add_peak(j, side, max(unit, self.floor[j]), is_history)
            first = side * N_PEAKS + int(PEAK_RANK) - 1
            peak = math.sqrt(self.peaks[j, first]) * math.sqrt(self.peaks[j, first + 1])
            if is_history:
                self.fitted_peak[side, j] = peak
            peak = max(peak, self.fitted_peak[side, j])
            tail = whiteness * max(peak - GAUSSIAN_PEAK * unit, 0.0)
            reach = self.margin * peak + TAIL_MARGIN * tail + self.floor[j]
            unit *= self.doubt[j]
            factor = min(self.weight / unit, SERIOUS / (reach + TINY))
            self.factors[side, j] = factor if count >= LEAST_VALUES else 0.0
            # The score takes half of the limit that habit sets, in logarithms, and no widening.
            limited = self.weight / max(unit, self.floor[j]) / max(factor, TINY)
            boost = math.sqrt(clip(limited, 1.0, 1e3)) * self.widening[j]
            self.boosts[side, j] = boost * self.emphasis / self.weight
        self.crossings[j] *= 1 - wait / MEMORY_ROWS

    @jit
    def review_doubt(self, j: int) -> None:
        """A signal that has seldom crossed its centre has shown little of its range. One that
        crosses slowly has long excursions, and heavier tails than its spread suggests.
        """
        crossings = self.crossings[j]
        expected = self.white_rate * MEMORY_ROWS * -math.expm1(-self.count[j] / MEMORY_ROWS)
        share = self.side_counts[HIGH, j] / self.count[j]
        expected *= 4 * share * (1 - share) if self.rows == 1 else 1.0  # if it keeps to one side
        slowness = clip(expected / (crossings + 2 + math.sqrt(crossings)), 1.0, MOST_SLOWNESS)
        if slowness != self.slowness[j]:  # It mostly stays at a limit, and a power is slow.
            self.slowness[j] = slowness
            self.widening[j] = slowness**SLOW_POWER
        self.doubt[j] = (1 + DOUBT / (1 + crossings)) * self.widening[j]

    @jit
    def add_peak(self, j: int, side: int, unit: float, is_history: bool) -> None:
        size = min(self.rising_peak[side, j], MOST_PEAK * unit)
        self.rising_peak[side, j] = 0.0
        self.peak_age[side, j] = self.count[j]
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
            self.units[side, j] = self.side_counts[side, j] = self.factors[side, j] = 0.0
            self.rising_peak[side, j] = self.peak_age[side, j] = 0.0
            self.fitted_peak[side, j] = 0.0
