"""The Python side of a compiled `Guard`: features, times, blocks and state.

A monitor reaches its detector's insides only through this file.
"""

import contextlib
import functools
import math
import warnings
from collections.abc import Hashable
from typing import Any, NamedTuple

import numba
import numpy as np

from onlinesvdd._core.alarms import guard
from onlinesvdd._core.alarms.guard import COMMIT, IN_ORDER, JUDGE, Guard
from onlinesvdd._core.compiler.dicts import PythonObject
from onlinesvdd._core.compiler.interrupts import Pace
from onlinesvdd._core.sliding.window import NONE, InfiniteValue
from onlinesvdd._storable import State, Storable
from onlinesvdd._stream import checks, clock
from onlinesvdd._stream.features import Features, Row, measured_values
from onlinesvdd._stream.table import Table
from onlinesvdd.models.detector import Detector
from onlinesvdd.monitoring import _cycles, _findings, _settings
from onlinesvdd.monitoring._context import Context, read_rows
from onlinesvdd.monitoring._ledger import Ledger
from onlinesvdd.monitoring._outages import Outages
from onlinesvdd.monitoring.incident import BandedReadings, Incident, Readings

LEAST_WARM_UP = 150
_NO_UNDO = contextlib.nullcontext()


class Block(NamedTuple):
    """Rows that a monitor has checked. `times` holds NaN if there are none."""

    table: Table
    contexts: list[Context]  # after each row; empty with no context
    conditions: np.ndarray  # the same, as numbers
    times: np.ndarray
    offsets: np.ndarray
    time_kind: str | None


@functools.cache
def entries_for(model_class: Any) -> Any:
    """Return the guard's compiled code for one class of model, to be called with no type dispatch.

    It is a class because river's measure of memory stops at one, and would walk all of Numba.
    """
    time = (numba.float64, numba.float64)
    vector = numba.float64[::1]
    matrix = numba.float64[:, ::1]
    arguments: dict[str, tuple[Any, ...]] = {
        "step": (*time, numba.int64),
        "update_dict": (PythonObject._type, PythonObject._type, *time),
        "run": (matrix, matrix, *[vector] * 4, numba.int64[::1], matrix, matrix),
    }
    structs = (Guard._type, model_class._type)
    code = {it: getattr(guard, it).compile((*structs, *rest)) for it, rest in arguments.items()}
    return type("Entries", (), code)


