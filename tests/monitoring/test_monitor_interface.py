"""Every way to drive or copy a monitor gives the same readings, and bad input changes nothing."""

import copy
import datetime as dt
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import anomaly, checks, datasets, preprocessing

import onlinesvdd
from onlinesvdd import SVDD, ChangeDetector, Ellipsoid, Monitor, dumps, loads
from onlinesvdd._core.channels.part import Part
from onlinesvdd._core.compiler.checkpoint import structs_of
from tests.subjects.svdd import cauchy_kernel


def eventful(n=2400, quantised=False):
    """A fault, a spike, a lasting step, holes, empty rows and a late feature."""
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(n, 4))
    rows[700:800, 0] += 6
    rows[1000, 1] = 500
    rows[1400:, 2] += 9
    rows[rng.random(rows.shape) < 0.03] = rows[:500, 3] = rows[[0, 600, 750]] = np.nan
    return pd.DataFrame(rows.round() if quantised else rows, columns=list("abcd"))


def make(**options):
    return Monitor(SVDD(**options), accept_after=400)


def outline(incidents):
    return [(i.id, i.start, i.end, i.ended_by, next(iter(i.causes))) for i in incidents]


def assert_same(frame, expected):
    pd.testing.assert_frame_equal(frame, expected, rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"missing": "zero"}, {"scale": False}, {"max_age": 500}])
def test_rows_and_blocks_agree(options):
    frame, whole, single = eventful(), make(**options), make(**options)
    times = np.arange(len(frame)) * 1.0
    expected = whole.update_many(frame, times)
    for row, x, t in zip(expected.itertuples(), frame.to_dict("records"), times, strict=True):
        score, reading = single.score_one(x, t=t), single.update(x, t)
        assert score == reading.score == pytest.approx(row.score, rel=1e-9)
        assert (reading.alarm, reading.state) == (row.alarm, row.state)
        if reading.state == "incident":
            assert reading.incident.id == row.incident
        else:
            assert row.incident is pd.NA
    assert outline(single.incidents) == outline(whole.incidents) and len(whole.incidents) >= 3


@pytest.mark.parametrize("quantised", [False, True])
@pytest.mark.parametrize(
    "copied",
    [
        lambda monitor: loads(dumps(monitor)),
        lambda monitor: pickle.loads(pickle.dumps(monitor)),
        copy.deepcopy,
        lambda monitor: monitor.clone(include_attributes=True),
    ],
)
def test_a_copy_carries_on_alike_from_any_row(copied, quantised):
    frame, whole, monitor, parts = eventful(quantised=quantised), make(), make(), []
    expected = whole.update_many(frame)
    for start in range(0, len(frame), 37):
        monitor = copied(monitor)
        parts.append(monitor.update_many(frame[start : start + 37]))
    assert_same(pd.concat(parts), expected)
    assert outline(monitor.incidents) == outline(whole.incidents)


def test_a_new_process_carries_on(tmp_path):
    frame, monitor = eventful().to_numpy(), make()
    monitor.scan(frame[:1500])
    onlinesvdd.save({"monitor": monitor, "rows": frame[1500:]}, tmp_path / "saved")
    program = (
        "import sys, numpy, onlinesvdd; saved = onlinesvdd.load(sys.argv[1]);"
        "numpy.save(sys.argv[1], saved['monitor'].scan(saved['rows']).score)"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "saved"], check=True)
    assert np.load(tmp_path / "saved.npy") == pytest.approx(monitor.scan(frame[1500:]).score)


def test_events_are_all_reported_as_they_stood():
    rows = np.random.default_rng(0).normal(size=(40_000, 2))
    spikes = np.arange(1000, 39_800, 300) + np.random.default_rng(1).integers(150, size=130)
    rows[spikes, 1] = 1e9
    monitor = Monitor()
    events = monitor.scan(rows).events
    assert [e.kind for e in events] == ["opened", "ended"] * len(spikes)
    assert [e.row for e in events[::2]] == list(spikes)
    assert all(e.incident.end is None for e in events[::2])
    assert [e.incident for e in events[-199::2]] == monitor.incidents


