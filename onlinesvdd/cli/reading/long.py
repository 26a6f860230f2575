"""Turn a long table, with a line for each reading, into rows with a column for each tag."""

import math
import time
from collections.abc import Iterator
from itertools import pairwise
from tempfile import SpooledTemporaryFile
from typing import IO

import numpy as np
import polars as pl

from onlinesvdd._core.compiler.jit import entry
from onlinesvdd.cli.console import InputError, listing
from onlinesvdd.cli.reading import formats
from onlinesvdd.cli.reading.block import KEY, LINE, OFFSET, TAG, TIME, Block
from onlinesvdd.cli.reading.names import Spellings
from onlinesvdd.cli.reading.order import Order
from onlinesvdd.cli.reading.roles import Roles

MOST_SENSORS = 10_000
ROW_SECONDS = 1.0  # a poller stamps each tag of one scan a little later than the last
WAIT_SECONDS = 2.0  # for the other tags of a live row
CLASHES = 100  # readings of a tag at the time of another, before they are a habit
DUMP_SECONDS = 60.0  # for the end of a table that pours from a pipe, tag after tag
DUMP_RUN = 20  # lines of one tag at once, which show such a table
SPOOL_BYTES = 16 << 20  # a smaller table is sorted in memory
PIECE_LINES = 8192  # what is read back at once
BATCH_PIECES = 64  # sorted at once: about half a million lines
FEWEST_ROWS = 100  # of a block, since each column has a cost of its own
VALUE = "\nvalue"
SEEN = "\nseen"  # when a line came: by its own time in a file, by the host's on a live feed


