import os
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest

from onlinesvdd.cli.options import Inputs
from onlinesvdd.cli.reading import formats, long, source
from onlinesvdd.cli.reading.block import KEY, OFFSET, TIME
from onlinesvdd.cli.reading.table import Table
from tests.cli import tables


def read_paths(paths, **options):
    said = []
    table = Table(Inputs(tuple(paths), **options), say=said.append)
    blocks = list(table.blocks())
    full = [block for block in blocks if len(block)]

    def joined(part):
        parts = [block.array(part) for block in full]
        return None if not parts or parts[0] is None else np.concatenate(parts)

    def column(name):
        return np.concatenate([b.numbers.get(name, np.full(len(b), np.nan)) for b in full])

    return SimpleNamespace(
        table=table,
        blocks=blocks,
        said="\n".join(said),
        skipped=[line for block in blocks for line, _ in block.skipped],
        times=joined(TIME),
        offsets=joined(OFFSET),
        keys=table.key and joined(KEY).tolist(),
        values={name.lower(): column(name) for name in table.sensors},
        kept={n: [v for b in full for v in b.kept[n]] for n in options.get("keep", ())},
    )


@pytest.fixture
def read(tmp_path):
    """Read one file's content, or a list of them."""

    def read(content, name="log.csv", **options):
        if isinstance(content, list):
            paths = [tables.write(tmp_path, f"{n}.csv", one) for n, one in enumerate(content)]
            return read_paths(paths, **options)
        return read_paths([tables.write(tmp_path, name, content)], **options)

    return read


@pytest.fixture
def feed(tmp_path):
    """Read pieces of text from a pipe, with a pause after each."""
    if not hasattr(os, "mkfifo"):
        pytest.skip("needs named pipes")

    def feed(pieces, pause=0.01, **options):
        def write():
            try:
                with open(path, "wb", buffering=0) as pipe:
                    for piece in pieces:
                        pipe.write(piece.encode())
                        time.sleep(pause)
            except BrokenPipeError:
                pass

        os.mkfifo(path := tmp_path / "pipe")
        threading.Thread(target=write, daemon=True).start()
        return read_paths([path], **options)

    return feed


@pytest.fixture(params=[4 << 20, 2500], ids=["one block", "many blocks"])
def any_blocks(request, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", request.param)
    monkeypatch.setattr(formats, "BLOCK_CELLS", request.param // 10)
    monkeypatch.setattr(long, "PIECE_LINES", request.param // 100)
    monkeypatch.setattr(long, "BATCH_PIECES", 7)
