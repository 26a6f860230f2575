"""The monitor against a plain twin, and its shape ball against the conditions for an optimum."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from onlinesvdd import SVDD, Monitor
from onlinesvdd._core.alarms.shapes import WINDOW
from onlinesvdd._core.channels.tuning import SHAPE_NU
from onlinesvdd.storage import dumps, loads
from tests.reference import multiplier_interval
from tests.reference_monitor import PlainMonitor

HALF_HOUR = 1800.0


def noise(rng):
    rows = rng.normal([10, -3, 500], [1, 0.1, 20], size=(1500, 3))
    rows[500:560, 0] += 7
    rows[800, 1] -= 2
    rows[1100:1180, 2] += rng.normal(0, 120, 80)
    return rows, None


def correlated(rng):
    """Two channels follow a third, one of them along a curve, until the other lets go."""
    load = rng.normal(size=1200)
    rows = np.column_stack([load, 2 * load, np.tanh(2 * load)])
    rows += rng.normal(0, [0.02, 0.2, 0.03], size=rows.shape)
    rows[900:980, 1] *= -1
    return rows, None


def wide(rng):
    """Six channels fill a pack and a half, and the faults lie in both."""
    rows = rng.normal(size=(1200, 6)) + rng.normal(size=(1200, 1))
    rows[600:660, 5] += 9
    rows[900:960, 3] -= 9
    return rows, None


def rounded(rng):
    """One channel is rounded to its own spread, and the other wanders."""
    wander = np.convolve(rng.normal(size=1229), np.hanning(30), "valid")
    rows = np.column_stack([rng.normal(21, 0.1, 1200).round(1), wander])
    rows[800:860, 0] += 1
    return rows, None


def daily(rng):
    """Sixteen days, in which one night is as busy as a day, and a weekend is quieter."""
    hours = np.arange(16 * 48) / 2
    swing = np.where(hours // 24 % 7 < 5, 10, 7)
    rows = rng.normal(50, 1, size=(len(hours), 2))
    rows[:, 0] -= swing * np.cos(hours * 2 * np.pi / 24)
    rows[10 * 48 - 6 : 10 * 48 + 6, 0] += 18
    return rows, 1.7e9 + HALF_HOUR * np.arange(len(hours))


@pytest.mark.parametrize(
    ("stream", "settings"),
    [
        (noise, {}),
        (noise, {"alarm_rate": 0.1, "warm_up": 150, "sensitivity": 3}),
        (correlated, {}),
        (wide, {}),
        (rounded, {}),
        (daily, {}),
    ],
    ids=["noise", "other settings", "correlated", "wide", "rounded", "daily"],
)
def test_the_monitor_agrees_with_its_twin(stream, settings):
    rows, times = stream(np.random.default_rng(len(settings)))
    monitor = Monitor(accept_after=None, **settings)
    monitor._guard.review_row = len(rows) + 1  # The twin does not search for cycles.
    readings = monitor.scan(rows, times)
    twin = PlainMonitor(SVDD(), rows.shape[1], **settings)
    moments = [None] * len(rows) if times is None else times.tolist()
    answers = [twin.update(*pair) for pair in zip(rows.tolist(), moments, strict=True)]
    scores, thresholds = np.transpose(answers)

    np.testing.assert_allclose(readings.score, scores, rtol=1e-6)
    np.testing.assert_allclose(readings.threshold, thresholds, rtol=1e-6)
    events = [(it.kind, it.row, it.incident.end or it.incident.start) for it in readings.events]
    expected = [(kind, row, moments[at] or at) for kind, row, at in twin.pager.events]
    assert events == expected
    assert events
    assert twin.channels[0].day.is_active == (stream is daily)


def test_the_shape_signal_is_the_distance_to_the_nearest_support_vector_of_its_channel():
    phase = np.arange(1500) * 2 * np.pi
    rows = np.column_stack([np.sin(phase / 50), np.sin(phase / 37) ** 3])
    rows += np.random.default_rng(0).normal(0, 0.1, rows.shape)
    monitor = Monitor()
    monitor.scan(rows[:1400])
    monitor = loads(dumps(monitor))
    monitor.freeze()
    shape = monitor._guard.evidence.shape
    stored = shape.export()
    support = stored["waveforms"].T[stored["dual"] > 0]
    for row in rows[1400:]:
        monitor.update(dict(enumerate(row)))
        waveform = shape.ball.window.row
        if waveform[-1]:  # One has been read, and its tag names the channel.
            (j,) = np.flatnonzero(shape.tag == waveform[-1])
            assert shape.scale.last[j] == pytest.approx(cdist([waveform], support).min())
    assert waveform[-1]


def test_a_new_cycle_makes_no_other_channel_learn_its_waveforms_twice():
    phase = np.arange(1100) * 2 * np.pi
    rows = np.column_stack([np.sin(phase / 50), np.sin(phase / 200)])
    rows += np.random.default_rng(0).normal(0, 0.05, rows.shape)
    monitor = Monitor()
    monitor.scan(rows[:999])
    shape = monitor._guard.evidence.shape
    assert shape.channels.tolist() == [0]
    before = shape.n_learned[0]
    monitor.scan(rows[999:])
    assert shape.channels.tolist() == [0, 1]
    assert shape.n_learned[0] - before <= 100 / shape.stride < shape.n_learned[1]


@pytest.mark.parametrize("n_rows", [1500, 9000], ids=["filling", "sliding"])
def test_the_shape_ball_is_at_its_optimum(n_rows):
    phase = np.arange(n_rows) * 2 * np.pi
    rows = np.column_stack([np.sin(phase / 50), np.sin(phase / 37) ** 3])
    monitor = Monitor()
    monitor.scan(rows + np.random.default_rng(0).normal(0, 0.1, rows.shape))
    stored = monitor._guard.evidence.shape.export()
    points = stored["waveforms"].T
    cap = 1 / (SHAPE_NU * len(points))
    alpha = cap * stored["dual"]  # It is stored in units of the cap.
    assert (len(points) == WINDOW) == (n_rows == 9000)
    assert len(np.unique(points[:, -1])) == 2  # Both channels are in the ball.

    assert alpha.sum() == pytest.approx(1, abs=1e-12)
    assert 0 <= alpha.min() <= alpha.max() <= cap * (1 + 1e-12)
    K = np.exp(-cdist(points, points, "sqeuclidean"))
    distances = 1 - 2 * K @ alpha + alpha @ K @ alpha
    low, high = multiplier_interval(distances, alpha, 0.0, np.full(len(points), cap))
    assert low - high < 1e-8 * np.ptp(distances)
