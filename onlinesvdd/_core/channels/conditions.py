"""What the declared context explains: a sum of curves, one for each numeric condition."""

import math

from onlinesvdd._core.channels.curves import SETTLED, Curves
from onlinesvdd._core.channels.lags import Lags
from onlinesvdd._core.channels.part import Part
from onlinesvdd._core.channels.robust import gain, relative_spread
from onlinesvdd._core.channels.tuning import SPREAD_PRIOR, SPREAD_ROWS
from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.struct import Vector, struct, zeros


@struct
class Conditions(Part):
    """A context is a vector: the number of the combination of text values, then the numbers.

    Each combination has its own curves, so a load may act differently under each recipe.
    """

    BY_FEATURE = dict.fromkeys(("typical_error", "count"), 0)
    TRANSIENT = ("terms",)

    n_inputs: int  # 0 with no context; text alone comes with one constant number
    curves: Curves
    lags: Lags
    typical_error: Vector
    count: Vector
    terms: Vector

    def __init__(self, n_inputs: int) -> None:
        super().__init__()
        self.n_inputs = n_inputs
        self.curves = Curves()
        self.lags = Lags()
        self.terms = zeros(n_inputs)

    def make_room(self, n_groups: int) -> None:
        self.curves.make_room(n_groups * self.n_inputs)

    @jit
    def forecast(self, j: int, context: Vector) -> tuple[float, float]:
        """Return the expected value, or NaN in unknown conditions, and its relative spread."""
        target, error = self.when_settled(j, context)
        error += self.lags.aim(j, target, max(error, self.typical_error[j]))
        width = relative_spread(error, self.typical_error[j], SPREAD_PRIOR)
        return target + self.lags.behind[j], width if target == target else 1.0

    @jit
    def when_settled(self, j: int, context: Vector) -> tuple[float, float]:
        """Return the value that these conditions lead to, and its likely error."""
        total = error = 0.0
        if not context[0] * self.n_inputs < self.curves.reach.shape[1]:
            return math.nan, 0.0
        for k in range(self.n_inputs):
            curve = int(context[0]) * self.n_inputs + k
            term, term_error = self.curves.forecast(j, curve, context[1 + k], SETTLED)
            total += term
            error = max(error, term_error)
        return total if error < math.inf else math.nan, error

    @jit
    def learn(self, j: int, context: Vector, value: float) -> None:
        """Backfit a settled value: each curve learns what the others leave unexplained."""
        first = int(context[0]) * self.n_inputs
        terms = self.terms
        error = value
        for k in range(self.n_inputs):
            term = self.curves.forecast(j, first + k, context[1 + k], 1.0)[0]
            terms[k] = term if term == term else error
            error -= terms[k]
        for k in range(self.n_inputs):
            self.curves.learn(j, first + k, context[1 + k], terms[k] + error / self.n_inputs, error)
        self.count[j] += 1
        weight = gain(self.count[j] / 2 + 0.5, SPREAD_ROWS)
        self.typical_error[j] += (abs(error) - self.typical_error[j]) * weight
