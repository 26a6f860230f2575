"""A monitor's step, for any model: judge a row, decide, and learn what has proved normal."""

import math

import numpy as np

from onlinesvdd._core.alarms.episode import ACCEPTED, NOTHING_NEW, RECOVERED, Episode
from onlinesvdd._core.alarms.history import CONTEXT
from onlinesvdd._core.alarms.learner import ALWAYS, IF_NORMAL, NEVER, Learner
from onlinesvdd._core.alarms.spells import Liveness
from onlinesvdd._core.channels.levels import FIRST_VALUES
from onlinesvdd._core.channels.tuning import FREEZE, MODE_SHARE
from onlinesvdd._core.compiler.dicts import PythonObject, copy_dict
from onlinesvdd._core.compiler.jit import entry, entry_nogil, jit
from onlinesvdd._core.compiler.packs import across, only, packs
from onlinesvdd._core.compiler.simd import where
from onlinesvdd._core.compiler.struct import Flags, Indices, Matrix, Vector, struct
from onlinesvdd._core.sliding.model import Model
from onlinesvdd._core.sliding.window import InfiniteValue

MODE_MEMORY = 5.0  # in units of the length after which an incident is accepted
MARGIN = 1 + 1e-9  # a score that ties with the threshold is no alarm

# What `step` is asked to do.
JUDGE = 1
COMMIT = 2
REBASELINE = 4
# A row's state; an incident's id otherwise.
NO_DATA = -2
IN_WARM_UP = -1
IN_ORDER = 0

_CURRENT = ("row", "context", "local_time", "is_empty", "score", "threshold", "state")


