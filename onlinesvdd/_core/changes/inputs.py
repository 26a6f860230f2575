"""Turn readings into what is tested: a counter's rise, and a daily cycle's remainder."""

import math
from typing import Any

import numpy as np

from onlinesvdd._core.channels.baseline import Baseline
from onlinesvdd._core.channels.clock import DAY, Clock
from onlinesvdd._core.channels.gauges import Gauges
from onlinesvdd._core.channels.part import Part
from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.packs import packs
from onlinesvdd._core.compiler.struct import Flags, Indices, Matrix, Vector, call_python, struct

# A set point that was raised a few times looks like a slow counter, and its steps are changes.
LEAST_RISES = 4
# With fewer rows a day, a cycle averages out of the windows, and a step would soon pass for one.
LEAST_ROWS_A_DAY = 10  # No usual interval lies near this limit.
COUNTS = 1  # the bits of a feature's form
IS_CYCLIC = 2


@struct
class Inputs(Part):
    """No level is taken out, because one that follows the data would hide the changes."""

    BY_FEATURE = {
        **dict.fromkeys(("recent", "readings", "values"), math.nan),
        **dict.fromkeys(("form", "has_switched", "suspect_rows"), 0),
    }
    TRANSIENT = (
        *("baseline", "ring_size", "readings", "values"),
        *("has_switched", "suspect_rows", "no_context"),
    )

    clock: Clock
    gauges: Gauges
    has_baseline: bool  # It is made when the rows' times first call for it.
    baseline: Baseline
    form: Indices

    ring_size: int
    n_rows: int
    recent: Matrix  # a ring of values with their cycles left in, to describe a change

    readings: Vector  # these three are for the current row
    values: Vector
    has_switched: Flags  # the feature's form has changed, so its past is of no more use
    suspect_rows: Vector  # these two are arguments for the baseline
    no_context: Vector

    def __init__(self, ring_size: int, cycle: tuple[float, bool, int]) -> None:
        super().__init__()
        self.clock = Clock()
        self.gauges = Gauges()
        self.cycle = cycle
        self.ring_size = ring_size

    def make_baseline(self, _: int = 0) -> None:
        self.baseline = Baseline(0)
        self.baseline.follow(np.arange(0), self.n_features)
        self.baseline.long.begin(*self.cycle)
        self.has_baseline = True

    def export(self) -> dict[str, Any]:
        baseline = self.baseline.export() if self.has_baseline else None
        return super().export() | {"baseline": baseline}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        if self.has_baseline:
            self.make_baseline()
            self.baseline.restore(state["baseline"])

    def make_room(self, n_rows: int) -> None:
        self.widen("recent", min(2 * n_rows + 8, self.ring_size))

    @jit
    def adjust(self, row: Vector, time: float, offset: float, n_warned: int) -> None:
        """Learn the readings in `row`, and overwrite them. `time` is NaN when unknown.

        No cycle comes into or goes out of use during a warning, as that would swallow the change.
        """
        slot = self.n_rows % self.ring_size
        if slot >= self.recent.shape[1]:
            call_python(self, "make_room", slot)
        clock = self.clock
        gauges = self.gauges
        has_hours = time == time and 0 < clock.interval * LEAST_ROWS_A_DAY <= DAY
        if has_hours and not self.has_baseline:
            call_python(self, "make_baseline", 0)
        baseline = self.baseline
        clock.read(time)
        pace = clock.step / clock.interval if clock.step > 0 < clock.interval else 1.0
        for j in range(self.n_features):
            self.readings[j] = row[j]
        gauges.read(self.readings, math.nan if clock.is_in_doubt else pace)
        for j in range(self.n_features):
            self.suspect_rows[j] = n_warned
            self.values[j] = value = gauges.value[j]
            counts = gauges.is_counter[j] and gauges.n_rises[j] + (value > 0) >= LEAST_RISES
            is_cyclic = has_hours and counts == gauges.is_counter[j] and baseline.is_cyclic(j)
            form = COUNTS * counts + IS_CYCLIC * is_cyclic
            self.has_switched[j] = form != self.form[j]
            self.form[j] = form
            self.recent[j, slot] = row[j] = value if counts else row[j]
        for pack in packs(self.n_features):
            for j in pack[gauges.keep(pack, self.readings[pack], True) & self.has_baseline]:
                self.values[j] = math.nan
                baseline.restart_cycles(j, False)
                baseline.levels.forget(j)
        if has_hours:
            self.remove_cycles(row, clock.now + offset)
        clock.keep(time)
        self.n_rows += 1

    @jit
    def remove_cycles(self, row: Vector, local_time: float) -> None:
        baseline = self.baseline
        interval = self.clock.interval
        resolution = self.gauges.resolution
        baseline.expect(self.values, resolution, self.no_context, self.n_rows, local_time, interval)
        if not self.clock.is_in_doubt:
            baseline.record(self.n_rows, local_time, interval, self.suspect_rows)
        for j in range(self.n_features):
            if self.is_cyclic(j):
                row[j] = baseline.adjusted[j]
        # The cycles need the levels only for their spread.
        for pack in packs(self.n_features):
            has_switched = baseline.has_switched(pack)
            for j in pack[has_switched]:
                baseline.levels.forget(j)
            baseline.learn_level(pack[~has_switched], baseline.adjusted[pack], False)

    @jit
    def is_cyclic(self, j: int) -> bool:
        return self.form[j] & IS_CYCLIC != 0

    @jit
    def find_level_anew(self, j: int) -> None:
        """After a change, move a feature's cycle at once: following slowly would make a ramp."""
        self.baseline.restart_cycles(j, True)
        self.baseline.levels.forget(j)
