"""What a monitor knows of its stream, and how it learns the rows that have proved normal."""

import math
from typing import cast

import numpy as np

from onlinesvdd._core.alarms.calibration import Calibration
from onlinesvdd._core.alarms.drift import Drift
from onlinesvdd._core.alarms.evidence import Evidence
from onlinesvdd._core.alarms.history import CONTEXT, IS_NORMAL, LOCAL_TIME, TIME, History
from onlinesvdd._core.alarms.scale import PENDING
from onlinesvdd._core.alarms.suspicion import Suspicion
from onlinesvdd._core.channels.baseline import Baseline
from onlinesvdd._core.channels.clock import Clock
from onlinesvdd._core.channels.gauges import Gauges
from onlinesvdd._core.channels.part import Part
from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.packs import packs
from onlinesvdd._core.compiler.struct import Matrix, Vector, struct, zeros
from onlinesvdd._core.sliding.model import Model

DELAY = 60  # rows wait this long to be learned, so that a fault can show itself first
DELAYS_PER_WINDOW = 8  # but never for more than this part of the detector's window
RELEARNED = 500  # the last rows of an accepted incident, which become the new normal
WARM_UP_SHARE = 0.15  # a level that held less of the warm-up was a fault
MODE_ROWS = 100  # unless it held this many rows
UNSETTLED = 100  # the scores of a warm-up's first rows are not typical
GATE = 1.5 + 1e-9  # the detector skips rows that it scored higher; the margin settles ties
GATED_ROWS = 50
MOST_GATED = 0.3  # unless this share of recent rows is: the process has then moved

# What is noted of a row until it is learned.
SCORE, DETECTOR_SCORE, TRUST = range(N_NOTES := 3)
NEVER, IF_NORMAL, ALWAYS = range(3)

_SETTINGS = ("warm_up", "delay", "gate", "is_fitting", "detector_stride")


