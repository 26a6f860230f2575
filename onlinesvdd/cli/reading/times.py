"""Find the time column, and read it as seconds."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from onlinesvdd.cli.clock import Clock
from onlinesvdd.cli.console import InputError
from onlinesvdd.cli.reading import dates
from onlinesvdd.cli.reading.cells import Cells, as_text
from onlinesvdd.cli.reading.names import fold
from onlinesvdd.cli.reading.numbers import NumberReader, is_number

TIME_NAME = re.compile(
    r"(?:^|\.)[\W_]*(?:date|time|date.?time|time.?stamp|ts|tst|epoch|unix|elapsed|seconds|(?-i:t))"
    r"(?:[\W_]*(?:time|utc|unix|epoch))?(?:[\W_]+(s|sec|seconds|ms|us|ns|min|h))?\W*$",
    re.IGNORECASE,
)
TIME_HINT = re.compile(r"time|date|stamp|epoch|(\b|_)(ts|at)$|^column 1$", re.IGNORECASE)
PER_SECOND = {"ms": 1e3, "us": 1e6, "ns": 1e9, "min": 1 / 60, "h": 1 / 3600}
EPOCH_UNITS = {"seconds": 1.0, "milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}
EPOCH_YEARS = (3e8, 4.2e9)  # 1979 to 2103
SERIAL_YEARS = (32_874, 73_051)  # 1990 to 2100, in a spreadsheet's days
SERIAL_1970 = 25_569
LAST_DATE = 253_402_300_799  # the end of the year 9999
SAMPLE_ROWS = 40


@dataclass
class TimeColumn:
    names: list[str]  # one column, or a date and a time of day
    clock: Clock
    meaning: str
    order: str | None = None  # of day, month and year, where the cells are spelled dates
    per_second: float = 1.0
    origin: float = 0.0

    def cells(self, frame: pl.DataFrame) -> pl.Series:
        """Return the time cells of a block: text, or the type that the file gives them."""
        if not set(self.names) <= set(frame.columns):
            return pl.Series(dtype=pl.String).extend_constant(None, frame.height)
        first = frame[self.names[0]]
        if len(self.names) == 2:
            return as_text(first) + " " + as_text(frame[self.names[1]])
        return as_text(first) if self.order or first.dtype == pl.String else first

    def seconds(self, cells: pl.Series, lines: np.ndarray, numbers: NumberReader) -> np.ndarray:
        """Return NaN where a cell is empty or is no time."""
        if cells.dtype == pl.Duration:
            return cells.dt.total_microseconds().to_numpy() / 1e6
        if cells.dtype in (pl.Datetime, pl.Date):
            seconds = cells.dt.epoch("us").to_numpy() / 1e6
        elif self.order:
            seconds = dates.to_seconds(cells, self.order)
        else:
            seconds = (numbers.read(cells, lines)[0] - self.origin) / self.per_second
            seconds = seconds.round(3) if self.origin else seconds  # a serial holds no more
        if self.clock.dated:
            seconds[(seconds > LAST_DATE) | (seconds < -LAST_DATE / 5)] = np.nan
        return seconds


def find_time(cells: Cells, names: list[str], numbers: NumberReader) -> TimeColumn | None:
    """Return the obvious time among the named columns: dates first, then counted time."""
    frame = cells.frame
    by_name = sorted(names, key=lambda name: not TIME_NAME.search(name))
    dated = [name for name in by_name if _holds_dates(frame[name])]
    # A date that never moves is more likely a batch's than the row's.
    dated.sort(key=lambda name: frame[name].n_unique() == 1)
    if dated:
        with_clock = [name for name in dated if ":" in _sample(frame[name])[0]]
        clocks = [name for name in by_name if _mostly(dates.CLOCK.match, frame[name])]
        chosen = with_clock[:1] or dated[:1] + clocks[:1]
        return describe_time(cells, chosen, numbers)
    for name in by_name:
        if counts_time(cells, name, numbers):
            return describe_time(cells, [name], numbers)
    return None


def describe_time(cells: Cells, names: list[str], numbers: NumberReader) -> TimeColumn:
    """Work out how the named columns spell time, or raise if they do not."""
    column = cells.frame[names[0]]
    if len(names) == 1 and column.dtype == pl.Duration:
        return TimeColumn(names, Clock.SECONDS, "elapsed time")
    if len(names) == 1 and column.dtype in (pl.Datetime, pl.Date):
        zoned = getattr(column.dtype, "time_zone", None)
        return TimeColumn(names, Clock.UTC if zoned else Clock.LOCAL, "dates")
    spelled = TimeColumn(names, Clock.LOCAL, "dates", order="ymd")
    text = spelled.cells(cells.frame)
    if _mostly(dates.is_date, text):
        spelled.clock = Clock.UTC if _mostly(dates.has_zone, text) else Clock.LOCAL
        return spelled
    if len(names) == 1 and _mostly(is_number, column):
        return _describe_count(names[0], numbers.read(column, cells.lines)[0])
    example = text.drop_nulls().first() or ""
    raise InputError(
        f"Line {cells.lines[text.index_of(example) or 0]}: {example!r} in {', '.join(names)} is "
        "neither a whole date nor a number of seconds, so it cannot be the time."
    )


def settle_dates(
    time: TimeColumn, first: Cells, blocks: Iterable[Cells], given: str | None, usual: str | None
) -> None:
    """Set the order of day, month and year: as `given`, as the `blocks` show, or the `usual`."""
    text = time.cells(first.frame)
    example = next(filter(dates.is_date, _sample(text)))
    orders = dates.orders_of(example)
    if given and orders != ["ymd"]:
        orders = [given]
    if len(orders) > 1:
        orders = dates.settle_order(orders, (time.cells(block.frame) for block in blocks))
    if len(orders) > 1 and "/" in example and usual != "ymd":
        orders = [order for order in orders if order != "ymd"]  # too rare to ask about
    if len(orders) > 1 and usual not in orders:
        options = " or ".join(f"--dates {order}" for order in orders)
        raise InputError(
            f"Line {first.lines[text.index_of(example)]}: the date {example!r} is ambiguous, and "
            f"no other row shows which part is the day and which the month. Give {options}."
        )
    time.order = orders[0] if len(orders) == 1 else usual
    time.meaning = {"dmy": "dates, day first", "mdy": "dates, month first"}.get(
        str(time.order), "dates"
    )


def _describe_count(name: str, values: np.ndarray) -> TimeColumn:
    named, typical = TIME_NAME.search(name), float(np.nanmedian(values))
    unit = ((named and named[1]) or "").lower()
    for word, per_second in EPOCH_UNITS.items():
        if EPOCH_YEARS[0] < typical / per_second < EPOCH_YEARS[1]:
            return TimeColumn([name], Clock.UTC, f"{word} since 1970", per_second=per_second)
    if (
        SERIAL_YEARS[0] < typical < SERIAL_YEARS[1]
        and not unit
        and (re.search("(?i)date|stamp", name) or (fold(name) == "time" and _are_days(values)))
    ):
        days = 1 / dates.DAY
        return TimeColumn([name], Clock.LOCAL, "spreadsheet dates", None, days, SERIAL_1970)
    return TimeColumn([name], Clock.SECONDS, "elapsed time", per_second=PER_SECOND.get(unit, 1.0))


def _are_days(values: np.ndarray) -> bool:
    """Return whether numbers are round as days, to the second, and not round as they stand."""

    def are_whole(counts: np.ndarray) -> bool:
        return bool(np.nanmax(np.abs(counts - counts.round())) < 1e-3)

    are_frames = are_whole(values * 120) and not are_whole(values * 24)  # 30, 60 or 120 a second
    return are_whole(values * dates.DAY) and not are_whole(values * 1e7) and not are_frames


def counts_time(cells: Cells, name: str, numbers: NumberReader) -> bool:
    """Return whether a column of numbers is a time, by its name and by how it runs."""
    named, hinted = TIME_NAME.search(name), TIME_HINT.search(name)
    if not (named or hinted or name == cells.frame.columns[0]):
        return False
    if not _mostly(is_number, cells.frame[name]):
        return False
    values = numbers.read(cells.frame[name], cells.lines)[0]
    values = values[~np.isnan(values)]
    if not values.size:
        return False
    steps = np.diff(values)
    rising = (steps < 0).sum() <= (steps > 0).sum() / 4
    if _describe_count(name, values).clock.dated:
        return bool(named or (rising and (hinted or (steps > 0).sum() >= 10)))
    if name.rpartition(".")[2] == "t":  # as often a temperature
        return bool(rising and (values[0] == 0 or (steps > 0).sum() > max(len(steps) / 2, 10)))
    return bool(named and rising)


def _holds_dates(column: pl.Series) -> bool:
    if column.dtype in (pl.Datetime, pl.Date, pl.Duration):
        return column.count() > 0
    named = TIME_NAME.search(column.name)  # 20240131 is a date only under such a name
    return _mostly(lambda cell: dates.is_date(cell) and (named or not is_number(cell)), column)


def _sample(column: pl.Series) -> list[str]:
    if column.dtype == pl.Duration:
        return [":"]
    return as_text(column.drop_nulls().head(SAMPLE_ROWS)).drop_nulls().to_list()


def _mostly(test: Callable[[str], object], column: pl.Series) -> bool:
    sample = _sample(column)
    return bool(sample) and 2 * sum(bool(test(cell)) for cell in sample) >= len(sample)
