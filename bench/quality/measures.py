"""The measures of a verdict on a labelled stream, and their means. None is point-adjusted."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

from bench.datasets import Stream
from bench.quality.contenders import Contender, Verdict
from onlinesvdd.monitoring.backtest import match_pages

HIT_ROWS = 100  # The UCR archive allows this distance from the anomaly.
NAB_FALSE_COST = 0.11  # This is from NAB's standard profile, where a miss costs 1.

MEANS = ["ROC-AUC", "Average precision", "Alarms on normal rows"]
COUNTS = ["Faults", "Faults paged", "False pages"]
FORMATS = {
    "ROC-AUC": ".3f",
    "Average precision": ".3f",
    "Page F1": ".3f",
    "Faults": ",.0f",
    "Faults paged": ",.0f",
    "False pages": ",.0f",
    "Alarms on normal rows": ".1%",
}


def of_file(stream: Stream, verdict: Verdict) -> dict[str, float]:
    """Return the `COUNTS`, and the `MEANS` too if the file has both classes."""
    matches = match_pages(verdict.pages, stream.labels, stream.warm_up)
    figures: dict[str, float] = {
        "Faults": len(matches.spans),
        "Faults paged": matches.caught,
        "False pages": len(matches.false_pages),
    }
    if stream.has_both_classes:
        labels = stream.labels[stream.warm_up :]
        score = verdict.score[stream.warm_up :]
        figures["ROC-AUC"] = roc_auc_score(labels, score)
        figures["Average precision"] = average_precision_score(labels, score)
        figures["Alarms on normal rows"] = verdict.alarm[stream.warm_up :][~labels].mean()
    return figures


def by_file(judge: Contender, streams: Sequence[Stream]) -> pd.DataFrame:
    """Return a row of figures for each stream, under its family's name."""
    figures = [of_file(stream, judge(stream)) for stream in streams]
    return pd.DataFrame(figures, [stream.family for stream in streams], MEANS + COUNTS)


def by_family(files: pd.DataFrame) -> pd.DataFrame:
    """Average the `MEANS` over each family's files, and pool the pages."""
    groups = files.groupby(level=0, sort=False)
    families = groups[MEANS].mean().join(groups[COUNTS].sum())
    return families.assign(
        **{"Page F1": 2 * families["Faults paged"] / families[COUNTS].sum(axis=1)}
    )


def overall(families: pd.DataFrame) -> pd.Series:
    """Sum the counts over families, and average the rest."""
    return pd.concat([families.drop(columns=COUNTS).mean(), families[COUNTS].sum()])


def cells(figures: pd.Series, names: Iterable[str] = FORMATS) -> list[str]:
    return [format(figures[name], FORMATS[name]) for name in names]


def is_hit(stream: Stream, score: np.ndarray) -> bool:
    """Whether the highest score after the warm-up lies near an anomalous row."""
    top = stream.warm_up + score[stream.warm_up :].argmax()
    return bool(stream.labels[max(top - HIT_ROWS, 0) : top + HIT_ROWS + 1].any())


def _nab_sigmoid(position: float) -> float:
    return -1.0 if position > 3 else 2 / (1 + math.exp(5 * position)) - 1


def _nab_total(stream: Stream, pages: Iterable[int]) -> float:
    """A window earns most for an early page. A false page costs less just after a window."""
    earned = dict.fromkeys(stream.windows, -1.0)
    false = 0.0
    for page in (page for page in pages if page >= stream.warm_up):
        begun = [window for window in stream.windows if window[0] <= page]
        if not begun:
            false -= NAB_FALSE_COST
            continue
        start, stop = window = max(begun)
        if page < stop:
            reward = _nab_sigmoid((page - stop) / (stop - start)) / _nab_sigmoid(-1)
            earned[window] = max(earned[window], reward)
        else:
            false += NAB_FALSE_COST * _nab_sigmoid((page - stop + 1) / (stop - start - 1))
    return sum(earned.values()) + false


def nab_score(streams: Sequence[Stream], pages: Iterable[Iterable[int]]) -> float:
    """Return NAB's standard score: 0 for no pages, and 100 for perfect ones."""
    n_windows = sum(len(stream.windows) for stream in streams)
    total = sum(_nab_total(*pair) for pair in zip(streams, pages, strict=True))
    return 100 * (total + n_windows) / (2 * n_windows) if n_windows else math.nan
