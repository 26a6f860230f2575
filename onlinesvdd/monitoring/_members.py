"""How a fleet drives each kind of model."""

import contextlib
from typing import TYPE_CHECKING, Any

import numpy as np

from onlinesvdd._stream.clock import Times
from onlinesvdd._stream.features import Row
from onlinesvdd._stream.table import Table
from onlinesvdd.models.detector import Detector
from onlinesvdd.models.windowed import Time
from onlinesvdd.monitoring.change import ChangeDetector, Scan
from onlinesvdd.monitoring.incident import Readings
from onlinesvdd.monitoring.monitor import Monitor

if TYPE_CHECKING:
    import pandas as pd


class Detectors:
    """`scan` returns a tuple of arrays, with one entry a row, and last a list of events."""

    def update(self, model: Any, x: Row, t: Time | None) -> Any:
        score = model.score_one(x, t=t)
        model.learn_one(x, t=t)
        return score

    def check(self, model: Any, table: Table, times: Times | None) -> None:
        """Raise if `scan` would, changing nothing."""
        model._read_table(table, learning=True)
        model._many_seconds(times, len(table.values), learning=True)

    def undone_on_error(self, model: Any) -> contextlib.AbstractContextManager[None]:
        return model._undone_on_error()

    def scan(self, model: Any, table: Table, times: Times | None) -> tuple[Any, ...]:
        return model.score_learn_many(table, t=times), []

    def event_rows(self, result: Any) -> list[int]:
        """Return the row, in its block, of each event in `result`."""
        return []

    def join(self, arrays: list[np.ndarray], events: list[Any], rows: list[int]) -> Any:
        """Return the result for a whole block, whose events fell on `rows`."""
        return arrays[0]

    def to_frame(self, result: Any, index: "pd.Index | None") -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame({"score": result}, index=index)


class Monitors(Detectors):
    def update(self, model: Any, x: Row, t: Time | None) -> Any:
        return model.update(x, t)

    def check(self, model: Any, table: Table, times: Times | None) -> None:
        model._check_block(table, times)

    def scan(self, model: Any, table: Table, times: Times | None) -> tuple[Any, ...]:
        return model.scan(table, times)

    def event_rows(self, result: Any) -> list[int]:
        return [event.row for event in result.events]

    def join(self, arrays: list[np.ndarray], events: list[Any], rows: list[int]) -> Any:
        moved = [event._replace(row=row) for event, row in zip(events, rows, strict=True)]
        return Readings._make([*arrays, moved])

    def to_frame(self, result: Any, index: "pd.Index | None") -> "pd.DataFrame":
        return result.to_frame(index)


class ChangeDetectors(Monitors):
    def update(self, model: Any, x: Row, t: Time | None) -> Any:
        model.update(x, t)
        return model.last_change if model.drift_detected else None

    def check(self, model: Any, table: Table, times: Times | None) -> None:
        Detectors.check(self, model._stream, table, times)

    def undone_on_error(self, model: Any) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def event_rows(self, result: Any) -> list[int]:
        return np.flatnonzero(result.drift).tolist()

    def join(self, arrays: list[np.ndarray], events: list[Any], rows: list[int]) -> Any:
        return Scan._make([*arrays, events])

    def to_frame(self, result: Any, index: "pd.Index | None") -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(dict(zip(result._fields[:-1], result, strict=False)), index=index)


def members_like(model: Any) -> Detectors:
    for cls, members in (
        (Monitor, Monitors),
        (ChangeDetector, ChangeDetectors),
        (Detector, Detectors),
    ):
        if isinstance(model, cls):
            return members()
    raise TypeError(f"model must be a Monitor, a ChangeDetector or a detector, not {model!r}")
