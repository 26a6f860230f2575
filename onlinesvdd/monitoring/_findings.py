"""Say what an anomaly or a drift is like: its causes, and how each has moved."""

from collections.abc import Hashable, Sequence
from typing import Any

from onlinesvdd._core.alarms.episode import OPENED, RECOVERED
from onlinesvdd._core.alarms.evidence import HIGH, HOWS, LOW, SHAPE
from onlinesvdd._core.alarms.guard import Guard
from onlinesvdd._core.channels.tuning import SERIOUS
from onlinesvdd.monitoring._ledger import Ledger
from onlinesvdd.monitoring.incident import Deviation, Incident

LEADING = 5  # causes that get a deviation, at most
LEAST_SHARE = 0.05  # and only with this much of the evidence
ONE_WAY = 0.95  # of the evidence on its level, if a cycle has simply moved


def record(ledger: Ledger, guard: Guard, keys: Sequence[Hashable]) -> None:
    """Open or end the anomaly and the drift, as the last row has decided."""
    now = ledger.moment(guard.n_rows - 1, guard.history_time(1))
    episode = guard.episode
    last = ledger.moment(episode.last_row, episode.last_time)
    for kind, event, part, end in (
        ("anomaly", guard.event, episode, last),
        ("drift", guard.drift_event, guard.drift, now),
    ):
        if event == OPENED:
            incident = ledger.open(kind, ledger.moment(part.start_row, part.start_time), now)
            describe(incident, guard, keys)
            ledger.announce("opened", incident.id)
        elif event and (running := ledger.of_kind(kind)):
            if kind == "anomaly":
                describe(running, guard, keys)
            ledger.close(running.id, end, "recovered" if event == RECOVERED else "accepted")


def describe(incident: Incident, guard: Guard, keys: Sequence[Hashable]) -> None:
    """Bring an anomaly or a drift up to date. Its dicts are replaced, since events share them."""
    is_drift = incident.kind == "drift"
    part = guard.drift if is_drift else guard.episode
    amounts = (part.blame if is_drift else part.blame.sum(axis=0))[: len(keys)].tolist()
    total = sum(amounts)
    order = sorted(range(len(keys)), key=amounts.__getitem__, reverse=True)
    causes = {keys[j]: amounts[j] / total if total > 0 else 1 / len(keys) for j in order}
    deviations: dict[Hashable, Deviation] = {}
    for rank, j in enumerate(order[:LEADING]):
        if rank == 0 or causes[keys[j]] >= LEAST_SHARE:
            deviation = _drift(guard, j) if is_drift else _anomaly(guard, j)
            deviations |= {keys[j]: deviation} if deviation else {}
    incident.causes = causes
    incident.deviations = deviations
    incident.peak = SERIOUS * part.peak if is_drift else part.peak


def _anomaly(guard: Guard, j: int) -> Deviation | None:
    episode = guard.episode
    pairs = zip(episode.blame[:, j].tolist(), episode.strongest[:, j].tolist(), strict=True)
    blame = [amount if strongest > 0 else 0.0 for amount, strongest in pairs]
    if not any(blame):
        return None
    how = blame.index(max(blame))
    level = HIGH if blame[HIGH] >= blame[LOW] else LOW
    is_misshapen = _is_misshapen(guard, j, blame, level)
    if blame[level] and (is_misshapen or how == SHAPE):
        how = level  # The shape view has no value to show.
    word: Any = HOWS[SHAPE if is_misshapen else how]
    return Deviation(float(episode.observed[how, j]), float(episode.expected[how, j]), word)


def _is_misshapen(guard: Guard, j: int, blame: list[float], level: int) -> bool:
    """Whether a cycle has gone wrong within its usual range, and has not just moved up or down."""
    episode = guard.episode
    shape = guard.evidence.shape
    if not shape.length[j] or (guard.is_daily(j) and blame.index(max(blame)) != SHAPE):
        return False
    if not blame[level]:
        return True
    is_one_way = blame[level] > ONE_WAY * (blame[LOW] + blame[HIGH])
    has_moved = is_one_way and episode.last_row - episode.start_row > 2 * shape.period[j]
    return shape.low[j] <= episode.observed[level, j] <= shape.high[j] and not has_moved


def _drift(guard: Guard, j: int) -> Deviation:
    observed = float(guard.drift.observed[j])
    expected = float(guard.drift.expected[j])
    return Deviation(observed, expected, "high" if observed > expected else "low")
