"""Slow, plain versions of the mathematics. Nothing here imports onlinesvdd."""

import numpy as np
from scipy.spatial.distance import cdist


def gram(model, gamma, A, B):
    if callable(model.kernel):
        return model.kernel(A, B)
    if model.kernel in ("rbf", "laplacian"):
        return np.exp(-gamma * cdist(A, B, "sqeuclidean" if model.kernel == "rbf" else "cityblock"))
    if model.kernel == "linear":
        return A @ B.T
    return (gamma * (A @ B.T) + model.coef0) ** model.degree


def seen_by_kernel(model, solution, rows):
    """Scale rows, and saturate them at the documented limit."""
    limit = 1e307
    if model.kernel == "linear":
        limit = np.sqrt(1e240 / 10_000)
    elif model.kernel == "poly":
        limit = np.sqrt(min(1e240 ** (1 / model.degree) / solution.gamma, 1e240) / 10_000)
    with np.errstate(over="ignore"):
        return np.clip((np.asarray(rows) - solution.offset) / solution.scale, -limit, limit)


def window_gram(model, solution):
    points = seen_by_kernel(model, solution, solution.points)
    with np.errstate(over="ignore"):
        return gram(model, solution.gamma, points, points)


def ball_caps(model, weights):
    if model.C is not None:
        return max(model.C, 1 / weights.sum()) * weights
    if model.nu == 0:
        return np.where(weights > 0, np.inf, 0.0)
    return weights / (model.nu * weights.sum())


def multiplier_interval(gradient, b, lower, upper):
    """Return the bounds on mu. A weight is at its bound if only rounding separates them."""
    can_rise = b < upper - 1e-14 * np.abs(np.where(np.isinf(upper), 0, upper))
    can_fall = b > lower + 1e-14 * np.abs(lower)
    return gradient[can_rise].max(initial=-np.inf), gradient[can_fall].min(initial=np.inf)


def assert_optimal_ball(model):
    """Check feasibility, the KKT conditions and the radius from `solution()` alone."""
    solution = model.solution()
    if not solution.weights.any():
        return
    K, alpha = window_gram(model, solution), solution.alpha
    caps = ball_caps(model, solution.weights)
    assert abs(alpha.sum() - 1) < 1e-12
    assert (alpha >= 0).all()
    assert (alpha <= caps * (1 + 1e-12)).all()
    distances = K.diagonal() - 2 * K @ alpha + alpha @ K @ alpha
    low, high = multiplier_interval(distances, alpha, 0.0, caps)
    allowed = max(1e-8 * solution.radius2, 1e-13 * K.diagonal().max())
    assert low - high <= allowed, f"KKT residual {low - high:g}, allowed {allowed:g}"
    assert low - allowed <= solution.radius2 <= high + allowed


def explicit_features(K):
    """Return rows whose dot products are K."""
    values, vectors = np.linalg.eigh(K)
    kept = values > 1e-13 * values.max()
    return vectors[:, kept] * np.sqrt(values[kept])


def solve_precisely(problem):
    problem.solve(solver="CLARABEL", tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12)
    assert problem.status in ("optimal", "optimal_inaccurate")


def primal_ball(K, caps):
    """Solve the primal for the first len(caps) points. Return D of every point, and R2."""
    import cvxpy as cp

    features, n = explicit_features(K), len(caps)
    center, level = cp.Variable(features.shape[1]), cp.Variable()  # level = R2 - |c|^2
    slack = cp.Variable(n, nonneg=True)
    inside = K.diagonal()[:n] - 2 * features[:n] @ center <= level + slack
    cost = level + cp.sum_squares(center) + np.minimum(caps, 2) @ slack  # a cap over 1 never binds
    solve_precisely(cp.Problem(cp.Minimize(cost), [inside]))
    distances = ((features - center.value) ** 2).sum(axis=1)
    return distances, level.value + center.value @ center.value
