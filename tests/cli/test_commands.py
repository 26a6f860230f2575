import os
import subprocess
import sys
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import onlinesvdd
from onlinesvdd.cli.reading import source
from tests.cli import tables
from tests.cli.process import COMMAND, ENVIRONMENT, events, invoke
from tests.cli.tables import SENSORS, SPELLINGS, csv, outline, table

FAULTY = table(1500, faults=[(700, 760), (1200, 1260)])


def scores_of(*arguments):
    invoke(*arguments, "--scores", "scores.csv")
    return pd.read_csv("scores.csv")


def test_a_fault_is_told_when_it_opens_and_ends_and_in_the_summary(save):
    result = invoke("monitor", save(csv(FAULTY)))
    lines = result.stdout.splitlines()
    assert ["opened" in line for line in lines] == [True, False, True, False]
    assert lines[0].startswith("2024-03-15 00:09:4")
    assert all("; flow " in line for line in lines)
    assert "1,500 rows of 3 sensors, from 2024-03-14 23:58:00" in result.stderr
    assert "2 incidents" in result.stderr


def test_an_incident_that_is_still_open_is_summed_up_as_it_stands(save):
    monitor = onlinesvdd.Monitor()
    monitor.update_many(FAULTY[SENSORS][:750])
    last = invoke("monitor", save(csv(FAULTY[:750]))).stderr.splitlines()[-1]
    assert "still open" in last


@pytest.mark.parametrize("command", ["monitor", "changes"])
def test_a_table_too_short_to_judge_is_not_called_healthy(save, command):
    assert "Nothing was judged" in invoke(command, save(csv(table(50)))).stderr


def test_json_holds_the_incidents_of_the_library(save):
    monitor, incidents = onlinesvdd.Monitor(), {}
    for row in FAULTY[SENSORS].to_dict("records"):
        if incident := monitor.update(row).incident:
            incidents[incident.id] = incident
    told = events(invoke("monitor", save(csv(FAULTY[SENSORS])), "--json").stdout)
    assert [event["event"] for event in told] == ["opened", "ended"] * 2
    assert (told[0]["end"], told[0]["ended_by"], told[0]["key"]) == (None, None, None)
    for event in told[1::2]:
        incident = incidents[event["id"]]
        assert (event["start"], event["ended_by"]) == (incident.start, "recovered")
        assert event["peak"] == pytest.approx(incident.peak)
        assert event["causes"] == pytest.approx(incident.causes)


@pytest.mark.parametrize("name", ["plain.csv", "month first.csv", "objects.jsonl", "table.parquet"])
def test_scores_equal_the_library(save, monkeypatch, name):
    monkeypatch.setattr(source, "BLOCK_BYTES", 9000)
    scores = scores_of("monitor", save(SPELLINGS[name](FAULTY), name))
    expected = onlinesvdd.Monitor().update_many(FAULTY[SENSORS])
    for column in ("score", "threshold", "alarm"):
        assert_allclose(scores[column], expected[column], rtol=1e-9)
    assert (pd.to_datetime(scores["time"]) == FAULTY["time"]).all()


@pytest.mark.parametrize("model", ["SVDD", "Ellipsoid"])
def test_options_reach_the_model(save, model):
    options = ["--model", model, "--window", 200, "--alarm-rate", 0.05, "--accept-after", "30s"]
    scores = scores_of("monitor", save(csv(FAULTY)), *options, "--columns", "flow,rpm")
    detector = getattr(onlinesvdd, model)(window_size=200)
    monitor = onlinesvdd.Monitor(detector, alarm_rate=0.05, accept_after=timedelta(seconds=30))
    expected = monitor.update_many(FAULTY[["flow", "rpm"]], t=tables.seconds(FAULTY))
    assert_allclose(scores[["score", "threshold"]], expected[["score", "threshold"]], rtol=1e-9)


def test_stray_cells_are_not_measured_and_are_counted(save):
    frame = FAULTY.astype({"rpm": object})
    frame.loc[[0, 300], "rpm"] = ["Bad", "#N/A"]
    result = invoke("monitor", save(csv(frame)), "--scores", "scores.csv")
    assert "2 in rpm ('Bad')" in result.stderr
    measured = frame[SENSORS].apply(pd.to_numeric, errors="coerce")
    expected = onlinesvdd.Monitor().update_many(measured)
    assert_allclose(pd.read_csv("scores.csv")["score"], expected["score"], rtol=1e-9)


