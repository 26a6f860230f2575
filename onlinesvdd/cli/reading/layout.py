"""Tell a table's heading from its rows, and find the names of its columns there."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise

import polars as pl

from onlinesvdd.cli.console import InputError, plural
from onlinesvdd.cli.reading.cells import holds_values, is_date, is_text, is_value, is_word
from onlinesvdd.cli.reading.names import COMMON_UNIT, NOTE_NAME, TIME_NAME, TIME_WORD, fold

Line = list[str]
TIMED = re.compile(r"(?i)time|date|^sec$")
RUN = 5  # so many lines of one shape are a table


@dataclass
class Layout:
    """How to read the rows below one heading."""

    heading: pl.DataFrame  # its records: titles, the header and units
    header: Line
    width: int  # a row has at least so many cells
    reach: int  # the last column that holds values
    dated: bool
    labels: Line  # that open the heading's settings, such as `Date` in `Date,2024-03-14`

    @property
    def names(self) -> list[str]:
        names: dict[str, None] = {}
        for n, cell in enumerate(self.header, 1):
            name = cell or ("index" if n == 1 and any(self.header) else f"column {n}")
            while name in names:
                name += f" ({n})"
            names[name.replace("\n", " ")] = None
        return list(names)

    def cut(self, records: pl.DataFrame, gap: str, live: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return the rows without repeats of this heading, and the records from another one on."""
        first = records["cells"].list.first()
        known = [text for text in self.heading["text"] if any(map(str.isalpha, text))]
        is_repeat = records["text"].is_in(known) | first.is_in(self.labels)
        # A header has no cell that starts as a number does, unless it names sensors by number.
        suspect = ~records["text"].str.contains(rf'(^|[{gap}])[ "]*[-+.0-9]')
        suspect |= (first == self.header[0]) & is_word(self.header[0])
        for at, _, _, line in records.with_row_index().filter(suspect, ~is_repeat).iter_rows():
            start = at
            while start and is_repeat[start - 1]:
                start -= 1
            verdict = (start < at and is_text(line)) or self.is_header(line)
            if verdict or (verdict is None and not live):  # in doubt, a feed goes on as it was
                return records[:start].filter(~is_repeat[:start]), records[start:]
        return records.filter(~is_repeat), records.clear()

    def is_header(self, line: Line) -> bool | None:
        """Whether a later line is a header, or None if it may as well be a remark.

        It is judged alone, so it does not matter what has arrived with it. It needs two known
        names, or a name for each column and the time's where it was.
        """
        shared = len(set(map(fold, filter(None, self.header))).intersection(map(fold, line)))
        is_whole = len(line) >= len(self.header) or (line[0] == self.header[0] and len(line) > 1)
        is_renamed = len(set(filter(is_word, _without_units(line)))) == len(line) > 1
        if shared > 1 or not (is_whole and is_text(line) and (shared or is_renamed)):
            return shared > 1
        was, now = ([bool(TIME_WORD.search(cell)) for cell in it] for it in (self.header, line))
        if any(map(min, was, now)) if any(was) else shared or any(now):
            return True
        return None if shared or any(now) or not any(was) else False


