"""Find the time among the columns, and read it as seconds."""

import re
from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import polars as pl

from onlinesvdd.cli.clock import Clock
from onlinesvdd.cli.console import InputError
from onlinesvdd.cli.options import Inputs
from onlinesvdd.cli.reading import dates
from onlinesvdd.cli.reading.block import OFFSET, SAMPLE_ROWS, TIME, Block, as_text, mostly
from onlinesvdd.cli.reading.names import TIME_HINT, TIME_NAME, fold
from onlinesvdd.cli.reading.numbers import NumberReader, is_number

PER_SECOND = {"ms": 1e3, "us": 1e6, "ns": 1e9, "min": 1 / 60, "h": 1 / 3600}
EPOCH_UNITS = {"seconds": 1.0, "milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}
EPOCH_YEARS = (3e8, 4.2e9)  # 1979 to 2103
SERIAL_YEARS = (32_874, 73_051)  # 1990 to 2100, in a spreadsheet's days
SERIAL_1970 = 25_569
LAST_DATE = 253_402_300_799  # the end of the year 9999
MIDNIGHT = r"[ T]00:00(:00(\.0+)?)?$"  # as databases and spreadsheets write a plain date
BARE_CLOCK = re.compile(r"([01]\d|2[0-4]|\d(?=\.))(\.?)[0-5]\d\2[0-5]\d$")
CLOCK_NAME = re.compile(r"(?i)(time|hhmm(ss)?|hour.?minute)$")
# The date that a spreadsheet or Access gives to a time of day.
DAY_ZERO = r"^(1899-12-3[01]|12/3[01]/1899|3[01][./]12[./]1899|1900-01-0[01])([ T]|$)"
PARTS = ("year", "month", "day", "hour", "min(ute)?", "sec(ond)?")


class Spelling(NamedTuple):
    clock: Clock
    meaning: str
    per_second: float = 0.0  # stays 0 unless the cells are numbers


class Times:
    """The time column of the latest header. Until one is adopted, rows are counted."""

    def __init__(self, inputs: Inputs, numbers: NumberReader, date_order: str | None) -> None:
        self.inputs = inputs
        self.numbers = numbers
        self.date_order = date_order or ""  # serves where the dates leave it open
        self.names: list[str] = []  # one column, a date and a time of day, or their `PARTS`
        self.spelling = Spelling(Clock.ROWS, "rows")
        self.n_untimed = 0
        self._pattern = inputs.time_format or ""
        self._last = np.nan
        self._last_day = pl.Series([None], dtype=pl.String)

    def find(self, block: Block, names: list[str]) -> list[str]:
        """Return the obvious time among the columns: dates first, then counted time."""
        frame = block.frame
        names = sorted(names, key=lambda name: not TIME_NAME.search(name))
        dated = [n for n in names if is_dated(frame[n]) or self._fits_pattern(frame[n])]
        # A date that never moves is more likely a batch's than the row's.
        dated.sort(key=lambda name: frame[name].n_unique() == 1)
        if not dated and len(parts := _find_parts(names)) >= 3:
            return parts
        if not dated and (counted := [name for name in names if self.is_counted(block, name)]):
            return counted[:1]
        clocks = [name for name in names if _is_clock(frame[name]) and [name] != dated]
        dated = [name for name in dated if name not in clocks]
        # Dates of an unknown spelling are not passed over: `adopt` asks for it.
        dated = dated or [n for n in names if n not in clocks and _seems_dated(frame[n])]
        with_clock = [name for name in dated if mostly(re.compile(":").search, frame[name])]
        sure = (TIME_NAME.search(n) or mostly(re.compile(DAY_ZERO).match, frame[n]) for n in clocks)
        if len(block) > 1 and next(sure, False):
            days = [name for name in dated if as_text(frame[name]).str.contains(MIDNIGHT).all()]
            with_clock = [name for name in with_clock if name not in days]
        # Numbers in place of the time of day are not passed over either.
        clocks += [n for n in filter(CLOCK_NAME.match, names) if mostly(str.isdigit, frame[n])]
        clocks = [name for name in clocks if name not in dated]
        return with_clock[:1] or (dated and dated[:1] + clocks[:1])

    def is_counted(self, block: Block, name: str) -> bool:
        """Return whether a column of numbers is a time, by its name and by how it runs."""
        column = block.frame[name]
        named = TIME_NAME.search(name) or column.dtype == pl.Duration
        hinted = TIME_HINT.search(name)
        if not ((named or hinted or name == block.frame.columns[0]) and mostly(is_number, column)):
            return False
        values = pl.Series(self.numbers.read(column, block.lines)[0]).drop_nans().to_numpy()
        n_rises = (np.diff(values) > 0).sum()
        rising = values.size and (np.diff(values) < 0).sum() <= n_rises / 4
        if values.size and _epoch_unit(values):
            return bool(named or (rising and (hinted or n_rises >= 10)))
        if name.rpartition(".")[2] == "t":  # as often a temperature
            return bool(rising and (values[0] == 0 or n_rises > max(len(values) / 2, 10)))
        return bool(named and rising)

    def adopt(self, block: Block, names: list[str], ahead: Iterable[Block]) -> None:
        """Work out how the named columns spell time, or raise. `ahead` may settle their dates."""
        self.names = names
        cells = self.cells(block)
        first = as_text(cells.drop_nulls().head(SAMPLE_ROWS))
        example = str(next(filter(dates.as_date, first), first.first() or ""))
        where = f"Line {block.lines[as_text(cells).index_of(example) or 0]}: {example!r}"
        where += f" in {', '.join(names)}"
        if len(names) == 2 and not self._pattern and mostly(_is_short, block.frame[names[1]]):
            raise InputError(
                f"{where} may end in hours, minutes or seconds. Give --time-format, such as "
                f"'%Y-%m-%d %H%M'; or, if {names[1]} is no time of day, --time with one column."
            )
        if mostly(dates.as_date, first) and (cells.dtype.is_temporal() or not self._pattern):
            zoned = mostly(lambda cell: getattr(dates.as_date(cell), "tzinfo", None), first)
            meaning = self._settle_order(example, ahead, where)
            self.spelling = Spelling(Clock.UTC if zoned else Clock.LOCAL, meaning)
        elif self._fits_pattern(first):
            zoned = bool(re.search(r"%[:#]?z|%s|Z$", self._pattern))
            self.spelling = Spelling(Clock.UTC if zoned else Clock.LOCAL, "dates")
        elif "%" not in self._pattern and mostly(is_number, first):
            self.spelling = self._count(self.numbers.read(cells, block.lines)[0], where)
        else:
            known = repr(self._pattern) if self._pattern else "any known spelling"
            raise InputError(
                f"{where} is no time by {known}. Give the right --time-format, such as "
                "'%d %m %Y %H:%M'; or, if it is not the time, --time or --ignore."
            )

    def _count(self, values: np.ndarray, where: str) -> Spelling:
        """Return what a time that is a number counts."""
        if self._pattern == "excel":
            return Spelling(Clock.LOCAL, "spreadsheet dates")
        if not self._pattern and (epoch := _epoch_unit(values)):
            return Spelling(Clock.UTC, f"{epoch} since 1970", EPOCH_UNITS[epoch])
        named = TIME_NAME.search(name := self.names[0])
        unit = ((named and named[1]) or "").lower()
        # Elapsed seconds are seldom written finer than to the millisecond.
        fine = np.nanmax(abs(values - values.round(3))) > 1e-9
        daylike = not (self._pattern or unit) and (fine or re.search("(?i)date|stamp", name))
        if daylike and SERIAL_YEARS[0] < np.nanmedian(values) < SERIAL_YEARS[1]:
            raise InputError(
                f"{where} may be a spreadsheet's date or elapsed time. Give --time-format excel or "
                "--time-format seconds."
            )
        return Spelling(Clock.SECONDS, "elapsed time", PER_SECOND.get(unit, 1.0))

    def _settle_order(self, example: str, ahead: Iterable[Block], where: str) -> str:
        """Set and describe the dates' order: as given, as the blocks show, or as it was."""
        orders = dates.orders_of(example)
        if self.inputs.dates and orders != ["ymd"]:
            orders = [self.inputs.dates]
        if len(orders) > 1:
            orders = dates.settle_order(orders, (as_text(self.cells(it)) for it in ahead if it))
        if len(orders) > 1 and "/" in example and self.date_order != "ymd":
            orders = [order for order in orders if order != "ymd"]  # too rare to ask about
        if len(orders) == 1:
            self.date_order = orders[0]
        elif self.date_order not in orders:
            raise InputError(
                f"{where} is ambiguous, and no other row shows which part is the day and which "
                f"the month. Give --dates {' or --dates '.join(orders)}."
            )
        return "dates" + {"dmy": ", day first", "mdy": ", month first"}.get(self.date_order, "")

    def cells(self, block: Block) -> pl.Series:
        """Return the time cells of a block: text, or the type that the file gives them."""
        first = block.column(self.names[0])
        if len(self.names) == 2:
            clock = as_text(block.column(self.names[1])).str.replace(DAY_ZERO, "")
            if digits := re.search("%H%M(%S)?$", self._pattern):  # a number drops leading zeros
                clock = clock.str.zfill(len(digits[0]))
            return self._days(block).str.replace(MIDNIGHT, "") + " " + clock
        if len(self.names) > 2:
            parts = [as_text(block.column(name)).str.zfill(2) for name in self.names]
            parts[0] = parts[0].str.replace(r"^\d\d$", "20$0")
            parts += [pl.Series(["00"] * len(block))] * (len(PARTS) - len(parts))
            return pl.select(pl.format("{}-{}-{} {}:{}:{}", *parts)).to_series()
        return as_text(first) if first.dtype == pl.String else first

    def _days(self, block: Block) -> pl.Series:
        """A date may stand on the first row of its day only."""
        return pl.concat([self._last_day, as_text(block.column(self.names[0]))]).forward_fill()[1:]

    def seconds(self, cells: pl.Series, lines: np.ndarray) -> np.ndarray:
        """Return NaN where a cell is empty or is no time."""
        if cells.dtype in (pl.Datetime, pl.Date):
            seconds = cells.dt.epoch("us").to_numpy() / 1e6
        elif self._pattern == "excel":  # days, which hold no more than milliseconds
            seconds = ((self.numbers.read(cells, lines)[0] - SERIAL_1970) * dates.DAY).round(3)
        elif self.spelling.per_second:
            seconds = self.numbers.read(cells, lines)[0] / self.spelling.per_second
        elif self._pattern:
            seconds = dates.by_pattern(as_text(cells), self._pattern)
        else:
            seconds = dates.to_seconds(as_text(cells), self.date_order)
        if self.spelling.clock.dated:
            seconds[(seconds > LAST_DATE) | (seconds < -LAST_DATE / 5)] = np.nan
        return seconds

    def stamp(self, block: Block) -> None:
        """Add the time and its offset. An empty cell repeats the last, and a bad one is skipped."""
        cells = self.cells(block)
        read = pl.Series(TIME, self.seconds(cells, block.lines), nan_to_null=True)
        block.frame = block.frame.hstack([seconds := read.forward_fill().fill_null(self._last)])
        self._last = seconds[-1]
        if len(self.names) == 2:
            self._last_day = self._days(block).tail(1)
        if self.spelling.clock is Clock.UTC and not self.spelling.per_second:
            offsets = dates.offsets(cells).forward_fill().fill_null(0)
            block.frame = block.frame.hstack([offsets.alias(OFFSET)])
        wrong = (read.is_null() & cells.is_not_null()) | seconds.is_nan()
        self.n_untimed += int((cells.is_null() & ~wrong).sum())
        bad = as_text(cells.filter(wrong))
        block.skip(wrong, (f"{it[:40]!r} is not a time" if it else "it has no time" for it in bad))

    def _fits_pattern(self, column: pl.Series) -> bool:
        if "%" not in self._pattern:
            return False
        seconds = dates.by_pattern(as_text(column.drop_nulls().head(SAMPLE_ROWS)), self._pattern)
        return 2 * np.isnan(seconds).sum() < len(seconds)


def is_dated(column: pl.Series) -> bool:
    named = TIME_NAME.search(column.name)  # 20240131 is a date only under such a name
    return mostly(lambda cell: dates.as_date(cell) and (named or not is_number(cell)), column)


def _is_clock(column: pl.Series) -> bool:
    named = CLOCK_NAME.match(column.name)  # 235800 and 23.58.00 need such a name
    shapes = [dates.CLOCK, re.compile(DAY_ZERO), *([BARE_CLOCK] if named else [])]
    return mostly(lambda cell: any(shape.match(cell) for shape in shapes), column)


def _is_short(cell: str) -> bool:
    return cell.isdigit() and not BARE_CLOCK.match(cell)


def _find_parts(names: list[str]) -> list[str]:
    """Return the columns of the year, the month and so on, up to the first that is missing."""
    found = (next((n for n in names if re.fullmatch(part, fold(n))), "") for part in PARTS)
    return list(takewhile(bool, found))


def _epoch_unit(values: np.ndarray) -> str | None:
    typical = np.nanmedian(values)
    low, high = EPOCH_YEARS
    return next((word for word, per in EPOCH_UNITS.items() if low < typical / per < high), None)


def _seems_dated(column: pl.Series) -> bool:
    shape = r"\d\D+\d" if TIME_NAME.search(column.name) else r"\d.* \d+:\d\d|^\d{8}_\d{6}$"
    return mostly(lambda cell: re.search(shape, cell) and not is_number(cell), column)
