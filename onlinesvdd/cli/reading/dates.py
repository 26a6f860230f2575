"""Dates in any spelling, as seconds since 1970. A cell shows its pattern, and Polars applies it."""

import re
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import polars as pl

from onlinesvdd.cli.console import InputError
from onlinesvdd.cli.reading.block import map_unique

DAY = 86_400.0
MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
ALONE = r"(?<![\w.:/-])(?<!%. )(?<!%., )"  # not inside a number, and not after a date
# Each way to write a part of a date, with its codes for `strptime`. They are replaced in turn.
# The numbered fields are the day, the month and the year, in an order that is yet to be settled.
CODES = {
    rf"^\d{{4}}(\W*){MONTH}(\W*)\d\d?": r"%Y\1%B\2%d",
    rf"\b\d\d?(\W*){MONTH}(\W*)\d{{4}}": r"%d\1%B\2%Y",
    rf"\b\d\d?(\W*){MONTH}(\W*)\d\d": r"%d\1%B\2%y",
    rf"{MONTH}(\W+)\d\d?(\W.*?)\b(?:19|20)\d\d\b": r"%B\1%d\2%Y",
    rf"{MONTH}(\W+)\d\d?(\W+)\d\d\b(?![:.])": r"%B\1%d\2%y",
    ALONE + r"\d{4}([-/.])\d\d?\1\d\d?": r"%Y\1%m\1%d",
    ALONE + r"\d\d?([-/.])\d\d?\1\d{4}": r"{0}\1{1}\1%Y",
    ALONE + r"\d\d?([-/.])\d\d?\1\d\d": r"{0}\1{1}\1{2}",
    r"^(?:19|20)\d\d[01]\d[0-3]\d": "%Y%m%d",
    r"^(?:19|20)\d\d-\d{3}\b": "%Y-%j",
    r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*": "%A",
    r"\d\d?([-.:])\d\d?\1\d\d?": r"%H\1%M\1%S",
    r"(%[djYy][ T_]?)\d{6}": r"\1%H%M%S",
    r"(%[djYy][ T_]?)\d{4}": r"\1%H%M",
    r"(%S[.,:])\d+": r"\1%f",
    r"((?-i:%M).*|:\d\d[ A-Z]*)[-+]\d\d?(:?\d\d)?": r"\1%z",
    r"(?<![\d+])\d\d?([.:h])\d\d?": r"%H\1%M",
    r"%H(.*)[ap]m\b": r"%I\1%p",
}
# A whole date has a day, and beside its codes only marks, the name of a zone and a remark on it.
WHOLE = re.compile(r"(?=.*(%[dj]|\{0))(DT#|')?(?=[%{])(%\w|\{\d}|[A-Z_ahtz]|[^\w%{}])*(\(\D*\))?$")
FLOURISH = r"(?i)(sep)t\b|(\d)(?:st|nd|rd|th)\b|([ap])\.\s?(m)\."  # Sept, 3rd and p. m.
END_OF_DAY = r"([ T_])24(:?00(?::?00(?:[.,:]0+)?)?(?:[^\d:.,]|$))"
FIRST_DATE = -30_610_224_000  # the year 1000, since %Y takes the 24 of 14/03/24 for a year too
MOST_SPELLINGS = 20  # in one block


@lru_cache(maxsize=4096)
def pattern_of(cell: str) -> str:
    """Return how a cell spells its date, or nothing if it is no date."""
    cell = re.sub(FLOURISH, r"\1\2\3\4", cell)
    for shape, codes in CODES.items() if 4 < len(cell) < 80 else ():
        cell = re.sub(shape, codes, cell, count=1, flags=re.IGNORECASE)
    return cell if WHOLE.match(cell) else ""


