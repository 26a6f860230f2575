import datetime as dt

import numpy as np
import pandas as pd
import pytest

from onlinesvdd import SVDD, Fleet, Monitor, backtest, dumps
from onlinesvdd.monitoring.backtest import match_pages

ROWS = np.random.default_rng(0).normal(size=(2500, 3))
ROWS[1000:1060, 2] += 10
ROWS[2000:2060, 0] -= 10
TIMES = pd.date_range("2024-03-01", periods=len(ROWS), freq="min")
KNOWN = [(600, 650), (1000, 1059)]  # the first shows in no sensor, and the fault at 2000 is unknown


def mask_of(pairs, n_rows=2500):
    return np.array([any(a <= row <= b for a, b in pairs) for row in range(n_rows)])


def counts(result):
    return result.caught, result.missed, result.false_incidents


@pytest.mark.parametrize("seed", range(20))
def test_matching_agrees_with_a_loop(seed):
    random = np.random.default_rng(seed)
    starts = np.arange(0, 400, 25)[random.random(16) < 0.4].tolist()
    runs = [(start, start + int(random.integers(20))) for start in starts]
    pages, warm_up = random.choice(400, seed, replace=False).tolist(), 5 * seed
    matches = match_pages(pages, mask_of(runs, 400), warm_up)
    pages = [page for page in pages if page >= warm_up]
    near = {run: [page for page in pages if run[0] - 10 <= page <= run[1] + 10] for run in runs}
    faults = [run for run in runs if run[0] >= warm_up]
    delays = [min(near[run]) - run[0] for run in faults if near[run]]
    assert matches.delays.tolist() == delays
    false = set(pages).difference(*near.values())
    assert (matches.caught, len(matches.spans)) == (len(delays), len(faults))
    assert sorted(matches.false_pages) == sorted(false)


def test_masks_rows_and_times_give_the_same_and_the_monitor_is_untouched():
    monitor = Monitor()
    before = dumps(monitor)
    by_row = backtest(monitor, ROWS, KNOWN)
    assert counts(by_row) == (1, 1, 1)
    assert by_row == backtest(monitor, ROWS, mask_of(KNOWN).astype(float))
    opening = Monitor().scan(ROWS).events[0].row
    assert by_row.delays == [opening - 1000]
    by_time = backtest(monitor, ROWS, [(TIMES[a], TIMES[b]) for a, b in KNOWN], t=TIMES)
    assert counts(by_time) == (1, 1, 1)
    assert by_time.delays == [dt.timedelta(minutes=opening - 1000)]
    assert by_time.false_per_week == pytest.approx(7 * 1440 / (len(ROWS) - 290), rel=0.01)
    assert dumps(monitor) == before


def test_failures_in_the_warm_up_between_rows_and_outside_are_told_apart():
    result = backtest(Monitor(), ROWS, [(20, 30), (1003.2, 1003.6), (9000, 9100)])
    assert [(it.start, it.in_warm_up) for it in result.failures] == [(20, True), (1004, False)]
    assert (result.caught, result.missed, result.outside) == (1, 1, 1)


def test_each_key_has_its_own_failures_and_its_own_margin():
    healthy = np.random.default_rng(1).normal(size=ROWS.shape)
    rows = np.stack([healthy, ROWS], axis=1).reshape(-1, 3)
    keys, times = ["a", "b"] * len(ROWS), TIMES.repeat(2)
    failures = [(TIMES[1000], TIMES[1059], "a"), (TIMES[1980], TIMES[1994], "b")]
    result = backtest(Fleet(), rows, failures, times, keys=keys)
    assert [(it.key, it.paged is not None) for it in result.failures] == [("a", False), ("b", True)]
    for key, own, failure in zip("ab", (healthy, ROWS), failures, strict=True):
        alone = backtest(Monitor(), own, [failure[:2]], TIMES).false_pages
        assert [it for its_key, it in result.false_pages if its_key == key] == [
            it for _, it in alone
        ]


@pytest.mark.parametrize(
    ("model", "failures", "options", "message"),
    [
        (Monitor, [True, False], {}, "mask of all 2500"),
        (Monitor, np.full(len(ROWS), np.nan), {}, "not nan"),
        (Monitor, [(5, 1)], {}, "ends before"),
        (Monitor, [(1, 5)], {"t": TIMES}, "but t is a naive"),
        (Monitor, [(TIMES[0], TIMES[1])], {}, "row number"),
        (Monitor, [(5000, 5001)], {}, "from 0 to 2499"),
        (Fleet, [(1, 5, "c")], {"keys": ["a"] * len(ROWS)}, "'c'"),
        (Fleet, [], {}, "keys="),
        (SVDD, [], {}, "takes a Monitor"),
    ],
)
def test_what_does_not_fit_is_named(model, failures, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        backtest(model(), ROWS, failures, **options)
