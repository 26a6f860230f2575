"""What kind of instrument each channel is: its step, whether it counts up, how often it reports."""

import math

from onlinesvdd._core.channels.part import Part
from onlinesvdd._core.channels.robust import TINY, clip, gain
from onlinesvdd._core.channels.tuning import CONSTANT_STEP, SPARSE
from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.packs import Pack, packs
from onlinesvdd._core.compiler.simd import Lanes, Mask, to_float32, where
from onlinesvdd._core.compiler.struct import Flags, Vector, struct

LARGEST = 1e280  # values saturate here, so that sums and differences stay finite
CHANGES_TO_KNOW = 8  # with fewer, the smallest change so far says little about the step
RISES_PER_RESET = 100.0  # a channel that falls more often is a sawtooth, not a counter
RISES_TO_COUNT = 30  # a counter has risen this often, or else twice with long rests between
RESTS_PER_RISE = 100
ROWS_TO_HOLD = 20  # between changes, on average
LEAP_STEPS = 2.5
LEAP_SHARE = 0.55
REPORT_MEMORY = 50.0
FLAG_STEPS = 2.5  # a channel whose range holds more steps is a rounded measurement


@jit
def is_repeat(value: Lanes, last: Lanes) -> Mask:
    """Whether two values are the same, but for one having passed through a float32."""
    return (value == last) | (to_float32(value) == last) | (to_float32(last) == value)


@struct
class Gauges(Part):
    """A channel's value is its reading or, for a counter, the rise of its reading in a row."""

    BY_FEATURE = {
        **dict.fromkeys(("reading", "last", "value"), math.nan),
        **dict.fromkeys(("step", "lowest"), math.inf),
        "highest": -math.inf,
        "dwell": 1,
        **dict.fromkeys(("n_changes", "n_readings", "n_rises", "n_falls", "is_counter"), 0),
        **dict.fromkeys(("is_held", "n_leaps", "age", "interval", "resolution"), 0),
    }
    TRANSIENT = ("value", "resolution")

    reading: Vector  # the last one
    last: Vector  # the last value
    lowest: Vector  # of the readings
    highest: Vector
    step: Vector  # the smallest change of value
    n_changes: Vector
    n_readings: Vector
    n_rises: Vector
    n_falls: Vector
    is_counter: Flags
    is_held: Flags  # it repeats its last reading until the next
    n_leaps: Vector  # changes of many steps, to a new value
    age: Vector  # rows since the last reading
    interval: Vector  # the usual rows from one reading to the next
    dwell: Vector  # the readings for which a rounding error lasts, and so does not average out

    value: Vector  # in the current row; NaN for none
    resolution: Vector

    @entry
    def read(self, row: Vector, pace: float) -> None:
        """Take in readings that are `pace` usual intervals after the last row."""
        for j in packs(self.n_features):
            reading = clip(row[j], -LARGEST, LARGEST)
            last = self.last[j]
            value = where(is_repeat(reading, last), last, reading)
            value = where(self.is_news(j, reading), value, math.nan)
            rise = (reading - self.reading[j]) / (self.age[j] + pace)
            is_reset = (rise < 0) & (self.n_rises[j] >= RISES_TO_COUNT)
            self.value[j] = where(self.is_counter[j], where(is_reset, math.nan, rise), value)
            n_changes = self.n_changes[j]
            step = where(n_changes > 0, self.step[j], 0.0)
            is_still = (self.n_readings[j] > 2 * CHANGES_TO_KNOW) & (n_changes < CHANGES_TO_KNOW)
            self.resolution[j] = max(step, TINY, where(is_still, CONSTANT_STEP * abs(last), 0.0))

    @jit
    def rows_worth(self, j: Pack) -> Lanes:
        """Return how many rows a reading counts for, which is more if the sensor is slow."""
        return 1 + SPARSE * max(self.interval[j] - 1, 0.0)

    @jit
    def is_news(self, j: Pack, reading: Lanes) -> Mask:
        return (reading == reading) & ~(self.is_held[j] & (reading == self.reading[j]))

    @jit
    def keep(self, j: Pack, reading: Lanes, learns: bool) -> Mask:
        """Learn from the reading. Return whether the channel's value now means something else."""
        is_news = self.is_news(j, reading)
        fresh = j[is_news]
        self.learn_step(fresh)
        reading = clip(reading, -LARGEST, LARGEST)
        rise = reading - self.reading[j]
        self.reading[fresh] = reading
        self.lowest[j] = min(self.lowest[j], reading)
        self.highest[j] = max(self.highest[j], reading)
        count = self.n_readings[j]
        age = self.age[j] + 1
        self.interval[fresh[count > 0]] += (age - self.interval[j]) * gain(count, REPORT_MEMORY)
        self.n_readings[j] = count = count + (reading == reading)
        self.age[j] = where(is_news, 0.0, age)
        moved = fresh[(abs(rise) > 0) & learns]
        has_changed = self.review_counting(moved, rise)
        has_changed |= self.review_holding(moved[~has_changed])
        is_rounded = self.highest[j] - self.lowest[j] > FLAG_STEPS * self.step[j]
        self.dwell[j] = where(is_rounded, max(count / max(self.n_changes[j], 1.0), 1.0), 1.0)
        return has_changed

    @jit
    def learn_step(self, j: Pack) -> None:
        value = self.value[j]
        change = abs(value - self.last[j])
        changed = j[change > 0]
        self.step[changed] = step = min(self.step[j], change)
        self.n_changes[changed] += 1
        is_new = (value != self.lowest[j]) & (value != self.highest[j])
        self.n_leaps[changed] += is_new & (change > LEAP_STEPS * step)
        self.last[j[value == value]] = value

    @jit
    def review_holding(self, j: Pack) -> Mask:
        """A coarse sensor rests too, but moves by single steps, and a switch returns."""
        changes = self.n_changes[j]
        was_held = self.is_held[j]
        rests = self.n_readings[j] > ROWS_TO_HOLD * changes * where(was_held, 0.5, 1.0)
        leaps = was_held | ((changes >= 4) & (self.n_leaps[j] > LEAP_SHARE * changes))
        is_held = rests & leaps & ~self.is_counter[j]
        changed = j[is_held ^ was_held]
        for i in changed:
            self.is_held[i] = not self.is_held[i]
        return changed.mask

    @jit
    def review_counting(self, j: Pack, rise: Lanes) -> Mask:
        # A reset loses much of the range at once. A smaller fall rules a counter out.
        is_reset = -rise > (self.highest[j] - self.lowest[j]) / 20
        self.n_rises[j] = rises = self.n_rises[j] + (rise > 0)
        self.n_falls[j] = falls = self.n_falls[j] + (rise < 0) * where(is_reset, 1.0, rises + 1)
        rests = self.n_readings[j] > RESTS_PER_RISE * rises
        is_known = (rises >= RISES_TO_COUNT) | ((rises >= 2) & rests)
        is_counter = is_known & (falls * RISES_PER_RESET <= rises)
        changed = j[is_counter ^ self.is_counter[j]]
        for i in changed:
            self.is_counter[i] = not self.is_counter[i]
            self.last[i] = math.nan
            self.n_leaps[i] = 0.0
            self.n_changes[i] = rests[i]
            self.step[i] = abs(rise[i]) if rests[i] else math.inf
        return changed.mask