def test_each_key_is_monitored_apart_and_stays_text(save):
    other = table(1500).assign(flow=lambda frame: frame["flow"] + 100)
    log = save(csv(tables.interleave(**{"=1+1": FAULTY, "b\nc": other})))
    scores = scores_of("monitor", log, "--key", "machine")
    for key, frame in (("'=1+1", FAULTY), ("b\nc", other)):
        expected = onlinesvdd.Monitor().update_many(frame[SENSORS])
        assert_allclose(scores["score"][scores["key"] == key], expected["score"], rtol=1e-9)
    told = events(invoke("monitor", log, "--key", "machine", "--json").stdout)
    assert [event["key"] for event in told] == ["=1+1"] * 4


@pytest.mark.parametrize("keyed", [False, True])
@pytest.mark.parametrize("command", ["monitor", "changes"])
def test_half_a_file_and_then_all_of_it_is_one_run(save, command, keyed):
    frame = tables.interleave(a=FAULTY, b=table(1500)) if keyed else FAULTY
    arguments = [command, "log.csv", "--json", *["--key", "machine"] * keyed]
    half = 730 * (1 + keyed)  # inside the first fault
    save(csv(frame))
    unbroken, expected = events(invoke(*arguments).stdout), scores_of(*arguments)
    told = []
    for part in (csv(frame[:half]).rstrip(), csv(frame), csv(frame)):
        save(part)
        told += events(invoke(*arguments, "--state", "state", "--scores", "parts.csv").stdout)
    assert unbroken
    assert outline(told) == outline(unbroken)
    assert_allclose(pd.read_csv("parts.csv")["score"], expected["score"], rtol=1e-6)


def test_other_input_is_new_rows_and_may_then_grow(save):
    def new_rows(frame):
        result = invoke("monitor", save(csv(frame)), "--state", "state")
        return result.stderr.split("\n\n")[1].splitlines()[0]

    assert new_rows(FAULTY[:400]).startswith("400 rows")
    assert new_rows(FAULTY[400:500].rename(columns=str.upper)).startswith("100 rows of 3")
    assert new_rows(FAULTY[400:550]).startswith("50 rows")
    assert new_rows(FAULTY[:560]).startswith("10 rows")
    assert new_rows(FAULTY[:560]) == "No new rows."
    assert onlinesvdd.load("state")["sensors"] == SENSORS


@pytest.mark.parametrize("first", [0, 900], ids=["the same log", "the next log"])
def test_a_resumed_summary_and_report_say_what_they_cover(save, first):
    arguments = ["monitor", "log.csv", "--state", "state", "--report", "out.html"]
    report = save(csv(FAULTY[:900])).with_name("out.html")
    assert "new rows" not in invoke(*arguments).stderr
    save(csv(FAULTY[first:1100]))
    for text in (invoke(*arguments).stderr, page := report.read_text("utf-8")):
        assert "not the 900 of earlier runs" in text
        assert "No incidents in the new rows" in text
    assert "out.html is not written" in invoke(*arguments).stderr
    assert report.read_text("utf-8") == page


def test_of_a_key_with_no_new_rows_a_resumed_run_tells_only_the_silence(save):
    arguments = ["monitor", "log.csv", "--key", "machine", "--state", "state"]
    save(csv(tables.interleave(a=FAULTY[:730], b=table(1500)[:730])))
    assert "Incident open" in invoke(*arguments).stderr
    report = save(csv(table(1500)[730:800].assign(machine="b"))).with_name("out.html")
    result = invoke(*arguments, "--report", report)
    assert result.stdout.endswith("a: incident 2 opened; no rows\n")
    assert "1 incident in the new rows" in result.stderr
    assert "No rows since" in report.read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "frame", "message"),
    [
        (["monitor", "--window", 50], FAULTY, "--window 50"),
        (["monitor", "--model", "ellipsoid"], FAULTY, "--model svdd"),
        (["monitor", "--key", "machine"], FAULTY.assign(machine="a"), "no --key"),
        (["changes"], FAULTY, "onlinesvdd monitor"),
        (["monitor", "--warm-up", 500], FAULTY, "--warm-up 290"),
        (["monitor"], FAULTY[["time"]].assign(heat=1.0), "none of them"),
        (["monitor"], FAULTY[SENSORS], "had dates"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_state_that_does_not_fit_is_refused_and_left_alone(save, arguments, frame, message):
    state = save(b"", "x").with_name("state")
    invoke("monitor", save(csv(FAULTY[:100])), "--state", state)
    before = state.read_bytes()
    assert message in invoke(*arguments, save(csv(frame)), "--state", state, status=2).stderr
    assert state.read_bytes() == before


@pytest.mark.parametrize("content", [b"notes", onlinesvdd.dumps([1]), onlinesvdd.dumps({})[:-3]])
def test_a_file_that_is_no_state_is_refused(save, content):
    other = save(content, "other")
    assert "--state" in invoke("monitor", save(csv(FAULTY)), "--state", other, status=2).stderr
    assert other.read_bytes() == content


@pytest.mark.parametrize("option", ["--state", "--scores", "--report"])
def test_no_output_overwrites_the_input(save, option):
    log = save(csv(FAULTY))
    os.link(log, "link.csv")
    for name in (log, "./log.csv", "link.csv"):
        assert "would overwrite" in invoke("monitor", log, option, name, status=2).stderr
    with log.open() as file:
        command = [*COMMAND, "monitor", "-", option, log]
        piped = subprocess.run(command, stdin=file, env=ENVIRONMENT, capture_output=True)
    assert piped.returncode == 2
    assert log.read_text() == csv(FAULTY)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", [], "no rows"),
        ("time,note\n2024-01-01,fine\n", [], "no column of numbers"),
        ("a\n1\n", ["--accept-after", "2h"], "time column"),
        ("a\n1\n", ["--accept-after", "soon"], "'soon'"),
        ("a\n1\n", ["--alarm-rate", "nan"], "alarm"),
        ("a\n1\n", ["--window", 10**12], "window"),
        ("a\n1\n", ["--encoding", "hex"], "'hex'"),
        ("a\n1\n", ["--report", "nowhere/out.html"], "no folder"),
        ("a\n1\n", ["--report", "out", "--scores", "out"], "same file"),
    ],
)
def test_bad_usage_is_named(save, content, options, message):
    assert message in invoke("monitor", save(content), *options, status=2).stderr


