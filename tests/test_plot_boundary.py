import importlib
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from bench import streams
from onlinesvdd import SVDD, SVDDClassifier
from onlinesvdd.plot import boundary

plt.switch_backend("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_the_line_drawn_is_the_boundary_of_the_named_slice():
    frame = pd.DataFrame(streams.make("gaussian", 200, 3) + 5, columns=["a", "$\\b$", "c"])
    model, given = SVDD(), plt.subplots()[1]
    model.learn_many(frame)
    assert boundary(model, given, features=["c", "$\\b$"]) is given
    given.figure.canvas.draw()  # the name is no formula
    line = pd.DataFrame(given.collections[1].get_paths()[0].vertices, columns=["c", "$\\b$"])
    assert model.score_many(line.assign(a=frame["a"].median())) == pytest.approx(1, abs=1e-3)
    assert given.get_xlabel() == "c"


def test_regions_take_their_class_colour_and_unknown_stays_blank():
    rows = streams.make("gaussian", 200, 2) + np.repeat([[0, 0], [20, 0]], 100, axis=0)
    model = SVDDClassifier(unknown="?")
    model.learn_many(rows, ["left"] * 100 + ["right"] * 100)
    ax = boundary(model, resolution=40)
    left, right = ax.images[0].get_extent()[:2]
    cells = ax.images[0].get_array()[
        20, (40 * (np.array([0, 20, 10]) - left) / (right - left)).astype(int)
    ]
    assert np.allclose(cells[:2, :3], [dots.get_facecolor()[0, :3] for dots in ax.collections])
    assert cells[2, 3] == 0


def test_what_cannot_be_drawn_is_explained():
    model = SVDD()
    with pytest.raises(ValueError, match="two features"):
        boundary(model)
    model.learn_one({"a": 1, "b": 2})
    with pytest.raises(ValueError, match="must name two"):
        boundary(model, features=["a", "z"])
    with pytest.raises(TypeError, match="not a dict"):
        boundary({})


def test_a_missing_matplotlib_gets_its_install_command(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("onlinesvdd.plot")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ModuleNotFoundError, match=r"pip install .*\[plot\]"):
        importlib.import_module("onlinesvdd.plot")


@pytest.mark.parametrize("name", ["gallery", "level_set"])
def test_the_demos_draw(name, tmp_path):
    demo = runpy.run_path(str(Path(__file__).parent.parent / "demos" / f"{name}.py"))
    demo["main"](str(tmp_path / "picture.png"))
    assert plt.imread(tmp_path / "picture.png").std() > 0.05


@pytest.mark.parametrize(("missing", "drawn"), [("zero", [[4, 0]]), ("hold", [[None, None]])])
def test_a_class_may_lack_a_feature_that_is_drawn(missing, drawn):
    model = SVDDClassifier(missing=missing)
    model.learn_one({"a": 1, "b": 2}, "both")
    model.learn_one({"a": 4}, "one")
    assert boundary(model, resolution=5).collections[1].get_offsets().tolist() == drawn
