"""The review of the latest rows: look for cycles, and set a monitor to follow them."""

import math
from typing import NamedTuple

import numpy as np

from onlinesvdd._core.alarms import shapes
from onlinesvdd._core.alarms.guard import Guard
from onlinesvdd._core.alarms.history import COARSE, MOST_ROWS
from onlinesvdd._core.alarms.learner import WARM_UP_SHARE
from onlinesvdd._core.channels.clock import DAY
from onlinesvdd._core.channels.periods import Cycle, find_cycles
from onlinesvdd._core.channels.tuning import SHAPE_STRENGTH

FIRST_REVIEW = 250
LONGEST_WAIT = 4096  # rows from one search to the next; at first the wait doubles
SPOILED_ROWS = 1500
SPOILED_SHARE = 1e-3  # of its spread; a channel that has moved less in so many rows is misjudged
STEADY_CYCLES = 16
PHASE_SLACK = 0.08  # of a machine's cycle, which no clock keeps in step
SAME_SHAPE = 0.25  # a period within this share of the last needs no new waveforms
SAME_PHASE = 0.002  # and one within this share needs no new season
SAME_CYCLE = 0.02  # channels whose periods differ by less have the same cycle
NEAR_CLOCK = 0.1  # a period this near to a day or a week is that


class Plan(NamedTuple):
    """What a search calls for."""

    shapes: list[Cycle]
    period: float  # for the short season; 0 to leave it
    members: list[int]  # the channels that may newly follow that season
    slipped: list[int]  # and those that no longer may


def next_review(guard: Guard) -> int:
    return guard.n_rows + min(max(guard.n_rows - guard.history.first, FIRST_REVIEW), LONGEST_WAIT)


def mark_spoiled(guard: Guard, values: np.ndarray) -> None:
    """Flag the channels whose spread came from junk, which running means take ages to forget."""
    values = values[:, -SPOILED_ROWS:]
    if values.shape[1] == SPOILED_ROWS and not guard.is_frozen:
        ranges = np.fmax.reduce(values, axis=1) - np.fmin.reduce(values, axis=1)
        baseline = guard.baseline
        spreads = baseline.usual_spread[: guard.n_features]
        for j in np.flatnonzero((ranges > 0) & (ranges < SPOILED_SHARE * spreads)).tolist():
            # A machine that is off for the weekend has a wide spread for good reason.
            is_off = baseline.levels.has_wider_mode(j, int(baseline.level[j]), WARM_UP_SHARE)
            guard.is_spoiled[j] = not is_off


def search(guard: Guard, values: np.ndarray, finds_period: bool) -> Plan | None:
    """Return what should change, if anything. Nothing does yet."""
    if guard.is_frozen or values.shape[1] < FIRST_REVIEW // 2:
        return None
    cycles = find_cycles(values)
    clear = [cycle for cycle in cycles if cycle.strength > SHAPE_STRENGTH]
    shape = guard.evidence.shape
    room = shapes.MOST_CHANNELS - len(shape.channels)
    new = [cycle for cycle in clear if not shape.length[cycle.channel]][:room]
    # What an incident does to a cycle is no reason to take it as the new one.
    is_calm = not guard.episode.is_open
    new += [cycle for cycle in clear if is_calm and _has_changed(cycle, shape.period)]
    period, members = _choose_season(guard, cycles) if finds_period else (0.0, [])
    has_slipped = guard.baseline.short.has_slipped
    loose = [it.channel for it in cycles if not it.is_locked and finds_period]
    slipped = [j for j in loose if not has_slipped[j]]
    return Plan(new, period, members, slipped) if new or members or slipped else None


def _choose_season(guard: Guard, cycles: list[Cycle]) -> tuple[float, list[int]]:
    coarse = guard.history.latest_coarse(guard.n_rows)
    season = guard.baseline.short
    if coarse.shape[1] * COARSE > 2 * len(guard.history.notes):
        slow = [cycle._replace(period=COARSE * cycle.period) for cycle in find_cycles(coarse)]
        cycles = cycles + [cycle for cycle in slow if cycle.period > len(guard.history.notes) / 4]
    locked = [it for it in cycles if it.is_locked and not _is_of_the_clock(guard, it.period)]
    locked = [it for it in locked if not season.has_slipped[it.channel]]
    # A few cycles cannot show that a pace is steady. Until more have, the shape view is enough.
    n_seen = guard.n_rows - guard.history.first
    locked = [it for it in locked if n_seen >= min(STEADY_CYCLES * it.period, MOST_ROWS)]
    # Levels explain a machine that steps through its modes, and need no phase.
    n_levels = guard.baseline.levels.n_used
    steps = any(n_levels[it.channel] > 1 for it in locked)
    # After a history, the stream may go on at any phase of a machine's cycle.
    locked = [it for it in locked if not guard.is_fitting or it.period > shapes.LONGEST_CYCLE]
    if steps or not locked:
        return 0.0, []
    period = locked[0].period
    stays = (
        season.is_active[: guard.n_features].any() or abs(season.period / period - 1) < SAME_PHASE
    )
    period = season.period if stays else period
    members = [it.channel for it in locked if abs(it.period / period - 1) < SAME_CYCLE]
    return (0.0, [j for j in members if season.is_barred[j]]) if stays else (period, members)


def adopt(guard: Guard, values: np.ndarray, plan: Plan) -> None:
    for j, period, *_ in plan.shapes:
        guard.evidence.shape.take_on(
            guard.history, j, period, values[j], guard.n_rows - values.shape[1]
        )
    season = guard.baseline.short
    has_slipped = season.has_slipped.copy()
    has_slipped[plan.slipped] = True
    if plan.period:
        season.begin(plan.period, True)
        season.is_barred[:] = True
        if plan.period <= shapes.LONGEST_CYCLE:
            season.slack = math.ceil(PHASE_SLACK * season.n_slots)
    season.is_barred[plan.members] = False
    season.has_slipped[:] = has_slipped
    season.is_barred[has_slipped] = True
    for j in plan.slipped:
        guard.drop_short_cycle(j)


def _has_changed(cycle: Cycle, periods: np.ndarray) -> bool:
    """Whether a watched channel has another period, and not just a multiple of the same."""
    if not periods[cycle.channel]:
        return False
    shorter, longer = sorted((cycle.period, periods[cycle.channel]))
    ratio = longer / shorter
    return ratio > 1 + SAME_SHAPE and abs(ratio / round(ratio) - 1) > SAME_SHAPE / 4


def _is_of_the_clock(guard: Guard, period: float) -> bool:
    """Whether the daily season already follows a cycle of so many rows."""
    days = period * guard.clock.interval / DAY
    return days > 1 - NEAR_CLOCK and days < 7 * (1 + NEAR_CLOCK)
