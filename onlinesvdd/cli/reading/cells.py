"""What a cell holds, and numbers as people write them: decimal commas, thousands, units."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import polars as pl

from onlinesvdd.cli.console import InputError
from onlinesvdd.cli.reading.block import Block, as_text
from onlinesvdd.cli.reading.dates import pattern_of

# What loggers and spreadsheets write in place of a reading.
NO_READING = (
    r"(?i)^(?:#.*|[-?*.]+|n/?a|n\.a\.|[-+]?nan|[-+]?inf(?:inity)?|null|none|nil|missing"
    r"|bad.*|err(?:or)?|no data|offline|unavailable|unknown|.*timeout|.*fail(?:ed)?)$"
)
DIGITS = r"[-+\u2212]? *[.,]?\d(?:[\d.,]|[\s'\u2019]\d{3})*(?:[eE][-+]?\d+)?"
# Such as kWh, m3/h, 1/min or deg C. A degree sign of another encoding comes as an escape.
UNIT = r"(?:1/|[%°\\]|[^\W\d_])(?:\d?[^-+\d\s,;:|]){0,10}\d?(?: [A-Z]{1,3})?"
DECIMAL = {  # a number, by its decimal mark
    mark: rf"^[-+]?(?:[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+|\d*)(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?$"
    for mark, other in (".,", ",.")
}
CLOCK = r"(?i:^\d\d?:(\d\d|\d\d?:\d\d?([.,:]\d+)?)\s*([ap]m|Z|[-+]\d\d:?\d\d)?$)"
FULL_WIDTH = r"[\uff00-\uffef]"  # digits and marks, as East Asian keyboards type them
SWITCH = {"true": "1", "false": "0"}
EVIDENCE_ROWS = 500


def is_number(cell: str) -> bool:
    bare = re.fullmatch(DIGITS, cell) and re.sub(r"[\s'\u2019\u2212]", "", cell)
    return bool(bare and any(re.match(shape, bare) for shape in DECIMAL.values()))


def is_date(cell: str) -> bool:
    return not is_number(cell) and bool(pattern_of(cell))


@lru_cache(maxsize=4096)
def is_value(cell: str) -> bool:
    with_unit = re.fullmatch(rf"{DIGITS}\s*{UNIT}", cell) and re.search(r"[\s.,%°]", cell)  # not 5V
    clock = re.match(CLOCK, re.sub(r"^[\d ./-]+ ", "", cell))
    return bool(is_number(cell) or with_unit or clock or pattern_of(cell))


def is_word(cell: str) -> bool:
    return bool(cell) and not is_value(cell) and not re.match(NO_READING, cell)


def is_text(line: list[str]) -> bool:
    """Whether a line has no values, and is no row of `Bad` readings either."""
    has_letters = any(map(str.isalpha, "".join(line)))
    return not any(map(is_value, line)) and (any(map(is_word, line)) or not has_letters)


def holds_values(cells: Sequence[str]) -> bool:
    return sum(map(is_value, cells)) > sum(map(is_word, cells))


class NumberReader:
    """Reads the columns of one table, whose plain cases show what `1,234` means in it."""

    def __init__(self, decimal: str | None, live: bool) -> None:
        self.decimal = decimal
        self.live = live
        self.marks = set(decimal or "")
        self.commas_likely = False
        self.units: dict[str, str] = {}  # as a column's first numbers have it

    def observe(self, block: Block, but: list[str | None]) -> None:
        """Look for a decimal mark at the top of a block. Odd cells may show a second one later."""
        self.commas_likely = block.commas_likely
        columns = () if self.marks else block.frame.head(EVIDENCE_ROWS)
        if texts := [it for it in columns if it.dtype == pl.String and it.name not in but]:
            self._parse(as_text(pl.concat(texts)))

    def read(self, column: pl.Series, lines: np.ndarray) -> tuple[np.ndarray, pl.Series]:
        """Return the values, NaN where there is none, and the cells that are no number."""
        is_plain = column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.String)
        text = column if is_plain else as_text(column)
        # The column's usual spelling is rewritten for a cast, which is far quicker than `_parse`.
        if text.dtype == pl.String and (unit := self.units.get(column.name)):
            text = text.str.strip_suffix(unit).str.strip_chars()
        if text.dtype == pl.String and "," in self.marks:
            text = text.str.replace_many([",", "."], [".", "." if "." in self.marks else "?"])
        values = text.cast(pl.Float64, strict=False).to_numpy(writable=True)
        if 2 * (n_read := np.isfinite(values).sum()) > column.count():
            self.units.setdefault(column.name, "")
        if n_read == column.count():
            return values, column.clear()
        given = column.is_not_nan() if column.dtype.is_float() else column.is_not_null()
        odd = (given & ~pl.Series(np.isfinite(values))).arg_true().to_numpy()
        values[odd] = self._read_odd(cells := as_text(column.gather(odd)), lines[odd])
        return values, cells.filter(np.isnan(values[odd])).drop_nulls()

    def _read_odd(self, cells: pl.Series, lines: np.ndarray) -> np.ndarray:
        name = cells.name
        spellings = cells.unique()  # a text column has few
        which = cells.replace_strict(spellings, pl.int_range(len(spellings), eager=True)).cast(int)
        values, units, unclear = (read.gather(which) for read in self._parse(spellings))
        if (is_new := name not in self.units) and values.count():
            is_terse = not cells.filter(values.is_not_null()).str.contains(r"[\s.,]").any()
            are_codes = is_terse and units.drop_nulls().n_unique() > 1  # 1A, 1B
            has_unit = 2 * units.count() > values.count() and not are_codes
            self.units[name] = units.drop_nulls()[0] if has_unit else ""
        unit = self.units.get(name, "")
        is_other = (units != unit).fill_null(False)
        if unit and is_other.any() and (is_new or not self.live):  # a feed counts it and goes on
            at = is_other.arg_true()[0]
            fault = f"Line {lines[at]}: the unit of {name} changes from {unit!r} in {cells[at]!r}"
            raise InputError(f"{fault}. Export it in one unit, or give --ignore {name}.")
        if unclear.any() and not (self.marks or self.commas_likely):
            at = unclear.arg_true()[0]
            fault = f"the comma of {cells[at]!r} in {name} may mark decimals or thousands"
            raise InputError(f"Line {lines[at]}: {fault}. Give --decimal comma or --decimal point.")
        return values.set(is_other | values.is_infinite(), None).to_numpy()

    def _parse(self, cells: pl.Series) -> tuple[pl.Series, pl.Series, pl.Series]:
        """Return each cell's value and unit, and whether its comma can be read in two ways."""
        text = cells.str.normalize("NFKC").zip_with(cells.str.contains(FULL_WIDTH), cells)
        text = text.str.to_lowercase().replace_strict(SWITCH, default=text)
        text, units = text.str.extract_groups(rf"^({DIGITS})\s*({UNIT})?$").struct.unnest()
        text = text.str.replace_all(r"[\s'\u2019]", "").str.replace("\u2212", "-", literal=True)
        point, comma = (
            text.set(~text.str.contains(DECIMAL[mark]), None)
            .str.replace_many([other, mark], ["", "."])
            .cast(pl.Float64, strict=False)
            for mark, other in (".,", ",.")
        )
        for mark, own, other in ((".", point, comma), (",", comma, point)):
            # Two groups alone are no evidence: 1.234.567 may be an address or a part number.
            only = own.is_not_null() & other.is_null() & text.str.contains(mark, literal=True)
            self.marks.update(mark if only.any() and not self.decimal else "")
        has_comma = text.str.contains(",", literal=True)
        by_comma = (has_comma & (point.is_null() | (self.marks != {"."}))) | (self.marks == {","})
        values = comma.zip_with(by_comma & comma.is_not_null(), point)
        return values, units.set(values.is_null(), None), has_comma & (point != comma)
