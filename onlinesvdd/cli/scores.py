"""The file that --scores writes: a line for each row."""

import os
from pathlib import Path
from typing import Any

import polars as pl

# A spreadsheet runs a cell that starts with one of these, unless an apostrophe stands before it.
FORMULA = r"^[=+\-@\t\r]"
PLAIN_NUMBER = r"^[-+]\d+(\.\d+)?$"


class ScoresFile:
    def __init__(self, path: Path, keep_bytes: int = 0) -> None:
        """Write after the first `keep_bytes` of the file, which is left alone until rows come."""
        self.path, self.size = path, keep_bytes
        self._started = False

    def write(self, labels: dict[str, Any], readings: pl.DataFrame) -> None:
        """Append the readings, behind those of the labels that are not None."""
        rows = pl.DataFrame({name: cells for name, cells in labels.items() if cells is not None})
        rows = rows.hstack(readings)
        if not self._started and self.path.is_file():
            os.truncate(self.path, self.size)
        self._started = True
        if "key" in rows.columns:
            key = pl.col("key")
            runs = key.str.contains(FORMULA) & ~key.str.contains(PLAIN_NUMBER)
            rows = rows.with_columns(key=pl.when(runs).then("'" + key).otherwise(key))
        # Quoted text keeps a key with a semicolon in one cell, where that is the separator.
        risky = "key" in rows.columns and rows["key"].str.contains(r"[;\t]").any()
        text = (
            rows.cast({"alarm": pl.Int8})
            .fill_nan(None)
            .write_csv(
                include_header=not self.size, quote_style="non_numeric" if risky else "necessary"
            )
        )
        with self.path.open("ab") as file:
            self.size += file.write(text.encode())
