"""Give each column its role, and each row its time, its key and its tag."""

import re
from collections.abc import Iterable

import numpy as np

from onlinesvdd.cli.console import InputError, listing
from onlinesvdd.cli.options import Inputs
from onlinesvdd.cli.reading.block import KEY, OFFSET, TAG, TIME, Block, as_text, mostly
from onlinesvdd.cli.reading.cells import NumberReader, is_number, is_value, is_word
from onlinesvdd.cli.reading.names import (
    COUNTER,
    TIME_NAME,
    Spellings,
    find_column,
    find_columns,
    fold,
)
from onlinesvdd.cli.reading.times import Times

VALUE_NAME = re.compile(r"(?i)(.*\.)?_?(value|val|reading)$")
TOTALS = r"(?i)^((grand )?totals?|sum|average|mean|min(imum)?|max(imum)?):?$"
SUMS_UP = "it sums up other rows"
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
        self._twins: list[str] = []  # other times, each of the sensors after it
        self._opens_with_words = False  # in the first column
        self._spellings = Spellings()

    def stamp(self, block: Block, ahead: Iterable[Block]) -> None:
        """Add the time, key and tag, and skip rows that lack one. `ahead` may settle dates."""
        if self.live and not (self.names or block.fixed_columns) and self._is_greeting(block):
            return block.skip(np.ones(len(block), bool), "it is no reading")
        self._spellings.join(block)
        if is_first := not self.names:
            self._read_options(block)
        self.numbers.observe(block, but=[self.key, self.tag])
        if not self.header or (block.fixed_columns and self.header != block.frame.columns):
            if self.header and (why := self._why_apart(block)):
                return block.skip(np.ones(len(block), bool), why)
            if is_first or self.time.names:
                self._find_time(block, ahead if is_first else [block])
            self.header = block.frame.columns
        if is_first:
            self._find_others(block)
        if block.fixed_columns and not self.key:
            self._skip_totals(block)
        if self.time.names and block:
            self.time.stamp(block, [] if self.inputs.time or self.tag else self._twins)
        for name, role in ((self.key, KEY), (self.tag, TAG)):
            if name:
                block.add(role, as_text(block.column(name)))
                block.skip(block.frame[role].is_null(), f"it has no {name}")
        if self.tag:  # WinCC logs its own stops and counts as tags
            block.skip(block.frame[TAG].str.starts_with("$RT_"), "it is no reading")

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
        counts = counts or name in self._twins or COUNTER.match(name)
        return "a counter" if counts and not self.tag else None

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

    def _why_apart(self, block: Block) -> str:
        """Return why the rows below a later header are a summary or a log of alarms, if so."""
        spare = self.spare(block)
        if not (set(self.time.names) <= set(block.frame.columns) or self.time.find(block, spare)):
            return "it has no time"
        # With no times to tell by, a summary shows in a new first column that names each line.
        labels = block.frame.to_series()
        is_named = labels.name not in self.header and mostly(is_word, labels)
        if is_named and labels.is_unique().all() and not (self.time.names or self.live):
            return SUMS_UP
        names = (name for name in spare if not COUNTER.match(name))
        has_readings = any(n in self.header or mostly(is_value, block.frame[n]) for n in names)
        return "" if has_readings or self.tag else "it has no readings"

    def _skip_totals(self, block: Block) -> None:
        """Skip rows such as `Total,9600,375`. In a column of words, "max" may be a mode."""
        labels = block.frame.to_series()
        if not re.match(TOTALS, str(labels[-1])):
            return
        totals = labels.str.contains(TOTALS)
        if self.time.names:
            totals &= block.column(self.time.names[-1]).is_null()
        elif self._opens_with_words:
            totals &= labels.is_unique() & (len(block) > 2)
        block.skip(totals.fill_null(False), SUMS_UP)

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
        time, columns, where = self.time, block.frame.columns, f"Line {block.lines[0]}"
        names = find_columns(self.inputs.time, columns, "--time")
        names = names or (time.names if set(time.names) <= set(columns) else [])
        earlier = time.names and time.clock
        if names := names or time.find(block, self.spare(block)):
            time.adopt(block, names, ahead)
            paired = time.paired(block)
            self._twins = [name for name in paired if [name] != names and names[0] in paired]
        elif earlier or self.tag or self.inputs.time_format:
            raise InputError(f"{where}: no time is found in {listing(columns)}. Give --time.")
        if earlier and earlier != time.clock:
            change = f"from {earlier.meaning} to {time.clock.meaning}"
            raise InputError(f"{where}: the times change {change}.")

    def _find_others(self, block: Block) -> None:
        """Find the other times, and the readings of a long table."""
        self._opens_with_words = not mostly(is_value, block.frame.to_series())
        # In another place than the first, a number or a scan may be a reading.
        self._counters += [name for name in self.names[:1] if fold(name) in ("number", "scan")]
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
