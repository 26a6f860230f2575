"""What past steps showed of the true Hessian. With it, an old Hessian converges as in
preconditioned conjugate gradients.
"""

import math

from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.simd import LANES, dot, load, store
from onlinesvdd._core.compiler.struct import Matrix, Struct, Vector, grown, struct

MEMORY = 12


@jit
def add_multiple(target: Vector, source: Vector, factor: float, size: int) -> None:
    for i in range(0, size, LANES):
        store(target, i, load(target, i) + load(source, i) * factor)


@struct
class Secants(Struct):
    """Steps s and the falls y = Hs of the gradient along them, with s_i'y_j = (i == j).

    Write a new pair, zero in its padding, to row `count` of both, then `keep` it.
    """

    count: int
    steps: Matrix
    falls: Matrix

    def reserve(self, size: int) -> None:
        self.steps, self.falls = grown(self.steps, MEMORY, size), grown(self.falls, MEMORY, size)

    @jit
    def keep(self, size: int) -> None:
        step, fall = self.steps[self.count], self.falls[self.count]
        whole = dot(step, fall, size)
        for i in range(self.count):
            overlap = dot(self.steps[i], fall, size)
            add_multiple(step, self.steps[i], -overlap, size)
            add_multiple(fall, self.falls[i], -overlap, size)
        curvature = dot(step, fall, size)
        if not curvature > 0.01 * abs(whole) or self.count == MEMORY - 1:
            self.count = 0
            return
        add_multiple(step, step, 1 / math.sqrt(curvature) - 1, size)
        add_multiple(fall, fall, 1 / math.sqrt(curvature) - 1, size)
        self.count += 1

    @jit
    def improve(self, point: Vector, gradient: Vector, size: int) -> None:
        """Move `point` to the optimum along the kept steps, and `gradient` with it."""
        for i in range(self.count - 1, -1, -1):
            length = dot(self.steps[i], gradient, size)
            add_multiple(point, self.steps[i], length, size)
            add_multiple(gradient, self.falls[i], -length, size)
