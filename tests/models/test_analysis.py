import numpy as np
import pytest

from bench import streams
from onlinesvdd import SVDD, DensitySVDD, FeatureSelector, error_bound, rank_features
from tests import reference


def optimum(rows, kernel):
    model = SVDD(kernel=kernel, gamma=0.1, scale=False)
    model.learn_many(rows)
    K, alpha = reference.window_gram(model, model.solution()), model.solution().alpha
    return model, alpha @ K.diagonal() - alpha @ K @ alpha


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "linear"])
def test_the_ranking_is_the_slope_of_the_refitted_optimum(kernel):
    rows = streams.make("gaussian", 80, 3) * [1, 3, 0.3]
    ranking = rank_features(optimum(rows, kernel)[0])
    assert list(ranking) == [1, 0, 2]
    for j, slope in ranking.items():
        factors = [(1 + step * np.eye(3)[j]) for step in (1e-4, -1e-4)]
        more, less = (
            optimum(rows * f ** (1 if kernel == "laplacian" else 0.5), kernel)[1] for f in factors
        )
        assert slope == pytest.approx((more - less) / 2e-4, rel=1e-4)


@pytest.mark.parametrize("loss", ["l1", "l2"])
def test_the_bound_follows_its_formula_and_holds(loss):
    rows, fresh = np.split(streams.make("gaussian", 4000, 2), 2)
    model = SVDD(2000, gamma=0.5, scale=False, loss=loss)
    assert error_bound(model, 0.3, 0.05) == 1
    model.learn_many(rows)
    slack = np.maximum(model.decision_many(rows), 0).sum()
    expected = slack / 600 + 6 / (0.3 * np.sqrt(2000)) + 3 * np.sqrt(np.log(40) / 4000)
    assert error_bound(model, 0.3, 0.05) == pytest.approx(expected)
    assert (model.decision_many(fresh) >= 0.3).mean() < expected < 1
    assert error_bound(model, 0.1, 0.05) == 1


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: rank_features(DensitySVDD()), "takes an SVDD"),
        (lambda: rank_features(SVDD(kernel="poly")), "kernels"),
        (lambda: error_bound(SVDD(), 0, 0.05), "margin"),
        (lambda: error_bound(SVDD(), 0.1, 2), "delta"),
        (lambda: error_bound(SVDD(kernel="linear"), 0.1, 0.05), "data_radius2"),
        (lambda: FeatureSelector(0), "k must"),
    ],
)
def test_a_bad_question_is_refused(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call()


def test_the_selector_follows_the_stream_into_the_next_step():
    selector, detector = FeatureSelector(2, window_size=100, scale=False), SVDD()
    pipeline = selector | detector
    assert selector.transform_one({"x0": 1}) == {"x0": 1}
    for spreads, kept in (([3, 0.1, 1, 0], ("x0", "x2")), ([0, 2, 0.1, 5], ("x3", "x1"))):
        for x in streams.as_dicts(streams.make("gaussian", 200, 4) * spreads):
            pipeline.learn_one(x)
        assert selector.selected == kept
        assert selector.transform_one(x) == {key: x[key] for key in kept}
    assert detector.n_points == 400
