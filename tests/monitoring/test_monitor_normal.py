"""Healthy instruments of every kind are quiet, and do not blind the monitor to a fault."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from onlinesvdd import Monitor
from tests.monitoring import streams
from tests.monitoring.streams import DAY, HEALTHY, WEEK, first_cause, minutes, noise, opened

EVERY_KIND = ("anomaly", "drift", "stuck", "missing", "silent")
JUDGED = 20_000


def settling(name):
    return 290 if name.startswith("rounded") else 2 * WEEK if name == "traffic" else WEEK


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_channel_is_quiet(name):
    n = settling(name) + JUDGED
    readings = Monitor().scan(HEALTHY[name](np.random.default_rng(1), n)[:, None], minutes(n))
    assert len(opened(readings, EVERY_KIND, n - JUDGED)) <= 1
    assert readings.alarm[-JUDGED:].mean() <= 0.02


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_channel_hides_no_fault_beside_it(name):
    n = settling(name) + JUDGED
    rows = np.column_stack([noise(n, 3), HEALTHY[name](np.random.default_rng(2), n)])
    starts = n - JUDGED + 500 + 1930 * np.arange(10)
    is_faulty = np.zeros(n, bool)
    for k, start in enumerate(starts):
        rows[start : start + 20, k % 2] += 6
        is_faulty[start : start + 50] = True
    readings = Monitor().scan(rows, minutes(n))
    pages = [event.row for event in opened(readings, EVERY_KIND, n - JUDGED)]
    assert is_faulty[pages].sum() >= 9
    assert (~is_faulty[pages]).sum() <= 1
    assert readings.alarm[-JUDGED:][~is_faulty[-JUDGED:]].mean() <= 0.02


def pages_in(values, start, stop, **settings):
    monitor = Monitor(**settings)
    readings = monitor.scan(values[:, None], minutes(len(values)))
    ids = [event.incident.id for event in opened(readings) if start <= event.row < stop]
    return [incident for incident in monitor.incidents if incident.id in ids]


@pytest.mark.parametrize("mean", [0.005, 0.05, 0.5])
def test_a_burst_of_counts_is_an_incident(mean):
    values = streams.counts(mean)(np.random.default_rng(0), 12_000)
    values[11_000:11_015] = 25
    (incident,) = pages_in(values, 11_000, 12_000)
    assert incident.deviations[0].how == "high"


@pytest.mark.parametrize("factor, n_pages", [(1.0008, 0), (2, 1)])
def test_only_a_large_move_of_a_constant_pages(factor, n_pages):
    rows = np.tile([12.5, 3.0, 0.0], (3000, 1))
    rows[2000, 0] *= factor
    readings = Monitor().scan(rows, minutes(3000))
    assert [event.row for event in opened(readings, EVERY_KIND)] == [2000] * n_pages
    assert not np.delete(readings.alarm, 2000).any()


def test_a_busy_total_that_stalls_is_an_incident():
    values = streams.total(np.random.default_rng(0), 5000)
    values[4000:4060] = values[4000]
    values[4060:] -= values[4060] - values[4000]
    (incident,) = pages_in(values, 300, 5000)
    assert incident.deviations[0].how == "low"
    assert incident.deviations[0].expected == pytest.approx(20, abs=2)


@pytest.mark.parametrize("hour, change, how", [(6, -60, "low"), (12, 60, "high")])
def test_a_morning_job_that_is_missing_or_late_is_an_incident(hour, change, how):
    values = streams.job(np.random.default_rng(0), 10 * DAY)
    start = 9 * DAY + 60 * hour + 3
    values[start : start + 20] += change
    (incident,) = pages_in(values, WEEK, len(values))
    assert incident.start == pytest.approx(minutes(start + 1)[-1], abs=600)
    assert incident.deviations[0].how == how


def test_a_night_time_value_at_noon_is_an_incident():
    values = streams.traffic(np.random.default_rng(0), 17 * DAY)
    noon = 16 * DAY + 720
    values[noon : noon + 15] = 100
    (incident,) = pages_in(values, 2 * WEEK, len(values))
    deviation = incident.deviations[0]
    assert (deviation.how, deviation.observed) == ("low", 100)
    assert deviation.expected == pytest.approx(1000, rel=0.1)


@pytest.mark.parametrize("first_day", ["2030-03-11", "2030-10-07"])
def test_a_daily_cycle_follows_local_time_through_a_change_of_the_clocks(first_day):
    times = pd.date_range(first_day, periods=24 * DAY, freq="min", tz="Europe/Oslo")
    local = (times.tz_localize(None) - pd.Timestamp(first_day)) // dt.timedelta(minutes=1)
    rng = np.random.default_rng(0)
    rows = np.column_stack([make(rng, 25 * DAY)[local] for make in (streams.traffic, streams.job)])
    assert not opened(Monitor().scan(rows, times), EVERY_KIND, 2 * WEEK)


@pytest.mark.parametrize("junk", [0, 100, 255])
def test_junk_in_the_warm_up_hides_no_fault(junk):
    rows = noise(600, 4)
    rows[junk : junk + 30, 0] = 9999
    rows[400:430, 0] += 8
    (event,) = opened(Monitor().scan(rows, minutes(600)))
    assert 400 <= event.row < 410
    assert first_cause(event.incident) == 0


def test_junk_that_has_become_a_level_is_forgotten():
    rows = noise(2600, 2)
    rows[100:200, 0] = 1e8 + 1e6 * rows[100:200, 0]
    rows[2500:2540, 0] += 8
    assert any(2500 <= event.row < 2510 for event in opened(Monitor().scan(rows)))


def test_a_machine_that_is_off_at_weekends_keeps_its_running_level():
    is_on = np.arange(3000, 3 * 10_080) % 10_080 < 7200
    wobble = noise(len(is_on), 1)
    readings = Monitor().scan(np.where(is_on[:, None], 100 + 10 * wobble, 0.001 * wobble))
    switches = np.flatnonzero(np.diff(is_on)) + 1
    pages = np.array([event.row for event in opened(readings)])
    # Only the first stop and start are news. The second weekend spans a review.
    assert [abs(pages - row).min() < 100 for row in switches] == [True, True, False, False, False]


@pytest.mark.parametrize("length", [60, 1500])
@pytest.mark.parametrize("direction, hows", [(None, ["low", "high"]), ({0: "up"}, ["high"])])
def test_a_fall_and_a_rise_are_told_apart(direction, hows, length):
    mean = np.full(6000, 40)
    mean[2000 : 2000 + length] = 5
    mean[2000 + length :] = 40 if length == 60 else 5
    mean[5000:5060] = 90
    values = np.random.default_rng(0).poisson(mean).astype(float)
    incidents = pages_in(values, 0, 6000, direction=direction)
    assert [incident.deviations[0].how for incident in incidents] == hows


@pytest.mark.parametrize("shift, n_pages", [(8, 0), (25, 1)])
def test_a_deviation_within_the_tolerance_is_no_fault(shift, n_pages):
    rows = noise(3000, 3) @ (np.eye(3) + 0.2)
    rows[2000:2100, 1] += shift
    assert len(opened(Monitor(tolerance={1: 15}).scan(rows))) == n_pages


def test_a_higher_sensitivity_opens_more_incidents_and_changes_no_score():
    rows = noise(12_000, 3)
    for k, size in enumerate(np.geomspace(0.5, 8, 20)):
        rows[1000 + 530 * k :][:25, k % 3] += size
    scans = [Monitor(sensitivity=value).scan(rows) for value in (0.25, 1, 3)]
    low, usual, high = (len(opened(scan)) for scan in scans)
    assert low < usual < high
    assert scans[0].score == pytest.approx(scans[2].score)


@pytest.mark.parametrize(
    "period, cycle", [("auto", 137), ("auto", 1100), (900, 900), (dt.timedelta(hours=7), 420)]
)
def test_a_cycle_of_any_length_is_followed(period, cycle):
    n = 18 * cycle + 2000
    values = 10 * np.sin(2 * np.pi * np.arange(n) / cycle) + noise(n, 1)[:, 0]
    monitor = Monitor(period=period)
    readings = monitor.scan(values[:, None], minutes(n), bands=True)
    assert np.std((values - readings.expected[:, 0])[-cycle:]) < values.std() / 4
    assert not opened(readings, since=n - 5 * cycle)


def test_no_period_means_no_cycle():
    values = streams.job(np.random.default_rng(0), 6 * DAY)
    assert len(pages_in(values, 3 * DAY, 6 * DAY, period=None)) == 3


def test_a_misspelt_sensor_in_a_limit_is_named():
    with pytest.warns(UserWarning, match=r"names \['flw'\]"):
        Monitor(tolerance={"flw": 1, 0: 1}).scan(noise(600, 2))


def test_a_coarse_sensor_that_rests_may_move_by_one_step():
    start = [22] * 100 + [23, 22, 21, 22, 24, 22, 23, 22, 21, 22]
    values = np.concatenate([start, np.full(3000, 22), np.full(600, 23), np.full(600, 35)])
    events = opened(Monitor().scan(values[:, None]))
    assert [event.incident.start for event in events] == [len(values) - 600]


def test_a_machine_that_comes_nearly_back_from_a_large_fault_has_recovered():
    rows = noise(3000, 3)
    rows[2000:2300, 0] += 100
    rows[2300:2450, 0] += 2
    rows[2700:2750, 0] += 4
    monitor = Monitor()
    readings = monitor.scan(rows, bands=True)
    assert readings.spread[1000:, 0] == pytest.approx(1, abs=0.25)
    large, small = monitor.incidents
    assert large.end < 2340 and 2700 <= small.start < 2710


@pytest.mark.parametrize(("offset", "n_incidents"), [(0.4, 0), (1.5, 1)])
def test_twin_sensors_may_differ_by_a_little_of_their_spread(offset, n_incidents):
    rows = noise(3000, 20)
    rows[:, 1] = rows[:, 0] + 0.02 * rows[:, 1]
    rows[2000:2300, 1] += offset
    assert len(opened(Monitor().scan(rows))) == n_incidents


def test_a_sensor_that_appears_late_has_a_warm_up_of_its_own():
    n_false = 0
    for seed in range(10):
        rows = noise(3600, 3, seed=seed)
        rows[:, 2] = lfilter([1], [1, -0.9], rows[:, 2])
        rows[:2000, 2] = np.nan
        rows[2100:2130, 0] += 8  # The others are watched meanwhile,
        rows[3000:3030, 2] += 25  # and it is afterwards.
        readings = Monitor().scan(rows)
        pages = {event.row // 50 * 50: first_cause(event.incident) for event in opened(readings)}
        assert (pages.pop(2100), pages.pop(3000)) == (0, 2)
        n_false += len(pages)
    assert n_false <= 1


def test_a_slow_sensor_that_falls_quiet_shows_it_within_five_readings():
    rows = noise(40_200, 2)
    rows[40_000:, 0] *= 0.01
    rows[np.arange(len(rows)) % 20 > 0, 0] = np.nan
    monitor = Monitor()
    monitor.scan(rows[:40_100])
    activity = monitor._guard.evidence.motion.activity
    assert activity.last[0] < activity.center[0] / 2
