"""One score from several views of a row, each in units of its own normal variation.

row: the detector's score. memory: how strange recent rows were. level, activity: each channel's
running mean and mean step. relations, misfit: what the channels leave unexplained in one another,
lately and in this row alone.
"""

import math
from typing import Any

import numpy as np

from onlinesvdd._core.alarms.channels import Channels
from onlinesvdd._core.alarms.profile import Profile, clip
from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.struct import Matrix, Vector, struct, zeros
from onlinesvdd._core.sliding.by_feature import Fields, followed
from onlinesvdd._core.sliding.model import Model

VIEWS = ("row", "memory", "level", "activity", "relations", "misfit")
ROW, MEMORY, LEVEL, ACTIVITY, RELATIONS, MISFIT = range(N_VIEWS := len(VIEWS))
WEIGHTS = (1.0, 0.7, 1.5, 1.0, 1.0, 0.8)
LEAST_SPREAD = (0.15, 0.3, 0.5, 0.35, 0.02, 0.1)
MOST_LEVEL_SPREAD = 0.7  # that of independent Gaussian channels; more comes from past upsets
HEAD_START = 1.0  # of the row over the views in time, which are many and could outvote it
LATE_START = 1.5  # and more of it where rows are independent
KNEE = 3.0  # a row's surprise grows slowly past this, or spikes would set the threshold alone

MEMORY_ROWS, MEMORY_BOUND, MEMORY_CEILING = 100, 10.0, 3.0
RELATION_ROWS, RELATION_BOUND = 5, 1.0
# A kernel narrowed to see gaps scores all normal rows near 1, and a gap not far above.
# That is trusted only after enough rows to have met every mode.
GAP_SPREAD, GAP_ROWS = 0.04, 600
MISFIT_CEILING = 6.0
MODE_ACTIVITY = 0.5  # a change of mode moves every channel at once, and is no fault
QUIET_BOUND = 3.0  # a stuck sensor must not hold an incident open
SMOOTH_ENOUGH = 0.2  # with less, rows count as independent, and memory says little

LEAST_ROWS, NORM_ROWS, NORM_BOUND = 20, 2000, 3.0
DEVIATIONS_PER_SPREAD = math.sqrt(math.pi / 2)


@jit
def positive_part(value: float) -> float:
    """A smooth max(value, 0), which keeps the order of ordinary rows."""
    return value if value > 30 else math.log(1 + math.exp(value))


