"""How each channel settles when its conditions change, as a motor's current and heat do."""

import math

from onlinesvdd._core.channels.part import Part
from onlinesvdd._core.channels.robust import TINY
from onlinesvdd._core.channels.tuning import MOVE_FADE
from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.struct import Indices, Matrix, Vector, struct, zeros

GAINS = (1.0, 0.5, 0.17, 0.06, 0.02, 0.007, 0.0025)  # the last only gives the doubt about another
N_LAGS = len(GAINS) - 1
MEMORY_ROWS = 20_000.0
PRIOR_LAG = 3  # covers the first change of conditions, whether the channel is quick or slow
PRIOR_LEAD = 10.0  # these three are in the curve's errors: by which another lag must do better
MOST_ERROR = 100.0  # that one row counts for
ORDINARY_ERROR = 5.0


@struct
class Lags(Part):
    """First-order lags of what the conditions call for. The one that has erred least is used."""

    BY_FEATURE = {
        **dict.fromkeys(("courses", "target"), math.nan),
        **dict.fromkeys(("errors", "unsettled", "moves", "surges", "unit", "behind"), 0),
        "best": PRIOR_LAG,
    }
    TRANSIENT = ("target", "unit", "behind")

    courses: Matrix  # by lag, as of the last row
    errors: Matrix
    best: Indices
    unsettled: Vector  # how far the target has lately moved in a row
    moves: Vector  # `surges` over this is the error that comes with a move, as inrush current does
    surges: Vector

    target: Vector  # what the current row's conditions call for; NaN if they are unknown
    unit: Vector  # the curve's error there
    behind: Vector  # from the target to where the channel should have got

    def __init__(self) -> None:
        super().__init__()
        self.courses = zeros(0, len(GAINS))
        self.errors = zeros(0, N_LAGS)

    @jit
    def aim(self, j: int, target: float, error: float) -> float:
        """Take the current row's target. Return the further error to allow, until it is reached."""
        best = self.best[j]
        self.target[j] = target
        self.unit[j] = error + TINY
        self.behind[j] = self.gap(j, best)
        # Few machines are of first order, so a lag may be off by all that a slower one has to go.
        doubt = abs(self.gap(j, best + 1)) if best > 0 else 0.0
        return doubt + self.recent_move(j) * self.surges[j] / (self.moves[j] + 1)

    @jit
    def gap(self, j: int, lag: int) -> float:
        """Return how far from the target a lag leaves the channel in the current row."""
        gap = (1 - GAINS[lag]) * (self.courses[j, lag] - self.target[j])
        return gap if abs(gap) > TINY else 0.0

    @jit
    def recent_move(self, j: int) -> float:
        return max(self.unsettled[j], abs(self.target[j] - self.courses[j, 0]))

    @jit
    def size(self, j: int, difference: float) -> float:
        return min(abs(difference) / self.unit[j], MOST_ERROR)

    @jit
    def keep(self, j: int, value: float, suspect_rows: float) -> None:
        target = self.target[j]
        move = self.size(j, target - self.courses[j, 0])
        if move > ORDINARY_ERROR and suspect_rows <= 1:
            error = self.size(j, value - target - self.behind[j])
            self.moves[j] += move * move
            self.surges[j] += move * max(error - ORDINARY_ERROR, 0.0)
        self.unsettled[j] = MOVE_FADE * self.recent_move(j) + TINY
        for lag in range(len(GAINS)):
            self.courses[j, lag] = target + self.gap(j, lag) if target == target else value
        if target == target:
            self.choose(j, value)

    @jit
    def choose(self, j: int, value: float) -> None:
        """Rows under suspicion count too, since a lag that is not yet known looks like a fault."""
        least = math.inf
        for lag in range(N_LAGS):
            error = self.size(j, value - self.courses[j, lag])
            self.errors[j, lag] += error + TINY - self.errors[j, lag] / MEMORY_ROWS
            total = self.errors[j, lag] - PRIOR_LEAD * (lag == PRIOR_LAG)
            if total < least:
                self.best[j] = lag
                least = total
