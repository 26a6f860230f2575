"""The contenders of the quality benchmark. Each turns a stream into a `Verdict`."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from river import anomaly, preprocessing, stats

from bench import baselines
from bench.datasets import Stream
from onlinesvdd import SVDD, Ellipsoid, KernelEllipsoid, Monitor
from onlinesvdd._core.alarms.evidence import VIEWS

ALARM_RATE = 0.01


class Verdict(NamedTuple):
    score: np.ndarray
    alarm: np.ndarray
    openings: np.ndarray  # the rows at which an operator is called


Contender = Callable[[Stream], Verdict]


def monitored(make: Callable[[], Monitor]) -> Contender:
    def judge(stream: Stream) -> Verdict:
        readings = make().scan(stream.values)
        openings = [event.row for event in readings.events if event.kind == "opened"]
        return Verdict(readings.score, readings.alarm, np.array(openings, int))

    return judge


def thresholded(scores: np.ndarray) -> Verdict:
    """Alarm above river's running quantile. Each run of alarms counts as an incident."""
    quantile, alarm = stats.Quantile(1 - ALARM_RATE), np.zeros(len(scores), bool)
    for i, score in enumerate(scores.tolist()):
        alarm[i] = score > (quantile.get() or np.inf)
        quantile.update(score)
    return Verdict(scores, alarm, np.flatnonzero(np.diff(alarm.astype(int), prepend=0) > 0))


def from_river(make: Callable[[], Any], cache: Path | None) -> Contender:
    def judge(stream: Stream) -> Verdict:
        path = cache and cache / f"{stream.family}-{stream.name.replace('/', '-')}.npy"
        if path and path.exists():
            return thresholded(np.load(path))
        model, scores = make(), np.empty(len(stream.frame))
        for i, x in enumerate(stream.rows):
            scores[i] = model.score_one(x)
            model.learn_one(x)
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, scores)
        return thresholded(scores)

    return judge


def altered(
    detector: Callable[[], Any] = SVDD,
    *,
    without: Iterable[str] = (),
    creep: bool = True,
    guard: bool = True,
) -> Contender:
    """A monitor with some of its parts switched off."""

    def make() -> Monitor:
        monitor = Monitor(detector())
        core = monitor._guard
        core.evidence.weights[[VIEWS.index(view) for view in without]] = 0.0
        core.evidence.profile.creep_doubt *= creep
        if not guard:
            core.delay, core.gate, core.episode.serious = 0, np.inf, np.inf
        return monitor

    return monitored(make)


CHANNEL_VIEWS = ("level", "activity", "relations", "misfit")


def comparison(cache: Path | None) -> dict[str, Contender]:
    """River's detectors have the scalers and settings of their own docs."""
    peers = {
        "HalfSpaceTrees": lambda: preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=42),
        "LODA": lambda: anomaly.LODA(seed=42),
        "OneClassSVM": lambda: preprocessing.StandardScaler() | anomaly.OneClassSVM(nu=0.2),
    }
    return {
        "`Monitor()`": monitored(Monitor),
        "`SVDD()`": lambda stream: thresholded(SVDD().score_learn_many(stream.values)),
        **{
            f"river {name}": from_river(make, cache and cache / name)
            for name, make in peers.items()
        },
        "z-score, guarded": altered(baselines.z_score, without=CHANNEL_VIEWS),
        "Mahalanobis, guarded": altered(baselines.Mahalanobis, without=CHANNEL_VIEWS),
        "SVDD, guarded": altered(without=CHANNEL_VIEWS),
    }


def for_tables(cache: Path | None) -> dict[str, Contender]:
    return comparison(cache) | {"`Monitor()` without the misfit view": altered(without=["misfit"])}


def other_detectors() -> dict[str, Contender]:
    return {
        "`Monitor(Ellipsoid())`": altered(Ellipsoid),
        "`Monitor(KernelEllipsoid())`": altered(KernelEllipsoid),
        "`Monitor` around the z-score": altered(baselines.z_score),
        "`Monitor` around Mahalanobis": altered(baselines.Mahalanobis),
    }


def ablation() -> dict[str, Contender]:
    return {
        "`Monitor()`": monitored(Monitor),
        "learning every row at once": altered(guard=False),
        "no allowance for creep": altered(creep=False),
        **{f"without the {view} view": altered(without=[view]) for view in VIEWS},
    }