@struct
class Guard(Learner):
    """The caller writes a row to `row`, with the model's features in the model's order, and its
    conditions to `context`.
    """

    BY_FEATURE = Learner.BY_FEATURE | {"row": math.nan, "is_spoiled": 0}
    TRANSIENT = (*Learner.TRANSIENT, *_CURRENT, "guards")

    episode: Episode
    liveness: Liveness
    guards: bool  # False learns every row, to measure what the guard is worth
    review_row: int  # when Python next looks for cycles
    incident_id: int  # of the open anomaly or drift, or 0
    is_spoiled: Flags  # what a channel has learned is far too wide, and is to be forgotten

    row: Vector
    context: Vector
    local_time: float
    is_empty: bool
    score: float
    threshold: float
    state: int
    event: int
    drift_event: int
    has_spell_news: bool
    n_news: int  # rows so far that have left something for Python to do

    def __init__(self, window_size: int, warm_up: int, n_conditions: int) -> None:
        super().__init__(window_size, warm_up, n_conditions)
        self.episode = Episode()
        self.liveness = Liveness()
        self.guards = True
        self.context = np.full(self.history.notes.shape[1] - CONTEXT, math.nan)

    def frozen_channels(self, n_rows: int) -> list[int]:
        """Return the channels that used to move, and have not for so many rows."""
        stuck = self.liveness.stuck
        is_frozen = (stuck.length >= n_rows / 2) & (stuck.count > 0) & (stuck.usual < n_rows * 4)
        return np.flatnonzero(is_frozen[: self.n_features]).tolist() or [*range(self.n_features)]

    def is_daily(self, j: int) -> bool:
        season = self.baseline.long
        return bool(season.is_active[j]) and not season.in_rows

    @jit
    def judge(self, model: Model, time: float, offset: float) -> None:
        """Set `score` for the current row, changing nothing that lasts."""
        self.read(time, offset, model.window.holds_missing)
        self.weigh(model, self.n_rows, self.context, self.local_time)
        is_known = self.n_rows >= FIRST_VALUES and not self.is_after_gap(model)
        self.score = self.evidence.score if is_known and not self.is_empty else 0.0

    @entry
    def read(self, time: float, offset: float, holds_missing: bool) -> None:
        row = self.row
        clock = self.clock
        self.is_empty = True
        for j in packs(self.n_features):
            if len(j[abs(row[j]) == math.inf]) > 0:
                raise InfiniteValue
            if not holds_missing:
                row[j[row[j] != row[j]]] = 0.0
            self.is_empty &= len(j[row[j] == row[j]]) == 0
        clock.read(time)
        self.local_time = clock.now + offset
        pace = clock.step / clock.interval if clock.step > 0 < clock.interval else 1.0
        self.gauges.read(row, math.nan if clock.is_in_doubt else pace)
        for j in packs(self.n_features):
            # A sensor frozen at an ordinary value is an outage, and says nothing of the process.
            is_stuck = self.liveness.is_stuck(self.gauges, j, row[j])
            is_mute = is_stuck & (self.suspicion.rows[j] == 0)
            self.evidence.is_stuck[j] = is_mute
            self.values[j] = where(is_mute, math.nan, self.gauges.value[j])

    @jit
    def is_after_gap(self, model: Model) -> bool:
        """Whether the row comes after all that the detector knows has expired."""
        return abs(self.clock.now - self.clock.time) > model.window.max_age and not self.is_frozen

    @jit
    def commit(self, model: Model, time: float) -> None:
        """Decide about the row just judged, and learn the rows that are due."""
        clock = self.clock
        self.event = self.drift_event = NOTHING_NEW
        is_after_gap = self.is_after_gap(model)
        if is_after_gap and not clock.is_in_doubt:
            self.event = self.episode.end(ACCEPTED)
            self.start_afresh(True)
        is_warm = self.age >= self.warm_up and model.is_ready() and not is_after_gap
        if self.calibration.threshold == 0:
            self.calibration.review()
        self.threshold = self.calibration.threshold * MARGIN if is_warm else math.inf
        self.state = NO_DATA if self.is_empty else self.incident_id if is_warm else IN_WARM_UP
        is_judged = is_warm and not self.is_fitting
        if is_judged and not self.is_empty:
            self.decide()
            if self.episode.is_running and self.episode.last_row == self.n_rows:
                self.episode.add_blame(model, self.evidence, self.baseline)
        trust = IF_NORMAL if is_judged and self.guards else ALWAYS
        if self.is_empty or self.is_frozen or (is_after_gap and clock.is_in_doubt):
            trust = NEVER
        self.advance(time, trust)
        if is_judged and not self.is_frozen:
            self.accept_if_due(model)
        self.release(model)
        has_event = self.event != NOTHING_NEW or self.drift_event != NOTHING_NEW
        self.n_news += has_event or self.has_spell_news or self.n_rows >= self.review_row

    @entry
    def advance(self, time: float, trust: int) -> None:
        """Make the row just judged part of the past."""
        clock = self.clock
        row = self.n_rows
        self.history.append(row, self.values, self.context, clock.now, self.local_time)
        if self.is_after_seam or clock.is_in_doubt:
            self.is_after_seam = False
            self.evidence.break_off(row)
        self.keep(row, self.local_time, trust)
        self.has_spell_news = self.liveness.observe(self.gauges, clock, self.row)
        for j in packs(self.n_features):
            for i in j[(self.gauges.n_readings[j] == 0) & (self.row[j] == self.row[j])]:
                self.begin_youth(i)
            for i in j[self.gauges.keep(j, self.row[j], not self.is_frozen) | self.is_spoiled[j]]:
                self.is_spoiled[i] = False
                self.restart_channel(i, False)
        clock.keep(time)
        self.n_rows += 1
        if trust != NEVER:
            self.grow_older()

    @entry
    def decide(self) -> None:
        evidence = self.evidence
        episode = self.episode
        suspicion = self.suspicion
        row = self.n_rows
        now = self.clock.now
        elapsed = self.clock.elapsed()
        self.event = episode.observe(evidence.top_urgency, self.score, row, now, elapsed)
        fade = min(episode.portion(1.0, elapsed) / MODE_MEMORY, 1.0)
        urgency = across(evidence.joint_urgency)
        is_lasting = self.joint_suspicion.observe(only(0), urgency, row, self.n_released, fade)
        for j in packs(self.n_features):
            urgency = where(self.values[j] == self.values[j], evidence.urgency[j], math.nan)
            is_lasting |= suspicion.observe(j, urgency, row, self.n_released, fade)
        if is_lasting:
            if episode.is_open:
                self.threshold = self.calibration.during_anomaly(episode.height) * MARGIN
            # A fault spreads, so while one lasts, lesser evidence keeps a channel from learning.
            for j in packs(self.n_features):
                for i in j[evidence.urgency[j] > FREEZE]:
                    suspicion.exclude(i, row, row, self.n_released)
        if self.drift.is_armed:
            self.drift_event = self.drift.decide(
                evidence.direction, evidence.tolerance, episode.leniency, row, now
            )

    @jit
    def accept_if_due(self, model: Model) -> None:
        """Take what has lasted too long as the new normal, or what keeps coming back as a mode."""
        episode = self.episode
        longest, share = self.suspicion.since(episode.start_row)
        joint_longest, joint_share = self.joint_suspicion.since(episode.start_row)
        longest = max(longest, joint_longest)
        share = max(share, joint_share)
        # Declared conditions explain the modes, so what else keeps coming back is a fault.
        is_mode = share >= MODE_SHARE and len(self.context) == 0
        if self.event == RECOVERED and is_mode:
            self.event = ACCEPTED
            self.relearn(model, episode.start_row, episode.last_row + 1)
        elif self.event == NOTHING_NEW and episode.is_overdue(self.n_rows - 1):
            self.event = episode.end(ACCEPTED)
            # What has hardly gone away is no mode beside the old normal.
            if not is_mode or share > 1 - MODE_SHARE:
                self.start_afresh(False)
            self.relearn(model, episode.start_row, self.n_rows)
        elif (
            not episode.is_running and episode.portion(longest, longest * self.clock.interval) >= 1
        ):
            # A move that is no fault, for its direction or size, is accepted without a word.
            age = self.age
            self.start_afresh(False)
            self.relearn(model, self.n_rows - int(longest), self.n_rows)
            self.age = age

    @jit
    def rebaseline(self, model: Model) -> None:
        """Begin a new warm-up, with the open incident's last rows as its first."""
        episode = self.episode
        if episode.is_open:
            episode.last_row = self.n_rows - 1
            episode.last_time = self.clock.time
        self.event = episode.end(ACCEPTED)
        self.drift_event = ACCEPTED if self.drift.is_open else NOTHING_NEW
        self.drift.is_open = self.drift.is_armed = self.is_frozen = self.has_spell_news = False
        self.n_news += 1
        self.start_afresh(True)
        self.calibration.restart()
        if self.event != NOTHING_NEW:
            self.relearn(model, episode.start_row, self.n_rows)


