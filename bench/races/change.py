"""`ChangeDetector` against river's drift detectors, one on each feature."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from river import drift

from bench import streams, timing
from onlinesvdd import ChangeDetector

WARM_UP = 1000


def on_each_feature(make: Callable[[], Any], rows: Sequence[dict]) -> timing.Contender:
    detectors = {key: make() for key in rows[0]}

    def step(x: dict) -> bool:
        fired = False
        for key, value in x.items():
            detector = detectors[key]
            detector.update(value)
            fired |= detector.drift_detected
        return fired

    warm_up = min(WARM_UP, len(rows) // 5)
    return timing.rowwise(f"{make.__name__} on each feature", step, rows, warm_up)


def by_row(rows: Sequence[dict], window_size: int = 100) -> timing.Contender:
    detector = ChangeDetector(window_size)

    def step(x: dict) -> bool:
        detector.update(x)
        return detector.drift_detected

    return timing.rowwise("ChangeDetector.update", step, rows, max(WARM_UP, 3 * window_size))


def races() -> Iterator[timing.Race]:
    array = streams.make("gaussian", 71_000, 8)
    rows = streams.as_dicts(array)
    peers = [
        (on_each_feature(drift.KSWIN, rows[:1000]), 30),
        (on_each_feature(drift.ADWIN, rows), 1 / 3),
        (on_each_feature(drift.PageHinkley, rows), None),
    ]
    yield timing.Race("changes, d = 8", by_row(rows), peers)
    block = timing.blockwise(
        "ChangeDetector.update_many", ChangeDetector().update_many, array, 1000
    )
    yield timing.Race("changes, d = 8", block, [(on_each_feature(drift.ADWIN, rows), None)])
    for d, window_size in ((1, 100), (80, 100), (8, 1000)):
        rows = streams.as_dicts(streams.make("gaussian", 24_000, d))
        yield timing.Race(
            f"changes, d = {d}, window {window_size}",
            by_row(rows, window_size),
            [(on_each_feature(drift.ADWIN, rows), None)],
        )
