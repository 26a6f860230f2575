"""When the solver works with rough columns, and how its test of optimality stays exact."""

from numba.cpython.unsafe.numbers import trailing_zeros

from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.simd import LANES, lane_bits, lane_sum, load, splat, where
from onlinesvdd._core.compiler.struct import struct
from onlinesvdd._core.solver.columns import SCRATCH
from onlinesvdd._core.solver.problem import FALLS, RISES
from onlinesvdd._core.solver.watch import WatchedSet

# Each point that moves or is in doubt costs an exact sum over the support. So rough columns pay
# only if the support is a small share of many points, and few of those crowd the boundary.
LEAST_POINTS = 256
LEAST_FEATURES = 3  # On fewer, the crowd comes and goes.
CROWDED_WITHIN = 1e-3  # in g, relative to the sum of the weights
LIMITS_TO_BEGIN = (0.35, 24)  # the support's share, and the crowd
LIMITS_TO_GO_ON = (0.5, 80)
SOLVES_PER_LOOK = 32
SOLVES_AFTER_GIVING_UP = 1024  # Each switch costs a restart.


@struct
class MixedPrecision(WatchedSet):
    """Set `may_be_rough` if the problem suits `RoughColumns` and nothing else reads `product`."""

    may_be_rough: bool
    doubt: float  # A point that the last scan found to violate by more than this truly violates.
    look_in: int  # solves until the precision is next reconsidered

    @jit
    def examine(self, least_free: float, most_free: float) -> bool:
        """Do as `scan` does. If rough gradients could decide the verdict, make those exact."""
        is_finite = self.scan(least_free, most_free)
        self.doubt = 2 * self.gram.error
        if self.doubt == 0 or self.deficit != 0 or not is_finite:
            return is_finite
        if self.mu_low - self.mu_high > self.allowed_residual() + 2 * self.doubt:
            return True
        # No point short of these limits can set an end of mu's interval.
        low = max(most_free, self.mu_low - self.doubt) - self.doubt
        high = min(least_free, self.mu_high + self.doubt) + self.doubt
        count = self.sharpen(lane_bits(load(self.lane_low, 0) >= low), RISES, low)
        count += self.sharpen(lane_bits(load(self.lane_high, 0) <= high), FALLS, high)
        self.look_in -= count  # so that a sudden crowd is noticed at once
        self.doubt = 0.0
        return count == 0 or self.scan(least_free, most_free)

    @jit
    def sharpen(self, lanes: int, way: float, limit: float) -> int:
        """Give an exact product to each rough point in the lanes marked that can move this way,
        and whose g lies that way from the limit. Return their number.
        """
        gram = self.gram
        sign = 1.0 if way == RISES else -1.0
        count = 0
        while lanes:
            for slot in range(trailing_zeros(lanes), gram.extent, LANES):
                is_past = sign * (self.gradient(slot) - limit) >= 0
                if is_past & (self.way[slot] == way) and gram.line_of[slot] == SCRATCH:
                    gram.product[slot] = gram.evaluate_slot(slot)
                    count += 1
            lanes &= lanes - 1
        return count

    @jit
    def wants_other_precision(self) -> bool:
        """Say, now and then after a solve, whether the other precision would be faster."""
        self.look_in -= 1
        if self.look_in > 0 or not self.may_be_rough:
            return False
        self.look_in = SOLVES_PER_LOOK
        return self.suits_rough() != self.gram.is_rough

    @jit
    def suits_rough(self) -> bool:
        gram = self.gram
        most_support, most_crowd = LIMITS_TO_GO_ON if gram.is_rough else LIMITS_TO_BEGIN
        is_large = gram.extent >= LEAST_POINTS and gram.n_features >= LEAST_FEATURES
        if not is_large or gram.n_support > most_support * gram.extent:
            return False
        reach = max(CROWDED_WITHIN * self.mass, 2 * gram.error)
        crowd = splat(0.0)
        for i in range(0, gram.extent, LANES):
            is_near = abs(self.half_gradients(i) * 2.0 - self.mu) <= reach
            crowd += where(is_near & (abs(load(self.way, i)) > 0.0), 1.0, 0.0)
        return lane_sum(crowd) <= most_crowd

    @jit
    def switch_precision(self) -> None:
        """Go from exact columns to rough ones, or back. A restart must follow."""
        if self.gram.is_rough:
            self.look_in = SOLVES_AFTER_GIVING_UP
        self.gram.set_rough(not self.gram.is_rough)
