"""The shape view: an exact SVDD with a narrow kernel, around the waveforms of cyclic channels."""

import math
from typing import Any

import numpy as np

from onlinesvdd._core.alarms.history import IS_NORMAL, History
from onlinesvdd._core.alarms.scale import Scale
from onlinesvdd._core.balls.ball import Ball
from onlinesvdd._core.channels.part import Part
from onlinesvdd._core.channels.robust import clip
from onlinesvdd._core.channels.tuning import (
    SHAPE_GAMMA,
    SHAPE_NORM,
    SHAPE_NU,
    SHAPE_ROUGHNESS,
    SHAPE_SPAN,
    SHAPE_YOUTH,
    VIEWS,
)
from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.packs import across, packs
from onlinesvdd._core.compiler.simd import lane_sum
from onlinesvdd._core.compiler.struct import Indices, Matrix, Vector, struct, zeros
from onlinesvdd._core.sliding.window import NONE, Window
from onlinesvdd._core.solver.kernels import Kernel

BLOCKS = 16  # a waveform is the means of this many stretches of rows
QUARTERS = 4  # and the mean absolute second difference in this many
TERMS = BLOCKS + QUARTERS
SHORTEST = 32  # rows in a waveform
LONGEST = 256
LONGEST_CYCLE = LONGEST / SHAPE_SPAN  # that a waveform spans its full share of
WINDOW = 1000
STRIDES = 8  # waveforms learned in the length of one
NEIGHBOURS = 0.04  # the share of the waveforms that count as near to one
SAMPLE = 200  # waveforms from which the kernel's width is chosen
MOST_CHANNELS = 16
TAG_DISTANCE = 30.0  # between channels, which the kernel cannot bridge
LEAST_STRIDE = 6  # rows from one learned waveform to the next
LEAST_SPREAD = 0.05  # of the distance, in kernel widths, where every cycle is the same
RANGE_MARGIN = 0.15
CATCH_UP = 4  # waveforms learned in a row, at most
GOLDEN = (math.sqrt(5) - 1) / 2  # strides vary by it, so that no period hides any phase


def _quantile(values: np.ndarray, share: float) -> float:
    """Return the nearest of the values, which is far quicker than `np.quantile` on so few."""
    rank = round(share * (values.size - 1))
    return float(np.partition(values.ravel(), rank)[rank])


def _neighbour_distance(waveforms: np.ndarray) -> float:
    """Return how far a waveform usually lies from its nearest few per cent."""
    norms = (waveforms**2).sum(axis=1)
    squares = -2 * waveforms @ waveforms.T
    squares += norms  # A row's own norm does not change its order.
    rank = round(NEIGHBOURS * len(waveforms))
    squares.partition(rank)
    distance = math.sqrt(max(_quantile(squares[:, rank] + norms, 0.75), 0.0))
    return max(round(distance, 3), 0.05)


