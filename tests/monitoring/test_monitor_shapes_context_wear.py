"""The faults that no single row shows: a wrong cycle, a wrong value for the conditions, wear."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.signal import lfilter

from onlinesvdd import Monitor, dumps, loads
from tests.monitoring import streams
from tests.monitoring.streams import first_cause, minutes, noise, opened

WAVES = {
    "sine": lambda phase: np.sin(2 * np.pi * phase),
    "sawtooth": lambda phase: phase % 1 * 2 - 1,
}
FAULTS = {"flat": None, "reversed": lambda phase: -phase, "fast": lambda phase: 2 * phase}


def with_wrong_cycle(wave, fault, n=4000, start=3000):
    phase = np.arange(n) / 50
    values = WAVES[wave](phase)
    cycle = slice(start, start + 50)
    values[cycle] = WAVES[wave](FAULTS[fault](phase[cycle])) if FAULTS[fault] else 0.0
    return values + 0.1 * noise(n, 1, seed=3)[:, 0]


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("wave", WAVES)
def test_a_wrong_cycle_is_an_incident_of_shape(wave, fault):
    monitor = Monitor()
    (event,) = opened(monitor.scan(with_wrong_cycle(wave, fault)[:, None], minutes(4000)))
    assert 3000 <= event.row < 3075
    assert event.incident.deviations[0].how == monitor.incidents[0].deviations[0].how == "shape"


@pytest.mark.parametrize("n_others", [0, 5])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_cycle_is_found_where_the_phase_wanders(fault, n_others):
    rng = np.random.default_rng(0)
    speed = (1 + 0.05 * np.column_stack([streams.wander(rng, 8000, 0.99) for _ in range(6)])) / 50
    phase = speed.cumsum(axis=0)[:, : n_others + 1]
    cycle = np.flatnonzero(np.floor(phase[:, 0]) == 140)
    rows = WAVES["sine"](phase)
    rows[cycle, 0] = WAVES["sine"](FAULTS[fault](phase[cycle, 0])) if FAULTS[fault] else 0.0
    events = opened(Monitor().scan(rows + 0.05 * rng.normal(size=rows.shape)), since=2000)
    assert [(cycle[0] <= e.row < cycle[0] + 80, first_cause(e.incident)) for e in events] == [
        (True, 0)
    ]


@pytest.mark.parametrize("wobble", [0.002, 0.01, 0.05])
def test_sharp_edges_at_an_unsteady_pace_are_quiet(wobble):
    rng = np.random.default_rng(1)
    speed = 1 + wobble * np.repeat(rng.normal(size=240), 50)
    values = WAVES["sawtooth"](speed.cumsum() / 50) + 0.1 * rng.normal(size=len(speed))
    assert len(opened(Monitor().scan(values[:, None]))) <= 1


def test_a_cycle_that_drops_within_its_range_is_low():
    values = WAVES["sine"](np.arange(4000) / 50) + 0.02 * noise(4000, 1)[:, 0]
    values[3000:3400] -= 0.4
    monitor = Monitor()
    monitor.scan(values[:, None])
    assert [incident.deviations[0].how for incident in monitor.incidents] == ["low"]


def stopped_turbine(n, starts, seed=0):
    """Return a turbine that makes no power from each start, in a wind that is made good."""
    columns = streams.turbine(n, seed)
    wind = columns["wind"]
    for start in starts:
        share = np.interp(np.arange(n), start + np.array([-150, -20, 320, 450]), [0, 1, 1, 0])
        wind = wind + share * (9.5 + wind / 4 - wind)
    columns |= {"wind": wind, "power": streams.power_curve(wind, np.random.default_rng(seed + 1))}
    for start in starts:
        columns["power"][start : start + 300] = 0.0
    return pd.DataFrame(columns)


@pytest.mark.parametrize("seed", range(3))
def test_no_power_in_a_good_wind_is_an_incident_by_default(seed):
    events = opened(Monitor().scan(stopped_turbine(9000, [8000], seed), minutes(9000)), since=4000)
    (stop,) = (event for event in events if 8000 <= event.row < 8300)
    assert stop.incident.deviations["power"].how == "low"


@pytest.mark.parametrize("context", [["wind"], ["wind", "direction"]])
def test_with_context_every_stop_pages_and_only_power_is_blamed(context):
    starts = 5000 + 1300 * np.arange(10)
    frame = stopped_turbine(21_000, starts)[["power", *context]]
    rng = np.random.default_rng(5)
    for start, wind in ((18_500, 0.3), (19_500, 30.0)):
        frame.loc[start : start + 299, "wind"] = wind + 0.2 * rng.random(300)
        frame.loc[start : start + 299, "power"] = streams.power_curve(np.full(300, wind), rng)
    monitor = Monitor(context=context)
    events = opened(monitor.scan(frame, minutes(len(frame))), since=4000)
    assert [event.row for event in events] == pytest.approx(starts, abs=20)
    assert all(list(event.incident.causes) == ["power"] for event in events)
    assert all(event.incident.deviations["power"].expected > 1000 for event in events)


def motor(n=6000):
    rng = np.random.default_rng(0)
    runs = np.searchsorted(rng.uniform(50, 500, n).cumsum() + 400, np.arange(n)) % 2 == 0
    runs[4900:5200] = True
    current = np.where(runs, 40 + rng.normal(size=n), 0.0)
    current[5000:5100] = 0.0
    return pd.DataFrame({"state": np.where(runs, "RUNNING", "STOPPED"), "current": current})


def test_text_conditions_explain_starts_and_stops_but_not_a_fault():
    monitor = Monitor(context="state")
    readings = monitor.scan(motor(), minutes(6000), bands=True)
    (incident,) = monitor.incidents
    assert incident.start == minutes(5001)[-1]
    assert incident.deviations["current"].observed == 0
    assert incident.deviations["current"].expected == pytest.approx(40, abs=1)
    assert np.isnan(readings.expected[:, 0]).all()
    assert readings.expected[5050, 1] == pytest.approx(40, abs=1)


def test_text_conditions_work_alike_in_rows_frames_and_saved_monitors():
    frame = motor()[:5200]
    frame.loc[::7, "state"] = None
    expected = Monitor(context=["state"]).scan(frame).score
    states = [state if isinstance(state, str) else None for state in frame.state]
    other = pl.DataFrame({"state": states, "current": frame.current.to_numpy()})
    assert Monitor(context=["state"]).scan(other).score == pytest.approx(expected)
    monitor = Monitor(context=["state"])
    for i, x in enumerate(frame.to_dict("records")):
        monitor = loads(dumps(monitor)) if i % 1000 == 0 else monitor
        assert monitor.score_one(x) == monitor.update(x).score == pytest.approx(expected[i])


@pytest.mark.parametrize(
    "frame, error, message",
    [
        ({"current": [1.0]}, ValueError, "'state', which is not a column"),
        ({"current": 1.0, "state": [f"id {i}" for i in range(1001)]}, ValueError, "not ids"),
        ({"current": 1.0, "state": [np.inf]}, ValueError, "'state' is infinite"),
        ({"current": ["high"], "state": "on"}, TypeError, "'current'"),
    ],
)
def test_bad_context_is_named_and_changes_nothing(frame, error, message):
    monitor = Monitor(context=["state"])
    before = dumps(monitor)
    with pytest.raises(error, match=message):
        monitor.scan(pd.DataFrame(frame))
    assert dumps(monitor) == before


def worn(seed):
    rows = noise(5000, seed=seed + 10)
    rows[1000:, 3] += np.linspace(0, 10, 4000)
    return rows


@pytest.mark.parametrize("seed", range(3))
def test_wear_after_a_fit_is_one_drift(seed):
    monitor = Monitor().fit(noise(3000, seed=seed))
    readings = monitor.update_many(worn(seed))
    (incident,) = monitor.incidents
    assert (incident.kind, first_cause(incident), incident.end) == ("drift", 3, None)
    assert 1000 < incident.start < incident.opened < 3000
    assert incident.deviations[3].observed - incident.deviations[3].expected == pytest.approx(
        10, abs=1
    )
    assert monitor.incident is incident
    assert readings.state.iloc[-1] == "incident"
    assert readings.alarm.mean() < 0.03


@pytest.mark.parametrize("seed", range(3))
def test_without_a_fit_wear_is_learned(seed):
    assert not opened(Monitor().scan(worn(seed)))


def test_a_sudden_fault_during_a_drift_is_its_own_incident():
    rows = worn(0)
    rows[4500:4550, 0] += 6
    monitor = Monitor().fit(noise(3000))
    status = monitor.scan(rows).status
    assert [incident.kind for incident in monitor.incidents] == ["drift", "anomaly"]
    assert list(status[[4400, 4520, 4700]]) == [1, 2, 1]
    monitor.rebaseline()
    assert monitor.incidents[0].ended_by == "accepted"


def test_a_fit_judges_the_next_row_and_leaves_out_what_is_excluded():
    history = noise(2000, 3)
    history[500:1100, 0] += 7
    monitor = Monitor().fit(history, minutes(2000), exclude=history[:, 0] > 3.5)
    assert (monitor.incidents, monitor.n_rows) == ([], 0)
    later = minutes(30_000)[-100:]
    readings = monitor.scan(noise(100, 3, seed=1) + np.array([7, 0, 0]), later)
    assert (readings.status >= 0).all()
    assert [(i.kind, first_cause(i)) for i in monitor.incidents] == [("anomaly", 0)]


def test_a_long_history_does_not_shrink_to_its_end():
    history = noise(30_000, 3)
    history[2000:6000, :2] += 20
    monitor = Monitor().fit(history)
    live = noise(4500, 3, seed=1)
    live[2000:3500, :2] += 20
    live[4000:4100, :2] += 10
    readings = monitor.scan(live)
    assert [event.incident.start for event in opened(readings)] == [4000]
    assert readings.alarm[:4000].mean() < 0.03


def test_a_fitted_week_is_known_from_the_first_row():
    n = 4 * streams.WEEK
    values = streams.traffic(np.random.default_rng(0), n)[:, None]
    monitor = Monitor().fit(values[: -streams.WEEK], minutes(n)[: -streams.WEEK])
    assert not monitor.scan(values[-streams.WEEK :], minutes(n)[-streams.WEEK :]).events


@pytest.mark.parametrize("exclude", [[True] * 5, [0, 1, 2, 3, 4], [False]])
def test_a_bad_mask_is_refused(exclude):
    with pytest.raises(ValueError, match=r"exclude|nothing to fit"):
        Monitor().fit(noise(5), exclude=exclude)


def test_a_small_odd_wave_outranks_the_beats_of_an_unsteady_pulse():
    rng = np.random.default_rng(0)
    beats = rng.integers(90, 111, 80).cumsum()
    pulses = np.zeros(beats[-1])
    pulses[beats[:-1]] = 1.0
    values = np.convolve(pulses, np.hanning(15), "same") + rng.normal(0, 0.01, len(pulses))
    odd = slice(beats[70] + 30, beats[70] + 60)
    values[odd] += 0.055 * np.hanning(30)
    scores = Monitor().scan(values[:, None]).score
    assert scores[odd].max() > scores[beats[40] : beats[70]].max()


@pytest.mark.parametrize("seed", [5, 6, 8, 9])
def test_winds_stronger_than_any_so_far_are_learned_and_do_not_page(seed):
    frame = pd.DataFrame(streams.turbine(6000, seed))[["power", "wind"]]
    assert not opened(Monitor(context=["wind"]).scan(frame, minutes(6000)))


def test_a_sensor_that_the_context_does_not_explain_is_still_watched():
    rows = np.arange(4000)
    heat = 40 + 3 * np.sin(rows / 300) + 0.1 * noise(4000, 1)[:, 0]
    heat[2300:2350] += 4
    frame = pd.DataFrame({"heat": heat, "mode": np.where(rows % 1000 < 700, "on", "off")})
    events = opened(Monitor(context=["mode"]).scan(frame))
    assert events[0].row == 2300 and events[-1].row <= 2351


def lagged(values, gain):
    return lfilter([gain], [1, gain - 1], values - values[0]) + values[0]


RESPONSES = {
    "lag": lambda runs: lagged(runs, 0.3),
    "slow lag": lambda runs: lagged(runs, 0.02),
    "ramp": lambda runs: np.convolve(runs, np.ones(8) / 8)[: len(runs)],
    "delay": lambda runs: np.roll(runs, 2),
    "coasting": lambda runs: np.maximum(runs, lagged(runs, 0.1)),
    "inrush": lambda runs: runs * (3.5 - 2.5 * lagged(runs, 0.5)),
}


@pytest.mark.parametrize("response", RESPONSES)
def test_a_machine_may_take_time_to_start_and_stop(response):
    rng = np.random.default_rng(1)
    runs = np.searchsorted(rng.uniform(100, 700, 60).cumsum() + 200, np.arange(16_000)) % 2 == 0
    runs[14_000:15_200] = True
    current = 40 * RESPONSES[response](runs.astype(float))
    current[15_000:15_100] = 0.0
    state = np.where(runs, "RUNNING", "STOPPED")
    frame = pd.DataFrame({"current": current + rng.normal(0, 0.5, len(runs)), "state": state})
    events = opened(Monitor(context=["state"]).scan(frame), since=5000)
    assert [event.row for event in events] == [15_000]


def test_a_motor_that_fails_to_start_pages():
    rng = np.random.default_rng(2)
    runs = np.searchsorted(rng.uniform(100, 700, 60).cumsum() + 200, np.arange(9000)) % 2 == 0
    runs[8000:] = np.arange(1000) >= 500
    current = 40 * lagged(runs * (np.arange(9000) < 8000.0) * 1.0, 0.3)
    frame = pd.DataFrame({"current": current + rng.normal(0, 0.5, 9000), "runs": runs})
    (event,) = opened(Monitor(context=["runs"]).scan(frame), since=4000)
    assert 8500 <= event.row < 8530
