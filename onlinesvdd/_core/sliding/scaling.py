"""Standardise features from the window, changing the scale only when it has really moved."""

import math

from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.simd import LANES, lane_max, lane_min, lane_sum, load, splat, where
from onlinesvdd._core.sliding.window import Window

FLAT = 1e-14  # a spread below this share of the level is rounding
MUTED = 1e300  # the scale of a late feature until it has LEAST_VALUES
LEAST_VALUES = 8
# Squares about a point whose squared distance from the mean is this many variances lose 3 digits.
HARMLESS_SHIFT = 1e3
SPIKE_DISTANCE = 5.0  # in standard deviations
SPIKE_INFLATION = 100.0  # spikes that widen the spread this much would blind the feature
MOVED_ALONE = math.log(1.5)
MOVED_TOGETHER = math.log(1.15)  # root mean square over the features
FULL_SLACK = 1.7  # for both, once the window is full: spikes come and go, and each change is dear
# Scaled values this large are rounded by 1e-11, the solver's tolerance. That is harmless to a lone
# spike, but not to two that are near enough for the kernel to tell how near.
BLURRED = 1e5
WITHIN_KERNEL = 30.0  # in spreads; the wide kernel on 50 features falls to e^-9 here
FAR_ORIGIN = 100.0  # in spreads; further off, dot products lose digits


@jit
def moments(window: Window, j: int, low: float, high: float) -> tuple[float, float, float, float]:
    """Return the count, weighted mean, deviation and reach of measured values in [low, high]."""
    points = window.points
    measured = window.measured
    weights = window.weights
    least = splat(math.inf)
    most = splat(-math.inf)
    count = splat(0.0)
    total = splat(0.0)
    for i in range(0, window.extent, LANES):
        value = load(points, (j, i))
        weight = load(weights, i) * load(measured, (j, i))
        used = (weight > 0.0) & (value >= low) & (value <= high)
        least = min(where(used, value, math.inf), least)
        most = max(where(used, value, -math.inf), most)
        count += where(used, 1.0, 0.0)
        total += where(used, weight, 0.0)
    low = lane_min(least)
    high = lane_max(most)
    half_range = high / 2 - low / 2
    if not half_range > 1e-300:
        return lane_sum(count), low, 0.0, 0.0
    # In units of the range, so that squares cannot overflow.
    middle = low + half_range
    unit = 1 / half_range
    mean = variance = 0.0
    for _ in range(2):
        first = second = splat(0.0)
        for i in range(0, window.extent, LANES):
            value = load(points, (j, i))
            weight = load(weights, i) * load(measured, (j, i))
            gap = where((value >= low) & (value <= high), (value - middle) * unit - mean, 0.0)
            first += weight * gap
            second += weight * gap * gap
        shift = lane_sum(first) / lane_sum(total)
        mean += shift
        variance = max(lane_sum(second) / lane_sum(total) - shift * shift, 0.0)
        if shift * shift <= HARMLESS_SHIFT * variance:
            break
    reach = half_range * (1 + abs(mean))
    return lane_sum(count), middle + half_range * mean, half_range * math.sqrt(variance), reach


@jit
def has_far_level(window: Window, j: int, mean: float, spread: float) -> bool:
    """Whether two values that this scale would blur lie close together, though they differ."""
    values = window.points[j]
    weights = window.weights
    for slot in range(window.extent):
        if weights[slot] > 0 and abs(values[slot] - mean) > BLURRED * spread:
            n_close = splat(0.0)
            for i in range(0, window.extent, LANES):
                gap = abs(load(values, i) - values[slot])
                n_close += where(
                    (gap > 0.0) & (gap < WITHIN_KERNEL * spread), load(weights, i), 0.0
                )
            if lane_sum(n_close) > 0:
                return True
    return False


@jit
def is_far(window: Window) -> bool:
    """Whether the scale in force blurs the current row."""
    largest = 0.0
    for j in range(window.n_features):
        largest = max(largest, abs(window.query[j]))
    return largest > BLURRED


