"""The two-class support vector machine."""

from onlinesvdd._core.balls.expansion import Expansion
from onlinesvdd._core.balls.narrow import NarrowKernel
from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.struct import struct

TOLERANCE = 1e-10  # on the KKT residual, where the margin is 1
NARROWER = 2.0  # than a detector's kernel, which gives scikit-learn's gamma


@struct
class Separator(NarrowKernel, Expansion):
    """A point's tag is its class, 1 or -1. Scores are decision values."""

    cost: float

    @jit
    def bounds(self, slot: int) -> tuple[float, float]:
        cap = self.cost * self.window.weights[slot]
        return (0.0, cap) if self.window.tags[slot] > 0 else (-cap, 0.0)

    @jit
    def linear_term(self, slot: int) -> float:
        return 2 * self.window.tags[slot]

    @jit
    def narrower(self) -> float:
        return NARROWER

    @jit
    def settle(self) -> None:
        self.qp.tolerance = TOLERANCE
        self.qp.solve()

    @entry
    def is_ready(self) -> bool:
        return self.window.total_weight > 0

    @jit
    def query_score(self) -> float:
        return self.qp.gram.evaluate(self.window.query) + self.qp.mu / 2
