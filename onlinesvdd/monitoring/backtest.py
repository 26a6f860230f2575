"""Replay history through a copy of a monitor, and match its pages to the known failures."""

import copy
import dataclasses
import datetime as dt
import itertools
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from onlinesvdd._stream import clock
from onlinesvdd.monitoring.fleet import Fleet
from onlinesvdd.monitoring.incident import Event, Incident, Moment
from onlinesvdd.monitoring.monitor import Monitor

# People place the edges of a failure only roughly, so a page this many rows from one catches it.
MARGIN_ROWS = 10
# The other kinds are outages. They tell of the feed, not the machine, and are counted apart.
PAGING_KINDS = ("anomaly", "drift")
WEEK_SECONDS = 7 * 86_400
MISSED = -1
WARMING_UP = -1  # in `Readings.status`


class Matches(NamedTuple):
    """Pages set against failures, all as row numbers."""

    spans: np.ndarray  # the first and the last row of each failure
    first_pages: np.ndarray  # for each failure, the first page that catches it, or MISSED
    false_pages: np.ndarray

    @property
    def caught(self) -> int:
        return int(np.count_nonzero(self.first_pages != MISSED))

    @property
    def delays(self) -> np.ndarray:
        return (self.first_pages - self.spans[:, 0])[self.first_pages != MISSED]


@dataclasses.dataclass(frozen=True)
class Failure:
    """A known failure, and when it was `paged`, or None if it was missed."""

    key: Hashable
    start: Moment
    end: Moment
    paged: Moment | None
    in_warm_up: bool  # it was over before the monitor judged any row
    in_incident: bool  # an incident was already open at its start


@dataclasses.dataclass(frozen=True)
class Backtest:
    """What a monitor would have done.

    Attributes
    ----------
    failures
        Each failure within the rows, with its `key`, `start`, `end` and the time it was `paged`.
    false_pages, outages
        The key and the `Incident`, as it stood on opening, of each false page and each outage.
    outside
        How many of the given failures lie before the first row or after the last.
    weeks
        The time that was judged, or None for rows without times.
    """

    failures: list[Failure]
    false_pages: list[tuple[Hashable, Incident]]
    outages: list[tuple[Hashable, Incident]]
    outside: int
    weeks: float | None

    @property
    def caught(self) -> int:
        """The number of failures that were paged."""
        return len(self.delays)

    @property
    def missed(self) -> int:
        """The number of failures that were not."""
        return len(self.failures) - self.caught

    @property
    def false_incidents(self) -> int:
        """The number of pages near no failure."""
        return len(self.false_pages)

    @property
    def false_per_week(self) -> float | None:
        """False pages a week, over all keys together."""
        return self.false_incidents / self.weeks if self.weeks else None

    @property
    def delays(self) -> list[Any]:
        """From the start of each caught failure to its page: rows, seconds or `timedelta`s, as
        `t` is absent, numbers or dates. A page just before the start gives a negative delay.
        """
        failures: list[Any] = self.failures
        return [it.paged - it.start for it in failures if it.paged is not None]


