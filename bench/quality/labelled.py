"""`Monitor()` on the labelled families, by the common measures and by each family's own."""

import json
from pathlib import Path

import numpy as np
from sklearn.metrics import f1_score

from bench.datasets import Stream
from bench.markdown import print_table
from bench.quality import measures
from bench.quality.contenders import default, watch
from onlinesvdd import Monitor

RATES = (0.05, 0.01, 0.002)
GROUPS = {
    "SKAB, TEP, SMD, Shuttle": ["SKAB", "TEP", "SMD", "Shuttle"],
    "Those four and NAB": ["SKAB", "TEP", "SMD", "Shuttle", "NAB"],
    "Cloud, WSD, AIOps": ["Cloud", "WSD", "AIOps"],
}


def halves(streams: list[Stream]) -> dict[str, list[Stream]]:
    parts = {
        "All files": streams,
        "Tuning half": [stream for stream in streams if not stream.held_out],
        "Held-out half": [stream for stream in streams if stream.held_out],
    }
    return {name: part for name, part in parts.items() if part}


def families(streams: list[Stream], data: Path) -> None:
    for title, part in halves(streams).items():
        figures = measures.by_family(measures.by_file(default, part))
        rows = dict(figures.iterrows())
        for name, members in GROUPS.items():
            rows[name] = measures.overall(figures[figures.index.isin(members)])
        rows["All families"] = measures.overall(figures)
        table = ([name, *measures.cells(row)] for name, row in rows.items())
        print_table([title, *measures.FORMATS], table)
    own_measures(streams, data)


def own_measures(streams: list[Stream], data: Path) -> None:
    """Print UCR's hits and NAB's score. ARTime's published 74.9 checks the scorer."""
    path = data / "nab" / "artime_detections.json"
    artime = json.loads(path.read_text()) if path.exists() else None
    table = []
    for title, part in halves(streams).items():
        hits = [measures.is_hit(it, default(it).score) for it in part if it.family == "UCR"]
        nab = [stream for stream in part if stream.family == "NAB"]
        ours = measures.nab_score(nab, [default(stream).pages for stream in nab])
        theirs = np.nan
        if artime:
            theirs = measures.nab_score(nab, [artime[f"{stream.name}.csv"] for stream in nab])
        table.append([title, f"{sum(hits)} of {len(hits)}", f"{ours:.1f}", f"{theirs:.1f}"])
    print_table(["", "UCR hits", "NAB score", "ARTime's NAB score"], table)


def skab_leaderboard(streams: list[Stream]) -> None:
    """Print the measures of SKAB's leaderboard, which pools the files that have a fault."""
    parts = halves([stream for stream in streams if stream.labels.any()])
    cases = [("All files", rate) for rate in RATES]
    cases += [(title, Monitor().alarm_rate) for title in list(parts)[1:]]
    table = []
    for title, rate in cases:
        part = parts[title]
        labels = np.concatenate([it.labels[it.warm_up :] for it in part])
        alarms = [watch(Monitor(alarm_rate=rate), it).alarm[it.warm_up :] for it in part]
        alarm = np.concatenate(alarms)
        shares = (f"{alarm[~labels].mean():.1%}", f"{1 - alarm[labels].mean():.1%}")
        table.append([title, str(rate), f1_score(labels, alarm), *shares])
    print_table(["", "`alarm_rate`", "F1", "False alarms", "Missed alarms"], table)
