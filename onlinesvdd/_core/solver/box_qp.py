"""The solver under every model: a warm-started primal active-set method for

    minimise b'Qb - p'b   subject to   sum(b) = total,  lower <= b <= upper.

With the gradient g = p - 2Qb, b is optimal when some mu has g <= mu wherever b can rise and
g >= mu wherever b can fall. Points strictly inside their bounds are "free".
"""

import math

from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.simd import (
    LANES,
    Lanes,
    dot,
    lane_bits,
    lane_max,
    lane_min,
    lane_sum,
    load,
    maximum,
    minimum,
    splat,
    store,
    where,
)
from onlinesvdd._core.compiler.struct import (
    Flags,
    Indices,
    Matrix,
    Struct,
    Vector,
    call_python,
    grown,
    struct,
)
from onlinesvdd._core.solver.factor import Factor
from onlinesvdd._core.solver.gram import Gram
from onlinesvdd._core.solver.kernels import Kernel
from onlinesvdd._core.solver.watch import Watch

# Relative to the size of the terms in g:
RESIDUAL_FLOOR = 3e-14  # the smallest residual that float64 can certify
UPDATE_NOISE = 3e-16  # the rounding of one update to the product
# Relative to sum(|b|):
CRUMB = 2e-15  # a weight this near a bound is on it
# Relative to Q's diagonal: with it, a flat direction gives a long step that ends on a bound.
JITTER = 4e-15
WORTH_WATCHING = 10_000  # entries read to update the product; with fewer, looking ahead costs more
SLACK = 3  # room for more than this many times the free points is given back


