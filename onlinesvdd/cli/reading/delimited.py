"""CSV and its relatives: split blocks of lines into cells."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl

from onlinesvdd.cli.console import plural
from onlinesvdd.cli.reading.cells import Cells

CELL_LINES = 20  # a quote that is still open after so many lines was never meant to close


@dataclass
class Delimited:
    separator: str
    names: list[str]
    first_line: int  # of the data, from 1

    def split(self, text: str, line: int) -> Cells:
        """Split whole lines, the first of which has the number `line`."""
        count, gaps = text.count("\n"), len(self.names) - 1
        # If no line is too long, which Polars would refuse, then by this count none is too short.
        plain = '"' not in text and text.count(self.separator) == count * gaps
        if plain and (frame := self._split_regular(text, count)) is not None:
            return Cells(frame, np.arange(line, line + count))
        lines = pl.Series([text[:-1]]).str.split("\n")[0]
        numbers = np.arange(line, line + count)
        bare = lines.str.replace_all(r'"[^"]*"', "") if '"' in text else lines
        regular = (bare.str.count_matches(self.separator, literal=True) == gaps).to_numpy()
        if not bare.str.contains('"', literal=True).any() and f'{self.separator} "' not in text:
            good = lines.filter(regular)
            frame = self._split_regular(good.str.join("\n").item() + "\n", len(good))
            if frame is not None:
                odd = self._split_with_care(lines.filter(~regular).to_list(), numbers[~regular])
                numbers = np.concatenate([numbers[regular], odd.lines])
                order = np.argsort(numbers, kind="stable")
                return Cells(pl.concat([frame, odd.frame])[order], numbers[order], odd.skipped)
        return self._split_with_care(lines.to_list(), numbers)

    def _split_regular(self, text: str, count: int) -> pl.DataFrame | None:
        schema = dict.fromkeys(self.names, pl.String)
        try:
            frame = pl.read_csv(
                text.encode(), has_header=False, separator=self.separator, schema=schema
            )
        except pl.exceptions.PolarsError:
            return None
        return frame if frame.height == count else None

    def _split_with_care(self, lines: list[str], numbers: np.ndarray) -> Cells:
        rows, kept, skipped, width = [], [], [], len(self.names)
        for at, row in records(lines, self.separator, width):
            if len(row) >= width and not "".join(row[width:]).strip():
                rows.append(row[:width])
                kept.append(at)
            elif "".join(row).strip():
                reason = f"it has {plural(len(row), 'cell')}, not {width}"
                skipped.append((int(numbers[at]), reason))
        columns = zip(self.names, zip(*rows, strict=True) if rows else [()] * width, strict=True)
        frame = pl.DataFrame([pl.Series(name, cells, pl.String) for name, cells in columns])
        return Cells(frame, numbers[kept], skipped)


def records(
    lines: list[str], separator: str, width: int | None = None
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with the place of its first line. A stray quote spoils only its own line."""
    at = 0
    while at < len(lines):
        row, used = lines[at].split(separator), 1
        if '"' in lines[at]:
            with suppress(csv.Error):
                row = next(csv.reader([lines[at]], delimiter=separator, skipinitialspace=True))
        if lines[at].count('"') % 2:
            ahead = (f"{line}\n" for line in lines[at : at + CELL_LINES])
            reader = csv.reader(ahead, delimiter=separator, strict=True)
            with suppress(csv.Error):
                if width in (len(joined := next(reader)), None):
                    row, used = joined, reader.line_num
        yield at, row
        at += used