def find_layout(records: pl.DataFrame, complete: bool, before: Layout | None) -> Layout | None:
    """Return None if the records hold no table, or if it takes more of them to tell."""
    lines = records["cells"].to_list()
    if not before and (start := _end_of_list(lines)):
        layout = find_layout(records[start:], complete, None)
        return layout and replace(layout, heading=records[: start + len(layout.heading)])
    first, sample, valued = _find_rows(lines, complete)
    if not sample or (not complete and sum(len(it) == len(sample[0]) for it in lines) < 2):
        return None
    width, dated, labelled = _shape(sample[0])
    above = [line for line in lines[:first] if is_text(line) or _shape(line)]
    # The rows may end in a separator that the header lacks.
    fitting = [line for line in above if fits(line, width) or valued[-1] < len(line) == width - 1]
    header = _best_header(fitting) if fitting else next(filter(is_text, above[-1:]), [])
    named = [header, *filter(is_text, fitting)]
    ends = [at + 1 for at in range(first) if lines[at] in named]
    heading = records[: max(ends, default=first)]
    for line, below in pairwise(lines[: len(heading)]):
        if line[:1] == header[:1] and is_text(line) and _shape(below)[1:] == (dated, labelled):
            return find_layout(heading[:-1], True, before)  # a short table comes first
    names = list(filter(None, header))
    where = names and f"Line {heading['line'][-1]} names {plural(len(names), 'column')}"
    goes_on = before and before.width <= width <= len(before.header) and dated == before.dated
    if before and goes_on and valued[-1] >= before.reach:  # so the line may be astray
        known = map(fold, before.header)
        is_short = len(names) < sum(map(bool, before.header))
        if is_short and all(fold(name) in known for name in names):  # and in that order
            return replace(before, heading=heading)
        if is_short or before.is_header(header) is None:
            advice = "Delete it, or give the rows from that header on as another file."
            raise InputError(f"{where}, and may be a new header or a remark. {advice}")
    if names and not fitting and not _lacks_row_names(header, sample, records["text"][first]):
        raise InputError(
            f"{where}, but the rows below have {plural(width, 'cell')}. Mend the header; or, if "
            "the cells have decimal commas, quote them or part them with semicolons."
        )
    header = _complete(header if fitting else ["", *header], sample[0])
    # One row with a note does not show that all have that cell.
    notes = (n for n in range(valued[-1] + 1, width) if NOTE_NAME.search(header[n]))
    least = next((n for n in notes if sum(bool(row[n]) for row in sample) < 2), width)
    settings = [line for line in lines[: len(heading)] if _shape(line) and not labelled]
    labels = [line[0] for line in settings if is_word(line[0]) and line[0] != header[0]]
    return Layout(heading, header, least, valued[-1], bool(dated), labels)


def fits(line: Line, width: int) -> bool:
    """A line may end in a separator, and a header in notes that the rows leave out."""
    rest = line[width:]
    return len(line) >= width and (rest in ([], [""]) or bool(NOTE_NAME.search(rest[0])))


def _shape(line: Line) -> tuple[int, ...]:
    """For a line with values, return its width, if it has a date, and if a label opens it."""
    labelled = not is_value(next(filter(None, line), ""))
    return (len(line), any(map(is_date, line[:20])), labelled) if any(map(is_value, line)) else ()


def _end_of_list(lines: list[Line]) -> int:
    """Return where a header ends a list above the table, such as one of channels, or else 0.

    A list is the shorter of the two, and has a header of its own and no times. Either labels open
    its lines, or the table has times.
    """
    texts = [at for at, line in enumerate(lines[:-1]) if is_text(line) and len(line) > 1]
    for top, at in pairwise(texts):
        upper = set(map(fold, lines[top]))
        header = set(map(fold, filter(is_word, _without_units(lines[at]))))
        shape, *others = {_shape(line) for line in lines[top + 1 : at]} - {()} or [()]
        below = _shape(lines[at + 1])
        is_list = shape[:2] == (len(upper), False) and not others and at - top < len(lines) - at
        is_header = below[:1] == (len(header),) and below != shape and upper.isdisjoint(header)
        if is_list and is_header and not any(map(TIME_WORD.search, upper)):
            return at if shape[2] or any(map(TIME_WORD.search, header)) else 0
    return 0


