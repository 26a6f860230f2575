"""Find the table in the first lines of a text: its separator, its header and its first row."""

import re
from collections import Counter
from functools import lru_cache

import clevercsv

from onlinesvdd.cli.console import InputError, plural
from onlinesvdd.cli.reading.dates import CLOCK, is_date
from onlinesvdd.cli.reading.delimited import Delimited, records
from onlinesvdd.cli.reading.numbers import NO_READING, is_number

SEPARATORS = [",", ";", "\t", "|"]
DIALECT_LINES = 12
Row = list[str]


def find_layout(lines: list[str], complete: bool) -> Delimited | None:
    """Return None if there is no table, or if it takes more lines to tell."""
    filled = [line for line in lines if line.strip(" " + "".join(SEPARATORS))]
    if not filled:
        return None
    separator = _find_separator(filled)
    places, cells = zip(*records(lines, separator), strict=True)
    rows = [[cell.strip().replace("\n", " ") for cell in row] for row in cells]
    body = [row for row in rows if any(map(_is_value, row))]
    if not body:
        return None
    width = Counter(map(len, reversed(body))).most_common(1)[0][0]
    if not complete and sum(len(row) == width for row in rows if any(row)) < 2:
        return None
    valued = _valued_columns([row for row in body if len(row) == width])
    data = [n for n, row in enumerate(rows) if len(row) == width and _is_data(row, valued)]
    if not data:
        return None
    header = _find_header(rows[: data[0]], width, valued)
    if header is None and len(data) > 1 and _counts_columns(rows[data[0]]):
        header = data[0]
    if header is None:
        _refuse_unfit_header(rows[: data[0]], width)
        return Delimited(separator, _name_columns([""] * width), places[data[0]] + 1)
    start = header + 1
    while len(rows[start]) == len(rows[header]) and _holds_units(rows[start]):
        start += 1
    names = [rows[header][0] or "index", *rows[header][1:], ""]
    return Delimited(separator, _name_columns(names[:width]), places[start] + 1)


def _find_separator(lines: list[str]) -> str:
    below_titles = lines[len(lines) // 2 :][-DIALECT_LINES:]
    sample = "\n".join(line[:2000] for line in below_titles).replace("\0", "") + "\n"
    dialect = clevercsv.Detector().detect(sample, delimiters=SEPARATORS)
    return dialect.delimiter if dialect and dialect.delimiter in SEPARATORS else ","


@lru_cache(maxsize=4096)
def _is_value(cell: str) -> bool:
    return is_number(cell) or bool(CLOCK.match(cell)) or is_date(cell)


def _is_word(cell: str) -> bool:
    return bool(cell) and not _is_value(cell) and not re.match(NO_READING, cell)


def _valued_columns(body: list[Row]) -> list[int]:
    """Return the columns that hold numbers or times, judging by the rows below any titles."""
    columns = zip(*body[len(body) // 2 :][-DIALECT_LINES:], strict=True)
    return [n for n, c in enumerate(columns) if sum(map(_is_value, c)) > sum(map(_is_word, c))]


def _is_data(row: Row, valued: list[int]) -> bool:
    cells = [row[n] for n in valued]
    # A header may name its sensors by number, but hardly its first column.
    return sum(map(_is_value, cells)) > sum(map(_is_word, cells)) and not _is_word(cells[0])


def _counts_columns(row: Row) -> bool:
    """Return whether a row is 0, 1, 2 and so on, as pandas heads the columns of an array."""
    cells = row if row[0] else row[1:]
    return len(cells) > 1 and cells == [str(n) for n in range(len(cells))]


def _holds_units(row: Row) -> bool:
    bad_readings = any(map(str.isalpha, "".join(row))) and not any(map(_is_word, row))
    return not any(map(_is_value, row)) and not bad_readings


def _find_header(above: list[Row], width: int, valued: list[int]) -> int | None:
    """Return the line with the most names: titles, group names and units have fewer."""

    def fits(row: Row) -> bool:  # the header or the rows may end in a separator
        length = len(row) - (len(row) > width and not row[-1])
        return any(row) and max(width - 1, valued[-1] + 1) <= length <= width

    def names(n: int) -> tuple[int, int, int]:
        distinct = {cell for cell in above[n] if cell and cell[0] not in "[("}
        return len(distinct), sum(map(_is_word, distinct)), n

    return max((n for n, row in enumerate(above) if fits(row)), key=names, default=None)


def _refuse_unfit_header(above: list[Row], width: int) -> None:
    last = max((n for n, row in enumerate(above) if any(row)), default=None)
    if last is not None and not any(map(_is_value, above[last])):
        raise InputError(
            f"Line {last + 1} names {plural(len(above[last]), 'column')}, but the rows below have "
            f"{plural(width, 'cell')}. Mend the header; or, if the cells have decimal commas, "
            "quote them or part them with semicolons."
        )


def _name_columns(header: Row) -> list[str]:
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = cell or f"column {position}"
        while name in names:
            name += f" ({position})"
        names[name] = None
    return list(names)
