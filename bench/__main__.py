"""Time our models and their peers, in turns on one thread, and print a table of ratios.

python -m bench [NAME ...]     the modules of bench/races to run; all by default

The races on labelled streams run if ONLINESVDD_DATA names their folder.
"""

import importlib
import pkgutil
import sys

from threadpoolctl import threadpool_limits

import bench.races
from bench import timing


def main(names: list[str]) -> None:
    print("| Case | Ours | us a row | Peer | us a row | Ratio | Goal |")
    print("|---|---|--:|---|--:|--:|--:|")
    for name in names or [module.name for module in pkgutil.iter_modules(bench.races.__path__)]:
        module = importlib.import_module(f"bench.races.{name}")
        with threadpool_limits(1):  # after the import, which loads the libraries to limit
            for race in module.races():
                report(race)


def report(race: timing.Race) -> None:
    ours, *others = timing.microseconds([race.ours, *(peer for peer, _ in race.peers)], race.clock)
    for (peer, goal), theirs in zip(race.peers, others, strict=True):
        ratio = theirs / ours
        verdict = "" if goal is None else f"{goal:,.4g}x" + ("" if ratio >= goal else " **missed**")
        cells = race.case, race.ours.name, f"{ours:,.1f}", peer.name, f"{theirs:,.1f}"
        print(
            "|",
            " | ".join([*cells, f"{ratio:,.{2 if ratio < 10 else 0}f}x", verdict]),
            "|",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:])
