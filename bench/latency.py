"""The slowest update at a long window, where an exact model can least afford to start again.

python -m bench.latency [WINDOW]

It uses only the public interface, so it can also time another version of the package.
"""

import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits

from bench import streams
from bench.markdown import print_table
from onlinesvdd import SVDD


def seconds_by_row(model: SVDD, rows: np.ndarray) -> np.ndarray:
    """Return the CPU time of `score_one` plus `learn_one` on each row."""
    dicts = streams.as_dicts(rows)
    ticks = [time.process_time()]
    for x in dicts:
        model.score_one(x)
        model.learn_one(x)
        ticks.append(time.process_time())
    return np.diff(ticks)


def measure(window: int) -> list[list[str]]:
    """Fill the window, slide it by half, and go on while one feature's spread is ten times more."""
    rows = streams.make("gaussian", 2 * window, 8)
    filling, sliding, widened = np.split(rows, [window, window * 3 // 2])
    widened[:, 0] *= 10
    seconds_by_row(SVDD(window), filling[:50])  # This loads the compiled code.
    model = SVDD(window)
    # The scale is looked at five times a window, so a quarter of one is sure to change it.
    phases = {"Filling": filling, "Sliding": sliding, "Rescaling": widened[: window // 4]}
    lines = []
    for name, phase in phases.items():
        seconds = seconds_by_row(model, phase)
        lines.append([name, f"{seconds.mean() * 1e6:,.0f}", f"{seconds.max() * 1e3:,.0f}"])
    return lines


if __name__ == "__main__":
    size = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    with threadpool_limits(1):
        print_table([f"Window {size:,}", "Mean us", "Worst ms"], measure(size))
