"""Start-up, storage, memory, and where the time of a slide goes.

python -m bench.costs
"""

import os
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc
from collections.abc import Callable
from typing import Any

from sklearn.svm import OneClassSVM
from threadpoolctl import threadpool_limits

from bench import streams
from onlinesvdd import SVDD, Monitor, dumps, loads

FIRST_SCORE = """
import onlinesvdd
model = onlinesvdd.{}()
for i in range(40):
    model.learn_one({{"a": i % 7, "b": i % 5}})
model.score_one({{"a": 1, "b": 1}})
"""
ROWS = streams.make("gaussian", 41_000, 8)
TEXTBOOK = {"nu": 0.05, "gamma": 1 / 8, "scale": False}


def best(call: Callable[[], Any]) -> float:
    return min(timeit.repeat(call, number=1, repeat=7))


def start_up(name: str) -> None:
    with tempfile.TemporaryDirectory() as cache:
        command, seconds = [sys.executable, "-c", FIRST_SCORE.format(name)], []
        for _ in range(3):
            start = time.perf_counter()
            subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)
            seconds.append(time.perf_counter() - start)
    print(f"{name}: first score after {seconds[0]:.1f} s cold, {min(seconds[1:]):.2f} s cached")


def footprint(name: str, make: Callable[[], Any], n_rows: int) -> None:
    rows = streams.as_dicts(ROWS[:n_rows])
    make().learn_one(rows[0])  # load the compiled code first
    tracemalloc.start()
    model = make()
    for x in rows:
        model.learn_one(x)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    round_trip = best(lambda: loads(dumps(model)))
    print(
        f"{name}, {n_rows:,} rows: holds {held / 1e3:,.0f} kB, saves to "
        f"{len(dumps(model)) / 1e3:,.0f} kB, dumps plus loads {round_trip * 1e3:.2f} ms"
    )


def slide(name: str, **parameters: Any) -> None:
    """Split a slide by differences: dicts against arrays, and scoring against all of it."""
    model, rest = SVDD(**parameters), ROWS[1000:]
    model.learn_many(ROWS[:1000])
    rows = streams.as_dicts(rest)
    by_dict = SVDD(**parameters)

    def loop() -> None:
        for x in rows:
            by_dict.score_one(x)
            by_dict.learn_one(x)

    calls = loop, lambda: model.score_learn_many(rest), lambda: model.score_many(rest)
    whole, compiled, kernel_row = (best(call) / len(rest) * 1e6 for call in calls)
    print(
        f"{name}: {whole:.2f} us = two Python calls {whole - compiled:.2f} + one kernel row "
        f"{kernel_row:.2f} + restoring KKT {compiled - kernel_row:.2f}"
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        start_up("SVDD")
        start_up("Monitor")
        for n_rows in (10, 5000):
            footprint("SVDD()", SVDD, n_rows)
            footprint("Monitor()", Monitor, n_rows)
        footprint("SVDD(window_size=10_000)", lambda: SVDD(10_000), 20_000)
        refit = best(lambda: OneClassSVM(nu=0.2, gamma=0.5 / 8).fit(ROWS[:1000]))
        print(f"One scikit-learn refit of SVDD()'s problem: {refit * 1e3:.2f} ms")
        slide("SVDD()")
        slide("textbook", **TEXTBOOK)