@struct
class ShapeView(Part):
    """One ball serves every channel, and the channels take turns, so the cost is bounded.

    A cycle is a ring in the space of waveforms, and its faults lie inside that ring. Only a narrow
    kernel leaves them out.
    """

    BY_FEATURE = dict.fromkeys(
        ("period", "length", "size", "zoom", "low", "high", "tag", "n_learned", "reached"), 0
    )
    TRANSIENT = ("ball", "waveforms")

    scale: Scale
    ball: Ball  # made when the first channel is taken on
    waveforms: Matrix  # the ball's points again, one a row, so that one channel's are quick to read
    channels: Indices  # those that have a cycle
    period: Vector
    length: Indices  # of a waveform, in rows; 0 for a channel with no cycle
    size: Vector  # the usual norm of a waveform
    zoom: Vector  # sets the kernel's width for the channel
    low: Vector  # the channel's usual range
    high: Vector
    tag: Vector
    n_learned: Vector
    reached: Vector  # the row of its last turn to be learned
    n_tags: int
    stride: int
    cursor: int  # the row at which the next waveform to learn ends
    turn: int
    seam: int  # the last row that did not follow on from the one before

    def __init__(self) -> None:
        super().__init__()
        self.scale = Scale(VIEWS["shape"], is_centered=True, is_two_sided=False)
        self.scale.youth = SHAPE_YOUTH  # the first distances are from a ball of few points

    def follow(self, kept: np.ndarray, n_features: int) -> None:
        super().follow(kept, n_features)
        self.list_channels()

    def list_channels(self) -> None:
        """They take turns in the order in which they came, whatever the order of the features."""
        channels = np.flatnonzero(self.length[: self.n_features])
        self.channels = channels[np.argsort(self.tag[channels])]

    def take_on(
        self, history: History, j: int, period: float, values: np.ndarray, first_row: int
    ) -> None:
        """Watch a channel's shape. `values` are its latest, from `first_row` on."""
        length = int(min(max(SHAPE_SPAN * period, SHORTEST), LONGEST))
        stretches = np.lib.stride_tricks.sliding_window_view(values, length)[:: length // 4]
        stretches = stretches[np.isfinite(stretches).all(axis=1)]
        ranges = np.ptp(stretches, axis=1)
        if not ranges.any():
            return
        if self.n_tags == 0:
            self.hold(np.empty((TERMS + 1, 0)))
        unit = _quantile(ranges[ranges > 0], 0.75)
        spreads = np.clip((stretches - stretches[:, :1]) / unit, -1e9, 1e9).std(axis=1)
        self.size[j] = unit * _quantile(spreads[ranges > 0], 0.75) * math.sqrt(BLOCKS)
        low = _quantile(stretches, 0.002)
        high = _quantile(stretches, 0.998)
        self.low[j] = low - (high - low) * RANGE_MARGIN
        self.high[j] = high + (high - low) * RANGE_MARGIN
        self.n_tags += 1
        self.period[j] = period
        self.length[j] = length
        self.tag[j] = TAG_DISTANCE * self.n_tags
        self.n_learned[j] = self.reached[j] = 0
        self.scale.direct.restart(self.scale, j)
        self.list_channels()
        self.stride = max(int(self.length[self.channels].min()) // STRIDES, LEAST_STRIDE)
        self.cursor = first_row
        self.zoom[j] = 1.0
        ends = first_row + length + (np.arange(SAMPLE) * GOLDEN % 1 * (len(values) - length))
        sample = np.zeros((SAMPLE, TERMS))
        self.direct.sample(self, history, j, ends.astype(np.int64), sample)
        self.zoom[j] = math.sqrt(SHAPE_GAMMA) / _neighbour_distance(sample)

    def hold(self, points: np.ndarray, dual: np.ndarray | None = None) -> None:
        self.waveforms = zeros(WINDOW + 1, TERMS)
        self.waveforms[: points.shape[1]] = points[:TERMS].T
        self.make_ball(points, dual)

    def make_ball(self, points: np.ndarray, dual: np.ndarray | None = None) -> None:
        kernel = Kernel("rbf", 1.0, 1, 0.0)
        window = Window(WINDOW, math.inf, True)
        ball = Ball(window, kernel, scales=False, tunes_gamma=False, nu=SHAPE_NU, cost=0.0)
        count = points.shape[1]
        nothing = np.zeros(count)
        ball.fill(points, np.ones(points.shape, bool), np.ones(count), nothing, nothing)
        if count:
            ball.qp.weights[:count] = dual
            ball.direct.forget(ball, NONE)
        self.ball = ball

    def export(self) -> dict[str, Any]:
        state = super().export()
        if self.n_tags:
            slots = self.ball.window.slots()
            state["waveforms"] = self.ball.window.points[: TERMS + 1, slots]
            state["dual"] = self.ball.qp.weights[slots]
        return state

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        if self.n_tags:
            self.hold(state["waveforms"], state["dual"])

    @entry
    def read_waveform(self, history: History, j: int, row: int, newest: float) -> bool:
        """Make the ball's row of the values up to `row`. Return whether enough were measured."""
        waveform = self.ball.window.row
        length = self.length[j]
        values = history.values[j]
        slot = history.slot(row - length + 1)
        position = n_held = 0
        mean = held = 0.0
        last = step = math.nan
        for term in range(BLOCKS, TERMS):
            waveform[term] = 0.0
        for block in range(BLOCKS):
            total = count = bends = 0.0
            while position < (block + 1) * length // BLOCKS:
                position += 1
                value = values[slot] if position < length else newest
                slot = slot + 1 if slot + 1 < len(values) else 0
                if value == value:
                    total += value
                    count += 1
                    bends += abs(value - last - step) if step == step else 0.0
                    step = value - last
                    last = value
            held = total / count if count > 0 else held
            n_held += count == 0
            if n_held > BLOCKS // 4 or n_held > block:
                return False
            waveform[block] = held
            quarter = block * QUARTERS // BLOCKS
            waveform[BLOCKS + quarter] += SHAPE_ROUGHNESS * QUARTERS / length * bends
            mean += held / BLOCKS
        norm = 0.0
        for term in range(TERMS):
            value = waveform[term] - mean if term < BLOCKS else waveform[term]
            waveform[term] = clip(value / self.size[j], -1e3, 1e3)
            norm += waveform[term] ** 2
        # Part of the way to unit norm: a loud cycle is then not odd for its loudness alone.
        shrink = self.zoom[j] * math.sqrt((1 + SHAPE_NORM) / (norm + SHAPE_NORM))
        for term in range(TERMS):
            waveform[term] *= shrink
        waveform[TERMS] = self.tag[j]
        return True

    @entry
    def sample(self, history: History, j: int, ends: Indices, waveforms: Matrix) -> None:
        for i in range(len(ends)):
            if self.read_waveform(history, j, ends[i], history.values[j, history.slot(ends[i])]):
                for term in range(TERMS):
                    waveforms[i, term] = self.ball.window.row[term]

    @jit
    def distance(self) -> float:
        """Return how far the waveform lies from the nearest support vector, in kernel widths.

        That is the largest term of the ball's kernel sum. The whole sum is also small at a phase
        that passes quickly, such as an edge, however well it is matched.
        """
        window = self.ball.window
        weights = self.ball.qp.weights
        waveform = window.row
        least = TAG_DISTANCE**2  # Every other channel's waveforms lie at least this far.
        for slots in packs(window.extent):
            is_own = window.points[TERMS, slots] == waveform[TERMS]
            for slot in slots[is_own & (weights[slots] > 0)]:
                squares = across(0.0)
                for terms in packs(TERMS):
                    gap = self.waveforms[slot, terms] - waveform[terms]
                    squares += gap * gap
                least = min(least, lane_sum(squares))
        return math.sqrt(max(least, 1e-9))

    @jit
    def observe(self, history: History, values: Vector, row: int) -> None:
        """Score one channel's waveform, if it is its turn. The others keep their last signal."""
        if len(self.channels) == 0:
            return
        pace = self.stride // 3
        turn = row // pace % len(self.channels) if row % pace == 0 else -1
        for k in range(len(self.channels)):
            j = self.channels[k]
            signal = self.scale.last[j] if self.scale.last[j] > 0 else math.nan
            is_known = self.n_learned[j] * self.stride * len(self.channels) > 2 * self.period[j]
            is_whole = row - self.length[j] >= max(history.oldest(row), self.seam)
            if not (is_known and is_whole) or values[j] != values[j]:
                signal = math.nan
            elif k == turn:
                signal = math.nan
                if self.ball.is_ready() and self.read_waveform(history, j, row, values[j]):
                    signal = self.distance()
            # Each phase has its own usual distance, so none is rated until all have been seen.
            self.scale.floor[j] = LEAST_SPREAD if self.scale.count[j] > 2 * self.period[j] else 1e9
            self.scale.signal[j] = signal
        self.scale.rate()

    @jit
    def go_back(self, row: int) -> None:
        """Have every channel's waveforms learned again from `row` on."""
        self.cursor = min(self.cursor, row)
        for j in self.channels:
            self.reached[j] = min(self.reached[j], row)

    @entry
    def learn(self, history: History, n_released: int, n_rows: int) -> None:
        """Learn waveforms that were normal throughout, and that no longer overlap the present."""
        for _ in range(CATCH_UP if len(self.channels) else 0):
            j = self.channels[self.turn % len(self.channels)]
            length = self.length[j]
            self.cursor = row = max(self.cursor, history.oldest(n_rows) + length)
            if row >= min(n_released, n_rows - length - self.stride):
                return
            self.turn += 1
            self.cursor += int(self.stride * (0.5 + self.turn * GOLDEN % 1) + 0.5)
            if row <= self.reached[j]:  # The cursor has gone back for a new channel.
                continue
            self.reached[j] = row
            is_normal = not row - length < self.seam <= row
            for past in range(row, row - length, -4):
                is_normal &= history.notes[history.slot(past), IS_NORMAL] > 0
            if is_normal and self.read_waveform(
                history, j, row, history.values[j, history.slot(row)]
            ):
                self.ball.learn_row(1.0, 0.0, 0.0)
                self.n_learned[j] += 1
                window = self.ball.window
                for term in range(TERMS):
                    self.waveforms[window.newest, term] = window.row[term]