def test_frames_arrays_and_times():
    frame = eventful()
    frame.index = pd.date_range("2030-01-01", periods=len(frame), freq="s", tz="Europe/Oslo")
    monitor = make()
    expected = monitor.update_many(frame, frame.index)
    assert list(expected.columns) == ["score", "threshold", "alarm", "state", "incident"]
    assert expected.index.equals(frame.index)
    assert loads(dumps(monitor)).incidents == monitor.incidents
    assert monitor.incidents[1].start == frame.index[1000]
    for other in (frame.to_numpy(), pl.DataFrame(frame.to_dict("list"))):
        assert_same(make().update_many(other), expected.reset_index(drop=True))
    assert monitor.update_many(frame[:0]).empty


def test_units_do_not_matter():
    frame = eventful()
    assert_same(
        make().update_many(frame * [1e-6, 1, 1e3, 1e150] + [0, 1e4, 0, 0]),
        make().update_many(frame),
    )


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda m: m.update({"a": np.inf, "b": 0, "c": 0, "d": 0}, 0), ValueError, "'a'"),
        (lambda m: m.update({"a": 0, "new": 1, "b": "x"}, 0), TypeError, "'b'"),
        (lambda m: m.update({"new": 1}), ValueError, "pass t="),
        (lambda m: m.update({"a": 0}, dt.datetime(2030, 1, 1)), ValueError, "do not mix"),
        (lambda m: m.update_many(np.zeros((2, 4)), [0, 1]), ValueError, "none of the model's"),
        (lambda m: m.update_many(eventful()[:2], [0]), ValueError, "one time for each"),
        (lambda m: m.update_many(pd.DataFrame({"a": [0, np.inf]}), [0, 1]), ValueError, "row 1"),
        (lambda m: setattr(m, "alarm_rate", 0), ValueError, "alarm_rate"),
        (lambda m: setattr(m, "accept_after", 1.5), TypeError, "accept_after"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, error, message):
    monitor = Monitor(accept_after=dt.timedelta(hours=1))
    monitor.scan(eventful()[:740], np.arange(740))
    before = dumps(monitor)
    with pytest.raises(error, match=message):
        call(monitor)
    assert dumps(monitor) == before


def test_scoring_changes_nothing():
    monitor = make()
    monitor.scan(eventful()[:740])
    before = dumps(monitor)
    assert monitor.score_one({"a": 1e6, "new": 1}) > 5 and monitor.score_one({}) == 0
    assert dumps(monitor) == before


def test_a_kernel_that_fails_leaves_the_monitor_as_it_was():
    calls_left = [np.inf]

    def kernel(A, B):
        calls_left[0] -= 1
        if calls_left[0] < 0:
            raise RuntimeError("broken")
        return cauchy_kernel(A, B)

    frame, monitor = eventful(), make(kernel=kernel, window_size=100)
    monitor.scan(frame[:450])
    before, calls_left[0] = dumps(monitor), 1500
    with pytest.raises(RuntimeError, match="broken"):
        monitor.scan(frame[450:])
    assert dumps(monitor) == before


@pytest.mark.parametrize("detector", [Ellipsoid(), SVDD(kernel="linear"), SVDD(window_size=60)])
def test_other_detectors_are_guarded_too(detector):
    monitor = Monitor(detector, accept_after=400)
    monitor.scan(eventful())
    assert [i[3:] for i in outline(monitor.incidents)] == [
        ("recovered", "a"),
        ("recovered", "b"),
        ("accepted", "c"),
    ]


