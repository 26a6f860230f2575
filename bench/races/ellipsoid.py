"""The ellipsoids against streaming heuristics and against a refit.

The Tennessee Eastman races run if ONLINESVDD_DATA names the folder of labelled streams.
"""

import os
from collections.abc import Iterator

import numpy as np
from river import anomaly
from sklearn.covariance import EllipticEnvelope

from bench import datasets, peers, streams, timing
from onlinesvdd import Ellipsoid, KernelEllipsoid

WINDOW = 1000


def loda(rows: list[dict[str, float]]) -> timing.Contender:
    return timing.detector("river LODA", anomaly.LODA(seed=0), rows[: WINDOW + 3500], WINDOW)


def envelope_refit(rows: np.ndarray) -> timing.Contender:
    def fit(span: slice) -> None:
        EllipticEnvelope(random_state=0).fit(rows[span]).decision_function(rows[span.stop, None])

    return timing.refit("EllipticEnvelope refit", fit, len(rows), WINDOW, samples=1)


def races() -> Iterator[timing.Race]:
    array = streams.make("gaussian", 36_000, 8)
    rows = streams.as_dicts(array)
    trees = timing.detector("HalfSpaceTrees pipeline", peers.half_space_trees(), rows, WINDOW)
    yield timing.Race(
        "N(0, I), d = 8",
        timing.detector("Ellipsoid(), dicts", Ellipsoid(), rows, WINDOW),
        [(trees, 1), (envelope_refit(array), 5000)],
    )
    yield timing.Race(
        "N(0, I), d = 8",
        timing.detector("KernelEllipsoid(), dicts", KernelEllipsoid(), rows, WINDOW),
        [(loda(rows), 3)],
    )
    if data := os.environ.get("ONLINESVDD_DATA"):
        rows = datasets.load(data, "TEP")[0].rows
        for name, model, goal in (
            ("Ellipsoid()", Ellipsoid(), 1),
            ("Ellipsoid(ridge=0.3)", Ellipsoid(ridge=0.3), None),
            ("KernelEllipsoid()", KernelEllipsoid(), None),
        ):
            ours = timing.detector(f"{name}, dicts", model, rows, WINDOW)
            yield timing.Race("TEP with no fault, d = 52", ours, [(loda(rows), goal)])
