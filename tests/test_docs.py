"""The examples in the manual, the README and the docstrings run."""

import doctest
import inspect
import re
from pathlib import Path

import pytest

import onlinesvdd

ROOT = Path(__file__).parent.parent
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(p.read_text())], ids=lambda p: p.name
)
def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    exec(compile("\n".join(EXAMPLE.findall(page.read_text())), page.name, "exec"), {})


@pytest.mark.parametrize("name", onlinesvdd.__all__)
def test_a_public_name_is_documented_and_its_examples_hold(name):
    value = getattr(onlinesvdd, name)
    assert value.__doc__
    assert f"::: onlinesvdd.{name}\n" in (ROOT / "docs/reference.md").read_text()
    assert doctest.testmod(inspect.getmodule(value)).failed == 0
