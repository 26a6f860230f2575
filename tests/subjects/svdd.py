from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from onlinesvdd import SVDD
from tests import reference
from tests.subjects import Subject


def cauchy_kernel(A, B):
    with np.errstate(over="ignore"):
        return 1 / (1 + cdist(A, B, "sqeuclidean"))


SUBJECTS = [
    Subject(f"svdd-{name}", partial(SVDD, **parameters), reference.assert_optimal_ball)
    for name, parameters in {
        "default": {},
        "hard": {"nu": 0},
        "mean": {"nu": 1},
        "cost": {"C": 0.1},
        "flat": {"gamma": 1e-8, "nu": 0.5},
        "sharp": {"gamma": 1e8},
        "laplacian": {"kernel": "laplacian"},
        "linear": {"kernel": "linear", "nu": 0.25},
        "linear-hard": {"kernel": "linear", "nu": 0},
        "poly": {"kernel": "poly", "nu": 0.1},
        "callable": {"kernel": cauchy_kernel},
    }.items()
]
