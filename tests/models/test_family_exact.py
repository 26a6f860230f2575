"""Each variant of the ball against its own primal, scikit-learn, and cases worked by hand."""

import numpy as np
import pytest
from sklearn import svm

from bench import refits, streams
from onlinesvdd import SVDD, DensitySVDD, OneClassSVM, SVMClassifier, TwoClassSVDD
from tests import reference
from tests import reference_family as family

KERNELS = ["rbf", "laplacian", "linear", "poly"]
WINDOW = 27  # nu times this is not whole, so the threshold is unique
PROBES = streams.make("gaussian", 6, 2, seed=1) * 1.5 + 3
each_kernel = pytest.mark.parametrize("kernel", KERNELS)


def slides(model, labelled=False, weighted=True):
    """Yield the solution, the Gram matrix of the window and the probes, and their decisions."""
    rng = np.random.default_rng(0)
    labels = rng.random(110) < 0.3
    rows = streams.make("drifting", 110, 2) + 3 + 1.6 * labelled * labels[:, None]
    for i, (row, label) in enumerate(zip(rows, labels, strict=True)):
        weight = rng.uniform(0.5, 2) if weighted else 1.0
        model.learn_one(dict(enumerate(row)), *[label][:labelled], w=weight)
        if i % 20 == 9:
            solution = model.solution()
            points = np.vstack([solution.points, PROBES])
            seen = reference.seen_by_kernel(model, solution, points)
            decisions = np.array([model.decision_one(dict(enumerate(x))) for x in points])
            yield solution, reference.gram(model, solution.gamma, seen, seen), decisions


def assert_near(ours, theirs, precision=2e-5):
    assert np.abs(ours - theirs).max() <= precision * np.abs(theirs).max()


@each_kernel
def test_squared_slack_matches_its_primal(kernel):
    model = SVDD(WINDOW, kernel=kernel, loss="l2", C=0.7)
    for solution, K, decisions in slides(model):
        assert_near(decisions, family.primal_squared_slack(K, 0.7 * solution.weights))


@each_kernel
def test_the_one_class_svm_matches_its_primal(kernel):
    model = OneClassSVM(WINDOW, kernel=kernel)
    for solution, K, decisions in slides(model):
        caps = reference.ball_caps(model, solution.weights)
        assert_near(decisions, family.primal_half_space(K, caps))


@each_kernel
def test_the_one_class_svm_matches_scikit_learn(kernel):
    model = OneClassSVM(WINDOW, nu=0.23, kernel=kernel)
    for solution, K, decisions in slides(model, weighted=False):
        n = len(solution.points)
        peer = svm.OneClassSVM(kernel="precomputed", nu=0.23, tol=1e-12).fit(K[:n, :n])
        assert_near(decisions, -peer.decision_function(K[:, :n]) / (0.23 * n))


@each_kernel
def test_the_density_ball_matches_its_primal(kernel):
    model = DensitySVDD(WINDOW, kernel=kernel, strength=2.0)
    for solution, K, decisions in slides(model):
        caps = reference.ball_caps(model, solution.weights)
        distances, radius2 = family.primal_density_ball(K, caps, solution.densities)
        assert_near(decisions + solution.threshold, distances, 1e-4)  # a cone program is coarser
        assert solution.radius2 == pytest.approx(radius2, rel=1e-4)


@each_kernel
@pytest.mark.parametrize("margin", [0.0, 0.05, "learn"])
def test_the_two_class_ball_matches_its_primal(kernel, margin):
    model = TwoClassSVDD(WINDOW, kernel=kernel, anomaly_cost=1.3, margin=margin, margin_weight=0.6)
    margins = []
    for solution, K, decisions in slides(model, labelled=True):
        lower, upper = family.two_class_box(model, solution)
        learns = margin == "learn"
        price = family.margin_price(model, lower, upper) if learns else -0.5
        expected, gap = family.primal_two_class_ball(
            K, lower, upper, None if learns else margin, price
        )
        assert_near(decisions, expected)
        assert solution.margin == pytest.approx(gap, abs=2e-5 * np.abs(expected).max())
        margins.append(solution.margin)
    assert (max(margins) > 0.01) == (margin != 0)


@each_kernel
def test_the_svm_matches_its_primal_and_scikit_learn(kernel):
    model = SVMClassifier(WINDOW, C=2.0, kernel=kernel)
    for solution, K, decisions in slides(model, labelled=True):
        n, labels = len(solution.points), np.array(solution.labels)
        assert_near(decisions, family.primal_svm(K, 2 * solution.weights, np.where(labels, 1, -1)))
        peer = svm.SVC(C=2.0, kernel="precomputed", tol=1e-12)
        peer.fit(K[:n, :n], labels, sample_weight=solution.weights)
        assert_near(decisions, peer.decision_function(K[:, :n]), 1e-4)  # its kernel is float32


