"""The problem under every model, and the test of whether it is solved:

    minimise b'Qb - p'b   subject to   sum(b) = total,  lower <= b <= upper.

With the gradient g = p - 2Qb, b is optimal when some mu has g <= mu wherever b can rise and
g >= mu wherever b can fall. These are the KKT conditions.
"""

import math

from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.simd import (
    LANES,
    Lanes,
    lane_max,
    lane_min,
    lane_sum,
    load,
    splat,
    store,
)
from onlinesvdd._core.compiler.struct import Struct, Vector, grown, struct, zeros
from onlinesvdd._core.solver.gram import Gram
from onlinesvdd._core.solver.kernels import Kernel

# The smallest residual that float64 can certify, relative to the size of the terms in g.
RESIDUAL_FLOOR = 3e-14
# The rounding of one update to the product, in the same unit.
UPDATE_ROUNDING = 3e-16
# Weights that differ by this share of sum(|b|) are equal but for rounding.
WEIGHT_ROUNDING = 2e-15

# The ways in which a point on a bound can move. With these values, one minimum or maximum with g
# either keeps g or discards it, so that a scan reads one array for weights and both bounds.
RISES = math.inf
FALLS = -math.inf
NEITHER = math.nan  # It is free, or its bounds are equal.


@struct
class Problem(Struct):
    """The problem's data and the current weights, by slot."""

    gram: Gram
    linear: Vector
    linear_scale: float  # p = linear_scale * linear
    lower: Vector
    upper: Vector
    total: float
    tolerance: float  # on the residual, mu_low - mu_high

    weights: Vector
    way: Vector  # RISES, FALLS or NEITHER
    deficit: float  # total - sum(b)
    mass: float  # sum(|b|), plus `base_mass`
    base_mass: float  # If b is a change to other weights, their size sets the rounding too.
    largest_diagonal: float
    noise: float  # an estimate of the rounding that has built up in g

    mu: float
    mu_low: float  # the largest g that can rise
    mu_high: float  # the smallest g that can fall
    lane_low: Vector  # the same two over the bound points of each lane
    lane_high: Vector

    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self.gram = Gram(kernel)
        self.linear_scale = 1.0
        self.lane_low = zeros(LANES)
        self.lane_high = zeros(LANES)

    def match_gram(self) -> None:
        """Give each array an entry for every slot of the Gram matrix."""
        n_before = len(self.way)
        for name in ("linear", "lower", "upper", "weights", "way"):
            setattr(self, name, grown(getattr(self, name), len(self.gram.product)))
        self.way[n_before:] = NEITHER

    @jit
    def gradient(self, slot: int) -> float:
        return 2 * (self.linear[slot] * (self.linear_scale / 2) - self.gram.product[slot])

    @jit
    def half_gradients(self, first: int) -> Lanes:
        """Return g / 2, which is one operation, from this slot on."""
        return load(self.linear, first) * (self.linear_scale / 2) - load(self.gram.product, first)

    @jit
    def note_way(self, slot: int) -> None:
        """Record which way a point that is on a bound can move."""
        if self.weights[slot] < self.upper[slot]:
            self.way[slot] = RISES
        else:
            self.way[slot] = FALLS if self.weights[slot] > self.lower[slot] else NEITHER

    @jit
    def allowed_residual(self) -> float:
        terms = max(self.mass * self.largest_diagonal, abs(self.mu), 1e-280)
        return max(self.tolerance, RESIDUAL_FLOOR * terms)

    @jit
    def is_accurate(self) -> bool:
        return max(self.mu_low - self.mu_high, 2 * self.noise) <= self.allowed_residual()

    @jit
    def scan(self, least_free: float, most_free: float) -> bool:
        """Find mu's interval and the deficit, given the range of g over the free points.

        Return False on a NaN. One in g makes an end of the interval infinite the wrong way.
        """
        way = self.way
        low = splat(-math.inf)
        high = splat(math.inf)
        for i in range(0, self.gram.extent, LANES):
            half = self.half_gradients(i)
            ways = load(way, i)
            low = max(low, min(ways, half))
            high = min(high, max(ways, half))
        low += low
        high += high
        store(self.lane_low, 0, low)
        store(self.lane_high, 0, high)
        self.mu_low = max(lane_max(low), most_free)
        self.mu_high = min(lane_min(high), least_free)
        if self.mu_low == -math.inf:
            self.mu = 0.0 if self.mu_high == math.inf else self.mu_high
        elif self.mu_high == math.inf:
            self.mu = self.mu_low
        else:
            self.mu = (self.mu_low + self.mu_high) / 2
        self.sum_weights()
        return self.mu_low < math.inf and self.mu_high > -math.inf and math.isfinite(self.mass)

    @jit
    def sum_weights(self) -> None:
        gram = self.gram
        # The support is shorter to read, but an adapted matrix keeps other numbers in it.
        weights = self.weights if gram.adapted else gram.support_weights
        total = splat(0.0)
        mass = splat(0.0)
        for i in range(0, gram.extent if gram.adapted else gram.n_support, LANES):
            total += load(weights, i)
            mass += abs(load(weights, i))
        self.mass = self.base_mass + lane_sum(mass)
        self.deficit = self.total - lane_sum(total)
        no_room = self.mu_low == -math.inf if self.deficit > 0 else self.mu_high == math.inf
        if no_room or abs(self.deficit) <= 2 * WEIGHT_ROUNDING * self.mass:
            self.deficit = 0.0

    @jit
    def take_from_lane(self, lane: int, rises: bool) -> int:
        """Clear a lane's `lane_low`, or else its `lane_high`, and return the point that gave it."""
        wanted = RISES if rises else FALLS
        extremes = self.lane_low if rises else self.lane_high
        worst = extremes[lane]
        extremes[lane] = -wanted
        rounding = self.allowed_residual() / 16  # The scan may have rounded g differently.
        for slot in range(lane, self.gram.extent, LANES):
            if abs(self.gradient(slot) - worst) <= rounding and self.way[slot] == wanted:
                return slot
        return -1

    @jit
    def count_rounding(self, n_columns: int, ridge_step: float) -> None:
        """Add to `noise`. Most errors add as a random walk, but repeated points repeat theirs."""
        rounding = UPDATE_ROUNDING * (self.mass * self.largest_diagonal + ridge_step)
        unit = max(self.noise, rounding, 1e-300)  # Their own squares could overflow.
        square = (self.noise / unit) ** 2 + (rounding / unit) ** 2 * (1 + n_columns / 4)
        self.noise = unit * math.sqrt(square) + rounding / 2

    @entry
    def recompute(self) -> None:
        """Compute every gradient afresh, which clears the noise."""
        self.gram.recompute(self.weights)
        for slot in range(self.gram.extent):
            if self.lower[slot] == self.upper[slot]:
                self.gram.diagonal[slot] = 0.0
        self.largest_diagonal = self.gram.largest_diagonal()
        self.noise = UPDATE_ROUNDING * self.mass * self.largest_diagonal
