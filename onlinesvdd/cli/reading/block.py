"""A block of a table. It starts as the cells were written, and each stage adds what it has read."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

import numpy as np
import polars as pl

# Columns that are added to a frame. The line break keeps them apart from the user's names.
TIME = "\ntime"  # in seconds
OFFSET = "\noffset"  # in seconds east of UTC, where the times carry a zone
KEY = "\nkey"
TAG = "\ntag"
LINE = "\nline"
SAMPLE_ROWS = 40


@dataclass
class Block:
    frame: pl.DataFrame = field(default_factory=pl.DataFrame)
    lines: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # of each row, from 1
    skipped: list[tuple[int, str]] = field(default_factory=list)  # a line, and what is wrong
    fixed_columns: bool = True  # false where each row names its own
    commas_likely: bool = False  # as decimal marks, since semicolons part the cells
    unfinished: bool = False  # the writer may still add to the last row
    done: float = 0.0  # the share of the input that has been read
    numbers: dict[str, np.ndarray] = field(default_factory=dict)  # NaN is "not measured"
    kept: dict[str, pl.Series] = field(default_factory=dict)  # `Inputs.keep`: numbers or text

    def __len__(self) -> int:
        return len(self.lines)

    def column(self, name: str) -> pl.Series:
        """Return a column, which is empty if these rows lack it."""
        column = self.frame.get_column(name, default=None)
        return pl.Series(name).clear(len(self)) if column is None else column

    def add(self, name: str, column: pl.Series) -> None:
        self.frame = self.frame.hstack([column.alias(name)])

    def array(self, name: str) -> np.ndarray | None:
        return self.frame[name].to_numpy(writable=True) if name in self.frame else None

    def skip(self, marks: pl.Series | np.ndarray, why: str | Iterable[str] = ()) -> None:
        """Drop the marked rows. With a reason for all or for each, they count as skipped."""
        if (marks := np.asarray(marks)).any():
            reasons = repeat(why) if isinstance(why, str) else why
            self.skipped += zip(self.lines[marks].tolist(), reasons, strict=False)
            self.frame = self.frame.filter(~marks)
            self.lines = self.lines[~marks]
            self.unfinished &= not marks[-1]


def as_text(column: pl.Series) -> pl.Series:
    """Return the cells as trimmed text, with null for empty ones."""
    text = column.dt.total_microseconds() / 1e6 if column.dtype == pl.Duration else column
    text = text.cast(pl.String).str.strip_chars()
    text = text.str.strip_suffix(".0") if column.dtype.is_float() else text
    return text.set(empty, None) if (empty := text == "").any() else text


def first_cells(column: pl.Series) -> list[str]:
    # On so few cells Python is quicker than Polars, which counts in a table of many columns.
    first = (column.drop_nulls() if column.has_nulls() else column).slice(0, SAMPLE_ROWS)
    first = first if first.dtype in (pl.String, pl.Float64) else as_text(first)
    return [text for cell in first if cell is not None and (text := str(cell).strip())]


def mostly(test: Callable[[str], object] | str, column: pl.Series) -> bool:
    """Return whether at least half of a column's first cells pass a test, or hold a pattern."""
    passed = list(
        map(re.compile(test).search if isinstance(test, str) else test, first_cells(column))
    )
    return 2 * sum(map(bool, passed)) >= len(passed) > 0


def map_unique(cells: pl.Series, read: Callable[[Any], object], kind: Any = float) -> pl.Series:
    """Call a Python function once for each spelling, where a column has few."""
    spellings = cells.drop_nulls().unique()
    meanings = pl.Series([read(cell) for cell in spellings], dtype=kind)
    return cells.replace_strict(spellings, meanings, default=None)
