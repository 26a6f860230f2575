"""When urgent rows amount to an incident, what it is like, and when it is over."""

import math

from onlinesvdd._core.alarms.evidence import HIGH, LOW, N_HOWS, NOISY, QUIET, Evidence
from onlinesvdd._core.alarms.suspicion import rise
from onlinesvdd._core.channels.baseline import Baseline
from onlinesvdd._core.channels.part import Part
from onlinesvdd._core.channels.robust import clip
from onlinesvdd._core.channels.tuning import (
    CALM,
    END_ROWS,
    HEIGHT_ROWS,
    OPEN_ROWS,
    SERIOUS,
    SPIKE,
    SPIKE_POWER,
    TRAIL,
)
from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.packs import across, packs
from onlinesvdd._core.compiler.simd import lane_sum, where
from onlinesvdd._core.compiler.struct import Matrix, Vector, struct, zeros
from onlinesvdd._core.sliding.model import Model

NOTHING_NEW, OPENED, RECOVERED, ACCEPTED = range(4)
LEAD_IN = 3  # rows that were not calm, by which a start is dated back
WORTH_EXPLAINING = 0.05  # the detector's share of the evidence; explaining it is slow


@struct
class Episode(Part):
    """A run of urgent rows, which may become an incident."""

    BY_FEATURE = {"detector_shares": 0}
    BY_COLUMN = dict.fromkeys(("blame", "strongest", "weights", "observed", "expected"), 0)
    TRANSIENT = ("leniency", "accept_rows", "accept_seconds", "detector_shares")

    leniency: float  # multiplies the urgency that opens an incident
    accept_rows: float  # infinite for never
    accept_seconds: float

    is_running: bool
    is_open: bool
    is_stirring: bool  # the rows since `start_row` are not calm, but nor are they serious
    cusum: float
    calm_rows: int
    peak: float
    mean_score: float  # of the latest rows
    height: float  # the highest of those means, which unlike `peak` no spike sets
    start_row: int
    start_time: float  # NaN without times
    last_row: int  # the last urgent one
    last_time: float
    duration: float

    blame: Matrix  # these are by how and feature
    strongest: Matrix  # the highest power of a row
    weights: Matrix  # the sum of the powers by which the next two are averaged
    observed: Matrix
    expected: Matrix
    detector_shares: Vector  # of the current row's evidence, or 0

    def __init__(self) -> None:
        super().__init__()
        for name in self.BY_COLUMN:
            setattr(self, name, zeros(N_HOWS, 0))

    @jit
    def observe(self, urgency: float, score: float, row: int, time: float, elapsed: float) -> int:
        """Take in a row, and return what it brought about."""
        serious = SERIOUS * self.leniency
        is_urgent = urgency > min(CALM, serious)
        self.duration += elapsed
        self.mean_score += (score - self.mean_score) / HEIGHT_ROWS
        if not self.is_running:
            if urgency <= serious:
                if is_urgent and not self.is_stirring:
                    self.start_at(row, time)
                self.is_stirring = is_urgent
                return NOTHING_NEW
            self.begin(row, time)
        self.cusum = clip(self.cusum + rise(urgency, serious), 0.0, OPEN_ROWS)
        self.peak = max(self.peak, score)
        self.height = max(self.height, self.mean_score)
        if is_urgent:
            self.last_row = row
            self.last_time = time
        if self.is_open:
            self.calm_rows = max(self.calm_rows + (-1 if is_urgent else 1), 0)
            return self.end(RECOVERED) if self.calm_rows >= END_ROWS else NOTHING_NEW
        spike = SPIKE * self.n_features**SPIKE_POWER
        self.is_open = self.cusum >= OPEN_ROWS or urgency > spike * self.leniency
        self.is_running = self.cusum > 0
        return OPENED if self.is_open else NOTHING_NEW

    @jit
    def start_at(self, row: int, time: float) -> None:
        self.start_row = row
        self.start_time = time
        self.duration = 0.0

    @jit
    def begin(self, row: int, time: float) -> None:
        self.is_running = True
        if not self.is_stirring or row - self.start_row > LEAD_IN:
            self.start_at(row, time)
        self.is_stirring = False
        self.peak = self.height = 0.0
        self.calm_rows = 0
        for j in packs(self.n_features):
            for how in range(N_HOWS):
                self.blame[how, j] = self.strongest[how, j] = self.weights[how, j] = 0.0
                self.observed[how, j] = self.expected[how, j] = 0.0

    @jit
    def end(self, how: int) -> int:
        was_open = self.is_open
        self.is_running = self.is_open = False
        self.cusum = 0.0
        return how if was_open else NOTHING_NEW

    @jit
    def portion(self, n_rows: float, seconds: float) -> float:
        """Return a length as a share of the one after which an incident is accepted."""
        return n_rows / self.accept_rows + seconds / self.accept_seconds

    @jit
    def is_overdue(self, row: int) -> bool:
        is_current = self.is_open and self.last_row == row
        return is_current and self.portion(row - self.start_row + 1, self.duration) >= 1

    @jit
    def add_blame(self, model: Model, evidence: Evidence, baseline: Baseline) -> None:
        """Share out the evidence of the row that was just weighed."""
        explains = evidence.row_power > WORTH_EXPLAINING * evidence.total_power
        if explains:
            model.explain()
        for j in range(self.n_features):
            self.detector_shares[j] = model.window.shares[j] if explains else 0.0
        self.share_blame(evidence, baseline)

    @entry
    def share_blame(self, evidence: Evidence, baseline: Baseline) -> None:
        relations = evidence.relations
        misfits = across(0.0)
        for j in packs(self.n_features):
            misfits += relations.share(baseline, j)
        total = lane_sum(misfits) + 1e-300
        for j in packs(self.n_features):
            residual = baseline.residual[j]
            blamed = j[(residual == residual) & ~evidence.is_excused[j]]
            joint = evidence.row_power * self.detector_shares[j]
            joint += evidence.joint_power * relations.share(baseline, j) / total
            way = where(residual > 0, HIGH, LOW)
            for how in range(N_HOWS):
                power = evidence.powers[how, j] + where(way == how, joint, 0.0)
                self.blame[how, blamed] += power
                for i in blamed[power > self.strongest[how, j] / 100]:
                    self.note_example(evidence, baseline, i, how, power[i])

    @jit
    def note_example(
        self, evidence: Evidence, baseline: Baseline, j: int, how: int, power: float
    ) -> None:
        observed = baseline.value[j]
        expected = baseline.expected[j]
        if how in (QUIET, NOISY):
            observed = evidence.motion.activity.signal[j] * baseline.roughness[j]
            expected = evidence.motion.activity.center[j] * baseline.roughness[j]
        elif how in (LOW, HIGH):
            # What was expected is told by the view that was the most surprised.
            level = max(abs(evidence.value.scale.urgency[j]), abs(evidence.shift.scale.urgency[j]))
            jump = abs(evidence.motion.jump.urgency[j])
            record = abs(evidence.record.scale.urgency[j])
            relation = evidence.relations.scale.urgency[j]
            if relation > max(level, jump, record) and level < SERIOUS:
                expected = observed - evidence.relations.misfit[j]
            elif jump > max(2 * level, record) and level < CALM:
                course = evidence.motion.course[j]
                expected = observed - baseline.net[j] + course
            elif record > 2 * level:
                expected = observed - baseline.net[j] + evidence.record.scale.center[j]
            elif (
                abs(baseline.residual[j])
                < TRAIL * baseline.spread[j]
                < abs(self.observed[how, j] - self.expected[how, j])
                * min(self.weights[how, j], 1.0)
            ):
                return  # the row is back to normal, and only a running mean is not
            if (observed > expected) != (how == HIGH):
                return
        if math.isfinite(observed - expected):
            self.strongest[how, j] = max(self.strongest[how, j], power)
            self.weights[how, j] += power
            share = power / self.weights[how, j]
            self.observed[how, j] += share * observed - share * self.observed[how, j]
            self.expected[how, j] += share * expected - share * self.expected[how, j]