@jit
def moments_without_spikes(window: Window, j: int) -> tuple[float, float, float]:
    """Return the count, mean and deviation of a feature, leaving out values that swamp the rest."""
    count, mean, spread, reach = moments(window, j, -math.inf, math.inf)
    core_mean = mean
    core_spread = spread
    while reach > SPIKE_DISTANCE * core_spread:
        margin = SPIKE_DISTANCE * core_spread
        _, inner_mean, inner_spread, reach = moments(
            window, j, core_mean - margin, core_mean + margin
        )
        if not FLAT * abs(inner_mean) < inner_spread < core_spread / 2:
            break
        core_mean = inner_mean
        core_spread = inner_spread
    if spread > SPIKE_INFLATION * core_spread and not has_far_level(
        window, j, core_mean, core_spread
    ):
        return count, core_mean, core_spread
    return count, mean, spread


@entry
def measure(window: Window) -> None:
    """Update each feature's `mean`, `spread` and `is_flat`. A muted feature's spread is 0."""
    weighted = splat(0.0)
    for i in range(0, window.extent, LANES):
        weighted += where(load(window.weights, i) > 0.0, 1.0, 0.0)
    needed = max(min(LEAST_VALUES, lane_sum(weighted)), 1.0)
    window.n_flat = 0
    for j in range(window.n_features):
        count, mean, spread = moments_without_spikes(window, j)
        if count >= needed:
            rounding = max(FLAT * abs(mean), 1e-300) if mean != 0 or spread > 0 else FLAT
            window.mean[j] = mean
            window.spread[j] = max(spread, rounding)
            window.is_flat[j] = spread <= rounding
        elif count > 0 and window.is_flat[j] and abs(mean - window.mean[j]) > window.spread[j]:
            # It moves, but too rarely to say how much.
            window.spread[j] = 0.0
            window.is_flat[j] = False
        window.n_flat += window.is_flat[j]


@jit
def wanted_scale(window: Window, j: int, centers: bool) -> float:
    if window.spread[j] == 0:
        return MUTED
    if window.is_flat[j] and not centers:
        return abs(window.mean[j]) if window.mean[j] != 0 else 1.0
    return window.spread[j] / window.focus if window.is_focused[j] else window.spread[j]


@jit
def has_moved(window: Window, centers: bool) -> bool:
    """Whether the measured means and spreads are far from those in force."""
    moved = False
    squares = 0.0
    slack = FULL_SLACK if window.count >= window.size else 1.0
    for j in range(window.n_features):
        scale = wanted_scale(window, j, centers)
        change = abs(math.log(scale) - math.log(window.scale[j])) / slack
        squares += change * change
        moved |= change > MOVED_ALONE or (
            centers and abs(window.mean[j] - window.offset[j]) > scale
        )
    return moved or squares > MOVED_TOGETHER**2 * window.n_features


@jit
def standardise(window: Window, centers: bool) -> bool:
    """Adopt the measured means and spreads if they have moved. Return whether they had."""
    if not has_moved(window, centers):
        return False
    for j in range(window.n_features):
        window.scale[j] = wanted_scale(window, j, centers)
        window.offset[j] = window.mean[j] if centers else 0.0
    return True


@jit
def follow_origin(window: Window) -> bool:
    """Move the origin to the data if it is far off. Return whether it was."""
    distance = spread = 0.0
    for j in range(window.n_features):
        distance = max(distance, abs(window.mean[j] - window.offset[j]))
        if not window.is_flat[j]:
            spread = max(spread, window.spread[j])
    if distance <= FAR_ORIGIN * spread:
        return False
    for j in range(window.n_features):
        window.offset[j] = window.mean[j]
    return True


@jit
def wake_sparse_features(window: Window, scales: bool) -> None:
    """Give each feature that is 0 in every point, but not in the current row, the spread that it
    is about to have. That changes no kernel value, whereas a review would solve everything again.
    """
    count = window.count
    for j in range(window.n_features if count >= LEAST_VALUES else 0):
        value = window.values[j]
        if window.is_flat[j] and value != 0 and window.offset[j] == 0:
            largest = splat(0.0)
            for i in range(0, window.extent, LANES):
                largest = max(abs(load(window.points, (j, i))), largest)
            if lane_max(largest) == 0:
                window.mean[j] = value / (count + 1)
                window.spread[j] = max(abs(value) * (math.sqrt(count) / (count + 1)), 1e-300)
                window.scale[j] = window.spread[j] if scales else 1.0
                window.is_flat[j] = False
                window.n_flat = window.n_flat - 1
    window.read()
