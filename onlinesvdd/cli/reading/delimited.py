"""CSV and its relatives: cut text into records, and read each by the header above it."""

from statistics import mode

import polars as pl

from onlinesvdd.cli.console import InputError, plural
from onlinesvdd.cli.reading.block import Block
from onlinesvdd.cli.reading.cells import is_value
from onlinesvdd.cli.reading.layout import Layout, find_layout, fits

LAYOUT_LINES = 200  # the table must start within these
CELL_LINES = 1000  # a quote that is still open after so many lines was never meant to close
OPENED = r' *"(?:[^"]|"")*'  # a quoted cell, up to its closing quote
SEPARATORS = "\t;|,"  # the comma is last, as it also marks decimals
# A cell between spaces: a word or a date with its time; or a word; or all up to two spaces.
SPACED = [r"\d+[-/.]\w+[-/.]\d+ \d+:\S+(?: [AP]M)?|\S+", r"\S+", r"\S+(?: \S+)*"]


class Delimited:
    def __init__(self, heading_lines: int, live: bool) -> None:
        self.heading_lines = heading_lines  # that may stand alone, in a table with no rows
        self.live = live
        self.layout: Layout | None = None  # of the latest header
        self._at_heading = False  # of a later header

    def read(self, text: str, line: int, more: bool, last: bool) -> tuple[list[Block], int]:
        """Read whole lines from number `line` on. Return their rows, and the first unused line."""
        if not self.layout:
            self._separator = _find_separator(text)
        records, end = _split(text, line, self._separator, more)
        blocks: list[Block] = []
        while len(records):
            if self._at_heading or not (layout := self.layout):
                top = records[:LAYOUT_LINES]
                layout = find_layout(top, last or len(top) == LAYOUT_LINES, self.layout)
                is_empty = last and not self.layout and len(top) > self.heading_lines
                if not layout and (is_empty or len(top) == LAYOUT_LINES):
                    raise InputError(
                        f"Lines {top['line'][0]} to {top['line'][-1]} hold no rows of numbers. "
                        "Expected JSON Lines, or cells parted by commas, semicolons, tabs, bars or "
                        'spaces. If it was saved as "Unicode", give --encoding utf-16.'
                    )
                if not layout:
                    return blocks, records["line"][0]
                self.layout = layout
                records = records[len(layout.heading) :]
            gap = r"\s" if self._separator in SPACED else self._separator
            rows, records = layout.cut(records, gap, self.live)
            self._at_heading = len(records) > 0
            blocks.append(self._block(rows, layout))
        return blocks, end

    def _block(self, rows: pl.DataFrame, layout: Layout) -> Block:
        cells = rows["cells"].list
        filled = cells.eval(pl.when(pl.element() != "").then(pl.element()))
        frame = filled.list.to_struct(fields=layout.names).struct.unnest()
        block = Block(frame, rows["line"].to_numpy(), commas_likely=self._separator == ";")
        if (cells.len() != layout.width).any():
            wrong = (cells.len() < layout.width) | (cells.slice(frame.width).list.join("") != "")
            sizes = cells.len().filter(wrong)
            block.skip(wrong, (f"it has {plural(n, 'cell')}, not {layout.width}" for n in sizes))
        return block


def _find_separator(text: str) -> str:
    """Take the separator that lays bare the most values. Spaces must also fit more lines."""
    opening = "\n".join([*text.split("\n", LAYOUT_LINES)[:-1], ""])
    values, fitted = {}, {}
    for one in (*SEPARATORS, *SPACED):
        lines = _split(opening, 1, one, more=False)[0]["cells"].to_list()
        width = mode([len(line) for line in reversed(lines) if any(map(is_value, line))] or [0])
        values[one] = sum(sum(map(is_value, line[:20])) for line in lines if line[1:])
        fitted[one] = sum(fits(line, width) for line in lines if width > 1)
    mark = max(SEPARATORS, key=lambda mark: (values[mark], fitted[mark]))
    spaces = max(SPACED, key=lambda one: min(fitted[one], 2 * values[one]))
    if values[spaces] >= values[mark] and fitted[spaces] > fitted[mark]:
        return spaces
    return mark if fitted[mark] else ","


def _split(text: str, line: int, separator: str, more: bool) -> tuple[pl.DataFrame, int]:
    """Return the `line`, `text` and `cells` of each record that is not empty, and the next line.

    `separator` is a character, or one of `SPACED`. A stray quote spoils only its own line. If
    `more` text is coming, a record whose quote is still open is left for later.
    """
    # The added character is a last record of its own, or else the end of an unclosed one.
    records = pl.Series([text + "."])
    bare = pl.element().str.strip_chars()
    if '"' in text:
        inside = bare.str.slice(1).str.strip_suffix('"').str.replace_all('""', '"', literal=True)
        bare = pl.when(bare.str.starts_with('"')).then(inside.str.strip_chars()).otherwise(bare)
    if '"' in text and separator not in SPACED:
        cell = rf'(?:{OPENED}" *|[^"\n{separator}]*)'
        unclosed = rf"|{OPENED}\z" if more else ""
        record = rf"(?:{cell}[{separator}])*(?:{cell}\n{unclosed})|.*\n|.+"
        records = records.str.extract_all(record)[0].str.strip_suffix("\n")
        too_long = records.str.count_matches("\n", literal=True) > CELL_LINES
        records = records.str.split(too_long.replace_strict({True: "\n", False: "\r"})).explode()
        cells = (records + separator).str.extract_all(f'(?:{OPENED}" *|.*?)[{separator}]')
        cells = cells.list.eval(pl.element().str.strip_suffix(separator))
    elif separator in SPACED:  # NumPy and gnuplot write a header as a comment
        records = records.str.split("\n")[0]
        cells = records.str.strip_prefix("# ").str.extract_all(f'"[^"]*"|{separator}')
    else:
        records = records.str.split("\n")[0]
        cells = records.str.split(separator)
    sizes = records.str.count_matches("\n", literal=True).cast(int) + 1
    lines = line + sizes.cum_sum() - sizes
    frame = pl.DataFrame({"line": lines, "text": records, "cells": cells.list.eval(bare)})[:-1]
    return frame.filter(frame["text"].str.contains(r'[^\s",;|]')), lines[-1]
