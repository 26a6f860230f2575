"""What a monitor reports."""

import dataclasses
import datetime as dt
from collections.abc import Hashable
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

Moment = int | float | dt.datetime
STATES = ("warming_up", "normal", "incident")


@dataclasses.dataclass
class Incident:
    """A stretch of abnormal rows. The monitor keeps this object up to date until it ends.

    Attributes
    ----------
    id
        Counts a monitor's incidents from 1.
    start, end
        The first and last abnormal row: times (in UTC, if they came with a zone), or row numbers
        from 0 when there are none. `end` is None while the incident is open.
    peak
        The highest score.
    causes
        Each feature's share of the evidence, largest first. The shares sum to 1.
    ended_by
        "recovered", "accepted" as the new normal, or None while open.
    """

    id: int
    start: Moment
    end: Moment | None
    peak: float
    causes: dict[Hashable, float]
    ended_by: Literal["recovered", "accepted"] | None


class Reading(NamedTuple):
    """A monitor's verdict on one row.

    Attributes
    ----------
    score
        The evidence against the row: about 1 for an ordinary one, and 0.0 if there is none yet.
    threshold
        The score that `alarm_rate` of normal rows exceed. It is infinite while warming up.
    alarm
        Whether the score is above the threshold.
    state
        "warming_up", "normal" or "incident".
    incident
        The incident, from the row that opens it to the row that ends it.
    """

    score: float
    threshold: float
    alarm: bool
    state: str
    incident: Incident | None


class Event(NamedTuple):
    """An incident as it stood when row `row` of a block "opened" or "ended" it."""

    kind: Literal["opened", "ended"]
    row: int
    incident: Incident


class Readings(NamedTuple):
    """A monitor's verdicts on a block, with an entry in each array for each row.

    `status` is -1 while warming up, 0 in the normal state, and otherwise the incident's id.
    """

    score: np.ndarray
    threshold: np.ndarray
    status: np.ndarray
    events: list[Event]

    @classmethod
    def empty(cls, n_rows: int) -> "Readings":
        return cls(np.empty(n_rows), np.empty(n_rows), np.empty(n_rows, np.int64), [])

    @property
    def alarm(self) -> np.ndarray:
        return self.score > self.threshold

    def to_frame(self, index: "pd.Index | None" = None) -> "pd.DataFrame":
        """Return the columns score, threshold, alarm, state and incident (its id, or NA)."""
        import pandas as pd

        columns = {
            "score": self.score,
            "threshold": self.threshold,
            "alarm": self.alarm,
            "state": pd.Categorical.from_codes(np.sign(self.status) + 1, STATES, validate=False),
            "incident": pd.arrays.IntegerArray(self.status, self.status <= 0),
        }
        return pd.DataFrame(columns, index=index)
