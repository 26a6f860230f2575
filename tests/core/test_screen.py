"""A ball that leaves its far points alone is the same ball."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import onlinesvdd
from bench import streams
from onlinesvdd import SVDD
from onlinesvdd._core.balls import long_ball
from onlinesvdd._core.balls.screen import FAR
from onlinesvdd._core.compiler.jit import entry
from onlinesvdd.models import quadratic
from tests import reference


@pytest.fixture
def screened(monkeypatch):
    """Make models that screen their points at any window size."""

    def make(**parameters):
        with monkeypatch.context() as patch:
            patch.setattr(quadratic, "LONG_WINDOW", 1)
            return SVDD(**parameters)

    return make


def assert_bounds_hold(model):
    """Every point's kept product is within its stated error, and the drift, of the true one."""
    solution, screen, slots = model.solution(), model._core.screen, model._window.slots()
    qp = model._core.qp
    true = reference.window_gram(model, solution) @ qp.weights[slots]
    allowed = screen.errors[slots] + screen.drift + 1e-12 * qp.total
    assert (np.abs(qp.gram.product[slots] - true) <= allowed)[solution.weights > 0].all()


@pytest.mark.parametrize("stream", [*streams.HARD, *streams.ORDINARY])
@pytest.mark.parametrize(
    "parameters", [{}, {"nu": 0}, {"nu": 1}, {"C": 0.1}, {"gamma": 1e-8}, {"gamma": 1e8}], ids=str
)
def test_every_slide_ends_at_the_optimum(screened, stream, parameters):
    rng = np.random.default_rng(0)
    for window_size, d, scale, weighted in (
        (2, 1, True, True),
        (60, 3, True, False),
        (40, 2, False, True),
    ):
        model = screened(window_size=window_size, scale=scale, **parameters)
        for x in streams.as_dicts(streams.make(stream, 20 + 2 * window_size, d, window_size)):
            model.learn_one(x, w=rng.choice([0, 1e-9, 0.3, 1, 1, 1e9]) if weighted else 1.0)
            reference.assert_optimal_ball(model)


@pytest.mark.parametrize("d", [1, 8])
@pytest.mark.parametrize("stream", [*streams.ORDINARY, "walk", "spikes", "steps", "jump"])
def test_the_scores_are_those_of_the_plain_solver(screened, stream, d):
    rows, model = streams.make(stream, 3000, d), screened(window_size=600)
    expected = SVDD(window_size=600).score_learn_many(rows)
    for span in np.split(np.arange(len(rows)), 5):
        assert model.score_learn_many(rows[span]) == pytest.approx(expected[span], rel=1e-4)
        reference.assert_optimal_ball(model)
        assert_bounds_hold(model)
    assert model.n_recoveries == 0


def test_a_long_window_looks_at_few_of_its_points_and_survives_storage():
    rows, model = streams.make("gaussian", 5000, 8), SVDD(window_size=2000)
    model.learn_many(rows[:4000])
    assert (model._core.screen.position_of[model._window.slots()] == FAR).mean() > 0.6
    reference.assert_optimal_ball(model)
    loaded = onlinesvdd.loads(onlinesvdd.dumps(model))
    expected = model.score_learn_many(rows[4000:])
    assert loaded.score_learn_many(rows[4000:]) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("stream", [*streams.HARD, *streams.ORDINARY])
@pytest.mark.parametrize("parameters", [{}, {"nu": 0}, {"scale": False}, {"max_age": 40}], ids=str)
def test_every_slide_is_optimal_while_a_new_scale_waits(screened, monkeypatch, stream, parameters):
    monkeypatch.setattr(long_ball, "MANY_POINTS", 20)
    rng, model = np.random.default_rng(0), screened(window_size=60, **parameters)
    rows = streams.make(stream, 200, 3) * np.where(np.arange(200) < 100, 1, 5)[:, None]
    for i, x in enumerate(streams.as_dicts(rows)):
        time = i if "max_age" in parameters else None
        model.learn_one(x, w=rng.choice([0, 0.3, 1, 1, 9]), t=time)
        if i % 29 == 28:
            model.forget_one(x)
        reference.assert_optimal_ball(model)
    assert model.n_recoveries == 0


