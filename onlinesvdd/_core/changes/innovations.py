"""Take from each feature what its own past predicts, so that serial dependence is not change."""

import math

import numpy as np

from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.simd import LANES, load, splat, store
from onlinesvdd._core.compiler.struct import Struct, Vector, grown, struct, zeros

CLIP = 3.0  # in standard deviations
MEMORIES = (0, -0.7, -0.4, -0.2, 0.15, 0.3, 0.45, 0.6, 0.7, 0.8, 0.86, 0.9, 0.93, 0.96, 0.98, 0.99)
# The next two are penalties, in units of twice the log-likelihood.
MEMORY_PENALTY = 8.0  # for a memory other than 0
DEPENDENT_PENALTY = 2.0  # the same, once the feature is known to depend on its past
UNIT_ROOT = 3.8  # a gain within this many standard errors of 1 is 1, as in the Dickey-Fuller test
FILTER_FIELDS = (
    "level",
    "precision",
    "memory",
    "gain",
    "smoothed",
    "earlier_memory",
    "earlier_gain",
)


@jit
def clipped(value: float) -> float:
    return min(max(value, -CLIP), CLIP)


@jit
def winsorise(values: Vector, count: int) -> float:
    """Pull outliers in to the range of the rest, so that they steer no fit. Return the mean."""
    low = -1e100
    high = 1e100
    mean = 0.0
    last_spread = math.inf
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
        low = math.inf
        high = -math.inf
        last_spread = spread
        for i in range(count):
            if abs(values[i] - mean) <= CLIP * spread:
                low = min(low, values[i])
                high = max(high, values[i])
        if low >= high:  # The "outliers" are all that moves, as with rare events.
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
    earlier_memory: Vector  # from before the feature changed; it is used while it is the stronger
    earlier_gain: Vector

    memories: Vector  # the rest is by candidate, one a lane
    gains: Vector
    errors: Vector
    energies: Vector

    def __init__(self) -> None:
        super().__init__()
        self.memories = np.array(MEMORIES, float)
        self.gains = zeros(LANES)
        self.errors = zeros(LANES)
        self.energies = zeros(LANES)

    def reserve(self, n_features: int) -> None:
        for name in FILTER_FIELDS:
            setattr(self, name, grown(getattr(self, name), n_features))

    @jit
    def step(self, j: int, value: float) -> float:
        """Return the next innovation of feature `j`, in deviations."""
        smoothed = self.smoothed[j]
        memory = self.memory[j]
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
        best = self.best_memory(count)
        variance = max(self.errors[best], 0.0) / count
        energy = self.energies[best]
        memory = self.memories[best]
        gain = 0.0
        earlier = self.earlier_gain[j]
        if energy > least_unit**2 * count:
            gain = self.gains[best]
            standard_error = math.sqrt(variance / energy)
            if gain > earlier and 1 - gain < UNIT_ROOT * standard_error:
                gain = 1.0
            # Least squares errs low, and too little gain makes false alarms.
            gain = min(gain + (1 + 3 * gain) / (count * (1 - memory)) + standard_error, 1.0)
        if gain < earlier:
            memory = self.earlier_memory[j]
            gain = earlier
        self.memory[j] = memory
        self.gain[j] = gain
        self.level[j] = level
        self.precision[j] = 1 / max(math.sqrt(variance), least_unit)
        self.smoothed[j] = (values[0] - level) * self.precision[j]

    @entry
    def least_error(self, values: Vector) -> float:
        """Return the squared error that the best filter leaves of `values`, whose mean is 0."""
        self.try_memories(values, len(values), 0.0)
        return self.errors[self.best_memory(len(values))]

    @jit
    def best_memory(self, count: int) -> int:
        errors = self.errors
        best = 0
        for k in range(1, LANES):
            if errors[k] < errors[best]:
                best = k
        penalty = DEPENDENT_PENALTY if self.gains[0] ** 2 * count > 4 else MEMORY_PENALTY
        return best if errors[best] < errors[0] * math.exp(-penalty / count) else 0

    @jit
    def try_memories(self, values: Vector, count: int, level: float) -> None:
        """Find the least-squares gain in [0, 1], and its squared error, for every memory."""
        memory = load(self.memories, 0)
        smoothed = splat(values[0] - level)
        energy = splat(1e-300)
        agreement = splat(0.0)
        total = 0.0
        for i in range(1, count):
            value = values[i] - level
            energy += smoothed * smoothed
            agreement += smoothed * value
            total += value * value
            smoothed = memory * smoothed + (1.0 - memory) * value
        gain = min(1.0, max(0.0, agreement / energy))
        store(self.gains, 0, gain)
        store(self.energies, 0, energy)
        store(self.errors, 0, total + gain * (gain * energy - agreement * 2.0))
