"""How each channel behaves over time, and in relation to the others, in normal rows."""

import math
from typing import Any

import numpy as np

from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.simd import dot, padded
from onlinesvdd._core.compiler.struct import Matrix, Vector, call_python, grown, struct, zeros
from onlinesvdd._core.sliding.by_feature import ByFeature, followed

LEVEL_ROWS = 15  # the memory of a channel's level
ACTIVITY_ROWS = 30  # and of its mean step from row to row
BASELINE_ROWS = 200
LONGEST_STEP = 6.0  # in mean steps; a longer one counts as this, so one jump is not activity

LEAST_ROWS, LEAST_VALUES = 30, 20
SHORTEST, LONGEST, MOST_CELLS = 300, 4000, 2_000_000  # of the history
WINDOWS_KEPT = 4
REFITS = 8  # while the history turns over once
MOST_RELATED = 128  # relations cost the square of the number of features
CHUNK = 128
RIDGE = 0.1
FLAT = 1e-14
# A smooth channel has shown only part of its range, the more so in a short history.
LEVEL_DOUBT, CREEP_DOUBT = 15_000.0, 18_000.0
DOUBT_ROWS = 1000


@jit
def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@jit
def inner_range(values: Vector) -> tuple[float, float]:
    """Return limits that only glitches pass: the third extremes, widened by their distance."""
    high1 = high2 = high3 = -math.inf
    low1 = low2 = low3 = math.inf
    for value in values:
        if value > high3:
            high1, high2, high3 = max(value, high1), clip(value, high2, high1), min(value, high2)
        if value < low3:
            low1, low2, low3 = min(value, low1), clip(value, low1, low2), max(value, low2)
    if high3 <= low3:
        return low1, high1
    return max(low1, low3 - (high3 - low3)), min(high1, high3 + (high3 - low3))


@jit
def invert(matrix: Matrix, size: int) -> None:
    """Invert a positive definite matrix in place, by Gauss-Jordan steps."""
    for k in range(size):
        pivot, matrix[k, k] = 1 / matrix[k, k], 1.0
        for j in range(size):
            matrix[k, j] *= pivot
        for i in range(size):
            if i != k:
                factor, matrix[i, k] = matrix[i, k], 0.0
                for j in range(size):
                    matrix[i, j] -= factor * matrix[k, j]


