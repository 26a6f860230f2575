"""Kernel functions, evaluated a row at a time."""

import ctypes
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.simd import LANES, LOG2_E, exp2, load, splat, store
from onlinesvdd._core.compiler.struct import (
    Indices,
    Matrix,
    Struct,
    Vector,
    call_python_once,
    struct,
)

RBF, LAPLACIAN, LINEAR, POLY, CALLABLE = range(5)
KINDS = {"rbf": RBF, "laplacian": LAPLACIAN, "linear": LINEAR, "poly": POLY}

ROWS_PER_PASS = 8  # The CPU fetches ahead along only so many arrays at once.
MAX_FEATURES = 10_000
LARGEST_VALUE = 1e240  # leaves room to multiply by any weight and sum over any window

KernelFunction = Callable[[np.ndarray, np.ndarray], Any]


@jit
def nth(features: Indices | None, k: int) -> int:
    return k if features is None else features[k]


@jit
def rbf_row(
    points: Matrix,
    count: int,
    query: Vector,
    features: Indices | None,
    n_features: int,
    gamma: float,
    out: Vector,
) -> None:
    """Fill `out` for the first `count` points. It sums differences, as expanded norms cancel.

    The sum is over the first `n_features` of `features`, or of all if that is None.
    """
    factor = -LOG2_E * gamma
    # The last pass is a full one, so that its reads overlap the arithmetic of the exponential.
    for left in range(max(n_features - 1, 0) & -ROWS_PER_PASS, -1, -ROWS_PER_PASS):
        stop = n_features - left
        first = max(stop - ROWS_PER_PASS, 0)
        for i in range(0, count, LANES):
            total = load(out, i) if first else splat(0.0)
            for k in range(first, stop):
                j = nth(features, k)
                gap = load(points, (j, i)) - query[j]
                total += gap * gap
            store(out, i, total if left else exp2(total * factor))


@struct
class Kernel(Struct):
    """A kernel and its parameters. Points are the columns of a matrix, one row a feature."""

    kind: int
    gamma: float
    degree: int
    coef0: float
    n_features: int
    # What a callable is being asked for.
    asked_points: int
    asked_stride: int
    asked_query: int
    asked_out: int

    def __init__(
        self, kernel: str | KernelFunction, gamma: float, degree: int, coef0: float
    ) -> None:
        super().__init__()
        self.kind = CALLABLE if callable(kernel) else KINDS[kernel]
        self.function: Any = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0

    @jit
    def is_radial(self) -> bool:
        """Whether k(x, y) is exp(-gamma * distance), so that k(x, x) is 1."""
        return self.kind <= LAPLACIAN

    @jit
    def input_limit(self) -> float:
        """Return the largest coordinate that cannot overflow the kernel, however many there are."""
        if self.kind == LINEAR:
            return math.sqrt(LARGEST_VALUE / MAX_FEATURES)
        if self.kind == POLY:
            largest_dot = LARGEST_VALUE ** (1 / self.degree) / self.gamma
            return math.sqrt(min(largest_dot, LARGEST_VALUE) / MAX_FEATURES)
        return 1e307

    @entry
    def row(self, points: Matrix, count: int, query: Vector, out: Vector) -> None:
        """Fill `out` with k(query, point) for the first `count` points."""
        kind = self.kind
        if kind == CALLABLE:
            self.ask_callable(points.ctypes.data, points.shape[1], count, query, out)
            return
        if kind == RBF:
            rbf_row(points, count, query, None, self.n_features, self.gamma, out)
            return
        for i in range(0, count, LANES):
            total = splat(0.0)
            for j in range(self.n_features):
                values = load(points, (j, i))
                total += abs(values - query[j]) if kind == LAPLACIAN else values * query[j]
            if kind == LAPLACIAN:
                total = exp2(total * (-LOG2_E * self.gamma))
            elif kind == POLY:
                base = total = total * self.gamma + self.coef0
                for _ in range(1, self.degree):
                    total *= base
            store(out, i, total)

    @jit
    def own_value(self, query: Vector, scratch: Vector) -> float:
        """Return k(query, query)."""
        if self.kind <= LAPLACIAN:
            return 1.0
        if self.kind == CALLABLE:
            self.ask_callable(query.ctypes.data, 1, 1, query, scratch)
            if scratch[0] < 0:
                raise ValueError("the kernel is not positive semidefinite: k(x, x) is negative")
            return scratch[0]
        total = 0.0
        for j in range(self.n_features):
            total += query[j] * query[j]
        return total if self.kind == LINEAR else (self.gamma * total + self.coef0) ** self.degree

    @jit
    def ask_callable(
        self, points: int, stride: int, count: int, query: Vector, out: Vector
    ) -> None:
        self.asked_points = points
        self.asked_stride = stride
        self.asked_query = query.ctypes.data
        self.asked_out = out.ctypes.data
        call_python_once(self, "run_callable", count)

    def run_callable(self, count: int) -> None:
        d = self.n_features
        if count == 0 or d == 0:
            _view(self.asked_out, count)[:] = 0.0
            return
        points = _view(self.asked_points, d * self.asked_stride).reshape(d, -1)[:, :count]
        query = _view(self.asked_query, d)
        gram = np.asarray(self.function(points.T.copy(), query[None].copy()))
        if gram.shape != (count, 1):
            raise ValueError(
                f"the kernel returned shape {gram.shape} for {count} and 1 rows, not {(count, 1)}"
            )
        if gram.dtype.kind not in "biuf":
            raise ValueError(f"the kernel returned {gram.dtype} values, not real numbers")
        if not (np.abs(gram, dtype=float) <= LARGEST_VALUE).all():
            raise ValueError(f"the kernel returned NaN, an infinity or more than {LARGEST_VALUE:g}")
        _view(self.asked_out, count)[:] = gram[:, 0]


_Memory: Any = ctypes.c_double * 2**40  # one type for every length: ctypes is slow to make them


def _view(address: int, size: int) -> np.ndarray:
    return np.frombuffer(_Memory.from_address(address), count=size)
