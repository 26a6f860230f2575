"""The solver's matrix Q, and its product with the weights."""

from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.simd import LANES, dot, lane_max, load, splat, where
from onlinesvdd._core.compiler.struct import Indices, Matrix, Vector, grown, struct
from onlinesvdd._core.solver.columns import SCRATCH, add_rows
from onlinesvdd._core.solver.kernels import CALLABLE, RBF
from onlinesvdd._core.solver.rough_columns import RoughColumns

MANY_LINES = 8  # The order in which fewer are read makes no difference to the time.


@struct
class Gram(RoughColumns):
    """Keeps `product` = Q @ weights as points come and go and weights change.

    While `is_rough`, that holds only to within `error` for a point with no line.
    """

    diagonal: Vector  # k(x, x), or 0 for a slot that can take no weight
    lift_sum: float  # lift @ weights
    adds_backwards: bool

    def resize(self, points: Matrix) -> None:
        super().resize(points)
        self.diagonal = grown(self.diagonal, points.shape[1])

    @jit
    def largest_diagonal(self) -> float:
        if not self.adapted:
            return self.largest_own_value()
        diagonal = self.diagonal
        multiplier = self.multiplier
        lift = self.lift
        largest = splat(0.0)
        for i in range(0, self.extent, LANES):
            own = load(diagonal, i)
            factor = load(multiplier, i)
            extra = load(lift, i)
            entry = where(own > 0.0, own * factor * factor + extra * extra, 0.0)
            largest = max(entry, largest)
        return lane_max(largest)

    @jit
    def largest_own_value(self) -> float:
        if self.kernel.is_radial() and not self.preloaded:
            return 1.0
        diagonal = self.diagonal
        largest = splat(0.0)
        for i in range(0, self.extent, LANES):
            largest = max(load(diagonal, i), largest)
        return lane_max(largest)

    @entry
    def place(self, slot: int) -> None:
        """Take in the point now stored in `slot`. It has no weight."""
        self.product[slot] = self.evaluate_slot(slot)
        self.diagonal[slot] = self.probe_own_value
        self.extent = max(self.extent, slot + 1)
        if self.has_unlisted_feature(self.center):
            self.list_features()
            if self.is_rough:  # The copy may never have had this feature.
                self.rough.copy_all(self)
        if self.is_rough:
            self.extend_rough_lines(slot)
        else:
            self.extend_lines(slot)
        if self.adapted:
            self.adapt_product(slot)
        if self.kernel.kind == CALLABLE:
            for i in range(self.n_support):
                both = self.probe_own_value + self.diagonal[self.support_slots[i]]
                if 2 * abs(self.probe_row[i]) > both * (1 + 1e-5):
                    raise ValueError("the kernel is not positive semidefinite: is it a distance?")

    @jit
    def adapt_product(self, slot: int) -> None:
        self.product[slot] *= self.multiplier[slot]
        self.product[slot] += self.lift[slot] * self.lift_sum

    @entry
    def hold(self, slot: int) -> int:
        """Cache the column of a point whose weight is about to move, and return its line."""
        line = self.line_of[slot]
        if line == SCRATCH:
            line = self.cache_rough_column(slot) if self.is_rough else self.cache_column(slot)
        self.join_support(slot)
        self.idle_since[line] = 0
        return line

    @jit
    def set_support_weight(self, slot: int, weight: float) -> None:
        """Change a weight for `evaluate` alone. The caller answers for `product`."""
        self.join_support(slot)
        self.support_weights[self.support_position[slot] - 1] = weight
        self.probe_is_current = False
        self.drop(slot)

    @jit
    def follow_weights(self, weights: Vector) -> None:
        """Do the same for every weight."""
        position_of = self.support_position
        support_weights = self.support_weights
        for slot in range(self.extent):
            if (weights[slot] != 0) != (position_of[slot] > 0):
                self.set_support_weight(slot, weights[slot])
                support_weights = self.support_weights  # The support may have grown.
        for position in range(self.n_support):
            support_weights[position] = weights[self.support_slots[position]]
        self.probe_is_current = False

    @jit
    def support_weight(self, slot: int, weights: Vector) -> float:
        return weights[slot] * self.multiplier[slot] if self.adapted else weights[slot]

    @jit
    def step_ahead(self, slot: int, weights: Vector) -> float:
        """Return the change in a support point's weight that `product` has yet to follow."""
        position = self.support_position[slot] - 1
        step = self.support_weight(slot, weights) - self.support_weights[position]
        return step / self.multiplier[slot] if self.adapted and step != 0 else step

    @entry
    def set_weights(self, slots: Indices, count: int, weights: Vector) -> float:
        """Give each of `slots[:count]`, all in the support, its value from `weights`.

        Return the largest change that the ridge made to the product.
        """
        batched = 0
        ridge_step = 0.0
        for k in range(count):
            slot = slots[k]
            step = self.step_ahead(slot, weights)
            position = self.support_position[slot] - 1
            if step == 0:
                continue
            self.support_weights[position] = self.support_weight(slot, weights)
            if self.adapted:
                self.lift_sum += step * self.lift[slot]
            ridge_step = max(ridge_step, abs(step) * self.ridge[slot])
            self.batch_lines[batched] = (
                self.rough_column(slot) if self.is_rough else self.column(slot)
            )
            self.batch_steps[batched] = step
            batched += 1
            if self.line_of[slot] == SCRATCH:  # The next such column would overwrite this one.
                self.add_lines(batched)
                batched = 0
        self.add_lines(batched)
        self.probe_is_current = False
        return ridge_step

    @entry
    def add_lines(self, count: int) -> None:
        """Add the batch to the product."""
        which = self.batch_lines
        steps = self.batch_steps
        # Starting where the last batch ended finds those lines still in the CPU's cache.
        self.adds_backwards ^= count > MANY_LINES
        for k in range(count // 2 if self.adds_backwards else 0):
            other = count - 1 - k
            which[k], which[other] = which[other], which[k]
            steps[k], steps[other] = steps[other], steps[k]
        if not self.is_rough:
            add_rows(self.lines, which, steps, count, self.product, self.extent)
        elif count > 0:
            self.add_rough_lines(count)

    @jit
    def reset(self, weights: Vector) -> None:
        """Hold nothing, and make the support from `weights`. `recompute` must follow."""
        if not self.preloaded:
            self.n_lines = 1
            for slot in range(len(self.product)):
                self.line_of[slot] = SCRATCH
            self.list_features()
        self.clear_support()
        for slot in range(self.extent):
            if weights[slot] != 0:
                self.join_support(slot)
                self.support_weights[self.n_support - 1] = self.support_weight(slot, weights)

    @jit
    def recompute(self, weights: Vector) -> None:
        """Compute the product afresh, free of accumulated rounding."""
        if self.is_rough:
            self.recompute_roughly()
        elif self.kernel.kind == RBF and not self.preloaded:
            self.sum_rbf(self.product)
        if self.adapted:
            self.lift_sum = dot(self.lift, weights, self.extent)
        for slot in range(self.extent):
            if self.preloaded:
                self.product[slot] = dot(self.lines[slot + 1], weights, self.extent)
                continue
            if self.kernel.kind == RBF:
                self.diagonal[slot] = 1.0
            else:
                self.product[slot] = self.evaluate_slot(slot)
                self.diagonal[slot] = self.probe_own_value
            if self.adapted:
                self.adapt_product(slot)
            self.product[slot] += self.ridge[slot] * weights[slot]