def backtest(
    monitor: Monitor | Fleet, X: Any, failures: Any, t: Any = None, *, keys: Any = None
) -> Backtest:
    """Run a copy of `monitor` over `X`, and count what it would have caught and missed.

    A page is the row that opens an incident, outages aside. One within 10 rows of a failure
    catches it, and any other is false.

    Parameters
    ----------
    monitor
        A `Monitor`, or a `Fleet` of them. It is left as it was.
    X, t
        The rows and their times, as for `Monitor.update_many`.
    failures
        A mask with an entry for each row, or `(start, end)` pairs, both ends included: times, or
        row numbers of `X` if there is no `t`. For a fleet, `(start, end, key)` is one key's
        failure, and a pair is every key's.
    keys
        For a fleet, the key of each row.

    Raises
    ------
    ValueError
        If the failures do not fit the rows. The message names the cause.

    Examples
    --------
    >>> rows = np.random.default_rng(0).normal(size=(1500, 3))
    >>> rows[1000:1100, 2] += 8
    >>> result = backtest(Monitor(), rows, [(600, 650), (1000, 1099)])
    >>> result.caught, result.missed, result.false_incidents
    (1, 1, 0)
    """
    if not isinstance(monitor.model if isinstance(monitor, Fleet) else monitor, Monitor):
        raise TypeError(f"backtest takes a Monitor or a Fleet of them, not {monitor!r}")
    if isinstance(monitor, Fleet) == (keys is None):
        raise ValueError("pass keys= with a Fleet, and only with one")
    times = None if t is None else clock.many_to_seconds(t, len(X))
    timeline = times or clock.Times(np.arange(len(X)), None)
    rows_of = rows_by_key(keys, len(X))
    spans_of, outside = locate(failures, timeline, rows_of)
    if isinstance(monitor, Fleet):
        readings, event_keys, _ = copy.deepcopy(monitor).scan(X, keys, times)
    else:
        readings = copy.deepcopy(monitor).scan(X, times)
        event_keys = [None] * len(readings.events)
    events_of: dict[Hashable, list[Event]] = {key: [] for key in rows_of}
    outages = []
    for key, event in zip(event_keys, readings.events, strict=True):
        if _is_page(event):
            events_of[key].append(event)
        elif event.kind == "opened":
            outages.append((key, event.incident))
    judged = readings.status != WARMING_UP
    weeks = None if times is None else _weeks(times.seconds, judged, rows_of.values())
    result = Backtest([], [], outages, outside, weeks)
    for key, rows in rows_of.items():
        pages = np.searchsorted(rows, page_rows(events_of[key]))
        matches = _match_spans(pages, spans_of[key])
        for (first, last), page in zip(matches.spans, matches.first_pages, strict=True):
            start, end = (_moment(timeline, rows[row]) for row in (first, last))
            paged = None if page == MISSED else _moment(timeline, rows[page])
            in_warm_up = not judged[rows[: last + 1]].any()
            in_incident = bool(readings.status[rows[first]] > 0)
            result.failures.append(Failure(key, start, end, paged, in_warm_up, in_incident))
        for event, is_false in zip(
            events_of[key], np.isin(pages, matches.false_pages), strict=True
        ):
            if is_false:
                result.false_pages.append((key, event.incident))
    return result


def page_rows(events: Iterable[Event]) -> np.ndarray:
    """Return the rows at which a scan's events would have paged."""
    return np.array([event.row for event in events if _is_page(event)], np.int64)


def match_pages(pages: Any, failed: Any, warm_up: int = 0) -> Matches:
    """Match the rows `pages` to the runs of true in the mask `failed`.

    Pages in the first `warm_up` rows, and failures that start there, do not count. A later page
    that is near such a failure is not false.
    """
    pages = np.sort(np.asarray(pages, np.int64))
    spans, first_pages, false_pages = _match_spans(pages[pages >= warm_up], _runs(failed))
    counted = spans[:, 0] >= warm_up
    return Matches(spans[counted], first_pages[counted], false_pages)


def rows_by_key(keys: Any, n_rows: int) -> dict[Any, np.ndarray]:
    """Return the numbers of each key's rows. With no keys, all are under None."""
    if keys is None:
        return {None: np.arange(n_rows)}
    if len(keys) != n_rows:
        raise ValueError(f"there are {len(keys)} keys for {n_rows} rows")
    numbers: dict[Hashable, int] = {}
    plain = keys if isinstance(keys, list | tuple) else np.asarray(keys).tolist()
    codes = np.array([numbers.setdefault(key, len(numbers)) for key in plain], np.int64)
    order = np.argsort(codes.astype(np.min_scalar_type(len(numbers))), kind="stable")
    edges = itertools.pairwise([0, *np.bincount(codes).cumsum().tolist()])
    return {key: order[first:stop] for key, (first, stop) in zip(numbers, edges, strict=True)}


