"""The members that every anomaly detector has."""

import copy
import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from river import base

from onlinesvdd._core.compiler.interrupts import Pace
from onlinesvdd._core.sliding.window import InfiniteValue
from onlinesvdd._stream.features import Row
from onlinesvdd.models.solution import Solution
from onlinesvdd.models.windowed import NOTHING, Time, WindowedModel

_UNIT_WEIGHT = 1.0  # It is known by its identity, which is quicker than by its type and value.


class Detector(WindowedModel, base.AnomalyDetector):
    """A boundary around a sliding window, optimal after every update."""

    def learn_one(self, x: Row, *, w: float = _UNIT_WEIGHT, t: Time | None = None) -> None:
        """Add a point, expire what is due, and restore optimality.

        `w` is the point's weight. `t`, in seconds or as a `datetime`, is needed with `max_age`.
        Bad input raises an error that names the cause, and leaves the model as it was.
        """
        if t is None and w is _UNIT_WEIGHT and self._is_plain:
            try:
                if self._call.learn_dict(self._core, self._features.layout, x):
                    return
            except InfiniteValue:
                raise self._name_infinity(x) from None
        self._learn(x, w, t, 0.0)

    def score_one(self, x: Row, *, t: Time | None = None) -> float:
        """Return how far out `x` lies: 1 on the boundary, less inside, more outside.

        The score is 0.0 until the model is `ready`, for a row with no known feature, and if the
        whole window would have expired by `t`. Scoring learns nothing.
        """
        try:
            if t is None:
                score = self._call.score_dict(self._core, self._features.layout, x)
                if score >= 0.0:
                    return score
            return self._score(x, t)
        except InfiniteValue:
            raise self._name_infinity(x) from None

    def _score(self, x: Row, t: Time | None) -> float:
        self._features.read(x, self._window.row)
        seconds = self._seconds(t, learning=False)[0]
        if self._expired and self._is_jump(seconds) and self._returns_to(seconds):
            twin = copy.copy(self)  # Scoring changes nothing, so a copy goes back in time.
            twin._prepare_for_jump(seconds)
            return twin._score(x, t)
        return self._call.score(self._core, seconds)

    def decision_one(self, x: Row) -> float:
        """Return the textbook decision value: positive outside, and 0.0 for an empty window."""
        self._read(x)
        return self._call.decision(self._core)

    def explain_one(self, x: Row) -> dict[Hashable, float]:
        """Return each feature's share of the score of `x`, largest first. The shares sum to 1."""
        self._read(x)
        self._call.explain(self._core)
        shares = zip(self._features.keys, self._window.shares.tolist(), strict=False)
        return dict(sorted(shares, key=lambda pair: -pair[1]))

    def learn_many(self, X: Any, *, w: Any = None, t: Any = None) -> None:
        """Learn the rows of a DataFrame or 2-D array in order, as a loop of `learn_one` would."""
        self._learn_table(self._read_table(X, learning=True), w, t)

    def score_many(self, X: Any) -> np.ndarray:
        """Return the score of each row, learning nothing."""
        rows = self._read_table(X, learning=False).rows_for(self._features)
        scores = np.empty(len(rows))
        times = np.full(len(rows), math.nan)
        for span in Pace().spans(0, len(rows)):
            self._call.run(self._core, rows[span], NOTHING, times[span], NOTHING, scores[span])
        return scores

    def score_learn_many(self, X: Any, *, t: Any = None) -> np.ndarray:
        """Score, then learn, each row in order, in one compiled loop. Return the scores."""
        return self._learn_table(self._read_table(X, learning=True), None, t, scoring=True)

    def decision_many(self, X: Any) -> np.ndarray:
        """Return `decision_one` of each row."""
        rows = self._read_table(X, learning=False).rows_for(self._features)
        decisions = np.empty(len(rows))
        for span in Pace().spans(0, len(rows)):
            self._call.decide(self._core, rows[span], decisions[span])
        return decisions

    def solution(self) -> Solution:
        """Return a read-only snapshot of the window and the optimum."""
        raise NotImplementedError
