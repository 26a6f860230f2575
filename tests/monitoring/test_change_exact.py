"""The running statistics of ChangeDetector, against a recomputation from the two windows."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.svm import OneClassSVM

from bench import change_streams, streams
from onlinesvdd import ChangeDetector
from onlinesvdd.monitoring._change_stream import threshold_for
from tests import reference

NU = 0.9


def stops(rows, window_size, every):
    """Yield the detector, its core, and the points that its two balls hold, as the rows pass."""
    detector, count = ChangeDetector(window_size), 0
    core = detector._core
    for start in range(0, len(rows), every):
        detector.update_many(rows[start : start + every])
        if detector.ready:
            count += 1
            yield detector, core, core.pair.points[: rows.shape[1], core.pair.slots()].T
    assert count > 0.6 * len(rows) / every


def gram(core, points):
    return np.exp(-core.kernel.gamma * cdist(points, points, "sqeuclidean"))


@pytest.mark.parametrize("name", ["spread halved", "correlation +0.9 to -0.9"])
def test_the_index_equals_that_of_two_fresh_scikit_learn_fits(name):
    rows, sizes = change_streams.with_change(name, 4, 1500, 1500, seed=0), set()
    for detector, core, points in stops(rows, 101, every=23):
        K, n = gram(core, points), len(points) // 2
        alphas, heights = np.zeros((2, 2 * n)), []
        for alpha, side in zip(alphas, (slice(n), slice(n, None)), strict=True):
            svm = OneClassSVM(kernel="precomputed", nu=NU, tol=1e-12).fit(K[side, side])
            alpha[side][svm.support_] = svm.dual_coef_[0] / (NU * n)
            heights.append(svm.offset_[0] / (NU * n))
        products = alphas @ K @ alphas.T
        lengths = np.sqrt(products.diagonal())
        index = np.arccos(products[0, 1] / lengths.prod()) / np.arccos(heights / lengths).sum()
        assert detector.angle_index == pytest.approx(index, abs=1e-6)
        sizes.add(n)
    assert len(sizes) > 1, "the short windows after the change were not checked"


@pytest.mark.parametrize("name", streams.HARD | streams.ORDINARY)
def test_both_balls_stay_optimal_and_their_products_current(name):
    for _, core, points in stops(streams.make(name, 1500, 3), 40, every=7):
        K, pair = gram(core, points), core.pair
        alphas = np.array([qp.weights[pair.slots()] for qp in (pair.older, pair.newer)])
        caps = np.repeat(np.eye(2), pair.size, axis=1)
        assert ((alphas >= 0) & (alphas <= caps)).all()
        assert alphas.sum(axis=1) == pytest.approx([NU * pair.size] * 2, rel=1e-12)
        for alpha, cap in zip(alphas, caps, strict=True):
            low, high = reference.multiplier_interval(-2 * K @ alpha, alpha, 0.0, cap)
            assert low - high < 1e-9 * alpha.sum()
        products = alphas @ K @ alphas.T / (NU * pair.size) ** 2
        found = [pair.older_norm2, pair.inner_product, pair.newer_norm2]
        assert found == pytest.approx(products[np.triu_indices(2)], abs=1e-11)


def test_the_running_sums_equal_fresh_ones():
    rows = change_streams.with_change("correlation +0.9 to -0.9", 19, 900, 900, seed=0)
    for _, core, points in stops(rows, 100, every=11):
        side = np.repeat([-1, 1], len(points) // 2)
        a, b = points[:, :, None], points[:, None]
        agreement = 2 * np.sign(a * b) * np.minimum(abs(a), abs(b))
        single = np.stack([points, abs(points)], axis=2)
        lower = (slice(None), *np.tril_indices(19, -1))
        for name, weights, power in (("difference", side, 1), ("total", 1, 1), ("squares", 1, 2)):
            found = getattr(core.contrasts, name).reshape(-1, 4)[:19, :2]
            assert found == pytest.approx((single.T**power * weights).sum(axis=2).T, abs=1e-9)
            found = getattr(core.agreements, name)[lower[1:]]
            expected = (agreement[lower].T ** power * weights).sum(axis=1)
            assert found == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("name", ["AR(1) at 0.9", "random walk", "AR(1) at 0.98 under noise"])
def test_the_balls_see_white_innovations(name):
    rows = change_streams.QUIET[name](np.random.default_rng(0), 8000, 2)
    seen = np.vstack([points for *_, points in stops(rows, 100, every=200)])
    for lag in (1, 2, 10):
        assert abs(np.mean(seen[lag:] * seen[:-lag])) < 0.05
        assert np.corrcoef(rows[lag:, 0], rows[:-lag, 0])[0, 1] > 0.25
    assert seen.std() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("window_size", [20, 100, 300])
def test_the_threshold_is_crossed_once_in_a_run_length_by_a_gaussian_moving_sum(window_size):
    sums = np.random.default_rng(0).normal(size=2_000_000).cumsum()
    w = window_size
    z = (sums[2 * w :] - 2 * sums[w:-w] + sums[: -2 * w]) / np.sqrt(2 * w)
    above = np.flatnonzero(abs(z) > stats.norm.isf(np.exp(-threshold_for(10_000, w)) / 2))
    alarms = (np.diff(above) > w).sum()
    assert 100 < alarms < 300  # 200 are asked for
