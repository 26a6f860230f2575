"""The variants of the ball: KKT checks from `solution()` alone, and their primals in cvxpy.

Nothing here imports onlinesvdd.
"""

import numpy as np

from tests.reference import (
    ball_caps,
    explicit_features,
    multiplier_interval,
    solve_precisely,
    window_gram,
)


def assert_in_box(b, lower, upper, total):
    assert abs(b.sum() - total) <= 1e-12 * np.abs(b).sum()
    assert (b >= lower * (1 + 1e-12)).all()
    assert (b <= upper * (1 + 1e-12)).all()


def assert_multiplier(gradient, b, lower, upper, multiplier, allowed):
    low, high = multiplier_interval(gradient, b, lower, upper)
    assert low - allowed <= multiplier <= high + allowed, (low, multiplier, high, allowed)


def distances_to_center(K, b):
    return K.diagonal() - 2 * K @ b + b @ K @ b


def assert_optimal_squared_slack(model):
    solution = model.solution()
    used = solution.weights > 0
    if not used.any():
        return
    assert not solution.alpha[~used].any()
    K, alpha = window_gram(model, solution)[used][:, used], solution.alpha[used]
    assert_in_box(alpha, 0.0, np.inf, 1)
    slack = alpha / (2 * (model.C or 1.0) * solution.weights[used])
    allowed = max(1e-8 * abs(solution.radius2), 2e-13 * K.diagonal().max())
    gradient = distances_to_center(K, alpha) - slack
    assert_multiplier(gradient, alpha, 0.0, np.inf, solution.radius2, allowed)


def assert_optimal_half_space(model):
    solution = model.solution()
    if not solution.weights.any():
        return
    K, alpha = window_gram(model, solution), solution.alpha
    caps = ball_caps(model, solution.weights)
    assert_in_box(alpha, 0.0, caps, 1)
    allowed = max(1e-8 * solution.radius2, 1e-13 * K.diagonal().max(), 1e-280)
    assert_multiplier(-K @ alpha, alpha, 0.0, caps, -solution.rho, allowed)


def assert_optimal_density_ball(model):
    solution = model.solution()
    weights, alpha, densities = solution.weights, solution.alpha, solution.densities
    if not weights.any():
        return
    K, caps = window_gram(model, solution), ball_caps(model, weights)
    assert_in_box(alpha, 0.0, caps, 1)
    distances = distances_to_center(K, alpha * densities / (alpha @ densities))
    # Two nested searches, for a kernel whose k(x, x) varies, each cost a digit.
    floor = 1e-12 if model.kernel in ("rbf", "laplacian") else 1e-11
    allowed = max(1e-8 * solution.radius2, floor * (densities * K.diagonal()).max(), 1e-190)
    assert_multiplier(densities * distances, alpha, 0.0, caps, solution.radius2, allowed)
    share = model.nu * weights.sum()
    assert weights[distances > solution.threshold + allowed].sum() <= share * (1 + 1e-9)
    assert weights[distances >= solution.threshold - allowed].sum() >= share * (1 - 1e-9)


def two_class_box(model, solution):
    weights, labels = solution.weights, solution.labels
    normal = weights[~labels].sum()
    nu = model.nu if model.C is None else min(1 / (model.C * normal), 1)
    caps = weights / (max(nu, 1e-6) * normal)
    return np.where(labels, -model.anomaly_cost * caps, 0.0), np.where(labels, 0.0, caps)


def margin_price(model, lower, upper):
    return model.margin_weight * max(min(-lower.sum(), upper.sum() - 1), 0.0)


