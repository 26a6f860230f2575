"""How much of a ball's size each feature accounts for."""

from onlinesvdd._core.balls.ball import Ball
from onlinesvdd._core.compiler.jit import entry
from onlinesvdd._core.compiler.simd import LANES, lane_sum, load, splat
from onlinesvdd._core.compiler.struct import Vector
from onlinesvdd._core.sliding.model import LARGEST
from onlinesvdd._core.solver.kernels import LAPLACIAN, LINEAR


@entry
def spread_by_feature(ball: Ball, out: Vector) -> None:
    """Add to `out` the derivative of the optimum by a factor on each feature's distances.

    For the linear kernel that is half the weighted sum of squared differences over all pairs.
    """
    gram = ball.qp.gram
    kind = ball.kernel.kind
    point = ball.window.query
    points = gram.support_points
    weights = gram.support_weights
    row = gram.probe_row
    unit = 0.5 if kind == LINEAR else ball.kernel.gamma
    for position in range(gram.n_support):
        gram.copy_point(gram.support_slots[position], point)
        gram.evaluate(point)
        for j in range(len(out)):
            total = splat(0.0)
            for i in range(0, gram.n_support, LANES):
                gap = abs(load(points, (j, i)) - point[j])
                term = min(LARGEST, gap if kind == LAPLACIAN else gap * gap)
                term = term if kind == LINEAR else term * load(row, i)
                total += term * (load(weights, i) * (1 / ball.total))
            out[j] += unit * lane_sum(total) * (weights[position] / ball.total)