@struct
class BoxQP(Struct):
    """The problem and its solution. Change it by `add`, `remove` and `pose`, then `solve`.

    After writing to `linear`, `lower` or `upper` directly, clear `settled`; each weight must stay
    within its bounds, and on one unless it is free. After any other change, `restart`.
    """

    gram: Gram
    linear: Vector
    linear_scale: float  # p = linear_scale * linear
    lower: Vector
    upper: Vector
    total: float
    tolerance: float  # on the residual, mu_low - mu_high

    weights: Vector
    mu: float
    mu_low: float
    mu_high: float
    mass: float  # sum(|b|)
    settled: bool
    was_optimal: bool  # as of the last scan, and the sum has not been posed anew since
    recoveries: int

    factor: Factor  # of Q + shift over the free points
    shift: float  # changes no step, as the sum is fixed, but makes the block positive definite
    free: Indices
    is_free: Flags
    moved: Indices  # free at some time since the product was last updated
    n_moved: int
    watch: Watch
    newcomer: int  # the latest point added, if it broke the KKT conditions; or -1
    # When a free point leaves an optimum, the next step's right-hand side is its column. This
    # is only a shortcut: if it is out of date, the step after puts it right.
    aimed_imbalance: float  # NaN if there is none
    aimed_level: float  # relative to the first free point's g
    deficit: float  # total - sum(b)
    largest_diagonal: float
    noise: float  # an estimate of the rounding that has built up in g

    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self.gram, self.factor, self.watch = Gram(kernel), Factor(), Watch()
        self.linear_scale, self.newcomer = 1.0, -1

    def resize(self, points: Matrix) -> None:
        """Use the columns of `points` as the points of slots 0, 1, ..."""
        self.gram.resize(points)
        self._match_gram()

    def preload(self, capacity: int) -> None:
        """Solve for a matrix that is given, not computed: see `Gram.preload`."""
        self.gram.preload(capacity)
        self._match_gram()

    def shrink(self, n_free: int) -> None:
        """Give back the memory of a time with many more free points."""
        self.factor.grow(n_free + 1)
        if not self.gram.preloaded:
            self.gram.grow_lines(self.gram.n_lines)

    def _match_gram(self) -> None:
        for name in ("linear", "lower", "upper", "weights", "free", "is_free", "moved"):
            setattr(self, name, grown(getattr(self, name), len(self.gram.product)))
        self.watch.reserve(len(self.gram.product))

    @jit
    def gradient(self, slot: int) -> float:
        return self.linear_scale * self.linear[slot] - 2 * self.gram.product[slot]

    @jit
    def gradients(self, first: int) -> Lanes:
        product = load(self.gram.product, first)
        return load(self.linear, first) * self.linear_scale - (product + product)

    @jit
    def add(self, slot: int, linear: float, lower: float, upper: float) -> None:
        """Add the point just placed in the Gram matrix. Its weight starts at 0, a bound."""
        self.linear[slot], self.lower[slot], self.upper[slot] = linear, lower, upper
        if lower == upper:
            self.gram.diagonal[slot] = 0.0
        gradient = self.gradient(slot)
        self.watch.strike(slot)
        if self.watch.count > 0 and abs(gradient - self.mu) < self.watch.margin:
            self.watch.add_lanes(slot, 1)
        if upper > 0:
            self.mu_low = max(self.mu_low, gradient)
        if lower < 0:
            self.mu_high = min(self.mu_high, gradient)
        if self.mu_low - self.mu_high > self.allowed_residual():
            self.settled = False
            self.newcomer = (
                slot if gradient in (self.mu_low, self.mu_high) and lower < upper else -1
            )

    @jit
    def add_at_cap(self, slot: int, cap: float) -> None:
        """Add a point whose p and lower bound are 0, and start it at its upper bound."""
        self.upper[slot] = cap
        self.gram.join_support(slot)
        self.set_bound_weight(slot, cap)

    @jit
    def set_bound_weight(self, slot: int, weight: float) -> None:
        self.deficit -= weight - self.weights[slot]
        self.weights[slot], self.moved[0], self.settled = weight, slot, False
        self.gram.set_weights(self.moved, 1, self.weights)
        self.count_rounding(1, 0.0)

    @jit
    def remove(self, slot: int) -> None:
        weight, was_free = self.weights[slot], self.is_free[slot]
        was_level = was_free and self.imbalance() <= self.allowed_residual()
        level = self.gradient(slot) - 2 * weight * self.shift
        if was_free:
            position = 0
            while self.free[position] != slot:
                position += 1
            self.factor.aim_at_column(position, 2 * weight)
            self.bind(position)
        if weight != 0:
            self.set_bound_weight(slot, 0.0)
            self.aimed_imbalance = self.imbalance() if was_level else math.nan
            self.aimed_level = level - self.gradient(self.free[0])
        self.gram.drop(slot)
        self.linear[slot] = self.lower[slot] = self.upper[slot] = self.gram.diagonal[slot] = 0.0
        if slot == self.newcomer:
            self.newcomer = -1

    @jit
    def imbalance(self) -> float:
        """Return the gap in g between the first and last free points: a sign of any change."""
        first, last = self.free[0], self.free[max(self.factor.size - 1, 0)]
        return abs(self.gradient(first) - self.gradient(last))

    @jit
    def pose(self, total: float, linear_scale: float) -> None:
        if total != self.total or linear_scale != self.linear_scale:
            self.total, self.linear_scale, self.settled = total, linear_scale, False
            self.was_optimal = False

    @jit
    def allowed_residual(self) -> float:
        terms = max(self.mass * self.largest_diagonal, abs(self.mu), 1e-280)
        return max(self.tolerance, RESIDUAL_FLOOR * terms)

    @jit
    def is_accurate(self) -> bool:
        return max(self.mu_low - self.mu_high, 2 * self.noise) <= self.allowed_residual()

    @jit
    def solve(self) -> bool:
        """Restore the KKT conditions. Return whether the solution may have changed."""
        self.largest_diagonal = self.gram.largest_diagonal()
        # With no free point, any arrival or expiry can move an end of mu's interval.
        if self.settled and self.factor.size > 0 and self.is_accurate():
            return False
        self.settled = False
        for attempt in range(3):
            if attempt == 2:
                for slot in range(self.gram.extent):
                    self.weights[slot] = min(max(0.0, self.lower[slot]), self.upper[slot])
            if attempt > 0:
                self.recoveries += 1
                self.factor.wipe()
                for slot in range(len(self.gram.product)):
                    self.gram.product[slot] = 0.0
                self.restart()
            if self.pivot():
                self.settled = True
                return True
        raise RuntimeError("the solver did not converge; is the kernel positive semidefinite?")

    @jit
    def pivot(self) -> bool:
        """Alternate between freeing violators and descending. Return False on a stall."""
        budget = 200 + 20 * self.gram.extent
        while budget > 0:
            # After one slide from an optimum, the first scan would tell nothing new.
            has_slid = self.was_optimal and (self.deficit != 0 or self.newcomer >= 0)
            self.was_optimal = False
            if not has_slid or self.factor.size == 0:
                self.scan()
            allowed = self.allowed_residual()
            if not math.isfinite(self.mass + self.mu):
                return False
            if 2 * self.noise > allowed:
                self.recompute()
                budget -= 1
                continue
            if not has_slid and self.deficit == 0 and self.mu_low - self.mu_high <= allowed:
                self.newcomer, self.was_optimal = -1, True
                self.renew_watch()
                return True
            if not 1 / 64 < self.shift / self.wanted_shift() < 64:
                self.refactor()
            self.free_violators(allowed)
            budget -= self.descend()
        return False

    @jit
    def scan(self) -> None:
        """Find mu's interval and the deficit, over every point."""
        weights, lower, upper = self.weights, self.lower, self.upper
        low, high, total, mass = splat(-math.inf), splat(math.inf), splat(0.0), splat(0.0)
        for i in range(0, self.gram.extent, LANES):
            weight, gradient = load(weights, i), self.gradients(i)
            can_rise = where(weight < load(upper, i), gradient, -math.inf)
            can_fall = where(weight > load(lower, i), gradient, math.inf)
            low, high = maximum(low, can_rise), minimum(high, can_fall)
            total += weight
            mass += abs(weight) + gradient * 0.0  # or a NaN in g would go unseen
        self.mu_low, self.mu_high, self.mass = lane_max(low), lane_min(high), lane_sum(mass)
        self.deficit = self.total - lane_sum(total)
        no_room = self.mu_low == -math.inf if self.deficit > 0 else self.mu_high == math.inf
        if no_room or abs(self.deficit) <= 2 * CRUMB * self.mass:
            self.deficit = 0.0
        if self.mu_low == -math.inf:
            self.mu = 0.0 if self.mu_high == math.inf else self.mu_high
        elif self.mu_high == math.inf:
            self.mu = self.mu_low
        else:
            self.mu = (self.mu_low + self.mu_high) / 2

    @jit
    def free_violators(self, allowed: float) -> None:
        """Choose the points that the next descent moves, and set its right-hand side."""
        factor, size = self.factor, self.factor.size
        newcomer, self.newcomer = self.newcomer, -1
        aimed_imbalance, self.aimed_imbalance = self.aimed_imbalance, math.nan
        least, most = math.inf, -math.inf
        for k in range(size):
            self.moved[k] = self.free[k]
            factor.work[k] = gradient = self.gradient(self.free[k])
            least, most = min(least, gradient), max(most, gradient)
        self.n_moved = size
        if size == 0:
            if self.deficit >= 0:
                self.free_beyond(self.mu_low, -math.inf, self.mu, 1)
            if self.deficit <= 0:
                self.free_beyond(math.inf, self.mu_high, self.mu, 1)
            return
        level = (least + most) / 2
        if most - least > allowed / 2 and aimed_imbalance == self.imbalance() > 0:
            level = self.gradient(self.free[0]) + self.aimed_level
        elif most - least > allowed / 2:
            for k in range(size):
                factor.work[k] -= level
            factor.solve_transposed(factor.target)
        else:
            # Taking the rounding as zero makes sure that a violator steps away from its bound.
            factor.clear_target()
        if newcomer >= 0 and not self.is_free[newcomer]:
            self.set_free(newcomer, level)
        elif most - least <= allowed / 2 and self.deficit == 0:
            worst = max(self.mu_low - level, level - self.mu_high)
            # Many free points mean a narrow kernel, under which violators hardly interact.
            count = 1 + size // 16
            margin = max(worst * (0.999 if count == 1 else 0.01), 0.4 * allowed)
            self.free_beyond(level + margin, level - margin, level, count)

    @jit
    def free_beyond(self, above: float, below: float, level: float, count: int) -> None:
        """Free up to `count` points that can rise with g >= above, or fall with g <= below."""
        for i in range(0, self.gram.extent, LANES):
            weight, gradient = load(self.weights, i), self.gradients(i)
            rises = (gradient >= above) & (weight < load(self.upper, i))
            chosen = rises | ((gradient <= below) & (weight > load(self.lower, i)))
            bits = lane_bits(chosen)
            slot = i - 1
            while bits:
                slot, wanted, bits = slot + 1, bits & 1, bits >> 1
                if wanted and not self.is_free[slot]:
                    self.set_free(slot, level)
                    count -= 1
                    if count == 0:
                        return

    @jit
    def set_free(self, slot: int, level: float) -> None:
        line = self.gram.hold(slot)
        self.watch.strike(slot)
        factor, free, lines, shift = self.factor, self.free, self.gram.lines, self.shift
        work, size = factor.work, factor.size
        for k in range(size):
            work[k] = lines[line, free[k]] + shift
        own_entry = lines[line, slot] + shift
        jitter = JITTER * own_entry * (1 + size / 16)  # the rounding grows with the block
        factor.append(own_entry + jitter, jitter, self.gradient(slot) - level)
        free[size] = self.moved[self.n_moved] = slot
        self.is_free[slot] = True
        self.n_moved += 1

    @jit
    def bind(self, position: int) -> None:
        free = self.free
        self.is_free[free[position]] = False
        self.factor.delete(position)
        for k in range(position, self.factor.size):
            free[k] = free[k + 1]

    @jit
    def descend(self) -> int:
        """Minimise over the free points, binding each that meets a bound. Count the steps."""
        steps = 1
        while self.factor.size > 0:
            if self.newton_step() and not self.free_watched_violators():
                break
            steps += 1
        weights, crumb = self.weights, CRUMB * self.mass
        for k in range(self.factor.size - 1, -1, -1):
            slot = self.free[k]
            below, above = weights[slot] - self.lower[slot], self.upper[slot] - weights[slot]
            if min(below, above) <= crumb and self.gram.ridge[slot] == 0:  # a ridge magnifies it
                weights[slot] = self.lower[slot] if below < above else self.upper[slot]
                self.bind(k)
        ridge_step = self.gram.set_weights(self.moved, self.n_moved, weights)
        for k in range(self.n_moved):
            if not self.is_free[self.moved[k]]:
                self.gram.release(self.moved[k])
        self.count_rounding(self.n_moved, ridge_step)
        return steps

    @jit
    def count_rounding(self, n_columns: int, ridge_step: float) -> None:
        """Most errors add as a random walk, but repeated points repeat theirs."""
        rounding = UPDATE_NOISE * (self.mass * self.largest_diagonal + ridge_step)
        self.noise = math.hypot(self.noise, rounding * math.sqrt(1 + n_columns / 4)) + rounding / 2

    @jit
    def renew_watch(self) -> None:
        watch, weights, lower, upper = self.watch, self.weights, self.lower, self.upper
        watch.count, margin, mu = 0, watch.margin, self.mu
        if self.factor.size * self.gram.extent < WORTH_WATCHING:
            return
        for i in range(0, self.gram.extent, LANES):
            weight, bottom, top = load(weights, i), load(lower, i), load(upper, i)
            is_bound = ((weight <= bottom) | (weight >= top)) & (bottom < top)
            watch.add_lanes(i, lane_bits(is_bound & (abs(self.gradients(i) - mu) < margin)))
        watch.steer_margin(self.allowed_residual(), self.allowed_residual() / RESIDUAL_FLOOR)

    @jit
    def free_watched_violators(self) -> bool:
        """Free the watched points that the steps so far have made violators, if any.

        That is far cheaper to learn now than after updating every gradient.
        """
        gram, factor, weights, watch = self.gram, self.factor, self.weights, self.watch
        if watch.count == 0 or not watch.take_steps(gram, self.moved, self.n_moved, weights):
            return False
        n_before, level = factor.size, self.gradient_ahead(self.free[0])
        margin, self.deficit = 100 * self.allowed_residual(), 0.0
        factor.clear_target()
        for k in range(watch.count - 1, -1, -1):  # backwards, as a point that is freed is struck
            slot = watch.slots[k]
            excess = self.gradient_ahead(slot) - level
            rises = excess > margin and weights[slot] < self.upper[slot]
            if rises or (excess < -margin and weights[slot] > self.lower[slot]):
                self.set_free(slot, self.gradient(slot) - excess)
        return factor.size > n_before

    @jit
    def gradient_ahead(self, slot: int) -> float:
        return self.gradient(slot) - 2 * self.watch.product_change(self.gram, slot)

    @jit
    def newton_step(self) -> bool:
        """Step towards the free points' optimum. Return False if a bound stopped it short."""
        factor, free, weights, lower, upper = (
            self.factor,
            self.free,
            self.weights,
            self.lower,
            self.upper,
        )
        ones, target, work, size = factor.ones, factor.target, factor.work, factor.size
        norm2 = dot(ones, ones, size)
        for k in range(0, size, LANES):
            store(work, k, load(target, k) * (0.5 if size > 1 else 0.0))
        for _ in range(2):  # where p dwarfs Q, once would leave rounding that breaks the sum
            excess = (dot(ones, work, size) - self.deficit) / norm2
            for k in range(0, size, LANES):
                store(work, k, load(work, k) - load(ones, k) * excess)
        factor.solve()
        direction, length, blocker = factor.result, 1.0, -1
        for k in range(size):
            slot, step = free[k], direction[k]
            reached = weights[slot] + length * step
            if reached < lower[slot] or reached > upper[slot]:
                bound = upper[slot] if step > 0 else lower[slot]
                length, blocker = max((bound - weights[slot]) / step, 0.0), k
        for k in range(size):
            slot = free[k]
            weights[slot] = min(
                max(weights[slot] + length * direction[k], lower[slot]), upper[slot]
            )
        if blocker < 0:
            return True
        slot = free[blocker]
        weights[slot] = upper[slot] if direction[blocker] > 0 else lower[slot]
        for k in range(0, size, LANES):
            store(target, k, load(work, k) * (2 * (1 - length)))
        self.deficit *= 1 - length
        self.bind(blocker)
        return False

    @jit
    def wanted_shift(self) -> float:
        return self.largest_diagonal if self.largest_diagonal > 1e-280 else 1.0

    @jit
    def refactor(self) -> None:
        self.factor.clear()
        self.aimed_imbalance = math.nan
        self.shift, self.n_moved = self.wanted_shift(), 0
        for slot in range(len(self.is_free)):
            self.is_free[slot] = False
            if self.lower[slot] < self.weights[slot] < self.upper[slot]:
                self.set_free(slot, 0.0)

    @jit
    def recompute(self) -> None:
        self.gram.recompute(self.weights)
        for slot in range(self.gram.extent):
            if self.lower[slot] == self.upper[slot]:
                self.gram.diagonal[slot] = 0.0
        self.largest_diagonal = self.gram.largest_diagonal()
        self.noise = UPDATE_NOISE * self.mass * self.largest_diagonal

    @jit
    def restart(self) -> None:
        """Rebuild everything from the points, the bounds and `weights`, whatever their sum."""
        self.watch.count, self.was_optimal = 0, False
        self.gram.reset(self.weights)
        self.recompute()
        self.refactor()
        if len(self.factor.upper) > SLACK * (self.factor.size + LANES):
            call_python(self, "shrink", self.factor.size)
        self.settled, self.newcomer = False, -1
