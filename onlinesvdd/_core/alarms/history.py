"""The latest rows: to learn late, to learn again as a new normal, and to search for cycles."""

import math

import numpy as np

from onlinesvdd._core.channels.part import Part
from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.packs import packs
from onlinesvdd._core.compiler.struct import Matrix, Vector, call_python, grown, struct, zeros

MOST_ROWS = 1536
LEAST_ROWS = 512  # kept however many features there are
MOST_CELLS = 2_000_000
COARSE = 16  # rows that are averaged into one, to see longer cycles
MOST_COARSE = 768
TIME, LOCAL_TIME, IS_NORMAL, CONTEXT = range(4)


@struct
class History(Part):
    """Two rings that grow until they first wrap."""

    BY_FEATURE = dict.fromkeys(("values", "coarse"), math.nan) | {"total": 0, "count": 0}

    first: int  # the stream's row that came first into the rings
    values: Matrix
    notes: Matrix  # by slot
    coarse: Matrix
    total: Vector  # of the coarse value being summed
    count: Vector

    def __init__(self, context_size: int) -> None:
        super().__init__()
        self.notes = zeros(0, CONTEXT + context_size)

    def make_room(self, n_rows: int) -> None:
        limit = max(min(MOST_ROWS, MOST_CELLS // max(self.n_features, 1)), LEAST_ROWS)
        # In a fleet each step leaves a hole in memory, so there are few, and the last is long.
        wanted = 4 * n_rows + 16
        width = max(wanted if wanted < limit / 2 else limit, n_rows)
        self.widen("values", width)
        self.notes = grown(self.notes, width, self.notes.shape[1])

    def make_coarse_room(self, n_slots: int) -> None:
        self.widen("coarse", min(2 * n_slots + 4, MOST_COARSE))

    def latest(self, n_rows: int) -> np.ndarray:
        """Return the values, oldest first, when the stream has had `n_rows`."""
        return self._unrolled(self.values, n_rows - self.first)

    def latest_coarse(self, n_rows: int) -> np.ndarray:
        return self._unrolled(self.coarse, (n_rows - self.first) // COARSE)

    def _unrolled(self, ring: np.ndarray, count: int) -> np.ndarray:
        ring = ring[: self.n_features]
        end = count % max(ring.shape[1], 1)
        return np.concatenate([ring[:, end:count], ring[:, :end]], axis=1)

    @jit
    def slot(self, row: int) -> int:
        return (row - self.first) % len(self.notes)

    @jit
    def oldest(self, n_rows: int) -> int:
        return max(self.first, n_rows - len(self.notes))

    @entry
    def append(self, row: int, values: Vector, context: Vector, time: float, local: float) -> None:
        count = row - self.first
        if count == len(self.notes):
            call_python(self, "make_room", count)
        slot = self.slot(row)
        notes = self.notes[slot]
        notes[TIME] = time
        notes[LOCAL_TIME] = local
        notes[IS_NORMAL] = 0.0
        for k in range(len(context)):
            notes[CONTEXT + k] = context[k]
        for j in range(self.n_features):
            self.values[j, slot] = values[j]
        for j in packs(self.n_features):
            measured = j[values[j] == values[j]]
            self.total[measured] += values[j]
            self.count[measured] += 1
        if count % COARSE < COARSE - 1:
            return
        if count // COARSE == self.coarse.shape[1]:
            call_python(self, "make_coarse_room", count // COARSE)
        for j in range(self.n_features):
            self.coarse[j, count // COARSE % self.coarse.shape[1]] = self.total[j] / self.count[j]
            self.total[j] = self.count[j] = 0.0