def locate(
    failures: Any, timeline: clock.Times, rows_of: dict[Any, np.ndarray]
) -> tuple[dict[Hashable, np.ndarray], int]:
    """Return each key's failures as spans of its own rows, and how many lie outside the rows."""
    n_rows = len(timeline.seconds)
    if hasattr(failures, "columns"):  # iterating over a frame would give its columns
        failures = failures.to_numpy()
    if not hasattr(failures, "__len__"):
        failures = list(failures)
    if len(failures) and np.ndim(np.asarray(next(iter(failures)), dtype=object)) == 0:
        mask = _checked_mask(failures, n_rows)
        return {key: _runs(mask[rows]) for key, rows in rows_of.items()}, 0
    spans: dict[Hashable, set[tuple[int, int]]] = {key: set() for key in rows_of}
    outside = 0
    for failure in failures:
        start, end, owners = _checked_period(failure, timeline.kind, rows_of)
        found = {key: _span(timeline.seconds[rows_of[key]], start, end) for key in owners}
        outside += not any(found.values())
        for key, span in found.items():
            if span:
                spans[key].add(span)
    if n_rows and outside == len(failures) > 0:
        first, last = (_moment(timeline, row) for row in (0, n_rows - 1))
        raise ValueError(f"none of the periods lies within the rows, from {first} to {last}")
    return {
        key: np.array(sorted(it), np.int64).reshape(-1, 2) for key, it in spans.items()
    }, outside


def _is_page(event: Event) -> bool:
    return event.kind == "opened" and event.incident.kind in PAGING_KINDS


def _match_spans(pages: np.ndarray, spans: np.ndarray) -> Matches:
    firsts = np.searchsorted(pages, spans[:, 0] - MARGIN_ROWS)
    stops = np.searchsorted(pages, spans[:, 1] + MARGIN_ROWS, side="right")
    is_false = np.ones(len(pages), bool)
    for first, stop in zip(firsts, stops, strict=True):
        is_false[first:stop] = False
    first_pages = np.where(firsts < stops, np.append(pages, MISSED)[firsts], MISSED)
    return Matches(spans, first_pages, pages[is_false])


def _runs(mask: Any) -> np.ndarray:
    """Return the first and the last row of each run of true."""
    edges = np.flatnonzero(np.diff(np.asarray(mask, bool), prepend=False, append=False))
    return edges.reshape(-1, 2) - [0, 1]


def _checked_mask(failures: Any, n_rows: int) -> np.ndarray:
    mask = np.asarray(failures)
    if len(mask) != n_rows:
        raise ValueError(
            f"failures must be a mask of all {n_rows} rows, or a list of (start, end) pairs, "
            f"not {len(mask)} single values"
        )
    for value in set(mask.tolist()):
        if not isinstance(value, int | float) or value not in (0, 1):
            raise ValueError(f"a mask of failures holds only true and false, not {value!r}")
    return mask.astype(bool)


def _checked_period(
    failure: Sequence[Any], kind: str | None, rows_of: dict[Any, np.ndarray]
) -> tuple[float, float, Iterable[Hashable]]:
    """Return the start and the end of a failure in seconds or rows, and the keys that had it."""
    if len(failure) not in (2, 3):
        raise ValueError(f"a failure is (start, end) or (start, end, key), not {failure!r}")
    edges = []
    for edge in failure[:2]:
        seconds, its_kind = clock.to_seconds(edge)
        if its_kind != (kind or clock.SECONDS):
            times = f"t is {kind}" if kind else "there is no t, so it must be a row number"
            raise ValueError(f"the time {edge} is {its_kind}, but {times}")
        edges.append(seconds)
    start, end = edges
    if end < start:
        raise ValueError(f"the period from {failure[0]} to {failure[1]} ends before it starts")
    if len(failure) == 3 and failure[2] not in rows_of:
        raise ValueError(f"a period has the key {failure[2]!r}, which no row has")
    return start, end, [failure[2]] if len(failure) == 3 else rows_of


def _span(seconds: np.ndarray, start: float, end: float) -> tuple[int, int] | None:
    """Return the first and the last row of a period. One between two rows gets the later row."""
    inside = np.flatnonzero((seconds >= start) & (seconds <= end))
    if len(inside):
        return int(inside[0]), int(inside[-1])
    after = np.flatnonzero((seconds[:-1] < start) & (seconds[1:] > end)) + 1
    return (int(after[0]), int(after[0])) if len(after) else None


def _moment(timeline: clock.Times, row: int) -> int | float | dt.datetime:
    return clock.from_seconds(timeline.seconds[row].item(), timeline.kind)


def _weeks(seconds: np.ndarray, judged: np.ndarray, groups: Iterable[np.ndarray]) -> float:
    """Measure from first rows to last rows, so that a wild time between them does not count."""
    edges = [seconds[rows[judged[rows]][[0, -1]]] for rows in groups if judged[rows].any()]
    return float(np.ptp(edges)) / WEEK_SECONDS if edges else 0.0
