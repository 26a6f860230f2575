"""What kind of instrument each channel is: its step, whether it counts up, how often it reports."""

import math

import numpy as np

from onlinesvdd._core.channels.part import Part
from onlinesvdd._core.channels.robust import TINY, clip, gain
from onlinesvdd._core.channels.tuning import CONSTANT_STEP
from onlinesvdd._core.compiler.jit import entry, jit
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
def is_repeat(value: float, last: float) -> bool:
    """Whether two values are the same, but for one having passed through a float32."""
    return value == last or np.float32(value) == last or np.float32(last) == value


@struct
class Gauges(Part):
    """A channel's value is its reading or, for a counter, the rise of its reading in a row."""

    BY_FEATURE = {
        **dict.fromkeys(("reading", "last", "value"), math.nan),
        **dict.fromkeys(("step", "lowest"), math.inf),
        "highest": -math.inf,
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

    value: Vector  # in the current row; NaN for none
    resolution: Vector

    @entry
    def read(self, row: Vector, pace: float) -> None:
        """Take in readings that are `pace` usual intervals after the last row."""
        for j in range(self.n_features):
            value = clip(row[j], -LARGEST, LARGEST) if row[j] == row[j] else math.nan
            if self.is_counter[j]:
                rise = (value - self.reading[j]) / (self.age[j] + pace)
                is_reset = rise < 0 and self.n_rises[j] >= RISES_TO_COUNT
                value = math.nan if is_reset else rise
            elif self.is_held[j] and value == self.reading[j]:
                value = math.nan
            elif is_repeat(value, self.last[j]):
                value = self.last[j]
            self.value[j] = value
            step = self.step[j] if self.n_changes[j] > 0 else TINY
            is_still = self.n_readings[j] > 2 * CHANGES_TO_KNOW > 2 * self.n_changes[j]
            if is_still and self.last[j] == self.last[j]:
                step = max(step, CONSTANT_STEP * abs(self.last[j]))
            self.resolution[j] = max(step, TINY)

    @jit
    def dwell(self, j: int) -> float:
        """Return the readings for which a rounding error lasts, and so does not average out."""
        dwell = max(self.n_readings[j] / max(self.n_changes[j], 1.0), 1.0)
        return dwell if self.highest[j] - self.lowest[j] > FLAG_STEPS * self.step[j] else 1.0

    @jit
    def keep(self, j: int, reading: float, learns: bool) -> bool:
        """Learn from the reading. Return whether the channel's value now means something else."""
        if reading != reading or (self.is_held[j] and reading == self.reading[j]):
            self.age[j] += 1
            self.n_readings[j] += reading == reading
            return False
        value = self.value[j]
        if value == value:
            change = abs(value - self.last[j])
            if change > 0:
                self.step[j] = min(self.step[j], change)
                self.n_changes[j] += 1
                is_new = value != self.lowest[j] and value != self.highest[j]
                self.n_leaps[j] += is_new and change > LEAP_STEPS * self.step[j]
            self.last[j] = value
        reading = clip(reading, -LARGEST, LARGEST)
        rise = reading - self.reading[j]
        self.reading[j] = reading
        self.lowest[j] = min(self.lowest[j], reading)
        self.highest[j] = max(self.highest[j], reading)
        if self.n_readings[j] > 0:
            weight = gain(self.n_readings[j], REPORT_MEMORY)
            self.interval[j] += (self.age[j] + 1 - self.interval[j]) * weight
        self.n_readings[j] += 1
        self.age[j] = 0.0
        return (
            learns and abs(rise) > 0 and (self.review_counting(j, rise) or self.review_holding(j))
        )

    @jit
    def review_holding(self, j: int) -> bool:
        """A coarse sensor rests too, but moves by single steps, and a switch returns."""
        changes = self.n_changes[j]
        rests = self.n_readings[j] > ROWS_TO_HOLD * changes * (0.5 if self.is_held[j] else 1.0)
        leaps = self.is_held[j] or (changes >= 4 and self.n_leaps[j] > LEAP_SHARE * changes)
        is_held = rests and leaps and not self.is_counter[j]
        has_changed = is_held != self.is_held[j]
        self.is_held[j] = is_held
        return has_changed

    @jit
    def review_counting(self, j: int, rise: float) -> bool:
        # A reset loses much of the range at once. A smaller fall rules a counter out.
        is_reset = -rise > (self.highest[j] - self.lowest[j]) / 20
        self.n_rises[j] += rise > 0
        self.n_falls[j] += 0.0 if rise > 0 else 1.0 if is_reset else self.n_rises[j] + 1
        rises = self.n_rises[j]
        rests = self.n_readings[j] > RESTS_PER_RISE * rises
        is_known = rises >= RISES_TO_COUNT or (rises >= 2 and rests)
        is_counter = is_known and self.n_falls[j] * RISES_PER_RESET <= rises
        if is_counter == self.is_counter[j]:
            return False
        self.is_counter[j] = is_counter
        self.last[j] = math.nan
        self.n_leaps[j] = 0.0
        self.n_changes[j] = 1.0 if rests else 0.0
        self.step[j] = abs(rise) if rests else math.inf
        return True
