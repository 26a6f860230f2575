"""The formats that a library reads: JSON Lines, Parquet and workbooks."""

import codecs
import csv
import io
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from string import digits
from typing import IO, Any
from uuid import UUID

import numpy as np
import polars as pl
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from onlinesvdd.cli.console import InputError, listing
from onlinesvdd.cli.options import Inputs
from onlinesvdd.cli.reading.block import LINE, Block, map_unique
from onlinesvdd.cli.reading.names import TIME_HINT, TIME_NAME, find_columns, fold

FEW_LINES = 50  # of JSON: the standard library is quicker than Polars on so few
BLOCK_CELLS = 250_000
SLICE_BLOCKS = 16  # each slice of a Parquet file seeks its start anew, so it holds several blocks
PERIOD_SECONDS = {"D": 86_400, "h": 3600, "H": 3600, "min": 60, "T": 60, "s": 1, "S": 1}


def read_json_lines(text: str, line: int) -> Block:
    """Read whole lines, the first of which has the number `line`."""
    count = text.count("\n")
    # Looking at every line for new keys triples the time, so first try the keys of the top lines.
    for looked_at in (FEW_LINES, None) if count > FEW_LINES else ():
        with suppress(pl.exceptions.PolarsError):
            frame = _flatten(pl.scan_ndjson(text.encode(), infer_schema_length=looked_at)).collect()
            saw_all = not looked_at or text.count('":') == sum(map(pl.Series.count, frame))
            if len(frame) == count and saw_all:
                frame = pl.DataFrame([_plain(column) for column in frame])
                return Block(frame, line + np.arange(count), fixed_columns=False)
    read = {n: read_object(one) for n, one in enumerate(text.split("\n"), line) if one.strip()}
    rows = {n: row for n, row in read.items() if row}
    frame = pl.DataFrame(list(rows.values()), infer_schema_length=None, strict=False)
    skipped = [(n, "it is not a JSON object") for n, row in read.items() if row is None]
    return Block(frame, np.array(list(rows), int), skipped, fixed_columns=False)


def read_object(line: str) -> dict[str, Any] | None:
    """Return the fields of a line by their dotted names, or None if it is no JSON object."""
    try:
        return dict(_fields(json.loads(line, parse_int=str), ""))
    except (ValueError, AttributeError, RecursionError):
        return None


def _fields(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        f"{name}{value}".encode()  # JSON can hold half a character, which raises here
        if isinstance(value, dict):
            yield from _fields(value, f"{prefix}{name}.")
        else:
            yield prefix + name, None if isinstance(value, list) else value


def read_parquet(path: Path, inputs: Inputs, unused: set[str]) -> Iterator[Block]:
    """A column of no use is never decoded, and reads as empty. The caller adds to `unused`."""
    # Polars panics on a zone such as +05:30 unless it is told to pass it on unchecked.
    os.environ["POLARS_IGNORE_TIMEZONE_PARSE_ERROR"] = "1"
    scan = _flatten(pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False))
    schema = scan.collect_schema()
    used = _decodable(schema, inputs)
    total = scan.select(pl.len()).collect().item()
    rows = max(BLOCK_CELLS // max(len(schema), 1), 1)
    start = 0
    while start < total:  # the first slice is one block, which shows what else is of no use
        part = scan.with_row_index(LINE, 1).slice(start, SLICE_BLOCKS * rows if start else rows)
        for frame in part.select(pl.selectors.by_name(LINE, used)).collect().iter_slices(rows):
            start += len(frame)
            block = Block(frame, frame[LINE].to_numpy().astype(int), done=start / total)
            block.frame = pl.DataFrame([_plain(block.column(name)) for name in schema])
            yield block
        used -= unused


def _decodable(schema: pl.Schema, inputs: Inputs) -> set[str]:
    options = [inputs.time, inputs.key, inputs.tag, inputs.value, inputs.columns, *inputs.keep]
    named = find_columns(",".join(filter(None, options)), list(schema))
    names = set(schema) - set(find_columns(inputs.ignore, list(schema))).difference(named)
    for name, kind in schema.items():
        maybe_time = not inputs.time and (TIME_NAME.search(name) or TIME_HINT.search(name))
        unchosen = inputs.columns and not inputs.tag and (inputs.time or kind.is_float())
        unasked = (unchosen or kind == pl.Binary) and not maybe_time and name not in named
        if unasked or kind.is_nested() or getattr(kind, "precision", 0) > 38:  # Polars's most
            names.discard(name)
    return names


def _flatten(frame: pl.LazyFrame) -> pl.LazyFrame:
    """Give each field of a nested record its own column, named `outer.inner`."""
    while nested := [name for name, kind in frame.collect_schema().items() if kind == pl.Struct]:
        frame = frame.unnest(nested, separator=".")
    return frame


def _plain(column: pl.Series) -> pl.Series:
    """Turn the types that CSV lacks into text or times, and lists into empty cells."""
    kind = column.dtype
    if isinstance(kind, pl.Extension):
        column = column.ext.storage()
        if kind.ext_name() == "pandas.period":  # a count of periods since 1970
            unit = json.loads(kind.ext_metadata() or "")["freq"].lstrip(digits)
            seconds = PERIOD_SECONDS.get(unit)
            return (column * (seconds and 1000 * seconds)).cast(pl.Datetime("ms"))
    if column.dtype == pl.Binary:
        return map_unique(column, _spell_bytes, str)
    if isinstance(kind, pl.Datetime) and (zone := kind.time_zone or "").startswith(("+", "-")):
        utc = column.to_physical().cast(pl.Datetime(kind.time_unit))
        return (utc + datetime.strptime(zone, "%z").utcoffset()).dt.to_string("iso") + zone
    return pl.Series(column.name).clear(len(column)) if kind.is_nested() else column


def _spell_bytes(cell: bytes) -> str:
    return str(UUID(bytes=cell)) if len(cell) == 16 else cell.decode(errors="backslashreplace")


def sheet_as_text(file: IO[bytes], wanted: str | None) -> io.BytesIO:
    """Return a workbook's table as UTF-8, with tabs between its cells and a line for each row."""
    book = CalamineWorkbook.from_filelike(file)
    shown = [one.name for one in book.sheets_metadata if one.visible == SheetVisibleEnum.Visible]
    names = [name for name in book.sheet_names if fold(name) == fold(wanted)] if wanted else shown
    sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    if len(sheets) > 1:  # a sheet of notes has no numbers
        sheets = [s for s in sheets if any(float in map(type, row) for row in s.iter_rows())]
    if len(sheets) != 1:
        fault = f"no table in a sheet {wanted!r}" if wanted else "no single sheet with a table"
        raise InputError(f"The workbook has {fault}. Give --sheet: {listing(book.sheet_names)}.")
    rows = (map(_spell_cell, row) for row in sheets[0].iter_rows(preserve_errors=True))
    csv.writer(codecs.getwriter("utf-8")(text := io.BytesIO()), delimiter="\t").writerows(rows)
    return io.BytesIO(text.getvalue())


def _spell_cell(cell: object) -> str:
    cell = cell.total_seconds() if isinstance(cell, timedelta) else getattr(cell, "value", cell)
    return repr(cell).removesuffix(".0") if type(cell) is float else " ".join(str(cell).split())