def test_changes_equal_the_library(save):
    frame = table(3000, faults=[(1500, 3000)])
    log = save(csv(frame))
    (change,) = events(invoke("changes", log, "--json", "--run-length", 10**6).stdout)
    detector, drifts = onlinesvdd.ChangeDetector(run_length=10**6), []
    for row in frame[SENSORS].to_dict("records"):
        detector.update(row)
        drifts.append(detector.drift_detected)
    assert change["change_point"] == detector.change_point == pytest.approx(1500, abs=10)
    assert pd.Timestamp(change["start"]) == frame["time"][change["change_point"]]
    assert next(iter(change["causes"])) == "flow"
    assert np.array_equal(scores_of("changes", log, "--run-length", 10**6)["alarm"], drifts)


@pytest.mark.parametrize("command", ["monitor", "changes"])
@pytest.mark.parametrize("columns", [["time", *SENSORS], SENSORS], ids=["times", "no times"])
def test_keys_with_few_rows_take_no_model(save, command, columns):
    log = save(csv(table(600)[columns].assign(machine=np.arange(600) // 2)))
    invoke(command, log, "--key", "machine", "--state", "state")
    fleet = onlinesvdd.load("state")["model"]
    assert (len(fleet), fleet.models) == (300, {})


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "monitor", "--help"]
    result = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "--report" in result.stdout
    assert "click" in loaded
    assert not loaded & {"numba", "numpy", "pandas", "polars"}


def test_compiling_is_announced_only_when_it_happens(capsys):
    import numba

    from onlinesvdd.cli.console import announce_compiling

    double = numba.njit(lambda x: 2 * x)
    for announcements in (0 if numba.config.DISABLE_JIT else 1, 0):
        with announce_compiling():
            double(1), double(1.5)
        assert capsys.readouterr().err.count("Numba is compiling") == announcements


def test_the_demo_races_and_writes_a_report_without_scikit_learn(tmp_path):
    script = "import sys; sys.modules['sklearn'] = None; from onlinesvdd.cli import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", script, "demo"],
        env=ENVIRONMENT,
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    rows = [line.split() for line in result.stdout.splitlines() if " | " in line]
    auc = {row[-3]: float(row[-2]) for row in rows}
    assert auc["SVDD"] >= 0.97
    assert auc["HalfSpaceTrees"] > 0.9
    assert '"title":"Incident 1"' in (tmp_path / "onlinesvdd-demo.html").read_text("utf-8")


def test_a_keyed_run_does_not_spend_memory_on_pandas(save):
    log = save(csv(tables.interleave(a=FAULTY, b=FAULTY)))
    script = "import sys, onlinesvdd.cli as c; c.main(standalone_mode=False); print(*sys.modules)"
    command = [sys.executable, "-c", script, "monitor", log, "--key", "machine", "--state", "state"]
    words = subprocess.check_output(command, env=ENVIRONMENT, text=True).split()
    assert "polars" in words
    assert "pandas" not in words
