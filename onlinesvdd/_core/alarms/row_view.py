"""The row view: the monitor's detector, on what the baseline leaves unexplained."""

import math

import numpy as np

from onlinesvdd._core.alarms.scale import Scale
from onlinesvdd._core.channels.baseline import Baseline
from onlinesvdd._core.channels.part import Part
from onlinesvdd._core.channels.robust import clip
from onlinesvdd._core.channels.tuning import ROW_FLOOR, VIEWS
from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.packs import packs
from onlinesvdd._core.compiler.simd import where
from onlinesvdd._core.compiler.struct import Flags, Vector, struct
from onlinesvdd._core.sliding.model import Model
from onlinesvdd._core.sliding.window import Window

USUAL_SPREADS = 1.5  # a wandering channel is given the benefit of the doubt beyond this
SLIGHT_DOUBT = 0.3  # is ignored, since moving a row at all can push it between two modes
# A level with less than this share, over the levels' number squared, is outliers to the detector.
LEAST_SHARE = 1.4


@struct
class RowView(Part):
    """It sees what no channel shows alone: a row between operating modes, or off a curve."""

    BY_FEATURE = {"tempered": 0}
    TRANSIENT = ("tempered", "detector_score")
    JOINT = ("scale",)

    scale: Scale
    tempered: Vector  # the residual, with what a wandering channel may do taken off
    detector_score: float  # 0 if it means nothing

    def __init__(self) -> None:
        super().__init__()
        self.scale = Scale(VIEWS["row"], is_centered=True, is_two_sided=False)
        self.scale.follow(np.empty(0, np.int64), 1)

    @jit
    def observe(self, model: Model, baseline: Baseline, doubt: Vector, is_young: Flags) -> None:
        knows_levels = self.write_row(model.window, baseline, doubt, is_young)
        self.detector_score = score = model.score(math.nan) if knows_levels else 0.0
        self.scale.signal[0] = math.log(1 + score) if score > 0 else math.nan
        self.scale.floor[0] = ROW_FLOOR
        self.scale.rate()

    @entry
    def write_row(self, window: Window, baseline: Baseline, doubt: Vector, is_young: Flags) -> bool:
        """Give the detector its row. Return whether it has seen enough of each channel's level."""
        levels = baseline.levels
        knows_levels = True
        for j in packs(self.n_features):
            residual = where(is_young[j], math.nan, baseline.residual[j])
            spread = baseline.spread[j]
            usual = clip(residual, -USUAL_SPREADS * spread, USUAL_SPREADS * spread)
            self.tempered[j] = usual + (residual - usual) / max(doubt[j] - SLIGHT_DOUBT, 1.0)
            has_level = residual == residual
            counts = (baseline.adjusted[j] == baseline.adjusted[j]) & ~is_young[j]
            knows_levels &= len(j[counts & ~has_level]) == 0
            for i in j[has_level & (levels.n_used[j] > 1)]:
                share = levels.shares[int(baseline.level[i]), i]
                knows_levels &= share * levels.n_used[i] ** 2 > LEAST_SHARE
        for j in range(self.n_features):
            window.row[j] = window.held[j] if is_young[j] else self.shown_value(window, baseline, j)
        return knows_levels

    @jit
    def shown_value(self, window: Window, baseline: Baseline, j: int) -> float:
        """The detector scales by the spread in its window, which a quiet spell or a coarse step
        can make far finer than the channel's own.
        """
        tempered = self.tempered[j]
        if tempered != tempered:
            return baseline.adjusted[j]
        if window.is_flat[j]:
            return window.mean[j]
        value = baseline.adjusted[j] + (tempered - baseline.residual[j])
        if 0 < window.spread[j] < baseline.spread[j] / 2:
            value -= tempered * (1 - 2 * window.spread[j] / baseline.spread[j])
        return value
