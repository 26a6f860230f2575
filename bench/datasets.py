"""Public labelled streams, read from a folder that holds them in their publishers' layouts.

docs/quality.md says where to get each family.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

TEP_FAULT_ROW = 160
SMD_WARM_UP = 2000


@dataclass(frozen=True)
class Stream:
    """One file. Its first `warm_up` rows are fed to a model but not judged."""

    family: str
    name: str
    frame: pd.DataFrame  # float features under string names, in time order
    labels: np.ndarray  # True on the rows that the publisher marks as anomalous
    warm_up: int
    changepoints: tuple[int, ...] = ()  # row numbers; only SKAB has them

    @property
    def values(self) -> np.ndarray:
        return np.ascontiguousarray(self.frame.to_numpy(dtype=float))

    @property
    def rows(self) -> list[dict]:
        return self.frame.to_dict("records")

    @property
    def has_both_classes(self) -> bool:
        judged = self.labels[self.warm_up :]
        return bool(judged.any() and not judged.all())


def _frame(values: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(values, columns=[f"x{j}" for j in range(values.shape[1])])


def skab(data: Path) -> Iterator[Stream]:
    """A water-pump rig: 34 runs with a fault, and "anomaly-free/anomaly-free"."""
    for path in sorted((data / "skab").glob("*/*.csv")):
        table = pd.read_csv(path, sep=";", index_col="datetime", parse_dates=True)
        marks = table.reindex(columns=["anomaly", "changepoint"], fill_value=0) > 0
        yield Stream(
            "SKAB",
            f"{path.parent.name}/{path.stem}",
            table.drop(columns=marks.columns, errors="ignore").astype(float),
            marks["anomaly"].to_numpy(),
            warm_up=400,
            changepoints=tuple(np.flatnonzero(marks["changepoint"]).tolist()),
        )


def tep(data: Path) -> Iterator[Stream]:
    """The Tennessee Eastman plant: 21 runs with a fault, and "d00_te", each after "d00"."""
    for path in sorted((data / "tep").glob("d*_te.dat")):
        normal = np.loadtxt(path.with_name("d00.dat")).T
        values = np.vstack([normal, np.loadtxt(path)])
        labels = np.zeros(len(values), dtype=bool)
        labels[len(normal) + TEP_FAULT_ROW :] = path.stem != "d00_te"
        yield Stream("TEP", path.stem, _frame(values), labels, warm_up=len(normal))


def smd(data: Path) -> Iterator[Stream]:
    """The Server Machine Dataset: each test file, after the end of its training file."""
    folder = data / "smd"
    for path in sorted((folder / "test").glob("machine-*")):
        normal = np.loadtxt(folder / "train" / path.name, delimiter=",")[-SMD_WARM_UP:]
        values = np.vstack([normal, np.loadtxt(path, delimiter=",")])
        labels = np.zeros(len(values), dtype=bool)
        labels[len(normal) :] = np.loadtxt(folder / "test_label" / path.name) > 0
        yield Stream("SMD", path.name.split(".")[0], _frame(values), labels, warm_up=len(normal))


def nab(data: Path) -> Iterator[Stream]:
    """The Numenta Anomaly Benchmark's real series, of one feature each."""
    folder = data / "nab"
    for path in sorted((folder / "data").glob("real*/*.csv")):
        windows = json.loads((folder / "labels" / "combined_windows.json").read_text())
        table = pd.read_csv(path, index_col="timestamp", parse_dates=True).astype(float)
        labels = np.zeros(len(table), dtype=bool)
        for start, end in windows[f"{path.parent.name}/{path.name}"]:
            labels |= (table.index >= start) & (table.index <= end)
        warm_up = min(max(int(0.15 * len(table)), 250), 750)
        yield Stream("NAB", f"{path.parent.name}/{path.stem}", table, labels, warm_up)


def shuttle(data: Path) -> Iterator[Stream]:
    """Statlog Shuttle, which comes with river: a table with one-row anomalies."""
    from river import datasets

    rows, labels = zip(*datasets.Shuttle(), strict=True)
    frame = pd.DataFrame(list(rows)).astype(float)
    yield Stream("Shuttle", "shuttle", frame, np.array(labels, dtype=bool), warm_up=1000)


FAMILIES: dict[str, Callable[[Path], Iterator[Stream]]] = {
    "SKAB": skab,
    "TEP": tep,
    "SMD": smd,
    "NAB": nab,
    "Shuttle": shuttle,
}


def load(data: Path | str, family: str) -> list[Stream]:
    """Return every stream of one of `FAMILIES`."""
    streams = list(FAMILIES[family](Path(data)))
    if not streams:
        raise FileNotFoundError(f"no {family} files under {Path(data) / family.lower()}")
    return streams
