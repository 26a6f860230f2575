"""What is particular to `OneClassSVM`, `DensitySVDD` and `TwoClassSVDD`."""

import numpy as np
import pandas as pd
import pytest
from river import anomaly, compose, datasets, evaluate, metrics
from sklearn.metrics import average_precision_score

from bench import streams
from onlinesvdd import SVDD, DensitySVDD, Monitor, OneClassSVM, TwoClassSVDD, dumps, loads
from tests.reference_family import assert_optimal_two_class_ball

LABELS = np.arange(300) % 11 == 5
ROWS = streams.make("gaussian", 300, 3) + 4 + 2 * LABELS[:, None]
DICTS = [dict(enumerate(row)) for row in ROWS.tolist()]
DETECTORS = [
    SVDD(100, loss="l2"),
    OneClassSVM(100),
    OneClassSVM(100, kernel="linear"),
    OneClassSVM(100, kernel="poly"),
    DensitySVDD(100),
    DensitySVDD(100, kernel="poly"),
    TwoClassSVDD(100),
    TwoClassSVDD(100, margin="learn"),
    TwoClassSVDD(100, margin=1.5, anomaly_cost=3),  # rho is below 0
    TwoClassSVDD(100, margin=0.2, kernel="linear"),
]
each_detector = pytest.mark.parametrize("template", DETECTORS, ids=lambda m: type(m).__name__)


def labels_for(model, labels):
    return (labels,) if isinstance(model, TwoClassSVDD) else ()


@each_detector
def test_a_score_is_above_one_exactly_outside(template):
    model, probes = template.clone(), 4 + 3 * streams.make("heavy_tailed", 2000, 3)
    model.learn_many(ROWS, *labels_for(model, LABELS))
    scores, decisions = model.score_many(probes), model.decision_many(probes)
    assert np.isfinite(scores).all()
    assert (scores >= 0).all()
    assert ((scores > 1) == (decisions > 0)).all()
    assert 0 < (decisions > 0).mean() < 1
    assert sum(model.explain_one({0: -40, 1: 4, 2: 4}).values()) == pytest.approx(1)


@each_detector
def test_blocks_score_as_the_loop_does(template):
    one, many, expected = template.clone(), template.clone(), []
    for x, label in zip(DICTS, LABELS, strict=True):
        expected.append(one.score_one(x))
        one.learn_one(x, *labels_for(one, label))
    assert many.score_learn_many(ROWS, *labels_for(many, LABELS)) == pytest.approx(expected)


@pytest.mark.parametrize("detector", [DensitySVDD(), TwoClassSVDD(margin="learn"), OneClassSVM()])
def test_a_monitor_can_drive_each(detector):
    rows = streams.make("gaussian", 1500, 3)
    rows[1200:1300, 1] += 8
    monitor = Monitor(detector)
    assert monitor.update_many(rows)["alarm"][1200:1300].all()
    assert next(iter(monitor.incidents[-1].causes)) == 1


def test_a_half_space_is_not_ready_around_the_origin():
    model = OneClassSVM(100, kernel="linear")
    model.learn_many(streams.make("gaussian", 100, 2))
    assert not model.ready
    assert model.score_one({0: 9, 1: 9}) == 0
    model.learn_many(streams.make("gaussian", 100, 2) + 5)
    assert model.ready
    assert not model.solution().offset.any()
    assert model.score_one({0: 0, 1: 0}) > 1 > model.score_one({0: 9, 1: 9})


def test_densities_are_ranks_of_the_distance_to_neighbours_on_arrival():
    model, reaches, expected = DensitySVDD(50, neighbors=3, strength=2, scale=False), [], []
    model.learn_many(ROWS)
    for i, row in enumerate(ROWS):
        distances = np.sort(np.linalg.norm(ROWS[max(i - 50, 0) : i] - row, axis=1))
        reach = distances[2] if i >= 3 else np.inf
        expected.append(1 + 2 * np.mean(np.array(reaches[-50:]) >= reach) if i else 1)
        reaches.append(reach)
    assert model.solution().densities == pytest.approx(expected[-50:])


def test_equal_densities_give_the_plain_centre():
    model, plain = DensitySVDD(99, strength=0), SVDD(99)
    model.learn_many(ROWS)
    plain.learn_many(ROWS)
    assert model.decision_many(ROWS) == pytest.approx(plain.decision_many(ROWS), abs=1e-8)


@pytest.mark.parametrize("margin", [0.0, 0.1, "learn"])
def test_with_no_anomaly_left_it_is_svdd(margin):
    textbook = {"window_size": 99, "gamma": 0.3, "scale": False}
    model, plain = TwoClassSVDD(margin=margin, **textbook), SVDD(**textbook)
    model.learn_many(ROWS[:200], LABELS[:200])
    model.learn_many(ROWS[200:])
    plain.learn_many(ROWS)
    assert model.score_many(ROWS) == pytest.approx(plain.score_many(ROWS), rel=1e-7)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: compose.Discard("unused") | model,
        lambda model: anomaly.QuantileFilter(model, 0.9, protect_anomaly_detector=False),
        lambda model: anomaly.ThresholdFilter(model, 1e9),
        lambda model: anomaly.ThresholdFilter(compose.Discard("unused") | model, 1, False),
    ],
)
def test_labels_reach_it_through_river(wrap):
    direct, validated = TwoClassSVDD(), TwoClassSVDD()
    pairs, wrapped = list(zip(DICTS, LABELS.tolist(), strict=True)), wrap(direct)
    for x, y in pairs:
        wrapped.learn_one(x, y)
    evaluate.progressive_val_score(pairs, wrap(validated), metrics.ROCAUC())
    assert (direct.solution().labels == LABELS).all()
    assert (validated.solution().labels == LABELS).all()


