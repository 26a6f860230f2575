"""Alarms and incidents from any of the detectors."""

import contextlib
import copy
import dataclasses
import datetime as dt
import functools
import math
from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numba
import numpy as np
from river import base

from onlinesvdd._core import guard
from onlinesvdd._core.episode import OPENED
from onlinesvdd._core.guard import COMMIT, JUDGE, REBASELINE, Guard
from onlinesvdd._core.window import NONE, InfiniteValue
from onlinesvdd._storable import State, Storable
from onlinesvdd._stream import checks, clock
from onlinesvdd._stream.features import Features, Row, measured_values
from onlinesvdd._stream.table import Table
from onlinesvdd.models.detector import Detector
from onlinesvdd.models.svdd import SVDD
from onlinesvdd.models.windowed import ROWS_PER_CALL, Time
from onlinesvdd.monitoring._ledger import Ledger
from onlinesvdd.monitoring.incident import Event, Incident, Reading, Readings

if TYPE_CHECKING:
    import pandas as pd

_NO_UNDO = contextlib.nullcontext()
_new_reading = functools.partial(tuple.__new__, Reading)  # twice as fast as the constructor


class Block(NamedTuple):
    """Rows that a monitor has checked. `times` holds NaN if there are none."""

    table: Table
    times: np.ndarray
    time_kind: str | None


@functools.cache
def _compiled_step(model_type: Any) -> Any:
    return guard.step.compile((Guard._type, model_type, numba.float64, numba.int64))  # type: ignore[attr-defined]


@functools.cache
def _compiled_run(model_type: Any) -> Any:
    vector = numba.float64[::1]
    arrays = (numba.float64[:, ::1], vector, vector, vector, numba.int64[::1])
    return guard.run.compile((Guard._type, model_type, *arrays))  # type: ignore[attr-defined]


