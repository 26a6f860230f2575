"""A weighted quantile that is quick when it has hardly moved."""

import math

from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.simd import LANES, lane_max, lane_min, lane_sum, load, splat, where
from onlinesvdd._core.compiler.struct import Vector

SINGLE_STEPS = 4


@jit
def split_at(
    values: Vector, weights: Vector, count: int, pivot: float
) -> tuple[float, float, float]:
    """Return the weight above `pivot`, the largest value not above it, and the least above it."""
    weight = splat(0.0)
    below = splat(-math.inf)
    above = splat(math.inf)
    for i in range(0, count, LANES):
        value = load(values, i)
        is_above = value > pivot
        weight += where(is_above, load(weights, i), 0.0)
        below = max(where(is_above, -math.inf, value), below)
        above = min(where(is_above, value, math.inf), above)
    return lane_sum(weight), lane_max(below), lane_min(above)


@jit
def upper_quantile(
    values: Vector, weights: Vector, count: int, allowed: float, guess: float
) -> float:
    """Return the least value with at most `allowed` weight above it. Empty entries are -inf."""
    allowed *= 1 + 1e-12  # nu * n is often whole but for rounding
    low = -math.inf
    high = math.inf
    pivot = guess
    steps = 0
    while True:
        weight, below, above = split_at(values, weights, count, pivot)
        rises = weight > allowed or below == -math.inf
        if rises:
            low = above
        else:
            high = below
        if low >= high:
            return low
        edge = low if rises else math.nextafter(high, -math.inf)
        steps += 1
        if steps <= SINGLE_STEPS:
            pivot = edge
        elif high - low < math.inf:
            pivot = min(low + (high - low) / 2, math.nextafter(high, -math.inf))
        else:
            pivot = edge + (edge - guess)
