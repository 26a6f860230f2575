"""The names of columns: what they suggest, and how their spellings are matched."""

import re
import unicodedata
from dataclasses import dataclass, field
from itertools import pairwise

import polars as pl

from onlinesvdd.cli.console import InputError, listing
from onlinesvdd.cli.reading.block import Block

TIME_UNIT = re.compile(r"(?i)[\W_]+(s|sec|seconds|ms|us|ns|min|h)\W*$")
TIME_NAME = re.compile(
    r"(?i)(?:^|\.)[\W_]*(?:date|time|date.?time|time.?stamp|ts|tst|epoch|unix|elapsed|seconds"
    rf"|(?-i:t|X_Value))(?:[\W_]*(?:time|utc|unix|epoch))?(?:{TIME_UNIT.pattern[4:]}|\W*$)"
)
OWN_TIME = re.compile(r"(?i)(?:\b|_)(time|timestamp|ts|(?-i:t|X_Value))(?:\b|_|\d)")  # `flow time`
TIME_HINT = re.compile(r"(?i)time|date|stamp|epoch|(\b|_)(ts|at)$|^column 1$")
TIME_WORD = re.compile(r"(?i)time|date|datum|zeit|\b(ts?|temps|heure|fecha|h?ora|tij?d|data)\b")
TIME_PARTS = {  # the names of a column with one part of a time, by that part's code
    "%Y": "year|yyyy|yr",
    "%m": "month",
    "%d": "day",
    "%j": "doy|day.?of.?year|j(ulian)?.?day",
    "%H": "hour",
    "%M": "min|minute",
    "%S.%f": "sec|second",
    "%H%M": "hhmm|hour.?minute",
}
COUNTER = re.compile(
    r"(?i)(#|id|index|row|record|seq|no\.?|table|unnamed: 0|__index_level_\d+__"
    r"|(row|record|seq|scan|entry)[ _]?(id|no\.?|number)|msec|millisecond|ms|millitm"
    rf"|(?!min$)({'|'.join(TIME_PARTS.values())})(_rtm)?)$"
)
COMMON_UNIT = re.compile(
    r"(?i)(units?|\w{0,4}([/%°]|\\x..)\w{0,3}|deg.*|m?[sv]|m?bar|[hkm]?(pa|wh?|hz)|psi|[glrp]pm"
    r"|m[am]|hr|kgf?|(?-i:[CFKLN]))$"
)
NOTE_NAME = re.compile(  # a column that a logger writes only when there is something to say
    r"(?i)(\b|_)(comment|note|remark|annotation|message|event|marker|flag|alarm|error"
    r"|started|stopped|(at|de)tached|connected|button|(bad|good|low) battery|end of file)s?(\b|_)"
)


def fold(name: str) -> str:
    """Return what two spellings of one column's name have in common."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def time_parts(names: list[str]) -> dict[str, str]:
    """Return the columns that are named as parts of a time, by their codes."""
    shapes = {code: re.compile(f"(?i)({it})(_rtm)?$") for code, it in TIME_PARTS.items()}
    found = {code: name for name in names for code in shapes if shapes[code].match(name)}
    if fold(found.get("%M", "")) == "min" and "max" in map(fold, names):
        del found["%M"]
    if "%m" not in found and (found.get("%Y", ""), found.get("%d", "")) in pairwise(names):
        found["%j"] = found.pop("%d")  # a day right after its year counts from New Year
    return found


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
