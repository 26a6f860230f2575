"""Open a monitor of stored format version 1, by going through the rows that it kept."""

import math
from typing import NamedTuple

import numpy as np

from onlinesvdd._storable import State
from onlinesvdd._stream.table import Table
from onlinesvdd.monitoring import _cycles, _fitting
from onlinesvdd.monitoring._guarded import Block, GuardedDetector
from onlinesvdd.monitoring._ledger import Ledger
from onlinesvdd.monitoring._outages import Outages
from onlinesvdd.monitoring.incident import Readings

# Two columns of version 1's notes of a recent row.
TIME = 6
TRUST = 9
SUSPECT = 1  # A row was learned if its trust was higher.
_EPISODE = ("is_open", "peak", "start_row", "start_time", "last_row", "last_time", "duration")


class Rows(NamedTuple):
    values: np.ndarray
    times: np.ndarray


def from_version_1(monitor: GuardedDetector, state: State) -> None:
    """Learn again from the normal rows that version 1 kept, and take over its incidents.

    Those rows, up to 4,500, are all that its evidence was fitted to. The detector keeps its window.
    """
    old = state["guard"]
    core = monitor._guard
    is_timed = monitor._is_timed
    monitor._follow_detector()
    learned, pending, suspect = _split(old, is_timed)
    n_kept = len(learned.values) + len(pending.values) + len(suspect.values)
    core.n_rows = core.n_released = core.history.first = old["n_rows"] - n_kept
    core.review_row = _cycles.next_review(core)
    _learn(monitor, learned, pending)
    _judge(monitor, suspect)
    core.is_frozen = old["is_frozen"]
    core.age = old["age"]
    core.clock.time = old["clock"] if is_timed else math.nan
    _take_episode(monitor, old["episode"])
    _take_incidents(monitor, state)


def _split(old: State, is_timed: bool) -> tuple[Rows, Rows, Rows]:
    """Return the rows that were learned, those that were still to be, and the running episode's."""
    notes = old["notes"]
    recent = old["recent"].T
    episode = old["episode"]
    # Without `max_age` the old clock may have counted rows, so its times are left out.
    times = notes[:, TIME] if is_timed else np.full(len(notes), math.nan)
    numbers = np.arange(old["n_rows"] - len(notes), old["n_rows"])
    is_suspect = (numbers >= episode["start_row"]) & episode["is_stirring"]
    is_trusted = notes[:, TRUST] > SUSPECT
    is_pending = is_trusted & (numbers >= old["n_released"]) & ~is_suspect
    # An episode's first rows may have been learned before it proved to be lasting.
    n_early = np.count_nonzero(is_trusted & (numbers < old["n_released"]) & is_suspect)
    history = old["evidence"]["profile"]["history"].T
    history = history[: max(len(history) - n_early, 0)]
    return (
        Rows(history, np.full(len(history), math.nan)),
        Rows(recent[is_pending], times[is_pending]),
        Rows(recent[is_suspect], times[is_suspect]),
    )


def _learn(monitor: GuardedDetector, learned: Rows, pending: Rows) -> None:
    core = monitor._guard
    # Abnormal rows were cut out, so a cycle's shape can be learned but not its phase.
    monitor._is_auto = False
    core.is_fitting = True
    core.detector_stride = 0  # The detector has had these rows.
    _run(monitor, learned)
    core.detector_stride = 1
    _run(monitor, pending)
    core.is_fitting = False
    monitor._is_auto = True
    for scale in core.evidence.scales().values():
        scale.fitted_peak[:] = 0.0  # Nobody vouched for these rows, so their peaks fade.
    _fitting.resume(monitor)


def _judge(monitor: GuardedDetector, suspect: Rows) -> None:
    """Show the views a fault in progress, and keep its rows for the day that it is accepted."""
    monitor._guard.is_frozen = True
    _run(monitor, suspect)
    _fitting.resume(monitor)


def _run(monitor: GuardedDetector, rows: Rows) -> None:
    n_rows = len(rows.values)
    table = Table(monitor._features.keys, np.ascontiguousarray(rows.values))
    block = Block(table, [], np.empty((n_rows, 0)), rows.times, np.zeros(n_rows), None)
    monitor._run_block(block, Readings.empty(n_rows))


def _take_episode(monitor: GuardedDetector, old: State) -> None:
    episode = monitor._guard.episode
    for name in _EPISODE:
        setattr(episode, name, old[name])
    episode.is_running |= episode.is_open
    episode.calm_rows = 0
    # Version 1 says which channels are to blame, and today's views say in what way.
    blame = episode.blame.T[: episode.n_features]
    blame += 1e-9
    blame *= (old["causes"] / blame.sum(axis=1))[:, None]


def _take_incidents(monitor: GuardedDetector, state: State) -> None:
    """Put the stored incidents in place of whatever going through the rows has opened."""
    # Version 1 did not note when an incident opened, so its start stands in.
    added = {"kind": "anomaly", "deviations": {}}
    monitor._ledger = Ledger()
    monitor._outages = Outages(monitor._ledger)
    monitor._ledger.restore(
        {
            "count": state["guard"]["episode"]["n_incidents"],
            "n_fitted": 0,
            "n_recorded": monitor._guard.n_news,
            "time_kind": state["time_kind"],
            "incidents": [it | added | {"opened": it["start"]} for it in state["incidents"]],
        }
    )
    monitor._note_open_finding()
