"""The smallest ball around the window, stated as a box QP."""

import math

import numpy as np

from onlinesvdd._core.balls.expansion import Expansion
from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.simd import dot
from onlinesvdd._core.compiler.struct import struct
from onlinesvdd._core.sliding.model import JUST_OUTSIDE, LARGEST, SMALLEST_RADIUS
from onlinesvdd._core.sliding.window import Window
from onlinesvdd._core.solver.kernels import RBF, Kernel

TOLERANCE = 1e-11  # on the KKT residual, relative to the squared radius
UNDERFLOW = 1e-100  # a smaller kernel sum has lost terms


@struct
class Ball(Expansion):
    """The solver's weights are alpha times `qp.total`, so a point's cap is its own weight and
    stays put while the window's total changes.
    """

    nu: float  # 0 for the hard ball
    cost: float  # replaces nu unless 0
    ridge: float  # 1 / (4 C) where slack is squared, which leaves nu and cost at 0
    precision: float  # as TOLERANCE

    total: float  # the sum of the support's weights
    center_norm2: float
    mu: float
    radius2: float
    boundary_width: float  # a decision this small is rounding
    log_radius: float  # -ln(rho), for radial kernels

    def __init__(
        self,
        window: Window,
        kernel: Kernel,
        *,
        scales: bool,
        tunes_gamma: bool,
        nu: float,
        cost: float,
    ) -> None:
        super().__init__(window, kernel, scales=scales, tunes_gamma=tunes_gamma)
        self.nu = nu
        self.cost = cost
        self.precision = TOLERANCE

    def has_exact_products(self) -> bool:
        """If not, scores are still exact, but `center_norm2` and `radius2` are only near enough to
        set the tolerance.
        """
        return not self.qp.gram.is_rough

    def closeness(self, slots: np.ndarray) -> np.ndarray:
        """Return f(x), the kernel sum over the support, at these points of the window."""
        gram = self.qp.gram
        products = gram.product[slots] - gram.ridge[slots] * self.qp.weights[slots]
        if not self.has_exact_products():
            gram.direct.evaluate_slots(gram, slots, products)
        return products / self.total

    def measure_center(self) -> float:
        """Return the centre's squared length."""
        if self.has_exact_products():
            return self.center_norm2
        slots = np.flatnonzero(self.qp.weights)
        return float(self.qp.weights[slots] @ self.closeness(slots) / (self.total or 1.0))

    @jit
    def bounds(self, slot: int) -> tuple[float, float]:
        weight = self.window.weights[slot]
        return 0.0, math.inf if weight > 0 and self.nu == 0 and self.cost == 0 else weight

    @jit
    def linear_term(self, slot: int) -> float:
        return self.qp.gram.diagonal[slot]

    @jit
    def adapt(self, slot: int) -> None:
        if self.ridge > 0:
            weight = self.window.weights[slot]
            self.qp.gram.ridge[slot] = self.ridge / weight if weight > 0 else 0.0

    @jit
    def weight_to_share(self) -> float:
        total = self.window.total_weight
        if self.cost > 0:
            return min(1 / self.cost, total)
        if self.nu == 0 and total > 0:
            return 1.0
        return self.nu * total

    @jit
    def settle(self) -> None:
        self.solve_plain()

    @jit
    def solve_plain(self) -> None:
        qp = self.qp
        self.total = total = self.weight_to_share()
        qp.pose(total, total)
        while qp.solve() and total > 0:
            self.describe(qp.mu / total)
            if qp.is_accurate():
                break

    @jit
    def describe(self, mu: float) -> None:
        """Derive the ball from the solver's weights and the boundary's multiplier."""
        qp = self.qp
        gram = self.qp.gram
        total = self.total
        square = dot(qp.weights, gram.product, gram.extent) - gram.lift_sum**2
        if self.ridge > 0:
            for i in range(gram.n_support):
                square -= gram.ridge[gram.support_slots[i]] * gram.support_weights[i] ** 2
        self.center_norm2 = square / total / total
        self.place_boundary(mu)
        qp.tolerance = self.precision * self.radius2 * total
        self.boundary_width = qp.allowed_residual() / total
        if self.follows() and self.center_norm2 > 1e6 * abs(mu + self.center_norm2):
            self.review_in = 0  # the origin was left behind

    @jit
    def place_boundary(self, mu: float) -> None:
        self.mu = mu
        self.radius2 = max(mu + self.center_norm2, 0.0)
        self.log_radius = -math.log((1 - mu) / 2) if self.kernel.is_radial() else 0.0

    @jit
    def query_decision(self) -> float:
        gram = self.qp.gram
        closeness = gram.evaluate(self.window.query) / self.total
        decision = gram.probe_own_value - 2 * closeness - self.mu
        return 0.0 if abs(decision) <= self.boundary_width else decision

    @jit
    def query_score(self) -> float:
        decision = self.query_decision()
        if self.kernel.is_radial():
            radius, distance = self.radial_terms()
        else:
            radius = self.mu + self.center_norm2  # below 0 if squared slack empties the ball
            distance = decision + radius
        if decision == 0:
            return 1.0 if self.radius2 > self.boundary_width else 0.0
        if decision < 0:
            return max(distance, 0.0) / radius if radius > max(distance, 0.0) else 1.0
        unit = radius if self.radius2 > self.boundary_width and radius > 0 else SMALLEST_RADIUS
        score = max(min(1 + (distance - radius) / unit, LARGEST), JUST_OUTSIDE)
        if (self.window.flat_feature_moved and self.scales) or unit != radius:
            # The unit is arbitrary, and scores of 1e30 would wreck a running quantile.
            return max(1 + math.log(score), JUST_OUTSIDE)
        return score

    @jit
    def radial_terms(self) -> tuple[float, float]:
        """Return the radius and the distance of the query, just evaluated, as logarithms."""
        return self.log_radius, -self.log_closeness()

    @jit
    def log_closeness(self) -> float:
        """Return ln f(query), just evaluated, for a radial kernel, even where f underflows."""
        closeness = self.qp.gram.probe_sum / self.total
        return math.log(closeness) if closeness > UNDERFLOW else self.weigh_neighbours()

    @jit
    def weigh_neighbours(self) -> float:
        """Leave each support point's share of f(query) in `probe_row`, and return ln f."""
        gram = self.qp.gram
        shares = gram.probe_row
        largest = -math.inf
        total = 0.0
        gram.probe_is_current = False
        for i in range(gram.n_support):
            distance = 0.0
            for j in range(self.kernel.n_features):
                distance += self.feature_distance(j, i)
            exponent = min(self.kernel.gamma * distance, LARGEST)
            shares[i] = math.log(max(gram.support_weights[i], 0.0) / self.total) - exponent
            largest = max(largest, shares[i])
        for i in range(gram.n_support):
            shares[i] = math.exp(shares[i] - largest)
            total += shares[i]
        for i in range(gram.n_support):
            shares[i] /= total
        return largest + math.log(total)

    @jit
    def feature_distance(self, j: int, position: int) -> float:
        gap = abs(self.window.query[j] - self.qp.gram.support_points[j, position])
        return min(gap * gap if self.kernel.kind == RBF else gap, LARGEST)

    @jit
    def query_blame(self) -> None:
        """Split -ln f among the features for a radial kernel. Otherwise blame each for what
        moving it to the support's mean takes off the distance: (x - c)^2 for the linear kernel.
        """
        gram = self.qp.gram
        query = self.window.query
        shares = self.window.shares
        if self.kernel.is_radial():
            self.weigh_neighbours()
            for j in range(self.kernel.n_features):
                shares[j] = 0.0
                for i in range(gram.n_support):
                    shares[j] += gram.probe_row[i] * self.feature_distance(j, i)
            return
        decision = self.query_decision()
        for j in range(self.kernel.n_features):
            value = query[j]
            query[j] = (
                dot(gram.support_points[j], gram.support_weights, gram.n_support) / self.total
            )
            shares[j] = max(decision - self.query_decision(), 0.0)
            query[j] = value
