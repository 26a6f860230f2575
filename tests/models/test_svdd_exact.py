"""SVDD against the primal in cvxpy, scikit-learn, and cases solved on paper."""

import math

import numpy as np
import pytest
from sklearn.svm import OneClassSVM

from bench import streams
from onlinesvdd import SVDD
from tests import reference
from tests.subjects.svdd import cauchy_kernel

KERNELS = ["rbf", "laplacian", "linear", "poly", cauchy_kernel]


def fitted(points, w=None, **parameters):
    model = SVDD(**{"kernel": "linear", "nu": 0, "scale": False} | parameters)
    model.learn_many(np.array(points, float).reshape(len(points), -1), w=w)
    return model


def decisions(model, rows):
    return np.array([model.decision_one(dict(enumerate(row))) for row in rows])


def assert_matches_primal(model, probes):
    solution = model.solution()
    rows = np.vstack([solution.points, probes])
    seen = reference.seen_by_kernel(model, solution, rows)
    caps = reference.ball_caps(model, solution.weights)
    distances, radius2 = reference.primal_ball(
        reference.gram(model, solution.gamma, seen, seen), caps
    )
    allowed = 1e-5 * solution.radius2
    np.testing.assert_allclose(
        decisions(model, rows) + solution.radius2, distances, rtol=0, atol=allowed
    )
    if ((solution.alpha > 0) & (solution.alpha < caps * (1 - 1e-12))).any():
        assert abs(solution.radius2 - radius2) <= allowed
    else:
        low, high = reference.multiplier_interval(distances[: len(caps)], solution.alpha, 0, caps)
        assert low - allowed <= solution.radius2 <= high + allowed


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("parameters", "weighted"),
    [({"nu": 0.1, "gamma": 0.3, "scale": False}, False), ({"nu": 0}, False), ({"C": 0.07}, True)],
)
def test_matches_the_primal_over_thousands_of_slides(kernel, parameters, weighted):
    rng = np.random.default_rng(1)
    model = SVDD(window_size=50, kernel=kernel, **parameters)
    for i, row in enumerate(streams.make("drifting", 2000, 3)):
        model.learn_one(dict(enumerate(row)), w=rng.uniform(0.2, 3) if weighted else 1.0)
        if i < 60 or i % 10 == 0:
            reference.assert_optimal_ball(model)
        if i in (5, 30) or i % 250 == 249:
            assert_matches_primal(model, row + rng.normal(size=(5, 3)))
    assert model.n_recoveries == 0


@pytest.mark.parametrize(("nu", "gamma"), [(0.05, 1 / 8), (0.5, 1 / 8), (0.05, 0.5)])
def test_matches_scikit_learn_at_full_size(nu, gamma):
    rows, probes = streams.make("gaussian", 5000, 8), streams.make("gaussian", 100, 8, seed=1)
    model = SVDD(nu=nu, gamma=gamma, scale=False)
    for stop in range(500, 5001, 500):
        model.learn_many(rows[stop - 500 : stop])
        window = rows[max(stop - 1000, 0) : stop]
        peer = OneClassSVM(nu=nu, gamma=gamma, tol=1e-12).fit(window)
        expected = -2 / (nu * len(window)) * peer.decision_function(probes)
        allowed = 1e-5 * model.solution().radius2
        np.testing.assert_allclose(decisions(model, probes), expected, rtol=0, atol=allowed)
        np.testing.assert_array_equal(model.solution().points, window)
        reference.assert_optimal_ball(model)


@pytest.mark.parametrize(
    ("points", "parameters", "center", "radius2", "alpha"),
    [
        ([(0, 0), (4, 0), (1, 3)], {}, (2, 1), 5, (1 / 4, 5 / 12, 1 / 3)),
        ([(0, 0), (4, 0), (1, 1)], {}, (2, 0), 4, (1 / 2, 1 / 2, 0)),
        ([(1, 1), (-1, 1), (-1, -1), (1, -1)], {}, (0, 0), 2, None),
        ([0, 0, 2], {}, (1,), 1, None),
        ([0, 1, 2, 10], {"C": 0.4}, (4.2,), 10.24, (0.4, 0.2, 0, 0.4)),
        ([-3, -1, 1, 3], {"nu": 0.5}, (0,), 5, (1 / 2, 0, 0, 1 / 2)),
        ([0, 1, 5], {"nu": 1}, (2,), 1, (1 / 3, 1 / 3, 1 / 3)),
        ([0, 1], {"kernel": "rbf", "gamma": math.log(2), "nu": 0.5}, None, 1 / 4, (1 / 2, 1 / 2)),
    ],
)
def test_cases_solved_on_paper(points, parameters, center, radius2, alpha):
    solution = fitted(points, **parameters).solution()
    assert solution.radius2 == pytest.approx(radius2, abs=1e-12)
    assert solution.center == (None if center is None else pytest.approx(center, abs=1e-12))
    assert alpha is None or solution.alpha == pytest.approx(alpha, abs=1e-12)


