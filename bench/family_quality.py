"""What the labels, the classifiers and the clusterer are worth on data, beside river's models.

python -m bench.family_quality [anomalies|classifiers|clusters ...]
"""

import itertools
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from river import cluster, datasets, evaluate, metrics, neighbors, preprocessing, tree
from sklearn import datasets as toys
from sklearn.metrics import adjusted_rand_score, average_precision_score

from bench import peers, streams
from bench.markdown import print_table
from onlinesvdd import SVDD, SVDDClassifier, SVDDClusterer, SVMClassifier, TwoClassSVDD

SEEDS = range(5)


def anomalies() -> None:
    """Average precision on Shuttle, each row scored before it is learned."""
    stream = list(datasets.Shuttle())
    rows = np.array([list(x.values()) for x, _ in stream], float)
    truth = np.array([y for _, y in stream], bool)

    def precision(scores: Any) -> float:
        return average_precision_score(truth, scores)

    def revealed(count: int, seed: int) -> np.ndarray:
        chosen = np.random.default_rng(seed).permutation(np.flatnonzero(truth))[:count]
        return np.isin(np.arange(len(truth)), chosen)

    def table() -> Iterator[list[Any]]:
        trees, scores = peers.half_space_trees(), []
        for x, _ in stream:
            scores.append(trees.score_one(x))
            trees.learn_one(x)
        yield ["HalfSpaceTrees pipeline", *[precision(scores)] * 4]
        yield ["`SVDD()`", *[precision(SVDD().score_learn_many(rows))] * 4]
        for options in (
            {},
            {"margin": "learn"},
            {"margin": "learn", "anomaly_cost": 10, "keep_anomalies": 100},
        ):
            means = [
                np.mean([precision(TwoClassSVDD(**options).score_learn_many(rows, y)) for y in ys])
                for ys in labellings
            ]
            arguments = ", ".join(f"{name}={value!r}" for name, value in options.items())
            yield [f"`TwoClassSVDD({arguments})`", *means]

    counts = (10, 35, 350, int(truth.sum()))
    labellings = [[revealed(count, seed) for seed in SEEDS] for count in counts[:-1]] + [[truth]]
    print_table(["Anomalies labelled", *map(str, counts)], table())


def classifiers() -> None:
    """Accuracy, each row predicted before it is learned, with default parameters."""
    data = {name: getattr(datasets, name)() for name in ("Bananas", "Phishing", "ImageSegments")}
    models = {
        "`SVMClassifier`": SVMClassifier(),
        "`SVDDClassifier`": SVDDClassifier(),
        "`StandardScaler`, `KNNClassifier`": preprocessing.StandardScaler()
        | neighbors.KNNClassifier(),
        "`HoeffdingTreeClassifier`": tree.HoeffdingTreeClassifier(),
    }

    def accuracy(model: Any, dataset: Any) -> float | str:
        if isinstance(model, SVMClassifier) and dataset.task != datasets.base.BINARY_CLF:
            return "two classes only"
        return evaluate.progressive_val_score(dataset, model.clone(), metrics.Accuracy()).get()

    rows = ([name, *(accuracy(m, d) for d in data.values())] for name, m in models.items())
    print_table(["Accuracy", *data], rows)


def clusters() -> None:
    """Adjusted Rand index on 500 new rows after 3000: the mean, and the worst, of five streams."""
    shapes = {
        "Two rings": lambda seed: toys.make_circles(
            3500, noise=0.05, factor=0.5, random_state=seed
        ),
        "Two moons": lambda seed: toys.make_moons(3500, noise=0.05, random_state=seed),
        "Moons, twice the noise": lambda seed: toys.make_moons(3500, noise=0.1, random_state=seed),
    }

    def agreement(model: Any, shape: Any, seed: int) -> float:
        points, truth = shape(seed)
        model, rows = model.clone(), streams.as_dicts(points)
        for x in rows[:3000]:
            model.learn_one(x)
        return adjusted_rand_score(truth[3000:], [model.predict_one(x) for x in rows[3000:]])

    def best(models: list[Any], shape: Any) -> str:
        runs = max(([agreement(m, shape, seed) for seed in SEEDS] for m in models), key=np.mean)
        return f"{np.mean(runs):.2f} ({min(runs):.2f})"

    grid = itertools.product((0.1, 0.15, 0.2, 0.3), (0.05, 0.3), (0.001, 0.01))
    contenders = {
        "`SVDDClusterer()`": [SVDDClusterer()],
        "`DBSTREAM()`": [cluster.DBSTREAM()],
        "`DBSTREAM`, best of 16 settings": [
            cluster.DBSTREAM(radius, fading_factor=fading, intersection_factor=overlap)
            for radius, overlap, fading in grid
        ],
    }
    rows = ([name, *(best(ms, s) for s in shapes.values())] for name, ms in contenders.items())
    print_table(["Adjusted Rand index", *shapes], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (anomalies, classifiers, clusters)}
    for name in sys.argv[1:] or parts:
        parts[name]()
