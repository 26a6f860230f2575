"""Learn known-good history: the usual step, with every row trusted."""

import math
from typing import Any

import numpy as np

from onlinesvdd._core.alarms.shapes import LONGEST_CYCLE
from onlinesvdd._stream.table import Table
from onlinesvdd.monitoring._guarded import Block, GuardedDetector
from onlinesvdd.monitoring.incident import Readings


def without(block: Block, exclude: Any) -> Block:
    """Return the block with the excluded rows left empty, so that cycles keep their phase."""
    values = block.table.values
    if exclude is not None:
        mask = np.asarray(exclude)
        if mask.shape != (len(values),) or mask.dtype != bool:
            raise ValueError(
                f"exclude must hold True or False for each of {len(values):,} rows, "
                f"not {mask.dtype} of shape {mask.shape}"
            )
        values = np.where(mask[:, None], math.nan, values)
    if np.isnan(values).all():
        raise ValueError("there is nothing to fit: no row that is left has a measured value")
    return block._replace(table=Table(block.table.columns, values))


def fit(monitor: GuardedDetector, block: Block) -> None:
    core = monitor._guard
    window = monitor._model.window
    n_rows = len(block.times)
    n_measured = int((~np.isnan(block.table.values)).any(axis=1).sum())
    core.drift.follow(np.empty(0, np.int64), core.n_features)
    core.clock.time = core.clock.doubted = math.nan  # the history may be older than the last row
    core.is_after_seam = core.is_fitting = True
    # The detector's window takes an even sample of the whole history.
    core.detector_stride = 1 if window.max_age < math.inf else math.ceil(n_measured / window.size)
    monitor._run_block(block, Readings.empty(n_rows))
    core.detector_stride = 1
    core.drift.is_armed = True
    core.is_fitting = False
    monitor._ledger.n_fitted += n_rows
    resume(monitor)


def resume(monitor: GuardedDetector) -> None:
    """End every warm-up, and judge the next row, whenever it comes."""
    core = monitor._guard
    core.age = max(core.age, core.warm_up)
    core.youth[:] = 0
    break_off(monitor)


def break_off(monitor: GuardedDetector) -> None:
    """Let the next row come at any time, at any phase, or from another machine."""
    core = monitor._guard
    core.clock.time = core.clock.doubted = math.nan
    core.is_after_seam = True
    monitor._awaited_since = math.nan
    monitor._outages.begun.clear()
    for spells in (core.liveness.missing, core.liveness.stuck, core.liveness.frozen):
        spells.length[:] = spells.is_long[:] = spells.allowed[:] = 0
    core.gauges.reading[:] = math.nan
    season = core.baseline.short
    if monitor._is_auto and 0 < season.period <= LONGEST_CYCLE:
        # A machine's cycle may start again at any phase. The shape view needs none.
        for j in range(core.n_features):
            core.drop_short_cycle(j)
