"""Cut a file or a pipe into blocks of cells."""

import codecs
import gzip
import io
import os
import queue
import re
import shlex
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from polars.exceptions import PanicException, PolarsError
from python_calamine import CalamineError

from onlinesvdd.cli.console import InputError
from onlinesvdd.cli.options import Inputs
from onlinesvdd.cli.reading import formats
from onlinesvdd.cli.reading.block import Block
from onlinesvdd.cli.reading.delimited import LAYOUT_LINES, Delimited

BLOCK_BYTES = 2 << 20
LONGEST_LINE = 16 << 20
IDLE_SECONDS = 0.2
WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # a zip archive, and the old .xls
DAMAGE = (PolarsError, PanicException, CalamineError, EOFError, zlib.error, gzip.BadGzipFile)
PROMETHEUS = (
    '.data.result[] | (.metric | join(" ")) as $tag | .values[] | {$tag, time: .[0], value: .[1]}'
)


@dataclass
class Source:
    """A file, which `blocks` reads from its start each time, or a pipe, which it reads once.

    A pipe gives whatever lines have arrived, and an empty block when it is idle. It ends early,
    after the lines already taken from it, once `stopped()` is true.
    """

    path: Path | None
    inputs: Inputs
    stopped: Callable[[], bool]
    unused: set[str]  # columns that need not be decoded

    def __post_init__(self) -> None:
        self.name = self.path.name if self.path else "standard input"
        self.live = self.path is None or not self.path.is_file()

    def blocks(self) -> Iterator[Block]:
        try:
            piped = self._text(self._arrivals(), self.inputs.encoding)
            for block in piped if self.path is None or self.live else self._file(self.path):
                names = block.frame.columns  # Polars would take some of them for patterns
                block.frame.columns = [re.sub(r"^(\*|\^.*\$)$", r"\1 ", name) for name in names]
                if block and all(column.has_nulls() for column in block.frame):
                    block.skip(np.all([column.is_null() for column in block.frame], axis=0))
                yield block
        except UnicodeError as error:
            raise InputError(f"{self.name} is not {self.inputs.encoding} text: {error}.") from error
        except DAMAGE as error:
            kind = " as a workbook" * isinstance(error, CalamineError)
            raise InputError(
                f"Cannot read {self.name}{kind}: {str(error).splitlines()[0]}"
            ) from error

    def _file(self, path: Path) -> Iterator[Block]:
        with path.open("rb") as opened:
            mark = opened.peek(4)[:4]
            if mark == b"PAR1":
                yield from formats.read_parquet(path, self.inputs, self.unused)
                return
            is_book = mark in WORKBOOK_MARKS
            file = formats.sheet_as_text(opened, self.inputs.sheet) if is_book else opened
            size = file.seek(0, os.SEEK_END)
            file.seek(0)
            stream = gzip.GzipFile(fileobj=file) if path.suffix.lower() == ".gz" else file
            pieces = iter(lambda: stream.read(BLOCK_BYTES), b"")
            for block in self._text(pieces, "utf-8" if is_book else self.inputs.encoding):
                block.done = file.tell() / max(size, file.tell(), 1)
                yield block

    def _text(self, pieces: Iterator[bytes], encoding: str) -> Iterator[Block]:
        decoder = io.IncrementalNewlineDecoder(
            codecs.getincrementaldecoder(encoding)("backslashreplace"), translate=True
        )
        table = Delimited(heading_lines=4 if self.inputs.paths[1:] else 1, live=self.live)
        is_json = False
        held = ""
        line = 1  # the number of the first that is held
        for data in chain(pieces, [None]):
            last = data is None
            if last and self.live and self.stopped():
                return  # the last line may be cut short
            # Files that were joined have a byte order mark each.
            held += decoder.decode(data or b"", final=last).replace("\ufeff", "")
            whole = held + "\n" if last else held[: held.rfind("\n") + 1]
            if len(held) - len(whole) > LONGEST_LINE:
                raise InputError(f"{self.name} has a line longer than {LONGEST_LINE >> 20} MB.")
            is_json = is_json or (not table.layout and self._is_json_lines(held))
            end = line + whole.count("\n")
            if is_json:
                blocks, next_line = [formats.read_json_lines(whole, line)], end
            else:
                blocks, next_line = table.read(whole, line, more=bool(data), last=last)
            for block in blocks or [Block()]:
                block.unfinished = last and end - 1 in block.lines
                yield block
            held = held.split("\n", next_line - line)[-1]
            line = next_line

    def _is_json_lines(self, text: str) -> bool:
        """Tell JSON Lines from delimited text by its opening, and refuse other formats."""
        if text.startswith(("PAR1", "PK\x03\x04")):
            raise InputError("Parquet and workbooks cannot be read from a pipe. Give the file.")
        prometheus = re.match(r'\s*\{[^[]*"resultType"\s*:\s*"matrix"', text)
        if prometheus or re.match(r'\s*(\[\s*\{|\{ *\n)\s*"', text):
            query, option = (PROMETHEUS, " with --tag tag") if prometheus else (".[]", "")
            command = f"jq -c '{query}' {shlex.quote(str(self.path or '-'))} > rows.jsonl"
            raise InputError(f"This is one JSON document. Run `{command}`, and read that{option}.")
        return any(map(formats.read_object, text.split("\n", LAYOUT_LINES)[:LAYOUT_LINES]))

    def _arrivals(self) -> Iterator[bytes]:
        # A thread waits on the pipe, so that this one can checkpoint and stop while it is quiet.
        arrived: queue.Queue[bytes | OSError] = queue.Queue(maxsize=64)
        threading.Thread(target=self._pump, args=(arrived,), daemon=True).start()
        ended = False
        while not ended:
            ended = self.stopped()
            pieces = []
            with suppress(queue.Empty):
                pieces.append(arrived.get(timeout=IDLE_SECONDS))
            pieces += [arrived.get() for _ in range(arrived.qsize())]
            yield b"".join(piece for piece in pieces if isinstance(piece, bytes))
            if pieces and isinstance(pieces[-1], OSError):
                raise pieces[-1]
            ended |= b"" in pieces

    def _pump(self, arrived: queue.Queue[bytes | OSError]) -> None:
        try:
            descriptor = os.open(self.path, os.O_RDONLY) if self.path else sys.stdin.fileno()
            while not self.stopped() and (data := os.read(descriptor, 1 << 16)):
                arrived.put(data)
            arrived.put(b"")
        except OSError as error:
            arrived.put(error)
