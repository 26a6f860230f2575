"""A dead sensor, a frozen logger and a silent feed are incidents. Their harmless likes are not."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest

from onlinesvdd import SVDD, Monitor, dumps, loads
from tests.monitoring import streams
from tests.monitoring.streams import DAY, first_cause, minutes, noise, opened

OUTAGES = ("stuck", "missing", "silent")


def outline(monitor):
    return [(it.kind, list(it.causes), it.ended_by) for it in monitor.incidents]


@pytest.mark.parametrize("channels", [[1], [0, 1, 2]])
@pytest.mark.parametrize("kind", ["stuck", "missing"])
def test_sensors_that_repeat_or_stop_are_named(kind, channels):
    rows = noise(3000, 3)
    rows[2000:2144, channels] = rows[1999, channels] if kind == "stuck" else np.nan
    monitor = Monitor()
    readings = monitor.update_many(rows)
    assert outline(monitor) == [(kind, channels, "recovered")]
    (incident,) = monitor.incidents
    assert (incident.start, incident.end) == (2000, 2143)
    assert incident.opened < 2040
    assert readings.state[2100] == (
        "no_data" if (kind, len(channels)) == ("missing", 3) else "normal"
    )


def test_an_outage_runs_beside_an_anomaly():
    rows = noise(2300, 3)
    rows[2000:, 0] = np.nan
    rows[2200:, 1] += 6
    monitor = Monitor()
    monitor.scan(rows)
    monitor = loads(dumps(monitor))
    assert [(it.id, it.kind) for it in monitor.open_incidents] == [(1, "missing"), (2, "anomaly")]
    assert first_cause(monitor.incident) == 1
    monitor.drop(0)
    assert monitor.features == (1, 2)
    assert [it.kind for it in monitor.open_incidents] == ["anomaly"]


@pytest.mark.parametrize("in_blocks", [False, True])
def test_renamed_keys_are_missing(in_blocks):
    frame = pd.DataFrame(noise(1100, 2), columns=["a", "b"])
    monitor = Monitor()
    monitor.scan(frame[:1000])
    renamed = frame[1000:].rename(columns=str.upper)
    if in_blocks:
        monitor.scan(renamed)
    for x in [] if in_blocks else renamed.to_dict("records"):
        monitor.update(x)
    assert outline(monitor) == [("missing", ["a", "b"], None)]


def sunlight(rng, n):
    height = np.sin(2 * np.pi * (np.arange(n) / DAY + 0.05))
    return np.maximum(height, 0) * (800 + 20 * rng.normal(size=n))


RESTING = {
    "set point": lambda rng, n: np.repeat(rng.choice([18.0, 20, 22], n), rng.integers(50, 900, n))[
        :n
    ],
    "coarse": lambda rng, n: np.round(20 + 2 * streams.wander(rng, n, 0.9995)),
    "sunlight": sunlight,
    "rare": lambda rng, n: np.where(rng.random(n) < 0.01, rng.normal(size=n), np.nan),
}


@pytest.mark.parametrize("name", RESTING)
def test_a_sensor_that_rests_by_habit_is_no_outage(name):
    n = 8 * DAY
    rows = np.column_stack([noise(n, 1), RESTING[name](np.random.default_rng(0), n)])
    assert not opened(Monitor().scan(rows, minutes(n)), OUTAGES)


def test_a_gap_is_silence_at_the_next_row():
    times = minutes(2000) + 3600 * (np.arange(2000) >= 1000)
    monitor = Monitor()
    events = monitor.scan(noise(2000, 2), times).events
    assert [(event.kind, event.row) for event in events] == [("opened", 1000), ("ended", 1000)]
    (incident,) = monitor.incidents
    assert (incident.kind, incident.start, incident.end) == ("silent", times[999], times[1000])


def test_silence_is_reported_by_the_clock_once_and_ends_with_a_row():
    times = pd.date_range("2030-01-01", periods=1000, freq="min", tz="UTC")
    monitor = Monitor()
    monitor.scan(noise(1000, 2), times)
    due = monitor.silent_at
    assert times[-1] < due < times[-1] + dt.timedelta(minutes=30)
    assert monitor.check_silence(due - dt.timedelta(seconds=1)) == []
    (event,) = monitor.check_silence(due)
    assert (event.incident.kind, event.incident.start) == ("silent", times[-1])
    monitor = loads(dumps(monitor))
    assert monitor.check_silence(due + dt.timedelta(hours=1)) == []
    assert monitor.silent_at is None
    monitor.update({0: 0.0, 1: 0.0}, times[-1] + dt.timedelta(hours=2))
    assert outline(monitor) == [("silent", [], "recovered")]


def test_a_nightly_gap_is_a_habit_but_a_gap_at_noon_is_not():
    row = np.arange(10 * DAY)
    kept = (row % DAY < 1080) & (abs(row - 9 * DAY - 720) > 30)
    readings = Monitor().scan(noise(kept.sum(), 2), minutes(len(row))[kept])
    starts = [event.incident.start for event in opened(readings, OUTAGES)]
    assert starts == [minutes(1080)[-1], minutes(9 * DAY + 690)[-1]]


@pytest.mark.parametrize("jump", [4e8, -1.7e9, 86_400, -86_400])
@pytest.mark.parametrize("detector", [SVDD, lambda: SVDD(max_age=dt.timedelta(hours=12))])
@pytest.mark.parametrize("wild_row", [1990, 2050])
def test_one_wild_time_neither_ends_nor_hides_an_incident(wild_row, detector, jump):
    rows = noise(2200, 3)
    rows[2000:, 1] += 6
    times = minutes(2200)
    times[wild_row] += jump
    monitor = Monitor(detector(), accept_after=dt.timedelta(hours=6))
    assert len(opened(monitor.scan(rows, times))) == 1
    assert monitor.incident.start == minutes(2001)[-1]


@pytest.mark.parametrize("step", [3600, -3600])
def test_a_step_of_the_clock_does_not_end_an_incident(step):
    rows = noise(2050, 3)
    rows[2000:, 1] += 6
    monitor = Monitor(accept_after=dt.timedelta(hours=1))
    monitor.scan(rows, minutes(2050) + step * (np.arange(2050) > 2020))
    assert monitor.incident.start == minutes(2001)[-1]


def test_a_feed_that_never_starts_after_a_fit_is_silent():
    history = minutes(1000)
    monitor = Monitor().fit(noise(1000, 2), history)
    start = history[-1] + 30 * 86_400
    assert monitor.check_silence(start) == []
    assert start + 500 < monitor.silent_at < start + 700
    (event,) = monitor.check_silence(start + 3600)
    assert (event.incident.kind, event.incident.start) == ("silent", start)
    monitor.update({0: 0.1, 1: 0.2}, start + 4000)
    assert [(it.kind, it.ended_by) for it in monitor.incidents] == [("silent", "recovered")]


def test_a_wild_time_on_an_opening_row_does_not_age_an_incident_that_is_dated_back():
    rows = noise(2300, 1)
    rows[1999] = 5
    rows[2000:2100] += 12
    times = minutes(2300)
    times[2000] += 86_400
    monitor = Monitor(accept_after=np.timedelta64(6, "h"))
    monitor.scan(rows, times)
    anomalies = [it for it in monitor.incidents if it.kind == "anomaly"]
    assert [(it.start, it.ended_by) for it in anomalies] == [(times[1999], "recovered")]


def test_a_stuck_sensor_scores_above_an_ordinary_row():
    rows = noise(2200, 2)
    rows[2000:, 1] = 0.3
    scores = Monitor().scan(rows).score
    assert scores[2020:].min() > np.quantile(scores[1000:2000], 0.8)