def test_a_trained_detector_keeps_what_it_knows():
    detector, frame = SVDD(), eventful()
    detector.learn_many(frame[["c", "a"]][:300])
    monitor = Monitor(detector)
    monitor.scan(frame[300:900])
    assert detector.n_points > 600 and next(iter(monitor.incidents[0].causes)) == "a"


def test_only_our_detectors_are_taken():
    with pytest.raises(TypeError, match="onlinesvdd's detectors"):
        Monitor(anomaly.HalfSpaceTrees())


def test_keys_that_never_repeat_are_dropped():
    monitor, rows = Monitor(SVDD(window_size=100)), eventful()[["a", "b"]][:790]
    for i, x in enumerate(rows.to_dict("records")):
        monitor.update({f"once {i}": 1.0} | x)
    assert len(monitor.detector.solution().features) < 400
    assert next(iter(monitor.incident.causes)) == "a"


def test_memory_is_small_and_bounded():
    rows = np.random.default_rng(0).normal(size=(60_000, 8))
    Monitor().scan(rows[:2000])
    tracemalloc.start()
    monitor, sizes = Monitor(), []
    for block in np.split(rows, [10, 10_000]):
        monitor.scan(block)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[0] < 350_000 and sizes[2] < min(3_000_000, 1.3 * sizes[1])
    assert monitor._raw_memory_usage < 2.2 * sizes[2]  # River counts each array twice.


def test_rivers_checks(monkeypatch):
    monkeypatch.setattr(datasets, "CreditCard", datasets.Shuttle)  # the former is a download
    checks.check_estimator(Monitor())


def test_in_a_river_pipeline():
    pipeline, scores = preprocessing.StandardScaler() | Monitor(), []
    for x in eventful()[["a", "b"]].dropna()[:700].to_dict("records"):
        scores.append(pipeline.score_one(x))
        pipeline.learn_one(x)
    assert min(scores[-20:]) > max(scores[300:600])


@pytest.mark.parametrize("window_size", [1, 20, 1000])
@pytest.mark.parametrize("seed", range(4))
def test_wild_streams_give_finite_scores(seed, window_size):
    rng, monitor = np.random.default_rng(seed), make(window_size=window_size)
    for _ in range(30):
        size = rng.choice([0, 1e-310, 1e-9, 1, 1e150, 1.7e308], 3, p=[0.1, 0.1, 0.1, 0.5, 0.1, 0.1])
        rows = rng.uniform(-1, 1, (rng.integers(1, 400), 3)) * size
        rows[rng.random(rows.shape) < rng.choice([0, 0, 0.5, 1], 3)] = np.nan
        readings = monitor.scan(rows)
        assert np.isfinite(readings.score).all() and (readings.threshold >= 1).all()
        assert all(sum(e.incident.causes.values()) == pytest.approx(1) for e in readings.events)
        rng.choice([monitor.freeze, monitor.rebaseline, *[monitor.unfreeze] * 8])()
    monitor.rebaseline()
    rows = rng.normal(size=(6000, 3))
    rows[5900:, 1] += 8
    alarm = monitor.scan(rows).alarm
    assert alarm[5000:5900].mean() < 0.05 and alarm[5920:].all()


def test_no_two_fields_of_a_part_share_memory():
    """The compiler is told so, and would otherwise reorder their loads and stores wrongly."""
    rows = np.random.default_rng(0).normal(size=(1500, 3)) + np.sin(np.arange(1500) / 8)[:, None]
    for model in (Monitor(), ChangeDetector()):
        model.update_many(rows, 60.0 * np.arange(len(rows)))
        for it in (model, loads(dumps(model))):
            parts = [part for part in structs_of(it) if isinstance(part, Part)]
            fields = (value for part in parts for value in vars(part).values())
            arrays = [value for value in fields if isinstance(value, np.ndarray) and value.size]
            bounds = np.array(sorted(map(np.lib.array_utils.byte_bounds, arrays)))
            assert len(bounds) > 50 and (bounds[1:, 0] >= bounds[:-1, 1]).all()
