import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import datasets, ensemble, evaluate, metrics, multiclass

from bench import streams
from onlinesvdd import SVDD, SVDDClassifier, SVMClassifier, dumps, loads
from tests.reference_family import assert_optimal_svm

each_classifier = pytest.mark.parametrize("cls", [SVMClassifier, SVDDClassifier])


def blobs(n_rows, n_classes, d=3, seed=0):
    labels = np.random.default_rng(seed).integers(n_classes, size=n_rows)
    centers = 10 * streams.make("gaussian", n_classes, d, seed=99)
    return centers[labels] + streams.make("gaussian", n_rows, d, seed), labels


def predictions(model, rows):
    return [model.predict_one(dict(enumerate(row))) for row in rows]


@each_classifier
@pytest.mark.parametrize("names", [("b", "a"), (-1, 1), (True, False), (("a", 1), 2.5)])
def test_any_labels_come_back_and_survive_saving(cls, names):
    (rows, labels), model = blobs(80, 2), cls()
    assert model.predict_one({0: 1}) is None
    model.learn_many(rows, [names[label] for label in labels])
    assert predictions(loads(dumps(model)), rows) == [names[label] for label in labels]
    shares = model.predict_proba_one(dict(enumerate(rows[0])))
    assert max(shares, key=shares.get) == names[labels[0]]


@each_classifier
@pytest.mark.parametrize("label", ["only", False, True])
def test_one_class_so_far_is_predicted(cls, label):
    model = cls()
    model.learn_one({"x": 1}, label)
    assert model.predict_one({"x": 7}) == label
    assert model.predict_proba_one({"x": 7})[label] == 1


@each_classifier
@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        ({0: 1}, None, "label"),
        ({0: 1}, np.nan, "label"),
        ({0: 1}, [1], "label"),
        ({0: 1}, ([1],), "label"),
        ({0: np.inf}, "new", "feature 0"),
        ({0: "one"}, "a", "feature 0"),
    ],
)
def test_bad_input_changes_nothing(cls, x, y, cause):
    model = cls()
    model.learn_one({0: 0}, "a")
    before = dumps(model)
    with pytest.raises((ValueError, TypeError), match=cause):
        model.learn_one(x, y)
    with pytest.raises((ValueError, TypeError), match=cause):
        model.learn_many([[2], [x[0]]], ["a", y])
    with pytest.raises(ValueError, match="feature 0 is infinite"):
        model.predict_one({0: np.inf})
    with pytest.raises(ValueError, match="none of the model's features"):
        model.learn_many(pd.DataFrame({"other": [1]}), ["a"])
    assert dumps(model) == before


@pytest.mark.parametrize(
    ("cls", "name", "value"),
    [(SVMClassifier, "C", 0), (SVDDClassifier, "nu", 2), (SVDDClassifier, "unknown_above", 0)],
)
def test_a_bad_parameter_is_named(cls, name, value):
    with pytest.raises(ValueError, match=name):
        cls(**{name: value})


def test_a_third_label_is_refused_but_rivers_wrapper_takes_it():
    (rows, labels), model = blobs(90, 3), SVMClassifier()
    with pytest.raises(ValueError, match="third label"):
        model.learn_many(rows, labels)
    wrapped = multiclass.OneVsRestClassifier(model)
    for row, label in zip(rows, labels.tolist(), strict=True):
        wrapped.learn_one(dict(enumerate(row)), label)
    assert predictions(wrapped, rows) == labels.tolist()


@each_classifier
def test_rivers_ensembles_and_metrics_take_it(cls):
    bagged = ensemble.BaggingClassifier(cls(), n_models=3, seed=0)
    scores = metrics.base.Metrics([metrics.ROCAUC(), metrics.LogLoss()])
    evaluate.progressive_val_score(datasets.Phishing().take(500), bagged, scores)
    assert scores[0].get() > 0.9
    assert scores[1].get() < np.log(2)  # a coin


def test_each_class_has_the_ball_of_its_own_points():
    (rows, labels), options = blobs(400, 3), {"window_size": 70, "nu": 0.11, "gamma": 0.2}
    model = SVDDClassifier(scale=False, **options)
    model.learn_many(rows, labels)
    model.forget_one(dict(enumerate(rows[-1])), labels[-1])
    for label in range(3):
        ball = SVDD(scale=False, **options)
        ball.learn_many(rows[labels == label])
        if label == labels[-1]:
            ball.forget_one(dict(enumerate(rows[-1])))
        ours = [model.scores_one(dict(enumerate(row)))[label] for row in rows[:20]]
        assert ours == pytest.approx(ball.score_many(rows[:20]))


def test_learning_leaves_the_other_balls_alone():
    (rows, labels), model, probe = blobs(300, 2), SVDDClassifier(), {0: 1, 1: 2, 2: 3}
    model.learn_many(rows, labels)
    before = model.scores_one(probe)
    model.learn_many(rows * 5, [1] * 300)
    assert model.scores_one(probe)[0] == before[0]
    assert model.scores_one(probe)[1] != before[1]


@pytest.mark.parametrize("examples", [1, 5])
def test_hundreds_of_classes_are_learned_from_a_few_examples_each(examples):
    centers, model = 10 * streams.make("gaussian", 300, 8), SVDDClassifier()
    for seed in range(examples):
        model.learn_many(centers + streams.make("gaussian", 300, 8, seed + 1), range(300))
    fresh = centers + streams.make("gaussian", 300, 8, seed=9)
    assert np.mean(np.array(predictions(model, fresh)) == np.arange(300)) > 0.97


