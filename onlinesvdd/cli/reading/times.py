"""Find the time among the columns, and read it as seconds."""

import re
from collections.abc import Iterable

import numpy as np
import polars as pl

from onlinesvdd.cli.clock import Clock
from onlinesvdd.cli.console import InputError
from onlinesvdd.cli.options import Inputs
from onlinesvdd.cli.reading import dates
from onlinesvdd.cli.reading.block import OFFSET, TIME, Block, as_text, first_cells, mostly
from onlinesvdd.cli.reading.cells import CLOCK, NumberReader, is_date, is_number
from onlinesvdd.cli.reading.names import OWN_TIME, TIME_HINT, TIME_NAME, TIME_UNIT, time_parts

PER_SECOND = {"ms": 1e3, "us": 1e6, "ns": 1e9, "min": 1 / 60, "h": 1 / 3600}
EPOCH_UNITS = {"seconds": 1.0, "milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}
EPOCH_YEARS = (3e8, 4.2e9)  # 1979 to 2103
SERIAL_YEARS = (32_874, 73_051)  # 1990 to 2100, in a spreadsheet's days
SERIAL_1970 = 25_569
LAST_DATE = 253_402_300_799  # the end of the year 9999
MIDNIGHT = r"[ T]00:00(:00(\.0+)?)?$"  # as databases and spreadsheets write a plain date
# The date that a spreadsheet or Access gives to a time of day.
DAY_ZERO = r"^(1899-12-3[01]|12/3[01]/1899|3[01][./]12[./]1899|1900-01-0[01])([ T]|$)"
ODD_CLOCK = r"^(?!\d{6}$)\d+$"  # a number that may count hours, minutes or seconds
SPLIT_DAYS = ("%Y %m %d", "%Y %j")
SPLIT_HOURS = ("%H %M %S.%f", "%H %M", "%H%M", "%H")
FOOTER_ROWS = 10


class Times:
    """The time columns of the latest header. Until they are adopted, rows are counted."""

    def __init__(self, inputs: Inputs, numbers: NumberReader, date_order: str | None) -> None:
        self.inputs = inputs
        self.numbers = numbers
        self.date_order = date_order or ""  # serves where the dates leave it open
        self.names: list[str] = []  # one column, or several whose cells are joined by spaces
        self.clock, self.meaning = Clock.ROWS, "rows"
        self.n_untimed = 0
        self._pattern = ""  # as given, or as the names of the columns give it
        self._spelling = ""  # that, or else the pattern of the first date
        self._per_second = 0.0  # stays 0 unless the cells are numbers
        self._last = np.nan
        self._last_day: str | None = None

    def find(self, block: Block, names: list[str]) -> list[str]:
        """Return the obvious time: a moment, or a day and a time of day, or else a count."""
        frame = block.frame
        names = sorted(names, key=lambda name: not TIME_NAME.search(name))
        dated = [name for name in names if self._is_dated(frame[name])]
        clocks = [name for name in names if _is_clock(frame[name]) and [name] != dated]
        dated = [name for name in dated if name not in clocks]
        dated.sort(key=lambda name: frame[name].n_unique() == 1)  # a batch's date never moves
        day, hours = (_split(time_parts(names), splits) for splits in (SPLIT_DAYS, SPLIT_HOURS))
        if not dated:  # only a time since 1970 goes before a day that is split up
            counts = [name for name in names if not day or mostly(r"^\d{9}", frame[name])]
            if counts := [n for n in counts if self.is_counted(block, n)] or self.paired(block):
                return counts[:1]
        if not (dated or day):  # dates of an unknown spelling are not passed over: `adopt` asks
            dated = [name for name in names if _seems_dated(frame[name]) and name not in clocks]
        is_sure = clocks and (TIME_NAME.search(clocks[0]) or mostly(DAY_ZERO, frame[clocks[0]]))
        for name in dated:
            is_day = is_sure and as_text(frame[name]).str.contains(MIDNIGHT).all()
            if mostly(":", frame[name]) and not is_day:
                return [name]
        day = dated[:1] or day
        return day and day + (hours if hours and not dated else clocks[:1] or hours)

    def is_counted(self, block: Block, name: str, called: str = "") -> bool:
        """Return whether a column of numbers is a time, by what it is called and how it runs."""
        column = block.frame[name]
        named = TIME_NAME.search(called := called or name) or column.dtype == pl.Duration
        hinted = TIME_HINT.search(name)
        if not ((named or hinted or name == block.frame.columns[0]) and mostly(is_number, column)):
            return False
        values = pl.Series(self.numbers.read(column, block.lines)[0]).drop_nans().to_numpy()
        n_rises = (np.diff(values) > 0).sum()
        rising = values.size and (np.diff(values) < 0).sum() <= n_rises / 4
        if values.size and _epoch_unit(values):
            return bool(named or (rising and (hinted or n_rises >= 10)))
        if called.rpartition(".")[2] == "t":  # as often a temperature
            return bool(rising and (values[0] == 0 or n_rises > max(len(values) / 2, 10)))
        return bool(named and rising)

    def paired(self, block: Block) -> list[str]:
        """Return the time columns, if each sensor has one of its own before it."""
        names = block.frame.columns
        times = [name for name in names if self._is_dated(block.frame[name])]
        called = {name: found[1] for name in names if (found := OWN_TIME.search(name))}
        times = times or [name for name in called if self.is_counted(block, name, called[name])]
        step = len(names) // len(times) if times[1:] else 0
        return times if step > 1 and names[::step] == times else []

    def adopt(self, block: Block, names: list[str], ahead: Iterable[Block]) -> None:
        """Work out how the named columns spell time, or raise. `ahead` may settle their dates."""
        self.names = names
        self._pattern = self._spelling = self.inputs.time_format or _pattern_by_names(block, names)
        cells = self.cells(block)
        first = first_cells(cells)
        example = next(filter(dates.pattern_of, first), [*first, ""][0])
        where = f"Line {block.lines[as_text(cells).index_of(example) or 0]}: {example!r}"
        where += f" in {', '.join(names)}"
        pattern = "" if cells.dtype.is_temporal() else self._pattern
        if names[1:] and not pattern and mostly(ODD_CLOCK, block.frame[names[-1]]):
            raise InputError(
                f"{where} may end in hours, minutes or seconds. Give --time-format, such as "
                f"'%Y-%m-%d %H%M'; or, if {names[-1]} is no time of day, --time with one column."
            )
        if _fits(pattern, cells) if pattern else mostly(dates.pattern_of, cells):
            self._spelling = pattern or dates.pattern_of(example)
            is_zoned = re.search(r"%[:#]?z|%s|[Zz]$|UTC|GMT", self._spelling)
            self.clock, self._per_second = Clock.UTC if is_zoned else Clock.LOCAL, 0.0
            self.meaning = self._settle_order(self._spelling, ahead, where)
        elif "%" not in pattern and mostly(is_number, cells):
            values = self.numbers.read(cells, block.lines)[0]
            self.clock, self.meaning, self._per_second = self._count(values, names[0], where)
        else:
            known = repr(pattern) if pattern else "any known spelling"
            raise InputError(
                f"{where} is no time by {known}. Give the right --time-format, such as "
                "'%d %m %Y %H:%M'; or, if it is not the time, --time or --ignore."
            )
        self._last_day = None

    def _count(self, values: np.ndarray, name: str, where: str) -> tuple[Clock, str, float]:
        """Return what a time that is a number counts, and how many of them make a second."""
        if self._pattern == "excel":
            return Clock.LOCAL, "spreadsheet dates", 1 / dates.DAY
        if not self._pattern and (epoch := _epoch_unit(values)):
            return Clock.UTC, f"{epoch} since 1970", EPOCH_UNITS[epoch]
        unit = "".join(TIME_UNIT.findall(name)).lower()
        # Elapsed seconds are seldom written finer than to the millisecond.
        fine = np.nanmax(abs(values - values.round(3))) > 1e-9
        daylike = not (self._pattern or unit) and (fine or re.search("(?i)date|stamp", name))
        if daylike and SERIAL_YEARS[0] < np.nanmedian(values) < SERIAL_YEARS[1]:
            advice = "Give --time-format excel or --time-format seconds."
            raise InputError(f"{where} may be a spreadsheet's date or elapsed time. {advice}")
        return Clock.SECONDS, "elapsed time", PER_SECOND.get(unit, 1.0)

    def _settle_order(self, pattern: str, ahead: Iterable[Block], where: str) -> str:
        """Set and describe the dates' order: as given, as the blocks show, or as it was."""
        orders = ["dmy"] if "{0}." in pattern else ["dmy", "mdy", "ymd"][: pattern.count("{")]
        orders = [self.inputs.dates] if orders and self.inputs.dates else orders or ["ymd"]
        if len(orders) > 1:
            orders = dates.settle_order(orders, (as_text(self.cells(it)) for it in ahead if it))
        if len(orders) > 1 and "/" in pattern and self.date_order != "ymd":
            orders = [order for order in orders if order != "ymd"]  # too rare to ask about
        if len(orders) > 1 and self.date_order not in orders:
            fault = "is ambiguous, and no other row shows which part is the day and which the month"
            raise InputError(f"{where} {fault}. Give --dates {' or --dates '.join(orders)}.")
        self.date_order = self.date_order if orders[1:] else orders[0]
        return "dates" + {"dmy": ", day first", "mdy": ", month first"}.get(self.date_order, "")

    def cells(self, block: Block) -> pl.Series:
        """Return the times of the next block: text, or the type that the file gives them."""
        first, *rest = map(block.column, self.names)
        if not rest:
            return as_text(first) if first.dtype == pl.String else first
        # A date may stand on the first row of its day only, and a number drops its leading zeros.
        days = as_text(first).forward_fill().fill_null(pl.lit(self._last_day))
        self._last_day = days[-1]
        digits = len(re.findall("(?:%[HMS])*$", self._spelling)[0])
        *parts, last = days.str.replace(r"[ T]\d+:.*", ""), *map(as_text, rest)
        last = last.str.replace(DAY_ZERO, "").str.zfill(digits)
        return pl.select(pl.concat_str(*parts, last, separator=" ")).to_series()

    def seconds(self, cells: pl.Series, lines: np.ndarray) -> np.ndarray:
        """Return NaN where a cell is empty or is no time."""
        if cells.dtype in (pl.Datetime, pl.Date):
            seconds = cells.dt.epoch("us").to_numpy() / 1e6
        elif self._per_second:
            seconds = self.numbers.read(cells, lines)[0] / self._per_second
            if self._pattern == "excel":  # its days hold no more than milliseconds
                seconds = (seconds - SERIAL_1970 * dates.DAY).round(3)
        elif self._pattern:
            seconds = dates.by_pattern(as_text(cells), self._pattern)
        else:
            seconds = dates.to_seconds(as_text(cells), self.date_order)
        is_wild = (seconds > LAST_DATE) | (seconds < dates.FIRST_DATE)
        return np.where(is_wild & self.clock.dated, np.nan, seconds)

    def stamp(self, block: Block, twins: list[str]) -> None:
        """Add the time and its offset. An empty cell repeats the last, and a bad one is skipped."""
        cells = self.cells(block)
        read = self.seconds(cells, block.lines)
        for name in twins:  # a row is one moment only if all its times agree
            own = self.seconds(block.column(name), block.lines)
            if (differs := ~np.isnan(own) & (own != read)).any():
                raise InputError(
                    f"Line {block.lines[differs][0]}: the times in {cells.name} and {name} differ. "
                    "Export the sensors at the same times, or as a long table for --tag; or give "
                    "--time, the column that holds for them all."
                )
        seconds = pl.Series(TIME, read, nan_to_null=True).forward_fill().fill_null(self._last)
        block.add(TIME, seconds)
        self._last = seconds[-1]
        if self.clock is Clock.UTC and not self._per_second:
            block.add(OFFSET, dates.offsets(cells).forward_fill().fill_null(0))
        if np.isnan(read).any():
            wrong = (cells.is_not_null() & pl.Series(np.isnan(read))) | seconds.is_nan()
            untimed = cells.is_null() & ~wrong
            wrong |= self._footer(block, read, untimed)
            self.n_untimed += int((untimed & ~wrong).sum())
            bad = as_text(cells.filter(wrong))
            block.skip(wrong, (f"{c[:40]!r} is not a time" if c else "it has no time" for c in bad))

    def _footer(self, block: Block, read: np.ndarray, untimed: pl.Series) -> pl.Series:
        """Mark the few rows below a file's last time, as its totals, if all others have a time."""
        start = np.flatnonzero(~np.isnan(read)).max(initial=-1) + 1
        is_habit = self.n_untimed or untimed[:start].any()
        is_footer = block.done == 1 and len(block) - start <= FOOTER_ROWS and not is_habit
        return pl.Series(np.arange(len(block)) >= start) & (is_footer and block.fixed_columns)

    def _is_dated(self, column: pl.Series) -> bool:
        named = TIME_NAME.search(column.name)  # 20240131 is a date only under such a name
        is_spelled = mostly(dates.pattern_of if named else is_date, column)
        return is_spelled or _fits(self.inputs.time_format or "", column)


def _fits(pattern: str, column: pl.Series) -> bool:
    cells = first_cells(column) if "%" in pattern else []
    return bool(cells) and np.isnan(dates.by_pattern(pl.Series(cells), pattern)).mean() < 0.5


def _split(parts: dict[str, str], splits: Iterable[str]) -> list[str]:
    """Return the columns of the first split whose parts are all there."""
    whole = (codes for codes in map(str.split, splits) if parts.keys() >= set(codes))
    return [parts[code] for code in next(whole, [])]


def _pattern_by_names(block: Block, names: list[str]) -> str:
    """Return the pattern of a time with named parts, if its other columns show theirs."""
    cells = {name: "".join(first_cells(block.frame[name])[:1]) for name in names}
    codes = {name: code for code, name in time_parts(names).items() if is_number(cells[name])}
    text = " ".join((cells | codes).values())
    text = text.replace("%Y", "%y") if len(cells[names[0]]) == 2 else text
    is_clear = codes and names[1:] and not re.search(ODD_CLOCK, text.split(" ")[-1])
    pattern = dates.pattern_of(text) if is_clear else ""
    return "" if "{" in pattern else pattern


def _is_clock(column: pl.Series) -> bool:
    is_named = column.name.lower() in ("time", "hhmmss")  # 235800 and 23.58.00 need such a name
    return mostly(rf"{CLOCK}|{DAY_ZERO}" + r"|^\d+$|^\d\d?\.\d\d\.\d\d$" * is_named, column)


def _epoch_unit(values: np.ndarray) -> str | None:
    typical = np.nanmedian(values)
    low, high = EPOCH_YEARS
    return next((word for word, per in EPOCH_UNITS.items() if low < typical / per < high), None)


def _seems_dated(column: pl.Series) -> bool:
    shape = r"\d\D+\d" if TIME_NAME.search(column.name) else r"\d.*[ T]\d+[:h]\d\d"
    return mostly(lambda cell: re.search(shape, cell) and not is_number(cell), column)
