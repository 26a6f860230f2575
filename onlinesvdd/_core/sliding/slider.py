"""Keep a solution up to date as its window slides: expire, insert, retune, solve."""

import math

import numpy as np

from onlinesvdd._core.compiler.jit import entry, entry_nogil, jit
from onlinesvdd._core.compiler.struct import FlagMatrix, Matrix, Struct, Vector, call_python, struct
from onlinesvdd._core.sliding.bandwidth import gamma_has_moved, propose_gamma, survey
from onlinesvdd._core.sliding.scaling import (
    FLAT,
    MUTED,
    follow_origin,
    is_far,
    measure,
    standardise,
    wake_sparse_features,
)
from onlinesvdd._core.sliding.window import NONE, Window
from onlinesvdd._core.solver.kernels import CALLABLE, LINEAR, Kernel

# Each review may solve the whole problem again. Sixteen detect no better on the labelled streams.
REVIEWS_PER_WINDOW = 5


@struct
class Slider(Struct):
    """A window and what is solved on it. The caller writes a row to `window.row`, then learns it.

    A subclass supplies the methods that raise `NotImplementedError` here.
    """

    window: Window
    kernel: Kernel
    scales: bool
    centers: bool  # False where the problem depends on the origin
    tunes_gamma: bool
    review_in: int  # updates until the scale and gamma are next looked at
    is_urgent: bool  # the scale in force cannot do justice to the row being learned
    stale: bool  # the scaled points or the kernel changed, and `rebuild` is due

    def __init__(self, window: Window, kernel: Kernel, *, scales: bool, tunes_gamma: bool) -> None:
        super().__init__()
        self.window = window
        self.kernel = kernel
        self.scales = scales
        self.centers = True
        self.tunes_gamma = tunes_gamma and kernel.kind not in (LINEAR, CALLABLE)
        self.stale = True

    def resized(self) -> None:
        """Follow the window's arrays, which have just been reallocated or have a new feature."""
        raise NotImplementedError

    def enter(self, slot: int) -> None:
        """Take in the window's newest point."""
        raise NotImplementedError

    def leave(self, slot: int) -> None:
        """Let go of a point that is about to leave the window."""
        raise NotImplementedError

    def rebuild(self) -> None:
        """Recompute all that depends on the scaled points or the kernel, keeping the weights."""
        raise NotImplementedError

    def settle(self) -> None:
        """Restore optimality. Setting `review_in` to 0 asks for a review and another call."""
        raise NotImplementedError

    def grow(self, n_slots: int) -> None:
        self.window.reserve(self.window.n_features, n_slots)
        self.resized()

    def fill(
        self, points: Matrix, measured: FlagMatrix, weights: Vector, times: Vector, tags: Vector
    ) -> None:
        """Put points, one a column, into an empty model at once. `forget(NONE)` then solves."""
        self.window.fill(points, measured, weights, times, tags)
        self.kernel.n_features = self.window.n_features
        self.resized()
        self.stale = True
        self.review_in = 0

    def add_features(self, first_values: np.ndarray) -> None:
        """Append features. Older points take the first value, or 0 if missing means zero."""
        window = self.window
        new = slice(window.n_features, window.n_features + len(first_values))
        window.reserve(new.stop, 1)
        window.n_features = self.kernel.n_features = new.stop
        fill = first_values if window.holds_missing else np.zeros(len(first_values))
        window.points[new] = fill[:, None]
        window.measured[new] = not window.holds_missing
        window.held[new] = window.mean[new] = fill
        window.is_focused[new] = False
        window.spread[new] = 0.0
        window.is_flat[new] = False
        window.scaled[new] = 0.0
        shifts = self.centers and (self.scales or self.kernel.kind == LINEAR) and window.count > 0
        window.offset[new] = fill if shifts else 0.0
        window.scale[new] = MUTED if self.scales else 1.0
        self.resized()
        # A feature that is zero in every scaled point changes no built-in kernel.
        if self.kernel.kind == CALLABLE or (fill != window.offset[new]).any():
            self.stale = True
        if not window.holds_missing:  # every point has measured it, as 0
            window.spread[new] = FLAT
            window.is_flat[new] = True
            window.scale[new] = FLAT if self.scales and self.centers else 1.0
            window.n_flat += len(first_values)

    def keep_features(self, kept: np.ndarray) -> None:
        self.window.keep_features(kept)
        self.kernel.n_features = len(kept)
        self.resized()
        self.stale = True
        self.review_in = 0

    def salvage(self) -> None:
        if self.window.count > self.window.size:
            self.direct.drop_excess(self)

    @entry
    def drop_excess(self) -> None:
        """Take out of the window, and nothing else, the point that an update was about to."""
        self.window.pop(self.next_to_leave())

    @entry
    def is_ready(self) -> bool:
        return self.window.is_warm()

    @entry
    def learn_row(self, weight: float, time: float, tag: float) -> None:
        """Add the current row, expire what is due, and restore optimality."""
        window = self.window
        if self.stale:
            self.refresh()
        window.read()
        if window.flat_feature_moved and not window.holds_missing:
            wake_sparse_features(window, self.scales)
        if window.is_out_of_slots():
            call_python(self, "grow", window.extent + 1)
        if window.max_age < math.inf:
            self.expire(time)
        self.enter(window.push(weight, time, tag))
        if window.count > window.size:
            self.discard(self.next_to_leave())
        is_blurred = self.scales and self.centers and is_far(window)
        self.is_urgent = window.flat_feature_moved or is_blurred
        self.review_in = 0 if self.is_urgent else self.review_in - 1
        self.restore()
        self.is_urgent = False

    @jit
    def next_to_leave(self) -> int:
        return self.window.oldest

    @jit
    def expire(self, time: float) -> None:
        window = self.window
        slot = window.first_expired(window.oldest, time)
        while slot != NONE:
            following = window.newer[slot]
            self.age_out(slot, time)
            slot = window.first_expired(following, time)
        if window.count == 0 or window.clock - time > window.max_age:
            window.clock = time

    @jit
    def age_out(self, slot: int, time: float) -> None:
        """Deal with a point that is too old at `time`."""
        self.discard(slot)

    @jit
    def discard(self, slot: int) -> None:
        """Remove a point. `restore` must follow."""
        self.leave(slot)
        self.window.pop(slot)

    @entry
    def forget(self, slot: int) -> None:
        """Remove a point, unless `slot` is NONE, and restore optimality."""
        if slot != NONE:
            self.discard(slot)
            self.review_in = 0
        self.restore()

    @entry
    def restore(self) -> None:
        self.window.update_total_weight()
        for _ in range(2):
            if self.review_in <= 0:
                self.review()
            if self.stale:
                self.refresh()
            self.settle()
            if self.review_in > 0:
                break

    @entry
    def tune(self) -> None:
        """Choose the scale and gamma for points put in by `fill`, and solve nothing."""
        window = self.window
        for j in range(window.n_features):
            window.scale[j] = MUTED if self.scales else 1.0
        window.limit = self.kernel.input_limit()
        window.rescale()
        window.update_total_weight()
        self.review()

    @jit
    def review(self) -> None:
        """Adopt a new scale or gamma if the window calls for one."""
        if self.take_measurements() and self.retune(self.stale):
            self.stale = True

    @jit
    def take_measurements(self) -> bool:
        """Measure the window, and set the time of the next review. False if nothing is tuned."""
        window = self.window
        self.review_in = 1 + window.count // REVIEWS_PER_WINDOW
        if window.total_weight == 0 or not (self.scales or self.tunes_gamma or self.follows()):
            return False
        self.measure_features()
        if self.tunes_gamma and self.kernel.is_radial():
            self.look_for_gaps()
        return True

    @jit
    def follows(self) -> bool:
        """Whether the origin follows the data even if they are not scaled."""
        return self.kernel.kind == LINEAR and self.centers

    @jit
    def retune(self, is_free: bool) -> bool:
        """Set the scale and gamma from the last measurements, and return whether they changed.

        A small change of gamma is made only if it `is_free`, as all is solved again anyway.
        """
        window = self.window
        if self.scales:
            has_changed = standardise(window, self.centers)
        else:
            has_changed = self.follows() and follow_origin(window)
        if self.tunes_gamma:
            gamma = self.wanted_gamma()
            if is_free or has_changed or gamma_has_moved(window, self.kernel.gamma, gamma):
                self.kernel.gamma = gamma
                has_changed = True
        return has_changed

    @jit
    def measure_features(self) -> None:
        measure(self.window)

    @jit
    def look_for_gaps(self) -> None:
        survey(self.window, self.scales, self.centers)

    @jit
    def wanted_gamma(self) -> float:
        return propose_gamma(self.window, self.kernel)

    @entry
    def refresh(self) -> None:
        self.window.limit = self.kernel.input_limit()
        self.window.rescale()
        self.rebuild()
        self.stale = False

    @jit
    def take_row(self, rows: Matrix, i: int) -> None:
        row = self.window.row
        for j in range(rows.shape[1]):
            row[j] = rows[i, j]

    @entry_nogil
    def learn_rows(self, rows: Matrix, weights: Vector, times: Vector, tags: Vector) -> None:
        for i in range(len(weights)):
            self.take_row(rows, i)
            self.learn_row(weights[i], times[i], tags[i])
