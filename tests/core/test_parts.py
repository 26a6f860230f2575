"""The pieces under the solver, each against NumPy."""

import numpy as np
import pytest

from bench import streams
from onlinesvdd import SVDD, SVMClassifier, TwoClassSVDD
from onlinesvdd._core.compiler.jit import entry
from onlinesvdd._core.compiler.simd import LANES, exp2, load, store
from onlinesvdd._core.solver.box_qp import BoxQP
from onlinesvdd._core.solver.factor import Factor
from onlinesvdd._core.solver.kernels import Kernel
from tests import reference


@entry
def exp_in_place(values):
    for i in range(0, len(values), LANES):
        store(values, i, exp2(load(values, i)))


@entry
def solve_afresh(qp):
    qp.restart()
    qp.solve()


@entry
def slide_factor(factor, matrix, order, positions):
    """Append the rows of `matrix` in turn. From the size of `order` on, delete a position first."""
    for i in range(len(matrix)):
        if i >= len(order):
            factor.delete(positions[i])
            for k in range(positions[i], len(order) - 1):
                order[k] = order[k + 1]
        for k in range(factor.size):
            factor.work[k] = matrix[order[k], i]
        order[factor.size] = i
        factor.append(matrix[i, i], 0.0, 1.0 * i)
    for k in range(len(factor.work)):
        factor.work[k] = factor.target[k]
    factor.solve()


@pytest.mark.parametrize("size", [1, 3, 16, 17, 70])
@pytest.mark.parametrize("jitter", [1, 1e-11])
def test_the_factor_stays_accurate_as_points_come_and_go(size, jitter):
    rng, factor, order = np.random.default_rng(size), Factor(), np.zeros(size, np.int64)
    points = rng.normal(size=1500)
    matrix = np.exp(-((points[:, None] - points) ** 2)) + jitter * np.eye(1500)
    slide_factor(factor, matrix, order, rng.integers(size, size=1500))
    block = matrix[np.ix_(order, order)]
    root = factor.upper[:size, :size] + np.diag(factor.diagonal[:size])
    assert np.abs(root.T @ root - block).max() < 1e-13
    assert root.T @ factor.ones[:size] == pytest.approx(1, abs=1e-7)
    result = factor.result[:size]
    assert block @ result == pytest.approx(order, abs=1e-12 * np.abs(result).sum())


def test_exp_is_accurate():
    x = -(np.random.default_rng(0).random(160_000) ** 4) * 431
    x[:3] = 0, -433, -np.inf
    values = x.copy()
    exp_in_place(values)
    assert values[:3].tolist() == [1, 0, 0]
    np.testing.assert_allclose(values[3:], np.exp2(x[3:]), rtol=4e-16)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("rank", [1, 5, 40])
@pytest.mark.parametrize("total", [0.0, 1.0, -2.5])
def test_the_general_box_problem_matches_cvxpy(rank, total):
    import cvxpy as cp

    rng, n = np.random.default_rng(rank), 40
    root, linear = rng.normal(size=(n, rank)), 5 * rng.normal(size=n)
    lower, upper = -rng.random(n) * (rng.random(n) < 0.7), rng.random(n)
    qp = BoxQP(Kernel("linear", 1.0, 1, 0.0))
    qp.preload(n)
    qp.gram.lines[1 : n + 1, :n], qp.gram.diagonal[:n] = root @ root.T, (root**2).sum(axis=1)
    qp.linear[:n], qp.lower[:n], qp.upper[:n] = linear, lower, upper
    qp.gram.extent, qp.total = n, total
    solve_afresh(qp)

    b = cp.Variable(n)
    cost = cp.sum_squares(root.T @ b) - linear @ b
    problem = cp.Problem(cp.Minimize(cost), [cp.sum(b) == total, b >= lower, b <= upper])
    reference.solve_precisely(problem)
    b.value = qp.weights[:n]
    assert cost.value == pytest.approx(problem.value, abs=1e-8)
    assert max(np.max(constraint.violation()) for constraint in problem.constraints) < 1e-12
    assert qp.recoveries == 0


@pytest.mark.parametrize("part", ["factor", "product"])
def test_damage_is_recovered_from_and_counted(part):
    rows, model = streams.make("gaussian", 300, 4), SVDD(window_size=100, gamma=0.5, scale=False)
    model.learn_many(rows[:200])
    qp = model._core.qp
    if part == "factor":
        qp.factor.reciprocal[: qp.factor.size] *= 1e-9
        qp.factor.diagonal[: qp.factor.size] *= 1e9
    else:
        qp.gram.product[50] = np.nan
    qp.settled = False
    for row in rows[200:]:
        model.learn_one(dict(enumerate(row)))
        reference.assert_optimal_ball(model)
    assert model.n_recoveries > 0


@pytest.mark.parametrize("d", [1, 40, 600])
@pytest.mark.parametrize("level", [0.0, 0.4, 1.5, 1e4])
def test_fresh_kernel_sums_are_accurate_at_any_distance_from_the_origin(d, level):
    rows = (level + 0.1 * streams.make("gaussian", 70, d)) / d**0.5
    rows[-2:] = [[1e200], [-1e300]]
    model = SVDD(nu=0.5, gamma=1.0, scale=False)
    model.learn_many(rows)
    qp = model._core.qp
    qp.direct.recompute(qp)
    with np.errstate(over="ignore"):
        exact = np.exp(-((rows[:, None] - rows) ** 2).sum(axis=2)) @ qp.weights[:70]
    assert np.abs(qp.gram.product[:70] - exact).max() < 2e-15 * qp.total


def test_twins_on_opposite_bounds_do_not_stall_the_solver():
    """Rounded readings under a narrow kernel free several violators, nearly alike, at once."""
    noise = np.random.default_rng(0).normal(size=3000)
    readings = np.round((np.sin(np.arange(3000) / 90) + 0.2 * noise) / 0.01) * 0.01
    model = SVDD(gamma=60, scale=False)
    model.learn_many(readings[:, None])
    assert model.n_recoveries == 0
    reference.assert_optimal_ball(model)


def test_a_feature_that_was_zero_counts_once_it_moves():
    rows = streams.make("gaussian", 150, 6)
    rows[:60, 1] = rows[:100, 4] = 0
    model = SVDD(window_size=50, gamma=0.2, scale=False)
    for row in rows:
        model.learn_many(row[None])
        reference.assert_optimal_ball(model)


def test_columns_past_the_cache_budget_are_recomputed():
    rows = streams.make("gaussian", 400, 4)
    roomy, tight = (SVDD(window_size=200, nu=0.05, gamma=1.0, scale=False) for _ in range(2))
    tight._core.qp.gram.cache_bytes = 20_000
    assert tight.score_learn_many(rows) == pytest.approx(roomy.score_learn_many(rows), rel=1e-9)
    assert tight._core.qp.gram.lines.nbytes <= 20_000 < roomy._core.qp.gram.lines.nbytes


@pytest.mark.parametrize("gap", [1e-9, 1e-126])
def test_a_linear_term_that_dwarfs_the_matrix(gap):
    for model in (
        SVMClassifier(kernel="linear", scale=False),
        TwoClassSVDD(kernel="linear", margin=0.1, scale=False),
    ):
        for value, label in ((0.0, False), (0.0, False), (gap, True)):
            model.learn_one({"a": value}, label)
        assert model.n_recoveries == 0
