"""One pass over the inputs, as blocks of numbers, and an account of what could not be read."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np
import polars as pl

from onlinesvdd.cli.clock import Clock
from onlinesvdd.cli.console import InputError, listing, plural
from onlinesvdd.cli.options import Inputs
from onlinesvdd.cli.reading.block import KEY, OFFSET, TIME, Block, as_text
from onlinesvdd.cli.reading.cells import CLOCK, NO_READING, is_date
from onlinesvdd.cli.reading.long import MOST_SENSORS, Pivot
from onlinesvdd.cli.reading.names import find_column, fold
from onlinesvdd.cli.reading.order import Order, advise
from onlinesvdd.cli.reading.roles import STRAY_LINES, TAKEN, VALUE_NAME, Roles
from onlinesvdd.cli.reading.source import Source

NO_TIME = "no column found, so rows are counted from 0 (see --time and --time-format)"
EMPTY = "no numbers so far"
TAG_NAME = re.compile(r"(?i)tag|id$|sensor")
MUCH = 0.05  # of the lines or the cells: a run that loses more is not a clean one


class Table:
    """A column becomes a sensor once it has held more numbers than words.

    So one that starts empty or "Bad" joins when its readings begin. The names, the key and the
    clock are known from the first block that has rows.
    """

    def __init__(
        self,
        inputs: Inputs,
        stopped: Callable[[], bool] = lambda: False,
        say: Callable[[str], None] = lambda _: None,
        date_order: str | None = None,
    ) -> None:
        self._unused: set[str] = set()  # columns that need not be decoded
        self._sources = [Source(it, inputs, stopped, self._unused) for it in inputs.paths or [None]]
        self.say = say
        self.name = listing(source.name for source in self._sources)
        self.live = any(source.live for source in self._sources)
        self.roles = Roles(inputs, self.live, date_order)
        self.clock = Clock.ROWS
        self.key: str | None = None
        self.names: list[str] = []
        self.sensors: list[str] = []
        self._n: Counter[str] = Counter()  # of "lines", of those "skipped", and of "numbers"
        self._lead: Counter[str] = Counter()  # numbers less words, by column
        self._unread: Counter[str] = Counter()  # cells that are no number, by column
        self._examples: dict[str, str] = {}

    def may_be_sensor(self, name: str) -> bool:
        return self.roles.why_unused(name) is None

    def blocks(self) -> Iterator[Block]:
        rows = self._rows()
        for block in Pivot(self.roles, self._unused).widen(rows) if self.roles.inputs.tag else rows:
            if block:
                self._fill(block)
            yield block

    def flaws(self) -> list[str]:
        """Return a sentence for each kind of thing that could not be read."""
        flaws = []
        if lost := self._lost():
            each = (f"{lost[name]:,} in {name} ({self._examples[name]!r})" for name in lost)
            flaws.append(f"Cells that are no number, taken as not measured: {listing(each)}.")
        if untimed := self.roles.time.n_untimed:
            flaws.append(f"{plural(untimed, 'row')} with no time took the last one given.")
        if skipped := self._n["skipped"]:
            flaws.append(f"{plural(skipped, 'line')} skipped.")
        return flaws

    def caveat(self) -> str | None:
        """Return a clause on what was lost, if that is too much for a clean result."""
        lost = self._lost()
        clauses = []
        if self._n["skipped"] > MUCH * self._n["lines"]:
            clauses.append(f"{self._n['skipped']:,} of {self._n['lines']:,} lines were skipped")
        if lost.total() > MUCH * (self._n["numbers"] + lost.total()):
            clauses.append(f"{plural(lost.total(), 'cell')} of {listing(lost)} could not be read")
        return " and ".join(clauses) or None

    def _lost(self) -> Counter[str]:
        """Count the unread cells of sensors, and of columns that seem meant as sensors."""
        lost: Counter[str] = Counter()
        for name, cell in self._examples.items():
            numeric = re.match(r"\W*\d", cell) and not (is_date(cell) or re.match(CLOCK, cell))
            if name in self.sensors or numeric or re.match(NO_READING, cell):
                lost[name] = self._unread[name]
        return lost

    def _rows(self) -> Iterator[Block]:
        """Yield the rows of one file after another, each with its time, its key and its tag."""
        roles = self.roles
        order = Order(self.live)
        for number, source in enumerate(self._sources):
            where = f"{source.name}: " if len(self._sources) > 1 else ""
            roles.header = []
            order.start_file()
            try:
                for block in source.blocks():
                    self._n["lines"] += len(block) + len(block.skipped)
                    ahead = chain.from_iterable(later.blocks() for later in self._sources)
                    if block:
                        roles.stamp(block, [block] if self.live else ahead)
                    self._count_skipped(block, where)
                    if block and roles.time.names and not roles.tag:
                        order.check(block, roles.spare(block))
                    block.done = (number + block.done) / len(self._sources)
                    block.unfinished &= source is self._sources[-1]
                    yield block
            except InputError as error:
                raise InputError(where + error.message) from error

    def _count_skipped(self, block: Block, where: str) -> None:
        self._n["skipped"] += len(block.skipped)
        most = 2 * self._n["skipped"] > self._n["lines"] + STRAY_LINES
        if most and block.skipped and not self.live:
            line, reason = min(block.skipped)
            raise InputError(f"Line {line} and most others do not fit the table: {reason}.")
        block.skipped = [(line, where + why) for line, why in sorted(block.skipped)]

    def _fill(self, block: Block) -> None:
        known = len(self.sensors)
        for name in filter(self.may_be_sensor, block.frame.columns):
            block.numbers[name] = self._read_sensor(block.frame[name], block.lines)
        for name in self.roles.inputs.keep:
            column = block.column(find_column(name, block.frame.columns))
            values, words = self.roles.numbers.read(column, block.lines)
            self._lead[name] = self._lead[name] or _lead(values, words)  # the first cells decide
            block.kept[name] = as_text(column) if self._lead[name] < 0 else pl.Series(name, values)
        if not self.names:
            self._settle(block)
        elif len(self.sensors) > known:
            self.say(f"New sensors from line {block.lines[0]} on: {listing(self.sensors[known:])}")

    def _read_sensor(self, column: pl.Series, lines: np.ndarray) -> np.ndarray:
        name = column.name
        values, unread = self.roles.numbers.read(column, lines)
        self._n["numbers"] += int(np.count_nonzero(~np.isnan(values)))
        if len(unread):
            self._unread[name] += len(unread)
            self._examples.setdefault(name, unread[0][:40])
        if name not in self.sensors:
            self._lead[name] += _lead(values, unread.clear() if self.roles.chosen else unread)
            if self._lead[name] > 0:
                self.sensors.append(name)
            if len(self._lead) > MOST_SENSORS:
                raise InputError(f"There are over {MOST_SENSORS:,} columns. Give --columns.")
        return values

    def _settle(self, block: Block) -> None:
        """Note what the first rows have shown, and tell it."""
        roles = self.roles
        self.names = [name for name in block.frame.columns if name not in (TIME, OFFSET, KEY)]
        self.fixed_columns = block.fixed_columns
        self.key = roles.key
        self.clock = roles.time.clock
        self.date_order = roles.time.date_order or None
        time = roles.time.names and f"{' and '.join(roles.time.names)} ({roles.time.meaning})"
        left = {name: self._why_left(name) for name in self.names if name not in self.sensors}
        left = {name: why for name, why in left.items() if why != TAKEN}
        seen = set(map(fold, self.names + roles.names + list(roles.inputs.known)))
        named = [*roles.chosen, *roles.ignored, *roles.kept]
        facts = {
            "Time": time or NO_TIME,
            "Key": roles.key,
            "Tags": roles.tag and f"{roles.tag}, with the readings in {roles.value}",
            "Sensors": ", ".join(self.sensors) or "none yet",
            "Left out": ", ".join(f"{name} ({why})" for name, why in left.items()),
            "Not in the first rows": listing(name for name in named if fold(name) not in seen),
        }
        for heading in filter(facts.get, facts):
            self.say(f"{heading}: {facts[heading]}")
        if not roles.tag:
            self._unused.update(name for name, why in left.items() if why != EMPTY)
            self._look_for_turns(block, [name for name in left if left[name] == "text"])

    def _why_left(self, name: str) -> str:
        return self.roles.why_unused(name) or ("text" if self._lead[name] < 0 else EMPTY)

    def _look_for_turns(self, block: Block, texts: list[str]) -> None:
        """The lines of a long table may each have a time of their own, or none."""
        long = len(self.sensors) == 1 or any(map(VALUE_NAME.match, self.sensors))
        numbered = filter(TAG_NAME.search, self.roles.spare(block) if long else [])
        for name in texts + [name for name in numbered if [name] != self.sensors]:
            column = block.frame[name]
            if (column != column.shift()).sum() > len(block) / 2 > 5 * column.n_unique():
                if long:
                    raise InputError(f"The rows take turns. {advise(name)}")
                self.say(f"The rows take turns by {name}. To watch each apart, give --key {name}.")


def _lead(values: np.ndarray, unread: pl.Series) -> int:
    """Return by how many the numbers outnumber the words. "Bad" and its like are neither."""
    words = (~unread.str.contains(NO_READING)).sum() if len(unread) else 0
    return int(np.count_nonzero(~np.isnan(values))) - int(words)
