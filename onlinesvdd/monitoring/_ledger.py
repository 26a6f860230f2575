"""Turn the compiled episode into `Incident`s."""

import collections
import dataclasses
import datetime as dt
import math
from collections.abc import Hashable, Sequence
from operator import itemgetter

from onlinesvdd._core.alarms.episode import OPENED, RECOVERED, Episode
from onlinesvdd._storable import State
from onlinesvdd._stream import clock
from onlinesvdd.monitoring.incident import Incident, Moment

INCIDENTS_KEPT = 100


class Ledger:
    """The open incident and the latest past ones."""

    def __init__(self, episode: Episode) -> None:
        self.episode = episode
        self.incidents: collections.deque[Incident] = collections.deque(maxlen=INCIDENTS_KEPT)
        self.time_kind: str | None = None

    def record(self, event: int, keys: Sequence[Hashable]) -> Incident:
        """Bring the newest incident up to date after `event`, and return it."""
        episode = self.episode
        if event == OPENED:
            start = self._moment(episode.start_row, episode.start_time)
            self.incidents.append(Incident(episode.n_incidents, start, None, 0.0, {}, None))
        incident, amounts = self.incidents[-1], episode.causes[: len(keys)].tolist()
        total = sum(amounts) or 1.0
        ranked = sorted(zip(keys, amounts, strict=True), key=itemgetter(1), reverse=True)
        incident.causes = {key: amount / total for key, amount in ranked}
        incident.peak = episode.peak
        if not episode.is_open:
            incident.end = self._moment(episode.last_row, episode.last_time)
            incident.ended_by = "recovered" if event == RECOVERED else "accepted"
        return incident

    def _moment(self, row: int, seconds: float) -> Moment:
        return row if math.isnan(seconds) else clock.from_seconds(seconds, self.time_kind)

    def export(self) -> State:
        incidents = [dataclasses.asdict(incident) for incident in self.incidents]
        for fields in incidents:
            for name in ("start", "end"):
                if isinstance(fields[name], dt.datetime):
                    fields[name] = clock.to_seconds(fields[name])[0]
        return {"time_kind": self.time_kind, "incidents": incidents}

    def restore(self, state: State) -> None:
        self.time_kind = state["time_kind"]
        for fields in state["incidents"]:
            seconds = {k: fields[k] for k in ("start", "end") if type(fields[k]) is float}
            times = {k: clock.from_seconds(value, self.time_kind) for k, value in seconds.items()}
            self.incidents.append(Incident(**fields | times))
