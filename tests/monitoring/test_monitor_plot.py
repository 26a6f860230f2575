import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

from onlinesvdd import Monitor, plot

ROWS = np.random.default_rng(0).normal(size=(700, 2)) + 9 * (np.arange(700)[:, None] // 50 == 10)


@pytest.fixture(autouse=True)
def headless():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("form", ["frame", "arrays", "list"])
def test_scores_draws_every_form_of_readings(form):
    monitor, expected = Monitor(), Monitor().scan(ROWS)
    readings = {
        "frame": lambda: monitor.update_many(ROWS),
        "arrays": lambda: monitor.scan(ROWS),
        "list": lambda: [monitor.update(dict(enumerate(row))) for row in ROWS],
    }[form]()
    ax = plt.subplots()[1]
    assert plot.scores(readings, ax=ax) is ax
    score, threshold, alarms = ax.lines
    assert score.get_ydata()[300:] == pytest.approx(expected.score[300:])
    assert threshold.get_ydata()[300:] == pytest.approx(expected.threshold[300:])
    assert list(alarms.get_xdata()) == list(np.flatnonzero(expected.alarm))
    assert [patch.get_x() for patch in ax.patches] == [0, expected.events[0].row]


def test_the_demo_finds_the_drops_in_water_flow(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["demo", "--out", str(tmp_path / "flow.png")])
    runpy.run_path(Path(__file__).parents[2] / "demos/sensor_monitoring.py", run_name="__main__")
    assert "flow, l/s 100%" in capsys.readouterr().out and (tmp_path / "flow.png").exists()
