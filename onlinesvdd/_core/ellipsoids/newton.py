"""One Newton step of an ellipsoid's weights, within a pool."""

import math

from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.simd import LANES, dot, load, splat, store
from onlinesvdd._core.compiler.struct import Vector, grown, struct
from onlinesvdd._core.ellipsoids.pool import Pool
from onlinesvdd._core.ellipsoids.secants import Secants

CRUMB = 1e-13  # a weight this near a bound is on it


@struct
class Newton(Pool):
    """`propose` a step, `move` along it until the distances suit, then `remember_step`."""

    deficit: float  # 1 - the sum of all weights
    mu: float  # the multiplier of the sum, as of the last proposal
    secants: Secants
    was_balanced: bool  # the step started with no deficit
    origin: Vector  # the weights where it started
    origin_distances: Vector
    goal: Vector
    gradient: Vector  # the distances less a level, which would only cancel

    def __init__(self) -> None:
        super().__init__()
        self.secants = Secants()
        self.grow_matrix(1)

    def grow_matrix(self, size: int) -> None:
        super().grow_matrix(size)
        capacity = len(self.qp.weights)
        self.secants.reserve(capacity)
        for name in ("origin", "origin_distances", "goal", "gradient"):
            setattr(self, name, grown(getattr(self, name), capacity))

    @jit
    def remember_step(self) -> None:
        """Keep the step just taken, if it only moved weight among points that are still free."""
        secants, weights, origin, is_free = self.secants, self.weights, self.origin, self.qp.is_free
        step, fall = secants.steps[secants.count], secants.falls[secants.count]
        distances, before, usable = self.distances, self.origin_distances, self.was_balanced
        store(step, (self.size - 1) & -LANES, splat(0.0))
        store(fall, (self.size - 1) & -LANES, splat(0.0))
        for k in range(self.size):
            step[k], fall[k] = weights[k] - origin[k], before[k] - distances[k]
            usable &= is_free[k] | (step[k] == 0)
        if usable:
            secants.keep(self.size)
        else:
            secants.count = 0

    @jit
    def start_step(self, level: float) -> None:
        """Put the best start that past steps give in `goal`, and its gradient in `gradient`."""
        weights, caps, distances = self.weights, self.caps, self.distances
        goal, gradient = self.goal, self.gradient
        origin, before = self.origin, self.origin_distances
        for _ in range(2):
            store(gradient, (self.size - 1) & -LANES, splat(0.0))
            for k in range(self.size):
                origin[k] = goal[k] = weights[k]
                before[k], gradient[k] = distances[k], distances[k] - level
            self.secants.improve(goal, gradient, self.size)
            feasible = True
            for k in range(self.size):
                feasible &= (goal[k] >= 0) & (goal[k] <= caps[k])
            if feasible:
                break
            self.secants.count = 0
        self.was_balanced = abs(self.deficit) <= CRUMB

    @jit
    def propose(self, level: float, tolerance: float) -> float:
        """Set `goal`. Return the slope of the Lagrangian along the step to it."""
        self.start_step(level)
        if not (self.was_balanced and self.step_free_points(level)):
            self.step_by_qp(level, tolerance)
        weights, caps, distances, goal = self.weights, self.caps, self.distances, self.goal
        slope, mu = 0.0, self.mu
        for k in range(self.size):
            if min(goal[k], caps[k] - goal[k]) <= CRUMB:
                goal[k] = 0.0 if 2 * goal[k] < caps[k] else caps[k]
            slope += (distances[k] - mu) * (goal[k] - weights[k])
        return slope

    @jit
    def step_by_qp(self, level: float, tolerance: float) -> None:
        qp, caps, goal, gradient = self.qp, self.caps, self.goal, self.gradient
        variables, lower, upper, linear = qp.weights, qp.lower, qp.upper, qp.linear
        product, before, total = qp.gram.product, gradient, 0.0
        for k in range(self.size):
            lower[k], upper[k] = variables[k] - goal[k], variables[k] + (caps[k] - goal[k])
            linear[k] = gradient[k] + level + 2 * product[k]
            before[k] = variables[k]
            total += variables[k]
        qp.pose(total + self.deficit, 1.0)
        qp.tolerance, qp.settled = tolerance, False
        qp.solve()
        for k in range(self.size):
            goal[k] += variables[k] - before[k]
        self.mu = qp.mu

    @jit
    def step_free_points(self, level: float) -> bool:
        """Step by the QP's factor alone, unless some point would meet or leave a bound.

        This spares the QP's pass over its matrix, which is most of the cost of a large step.
        """
        factor, free, is_free = self.qp.factor, self.qp.free, self.qp.is_free
        size = factor.size
        caps, goal, gradient, work, mu = self.caps, self.goal, self.gradient, factor.work, 0.0
        for k in range(size):
            mu += gradient[free[k]] / size
        stays = size > 1
        for k in range(self.size):
            wanted = goal[k] < caps[k] if gradient[k] > mu else goal[k] > 0
            stays &= is_free[k] | (not wanted)
        if not stays:
            return False
        for k in range(size):
            work[k] = gradient[free[k]] - mu
        factor.solve_transposed(factor.target)
        excess = dot(factor.ones, factor.target, size) / dot(factor.ones, factor.ones, size)
        for k in range(0, size, LANES):
            store(work, k, (load(factor.target, k) - load(factor.ones, k) * excess) * 0.5)
        factor.solve()
        steps = factor.result
        for k in range(size):
            stays &= 0 < goal[free[k]] + steps[k] < caps[free[k]]
        if stays:
            for k in range(size):
                goal[free[k]] += steps[k]
            self.mu = level + mu + excess
        return stays

    @jit
    def move(self, length: float) -> float:
        """Go this share of the way from `origin` to `goal`. Return the weight added since."""
        weights, origin, goal = self.weights, self.origin, self.goal
        added = before = 0.0
        for k in range(self.size):
            before += weights[k] - origin[k]
            weights[k] = goal[k] + (1 - length) * (origin[k] - goal[k])
            added += weights[k] - origin[k]
        self.deficit -= added - before
        return added

    @jit
    def interval(self) -> tuple[float, float]:
        """Return the largest distance of a member that can rise, and the least that can fall."""
        weights, caps, distances = self.weights, self.caps, self.distances
        low, high = -math.inf, math.inf
        for k in range(self.size):
            low = max(low, distances[k] if weights[k] < caps[k] else -math.inf)
            high = min(high, distances[k] if weights[k] > 0 else math.inf)
        return low, high
