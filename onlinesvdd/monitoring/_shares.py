"""Split a block of rows by key."""

import itertools
from collections.abc import Hashable
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from onlinesvdd._stream import clock
from onlinesvdd.monitoring._context import Rows, read_rows


class Share(NamedTuple):
    """One key's part of a block."""

    key: Hashable
    positions: np.ndarray  # in the block
    rows: Rows
    times: clock.Times | None


class KeyedBlock(NamedTuple):
    """A checked block. Its keys are in order of first appearance."""

    shares: list[Share]
    n_rows: int
    columns: tuple[Hashable, ...]
    time_kind: str | None


def split_frame(frame: Any, key: Hashable, t: Hashable | None) -> tuple[Any, Any, Any]:
    """Return a frame's features, its column of keys, and its column of times or None."""
    table = nw.from_native(frame, eager_only=True)
    named: list[Any] = [key] if t is None else [key, t]
    for name in named:
        if name not in table.columns:
            raise ValueError(f"the frame has no column {name!r}, only {table.columns}")
    keys, *times = (table.get_column(name).to_native() for name in named)
    return table.drop(named).to_native(), keys, times[0] if times else None


def number_keys(keys: Any, n_rows: int) -> tuple[np.ndarray, list[Hashable]]:
    """Return the distinct keys, after the index among them of each row's."""
    codes, distinct = _factorize(keys)
    if (codes < 0).any():
        raise ValueError(f"the key is missing in row {codes.argmin()}")
    if len(codes) != n_rows:
        raise ValueError(f"there are {len(codes)} keys for {n_rows} rows")
    return codes, distinct


def _factorize(keys: Any) -> tuple[np.ndarray, list[Hashable]]:
    """A missing key gets -1. Polars numbers its own text, since importing pandas takes 60 MB."""
    if nw.dependencies.is_polars_series(keys) and keys.dtype.to_python() is str:
        texts = keys.drop_nulls().unique(maintain_order=True).to_list()
        numbers = keys.cast(str).replace_strict(texts, range(len(texts)), default=-1)
        return numbers.to_numpy().astype(np.intp), texts
    import pandas as pd

    if isinstance(keys, list | tuple):
        keys = pd.Series(keys)
    codes, distinct = pd.factorize(keys if hasattr(keys, "iloc") else np.asarray(keys))
    return codes, distinct.tolist()


def split_block(
    X: Any, t: Any, codes: np.ndarray, keys: list[Hashable], context: tuple[Hashable, ...]
) -> KeyedBlock:
    """Check the whole block, and cut it up. The columns in `context` may hold text."""
    try:
        rows = read_rows(X, context)
        times = None if t is None else clock.many_to_seconds(t, len(codes))
    except (TypeError, ValueError) as error:
        if hasattr(error, "row"):
            raise naming(keys[codes[error.row]], error) from error
        raise
    order = np.argsort(codes.astype(np.min_scalar_type(len(keys))), kind="stable")
    rows = rows.take(order)
    times = _take_times(times, order)
    edges = itertools.pairwise([0, *np.bincount(codes).cumsum().tolist()])
    shares = [
        Share(key, order[span], rows.take(span), _take_times(times, span))
        for key, span in zip(keys, itertools.starmap(slice, edges), strict=True)
    ]
    return KeyedBlock(shares, len(codes), rows.columns, None if times is None else times.kind)


def naming(key: Hashable, error: Exception) -> Exception:
    """Return an error like `error` that names the key."""
    return (TypeError if isinstance(error, TypeError) else ValueError)(f"key {key!r}: {error}")


class NamingErrors:
    """A context in which an error in the input names the key."""

    def __init__(self, key: Hashable) -> None:
        self._key = key

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, TypeError | ValueError):
            raise naming(self._key, error) from error


def _take_times(times: clock.Times | None, picked: Any) -> clock.Times | None:
    if times is None:
        return None
    offsets = None if times.offsets is None else times.offsets[picked]
    return clock.Times(times.seconds[picked], times.kind, offsets)
