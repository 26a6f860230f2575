"""The library's Monitor and ChangeDetector, as one run drives them."""

from collections.abc import Hashable, Iterable
from itertools import repeat
from typing import Any

import numpy as np
import polars as pl

import onlinesvdd
from onlinesvdd.cli.findings import Finding

STATES = ["warming_up", "normal", "incident", "warning", "change"]
WARMING_UP, NORMAL, INCIDENT, WARNING, CHANGE = range(len(STATES))
Settings = dict[str, Any]


class Judge:
    """Turns blocks of rows into readings (score, threshold, alarm, state) and findings."""

    noun: str

    def __init__(self, model: Any, counts: dict[str | None, int]) -> None:
        self.model = model
        self.counts = counts  # of findings by key, where the model does not number them

    @staticmethod
    def build(given: Settings) -> tuple[Any, Settings]:
        """Return a new model, and the settings with its defaults filled in."""
        raise NotImplementedError

    def update(
        self, rows: pl.DataFrame, times: np.ndarray, keys: pl.Series | None
    ) -> tuple[pl.DataFrame, list[Finding]]:
        raise NotImplementedError

    def still_open(self) -> list[Finding]:
        """Return the findings that have not ended, as they now stand."""
        return []

    def _scan(
        self, rows: pl.DataFrame, times: np.ndarray, keys: pl.Series | None
    ) -> tuple[Any, Iterable[str | None]]:
        """Return the model's scan of the rows, and the key of each event in it."""
        if keys is None:
            return self.model.scan(rows, times), repeat(None)
        scan = self.model.scan(rows, keys, times)
        return scan.result, scan.event_keys


class IncidentJudge(Judge):
    noun = "incident"

    @staticmethod
    def build(given: Settings) -> tuple[Any, Settings]:
        shape = onlinesvdd.SVDD if given["model"] == "svdd" else onlinesvdd.Ellipsoid
        detector = shape(**_given(window_size=given["window"]))
        monitor = onlinesvdd.Monitor(detector, **_given(alarm_rate=given["alarm_rate"]))
        if limit := given["accept_after"]:
            monitor.accept_after = None if limit == "never" else limit
        return monitor, {
            "model": given["model"],
            "window": detector.window_size,
            "alarm_rate": monitor.alarm_rate,
            "accept_after": monitor.accept_after or "never",
        }

    def update(
        self, rows: pl.DataFrame, times: np.ndarray, keys: pl.Series | None
    ) -> tuple[pl.DataFrame, list[Finding]]:
        scan, event_keys = self._scan(rows, times, keys)
        readings = _readings(scan.score, scan.threshold, scan.alarm, np.sign(scan.status) + 1)
        ids = pl.Series("incident", scan.status).set(pl.Series(scan.status <= 0), None)
        events = zip(scan.events, event_keys, strict=False)
        return readings.hstack([ids]), [_finding(e.kind, key, e.incident) for e, key in events]

    def still_open(self) -> list[Finding]:
        keyed = isinstance(self.model, onlinesvdd.Fleet)
        monitors = {key: self.model[key] for key in self.model} if keyed else {None: self.model}
        return [_finding("opened", key, m.incident) for key, m in monitors.items() if m.incident]


class ChangeJudge(Judge):
    noun = "change"

    @staticmethod
    def build(given: Settings) -> tuple[Any, Settings]:
        arguments = _given(window_size=given["window"], run_length=given["run_length"])
        detector = onlinesvdd.ChangeDetector(**arguments)
        return detector, {"window": detector.window_size, "run_length": detector.run_length}

    def update(
        self, rows: pl.DataFrame, times: np.ndarray, keys: pl.Series | None
    ) -> tuple[pl.DataFrame, list[Finding]]:
        scan, event_keys = self._scan(rows, times, keys)
        states = np.select(
            [scan.drift, scan.warning, scan.ready], [CHANGE, WARNING, NORMAL], WARMING_UP
        )
        findings = []
        for it, key in zip(scan.changes, event_keys, strict=False):
            self.counts[key] = self.counts.get(key, 0) + 1
            found = Finding(
                "change",
                key,
                self.counts[key],
                it.change_time,
                it.detected_time,
                it.index,
                _named(it.causes),
                details={"change_point": it.change_point, "threshold": it.threshold},
            )
            findings.append(found)
        return _readings(scan.index, scan.threshold, scan.drift, states), findings


JUDGES: dict[str, type[Judge]] = {"monitor": IncidentJudge, "changes": ChangeJudge}


def _given(**arguments: Any) -> Settings:
    return {name: value for name, value in arguments.items() if value is not None}


def _finding(event: str, key: str | None, it: Any) -> Finding:
    return Finding(event, key, it.id, it.start, it.end, it.peak, _named(it.causes), it.ended_by)


def _named(causes: dict[Hashable, float]) -> dict[str, float]:
    return {str(name): share for name, share in causes.items()}


def _readings(
    score: np.ndarray, threshold: np.ndarray, alarm: np.ndarray, states: np.ndarray
) -> pl.DataFrame:
    state = pl.Series(STATES, dtype=pl.Enum(STATES)).gather(states)
    return pl.DataFrame({"score": score, "threshold": threshold, "alarm": alarm, "state": state})
