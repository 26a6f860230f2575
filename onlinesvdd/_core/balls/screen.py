"""Solve a ball on its points near the boundary, and prove that the others cannot matter.

With an RBF kernel every point has length 1 in feature space. So when w = sum b_i phi(x_i) moves
by some distance, the drift, no gradient moves by more than twice that. A point with more slack
stays on its bound, and need not be looked at.

Work goes in epochs. Within one, a small QP over the near points solves for the change of their
weights since its start. When the drift could have reached a far point, all gradients are brought
up to date, roughly, and the near points are chosen again.
"""

import math

from numba.cpython.unsafe.numbers import trailing_zeros

from onlinesvdd._core.balls.quantile import upper_quantile
from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.simd import (
    LANES,
    Lanes,
    dot,
    lane_bits,
    lane_max,
    lane_min,
    lane_sum,
    load,
    padded,
    splat,
    store,
    where,
)
from onlinesvdd._core.compiler.struct import Indices, Struct, Vector, call_python, grown, struct
from onlinesvdd._core.solver.box_qp import BoxQP
from onlinesvdd._core.solver.gram import Gram
from onlinesvdd._core.solver.problem import UPDATE_ROUNDING
from onlinesvdd._core.solver.rough_kernel import RoughKernel

FAR = -1  # the position of a point that is not near
GONE = -1  # the slot of a near point that has left the window
# The cost of starting an epoch, in units of what one near point adds to one solve. Measured. The
# points that come near are left out of it: a wider margin would only bring more of them. It must
# be above 1, so that the margin grows whenever a proof fails at once.
COST_PER_POINT = 3.0
# Limits on the margin, relative to the sum of the weights. Gradients span at most twice that sum.
LEAST_MARGIN = 1e-5
MOST_MARGIN = 8.0
# A point whose product is exact needs this much more slack to be far, as bringing it back is dear.
HYSTERESIS = 0.2
# An epoch also ends when arrivals and departures have added this much to its near points.
GROWTH = 1.5
SPARE_POSITIONS = 64
# The squared radius sets only the tolerance, so it may be off by this share.
RADIUS_ERROR = 1 / 16
ROUGH_TOLERANCE = 1e-5  # on the residual, relative to the sum of the weights