def test_rows_of_no_known_class_are_rejected_until_it_is_learned():
    (rows, labels), model = blobs(3000, 3, d=2), SVDDClassifier(unknown="?")
    model.learn_many(rows[:2000][labels[:2000] < 2], labels[:2000][labels[:2000] < 2])
    expected = ["?" if label == 2 else label for label in labels[2000:].tolist()]
    assert (
        np.mean(np.array(predictions(model, rows[2000:]), object) == np.array(expected, object))
        > 0.98
    )
    stranger = dict(enumerate(rows[labels == 2][0]))
    assert model.predict_proba_one(stranger)["?"] > 0.9
    model.learn_many(rows[labels == 2], labels[labels == 2])
    assert model.predict_one(stranger) == 2
    with pytest.raises(ValueError, match="stands for unknown"):
        model.learn_one(stranger, "?")


def test_classes_may_have_different_features():
    model = SVDDClassifier(missing="zero")
    for count in range(1, 6):
        model.learn_one({"ball": count, "goal": 1}, "sport")
        model.learn_one({"vote": count}, "politics")
    assert model.predict_one({"vote": 2, "unseen": 1}) == "politics"
    assert model.predict_one({"goal": 1, "ball": 3}) == "sport"


def test_with_a_given_gamma_unknown_is_exactly_outside_every_ball():
    (rows, labels), model = blobs(600, 3), SVDDClassifier(gamma=0.3, unknown="?")
    model.learn_many(rows[:300], labels[:300])
    outside = [min(model.scores_one(dict(enumerate(row))).values()) > 1 for row in rows[300:]]
    assert [label == "?" for label in predictions(model, rows[300:])] == outside
    assert 0 < sum(outside) < 150


def test_the_svm_survives_a_window_that_collapses_to_one_point_with_both_labels():
    rows = np.vstack([streams.make("offset", 1000, 8), streams.make("gaussian", 300, 8)])
    model = SVMClassifier()
    model.learn_many(rows, np.arange(1300) % 10 == 0)
    assert_optimal_svm(model)
    assert model.n_recoveries == 0


def test_a_kernel_that_fails_in_mid_block_changes_no_ball():
    def kernel(A, B):
        return np.where(np.abs(B).max() > 100, np.nan, A @ B.T)

    rows = np.random.default_rng(0).normal(size=(60, 2))
    rows[-1] = 1000
    model = SVDDClassifier(kernel=kernel, scale=False)
    model.learn_many(rows[:30], np.arange(30) % 2)
    before = dumps(model), model.scores_one({0: 1, 1: 1})
    with pytest.raises(ValueError, match="NaN"):
        model.learn_many(rows[30:], np.arange(30) % 3)
    assert (dumps(model), model.scores_one({0: 1, 1: 1})) == before


@pytest.mark.parametrize("scale", [True, False])
def test_a_feature_that_one_class_never_had_still_counts_against_it(scale):
    model = SVDDClassifier(missing="zero", scale=scale)
    noise, right = streams.make("gaussian", 400, 1)[:, 0].tolist(), []
    for i, value in enumerate(noise):
        x = {"noise": value, "flag": 3} if i % 2 else {"noise": value}
        right.append(model.predict_one(x) == i % 2)
        model.learn_one(x, i % 2)
    assert all(right[100:])


def test_sparse_word_counts_are_classified_as_well_as_dense_ones():
    rng = np.random.default_rng(0)
    usage = rng.gamma(0.5, size=(4, 100)) / np.arange(1, 101)
    labels = rng.integers(4, size=600).tolist()
    counts = [rng.multinomial(15, usage[y] / usage[y].sum()).tolist() for y in labels]

    def accuracy(keeps_zeros):
        model, right = SVDDClassifier(missing="zero"), []
        for row, y in zip(counts, labels, strict=True):
            x = {j: count for j, count in enumerate(row) if count or keeps_zeros}
            right.append(model.predict_one(x) == y)
            model.learn_one(x, y)
        return np.mean(right[200:])

    assert accuracy(False) > accuracy(True) - 0.03 > 0.8


def test_classes_let_go_of_each_others_keys_that_never_repeat():
    model = SVDDClassifier(window_size=20, missing="zero")
    for i in range(1500):
        model.learn_one({i: 1}, i % 3)
    assert max(len(model.solution(y).features) for y in range(3)) <= 256


@each_classifier
@pytest.mark.parametrize("column", [pd.Series, pl.Series, lambda y: pa.chunked_array([y])])
def test_labels_from_any_kind_of_column_are_plain_values(cls, column):
    model = cls()
    model.learn_many([[0], [9]], column(["a", "b"]))
    assert predictions(loads(dumps(model)), [[0], [9]]) == ["a", "b"]


@each_classifier
@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        ([[0], [9]], {"a", "b"}, "must be a sequence"),
        ([[0], [9]], pl.DataFrame({"y": ["a", "b"]}), "one dimension"),
        ([[0], [9]], pd.Series(pd.to_datetime(["2020-01-01", None])), "missing"),
        (pl.LazyFrame({"x": [0, 9]}), ["a", "b"], "collect it"),
    ],
)
def test_a_block_that_cannot_be_read_is_explained(cls, X, y, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        cls().learn_many(X, y)


def test_a_feature_just_learned_is_known_to_a_block():
    model = SVDDClassifier()
    model.learn_many(*blobs(200, 2))
    model.learn_one({"new": 1}, 0)
    model.learn_many(pd.DataFrame({"new": [2]}), [0])
    assert model.solution(0).points[-1, -1] == 2
