"""Cut a file or a pipe into blocks of cells."""

import codecs
import gzip
import io
import os
import queue
import re
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from onlinesvdd.cli.console import InputError
from onlinesvdd.cli.reading.cells import Cells, flatten
from onlinesvdd.cli.reading.delimited import CELL_LINES, Delimited
from onlinesvdd.cli.reading.jsonlines import JsonLines, read_object
from onlinesvdd.cli.reading.layout import find_layout

BLOCK_BYTES = 2 << 20
BLOCK_CELLS = 250_000
LONGEST_LINE = 16 << 20
LAYOUT_LINES = 200  # the table must start within these
IDLE_SECONDS = 0.2


class Source:
    """A file, which `blocks` reads from its start each time, or a pipe, which it reads once.

    A pipe gives whatever lines have arrived, and an empty block when it is idle. It ends early,
    after the lines already taken from it, once `stopped()` is true.
    """

    def __init__(self, path: Path | None, encoding: str, stopped: Callable[[], bool]) -> None:
        self.path, self.encoding, self.stopped = path, encoding, stopped
        self.name = path.name if path else "standard input"
        self.live = path is None or not path.is_file()
        self.parquet = False
        if path and not self.live:
            with path.open("rb") as file:
                self.parquet = file.read(4) == b"PAR1"
        self.separator: str | None = None

    def blocks(self) -> Iterator[tuple[Cells, float]]:
        """Yield each block, with the share of a file that has been read by its end."""
        try:
            for cells, done in self._parquet_blocks() if self.parquet else self._text_blocks():
                # Polars would take these names for patterns.
                names = cells.frame.columns
                cells.frame.columns = [re.sub(r"^(\*|\^.*\$)$", r"\1 ", name) for name in names]
                yield cells, done
        except UnicodeError as error:
            raise InputError(f"{self.name} is not {self.encoding} text: {error}.") from error
        except (pl.exceptions.PolarsError, EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"Cannot read {self.name}: {str(error).splitlines()[0]}") from error

    def _parquet_blocks(self) -> Iterator[tuple[Cells, float]]:
        # Unlike Polars, Arrow streams within a row group, which may hold the whole file.
        from pyarrow import ArrowException, parquet

        try:
            with parquet.ParquetFile(self.path, buffer_size=1 << 18, pre_buffer=False) as file:
                done, rows = 0, max(BLOCK_CELLS // max(file.metadata.num_columns, 1), 1)
                for batch in file.iter_batches(rows, use_threads=False):
                    lines = np.arange(done + 1, done + 1 + len(batch))
                    done += len(batch)
                    yield Cells(flatten(pl.DataFrame(batch)), lines), done / file.metadata.num_rows
        except ArrowException as error:
            raise InputError(f"Cannot read {self.name}: {error}") from error

    def _text_blocks(self) -> Iterator[tuple[Cells, float]]:
        decoder = io.IncrementalNewlineDecoder(
            codecs.getincrementaldecoder(self.encoding)("backslashreplace"), translate=True
        )
        layout: Delimited | JsonLines | None = None
        held, line = "", 1
        for data, done in self._pipe_bytes() if self.live else self._file_bytes():
            last = data is None
            held += decoder.decode(data or b"", final=last)
            unfinished = last and held != "" and not held.endswith("\n")
            held += "\n" * unfinished
            if layout is None and (layout := self._find_layout(held, last)):
                line, self.separator = layout.first_line, layout.separator
                held = held.split("\n", line - 1)[-1]
            end = self._end_of_rows(held, last) if layout else 0
            cells = layout.split(held[:end], line) if layout and end else Cells()
            line += held.count("\n", 0, end)
            held = held[end:]
            if len(held) > LONGEST_LINE:
                raise InputError(f"Line {line} is longer than {LONGEST_LINE >> 20} MB.")
            cells.unfinished = unfinished and line - 1 in cells.lines[-1:]
            yield cells, done

    def _end_of_rows(self, text: str, last: bool) -> int:
        end = text.rfind("\n") + 1
        if self.separator and not (last or self.live) and text.count('"', 0, end) % 2:
            # The block may end inside a quoted cell: leave its lines for the next one.
            start = text.rfind("\n", 0, text.rfind('"', 0, end)) + 1
            return start if text.count("\n", start) < CELL_LINES else end
        return end

    def _find_layout(self, text: str, last: bool) -> Delimited | JsonLines | None:
        lines = text.split("\n", LAYOUT_LINES)[:-1]
        complete = last or len(lines) == LAYOUT_LINES
        self._refuse_other_formats(text)
        if any(read_object(line) for line in lines if line.lstrip().startswith("{")):
            return JsonLines()
        layout = find_layout(lines, complete)
        if layout is None and complete and text.strip():
            raise InputError(
                f"{self.name} has no rows of numbers in its first {LAYOUT_LINES} lines. Expected "
                "JSON Lines, or cells parted by commas, semicolons, tabs or bars."
            )
        return layout

    def _refuse_other_formats(self, text: str) -> None:
        if text.startswith("PAR1"):
            raise InputError("Parquet cannot be read from a pipe. Give the file's name.")
        if text.startswith("PK\x03\x04"):
            raise InputError(f"{self.name} is a workbook or a zip archive. Save the table as CSV.")
        if text.count("\0", 0, 40) > 4:
            raise InputError(
                f"{self.name} is not {self.encoding.removesuffix('-sig')} text. If it was saved as "
                '"Unicode", give --encoding utf-16.'
            )
        if re.match(r'\s*(\[\s*\{|\{ *\n)\s*"', text):
            raise InputError(
                f"{self.name} is one JSON document. Expected JSON Lines: a whole object on each "
                "line, as `jq -c '.[]'` writes."
            )

    def _file_bytes(self) -> Iterator[tuple[bytes | None, float]]:
        assert self.path
        with self.path.open("rb") as file:
            size = max(os.fstat(file.fileno()).st_size, 1)
            stream = gzip.GzipFile(fileobj=file) if self.path.suffix.lower() == ".gz" else file
            while data := stream.read(BLOCK_BYTES):
                yield data, min(file.tell() / size, 1.0)
        yield None, 1.0

    def _pipe_bytes(self) -> Iterator[tuple[bytes | None, float]]:
        # A thread waits on the pipe, so that this one can checkpoint and stop while it is quiet.
        arrived: queue.Queue[bytes | OSError] = queue.Queue(maxsize=64)
        threading.Thread(target=self._pump, args=(arrived,), daemon=True).start()
        while True:
            stopping = self.stopped()
            try:
                pieces = [arrived.get(timeout=IDLE_SECONDS)]
            except queue.Empty:
                pieces = []
            pieces += [arrived.get() for _ in range(arrived.qsize())]
            yield b"".join(piece for piece in pieces if isinstance(piece, bytes)), 0.0
            if pieces and isinstance(pieces[-1], OSError):
                raise pieces[-1]
            if pieces and not pieces[-1]:
                yield None, 0.0
                return
            if stopping:
                return

    def _pump(self, arrived: queue.Queue[bytes | OSError]) -> None:
        try:
            descriptor = os.open(self.path, os.O_RDONLY) if self.path else sys.stdin.fileno()
            while not self.stopped():
                arrived.put(data := os.read(descriptor, 1 << 16))
                if not data:
                    return
        except OSError as error:
            arrived.put(error)
