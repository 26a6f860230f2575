"""Support vector data description with known anomalies, on a sliding window."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from onlinesvdd._core.balls.two_class import NORMAL, WEIGHTLESS_ANOMALY, TwoClassBall
from onlinesvdd._core.solver.kernels import KernelFunction
from onlinesvdd._stream import checks
from onlinesvdd._stream.checks import check_slack
from onlinesvdd._stream.features import Row
from onlinesvdd._stream.labels import is_anomaly, one_for_each_row
from onlinesvdd.models.detector import Detector
from onlinesvdd.models.quadratic import BallModel, make_core
from onlinesvdd.models.solution import Solution
from onlinesvdd.models.windowed import Duration, Time


@dataclass(frozen=True, eq=False, kw_only=True)
class TwoClassSolution(Solution):
    """Adds `labels`, True for an anomaly, and the `margin` in force. Anomalies have alpha <= 0."""

    labels: np.ndarray
    margin: float


class TwoClassSVDD(BallModel, Detector):
    """The exact smallest ball that holds a window's normal points and not its known anomalies.

    With no anomaly in the window it is `SVDD`. Only normal points set the scale and gamma, and
    count towards `nu`. To label a point late, `forget_one` it and learn it again.

    The score is that of `SVDD`. Near an anomaly f(x) can pass 0, and there ln f is continued as a
    straight line. A wide margin can take rho below 0: the score is then D(x) / R2, and points far
    from everything are inside.

    Parameters
    ----------
    anomaly_cost
        What an anomaly inside costs, relative to a normal point outside.
    margin
        Normal points belong this far inside the boundary, in units of D, and anomalies this far
        outside. "learn" makes the gap as wide as pays.
    margin_weight
        How much a learned margin pays, as a share of the most that has a solution.
    keep_anomalies
        This many of the newest anomalies never expire. They count towards `window_size`.

    The other parameters are those of `SVDD`. A `nu` below 1e-6 counts as 1e-6, because no hard
    ball exists once the classes overlap.

    References
    ----------
    Englhardt and Trittenbach. SVDD.jl, https://github.com/englhardt/SVDD.jl. Its `SVDDNeg` is the
    batch SVDD with negative examples, which it takes from Tax and Duin (2004).

    Examples
    --------
    >>> model = TwoClassSVDD(kernel="linear", C=10, scale=False)
    >>> model.learn_many([[-1, 0], [1, 0], [0, 0.5]], [False, False, True])
    >>> round(model.solution().radius2, 6)
    1.5625
    """

    _core: TwoClassBall

    def __init__(
        self,
        window_size: int = 1000,
        nu: float = 0.2,
        kernel: str | KernelFunction = "rbf",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        C: float | None = None,
        anomaly_cost: float = 1.0,
        margin: float | str = 0.0,
        margin_weight: float = 0.25,
        keep_anomalies: int = 0,
        scale: bool = True,
        max_age: Duration | None = None,
        missing: str = "hold",
    ) -> None:
        self.window_size = window_size
        self.nu = nu
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.C = C
        self.anomaly_cost = anomaly_cost
        self.margin = margin
        self.margin_weight = margin_weight
        self.keep_anomalies = keep_anomalies
        self.scale = scale
        self.max_age = max_age
        self.missing = missing
        core = make_core(TwoClassBall, self, **check_slack(nu, C))
        learns = isinstance(margin, str)
        if learns and margin != "learn":
            raise ValueError(f"margin must be a number or 'learn', not {margin!r}")
        weight = checks.check_number("margin_weight", margin_weight, 0, 1, above=True)
        core.separate_by(
            checks.check_number("anomaly_cost", anomaly_cost, 0, 1e30, above=True),
            0.0 if learns else checks.check_number("margin", margin, 0, 1e150),
            weight if learns else 0.0,
            checks.check_integer("keep_anomalies", keep_anomalies, 0, window_size - 1),
        )
        super().__init__(core)

    @property
    def _supervised(self) -> bool:
        return True  # Otherwise river's pipelines drop the label.

    def _unit_test_skips(self) -> set[str]:
        # That check gives labels to `learn_many` and none to `learn_one`.
        return {"check_learn_many_matches_learn_one"}

    def learn_one(self, x: Row, y: Any = None, *, w: float = 1.0, t: Time | None = None) -> None:
        """Add a point, as `SVDD` does. A true `y` marks it as a known anomaly."""
        if y is None or y is False or not is_anomaly(y):
            self._learn(x, w, t, NORMAL)
        else:
            self._learn(x, 0.0, t, checks.check_weight(w) or WEIGHTLESS_ANOMALY)

    def score_one(self, x: Row, y: Any = None, *, t: Time | None = None) -> float:
        """Return how far out `x` lies, as `SVDD` does. River's filters pass `y`; it is ignored."""
        return Detector.score_one(self, x, t=t)

    def learn_many(self, X: Any, y: Any = None, *, w: Any = None, t: Any = None) -> None:
        """Learn the rows of a DataFrame or 2-D array in order, as a loop of `learn_one` would."""
        self._learn_labelled(X, y, w, t, scoring=False)

    def score_learn_many(self, X: Any, y: Any = None, *, t: Any = None) -> np.ndarray:
        """Score, then learn, each row in order, in one compiled loop. Return the scores."""
        return self._learn_labelled(X, y, None, t, scoring=True)

    def _learn_labelled(self, X: Any, y: Any, w: Any, t: Any, *, scoring: bool) -> np.ndarray:
        table = self._read_table(X, learning=True)
        if y is None:
            return self._learn_table(table, w, t, NORMAL, scoring=scoring)
        labels = one_for_each_row("y", y, table)
        try:
            meanings = {label: is_anomaly(label) for label in set(labels)}
        except TypeError:
            raise ValueError("the labels y must be True, False, 1, 0 or None") from None
        anomalous = np.array([meanings[label] for label in labels], bool)
        weights = checks.check_weights(w, len(labels))
        tags = np.where(anomalous, np.where(weights > 0, weights, WEIGHTLESS_ANOMALY), NORMAL)
        return self._learn_table(table, weights * ~anomalous, t, tags, scoring=scoring)

    def solution(self) -> TwoClassSolution:
        """Return a read-only snapshot of the window and the optimum."""
        fields = self._ball_snapshot()
        tags = self._window.tags[self._window.slots()]
        fields["weights"] += np.maximum(tags, 0.0)
        return TwoClassSolution(**fields, labels=tags != NORMAL, margin=self._core.margin)