@struct
class Screen(Struct):
    """`whole` is never solved. It keeps the bounds, the weights and their support, all current,
    and each point's product as of the epoch's start, to within `errors`.
    """

    whole: BoxQP
    errors: Vector
    position_of: Indices  # by slot
    levels: Vector  # scratch, by slot
    rough: RoughKernel

    near: BoxQP
    slot_of: Indices  # these three are by position
    base: Vector  # the weight at the epoch's start
    recorded: Vector  # the change that `whole` has been given

    # As of the epoch's start. Gradients in `near` and below are base_total - 2 * product.
    base_total: float
    base_norm2: float  # |w|^2
    norm2_error: float
    most_positions: int
    inside_limit: float  # An arrival whose gradient is below this is far.
    highest_inside: float  # the bound on the gradients of far points with no weight
    lowest_outside: float  # the same for far points at their cap

    margin: float  # the slack that makes a point far; it follows the costs
    drift: float
    norm2: float
    noise: float  # the rounding that near points' products have carried over from past epochs
    cost_of_start: float
    cost_of_solves: float

    def __init__(self, whole: BoxQP) -> None:
        super().__init__()
        self.whole = whole
        self.near = BoxQP(whole.gram.kernel)
        self.rough = RoughKernel()

    def resized(self) -> None:
        """Follow `whole`, which has just been resized."""
        n_features, n_slots = self.whole.gram.points.shape
        for name in ("errors", "position_of", "levels"):
            setattr(self, name, grown(getattr(self, name), n_slots))
        self.rough.reserve(n_features, n_slots)
        self.reserve_near(max(len(self.base), LANES))

    def grow_near(self, wanted: int) -> None:
        self.reserve_near(padded(wanted + wanted // 2) | LANES)  # Odd, to spread over cache sets.

    def reserve_near(self, capacity: int) -> None:
        self.near.resize(grown(self.near.gram.points, len(self.whole.gram.points), capacity))
        for name in ("slot_of", "base", "recorded"):
            setattr(self, name, grown(getattr(self, name), capacity))

    @jit
    def gradient(self, slot: int) -> float:
        return self.base_total - 2 * self.whole.gram.product[slot]

    @jit
    def gradients(self, first: int) -> Lanes:
        return self.base_total - load(self.whole.gram.product, first) * 2.0

    @jit
    def add(self, slot: int, cap: float) -> None:
        """Take in the point now stored in `slot`."""
        gram = self.whole.gram
        gram.place(slot)
        self.whole.upper[slot] = cap
        self.position_of[slot] = FAR
        # Its product is of now. That of the epoch's start is within the drift of it.
        self.errors[slot] = self.drift
        highest = self.gradient(slot) + 2 * self.drift
        if cap > 0 and highest < self.inside_limit:
            self.highest_inside = max(self.highest_inside, highest)
        elif cap > 0:
            position = self.make_near(slot)
            self.near.gram.place(position)
            gram.product[slot] -= self.near.gram.product[position]
            self.errors[slot] = 0.0
            self.near.add(position, self.gradient(slot), 0.0, cap)

    @jit
    def remove(self, slot: int) -> None:
        """Let go of a point. If it had weight, it stays in `near` as that change."""
        weight = self.whole.weights[slot]
        position = self.position_of[slot]
        if position == FAR and weight != 0:
            position = self.make_near(slot)
            self.near.gram.place(position)
            self.near.add(position, self.gradient(slot), 0.0, 0.0)
        if position != FAR:
            self.near.pin(position, -self.base[position])
            self.recorded[position] = -self.base[position]
            self.slot_of[position] = GONE
            self.position_of[slot] = FAR
        self.drift += weight
        self.whole.upper[slot] = 0.0
        if weight != 0:
            self.record(slot, 0.0)

    @jit
    def make_near(self, slot: int) -> int:
        """Give a point the next position, and return that."""
        position = self.near.gram.extent
        if position == len(self.base):
            call_python(self, "grow_near", position + 1)
        points = self.whole.gram.points
        near_points = self.near.gram.points
        for j in range(self.whole.gram.kernel.n_features):
            near_points[j, position] = points[j, slot]
        self.near.gram.extent = position + 1
        self.slot_of[position] = slot
        self.position_of[slot] = position
        self.base[position] = self.whole.weights[slot]
        return position

    @jit
    def record(self, slot: int, weight: float) -> None:
        self.whole.weights[slot] = weight
        self.whole.gram.set_support_weight(slot, weight)

    @jit
    def solve(self, total: float) -> bool:
        """Restore the KKT conditions of all points. Return whether anything may have changed."""
        near = self.near
        while True:
            near.pose(total - self.base_total, 1.0)
            if not near.solve() and near.gram.extent <= self.most_positions:
                return False
            self.record_changes(total)
            self.cost_of_solves += near.gram.extent
            if self.is_proven() and near.gram.extent <= self.most_positions:
                return True
            self.add_roughly(near.gram, 0, near.gram.n_support)
            self.end_epoch()
            self.start_epoch(total, True)

    @jit
    def solve_roughly(self, total: float) -> None:
        """Move the weights near the optimum, taking the products as exact and proving nothing.

        The products then lack the sums over the support of `near`.
        """
        self.start_epoch(total, False)
        self.near.tolerance = ROUGH_TOLERANCE * total
        self.near.pose(total - self.base_total, 1.0)
        self.near.solve()
        self.record_changes(total)

    @entry
    def add_roughly(self, source: Gram, first: int, count: int) -> None:
        """Add to every point's product its sum over a slice of the support of `source`."""
        gram = self.whole.gram
        self.rough.copy_all(gram)
        mass = self.rough.add_sums(source, first, count, gram.product, gram.extent)
        self.rough.add_errors(mass, self.errors, gram.extent)

    @jit
    def record_changes(self, total: float) -> None:
        """Bring `whole` and the drift up to date with `near`."""
        near = self.near
        whole = self.whole
        count = near.gram.extent
        for i in range(0, count, LANES):
            if lane_bits(abs(load(near.weights, i) - load(self.recorded, i)) > 0.0):
                for position in range(i, i + LANES):
                    if near.weights[position] != self.recorded[position]:
                        self.record_position(position)
        drift2 = max(dot(near.weights, near.gram.product, count), 0.0)
        self.drift = math.sqrt(drift2 + near.allowed_residual() * (near.mass - near.base_mass))
        overlap = self.base_total * (total - self.base_total) - dot(
            near.weights, near.linear, count
        )
        self.norm2 = self.base_norm2 + overlap + drift2
        whole.total = total
        whole.mu = near.mu + (total - self.base_total)
        whole.mu_low = whole.mu + (near.mu_low - near.mu)
        whole.mu_high = whole.mu + (near.mu_high - near.mu)
        whole.recoveries += near.recoveries
        near.recoveries = 0

    @jit
    def record_position(self, position: int) -> None:
        change = self.recorded[position] = self.near.weights[position]
        slot = self.slot_of[position]
        cap = self.whole.upper[slot]
        # The sum could miss the cap by a rounding.
        is_capped = change == self.near.upper[position]
        self.record(slot, cap if is_capped else min(self.base[position] + change, cap))

    @jit
    def is_proven(self) -> bool:
        """Whether no far point can have come near enough to move its weight, or mu's interval."""
        near = self.near
        reach = 2 * self.drift
        radius2 = self.whole.mu * self.whole.total + self.norm2  # times the total, squared
        return (
            self.highest_inside + reach <= near.mu_low
            and self.lowest_outside - reach >= near.mu_high
            and self.norm2_error <= RADIUS_ERROR * max(radius2, 0.0)
            # Changes as large as the weights would round away what is left of those.
            and near.mass <= GROWTH * near.base_mass
        )

    @jit
    def end_epoch(self) -> None:
        """Give the near points their exact products, let go of them, and steer the margin."""
        near = self.near
        product = self.whole.gram.product
        for position in range(near.gram.extent):
            slot = self.slot_of[position]
            if slot != GONE:
                product[slot] = (self.base_total - near.gradient(position)) / 2
                self.errors[slot] = 0.0
                self.position_of[slot] = FAR
        if near.mass > 0:
            self.noise += UPDATE_ROUNDING * near.mass + near.noise * (
                1 - near.base_mass / near.mass
            )
        # Solves cost about the cube of the margin for each epoch. If the proof keeps failing at
        # once, the margin grows until every point is near.
        balance = self.cost_of_start / max(self.cost_of_solves, 1.0)
        self.margin *= min(max(balance ** (1 / 3), 0.5), 2.0)

    @jit
    def clear_products(self) -> None:
        """Start from the points and weights in `whole`, with every product yet to be summed."""
        gram = self.whole.gram
        gram.reset(self.whole.weights)
        for slot in range(gram.extent):
            gram.product[slot] = self.errors[slot] = 0.0
            self.position_of[slot] = FAR

    @entry
    def start_epoch(self, total: float, is_exact: bool) -> None:
        """Choose the near points, make their products exact if asked, and state their problem."""
        whole = self.whole
        gram = whole.gram
        near = self.near
        self.margin = min(max(self.margin, LEAST_MARGIN * total), MOST_MARGIN * total)
        self.base_total = 0.0
        for k in range(gram.n_support):
            self.base_total += gram.support_weights[k]
        inside_limit, outside_limit = self.find_limits(total)
        if 2 * self.noise > near.allowed_residual() * min(total / max(near.mass, 1e-300), 1):
            # No product then counts as exact, so the near points' are computed afresh.
            for i in range(0, gram.extent, LANES):
                store(self.errors, i, load(self.errors, i) + self.noise)
            self.noise = 0.0
        self.clear_near()
        for i in range(0, gram.extent, LANES):
            bits = self.leave_far(i, inside_limit, outside_limit)
            while bits:
                self.state_near(i + trailing_zeros(bits), is_exact)
                bits &= bits - 1
        self.inside_limit = inside_limit
        self.base_norm2 = dot(whole.weights, gram.product, gram.extent)
        self.drift = self.cost_of_solves = 0.0
        self.cost_of_start = COST_PER_POINT * max(gram.extent, near.gram.extent, 1)
        self.most_positions = int(GROWTH * near.gram.extent) + SPARE_POSITIONS
        near.mass = near.base_mass = self.base_total
        near.restart()

    @jit
    def find_limits(self, total: float) -> tuple[float, float]:
        """Return the gradients beyond which points with no weight, and at their cap, are far."""
        whole = self.whole
        levels = self.levels
        rising = splat(-math.inf)
        falling = splat(math.inf)
        for i in range(0, whole.gram.extent, LANES):
            weights = load(whole.weights, i)
            caps = load(whole.upper, i)
            gradients = where(caps > 0.0, self.gradients(i), -math.inf)
            store(levels, i, gradients)
            rising = max(rising, where(weights < caps, gradients, -math.inf))
            falling = min(falling, where(weights > 0.0, gradients, math.inf))
        highest_rising = lane_max(rising)
        lowest_falling = lane_min(falling)
        if total == 0:
            return -math.inf, math.inf
        # This is where the boundary would lie if the centre stayed.
        guess = highest_rising if highest_rising > -math.inf else lowest_falling
        level = upper_quantile(levels, whole.upper, whole.gram.extent, total, guess)
        return min(level, highest_rising) - self.margin, max(level, lowest_falling) + self.margin

    @jit
    def clear_near(self) -> None:
        near = self.near
        for position in range(near.gram.extent):
            near.weights[position] = near.lower[position] = near.upper[position] = 0.0
            self.recorded[position] = 0.0
        near.gram.extent = 0
        self.highest_inside = -math.inf
        self.lowest_outside = math.inf
        self.norm2_error = 0.0

    @jit
    def leave_far(self, first: int, inside_limit: float, outside_limit: float) -> int:
        """Bound those of a set of lanes that have the slack to be far. Return the others' bits."""
        weights = load(self.whole.weights, first)
        caps = load(self.whole.upper, first)
        errors = load(self.errors, first)
        extra = where(errors > 0.0, 0.0, HYSTERESIS * self.margin)
        errors += self.noise
        highest = self.gradients(first) + errors * 2.0
        lowest = self.gradients(first) - errors * 2.0
        is_inside = (caps > 0.0) & (weights == 0.0) & (highest + extra < inside_limit)
        is_outside = (caps > 0.0) & (weights == caps) & (lowest - extra > outside_limit)
        highest = where(is_inside, highest, -math.inf)
        lowest = where(is_outside, lowest, math.inf)
        self.highest_inside = max(self.highest_inside, lane_max(highest))
        self.lowest_outside = min(self.lowest_outside, lane_min(lowest))
        # An error counts once in `base_norm2`, and twice if its point leaves.
        self.norm2_error += 3 * lane_sum(where(is_outside, weights * errors, 0.0))
        return lane_bits(caps > 0.0) & ~lane_bits(is_inside | is_outside)

    @jit
    def state_near(self, slot: int, is_exact: bool) -> None:
        """Make a point near as an epoch starts."""
        whole = self.whole
        gram = whole.gram
        near = self.near
        if is_exact and self.errors[slot] > 0:
            gram.product[slot] = gram.evaluate_slot(slot)
            self.errors[slot] = 0.0
        position = self.make_near(slot)
        near.linear[position] = self.gradient(slot)
        near.lower[position] = -whole.weights[slot]
        near.upper[position] = whole.upper[slot] - whole.weights[slot]
