import numpy as np
import pytest
from river import compose
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

from bench import streams
from onlinesvdd import SVDDClusterer, dumps, loads
from tests.subjects.family import check_clusterer

SHAPES = {
    "rings": lambda n: datasets.make_circles(n, noise=0.05, factor=0.5, random_state=7),
    "moons": lambda n: datasets.make_moons(n, noise=0.05, random_state=7),
    "blobs": lambda n: datasets.make_blobs(n, 6, centers=4, random_state=7),
}


def blobs(centers, n_rows, seed):
    noise = streams.make("gaussian", n_rows, 2, seed)
    return np.array(centers)[np.arange(n_rows) % len(centers)] + noise


@pytest.mark.parametrize("shape", SHAPES)
def test_it_finds_any_shape_and_keeps_its_labels(shape):
    (rows, truth), model = SHAPES[shape](3400), SVDDClusterer()
    model.learn_many(rows[:1000])
    first = model.predict_many(rows[3000:])
    assert adjusted_rand_score(truth[3000:], first) >= 0.95
    for start in range(1000, 3000, 100):
        model.learn_many(rows[start : start + 100])
        assert (model.predict_many(rows[3000:]) == first).mean() > 0.98
    assert model.n_clusters == len(set(truth))


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_do_not_matter(unit):
    (rows, truth), model = SHAPES["moons"](1000), SVDDClusterer(scale=False)
    model.learn_many(rows * unit)
    assert adjusted_rand_score(truth, model.solution().labels) >= 0.95


def test_labels_follow_clusters_that_drift_arrive_and_vanish():
    model = SVDDClusterer(300)

    def labels_after(centers, seed):
        nonlocal model
        model.learn_many(blobs(centers, 300, seed))  # a whole new window, with no question between
        model = loads(dumps(model))
        return model.predict_many(centers).tolist()

    left, right = labels_after([[0, 0], [12, 0]], 0)
    for step in range(1, 8):
        assert labels_after([[12, step], [0, step]], step) == [right, left]
    assert labels_after([[0, 7], [12, 7], [0, 30]], 8) == [left, right, 2]
    assert labels_after([[12, 7], [0, 30]], 9) == [right, 2]
    assert labels_after([[12, 7], [0, 30], [30, 30]], 10) == [right, 2, 3]


def test_it_runs_row_by_row_in_a_pipeline_as_features_come_and_go():
    model, seen = compose.Discard("id") | SVDDClusterer(200), [set(), set()]
    assert model.predict_one({"x0": 0}) == 0
    for i, x in enumerate(streams.as_dicts(blobs([[0, 0], [15, 15]], 900, 0))):
        x |= {"id": str(i), ("once", i): 1.0} | ({"late": 3.0} if i > 500 else {})
        model.learn_one(x)
        if i > 200:
            seen[i % 2].add(model.predict_one(x))
    assert len(seen[0]) == len(seen[1]) == 1
    assert seen[0] != seen[1]


def test_one_row_repeated_is_one_cluster():
    model = SVDDClusterer()
    model.learn_many(np.ones((1024, 3)))
    assert (model.n_clusters, model.predict_one({0: 5})) == (1, 0)
    with pytest.raises(ValueError, match="feature 1 is infinite"):
        model.predict_one({0: 1, 1: np.inf, 2: 1})


@pytest.mark.parametrize(("name", "value"), [("join_level", 0), ("min_share", 2), ("gamma", -1)])
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        SVDDClusterer(**{name: value})


def test_hundreds_of_ties_on_one_coarse_feature_need_no_recovery():
    model = SVDDClusterer()
    for block in np.split((30 * streams.make("drifting", 2400, 1)).round() ** 2, 60):
        model.learn_many(block)
        check_clusterer(model)
    assert model.n_recoveries == 0
