"""An ellipsoid's dual weights over the whole window: how far from optimal, and whom to move."""

import math

from numba.cpython.unsafe.numbers import trailing_zeros

from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.simd import (
    LANES,
    count_from,
    lane_bits,
    lane_max,
    lane_min,
    lane_sum,
    load,
    splat,
    store,
    where,
)
from onlinesvdd._core.compiler.struct import Indices, Struct, Vector, grown, struct

NO_CAP = 2.0  # The weights sum to 1, so this cap never binds.
SUM_ROUNDING = 5e-13  # The weights may miss their sum by this much.


@jit
def kkt_interval(weights: Vector, caps: Vector, gradient: Vector, size: int) -> tuple[float, float]:
    """Return the largest gradient where a weight can rise, and the least where one can fall."""
    low = splat(-math.inf)
    high = splat(math.inf)
    for i in range(0, size, LANES):
        weight = load(weights, i)
        value = load(gradient, i)
        counts = count_from(i) < size
        low = max(where(counts & (weight < load(caps, i)), value, -math.inf), low)
        high = min(where(counts & (weight > 0.0), value, math.inf), high)
    return lane_max(low), lane_min(high)


@struct
class Dual(Struct):
    """The weights u, with sum(u) = 1 and 0 <= u <= caps, and each point's distance m.

    u is optimal when some r has m <= r wherever u can rise and m >= r wherever it can fall.
    """

    extent: int
    weights: Vector
    caps: Vector
    distances: Vector

    # As of the last `survey`:
    low: float  # the largest distance where the weight can rise
    high: float  # the least where it can fall
    mass: float
    deficit: float  # 1 - mass, or 0 if that is rounding
    mean: float  # of the distances, weighted
    n_free: int

    support: Indices
    n_support: int
    chosen: Indices
    n_chosen: int
    keys: Vector

    def reserve(self, n_slots: int) -> None:
        for name in ("weights", "caps", "distances", "keys"):
            setattr(self, name, grown(getattr(self, name), n_slots))
        self.support = grown(self.support, n_slots + 1)
        self.chosen = grown(self.chosen, n_slots + 1)

    @jit
    def set_caps(self, sample_weights: Vector, unit: float) -> bool:
        """Make each cap `unit` times the point's weight. Return whether any u had to follow."""
        weights = self.weights
        caps = self.caps
        change = splat(0.0)
        for i in range(0, self.extent, LANES):
            old = load(weights, i)
            cap = min(NO_CAP, load(sample_weights, i) * unit)
            capped = (load(caps, i) > 0.0) & (old >= load(caps, i)) & (cap < old * 2.0)
            new = where(capped, cap, min(cap, old))
            store(weights, i, new)
            store(caps, i, cap)
            change += abs(new - old)
        return lane_sum(change) > 0

    @jit
    def survey(self) -> None:
        weights = self.weights
        caps = self.caps
        distances = self.distances
        low = splat(-math.inf)
        high = splat(math.inf)
        mass = moment = n_free = splat(0.0)
        for i in range(0, self.extent, LANES):
            weight = load(weights, i)
            distance = load(distances, i)
            can_rise = weight < load(caps, i)
            can_fall = weight > 0.0
            low = max(where(can_rise, distance, -math.inf), low)
            high = min(where(can_fall, distance, math.inf), high)
            mass += weight
            moment += weight * distance
            n_free += where(can_rise & can_fall, 1.0, 0.0)
        self.low = lane_max(low)
        self.high = lane_min(high)
        self.mass = lane_sum(mass)
        self.n_free = int(lane_sum(n_free))
        self.mean = lane_sum(moment) / self.mass if self.mass > 0 else 0.0
        no_room = self.mass < 1 and self.low == -math.inf
        self.deficit = 0.0 if no_room or abs(1 - self.mass) <= SUM_ROUNDING else 1 - self.mass

    @jit
    def list_support(self) -> None:
        weights = self.weights
        support = self.support
        count = 0
        for i in range(0, self.extent, LANES):
            bits = lane_bits(load(weights, i) > 0.0)
            while bits:
                support[count] = i + trailing_zeros(bits)
                count = count + 1
                bits = bits & (bits - 1)
        self.n_support = count

    @jit
    def choose(self, count: int) -> None:
        """Choose the free points, then `count` or more at each bound that most want to leave it."""
        weights = self.weights
        caps = self.caps
        distances = self.distances
        keys = self.keys
        self.n_chosen = 0
        for k in range(self.n_support):
            slot = self.support[k]
            self.chosen[self.n_chosen] = slot
            self.n_chosen += weights[slot] < caps[slot]
        if self.n_chosen < self.n_support:
            # A capped point further out than this stays capped, and would spoil the QP's scale.
            reach = 4 * max(self.low, self.high)
            for i in range(0, self.extent, LANES):
                capped = (load(weights, i) > 0.0) & (load(weights, i) >= load(caps, i))
                store(keys, i, where(capped, reach - load(distances, i), -1.0))
            self.choose_largest(count + self.n_free // 32, reach - self.high)
        self.choose_unweighted(count + self.n_free // 8)

    @jit
    def choose_unweighted(self, count: int) -> None:
        weights = self.weights
        caps = self.caps
        distances = self.distances
        keys = self.keys
        for i in range(0, self.extent, LANES):
            unweighted = (load(weights, i) <= 0.0) & (load(caps, i) > 0.0)
            store(keys, i, where(unweighted, load(distances, i), -1.0))
        self.choose_largest(count, self.low)

    @jit
    def choose_largest(self, count: int, top: float) -> None:
        """Add about `count` slots with the largest keys, from 0 to `top`, found by bisection."""
        keys = self.keys
        chosen = self.chosen
        bottom = 0.0
        enough = count + count // 2
        for _ in range(50):
            middle = (bottom + top) / 2
            above = splat(0.0)
            for i in range(0, self.extent, LANES):
                above += where(load(keys, i) >= middle, 1.0, 0.0)
            if lane_sum(above) < count:
                top = middle
                continue
            bottom = middle
            if lane_sum(above) <= enough:
                break
        n_chosen = self.n_chosen
        bottom = max(bottom, 0.0)
        for i in range(0, self.extent, LANES):
            bits = lane_bits(load(keys, i) >= bottom)
            while bits:
                slot = i + trailing_zeros(bits)
                bits = bits & (bits - 1)
                if enough > 0 or keys[slot] > top:  # Ties must not crowd out what is larger.
                    chosen[n_chosen] = slot
                    n_chosen = n_chosen + 1
                    enough = enough - 1
        self.n_chosen = n_chosen

    @jit
    def lift_farthest(self) -> None:
        """Give the worst violator its weight at once: Newton steps would only double it."""
        weights = self.weights
        caps = self.caps
        if self.mass > 1.5:  # Newton steps take off a smaller surplus, and leave caps alone.
            for i in range(0, self.extent, LANES):
                store(weights, i, load(weights, i) / self.mass)
        for slot in range(self.extent):
            if self.distances[slot] == self.low and weights[slot] < caps[slot]:
                weights[slot] = min(weights[slot] + 1 / (2 + self.mean * self.mass), caps[slot])
                return

    @jit
    def scale_free(self, amount: float) -> float:
        """Add up to `amount` to the free weights, in proportion. Return how much was added."""
        weights = self.weights
        caps = self.caps
        free_mass = 0.0
        added = 0.0
        for slot in range(self.extent):
            free_mass += weights[slot] if weights[slot] < caps[slot] else 0.0
        for slot in range(self.extent):
            if 0 < weights[slot] < caps[slot]:
                old = weights[slot]
                weights[slot] = min(old + old / free_mass * amount, caps[slot])
                added += weights[slot] - old
        return added

    @jit
    def fill(self) -> None:
        """Hand out a large deficit: to the free points, then to the farthest of the others.

        The support grows by half at most, so that each batch corrects the shape of the last.
        """
        weights = self.weights
        caps = self.caps
        deficit = self.deficit - self.scale_free(self.deficit)
        self.n_chosen = 0
        self.choose_unweighted(1 + int(self.n_support * min(deficit, 1 / 3)))
        for k in range(self.n_chosen):
            if deficit > SUM_ROUNDING:
                weights[self.chosen[k]] = share = min(caps[self.chosen[k]], deficit)
                deficit -= share
