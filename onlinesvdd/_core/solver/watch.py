"""The few points nearest to leaving a bound, whose gradients can be had ahead of the others'."""

from numba.cpython.unsafe.numbers import trailing_zeros

from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.struct import Indices, Struct, Vector, grown, struct
from onlinesvdd._core.solver.gram import SCRATCH, Gram

WANTED, ROOM = 10, 32  # ten hold all that a slide frees about four times in five


@jit
def sparse_dot(values: Vector, at: Indices, factors: Vector, count: int) -> float:
    """Sum `values[at] * factors` over `count` entries, rounded up to a multiple of four."""
    a = b = c = d = 0.0
    for k in range(0, count, 4):
        a, b = a + values[at[k]] * factors[k], b + values[at[k + 1]] * factors[k + 1]
        c, d = c + values[at[k + 2]] * factors[k + 2], d + values[at[k + 3]] * factors[k + 3]
    return (a + b) + (c + d)


@struct
class Watch(Struct):
    """A guess that only saves time: a violator that it lacks is found by the next scan."""

    slots: Indices
    count: int
    margin: float  # in the gradient; it follows the data, to admit about WANTED points

    n_steps: int
    steps: Vector  # changes of weight that the product lacks
    movers: Indices  # their slots
    line_starts: Indices  # where their lines begin, in all the lines as one row

    def reserve(self, n_slots: int) -> None:
        self.slots = grown(self.slots, ROOM)
        for name in ("steps", "movers", "line_starts"):
            setattr(self, name, grown(getattr(self, name), n_slots + 3))

    @jit
    def add_lanes(self, first: int, bits: int) -> None:
        """Add the first two of the slots marked, without a branch, which could not be predicted."""
        slots, count = self.slots, min(self.count, ROOM - 2)
        for _ in range(2):
            slots[count] = first + trailing_zeros(bits)
            count, bits = count + (bits != 0), bits & (bits - 1)
        self.count = count

    @jit
    def strike(self, slot: int) -> None:
        slots, count = self.slots, 0
        for k in range(self.count):
            slots[count] = slots[k]
            count += slots[k] != slot
        self.count = count

    @jit
    def steer_margin(self, least: float, most: float) -> None:
        growth = 3 * WANTED / (2 * WANTED + self.count) if self.count else 10.0
        self.margin = min(max(self.margin * growth, least), most)

    @jit
    def take_steps(self, gram: Gram, moved: Indices, count: int, weights: Vector) -> bool:
        """Note how far `moved[:count]` have gone. Return False unless all have a cached line."""
        steps, movers, line_starts, cached = self.steps, self.movers, self.line_starts, True
        for k in range(count):
            slot = movers[k] = moved[k]
            steps[k] = gram.step_ahead(slot, weights)
            line_starts[k] = gram.line_of[slot] * gram.lines.shape[1]
            cached &= gram.line_of[slot] != SCRATCH
        for k in range(count, count + 3):
            steps[k], movers[k], line_starts[k] = 0.0, movers[0], line_starts[0]
        self.n_steps = count
        return cached

    @jit
    def product_change(self, gram: Gram, slot: int) -> float:
        """Return what those steps will add to a point's product."""
        line = gram.line_of[slot]
        if line != SCRATCH:  # its own line has the same entries, nearer together
            return sparse_dot(gram.lines[line], self.movers, self.steps, self.n_steps)
        return sparse_dot(gram.lines.reshape(-1)[slot:], self.line_starts, self.steps, self.n_steps)
