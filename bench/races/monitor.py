"""`Monitor` against river's way to get alarms."""

from collections.abc import Iterator

from river import anomaly, datasets, preprocessing

from bench import streams, timing
from onlinesvdd import Monitor

WARM_UP = 1000


def filtered_trees(rows: list[dict]) -> timing.Contender:
    trees = anomaly.QuantileFilter(anomaly.HalfSpaceTrees(seed=0), q=0.99)
    pipeline = preprocessing.MinMaxScaler() | trees

    def step(x: dict) -> None:
        trees.classify(pipeline.score_one(x))
        pipeline.learn_one(x)

    return timing.rowwise("filtered HalfSpaceTrees pipeline", step, rows, WARM_UP)


def races() -> Iterator[timing.Race]:
    array = streams.make("gaussian", 36_000, 8)
    rows = streams.as_dicts(array)
    for case, stream in (("N(0, I), d = 8", rows), ("Shuttle", [x for x, _ in datasets.Shuttle()])):
        ours = timing.rowwise("Monitor().update", Monitor().update, stream, WARM_UP)
        yield timing.Race(case, ours, [(filtered_trees(stream), 3)])
    ours = timing.blockwise("Monitor().update_many", Monitor().update_many, array, WARM_UP)
    yield timing.Race("N(0, I), d = 8", ours, [(filtered_trees(rows), None)])
