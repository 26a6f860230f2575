"""Numbers as people write them: decimal commas, grouped thousands, units, stray words."""

import re

import numpy as np
import polars as pl

from onlinesvdd.cli.console import InputError
from onlinesvdd.cli.reading.block import Block, as_text

# What loggers and spreadsheets write in place of a reading.
NO_READING = (
    r"(?i)^(?:#.*|[-?*.]+|n/?a|n\.a\.|[-+]?nan|[-+]?inf(?:inity)?|null|none|nil|missing"
    r"|bad.*|err(?:or)?|no data|offline|unavailable|unknown|.*timeout|.*fail(?:ed)?)$"
)
# A number and its unit, such as kWh, m3/h, 1/min or deg C. A degree sign of another encoding
# comes as an escape.
QUANTITY = (
    r"^([-+\u2212]?\.?\d(?:[\d.,'\s]*?\d)??(?:[eE][-+]?\d+)?)\s*"
    r"((?:1/|[%°\\]|[^\W\d_])(?:\d?[^-+\d\s,;:|]){0,10}\d?(?: [A-Z]{1,3})?)$"
)
DECIMAL = {  # a number, by its decimal mark
    mark: rf"^[-+]?(?:[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+|\d*)(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?$"
    for mark, other in (".,", ",.")
}
GROUPING = r"(\d)[\s'\u2019](\d{3})"
SWITCH = {"true": "1", "false": "0"}
EVIDENCE_ROWS = 500
NO_CELLS = pl.Series(dtype=pl.String)


def is_number(cell: str) -> bool:
    bare = re.sub(r"(?<=\d)[\s'](?=\d{3})|(?<=^[-+]) +", "", cell)
    return any(map(str.isdigit, bare)) and any(re.match(p, bare) for p in DECIMAL.values())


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
        """Return the values, NaN where there is none, and the rows' text that is no number."""
        if not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.String)):
            column = as_text(column)
        plain = self._plain(column) if column.dtype == pl.String else column
        values = plain.cast(pl.Float64, strict=False).to_numpy(writable=True)
        n_read = np.isfinite(values).sum()
        if 2 * n_read > column.count():
            self.units.setdefault(column.name, "")
        if n_read == column.count():
            return values, NO_CELLS
        given = column.is_not_nan() if column.dtype.is_float() else column.is_not_null()
        odd = (given & ~pl.Series(np.isfinite(values))).arg_true().to_numpy()
        cells = as_text(column.gather(odd))
        values[odd] = self._read_odd(cells, lines[odd])
        return values, cells.filter(np.isnan(values[odd])).drop_nulls()

    def _plain(self, text: pl.Series) -> pl.Series:
        """Rewrite the column's usual spelling for a cast, which is far quicker than `_parse`."""
        if unit := self.units.get(text.name):
            text = text.str.strip_suffix(unit).str.strip_chars()
        if self.marks == {","}:
            text = text.set(text.str.contains(".", literal=True), None)
        return text.str.replace(",", ".", literal=True) if "," in self.marks else text

    def _read_odd(self, cells: pl.Series, lines: np.ndarray) -> np.ndarray:
        name = cells.name
        read = self._parse(cells.unique(maintain_order=True))  # a text column has few spellings
        is_new = name not in self.units
        if is_new and len(numbers := read.drop_nulls("value")):
            units = numbers["unit"].drop_nulls()
            is_terse = not numbers["cell"].str.contains(r"[\s.,]").any()
            codes = is_terse and units.n_unique() > 1  # 1A, 1B
            self.units[name] = units[0] if 2 * len(units) > len(numbers) and not codes else ""
        unit = self.units.get(name, "")
        is_other = (read["unit"] != unit).fill_null(False)
        if unit and is_other.any() and (is_new or not self.live):  # a feed counts it and goes on
            cell = read["cell"].filter(is_other)[0]
            raise InputError(
                f"Line {lines[cells.index_of(cell)]}: the unit of {name} changes from {unit!r} in "
                f"{cell!r}. Export it in one unit, or give --ignore {name}."
            )
        unclear = read["cell"].filter(read["unclear"])
        if len(unclear) and not (self.marks or self.commas_likely):
            raise InputError(
                f"Line {lines[cells.index_of(unclear[0])]}: the comma of {unclear[0]!r} in {name} "
                "may mark decimals or thousands. Give --decimal comma or --decimal point."
            )
        values = read["value"].set(is_other | read["value"].is_infinite(), None)
        return cells.replace_strict(read["cell"], values, return_dtype=pl.Float64).to_numpy()

    def _parse(self, cells: pl.Series) -> pl.DataFrame:
        """Return each `cell`, its `value` and `unit`, and whether its comma is `unclear`."""
        text = cells.set(cells.str.contains(DECIMAL["."] + "|" + DECIMAL[","]), None)
        number, unit = text.str.extract_groups(QUANTITY).struct.unnest()
        text = number.zip_with(number.is_not_null(), cells).str.normalize("NFKC")
        text = text.str.to_lowercase().replace(SWITCH).str.replace("\u2212", "-", literal=True)
        text = text.str.replace("^([-+]) +", "$1")  # recorders keep the sign in its own place
        text = text.str.replace_all(GROUPING, "$1$2").str.replace_all(GROUPING, "$1$2")
        point = _by_mark(text, ".", ",")
        comma = _by_mark(text, ",", ".")
        for mark, own, other in ((".", point, comma), (",", comma, point)):
            # Two groups alone are no evidence: 1.234.567 may be an address or a part number.
            only = own.is_not_null() & other.is_null() & text.str.contains(mark, literal=True)
            if only.any() and not self.decimal:
                self.marks.add(mark)
        has_comma = text.str.contains(",", literal=True)
        by_comma = (has_comma & (point.is_null() | (self.marks != {"."}))) | (self.marks == {","})
        value = comma.zip_with(by_comma & comma.is_not_null(), point)
        unclear = has_comma & (point != comma)
        return pl.DataFrame({"cell": cells, "value": value, "unit": unit, "unclear": unclear})


def _by_mark(text: pl.Series, mark: str, other: str) -> pl.Series:
    number = text.set(~text.str.contains(DECIMAL[mark]), None)
    return number.str.replace_many([other, mark], ["", "."]).cast(pl.Float64, strict=False)
