"""The product kept with float32 columns, which take half the time to compute and to read.

Only the points near the boundary need exact gradients. Those that have a line keep theirs exact
through a small float64 block. Every other point's is off by at most a known amount.
"""

import numpy as np

from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.simd import LANES, ROUGH_LANES, load, padded, splat, store, zeros_for
from onlinesvdd._core.compiler.struct import (
    Matrix,
    RoughMatrix,
    RoughVector,
    Vector,
    call_python,
    grown,
    struct,
)
from onlinesvdd._core.solver.columns import SCRATCH, Columns, add_rows
from onlinesvdd._core.solver.kernels import Kernel
from onlinesvdd._core.solver.rough_kernel import (
    LEAST_VALUE,
    ROUNDING,
    SUM_ERROR,
    RoughKernel,
    add_widened,
)

# The product is computed afresh once its error is this many times that of a fresh one.
MOST_DECAY = 12.0


@struct
class RoughColumns(Columns):
    """For the RBF kernel, with no ridge, not adapted, and with room to cache every column."""

    product: Vector
    is_rough: bool
    error: float  # No point's product is further off than this.
    most_error: float

    rough: RoughKernel
    rough_lines: RoughMatrix  # in place of `lines`
    line_errors: Vector  # by line, a bound for each of its entries
    block: Matrix  # the exact entries among the lines' owners, by line
    exact_product: Vector  # by line
    shares: RoughVector  # scratch: a batch's steps, over the sum of their sizes
    change: RoughVector  # scratch: their effect

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.rough = RoughKernel()

    def resize(self, points: Matrix) -> None:
        super().resize(points)
        self.product = grown(self.product, points.shape[1])

    def reserve_lines(self, count: int) -> None:
        """Make room in the precision that is in use, and give back that of the other."""
        n_features, n_slots = self.points.shape
        self.lines = grown(self.lines, count, 0 if self.is_rough else n_slots)
        if not self.is_rough:
            if len(self.block) == 0:
                return
            count = n_features = n_slots = 0
        self.rough.reserve(n_features, n_slots)
        self.change = grown(self.change, len(self.rough.norms))
        self.rough_lines = grown(self.rough_lines, count, len(self.change))
        self.block = grown(self.block, count, padded(count))
        for name in ("line_errors", "exact_product", "shares"):
            setattr(self, name, grown(getattr(self, name), padded(count)))

    @jit
    def set_rough(self, is_rough: bool) -> None:
        """Change the precision. The lines are lost, so `reset` must follow."""
        self.is_rough = is_rough
        self.error = 0.0
        call_python(self, "reserve_lines", len(self.lines))

    @jit
    def is_worn(self) -> bool:
        return self.error > self.most_error

    @jit
    def entry_at(self, line: int, slot: int) -> float:
        """Return an entry of a cached column. It is exact if the point has a line too."""
        if not self.is_rough:
            return self.lines[line, slot]
        if self.line_of[slot] == SCRATCH:
            return np.float64(self.rough_lines[line, slot])
        return self.block[line, self.line_of[slot]]

    @jit
    def extend_rough_lines(self, slot: int) -> None:
        self.rough.copy_one(self.center, self.kernel.n_features, slot)
        lines = self.rough_lines
        owner = self.line_owner
        for line in range(1, self.n_lines):
            if owner[line] >= 0:
                lines[line, slot] = self.probe_entry(owner[line]) + LEAST_VALUE

    @jit
    def rough_column(self, slot: int) -> int:
        """Return the line that holds a point's column."""
        if self.line_of[slot] == SCRATCH:
            self.measure_exactly(slot)
            self.fill_rough_line(slot, SCRATCH)
        return self.line_of[slot]

    @jit
    def cache_rough_column(self, slot: int) -> int:
        """Give a point a line with its column, make its product exact, and return the line."""
        # This comes first, while the point that was just scored can still be reused.
        self.product[slot] = self.measure_exactly(slot)
        line = self.take_line()
        self.fill_rough_line(slot, line)
        self.line_owner[line] = slot
        self.line_of[slot] = line
        self.exact_product[line] = self.product[slot]
        block = self.block
        for other in range(1, self.n_lines):
            block[line, other] = block[other, line] = block[SCRATCH, other]
        block[line, line] = 1.0
        return line

    @jit
    def measure_exactly(self, slot: int) -> float:
        """Put a point's exact entries in the block's SCRATCH row, and return its exact product."""
        product = self.evaluate_slot(slot)
        entries = self.block[SCRATCH]
        owner = self.line_owner
        for line in range(1, self.n_lines):
            if owner[line] >= 0:
                entries[line] = self.probe_entry(owner[line])
        return product

    @entry
    def fill_rough_line(self, slot: int, line: int) -> None:
        self.rough.column(self, slot, self.rough_lines[line])
        self.line_errors[line] = self.rough.error_at(slot)

    @jit
    def add_rough_lines(self, count: int) -> None:
        """Add the batch to the product."""
        which = self.batch_lines
        steps = self.batch_steps
        mass = error = 0.0
        for k in range(count):
            mass += abs(steps[k])
            error += abs(steps[k]) * self.line_errors[which[k]]
        # A term is rounded as a share, in its pair, and once for each later pair.
        self.error += error + mass * ROUNDING * (count / 2 + 3)
        # The weights themselves need not be in the range of float32.
        for k in range(count):
            self.shares[k] = steps[k] / mass
        change = self.change
        add_rows(self.rough_lines, which, self.shares, count, change, self.extent)
        product = self.product
        extent = self.extent
        for i in range(0, extent, ROUGH_LANES):
            add_widened(product, i, extent, load(change, i), mass)
            store(change, i, zeros_for(change))
        exact = self.exact_product
        add_rows(self.block, which, steps, count, exact, self.n_lines)
        owner = self.line_owner
        for line in range(1, self.n_lines):
            if owner[line] >= 0:
                product[owner[line]] = exact[line]

    @jit
    def recompute_roughly(self) -> None:
        product = self.product
        for i in range(0, self.extent, LANES):
            store(product, i, splat(0.0))
        self.rough.copy_all(self)
        self.error = SUM_ERROR * self.rough.add_sums(self, 0, self.n_support, product, self.extent)
        for k in range(self.n_support):
            error = self.rough.error_at(self.support_slots[k])
            self.error += abs(self.support_weights[k]) * error
        self.most_error = MOST_DECAY * self.error
        for line in range(1, self.n_lines):
            slot = self.line_owner[line]
            if slot >= 0:
                product[slot] = self.exact_product[line] = self.evaluate_slot(slot)
