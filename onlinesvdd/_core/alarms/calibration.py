"""The threshold: a quantile of past normal rows' scores, from a fading histogram."""

import math

import numpy as np

from onlinesvdd._core.channels.part import Part
from onlinesvdd._core.channels.robust import clip
from onlinesvdd._core.channels.tuning import (
    PRIOR_AT_ONE_PERCENT,
    PRIOR_ROWS,
    RESET_SHARE,
)
from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.struct import Vector, struct

BINS = 160  # for scores from 1 to e^4; a row with nothing odd scores about 1
BINS_PER_E = 40
MEMORY_ROWS = 10_000
REVIEW_ROWS = 16
TAIL_ROWS = 10  # a quantile with fewer rows above it is extrapolated
PRIOR_POWER = 0.8


@struct
class Calibration(Part):
    TRANSIENT = ("alarm_rate",)

    alarm_rate: float
    histogram: Vector
    total: float  # with the scores below the first bin
    count: int
    threshold: float  # 0 when it is due to be set

    def __init__(self) -> None:
        super().__init__()
        self.histogram = np.zeros(BINS)

    @jit
    def restart(self) -> None:
        for i in range(BINS):
            self.histogram[i] = 0.0
        self.total = self.threshold = 0.0
        self.count = 0

    @jit
    def add(self, score: float) -> None:
        if score >= 1:
            self.histogram[min(int(math.log(score) * BINS_PER_E), BINS - 1)] += 1
        self.total += 1
        self.count += 1
        if self.count % REVIEW_ROWS == 0:
            # Early scores fade fastest, since they came from the poorest fit.
            fade = 1 - REVIEW_ROWS / min(self.count + REVIEW_ROWS, MEMORY_ROWS)
            histogram = self.histogram
            for i in range(BINS):
                histogram[i] = histogram[i] * fade if histogram[i] > 1e-9 else 0.0
            self.total *= fade
            self.review()

    @entry
    def review(self) -> None:
        """Set the threshold. A few hundred rows say little of a tail, so a prior leads at first."""
        rate = self.alarm_rate
        prior = PRIOR_AT_ONE_PERCENT * (math.log(rate) / math.log(0.01)) ** PRIOR_POWER
        seen = max(rate, min(TAIL_ROWS / max(self.total, 1.0), 0.05))
        estimate = self.quantile(seen)
        if seen > rate:
            slope = (estimate - self.quantile(4 * seen)) / math.log(4)
            estimate += slope * math.log(seen / rate)
        doubt = math.exp(-self.count / PRIOR_ROWS)
        self.threshold = max(estimate ** (1 - doubt) * prior**doubt, 1.0)

    @jit
    def during_anomaly(self, height: float) -> float:
        """Return the threshold for a lasting fault, which a young one is too cautious to show."""
        is_young = self.count < 2 * PRIOR_ROWS
        return clip(RESET_SHARE * height, 1.0, self.threshold) if is_young else self.threshold

    @jit
    def quantile(self, share_above: float) -> float:
        wanted = share_above * self.total
        histogram = self.histogram
        for i in range(BINS - 1, -1, -1):
            if histogram[i] > wanted:
                return math.exp((i + 1 - wanted / histogram[i]) / BINS_PER_E)
            wanted -= histogram[i]
        return 1.0
