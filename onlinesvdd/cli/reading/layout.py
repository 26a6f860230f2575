"""Tell a table's heading from its rows, and find the names of its columns there."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from itertools import accumulate, pairwise, starmap
from statistics import mode

import polars as pl

from onlinesvdd.cli.console import InputError, plural
from onlinesvdd.cli.reading.dates import CLOCK, as_date
from onlinesvdd.cli.reading.names import TIME_NAME, fold
from onlinesvdd.cli.reading.numbers import NO_READING, QUANTITY, is_number

Row = list[str]
SAMPLE_ROWS = 12
SAMPLE_COLUMNS = 100
DATE_COLUMNS = 3
SECTION_ROWS = 5  # a title has fewer lines in a row that start with a value
COMMON_UNIT = re.compile(
    r"(?i)(units?|\w{0,4}([/%°]|\\x..)\w{0,3}|deg.*|m?[sv]|m?bar|[hkm]?(pa|wh?|hz)|psi|[glrp]pm"
    r"|m[am]|hr|kgf?|(?-i:[CFKLN]))$"
)
TIMED = re.compile(r"(?i)time|date|^sec$")
TIME_WORD = re.compile(r"(?i)time|date|datum|zeit|\b(ts?|temps|heure|fecha|h?ora|tij?d|data)\b")
NOTE_NAME = re.compile(  # a column that a logger writes only when there is something to say
    r"(?i)(\b|_)(comment|note|remark|annotation|message|event|marker|flag|alarm|error"
    r"|started|stopped|(at|de)tached|connected|button|(bad|good|low) battery|end of file)s?(\b|_)"
)


@dataclass
class Layout:
    """How to read the rows below one heading."""

    heading: pl.DataFrame  # its records: titles, the header and units
    header: Row
    width: int  # a row has at least so many cells
    reach: int  # the last column that holds values
    labels: Row  # that open the heading's settings, such as `Date` in `Date,2024-03-14`

    @property
    def names(self) -> list[str]:
        names: dict[str, None] = {}
        for n, cell in enumerate(self.header, 1):
            name = cell or ("index" if n == 1 and any(self.header) else f"column {n}")
            while name in names:
                name += f" ({n})"
            names[name] = None
        return list(names)

    def cut(self, records: pl.DataFrame, gap: str) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return the rows without repeats of this heading, and the records from another one on."""
        first = records["cells"].list.first()
        known = self.heading["text"].filter(self.heading["text"].str.contains(r"\pL"))
        is_repeat = records["text"].is_in(known.to_list()) | first.is_in(self.labels)
        # A header has no cell that starts as a number does, unless it names sensors by number.
        suspect = ~records["text"].str.contains(rf'(^|[{gap}])[ "]*[-+.0-9]')
        suspect |= (first == self.header[0]) & is_word(self.header[0])
        for at, _, _, row in records.with_row_index().filter(suspect, ~is_repeat).iter_rows():
            start = at
            while start and is_repeat[start - 1]:
                start -= 1
            below = records["cells"][at + 1 : at + 2].to_list()
            if self._is_header(row, below, is_below_repeat=start < at):
                return records[:start].filter(~is_repeat[:start]), records[start:]
        return records.filter(~is_repeat), records.clear()

    def outnames(self, line: Row, width: int, reach: int) -> bool:
        """Whether a later line is astray: it has fewer names, yet the rows keep their cells."""
        keeps_cells = self.width <= width <= len(self.header) and reach >= self.reach
        return keeps_cells and sum(map(bool, line)) < sum(map(bool, self.header))

    def _is_header(self, row: Row, below: list[Row], is_below_repeat: bool) -> bool:
        shared = len(set(map(fold, filter(None, self.header))).intersection(map(fold, row)))
        worded = any(map(is_word, row)) and not any(map(is_value, row))
        whole = len(row) >= len(self.header) or (row[0] == self.header[0] and len(row) > 1)
        # A line of other names, one for each column, is a header too, unless it is a comment.
        renamed = len(set(filter(is_word, row))) == len(row) > 1 and row[0][0] != "#"
        renamed &= 2 * sum(map(_is_unit, row)) <= len(row)
        # Amid dated rows of the same width, words that do not name the time are a remark.
        if len(row) == len(self.header) and any(map(_has_date, below)):
            renamed &= any(map(TIME_WORD.search, row)) or not TIME_WORD.search(str(self.header))
        return shared > 1 or (worded and (is_below_repeat or (whole and (shared > 0 or renamed))))


