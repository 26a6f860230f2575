"""What the estimators on the box QP share."""

from typing import Any, TypeVar

import numpy as np

from onlinesvdd._core.balls.ball import Ball
from onlinesvdd._core.balls.expansion import Expansion
from onlinesvdd._core.balls.long_ball import LongBall
from onlinesvdd._core.solver.kernels import LINEAR
from onlinesvdd._storable import State
from onlinesvdd._stream import checks
from onlinesvdd.models.windowed import WindowedModel, make_kernel, make_window

# From this window size on, it pays to leave the points far from the boundary alone.
LONG_WINDOW = 2000

Core = TypeVar("Core", bound=Expansion)


def make_core(cls: type[Core], model: Any, **problem: float) -> Core:
    """Check the window's and the kernel's parameters of an estimator, and make its core."""
    return cls(
        make_window(model.window_size, model.max_age, model.missing),
        make_kernel(model.kernel, model.gamma, model.degree, model.coef0),
        scales=checks.check_flag("scale", model.scale),
        tunes_gamma=model.gamma is None,
        **problem,
    )


def make_ball(model: Any, **slack: float) -> Ball:
    """Make the core of a ball whose slack is not squared."""
    size = make_window(model.window_size, model.max_age, model.missing).size
    if model.kernel == "rbf" and size >= LONG_WINDOW:
        return make_core(LongBall, model, **slack)
    ball = make_core(Ball, model, **slack)
    # Rough columns must all fit the cache, as they do in so short a window.
    ball.qp.may_be_rough = model.kernel == "rbf"
    return ball


class QuadraticModel(WindowedModel):
    """A model whose weights solve a box QP. They are all that it stores of the solver."""

    _core: Expansion

    @property
    def n_recoveries(self) -> int:
        """How often the solver stalled and had to refactor or start cold. The model is exact."""
        return self._core.qp.recoveries

    def _export_solution(self, slots: np.ndarray) -> State:
        return {"dual": self._core.qp.weights[slots], "recoveries": self.n_recoveries}

    def _import_solution(self, solution: State) -> None:
        self._core.qp.weights[: self.n_points] = solution["dual"]
        self._core.qp.recoveries = solution["recoveries"]


class BallModel(QuadraticModel):
    _core: Ball

    def _ball_snapshot(self) -> dict[str, Any]:
        """Return the fields of `Solution`."""
        core = self._core
        qp = self._core.qp
        fields = self._snapshot()
        slots = self._window.slots()
        total = core.total or 1.0
        radius2 = core.mu + core.measure_center()  # squared slack or a margin can empty the ball
        radius2 = radius2 if radius2 < -core.boundary_width else max(radius2, 0.0)
        fields["alpha"] = qp.weights[slots] / (qp.total or 1.0)
        fields["radius2"] = radius2 if qp.total else 0.0
        fields["kkt_residual"] = max(qp.mu_low - qp.mu_high, 0.0) / total
        if core.kernel.kind == LINEAR:
            shares = qp.weights[slots] * (qp.gram.multiplier[slots] if qp.gram.adapted else 1.0)
            fields["center"] = fields["offset"] + shares / total @ (
                fields["points"] - fields["offset"]
            )
        return fields
