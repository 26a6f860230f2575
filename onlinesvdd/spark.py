"""Monitor a streaming Spark DataFrame. Spark partitions, checkpoints and recovers."""

import functools
import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from onlinesvdd._extras import needs_extra
from onlinesvdd._stream import checks
from onlinesvdd.monitoring.fleet import MOST_KEYS, Fleet
from onlinesvdd.monitoring.monitor import Monitor
from onlinesvdd.storage import dumps, loads

with needs_extra("spark"):
    from pyspark.sql import Column, DataFrame, functions, types

_READINGS = {
    "score": "double",
    "threshold": "double",
    "alarm": "boolean",
    "state": "string",
    "incident": "long",
    "event": "string",
    "error": "string",
}
_MOMENTS = (types.TimestampType, types.TimestampNTZType, types.DateType)


def monitor(
    stream: DataFrame, key: str, t: str, model: Monitor | None = None, *, buckets: int = 1024
) -> DataFrame:
    """Return a stream with one reading for each row of `stream`, from a monitor for each key.

    Within a micro-batch a key's rows are taken in order of time. A row that comes after later
    ones were judged is judged when it comes, like any step back in time.

    Parameters
    ----------
    stream
        A streaming DataFrame. Every column but `key` and `t` is a sensor, numeric or boolean.
    key, t
        The columns that name the machine and give the time: a timestamp, a date or seconds.
    model
        Cloned for each key. None is `Monitor()`.
    buckets
        Keys are hashed into this many states, as Spark spends milliseconds on each state. Like
        the model's parameters, it must not change while a checkpoint is in use.

    Returns
    -------
    The columns `key` and `t`; score, threshold, alarm, state and incident, as `update_many` gives
    them; `event`, the incident as JSON on the rows that open and end it; and `error`, which names
    the cause for a row that has no key, no time or an infinity. Such a row has no reading and is
    not learned, since failing would stop the query again at every restart.
    """
    model = Monitor() if model is None else model
    if not isinstance(model, Monitor):
        raise TypeError(f"model must be a Monitor, not {model!r}")
    checks.check_integer("buckets", buckets, 1, MOST_KEYS)
    sensors = _sensors(stream, key, t)
    key_type, time_type = stream.schema[key].dataType, stream.schema[t].dataType
    seconds, time_text, time_from_text = _time_columns(_column(t), time_type)
    # Keys and times travel as text: pandas would round long integers, and shift local times.
    prepared = stream.select(
        functions.pmod(
            functions.xxhash64(_column(key).cast("string")), functions.lit(buckets)
        ).alias("bucket"),
        _column(key).cast("string").alias("key"),
        time_text.alias("time"),
        seconds.alias("seconds"),
        *(_column(name).cast("double").alias(f"x{j}") for j, name in enumerate(sensors)),
    )
    readings = prepared.groupBy("bucket").applyInPandasWithState(
        functools.partial(_update_bucket, model, sensors, buckets),
        ", ".join(
            f"{name} {kind}"
            for name, kind in ({"key": "string", "time": "string"} | _READINGS).items()
        ),
        "fleet binary",
        "append",
        "NoTimeout",
    )
    return readings.select(
        readings["key"].cast(key_type).alias(key), time_from_text.alias(t), *_READINGS
    )


def _column(name: str) -> Column:
    """Quote a name, which may hold dots or backticks."""
    return functions.col("`" + name.replace("`", "``") + "`")


def _sensors(stream: DataFrame, key: str, t: str) -> list[str]:
    if not stream.isStreaming:
        raise ValueError("stream must be a streaming DataFrame; for a table, use Fleet.update_many")
    kinds = {field.name: field.dataType for field in stream.schema.fields}
    for name, allowed in (
        (key, (types.StringType, types.IntegralType)),
        (t, (types.NumericType, *_MOMENTS)),
    ):
        if name not in kinds:
            raise ValueError(f"the stream has no column {name!r}, only {stream.columns}")
        if name.lower() in _READINGS:
            raise ValueError(f"rename the column {name!r}: the readings have one of that name")
        if not isinstance(kind := kinds.pop(name), allowed):
            wanted = "text or an integer" if name == key else "a timestamp, a date or seconds"
            raise TypeError(f"the column {name!r} is {kind.simpleString()}, not {wanted}")
    for name, kind in kinds.items():
        if not isinstance(kind, types.NumericType | types.BooleanType):
            raise TypeError(f"the column {name!r} is {kind.simpleString()}, not a number; drop it")
    if not kinds:
        raise ValueError("the stream has no sensor column")
    return list(kinds)


def _time_columns(time: Column, kind: types.DataType) -> tuple[Column, Column, Column]:
    """Return the time in seconds, as text, and back from the text in the column "time"."""
    text = functions.col("time")
    if isinstance(kind, types.TimestampType):
        micros = functions.unix_micros(time)
        return micros / 1e6, micros.cast("string"), functions.timestamp_micros(text.cast("long"))
    as_text = time.cast("string")
    if isinstance(kind, _MOMENTS):  # at face value, whatever zone Spark is set to
        time = functions.concat(time.cast("timestamp_ntz").cast("string"), functions.lit("Z"))
        return functions.unix_micros(time.cast("timestamp")) / 1e6, as_text, text.cast(kind)
    return time.cast("double"), as_text, text.cast(kind)


def _update_bucket(
    model: Monitor,
    sensors: list[str],
    buckets: int,
    _: Any,
    chunks: Iterable[pd.DataFrame],
    state: Any,
) -> Iterator[pd.DataFrame]:
    kernel = getattr(model.detector, "kernel", None)
    fleet = Fleet(model, max_keys=MOST_KEYS, n_threads=1)  # Spark already has a task on each core
    if state.exists:
        stored = loads(bytes(state.get[0]), kernel=kernel)
        fleet = stored["fleet"]
        if stored["buckets"] != buckets:  # keys would move, and start again from nothing
            raise ValueError(f"the checkpoint has buckets={stored['buckets']}, not {buckets}")
        if dumps(fleet.model.clone()) != dumps(model.clone()):
            raise ValueError("the checkpoint holds a model with other parameters; start a new one")
    columns = [f"x{j}" for j in range(len(sensors))]
    # Rows come unsorted. Ties are broken by value, so that a replayed batch gives the same result.
    rows = pd.concat(chunks, ignore_index=True).sort_values(
        ["seconds", *columns], ignore_index=True
    )
    values = rows[columns].set_axis(sensors, axis=1).astype(float)
    errors = _errors(rows, values)
    good = errors.isna()
    scan = fleet.scan(values[good], rows["key"][good], rows["seconds"][good].astype(float))
    state.update((dumps({"buckets": buckets, "fleet": fleet}),))
    readings = scan.result.to_frame(rows.index[good]).astype({"alarm": "boolean", "state": object})
    events = pd.Series(None, rows.index, object)
    for event in scan.result.events:
        events[readings.index[event.row]] = json.dumps(
            {"event": event.kind, **vars(event.incident)}
        )
    yield rows[["key", "time"]].join(readings).assign(event=events, error=errors)


def _errors(rows: pd.DataFrame, values: pd.DataFrame) -> pd.Series:
    errors = pd.Series(None, rows.index, object)
    for name, column in values.items():
        errors[np.isinf(column)] = f"feature {name!r} is infinite"
    errors[~np.isfinite(rows["seconds"].astype(float))] = "the time is missing"
    errors[rows["key"].isna()] = "the key is missing"
    return errors
