"""Where a detected change lies in the two windows, and which features made it."""

import numpy as np

from onlinesvdd._core.ball_pair import LEAST_SPREAD
from onlinesvdd._core.change import ChangeTest
from onlinesvdd._core.contrasts import KINDS, LEAST_VARIANCE, LEVEL, LINK, SPREAD

CHANCE = 4.0  # a squared normal deviate up to this is no evidence
MOST_POINTS_BLAMED = 100  # on each side


def diagnose(test: ChangeTest) -> tuple[int, np.ndarray]:
    """Return how many of the two windows' points precede the change, and each feature's share."""
    contrasts, joint = _contrast_profiles(test), _joint_profile(test)
    excess = np.maximum(contrasts - CHANCE, 0).reshape(len(joint), -1).sum(axis=1)
    split = int(np.argmax(excess + joint)) + 1
    amounts = _blame(test, contrasts[split - 1], split)
    if not amounts.sum() > 0:
        amounts = np.ones(len(amounts))
    return split, amounts / amounts.sum()


def _contrast_profiles(test: ChangeTest) -> np.ndarray:
    """Return the squared deviate for each split, feature and kind of contrast."""
    n, width = 2 * test.size, KINDS * test.window.n_features
    values = test.contrasts.values[test.pair.slots(), :width]
    values -= values.mean(axis=0)
    before = np.arange(1, n)[:, None]
    explained = values.cumsum(axis=0)[:-1] ** 2 / (before * (n - before))
    explained *= test.contrasts.trust[:width] / ((values**2).mean(axis=0) + LEAST_VARIANCE)
    return (-n * np.log1p(-explained)).reshape(n - 1, -1, KINDS)


def _joint_profile(test: ChangeTest) -> np.ndarray:
    """Return the kernel's evidence for each split, on the scale of a squared deviate."""
    earlier, later = test.pair.similarities()
    n = len(earlier)
    before = np.arange(1, n)
    within = (1 + 2 * earlier).cumsum()
    across = (later - earlier).cumsum()[:-1]
    total, within = within[-1], within[:-1]
    rest = total - within - 2 * across
    scatter = max(n - total / n, LEAST_SPREAD * n)
    between = within / before + rest / (n - before) - total / n
    return (between / scatter * n - test.null_mean) * np.sqrt(2 / test.null_variance)


def _blame(test: ChangeTest, deviates: np.ndarray, split: int) -> np.ndarray:
    """Prefer the plainest account: features that changed alone, then pairs, then the kernel's."""
    clear = 2 * (test.warning_level + np.log(max(test.contrasts.n_tested, 1)))
    alone, links = deviates[:, LEVEL] + deviates[:, SPREAD], deviates[:, LINK]
    if alone.max() > min(clear, max(links.max(), 0.75 * clear)):
        return np.maximum(alone - 2 * CHANCE, 0)
    if links.max() > clear:
        amounts = np.maximum(links - 2 * CHANCE, 0)
        partners = test.contrasts.partner[: len(links)]
        return amounts + np.bincount(partners, amounts, len(links))
    return _kernel_blame(test, split)


def _kernel_blame(test: ChangeTest, split: int) -> np.ndarray:
    """Return how much nearer the two sides come when each feature is made uninformative."""
    first = max(split - MOST_POINTS_BLAMED, 0)
    slots = test.pair.slots()[first : split + MOST_POINTS_BLAMED]
    gram = test.pair.older.gram.lines[np.ix_(slots + 1, slots)]
    is_after = np.arange(len(slots)) >= split - first
    sides = np.where(is_after, 1 / is_after.sum(), -1 / (~is_after).sum())
    # Without its diagonal and with these weights, the sum is 0 on average if the sides agree.
    weights = np.outer(sides, sides)
    np.fill_diagonal(weights, 0)
    weights -= (1 - np.eye(len(slots))) * weights.sum() / (len(slots) * (len(slots) - 1))
    weighted = weights * gram
    amounts = np.zeros(test.window.n_features)
    for j in np.flatnonzero(test.filters.precision[: len(amounts)]):
        values = test.pair.points[j, slots]
        own = np.exp(-test.kernel.gamma * (values[:, None] - values) ** 2)
        amounts[j] = weighted.sum() - own.mean() * (weighted / own).sum()
    return np.maximum(amounts, 0)
