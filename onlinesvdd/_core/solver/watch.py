"""The few points nearest to leaving a bound, whose gradients can be had ahead of the others'."""

from numba.cpython.unsafe.numbers import trailing_zeros

from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.simd import LANES, lane_bits, load
from onlinesvdd._core.compiler.struct import Indices, grown, struct
from onlinesvdd._core.solver.columns import SCRATCH
from onlinesvdd._core.solver.free_set import FreeSet
from onlinesvdd._core.solver.problem import FALLS, RESIDUAL_FLOOR, RISES

# Ten points hold all that a slide frees about four times in five.
WANTED = 10
ROOM = 32
# If updating the gradients reads fewer entries than this, looking ahead costs more than it saves.
WORTH_WATCHING = 16_000


@struct
class WatchedSet(FreeSet):
    """The watch is a guess that only saves time: a violator that it lacks is found by a scan."""

    watched: Indices
    n_watched: int
    watch_margin: float  # in g; it follows the data, to admit about WANTED points

    def match_gram(self) -> None:
        super().match_gram()
        self.watched = grown(self.watched, ROOM)

    @jit
    def renew_watch(self) -> None:
        self.n_watched = 0
        if self.factor.size * self.gram.extent < WORTH_WATCHING:
            return
        for i in range(0, self.gram.extent, LANES):
            is_near = abs(self.half_gradients(i) - self.mu / 2) < self.watch_margin / 2
            self.watch_lanes(i, lane_bits(is_near & (abs(load(self.way, i)) > 0.0)))
        growth = 3 * WANTED / (2 * WANTED + self.n_watched) if self.n_watched else 10.0
        least = self.allowed_residual()
        self.watch_margin = min(max(self.watch_margin * growth, least), least / RESIDUAL_FLOOR)

    @jit
    def watch_lanes(self, first: int, bits: int) -> None:
        """Watch the first two of the slots marked. A branch here could not be predicted."""
        count = min(self.n_watched, ROOM - 2)
        for _ in range(2):
            self.watched[count] = first + trailing_zeros(bits)
            count += bits != 0
            bits &= bits - 1
        self.n_watched = count

    @jit
    def unwatch(self, slot: int) -> None:
        watched = self.watched
        count = 0
        for k in range(self.n_watched):
            watched[count] = watched[k]
            count += watched[k] != slot
        self.n_watched = count

    @jit
    def free_watched_violators(self) -> bool:
        """Free the watched points that the steps so far have made violators, if any.

        That is far cheaper to learn now than after updating every gradient.
        """
        gram = self.gram
        n_steps = self.n_moved
        if self.n_watched == 0 or n_steps > len(gram.lines):
            return False
        # Note each change of weight that the gradients lack, and its line.
        for k in range(n_steps):
            line = gram.line_of[self.moved[k]]
            gram.batch_steps[k] = gram.step_ahead(self.moved[k], self.weights)
            gram.batch_lines[k] = line
            if line == SCRATCH and gram.batch_steps[k] != 0:
                return False
        level = self.gradient_ahead(self.free[0], n_steps)
        margin = 100 * self.allowed_residual()
        self.deficit = 0.0
        self.factor.clear_target()
        # Going backwards skips no point when one leaves the list.
        for k in range(self.n_watched - 1, -1, -1):
            slot = self.watched[k]
            excess = self.gradient_ahead(slot, n_steps) - level
            if abs(excess) > margin and self.way[slot] == (RISES if excess > 0 else FALLS):
                line = gram.hold(slot)
                # Holding the point has made its gradient exact, if that was rough.
                exact = self.gradient_ahead(slot, n_steps) - level if gram.is_rough else excess
                if exact / excess > 0.5:
                    self.set_free(slot, line, exact)
                else:
                    gram.release(slot)
        return self.n_moved > n_steps

    @jit
    def gradient_ahead(self, slot: int, n_steps: int) -> float:
        """Return a point's g once the first `n_steps` of the noted steps are taken."""
        steps = self.gram.batch_steps
        # Four sums cut the wait for each addition.
        a = b = c = d = 0.0
        for k in range(0, n_steps - 3, 4):
            a += self.entry_of_step(slot, k) * steps[k]
            b += self.entry_of_step(slot, k + 1) * steps[k + 1]
            c += self.entry_of_step(slot, k + 2) * steps[k + 2]
            d += self.entry_of_step(slot, k + 3) * steps[k + 3]
        for k in range(n_steps & -4, n_steps):
            a += self.entry_of_step(slot, k) * steps[k]
        return self.gradient(slot) - 2 * ((a + b) + (c + d))

    @jit
    def entry_of_step(self, slot: int, k: int) -> float:
        gram = self.gram
        line = gram.line_of[slot]
        # The point's own line has the same entries, nearer together.
        if line != SCRATCH:
            return gram.entry_at(line, self.moved[k])
        return gram.entry_at(gram.batch_lines[k], slot)
