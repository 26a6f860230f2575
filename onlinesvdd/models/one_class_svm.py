"""The one-class support vector machine on a sliding window."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from onlinesvdd._core.balls.half_space import HalfSpace
from onlinesvdd._core.solver.kernels import KernelFunction
from onlinesvdd._stream.checks import check_slack
from onlinesvdd._stream.features import Row
from onlinesvdd.models.detector import Detector
from onlinesvdd.models.quadratic import BallModel, make_ball, make_core
from onlinesvdd.models.solution import Solution
from onlinesvdd.models.windowed import Duration


@dataclass(frozen=True, eq=False, kw_only=True)
class HalfSpaceSolution(Solution):
    """Adds `rho`: a point is outside where f(x) < rho.

    `radius2` is that of the same boundary as a ball, for the RBF and Laplacian kernels, else 0.
    """

    rho: float


class OneClassSVM(BallModel, Detector):
    """The exact half-space, in a kernel's feature space, that parts a window from the origin.

    With the RBF and Laplacian kernels its boundary and scores are those of `SVDD`. With any other
    the origin matters, so `scale` divides without centring, and the model is not `ready` while the
    window surrounds the origin. The score is then `rho / f(x)` inside and `2 - f(x) / rho` outside.

    The parameters are those of `SVDD`.

    References
    ----------
    Schölkopf, Platt, Shawe-Taylor, Smola and Williamson (2001). "Estimating the Support of a
    High-Dimensional Distribution". Neural Computation 13(7), 1443-1471.

    Examples
    --------
    >>> model = OneClassSVM(kernel="linear", nu=0, scale=False)
    >>> model.learn_many([[2, 0], [0, 2], [3, 3]])
    >>> round(model.decision_one({0: 0.5, 1: 0.5}), 6)
    1.0
    """

    def __init__(
        self,
        window_size: int = 1000,
        nu: float = 0.2,
        kernel: str | KernelFunction = "rbf",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        C: float | None = None,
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
        self.scale = scale
        self.max_age = max_age
        self.missing = missing
        self._is_ball = kernel in ("rbf", "laplacian")
        slack = check_slack(nu, C)
        core = make_ball(self, **slack) if self._is_ball else make_core(HalfSpace, self, **slack)
        core.centers = self._is_ball
        super().__init__(core)

    def decision_one(self, x: Row) -> float:
        """Return `rho - f(x)`: positive outside, and 0.0 for an empty window."""
        return super().decision_one(x) / (2 if self._is_ball else 1)

    def decision_many(self, X: Any) -> np.ndarray:
        """Return `decision_one` of each row."""
        return super().decision_many(X) / (2 if self._is_ball else 1)

    def solution(self) -> HalfSpaceSolution:
        """Return a read-only snapshot of the window and the optimum."""
        fields = self._ball_snapshot()
        core = self._core
        if not self._is_ball:
            fields["radius2"] = 0.0
        rho = (self._is_ball - core.mu) / 2 if core.total else 0.0
        return HalfSpaceSolution(**fields, rho=rho)
