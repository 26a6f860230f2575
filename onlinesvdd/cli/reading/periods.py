"""A small table of periods: their start and end, and a key where there are keys."""

from dataclasses import replace
from pathlib import Path

from onlinesvdd.cli.clock import Clock
from onlinesvdd.cli.console import InputError
from onlinesvdd.cli.options import Inputs
from onlinesvdd.cli.reading.block import Block, as_text, mostly
from onlinesvdd.cli.reading.names import find_column
from onlinesvdd.cli.reading.source import Source
from onlinesvdd.cli.reading.table import Table
from onlinesvdd.cli.reading.times import Times

Period = tuple[float, float, str | None]  # with no key it is for every key


def read_periods(path: Path, table: Table) -> list[Period]:
    """Return periods in the times of `table`, whose first rows must have been read."""
    periods: list[Period] = []
    inputs = Inputs((path,), encoding=table.roles.inputs.encoding)
    try:
        for block in Source(path, inputs, lambda: False, set()).blocks():
            for line, reason in block.skipped:
                raise InputError(f"Line {line}: {reason}.")
            edges = (_read_edge(block, word, table) if block else [] for word in ("start", "end"))
            keys = as_text(block.column(find_column("key", block.frame.columns)))
            for line, start, end, key in zip(block.lines, *edges, keys, strict=True):
                if not start <= end:
                    raise InputError(f"Line {line} needs a start, and an end that is no earlier.")
                periods.append((start, end, key))
    except InputError as error:
        raise InputError(f"{path.name}: {error.message}") from error
    return periods


def _read_edge(block: Block, word: str, table: Table) -> list[float]:
    inputs = table.roles.inputs
    name = find_column(word, block.frame.columns, "Periods have a start and an end")
    # Periods are often copied from the output, which is in ISO 8601.
    if mostly(r"^\d{4}-\d\d-\d\d($|[T ]\d\d:)", block.frame[name]):
        inputs = replace(inputs, time_format=None)
    time = Times(inputs, table.roles.numbers, table.date_order)
    time.adopt(block, [name], [block])
    if time.clock != (Clock.SECONDS if table.clock is Clock.ROWS else table.clock):
        raise InputError(f"it has {time.clock.meaning}, and the log {table.clock.meaning}.")
    return time.seconds(time.cells(block), block.lines).tolist()
