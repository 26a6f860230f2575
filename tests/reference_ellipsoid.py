"""Slow, plain versions of the ellipsoids' mathematics. Nothing here imports onlinesvdd."""

from types import SimpleNamespace

import numpy as np
import scipy.linalg

from tests import reference

LINEAR = SimpleNamespace(kernel="linear")


def linear_distances(points, alpha, ridge):
    """Return each point's m, and its relative rounding. QR keeps the digits that S would lose."""
    gaps = points - points[alpha.argmax()]
    gaps -= alpha @ gaps
    rows = np.vstack([np.sqrt(alpha)[:, None] * gaps, np.diag(np.sqrt(ridge))])
    lengths = np.linalg.norm(rows, axis=0)
    root = np.linalg.qr(rows / lengths, mode="r")
    whitened = scipy.linalg.solve_triangular(root, (gaps / lengths).T, trans="T")
    with np.errstate(over="ignore"):
        return (whitened**2).sum(axis=0), 1e-14 * np.linalg.cond(root)


def kernel_distances(K, alpha, ridge):
    """Return each point's m, by the bordered form, which never centres the kernel."""
    support = alpha > 0
    root = np.sqrt(alpha[support])
    block = root[:, None] * K[np.ix_(support, support)] * root / ridge + np.eye(len(root))
    lower = np.linalg.cholesky(block)
    rows = scipy.linalg.solve_triangular(lower, root[:, None] * K[support] / ridge, lower=True)
    ones = scipy.linalg.solve_triangular(lower, root, lower=True)
    return K.diagonal() / ridge - (rows**2).sum(axis=0) + (1 - ones @ rows) ** 2 / (ones @ ones) - 1


def window_distances(model, solution):
    """Return m for the points that have a weight, and the rounding to expect in it."""
    counts = solution.weights > 0
    if hasattr(model, "kernel"):
        K = reference.window_gram(model, solution)[np.ix_(counts, counts)]
        largest = K.diagonal().max()
        assert model.ridge <= solution.ridge <= max(model.ridge, 2e-10 * largest)
        distances = kernel_distances(K, solution.alpha[counts], solution.ridge)
        return distances, 1e-13 * largest / solution.ridge + 1e-14
    points = reference.seen_by_kernel(LINEAR, solution, solution.points)[counts]
    levels = np.abs(points + solution.offset / solution.scale).max(axis=0)
    assert (model.ridge <= solution.ridge).all()
    if model.ridge > 0:
        assert (solution.ridge <= np.maximum(model.ridge, 1e-20 * levels**2)).all()
    distances, rounding = linear_distances(points, solution.alpha[counts], solution.ridge)
    return distances, rounding * (solution.alpha[counts] @ distances)


def kkt_interval(model, solution, distances):
    counts = solution.weights > 0
    caps = reference.ball_caps(model, solution.weights)
    assert abs(solution.alpha.sum() - 1) < 1e-12
    assert (solution.alpha >= 0).all()
    assert (solution.alpha <= caps * (1 + 1e-12)).all()
    return reference.multiplier_interval(distances, solution.alpha[counts], 0.0, caps[counts])


def assert_optimal_ellipsoid(model):
    """Check feasibility, the KKT conditions and the radius from `solution()` alone."""
    solution = model.solution()
    if not solution.weights.any() or not solution.features:
        return
    distances, rounding = window_distances(model, solution)
    low, high = kkt_interval(model, solution, distances)
    mean = solution.alpha[solution.weights > 0] @ distances
    allowed = max(1e-8 * mean, rounding, 1e-250)
    assert low - high <= allowed, f"KKT residual {low - high:g}, allowed {allowed:g}"
    assert low - allowed <= solution.radius2 <= high + allowed


def primal_ellipsoid(points, caps, ridge):
    """Solve the log-det primal. Return the centre, Sigma and r."""
    import cvxpy as cp

    n, d = points.shape
    A, a, r = cp.Variable((d, d), PSD=True), cp.Variable(d), cp.Variable()
    slack = cp.Variable(n, nonneg=True)
    inside = [cp.sum_squares(A @ x - a) <= r + slack[i] for i, x in enumerate(points)]
    cost = -2 * cp.log_det(A) + ridge * cp.sum_squares(A) + r + np.minimum(caps, 2) @ slack
    reference.solve_precisely(cp.Problem(cp.Minimize(cost), inside))
    inverse = np.linalg.inv(A.value)
    return inverse @ a.value, r.value * inverse @ inverse, float(r.value)


def centered_form(points, penalties):
    """Minimise -ln det A + penalties' slack, with |Ax - a|^2 <= 1 + slack. Return c and Sigma."""
    import cvxpy as cp

    n, d = points.shape
    A, a, slack = cp.Variable((d, d), PSD=True), cp.Variable(d), cp.Variable(n, nonneg=True)
    inside = [cp.sum_squares(A @ x - a) <= 1 + slack[i] for i, x in enumerate(points)]
    reference.solve_precisely(cp.Problem(cp.Minimize(penalties @ slack - cp.log_det(A)), inside))
    inverse = np.linalg.inv(A.value)
    return inverse @ a.value, inverse @ inverse


def lifted_form(points, penalties):
    """The same with z'Mz <= 1 + slack, for z = (x, 1)."""
    import cvxpy as cp

    n, d = points.shape
    lifted = np.column_stack([points, np.ones(n)])
    M, slack = cp.Variable((d + 1, d + 1), PSD=True), cp.Variable(n, nonneg=True)
    inside = cp.sum(cp.multiply(lifted @ M, lifted), axis=1) <= 1 + slack
    reference.solve_precisely(cp.Problem(cp.Minimize(penalties @ slack - cp.log_det(M)), [inside]))
    quadratic, linear, constant = M.value[:d, :d], M.value[:d, d], M.value[d, d]
    center = -np.linalg.solve(quadratic, linear)
    return center, (1 - constant - linear @ center) * np.linalg.inv(quadratic)
