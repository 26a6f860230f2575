"""Protect the input from the outputs, and the state from a stop in mid-step."""

import os
import signal
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path
from typing import TextIO

from onlinesvdd.cli.console import InputError
from onlinesvdd.cli.options import Files


def check_outputs(files: Files) -> None:
    """Refuse, before any work is done, an output that is another file of the run or has no home."""
    named = {"--state": files.state, "--scores": files.scores, "--report": files.report}
    outputs = {option: path for option, path in named.items() if path}
    for option, path in outputs.items():
        if str(path) == "-" or (path.exists() and not path.is_file() and option != "--scores"):
            raise InputError(f"{option} needs the name of an ordinary file.")
        folder = path.resolve().parent
        if not (path.exists() or (folder.is_dir() and os.access(folder, os.W_OK))):
            raise InputError(f"{option} {path}: there is no folder {folder} to write in.")
    identities = {
        "the input": _identity(files.input or sys.stdin),
        "standard output": _identity(sys.stdout),
    } | {option: _identity(path) for option, path in outputs.items()}
    for (first, one), (second, other) in combinations(identities.items(), 2):
        if one and one == other:
            raise InputError(f"{second} would overwrite {first}: they are the same file.")


def _identity(file: Path | TextIO) -> object:
    """Return what all names and links of a file share, or None for a pipe or a terminal."""
    try:
        status = os.stat(file if isinstance(file, Path) else file.fileno())
    except OSError:
        return file.resolve() if isinstance(file, Path) else None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Collect SIGINT and SIGTERM, for the run to stop between blocks. A second SIGINT is obeyed."""
    received: list[int] = []

    def collect(number: int, _: object) -> None:
        received.append(number)
        if number == signal.SIGINT:
            signal.signal(number, signal.default_int_handler)

    before = {number: signal.signal(number, collect) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
