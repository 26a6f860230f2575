"""`SVDD` on the files of each labelled family, with a fresh model for each file.

These races run if ONLINESVDD_DATA names the folder of labelled streams.
"""

import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

from bench import datasets, peers, streams, timing
from onlinesvdd import SVDD

MOST_ROWS = 20_000  # of each file; the trees would need minutes for the rest
REAL = timing.Group("SVDD() on real streams", 5)
LONG_WINDOW = 10_000
LONG_FILES = 3  # of each family, among those that fill the long window one and a half times
LONG = timing.Group(f"SVDD({LONG_WINDOW:_}) on real streams", None)

Marked = tuple[bool, dict[str, float]]  # whether a file starts here, and the row


def file_by_file(name: str, make: Callable[[], Any], rows: list[Marked]) -> timing.Contender:
    model = make()

    def feed(block: list[Marked]) -> None:
        nonlocal model
        for starts, x in block:
            if starts:
                model = make()
            model.score_one(x)
            model.learn_one(x)

    return timing.blockwise(name, feed, rows, warm_up=50)


def race(
    case: str, files: list[datasets.Stream], window: int, goal: float | None, group: timing.Group
) -> timing.Race:
    dicts = (streams.as_dicts(file.values[:MOST_ROWS]) for file in files)
    rows = [(i == 0, x) for file in dicts for i, x in enumerate(file)]
    ours = file_by_file("SVDD, dicts", functools.partial(SVDD, window), rows)
    trees = file_by_file("HalfSpaceTrees pipeline", peers.half_space_trees, rows)
    return timing.Race(case, ours, [(trees, goal)], group=group)


def races() -> Iterator[timing.Race]:
    data = os.environ.get("ONLINESVDD_DATA")
    if not data:
        return
    families = {family: datasets.load(data, family) for family in datasets.FAMILIES}
    for family, files in families.items():
        yield race(family, files, SVDD().window_size, 3, REAL)
    for family, files in families.items():
        if long := [it for it in files if len(it.frame) >= 1.5 * LONG_WINDOW]:
            case = f"{family}, window {LONG_WINDOW:,}"
            yield race(case, long[:LONG_FILES], LONG_WINDOW, None, LONG)
