"""Views of what the other channels leave unexplained in each one, and in all together."""

import math

import numpy as np

from onlinesvdd._core.alarms.scale import PENDING, Scale
from onlinesvdd._core.channels.baseline import Baseline
from onlinesvdd._core.channels.curves import SETTLED, Curves
from onlinesvdd._core.channels.part import Part
from onlinesvdd._core.channels.robust import TINY, clip, gain
from onlinesvdd._core.channels.tuning import (
    MISFIT_BOUND,
    RELATION_FLOOR,
    RIDGE,
    RISE_BOUND,
    SPREAD_ROWS,
    VIEWS,
)
from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.struct import Matrix, Vector, struct, zeros

MOST_RELATED = 128  # relations cost the square of the number of channels
MOST_CURVED = 16  # with more channels, linear relations have enough to draw on
PARTNER_CORRELATION = 0.5
PARTNER_ROWS = 100  # in fewer, any two channels may look correlated
CURVE_ADVANTAGE = 0.7  # a curve is used if its error is below this share of the linear one
LEAST_JOINT_SPREAD = 0.3  # Gaussian channels have 0.7
REFITS = 8  # while the memory turns over once


@jit
def invert(matrix: Matrix, size: int) -> None:
    """Invert a positive definite matrix in place, by Gauss-Jordan steps."""
    for k in range(size):
        pivot = 1 / matrix[k, k]
        matrix[k, k] = 1.0
        for j in range(size):
            matrix[k, j] *= pivot
        for i in range(size):
            if i != k:
                factor = matrix[i, k]
                matrix[i, k] = 0.0
                for j in range(size):
                    matrix[i, j] -= factor * matrix[k, j]


@jit
def multiply(symmetric: Matrix, vector: Vector, product: Vector) -> None:
    """Add up the matrix's rows, which unlike dot products can be done several terms at a time."""
    size = len(symmetric)
    for k in range(size):
        product[k] = 0.0
    for j in range(size):
        row = symmetric[j]
        factor = vector[j]
        for k in range(size):
            product[k] += factor * row[k]


@jit
def add_size(scale: Scale, j: int, size: float, least: float) -> None:
    """Set a signal that is a running mean of sizes. One row can raise it only so far."""
    last = scale.last[j]
    scale.floor[j] = least / math.sqrt(scale.rows)
    bound = RISE_BOUND * max(last, scale.center[j], scale.floor[j])
    if scale.count[j] > scale.rows and size > bound:
        size = bound
    scale.signal[j] = last + (size - last) * gain(scale.count[j] + 1, scale.rows)


