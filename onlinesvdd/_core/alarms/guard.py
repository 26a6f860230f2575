"""A monitor's step, for any model: score a row, decide, and learn what has proved normal."""

import math
from typing import Any

import numpy as np

from onlinesvdd._core.alarms.calibration import Calibration
from onlinesvdd._core.alarms.episode import (
    ACCEPTED,
    CALM,
    MOST_RISE,
    NOTHING_NEW,
    RECOVERED,
    RECURRED,
    SERIOUS,
    Episode,
)
from onlinesvdd._core.alarms.evidence import N_VIEWS, Evidence
from onlinesvdd._core.alarms.profile import LEAST_ROWS
from onlinesvdd._core.compiler.jit import entry, entry_nogil, jit
from onlinesvdd._core.compiler.struct import (
    Indices,
    Matrix,
    Vector,
    call_python,
    grown,
    struct,
    zeros,
)
from onlinesvdd._core.sliding.by_feature import ByFeature, followed
from onlinesvdd._core.sliding.model import Model
from onlinesvdd._core.sliding.window import InfiniteValue

UNSETTLED = 50  # the views of the first rows of a warm-up are not typical
DELAY = 60  # rows wait this long to be learned, so that a fault can show itself first
DELAYS_PER_WINDOW = 8  # but never for more than this part of the window
RUN_UP = 10  # rows before an incident that are not trusted either
RECENT = 500  # rows kept, to become the new normal if an incident is accepted
GATE = 1.5 + 1e-9  # the detector skips rows that it scored higher; the margin settles ties
GATED_ROWS, MOST_GATED = 50, 0.3  # unless they have become common
UPSET_THRESHOLDS = 1.2

# What is noted with each recent row, after its views.
TIME, SCORE, DETECTOR_SCORE, TRUST = range(N_VIEWS, N_NOTES := N_VIEWS + 4)
EMPTY, SUSPECT, EARLY, WARMING, NORMAL = range(5)
# What `step` is asked to do.
JUDGE, COMMIT, REBASELINE = 1, 2, 4
# A row's state; an incident's id otherwise.
IN_WARM_UP, IN_ORDER = -1, 0
MARGIN = 1 + 1e-9


