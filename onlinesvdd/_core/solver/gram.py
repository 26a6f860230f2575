"""The solver's matrix Q = K + diag(ridge): its columns, and its product with the weights."""

import numpy as np

from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.simd import (
    LANES,
    dot,
    lane_max,
    load,
    maximum,
    padded,
    splat,
    store,
    where,
)
from onlinesvdd._core.compiler.struct import (
    Indices,
    Matrix,
    Vector,
    call_python,
    grown,
    struct,
)
from onlinesvdd._core.solver.kernels import CALLABLE, RBF, ROWS_PER_PASS, Kernel
from onlinesvdd._core.solver.support import Support

CACHE_BYTES = 64 * 2**20
# Points near the boundary keep coming back to it, so their lines stay while there is room.
FIRST_LINES = 24  # They are the largest part of a default model, and more save it little time.
MOST_FIRST_LINES = 64  # Wide points have two for each feature, as their columns are dear.
NEVER = 2**62
SCRATCH = 0  # the line for a column that is not cached


@struct
class Gram(Support):
    """Keeps `product` = Q @ weights as points come and go and weights change.

    The solver `hold`s the points whose weights are moving, and their columns are cached in `lines`
    while `cache_bytes` last. A point with a line stays in the support, even with no weight.

    If `adapted`, K_ij becomes multiplier_i * multiplier_j * K_ij + lift_i * lift_j, and
    `support_weights` include the multiplier. Set both for a slot before `place` or `reset`.

    With `preload`, Q is a given matrix and the kernel is never asked.
    """

    diagonal: Vector  # k(x, x), or 0 for a slot that can take no weight
    ridge: Vector
    product: Vector

    adapted: bool
    multiplier: Vector
    lift: Vector
    lift_sum: float  # lift @ weights

    preloaded: bool
    cache_bytes: int
    lines: Matrix
    n_lines: int
    line_of: Indices  # by slot; SCRATCH for none
    line_owner: Indices  # -1 for none
    idle_since: Indices  # by line: `n_releases` when it was released, or 0 while held
    n_releases: int
    center: Vector  # the point whose column is being computed
    batch_lines: Indices  # these two are scratch, with an entry for each line
    batch_steps: Vector
    adds_backwards: bool

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.n_lines = 1
        self.cache_bytes = CACHE_BYTES

    def resize(self, points: Matrix) -> None:
        """Adopt `points`, which has at least as many rows and columns as before."""
        super().resize(points)
        n_rows, capacity = points.shape
        for name in ("diagonal", "ridge", "product", "line_of"):
            setattr(self, name, grown(getattr(self, name), capacity))
        if self.adapted:
            self.multiplier = grown(self.multiplier, capacity)
            self.lift = grown(self.lift, capacity)
        self.center = grown(self.center, n_rows)
        budget = self.line_budget()
        if self.n_lines > budget:
            self.line_of[self.line_of >= budget] = SCRATCH
            self.n_lines = budget
        self.set_line_count(min(max(len(self.lines), self.first_lines()), budget))

    def grow_lines(self, wanted: int) -> None:
        # A default model seldom wants more than a few extra lines, and a narrow kernel many.
        first = self.first_lines()
        spare = min(max(wanted - first, 4), wanted // 2)
        self.set_line_count(min(max(wanted + spare, first), self.line_budget()))

    def first_lines(self) -> int:
        return min(max(FIRST_LINES, 2 * len(self.points)), MOST_FIRST_LINES)

    def set_line_count(self, count: int) -> None:
        if self.lines.shape == (count, len(self.product)):
            return
        self.lines = grown(self.lines, count, len(self.product))
        self.line_owner = grown(self.line_owner, count)
        self.idle_since = grown(self.idle_since, count)
        self.batch_lines = grown(self.batch_lines, count)
        self.batch_steps = grown(self.batch_steps, count)

    def line_budget(self) -> int:
        return max(1, self.cache_bytes // self.product.nbytes)

    def preload(self, capacity: int) -> None:
        """Make room for a given matrix. Its user writes column j to `lines[j + 1]`, k(j, j) to
        `diagonal[j]` and the size to `extent`, then calls the solver's `restart`.
        """
        capacity = padded(capacity)
        self.resize(grown(self.points, 0, capacity))
        self.set_line_count(capacity + 1)
        self.line_of[:] = np.arange(1, capacity + 1)
        self.preloaded = True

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
            largest = maximum(largest, entry)
        return lane_max(largest)

    @jit
    def largest_own_value(self) -> float:
        if self.kernel.is_radial() and not self.preloaded:
            return 1.0
        diagonal = self.diagonal
        largest = splat(0.0)
        for i in range(0, self.extent, LANES):
            largest = maximum(largest, load(diagonal, i))
        return lane_max(largest)

    @jit
    def are_equal(self, slot: int, other: int) -> bool:
        for j in range(self.kernel.n_features):
            if self.points[j, slot] != self.points[j, other]:
                return False
        return self.ridge[slot] == self.ridge[other]

    @entry
    def place(self, slot: int) -> None:
        """Take in the point now stored in `slot`. It has no weight."""
        self.copy_point(slot, self.center)
        self.product[slot] = self.evaluate(self.center)
        self.diagonal[slot] = self.probe_own_value
        self.extent = max(self.extent, slot + 1)
        if self.has_unlisted_feature(self.center):
            self.list_features()
        row = self.probe_row
        lines = self.lines
        owner = self.line_owner
        position = self.support_position
        for line in range(1, self.n_lines):
            if owner[line] >= 0:
                lines[line, slot] = row[position[owner[line]] - 1]
        if self.adapted:
            self.adapt_product(slot)
            factor = self.multiplier[slot]
            extra = self.lift[slot]
            for line in range(1, self.n_lines):
                if owner[line] >= 0:
                    lines[line, slot] *= factor * self.multiplier[owner[line]]
                    lines[line, slot] += extra * self.lift[owner[line]]
        if self.kernel.kind == CALLABLE:
            for i in range(self.n_support):
                both = self.probe_own_value + self.diagonal[self.support_slots[i]]
                if 2 * abs(row[i]) > both * (1 + 1e-5):
                    raise ValueError("the kernel is not positive semidefinite: is it a distance?")

    @jit
    def adapt_product(self, slot: int) -> None:
        self.product[slot] *= self.multiplier[slot]
        self.product[slot] += self.lift[slot] * self.lift_sum

    @jit
    def column(self, slot: int) -> int:
        """Return the line that holds Q[:, slot]."""
        line = self.line_of[slot] or self.find_equal_line(slot)
        if line == SCRATCH:
            self.compute_column(slot, SCRATCH)
        return line

    @jit
    def find_equal_line(self, slot: int) -> int:
        """Return the line of an equal point, as rounded readings repeat, or else SCRATCH."""
        if self.adapted or self.ridge[slot] != 0 or self.n_features == 0:
            return SCRATCH
        values = self.points[self.features[0]]
        value = values[slot]
        owner = self.line_owner
        for line in range(1, self.n_lines):
            other = owner[line]
            if values[max(other, 0)] == value and other >= 0 and self.are_equal(slot, other):
                return line
        return SCRATCH

    @jit
    def compute_column(self, slot: int, line: int) -> None:
        self.copy_point(slot, self.center)
        self.row(self.points, self.extent, self.center, self.lines[line])
        if self.adapted:
            lines = self.lines
            multiplier = self.multiplier
            lift = self.lift
            factor = multiplier[slot]
            extra = lift[slot]
            for i in range(0, self.extent, LANES):
                scaled = load(lines, (line, i)) * load(multiplier, i) * factor
                store(lines, (line, i), scaled + load(lift, i) * extra)
        self.lines[line, slot] += self.ridge[slot]

    @jit
    def hold(self, slot: int) -> int:
        """Cache the column of a point whose weight is about to move, and return its line."""
        self.join_support(slot)
        line = self.line_of[slot]
        if line == SCRATCH:
            line = self.find_equal_line(slot)
            if line != SCRATCH and self.idle_since[line] > 0:
                self.drop(self.line_owner[line])
            else:
                line = self.take_line()
                self.compute_column(slot, line)
            self.line_owner[line] = slot
            self.line_of[slot] = line
        self.idle_since[line] = 0
        return line

    @jit
    def hand_over(self, slot: int, twin: int, weight: float) -> None:
        """Give a held point its last weight, and hold an equal point on the same line.

        The twin owes what `product` has yet to follow, so the two cost it one pass.
        """
        line = self.line_of[slot]
        self.join_support(twin)
        weights = self.support_weights
        position = self.support_position[slot] - 1
        weights[self.support_position[twin] - 1] -= weight - weights[position]
        weights[position] = weight
        self.line_owner[self.line_of[twin]] = -1
        self.line_owner[line] = twin
        self.line_of[twin] = line
        self.line_of[slot] = SCRATCH

    @jit
    def take_line(self) -> int:
        """Return an unowned line, a new one, the longest idle one, or failing all that SCRATCH.

        The cache grows only when every line is held.
        """
        owner = self.line_owner
        idle_since = self.idle_since
        earliest = NEVER
        oldest = SCRATCH
        for line in range(1, self.n_lines):  # with no branch, as none could be predicted
            since = idle_since[line] if idle_since[line] > 0 else NEVER
            earliest = min(earliest, -1 if owner[line] < 0 else since)
        for line in range(1, self.n_lines if earliest < NEVER else 0):
            if owner[line] < 0:
                return line
            if idle_since[line] == earliest:
                oldest = line
                break
        line = self.n_lines
        may_add = line < len(self.lines) or oldest == SCRATCH
        if may_add and (line + 1) * self.product.nbytes <= self.cache_bytes:
            if line == len(self.lines):
                call_python(self, "grow_lines", line + 1)
            self.n_lines += 1
            return line
        if oldest != SCRATCH:
            self.drop(owner[oldest])
        return oldest

    @jit
    def release(self, slot: int) -> None:
        """Stop holding a point. Its column stays for a while, as it may well move again."""
        if self.preloaded or self.line_of[slot] == SCRATCH:
            self.drop(slot)
        else:
            self.idle_since[self.line_of[slot]] = self.n_releases = self.n_releases + 1

    @jit
    def drop(self, slot: int) -> None:
        """Give up a point's line, and its place in the support if it has no weight."""
        if not self.preloaded:
            self.line_owner[self.line_of[slot]] = -1
            self.line_of[slot] = SCRATCH
        self.leave_support(slot)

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
            line = self.column(slot)
            if self.line_of[slot] == SCRATCH:
                product = self.product
                lines = self.lines
                for i in range(0, self.extent, LANES):
                    store(product, i, load(product, i) + load(lines, (line, i)) * step)
            else:
                self.batch_lines[batched] = line
                self.batch_steps[batched] = step
                batched += 1
        self.add_lines(batched)
        self.probe_is_current = False
        return ridge_step

    @jit
    def add_lines(self, count: int) -> None:
        """Add the batch to the product."""
        product = self.product
        lines = self.lines
        which = self.batch_lines
        steps = self.batch_steps
        # Starting where the last batch ended finds those lines still in the CPU's cache.
        self.adds_backwards ^= count > ROWS_PER_PASS
        for group in range(0, count, ROWS_PER_PASS):
            first = ((count - 1) & -ROWS_PER_PASS) - group if self.adds_backwards else group
            stop = min(first + ROWS_PER_PASS, count)
            for i in range(0, self.extent, LANES):
                change = load(lines, (which[first], i)) * steps[first]
                for k in range(first + 1, stop):
                    change += load(lines, (which[k], i)) * steps[k]
                store(product, i, load(product, i) + change)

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
        if self.adapted:
            self.lift_sum = dot(self.lift, weights, self.extent)
        if self.kernel.kind == RBF and not self.preloaded:
            self.sum_rbf(self.product)
        for slot in range(self.extent):
            if self.preloaded:
                self.product[slot] = dot(self.lines[slot + 1], weights, self.extent)
                continue
            if self.kernel.kind == RBF:
                self.diagonal[slot] = 1.0
            else:
                self.copy_point(slot, self.center)
                self.product[slot] = self.evaluate(self.center)
                self.diagonal[slot] = self.probe_own_value
            if self.adapted:
                self.adapt_product(slot)
            self.product[slot] += self.ridge[slot] * weights[slot]
