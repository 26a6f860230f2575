"""The options that `monitor` and `changes` share."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Columns:
    """What the user said of the table. None leaves it to be found."""

    time: str | None = None
    key: str | None = None
    columns: str | None = None
    ignore: str | None = None
    dates: str | None = None
    decimal: str | None = None


@dataclass(frozen=True)
class Files:
    input: Path | None  # None is standard input
    encoding: str
    state: Path | None
    scores: Path | None
    report: Path | None
