"""A real local Spark job, killed and restarted, gives a fleet's readings."""

import importlib.util
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from bench import streams
from onlinesvdd import Fleet, Monitor
from tests.tools import lacking, require_tool

N_FILES, N_ROWS = 6, 3000
BIG = 2**60  # keys that a float would merge


def require_pyspark():
    if importlib.util.find_spec("pyspark") is None:
        lacking("pyspark is not installed")


def write_input(folder):
    frame = pd.DataFrame(streams.make("gaussian", N_ROWS, 2), columns=["flow.rate", "`p`"])
    frame["machine"] = pd.array(BIG + np.arange(N_ROWS) % 5, "Int64")
    # Through the hour that Berlin's clocks repeat.
    frame["time"] = pd.date_range("2025-10-26 00:30", periods=N_ROWS, freq="s", tz="UTC", unit="us")
    frame.loc[(frame.machine == BIG) & frame.index.to_series().between(2200, 2600), "`p`"] += 9
    bad = frame[:3].copy()
    bad.loc[0, "machine"], bad.loc[1, "time"], bad.loc[2, "`p`"] = None, None, np.inf
    folder.mkdir()
    for i, rows in enumerate(np.split(frame.index, N_FILES)):
        part = pd.concat([frame.loc[rows], bad]) if i == 1 else frame.loc[rows]
        part.sample(frac=1, random_state=i).to_parquet(folder / f"{i}.parquet", index=False)
        os.utime(folder / f"{i}.parquet", (1e9 + i, 1e9 + i))  # Spark takes the oldest first
    return frame


def start_job(folder):
    root = Path(__file__).parent.parent
    environment = {
        "PYSPARK_PYTHON": sys.executable,
        "PYTHONPATH": str(root),
        "SPARK_LOCAL_IP": "127.0.0.1",
    }
    return subprocess.Popen(
        [sys.executable, "-m", "tests.spark_job", folder],
        cwd=folder,
        env=os.environ | environment,
        start_new_session=True,
    )


def test_a_killed_job_loses_and_repeats_nothing(tmp_path):
    require_tool("java")
    require_pyspark()
    frame = write_input(tmp_path / "in")
    expected = Fleet().update_many(frame, key="machine", t="time")

    with start_job(tmp_path) as job:
        deadline = time.monotonic() + 300
        while not (tmp_path / "checkpoint/offsets/3").exists() and time.monotonic() < deadline:
            assert job.poll() is None
            time.sleep(0.02)
        os.killpg(job.pid, signal.SIGKILL)
    assert 0 < len(list(tmp_path.glob("checkpoint/commits/[0-9]"))) < N_FILES
    with start_job(tmp_path) as job:
        assert job.wait(300) == 0

    result = pd.read_parquet(tmp_path / "result", dtype_backend="numpy_nullable")
    assert sorted(result.error.dropna()) == [
        "feature '`p`' is infinite",
        "the key is missing",
        "the time is missing",
    ]
    result = result[result.error.isna()].sort_values("time", ignore_index=True)
    assert result.machine.tolist() == frame.machine.tolist()
    assert pd.to_datetime(result.time, utc=True).tolist() == frame.time.tolist()
    for name in ("score", "threshold"):
        np.testing.assert_allclose(result[name].to_numpy(float), expected[name], rtol=1e-6)
    for name in ("alarm", "state", "incident"):
        assert result[name].astype(object).equals(expected[name].astype(object))
    events = [json.loads(event) for event in result.event.dropna()]
    assert [(event["event"], next(iter(event["causes"]))) for event in events] == [
        ("opened", "`p`"),
        ("ended", "`p`"),
    ]


@pytest.mark.parametrize(
    ("model", "buckets", "cause"),
    [(Monitor(alarm_rate=0.05), 3, "other parameters"), (Monitor(), 4, "buckets=3, not 4")],
)
def test_a_checkpoint_from_other_settings_is_refused(model, buckets, cause):
    require_pyspark()
    from onlinesvdd.spark import _update_bucket

    rows = pd.DataFrame({"key": ["a"], "time": ["1"], "seconds": [1.0], "x0": [0.5]})
    state = SimpleNamespace(exists=False)
    state.update = lambda value: vars(state).update(exists=True, get=value)
    for _ in range(2):
        list(_update_bucket(Monitor(), ["flow"], 3, None, [rows], state))
    with pytest.raises(ValueError, match=cause):
        list(_update_bucket(model, ["flow"], buckets, None, [rows], state))
