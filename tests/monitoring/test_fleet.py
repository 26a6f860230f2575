"""A fleet is its separate models, whatever the threads and batches."""

import datetime as dt
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest

import onlinesvdd
from bench import streams
from onlinesvdd import SVDD, ChangeDetector, Fleet, Monitor
from tests.saved import FOLDER

SENSORS = ["a", "b", "c"]
START = dt.datetime(2025, 1, 1)


def plant(n=4000):
    """Four interleaved machines. One has a fault, and one lacks a sensor."""
    frame = pd.DataFrame(streams.make("gaussian", n, 3), columns=SENSORS, index=np.arange(n)[::-1])
    frame["machine"] = np.random.default_rng(1).choice(list("wxyz"), n)
    frame["time"] = pd.date_range(START, periods=n, freq="s")
    frame.loc[(frame.machine == "x") & (frame.index < n // 3) & (frame.index > n // 6), "b"] += 8
    frame.loc[frame.machine == "z", "c"] = np.nan
    return frame


@pytest.mark.parametrize(("n_threads", "batch"), [(1, 4000), (3, 4000), (2, 333), (2, 7)])
def test_readings_equal_those_of_separate_monitors(n_threads, batch):
    frame, fleet = plant(), Fleet(Monitor(), n_threads=n_threads)
    parts = [frame[i : i + batch] for i in range(0, len(frame), batch)]
    readings = pd.concat([fleet.update_many(part, key="machine", t="time") for part in parts])
    assert readings.index.equals(frame.index)
    for key, rows in frame.groupby("machine"):
        monitor = Monitor()
        expected = monitor.update_many(rows[SENSORS], t=rows.time)
        pd.testing.assert_frame_equal(readings.loc[rows.index], expected, check_exact=True)
        assert fleet[key].incidents == monitor.incidents
    assert fleet["x"].incidents


@pytest.mark.parametrize("model", [Monitor(), SVDD(max_age=300), ChangeDetector()], ids=str)
def test_rows_frames_and_polars_agree(model):
    frame, by_row = plant(), Fleet(model)
    for record in frame.to_dict("records"):
        by_row.update(record.pop("machine"), record, t=record.pop("time"))
    for table in (frame, pl.from_pandas(frame)):
        fleet = Fleet(model)
        assert len(fleet.update_many(table, key="machine", t="time")) == len(frame)
        assert len(fleet.update_many(table[:0], key="machine", t="time")) == 0
        assert onlinesvdd.dumps(fleet) == onlinesvdd.dumps(by_row)


@pytest.mark.parametrize("model", [Monitor(), ChangeDetector()], ids=str)
def test_events_carry_their_key_and_row(model):
    frame = plant()
    scan = Fleet(model).scan(frame[SENSORS], frame.machine.tolist())
    assert "x" in scan.event_keys
    assert scan.event_rows == sorted(scan.event_rows)
    assert frame.machine.iloc[scan.event_rows].tolist() == scan.event_keys
    first = scan.event_rows[scan.event_keys.index("x")]
    assert 2666 < first < 3100


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("a", np.inf, "key 'new'.*'a' is infinite"),
        ("a", "text", "key 'new'.*'a' is 'text'"),
        ("time", None, "key 'new'.*time"),
        ("machine", None, "key is missing in row 99"),
    ],
)
def test_a_bad_row_names_its_key_and_changes_nothing(column, value, cause):
    frame, fleet = plant(200), Fleet()
    fleet.update_many(frame[:100], key="machine", t="time")
    before, bad = onlinesvdd.dumps(fleet), frame[100:].astype({"a": object})
    bad.loc[0, "machine"] = "new"
    bad.loc[0, column] = value
    with pytest.raises((TypeError, ValueError), match=cause):
        fleet.update_many(bad, key="machine", t="time")
    with pytest.raises(ValueError, match=r"key 'new'.*infinite"):
        fleet.update("new", {"a": np.inf})
    assert onlinesvdd.dumps(fleet) == before


def test_a_kernel_that_fails_for_one_key_changes_no_model():
    def kernel(A, B):
        return np.where(np.abs(B).max() > 100, np.nan, A @ B.T)

    frame, fleet = plant(200), Fleet(SVDD(kernel=kernel, scale=False))
    fleet.update_many(frame[:100], key="machine", t="time")
    before = onlinesvdd.dumps(fleet)
    frame.loc[0, "a"] = 1000
    with pytest.raises(ValueError, match=f"key '{frame.machine[0]}'.*NaN"):
        fleet.update_many(frame[100:], key="machine", t="time")
    assert onlinesvdd.dumps(fleet) == before


def test_keys_are_limited_and_idle_ones_can_be_evicted():
    fleet = Fleet(max_keys=3)
    for second, key in enumerate("abcb"):
        fleet.update(key, {"x": 1}, t=second)
    with pytest.raises(ValueError, match="'d' is one more than max_keys=3"):
        fleet.scan([[1], [2]], ["d", "e"])
    assert list(fleet.evict_idle(since=2)) == ["a"]
    assert list(fleet.evict_idle(rows=1)) == ["c"]
    fleet.update("d", {"x": 1})
    assert list(fleet) == ["b", "d"]


def test_a_fleet_saves_and_loads_as_one():
    frame, fleet = plant(), Fleet()
    fleet.update_many(frame[:3000], key="machine", t="time")
    copies = onlinesvdd.loads(onlinesvdd.dumps(fleet)), pickle.loads(pickle.dumps(fleet))
    expected = fleet.update_many(frame[3000:], key="machine", t="time")
    for other in copies:
        readings = other.update_many(frame[3000:], key="machine", t="time")
        pd.testing.assert_frame_equal(readings, expected, rtol=1e-6)


def test_a_released_fleet_still_opens():
    saved = onlinesvdd.load(FOLDER / "fleet.v1.svdd")
    scores = saved["fleet"].scan(saved["rows"], saved["keys"]).result
    assert scores == pytest.approx(saved["scores"], rel=1e-6)


@pytest.mark.parametrize(("n_rows", "limit"), [(10, 100_000), (5000, 3_000_000)])
def test_memory_for_each_monitor(n_rows, limit):
    rows, keys = streams.make("gaussian", 10 * n_rows, 8), np.arange(10 * n_rows) % 10
    Fleet().scan(rows[:100], keys[:100])  # load the compiled code first
    tracemalloc.start()
    try:
        fleet = Fleet()
        fleet.scan(rows, keys)
        assert tracemalloc.get_traced_memory()[0] < limit * len(fleet)
    finally:
        tracemalloc.stop()