class Spool:
    """Sorts lines by time in bounded memory, through sorted pieces in a file."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.pieces: list[tuple[float, float, int, int]] = []  # first and last time, place, size

    def add(self, lines: pl.DataFrame) -> None:
        for piece in lines.sort(TIME, maintain_order=True).iter_slices(PIECE_LINES):
            place = self.file.tell()
            size = self.file.write(piece.write_ipc_stream(None).getbuffer())
            self.pieces.append((piece[TIME][0], piece[TIME][-1], place, size))

    def drain(self) -> Iterator[tuple[pl.DataFrame, float, float]]:
        """Yield the lines of one stretch of time after another, with its end and the share done."""
        cuts = sorted({*sorted(piece[0] for piece in self.pieces)[::BATCH_PIECES], math.inf})
        for number, (start, end) in enumerate(pairwise(cuts), 2):
            parts = []
            for first, last, place, size in self.pieces:
                if first < end and last >= start:
                    self.file.seek(place)
                    piece = pl.read_ipc_stream(self.file.read(size))
                    parts.append(piece[slice(*piece[TIME].to_numpy().searchsorted([start, end]))])
            yield pl.concat(parts, how="diagonal_relaxed"), end, number / len(cuts)
        self.pieces = []


class Pivot:
    """Gathers lines into rows. The readings stay as written, to be read as a wide table's are."""

    def __init__(self, roles: Roles, unused: set[str]) -> None:
        self.roles = roles
        self.unused = unused  # columns that need not be decoded
        self.tags: list[str] = []
        self._spellings = Spellings()
        self._waiting = pl.DataFrame()  # the lines of rows that may not be whole yet
        self._n_lines = 0
        self._n_clashes = 0

    def widen(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """Sort a file on disk. So too a pipe, for as long as it pours out one tag after another."""
        order = Order(live=True)
        deadline = pause = math.inf
        with SpooledTemporaryFile(SPOOL_BYTES) as file:
            spool = Spool(file)
            for block in blocks:
                yield Block(skipped=block.skipped, done=block.done / 2)
                now = time.monotonic()
                if block and self.roles.live:
                    pouring = len(block) >= DUMP_RUN * len(block.frame[TAG].rle())
                    deadline = min(deadline, now + DUMP_SECONDS * pouring)
                    pause = now + WAIT_SECONDS
                if now >= min(deadline, pause):  # from here on, rows are given as they come
                    deadline = now
                    yield from self._sorted_rows(spool)
                    new = []
                    if block:
                        new.append(self._narrow(block).with_columns(pl.lit(now).alias(SEEN)))
                        order.check(block, [TAG])
                    yield from self._rows(new, now - WAIT_SECONDS)
                elif block:
                    spool.add(self._narrow(block))
            yield from self._sorted_rows(spool)
            yield from self._rows([], math.inf)

    def _narrow(self, block: Block) -> pl.DataFrame:
        """Return the lines of the wanted tags, with a number for the tag."""
        roles = self.roles
        tags = block.frame[TAG].unique(maintain_order=True)
        for tag in tags.filter(~tags.is_in(self.tags)):
            if not roles.why_unused(tag) or roles.among(tag, roles.kept):
                self.tags.append(tag)
            if len(self.tags) > MOST_SENSORS:
                raise InputError(f"There are over {MOST_SENSORS:,} tags. Give --columns or --key.")
        self.unused.update(roles.spare(block))
        return block.frame.select(
            *(name for name in (TIME, OFFSET, KEY, *roles.kept) if name in block.frame),
            pl.col(TAG).cast(pl.Enum(self.tags), strict=False).to_physical().cast(pl.Int32),
            block.column(str(roles.value)).alias(VALUE),
            pl.Series(LINE, block.lines),
        ).drop_nulls(TAG)

    def _sorted_rows(self, spool: Spool) -> Iterator[Block]:
        for lines, end, done in spool.drain():
            lines = lines.with_columns(lines[TIME].alias(SEEN))
            for block in self._rows([lines], end - ROW_SECONDS):
                block.done = (1 + done) / 2
                yield block

    def _rows(self, new: list[pl.DataFrame], horizon: float) -> Iterator[Block]:
        """Yield whole rows. The last of each key waits, if it was first seen after `horizon`."""
        lines = pl.concat([self._waiting, *new], how="diagonal_relaxed", rechunk=True)
        if lines.is_empty():
            return
        lines, rows, keys = self._gather(lines)
        heads = rows.searchsorted(rows)  # the first line of each one's row
        is_last = rows == rows[keys.searchsorted(keys, "right") - 1]
        waits = is_last & (lines[SEEN].to_numpy()[heads] > horizon)
        self._waiting = lines.filter(waits)
        ready = np.flatnonzero(~waits)
        # The keys' rows take turns, as in a wide table.
        ready = ready[np.argsort(lines[TIME].to_numpy()[heads[ready]], kind="stable")]
        starts = np.flatnonzero(ready == heads[ready])
        size = max(formats.BLOCK_CELLS // len(self.tags), FEWEST_ROWS)
        for part in np.split(ready, starts[size::size]) if len(ready) else ():
            yield self._spread(lines[part], part == heads[part])

    def _spread(self, lines: pl.DataFrame, opens: np.ndarray) -> Block:
        """Return a row for each line that `opens` one, with a column for each tag."""
        values = lines[VALUE].extend_constant(None, 1)
        grid = np.full((len(self.tags), opens.sum()), len(lines))  # the null that ends `values`
        grid[lines[TAG].to_numpy(), opens.cumsum() - 1] = np.arange(len(lines))
        columns = (values.gather(grid[n]).alias(self.tags[n]) for n in lines[TAG].unique().sort())
        rows = lines.drop(TAG, VALUE, SEEN).filter(opens).with_columns(columns)
        block = Block(rows.drop(LINE), rows[LINE].to_numpy(), fixed_columns=False)
        self._spellings.join(block)
        return block

    def _gather(self, lines: pl.DataFrame) -> tuple[pl.DataFrame, np.ndarray, np.ndarray]:
        """Sort the lines into rows. Return them, and the numbers of each one's row and key."""
        several = len(self.roles.inputs.paths) > 1
        moment = [name for name in (KEY, TIME) if name in lines]
        lines = lines.sort(moment, maintain_order=True)
        if self.roles.live or several:  # these may repeat themselves
            lines = lines.unique([*moment, TAG, VALUE], keep="first", maintain_order=True)
        keys = np.array(lines[KEY].rle_id() if KEY in lines else np.zeros(len(lines)), np.int64)
        times, tags = (lines[name].to_numpy(writable=True) for name in (TIME, TAG))
        rows = np.empty(len(lines), np.int64)
        n_clashes = _number_rows(keys, times, tags, rows, np.full(len(self.tags), -1))
        self._n_lines += len(lines) - len(self._waiting)
        self._n_clashes += n_clashes
        # With one file and no other column, the times are merely coarse.
        if self._n_clashes > max(self._n_lines / 4, CLASHES) and (self.unused or several):
            otherwise = f" If it is all one machine, --ignore {listing(sorted(self.unused))}."
            raise InputError(
                "A tag keeps having several readings at one time. Read each machine apart, or give "
                f"--key for the column that names it.{otherwise * bool(self.unused)}"
            )
        return (lines[rows.argsort(kind="stable")] if n_clashes else lines), np.sort(rows), keys


@entry
def _number_rows(
    keys: np.ndarray, times: np.ndarray, tags: np.ndarray, rows: np.ndarray, latest: np.ndarray
) -> int:
    """Set each line's row, and each tag's `latest`. Count the lines that repeat a tag and time.

    The lines of one time join the row before, if it is recent and has none of their tags. The
    second reading of a tag at one time goes with the other tags' second.
    """
    row = -1
    head = start = n_clashes = 0  # the first lines of the row and of this time
    for end in range(1, len(tags) + 1):
        if end < len(tags) and times[end] == times[start] and keys[end] == keys[start]:
            continue
        is_new = keys[start] != keys[head] or times[start] - times[head] >= ROW_SECONDS
        for line in range(start, end):
            is_new |= latest[tags[line]] == row
        head = start if is_new else head
        first = row = row + is_new
        for line in range(start, end):
            rows[line] = latest[tags[line]] = max(first, latest[tags[line]] + 1)
            n_clashes += rows[line] > first
            row = max(row, rows[line])
        start = end
    return n_clashes
