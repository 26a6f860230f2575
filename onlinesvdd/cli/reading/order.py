"""Refuse rows that are not one series in time for each key, and name the option that parts them."""

import shlex

import polars as pl

from onlinesvdd.cli.console import InputError
from onlinesvdd.cli.reading.block import KEY, LINE, TAG, TIME, Block, as_text, mostly
from onlinesvdd.cli.reading.cells import is_value

OPENING_ROWS = 5000  # in which rows that take turns must show themselves
RECENT_ROWS = 1000  # that are looked at again with the next block
RUN = 10  # rows that must agree, so that one wild time is no new start
REPEATS = 30  # of a time, before they are a habit
SPARE_COLUMNS = 20  # a tag or a key is among the first


def advise(name: str) -> str:
    name = shlex.quote(name)
    return (
        f"Give --tag {name} if that column names the sensors of one machine, --key {name} if it "
        f"names machines, or --ignore {name} if the rows are one series."
    )


class Order:
    def __init__(self, live: bool) -> None:
        self.live = live
        self._openings: dict[str | None, tuple[float, set[str]]] = {}  # of a key's last file
        self.start_file()

    def start_file(self) -> None:
        self._recent = pl.DataFrame()
        self._n_rows = 0

    def check(self, block: Block, spare: list[str]) -> None:
        opening = self._n_rows < OPENING_ROWS
        if self.live and not opening:
            return  # a feed that has run for a while is not ended by a clock that is set back
        if not self._n_rows:
            self._first = block.frame[TIME].head(3).median()
            self._check_opening(block)
        self._n_rows += len(block)
        spare = [name for name in spare if not block.frame[name].dtype.is_float()][:SPARE_COLUMNS]
        new = block.frame.select(TIME, *spare, pl.Series(LINE, block.lines), block.column(KEY))
        rows = pl.concat([self._recent, new], how="diagonal_relaxed", rechunk=True)
        self._recent = rows.tail(RECENT_ROWS)
        rows = rows.sort(KEY, maintain_order=True) if KEY in block.frame else rows
        time = rows[TIME]
        step = time.diff().set(rows[KEY].ne_missing(rows[KEY].shift()), None)
        if opening and (step < 0).sum() > max(4 * (step > 0).sum(), RUN):
            raise InputError("Time runs backwards. Sort the rows oldest first.")
        repeating = (step <= 0).sum() > max(REPEATS, len(rows) / 20) and TAG not in spare
        if opening and repeating and (name := _divider(rows, spare, step <= 0)):
            raise InputError(f"The times keep repeating. {advise(name)}")
        if not (step < 0).any():
            return
        # A new start goes back over more than half of the time so far, and stays there.
        after = time.reverse().rolling_max(RUN).reverse()
        stays = after < time.rolling_min(RUN).shift()
        restarts = stays & (step < 0) & (time - self._first < -step)
        if restarts.any() and ((name := _divider(rows, spare, restarts)) or not self.live):
            advice = "Sort the rows, give --tag or --key, or --ignore the time to count the rows."
            advice = advise(name) if name else advice
            advice = "Give the file's name, so that it can be sorted." if name == TAG else advice
            raise InputError(
                f"The times start over at line {rows[LINE].filter(restarts)[0]}. {advice}"
            )

    def _check_opening(self, block: Block) -> None:
        """A file may overlap the one before, and even start with the very same row."""
        key = block.column(KEY)[0]
        row = set(map(str, block.frame.row(0)))
        last_start, last_row = self._openings.get(key, (0, row))
        if block.frame[TIME][0] <= last_start and row != last_row:
            raise InputError(
                "it starts no later than the file before. Give the files oldest first, and those "
                "of other machines apart or with --key."
            )
        self._openings[key] = (block.frame[TIME][0], row)


def _divider(rows: pl.DataFrame, spare: list[str], stalls: pl.Series) -> str | None:
    """Return a column of few values that changes where time does not go on. Words come first."""
    columns = {name: as_text(rows[name]) for name in spare}
    numeric = {name: mostly(is_value, column) for name, column in columns.items()}
    depth = rows[TIME].unique_counts().to_numpy().max()
    for name in sorted(spare, key=numeric.__getitem__):
        column = columns[name]
        changes = (column != column.shift()) & stalls
        # A sensor changes too, but it has many values, or the same one twice at one time.
        n_values = column.n_unique()
        apart = n_values <= depth + 1 and rows.n_unique([KEY, TIME, name]) > 0.99 * len(rows)
        few = 2 * n_values <= len(rows) and (apart or not numeric[name])
        if few and 2 * changes.sum() > stalls.sum():
            return name
    return None
