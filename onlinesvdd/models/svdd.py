"""Support vector data description on a sliding window."""

import numpy as np

from onlinesvdd._core.ball import Ball
from onlinesvdd._core.kernels import LINEAR, KernelFunction
from onlinesvdd._storable import State
from onlinesvdd._stream import checks
from onlinesvdd.models.detector import Detector
from onlinesvdd.models.solution import Solution
from onlinesvdd.models.windowed import Duration, make_kernel, make_window

LEAST_NU = 1e-68  # with any weights allowed, a smaller nu gives the same ball


class SVDD(Detector):
    """The exact smallest ball, in a kernel's feature space, around a sliding window.

    The score is `ln f(x) / ln rho` for the RBF and Laplacian kernels, and the squared distance
    over the squared radius for the others.

    Parameters
    ----------
    window_size
        The most points kept. The oldest leaves first.
    nu
        At most this share of the window's weight lies outside. 0 is the hard ball. It is not an
        alarm rate: `Monitor` has one.
    kernel
        "rbf", "laplacian", "linear", "poly", or a callable `k(A, B)` that returns a Gram matrix.
    gamma
        The kernel's gamma. None tunes it from the window.
    degree, coef0
        The polynomial kernel is `(gamma * x'y + coef0) ** degree`.
    C
        If given, it replaces `nu`: a point's alpha is at most `C * w`.
    loss
        How distance outside the ball is paid for.
    scale
        Whether to standardise features from the window. With False and a given `gamma`, nothing
        touches the data.
    max_age
        Points older than this, in seconds or as a `timedelta`, expire too.
    missing
        What an absent key, None or NaN stands for: the feature's last value ("hold") or "zero".

    Examples
    --------
    >>> model = SVDD(kernel="linear", nu=0, scale=False)
    >>> model.learn_many([[0, 0], [4, 0], [1, 1]])
    >>> model.solution().center.round(6).tolist()
    [2.0, 0.0]
    """

    _core: Ball

    def __init__(
        self,
        window_size: int = 1000,
        nu: float = 0.2,
        kernel: str | KernelFunction = "rbf",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        C: float | None = None,
        loss: str = "l1",
        scale: bool = True,
        max_age: Duration | None = None,
        missing: str = "hold",
    ) -> None:
        self.window_size, self.nu, self.kernel, self.gamma = window_size, nu, kernel, gamma
        self.degree, self.coef0, self.C, self.loss = degree, coef0, C, loss
        self.scale, self.max_age, self.missing = scale, max_age, missing
        checks.check_choice("loss", loss, ("l1",))
        super().__init__(
            Ball(
                make_window(window_size, max_age, missing),
                make_kernel(kernel, gamma, degree, coef0),
                scales=checks.check_flag("scale", scale),
                tunes_gamma=gamma is None,
                nu=checks.check_number("nu", nu, 0, 1) and max(nu, LEAST_NU),
                cost=0.0 if C is None else checks.check_number("C", C, 0, 1e30, above=True),
            )
        )

    @property
    def n_recoveries(self) -> int:
        """How often the solver stalled and had to refactor or start cold. The model is exact."""
        return self._core.qp.recoveries

    def solution(self) -> Solution:
        """Return a read-only snapshot of the window and the optimum."""
        core, qp, fields = self._core, self._core.qp, self._snapshot()
        total = qp.total or 1.0
        alpha = qp.weights[self._window.slots()] / total
        return Solution(
            **fields,
            alpha=alpha,
            radius2=core.radius2 if qp.total else 0.0,
            kkt_residual=max(qp.mu_low - qp.mu_high, 0.0) / total,
            center=fields["offset"] + alpha @ (fields["points"] - fields["offset"])
            if core.kernel.kind == LINEAR
            else None,
        )

    def _export_solution(self, slots: np.ndarray) -> State:
        return {"dual": self._core.qp.weights[slots], "recoveries": self.n_recoveries}

    def _import_solution(self, solution: State) -> None:
        self._core.qp.weights[: self.n_points] = solution["dual"]
        self._core.qp.recoveries = solution["recoveries"]
