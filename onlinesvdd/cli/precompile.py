"""`onlinesvdd compile`: use each model once in every way, so that Numba's cache has its code."""

import functools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import onlinesvdd
from onlinesvdd.cli.console import note
from onlinesvdd.cli.options import Inputs
from onlinesvdd.cli.reading.table import Table
from onlinesvdd.models.detector import Detector

SENSORS = 3
ROWS = 900  # past every warm-up, with room for a fault
FAULT = slice(600, 700)
PERIOD = 25  # One sensor has a cycle, as watching its shape needs code of its own.
DICT_ROWS = 300
LONG_WINDOW = 10_000  # which, like the squared loss, has a core of its own
LABELLED = ("TwoClassSVDD", "SVMClassifier", "SVDDClassifier")
OTHERS = ("OneClassSVM", "DensitySVDD", "KernelEllipsoid", "SVDDClusterer")
QUESTIONS = ("score", "decision", "predict", "transform", "explain")


def precompile(everything: bool) -> None:
    steps: dict[str, Callable[[], None]] = {
        "SVDD": lambda: _use_model("SVDD"),
        "Monitor": lambda: _use_monitor(onlinesvdd.Monitor()),
        "ChangeDetector": lambda: _use_stream(onlinesvdd.ChangeDetector()),
        "Ellipsoid": lambda: _use_model("Ellipsoid"),
        "Monitor(Ellipsoid())": lambda: _use_monitor(onlinesvdd.Monitor(onlinesvdd.Ellipsoid())),
        "Long tables": _read_long_table,
    }
    for name in (*OTHERS, *LABELLED) if everything else ():
        steps[name] = functools.partial(_use_model, name)
    if everything:
        steps["FeatureSelector"] = functools.partial(_use_model, "FeatureSelector", k=1)
        steps["SVDD, long window"] = functools.partial(_use_model, "SVDD", window_size=LONG_WINDOW)
        steps["SVDD, squared loss"] = functools.partial(_use_model, "SVDD", loss="l2")
    for name, step in steps.items():
        started = time.monotonic()
        step()
        note(f"{name}: {time.monotonic() - started:.1f} s")


def _read_long_table() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "long.csv")
        path.write_text("time,tag,value\n0,a,1.5\n0,b,2.5\n5,a,1.5\n5,b,2.5\n")
        list(Table(Inputs((path,), tag="tag")).blocks())


def _rows() -> np.ndarray:
    rows = np.random.default_rng(0).normal(size=(ROWS, SENSORS))
    rows[:, 1] += np.arange(ROWS) % PERIOD
    rows[FAULT, 0] += 10
    return rows


def _use_model(name: str, **parameters: Any) -> None:
    rows = _rows()[:DICT_ROWS]
    model = getattr(onlinesvdd, name)(**parameters)
    labels = [rows[:, 0] > 1] if name in LABELLED else []
    for number, row in enumerate(rows.tolist()):
        model.learn_one(dict(enumerate(row)), *(bool(it[number]) for it in labels))
    model = onlinesvdd.loads(onlinesvdd.dumps(model))
    for method in ("learn_many", "score_learn_many"):
        if hasattr(model, method):
            getattr(model, method)(rows, *labels)
    for question in QUESTIONS:
        for form, argument in (("one", dict(enumerate(rows[0].tolist()))), ("many", rows)):
            if hasattr(model, f"{question}_{form}"):
                getattr(model, f"{question}_{form}")(argument)
    if isinstance(model, Detector):
        model.solution()


def _use_stream(model: Any) -> None:
    rows = _rows()
    model.scan(rows, np.arange(ROWS))
    model = onlinesvdd.loads(onlinesvdd.dumps(model))
    for number, row in enumerate(rows.tolist()):
        model.update(dict(enumerate(row)), ROWS + number)


def _use_monitor(monitor: Any) -> None:
    rows = _rows()
    fitted = monitor.clone().fit(rows[: FAULT.start], np.arange(FAULT.start))
    fitted.scan(rows[FAULT], np.arange(ROWS)[FAULT], bands=True)
    fitted.score_one(dict(enumerate(rows[0].tolist())))
    fitted.check_silence(10 * ROWS)
    fitted.rebaseline()
    fitted.drop(0)
    _use_stream(monitor)
