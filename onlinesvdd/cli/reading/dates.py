"""Dates in any spelling, as seconds since 1970.

ISO 8601 is parsed by Polars. Any other spelling goes to dateutil, which reads nearly all of them
but is slow: so the minutes and seconds are taken out first, and it sees each hour only once.
"""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import numpy as np
import polars as pl
from dateutil import parser

from onlinesvdd.cli.console import InputError
from onlinesvdd.cli.reading.block import map_unique

DAY = 86_400.0
ISO = re.compile(r"\d{4}(-?)\d\d\1\d\d([T ])\d\d(:?)\d\d\3\d\d(\.\d+)?(Z|[-+]\d\d:?\d\d)?$")
CLOCK = re.compile(r"\d\d?:(\d\d|\d\d?:\d\d?([.,:]\d+)?)\s*([ap]m|Z|[-+]\d\d:?\d\d)?$", re.I)
WHOLE_DATE = re.compile(
    r"(?i)\b\d{4}([-/.])\d\d?\1\d|\b\d\d?([-/.])\d\d?\2\d\d(\d\d)?\b"
    r"|^(19|20)\d{6}(T?\d{6}|T?\d{4}$|$| )|\d.*[a-z]{3}.*\d\d|[a-z]{3}.*\d\D+\d\d"
)
UNORDERED = re.compile(r"(?<![\d:./-])(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)\b")
# After a sign, the hours and minutes are those of an offset.
MINUTES = r"([^-+:\d]\d\d?):([0-5][0-9])(?::([0-5][0-9]|60)(?:[.,:]([0-9]+))?)?"
END_OF_DAY = r"([ T_])24(:00(?::00(?:[.,:]0+)?)?(?:[^\d:.,]|$))"
# A date and a time of day with any marks between their parts, which dateutil takes for offsets.
LOOSE = r"^ ?(?:DT#)?(\d+[-/.]\w+[-/.]\d+)[ T_:-](\d\d?)[-.:](\d\d)[-.:](\d\d)"


def as_date(cell: str) -> datetime | None:
    return next(filter(None, (_parse(cell, order) for order in orders_of(cell))), None)


def orders_of(cell: str) -> list[str]:
    """Return the orders of day, month and year in which people write a date of this shape."""
    if not (found := UNORDERED.search(re.sub(LOOSE, r"\1", cell))):
        return ["ymd"]
    if found[2] == ".":
        return ["dmy"]
    return ["dmy", "mdy", "ymd"] if len(found[4]) == 2 else ["dmy", "mdy"]


def settle_order(orders: list[str], blocks: Iterable[pl.Series]) -> list[str]:
    """Read on until the dates leave one order standing. Return the orders that are left.

    An order falls when it reads fewer dates than another, or when it puts weeks between two rows
    that another puts on either side of one midnight.
    """
    cells = pl.Series(dtype=pl.String)
    for block in blocks:
        cells = pl.concat([cells.tail(1), block.drop_nulls()])
        read = {order: to_seconds(cells, order) for order in orders}
        fewest = min(np.isnan(seconds).sum() for seconds in read.values())
        orders = [order for order in orders if np.isnan(read[order]).sum() == fewest]
        steps = np.abs([np.diff(read[order]) for order in orders])
        leaps = ((steps > 20 * DAY) & (steps.min(axis=0) < DAY)).any(axis=1)
        orders = [order for order, leap in zip(orders, leaps, strict=True) if not leap] or orders
        if len(orders) == 1:
            break
    return orders


