"""What scores and explanations mean."""

import numpy as np
import pytest
from river import anomaly, datasets, evaluate, metrics, preprocessing
from sklearn.metrics import roc_auc_score

from bench import streams
from onlinesvdd import SVDD
from tests.subjects.svdd import cauchy_kernel


def trained(rows, **parameters):
    model = SVDD(**parameters)
    model.learn_many(rows)
    return model


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "linear", "poly"])
@pytest.mark.parametrize("side", [1, -1])
def test_scores_keep_rising_with_distance(kernel, side):
    model = trained(streams.make("gaussian", 500, 2), kernel=kernel)
    scores = [model.score_one({0: side * far, 1: 0}) for far in (10, 20, 100, 1e6, 1e300)]
    assert scores[0] > 1
    assert (np.diff(scores) > 0).all()
    assert np.isfinite(scores).all()


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "linear", "poly", cauchy_kernel])
@pytest.mark.parametrize("stream", ["gaussian", "quantised", "constant"])
def test_a_score_is_above_one_exactly_when_the_decision_is_positive(kernel, stream):
    rows = streams.make(stream, 100, 2)
    model = trained(rows, kernel=kernel)
    for row in np.vstack([rows, streams.make("heavy_tailed", 50, 2)]):
        x = dict(enumerate(row))
        assert model.score_one(x) >= 0
        assert (model.score_one(x) > 1) == (model.decision_one(x) > 0)


def test_the_rbf_score_is_the_ratio_of_logarithms():
    rows = streams.make("gaussian", 200, 2)
    model = trained(rows, gamma=0.4, scale=False)
    alpha, probes = model.solution().alpha, 2 * rows[:20]
    f = np.exp(-0.4 * ((probes[:, None] - rows) ** 2).sum(axis=2)) @ alpha
    rho = f[0] + model.decision_one(dict(enumerate(probes[0]))) / 2
    assert model.score_many(probes) == pytest.approx(np.log(f) / np.log(rho), rel=1e-9)


def test_scores_are_zero_until_ready():
    model = SVDD()
    for x in streams.as_dicts(streams.make("gaussian", 40, 2)):
        assert (model.score_one(x) == 0) == (not model.ready)
        model.learn_one(x)
    assert model.ready
    assert trained([[0.0], [1.0], [2.0]], window_size=3).ready


def test_the_gap_between_two_blobs_is_outside_whatever_the_units():
    rng = np.random.default_rng(0)
    rows = rng.choice([0.2, 0.8], size=(1500, 1)) + 0.02 * rng.normal(size=(1500, 2))
    probes = np.vstack([[0.5, 0.5], rows[:20]])
    scores = trained(rows).score_many(probes)
    assert scores[0] > 1
    for factor, shift in (([1000, 1], 0), (1, [1e6, 0])):
        moved = trained(rows * factor + shift).score_many(probes * factor + shift)
        assert moved == pytest.approx(scores, rel=1e-6)


def test_a_constant_column_that_moves_is_named():
    rows = streams.make("gaussian", 2000, 4) * [1, 1, 0, 1]
    model, x = trained(rows), {0: 0, 1: 0, 2: 1, 3: 0}
    assert model.score_one(x | {2: 0}) < 1 < model.score_one(x) < 1000
    assert next(iter(model.explain_one(x))) == 2


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "linear", "poly", cauchy_kernel])
def test_a_far_channel_is_named_first(kernel):
    rows = streams.make("gaussian", 300, 3) * [1, 5, 500] + [20, 150, 40_000]
    shares = trained(rows, kernel=kernel).explain_one({0: 20, 1: 150, 2: 1e6})
    assert next(iter(shares)) == 2
    assert sum(shares.values()) == pytest.approx(1)
    assert list(shares.values()) == sorted(shares.values(), reverse=True)
    assert min(shares.values()) >= 0


def test_a_spike_does_not_blind_its_channel():
    rows = streams.make("gaussian", 1000, 2)
    rows[600, 0] = 1e300
    assert trained(rows).score_one({0: 8, 1: 0}) > 2


def test_quantile_filter_flags_the_asked_share():
    model, flags = anomaly.QuantileFilter(SVDD(), q=0.99), []
    for x in streams.as_dicts(streams.make("gaussian", 10_000, 4)):
        flags.append(model.classify(model.score_one(x)))
        model.learn_one(x)
    assert model.anomaly_detector.ready
    assert 0.005 < np.mean(flags) < 0.02


def test_in_a_pipeline_under_progressive_validation():
    model = anomaly.QuantileFilter(preprocessing.StandardScaler() | SVDD(), 0.9, False)
    metric = evaluate.progressive_val_score(datasets.Shuttle().take(4000), model, metrics.ROCAUC())
    twin, labels, flags = model.clone(), [], []
    for x, y in datasets.Shuttle().take(4000):
        labels.append(y)
        flags.append(twin.classify(twin.score_one(x)))
        twin.learn_one(x)
    assert metric.get() == pytest.approx(roc_auc_score(labels, flags))
    assert metric.get() > 0.5


def test_a_pipeline_passes_weights_and_times():
    model = preprocessing.StandardScaler() | SVDD(max_age=10)
    for t in range(30):
        model.learn_one({"a": t % 3}, w=2.0, t=t)
    assert model[-1].solution().weights.tolist() == [2.0] * 11


def test_shuttle_with_defaults():
    rows, labels = zip(*datasets.Shuttle(), strict=True)
    scores = SVDD().score_learn_many(np.array([list(x.values()) for x in rows]))
    assert roc_auc_score(labels, scores) >= 0.97