@struct
class RelationViews(Part):
    """Each channel is regressed on all the others. Where it follows one partner along a curve,
    as power follows wind, that curve takes the regression's place.
    """

    BY_FEATURE = {
        **dict.fromkeys(("standard", "misfit", "linear_error", "curve_error"), 0),
        **dict.fromkeys(("linear_misfit", "n_curved"), 0),
        "partner": -1,
    }
    BY_COLUMN = dict.fromkeys(("pending", "pending_misfit"), 0)
    TRANSIENT = ("standard", "misfit", "linear_misfit")
    JOINT = ("joint",)

    scale: Scale
    joint: Scale
    covariance: Matrix  # of the standardised residuals; empty with too few or too many channels
    precision: Matrix
    count: int
    refit_in: int

    curves: Curves
    partner: Vector  # -1 for none
    n_curved: Vector
    linear_error: Vector
    curve_error: Vector

    standard: Vector
    linear_misfit: Vector  # these two are in the channel's units
    misfit: Vector
    pending: Matrix
    pending_misfit: Matrix

    def __init__(self) -> None:
        super().__init__()
        self.scale = Scale(VIEWS["relation"], is_centered=True, is_two_sided=False)
        self.joint = Scale(VIEWS["joint"], is_centered=True, is_two_sided=False)
        self.joint.follow(np.empty(0, np.int64), 1)
        self.curves = Curves()
        self.pending = zeros(PENDING, 0)
        self.pending_misfit = zeros(PENDING, 0)

    def follow(self, kept: np.ndarray, n_features: int) -> None:
        has_dropped = len(kept) < self.n_features
        super().follow(kept, n_features)
        if has_dropped or n_features > MOST_CURVED:
            self.partner[:] = -1
        self.curves.make_room(1 if 1 < n_features <= MOST_CURVED else 0)
        size = n_features if 1 < n_features <= MOST_RELATED else 0
        covariance = zeros(size, size)
        if size and len(self.covariance):
            covariance[: len(kept), : len(kept)] = self.covariance[np.ix_(kept, kept)]
        self.covariance = covariance
        self.precision = zeros(size, size)
        self.refit_in = 0

    @jit
    def observe(self, baseline: Baseline, tempered: Vector) -> None:
        size = len(self.precision)
        standard = self.standard
        for j in range(size):
            value = tempered[j] / baseline.spread[j]
            standard[j] = clip(value, -MISFIT_BOUND, MISFIT_BOUND) if value == value else 0.0
        totals = self.linear_misfit
        multiply(self.precision, standard, totals)
        energy = n_measured = 0.0
        for j in range(size):
            precision = self.precision[j]
            total = totals[j]
            is_measured = tempered[j] == tempered[j] and precision[j] > 0
            spread = baseline.spread[j]
            self.linear_misfit[j] = total / precision[j] * spread if is_measured else math.nan
            self.misfit[j] = misfit = self.best_misfit(baseline, j)
            energy += total * standard[j]
            n_measured += is_measured
            least = 0.0 if self.is_curved(j) else RELATION_FLOOR * spread
            add_size(self.scale, j, abs(misfit), max(least, baseline.least_spread[j]))
        for j in range(size, self.n_features):
            self.scale.signal[j] = math.nan
        distance = math.sqrt(max(energy, 0.0) / n_measured) if n_measured > 1 else math.nan
        add_size(self.joint, 0, distance, LEAST_JOINT_SPREAD / math.sqrt(max(n_measured, 1.0)))
        self.scale.rate()
        self.joint.rate()

    @jit
    def is_curved(self, j: int) -> bool:
        return self.partner[j] >= 0 and self.curve_error[j] < CURVE_ADVANTAGE * self.linear_error[j]

    @jit
    def best_misfit(self, baseline: Baseline, j: int) -> float:
        if not self.is_curved(j):
            return self.linear_misfit[j]
        output, error = self.curves.forecast(j, 0, baseline.value[int(self.partner[j])], SETTLED)
        misfit = (baseline.value[j] - output) / max(error / max(self.curve_error[j], TINY), 1.0)
        bound = MISFIT_BOUND * baseline.spread[j]
        return clip(misfit, -bound, bound) if misfit == misfit else math.nan

    @jit
    def keep(self, row: int) -> None:
        self.joint.keep(row)
        for j in range(len(self.precision)):
            self.pending[row % PENDING, j] = self.standard[j]
            self.pending_misfit[row % PENDING, j] = self.linear_misfit[j]

    @entry
    def learn(self, row: int, values: Vector) -> None:
        """Take in an earlier row that has proved normal in every channel."""
        size = len(self.precision)
        if size == 0:
            return
        self.count += 1
        weight = gain(self.count / 2 + 0.5, SPREAD_ROWS)
        standard = self.pending[row % PENDING]
        for j in range(size):
            covariance = self.covariance[j]
            own = standard[j]
            for k in range(size):
                covariance[k] += weight * (own * standard[k] + 1e-30 - covariance[k])
            if self.partner[j] >= 0:
                self.learn_curve(j, values[int(self.partner[j])], values[j], row)
        self.refit_in -= 1
        if self.refit_in <= 0:
            self.refit()

    @jit
    def learn_curve(self, j: int, x: float, y: float, row: int) -> None:
        linear = abs(self.pending_misfit[row % PENDING, j])
        if x != x or y != y or linear != linear:
            return
        error = y - self.curves.forecast(j, 0, x, 1.0)[0]
        error = min(abs(error), MISFIT_BOUND * max(linear, self.linear_error[j]))
        error = error if error == error else linear
        self.curves.learn(j, 0, x, y, error)
        self.n_curved[j] += 1
        weight = gain(self.n_curved[j] / 2 + 0.5, SPREAD_ROWS)
        self.curve_error[j] += weight * (error - self.curve_error[j])
        self.linear_error[j] += weight * (linear - self.linear_error[j])

    @jit
    def refit(self) -> None:
        size = len(self.precision)
        covariance = self.covariance
        rows = min(self.count, 2 * SPREAD_ROWS)
        self.refit_in = 16 + int(rows / REFITS)
        for j in range(size):
            for k in range(size):
                self.precision[j, k] = covariance[j, k]
            # A channel that has hardly moved is given the variance that its spread stands for.
            self.precision[j, j] = max(covariance[j, j], 0.5) + RIDGE + size / rows
            if size <= MOST_CURVED and self.count >= PARTNER_ROWS:
                self.choose_partner(j)
        invert(self.precision, size)

    @jit
    def choose_partner(self, j: int) -> None:
        covariance = self.covariance
        best = -1
        highest = PARTNER_CORRELATION
        for k in range(len(covariance)):
            correlation = abs(covariance[j, k]) / math.sqrt(covariance[j, j] * covariance[k, k])
            correlation += 0.2 * (k == self.partner[j])  # a change of partner loses the curve
            if k != j and correlation > highest and covariance[k, k] > 1e-6 < covariance[j, j]:
                best = k
                highest = correlation
        if best != self.partner[j]:
            self.partner[j] = best
            self.restart_curve(j)

    @jit
    def restart_curve(self, j: int) -> None:
        self.n_curved[j] = self.curve_error[j] = self.linear_error[j] = 0.0
        if self.partner[j] >= 0:
            self.curves.clear(j, 0)

    @jit
    def share(self, baseline: Baseline, j: int) -> float:
        """Return a channel's part, in any unit, of the current row's joint misfit."""
        misfit = self.linear_misfit[j] / baseline.spread[j]
        return misfit * misfit * self.precision[j, j] if misfit == misfit else 0.0
