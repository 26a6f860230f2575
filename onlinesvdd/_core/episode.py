"""When high scores amount to an incident, and when it is over."""

import math

from onlinesvdd._core.by_feature import ByFeature
from onlinesvdd._core.jit import jit
from onlinesvdd._core.struct import Vector, struct

SERIOUS, CALM = 5.0, 4.5  # an incident opens above the first score, and ends below the second
ROWS_TO_OPEN, ROWS_TO_END = 10, 10
STEEPNESS = 4.0  # a row counts in full from 28% above SERIOUS
SPIKE, SPIKE_THRESHOLDS = 8.0, 2.0  # one row above both is an incident by itself
NOTHING_NEW, OPENED, RECOVERED, ACCEPTED = range(4)


@struct
class Episode(ByFeature):
    """A run of suspicious rows, which may become an incident."""

    STORED = (
        *("n_incidents", "is_open", "is_lasting", "has_alarmed", "suspicion", "calm_rows"),
        *("peak", "start_row", "start_time", "last_row", "last_time", "duration", "clock"),
    )
    BLANK = dict.fromkeys(("causes",), 0.0)

    n_incidents: int
    is_open: bool
    is_lasting: bool  # more than a spike, so its rows are kept from learning
    has_alarmed: bool
    suspicion: float
    calm_rows: int
    peak: float
    causes: Vector
    start_row: int
    start_time: float  # NaN without times
    last_row: int  # the last suspicious one
    last_time: float
    duration: float  # in seconds, summed over steps so that a clock set back takes none away
    clock: float

    @jit
    def observe(self, score: float, threshold: float, row: int, time: float) -> int:
        """Take in a row's score, and return what it brought about."""
        if not self.is_open and self.suspicion == 0:
            if score <= SERIOUS:
                return NOTHING_NEW
            self.begin(row, time)
        if time > self.clock:
            self.duration += time - self.clock
        self.clock = time
        rise = min(STEEPNESS * math.log(score / SERIOUS), 1.0)
        self.suspicion = min(max(self.suspicion + rise, 0.0), ROWS_TO_OPEN)
        self.has_alarmed |= score > threshold
        self.is_lasting |= self.has_alarmed and self.suspicion >= ROWS_TO_OPEN
        self.peak = max(self.peak, score)
        if score > CALM:
            self.last_row, self.last_time = row, time
        if self.is_open:
            self.calm_rows = max(self.calm_rows + (-1 if score > CALM else 1), 0)
            return self.end(RECOVERED) if self.calm_rows >= ROWS_TO_END else NOTHING_NEW
        if self.is_lasting or score > max(SPIKE, SPIKE_THRESHOLDS * threshold):
            self.is_open = True
            self.n_incidents += 1
            return OPENED
        return NOTHING_NEW

    @jit
    def begin(self, row: int, time: float) -> None:
        self.start_row, self.start_time, self.clock = row, time, time
        self.peak, self.duration, self.calm_rows = 0.0, 0.0, 0
        self.has_alarmed = False
        for j in range(self.n_features):
            self.causes[j] = 0.0

    @jit
    def end(self, how: int) -> int:
        was_open = self.is_open
        self.is_open, self.is_lasting, self.suspicion = False, False, 0.0
        return how if was_open else NOTHING_NEW
