"""Find the length of a channel's cycle from its autocorrelation."""

import math
from typing import NamedTuple

import numpy as np

from onlinesvdd._core.channels.robust import clip
from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.struct import Matrix, RoughMatrix, RoughVector, Vector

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
    values = np.ascontiguousarray(values)
    n_channels, n = values.shape
    # Padded here, the rows go through NumPy's transform several at a time.
    scaled = np.zeros((n_channels, _transform_size(2 * n)), np.float32)
    sizes = np.ones(n_channels)
    _standardise(values, np.sort(values, axis=1), scaled, sizes)
    correlations = _autocorrelations(scaled, n)
    heights = np.zeros((n_channels, n // LEAST_CYCLES + 1))
    _mark_peaks(correlations, sizes, heights)
    cycles = []
    for j in np.flatnonzero(heights.any(axis=1)).tolist():
        correlation = correlations[j]
        near = correlation[: heights.shape[1] + 1]
        lag = int((heights[j] >= NEARLY_AS_HIGH * heights[j].max()).argmax())
        lag += int(near[lag : lag + lag // 4 + 1].argmax())  # noise ripples the slope
        if _comes_again(correlation, lag):
            period, is_locked = _refined(correlation, lag)
            cycles.append(Cycle(j, period, float(near[lag] - near[: lag + 1].min()), is_locked))
    return sorted(cycles, key=lambda cycle: -round(cycle.strength, 3))


def _transform_size(least: int) -> int:
    size = 1 << (least - 1).bit_length()
    return size * 3 // 4 if size * 3 // 4 >= least else size


@entry
def _standardise(values: Matrix, ordered: Matrix, scaled: RoughMatrix, sizes: Vector) -> None:
    """Put each row on a unit range, with spikes clipped and the trend taken out. Note how many of
    its values count, since one brief burst can look like any cycle.
    """
    n = values.shape[1]
    for j in range(len(values)):
        last = n - 1
        while last > 0 and math.isnan(ordered[j, last]):  # NaN sorts last
            last -= 1
        low = ordered[j, round(0.005 * last)]
        middle = ordered[j, round(0.5 * last)]
        high = ordered[j, round(0.995 * last)]
        if last + 1 >= n / 2 and high > low:
            for i in range(n):
                value = (clip(values[j, i], low, high) - middle) / (high - low)
                scaled[j, i] = value if value == value else 0.0
            sizes[j] = clip(MOST_KURTOSIS * _detrend(scaled[j], n), 1.0, n)


@jit
def _detrend(values: RoughVector, n: int) -> float:
    """Take out the best line, and return about how many of the values that are left are large."""
    total = moment = squares = fourths = 0.0
    middle = (n - 1) / 2
    for i in range(n):
        total += values[i]
        moment += values[i] * (i - middle)
    slope = 12 * moment / (n * (n * n - 1))
    for i in range(n):
        values[i] = value = values[i] - total / n - slope * (i - middle)
        squares += value**2
        fourths += value**4
    return squares**2 / max(fourths, 1e-20)


def _autocorrelations(scaled: np.ndarray, n: int) -> np.ndarray:
    """Return those of the first `n` values of each row, after which come as many zeros."""
    spectrum = np.fft.rfft(scaled, norm="ortho")  # With no norm it would work in float64.
    spectrum *= spectrum.conj()
    sums = np.fft.irfft(spectrum, out=scaled)[:, :n]
    means = sums * (scaled.shape[1] / np.arange(n, 0, -1, dtype=np.float32))
    means /= np.maximum(means[:, :1], 1e-10)
    return means


@entry
def _mark_peaks(correlations: RoughMatrix, sizes: Vector, heights: Matrix) -> None:
    """Copy to `heights` the peaks that are too high, and rise too far, to be chance."""
    for j in range(len(heights)):
        correlation = correlations[j]
        least = max(WHITE_CHANCE / math.sqrt(sizes[j]), LEAST_CORRELATION)
        trough = math.inf
        squares = 0.0
        for lag in range(heights.shape[1]):
            height = correlation[lag]
            trough = min(trough, height)
            squares += correlation[lag // 2] ** 2 if lag % 2 == 0 else 0.0
            if lag >= LEAST_PERIOD and height > least:
                # Bartlett's formula, from the correlations up to half the lag.
                error = math.sqrt(max(2 * squares - 1, 1.0) / len(correlation))
                needed = max(min(CHANCE * error, SURE), least)
                is_clear = height > needed and height - trough > max(needed, LEAST_RISE)
                if is_clear and correlation[lag - 1] <= height > correlation[lag + 1]:
                    heights[j, lag] = height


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
        peak = first + int(correlation[first : first + lag // 2 + 1].argmax())
        is_locked &= bool(correlation[peak] > LOCKED * correlation[lag]) or multiple > 8
        if correlation[peak] < correlation[lag] / 2:
            break
        period = peak / multiple
    return period, is_locked
