"""The library's Monitor and ChangeDetector, as a run drives them."""

import datetime as dt
from collections.abc import Hashable, Iterable, Mapping
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from onlinesvdd import Fleet
from onlinesvdd._stream import clock
from onlinesvdd.cli.batch import Batch
from onlinesvdd.cli.console import InputError
from onlinesvdd.cli.findings import Finding
from onlinesvdd.cli.paging.silence import Lateness
from onlinesvdd.cli.state.checkpoint import Checkpoint
from onlinesvdd.monitoring import incident

STATES = [*incident.STATES, "warning", "change"]
WARMING_UP, NORMAL, WARNING, CHANGE = map(
    STATES.index, ("warming_up", "normal", "warning", "change")
)
_STATE_NAMES = pl.Series(STATES, dtype=pl.Enum(STATES))


class Verdict(NamedTuple):
    readings: pl.DataFrame  # score, threshold, alarm, state, and for a monitor the incident
    findings: list[Finding]
    expected: np.ndarray | None = None  # rows by sensors
    spread: np.ndarray | None = None


class Judge:
    """Translates between a run, whose names and keys are text, and a model, whose may not be."""

    noun: str

    def __init__(self, state: Checkpoint) -> None:
        self.state = state
        keys = state.model if isinstance(state.model, Fleet) else ()
        self._own_keys: dict[str | None, Hashable] = {
            str(key): key for key in keys if not isinstance(key, str)
        }

    def update(self, batch: Batch, bands: bool = False) -> Verdict:
        raise NotImplementedError

    def still_open(self) -> list[Finding]:
        """Return the findings that have not ended, as they now stand."""
        return []

    def own_key(self, key: str | None) -> Hashable:
        return self._own_keys.get(key, key)

    def arguments(self, batch: Batch) -> tuple[Any, Any, clock.Times | None]:
        """Return the rows, the keys and the times, as the model takes them."""
        state = self.state
        columns: dict[Hashable, Any] = {
            state.features.get(name, name): values for name, values in batch.sensors.items()
        }
        columns |= {it: batch.kept[str(it)] for it in getattr(state.template, "context", ())}
        rows: Any
        if all(isinstance(name, str) for name in columns):
            rows = pl.DataFrame(columns)
        else:
            import pandas as pd

            rows = pd.DataFrame({name: np.asarray(values) for name, values in columns.items()})
        keys: Any = batch.keys
        if self._own_keys:
            keys = [self.own_key(key) for key in keys]
        if batch.times is None:
            return rows, keys, None
        return rows, keys, clock.Times(batch.times, state.time_kind, batch.offsets)

    def count_rows(self, batch: Batch) -> None:
        """Note which of the input's rows each model has just taken, where there are no times."""
        model = self.state.model
        if batch.times is None:
            for key, rows in batch.rows_of.items():
                n_rows = model.n_rows if key is None else model.n_rows_of(self.own_key(key))
                self.state.row_numbers.add(key, n_rows, batch.numbers[rows])

    def _scan(self, batch: Batch, **options: bool) -> tuple[Any, Iterable[str | None]]:
        """Return the model's scan of the rows, and the key of each event in it."""
        rows, keys, times = self.arguments(batch)
        try:
            if keys is None:
                result = self.state.model.scan(rows, times, **options)
                event_keys = repeat(None)
            else:
                result, event_keys, _ = self.state.model.scan(rows, keys, times, **options)
        except ValueError as error:
            raise InputError(f"Lines {batch.lines[0]} to {batch.lines[-1]}: {error}") from error
        self.count_rows(batch)
        return result, map(key_text, event_keys)

    def _on_axis(self, key: str | None, moment: Any) -> Any:
        if isinstance(moment, dt.datetime):
            return clock.to_seconds(moment)[0]
        return self.state.row_numbers.in_input(key, moment) if isinstance(moment, int) else moment

    def _by_sensor(self, values: Mapping[Hashable, Any]) -> dict[str, Any]:
        names = {feature: name for name, feature in self.state.features.items()}
        return {names.get(feature, str(feature)): value for feature, value in values.items()}


