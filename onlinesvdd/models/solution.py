"""What a model has learned, as plain arrays."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False, kw_only=True)
class Solution:
    """A read-only snapshot, from which anyone can check optimality.

    Attributes
    ----------
    features
        The keys, in the order of the columns below.
    points
        The window, one row a point, oldest first, in the user's units.
    weights
        Each point's `w`.
    alpha
        The dual solution.
    radius2
        The squared radius.
    offset, scale
        The kernel sees `(x - offset) / scale`.
    gamma
        The kernel's gamma, given or tuned.
    kkt_residual
        By how much the KKT conditions are broken, in the units of `radius2`.
    center
        The centre in the user's units, where the kernel is linear.
    """

    features: tuple[Hashable, ...]
    points: np.ndarray
    weights: np.ndarray
    alpha: np.ndarray
    radius2: float
    offset: np.ndarray
    scale: np.ndarray
    gamma: float
    kkt_residual: float
    center: np.ndarray | None = None

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
