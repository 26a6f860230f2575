"""Detect changes in the joint distribution of a stream."""

import dataclasses
import datetime as dt
import math
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
from river import base

from onlinesvdd._core.change import DRIFT, WARNING, ChangeTest, history_size
from onlinesvdd._core.contrasts import KINDS
from onlinesvdd._core.innovations import FILTER_FIELDS
from onlinesvdd._storable import State, Storable
from onlinesvdd._stream import checks, clock
from onlinesvdd._stream.features import Row
from onlinesvdd.models.windowed import Time, WindowedModel, make_window
from onlinesvdd.monitoring.diagnosis import diagnose

LEAST_WINDOW, MOST_WINDOW = 10, 5000  # the Gram matrix takes 32 * window_size^2 bytes
WARNINGS_PER_ALARM = 10
_PROGRESS = ("is_testing", "n_rows", "index", "status", "n_warned", "null_mean", "null_variance")


@dataclasses.dataclass(frozen=True)
class Change:
    """One change. Rows count from 0 over the detector's life; times are None without `t`."""

    change_point: int  # the first row after the change, as estimated
    detected_at: int
    index: float
    threshold: float
    causes: dict[Hashable, float]  # shares that sum to 1, largest first
    change_time: Time | None
    detected_time: Time | None


class Scan(NamedTuple):
    """What a block of rows gave: four arrays with an entry for each row, and the changes."""

    index: np.ndarray  # type: ignore[assignment]
    threshold: np.ndarray
    warning: np.ndarray
    drift: np.ndarray
    changes: list[Change]


def threshold_for(run_length: float, window_size: int) -> float:
    """Return the index that is crossed once in `run_length` rows when nothing changes.

    A row is above a level L with chance e^-L, but such rows come in runs. The share of them
    that start a run is that of a Gaussian moving sum, with Siegmund's correction for whole rows.
    """
    level = math.log(run_length)
    for _ in range(8):
        slope = min(3 * (level + 2) / window_size, 3.0)
        level = max(math.log(run_length * slope) - 0.583 * math.sqrt(2 * slope), 1.0)
    return level


class _Stream(WindowedModel):
    """The rows since the last change, read under the detectors' rules."""

    _core: ChangeTest

    def __init__(self, size: int, run_length: float, missing: str) -> None:
        threshold = threshold_for(run_length, size)
        warning_level = max(threshold - math.log(WARNINGS_PER_ALARM), threshold / 2)
        window = make_window(history_size(size), None, missing)
        super().__init__(ChangeTest(window, size, threshold, warning_level))
        self._is_timed = True  # times are kept for the report; a row's tag says if it has one
        self._core.diagnose = self._record_change
        self.last_change: Change | None = None
        self.changes_in_block: list[Change] | None = None

    def _no_time(self, learning: bool) -> float:
        return 0.0

    def _record_change(self) -> int:
        core = self._core
        split, shares = diagnose(core)
        n_after, slots = 2 * core.size - split, self._window.slots()
        causes = zip(self._features.keys, shares.tolist(), strict=True)
        self.last_change = Change(
            change_point=core.n_rows - n_after,
            detected_at=core.n_rows - 1,
            index=core.index,
            threshold=core.threshold,
            causes=dict(sorted(causes, key=lambda pair: -pair[1])),
            change_time=self._time_of(slots[-n_after]),
            detected_time=self._time_of(slots[-1]),
        )
        if self.changes_in_block is not None:
            self.changes_in_block.append(self.last_change)
        return split

    def _time_of(self, slot: int) -> Time | None:
        if not self._window.tags[slot]:
            return None
        return _as_time(float(self._window.times[slot]), self._time_kind)

    def scan(self, X: Any, t: Any) -> Scan:
        core, table = self._core, self._read_table(X, learning=True)
        n_rows, changes = len(table.values), list[Change]()
        if t is not None:  # a change inside the block needs the kind of time
            self._time_kind = self._many_seconds(t, n_rows, learning=True)[1]
        index, status = np.zeros(n_rows), np.zeros(n_rows, np.int64)
        core.indexes, core.statuses, core.block_start = index, status, core.n_rows
        self.changes_in_block = changes
        try:
            self._learn_table(table, None, t, float(t is not None))
        finally:
            core.indexes, core.statuses = np.zeros(0), np.zeros(0, np.int64)
            self.changes_in_block = None
        thresholds = np.full(n_rows, core.threshold)
        return Scan(index, thresholds, status == WARNING, status == DRIFT, changes)

    def _export_solution(self, slots: np.ndarray) -> State:
        core, d = self._core, self._window.n_features
        ring = core.pair.slots()
        return {
            **{name: getattr(core, name) for name in _PROGRESS},
            **{name: getattr(core.filters, name)[:d].copy() for name in FILTER_FIELDS},
            "kernel_gamma": core.kernel.gamma,
            "innovations": core.pair.points[:d, ring],
            "older_dual": core.pair.older.weights[ring],
            "newer_dual": core.pair.newer.weights[ring],
            "partner": core.contrasts.partner[:d].copy(),
            "correlation": core.contrasts.correlation[:d].copy(),
            "trust": core.contrasts.trust[: KINDS * d].copy(),
            "watched": core.contrasts.watched[: KINDS * d].copy(),
            "last_change": self.last_change and self._export_change(self.last_change),
        }

    def _import_solution(self, solution: State) -> None:
        core, d, count = self._core, self._window.n_features, 2 * self._core.size
        for name in _PROGRESS:
            setattr(core, name, solution[name])
        for name in FILTER_FIELDS:
            getattr(core.filters, name)[:d] = solution[name]
        core.kernel.gamma = solution["kernel_gamma"]
        core.pair.points[:d, :count] = solution["innovations"]
        core.pair.older.weights[:count] = solution["older_dual"]
        core.pair.newer.weights[:count] = solution["newer_dual"]
        for name in ("partner", "correlation"):
            getattr(core.contrasts, name)[:d] = solution[name]
        for name in ("trust", "watched"):
            getattr(core.contrasts, name)[: KINDS * d] = solution[name]
        if fields := solution["last_change"]:
            times = {name: _as_time(fields[name], self._time_kind) for name in _TIMES}
            self.last_change = Change(**fields | times)

    def _export_change(self, change: Change) -> State:
        fields = dict(vars(change))
        for name in _TIMES:
            fields[name] = None if fields[name] is None else clock.to_seconds(fields[name])[0]
        return fields


