"""What the options do to a monitor: a new one, one in a state, and one from Python."""

from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import onlinesvdd
from onlinesvdd import SVDD, Fleet, Monitor, load
from onlinesvdd.cli.reading import formats, source
from tests.cli import tables
from tests.cli.process import events, invoke
from tests.cli.tables import SENSORS, csv, table

FRAME = table(1500, faults=[(1000, 1060)])
PAST, LATER = FRAME[:800], FRAME[800:]
STATE = ["--state", "state"]


def assert_scores(expected, *arguments):
    told = events(invoke("monitor", *arguments, "--scores", "scores.csv", "--json").stdout)
    assert_allclose(pd.read_csv("scores.csv")["score"], expected["score"], rtol=1e-6)
    return told


def learned(frame=PAST):
    monitor = Monitor()
    monitor.update_many(frame[SENSORS], frame["time"])
    return monitor


def test_every_setting_reaches_a_new_monitor_and_may_be_given_again(save):
    frame = FRAME.assign(mode=np.where(FRAME.index // 40 % 2, "RUNNING", "STOPPED"))
    frame["rpm"] += 500 * (frame["mode"] == "RUNNING")
    options = ["--sensitivity", 2, "--warm-up", 400, "--period", "80,2min", "--context", "mode"]
    options += ["--direction", "FLOW=down", "--tolerance", "flow=0.5,rpm=2", *STATE]
    settings = {
        "sensitivity": 2,
        "warm_up": 400,
        "period": (80, timedelta(minutes=2)),
        "context": ("mode",),
        "direction": {"flow": "down"},
        "tolerance": {"flow": 0.5, "rpm": 2},
    }
    expected = Monitor(**settings).update_many(frame.drop(columns="time"), frame["time"])
    for stop, given in ((500, options), (900, STATE)):
        invoke("monitor", save(csv(frame[:stop])), *given, "--scores", "scores.csv")
    opened, _ = assert_scores(expected, save(csv(frame)), *options)
    assert {name: getattr(load("state")["model"], name) for name in settings} == settings
    assert (opened["kind"], opened["deviations"]["flow"]["how"]) == ("anomaly", "low")
    assert opened["deviations"]["flow"]["expected"] == pytest.approx(32, abs=0.5)
    assert opened["start"] <= opened["opened"]


def test_settings_apply_to_every_key_of_a_state_and_stay(save):
    arguments = ["monitor", "log.csv", "--key", "machine", *STATE]
    save(csv(tables.interleave(a=PAST, b=PAST)))
    invoke(*arguments, "--tolerance", "rpm=1,pressure=1")
    invoke(*arguments, "--sensitivity", 0.5, "--direction", "flow=up", "--tolerance", "rpm=0")
    save(csv(tables.interleave(a=LATER, b=LATER, c=LATER)))
    assert "opened" not in invoke(*arguments).stdout
    fleet = load("state")["model"]
    for key, n_rows in {"a": 1500, "b": 1500, "c": 700}.items():
        it = fleet[key]
        assert (it.n_rows, it.sensitivity, it.tolerance) == (n_rows, 0.5, {"pressure": 1})


@pytest.mark.parametrize("timed", [True, False])
def test_a_sensor_is_dropped_from_a_growing_log(save, timed):
    frame = FRAME if timed else FRAME[SENSORS]
    invoke("monitor", save(csv(frame[:800])), *STATE)
    for stop in (800, 1500):
        result = invoke("monitor", save(csv(frame[:stop])), *STATE, "--ignore", "RPM", "--json")
    assert [list(it["causes"]) for it in events(result.stdout)] == [["flow", "pressure"]] * 2
    monitor = load("state")["model"]
    assert (monitor.n_rows, monitor.features) == (1500, ("flow", "pressure"))


def test_a_new_sensor_is_taken_on_and_an_absent_one_is_missing_until_it_is_dropped(save):
    invoke("monitor", save(csv(table(800))), *STATE)
    later = table(1500).rename(columns={"rpm": "speed"})
    (told,) = events(invoke("monitor", save(csv(later[800:1300])), *STATE, "--json").stdout)
    assert (told["kind"], list(told["causes"])) == ("missing", ["rpm"])
    for stop in (1400, 1500):
        invoke("monitor", save(csv(later[1300:stop])), *STATE, "--ignore", "rpm")
    monitor = load("state")["model"]
    assert (monitor.features, monitor.open_incidents) == (("flow", "pressure", "speed"), [])


def test_freeze_lasts_for_one_run_and_needs_something_learned(save):
    assert "has learned" in invoke("monitor", save(csv(PAST)), "--freeze", status=2).stderr
    invoke("monitor", "log.csv", *STATE)
    monitor = learned()
    monitor.freeze()
    assert_scores(
        monitor.update_many(LATER[SENSORS][:500], LATER["time"][:500]),
        *(save(csv(LATER[:500])), *STATE, "--freeze"),
    )
    invoke("monitor", save(csv(LATER)), *STATE)
    assert not load("state")["model"].frozen


@pytest.mark.parametrize("form", ["dates", "seconds", "arrays"])
def test_a_monitor_from_python_is_a_state(save, form):
    rows = FRAME[SENSORS].to_numpy() if form == "arrays" else FRAME[SENSORS]
    times = {"dates": FRAME["time"], "seconds": tables.seconds(FRAME)}.get(form)
    monitor = Monitor(SVDD(window_size=300), sensitivity=0.7)
    monitor.fit(rows[:800], None if times is None else times[:800])
    onlinesvdd.save(monitor, "state")
    expected = monitor.update_many(rows[800:], None if times is None else times[800:])
    log = save(csv(LATER[SENSORS] if times is None else LATER))
    opened, _ = assert_scores(expected, log, *STATE)
    assert next(iter(opened["causes"])) == "flow"
    assert opened["start"] == (200 if times is None else FRAME["time"][1000].isoformat())


def test_a_fleet_from_python_keeps_its_keys_and_a_monitor_starts_each_key(save):
    fleet = Fleet()
    fleet[7] = learned()
    log = save(csv(LATER.assign(unit=7)))
    for model, key in ((fleet, 7), (learned(), "7")):
        onlinesvdd.save(model, "state")
        if model is fleet:
            assert "--key" in invoke("monitor", log, *STATE, status=2).stderr
        twin = model if model is fleet else Fleet(model)
        expected = twin.update_many(LATER.assign(unit=7), "unit", "time")
        opened, _ = assert_scores(expected, log, *STATE, "--key", "unit")
        assert (opened["key"], list(load("state")["model"])) == ("7", [key])
        Path("scores.csv").unlink()


def test_rows_without_times_are_told_by_their_number_in_the_input(save):
    both = tables.interleave(a=table(1500), b=FRAME).drop(columns="time")
    told = []
    for stop in (2003, 3000):
        result = invoke("monitor", save(csv(both[:stop])), "--key", "machine", *STATE, "--json")
        told += events(result.stdout)
    assert [(it["key"], it["start"]) for it in told] == [("b", 2001)] * 2


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("--sensitivity", "0", "above 0"),
        ("--direction", "flow", "flow=up"),
        ("--direction", "flow=sideways", "sideways"),
        ("--direction", "flwo=up", "no sensor 'flwo'"),
        ("--tolerance", "flow=-1", "'-1'"),
        ("--period", "daily", "'daily'"),
        ("--context", "wind", "'wind'"),
        ("--warm-up", "3", "warm_up"),
    ],
)
def test_a_bad_setting_is_named(save, option, value, cause):
    assert cause in invoke("monitor", save(csv(PAST)), option, value, status=2).stderr


@pytest.mark.parametrize("setting", ["--direction={}=up", "--tolerance={}=1", "--context={}"])
@pytest.mark.parametrize("form", ["long", "json"])
def test_a_file_is_searched_to_its_end_for_a_name(save, monkeypatch, form, setting):
    monkeypatch.setattr(source, "BLOCK_BYTES", 9000)
    monkeypatch.setattr(formats, "BLOCK_CELLS", 300)
    late = PAST.assign(heat=np.where(PAST.index < 700, np.nan, 20.5))
    if form == "long":
        log = [save(csv(tables.narrow(late))), "--tag", "tag"]
    else:
        log = [save(tables.json_lines(PAST[:700]) + tables.json_lines(late[700:]))]
    refusal = invoke("monitor", *log, *STATE, setting.format("haet"), status=2).stderr
    assert "no sensor 'haet'. Found: flow, pressure, rpm, heat" in refusal
    assert not Path("state").exists()
    invoke("monitor", *log, setting.format("HEAT"))
