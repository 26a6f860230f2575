"""What the ellipsoids answer: on flat data, on broken correlations, and inside a monitor."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

import onlinesvdd
from bench import streams
from onlinesvdd import Ellipsoid, KernelEllipsoid, Monitor

pytestmark = pytest.mark.filterwarnings("error")
each_model = pytest.mark.parametrize("cls", [Ellipsoid, KernelEllipsoid])


def learned(model, rows):
    model.learn_many(rows)
    return model


def correlated(n, seed=0):
    return streams.make("gaussian", n, 2, seed) @ np.linalg.cholesky([[1, 0.95], [0.95, 1]]).T


@each_model
def test_a_point_off_a_line_is_outside(cls):
    model = learned(cls(), [[0, 0], [1, 1], [2, 2], [3, 3]])
    assert model.decision_one({0: 1, 1: 2}) > 0 >= model.decision_one({0: 1, 1: 1})


@each_model
def test_three_points_repeated(cls):
    rows = np.tile([[0.0, 0, 1], [1, 2, 0], [3, 1, 1]], (300, 1))
    model = cls()
    assert np.isfinite(model.score_learn_many(rows)).all()
    assert model.score_many(rows[:3]).max() <= 1 < model.score_one({0: 9, 1: 9, 2: 9})


@each_model
def test_fewer_rows_than_features(cls):
    rows = streams.make("gaussian", 6, 10)
    model = learned(cls(window_size=5), rows[:5])
    assert model.score_many(rows[:5]).max() <= 1 < model.score_many(rows[5:])[0] < np.inf


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("flat", [lambda x: 0 * x, lambda x: 0 * x + 7.1, lambda x: 0.3 * x + 1e6])
def test_without_a_ridge_a_flat_window_is_not_ready_until_the_data_recover(flat, scale):
    rows = streams.make("gaussian", 300, 2)
    rows[100:200, 1] = flat(rows[100:200, 0])
    model = Ellipsoid(window_size=50, ridge=0, scale=scale)
    for i, row in enumerate(rows):
        model.learn_one(dict(enumerate(row)))
        assert model.ready == (31 <= i < 149 or i >= 200)
        assert (model.score_one({0: 9, 1: 9}) > 0) == model.ready
    fresh = learned(model.clone(), rows[-50:])
    assert model.score_many(rows[:20]) == pytest.approx(fresh.score_many(rows[:20]), rel=1e-6)


def test_the_score_is_the_quadratic_form_in_the_users_units():
    rows = correlated(600) * [1e-3, 50] + [20, 4e4]
    model = learned(Ellipsoid(window_size=400), rows)
    solution = model.solution()
    gaps = rows - solution.center
    expected = (gaps @ np.linalg.inv(solution.shape) * gaps).sum(axis=1)
    assert model.score_many(rows) == pytest.approx(expected, rel=1e-6)
    assert model.decision_many(rows) == pytest.approx(expected - 1, abs=1e-6)
    assert (model.score_many(solution.points) > 1).mean() <= model.nu


@pytest.mark.parametrize("side", [-1, 1])
def test_scores_keep_rising(side):
    model = learned(Ellipsoid(), correlated(300))
    scores = model.score_many([[side * sd, 0] for sd in (10, 20, 100, 1e6, 1e100)])
    assert (np.diff(scores) > 0).all()
    assert model.score_many([[1e308, -1e308]])[0] < np.inf


@each_model
def test_units_do_not_matter(cls):
    rows = correlated(400)
    expected = cls(window_size=100).score_learn_many(rows)
    scores = cls(window_size=100).score_learn_many(rows * [1000, 1] + [0, 1e6])
    assert scores == pytest.approx(expected, rel=1e-5)


@each_model
def test_a_constant_feature_that_moves_is_named(cls):
    model = learned(cls(), np.column_stack([correlated(500), np.zeros(500)]))
    x = {0: 0.1, 1: 0.1, 2: 1.0}
    assert 1 < model.score_one(x) < 100
    assert next(iter(model.explain_one(x))) == 2


@each_model
@pytest.mark.parametrize("value", [40_900, 1e6, 1e300])
def test_the_faulty_channel_is_named_first(cls, value):
    model = learned(cls(), streams.make("gaussian", 500, 3) * [1, 5, 100] + [20, 150, 40_000])
    shares = model.explain_one({0: 21, 1: 145, 2: value})
    assert next(iter(shares)) == 2
    assert shares[2] > 0.8
    assert sum(shares.values()) == pytest.approx(1)


def test_blame_is_what_the_score_loses_at_a_features_likeliest_value():
    rows = streams.make("gaussian", 300, 19) @ streams.make("gaussian", 19, 19, seed=1)
    model = learned(Ellipsoid(), rows[1:])
    solution = model.solution()
    precision = np.linalg.inv(solution.shape)
    losses = (precision @ (rows[0] - solution.center)) ** 2 / precision.diagonal()
    shares = model.explain_one(dict(enumerate(rows[0])))
    assert [shares[j] for j in range(19)] == pytest.approx(losses / losses.sum(), rel=1e-6)


def test_a_broken_correlation_is_caught_within_each_channels_range():
    rng = np.random.default_rng(1)
    rows, is_broken = correlated(6000), rng.random(6000) < 0.01
    # Each channel is 0.5 to 2 sd from its mean, but they are on opposite sides.
    broken = rng.uniform(0.5, 2, (6000, 2)) * [1, -1] * rng.choice([-1, 1], (6000, 1))
    rows[is_broken] = broken[is_broken]
    scores = Ellipsoid().score_learn_many(rows)
    assert roc_auc_score(is_broken[1000:], scores[1000:]) >= 0.99


def test_variance_along_a_direction():
    model = learned(Ellipsoid(nu=0, ridge=0), [[2, 1], [2, -1], [-2, 1], [-2, -1]])
    assert model.variance_along([1, 3]) == pytest.approx(8 + 9 * 2)
    assert model.variance_along({1: 1}) == pytest.approx(2)
    with pytest.raises(ValueError, match="no feature 'z'"):
        model.variance_along({"z": 1})


@each_model
@pytest.mark.parametrize(
    ("coefficients", "message"),
    [([1, 2, 3], "each of 2"), ([1, np.nan], "finite"), (["1", "2"], "numbers")],
)
def test_bad_coefficients_are_refused(cls, coefficients, message):
    with pytest.raises((TypeError, ValueError), match=message):
        learned(cls(), [[0, 1], [1, 0]]).variance_along(coefficients)


@each_model
def test_an_empty_model_answers(cls):
    model = cls()
    assert (model.score_one({"a": 1}), model.decision_one({"a": 1})) == (0, 0)
    assert model.variance_along([]) == model.solution().radius2 == 0


@pytest.mark.parametrize(
    ("cls", "name", "value"),
    [
        (Ellipsoid, "ridge", -1),
        (Ellipsoid, "nu", 1.5),
        (Ellipsoid, "C", 0),
        (Ellipsoid, "window_size", 10**12),
        (KernelEllipsoid, "ridge", 0),
        (KernelEllipsoid, "window_size", 10_001),
    ],
)
def test_bad_parameters_are_named(cls, name, value):
    with pytest.raises(ValueError, match=f"^{name} must"):
        cls(**{name: value})


def test_too_many_features_are_refused_before_anything_changes():
    model = learned(Ellipsoid(), correlated(50))
    before = onlinesvdd.dumps(model)
    with pytest.raises(ValueError, match="limit of 1,000"):
        model.learn_one(dict.fromkeys(range(1001), 1.0))
    with pytest.raises(ValueError, match="limit of 1,000"):
        model.learn_many(np.ones((3, 1001)))
    assert onlinesvdd.dumps(model) == before


def test_a_late_feature_whose_distances_underflow():
    model = Ellipsoid(nu=0, ridge=0)
    for x in ({"a": 0, "b": -1}, {"a": 0, "c": 1}, {"a": 0, "b": 1}):
        model.learn_one(x)
    assert (model.solution().alpha.sum(), model.n_recoveries) == (1, 0)


def test_a_spike_that_has_left_cannot_overflow_the_polynomial_kernel():
    model = KernelEllipsoid(kernel="poly", scale=False, max_age=10)
    model.learn_many([[0, 2, 0.6], [1, 2, 1e300], [2, 1e9, 1]], w=[1e-9, 2, 1e-9], t=[0, 1, 30])
    assert model.solution().alpha.tolist() == [1]
    assert model.n_recoveries == 0


def test_a_distance_is_refused_as_a_kernel():
    model = learned(KernelEllipsoid(kernel=cdist, scale=False), [[0, 0]])
    with pytest.raises(ValueError, match="not positive semidefinite"):
        model.learn_one({0: 1, 1: 1})
    assert model.n_points == 1


@each_model
def test_a_monitor_keeps_its_alarm_rate(cls):
    readings = Monitor(cls()).update_many(streams.make("gaussian", 20_000, 8))
    assert 0.005 < readings["alarm"].mean() < 0.02


@each_model
def test_a_monitor_reports_a_lasting_fault_once(cls):
    rows = streams.make("gaussian", 3000, 8)
    rows[2000:2300, 3] += 8
    monitor = Monitor(cls())
    readings = monitor.update_many(rows)
    (incident,) = monitor.incidents
    assert (incident.ended_by, next(iter(incident.causes))) == ("recovered", 3)
    assert readings["alarm"][2000:2300].all()


def test_a_monitor_reports_a_broken_correlation():
    rows = correlated(3000)
    rows[2000:2200, 1] *= -1
    monitor = Monitor(Ellipsoid())
    assert monitor.update_many(rows)["alarm"][2000:2200].mean() > 0.7
    assert 1990 <= monitor.incidents[0].start < 2050
