"""Spells without news (no value, the same value, no row), each against its own usual length."""

import math

import numpy as np

from onlinesvdd._core.channels.clock import Clock
from onlinesvdd._core.channels.gauges import Gauges
from onlinesvdd._core.channels.part import Part
from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.packs import Pack, across, only, packs
from onlinesvdd._core.compiler.simd import Lanes, Mask, where
from onlinesvdd._core.compiler.struct import Flags, Vector, struct

LEAST_SPELLS = 20  # before any is called long
TIMES_USUAL = 4.0
USUAL_FADE = 1 - 1 / 3000  # for each spell
LEAST_ROWS = 12.0
LEAST_SILENT_ROWS = 10.0  # in usual intervals
LEAST_SILENT_SECONDS = 10.0
EDGE = 0.02  # of its range, within which a channel may rest at zero or at saturation
FINE_STEPS = 50.0  # a channel whose range holds fewer steps may rest on one of them for long
MOST_USUAL_REPEATS = 60.0  # a channel that rests longer is a setting, and cannot be stuck


@struct
class Spells(Part):
    """Python decides whether a long spell is an outage or a habit, and answers in `allowed`."""

    BY_FEATURE = dict.fromkeys(("length", "usual", "count", "allowed", "is_long", "ended"), 0)

    length: Vector
    usual: Vector  # the longest ordinary spell, fading
    count: Vector
    allowed: Vector  # the length at which Python is next asked
    is_long: Flags
    ended: Vector  # the length of a long spell that has just ended

    @jit
    def limit(self, j: Pack, least: float) -> Lanes:
        limit = max(TIMES_USUAL * self.usual[j], least)
        return where(self.count[j] >= LEAST_SPELLS, limit, math.inf)

    @jit
    def extend(self, j: Pack, amount: float, limit: Lanes) -> bool:
        """Lengthen the spells, and return whether Python must look at any."""
        self.length[j] = length = self.length[j] + amount
        self.is_long[j] = is_long = self.is_long[j] | (length > limit)
        return len(j[is_long & (length > self.allowed[j])]) > 0

    @jit
    def finish(self, j: Pack, is_typical: Mask) -> bool:
        """End the spells, and return whether any was long."""
        long = j[self.is_long[j]]
        ordinary = j[~long.mask & is_typical]
        self.usual[ordinary] = max(self.usual[j] * USUAL_FADE, self.length[j], 1e-9)
        self.count[ordinary] += 1
        for i in long:
            self.ended[i] = self.length[i]
            self.allowed[i] = 0.0
            self.is_long[i] = False
        self.length[j] = 0.0
        return len(long) > 0


@struct
class Liveness(Part):
    """The spells of each channel, and of the feed as a whole."""

    JOINT = ("frozen", "silent")

    missing: Spells
    stuck: Spells
    frozen: Spells  # every channel at once
    silent: Spells  # in seconds
    silent_limit: float
    is_silent: bool  # by the clock, so the next row is news

    def __init__(self) -> None:
        super().__init__()
        for name in ("missing", "stuck", "frozen", "silent"):
            setattr(self, name, Spells())
        self.silent_limit = math.inf
        for spells in (self.frozen, self.silent):
            spells.follow(np.empty(0, np.int64), 1)

    @jit
    def stuck_limit(self, gauges: Gauges, j: Pack) -> Lanes:
        """Return how long a channel may repeat its last reading."""
        span = gauges.highest[j] - gauges.lowest[j]
        is_setting = self.stuck.usual[j] > MOST_USUAL_REPEATS
        may_rest = ~self.is_inside(gauges, j) | is_setting | gauges.is_counter[j]
        is_fine = (span > FINE_STEPS * gauges.step[j]) & (self.stuck.usual[j] < 2)
        return where(may_rest, math.inf, self.stuck.limit(j, LEAST_ROWS) * where(is_fine, 1, 3))

    @jit
    def is_stuck(self, gauges: Gauges, j: Pack, reading: Lanes) -> Mask:
        """Whether a reading is a repeat that is on its way to being an outage."""
        is_repeat = (reading == gauges.reading[j]) & (self.stuck.length[j] > 2)
        return is_repeat & (3 * self.stuck.length[j] > self.stuck_limit(gauges, j))

    @entry
    def observe(self, gauges: Gauges, clock: Clock, row: Vector) -> bool:
        """Take in a row before the gauges do. Return whether Python must look."""
        has_news = self.is_silent
        self.is_silent = False
        n_moved = n_resting = 0
        for j in packs(self.n_features):
            measured = j[row[j] == row[j]]
            absent = j[~measured.mask & (gauges.n_readings[j] > 0)]
            has_news |= self.missing.extend(absent, 1.0, self.missing.limit(absent, LEAST_ROWS))
            has_news |= self.missing.finish(measured, measured.mask)
            resting = j[row[j] == gauges.reading[j]]
            moved = measured[~resting.mask]
            limit = self.stuck_limit(gauges, j)
            has_news |= self.stuck.extend(resting, 1.0, limit)
            has_news |= self.stuck.finish(moved, self.is_inside(gauges, j))
            n_resting += len(resting[limit < math.inf])
            n_moved += len(moved)
        feed = only(0)
        if n_moved > 0:
            has_news |= self.frozen.finish(feed, feed.mask)
        elif n_resting > 0 and self.n_features > 1:
            has_news |= self.frozen.extend(feed, 1.0, self.frozen.limit(feed, LEAST_ROWS))
        if clock.gap > 0:
            self.silent.extend(feed, clock.gap, across(self.silent_limit))
            has_news |= self.silent.finish(feed, feed.mask)
            least = max(LEAST_SILENT_ROWS * clock.interval, LEAST_SILENT_SECONDS)
            self.silent_limit = self.silent.limit(feed, least)[0]
        return has_news

    @jit
    def is_inside(self, gauges: Gauges, j: Pack) -> Mask:
        """Whether the last reading lay clear of the ends of the channel's range."""
        margin = min(gauges.reading[j] - gauges.lowest[j], gauges.highest[j] - gauges.reading[j])
        return margin > EDGE * (gauges.highest[j] - gauges.lowest[j])
