"""Take from each feature what its own past predicts, so that serial dependence is not change."""

import math

import numpy as np

from onlinesvdd._core.jit import jit
from onlinesvdd._core.simd import LANES, load, maximum, minimum, splat, store
from onlinesvdd._core.struct import Struct, Vector, grown, struct, zeros

CLIP = 3.0  # in standard deviations
MEMORIES = (0, -0.7, -0.4, -0.2, 0.15, 0.3, 0.45, 0.6, 0.7, 0.8, 0.86, 0.9, 0.93, 0.96, 0.98, 0.99)
MEMORY_PRICE = 8.0  # the gain in twice the log-likelihood that earns a memory other than 0
CAUTION = 1.0  # standard errors added to the gain: too little of it makes false alarms
LEAST_UNIT = 1e-13  # of the feature's scale
FILTER_FIELDS = ("level", "precision", "memory", "gain", "smoothed")


@jit
def clipped(value: float) -> float:
    return min(max(value, -CLIP), CLIP)


@jit
def winsorise(values: Vector, count: int) -> float:
    """Pull outliers in to `CLIP` deviations, so that they cannot steer a fit. Return the mean."""
    low, high, mean, last_spread = -1e6, 1e6, 0.0, math.inf
    for _ in range(16):
        total = squares = 0.0
        for i in range(count):
            values[i] = min(max(values[i], low), high)
            total += values[i]
        mean = total / count
        for i in range(count):
            squares += (values[i] - mean) ** 2
        spread = math.sqrt(squares / count)
        if spread >= 0.9 * last_spread:
            break
        low, high, last_spread = mean - CLIP * spread, mean + CLIP * spread, spread
        least, most = math.inf, -math.inf
        for i in range(count):
            if low <= values[i] <= high:
                least, most = min(least, values[i]), max(most, values[i])
        if least >= most:  # the "outliers" are all that moves, as in rare events
            break
    return mean


@struct
class Innovations(Struct):
    """An ARMA(1, 1) filter for each feature: it predicts `gain` times an exponential average.

    That covers white noise, AR(1), a random walk, and each of them under measurement noise. The
    average moves by the clipped error, so a spike leaves no echo, and a jump shows in many rows.
    """

    level: Vector
    precision: Vector  # 1 / the error's deviation; 0 for a feature that is left out
    memory: Vector
    gain: Vector
    smoothed: Vector

    memories: Vector  # the rest is by candidate, one a lane
    gains: Vector
    errors: Vector
    energies: Vector

    def __init__(self) -> None:
        super().__init__()
        self.memories = np.array(MEMORIES, float)
        self.gains, self.errors, self.energies = zeros(LANES), zeros(LANES), zeros(LANES)

    def reserve(self, n_features: int) -> None:
        for name in FILTER_FIELDS:
            setattr(self, name, grown(getattr(self, name), n_features))

    @jit
    def step(self, j: int, value: float) -> float:
        """Return the next innovation of feature `j`, in deviations."""
        smoothed, memory = self.smoothed[j], self.memory[j]
        predicted = self.gain[j] * smoothed
        error = clipped((value - self.level[j]) * self.precision[j] - predicted)
        self.smoothed[j] = memory * smoothed + (1 - memory) * (predicted + error)
        return error

    @jit
    def mute(self, j: int) -> None:
        self.precision[j] = self.gain[j] = self.smoothed[j] = 0.0

    @jit
    def fit(self, j: int, values: Vector, count: int, least_unit: float) -> None:
        """Fit feature `j` to `values`, which are overwritten, and rewind it to their start."""
        level = winsorise(values, count)
        self.try_memories(values, count, level)
        errors, best = self.errors, 0
        for k in range(1, LANES):
            if errors[k] < errors[best]:
                best = k
        if not errors[best] < errors[0] * math.exp(-MEMORY_PRICE / count):
            best = 0
        variance, memory, gain = max(errors[best], 0.0) / count, self.memories[best], 0.0
        if self.energies[best] > least_unit**2 * count:
            bias = (1 + 3 * self.gains[best]) / (count * (1 - memory))
            gain = self.gains[best] + bias + CAUTION * math.sqrt(variance / self.energies[best])
        self.level[j], self.memory[j], self.gain[j] = level, memory, min(gain, 1.0)
        self.precision[j] = 1 / max(math.sqrt(variance), least_unit)
        self.smoothed[j] = (values[0] - level) * self.precision[j]

    @jit
    def try_memories(self, values: Vector, count: int, level: float) -> None:
        """Find the least-squares gain in [0, 1], and its squared error, for every memory."""
        memory, smoothed = load(self.memories, 0), splat(values[0] - level)
        energy, agreement, total = splat(1e-300), splat(0.0), 0.0
        for i in range(1, count):
            value = values[i] - level
            energy += smoothed * smoothed
            agreement += smoothed * value
            total += value * value
            smoothed = memory * smoothed + (1.0 - memory) * value
        gain = minimum(maximum(agreement / energy, 0.0), 1.0)
        store(self.gains, 0, gain)
        store(self.energies, 0, energy)
        store(self.errors, 0, total + gain * (gain * energy - agreement * 2.0))