@entry
def step(guard: Guard, model: Model, time: float, offset: float, tasks: int) -> None:
    """Do `tasks` with the current row. `time` is NaN when unknown; `offset` makes it local."""
    if tasks & JUDGE:
        guard.judge(model, time, offset)
    if tasks & COMMIT:
        guard.commit(model, time)
    if tasks & REBASELINE:
        guard.rebaseline(model)


@entry
def update_dict(
    guard: Guard, model: Model, layout: PythonObject, x: PythonObject, time: float, offset: float
) -> bool:
    """Copy, judge and commit in one call. Return False if `x` is not a plain dict of known keys."""
    is_plain = copy_dict(layout, x, guard.row)
    if is_plain:
        step(guard, model, time, offset, JUDGE | COMMIT)
    return is_plain


@entry_nogil
def run(
    guard: Guard,
    model: Model,
    rows: Matrix,
    contexts: Matrix,
    times: Vector,
    offsets: Vector,
    scores: Vector,
    thresholds: Vector,
    states: Indices,
    expected: Matrix,
    spreads: Matrix,
) -> int:
    """Update with each row, but stop after one that needs Python. Return how many were done.

    `expected` and `spreads` are filled unless they have no columns.
    """
    baseline = guard.baseline
    n_news = guard.n_news
    for i in range(len(rows)):
        for j in range(guard.n_features):
            guard.row[j] = rows[i, j]
        for k in range(len(guard.context)):
            guard.context[k] = contexts[i, k]
        step(guard, model, times[i], offsets[i], JUDGE)
        for j in range(expected.shape[1]):
            expected[i, j] = baseline.expected[j]
            spreads[i, j] = baseline.band[j]
        step(guard, model, times[i], offsets[i], COMMIT)
        scores[i] = guard.score
        thresholds[i] = guard.threshold
        states[i] = guard.state
        if guard.n_news != n_news:
            return i + 1
    return len(rows)
