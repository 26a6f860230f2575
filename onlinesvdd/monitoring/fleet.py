"""One model for each machine, updated on every core."""

import contextlib
import itertools
import math
import os
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from onlinesvdd._storable import State, Storable
from onlinesvdd._stream import checks, clock
from onlinesvdd._stream.features import Row
from onlinesvdd._stream.table import Table, read_table
from onlinesvdd.models.windowed import Time
from onlinesvdd.monitoring._members import members_like
from onlinesvdd.monitoring.monitor import Monitor

if TYPE_CHECKING:
    import pandas as pd

MOST_KEYS = 10_000_000
LEAST_ROWS_FOR_THREADS = 8  # a key; with fewer, threads only queue for the GIL


class FleetScan(NamedTuple):
    """What a block of rows gave.

    Attributes
    ----------
    result
        What one model's `scan` returns (for a detector, its scores), in the input's order.
    event_keys, event_rows
        The key, and the row in the block, of each event or change in `result`.
    """

    result: Any
    event_keys: list[Hashable]
    event_rows: list[int]


class _Share(NamedTuple):
    """One key's rows of a block."""

    key: Hashable
    rows: np.ndarray
    table: Table
    times: clock.Times | None


class Fleet(Storable):
    """A clone of a monitor or detector for each key, made on first sight.

    `fleet[key]` is that key's model, and `len`, `in` and iteration work on the keys.

    Parameters
    ----------
    model
        A `Monitor`, a `ChangeDetector` or any detector. None is `Monitor()`. Only its parameters
        are used.
    max_keys
        A key past this many is refused, so that a wrong key column cannot fill the memory.
    n_threads
        The most threads that `update_many` uses. None is one for each core.

    Examples
    --------
    >>> fleet = Fleet(Monitor())
    >>> fleet.update("pump 1", {"flow": 31.9}).state
    'warming_up'
    >>> list(fleet)
    ['pump 1']
    """

    def __init__(
        self, model: Any = None, max_keys: int = 100_000, n_threads: int | None = None
    ) -> None:
        self.model = Monitor() if model is None else model
        self.max_keys = checks.check_integer("max_keys", max_keys, 1, MOST_KEYS)
        self.n_threads = n_threads
        if n_threads is not None:
            checks.check_integer("n_threads", n_threads, 1, 1024)
        self._members = members_like(self.model)
        self._models: dict[Hashable, Any] = {}
        self._last_seen: dict[Hashable, tuple[int, float]] = {}  # row number, seconds
        self._n_rows = 0
        self._time_kind: str | None = None

    def __len__(self) -> int:
        return len(self._models)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._models)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._models

    def __getitem__(self, key: Hashable) -> Any:
        return self._models[key]

    def update(self, key: Hashable, x: Row, t: Time | None = None) -> Any:
        """Update one key's model. Return a monitor's `Reading`, a detector's score, or a change
        detector's `Change` or None.
        """
        try:
            seconds, kind = (math.nan, None) if t is None else clock.to_seconds(t)
            kind = clock.check_same_kind(self._time_kind, kind)
            model = self._models.get(key)
            if model is None:
                self._check_new_keys([key])
                model = self.model.clone()
            result = self._members.update(model, x, t)
        except (TypeError, ValueError) as error:
            raise _naming(key, error) from error
        self._models[key], self._last_seen[key] = model, (self._n_rows, seconds)
        self._n_rows, self._time_kind = self._n_rows + 1, kind
        return result

    def update_many(self, frame: Any, key: Hashable, t: Hashable | None = None) -> "pd.DataFrame":
        """Update with each row of a pandas or Polars frame, and return the readings in its order.

        `key` and `t` name columns, and every other column is a feature. A bad row raises an error
        that names its key, and leaves every model as it was.
        """
        table = nw.from_native(frame, eager_only=True)
        named: list[Any] = [key] if t is None else [key, t]
        for name in named:
            if name not in table.columns:
                raise ValueError(f"the frame has no column {name!r}, only {table.columns}")
        keys, *times = (table.get_column(name).to_native() for name in named)
        result = self.scan(table.drop(named).to_native(), keys, *times).result
        return self._members.to_frame(result, frame.index if hasattr(frame, "iloc") else None)

    def scan(self, X: Any, keys: Any, t: Any = None) -> FleetScan:
        """Like `update_many`, but with the keys and times given apart from the features `X`, and
        returning arrays and every event.
        """
        shares, kind = self._split(X, keys, t)
        self._check_new_keys([share.key for share in shares if share.key not in self._models])
        members, blank = self._members, self.model.clone()
        for share in shares:
            try:
                members.check(self._models.get(share.key, blank), share.table, share.times)
            except (TypeError, ValueError) as error:
                raise _naming(share.key, error) from error
        with contextlib.ExitStack() as undo:  # only a callable kernel can still fail
            for share in shares:
                if share.key in self._models:
                    undo.enter_context(members.undone_on_error(self._models[share.key]))
            outcomes = _run_on_threads(self._scan_share, shares, self._threads_for(shares))
        for share, (model, _) in zip(shares, outcomes, strict=True):
            seconds = math.nan if share.times is None else float(share.times.seconds[-1])
            self._models[share.key] = model
            self._last_seen[share.key] = self._n_rows + int(share.rows[-1]), seconds
        self._n_rows += sum(len(share.rows) for share in shares)
        self._time_kind = kind
        if not shares:
            nothing = Table((), np.empty((0, 0))), clock.Times(np.empty(0), None)
            shares = [_Share(None, np.empty(0, int), *nothing)]
            outcomes = [(blank, members.scan(blank, *nothing))]
        return self._join(shares, outcomes)

    def evict(self, key: Hashable) -> Any:
        """Remove a key, and return its model."""
        del self._last_seen[key]
        return self._models.pop(key)

    def evict_idle(
        self, *, rows: int | None = None, since: Time | None = None
    ) -> dict[Hashable, Any]:
        """Remove and return the models that had none of the fleet's last `rows` rows, or whose
        last row came before the time `since`. Nothing is ever evicted unasked.
        """
        if (rows is None) == (since is None):
            raise ValueError("pass either rows= or since=")
        if rows is not None:
            first = self._n_rows - checks.check_integer("rows", rows, 0, 10**18)
            idle = [key for key, (row, _) in self._last_seen.items() if row < first]
        else:
            start, kind = clock.to_seconds(since)
            if self._models and self._time_kind is None:
                raise ValueError("the fleet was given no times: pass rows=")
            clock.check_same_kind(self._time_kind, kind)
            idle = [key for key, (_, seconds) in self._last_seen.items() if seconds < start]
        return {key: self.evict(key) for key in idle}

    def _check_new_keys(self, new: list[Any]) -> None:
        if any(key is None or key != key for key in new):
            raise ValueError("the key is missing")
        if len(self._models) + len(new) > self.max_keys:
            raise ValueError(
                f"the key {new[self.max_keys - len(self._models)]!r} is one more than max_keys="
                f"{self.max_keys:,}; raise that, or evict idle keys"
            )

    def _split(self, X: Any, keys: Any, t: Any) -> tuple[list[_Share], str | None]:
        """Check the whole block. Return each key's rows, and the kind of time then in use."""
        import pandas as pd

        codes, distinct = pd.factorize(
            pd.Series(keys) if isinstance(keys, list | tuple) else _plain(keys)
        )
        names = distinct.tolist()
        if (codes < 0).any():
            raise ValueError(f"the key is missing in row {codes.argmin()}")
        if len(codes) != len(X):
            raise ValueError(f"there are {len(codes)} keys for {len(X)} rows")
        try:
            table = read_table(X)
            times = None if t is None else clock.many_to_seconds(t, len(codes))
        except (TypeError, ValueError) as error:
            if hasattr(error, "row"):
                raise _naming(names[codes[error.row]], error) from error
            raise
        kind = clock.check_same_kind(self._time_kind, times and times.kind)
        order = np.argsort(codes.astype(np.min_scalar_type(len(names))), kind="stable")
        values = table.values.take(order, axis=0)
        edges = itertools.pairwise([0, *np.bincount(codes).cumsum().tolist()])
        return [
            _Share(
                name,
                order[a:b],
                Table(table.columns, values[a:b]),
                times and clock.Times(times.seconds[order[a:b]], times.kind),
            )
            for name, (a, b) in zip(names, edges, strict=True)
        ], kind

    def _threads_for(self, shares: list[_Share]) -> int:
        if sum(len(share.rows) for share in shares) < LEAST_ROWS_FOR_THREADS * len(shares):
            return 1
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return min(self.n_threads or cores or 1, len(shares))

    def _scan_share(self, share: _Share) -> tuple[Any, Any]:
        model = self._models[share.key] if share.key in self._models else self.model.clone()
        try:
            return model, self._members.scan(model, share.table, share.times)
        except (TypeError, ValueError) as error:
            raise _naming(share.key, error) from error

    def _join(self, shares: list[_Share], outcomes: list[tuple[Any, Any]]) -> FleetScan:
        order = np.concatenate([share.rows for share in shares])
        arrays = []
        for parts in zip(*(result[:-1] for _, result in outcomes), strict=True):
            arrays.append(np.empty(len(order), parts[0].dtype))
            arrays[-1][order] = np.concatenate(parts)
        found: list[tuple[Any, ...]] = [
            (int(share.rows[row]), share.key, event)
            for share, (_, result) in zip(shares, outcomes, strict=True)
            if result[-1]
            for row, event in zip(self._members.event_rows(result), result[-1], strict=True)
        ]
        found.sort(key=lambda item: item[0])
        rows, keys, events = ([item[k] for item in found] for k in range(3))
        return FleetScan(self._members.join(arrays, events, rows), keys, rows)

    def _export_state(self) -> State:
        return {
            "models": self._models,
            "last_seen": self._last_seen,
            "n_rows": self._n_rows,
            "time_kind": self._time_kind,
        }

    def _import_state(self, state: State) -> None:
        self._models, self._last_seen = dict(state["models"]), dict(state["last_seen"])
        self._n_rows, self._time_kind = state["n_rows"], state["time_kind"]


def _plain(column: Any) -> Any:
    """Return a column as pandas can factorise it."""
    return column if hasattr(column, "iloc") else np.asarray(column)


def _naming(key: Hashable, error: Exception) -> Exception:
    return (TypeError if isinstance(error, TypeError) else ValueError)(f"key {key!r}: {error}")


def _run_on_threads(
    work: Callable[[_Share], Any], shares: list[_Share], n_threads: int
) -> list[Any]:
    if n_threads <= 1:
        return [work(share) for share in shares]
    outcomes: list[Any] = [None] * len(shares)
    waiting = sorted(range(len(shares)), key=lambda i: len(shares[i].rows))  # longest pops first

    def drain() -> None:
        try:
            while True:
                try:
                    i = waiting.pop()
                except IndexError:
                    return
                outcomes[i] = work(shares[i])
        finally:
            waiting.clear()  # after an error or Ctrl-C, the other threads stop too

    with ThreadPoolExecutor(n_threads - 1) as pool:
        helpers = [pool.submit(drain) for _ in range(n_threads - 1)]
        drain()
    for helper in helpers:
        helper.result()
    return outcomes