def test_a_late_label_gives_what_a_prompt_one_would():
    late, prompt = (TwoClassSVDD(gamma=0.3, scale=False, margin=0.1) for _ in range(2))
    prompt.learn_many(ROWS, LABELS)
    late.learn_many(ROWS)
    for i in np.flatnonzero(LABELS):
        late.forget_one(DICTS[i])
        late.learn_one(DICTS[i], y=True)
    assert late.score_many(ROWS) == pytest.approx(prompt.score_many(ROWS), rel=1e-7)


@pytest.mark.parametrize("max_age", [None, 35])
def test_the_newest_anomalies_outlive_the_window(max_age):
    model = TwoClassSVDD(50, keep_anomalies=3, max_age=max_age)
    model.learn_many(ROWS[:100], LABELS[:100], t=range(100))
    model = loads(dumps(model))
    model.learn_many(ROWS[100:], t=range(100, 300))
    solution = model.solution()
    assert (solution.points[solution.labels] == ROWS[:100][LABELS[:100]][-3:]).all()
    assert model.n_points == (50 if max_age is None else 39)


@pytest.mark.parametrize("jump", [1000, -1000])
def test_kept_anomalies_do_not_end_a_new_warm_up(jump):
    model = TwoClassSVDD(keep_anomalies=40, max_age=500)
    model.learn_many(ROWS, np.arange(300) % 2, t=range(300))
    model.learn_many(ROWS[:5], t=range(jump, jump + 5))
    assert (model.n_points, model.ready) == (45, False)
    model.learn_many(ROWS[:30], t=range(jump + 5, jump + 35))
    assert (model.n_points, model.ready) == (75, True)


def test_anomalies_move_neither_the_scale_nor_the_precision():
    rows = np.column_stack([ROWS, LABELS])  # a channel that moves only in a fault
    model, plain = TwoClassSVDD(kernel="linear", scale=False), SVDD(kernel="linear", scale=False)
    model.learn_many(rows * [1, 1, 1, 1e9], LABELS)
    plain.learn_many(rows[~LABELS])
    assert model.solution().center == pytest.approx(plain.solution().center, abs=1e-8)
    scaled = TwoClassSVDD(kernel="linear")
    scaled.learn_many(rows, LABELS)
    assert_optimal_two_class_ball(scaled)
    assert scaled.solution().scale[3] < 1e-9


def test_a_few_labels_raise_average_precision_on_shuttle():
    stream = list(datasets.Shuttle().take(20_000))
    rows, truth = pd.DataFrame([x for x, _ in stream]), np.array([y for _, y in stream])
    few = truth * (np.random.default_rng(0).random(len(truth)) < 0.02)
    model = TwoClassSVDD(margin="learn", anomaly_cost=10, keep_anomalies=100)
    plain = average_precision_score(truth, SVDD().score_learn_many(rows))
    assert average_precision_score(truth, model.score_learn_many(rows, few)) > plain + 0.03


@pytest.mark.parametrize("label", [-1, 2, 0.5, "yes", "0", [1]])
def test_a_bad_label_is_refused_and_changes_nothing(label):
    model = TwoClassSVDD()
    model.learn_many(ROWS[:40], pd.Series([1, None, 0, np.nan] * 10))
    before = dumps(model)
    with pytest.raises(ValueError, match="label"):
        model.learn_one(DICTS[0], label)
    with pytest.raises(ValueError, match="label"):
        model.learn_many(ROWS[:2], [0, label])
    with pytest.raises(ValueError, match="1 values for 2 rows"):
        model.learn_many(ROWS[:2], [0])
    assert dumps(model) == before
    assert model.solution().labels.sum() == 10


@pytest.mark.parametrize("density", [0, -1, np.nan, np.inf, "1"])
def test_a_bad_density_is_refused(density):
    model = DensitySVDD()
    with pytest.raises((ValueError, TypeError), match="density"):
        model.learn_one(DICTS[0], density=density)
    with pytest.raises((ValueError, TypeError), match="density"):
        model.learn_many(ROWS[:2], density=[1, density])
    assert model.n_points == 0


@pytest.mark.parametrize(
    ("cls", "name", "value"),
    [
        (OneClassSVM, "nu", 2),
        (OneClassSVM, "kernel", "sigmoid"),
        (DensitySVDD, "neighbors", 0),
        (DensitySVDD, "strength", -1),
        (TwoClassSVDD, "anomaly_cost", 0),
        (TwoClassSVDD, "margin", -0.1),
        (TwoClassSVDD, "margin", "auto"),
        (TwoClassSVDD, "margin_weight", 1.5),
        (TwoClassSVDD, "keep_anomalies", 1000),
    ],
)
def test_a_bad_parameter_is_named(cls, name, value):
    with pytest.raises(ValueError, match=name):
        cls(**{name: value})


def test_a_far_anomaly_that_leaves_takes_its_rounding_with_it():
    model = TwoClassSVDD(
        window_size=5, kernel="linear", margin="learn", margin_weight=0.9, scale=False
    )
    for value, label, w in ((0, False, 1), (1, False, 1e9), (1e9, True, 1e-9), (0, False, 1)):
        model.learn_one({"a": value}, label, w=w)
    model.forget_one({"a": 1e9})
    assert_optimal_two_class_ball(model)
