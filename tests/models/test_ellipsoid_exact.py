"""The ellipsoids against worked cases, cvxpy's primal, and each other."""

import math

import numpy as np
import pytest

import onlinesvdd
from bench import streams
from onlinesvdd import SVDD, Ellipsoid, KernelEllipsoid
from tests import reference
from tests import reference_ellipsoid as slow

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

MIXING = np.array([[1.0, 0.8, 0.1], [0.0, 0.6, -0.5], [0.0, 0.0, 0.9]])
ROWS = streams.make("drifting", 200, 3) @ MIXING + [5, -2, 0]
PROBES = 1.5 * streams.make("gaussian", 20, 3, seed=1) @ MIXING + [5, -2, 0]
WEIGHTS = np.random.default_rng(2).choice([0.3, 1, 2], len(ROWS))


def learned(model, rows, **keywords):
    model.learn_many(rows, **keywords)
    return model


def textbook(rows, **parameters):
    return learned(Ellipsoid(ridge=0, scale=False, **parameters), rows).solution()


def scores(center, shape, rows):
    return ((rows - center) * np.linalg.solve(shape, (rows - center).T).T).sum(axis=1)


def residual(model):
    solution = model.solution()
    low, high = slow.kkt_interval(model, solution, slow.window_distances(model, solution)[0])
    return low - high


def test_the_ellipse_through_a_triangle():
    solution = textbook([[0, 0], [1, 0], [0, 1]], nu=0)
    assert solution.alpha == pytest.approx([1 / 3] * 3)
    assert solution.center == pytest.approx([1 / 3] * 2)
    assert solution.radius2 == pytest.approx(2)
    assert solution.shape == pytest.approx(np.array([[4, -2], [-2, 4]]) / 9)
    assert solution.centered_penalty == solution.lifted_penalty == math.inf


def test_the_ellipse_through_a_rectangle():
    solution = textbook([[2, 1], [2, -1], [-2, 1], [-2, -1]], nu=0)
    assert solution.alpha == pytest.approx([1 / 4] * 4)
    assert solution.center == pytest.approx([0, 0], abs=1e-8)
    assert solution.shape == pytest.approx(np.diag([8, 2]), abs=1e-7)


@pytest.mark.parametrize("slack", [{"C": 0.4}, {"nu": 0.625}])
def test_a_soft_interval(slack):
    solution = textbook([[-3], [-1], [1], [3]], **slack)
    assert solution.alpha == pytest.approx([0.4, 0.1, 0.1, 0.4])
    assert solution.radius2 == pytest.approx(5 / 37)
    assert solution.shape.item() == pytest.approx(1)
    assert (solution.centered_penalty, solution.lifted_penalty) == pytest.approx((1 / 37, 84 / 185))


def test_with_no_free_point_the_radius_is_the_midpoint():
    assert textbook([[-3], [-1], [1], [3]], nu=0.5).radius2 == pytest.approx((1 / 9 + 1) / 2)


def test_two_points_under_the_rbf_kernel():
    model = KernelEllipsoid(ridge=0.25, gamma=math.log(2), scale=False)
    solution = learned(model, [[0], [1]]).solution()
    assert solution.alpha == pytest.approx([0.5, 0.5])
    assert solution.radius2 == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("nu", "ridge", "scale", "weighted"),
    [(0, 0, False, False), (0.13, 0, False, True), (0.21, 1e-3, True, False), (0, 0.5, True, True)],
)
def test_a_sliding_window_matches_the_primal(nu, ridge, scale, weighted):
    model = Ellipsoid(window_size=40, nu=nu, ridge=ridge, scale=scale)
    for i, row in enumerate(ROWS):
        model.learn_one(dict(enumerate(row)), w=WEIGHTS[i] if weighted else 1.0)
        if i > 3:
            assert residual(model) < 1e-7
        if i % 50 != 35:
            continue
        solution = model.solution()
        scaled = (solution.points - solution.offset) / solution.scale
        caps = reference.ball_caps(model, solution.weights)
        center, shape, r = slow.primal_ellipsoid(scaled - scaled[0], caps, ridge)
        center = solution.offset + (center + scaled[0]) * solution.scale
        shape *= np.outer(solution.scale, solution.scale)
        assert solution.radius2 == pytest.approx(r, rel=1e-4)
        assert solution.center == pytest.approx(center, abs=1e-4)
        assert solution.shape == pytest.approx(shape, rel=1e-4, abs=1e-4)
        assert model.score_many(PROBES) == pytest.approx(scores(center, shape, PROBES), rel=1e-4)
    assert model.n_recoveries == 0


