"""A ball solved with float32 columns is the same ball."""

import numpy as np
import pytest

import onlinesvdd
from bench import streams
from onlinesvdd import SVDD, OneClassSVM
from tests import reference

WINDOW = 300


def exact_twin(model):
    twin = model.clone()
    twin._core.qp.may_be_rough = False
    return twin


def is_rough(model):
    return model._core.qp.gram.is_rough


def force_rough(model):
    """Keep the columns rough, however little that suits the points."""
    qp = model._core.qp
    qp.may_be_rough = False
    qp.gram.is_rough = True
    qp.gram.reserve_lines(len(qp.gram.lines))
    model._core.stale = True
    return model


def rough_model(cls=SVDD, **parameters):
    model = cls(window_size=WINDOW, **parameters)
    model.learn_many(streams.make("gaussian", 2 * WINDOW, 5))
    assert is_rough(model)
    return model


def assert_bounds_hold(model):
    """Products are exact for the points with a line, and within the stated error for the rest."""
    solution, slots, qp = model.solution(), model._window.slots(), model._core.qp
    true = reference.window_gram(model, solution) @ qp.weights[slots]
    errors = np.where(qp.gram.line_of[slots] > 0, 0.0, qp.gram.error)
    assert (np.abs(qp.gram.product[slots] - true) <= errors + 1e-11 * qp.total).all()


@pytest.mark.parametrize("stream", [*streams.HARD, *streams.ORDINARY])
@pytest.mark.parametrize(
    "parameters", [{}, {"nu": 0}, {"nu": 1}, {"C": 0.1}, {"gamma": 1e-8}, {"gamma": 1e8}], ids=str
)
def test_every_slide_ends_at_the_optimum(stream, parameters):
    rng = np.random.default_rng(0)
    for size, d, scale, weighted in (
        (2, 1, True, True),
        (60, 3, True, False),
        (40, 2, False, True),
    ):
        model = force_rough(SVDD(window_size=size, scale=scale, **parameters))
        for x in streams.as_dicts(streams.make(stream, 20 + 2 * size, d, size)):
            model.learn_one(x, w=rng.choice([0, 1e-9, 0.3, 1, 1, 1e9]) if weighted else 1.0)
            reference.assert_optimal_ball(model)
        assert model.n_recoveries == 0


@pytest.mark.parametrize("d", [4, 20])
@pytest.mark.parametrize("stream", [*streams.ORDINARY, "walk", "stuck", "offset", "jump"])
def test_the_scores_are_those_of_exact_columns(stream, d):
    rows, model = streams.make(stream, 2400, d), SVDD(window_size=600)
    expected, n_rough = exact_twin(model).score_learn_many(rows), 0
    for span in np.split(np.arange(len(rows)), 8):
        assert model.score_learn_many(rows[span]) == pytest.approx(expected[span], rel=1e-7)
        reference.assert_optimal_ball(model)
        assert_bounds_hold(model)
        n_rough += is_rough(model)
    assert n_rough > 0
    assert model.n_recoveries == 0


@pytest.mark.parametrize("share", [1e-3, 1e-2, 1e-1])
def test_any_error_within_the_bound_is_harmless(share):
    model, rng = rough_model(scale=False, gamma=0.1), np.random.default_rng(0)
    qp = model._core.qp
    qp.may_be_rough = False  # So large an error would bring exact columns back.
    has_no_line = qp.gram.line_of == 0
    qp.gram.product[has_no_line] += share * qp.total * rng.choice([-1, 1], has_no_line.sum())
    qp.gram.error += share * qp.total
    qp.gram.most_error = np.inf
    for row in streams.make("gaussian", 100, 5, seed=1):
        model.learn_many(row[None])
        reference.assert_optimal_ball(model)
    assert is_rough(model)
    assert model.n_recoveries == 0


def test_a_crowd_on_the_boundary_brings_exact_columns_back_until_it_has_gone():
    model = rough_model(scale=False, gamma=0.1)
    model.learn_many(streams.make("duplicates", WINDOW, 5))
    assert not is_rough(model)
    assert model._core.qp.gram.rough_lines.size == 0
    reference.assert_optimal_ball(model)
    model.learn_many(streams.make("gaussian", 4000, 5))
    assert is_rough(model)
    assert model._core.qp.gram.lines.size == 0
    reference.assert_optimal_ball(model)
    assert model.n_recoveries == 0


def test_features_that_come_and_go():
    model = SVDD(window_size=WINDOW, missing="zero", scale=False, gamma=0.1)
    for i, x in enumerate(streams.as_dicts(streams.make("gaussian", 1500, 5))):
        model.learn_one(x | {f"word {i // 2}": 1.0})
        if i % 50 == 49:
            reference.assert_optimal_ball(model)
            assert_bounds_hold(model)
    assert is_rough(model)
    assert len(model.solution().features) < 700


@pytest.mark.parametrize("cls", [SVDD, OneClassSVM])
def test_what_is_reported_and_stored_is_exact(cls):
    model = rough_model(cls)
    twin = exact_twin(model)
    twin.learn_many(streams.make("gaussian", 2 * WINDOW, 5))
    assert model.solution().radius2 == pytest.approx(twin.solution().radius2, rel=1e-10)
    bounds = [onlinesvdd.error_bound(it, margin=5.0, delta=0.5) for it in (model, twin)]
    assert bounds[0] == pytest.approx(bounds[1], rel=1e-10)
    rows, loaded = (
        streams.make("gaussian", 500, 5, seed=1),
        onlinesvdd.loads(onlinesvdd.dumps(model)),
    )
    assert loaded.score_learn_many(rows) == pytest.approx(twin.score_learn_many(rows), rel=1e-9)


def test_a_stall_is_mended_with_exact_columns():
    model = rough_model()
    model._core.qp.gram.block[:] = np.nan
    model.learn_many(streams.make("gaussian", 50, 5, seed=1))
    assert model.n_recoveries == 1
    assert not is_rough(model)
    reference.assert_optimal_ball(model)