class IncidentJudge(Judge):
    noun = "incident"

    def __init__(self, state: Checkpoint) -> None:
        super().__init__(state)
        self._run_start = dt.datetime.now().astimezone()

    def update(self, batch: Batch, bands: bool = False) -> Verdict:
        scan, event_keys = self._scan(batch, **({"bands": True} if bands else {}))
        readings = _readings(scan.score, scan.threshold, scan.alarm, scan.state_codes)
        ids = pl.Series("incident", scan.status).set(pl.Series(scan.status <= 0), None)
        events = zip(scan.events, event_keys, strict=False)
        findings = [self._finding(event.kind, key, event.incident) for event, key in events]
        sensors = slice(len(batch.sensors))  # the context comes after them
        limits = (scan.expected[:, sensors], scan.spread[:, sensors]) if bands else ()
        return Verdict(readings.hstack([ids]), findings, *limits)

    def still_open(self) -> list[Finding]:
        return [
            self._finding("opened", key_text(key), it)
            for key, monitor in self.state.members.items()
            for it in monitor.open_incidents
        ]

    def check_silence(self, late: list[Lateness], feed_start: float) -> list[Finding]:
        """Open a "silent" incident for each of the late keys that is overdue."""
        monitors = self.state.members if late else {}
        findings = []
        for key, waited, feed_time in late:
            monitor = monitors.get(self.own_key(key))
            if monitor is None or not monitor.ready:
                continue
            if monitor.last_time is not None:
                moments = [max(feed_time, monitor.last_time + waited)]
            else:  # It has only been trained, and counts from the first time that it is given.
                since = self._end_of_history(key)
                moments = [since, since + max(waited, feed_time - feed_start, 0)]
            for now in moments:
                events = monitor.check_silence(clock.from_seconds(now, self.state.time_kind))
                findings += [self._finding(event.kind, key, event.incident) for event in events]
        return findings

    def _end_of_history(self, key: str | None) -> float:
        """Return the time of a key's last trained row, or for a model from Python, of the run."""
        if (last_time := self.state.seen.last_time(key)) is not None:
            return last_time
        if not self.state.known_clock.dated:
            return 0.0
        is_aware = self.state.time_kind == clock.AWARE
        start = self._run_start if is_aware else self._run_start.replace(tzinfo=None)
        return clock.to_seconds(start)[0]

    def _finding(self, event: str, key: str | None, it: Any) -> Finding:
        return Finding(
            event,
            key,
            it.id,
            self._on_axis(key, it.start),
            self._on_axis(key, it.end),
            it.peak,
            self._by_sensor(it.causes),
            it.ended_by,
            kind=it.kind,
            opened=self._on_axis(key, it.opened),
            deviations=self._by_sensor(it.deviations),
        )


class ChangeJudge(Judge):
    noun = "change"

    def update(self, batch: Batch, bands: bool = False) -> Verdict:
        scan, event_keys = self._scan(batch)
        states = np.select(
            [scan.drift, scan.warning, scan.ready], [CHANGE, WARNING, NORMAL], WARMING_UP
        )
        changes = zip(scan.changes, event_keys, strict=False)
        findings = [self._finding(key, change, batch.times is not None) for change, key in changes]
        return Verdict(_readings(scan.index, scan.threshold, scan.drift, states), findings)

    def _finding(self, key: str | None, it: Any, timed: bool) -> Finding:
        counts = self.state.counts
        counts[key] = counts.get(key, 0) + 1
        detected = self._on_axis(key, it.detected_time if timed else it.detected_at)
        return Finding(
            "change",
            key,
            counts[key],
            self._on_axis(key, it.change_time if timed else it.change_point),
            detected,
            it.index,
            self._by_sensor(it.causes),
            details={"change_point": it.change_point, "threshold": it.threshold},
            kind="change",
            opened=detected,
            deviations=self._by_sensor(getattr(it, "deviations", {})),
        )


JUDGES: dict[str, type[Judge]] = {"monitor": IncidentJudge, "changes": ChangeJudge}


def key_text(key: Hashable) -> str | None:
    return None if key is None else str(key)


def _readings(
    score: np.ndarray, threshold: np.ndarray, alarm: np.ndarray, states: np.ndarray
) -> pl.DataFrame:
    state = _STATE_NAMES.gather(states)
    return pl.DataFrame({"score": score, "threshold": threshold, "alarm": alarm, "state": state})
