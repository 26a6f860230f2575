"""How far the channels have crept from a fitted history, which the baseline itself follows."""

import math

from onlinesvdd._core.alarms.episode import NOTHING_NEW, OPENED, RECOVERED
from onlinesvdd._core.channels.baseline import Baseline
from onlinesvdd._core.channels.levels import N_LEVELS
from onlinesvdd._core.channels.part import Part
from onlinesvdd._core.channels.robust import SD_PER_DEVIATION, TINY, clip, gain
from onlinesvdd._core.channels.tuning import DRIFT_ROWS, DRIFT_SIZE, DRIFT_SPREADS, HUBER
from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.struct import Matrix, Vector, struct, zeros

FREE_SHARE = 0.4  # of its limit, that a channel may move before it counts at all
BACK = 0.25  # of the distance that opens a drift, below which it is over
CYCLES_SMOOTHED = 2.0


@struct
class Drift(Part):
    """Each channel is smoothed, and compared with how its smoothed value varied in the history."""

    BY_FEATURE = dict.fromkeys(
        (
            *("smoothed", "n_smoothed", "count", "mean", "scatter", "noise"),
            *("power", "offset", "present", "blame", "observed", "expected"),
        ),
        0,
    )

    is_armed: bool  # a history has been fitted
    is_open: bool
    distance: float  # 1 at the limit
    peak: float
    start_row: int  # when the distance last left the usual
    start_time: float

    smoothed: Matrix  # these are by level
    n_smoothed: Matrix
    count: Matrix
    mean: Matrix
    scatter: Matrix  # of the smoothed value
    noise: Matrix  # of the value around that
    power: Vector  # each channel's part of the squared distance
    offset: Vector  # and how far it is from its mean
    present: Vector  # its smoothed value, with what the context explains
    blame: Vector  # these three are as of the open drift's furthest point
    observed: Vector
    expected: Vector

    def __init__(self) -> None:
        super().__init__()
        for name in ("smoothed", "n_smoothed", "count", "mean", "scatter", "noise"):
            setattr(self, name, zeros(0, N_LEVELS))

    @jit
    def follow_value(self, baseline: Baseline, j: int, interval: float, is_history: bool) -> None:
        k = int(baseline.level[j])
        value = baseline.net[j]
        if k < 0 or value != value:
            return
        rows = DRIFT_ROWS
        for season in (baseline.short, baseline.long):
            if season.is_active[j]:
                period = season.period if season.in_rows else season.period / max(interval, TINY)
                rows = max(rows, CYCLES_SMOOTHED * period * max(season.multiple / 2, 1.0))
        self.n_smoothed[j, k] += 1
        gap = value - self.smoothed[j, k]
        spread = max(self.noise[j, k], baseline.spread[j])
        if self.n_smoothed[j, k] > 1:
            gap = clip(gap, -HUBER * spread, HUBER * spread)
        self.smoothed[j, k] += gap * gain(self.n_smoothed[j, k], rows)
        self.offset[j] = offset = self.smoothed[j, k] - self.mean[j, k]
        self.present[j] = self.smoothed[j, k] + (baseline.value[j] - value)
        if is_history and self.n_smoothed[j, k] > min(rows, 2000):
            self.count[j, k] += 1
            weight = 1 / self.count[j, k]
            self.mean[j, k] += weight * offset
            if self.count[j, k] > 1:
                self.scatter[j, k] += weight * (SD_PER_DEVIATION * abs(offset) - self.scatter[j, k])
                self.noise[j, k] += weight * (SD_PER_DEVIATION * abs(gap) - self.noise[j, k])
        self.power[j] = 0.0
        if not is_history and self.count[j, k] > DRIFT_ROWS:
            doubt = 1 + 3 * rows / self.count[j, k]
            noise = max(min(self.noise[j, k], baseline.spread[j]), baseline.least_spread[j])
            limit = max(DRIFT_SPREADS * self.scatter[j, k] * doubt, DRIFT_SIZE * noise)
            excess = clip(abs(offset) / limit - FREE_SHARE, 0.0, 1e6) / (1 - FREE_SHARE)
            self.power[j] = excess * excess

    @jit
    def decide(
        self, direction: Vector, tolerance: Vector, leniency: float, row: int, time: float
    ) -> int:
        """Return whether the row opens or ends a drift."""
        total = 0.0
        for j in range(self.n_features):
            if direction[j] * self.offset[j] < 0 or abs(self.offset[j]) < tolerance[j]:
                self.power[j] = 0.0
            total += self.power[j]
        self.distance = math.sqrt(total) / leniency
        if self.distance > (self.peak if self.is_open else 1.0):
            self.peak = self.distance
            for j in range(self.n_features):
                self.blame[j] = self.power[j]
                self.observed[j] = self.present[j]
                self.expected[j] = self.present[j] - self.offset[j]
        if self.is_open:
            self.is_open = self.distance > BACK
            return NOTHING_NEW if self.is_open else RECOVERED
        if self.distance <= BACK:
            self.start_row = row
            self.start_time = time
        self.is_open = self.distance > 1
        return OPENED if self.is_open else NOTHING_NEW

    @jit
    def restart(self, j: int) -> None:
        self.power[j] = 0.0
        for k in range(N_LEVELS):
            self.n_smoothed[j, k] = self.count[j, k] = 0.0
            self.scatter[j, k] = self.noise[j, k] = 0.0