@struct
class Profile(ByFeature):
    """Fitted now and then to a history of normal rows. All but `mean` and `spread` are in
    spreads, and a channel whose `spread` is 0 is constant or not known yet.
    """

    STORED = ("refit_in", "n_related")
    BLANK = dict.fromkeys(
        (
            *("mean", "spread", "low", "high", "smoothness", "repeats", "creep_discount"),
            *(
                "usual_step",
                "longest_step",
                "mean_step",
                "level_spread",
                "activity_spread",
                "baseline",
            ),
        ),
        0.0,
    )

    history: Matrix  # a feature a row, oldest first, with NaN for "not measured"
    count: int
    refit_in: int
    creep_doubt: float

    mean: Vector
    spread: Vector
    low: Vector
    high: Vector
    smoothness: Vector  # the correlation of neighbouring rows
    repeats: Vector  # the share of values that equal the one before
    creep_discount: Vector
    usual_step: Vector  # the root mean square
    longest_step: Vector
    mean_step: Vector  # with none counted as longer than that
    level_spread: Vector
    activity_spread: Vector
    baseline: Vector  # the level of the last few hundred rows
    relations: Matrix  # times a standardised row, what the other channels leave unexplained
    n_related: int

    column: Vector
    chunk: Matrix

    def __init__(self) -> None:
        super().__init__()
        self.refit_in, self.creep_doubt = LEAST_ROWS, CREEP_DOUBT

    def follow_features(self, kept: np.ndarray, n_features: int, absent: float) -> None:
        if len(kept) < self.n_features:
            self.n_related, self.refit_in = 0, min(self.refit_in, 1)
        self.follow(kept, n_features)
        self.history = followed(self.history, kept, n_features, absent)

    def make_room(self, n_rows: int) -> None:
        capacity = max(n_rows, min(2 * n_rows + 16, LONGEST + LONGEST // REFITS))
        self.history = grown(self.history, len(self.history), capacity)
        self.column = zeros(capacity)

    def make_room_for_relations(self, size: int) -> None:
        self.relations, self.chunk = zeros(size, size), zeros(size, padded(CHUNK))

    def export(self) -> dict[str, Any]:
        return super().export() | {
            "history": self.history[: self.n_features, : self.count].copy(),
            "relations": self.relations[: self.n_related, : self.n_related].copy(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.count = state["history"].shape[1]
        self.make_room(self.count)
        self.history[: self.n_features, : self.count] = state["history"]
        self.make_room_for_relations(self.n_related)
        self.relations[...] = state["relations"]

    @jit
    def clear(self) -> None:
        self.count, self.refit_in, self.n_related = 0, LEAST_ROWS, 0
        for j in range(self.n_features):
            self.spread[j] = 0.0

    @jit
    def append(self, rows: Matrix, slot: int) -> None:
        if self.count == self.history.shape[1]:
            call_python(self, "make_room", self.count + 1)
        history, count = self.history, self.count
        for j in range(self.n_features):
            history[j, count] = value = rows[j, slot]
            if self.spread[j] > 0 and value == value:
                deviation = clip((value - self.mean[j]) / self.spread[j], self.low[j], self.high[j])
                self.baseline[j] += (deviation - self.baseline[j]) / BASELINE_ROWS
        self.count += 1
        self.refit_in -= 1

    @jit
    def refit(self, window_count: int) -> None:
        """Fit to a history a few times as long as the detector's window."""
        longest = min(WINDOWS_KEPT * window_count, LONGEST, MOST_CELLS // max(self.n_features, 1))
        surplus, history = self.count - max(longest, SHORTEST), self.history
        if surplus > 0:
            self.count -= surplus
            for j in range(self.n_features):
                for i in range(self.count):
                    history[j, i] = history[j, i + surplus]
        for j in range(self.n_features):
            values = self.standardise(j)
            if self.spread[j] > 0:
                self.fit_motion(j, values)
        self.n_related = self.n_features if self.n_features <= MOST_RELATED else 0
        self.fit_relations()
        self.refit_in = self.count // REFITS

    @jit
    def standardise(self, j: int) -> Vector:
        """Set a channel's mean and spread, and return its measured values in those units."""
        column, count = self.column, 0
        for value in self.history[j, : self.count]:
            column[count] = value
            count += value == value
        values = column[:count]
        low, high = inner_range(values)
        half = high / 2 - low / 2
        self.spread[j] = 0.0
        if count < LEAST_VALUES or half <= max(FLAT * abs(low), 1e-300):
            return values
        # In units of the range, so that squares cannot overflow.
        middle, unit, total, squares = low + half, 1 / half, 0.0, 0.0
        for i in range(count):
            values[i] = value = (clip(values[i], low, high) - middle) * unit
            total, squares = total + value, squares + value * value
        mean = total / count
        spread = math.sqrt(squares / count - mean * mean)
        for i in range(count):
            values[i] = (values[i] - mean) * (1 / spread)
        self.mean[j], self.spread[j] = middle + half * mean, half * spread
        self.low[j], self.high[j] = (-1 - mean) / spread, (1 - mean) / spread
        return values

    @jit
    def fit_motion(self, j: int, values: Vector) -> None:
        n_steps, total, squares, repeats = len(values) - 1, 0.0, 0.0, 0
        for i in range(n_steps):
            step = abs(values[i + 1] - values[i])
            total, squares, repeats = total + step, squares + step * step, repeats + (step == 0)
        squares, longest = squares / n_steps, LONGEST_STEP * total / n_steps
        total = short_squares = 0.0
        for i in range(n_steps):
            step = min(abs(values[i + 1] - values[i]), longest)
            total, short_squares = total + step, short_squares + step * step
        mean_step = total / n_steps
        step_variance = max(short_squares / n_steps - mean_step**2, 0.01 * mean_step**2)
        level = baseline = activity = level_squares = activity_squares = 0.0
        for i in range(n_steps):
            step = min(abs(values[i + 1] - values[i]), longest) - mean_step
            level = level * (1 - 1 / LEVEL_ROWS) + values[i + 1] * (1 / LEVEL_ROWS)
            activity = activity * (1 - 1 / ACTIVITY_ROWS) + step * (1 / ACTIVITY_ROWS)
            baseline = baseline * (1 - 1 / BASELINE_ROWS) + values[i + 1] * (1 / BASELINE_ROWS)
            level_squares += level * level
            activity_squares += activity * activity
        smoothness, rows = max(1 - squares / 2, 0.0), min(n_steps, DOUBT_ROWS)
        self.baseline[j] = baseline
        self.smoothness[j], self.repeats[j] = smoothness, repeats / n_steps
        self.usual_step[j], self.longest_step[j] = math.sqrt(squares), longest
        self.mean_step[j] = mean_step
        # Neither can be steadier than white noise would be.
        level_variance = max(level_squares / n_steps, 0.5 / LEVEL_ROWS)
        activity_variance = max(activity_squares / n_steps, 0.5 * step_variance / ACTIVITY_ROWS)
        self.level_spread[j] = math.sqrt(level_variance * (1 + LEVEL_DOUBT * smoothness / rows))
        self.activity_spread[j] = math.sqrt(activity_variance)
        self.creep_discount[j] = 1 - 1 / (1 + self.creep_doubt * smoothness**2 / rows)

    @jit
    def fit_relations(self) -> None:
        size = self.n_related
        if size > len(self.relations):
            call_python(self, "make_room_for_relations", size)
        relations, chunk = self.relations, self.chunk
        for j in range(size):
            for k in range(size):
                relations[j, k] = RIDGE + size / self.count if j == k else 0.0
        for start in range(0, self.count, CHUNK):
            for j in range(size):
                self.fill_chunk(j, start)
                for k in range(j + 1):
                    relations[j, k] += dot(chunk[j], chunk[k], CHUNK) / self.count
                    relations[k, j] = relations[j, k]
        invert(relations, size)
        for j in range(size):
            unit = 1 / math.sqrt(relations[j, j]) if self.spread[j] > 0 else 0.0
            for k in range(size):
                relations[j, k] *= unit

    @jit
    def fill_chunk(self, j: int, start: int) -> None:
        values, chunk = self.history[j, start : min(start + CHUNK, self.count)], self.chunk[j]
        mean, spread, low, high = self.mean[j], self.spread[j], self.low[j], self.high[j]
        for i in range(CHUNK):
            chunk[i] = 0.0
        if spread > 0:
            for i in range(len(values)):
                value = (values[i] - mean) * (1 / spread)
                chunk[i] = clip(value, low, high) if value == value else 0.0