def assert_optimal_two_class_ball(model):
    solution = model.solution()
    alpha, labels, margin = solution.alpha, solution.labels, solution.margin
    if not solution.weights[~labels].any():
        assert not model.ready
        return
    K, (lower, upper) = window_gram(model, solution), two_class_box(model, solution)
    assert_in_box(alpha, lower, upper, 1)
    distances, mass = distances_to_center(K, alpha), np.abs(alpha).sum()
    matters = ~labels | (alpha != 0) | (model.margin == "learn")
    floor = 1e-12 * mass**2 * max(K.diagonal()[matters].max(), margin)
    allowed = max(1e-8 * solution.radius2, floor, 1e-190)
    gradient = distances + np.where(labels, -margin, margin)
    assert_multiplier(gradient, alpha, lower, upper, solution.radius2, allowed)
    if not lower.any():
        assert margin == 0
    elif model.margin != "learn":
        assert margin == model.margin
    elif K.diagonal()[solution.weights > 0].max() > 1e-190:  # or they all coincide
        excess = -alpha[labels].sum() - margin_price(model, lower, upper)
        assert margin >= 0
        assert excess >= -1e-8 * mass
        assert margin <= allowed or excess <= 1e-8 * mass


def assert_optimal_svm(model):
    solution = model.solution()
    if not solution.weights.any():
        return
    positive = max(model.predict_proba_one({}))
    signs = np.array([1.0 if label == positive else -1.0 for label in solution.labels])
    caps = model.C * solution.weights * signs
    K, alpha = window_gram(model, solution), solution.alpha
    lower, upper = np.minimum(caps, 0), np.maximum(caps, 0)
    assert_in_box(alpha, lower, upper, 0)
    allowed = max(1e-9, 1e-13 * np.abs(alpha).sum() * K.diagonal().max())
    allowed = max(allowed, 1e-13 * abs(solution.intercept))
    assert_multiplier(signs - K @ alpha, alpha, lower, upper, solution.intercept, allowed)


class Primal:
    """An explicit centre for the points of K. The first `n` are the window, the rest are probes."""

    def __init__(self, K, n):
        import cvxpy

        self.cp, self.features, self.n = cvxpy, explicit_features(K), n
        self.center, self.level = cvxpy.Variable(self.features.shape[1]), cvxpy.Variable()
        self.slack = cvxpy.Variable(n, nonneg=True)
        self.f, self.norm2 = self.features[:n] @ self.center, cvxpy.sum_squares(self.center)
        self.excess = K.diagonal()[:n] - 2 * self.f - self.level  # D - R2, as level = R2 - |c|^2

    def minimise(self, cost, *constraints):
        solve_precisely(self.cp.Problem(self.cp.Minimize(cost), list(constraints)))

    def distances(self):
        return ((self.features - self.center.value) ** 2).sum(axis=1)

    def radius2(self):
        return self.level.value + self.norm2.value

    def values(self):
        return self.features @ self.center.value


def primal_squared_slack(K, costs):
    """Return D - R2 of every point."""
    p = Primal(K, len(costs))
    p.minimise(p.level + p.norm2 + costs @ p.cp.square(p.slack), p.excess <= p.slack)
    return p.distances() - p.radius2()


def primal_half_space(K, caps):
    """Return rho - f of every point."""
    p = Primal(K, len(caps))
    p.minimise(p.norm2 / 2 - p.level + caps @ p.slack, p.f >= p.level - p.slack)
    return p.level.value - p.values()


def primal_density_ball(K, caps, densities):
    """Return D of every point, and R2."""
    p = Primal(K, len(caps))
    distances = K.diagonal()[: p.n] - 2 * p.f + (norm2 := p.cp.Variable())
    inside = p.cp.multiply(densities, distances) <= p.level + p.slack
    p.minimise(p.level + caps @ p.slack, inside, p.norm2 <= norm2)
    return p.distances(), p.level.value


def primal_two_class_ball(K, lower, upper, margin=None, price=0.0):
    """Return D - R2 of every point, and the margin, which is learned if it is None."""
    p = Primal(K, len(lower))
    gap = p.cp.Variable(nonneg=True) if margin is None else p.cp.Constant(margin)
    cost = p.level + p.norm2 - (1 + 2 * price) * gap + (upper - lower) @ p.slack
    p.minimise(cost, p.cp.multiply(np.where(lower < 0, -1, 1), p.excess) <= p.slack - gap)
    return p.distances() - p.radius2(), float(gap.value)


def primal_svm(K, caps, signs):
    """Return the decision value of every point."""
    p = Primal(K, len(caps))
    p.minimise(p.norm2 / 2 + caps @ p.slack, p.cp.multiply(signs, p.f + p.level) >= 1 - p.slack)
    return p.values() + p.level.value