@struct
class Learner(Part):
    """A row is weighed, then kept, and learned or dropped some rows later.

    Whatever does not touch the detector is an entry, so every kind of detector shares its code.
    """

    BY_FEATURE = {"values": math.nan, "youth": 0}
    BY_COLUMN = {"adjusted": math.nan, "behind": 0}
    TRANSIENT = cast(tuple[str, ...], (*_SETTINGS, "values"))
    JOINT = ("joint_suspicion",)

    clock: Clock
    gauges: Gauges
    baseline: Baseline
    history: History
    evidence: Evidence
    suspicion: Suspicion
    joint_suspicion: Suspicion  # from the views of the whole row
    calibration: Calibration
    drift: Drift

    warm_up: int
    delay: int
    gate: float
    is_fitting: bool  # the rows are known to be good
    detector_stride: int  # the detector learns one row in so many; none if 0
    is_frozen: bool
    is_after_seam: bool  # the next row need not follow on from the last

    n_rows: int
    n_released: int  # rows before this one have been learned or dropped
    age: int  # rows taken in since the warm-up began
    youth: Vector  # rows left of the warm-up of a channel that began, or began anew, by itself
    gated_share: float
    adjusted: Matrix  # of the pending rows
    behind: Matrix  # how far they were from settling; empty with no context
    notes: Matrix
    values: Vector  # of the row being weighed

    def __init__(self, window_size: int, warm_up: int, n_conditions: int) -> None:
        super().__init__()
        self.clock = Clock()
        self.gauges = Gauges()
        self.baseline = Baseline(n_conditions)
        self.history = History(n_conditions + 1 if n_conditions else 0)
        self.evidence = Evidence()
        if n_conditions:  # They explain the modes, so what else keeps coming back is a fault.
            for scale in self.evidence.scales().values():
                scale.habit = 0.0
            self.baseline.short.skips_faults = self.baseline.long.skips_faults = True
        self.suspicion = Suspicion()
        self.joint_suspicion = Suspicion()
        self.joint_suspicion.follow(np.empty(0, np.int64), 1)
        self.calibration = Calibration()
        self.drift = Drift()
        self.warm_up = warm_up
        self.delay = min(DELAY, window_size // DELAYS_PER_WINDOW)
        self.gate = GATE
        self.detector_stride = 1
        self.adjusted = zeros(PENDING, 0)
        self.behind = zeros(PENDING if n_conditions else 0, 0)
        self.notes = zeros(PENDING, N_NOTES)

    def history_time(self, n_back: int) -> float:
        """Return the time of the row so many back from the next, going by pace if it is gone."""
        history = self.history
        kept = min(n_back, len(history.notes), self.n_rows - history.first)
        if kept == 0:
            return math.nan
        slot = (self.n_rows - kept - history.first) % len(history.notes)
        return float(history.notes[slot, TIME]) - (n_back - kept) * self.clock.interval

    def drop_short_cycle(self, j: int) -> None:
        if self.baseline.short.is_active[j]:
            self.baseline.levels.n_used[j] = 0
            self.adjusted[:, j] = math.nan
        self.baseline.short.drop(j)

    @jit
    def weigh(self, model: Model, row: int, context: Vector, local_time: float) -> None:
        baseline = self.baseline
        resolution = self.gauges.resolution
        baseline.expect(self.values, resolution, context, row, local_time, self.clock.interval)
        if self.is_after_seam or self.clock.is_in_doubt:
            for j in range(self.n_features):
                baseline.roughness[j] = math.nan  # a step across a gap says nothing
        for j in packs(self.n_features):
            self.evidence.is_young[j] = (self.youth[j] > 0) & (self.age >= self.warm_up)
        self.evidence.weigh(model, baseline, self.gauges, self.history, row, self.suspicion.rows)

    @entry
    def keep(self, row: int, local_time: float, trust: int) -> None:
        """Make the row just weighed part of the past, and note what is needed to learn it."""
        baseline = self.baseline
        self.evidence.keep(baseline, row)
        notes = self.notes[row % PENDING]
        notes[SCORE] = self.evidence.score if self.age >= UNSETTLED else 0.0
        notes[DETECTOR_SCORE] = self.evidence.row.detector_score
        notes[TRUST] = trust
        if trust != NEVER and not self.clock.is_in_doubt:
            baseline.record(row, local_time, self.clock.interval, self.suspicion.rows)
        follows_drift = self.drift.is_armed or self.is_fitting
        for j in packs(self.n_features):
            self.adjusted[row % PENDING, j] = baseline.adjusted[j]
            if len(self.behind) > 0:
                self.behind[row % PENDING, j] = baseline.conditions.lags.behind[j]
            for i in j[(self.suspicion.rows[j] == 0) & follows_drift]:
                self.drift.follow_value(baseline, i, self.clock.interval, self.is_fitting)
            for i in j[baseline.has_switched(j)]:
                self.restart_level(i)
                if self.is_fitting:
                    self.drift.restart(i)

    @jit
    def grow_older(self) -> None:
        self.age += 1
        for j in packs(self.n_features):
            self.youth[j] = max(self.youth[j] - 1, 0.0)
        if self.age == self.warm_up and not self.is_fitting:
            for j in range(self.n_features):
                if self.baseline.levels.drop_rare(j, WARM_UP_SHARE, MODE_ROWS):
                    self.evidence.restart(j, False)

    @jit
    def present_delay(self) -> int:
        return 0 if self.is_fitting else min(self.delay, max(self.age - self.warm_up, 0))

    @jit
    def begin_youth(self, j: int) -> None:
        self.youth[j] = self.warm_up + self.present_delay()

    @jit
    def release(self, model: Model) -> None:
        """Learn, or drop, the rows that have waited long enough."""
        history = self.history
        delay = self.present_delay()
        longest_wait = model.window.max_age / DELAYS_PER_WINDOW
        while self.n_released < self.n_rows:
            row = self.n_released
            waited = self.clock.now - history.notes[history.slot(row), TIME]
            if self.n_rows - row <= delay and not waited > longest_wait:
                break
            self.n_released += 1
            if self.notes[row % PENDING, TRUST] != NEVER and not self.is_frozen:
                self.learn(model, row)
        if not self.is_frozen:
            self.evidence.shape.learn(history, self.n_released, self.n_rows)

    @jit
    def learn(self, model: Model, row: int) -> None:
        if self.learn_channels(row, model.window.row):
            time = self.history.notes[self.history.slot(row), TIME]
            model.learn_row(1.0, time if model.window.max_age < math.inf else 0.0, 0.0)

    @entry
    def learn_channels(self, row: int, detector_row: Vector) -> bool:
        """Learn the channels of a row that have proved normal, and the row if all have. Return
        whether the detector is to learn it too.
        """
        evidence = self.evidence
        notes = self.notes[row % PENDING]
        is_trusted = notes[TRUST] == ALWAYS
        is_normal = self.suspicion.recall(row, is_trusted)
        is_normal &= self.joint_suspicion.recall(row, is_trusted)
        self.history.notes[self.history.slot(row), IS_NORMAL] = is_normal
        self.joint_suspicion.is_normal[0] = is_normal
        adjusted = self.adjusted[row % PENDING]
        for j in packs(self.n_features):
            normal = j[self.suspicion.is_normal[j]]
            self.baseline.learn_level(normal, adjusted[j], is_trusted)
            if len(self.behind) > 0:
                for i in normal:
                    self.learn_conditions(i, row)
        is_whole = self.joint_suspicion.is_normal
        evidence.learn(row, self.suspicion.is_normal, is_whole, self.is_fitting)
        if not is_normal:
            return False
        evidence.relations.learn(row, self.history)
        for j in range(self.n_features):
            detector_row[j] = adjusted[j]
        if notes[SCORE] > 0:
            self.calibration.add(notes[SCORE])
        is_far = notes[DETECTOR_SCORE] > self.gate
        self.gated_share += (is_far + 1e-12 - self.gated_share) / GATED_ROWS
        is_due = self.detector_stride > 0 and row % self.detector_stride == 0
        return is_due and (is_trusted or not is_far or self.gated_share > MOST_GATED)

    @jit
    def learn_conditions(self, j: int, row: int) -> None:
        slot = self.history.slot(row)
        settled = self.history.values[j, slot] - self.behind[row % PENDING, j]
        if settled == settled:
            self.baseline.conditions.learn(j, self.history.notes[slot, CONTEXT:], settled)

    @entry
    def start_afresh(self, everything: bool) -> None:
        """Forget the levels and spreads of the channels under suspicion, or of all."""
        evidence = self.evidence
        since = self.n_rows - DELAY
        everything |= self.joint_suspicion.last[0] >= since
        for j in range(self.n_features):
            if everything or self.suspicion.last[j] >= since:
                self.restart_channel(j, True)
        evidence.row.scale.restart(0)
        evidence.relations.joint.restart(0)
        evidence.relations.count = min(evidence.relations.count, RELEARNED // 4)
        self.suspicion.clear()
        self.joint_suspicion.clear()
        self.n_released = self.n_rows
        self.age = 0

    @entry
    def restart_level(self, j: int) -> None:
        self.baseline.levels.forget(j)
        self.baseline.aftermath[j] = 0.0
        self.evidence.restart(j, True)
        for slot in range(PENDING):
            self.adjusted[slot, j] = math.nan

    @entry
    def restart_channel(self, j: int, is_same: bool) -> None:
        """Learn a channel anew. If it is still the same quantity, its long cycle is kept."""
        self.restart_level(j)
        self.baseline.restart_cycles(j, is_same)
        self.evidence.restart(j, False)
        if not is_same:
            self.drift.restart(j)
            self.begin_youth(j)

    @entry
    def relearn(self, model: Model, start: int, stop: int) -> None:
        """Go through the last of these rows again, trusting each."""
        history = self.history
        self.suspicion.clear()
        self.joint_suspicion.clear()
        self.n_released = self.n_rows
        start = max(start, stop - RELEARNED, history.oldest(self.n_rows))
        for row in range(start, stop):
            slot = history.slot(row)
            past = history.notes[slot]
            for j in range(self.n_features):
                self.values[j] = history.values[j, slot]
            self.weigh(model, row, past[CONTEXT:], past[LOCAL_TIME])
            self.keep(row, past[LOCAL_TIME], ALWAYS)
            self.notes[row % PENDING, SCORE] = 0.0  # these rows would raise the threshold
            self.learn(model, row)
            self.age += 1
        self.evidence.shape.go_back(start)
