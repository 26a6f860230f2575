"""CSV and its relatives: find the separator and the header, then split blocks of lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import clevercsv
import numpy as np
import polars as pl

from onlinesvdd.cli.console import InputError, plural
from onlinesvdd.cli.reading.cells import Cells
from onlinesvdd.cli.reading.dates import CLOCK, is_date
from onlinesvdd.cli.reading.numbers import NO_READING, is_number

SEPARATORS = [",", ";", "\t", "|"]
DIALECT_LINES = 12
CELL_LINES = 20  # a quote that is still open after so many lines was never meant to close


@dataclass
class Delimited:
    separator: str
    names: list[str]
    first_line: int  # of the data, from 1

    def split(self, text: str, line: int) -> Cells:
        """Split whole lines, the first of which has the number `line`."""
        count, width = text.count("\n"), len(self.names)
        if text.count(self.separator) == count * (width - 1):
            # No line is too long, or Polars would raise; so by the count none is too short.
            try:
                frame = pl.read_csv(
                    text.encode(),
                    has_header=False,
                    separator=self.separator,
                    schema=dict.fromkeys(self.names, pl.String),
                )
                if frame.height == count and ' "' not in text and not text.count('"') % 2:
                    return Cells(frame, np.arange(line, line + count))
            except pl.exceptions.PolarsError:
                pass
        return self._split_with_care(text.split("\n")[:-1], line)

    def _split_with_care(self, lines: list[str], first: int) -> Cells:
        rows, numbers, skipped, width = [], [], [], len(self.names)
        for at, row in _records(lines, self.separator, width):
            if len(row) >= width and not "".join(row[width:]).strip():
                rows.append(row[:width])
                numbers.append(first + at)
            elif "".join(row).strip():
                skipped.append((first + at, f"it has {plural(len(row), 'cell')}, not {width}"))
        columns = zip(self.names, zip(*rows, strict=True) if rows else [()] * width, strict=True)
        frame = pl.DataFrame([pl.Series(name, cells, pl.String) for name, cells in columns])
        return Cells(frame, np.array(numbers, np.int64), skipped)


def find_layout(lines: list[str], complete: bool) -> Delimited | None:
    """Find the table in the first lines. Return None if it takes more lines to tell."""
    filled = [line for line in lines if line.strip(" " + "".join(SEPARATORS))]
    if not filled:
        return None
    separator = _find_separator(filled)
    places, records = zip(*_records(lines, separator), strict=True)
    rows = [[cell.strip().replace("\n", " ") for cell in record] for record in records]
    widths = Counter(len(row) for row in reversed(rows) if any(map(_is_value, row)))
    if not widths:
        return None
    width = widths.most_common(1)[0][0]
    if not complete and sum(len(row) == width for row in rows if any(row)) < 2:
        return None
    body = [row for row in rows if len(row) == width and any(map(_is_value, row))]
    body = body[len(body) // 2 :]
    valued = [i for i in range(width) if 2 * sum(_is_value(row[i]) for row in body) > len(body)]
    start = next((n for n, row in enumerate(rows) if _is_data(row, width, valued)), None)
    if start is None:
        return None
    header = _find_header(rows[:start], width, valued)
    if header is None:
        _refuse_unfit_header(rows[:start], width)
        return Delimited(separator, _name_columns([""] * width), places[start] + 1)
    start = header + 1
    while len(rows[start]) == len(rows[header]) and not any(map(_is_value, rows[start])):
        start += 1  # past the units
    names = [rows[header][0] or "index", *rows[header][1:], ""]
    return Delimited(separator, _name_columns(names[:width]), places[start] + 1)


def _find_separator(lines: list[str]) -> str:
    below_titles = lines[len(lines) // 2 :][-DIALECT_LINES:]
    sample = "\n".join(line[:2000] for line in below_titles).replace("\0", "") + "\n"
    dialect = clevercsv.Detector().detect(sample, delimiters=SEPARATORS)
    return dialect.delimiter if dialect and dialect.delimiter in SEPARATORS else ","


def _records(
    lines: list[str], separator: str, width: int | None = None
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with the place of its first line. A stray quote spoils only its own line."""
    at = 0
    while at < len(lines):
        row, used = lines[at].split(separator), 1
        if '"' in lines[at]:
            with suppress(csv.Error):
                row = next(csv.reader([lines[at]], delimiter=separator, skipinitialspace=True))
        if lines[at].count('"') % 2:
            ahead = (f"{line}\n" for line in lines[at : at + CELL_LINES])
            reader = csv.reader(ahead, delimiter=separator, strict=True)
            with suppress(csv.Error):
                if width in (len(joined := next(reader)), None):
                    row, used = joined, reader.line_num
        yield at, row
        at += used


def _is_value(cell: str) -> bool:
    return is_number(cell) or bool(CLOCK.match(cell)) or is_date(cell)


def _is_data(row: list[str], width: int, valued: list[int]) -> bool:
    if len(row) != width or not valued:
        return False
    first = row[valued[0]]
    if first and not _is_value(first) and not re.match(NO_READING, first):
        return False  # a header may name its sensors by number
    if width > 1 and [cell for cell in row if cell] == [
        str(n) for n in range(width - (not row[0]))
    ]:
        return False  # as pandas heads the columns of a bare array
    return 2 * sum(_is_value(row[i]) for i in valued) > len(valued)


def _find_header(above: list[list[str]], width: int, valued: list[int]) -> int | None:
    """Return the line with the most names: titles, group names and units have fewer."""

    def names(n: int) -> tuple[int, int]:
        return len({cell for cell in above[n] if cell and cell[0] not in "[("}), n

    def fits(row: list[str]) -> bool:
        spare = len(row) - width  # either side may end in a separator
        if not (
            spare == 0 or (spare == 1 and not row[-1]) or (spare == -1 and len(row) > valued[-1])
        ):
            return False
        return any(row) and (row[valued[0]] == "0" or not _is_value(row[valued[0]]))

    return max((n for n, row in enumerate(above) if fits(row)), key=names, default=None)


def _refuse_unfit_header(above: list[list[str]], width: int) -> None:
    last = max((n for n, row in enumerate(above) if any(row)), default=None)
    if last is not None and not any(map(_is_value, above[last])):
        raise InputError(
            f"Line {last + 1} names {plural(len(above[last]), 'column')}, but the rows below have "
            f"{plural(width, 'cell')}. Decimal commas need quotes, or semicolons between cells."
        )


def _name_columns(header: list[str]) -> list[str]:
    names: list[str] = []
    for position, cell in enumerate(header, 1):
        name = cell or f"column {position}"
        while name in names:
            name += f" ({position})"
        names.append(name)
    return names
