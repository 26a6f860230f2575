"""The ball around a long window, whose slides look only at the points near its boundary."""

from onlinesvdd._core.balls.ball import Ball
from onlinesvdd._core.balls.screen import Screen
from onlinesvdd._core.balls.successor import Successor
from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.struct import struct
from onlinesvdd._core.sliding.window import Window
from onlinesvdd._core.solver.kernels import Kernel

# From this many points on, solving afresh takes a tenth of a second, so a new scale waits while a
# successor prepares it.
MANY_POINTS = 20_000
WAITS_PER_WINDOW = 128


@struct
class LongBall(Ball):
    """For the RBF kernel, with no ridge."""

    screen: Screen
    successor: Successor
    many_points: int
    has_planned: bool  # The successor is at work, or none is needed.

    def __init__(
        self,
        window: Window,
        kernel: Kernel,
        *,
        scales: bool,
        tunes_gamma: bool,
        nu: float,
        cost: float,
    ) -> None:
        super().__init__(window, kernel, scales=scales, tunes_gamma=tunes_gamma, nu=nu, cost=cost)
        self.screen = Screen(self.qp)
        self.successor = Successor(window)
        self.many_points = MANY_POINTS

    def resized(self) -> None:
        super().resized()
        self.screen.resized()
        self.successor.resized()
        self.has_planned = False

    def has_exact_products(self) -> bool:
        return False

    @jit
    def enter(self, slot: int) -> None:
        self.screen.add(slot, self.bounds(slot)[1])
        self.successor.note_change(slot)

    @jit
    def leave(self, slot: int) -> None:
        self.screen.remove(slot)
        self.successor.note_change(slot)

    @jit
    def review(self) -> None:
        """With many points, adopt what the last review measured, and put off what this one does."""
        can_wait = self.window.count >= self.many_points and not (self.stale or self.is_urgent)
        if can_wait and self.retune(False):
            self.refresh()
        self.has_planned = False
        if not self.take_measurements():
            return
        if not can_wait:
            self.stale |= self.retune(self.stale)
        elif self.foresees_change():
            self.review_in = 1 + self.window.count // WAITS_PER_WINDOW

    @jit
    def foresees_change(self) -> bool:
        """Return whether `retune` would change anything. The successor gets what it would set."""
        successor = self.successor
        successor.give_up()
        successor.copy_tuning(self.kernel)
        would_change = self.retune(False)
        successor.swap_tuning(self.kernel)
        return would_change

    @jit
    def prepare(self) -> None:
        """Do this update's share of the successor's work, if one is needed."""
        successor = self.successor
        if not self.has_planned:
            self.has_planned = True
            if self.foresees_change() and self.window.count >= self.many_points:
                successor.begin(self.screen, self.review_in)
        if successor.is_working:
            successor.work()

    @jit
    def rebuild(self) -> None:
        self.state_bounds()
        for slot in range(self.window.extent):
            self.qp.gram.diagonal[slot] = 1.0
        self.window.update_total_weight()
        if self.successor.fits(self.kernel):
            self.successor.hand_over(self.screen)
        else:
            gram = self.qp.gram
            self.screen.clear_products()
            self.screen.add_roughly(gram, 0, gram.n_support)
        self.screen.start_epoch(self.weight_to_share(), True)
        self.successor.give_up()
        self.has_planned = False

    @jit
    def settle(self) -> None:
        near = self.screen.near
        self.total = total = self.weight_to_share()
        while self.screen.solve(total) and total > 0:
            self.center_norm2 = self.screen.norm2 / total / total
            self.place_boundary(self.qp.mu / total)
            near.tolerance = self.precision * self.radius2 * total
            self.boundary_width = near.allowed_residual() / total
            if near.is_accurate():
                break
        self.prepare()
