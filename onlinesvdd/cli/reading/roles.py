"""Give each column its role, and each row its time, its key and its tag."""

import re
from collections.abc import Iterable
from itertools import filterfalse

import numpy as np

from onlinesvdd.cli.console import InputError, listing
from onlinesvdd.cli.options import Inputs
from onlinesvdd.cli.reading.block import KEY, OFFSET, TAG, TIME, Block, as_text, mostly
from onlinesvdd.cli.reading.layout import is_value
from onlinesvdd.cli.reading.names import TIME_NAME, Spellings, find_column, find_columns, fold
from onlinesvdd.cli.reading.numbers import NumberReader, is_number
from onlinesvdd.cli.reading.times import Times, is_dated

COUNTER = re.compile(
    r"(?i)(#|id|index|row|record|seq|no\.?|table|unnamed: 0|__index_level_\d+__"
    r"|(row|record|seq|scan|entry)[ _]?(id|no\.?|number)"
    r"|year|month|day|hour|minute|m?sec|(milli)?second|ms|millitm|hhmm|hour.?minute)$"
)
FIRST_COUNTER = re.compile(r"(?i)(number|scan)$")  # in another place, it may be a reading
VALUE_NAME = re.compile(r"(?i)(.*\.)?_?(value|val|reading)$")
TOTALS = r"(?i)^((grand )?totals?|sum|average|mean|min(imum)?|max(imum)?):?$"
RUNTIME_MARK = r"^\$RT_\w+\$$"  # WinCC logs its own stops and counts as tags
TAKEN = "another role"
STRAY_LINES = 5