class Monitor(Storable, base.AnomalyDetector):
    """Watch a stream: raise alarms at a chosen rate, group them into incidents, name the causes.

    Rows are learned late, and not at all if they turn out to belong to an incident, so a fault
    does not become normal while it lasts.

    Parameters
    ----------
    detector
        Any detector of this package. None is `SVDD()`. The monitor teaches it from then on.
    alarm_rate
        The share of normal rows that alarm, up to 0.5. It can be changed at any time.
    accept_after
        How long an incident lasts, in rows or as a `timedelta`, before it is accepted as the new
        normal. Incidents that keep coming back with the same causes add up. None is never. It can
        be changed at any time.
    warm_up
        The rows that are learned before any is judged, at least 150. Let it cover a whole cycle
        of a machine that has one.

    Examples
    --------
    >>> rows = np.random.default_rng(0).normal(size=(1200, 3))
    >>> rows[1000:1100, 2] += 8
    >>> monitor = Monitor()
    >>> readings = monitor.update_many(rows)
    >>> [(i.start, next(iter(i.causes)), i.ended_by) for i in monitor.incidents]
    [(1000, 2, 'recovered')]
    """

    def __init__(
        self,
        detector: Detector | None = None,
        alarm_rate: float = 0.01,
        accept_after: int | dt.timedelta | None = 1000,
        warm_up: int = 290,
    ) -> None:
        self.warm_up = warm_up
        self.detector = SVDD() if detector is None else detector
        if not isinstance(self.detector, Detector):
            raise TypeError(f"detector must be one of onlinesvdd's detectors, not {detector!r}")
        self._model = self.detector._core
        self._guard = Guard(
            self._model.window.size, checks.check_integer("warm_up", warm_up, 150, 10**9)
        )
        self._ledger = Ledger(self._guard.episode)
        self._features = Features()
        self.alarm_rate, self.accept_after = alarm_rate, accept_after

    @property
    def alarm_rate(self) -> float:
        return self._alarm_rate

    @alarm_rate.setter
    def alarm_rate(self, rate: float) -> None:
        calibration = self._guard.calibration
        calibration.alarm_rate = checks.check_number("alarm_rate", rate, 0, 0.5, above=True)
        self._alarm_rate = rate
        if calibration.count:
            calibration.direct.review(calibration)

    @property
    def accept_after(self) -> int | dt.timedelta | None:
        return self._accept_after

    @accept_after.setter
    def accept_after(self, limit: int | dt.timedelta | None) -> None:
        rows = seconds = math.inf
        if isinstance(limit, dt.timedelta | np.timedelta64):
            seconds = clock.duration_seconds("accept_after", limit)
        elif limit is not None:
            rows = checks.check_integer("accept_after", limit, 1, 10**15)
        self._guard.episode.accept_rows, self._guard.episode.accept_seconds = rows, seconds
        self._accept_after = limit
        self._needs_time = self.detector._is_timed or seconds < math.inf

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"alarm_rate", "accept_after"}

    @property
    def n_rows(self) -> int:
        """The number of rows seen."""
        return self._guard.n_rows

    @property
    def incident(self) -> Incident | None:
        """The open incident."""
        return self._ledger.incidents[-1] if self._guard.episode.is_open else None

    @property
    def incidents(self) -> list[Incident]:
        """The latest 100 incidents, oldest first. `scan` reports every one."""
        return list(self._ledger.incidents)

    @property
    def frozen(self) -> bool:
        """Whether learning is stopped."""
        return self._guard.is_frozen

    def freeze(self) -> None:
        """Stop learning. Rows are still judged, and no incident is accepted."""
        self._guard.is_frozen = True

    def unfreeze(self) -> None:
        """Resume learning, from the next row."""
        self._guard.is_frozen = False

    def rebaseline(self) -> None:
        """Accept the present as normal, ending any incident, and resume learning if frozen.

        The incident's rows count towards a new warm-up, so after a long one there is none.
        """
        self._follow_detector()
        with self._undone_on_error():
            self._step(math.nan, REBASELINE)
        if self._guard.event:
            self._ledger.record(self._guard.event, self._features.keys)

    def update(self, x: Row, t: Time | None = None) -> Reading:
        """Judge a row, and learn the earlier rows that have proved normal.

        `t` is seconds or a `datetime`. Bad input raises an error that names the cause, and leaves
        the monitor as it was.
        """
        core, unknown = self._guard, self._read(x)
        seconds, kind = self._seconds(t, learning=True)
        try:
            if unknown or self.detector._can_fail:
                with self._undone_on_error():
                    self._update_admitting(measured_values(x), seconds)
            else:
                self._step(seconds, JUDGE | COMMIT)
        except InfiniteValue:
            raise self.detector._name_infinity(x) from None
        self._ledger.time_kind = kind
        score, threshold, status = core.score, core.threshold, core.state
        incident = None
        if status > 0 or core.event:
            incident = self._ledger.record(core.event, self._features.keys)
        if status > 0:
            return _new_reading((score, threshold, score > threshold, "incident", incident))
        state = "warming_up" if status else "normal"
        return _new_reading((score, threshold, score > threshold, state, None))

    def learn_one(self, x: Row, *, t: Time | None = None) -> None:
        """`update`, for river's pipelines."""
        self.update(x, t)

    def score_one(self, x: Row, *, t: Time | None = None) -> float:
        """Return the score that `update` would give, changing nothing."""
        self._read(x)
        try:
            self._step(self._seconds(t, learning=False)[0], JUDGE)
        except InfiniteValue:
            raise self.detector._name_infinity(x) from None
        return self._guard.score

    def update_many(self, X: Any, t: Any = None) -> "pd.DataFrame":
        """`update` with each row of a DataFrame or 2-D array, in a compiled loop.

        Returns the columns score, threshold, alarm, state and incident (its id, or NA), under the
        index of `X` if that is a pandas frame.
        """
        return self.scan(X, t).to_frame(X.index if hasattr(X, "iloc") else None)

    def scan(self, X: Any, t: Any = None) -> Readings:
        """Like `update_many`, but return arrays, and each opening and ending of an incident."""
        block = self._check_block(X, t)
        readings = Readings.empty(len(block.times))
        with self._undone_on_error():
            self._run_block(block, readings)
        return readings

    def _check_block(self, X: Any, t: Any) -> Block:
        """Raise if the rows would be refused, changing nothing. `X` may be a `Table`."""
        table = self.detector._read_table(X, learning=True)
        if t is None:
            return Block(table, np.full(len(table.values), self._seconds(t, True)[0]), None)
        seconds, kind = clock.many_to_seconds(t, len(table.values))
        return Block(table, seconds, clock.check_same_kind(self._ledger.time_kind, kind))

    def _run_block(self, block: Block, readings: Readings) -> None:
        """Update with checked rows, filling `readings`. Python steps in only for an event."""
        table, times, kind = block
        core, start, run = self._guard, 0, _compiled_run(self._model._type)
        self._follow_detector()
        self._ledger.time_kind = kind or self._ledger.time_kind
        while start < len(times):
            stop = len(times) if core.is_frozen else table.next_new_feature(self._features, start)
            if stop == start:
                self._update_admitting(table.row(start), times[start])
                readings.score[start], readings.threshold[start] = core.score, core.threshold
                readings.status[start] = core.state
                start = self._note_event(readings, start + 1)
                continue
            first, stop = start, min(stop, start + ROWS_PER_CALL)
            rows = table.rows_for(self._features, start, stop)
            while start < stop:
                outputs = (array[start:stop] for array in (times, *readings[:3]))
                start += run(core, self._model, rows[start - first :], *outputs)
                self._note_event(readings, start)
        if core.episode.is_open:
            self._ledger.record(0, self._features.keys)

    def _note_event(self, readings: Readings, n_done: int) -> int:
        if event := self._guard.event:
            incident = dataclasses.replace(self._ledger.record(event, self._features.keys))
            kind: Any = "opened" if event == OPENED else "ended"
            readings.events.append(Event(kind, n_done - 1, incident))
        return n_done

    def _step(self, seconds: float, tasks: int) -> None:
        _compiled_step(self._model._type)(self._guard, self._model, seconds, tasks)

    def _read(self, x: Row) -> dict[Hashable, float] | None:
        """Make `x` the current row, and return its unknown features."""
        if self._features is not self.detector._features:
            self._follow_detector()
        row = self._guard.row
        return None if self._features.copy(x, row) else self._features.read(x, row)

    def _seconds(self, t: Time | None, learning: bool) -> tuple[float, str | None]:
        if t is not None:
            seconds, kind = clock.to_seconds(t)
            return seconds, clock.check_same_kind(self._ledger.time_kind, kind)
        if learning and self._needs_time:
            cause = "max_age is set" if self.detector._is_timed else "accept_after is a duration"
            raise ValueError(f"{cause}, so the monitor needs the time: pass t=")
        return math.nan, self._ledger.time_kind

    def _update_admitting(self, given: dict[Hashable, float], seconds: float) -> None:
        """Update with a row that may have new features. It is judged without them."""
        unknown = self._features.read(given, self._guard.row)
        self._step(seconds, JUDGE)
        if unknown and not self.frozen:
            self.detector._admit_features(given)
            if self.detector.n_points:
                self.detector._call.forget(self._model, NONE)  # solves again if it must
            self._follow_detector()
            self._features.read(given, self._guard.row)
        self._step(seconds, COMMIT)

    def _follow_detector(self) -> None:
        """Take on the detector's features: some old ones, in their order, and then new ones."""
        features, old = self.detector._features, self._features.position
        if features is not self._features:
            kept = np.array([old[key] for key in features.keys if key in old], np.int64)
            absent = math.nan if self._model.window.holds_missing else 0.0
            self._guard.follow_features(kept, len(features.keys), absent)
            self._features = features

    def _undone_on_error(self) -> contextlib.AbstractContextManager[None]:
        return self._checkpoint() if self.detector._can_fail else _NO_UNDO

    @contextlib.contextmanager
    def _checkpoint(self) -> Iterator[None]:
        """Roll back if the user's kernel fails in mid-update."""
        restore_guard, features, ledger = self._guard.checkpoint(), self._features, self._ledger
        incidents, kind = ledger.incidents.copy(), ledger.time_kind
        newest = dict(vars(incidents[-1])) if incidents else {}
        try:
            with self.detector._undone_on_error():
                yield
        except BaseException:
            restore_guard()
            self._features, ledger.incidents, ledger.time_kind = features, incidents, kind
            if incidents:
                vars(incidents[-1]).update(newest)
            raise

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """Return a monitor with the same parameters, and all it learned if `include_attributes`."""
        clone = super().clone(new_params)
        if include_attributes:
            clone.detector._import_state(copy.deepcopy(self.detector._export_state()))
            clone._import_state(self._export_state())
        return clone

    def _export_state(self) -> State:
        self._follow_detector()
        return {"guard": self._guard.export(), **self._ledger.export()}

    def _import_state(self, state: State) -> None:
        self._follow_detector()
        self._guard.restore(state["guard"])
        self._ledger.restore(state)