class GuardedDetector(Storable):
    """A detector inside a guard. All input is checked before anything changes."""

    def __init__(
        self, detector: Detector, warm_up: int, period: _settings.Period, context: Any
    ) -> None:
        if not isinstance(detector, Detector):
            raise TypeError(f"detector must be one of onlinesvdd's detectors, not {detector!r}")
        self.detector = detector
        self.warm_up = warm_up
        self.period = tuple(period) if isinstance(period, list) else period
        self.context = _settings.check_context(context)
        self._model = detector._core
        self._is_timed = detector._is_timed
        self._can_fail = detector._can_fail
        warm_up = checks.check_integer("warm_up", warm_up, LEAST_WARM_UP, 10**9)
        self._guard = core = Guard(self._model.window.size, warm_up, len(self.context))
        self._periods = _settings.check_period(period)
        self._is_auto = isinstance(period, str)
        cycles = [_settings.DAILY] if self._is_auto else self._periods
        for season, cycle in zip((core.baseline.long, core.baseline.short), cycles[::-1]):  # noqa: B905
            season.begin(*cycle)
        core.review_row = _cycles.FIRST_REVIEW
        self._context = Context.begin(self.context)
        self._ledger = Ledger()
        self._outages = Outages(self._ledger)
        self._features = Features() if detector._features.keys else detector._features
        self._signs: dict[Hashable, float] = {}
        self._tolerances: dict[Hashable, float] = {}
        self._pace = Pace()
        self._needs_time = False
        self._awaited_since = math.nan  # when a feed that has sent no row was first checked

    @functools.cached_property
    def _entries(self) -> Any:
        return entries_for(type(self._model))

    def _why_time_is_needed(self) -> str | None:
        if self._is_timed:
            return "max_age is set"
        if self._guard.episode.accept_seconds < math.inf:
            return "accept_after is a duration"
        return "period is a duration" if any(not it.in_rows for it in self._periods) else None

    def _refuse_if_time_is_needed(self) -> None:
        if cause := self._why_time_is_needed():
            raise ValueError(f"{cause}, so the monitor needs the time: pass t=")

    def _run_row(self, x: Row, t: Any) -> None:
        """Check a row, and update with it."""
        core = self._guard
        context = self._context
        if context.names:
            x, context, core.context[:] = context.split(x)
        if t is None and self._needs_time:
            self._refuse_if_time_is_needed()
        earlier_kind = self._ledger.time_kind
        seconds, offset, kind = clock.read_time(t, earlier_kind)
        features = self._features
        is_usual = (
            kind == earlier_kind
            and features is self.detector._features
            and context.groups is self._context.groups
            and not self._can_fail
        )
        update_dict = self._entries.update_dict
        try:
            if is_usual and update_dict(core, self._model, features.layout, x, seconds, offset):
                self._context = context
            elif self._read(x) or not is_usual:
                self._update_admitting(measured_values(x), context, seconds, offset, kind)
            else:
                self._step(seconds, offset, JUDGE | COMMIT)
                self._context = context
        except InfiniteValue:
            raise self._name_infinity(x) from None

    def _check_block(self, X: Any, t: Any) -> Block:
        """Raise if the rows would be refused, changing nothing. `X` may be `Rows` or a `Table`."""
        rows = read_rows(X, self.context)
        table = rows.table
        n_rows = len(table.values)
        if self._is_renamed(table):
            self.detector._check_feature_count(len(self._features.keys) + len(table.columns))
        else:
            self.detector._read_table(table, learning=True)
        contexts, conditions = self._context.encode(rows)
        if t is None:
            self._refuse_if_time_is_needed()
            t = clock.Times(np.full(n_rows, math.nan), None)
        seconds, kind, offsets = clock.many_to_seconds(t, n_rows)
        kind = clock.check_same_kind(self._ledger.time_kind, kind)
        offsets = np.zeros(n_rows) if offsets is None else offsets
        times = (np.require(array, float, ["C", "W"]) for array in (seconds, offsets))
        return Block(table, contexts, conditions, next(times), next(times), kind)

    def _is_renamed(self, table: Table) -> bool:
        """Whether the sensors have all got new names, which is an outage and not a mistake."""
        known = self._features.position
        names = (*known, *table.columns)
        return known.keys().isdisjoint(table.columns) and all(type(it) is str for it in names)

    def _run_block(self, block: Block, readings: Readings) -> None:
        """Update with checked rows, filling `readings`. Python steps in only for news."""
        core = self._guard
        table = block.table
        self._follow_detector()
        self._ledger.announced = []
        start = 0
        while start < len(block.times):
            stop = len(block.times)
            if not core.is_frozen:
                stop = table.next_new_feature(self._features, start)
            if stop == start or block.time_kind != self._ledger.time_kind:
                stop = start + 1
                self._run_eventful_row(block, start, readings)
            else:
                for span in self._pace.spans(start, stop):
                    self._run_span(block, span, readings)
            start = stop
        self._describe_open()

    def _run_eventful_row(self, block: Block, i: int, readings: Readings) -> None:
        core = self._guard
        context = block.contexts[i] if block.contexts else self._context
        core.context[:] = block.conditions[i]
        moment = block.times[i], block.offsets[i], block.time_kind
        self._update_admitting(block.table.row(i), context, *moment)
        readings.score[i] = core.score
        readings.threshold[i] = core.threshold
        readings.status[i] = core.state
        if isinstance(readings, BandedReadings):
            baseline = core.baseline
            bands = baseline.expected[None], baseline.band[None]
            self._copy_bands(slice(i, i + 1), readings, *bands)
        self._note_news(readings, i)

    def _run_span(self, block: Block, span: slice, readings: Readings) -> None:
        core = self._guard
        run = self._entries.run
        rows = block.table.rows_for(self._features, span.start, span.stop)
        is_banded = isinstance(readings, BandedReadings)
        bands = np.empty((2, len(rows), core.n_features if is_banded else 0))
        if block.contexts:
            self._adopt_context(block.contexts[span.stop - 1])
        shared = (block.conditions, block.times, block.offsets, *readings[:3])
        arrays = [rows, *(array[span] for array in shared), *bands]
        done = 0
        while done < len(rows):
            done += run(core, self._model, *[array[done:] for array in arrays])
            self._note_news(readings, span.start + done - 1)
        if isinstance(readings, BandedReadings):
            self._copy_bands(span, readings, *bands)

    def _copy_bands(
        self, span: slice, readings: BandedReadings, expected: np.ndarray, spread: np.ndarray
    ) -> None:
        for column, name in enumerate(readings.columns):
            if (j := self._features.position.get(name)) is not None:
                readings.expected[span, column] = expected[:, j]
                readings.spread[span, column] = spread[:, j] + 0 * expected[:, j]

    def _note_news(self, readings: Readings, i: int) -> None:
        if self._guard.n_news != self._ledger.n_recorded:
            incident = self._record_news()
            readings.events.extend(self._ledger.take_events(i))
            if readings.status[i] >= IN_ORDER and incident:
                readings.status[i] = incident.id

    def _record_news(self) -> Incident | None:
        """Do what the last row left to Python. Return the anomaly or drift that it belongs to."""
        core = self._guard
        ledger = self._ledger
        keys = self._features.keys
        if core.n_rows >= core.review_row:
            self._review()
        before = self._open_finding()
        parts = (self._outages, core.liveness) if core.has_spell_news else (ledger,)
        with self._all_or_nothing(*parts):
            if core.has_spell_news:
                self._outages.review(core, keys, core.age >= core.warm_up and not core.is_fitting)
                self._outages.end_silence(core)
            _findings.record(ledger, core, keys)
            ledger.n_recorded = core.n_news
        after = self._note_open_finding()
        return before if before and before.kind == "anomaly" else after or before

    def _review(self) -> None:
        core = self._guard
        values = core.history.latest(core.n_rows)
        _cycles.mark_spoiled(core, values)
        if self.period is not None and (plan := _cycles.search(core, values, self._is_auto)):
            with self._all_or_nothing(core.baseline, core.evidence.shape, core.adjusted):
                _cycles.adopt(core, values, plan)
        core.review_row = _cycles.next_review(core)
        self._warn_of_unknown_names()

    def _warn_of_unknown_names(self) -> None:
        """A sensor may still come, so a name that none has had in a whole warm-up is no error."""
        named = self._signs | self._tolerances
        unknown = [name for name in named if name not in self._features.position]
        if unknown and self._guard.age >= self._guard.warm_up:
            warnings.warn(
                f"direction or tolerance names {unknown}, but the monitor's sensors are "
                f"{list(self._features.keys)}",
                stacklevel=2,
            )

    def _finish_interrupted(self) -> None:
        if self._guard.n_news != self._ledger.n_recorded:
            self._record_news()
        self._note_open_finding()

    def _open_finding(self) -> Incident | None:
        return self._ledger.of_kind("anomaly") or self._ledger.of_kind("drift")

    def _note_open_finding(self) -> Incident | None:
        incident = self._open_finding()
        self._guard.incident_id = incident.id if incident else 0
        return incident

    def _describe_open(self) -> None:
        for incident in self._ledger.running.values():
            if incident.kind in ("anomaly", "drift"):
                _findings.describe(incident, self._guard, self._features.keys)

    def _step(self, seconds: float, offset: float, tasks: int) -> None:
        self._entries.step(self._guard, self._model, seconds, offset, tasks)

    def _read(self, x: Row) -> dict[Hashable, float] | None:
        """Make the sensors `x` the current row, and return those that are unknown."""
        self._follow_detector()
        return self._features.read(x, self._guard.row)

    def _adopt_context(self, context: Context) -> None:
        if context.groups is not self._context.groups:
            with self._all_or_nothing(self._guard.baseline.conditions, arrays=False):
                self._guard.baseline.conditions.make_room(len(context.groups))
        self._context = context

    def _update_admitting(
        self,
        given: dict[Hashable, float],
        context: Context,
        seconds: float,
        offset: float,
        time_kind: str | None,
    ) -> None:
        """Update with a row that may bring new features, which it is judged without, or times."""
        with self._all_or_nothing():
            self._ledger.time_kind = time_kind
            self._adopt_context(context)
            unknown = self._features.read(given, self._guard.row)
            self._step(seconds, offset, JUDGE)
            score = self._guard.score
            if unknown and not self._guard.is_frozen:
                self.detector._admit_features(given)
                self._settle_detector()
                self._features.read(given, self._guard.row)
                self._step(seconds, offset, JUDGE)
            self._step(seconds, offset, COMMIT)
            self._guard.score = score

    def _sensor_names(self) -> tuple[Hashable, ...]:
        return self.detector._features.keys

    def _name_infinity(self, x: Row) -> Exception:
        return self.detector._name_infinity(x)

    def _keep_sensors(self, kept: list[int]) -> None:
        with self._all_or_nothing():
            self.detector._keep_features(np.array(kept))
            self.detector._features = Features(self._features.keys[j] for j in kept)
            self._settle_detector()

    def _settle_detector(self) -> None:
        if self.detector.n_points:
            self.detector._call.forget(self._model, NONE)  # solves again if it must
        self._take_features()

    def _follow_detector(self) -> None:
        if self.detector._features is not self._features:
            with self._all_or_nothing():
                self._take_features()

    def _take_features(self) -> None:
        """Take on the detector's features: some old ones, in their order, and then new ones."""
        features = self.detector._features
        old = self._features.position
        kept = np.array([old[key] for key in features.keys if key in old], np.int64)
        self._guard.follow(kept, len(features.keys))
        self._features = features
        self._spread_limits()
        if len(kept) < len(old):
            self._outages.forget(self._guard, features.keys)

    def _spread_limits(self) -> None:
        """Give compiled code each feature's direction and tolerance."""
        evidence = self._guard.evidence
        for array, given in (
            (evidence.direction, self._signs),
            (evidence.tolerance, self._tolerances),
        ):
            values = np.zeros(len(array))
            for name, value in given.items():
                if name in self._features.position:
                    values[self._features.position[name]] = value
            array[:] = values

    def _undone_on_error(self) -> contextlib.AbstractContextManager[None]:
        return self._all_or_nothing() if self._can_fail else _NO_UNDO

    def _export_state(self) -> State:
        self._follow_detector()
        self._describe_open()
        return {
            "core": self._guard.export(),
            "context": {"held": self._context.held, "groups": dict(self._context.groups)},
            "ledger": self._ledger.export(),
            "outages": self._outages.export(),
        }

    def _import_state(self, state: State) -> None:
        self._follow_detector()
        self._guard.restore(state["core"])
        self._context = Context(self.context, **state["context"])
        self._ledger.restore(state["ledger"])
        self._outages.restore(state["outages"])
