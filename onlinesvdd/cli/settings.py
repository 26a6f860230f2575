"""From options to a model: build a new one, or set up the one in a state.

Settings are a dict by option, and hold only the options that were given.
"""

from datetime import timedelta
from itertools import chain
from pathlib import Path
from typing import Any

import onlinesvdd
from onlinesvdd.cli.clock import Clock
from onlinesvdd.cli.console import InputError, listing, note
from onlinesvdd.cli.reading.names import fold
from onlinesvdd.cli.reading.table import Table
from onlinesvdd.cli.state.checkpoint import Checkpoint, new_state, read_state, refuse

Settings = dict[str, Any]
# What is learned depends on these, so a state keeps those that it began with.
FIXED = ("key", "model", "window", "run_length", "warm_up", "period", "context")
ADJUSTABLE = ("sensitivity", "alarm_rate", "accept_after")
BY_SENSOR = ("direction", "tolerance")
WORDS = {"never": None, "none": None}


def open_state(command: str, given: Settings, key: str | None, path: Path | None) -> Checkpoint:
    """Return the state at `path`, or a new one. `apply` has to follow, once there is a table."""
    fresh = new_state(command, _build(command, given), key)
    if path is None or not path.exists():
        return fresh
    state = read_state(path, key)
    if state.command != command:
        refuse(path, f"it was written by `onlinesvdd {state.command}`")
    for name in FIXED:
        if name == "key" or name in given:
            was, now = (_as_option(it, name) for it in (state, fresh))
            if was != now:
                refuse(path, f"it has {was}, and this run has {now}")
    return state


def apply(given: Settings, state: Checkpoint, table: Table) -> None:
    """Assign the settings that do not change what was learned."""
    by_sensor = {
        name: _by_feature(name, given, state, table) for name in BY_SENSOR if name in given
    }
    # A state that has begun knows its context, which may report only on change.
    for typed in () if state.sensors else given.get("context", ()):
        _match("context", typed, [], table)
    try:
        for model in state.models:
            _adjust(model, given)
            for name, values in by_sensor.items():
                merged = dict(getattr(model, name) or {}) | values
                setattr(model, name, {k: v for k, v in merged.items() if v is not None} or None)
    except ValueError as error:
        raise InputError(f"{error}.") from error
    for name in ("accept_after", "period"):
        lengths = _as_tuple(getattr(state.template, name, None))
        if table.clock is Clock.ROWS and any(isinstance(it, timedelta) for it in lengths):
            raise InputError(f"{_option(name)} is a time, so the rows need a time column.")


def set_frozen(state: Checkpoint, wanted: bool, path: Path | None) -> None:
    """Freeze or thaw for this run. A monitor that was saved frozen from Python stays so."""
    if state.frozen:
        for monitor in state.models:
            monitor.unfreeze()
        state.frozen = False
    if not wanted:
        return
    ready = [monitor for monitor in state.models if monitor.ready]
    if not ready:
        cause = (
            f"{path} has not finished its warm-up" if path and path.exists() else "there is none"
        )
        raise InputError(f"--freeze needs a --state that has learned, and {cause}.")
    if not state.template.ready:
        note("--freeze: keys that are new, or still warming up, learn during this run.")
    state.frozen = not all(monitor.frozen for monitor in ready)
    for monitor in ready:
        monitor.freeze()


def _build(command: str, given: Settings) -> Any:
    size = {"window_size": given["window"]} if "window" in given else {}
    try:
        if command == "changes":
            return onlinesvdd.ChangeDetector(**size, **_arguments(given, "run_length"))
        shape = onlinesvdd.Ellipsoid if given.get("model") == "ellipsoid" else onlinesvdd.SVDD
        detector = shape(**size) if size or given.get("model") == "ellipsoid" else None
        return onlinesvdd.Monitor(
            detector, **_arguments(given, "warm_up", "period", "context", *ADJUSTABLE)
        )
    except ValueError as error:
        raise InputError(f"{error}.") from error


def _arguments(given: Settings, *names: str) -> Settings:
    return {name: WORDS.get(given[name], given[name]) for name in names if name in given}


def _adjust(model: Any, given: Settings) -> None:
    for name, value in _arguments(given, *ADJUSTABLE).items():
        if getattr(model, name) != value:
            setattr(model, name, value)


def _by_feature(option: str, given: Settings, state: Checkpoint, table: Table) -> dict[Any, Any]:
    values = {}
    for typed, value in given[option]:
        alike = _match(option, typed, state.sensors, table)
        if not alike:
            note(f"--{option}: the first rows have no {typed}")
        # The model knows a sensor by its first spelling, unless a header has both `P` and `p`.
        alike = [name for name in alike if name in state.sensors] or alike or [typed]
        name = typed if typed in alike else alike[0]
        values[state.features.get(name, name)] = value
    return values


def _match(option: str, typed: str, known: list[str], table: Table) -> list[str]:
    """Return the spellings of a name. Files are searched to their end before it is refused."""
    found = dict.fromkeys(known)
    ahead = () if table.live else Table(table.roles.inputs, date_order=table.date_order).blocks()
    for columns in chain([table.names], (block.frame.columns for block in ahead)):
        context = [name for name in columns if option == "context" and fold(name) == fold(typed)]
        found |= dict.fromkeys([*filter(table.may_be_sensor, columns), *context])
        if alike := [name for name in found if fold(name) == fold(typed)]:
            return alike
    if table.fixed_columns or not table.live:
        raise InputError(f"--{option}: there is no sensor {typed!r}. Found: {listing(found)}.")
    return []


def _as_option(state: Checkpoint, name: str) -> str:
    """Return a state's fixed setting as it would be typed."""
    model = state.template
    detector = getattr(model, "detector", model)
    if name == "key":
        value = state.settings["key"]
    elif name == "model":
        value = type(detector).__name__.lower()
    elif name == "window":
        value = detector.window_size
    elif name == "context":
        value = ",".join(sorted(fold(str(column)) for column in model.context)) or None
    elif name == "period":
        value = ",".join(sorted(map(_length_text, _as_tuple(model.period))))
    else:
        value = f"{getattr(model, name):.15g}"
    return f"no {_option(name)}" if value is None else f"{_option(name)} {value}"


def _length_text(length: Any) -> str:
    return (
        f"{length.total_seconds():.15g}s" if isinstance(length, timedelta) else str(length).lower()
    )


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _option(name: str) -> str:
    return "--" + name.replace("_", "-")
