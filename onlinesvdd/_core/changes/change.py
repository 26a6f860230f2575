"""Weigh the evidence of a change between the two latest windows, and decide."""

import math
from collections.abc import Callable

import numpy as np

from onlinesvdd._core.changes.agreements import Agreements
from onlinesvdd._core.changes.ball_pair import BallPair
from onlinesvdd._core.changes.contrasts import KINDS, LEVEL, Contrasts, evidence
from onlinesvdd._core.changes.history import LEAST_ROWS, History
from onlinesvdd._core.changes.innovations import FILTER_FIELDS, Innovations
from onlinesvdd._core.changes.null_level import JointNull, kernel_null
from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.struct import Indices, Matrix, Vector, call_python, grown, struct
from onlinesvdd._core.sliding.model import Model
from onlinesvdd._core.sliding.window import Window
from onlinesvdd._core.solver.kernels import Kernel

WARMING_UP, QUIET, WARNING, DRIFT = range(4)
GAMMA = 2.0  # over the number of features in use
LEAST_UNIT = 1e-13  # of a feature's level or scale: less is rounding
WANDERING_MEMORY = 0.7


@struct
class ChangeTest(Model):
    """`window` holds the latest rows. All but the newer of the two windows are the reference, on
    which each review fits the filters and measures the null level.
    """

    full_size: int
    size: int  # of each of the two windows; less than full for a while after a change
    maturity: int  # rows after which a feature that changed no longer leans on its earlier fit
    threshold: float
    warning_level: float

    history: History
    filters: Innovations
    pair: BallPair
    contrasts: Contrasts
    agreements: Agreements
    null: JointNull

    is_testing: bool
    has_arrival: bool  # that is still to be judged
    index: float
    status: int
    n_warned: int  # rows on end

    indexes: Vector  # these two log a block of rows, from row `block_start` on
    statuses: Indices
    block_start: int

    point: Vector  # the rest is scratch
    presence: Vector
    work: Matrix

    def __init__(self, window: Window, size: int, threshold: float, warning_level: float) -> None:
        super().__init__(window, Kernel("rbf", 1.0, 1, 0.0), scales=True, tunes_gamma=False)
        self.full_size = self.size = size
        self.maturity = 4 * max(size, 100)
        self.threshold, self.warning_level = threshold, warning_level
        self.history, self.filters = History(window), Innovations()
        self.pair, self.null = BallPair(size, self.kernel), JointNull(size)
        self.contrasts, self.agreements = Contrasts(size), Agreements()
        self.on_change: Callable[[], None] = lambda: None  # it must call `start_anew`

    def resized(self) -> None:
        n_features, capacity = self.window.points.shape
        for part in (self.filters, self.pair, self.contrasts, self.agreements):
            part.reserve(n_features)
        self.history.reserve(n_features, capacity)
        self.contrasts.n_features = self.window.n_features
        self.point, self.presence = grown(self.point, n_features), grown(self.presence, n_features)
        self.work = grown(self.work, 2, self.history.series.shape[1])

    def fitted(self) -> dict[str, np.ndarray]:
        """Return views of what reviews have fitted, with one entry or row for each feature."""
        arrays = {name: getattr(self.filters, name) for name in FILTER_FIELDS}
        for name in ("trust", "earlier_inflation", "watched"):
            arrays[name] = getattr(self.contrasts, name).reshape(-1, KINDS)
        arrays["partner"] = self.contrasts.partner
        arrays["correlation"] = self.contrasts.correlation
        arrays["changed_at"] = self.history.changed_at
        return {name: array[: self.window.n_features] for name, array in arrays.items()}

    def add_features(self, first_values: np.ndarray) -> None:
        """A new feature is left out until a review finds enough of it."""
        known, review_in = self.window.n_features, self.review_in
        super().add_features(first_values)
        for array in (*self.fitted().values(), self.pair.points):
            array[known:] = 0
        self.review_in = min(review_in, self.full_size // 4)

    def keep_features(self, kept: np.ndarray) -> None:
        for array in self.fitted().values():
            array[: len(kept)] = array[kept]
        self.contrasts.correlation[:] = 0.0  # the review that follows finds the partners again
        super().keep_features(kept)

    def report(self, _: int) -> None:
        self.on_change()

    def start_anew(self, change_row: int, changed: np.ndarray, gliding: np.ndarray) -> None:
        """Test only the rows from `change_row` on, and refit the `changed` features on those."""
        filters, contrasts = self.filters, self.contrasts
        filters.earlier_gain[:], filters.earlier_memory[:] = filters.gain, filters.memory
        contrasts.earlier_inflation[:] = 1 / np.where(contrasts.trust, contrasts.trust, 1)
        # A feature that glides from one change into the next is wandering.
        last = self.history.changed_at[gliding]
        wanders = gliding[(last > 0) & (change_row - last < self.maturity)]
        # If it was already filtered as such, its slope wanders too.
        contrasts.earlier_inflation[KINDS * wanders[filters.gain[wanders] == 1] + LEVEL] *= 3
        filters.earlier_gain[wanders], filters.earlier_memory[wanders] = 1.0, WANDERING_MEMORY
        self.history.change_row = self.history.changed_at[changed] = change_row
        self.is_testing, self.review_in = False, self.full_size // 10

    @entry
    def is_ready(self) -> bool:
        return self.is_testing

    @entry
    def forget(self, slot: int) -> None:
        """Only loading calls this, with no slot. It needs no review, which is slow to compile."""
        self.window.update_total_weight()
        self.refresh()
        if self.is_testing:
            self.pair.solve()

    @jit
    def score(self, time: float) -> float:
        return self.index

    @jit
    def enter(self, slot: int) -> None:
        self.history.n_rows += 1
        self.has_arrival = True
        if not self.is_testing:
            return
        window, pair, point, presence = self.window, self.pair, self.point, self.presence
        for j in range(window.n_features):
            point[j] = self.filters.step(j, window.query[j])
            presence[j] = window.measured[j, slot]
        self.contrasts.slide(pair.head, pair.slot(self.size), point, presence)
        self.agreements.slide(pair, point)
        pair.slide(point)

    @jit
    def leave(self, slot: int) -> None:
        pass

    @jit
    def review(self) -> None:
        window, history = self.window, self.history
        if not self.size_windows():
            return
        history.gather(self.size, self.full_size)
        n_used = 0
        for j in range(window.n_features):
            if history.starts[j] < window.count:
                self.fit_filter(j)
                n_used += 1
            else:
                self.filters.mute(j)
                self.review_in = min(self.review_in, self.full_size // 2)
        self.kernel.gamma = GAMMA / max(n_used, 1)
        self.whiten()
        self.calibrate()
        self.stale = True

    @jit
    def size_windows(self) -> bool:
        """Fit the windows to the rows since the last change, and set the next review. Return
        whether there are rows enough to test.
        """
        full, change_row = self.full_size, self.history.change_row
        available = self.history.n_rows - change_row
        needed = max(full // 2, LEAST_ROWS) if change_row else full + max(full, LEAST_ROWS)
        if available < needed:
            self.review_in = needed - available
            return False
        size = min(full, available // 2)
        if size != self.size or not self.is_testing:
            self.is_testing, self.size, self.contrasts.size = True, size, size
            self.pair.resize(size)
            self.null.start_anew()
        if size < full:
            self.review_in = min(size, 2 * full - available)
        elif available < self.window.size:
            self.review_in = (available - size) // 2
        else:
            self.review_in = self.window.size - size
        return True

    @jit
    def fit_filter(self, j: int) -> None:
        window, history, work = self.window, self.history, self.work[0]
        reference = history.series[j, history.starts[j] : window.count - self.size]
        for i in range(len(reference)):
            work[i] = reference[i]
        if history.n_rows - history.changed_at[j] >= self.maturity:
            self.filters.earlier_gain[j] = 0.0
            for kind in range(KINDS):
                self.contrasts.earlier_inflation[KINDS * j + kind] = 0.0
        level = abs(window.offset[j] / window.scale[j] + work[0])
        self.filters.fit(j, work, len(reference), LEAST_UNIT * max(level, 1.0))

    @jit
    def whiten(self) -> None:
        """Replace the history by its innovations, and give the latest to the two balls."""
        series, starts, count = self.history.series, self.history.starts, self.window.count
        for i in range(count):
            for j in range(self.window.n_features):
                series[j, i] = self.filters.step(j, series[j, i]) if i >= starts[j] else 0.0
        pair, first = self.pair, count - 2 * self.size
        for j in range(self.window.n_features):
            for rank in range(2 * self.size):
                pair.points[j, pair.slot(rank)] = series[j, first + rank]

    @jit
    def calibrate(self) -> None:
        contrasts, series, starts = self.contrasts, self.history.series, self.history.starts
        stop = self.window.count - self.size
        contrasts.find_partners(series, starts, stop)
        for c in range(len(contrasts.trust)):
            contrasts.trust[c] = contrasts.watched[c] = 0.0
        start = stop - self.size
        for j in range(self.window.n_features):
            if starts[j] < stop:
                contrasts.calibrate(j, series, starts, stop, self.work[0])
                start = min(start, starts[j])
        mean, variance = self.measure_null(start, stop)
        split = self.history.column(self.history.change_row)
        if split > start:  # the joint law may have changed though no feature's own did
            new_mean, new_variance = self.measure_null(split, stop)
            mean, variance = max(mean, new_mean), max(variance, new_variance)
        self.null.mean, self.null.variance = mean, variance

    @jit
    def measure_null(self, start: int, stop: int) -> tuple[float, float]:
        series = self.history.series
        return kernel_null(self.kernel, series, start, stop, self.size, self.point, self.work)

    @jit
    def rebuild(self) -> None:
        if not self.is_testing:
            return
        window, pair, point, presence = self.window, self.pair, self.point, self.presence
        slot = window.newest
        for rank in range(2 * self.size - 1, -1, -1):
            for j in range(window.n_features):
                point[j], presence[j] = pair.points[j, pair.slot(rank)], window.measured[j, slot]
            self.contrasts.write(pair.slot(rank), point, presence)
            slot = window.older[slot]
        self.contrasts.recount(pair.head)
        self.agreements.recount(pair, self.contrasts.trust)
        pair.rebuild()

    @jit
    def settle(self) -> None:
        if self.is_testing:
            self.contrasts.compare()
            if self.contrasts.is_uneven and self.has_arrival:
                self.review()  # a value that is only held must not pass for a change
                self.refresh()
                self.contrasts.compare()
            self.pair.solve()
        if self.has_arrival:
            self.has_arrival = False
            self.judge()

    @jit
    def weigh_evidence(self) -> float:
        """Return the strongest of the three kinds of evidence, which share the false alarms."""
        size, contrasts, agreements = self.size, self.contrasts, self.agreements
        joint = self.null.evidence(self.pair) - math.log(3)
        single = evidence(contrasts.strongest, contrasts.n_tested, size) - math.log(2)
        paired = evidence(agreements.strongest(size), agreements.n_tested, size) - math.log(6)
        return max(joint, single, paired, 0.0)

    @jit
    def judge(self) -> None:
        self.index = self.weigh_evidence() if self.is_testing else 0.0
        if self.index > self.threshold and self.n_warned >= self.size // 10:
            self.status, self.n_warned = DRIFT, 0
            call_python(self, "report", 0)
        elif self.index > self.warning_level:
            self.status, self.n_warned = WARNING, self.n_warned + 1
        else:
            self.status, self.n_warned = QUIET if self.is_testing else WARMING_UP, 0
        row = self.history.n_rows - 1 - self.block_start
        if row < len(self.indexes):
            self.indexes[row], self.statuses[row] = self.index, self.status
