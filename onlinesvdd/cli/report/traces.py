"""Keep what a plot of any number of rows needs, in bounded memory, with every spike."""

from array import array

import numpy as np
import polars as pl

OVERVIEW_POINTS = 300_000  # over all traces
DETAIL_POINTS = 200_000  # likewise, for the rows around findings
BATCH = 100  # rows thinned at once, at least
NEAR_ROWS = 200
FEWEST_POINTS = 64  # for one trace


class Trace:
    """Of each run of `width` rows, the lowest and the highest. `width` doubles as needed."""

    def __init__(self) -> None:
        self.width = 2
        self._kept = np.empty((2, 0))  # times and values
        self._times, self._values = array("d"), array("d")  # rows that fill no run yet

    def add(self, times: np.ndarray, values: np.ndarray, limit: int) -> None:
        measured = np.isfinite(values)
        self._times.frombytes(times[measured].tobytes())
        self._values.frombytes(values[measured].tobytes())
        if self._kept.shape[1] + len(self._values) > limit and len(self._values) >= BATCH:
            self._thin(limit)

    def points(self) -> np.ndarray:
        return np.hstack([self._kept, [self._times, self._values]])

    def _thin(self, limit: int) -> None:
        while self._kept.shape[1] + 2 * len(self._values) / self.width > 0.9 * limit:
            self._kept = _extremes(self._kept, 4)
            self.width *= 2
        fresh = _extremes(np.array([self._times, self._values]), self.width)
        whole = len(self._values) - len(self._values) % self.width
        if len(self._values) - whole > 0.1 * limit:
            whole = len(self._values)  # a short run is kept as if it were a whole one
        self._kept = np.hstack([self._kept, fresh[:, : 2 * -(-whole // self.width)]])
        del self._times[:whole], self._values[:whole]


class Traces:
    """The traces of each key: an overview of all rows, and a finer one around findings."""

    def __init__(self) -> None:
        self._pairs: dict[str | None, dict[tuple[str, str], tuple[Trace, Trace]]] = {}
        self._count = 0

    def add_block(
        self,
        keys: pl.Series | None,
        times: np.ndarray,
        sensors: dict[str, np.ndarray],
        readings: pl.DataFrame,
    ) -> None:
        warming = (readings["state"] == "warming_up").to_numpy()
        series = {
            (name, name): np.where(warming, np.nan, readings[name].to_numpy())
            for name in ("score", "threshold")
        } | {("sensor", name): values for name, values in sensors.items()}
        found = readings["state"].is_in(["incident", "change"]).to_numpy()
        if keys is None:
            self.add(None, times, series, _around(found))
            return
        by_key = keys.to_frame("key").with_row_index().group_by("key", maintain_order=True).all()
        for key, index in zip(by_key["key"], by_key["index"], strict=True):
            rows = index.to_numpy()
            own = {name: values[rows] for name, values in series.items()}
            self.add(key, times[rows], own, _around(found[rows]))

    def add(
        self,
        key: str | None,
        times: np.ndarray,
        series: dict[tuple[str, str], np.ndarray],
        near: np.ndarray,
    ) -> None:
        """Add rows to each (kind, name) in `series`. `near` marks the rows around findings."""
        pairs = self._pairs.setdefault(key, {})
        for name, values in series.items():
            if name not in pairs and np.isfinite(values).any():
                pairs[name] = Trace(), Trace()
                self._count += 1
        any_near = near.any()
        for name in series.keys() & pairs.keys():
            overview, detail = pairs[name]
            overview.add(times, series[name], max(OVERVIEW_POINTS // self._count, FEWEST_POINTS))
            if any_near:
                limit = max(DETAIL_POINTS // self._count, FEWEST_POINTS)
                detail.add(times[near], series[name][near], limit)

    def keys(self) -> list[str | None]:
        return list(self._pairs)

    def of(self, key: str | None) -> dict[tuple[str, str], np.ndarray]:
        """Return the times and values of each of a key's traces, in the order of time."""
        merged = {}
        for name, (overview, detail) in self._pairs[key].items():
            times, values = np.hstack([overview.points(), detail.points()])
            points = np.unique(times + 1j * values)  # sorts by time, and drops rows kept twice
            merged[name] = np.array([points.real, points.imag])
        return merged

    @property
    def thinned(self) -> bool:
        return any(pair[0].width > 2 for pairs in self._pairs.values() for pair in pairs.values())


def _around(marked: np.ndarray) -> np.ndarray:
    """Return which rows lie near a marked one."""
    if not marked.any():
        return marked
    before, rows = np.concatenate([[0], marked.cumsum()]), np.arange(len(marked))
    first, last = (np.clip(rows + step, 0, len(marked)) for step in (-NEAR_ROWS, NEAR_ROWS))
    return before[last] > before[first]


def _extremes(points: np.ndarray, width: int) -> np.ndarray:
    """Return the lowest and the highest point of each run, the last of which may be short."""
    count = points.shape[1]
    whole = count - count % width
    runs = points[1, :whole].reshape(-1, width)
    picks = np.column_stack([runs.argmin(axis=1), runs.argmax(axis=1)])
    if whole < count:
        picks = np.vstack([picks, [points[1, whole:].argmin(), points[1, whole:].argmax()]])
    return points[:, (picks + np.arange(0, count, width)[:, None]).ravel()]
