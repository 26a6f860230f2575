"""The names of columns: what they suggest, and how their spellings are matched."""

import re
import unicodedata
from dataclasses import dataclass, field

import polars as pl

from onlinesvdd.cli.console import InputError, listing
from onlinesvdd.cli.reading.block import Block

TIME_NAME = re.compile(
    r"(?i)(?:^|\.)[\W_]*(?:date|time|date.?time|time.?stamp|ts|tst|epoch|unix|elapsed|seconds"
    r"|(?-i:t|X_Value))(?:[\W_]*(?:time|utc|unix|epoch))?"
    r"(?:[\W_]+(s|sec|seconds|ms|us|ns|min|h))?\W*$"
)
TIME_HINT = re.compile(r"time|date|stamp|epoch|(\b|_)(ts|at)$|^column 1$", re.IGNORECASE)


def fold(name: str) -> str:
    """Return what two spellings of one column's name have in common."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def find_column(name: str, columns: list[str], option: str = "") -> str:
    """Return the column that a name means. If none, refuse the `option`, or return the name."""
    alike = [column for column in columns if fold(column) == fold(name)]
    if option and not alike:
        raise InputError(f"{option}: there is no column {name!r}. Found: {listing(columns)}.")
    return alike[0] if alike and name.strip() not in alike else name.strip()


def find_columns(text: str | None, columns: list[str], option: str = "") -> list[str]:
    """Find each of a list of names, split at its commas but for those inside a column's name."""
    whole = sorted((re.escape(name.strip()) for name in columns if "," in name), reverse=True)
    names = re.findall(rf"(?i)\s*({'|'.join([*whole, '[^,]*'])})\s*(?:,|$)", text or "")
    return [find_column(name, columns, option) for name in names if name]


@dataclass
class Spellings:
    """Takes `Flow` for the `flow` that came first, unless one header or one row has both."""

    first: dict[str, str] = field(default_factory=dict)
    apart: set[str] = field(default_factory=set)

    def join(self, block: Block) -> None:
        new = (column for column in block.frame if column.name not in self.apart)
        for column in sorted(new, key=pl.Series.null_count):
            name = self.first.setdefault(fold(column.name).rstrip("."), column.name)
            usual = block.column(name)
            in_header = name == column.name or (block.fixed_columns and name in block.frame)
            if in_header or (usual.is_not_null() & column.is_not_null()).any():
                self.apart.add(column.name)
            else:
                places = dict.fromkeys(name if n == column.name else n for n in block.frame.columns)
                frame = block.frame.with_columns(pl.coalesce(usual, column))
                block.frame = pl.DataFrame([frame[n] for n in places])