_TIMES = ("change_time", "detected_time")


def _as_time(seconds: float | None, kind: str | None) -> Time | None:
    if seconds is None or kind in (None, clock.SECONDS):
        return seconds
    zone = dt.UTC if kind == clock.AWARE else None
    return dt.datetime(1970, 1, 1, tzinfo=zone) + dt.timedelta(seconds=seconds)


class ChangeDetector(Storable, base.DriftAndWarningDetector, base.Estimator):
    """Detect a change in the level, spread or joint shape of a stream, with two sliding SVDDs.

    Each change is reported once. The detector then starts anew from the change point, and is
    `ready` again two windows after it.

    Parameters
    ----------
    window_size
        The rows in each of the two windows. Longer ones see smaller changes, later.
    run_length
        The wanted mean number of rows between false alarms.
    missing
        What an absent key, None or NaN stands for: the feature's last value ("hold") or "zero".

    Examples
    --------
    >>> rows = np.random.default_rng(0).normal(size=(1000, 3))
    >>> rows[600:, 1] += 3
    >>> detector = ChangeDetector()
    >>> detector.update_many(rows)
    [600]
    >>> next(iter(detector.causes))
    1
    """

    def __init__(
        self, window_size: int = 100, run_length: float = 10_000, missing: str = "hold"
    ) -> None:
        self.window_size, self.run_length, self.missing = window_size, run_length, missing
        self._stream = _Stream(
            checks.check_integer("window_size", window_size, LEAST_WINDOW, MOST_WINDOW),
            checks.check_number("run_length", run_length, 1, 1e100),
            missing,
        )
        self._core = self._stream._core

    def update(self, x: Row | float | None, t: Time | None = None) -> None:
        """Take the next row: a dict, or a number or bool, which is the feature 0.

        `t` only dates the changes. Bad input raises, and leaves the detector as it was.
        """
        row = x if type(x) is dict or isinstance(x, Mapping) else {0: x}
        self._stream._learn(row, 1.0, t, 0.0 if t is None else 1.0)

    def update_many(self, X: Any, t: Any = None) -> list[int]:
        """Take the rows of a DataFrame, array or series in order, and return the change points."""
        return [change.change_point for change in self.scan(X, t).changes]

    def scan(self, X: Any, t: Any = None) -> Scan:
        """Like `update_many`, but return each row's index and flags, and each whole `Change`."""
        if not hasattr(X, "columns") and np.ndim(X) == 1:
            X = (X if isinstance(X, np.ndarray) else np.array(X, dtype=object))[:, None]
        return self._stream.scan(X, t)

    @property
    def drift_detected(self) -> bool:
        """Whether the last row confirmed a change."""
        return self._core.status == DRIFT

    @property
    def warning_detected(self) -> bool:
        """Whether a change is suspected. It is on before each drift, and off on the drift's row."""
        return self._core.status == WARNING

    @property
    def index(self) -> float:
        """The evidence of a change: about -ln of the chance of windows that differ this much."""
        return self._core.index

    @property
    def threshold(self) -> float:
        """The `index` above which a change is reported."""
        return self._core.threshold

    @property
    def angle_index(self) -> float:
        """The kernel change index of Desobry, Davy and Doncarli; 0.0 until `ready`."""
        return self._core.pair.angle_index() if self.ready else 0.0

    @property
    def ready(self) -> bool:
        """Whether both windows are full, so that a change can be seen."""
        return self._core.is_testing

    @property
    def n_rows(self) -> int:
        """The number of rows taken so far."""
        return self._core.n_rows

    @property
    def last_change(self) -> Change | None:
        """All that is known of the last change, or None before the first."""
        return self._stream.last_change

    @property
    def change_point(self) -> int | None:
        """The estimated first row, from 0, after the last change."""
        return self.last_change.change_point if self.last_change else None

    @property
    def causes(self) -> dict[Hashable, float]:
        """Each feature's share of the last change, largest first. Empty before the first."""
        return dict(self.last_change.causes) if self.last_change else {}

    def _export_state(self) -> State:
        return self._stream._export_state()

    def _import_state(self, state: State) -> None:
        self._stream._import_state(state)