@struct
class Guard(ByFeature):
    """The caller writes a row to `row`, with the model's features in the model's order."""

    STORED = ("n_rows", "n_released", "age", "clock", "gated_share", "is_frozen")

    evidence: Evidence
    calibration: Calibration
    episode: Episode
    warm_up: int
    delay: int
    gate: float

    n_rows: int
    n_released: int  # rows before this one have been learned or dropped
    age: int  # rows taken in since the warm-up began
    clock: float
    gated_share: float
    is_frozen: bool
    recent: Matrix  # a ring, a feature a row
    notes: Matrix

    row: Vector
    is_empty: bool
    score: float
    threshold: float
    state: int
    event: int

    def __init__(self, window_size: int, warm_up: int) -> None:
        super().__init__()
        self.warm_up = warm_up
        self.evidence, self.calibration, self.episode = Evidence(), Calibration(), Episode()
        self.delay, self.gate = min(DELAY, window_size // DELAYS_PER_WINDOW), GATE
        self.clock, self.notes = math.nan, zeros(0, N_NOTES)

    def follow_features(self, kept: np.ndarray, n_features: int, absent: float) -> None:
        """Keep the features in `kept`, and add new ones, which were `absent` in earlier rows."""
        self.follow(kept, n_features)
        self.episode.follow(kept, n_features)
        self.evidence.follow_features(kept, n_features, absent)
        self.recent = followed(self.recent, kept, n_features, absent)
        self.row = zeros(n_features)

    def make_room(self, n_rows: int) -> None:
        capacity = min(2 * n_rows + 16, RECENT)
        self.recent = grown(self.recent, len(self.recent), capacity)
        self.notes = grown(self.notes, capacity, N_NOTES)

    def export(self) -> dict[str, Any]:
        first = self.n_released
        if self.episode.is_stirring:
            first = max(min(first, self.episode.start_row), self.n_rows - RECENT)
        slots = np.arange(first, self.n_rows) % RECENT
        return super().export() | {
            "recent": self.recent[: self.n_features, slots],
            "notes": self.notes[slots],
            **{name: getattr(self, name).export() for name in _PARTS},
        }

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.make_room(self.n_rows)
        slots = np.arange(self.n_rows - len(state["notes"]), self.n_rows) % RECENT
        self.recent[: self.n_features, slots], self.notes[slots] = state["recent"], state["notes"]
        for name in _PARTS:
            getattr(self, name).restore(state[name])

    @jit
    def judge(self, model: Model, time: float) -> None:
        """Set `score` for the current row, changing nothing that lasts."""
        row, holds, self.is_empty = self.row, model.window.holds_missing, True
        for j in range(self.n_features):
            if math.isinf(row[j]):
                raise InfiniteValue
            if not holds and math.isnan(row[j]):
                row[j] = 0.0
            self.is_empty &= math.isnan(row[j])
        score = self.evidence.weigh(model, row)
        self.score = 0.0 if self.is_empty or self.has_expired(model, time) else score

    @jit
    def has_expired(self, model: Model, time: float) -> bool:
        return abs(time - self.clock) > model.window.max_age and not self.is_frozen

    @jit
    def commit(self, model: Model, time: float) -> None:
        """Decide about the row just judged, and learn the rows that are due."""
        self.event, episode = NOTHING_NEW, self.episode
        self.evidence.keep()
        if self.has_expired(model, time):
            self.event = episode.end(ACCEPTED)
            self.start_afresh()
        self.clock = time
        is_warm = self.age >= self.warm_up and self.calibration.count > 0 and model.is_ready()
        self.threshold = self.calibration.threshold * MARGIN if is_warm else math.inf
        if is_warm and self.score > 0:
            self.event = episode.observe(self.score, self.threshold, self.n_rows, time)
            if self.score > CALM and episode.is_stirring:
                self.evidence.add_causes(model, episode.causes)
        self.state = IN_ORDER if is_warm else IN_WARM_UP
        if episode.is_open or (is_warm and self.event != NOTHING_NEW):
            self.state = episode.n_incidents
        self.remember(time)
        if self.is_frozen:
            self.event = RECOVERED if self.event == RECURRED else self.event
        elif self.event == RECURRED:
            self.learn_incident(model)
        elif self.event == NOTHING_NEW and episode.is_overdue(self.n_rows - 1):
            self.rebaseline(model)
        self.release(model, time)

    @jit
    def remember(self, time: float) -> None:
        slot = self.n_rows % RECENT
        if slot == len(self.notes):
            call_python(self, "make_room", slot)
        recent, notes, row, evidence = self.recent, self.notes, self.row, self.evidence
        is_empty = True
        for j in range(self.n_features):
            recent[j, slot] = row[j]
            is_empty &= math.isnan(row[j])
        for view in range(N_VIEWS):
            notes[slot, view] = evidence.views[view]
        notes[slot, TIME], notes[slot, SCORE] = time, min(self.score, self.ceiling())
        notes[slot, DETECTOR_SCORE] = evidence.detector_score
        trust = EARLY if self.age < UNSETTLED else WARMING if self.age < self.warm_up else NORMAL
        if is_empty:
            trust = EMPTY
        elif self.is_frozen or self.episode.is_lasting:
            trust = SUSPECT
        notes[slot, TRUST] = trust
        self.age += trust > SUSPECT
        if self.episode.is_lasting and notes[(self.n_rows - 1) % RECENT, TRUST] != SUSPECT:
            for i in range(max(self.n_released, self.episode.start_row - RUN_UP), self.n_rows):
                notes[i % RECENT, TRUST] = min(notes[i % RECENT, TRUST], SUSPECT)
        self.n_rows += 1

    @jit
    def ceiling(self) -> float:
        """An upset that opens no incident counts as alarms, but cannot raise the threshold far."""
        if self.age < self.warm_up:
            return SERIOUS
        if self.episode.suspicion > MOST_RISE:
            return max(SERIOUS, UPSET_THRESHOLDS * self.calibration.threshold)
        return math.inf

    @jit
    def release(self, model: Model, time: float) -> None:
        """Learn, or drop, the rows that have waited long enough."""
        delay = min(self.delay, self.age // 3)
        longest_wait = model.window.max_age / DELAYS_PER_WINDOW
        while self.n_released < self.n_rows:
            slot = self.n_released % RECENT
            note = self.notes[slot]
            if self.n_rows - self.n_released <= delay and not time - note[TIME] > longest_wait:
                break
            self.n_released += 1
            if note[TRUST] > SUSPECT and not self.is_frozen:
                self.calibrate(note)
                self.learn(model, slot, self.passes_gate(model, slot))
        if self.evidence.profile.refit_in <= 0 and not self.is_frozen:
            self.evidence.refit(model.window.count)

    @jit
    def calibrate(self, note: Vector) -> None:
        if note[TRUST] == EARLY:
            return
        self.evidence.learn_views(note)
        if note[SCORE] > 0:
            self.calibration.add(note[SCORE])

    @jit
    def passes_gate(self, model: Model, slot: int) -> bool:
        note, window = self.notes[slot], model.window
        is_far = note[DETECTOR_SCORE] > self.gate
        self.gated_share += (is_far + 1e-12 - self.gated_share) / GATED_ROWS
        if not is_far or note[TRUST] != NORMAL or self.gated_share > MOST_GATED:
            return True
        # Only by learning a move can the detector find a scale for a channel that was constant.
        for j in range(self.n_features):
            if window.is_flat[j] and abs(self.recent[j, slot] - window.mean[j]) > window.spread[j]:
                return True
        return False

    @jit
    def learn(self, model: Model, slot: int, detector_too: bool) -> None:
        self.evidence.profile.append(self.recent, slot)
        if detector_too:
            row, recent = model.window.row, self.recent
            for j in range(self.n_features):
                row[j] = recent[j, slot]
            is_timed = model.window.max_age < math.inf
            model.learn(1.0, self.notes[slot, TIME] if is_timed else 0.0, 0.0)

    @jit
    def start_afresh(self) -> None:
        self.evidence.start_afresh()
        self.n_released, self.age, self.gated_share = self.n_rows, 0, 0.0

    @jit
    def rebaseline(self, model: Model) -> None:
        """Begin a new warm-up, with the open incident's last rows as its first."""
        episode = self.episode
        if episode.is_open:
            episode.last_row, episode.last_time = self.n_rows - 1, self.clock
        self.event, self.is_frozen = episode.end(ACCEPTED), False
        self.start_afresh()
        if self.event != NOTHING_NEW:
            self.learn_incident(model)

    @jit
    def learn_incident(self, model: Model) -> None:
        """Learn the last rows of the incident that has just been accepted."""
        for i in range(max(self.episode.start_row, self.n_rows - RECENT), self.n_rows):
            trust = self.notes[i % RECENT, TRUST]
            if trust == SUSPECT or (trust > SUSPECT and (self.age == 0 or i >= self.n_released)):
                self.learn(model, i % RECENT, True)
        self.age, self.n_released = max(self.age, self.evidence.profile.count), self.n_rows
        if self.age >= LEAST_ROWS:
            self.evidence.refit(model.window.count)


_PARTS = ("evidence", "calibration", "episode")


@entry
def step(guard: Guard, model: Model, time: float, tasks: int) -> None:
    """Do `tasks` with the current row. `time` is NaN when unknown."""
    if tasks & JUDGE:
        guard.judge(model, time)
    if tasks & COMMIT:
        guard.commit(model, time)
    if tasks & REBASELINE:
        guard.rebaseline(model)


@entry_nogil
def run(
    guard: Guard,
    model: Model,
    rows: Matrix,
    times: Vector,
    scores: Vector,
    thresholds: Vector,
    states: Indices,
) -> int:
    """Update with each row, but stop after one that opens or ends an incident. Return how many."""
    for i in range(len(rows)):
        row = guard.row
        for j in range(guard.n_features):
            row[j] = rows[i, j]
        step(guard, model, times[i], JUDGE | COMMIT)
        scores[i], thresholds[i], states[i] = guard.score, guard.threshold, guard.state
        if guard.event != NOTHING_NEW:
            return i + 1
    return len(rows)