def test_squared_slack_by_hand():
    model = SVDD(kernel="linear", loss="l2", scale=False)
    model.learn_many([[-1], [1]])
    assert model.solution().alpha == pytest.approx([0.5, 0.5])
    assert model.solution().radius2 == pytest.approx(0.75)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_small_cost_empties_the_ball_and_scores_still_rise(kernel):
    model = SVDD(40, kernel=kernel, loss="l2", C=1e-3)
    model.learn_many(streams.make("gaussian", 40, 1))
    scores = model.score_many([[0], [3], [10], [100]])
    assert model.solution().radius2 < 0
    assert scores[0] > 1
    assert (np.diff(scores) > 0).all()


def test_a_negative_by_hand():
    model = TwoClassSVDD(kernel="linear", nu=0.05, scale=False)
    model.learn_many([[-1, 0], [1, 0], [0, 0.5]], [0, 0, 1])
    solution = model.solution()
    assert solution.alpha == pytest.approx([1.25, 1.25, -1.5])
    assert solution.center == pytest.approx([0, -0.75])
    assert solution.radius2 == pytest.approx(25 / 16)


def test_density_by_hand():
    model = DensitySVDD(kernel="linear", nu=0, scale=False)
    model.learn_one({"x": -1}, density=1)
    model.learn_one({"x": 1}, density=4)
    assert model.solution().center == pytest.approx([1 / 3])
    assert model.solution().radius2 == pytest.approx(16 / 9)


def test_the_svm_by_hand():
    model = SVMClassifier(kernel="linear", scale=False)
    model.learn_many([[1], [-1]], [1, -1])
    assert model.solution().alpha == pytest.approx([0.5, -0.5])
    assert model.decision_one({0: 0}) == pytest.approx(0)


def test_the_rbf_one_class_svm_by_hand():
    model = OneClassSVM(nu=0.5, gamma=np.log(2), scale=False)
    model.learn_many([[0], [1]])
    assert (model.solution().rho, model.solution().radius2) == pytest.approx((0.75, 0.25))


def test_a_half_space_under_a_constant_diagonal_is_the_ball():
    def rbf(A, B):  # as a callable it takes the half-space's own QP, with no linear term
        return np.exp(-0.4 * ((A[:, None] - B) ** 2).sum(axis=2))

    rows = streams.make("drifting", 150, 2)
    ball = SVDD(63, gamma=0.4, scale=False)
    ball.learn_many(rows)
    for model in (
        OneClassSVM(63, kernel=rbf, scale=False),
        OneClassSVM(63, gamma=0.4, scale=False),
    ):
        model.learn_many(rows)
        assert_near(2 * model.decision_many(rows), ball.decision_many(rows), 1e-8)


def test_f_over_rho_approaches_the_density_cut_at_a_level():
    fresh, errors = streams.make("gaussian", 10_000, 2, seed=1), []
    limit = np.minimum(1, np.exp(-(fresh**2).sum(axis=1) / 2) / 0.18668)
    for count, gamma in ((250, 1), (1000, 2), (4000, 4)):
        model = OneClassSVM(count, nu=0.5, gamma=gamma, scale=False)
        model.learn_many(streams.make("gaussian", count, 2))
        errors.append(np.abs(1 - model.decision_many(fresh) / model.solution().rho - limit).mean())
    assert errors[2] < errors[1] < min(errors[0], 0.05)


def test_a_wide_kernel_accepts_the_disc_of_mass_one_minus_nu():
    fresh = streams.make("gaussian", 10_000, 2, seed=1)
    model = SVDD(nu=0.1, gamma=0.125, scale=False)
    model.learn_many(streams.make("gaussian", 1500, 2))
    outside = model.score_many(fresh) > 1
    assert abs(outside.mean() - 0.1) < 0.03
    assert (outside != ((fresh**2).sum(axis=1) > -2 * np.log(0.1))).mean() < 0.03


def test_the_benchmarks_refits_solve_the_same_problems():
    labels = np.arange(203) % 9 == 0
    rows = streams.make("gaussian", 203, 4) + 2 * labels[:, None]
    K, textbook = refits.rbf(rows, 0.25), {"gamma": 0.25, "scale": False}

    def solved(model, *labels):
        model.learn_many(rows, *labels)
        return model.solution()

    densities = solved(DensitySVDD(**textbook))
    for solution, theirs in (
        (solved(SVDD(loss="l2", **textbook)), refits.squared_slack(rows, 0.25, 1.0)),
        (densities, refits.density(rows, densities.densities, 0.25, 0.2)),
        (
            solved(TwoClassSVDD(margin=0.2, **textbook), labels),
            refits.two_class(rows, labels, 0.25, 0.2, 0.2),
        ),
    ):
        assert_near(K @ solution.alpha, K @ theirs, 0.01)
    learned = solved(TwoClassSVDD(margin="learn", margin_weight=0.5, **textbook), labels).margin
    assert learned == pytest.approx(refits.learned_margin(rows, labels, 0.25, 0.2, 0.5), rel=0.02)