@pytest.mark.parametrize("new_feature", [False, True])
def test_a_new_scale_is_prepared_over_many_updates_and_survives_storage(monkeypatch, new_feature):
    monkeypatch.setattr(long_ball, "MANY_POINTS", 2000)
    rows, model = streams.make("gaussian", 4000, 4), SVDD(window_size=2500)
    rows[3000:, 0] *= 10
    model.learn_many(rows[:3000])
    successor, old_scale = model._core.successor, model.solution().scale[0]
    rest = iter(dict(enumerate(row)) for row in rows[3000:].tolist())
    while not successor.is_working:
        model.learn_one(next(rest))
    for _ in range(5):
        model.learn_one(next(rest))
    loaded = onlinesvdd.loads(onlinesvdd.dumps(model))
    n_waits = 0
    while model.solution().scale[0] == old_scale:
        n_rounds, n_waits = successor.n_rounds, n_waits + 1
        x = next(rest) | ({"late": 1.0} if new_feature else {})
        for each in (model, loaded):
            each.learn_one(x)
        assert loaded.score_one(x) == pytest.approx(model.score_one(x), rel=1e-8)
    assert n_waits == 2500 // 128 - 4
    assert n_rounds > 0
    assert loaded.solution().scale[0] == model.solution().scale[0] > 2 * old_scale
    assert new_feature or successor.screen.errors.size == 0  # A late feature needs its own scale.
    for each in (model, loaded):
        reference.assert_optimal_ball(each)
        assert_bounds_hold(each)


def test_expiry_by_age_new_features_and_forgetting(screened):
    rng, model, now = np.random.default_rng(0), screened(window_size=300, max_age=200), 0.0
    for i, x in enumerate(streams.as_dicts(streams.make("drifting", 1500, 4))):
        now += rng.choice([1, 120, 500], p=[0.99, 0.008, 0.002])
        row = x if i > 700 else {"x0": x["x0"], "x1": x["x1"]}
        model.learn_one(row, t=now)
        if i % 37 == 0:
            model.forget_one(row)
        if i % 10 == 0:
            reference.assert_optimal_ball(model)


@pytest.mark.parametrize(("offset", "spread"), [(0, 1), (1e9, 1), (0, 30), (0, 1e-3)])
def test_rough_products_are_within_their_bounds_and_those_are_small(screened, offset, spread):
    rows = offset + spread * streams.make("gaussian", 500, 5)
    model = screened(window_size=500, gamma=0.1, scale=False)
    model.learn_many(rows)
    core = model._core
    core.stale = True  # Every product is computed again, and most of them roughly.
    core.direct.forget(core, -1)
    true = np.exp(-0.1 * cdist(rows, rows, "sqeuclidean")) @ core.qp.weights[:500]
    errors = core.screen.errors[:500]
    assert (np.abs(core.qp.gram.product[:500] - true) <= errors + core.screen.drift + 1e-12).all()
    assert errors.max() < 2e-5 * core.total


def test_the_error_bound_is_that_of_the_plain_solver(screened):
    rows, models = streams.make("gaussian", 900, 4), (screened(window_size=600), SVDD(600))
    for model in models:
        model.learn_many(rows)
    long, plain = (onlinesvdd.error_bound(model, margin=5.0, delta=0.5) for model in models)
    assert long == pytest.approx(plain, rel=1e-9)
    assert plain < 1


@entry
def sum_roughly(core):
    gram = core.qp.gram
    core.window.limit = core.kernel.input_limit()
    core.window.rescale()
    gram.extent = core.window.extent
    gram.reset(core.qp.weights)
    core.screen.add_roughly(gram, 0, gram.n_support)


def test_a_rough_kernel_value_is_within_its_bound_at_every_distance():
    rows = np.sqrt(np.linspace(0, 60, 4000))[:, None]
    model = SVDD(window_size=4000, gamma=1.0, scale=False)
    model._fill(rows, np.ones(4000))
    core = model._core
    core.qp.weights[0] = 1.0
    sum_roughly(core)
    gaps = np.abs(core.qp.gram.product[:4000] - np.exp(-(rows[:, 0] ** 2)))
    assert 1e-6 < gaps.max() < 3e-6
    assert (gaps <= core.screen.errors[:4000]).all()