@struct
class Evidence(Fields):
    """`weigh` changes only scratch fields. `keep` then makes the row part of the past."""

    STORED = ("centers", "spreads", "n_normal", "smoothed")

    profile: Profile
    past: Channels
    present: Channels
    weights: Vector

    centers: Vector  # of each view in normal rows
    spreads: Vector
    n_normal: int
    smoothed: Vector  # for the views that are running means

    detector_score: float
    sees_gaps: bool
    views: Vector
    next_smoothed: Vector
    parts: Vector  # the score is their length
    blame: Matrix  # by feature and view
    totals: Vector  # of `blame`, by view

    def __init__(self) -> None:
        super().__init__()
        self.profile, self.past, self.present = Profile(), Channels(), Channels()
        self.weights, self.blame = np.array(WEIGHTS), zeros(0, N_VIEWS)
        for name in ("centers", "spreads", "smoothed", "views", "next_smoothed", "parts", "totals"):
            setattr(self, name, np.zeros(N_VIEWS))

    def follow_features(self, kept: np.ndarray, n_features: int, absent: float) -> None:
        self.profile.follow_features(kept, n_features, absent)
        self.past.follow(kept, n_features)
        self.present.follow(kept, n_features)
        self.blame = followed(self.blame, kept, n_features, 0.0)

    def export(self) -> dict[str, Any]:
        return super().export() | {"profile": self.profile.export(), "channels": self.past.export()}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.profile.restore(state["profile"])
        self.past.restore(state["channels"])

    @jit
    def weigh(self, model: Model, row: Vector) -> float:
        """Return the score of `row`, or 0 while there is too little to compare it with."""
        judged, views = model.window.row, self.views
        for j in range(self.profile.n_features):
            judged[j] = self.present.advance(self.past, self.profile, j, row[j])
        self.detector_score = model.score(math.nan)
        self.sees_gaps = (
            model.window.narrowing * model.window.focus > 1 and self.n_normal > GAP_ROWS
        )
        # A logarithm below 1 would make much of rows near the centre.
        views[ROW] = (
            math.log(self.detector_score) if self.detector_score > 1 else self.detector_score - 1
        )
        surprise = self.surprise(ROW) if self.detector_score > 0 else 0.0
        recalled = self.smooth(MEMORY, clip(surprise, 0.0, MEMORY_BOUND) ** 2, MEMORY_ROWS)
        views[MEMORY] = math.log(recalled + 0.1)
        n_live, smoothness = self.view_channels()
        self.view_relations(n_live)
        if self.n_normal <= LEAST_ROWS:
            return 0.0
        return self.combine(surprise, min(smoothness / SMOOTH_ENOUGH, 1.0))

    @jit
    def smooth(self, view: int, value: float, n_rows: int) -> float:
        before = self.smoothed[view] if abs(self.smoothed[view]) > 1e-30 else 0.0
        self.next_smoothed[view] = before + (value - before) / n_rows
        return self.next_smoothed[view]

    @jit
    def view_channels(self) -> tuple[float, float]:
        """Set the level and activity views. Return the live channels' number and smoothness."""
        profile, present, blame = self.profile, self.present, self.blame
        levels = activities = n_live = smoothness = 0.0
        for j in range(profile.n_features):
            level = activity = 0.0
            if profile.spread[j] > 0:
                level, baseline = present.level[j], profile.baseline[j]
                level -= clip(level, min(baseline, 0.0), max(baseline, 0.0))  # slow drift is normal
                level = (level / profile.level_spread[j]) ** 2
                activity = max(present.activity[j] / profile.activity_spread[j], -QUIET_BOUND) ** 2
                n_live += present.freshness[j]
                smoothness += present.freshness[j] * profile.smoothness[j]
            blame[j, LEVEL], blame[j, ACTIVITY] = level, activity
            levels, activities = levels + level, activities + activity
        self.totals[LEVEL], self.totals[ACTIVITY] = levels, activities
        # Less what the number of channels alone accounts for, since channels come and go.
        self.views[LEVEL] = math.sqrt(levels) - math.sqrt(n_live)
        self.views[ACTIVITY] = math.sqrt(activities) - math.sqrt(n_live)
        return max(n_live, 1.0), smoothness / max(n_live, 1.0)

    @jit
    def view_relations(self, n_live: float) -> None:
        relations, size = self.profile.relations, self.profile.n_related
        deviation, blame, total = self.present.deviation, self.blame, 0.0
        for j in range(self.profile.n_features):
            residual = deviation[j]
            if j < size:
                residual = 0.0
                for k in range(size):
                    residual += relations[j, k] * deviation[k]
            blame[j, RELATIONS] = residual * residual * self.present.freshness[j]
            total += blame[j, RELATIONS]
        self.totals[RELATIONS] = total
        self.views[MISFIT] = value = math.log(total / n_live + 0.5)
        if self.n_normal > LEAST_ROWS:
            value = min(value, self.centers[RELATIONS] + RELATION_BOUND)
        self.views[RELATIONS] = self.smooth(RELATIONS, value, RELATION_ROWS)

    @jit
    def surprise(self, view: int) -> float:
        if self.n_normal <= LEAST_ROWS:
            return 0.0
        center, spread = self.centers[view], max(self.spreads[view], LEAST_SPREAD[view])
        if view == ROW and self.sees_gaps:
            center, spread = min(center, 0.0), GAP_SPREAD
        if view == LEVEL:
            spread = min(spread, MOST_LEVEL_SPREAD)
        return (self.views[view] - center) / spread

    @jit
    def combine(self, surprise: float, dependence: float) -> float:
        parts, total = self.parts, 0.0
        parts[ROW] = KNEE * math.asinh(positive_part(surprise) / KNEE)
        recalled = positive_part(self.surprise(MEMORY)) / MEMORY_CEILING
        parts[MEMORY] = dependence * MEMORY_CEILING * math.tanh(recalled)
        parts[MISFIT] = (1 - dependence) * min(positive_part(self.surprise(MISFIT)), MISFIT_CEILING)
        for view in (LEVEL, ACTIVITY, RELATIONS):
            parts[view] = positive_part(
                self.surprise(view) - HEAD_START - LATE_START * (1 - dependence)
            )
        if self.sees_gaps:
            parts[ACTIVITY] *= MODE_ACTIVITY
        for view in range(N_VIEWS):
            parts[view] *= self.weights[view]
            total += parts[view] ** 2
        return math.sqrt(total)

    @jit
    def add_causes(self, model: Model, causes: Vector) -> None:
        """Split the square of the score just weighed among the features, and add it to `causes`."""
        model.explain()
        parts, shares, blame = self.parts, model.window.shares, self.blame
        for j in range(self.profile.n_features):
            causes[j] += parts[ROW] ** 2 * shares[j]
            for view in (LEVEL, ACTIVITY, RELATIONS, MISFIT):
                source = min(view, RELATIONS)
                causes[j] += parts[view] ** 2 * blame[j, source] / max(self.totals[source], 1e-300)

    @jit
    def keep(self) -> None:
        self.past.copy_from(self.present)
        for view in range(N_VIEWS):
            self.smoothed[view] = self.next_smoothed[view]

    @jit
    def learn_views(self, views: Vector) -> None:
        """Take in a normal row's views. Later rows weigh more: the first ones met a poor fit."""
        self.n_normal += 1
        gain = max(2 / (self.n_normal + 1), 1 / NORM_ROWS)
        for view in range(N_VIEWS):
            gap = views[view] - self.centers[view]
            if self.n_normal > LEAST_ROWS + 10:
                bound = NORM_BOUND * max(self.spreads[view], LEAST_SPREAD[view])
                gap = clip(gap, -bound, bound)
            self.centers[view] += gain * gap
            if self.n_normal > 1:
                spread = DEVIATIONS_PER_SPREAD * abs(gap) + 1e-12
                self.spreads[view] += gain * (spread - self.spreads[view])

    @jit
    def refit(self, window_count: int) -> None:
        profile, before = self.profile, self.blame  # as scratch
        for j in range(profile.n_features):
            before[j, 0], before[j, 1] = profile.mean[j], profile.spread[j]
        profile.refit(window_count)
        for j in range(profile.n_features):
            mean, spread = profile.mean[j], profile.spread[j]
            if before[j, 1] > 0:
                self.past.change_units(j, before[j, 1] / spread, (before[j, 0] - mean) / spread)

    @jit
    def start_afresh(self) -> None:
        """Forget the channels' past. The views have no units, so their norms still hold."""
        self.profile.clear()
        past = self.past
        for j in range(past.n_features):
            past.quick[j] = past.level[j] = past.activity[j] = 0.0
        self.smoothed[RELATIONS] = self.centers[RELATIONS]
        self.smoothed[MEMORY] = max(math.exp(self.centers[MEMORY]) - 0.1, 0.0)
