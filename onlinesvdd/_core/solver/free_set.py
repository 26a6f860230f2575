"""The free points, which lie strictly between their bounds, and Newton steps on them."""

import math

from numba.cpython.unsafe.numbers import trailing_zeros

from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.simd import LANES, dot, lane_bits, load, store
from onlinesvdd._core.compiler.struct import Flags, Indices, grown, struct
from onlinesvdd._core.solver.columns import SCRATCH
from onlinesvdd._core.solver.factor import Factor
from onlinesvdd._core.solver.kernels import Kernel
from onlinesvdd._core.solver.problem import FALLS, NEITHER, RISES, WEIGHT_ROUNDING, Problem

# The diagonal is raised by this share, so a flat direction gives a long step that ends on a bound.
JITTER = 4e-15
# A shift this many times too large or too small for Q would round one of the two away.
SHIFT_MISFIT = 64.0
# After this many searches for a twin have failed in a row, only one in as many is made.
TWIN_PATIENCE = 16


@struct
class FreeSet(Problem):
    """Steps change `weights` alone. The gradients follow at `commit_steps`."""

    factor: Factor  # of Q + shift over the free points
    shift: float  # It changes no step, as the sum is fixed, but makes the block positive definite.
    free: Indices  # slots, in the factor's order
    is_free: Flags
    moved: Indices  # the slots that have been free since the gradients were last updated
    n_moved: int
    twin_credit: int  # searches for a twin that may yet fail before they become rare

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.factor = Factor()

    def match_gram(self) -> None:
        super().match_gram()
        for name in ("free", "is_free", "moved"):
            setattr(self, name, grown(getattr(self, name), len(self.weights)))

    @jit
    def gather_free(self) -> tuple[float, float]:
        """Start a descent: put the free points' g in the factor's `work`, and return its range."""
        least = math.inf
        most = -math.inf
        for k in range(self.factor.size):
            self.moved[k] = self.free[k]
            self.factor.work[k] = gradient = self.gradient(self.free[k])
            least = min(least, gradient)
            most = math.inf if math.isnan(gradient) else max(most, gradient)
        self.n_moved = self.factor.size
        return least, most

    @entry
    def set_free(self, slot: int, line: int, excess: float) -> None:
        """Free a point, just held on this line, whose g is `excess` above that of the others."""
        gram = self.gram
        factor = self.factor
        free = self.free
        shift = self.shift
        work = factor.work
        size = factor.size
        for k in range(size):
            work[k] = gram.entry_at(line, free[k]) + shift
        own_entry = gram.entry_at(line, slot) + shift
        jitter = JITTER * own_entry * (1 + size / 16)  # The rounding grows with the block.
        factor.append(own_entry + jitter, jitter, excess)
        self.list_free(slot, size)

    @jit
    def list_free(self, slot: int, position: int) -> None:
        self.free[position] = self.moved[self.n_moved] = slot
        self.n_moved += 1
        self.is_free[slot] = True
        self.way[slot] = NEITHER
        self.unwatch(slot)

    def unwatch(self, slot: int) -> None:
        """Make sure that looking ahead does not free this point a second time in one descent."""
        raise NotImplementedError

    @jit
    def bind(self, position: int) -> None:
        """Take a point whose weight is on a bound out of the free set."""
        free = self.free
        self.is_free[free[position]] = False
        self.note_way(free[position])
        self.factor.delete(position)
        for k in range(position, self.factor.size):
            free[k] = free[k + 1]

    @jit
    def newton_step(self) -> bool:
        """Step towards the free points' optimum. Return False if a bound stopped it short."""
        self.find_direction()
        factor = self.factor
        left = 1.0
        while True:
            length, blocker = self.advance(left)
            if blocker < 0:
                return True
            left = max(left - length, 0.0)
            way = RISES if factor.result[blocker] > 0 else FALLS
            # A violator that has not moved keeps no place for a twin on the other bound. That one
            # could not follow if the direction turned, and the descent would end where it began.
            if length == 0 or not self.pass_to_twin(blocker, way):
                break
        # The next step aims at what is left of this one.
        for k in range(0, factor.size, LANES):
            store(factor.target, k, load(factor.work, k) * (2 * left))
        self.deficit *= left
        self.bind(blocker)
        return False

    @jit
    def advance(self, length: float) -> tuple[float, int]:
        """Move along the direction by `length` at most. Return how far that was, and the position
        of the point that met its bound, or -1.
        """
        direction = self.factor.result
        size = self.factor.size
        free = self.free
        weights = self.weights
        lower = self.lower
        upper = self.upper
        blocker = -1
        for k in range(size):
            slot = free[k]
            reached = weights[slot] + length * direction[k]
            if reached < lower[slot] or reached > upper[slot]:
                bound = upper[slot] if direction[k] > 0 else lower[slot]
                length = max((bound - weights[slot]) / direction[k], 0.0)
                blocker = k
        for k in range(size):
            slot = free[k]
            reached = weights[slot] + length * direction[k]
            weights[slot] = min(max(reached, lower[slot]), upper[slot])
        if blocker >= 0:
            slot = free[blocker]
            weights[slot] = upper[slot] if direction[blocker] > 0 else lower[slot]
        return length, blocker

    @jit
    def pass_to_twin(self, position: int, way: float) -> bool:
        """Let an equal point go on from where a free one met its bound, if there is one.

        Rounded readings repeat. Their twins share a column and a gradient, so the factor stands.
        """
        self.twin_credit -= 1
        if self.twin_credit < 0 and self.twin_credit % TWIN_PATIENCE != 0:
            return False
        slot = self.free[position]
        twin = self.find_twin(slot, way)
        # A point is listed in `moved` only once.
        for k in range(self.n_moved):
            twin = -1 if self.moved[k] == twin else twin
        if twin < 0:
            return False
        self.twin_credit = TWIN_PATIENCE
        self.gram.hand_over(slot, twin, self.weights[slot])
        self.is_free[slot] = False
        self.note_way(slot)
        self.list_free(twin, position)
        return True

    @jit
    def find_twin(self, slot: int, way: float) -> int:
        """Return a bound point that can move this way and is the same in all else, or -1."""
        gram = self.gram
        line = gram.line_of[slot]
        is_plain = not (gram.preloaded or gram.adapted or gram.is_rough)
        if line == SCRATCH or not is_plain or gram.ridge[slot] != 0:
            return -1
        column = gram.lines[line]
        own_entry = column[slot]
        end = (gram.extent + LANES - 1) & -LANES
        # Going round from this point, a chain of twins reads the column only once.
        for step in range(slot & -LANES, (slot & -LANES) + end, LANES):
            i = step if step < end else step - end
            is_alike = load(column, i) == own_entry
            if lane_bits(is_alike) == 0:
                continue
            bits = lane_bits(is_alike & (load(self.way, i) * way > 0.0))
            twin = i + trailing_zeros(bits)
            if bits and self.linear[twin] == self.linear[slot] and gram.are_equal(slot, twin):
                return twin
        return -1

    @jit
    def find_direction(self) -> None:
        """Put in the factor's `result` the step that levels g and makes up the deficit."""
        factor = self.factor
        ones = factor.ones
        work = factor.work
        size = factor.size
        norm2 = dot(ones, ones, size)
        for k in range(0, size, LANES):
            store(work, k, load(factor.target, k) * (0.5 if size > 1 else 0.0))
        # Where p dwarfs Q, one projection would leave enough rounding to break the sum.
        for _ in range(2):
            excess = (dot(ones, work, size) - self.deficit) / norm2
            for k in range(0, size, LANES):
                store(work, k, load(work, k) - load(ones, k) * excess)
        factor.solve()

    @jit
    def commit_steps(self) -> None:
        """Bind the weights that only rounding keeps off a bound, and update every gradient."""
        gram = self.gram
        weights = self.weights
        for k in range(self.factor.size - 1, -1, -1):
            slot = self.free[k]
            below = weights[slot] - self.lower[slot]
            above = self.upper[slot] - weights[slot]
            # A ridge would magnify even that change.
            if min(below, above) <= WEIGHT_ROUNDING * self.mass and gram.ridge[slot] == 0:
                weights[slot] = self.lower[slot] if below < above else self.upper[slot]
                self.bind(k)
        ridge_step = gram.set_weights(self.moved, self.n_moved, weights)
        for k in range(self.n_moved):
            if not self.is_free[self.moved[k]]:
                gram.release(self.moved[k])
        self.count_rounding(self.n_moved, ridge_step)

    @jit
    def wanted_shift(self) -> float:
        return self.largest_diagonal if self.largest_diagonal > 1e-280 else 1.0

    @jit
    def shift_fits(self) -> bool:
        return 1 / SHIFT_MISFIT < self.shift / self.wanted_shift() < SHIFT_MISFIT

    @entry
    def refactor(self) -> None:
        """Make the free set and its factor from `weights`."""
        self.factor.clear()
        self.shift = self.wanted_shift()
        self.n_moved = 0
        for slot in range(len(self.is_free)):
            self.is_free[slot] = False
            self.note_way(slot)
            if self.lower[slot] < self.weights[slot] < self.upper[slot]:
                self.set_free(slot, self.gram.hold(slot), 0.0)
