"""The solver under every model: a warm-started primal active-set method.

`problem.py` states the problem and tests a solution, `free_set.py` takes the Newton steps,
`watch.py` looks ahead for violators, and `precision.py` keeps the test exact under float32 columns.
This file edits the problem, and chooses what to free.
"""

import math

from numba.cpython.unsafe.numbers import trailing_zeros

from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.simd import LANES, lane_bits, lane_max, load
from onlinesvdd._core.compiler.struct import Matrix, call_python, struct
from onlinesvdd._core.solver.kernels import Kernel
from onlinesvdd._core.solver.precision import MixedPrecision
from onlinesvdd._core.solver.problem import NEITHER

# A factor with room for this many times the free points gives its memory back.
SPARE_ROOM = 3
# One more violator is freed at a time for each this many free points: many of them mean a narrow
# kernel, under which violators hardly interact.
FREE_PER_VIOLATOR = 16
# More are freed while each is novel: it has this share of its k(x, x) apart from the free points.
# One that is not will push another out, and the scan then tells little of the rest.
LEAST_NOVELTY = 0.01
FREE_PER_NOVEL_VIOLATOR = 4
LEAST_VIOLATION = 0.01  # as a share of the worst; a smaller one is likely to go by itself


@struct
class BoxQP(MixedPrecision):
    """The problem and its solution. Change it by `add`, `remove` and `pose`, then `solve`.

    After writing to `linear` directly, clear `settled`. After any other change, `restart`.
    """

    settled: bool  # Nothing that matters has changed since the last `solve`.
    was_optimal: bool  # as of the last scan
    newcomer: int  # the latest point added, if it broke the KKT conditions; or -1
    recoveries: int

    # When a free point leaves an optimum, the next step's right-hand side is its column, which
    # saves a triangular solve. If that is out of date, the step after puts it right.
    aimed_imbalance: float  # `imbalance` just after it left, or NaN
    aimed_level: float  # the g to aim at, relative to the first free point's

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.newcomer = -1

    def resize(self, points: Matrix) -> None:
        """Use the columns of `points` as the points of slots 0, 1, ..."""
        self.gram.resize(points)
        self.match_gram()

    def preload(self, capacity: int) -> None:
        """Solve for a matrix that is given, not computed: see `Gram.preload`."""
        self.gram.preload(capacity)
        self.match_gram()

    def shrink(self, n_free: int) -> None:
        """Give back the memory of a time with many more free points."""
        self.factor.grow(n_free + 1)
        if not self.gram.preloaded:
            self.gram.grow_lines(self.gram.n_lines)

    @entry
    def add(self, slot: int, linear: float, lower: float, upper: float) -> None:
        """Add the point just placed in the Gram matrix. Its weight starts at 0, a bound."""
        self.linear[slot] = linear
        self.lower[slot] = lower
        self.upper[slot] = upper
        self.note_way(slot)
        if lower == upper:
            self.gram.diagonal[slot] = 0.0
        gradient = self.gradient(slot)
        self.unwatch(slot)
        if self.n_watched > 0 and abs(gradient - self.mu) < self.watch_margin:
            self.watch_lanes(slot, 1)
        if upper > 0:
            self.mu_low = max(self.mu_low, gradient)
        if lower < 0:
            self.mu_high = min(self.mu_high, gradient)
        if self.mu_low - self.mu_high > self.allowed_residual():
            self.settled = False
            is_worst = gradient == self.mu_low or gradient == self.mu_high
            self.newcomer = slot if is_worst and lower < upper else -1

    @jit
    def add_at_cap(self, slot: int, cap: float) -> None:
        """Add a point whose p and lower bound are 0, and start it at its upper bound."""
        self.upper[slot] = cap
        self.set_bound_weight(slot, cap)
        self.note_way(slot)

    @jit
    def set_bound_weight(self, slot: int, weight: float) -> None:
        self.gram.join_support(slot)
        self.deficit -= weight - self.weights[slot]
        self.weights[slot] = weight
        self.settled = False
        self.moved[0] = slot
        self.gram.set_weights(self.moved, 1, self.weights)
        self.count_rounding(1, 0.0)

    @jit
    def remove(self, slot: int) -> None:
        self.pin(slot, 0.0)
        self.linear[slot] = self.gram.diagonal[slot] = 0.0

    @entry
    def pin(self, slot: int, weight: float) -> None:
        """Give a point a weight that it keeps from now on."""
        drop = self.weights[slot] - weight
        was_free = self.is_free[slot]
        was_level = was_free and self.imbalance() <= self.allowed_residual()
        level = self.gradient(slot) - 2 * drop * self.shift
        if was_free:
            position = 0
            while self.free[position] != slot:
                position += 1
            self.factor.aim_at_column(position, 2 * drop)
            self.bind(position)
        if drop != 0:
            self.set_bound_weight(slot, weight)
            self.aimed_imbalance = self.imbalance() if was_level else math.nan
            self.aimed_level = level - self.gradient(self.free[0])
        self.gram.drop(slot)
        self.lower[slot] = self.upper[slot] = weight
        self.way[slot] = NEITHER
        if slot == self.newcomer:
            self.newcomer = -1

    @jit
    def imbalance(self) -> float:
        """Return the gap in g between the first and last free points: a sign of any change."""
        last = self.free[max(self.factor.size - 1, 0)]
        return abs(self.gradient(self.free[0]) - self.gradient(last))

    @jit
    def pose(self, total: float, linear_scale: float) -> None:
        if total != self.total or linear_scale != self.linear_scale:
            self.deficit += total - self.total
            self.total = total
            self.linear_scale = linear_scale
            self.settled = False

    @entry
    def solve(self) -> bool:
        """Restore the KKT conditions. Return whether the solution may have changed."""
        self.largest_diagonal = self.gram.largest_diagonal()
        # With no free point, any arrival or expiry can move an end of mu's interval.
        if self.settled and self.factor.size > 0 and self.is_accurate():
            return False
        while True:
            self.converge()
            if not self.wants_other_precision():
                return True
            self.switch_precision()
            self.restart()

    @jit
    def converge(self) -> None:
        self.settled = False
        for attempt in range(3):
            if attempt > 0:
                self.recover(attempt == 2)
            if self.pivot(attempt > 0):
                self.settled = True
                return
        raise RuntimeError("the solver did not converge; is the kernel positive semidefinite?")

    @jit
    def recover(self, from_nothing: bool) -> None:
        """After a stall, clear whatever may hold a NaN, and perhaps the weights too."""
        self.recoveries += 1
        self.factor.wipe()
        if self.gram.is_rough:
            self.switch_precision()
        for slot in range(len(self.weights)):
            self.gram.product[slot] = 0.0
            if from_nothing:
                self.weights[slot] = min(max(0.0, self.lower[slot]), self.upper[slot])
        self.restart()

    @jit
    def pivot(self, is_wary: bool) -> bool:
        """Alternate between freeing violators and descending. Return False on a stall.

        If wary, free them one at a time: nearly equal ones can otherwise block each other for ever.
        """
        # After one slide from an optimum, a scan would tell nothing new.
        has_slid = self.was_optimal and (self.deficit != 0 or self.newcomer >= 0)
        scans = not has_slid or self.factor.size == 0
        self.was_optimal = False
        budget = 200 + 20 * self.gram.extent
        while budget > 0:
            if not self.shift_fits():
                self.refactor()
                self.aimed_imbalance = math.nan
            least, most = self.gather_free()
            if scans and not self.examine(least, most):
                return False
            allowed = self.allowed_residual()
            if 2 * self.noise > allowed or self.gram.is_worn():
                self.recompute()
                budget -= 1
            elif scans and self.deficit == 0 and self.mu_low - self.mu_high <= allowed:
                self.newcomer = -1
                self.was_optimal = True
                self.renew_watch()
                return True
            else:
                self.free_violators(least, most, scans, is_wary)
                budget -= self.descend()
            scans = True
        return False

    @jit
    def free_violators(self, least: float, most: float, was_scanned: bool, is_wary: bool) -> None:
        """Choose the points that the next descent moves, given the free points' range of g."""
        allowed = self.allowed_residual()
        is_level = most - least <= allowed / 2
        if self.factor.size == 0:
            if self.deficit >= 0:
                self.free_worst(self.mu_low, -math.inf, self.mu)
            if self.deficit <= 0:
                self.free_worst(math.inf, self.mu_high, self.mu)
        else:
            level = self.aim((least + most) / 2, is_level)
            if self.newcomer >= 0 and not self.is_free[self.newcomer]:
                self.free_violator(self.newcomer, level)
            elif was_scanned and is_level and self.deficit == 0:
                worst = max(self.mu_low - level, level - self.mu_high)
                margin = max(LEAST_VIOLATION * worst, 0.4 * allowed + self.doubt)
                self.free_several(level, margin, 0 if is_wary else self.factor.size)
        self.newcomer = -1
        self.aimed_imbalance = math.nan

    @jit
    def aim(self, level: float, is_level: bool) -> float:
        """Set the right-hand side to the free points' g less a level, and return that level."""
        factor = self.factor
        if is_level:
            # Taking the rounding as zero makes sure that a violator steps away from its bound.
            factor.clear_target()
        elif self.aimed_imbalance == self.imbalance() > 0:
            return self.gradient(self.free[0]) + self.aimed_level
        else:
            for k in range(factor.size):
                factor.work[k] -= level
            factor.solve_transposed(factor.target)
        return level

    @jit
    def free_several(self, level: float, margin: float, n_free: int) -> None:
        """Free the worst violator, and as many more as suit a set of `n_free` points."""
        factor = self.factor
        for k in range(1 + n_free // FREE_PER_NOVEL_VIOLATOR):
            if not self.free_worst(level + margin, level - margin, level):
                break
            is_novel = factor.diagonal[factor.size - 1] ** 2 >= LEAST_NOVELTY * self.shift
            if k >= n_free // FREE_PER_VIOLATOR and not is_novel:
                break

    @jit
    def free_worst(self, above: float, below: float, level: float) -> bool:
        """Free the scan's worst point that can rise with g >= above, or fall with g <= below.

        Return False if there is none left.
        """
        # An infinite limit admits nothing, as the difference is then NaN or negative.
        rise = load(self.lane_low, 0) - above
        fall = below - load(self.lane_high, 0)
        worst = lane_max(max(max(-1.0, fall), rise))
        if worst < 0:
            return False
        rising = lane_bits(rise >= worst)
        slot = self.take_from_lane(trailing_zeros(rising or lane_bits(fall >= worst)), rising != 0)
        if slot >= 0:
            self.free_violator(slot, level)
        return slot >= 0

    @jit
    def free_violator(self, slot: int, level: float) -> None:
        line = self.gram.hold(slot)  # This makes a rough gradient exact.
        self.set_free(slot, line, self.gradient(slot) - level)

    @jit
    def descend(self) -> int:
        """Minimise over the free points, binding each that meets a bound. Count the steps."""
        steps = 1
        while self.factor.size > 0:
            if self.newton_step() and not self.free_watched_violators():
                break
            steps += 1
        self.commit_steps()
        return steps

    @entry
    def restart(self) -> None:
        """Rebuild everything from the points, the bounds and `weights`, whatever their sum."""
        self.gram.reset(self.weights)
        self.recompute()
        self.refactor()
        if len(self.factor.upper) > SPARE_ROOM * (self.factor.size + LANES):
            call_python(self, "shrink", self.factor.size)
        self.settled = self.was_optimal = False
        self.n_watched = 0
        self.newcomer = -1
        self.aimed_imbalance = math.nan
