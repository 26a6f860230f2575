"""Match the column names in options to those of a table."""

import unicodedata

from onlinesvdd.cli.console import InputError, listing


def fold(name: str) -> str:
    """Return what two spellings of one column's name have in common."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def split_names(text: str, columns: list[str]) -> list[str]:
    """Split a list of names at its commas, but for those inside a column's name."""
    parts, known, names = text.split(","), set(map(fold, columns)), []
    while parts:
        longest = (n for n in range(len(parts), 1, -1) if fold(",".join(parts[:n])) in known)
        count = next(longest, 1)
        names.append(",".join(parts[:count]))
        parts = parts[count:]
    return [name for name in names if name.strip()]


def find_column(name: str, columns: list[str], option: str) -> str:
    for column in sorted(columns, key=lambda column: column != name.strip()):
        if fold(column) == fold(name):
            return column
    raise InputError(f"{option}: there is no column {name!r}. Found: {listing(columns)}.")