class Roles:
    """What the options and the first rows say of the columns."""

    def __init__(self, inputs: Inputs, live: bool, date_order: str | None) -> None:
        self.inputs = inputs
        self.live = live
        self.numbers = NumberReader(inputs.decimal, live)
        self.time = Times(inputs, self.numbers, date_order)
        self.names: list[str] = []  # of the first rows
        self.header: list[str] = []  # of the latest rows, and none at the start of a file
        self._counters: list[str] = []  # other times
        self._paired: list[str] = []  # other times, each of the sensors after it
        self._spellings = Spellings()

    def stamp(self, block: Block, ahead: Iterable[Block]) -> None:
        """Add the time, key and tag, and skip rows that lack one. `ahead` may settle dates."""
        if self.live and not (self.names or block.fixed_columns) and self._is_greeting(block):
            return block.skip(np.ones(len(block), bool), "it is no reading")
        self._spellings.join(block)
        if is_first := not self.names:
            self._read_options(block)
        self.numbers.observe(block, but=[self.key, self.tag])
        is_new = not self.header or (block.fixed_columns and self.header != block.frame.columns)
        if is_new and self.header and self._lacks_time(block):  # a summary below the table
            return block.skip(np.ones(len(block), bool), "it has no time")
        if is_new and self.header and self._lacks_readings(block):  # a log of alarms below it
            return block.skip(np.ones(len(block), bool), "it has no readings")
        if is_first or (is_new and self.time.names):
            self._find_time(block, ahead if is_first else [block])
        self.header = block.frame.columns
        if is_first:
            self._find_others(block)
        if block.fixed_columns and not self.key:
            self._skip_totals(block)
        if self.time.names and block:
            self._check_pairs(block, is_new)
            self.time.stamp(block)
        for name, role in ((self.key, KEY), (self.tag, TAG)):
            if name:
                block.frame = block.frame.hstack([as_text(block.column(name)).alias(role)])
                block.skip(block.frame[role].is_null(), f"it has no {name}")
        if self.tag:
            block.skip(block.frame[TAG].str.contains(RUNTIME_MARK), "it is no reading")

    def among(self, name: str, found: Iterable[str]) -> bool:
        """A header may have both `P` and `p`. A name that comes later matches in any case."""
        return name in found if name in self.names else fold(name) in map(fold, found)

    def why_unused(self, name: str) -> str | None:
        """Return why a column cannot be a sensor, or None if it can."""
        taken = (self.key, TIME, OFFSET, KEY, TAG, *self.time.names)
        if name in taken or self.among(name, self.kept):
            return TAKEN
        if self.among(name, self.ignored):
            return "ignored"
        if self.chosen:
            return None if self.among(name, self.chosen) else "not in --columns"
        counts = name in self._counters if name in self.names else TIME_NAME.search(name)
        return "a counter" if (counts or COUNTER.match(name)) and not self.tag else None

    def spare(self, block: Block) -> list[str]:
        """Return the columns that have no role, and might tell one series from another."""
        names = (name for name in block.frame.columns if name not in (self.tag, self.value))
        return [name for name in names if self.why_unused(name) not in (TAKEN, "ignored")]

    def _is_greeting(self, block: Block) -> bool:
        """A live feed may open with other messages. After a few, it is an option that is wrong."""
        names = block.frame.columns
        named = (self.inputs.time, self.inputs.key, self.inputs.tag, self.inputs.value)
        lacking = set(find_columns(",".join(filter(None, named)), names)).difference(names)
        has_number = any(is_number(str(cell)) for row in block.frame.iter_rows() for cell in row)
        return not has_number or bool(lacking and block.lines[-1] <= STRAY_LINES)

    def _lacks_time(self, block: Block) -> bool:
        has_same = set(self.time.names) <= set(block.frame.columns)
        return not (has_same or self.time.find(block, self.spare(block)))

    def _lacks_readings(self, block: Block) -> bool:
        if self.tag or not block.fixed_columns:
            return False
        names = filterfalse(COUNTER.match, self.spare(block))
        return not any(n in self.header or mostly(is_value, block.frame[n]) for n in names)

    def _check_pairs(self, block: Block, is_new: bool) -> None:
        """Where each sensor has a time column of its own, a row is one moment only if all agree."""
        time = self.time
        if is_new:
            names = block.frame.columns
            dated = [name for name in self.spare(block) if is_dated(block.frame[name])]
            step = len(names) // (len(dated) + 1)
            paired = step > 1 and names[::step] == time.names + dated
            self._paired = dated if paired and not (self.inputs.time or self.tag) else []
        if not self._paired:
            return
        first = time.seconds(time.cells(block), block.lines)
        for name in self._paired:
            own = time.seconds(block.column(name), block.lines)
            differs = ~np.isnan(own) & (own != first)
            if differs.any():
                raise InputError(
                    f"Line {block.lines[differs][0]}: the times in {time.names[0]} and {name} "
                    "differ. Export the sensors at the same times, or as a long table for --tag; "
                    "or give --time, the column that holds for them all."
                )

    def _read_options(self, block: Block) -> None:
        inputs = self.inputs
        names = self.names = block.frame.columns
        self.key = inputs.key and find_column(inputs.key, names, "--key")
        self.tag = inputs.tag and find_column(inputs.tag, names, "--tag")
        self.value = inputs.value and find_column(inputs.value, names, "--value")
        # A name may yet turn up as a tag, in another message or in another file.
        is_open = not block.fixed_columns or bool(self.tag or inputs.paths[1:])
        self.chosen = find_columns(inputs.columns, names, "" if is_open else "--columns")
        lost = [name for name in inputs.known if fold(name) not in map(fold, names)]
        self.ignored = find_columns(inputs.ignore, names + lost, "" if is_open else "--ignore")
        option = "" if is_open else "--context or --label"
        self.kept = [find_column(name, names, option) for name in inputs.keep]

    def _find_time(self, block: Block, ahead: Iterable[Block]) -> None:
        time = self.time
        line = block.lines[0]
        columns = block.frame.columns
        names = find_columns(self.inputs.time, columns, "--time")
        if len(names) > 2:
            raise InputError("--time takes one column, or a date and a time of day.")
        if not names and set(time.names) <= set(columns):
            names = time.names
        earlier = time.names and time.spelling.clock
        if names := names or time.find(block, self.spare(block)):
            time.adopt(block, names, ahead)
        elif earlier or self.tag or self.inputs.time_format:
            raise InputError(f"Line {line}: no time is found in {listing(columns)}. Give --time.")
        if earlier and earlier != time.spelling.clock:
            change = f"from {earlier.meaning} to {time.spelling.clock.meaning}"
            raise InputError(f"Line {line}: the times change {change}.")

    def _find_others(self, block: Block) -> None:
        """Find the other times, and the readings of a long table."""
        self._counters += filter(FIRST_COUNTER.match, self.names[:1])
        for column in block.frame:
            if column.dtype.is_temporal() or self.time.is_counted(block, column.name):
                self._counters.append(column.name)
        if self.tag and not self.value:
            spare = [name for name in self.spare(block) if not COUNTER.match(name)]
            numeric = [name for name in spare if mostly(is_number, block.frame[name])]
            found = list(filter(VALUE_NAME.match, spare)) or numeric or spare
            if len(found) != 1:
                raise InputError(f"Give --value, the column with the readings: {listing(spare)}.")
            self.value = found[0]

    def _skip_totals(self, block: Block) -> None:
        """Skip a row that is labelled as a total and has no time, so that it borrows none."""
        labels = block.frame.to_series()
        if re.match(TOTALS, str(labels[-1])):
            once = labels.is_unique() & (len(block) > 2)  # "max" in other rows too is a mode
            untimed = self.time.cells(block).is_null() if self.time.names else once
            totals = (labels.str.contains(TOTALS) & untimed).fill_null(False)
            block.skip(totals, "it sums up other rows")
