"""Weigh the evidence of a change between the two latest windows, and decide."""

import math
from collections.abc import Callable

import numpy as np

from onlinesvdd._core.ball_pair import BallPair
from onlinesvdd._core.contrasts import KINDS, UNEVEN, Contrasts
from onlinesvdd._core.innovations import LEAST_UNIT, Innovations
from onlinesvdd._core.jit import entry, jit
from onlinesvdd._core.kernels import Kernel
from onlinesvdd._core.model import Model
from onlinesvdd._core.null_level import kernel_null, kernel_surprise
from onlinesvdd._core.scaling import MUTED, measure, standardise
from onlinesvdd._core.simd import LANES, padded
from onlinesvdd._core.struct import Indices, Matrix, Vector, call_python, grown, struct, zeros
from onlinesvdd._core.window import Window

QUIET, WARNING, DRIFT = range(3)
LEAST_REFERENCE = 50  # rows
GAMMA = 2.0  # over the number of features
FLAT_UNIT = 100.0  # in roundings, which are the scale of a constant feature


def history_size(size: int) -> int:
    """Return how many rows are kept for windows of `size`."""
    return 6 * size + 400


@struct
class ChangeTest(Model):
    """`window` holds the rows since the last change, as far as it reaches. All but the newer
    window are the reference, on which each review fits the filters and measures the null level.
    """

    size: int  # of each of the two windows
    least_reference: int
    threshold: float
    warning_level: float
    patience: int  # rows of warning before a drift

    filters: Innovations
    pair: BallPair
    contrasts: Contrasts
    null_mean: float
    null_variance: float

    is_testing: bool
    has_arrival: bool  # that is still to be judged
    n_rows: int
    index: float
    status: int
    n_warned: int
    n_before_change: int  # of the points in the two windows; `report` sets it

    indexes: Vector  # these two log a block of rows, from row `block_start` on
    statuses: Indices
    block_start: int

    point: Vector  # the rest is scratch
    presence: Vector
    order: Indices
    starts: Indices
    series: Matrix
    work: Matrix

    def __init__(self, window: Window, size: int, threshold: float, warning_level: float) -> None:
        super().__init__(window, Kernel("rbf", 1.0, 1, 0.0), scales=True, tunes_gamma=False)
        self.size, self.least_reference = size, max(size, LEAST_REFERENCE)
        self.threshold, self.warning_level, self.patience = threshold, warning_level, size // 10
        self.filters, self.contrasts = Innovations(), Contrasts(size)
        self.pair = BallPair(size, self.kernel)
        self.null_mean = self.null_variance = 1.0
        self.diagnose: Callable[[], int] = lambda: size

    def resized(self) -> None:
        n_features, capacity = self.window.points.shape
        for part in (self.filters, self.pair, self.contrasts):
            part.reserve(n_features)
        self.contrasts.n_features = self.window.n_features
        for name in ("point", "presence", "starts"):
            setattr(self, name, grown(getattr(self, name), n_features))
        if self.series.shape != (n_features, padded(capacity) + LANES):
            self.series = zeros(n_features, padded(capacity) + LANES)
            self.order = zeros(capacity, dtype=np.int64)
            self.work = zeros(2, padded(capacity) + LANES)

    def add_features(self, first_values: np.ndarray) -> None:
        """A new feature is left out until a review finds enough of it."""
        known, review_in = self.window.n_features, self.review_in
        super().add_features(first_values)
        for array in (self.filters.precision, self.filters.gain, self.pair.points):
            array[known:] = 0.0
        self.contrasts.correlation[known:] = 0.0
        self.contrasts.trust[KINDS * known :] = self.contrasts.watched[KINDS * known :] = 0.0
        self.review_in = min(review_in, self.size // 4)

    def report(self, _: int) -> None:
        self.n_before_change = self.diagnose()

    @entry
    def is_ready(self) -> bool:
        return self.is_testing

    @jit
    def enter(self, slot: int) -> None:
        self.n_rows += 1
        self.has_arrival = True
        if not self.is_testing:
            return
        window, pair, point, presence = self.window, self.pair, self.point, self.presence
        for j in range(window.n_features):
            point[j] = self.filters.step(j, window.query[j])
            presence[j] = window.measured[j, slot]
        self.contrasts.slide(pair.head, pair.slot(self.size), point, presence)
        pair.slide(point)

    @jit
    def leave(self, slot: int) -> None:
        pass

    @jit
    def review(self) -> None:
        window = self.window
        reference = window.count - self.size
        self.is_testing = reference >= self.least_reference
        if not self.is_testing:
            self.review_in = self.least_reference - reference
            return
        self.review_in = reference // 2
        measure(window)
        standardise(window, True)
        window.rescale()
        window.list_slots(self.order)
        n_used = 0
        for j in range(window.n_features):
            n_used += self.fit_feature(j)
            window.is_flat[j] = False  # its first move is evidence, and must not wait for a review
        window.n_flat = 0
        if n_used < window.n_features:
            self.review_in = self.size // 2
        self.kernel.gamma = GAMMA / max(n_used, 1)
        self.whiten()
        self.calibrate(reference)
        self.stale = True

    @jit
    def fit_feature(self, j: int) -> bool:
        """Fit the feature's filter, or mute it. Return whether it is in use."""
        window, order, count = self.window, self.order, self.window.count
        series, work, scaled, measured = self.series[j], self.work[0], window.scaled[j], 0
        start, last_measured = 0, -self.size - 1
        for i in range(count):
            series[i] = scaled[order[i]]
            if window.measured[j, order[i]]:
                if i - last_measured > self.size:  # what was held that long says nothing
                    start = i
                last_measured = i
        reference = count - self.size - start
        measured = self.count_measured(j, count - 2 * self.size)
        recent = self.count_measured(j, count - self.size)
        both = measured + recent
        is_even = (recent - measured) ** 2 <= UNEVEN**2 * both * (1 - both / (2 * self.size))
        is_due = reference >= self.least_reference or (start < self.size and reference >= 32)
        if not (is_due and is_even and recent > 0) or window.scale[j] == MUTED:
            self.filters.mute(j)
            self.starts[j] = count
            return False
        for i in range(reference):
            work[i] = series[start + i]
        self.filters.fit(j, work, reference, FLAT_UNIT if window.is_flat[j] else LEAST_UNIT)
        self.starts[j] = start
        return True

    @jit
    def count_measured(self, j: int, first: int) -> int:
        measured, order, count = self.window.measured[j], self.order, 0
        for i in range(first, first + self.size):
            count += measured[order[i]]
        return count

    @jit
    def whiten(self) -> None:
        """Replace `series` by its innovations, and give the latest to the two balls."""
        series, starts, pair, count = self.series, self.starts, self.pair, self.window.count
        for i in range(count):
            for j in range(self.window.n_features):
                series[j, i] = self.filters.step(j, series[j, i]) if i >= starts[j] else 0.0
        points, first = pair.points, count - 2 * self.size
        for j in range(self.window.n_features):
            for rank in range(2 * self.size):
                points[j, pair.slot(rank)] = series[j, first + rank]

    @jit
    def calibrate(self, reference: int) -> None:
        contrasts, series = self.contrasts, self.series
        contrasts.find_partners(series, reference)
        for c in range(len(contrasts.trust)):
            contrasts.trust[c] = contrasts.watched[c] = 0.0
        for j in range(self.window.n_features):
            if self.starts[j] < reference:
                contrasts.calibrate(j, series, self.starts[j], reference, self.work[0])
        self.null_mean, self.null_variance = kernel_null(
            self.kernel, series, reference, self.size, self.point, self.work
        )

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
    def joint_evidence(self) -> float:
        return kernel_surprise(self.pair.separation(), self.null_mean, self.null_variance)

    @jit
    def judge(self) -> None:
        self.index = 0.0
        if self.is_testing:
            # Each of the two gets half of the false alarms.
            self.index = max(self.joint_evidence(), self.contrasts.evidence()) - math.log(2)
        if self.index > self.threshold and self.n_warned >= self.patience:
            self.status, self.n_warned = DRIFT, 0
            self.start_anew()
        elif self.index > self.warning_level:
            self.status, self.n_warned = WARNING, self.n_warned + 1
        else:
            self.status, self.n_warned = QUIET, 0
        row = self.n_rows - 1 - self.block_start
        if row < len(self.indexes):
            self.indexes[row], self.statuses[row] = self.index, self.status

    @jit
    def start_anew(self) -> None:
        """Report the change, and keep only the rows since."""
        call_python(self, "report", 0)
        window = self.window
        while window.count > 2 * self.size - self.n_before_change:
            window.pop(window.oldest)
        window.update_total_weight()
        self.is_testing, self.review_in = False, 1

    @jit
    def score(self, time: float) -> float:
        return self.index
