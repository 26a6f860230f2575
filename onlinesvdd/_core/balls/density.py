"""The density-induced ball: a point's distance from the centre counts times its density."""

import math

from onlinesvdd._core.balls.neighbours import Neighbours
from onlinesvdd._core.balls.quantile import upper_quantile
from onlinesvdd._core.balls.search import TOLERANCE_ROUNDS, RootSearch, SearchedBall
from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.simd import LANES, dot, lane_max, lane_sum, load, splat, store, where
from onlinesvdd._core.compiler.struct import Vector, grown, struct

TIE = 1 - 1e-9  # distances this near each other are equal, in whatever order they were summed


@struct
class DensityBall(SearchedBall):
    """A point's tag is its density weight g; a tag of 0 is replaced by an estimate on arrival.

    The weights a are optimal when they solve the QP with Q_ij = g_i g_j K_ij and
    p = T g (k(x, x) + |c|^2), where T = g'a and the centre c are taken at a itself.

    `radius2` and `mu` describe the boundary that scores use, a quantile of the plain distances.
    """

    strength: float
    neighbours: Neighbours
    reach: Vector  # by slot: the squared distance to the last of the neighbours, on arrival
    levels: Vector  # scratch
    norm_search: RootSearch
    largest_density: float
    primal_radius2: float

    def estimate_by(self, n_neighbours: int, strength: float) -> None:
        self.neighbours = Neighbours(n_neighbours)
        self.strength = strength
        self.search = RootSearch()
        self.norm_search = RootSearch()
        self.search.x = 1.0
        self.qp.gram.adapted = True

    def resized(self) -> None:
        super().resized()
        capacity = len(self.window.weights)
        self.reach = grown(self.reach, capacity)
        self.levels = grown(self.levels, capacity)

    @jit
    def enter(self, slot: int) -> None:
        window = self.window
        reach = self.reach
        weights = window.weights
        weight = window.weights[slot]
        weights[slot] = 0.0  # a point is not its own neighbour
        reach[slot] = self.neighbours.reach(window)
        if window.tags[slot] == 0:
            others = splat(0.0)
            sparser = splat(0.0)
            for i in range(0, window.extent, LANES):
                counted = where(load(weights, i) > 0.0, 1.0, 0.0)
                others += counted
                sparser += where(load(reach, i) >= reach[slot] * TIE, counted, 0.0)
            window.tags[slot] = 1 + self.strength * lane_sum(sparser) / max(lane_sum(others), 1.0)
        weights[slot] = weight
        self.add_to_problem(slot)

    @jit
    def adapt(self, slot: int) -> None:
        gram = self.qp.gram
        density = self.window.tags[slot]
        gram.multiplier[slot] = density
        gram.lift[slot] = density * math.sqrt(self.stiffness)

    @jit
    def linear_term(self, slot: int) -> float:
        if self.kernel.is_radial():
            return self.window.tags[slot]
        own_value = self.qp.gram.diagonal[slot]
        return self.window.tags[slot] * (own_value + self.lifted_shift())

    @jit
    def lifted_shift(self) -> float:
        """Return what p adds to k(x, x): |c|^2, and the lift's share of both."""
        return self.norm_search.x + 2 * self.stiffness

    @jit
    def settle(self) -> None:
        if self.window.total_weight == 0:
            self.solve_for(0.0)
            return
        tags = self.window.tags
        weights = self.window.weights
        largest = splat(0.0)
        for i in range(0, self.window.extent, LANES):
            largest = max(where(load(weights, i) > 0.0, load(tags, i), 0.0), largest)
        self.largest_density = lane_max(largest)
        for _ in range(TOLERANCE_ROUNDS):
            if self.kernel.is_radial():
                self.search_radial()
            else:
                self.search_general()
            self.primal_radius2 = max(self.qp.mu / self.total, 0.0)
            if self.describe_finally(self.threshold_multiplier()):
                break

    @jit
    def solve_for(self, scale: float) -> float:
        """Solve the QP with this factor on p, and return a'Qa."""
        qp = self.qp
        total = self.weight_to_share()
        qp.pose(total, scale * total)
        qp.solve()
        self.total = dot(qp.weights, qp.gram.multiplier, qp.gram.extent)
        return dot(qp.weights, qp.gram.product, qp.gram.extent) / total / total

    @jit
    def search_radial(self) -> None:
        """With k(x, x) = 1, p is g times one unknown, which must equal T (1 + |c|^2)."""
        search = self.search
        qp = self.qp
        highest = 2.5 * self.largest_density
        search.start(min(search.x, 2 * self.largest_density), 0.0, highest)
        while True:
            square = self.solve_for(search.x)
            mean = self.total / qp.total
            tolerance = qp.allowed_residual() / qp.total / self.largest_density
            if not search.moves(search.x - mean - square / mean, tolerance):
                return

    @jit
    def search_general(self) -> None:
        """Find T for each trial |c|^2. The two form a saddle, so both equations are monotone."""
        self.fit_stiffness()
        inner = self.search
        outer = self.norm_search
        qp = self.qp
        if self.stiffness == 0:
            outer.x = 0.0
        highest = qp.gram.largest_own_value()
        outer.start(min(max(outer.x, 0.0), highest), -self.stiffness / 2, 2 * highest)
        while True:
            self.restate_linear_terms()
            norm2 = outer.x + self.stiffness
            inner.start(min(inner.x, 2 * self.largest_density), 0.0, 64 * self.largest_density)
            while True:
                square = self.solve_for(inner.x)
                if self.stiffness == 0:
                    return
                tolerance = qp.allowed_residual() / qp.total / qp.largest_diagonal * inner.x
                if not inner.moves(inner.x - math.sqrt(max(square, 0.0) / norm2), tolerance):
                    break
            excess = self.total / qp.total - inner.x
            unit = 2 * norm2 / inner.x
            if not outer.moves(excess * unit, 8 * tolerance * unit):
                return

    @jit
    def restate_linear_terms(self) -> None:
        qp = self.qp
        tags = self.window.tags
        shift = self.lifted_shift()
        linear = qp.linear
        diagonal = qp.gram.diagonal
        for i in range(0, qp.gram.extent, LANES):
            store(linear, i, load(tags, i) * (load(diagonal, i) + shift))
        qp.settled = False

    @jit
    def threshold_multiplier(self) -> float:
        qp = self.qp
        gram = self.qp.gram
        weights = self.window.weights
        levels = self.levels
        product = gram.product
        diagonal = gram.diagonal
        multiplier = gram.multiplier
        lifted = math.sqrt(self.stiffness) * gram.lift_sum
        unit = 2 / self.total
        for i in range(0, gram.extent, LANES):
            level = load(diagonal, i) - (load(product, i) / load(multiplier, i) - lifted) * unit
            store(levels, i, where(load(weights, i) > 0.0, level, -math.inf))
        allowed = qp.total if self.nu > 0 or self.cost > 0 else 0.0
        return upper_quantile(levels, weights, gram.extent, allowed, self.mu)