def settle_order(orders: list[str], blocks: Iterable[pl.Series]) -> list[str]:
    """Read on until the dates leave one order standing. Return the orders that are left.

    An order falls when it reads fewer dates than another, or when it puts weeks between two rows
    that another puts on either side of one midnight.
    """
    cells = pl.Series(dtype=pl.String)
    for block in blocks:
        cells = pl.concat([cells.tail(1), block.drop_nulls()])
        read = np.array([to_seconds(cells, order) for order in orders])
        steps = abs(np.diff(read))
        leaps = ((steps > 20 * DAY) & (np.fmin.reduce(steps) < DAY)).any(axis=1)
        faults = 2 * np.isnan(read).sum(axis=1) + leaps
        if len(orders := np.array(orders)[faults == faults.min()].tolist()) == 1:
            break
    return orders


def to_seconds(cells: pl.Series, order: str) -> np.ndarray:
    """Read by the first cell's pattern, and then by one for each shape of cell that is left."""
    seconds = _read_like(str(cells.first()), cells, order)
    if len(rest := cells.filter(np.isnan(seconds)).drop_nulls()):
        shapes = rest.str.replace_all(r"\d", "0")
        for cell in rest.filter(shapes.is_first_distinct()).head(MOST_SPELLINGS):
            seconds = np.where(np.isnan(seconds), _read_like(cell, cells, order), seconds)
    return seconds


def _read_like(example: str, cells: pl.Series, order: str) -> np.ndarray:
    pattern = pattern_of(re.sub("[%{]", "?", example))  # a cell's own marks are no codes
    order = "dmy" if order == "ymd" and "{1}.%Y" in pattern else order
    pattern = pattern.format(*(f"%{part}" for part in order))
    cells = cells.str.replace_all(FLOURISH, "$1$2$3$4") if re.search(FLOURISH, example) else cells
    has_day = re.search("%[dj]", pattern)
    return by_pattern(cells, pattern) if has_day else np.full(len(cells), np.nan)


def by_pattern(cells: pl.Series, pattern: str) -> np.ndarray:
    """Read by a pattern of Python's `strptime`, or give NaN. A date with no zone counts as UTC."""
    if re.search("%[HI]", pattern) and "%M" not in pattern:  # Polars wants both or neither
        return by_pattern(cells + ":00", pattern + ":%M")
    if re.search("[,:]%f", pattern):  # and it knows a fraction only after a point
        cells = cells.str.replace(r"([:.]\d\d)[,:](\d+(?:[^\d.,:]|$))", "$1.$2")
    if "%I" in pattern:  # and no 00:05 AM
        cells = cells.str.replace(r"([ T_])00?([:.h]\d)", "${1}12$2")
    if re.search("(GMT|UTC)%z", pattern):  # and no GMT+2
        cells = cells.str.replace(r"([CT][-+])(\d)\b", "${1}0$2")
    pattern = re.sub(r"[.,:]%f", "%.f", pattern).replace("%f", "%6f").replace("%z", "%#z")
    try:
        moments = cells.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"--time-format {pattern!r}: {str(error).splitlines()[0]}") from error
    seconds = moments.to_physical().to_numpy() / 1e6
    if moments.has_nulls() and (ends := cells.str.contains(END_OF_DAY) & moments.is_null()).any():
        starts = cells.set(~ends, None).str.replace(END_OF_DAY, "${1}00$2")
        seconds = np.fmax(seconds, by_pattern(starts, pattern) + DAY)
    return np.where(seconds < FIRST_DATE, np.nan, seconds)


def offsets(cells: pl.Series) -> pl.Series:
    """Return the seconds east of UTC of zoned dates."""
    if cells.dtype == pl.Datetime:
        return (cells.dt.base_utc_offset() + cells.dt.dst_offset()).dt.total_seconds().cast(float)
    return map_unique(cells.cast(pl.String).str.tail(6), _offset)


def _offset(ending: str) -> float:
    found = re.fullmatch(r"[^-+]*([-+])(\d\d?):?(\d\d)?", ending)
    return int(found[1] + "60") * (60.0 * int(found[2]) + int(found[3] or 0)) if found else 0.0