def _find_rows(lines: list[Line], complete: bool) -> tuple[int, list[Line], list[int]]:
    """Return where the rows start, a sample of them, and the columns that hold values.

    They have the first shape that is common. Titles and settings are rarer, or lack the dates that
    most lines have, or have labels.
    """

    def is_row(line: Line) -> bool:  # a header may name its sensors by number, but not the first
        cells = [line[n] for n in valued[:100] if len(line) == len(sample[0]) and line[n]]
        return holds_values(cells) and not is_word(cells[0])

    shapes = [_shape(line) for line in lines]
    counts = Counter(filter(None, shapes))
    dated = 2 * sum(n for shape, n in counts.items() if shape[1]) >= counts.total()
    merits = {
        it: (int(it[1] == dated), not it[2], n * it[2]) for it, n in counts.items() if n >= RUN
    }
    # A feed need not wait for so many, if nothing else has values and they look like no setting.
    if not merits and (complete or (shapes[-1] and len(counts) == 1 and shapes[-1][1:] != (0, 1))):
        merits = {it: (n, not it[2], it[0]) for it, n in counts.items()}
    best = max(merits, key=merits.__getitem__, default=None)
    alike = [at for at, shape in enumerate(shapes) if shape == best]
    sample = [lines[at] for at in alike[len(alike) // 2 :][:12]]
    valued = [n for n, cells in enumerate(zip(*sample, strict=True)) if holds_values(cells)]
    first = next((at for at in alike if is_row(lines[at])), -1)
    while first > 0 and is_row(lines[first - 1]):
        first -= 1
    counting = [str(n) for n in range(len(lines[0]))]  # as pandas heads the columns of an array
    first += bool(alike[1:] and "1" in lines[0] and lines[0] in (counting, ["", *counting[:-1]]))
    return first, sample if first >= 0 else [], valued


def _complete(header: Line, row: Line) -> Line:
    """Fit a header to a row. PI DataLink puts a tag's name above its times, not its values."""
    header = header if any(header[len(row) :]) else (header + [""] * len(row))[: len(row)]
    tags = [tag for tag in header[::2] if tag and not TIME_NAME.search(tag)]
    if 2 * len(tags) == len(row) and not any(header[1::2]) and all(map(is_date, row[::2])):
        return [name for tag in tags for name in (f"{tag} time", tag)]
    return header


def _lacks_row_names(header: Line, sample: list[Line], text: str) -> bool:
    """R leaves their column out of the header. A decimal comma makes one more cell, too."""
    names = {row[0] for row in sample if not re.fullmatch(r"-?\d+[.,]\d+", row[0])}
    timed = TIME_NAME.search(header[0]) and is_date(sample[0][0])
    no_commas = text[0] == '"' or "." in text or text.count(",") != len(header)
    is_one_short = len(header) + 1 == len(sample[0])
    return is_one_short and len(names) == len(sample) and no_commas and not timed


def _without_units(line: Line) -> Line:
    """Blank a line of units, but for the names of its times."""
    cells = [cell for cell in line if cell and not TIMED.search(cell)]
    are_units = 2 * sum(bool(COMMON_UNIT.match(cell)) for cell in cells) > len(cells)
    return [cell if TIMED.search(cell) else "" for cell in line] if are_units else line


def _best_header(lines: list[Line]) -> Line:
    """Return the line, or two joined, with the most names: titles, groups and units have fewer."""

    def merit(line: Line) -> tuple[int, ...]:
        distinct = {cell for cell in line if cell and cell[0] not in "[("}
        units = 0 if line in below_dates else sum(bool(COMMON_UNIT.match(cell)) for cell in line)
        timed = any(map(TIMED.search, line))
        return len(distinct), sum(map(is_word, distinct)), line in lines, timed, -units

    below_dates = [lower for upper, lower in pairwise(lines) if any(map(is_date, upper))]
    lines = lines[:1] + [it if it in below_dates else _without_units(it) for it in lines[1:]]
    groups = [it for it in pairwise(filter(any, lines)) if sum(map(is_word, it[0])) > 1]
    return max([*reversed(lines), *(_join(*it) for it in groups if is_text(it[0]))], key=merit)


def _join(upper: Line, lower: Line) -> Line:
    """Put the name of its group, which merged cells give only once, before a name that repeats."""
    groups = pl.Series(upper).replace("", None).forward_fill().fill_null("")
    counts = Counter(lower)
    return [
        f"{group} {name}" if name and counts[name] > 1 else name or above
        for group, above, name in zip(groups, upper, lower, strict=False)
    ]
