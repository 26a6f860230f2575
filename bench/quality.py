"""Measure how well the detectors detect, and print the tables of docs/quality.md.

A fresh model scores each row of a file, then learns it, and never sees a label. Each figure is a
mean over a family's files, then over the families, with no point adjustment.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

from bench import baselines, datasets, markdown, quality_models, shapes, tables
from bench.datasets import Stream
from bench.quality_models import Contender, Verdict
from onlinesvdd import SVDD, Monitor

PARTS = ("comparison", "detectors", "ablation", "tables", "gaps", "calibration", "skab")
RATES = (0.05, 0.01, 0.002)
COLUMNS = {
    "ROC-AUC": ".3f",
    "Average precision": ".3f",
    "Alarms on normal rows": ".1%",
    "Faults caught": ".0%",
    "Delay, rows": ".0f",
    "False incidents in 10,000 rows": ".1f",
}


def print_table(title: str, header: list[str], rows: Iterable[Iterable[str]]) -> None:
    print(f"## {title}\n")
    markdown.print_table(header, rows)


def measure(stream: Stream, verdict: Verdict) -> list[float]:
    """Return the figures of `COLUMNS`. A fault is a run of anomalous rows, caught by any alarm."""
    judged = slice(stream.warm_up, None)
    labels, score, alarm = stream.labels[judged], verdict.score[judged], verdict.alarm[judged]
    faults = np.flatnonzero(np.diff(labels, prepend=False, append=False)).reshape(-1, 2)
    delays = [alarm[start:stop].argmax() for start, stop in faults if alarm[start:stop].any()]
    openings = verdict.openings[verdict.openings >= stream.warm_up]
    return [
        roc_auc_score(labels, score),
        average_precision_score(labels, score),
        alarm[~labels].mean(),
        len(delays) / len(faults),
        np.median(delays) if delays else np.nan,
        1e4 * (~stream.labels[openings]).sum() / (~labels).sum(),
    ]


def compare(title: str, contenders: dict[str, Contender], streams: list[Stream]) -> None:
    streams = [stream for stream in streams if stream.has_both_classes]
    families, by_family, overall = [stream.family for stream in streams], [], []
    for name, judge in contenders.items():
        figures = [measure(stream, judge(stream)) for stream in streams]
        means = pd.DataFrame(figures, families, list(COLUMNS)).groupby(level=0, sort=False).mean()
        aucs = [*means["ROC-AUC"], means["ROC-AUC"].mean()]
        by_family.append([name, *(f"{auc:.3f}" for auc in aucs)])
        overall.append([name, *(format(means[key].mean(), COLUMNS[key]) for key in COLUMNS)])
    print_table(f"{title}: ROC-AUC", ["", *dict.fromkeys(families), "Mean"], by_family)
    print_table(f"{title}: means over the families", ["", *COLUMNS], overall)


def gaps() -> None:
    def cases(count: int, **options: int) -> list[shapes.Shape]:
        dimensions = (2,) if options else (2, 4, 8)
        return [
            shapes.modes(count, d, dwell=dwell, seed=10 + dwell, **options)
            for d in dimensions
            for dwell in (1, 50)
        ]

    groups = {f"{count} modes": cases(count) for count in range(2, 6)}
    groups["Ring"] = [shapes.ring(width, seed=10) for width in (0.02, 0.05, 0.1)]
    groups |= {f"{n} modes, 6 noise channels": cases(n, noise_channels=6) for n in (2, 3, 5)}
    scorers = {
        "`SVDD()`": lambda rows: SVDD().score_learn_many(rows),
        "`Monitor()`": lambda rows: Monitor().scan(rows).score,
        "`Monitor` around Mahalanobis": lambda rows: (
            Monitor(baselines.Mahalanobis()).scan(rows).score
        ),
    }
    judged = slice(shapes.WARM_UP, None)

    def worst(score, group: list[shapes.Shape]) -> str:
        return f"{min(roc_auc_score(y[judged], score(rows)[judged]) for rows, y in group):.3f}"

    table = ([name, *(worst(s, group) for s in scorers.values())] for name, group in groups.items())
    print_table("Anomalies in gaps: the lowest ROC-AUC of each group", ["", *scorers], table)


def normal_streams(n: int = 50_000, d: int = 8) -> dict[str, np.ndarray]:
    rng, row = np.random.default_rng(10), np.arange(n)[:, None]

    def noise() -> np.ndarray:
        return rng.normal(size=(n, d))

    return {
        "Gaussian": noise(),
        "Student's t, 3 degrees of freedom": rng.standard_t(3, (n, d)),
        "AR(1), 0.9": lfilter([1], [1, -0.9], noise(), axis=0),
        "Ramp, 1 sd in 1000 rows": noise() + row / 1000,
        "Sine, 3 sd, period 12,000 rows": noise() + 3 * np.sin(2 * np.pi * row / 12_000),
        "Random walk, 0.02 sd a row": noise() + 0.02 * noise().cumsum(axis=0),
        "Noise that grows fourfold": noise() * (1 + 3 * row / n),
    }


def calibration(streams: list[Stream]) -> None:
    cases = {name: (rows, 300) for name, rows in normal_streams().items()}
    for stream in streams:
        if stream.family in ("SKAB", "TEP") and not stream.labels.any():
            cases[f"{stream.family} {Path(stream.name).name}"] = stream.values, stream.warm_up
    table = (
        [name, *(f"{Monitor(None, rate).scan(rows).alarm[start:].mean():.2%}" for rate in RATES)]
        for name, (rows, start) in cases.items()
    )
    print_table("Alarms on normal streams", ["`alarm_rate`", *map("{:.1%}".format, RATES)], table)


def skab(streams: list[Stream]) -> None:
    """The measures of SKAB's own leaderboard, pooled over its files with a fault."""
    streams = [stream for stream in streams if stream.family == "SKAB" and stream.labels.any()]
    labels, table = np.concatenate([s.labels[s.warm_up :] for s in streams]), []
    for rate in RATES:
        alarms = [Monitor(alarm_rate=rate).scan(s.values).alarm[s.warm_up :] for s in streams]
        alarm = np.concatenate(alarms)
        shares = alarm[~labels].mean(), 1 - alarm[labels].mean()
        table.append([f"{rate}", f"{f1_score(labels, alarm):.3f}", *map("{:.1%}".format, shares)])
    print_table("SKAB", ["`alarm_rate`", "F1", "False alarms", "Missed alarms"], table)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.quality", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with skab/, tep/, smd/ and nab/")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--cache", type=Path, help="a folder that keeps river's scores")
    options = parser.parse_args()
    streams = [s for family in datasets.FAMILIES for s in datasets.load(options.data, family)]
    parts = {
        "comparison": lambda: compare("Peers", quality_models.comparison(options.cache), streams),
        "detectors": lambda: compare("Other detectors", quality_models.other_detectors(), streams),
        "ablation": lambda: compare("Ablation", quality_models.ablation(), streams),
        "tables": lambda: compare(
            "Tables", quality_models.for_tables(options.cache), tables.load()
        ),
        "gaps": gaps,
        "calibration": lambda: calibration(streams),
        "skab": lambda: skab(streams),
    }
    for name in options.only:
        parts[name]()


if __name__ == "__main__":
    main()
