import subprocess
import sys

from tests.cli.process import ENVIRONMENT
from tests.cli.tables import csv, narrow, table

# Numba looks in its cache for whatever a process lacks, so this holds with a full cache too.
SCRIPT = """
from onlinesvdd._core.compiler.cache import Cache
from onlinesvdd.cli import main

main(["compile"], standalone_mode=False)
load = Cache.load_overload
Cache.load_overload = lambda self, *call: print("Lacks", self._py_func) or load(self, *call)
for command in {commands}:
    main(command.split(), standalone_mode=False)
"""
COMMANDS = [
    "train wide.csv --state state",
    "monitor long.csv --tag tag --state state --report out.html --scores out.csv",
    "monitor wide.csv --model Ellipsoid",
    "changes wide.csv",
]


def test_after_compile_no_command_has_anything_left_to_compile(save):
    frame = table(1800, faults=[(1500, 1700)])
    frame["rpm"] += frame.index % 40 * 20  # A cycle has code of its own.
    save(csv(frame[:1000]), "wide.csv")
    save(csv(narrow(frame[1000:])), "long.csv")
    command = [sys.executable, "-c", SCRIPT.format(commands=COMMANDS)]
    result = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "incident 1 opened" in result.stdout.lower()
    assert "Lacks" not in result.stdout


def test_compile_all_goes_through_every_model():
    command = [sys.executable, "-m", "onlinesvdd", "compile", "--all"]
    result = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "SVDDClassifier" in result.stderr
