"""`Monitor` against river's way to get alarms.

The races on labelled streams run if ONLINESVDD_DATA names their folder.
"""

import datetime as dt
import os
from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd
from river import anomaly, preprocessing

from bench import datasets, streams, timing
from onlinesvdd import Monitor
from onlinesvdd.cli.precompile import precompile

WARM_UP = 1000
FAMILY_ROWS = 40_000  # The trees would need minutes for every row.
FILE_ROWS = 10_000  # This is a week by the minute, so cycles are found and followed.
REAL = timing.Group("Monitor() on real streams", None)

Step = Callable[[dict[str, float], dt.datetime | None], Any]
Marked = tuple[bool, dict[str, float], dt.datetime | None]  # whether a file starts, the row, `t`


def monitor() -> Step:
    return Monitor().update


def filtered_trees() -> Step:
    trees = anomaly.QuantileFilter(anomaly.HalfSpaceTrees(seed=0), q=0.99)
    pipeline = preprocessing.MinMaxScaler() | trees

    def step(x: dict[str, float], t: dt.datetime | None) -> None:
        trees.classify(pipeline.score_one(x))
        pipeline.learn_one(x)

    return step


def file_by_file(name: str, make: Callable[[], Step], rows: list[Marked]) -> timing.Contender:
    step = make()

    def feed(block: list[Marked]) -> None:
        nonlocal step
        for starts, x, t in block:
            if starts:
                step = make()
            step(x, t)

    return timing.blockwise(name, feed, rows, WARM_UP)


def marked(values: Any, times: pd.DatetimeIndex | None) -> list[Marked]:
    moments = [None] * len(values) if times is None else times[: len(values)].to_pydatetime()
    pairs = zip(streams.as_dicts(values), moments, strict=True)
    return [(i == 0, x, t) for i, (x, t) in enumerate(pairs)]


def sample(files: list[datasets.Stream]) -> list[Marked]:
    """Return the starts of evenly spaced files, about `FAMILY_ROWS` rows in all."""
    n_rows = sum(min(len(file.frame), FILE_ROWS) for file in files)
    chosen = files[:: max(round(n_rows / FAMILY_ROWS), 1)]
    return [row for file in chosen for row in marked(file.values[:FILE_ROWS], file.times)]


def race(case: str, rows: list[Marked], group: timing.Group | None = None) -> timing.Race:
    ours = file_by_file("Monitor().update", monitor, rows)
    trees = file_by_file("filtered HalfSpaceTrees pipeline", filtered_trees, rows)
    return timing.Race(case, ours, [(trees, 3)], group=group)


def races() -> Iterator[timing.Race]:
    array = streams.make("gaussian", 36_000, 8)
    rows = marked(array, pd.date_range("2026-01-05", periods=len(array), freq="min"))
    precompile(everything=False)  # Some code is first needed far into a stream.
    yield race("N(0, I), d = 8", rows)
    ours = timing.blockwise("Monitor().update_many", Monitor().update_many, array, WARM_UP)
    trees = file_by_file("filtered HalfSpaceTrees pipeline", filtered_trees, rows)
    yield timing.Race("N(0, I), d = 8", ours, [(trees, None)])
    data = os.environ.get("ONLINESVDD_DATA")
    for family in datasets.FAMILIES if data else ():
        yield race(family, sample(datasets.load(data, family)), REAL)
