"""Turn a copy of a monitor to another machine's stream."""

import math

import numpy as np

from onlinesvdd._core.alarms.guard import Guard
from onlinesvdd._core.alarms.scale import Scale
from onlinesvdd._core.compiler.checkpoint import structs_of
from onlinesvdd.monitoring import _fitting
from onlinesvdd.monitoring._context import Context
from onlinesvdd.monitoring._guarded import GuardedDetector
from onlinesvdd.monitoring._ledger import Ledger
from onlinesvdd.monitoring._outages import Outages


def begin_stream(monitor: GuardedDetector) -> None:
    """Keep what was learned, and forget the incidents, the row numbers and the clock."""
    core = monitor._guard
    _fitting.break_off(monitor)  # A warm-up that is not over goes on.
    core.liveness.is_silent = False
    core.incident_id = 0
    _drop_evidence(core)
    _center_drift(core)
    ledger = Ledger()
    ledger.n_fitted = core.n_rows
    ledger.n_recorded = core.n_news
    ledger.time_kind = monitor._ledger.time_kind  # The daily cycle was learned in this kind.
    outages = Outages(ledger)
    outages.past = monitor._outages.past
    monitor._ledger = ledger
    monitor._outages = outages
    monitor._context = Context.begin(monitor.context)._replace(groups=monitor._context.groups)


def _drop_evidence(core: Guard) -> None:
    """Forget what the last rows were suspected of, and never learn those that still wait."""
    core.episode.is_running = core.episode.is_open = core.episode.is_stirring = False
    core.episode.cusum = 0.0
    for suspicion in (core.suspicion, core.joint_suspicion):
        suspicion.follow(np.empty(0, np.int64), suspicion.n_features)
    core.n_released = core.n_rows
    evidence = core.evidence
    evidence.echo = evidence.faint_echo = 0.0
    core.baseline.aftermath[:] = 0.0
    evidence.held[:] = evidence.held_urgency[:] = 0.0
    for view in (evidence.shift, evidence.record):
        view.previous[:] = math.nan
    for part in structs_of(evidence):
        if isinstance(part, Scale):
            part.last[:] = part.center


def _center_drift(core: Guard) -> None:
    """Start from the fitted history, however far the last machine had moved from it."""
    drift = core.drift
    drift.is_open = False
    drift.smoothed[:] = drift.mean
    drift.power[:] = 0.0
    drift.start_row = core.n_rows
    drift.start_time = math.nan
