"""The ball at the next scale, roughly solved a slice at a time while the present scale serves.

Solving a long window afresh would stall one update for seconds. A successor only saves that time:
it is never stored, and the ball comes out the same without it.
"""

from onlinesvdd._core.balls.screen import Screen
from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.struct import (
    Flags,
    Struct,
    Vector,
    call_python,
    grown,
    struct,
    zeros,
)
from onlinesvdd._core.sliding.window import Window, scaled_by
from onlinesvdd._core.solver.box_qp import BoxQP
from onlinesvdd._core.solver.gram import Gram
from onlinesvdd._core.solver.kernels import Kernel
from onlinesvdd._core.solver.rough_kernel import CHUNK

ROUNDS = 3  # of moving weights; each can make other points violators


@struct
class Successor(Struct):
    """It works on a copy of the window as that was when it began."""

    window: Window
    offset: Vector
    scale: Vector
    gamma: float

    is_working: bool
    screen: Screen
    is_replaced: Flags  # by slot: the window no longer has the copy's point there
    n_rounds: int
    n_summed: int  # the points of `source` that the products take in so far
    slice_size: int

    def __init__(self, window: Window) -> None:
        super().__init__()
        self.window = window

    def resized(self) -> None:
        """Follow the window, whose arrays have just been reallocated, and give up any work."""
        self.offset = grown(self.offset, len(self.window.offset))
        self.scale = grown(self.scale, len(self.window.scale))
        if self.is_working:
            self.make_screen(0)

    def make_screen(self, capacity: int) -> None:
        """Make room for a copy of this many points. With 0, only free the memory."""
        kernel = Kernel("rbf", self.gamma, 1, 0.0)
        kernel.n_features = self.window.n_features
        screen = Screen(BoxQP(kernel))
        if capacity:
            screen.whole.resize(zeros(kernel.n_features, capacity))
            screen.resized()
        self.screen = screen
        self.is_replaced = zeros(capacity, dtype=bool)
        self.is_working = capacity > 0

    @jit
    def give_up(self) -> None:
        if self.is_working:
            call_python(self, "make_screen", 0)

    @jit
    def copy_tuning(self, kernel: Kernel) -> None:
        self.gamma = kernel.gamma
        for j in range(self.window.n_features):
            self.offset[j] = self.window.offset[j]
            self.scale[j] = self.window.scale[j]

    @jit
    def swap_tuning(self, kernel: Kernel) -> None:
        window = self.window
        self.gamma, kernel.gamma = kernel.gamma, self.gamma
        for j in range(window.n_features):
            self.offset[j], window.offset[j] = window.offset[j], self.offset[j]
            self.scale[j], window.scale[j] = window.scale[j], self.scale[j]

    @jit
    def fits(self, kernel: Kernel) -> bool:
        """Whether it is at work for the scale and gamma that are now in force."""
        fits = self.is_working and self.gamma == kernel.gamma
        for j in range(self.window.n_features):
            fits &= self.offset[j] == self.window.offset[j]
            fits &= self.scale[j] == self.window.scale[j]
        return fits

    @jit
    def begin(self, present: Screen, n_updates: int) -> None:
        """Copy the present ball, to be done in so many updates."""
        window = self.window
        call_python(self, "make_screen", len(window.weights))
        whole = self.screen.whole
        whole.gram.extent = window.extent
        for j in range(window.n_features):
            given = window.points[j]
            scaled = whole.gram.points[j]
            for slot in range(window.extent):
                scaled[slot] = scaled_by(given[slot], self.offset[j], self.scale[j], window.limit)
        for slot in range(len(window.weights)):
            whole.weights[slot] = present.whole.weights[slot]
            whole.upper[slot] = present.whole.upper[slot]
        whole.total = present.whole.total
        self.screen.margin = present.margin
        self.screen.clear_products()
        self.n_rounds = self.n_summed = 0
        # The support is summed once, and in the worst case every point of it leaves for another.
        self.slice_size = CHUNK * (1 + 3 * whole.gram.n_support // (CHUNK * max(n_updates, 1)))

    @jit
    def note_change(self, slot: int) -> None:
        if self.is_working:
            self.is_replaced[slot] = True

    @jit
    def source(self) -> Gram:
        """Return the support whose kernel sums are being added to the products."""
        return self.screen.near.gram if self.n_rounds else self.screen.whole.gram

    @jit
    def work(self) -> None:
        """Do one update's share."""
        if self.n_summed < self.source().n_support:
            self.screen.add_roughly(self.source(), self.n_summed, self.slice_size)
            self.n_summed += self.slice_size
        elif self.n_rounds < ROUNDS:
            self.screen.solve_roughly(self.screen.whole.total)
            self.n_rounds += 1
            self.n_summed = 0

    @jit
    def hand_over(self, present: Screen) -> None:
        """Give the present screen weights and products for the window as it is now."""
        copy = self.screen
        copy.add_roughly(self.source(), self.n_summed, self.source().n_support)
        gram = present.whole.gram
        weights = present.whole.weights
        for slot in range(gram.extent):
            weights[slot] = 0.0 if self.is_replaced[slot] else copy.whole.weights[slot]
        present.clear_products()
        # What is left of the copy's weights is that of the points that have gone, to take away.
        for slot in range(gram.extent):
            gram.product[slot] = copy.whole.gram.product[slot]
            present.errors[slot] = copy.errors[slot]
            copy.whole.weights[slot] = weights[slot] - copy.whole.weights[slot]
        copy.whole.gram.reset(copy.whole.weights)
        present.add_roughly(copy.whole.gram, 0, copy.whole.gram.n_support)
        for slot in range(gram.extent):
            if self.is_replaced[slot]:
                gram.product[slot] = gram.evaluate_slot(slot)
                present.errors[slot] = 0.0