def test_a_weight_counts_as_repeats():
    rows, repeats = streams.make("gaussian", 40, 2), np.arange(40) % 4
    weighted = fitted(rows, w=repeats, kernel="rbf", gamma=0.5, nu=0.3)
    repeated = fitted(rows.repeat(repeats, axis=0), kernel="rbf", gamma=0.5, nu=0.3)
    assert decisions(weighted, rows) == pytest.approx(decisions(repeated, rows), abs=1e-10)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_an_offset_of_1e9_changes_nothing(kernel):
    rows = streams.make("gaussian", 400, 3).round(4) + 1e9
    near = fitted(rows - 1e9, window_size=100, kernel=kernel, gamma=0.3, nu=0.13)
    far = fitted(
        np.vstack([rows[:150] - 1e9, rows[-100:]]),
        window_size=100,
        kernel=kernel,
        gamma=0.3,
        nu=0.13,
    )
    assert decisions(far, rows) == pytest.approx(decisions(near, rows - 1e9), abs=1e-8)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_a_spike_leaves_no_trace(kernel):
    rows = streams.make("gaussian", 200, 2)
    spiked = rows.copy()
    spiked[149, 0] = 1e300
    clean, hit = (
        fitted(r, window_size=50, kernel=kernel, gamma=0.5, nu=0.13) for r in (rows, spiked)
    )
    assert decisions(hit, rows) == pytest.approx(decisions(clean, rows), rel=1e-8, abs=1e-8)


def test_forgetting_equals_never_learning():
    rows = streams.make("gaussian", 80, 2)
    model = fitted(rows, kernel="rbf", gamma=0.5, nu=0.2)
    for row in rows[::3]:
        model.forget_one(dict(enumerate(row)))
    rest = np.delete(rows, np.s_[::3], axis=0)
    np.testing.assert_array_equal(model.solution().points, rest)
    never = fitted(rest, kernel="rbf", gamma=0.5, nu=0.2)
    assert decisions(model, rows) == pytest.approx(decisions(never, rows), abs=1e-10)


def test_forget_takes_the_newest_copy_and_refuses_a_stranger():
    model = fitted([1, 2, 1, 3], w=[1, 2, 3, 4])
    model.forget_one({0: 1})
    assert model.solution().weights.tolist() == [1, 2, 4]
    for stranger in ({0: 9}, {0: 1, "other": 1}, {}):
        with pytest.raises(ValueError, match="no point"):
            model.forget_one(stranger)


@pytest.mark.parametrize(
    ("rows", "nu"),
    [(np.random.default_rng(0).random((2000, 4)), 1e-6), (streams.make("gaussian", 200, 2), 0)],
)
def test_a_hard_ball_holds_every_point(rows, nu):
    model = SVDD(window_size=len(rows), nu=nu)
    model.learn_many(rows)
    assert 1 - 1e-6 < model.score_many(rows).max() <= 1 + 1e-6


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
def test_a_copy_of_a_window_point():
    rows = streams.make("gaussian", 271, 2)
    model = fitted(rows[:270], kernel="rbf", gamma=0.5, nu=0.1)
    for row in (rows[model.solution().alpha.argmax()], rows[270]):
        model.learn_one(dict(enumerate(row)))
        assert_matches_primal(model, rows[:3])
        assert (model.score_many(model.solution().points) > 1).mean() <= 0.1


@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_free_points_lie_on_the_boundary(kernel):
    rows = streams.make("gaussian", 400, 2) + 6 * (np.arange(400) % 2)[:, None]
    model = fitted(rows, kernel=kernel, gamma=0.5, nu=0.093)
    solution = model.solution()
    free = (solution.alpha > 0) & (solution.alpha < (1 - 1e-9) / (0.093 * 400))
    assert free.any()
    assert np.abs(decisions(model, rows[free])).max() <= 1e-8 * solution.radius2


def test_scale_and_gamma_recover_from_one_repeated_row():
    varied = streams.make("gaussian", 1500, 3)
    stuck, fresh = SVDD(), SVDD()
    stuck.learn_many(np.ones((1024, 3)))
    for model in (stuck, fresh):
        model.learn_many(varied)
    assert stuck.solution().scale == pytest.approx(1, rel=0.35)
    assert stuck.solution().gamma == pytest.approx(fresh.solution().gamma, rel=0.5)
    reference.assert_optimal_ball(stuck)


def test_rounding_does_not_build_up_on_repeated_points_under_a_flat_kernel():
    model = SVDD(kernel="poly", nu=1e-6, gamma=1e-8)
    for block in np.split(streams.make("steps", 3000, 2, seed=123), 6):
        model.learn_many(block)
        reference.assert_optimal_ball(model)


def test_solution_is_a_read_only_snapshot():
    model = fitted([0, 1, 5])
    solution = model.solution()
    model.learn_one({0: 9})
    assert solution.points.ravel().tolist() == [0, 1, 5]
    with pytest.raises(ValueError, match="read-only"):
        solution.alpha[0] = 1