def test_the_rbf_form_matches_the_primal_on_explicit_features():
    model = KernelEllipsoid(window_size=10, nu=0.35, ridge=0.1, gamma=0.2, scale=False)
    solution = learned(model, ROWS[:60]).solution()
    both = np.vstack([solution.points, PROBES[:3]])
    features = reference.explicit_features(reference.gram(model, 0.2, both, both))
    caps = reference.ball_caps(model, solution.weights)
    center, shape, _ = slow.primal_ellipsoid(features[:10], caps, 0.1)
    assert model.score_many(both) == pytest.approx(scores(center, shape, features), rel=1e-4)
    coefficients = np.linspace(-1, 2, 10)
    direction = coefficients @ features[:10]
    expected = direction @ shape @ direction
    assert model.variance_along(coefficients) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("form", "penalty"),
    [(slow.centered_form, "centered_penalty"), (slow.lifted_form, "lifted_penalty")],
)
@pytest.mark.parametrize("nu", [0.17, 0.43])
def test_both_penalty_forms_give_the_same_ellipsoid(form, penalty, nu):
    model = Ellipsoid(window_size=40, nu=nu, ridge=0)
    solution = learned(model, ROWS - ROWS[-1], w=WEIGHTS).solution()
    center, shape = form(solution.points, getattr(solution, penalty) * solution.weights)
    assert solution.center == pytest.approx(center, abs=1e-4)
    assert solution.shape == pytest.approx(shape, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("scale", [False, True])
def test_the_linear_kernel_gives_the_linear_form(scale):
    parameters = {"window_size": 60, "nu": 0.11, "ridge": 0.01, "scale": scale}
    linear, kernel = Ellipsoid(**parameters), KernelEllipsoid(kernel="linear", **parameters)
    assert kernel.score_learn_many(ROWS) == pytest.approx(linear.score_learn_many(ROWS), rel=1e-6)
    ours, theirs = kernel.solution(), linear.solution()
    assert ours.center == pytest.approx(theirs.center, abs=1e-6)
    assert ours.shape == pytest.approx(theirs.shape, abs=1e-6)


def test_the_polynomial_kernel_gives_the_linear_form_on_explicit_features():
    rows = ROWS[:, :2] - ROWS[0, :2]
    lifted = np.column_stack([rows * math.sqrt(0.5), np.ones(len(rows))])
    features = np.einsum("ni,nj->nij", lifted, lifted).reshape(len(rows), -1)
    parameters = {"window_size": 60, "nu": 0.11, "ridge": 0.05, "scale": False}
    kernel = KernelEllipsoid(kernel="poly", degree=2, gamma=0.5, **parameters)
    expected = Ellipsoid(**parameters).score_learn_many(features)
    assert kernel.score_learn_many(rows) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("stretch", [1, 1e3, 1e6])
def test_without_a_ridge_an_affine_map_changes_no_score(scale, stretch):
    left, right = np.linalg.qr(np.random.default_rng(0).normal(size=(2, 3, 3)))[0]
    mapped = ROWS @ left @ np.diag([1, 2, stretch]) @ right + 1e3
    model = Ellipsoid(window_size=50, nu=0.11, ridge=0, scale=scale)
    expected = model.clone().score_learn_many(ROWS)
    assert model.score_learn_many(mapped) == pytest.approx(expected, rel=1e-6)


def test_a_huge_ridge_gives_the_ball():
    ball = learned(SVDD(kernel="linear", nu=0.11, scale=False), ROWS).solution()
    ellipsoid = learned(Ellipsoid(nu=0.11, ridge=1e9, scale=False), ROWS).solution()
    assert ellipsoid.center == pytest.approx(ball.center, abs=1e-6)
    assert ellipsoid.shape == pytest.approx(ball.radius2 * np.eye(3), abs=1e-6)


@pytest.mark.parametrize(
    ("cls", "d", "stream"),
    [
        (Ellipsoid, 8, "gaussian"),
        (Ellipsoid, 21, "drifting"),
        (Ellipsoid, 21, "binary"),
        (Ellipsoid, 18, "heavy_tailed"),
        (Ellipsoid, 52, "walk"),
        (Ellipsoid, 52, "gaussian"),
        (Ellipsoid, 33, "stuck"),
        (KernelEllipsoid, 8, "gaussian"),
        (KernelEllipsoid, 3, "multimodal"),
    ],
)
def test_the_residual_stays_small_on_wide_streams(cls, d, stream):
    model = cls(window_size=250)
    for block in streams.make(stream, 700, d).reshape(100, -1, d):
        assert residual(learned(model, block)) < 1e-7
    assert model.n_recoveries == 0


@pytest.mark.parametrize("nu", [0, 0.3])
def test_a_pool_that_takes_rough_steps_matches_the_primal(nu):
    rows = streams.make("drifting", 300, 10)
    model = learned(Ellipsoid(window_size=90, nu=nu, scale=False), rows[:200])
    assert any(learned(model, row[None])._core.pool.is_rough for row in rows[200:])
    solution = model.solution()
    caps = reference.ball_caps(model, solution.weights)
    center, shape, _ = slow.primal_ellipsoid(solution.points, caps, model.ridge)
    assert solution.center == pytest.approx(center, abs=1e-4)
    assert solution.shape == pytest.approx(shape, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("jitter", [0, 1e-7, 1e-3])
def test_rows_that_nearly_repeat_are_too_much_for_rough_steps_alone(jitter):
    rows = np.repeat(streams.make("gaussian", 200, 24), 3, axis=0)
    rows += jitter * streams.make("gaussian", 600, 24, seed=1)
    model = Ellipsoid(window_size=300)
    for block in rows.reshape(100, -1, 24):
        assert residual(learned(model, block)) < 1e-7
    assert model.n_recoveries == 0


@pytest.mark.parametrize("nu", [0.6, 0.95])
@pytest.mark.parametrize("names", [("stuck", "ramp"), ("line", "binary"), ("circle", "spikes")])
def test_far_from_the_optimum_a_step_still_goes_uphill(names, nu):
    model = Ellipsoid(window_size=130, nu=nu, scale=False)
    for seed, name in enumerate(names * 8):
        slow.assert_optimal_ellipsoid(learned(model, streams.make(name, 190, 9, seed)))


def test_float32_decides_no_point_near_the_boundary():
    rows = streams.make("gaussian", 600, 9)
    rows *= (1 + 1e-7 * streams.make("gaussian", 600, 1, seed=1)) / np.linalg.norm(
        rows, axis=1, keepdims=True
    )
    model = Ellipsoid(window_size=300, nu=0.1, scale=False)
    for block in rows.reshape(60, -1, 9):
        assert residual(learned(model, block)) < 1e-7


@pytest.mark.parametrize("stream", ["gaussian", "heavy_tailed", "binary", "walk"])
@pytest.mark.parametrize("nu", [0, 0.05, 0.5, 1])
def test_a_cold_start_on_many_rows(stream, nu):
    model = Ellipsoid(window_size=20_000, nu=nu)
    model._fit(streams.make(stream, 20_000, 8), np.ones(20_000))
    assert residual(model) < 1e-7
    assert residual(onlinesvdd.loads(onlinesvdd.dumps(model))) < 1e-7
    assert model.n_recoveries == 0


@pytest.mark.parametrize("cls", [Ellipsoid, KernelEllipsoid])
def test_a_cold_start_on_many_features(cls):
    mixing = streams.make("gaussian", 52, 52, seed=1) * np.geomspace(1, 1e-4, 52)[:, None]
    model = cls(window_size=500, nu=0.05)
    model._fit(streams.make("gaussian", 500, 52) @ mixing, np.ones(500))
    assert residual(model) < 1e-7
    assert model.n_recoveries == 0


@pytest.mark.parametrize("cls", [Ellipsoid, KernelEllipsoid])
def test_a_weight_of_two_is_two_copies(cls):
    model = cls(nu=0.3, scale=False, **({} if cls is Ellipsoid else {"gamma": 0.2}))
    counts = np.arange(50) % 3
    expected = learned(model.clone(), ROWS[:50].repeat(counts, axis=0)).score_many(PROBES)
    assert learned(model, ROWS[:50], w=counts).score_many(PROBES) == pytest.approx(expected)
