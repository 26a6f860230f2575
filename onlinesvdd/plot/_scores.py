"""A monitor's scores against its threshold."""

from collections.abc import Iterable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from onlinesvdd.monitoring.incident import Reading, Readings


def scores(readings: pd.DataFrame | Readings | Iterable[Reading], ax: Axes | None = None) -> Axes:
    """Draw the score and the threshold, with alarms marked and incidents shaded.

    `readings` comes from `Monitor.update_many` or `Monitor.scan`, or is a list of what
    `Monitor.update` returned. A frame's index is the horizontal axis.
    """
    frame = _as_frame(readings)
    if ax is None:
        ax = plt.subplots(figsize=(10, 3.2), layout="constrained")[1]
    x = frame.index
    score, threshold = (frame[name].to_numpy(float) for name in ("score", "threshold"))
    alarm, state = frame["alarm"].to_numpy(bool), frame["state"].to_numpy(str)
    judged = np.where(score > 0, score, np.nan)
    ax.plot(x, judged, color="tab:blue", linewidth=0.7, label="score")
    ax.plot(x, np.where(np.isfinite(threshold), threshold, np.nan), "k--", lw=1, label="threshold")
    ax.plot(x[alarm], score[alarm], ".", color="tab:red", markersize=3, label="alarm")
    for name, color in (("warming_up", "tab:gray"), ("incident", "tab:red")):
        edges = np.flatnonzero(np.diff(state == name, prepend=False, append=False)).reshape(-1, 2)
        for k, (start, stop) in enumerate(edges):
            label = None if k else name.replace("_", " ")
            ax.axvspan(x[start], x[stop - 1], color=color, alpha=0.15, linewidth=0, label=label)
    ax.set(xlabel=x.name or ("time" if isinstance(x, pd.DatetimeIndex) else "row"), ylabel="score")
    ax.set_ylim(bottom=0)
    ax.margins(x=0)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=5, frameon=False, borderpad=0)
    return ax


def _as_frame(readings: Any) -> pd.DataFrame:
    if isinstance(readings, Readings):
        return readings.to_frame()
    if isinstance(readings, pd.DataFrame):
        return readings
    return pd.DataFrame(list(readings), columns=list(Reading._fields))
