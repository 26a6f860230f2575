"""Find the length of a channel's cycle from its autocorrelation."""

from typing import NamedTuple

import numpy as np

LEAST_PERIOD = 4
LEAST_CYCLES = 3
LEAST_CORRELATION = 0.2  # at the period
CHANCE = 3.5  # in standard errors: how high a wandering channel can peak by chance
WHITE_CHANCE = 5.0  # the same for white noise, which has a chance at every lag
MOST_KURTOSIS = 10.0  # a spikier channel has more such chance
SURE = 0.85  # a correlation that wandering all but never reaches, however few the cycles
LEAST_RISE = 0.3  # from the trough before it, which a wandering channel lacks
LOCKED = 0.92
NEARLY_AS_HIGH = 0.75  # a multiple of the period can peak a little higher than the period


class Cycle(NamedTuple):
    channel: int
    period: float  # in rows
    strength: float  # the rise of the autocorrelation to its peak
    is_locked: bool  # its phase holds from cycle to cycle, as a heartbeat's does not


def find_cycles(values: np.ndarray) -> list[Cycle]:
    """Return the cycles of the rows of `values`, which may hold NaN, the strongest first."""
    n = values.shape[1]
    scaled = _standardised(values)
    correlation = _autocorrelation(scaled)
    near = correlation[:, : n // LEAST_CYCLES + 2]
    rise = near - np.minimum.accumulate(near, axis=1)
    is_peak = (near[:, 1:-1] >= near[:, :-2]) & (near[:, 1:-1] > near[:, 2:])
    # Bartlett's formula, from the correlations up to half the lag.
    variances = np.maximum(2 * np.cumsum(near**2, axis=1) - 1, 1) / n
    errors = np.sqrt(variances[:, np.arange(1, near.shape[1] - 1) // 2])
    by_white_noise = WHITE_CHANCE / np.sqrt(_effective_size(scaled))
    least = np.maximum(by_white_noise, LEAST_CORRELATION)
    needed = np.maximum(np.minimum(CHANCE * errors, SURE), least[:, None])
    is_clear = (near[:, 1:-1] > needed) & (rise[:, 1:-1] > np.maximum(needed, LEAST_RISE))
    heights = np.where(is_peak & is_clear, near[:, 1:-1], 0.0)
    heights[:, : LEAST_PERIOD - 1] = 0.0
    cycles = []
    for j in np.flatnonzero(heights.any(axis=1)):
        lag = 1 + int(np.argmax(heights[j] >= NEARLY_AS_HIGH * heights[j].max()))
        lag += int(np.argmax(near[j, lag : lag + lag // 4 + 1]))  # noise ripples the slope
        if _comes_again(correlation[j], lag):
            period, is_locked = _refined(correlation[j], lag)
            cycles.append(Cycle(int(j), period, float(rise[j, lag]), is_locked))
    return sorted(cycles, key=lambda cycle: -round(cycle.strength, 3))


def _standardised(values: np.ndarray) -> np.ndarray:
    """Return each row on a unit range, with spikes clipped and the trend taken out."""
    n = values.shape[1]
    is_measured = values == values
    counts = is_measured.sum(axis=1)
    ordered = np.sort(values, axis=1)  # NaN sorts last
    ranks = (np.maximum(counts - 1, 0)[:, None] * [0.005, 0.5, 0.995]).round().astype(int)
    low, middle, high = np.take_along_axis(ordered, ranks, axis=1).T[:, :, None]
    with np.errstate(invalid="ignore", divide="ignore"):
        scaled = ((np.clip(values, low, high) - middle) / (high - low)).astype(np.float32)
    scaled[(scaled != scaled) | (counts < n / 2)[:, None]] = 0.0
    ramp = np.arange(n, dtype=np.float32) - (n - 1) / 2
    scaled -= scaled.mean(axis=1, keepdims=True) + np.outer(scaled @ ramp / (ramp @ ramp), ramp)
    return scaled


def _effective_size(scaled: np.ndarray) -> np.ndarray:
    """Return how many values count in each row. One brief burst can look like any cycle."""
    squares = scaled * scaled
    n_large = squares.sum(axis=1) ** 2 / np.maximum((squares * squares).sum(axis=1), 1e-20)
    return np.clip(MOST_KURTOSIS * n_large, 1, scaled.shape[1])


def _autocorrelation(scaled: np.ndarray) -> np.ndarray:
    n = scaled.shape[1]
    size = 1 << (2 * n - 1).bit_length()
    spectrum = np.fft.rfft(scaled, size)
    sums = np.fft.irfft(spectrum * spectrum.conj())[:, :n]
    means = sums / np.arange(n, 0, -1, dtype=np.float32)
    return means / np.maximum(means[:, :1], 1e-10)


def _comes_again(correlation: np.ndarray, lag: int) -> bool:
    """Whether there is a second peak, which two chance bumps would not make."""
    trough = correlation[lag : 2 * lag].min()
    return bool(correlation[2 * lag - lag // 4 : 2 * lag + lag // 4 + 1].max() > trough + 0.15)


def _refined(correlation: np.ndarray, lag: int) -> tuple[float, bool]:
    """Return the period to a fraction of a row, from the peaks at its multiples, and whether
    those stay as high as the first.
    """
    period = float(lag)
    multiple = 1
    is_locked = True
    while 2 * multiple * period + lag < len(correlation):
        multiple *= 2
        first = round(multiple * period - lag / 4)
        peak = first + int(np.argmax(correlation[first : first + lag // 2 + 1]))
        is_locked &= bool(correlation[peak] > LOCKED * correlation[lag]) or multiple > 8
        if correlation[peak] < correlation[lag] / 2:
            break
        period = peak / multiple
    return period, is_locked
