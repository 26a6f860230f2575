"""Columns of the solver's matrix Q = K + diag(ridge), cached while their points may move."""

import numpy as np

from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.simd import LANES, lanes_of, load, padded, store
from onlinesvdd._core.compiler.struct import Indices, Matrix, Vector, call_python, grown, struct
from onlinesvdd._core.solver.kernels import Kernel
from onlinesvdd._core.solver.support import Support

CACHE_BYTES = 64 * 2**20
# Points near the boundary keep coming back to it, so their lines stay while there is room.
FIRST_LINES = 24  # They are the largest part of a default model, and more save it little time.
MOST_FIRST_LINES = 64  # Wide points have two for each feature, as their columns are dear.
NEVER = 2**62
SCRATCH = 0  # the line for a column that is not cached


@jit
def add_rows(
    rows: Matrix, which: Indices, factors: Vector, count: int, out: Vector, width: int
) -> None:
    """Add to `out[:width]` the first `count` of the rows listed, each times its factor."""
    for k in range(0, count - 1, 2):
        first = rows[which[k]]
        second = rows[which[k + 1]]
        a = factors[k]
        b = factors[k + 1]
        for i in range(0, width, lanes_of(out)):
            store(out, i, load(out, i) + (load(first, i) * a + load(second, i) * b))
    if count % 2:
        last = rows[which[count - 1]]
        a = factors[count - 1]
        for i in range(0, width, lanes_of(out)):
            store(out, i, load(out, i) + load(last, i) * a)


@struct
class Columns(Support):
    """The solver `hold`s the points whose weights are moving, and their columns are cached in
    `lines` while `cache_bytes` last. A point with a line stays in the support, even with no weight.

    If `adapted`, K_ij becomes multiplier_i * multiplier_j * K_ij + lift_i * lift_j, and
    `support_weights` include the multiplier. Set both for a slot before `place` or `reset`.

    With `preload`, Q is a given matrix and the kernel is never asked.
    """

    ridge: Vector
    adapted: bool
    multiplier: Vector
    lift: Vector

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

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.n_lines = 1
        self.cache_bytes = CACHE_BYTES

    def resize(self, points: Matrix) -> None:
        """Adopt `points`, which has at least as many rows and columns as before."""
        super().resize(points)
        n_rows, capacity = points.shape
        for name in ("ridge", "line_of"):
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
        self.reserve_lines(count)
        for name in ("line_owner", "idle_since", "batch_lines", "batch_steps"):
            setattr(self, name, grown(getattr(self, name), count))

    def reserve_lines(self, count: int) -> None:
        self.lines = grown(self.lines, count, len(self.line_of))

    def line_budget(self) -> int:
        return max(1, self.cache_bytes // self.line_of.nbytes)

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
    def are_equal(self, slot: int, other: int) -> bool:
        for j in range(self.kernel.n_features):
            if self.points[j, slot] != self.points[j, other]:
                return False
        return self.ridge[slot] == self.ridge[other]

    @jit
    def extend_lines(self, slot: int) -> None:
        """Give every cached column the entry of a new point, which was the last evaluated."""
        lines = self.lines
        owner = self.line_owner
        for line in range(1, self.n_lines):
            if owner[line] >= 0:
                lines[line, slot] = self.probe_entry(owner[line])
        if self.adapted:
            factor = self.multiplier[slot]
            extra = self.lift[slot]
            for line in range(1, self.n_lines):
                if owner[line] >= 0:
                    lines[line, slot] *= factor * self.multiplier[owner[line]]
                    lines[line, slot] += extra * self.lift[owner[line]]

    @jit
    def evaluate_slot(self, slot: int) -> float:
        """Return a stored point's exact sum over the support. The point stays in `center`."""
        self.copy_point(slot, self.center)
        return self.evaluate(self.center)

    @entry
    def evaluate_slots(self, slots: Indices, sums: Vector) -> None:
        for k in range(len(slots)):
            sums[k] = self.evaluate_slot(slots[k])

    @jit
    def probe_entry(self, slot: int) -> float:
        """Return the kernel's value between the point last evaluated and a support point."""
        return self.probe_row[self.support_position[slot] - 1]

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
    def cache_column(self, slot: int) -> int:
        """Give a point a line with its column, and return that."""
        line = self.find_equal_line(slot)
        if line != SCRATCH and self.idle_since[line] > 0:
            self.drop(self.line_owner[line])
        else:
            line = self.take_line()
            self.compute_column(slot, line)
        self.line_owner[line] = slot
        self.line_of[slot] = line
        return line

    @jit
    def hand_over(self, slot: int, twin: int, weight: float) -> None:
        """Give a held point its last weight, and hold an equal point on the same line.

        The twin owes what the product has yet to follow, so the two cost it one pass.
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
        if may_add and (line + 1) * self.line_of.nbytes <= self.cache_bytes:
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
