"""When high scores amount to an incident, and when it is over."""

import math

from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.struct import Vector, struct
from onlinesvdd._core.sliding.by_feature import ByFeature

SERIOUS, CALM = 5.0, 4.5  # an incident opens above the first score, and ends below the second
ROWS_TO_OPEN, ROWS_TO_END = 15, 10
STEEPNESS, MOST_RISE = 4.0, 2.0  # a row counts once at 28% above SERIOUS, and twice at 65%
ROWS_OF_SPIKE = 5  # a longer run is more than a spike
SPIKE, SPIKE_THRESHOLDS = 8.0, 2.0  # one row above both is an incident by itself
RECALL, FAMILIAR = 10.0, 0.7  # both in units of the time after which an incident is accepted
NOTHING_NEW, OPENED, RECOVERED, ACCEPTED, RECURRED = range(5)


@struct
class Episode(ByFeature):
    """A run of suspicious rows, which may become an incident."""

    STORED = (
        *("n_incidents", "is_open", "is_lasting", "has_alarmed", "suspicion", "calm_rows"),
        *("peak", "start_row", "start_time", "last_row", "last_time", "duration", "clock"),
        *("is_stirring", "recalled_row", "recalled_time"),
    )
    BLANK = dict.fromkeys(("causes", "burden"), 0.0)

    accept_rows: float  # infinite for never
    accept_seconds: float
    serious: float

    n_incidents: int
    is_stirring: bool  # in a run of suspicious rows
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
    burden: Vector  # the length of recent incidents, by cause
    recalled_row: int  # when that was last brought up to date
    recalled_time: float

    def __init__(self) -> None:
        super().__init__()
        self.serious = SERIOUS

    @jit
    def observe(self, score: float, threshold: float, row: int, time: float) -> int:
        """Take in a row's score, and return what it brought about."""
        if not self.is_stirring:
            if score <= min(threshold, SERIOUS):
                return NOTHING_NEW
            self.begin(row, time)
        if time > self.clock:
            self.duration += time - self.clock
        self.clock = time
        rise = min(STEEPNESS * math.log(score / self.serious), MOST_RISE)
        self.suspicion = min(max(self.suspicion + rise, 0.0), ROWS_TO_OPEN)
        self.has_alarmed |= score > threshold
        needed = ROWS_OF_SPIKE if self.is_open else ROWS_TO_OPEN
        self.is_lasting |= self.has_alarmed and self.suspicion >= needed
        self.is_stirring = self.is_open or self.suspicion > 0 or score > threshold
        self.peak = max(self.peak, score)
        if score > CALM:
            self.last_row, self.last_time = row, time
        if self.is_open:
            self.calm_rows = max(self.calm_rows + (-1 if score > CALM else 1), 0)
            if self.calm_rows < ROWS_TO_END:
                return NOTHING_NEW
            return self.end(RECURRED if self.is_lasting and self.has_recurred() else RECOVERED)
        if self.is_lasting or score > max(SPIKE, SPIKE_THRESHOLDS * threshold):
            self.is_open = True
            self.n_incidents += 1
            return OPENED
        return NOTHING_NEW

    @jit
    def portion(self, n_rows: int, seconds: float) -> float:
        """Return a length as a share of the one after which an incident is accepted."""
        return n_rows / self.accept_rows + (seconds / self.accept_seconds if seconds > 0 else 0.0)

    @jit
    def is_overdue(self, row: int) -> bool:
        is_current = self.is_open and self.last_row == row
        return is_current and self.portion(row - self.start_row + 1, self.duration) >= 1

    @jit
    def has_recurred(self) -> bool:
        """Count the incident that is ending. Return whether its like have lasted long enough.

        Without this, a mode or a phase of a cycle that the warm-up missed would alarm for ever.
        """
        since = self.portion(self.last_row - self.recalled_row, self.clock - self.recalled_time)
        length = self.portion(self.last_row - self.start_row + 1, self.duration)
        self.recalled_row, self.recalled_time = self.last_row, self.clock
        fade, total, familiarity = math.exp(-since / RECALL), 0.0, 0.0
        for j in range(self.n_features):
            total += self.causes[j]
        for j in range(self.n_features):
            share = self.causes[j] / max(total, 1e-300)
            familiarity += min(self.burden[j] * fade, share)
            self.burden[j] = self.burden[j] * fade + length * share
        return familiarity >= FAMILIAR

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
        self.is_stirring = self.is_open = self.is_lasting = False
        self.suspicion = 0.0
        return how if was_open else NOTHING_NEW