def find_layout(records: pl.DataFrame, complete: bool, before: Layout | None) -> Layout | None:
    """Return None if the records hold no table, or if it takes more of them to tell."""
    rows = first_section(records["cells"].to_list())
    body = [row for row in rows if any(map(is_value, row))]
    width = usual_width(body)
    sample = [row for row in body if len(row) == width]
    sample = sample[len(sample) // 2 :][-SAMPLE_ROWS:]  # below any titles
    valued = [n for n, column in enumerate(zip(*sample, strict=True)) if _holds_values(column)]
    last_text = max((at for at, row in enumerate(rows) if _is_text(row)), default=0)
    # Above the header, a word before values labels a setting, unless the rows have words there.
    titles = [] if any(is_word(row[0]) for row in sample) else rows[:last_text]
    labels = [row[0] for row in titles if is_word(row[0]) and row in body]
    data = [at for at, row in enumerate(rows) if len(row) == width and row[0] not in labels]
    data = [at for at in data if _is_data(rows[at], valued)]
    if all(map(_has_date, sample)):
        data = [at for at in data if at > last_text or _has_date(rows[at])]
    if not data or (not complete and sum(len(row) == width for row in rows) < 2):
        return None
    counting = [str(n) for n in range(width)]  # as pandas heads the columns of an array
    if data[1:] and "1" in rows[0] and rows[0] in (counting, ["", *counting[:-1]]):
        del data[0]
    above = [row for row in rows[: data[0]] if row in body or _is_text(row)]
    # The rows may end in a separator that the header lacks.
    fitting = [row for row in above if fits(row, width) or valued[-1] < len(row) == width - 1]
    header = _best_header(fitting) if fitting else next(filter(_is_text, above[-1:]), [])
    named = [header, *filter(_is_text, fitting)]
    ends = [at + 1 for at in range(data[0]) if rows[at] in named]
    heading = records[: max(ends, default=data[0])]
    if before and before.outnames(header, width, valued[-1]):
        known = map(fold, before.header)
        if all(fold(name) in known for name in header if name):  # and in that order
            return replace(before, heading=heading)
        raise _misfit(heading, header, width)
    if header and not fitting:
        if len(header) != width - 1 or not _has_row_names(header, sample, records["text"][data[0]]):
            raise _misfit(heading, header, width)
        header = ["", *header]
    header = header if any(header[width:]) else (header + [""] * width)[:width]
    if header[1:] and not any(header[1::2]) and all(map(as_date, sample[0][::2])):
        # PI DataLink puts a tag's name above its times, and none above its values.
        tags = header[: width - 1 : 2]
        if all(tags) and width % 2 == 0 and not any(map(TIME_NAME.search, tags)):
            header = [name for tag in tags for name in (f"{tag} time", tag)]
    # One row with a note does not show that all have that cell.
    notes = (n for n in range(valued[-1] + 1, width) if NOTE_NAME.search(header[n]))
    least = next((n for n in notes if sum(bool(row[n]) for row in sample) < 2), width)
    labels = [row[0] for row in rows[: len(heading)] if row[0] in labels and row[0] != header[0]]
    return Layout(heading, [name.replace("\n", " ") for name in header], least, valued[-1], labels)


def usual_width(rows: list[Row]) -> int:
    return mode(map(len, reversed(rows))) if rows else 0


def fits(row: Row, width: int) -> bool:
    """A line may end in a separator, and a header in notes that the rows leave out."""
    return len(row) >= width and (row[width:] in ([], [""]) or bool(NOTE_NAME.search(row[width])))


@lru_cache(maxsize=4096)
def is_value(cell: str) -> bool:
    with_unit = re.match(QUANTITY, cell) and re.search(r"[\s.,%°]", cell)  # 5V may be a name
    clock = CLOCK.match(re.sub(r"^[\d ./-]+ ", "", cell))
    return bool(is_number(cell) or with_unit or clock or as_date(cell))


def is_word(cell: str) -> bool:
    return bool(cell) and not is_value(cell) and not re.match(NO_READING, cell)


def _is_text(row: Row) -> bool:
    """Whether a line has no values, and is no row of `Bad` readings either."""
    has_letters = any(map(str.isalpha, "".join(row)))
    return not any(map(is_value, row)) and (any(map(is_word, row)) or not has_letters)


def _is_unit(cell: str) -> bool:
    return bool(COMMON_UNIT.match(cell))


def _has_date(row: Row) -> bool:
    return any(map(as_date, row[:DATE_COLUMNS]))


def _holds_values(cells: Sequence[str]) -> bool:
    return sum(map(is_value, cells)) > sum(map(is_word, cells))


def _is_data(row: Row, valued: list[int]) -> bool:
    # A header may name its sensors by number, but hardly its first column.
    cells = [row[n] for n in valued[:SAMPLE_COLUMNS] if row[n]]
    return _holds_values(cells) and not is_word(cells[0])


def _misfit(heading: pl.DataFrame, header: Row, width: int) -> InputError:
    return InputError(
        f"Line {heading['line'][-1]} names {plural(sum(map(bool, header)), 'column')}, but the "
        f"rows below have {plural(width, 'cell')}. Mend the header; or, if the cells have decimal "
        "commas, quote them or part them with semicolons."
    )


def first_section(rows: list[Row]) -> list[Row]:
    """Cut the rows where a word follows values: a second header may start there."""
    firsts = [next(filter(None, row), "") for row in rows]
    run = 0
    for at, first in enumerate(firsts):
        if is_word(first) and (run >= SECTION_ROWS or (run and first in firsts[:at])):
            # A table with no dates, such as a list of channels, is a title to a longer, dated one.
            is_dated = any(map(_has_date, rows[at - run : at]))
            if is_dated or sum(map(_has_date, rows[at:])) <= run:
                return rows[:at]
        run = 0 if is_word(first) else run + is_value(first)
    return rows


def _has_row_names(header: Row, sample: list[Row], line: str) -> bool:
    """R leaves their column out of the header. A decimal comma makes one more cell, too."""
    names = {row[0] for row in sample if not re.fullmatch(r"-?\d+[.,]\d+", row[0])}
    timed = TIME_NAME.search(header[0]) and as_date(sample[0][0])
    no_commas = line[0] == '"' or "." in line or line.count(",") != len(header)
    return len(names) == len(sample) and no_commas and not timed


def _best_header(rows: list[Row]) -> Row:
    """Return the line, or two joined, with the most names: titles, groups and units have fewer."""

    def merit(row: Row) -> tuple[int, ...]:
        distinct = {cell for cell in row if cell and cell[0] not in "[("}
        timed = any(map(TIMED.search, row))
        units = 0 if row in below_dates else sum(map(_is_unit, row))
        return len(distinct), sum(map(is_word, distinct)), row in rows, timed, -units

    rows = reduce(_absorb_units, rows[1:], rows[:1])
    below_dates = [lower for upper, lower in pairwise(rows) if _has_date(upper)]
    groups = [pair for pair in pairwise(rows) if sum(map(bool, pair[0])) > 1 and _is_text(pair[0])]
    return max([*reversed(rows), *starmap(_join, groups)], key=merit)


def _absorb_units(rows: list[Row], row: Row) -> list[Row]:
    """Add a line. If it has the units of the names above it, it only names what they do not."""
    pairs = list(zip(rows[-1], row, strict=False))
    sensors = [(above, cell) for above, cell in pairs if cell and not TIMED.search(cell)]
    names = [above for above, cell in sensors if _is_unit(cell)]
    if 2 * len(names) <= len(sensors) or len(set(filter(None, names))) < len(names):
        return [*rows, row]
    timed = any(map(TIMED.search, rows[-1]))
    return [*rows[:-1], [b if not a or (TIMED.search(b) and not timed) else a for a, b in pairs]]


def _join(upper: Row, lower: Row) -> Row:
    """Put the name of its group, which merged cells give only once, before a name that repeats."""
    groups: Iterator[str] = accumulate(upper, lambda last, cell: cell or last)
    counts = Counter(lower)
    return [
        f"{group} {name}" if name and counts[name] > 1 else name or above
        for group, above, name in zip(groups, upper, lower, strict=False)
    ]
