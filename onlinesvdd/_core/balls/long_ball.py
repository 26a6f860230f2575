"""The ball around a long window, whose slides look only at the points near its boundary."""

from onlinesvdd._core.balls.ball import Ball
from onlinesvdd._core.balls.screen import Screen
from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.struct import struct
from onlinesvdd._core.sliding.window import Window
from onlinesvdd._core.solver.kernels import Kernel


@struct
class LongBall(Ball):
    """For the RBF kernel, with no ridge."""

    screen: Screen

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

    def resized(self) -> None:
        super().resized()
        self.screen.resized()

    def has_exact_products(self) -> bool:
        return False

    @jit
    def enter(self, slot: int) -> None:
        self.screen.add(slot, self.bounds(slot)[1])

    @jit
    def leave(self, slot: int) -> None:
        self.screen.remove(slot)

    @jit
    def rebuild(self) -> None:
        self.state_bounds()
        for slot in range(self.window.extent):
            self.qp.gram.diagonal[slot] = 1.0
        self.window.update_total_weight()
        self.screen.restart(self.weight_to_share())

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
