"""Times as seconds."""

import datetime as dt
import math
import numbers
import sys
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from onlinesvdd._stream.checks import check_number, in_row

SECONDS = "a number of seconds"
NAIVE = "a naive datetime"
AWARE = "a timezone-aware datetime"
_EPOCH = dt.datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=dt.UTC)


class Times(NamedTuple):
    """Checked times, and their one kind."""

    seconds: np.ndarray
    kind: str | None
    offsets: np.ndarray | None = None  # of local time, in seconds east of UTC


def duration_seconds(name: str, duration: Any) -> float:
    """Return a positive duration, given in seconds or as a `timedelta`."""
    if isinstance(duration, np.timedelta64):
        duration = duration / np.timedelta64(1, "s")
    elif isinstance(duration, dt.timedelta):
        duration = duration.total_seconds()
    return check_number(name, duration, 0, math.inf, above=True)


def to_seconds(t: Any) -> tuple[float, str]:
    """Return a time in seconds, and its kind. Naive times are taken at face value, as in UTC."""
    if isinstance(t, np.datetime64):
        t = t.astype("datetime64[us]").item()
        t = math.nan if t is None else t
    if isinstance(t, dt.datetime):
        aware = t.tzinfo is not None
        kind = AWARE if aware else NAIVE
        seconds = (t - (_UTC_EPOCH if aware else _EPOCH)).total_seconds()
    elif isinstance(t, dt.date):
        kind = NAIVE
        seconds = (t - _EPOCH.date()).total_seconds()
    elif type(t) is float or (
        isinstance(t, numbers.Real) and not isinstance(t, bool | np.timedelta64)
    ):
        kind = SECONDS
        seconds = float(t)
    else:
        raise TypeError(f"the time t must be seconds or a datetime, not {t!r}")
    if not math.isfinite(seconds):
        raise ValueError(f"the time t must be finite, not {t!r}")
    return seconds, kind


def read_time(t: Any, earlier: str | None) -> tuple[float, float, str | None]:
    """Return a row's time in seconds (NaN for None), its local offset, and the kind in use."""
    if t is None:
        return math.nan, 0.0, earlier
    if type(t) is float and earlier == SECONDS and t - t == 0:
        return t, 0.0, earlier
    if type(t) is dt.datetime:
        if earlier == NAIVE and t.tzinfo is None:
            return (t - _EPOCH).total_seconds(), 0.0, earlier
        if earlier == AWARE and (zone := t.utcoffset()) is not None:
            return t.timestamp(), zone.total_seconds() if zone else 0.0, earlier
    seconds, kind = to_seconds(t)
    offset = local_offset(t) if kind == AWARE else 0.0
    return seconds, offset, kind if kind == earlier else check_same_kind(earlier, kind)


def local_offset(t: Any) -> float:
    """Return the seconds by which a time's own zone is ahead of UTC."""
    offset = t.utcoffset() if isinstance(t, dt.datetime) else None
    return offset.total_seconds() if offset else 0.0


def from_seconds(seconds: float, kind: str | None) -> float | dt.datetime:
    """Undo `to_seconds`. An aware time comes back in UTC."""
    if kind in (NAIVE, AWARE):
        return (_UTC_EPOCH if kind == AWARE else _EPOCH) + dt.timedelta(seconds=seconds)
    return seconds


def many_to_seconds(times: Any, n_rows: int) -> Times:
    if isinstance(times, Times):
        return times
    kind: str | None = NAIVE
    if hasattr(times, "to_series") and hasattr(times, "tz"):  # a pandas DatetimeIndex
        times = times.to_series()
    elif hasattr(times, "buffers"):  # narwhals takes Arrow only in chunks
        times = sys.modules["pyarrow"].chunked_array([times])
    series = nw.from_native(times, series_only=True, pass_through=True)
    offsets = None
    if isinstance(series, nw.Series) and getattr(series.dtype, "time_zone", None):
        kind = AWARE
        times = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        offsets = (series.dt.replace_time_zone(None).to_numpy() - times) / np.timedelta64(1, "s")
    array = np.asarray(times, dtype=object if isinstance(times, list | tuple) else None)
    if array.shape != (n_rows,):
        raise ValueError(f"t must hold one time for each of {n_rows} rows, not shape {array.shape}")
    if array.dtype.kind == "M":
        microseconds = array.astype("datetime64[us]").astype(np.int64)
        seconds = np.where(np.isnat(array), np.nan, microseconds / 1e6)
    elif array.dtype.kind in "iuf":
        seconds = array.astype(float)
        kind = SECONDS
    else:
        seconds = np.empty(n_rows)
        kind = None
        for i, t in enumerate(array):
            try:
                seconds[i], next_kind = to_seconds(t)
                kind = check_same_kind(kind, next_kind)
            except (TypeError, ValueError) as error:
                raise in_row(error, i) from None
        if kind == AWARE:
            offsets = np.array([local_offset(t) for t in array])
    if isinstance(times, np.ma.MaskedArray):
        seconds[np.ma.getmaskarray(times)] = np.nan
    if not np.isfinite(seconds).all():
        row = int(np.argmin(np.isfinite(seconds)))
        raise in_row(ValueError(f"the time t is missing or infinite in row {row}"), row)
    return Times(seconds, kind if n_rows else None, offsets)


def check_same_kind(earlier: str | None, kind: str | None) -> str | None:
    """Return the kind of time in use, where None is "not known yet"."""
    if earlier is not None and kind is not None and kind != earlier:
        raise ValueError(f"the time t is {kind}, but earlier it was {earlier}; do not mix them")
    return kind or earlier
