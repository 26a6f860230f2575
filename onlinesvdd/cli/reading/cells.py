"""A block of a table as it was written, before any cell is given a meaning."""

import re
from dataclasses import dataclass, field

import numpy as np
import polars as pl

TOTALS = re.compile(r"(?i)((grand )?totals?|sum|average|mean|min(imum)?|max(imum)?):?$")


@dataclass
class Cells:
    frame: pl.DataFrame = field(default_factory=pl.DataFrame)
    lines: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # of each row, from 1
    skipped: list[tuple[int, str]] = field(default_factory=list)  # a line, and what is wrong
    fixed_columns: bool = True  # false where each row names its own
    unfinished: bool = False  # the last row has no line end, so its writer may add to it

    def where(self, keep: np.ndarray) -> "Cells":
        if keep.all():
            return self
        unfinished = self.unfinished and bool(keep[-1])
        frame, lines = self.frame.filter(keep), self.lines[keep]
        return Cells(frame, lines, self.skipped, self.fixed_columns, unfinished)

    def without_empty_rows(self) -> "Cells":
        filled = np.zeros(self.frame.height, bool)
        for column in self.frame:
            cells = as_text(column) if column.dtype == pl.String else column
            filled |= cells.is_not_null().to_numpy()
            if filled.all():
                break
        return self.where(filled)

    def without_totals(self) -> "Cells":
        """Skip the lines at the end that sum up the rest, as in a spreadsheet."""
        keep = np.ones(len(self.lines), bool)
        for row in reversed(range(1, len(keep))):
            place, first = next((c for c in enumerate(self.frame.row(row)) if c[1]), (0, ""))
            label = str(first).strip()
            # A word that other rows have too is data, such as the operating mode "max".
            if not TOTALS.match(label) or (self.frame.to_series(place) == first).sum() > 1:
                break
            keep[row] = False
            self.skipped.append((int(self.lines[row]), f"it holds the {label!r} of the table"))
        return self.where(keep)


def flatten(frame: pl.DataFrame) -> pl.DataFrame:
    """Give each field of a nested record its own column, named `outer.inner`."""
    while nested := [name for name, kind in frame.schema.items() if kind == pl.Struct]:
        frame = frame.unnest(nested, separator=".")
    return frame


def as_text(column: pl.Series) -> pl.Series:
    """Return the cells as trimmed text, with null for empty ones and for lists and bytes."""
    if column.dtype.is_nested() or column.dtype == pl.Binary:
        return pl.Series(column.name, dtype=pl.String).extend_constant(None, len(column))
    text = column.cast(pl.String).str.strip_chars()
    return text.set(text == "", None)