def to_seconds(cells: pl.Series, order: str) -> np.ndarray:
    """Return NaN for what is no date. A date without a zone counts as UTC, whatever the host's."""
    seconds = np.full(len(cells), np.nan)
    if found := ISO.match(str(cells.drop_nulls().first())):
        dash, gap, colon, fraction, zone = found.groups()
        pattern = f"%Y{dash}%m{dash}%d{gap}%H{colon}%M{colon}%S"
        seconds = by_pattern(cells, pattern + "%.f" * bool(fraction) + "%z" * bool(zone))
    if len(rest := np.flatnonzero(np.isnan(seconds) & cells.is_not_null().to_numpy())):
        text = " " + cells.gather(rest).str.replace(LOOSE, "$1 $2:$3:$4")
        hours = map_unique(text.str.replace(MINUTES, "$1:00"), lambda it: _timestamp(it, order))
        parts = text.str.extract_groups(MINUTES).struct.unnest().fill_null("0")
        within = 60 * parts["2"].cast(float) + (parts["3"] + "." + parts["4"]).cast(float)
        is_past_end = parts["1"].str.ends_with("24") & (within > 0)  # 24:30 may be of either day
        seconds[rest] = (hours + within).set(is_past_end, None).to_numpy()
    return seconds


def by_pattern(cells: pl.Series, pattern: str) -> np.ndarray:
    """Read by a pattern of Python's `strptime`, whose fractions and zones Polars spells apart."""
    if found := re.search(r"([.,:])%f", pattern):
        cells = cells.str.replace(rf"(:\d\d)[{found[1]}](\d+(?:[^\d.,:]|$))", "$1.$2")
    pattern = re.sub(r"[.,:]%f", "%.f", pattern).replace("%f", "%6f").replace("%z", "%#z")
    if re.search("%[HI]", pattern) and "%M" not in pattern:  # Polars wants both or neither
        return by_pattern(cells + ":00", pattern + ":%M")
    try:
        moments = cells.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"--time-format {pattern!r}: {str(error).splitlines()[0]}") from error
    if moments.has_nulls() and (ends := cells.str.contains(END_OF_DAY).fill_null(False)).any():
        starts = cells.str.replace(END_OF_DAY, "${1}00$2")
        return by_pattern(starts, pattern) + DAY * ends.to_numpy()
    return moments.dt.epoch("us").to_numpy() / 1e6


def offsets(cells: pl.Series) -> pl.Series:
    """Return the seconds east of UTC of zoned dates."""
    if cells.dtype == pl.Datetime:
        return (cells.dt.base_utc_offset() + cells.dt.dst_offset()).dt.total_seconds().cast(float)
    return map_unique(cells.cast(pl.String).str.tail(6), _offset)


def _offset(ending: str) -> float:
    found = re.fullmatch(r"[^-+]*([-+])(\d\d?):?(\d\d)?", ending)
    return int(found[1] + "60") * (60.0 * int(found[2]) + int(found[3] or 0)) if found else 0.0


def _timestamp(cell: str, order: str) -> float | None:
    moment = _parse(cell.strip(), order)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else None


@lru_cache(maxsize=1024)
def _parse(cell: str, order: str) -> datetime | None:
    cell = re.sub(LOOSE, r"\1 \2:\3:\4", cell).replace(" @ ", " ")
    if len(cell) > 60 or not WHOLE_DATE.search(cell):
        return None
    if found := UNORDERED.search(cell):
        # Rewritten year first, since dateutil quietly swaps a day and a month that do not fit.
        order = "dmy" if order == "ymd" and len(found[4]) == 4 and found[2] == "." else order
        part = dict(zip(order, (found[1], found[3], found[4]), strict=True))
        year = parser.parserinfo().convertyear(int(part["y"]))
        if int(part["m"]) > 12 or len(part["d"]) > 2:
            return None
        cell = cell.replace(found[0], f"{year}-{part['m']}-{part['d']}")
    cell = re.sub(r"(GMT|UTC|Z)(?=[-+]\d)", "", cell)  # dateutil reads GMT+1 as POSIX does: west
    cell = re.sub(r"(:\d\d:\d\d):(\d{3})", r"\1.\2", cell)
    cell, days = re.subn(END_OF_DAY, r"\g<1>00\2", cell)
    try:
        moment = parser.parse(cell, default=datetime.min, tzinfos=lambda _name, east: east)
        moment += timedelta(days)
        moment.utcoffset()
    except (ValueError, OverflowError):
        return None
    return moment if moment.year > 1 else None
