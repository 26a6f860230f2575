from functools import partial

from onlinesvdd import Ellipsoid, KernelEllipsoid
from tests.reference_ellipsoid import assert_optimal_ellipsoid
from tests.subjects import Subject
from tests.subjects.svdd import cauchy_kernel

SUBJECTS = [
    Subject(name, partial(model, **parameters), assert_optimal_ellipsoid)
    for name, (model, parameters) in {
        "ellipsoid-default": (Ellipsoid, {}),
        "ellipsoid-textbook": (Ellipsoid, {"nu": 0, "ridge": 0}),
        "ellipsoid-soft": (Ellipsoid, {"nu": 0.5}),
        "ellipsoid-mean": (Ellipsoid, {"nu": 1}),
        "ellipsoid-cost": (Ellipsoid, {"C": 0.1, "ridge": 10.0}),
        "kernel-ellipsoid-default": (KernelEllipsoid, {}),
        "kernel-ellipsoid-tight": (KernelEllipsoid, {"ridge": 1e-3, "nu": 0}),
        "kernel-ellipsoid-flat": (KernelEllipsoid, {"gamma": 1e-8, "nu": 0.5}),
        "kernel-ellipsoid-linear": (KernelEllipsoid, {"kernel": "linear", "nu": 0.25}),
        "kernel-ellipsoid-poly": (KernelEllipsoid, {"kernel": "poly", "nu": 0.1}),
        "kernel-ellipsoid-callable": (KernelEllipsoid, {"kernel": cauchy_kernel}),
    }.items()
]
