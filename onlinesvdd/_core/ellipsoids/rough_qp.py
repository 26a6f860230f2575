"""A shortcut to a Newton step on a large pool, which solves its QP only as far as the step needs.

The solver's factor would cost the cube of the pool's size for each new Hessian. But points on the
boundary of a wide ellipsoid lie in unlike directions, so the Hessian's condition number is about
ten, and a dozen projected gradient steps do instead. Their lengths are Barzilai and Borwein's.
"""

import math

from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.simd import (
    LANES,
    ROUGH_LANES,
    lane_sum,
    load,
    padded,
    splat,
    store,
    where,
    zeros_for,
)
from onlinesvdd._core.compiler.struct import RoughVector, Struct, Vector, grown, struct
from onlinesvdd._core.ellipsoids.dual import kkt_interval
from onlinesvdd._core.ellipsoids.rough_hessian import RoughHessian

# A projection shifts the weights until their sum is this close, or gives up after so many shifts.
SUM_TOLERANCE = 1e-14
MOST_SHIFTS = 12


@struct
class RoughQP(Struct):
    """Fill `hessian`, and write `weights`, `caps` and their `gradient`. Then `solve`."""

    hessian: RoughHessian
    weights: Vector
    caps: Vector
    gradient: Vector
    mu: float
    trial: Vector
    step: RoughVector  # from the weights to the trial
    fall: RoughVector  # of the gradient along it

    def __init__(self) -> None:
        super().__init__()
        self.hessian = RoughHessian()

    def reserve(self, n_features: int, size: int) -> None:
        width = max(padded(size, ROUGH_LANES), len(self.weights))
        self.hessian.reserve(n_features, width)
        for name in ("weights", "caps", "gradient", "trial", "step", "fall"):
            setattr(self, name, grown(getattr(self, name), width))

    @jit
    def solve(self, total: float, tolerance: float) -> bool:
        """Move the weights to the optimum with this sum. Return False to leave it to the solver."""
        hessian = self.hessian
        self.mu = 0.0
        for k in range(hessian.size, hessian.width):
            self.weights[k] = self.caps[k] = self.gradient[k] = 0.0
        length = 1 / hessian.entries[0]
        for _ in range(32 + hessian.size // 4):  # More steps would cost more than the solver.
            if not self.project(length, total):
                return False
            length = self.advance()
            if not 0 < length < math.inf:
                return False
            if self.residual() <= tolerance:
                return True
        return False

    @jit
    def project(self, length: float, total: float) -> bool:
        """Set `trial` by a step along the gradient less mu, clipped. Find the mu that suits."""
        weights = self.weights
        caps = self.caps
        gradient = self.gradient
        trial = self.trial
        for _ in range(MOST_SHIFTS):
            mass = splat(0.0)
            n_free = splat(0.0)
            mu = self.mu
            for k in range(0, self.hessian.width, LANES):
                wanted = load(weights, k) + (load(gradient, k) - mu) * length
                cap = load(caps, k)
                clipped = min(cap, max(0.0, wanted))
                store(trial, k, clipped)
                mass += clipped
                n_free += where((wanted > 0.0) & (wanted < cap), 1.0, 0.0)
            surplus = lane_sum(mass) - total
            if abs(surplus) <= SUM_TOLERANCE:
                return True
            self.mu += surplus / (max(lane_sum(n_free), 1.0) * length)
        return False

    @jit
    def advance(self) -> float:
        """Go to the trial. Return the next length: one over the curvature on the way."""
        weights = self.weights
        gradient = self.gradient
        trial = self.trial
        step = self.step
        fall = self.fall
        width = self.hessian.width
        for k in range(width):
            step[k] = trial[k] - weights[k]
            weights[k] = trial[k]
        self.hessian.multiply(step, fall)
        for k in range(width):
            gradient[k] -= fall[k]
        square = curvature = zeros_for(step)
        for k in range(0, width, ROUGH_LANES):
            square += load(step, k) * load(step, k)
            curvature += load(step, k) * load(fall, k)
        return lane_sum(square) / lane_sum(curvature)

    @jit
    def residual(self) -> float:
        low, high = kkt_interval(self.weights, self.caps, self.gradient, self.hessian.size)
        return low - high
