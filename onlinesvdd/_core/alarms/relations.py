"""Views of what the other channels leave unexplained in each one, and in all together."""

import math

import numpy as np

from onlinesvdd._core.alarms.history import History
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
from onlinesvdd._core.compiler.packs import PACK, Pack, across, packs
from onlinesvdd._core.compiler.simd import Lanes, Mask, lane_sum, padded, where
from onlinesvdd._core.compiler.struct import Matrix, Vector, struct, zeros

MOST_RELATED = 128  # relations cost the square of the number of channels
MOST_CURVED = 16  # with more channels, linear relations have enough to draw on
PARTNER_CORRELATION = 0.5
PARTNER_ROWS = 100  # in fewer, any two channels may look correlated
CURVE_ADVANTAGE = 0.7  # a curve is used if its error is below this share of the linear one
LEAST_JOINT_SPREAD = 0.3  # Gaussian channels have 0.7
REFITS = 8  # while the memory turns over once


@jit
def eliminate(rows: Matrix, pivot_row: Vector, k: int, size: int) -> None:
    for i in range(len(rows)):
        factor = rows[i, k]
        for j in range(size):
            rows[i, j] -= factor * pivot_row[j]
        rows[i, k] = -factor * pivot_row[k]


@jit
def invert(matrix: Matrix, size: int) -> None:
    """Invert a positive definite matrix in place, by Gauss-Jordan steps."""
    for k in range(size):
        pivot = 1 / matrix[k, k]
        matrix[k, k] = 1.0
        for j in range(size):
            matrix[k, j] *= pivot
        # Loops over rows that cannot include the pivot's are vectorised.
        eliminate(matrix[:k], matrix[k], k, size)
        eliminate(matrix[k + 1 : size], matrix[k], k, size)


@jit
def multiply(symmetric: Matrix, vector: Vector, product: Vector) -> None:
    """Add up the matrix's rows, which unlike dot products can be done several terms at a time."""
    size = len(symmetric)
    for k in packs(size):
        product[k] = 0.0
    for j in range(size):
        factor = vector[j]
        for k in packs(size):
            product[k] += factor * symmetric[j, k]


@jit
def add_size(scale: Scale, j: Pack | int, size: Lanes, least: Lanes) -> None:
    """Set a signal that is a running mean of sizes. One row can raise it only so far."""
    last = scale.last[j]
    scale.floor[j] = least / math.sqrt(scale.rows)
    bound = RISE_BOUND * max(last, scale.center[j], scale.floor[j])
    size = where(scale.count[j] > scale.rows, min(size, bound), size)
    scale.signal[j] = last + (size - last) * gain(scale.count[j] + 1, scale.rows)


@struct
class RelationViews(Part):
    """Each channel is regressed on all the others. Where it follows one partner along a curve,
    as power follows wind, that curve takes the regression's place.
    """

    BY_FEATURE = {
        **dict.fromkeys(("standard", "misfit", "linear_error", "curve_error"), 0),
        **dict.fromkeys(("linear_misfit", "n_curved", "diagonal"), 0),
        "partner": -1,
    }
    BY_COLUMN = dict.fromkeys(("pending", "pending_misfit"), 0)
    TRANSIENT = ("standard", "misfit", "linear_misfit")
    JOINT = ("joint",)

    scale: Scale
    joint: Scale
    covariance: Matrix  # of the standardised residuals, up to the diagonal
    precision: Matrix  # both are empty with too few or too many channels
    diagonal: Vector  # of the precision; 0 until that is known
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
        covariance = zeros(size, padded(size, PACK))
        if size and len(self.covariance):
            covariance[: len(kept), : len(kept)] = self.covariance[np.ix_(kept, kept)]
        self.covariance = covariance
        self.precision = zeros(*covariance.shape)
        self.diagonal[:] = 0.0
        self.scale.signal[:] = math.nan
        self.refit_in = 0

    @jit
    def observe(self, baseline: Baseline, tempered: Vector) -> None:
        size = len(self.precision)
        standard = self.standard
        for j in packs(size):
            value = tempered[j] / baseline.spread[j]
            standard[j] = where(value == value, clip(value, -MISFIT_BOUND, MISFIT_BOUND), 0.0)
        totals = self.linear_misfit
        multiply(self.precision, standard, totals)
        energies = across(0.0)
        n_measured = 0
        for j in packs(size):
            energies += totals[j] * standard[j]
            spread = baseline.spread[j]
            measured = j[(tempered[j] == tempered[j]) & (self.diagonal[j] > 0)]
            n_measured += len(measured)
            misfit = where(measured.mask, totals[j] / self.diagonal[j] * spread, math.nan)
            self.misfit[j] = self.linear_misfit[j] = misfit
            is_curved = self.is_curved(j)
            for i in j[is_curved]:
                self.misfit[i] = self.curve_misfit(baseline, i)
            least = max(where(is_curved, 0.0, RELATION_FLOOR * spread), baseline.least_spread[j])
            add_size(self.scale, j, abs(self.misfit[j]), least)
        energy = max(lane_sum(energies), 0.0)
        distance = math.sqrt(energy / n_measured) if n_measured > 1 else math.nan
        add_size(self.joint, 0, distance, LEAST_JOINT_SPREAD / math.sqrt(max(n_measured, 1.0)))
        self.scale.rate()
        self.joint.rate()

    @jit
    def is_curved(self, j: Pack) -> Mask:
        is_better = self.curve_error[j] < CURVE_ADVANTAGE * self.linear_error[j]
        return (self.partner[j] >= 0) & is_better

    @jit
    def curve_misfit(self, baseline: Baseline, j: int) -> float:
        output, error = self.curves.forecast(j, 0, baseline.value[int(self.partner[j])], SETTLED)
        misfit = (baseline.value[j] - output) / max(error / max(self.curve_error[j], TINY), 1.0)
        bound = MISFIT_BOUND * baseline.spread[j]
        return clip(misfit, -bound, bound)

    @jit
    def keep(self, row: int) -> None:
        self.joint.keep(row)
        for j in packs(len(self.precision)):
            self.pending[row % PENDING, j] = self.standard[j]
            self.pending_misfit[row % PENDING, j] = self.linear_misfit[j]

    @entry
    def learn(self, row: int, history: History) -> None:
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
            for k in packs(j + 1):
                covariance[k] += weight * (own * standard[k] + 1e-30 - covariance[k])
            if self.partner[j] >= 0:
                slot = history.slot(row)
                x = history.values[int(self.partner[j]), slot]
                self.learn_curve(j, x, history.values[j, slot], row)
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
            for k in range(j):
                self.precision[j, k] = self.precision[k, j] = covariance[j, k]
            # A channel that has hardly moved is given the variance that its spread stands for.
            self.precision[j, j] = max(covariance[j, j], 0.5) + RIDGE + size / rows
            if size <= MOST_CURVED and self.count >= PARTNER_ROWS:
                self.choose_partner(j)
        invert(self.precision, size)
        for j in range(size):
            self.diagonal[j] = self.precision[j, j]

    @jit
    def choose_partner(self, j: int) -> None:
        covariance = self.covariance
        best = -1
        highest = PARTNER_CORRELATION
        for k in range(len(covariance)):
            joint = covariance[max(j, k), min(j, k)]
            correlation = abs(joint) / math.sqrt(covariance[j, j] * covariance[k, k])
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
    def share(self, baseline: Baseline, j: Pack) -> Lanes:
        """Return a channel's part, in any unit, of the current row's joint misfit."""
        misfit = self.linear_misfit[j] / baseline.spread[j]
        return max(0.0, misfit * misfit * self.diagonal[j])
