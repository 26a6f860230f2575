import numpy as np
import pytest

from onlinesvdd.cli.report import traces


@pytest.mark.parametrize("block", [1, 37, 5000, 100_000])
def test_thinning_is_bounded_even_and_keeps_spikes(block):
    count = 30_000 if block == 1 else 300_000
    times, values = np.arange(count, dtype=float), np.random.default_rng(0).normal(size=count)
    spikes = np.arange(17, count, count // 40)
    values[spikes] = np.resize([50, -50], len(spikes))
    trace = traces.Trace()
    for start in range(0, count, block):
        trace.add(times[start : start + block], values[start : start + block], limit=1000)
        assert len(trace._values) + trace._kept.shape[1] <= 1100
    kept_times, kept_values = trace.points()
    assert set(spikes) <= set(kept_times)
    assert np.array_equal(kept_values, values[kept_times.astype(int)])
    assert np.diff(np.sort(kept_times)).max() < count / 50


def test_rows_around_findings_are_kept_whole(monkeypatch):
    monkeypatch.setattr(traces, "OVERVIEW_POINTS", 1000)
    times = np.arange(100_000.0)
    kept = traces.Traces()
    kept.add(None, times, {("sensor", "a"): np.sin(times)}, near=(times > 500) & (times < 900))
    assert set(range(501, 900)) <= set(kept.of(None)["sensor", "a"][0])
    assert kept.thinned
