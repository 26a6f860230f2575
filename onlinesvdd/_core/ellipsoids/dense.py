"""Dense algebra on many columns at once: four rows by sixteen columns at a time."""

import math

from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.simd import (
    LANES,
    Lanes,
    count_from,
    lane_sum,
    load,
    padded,
    splat,
    store,
    where,
    zeros_for,
)
from onlinesvdd._core.compiler.struct import Matrix, Struct, Vector, grown, struct

GROUP = 4  # This many rows are worked on at once, so that each load serves them all.


def roomy(count: int) -> int:
    """Return a row length with room to grow. Rows a power of two apart would share cache sets."""
    return padded(count + count // 8) | LANES


@jit
def four_products(
    left: Matrix, i: int, right: Matrix, j: int, depth: int
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return rows i to i + 3 of left'right, from column j on, over the first `depth` rows."""
    a = b = c = d = zeros_for(right)
    for k in range(depth):
        lanes = load(right, (k, j))
        a += lanes * left[k, i]
        b += lanes * left[k, i + 1]
        c += lanes * left[k, i + 2]
        d += lanes * left[k, i + 3]
    return a, b, c, d


@jit
def clipped(values: Lanes, limit: float) -> Lanes:
    """Clip to [-limit, limit]. NaN, which only an overflow makes, becomes the limit."""
    return max(-limit, min(limit, values))


@jit
def unit_columns(diagonal: Vector, size: int, first: int, out: Matrix, at: int) -> None:
    """Write sixteen columns of a diagonal matrix, from `first` on, to `out` from `at` on."""
    for j in range(size):
        store(out, (j, at), where(abs(count_from(first) - j) < 0.5, diagonal[j], 0.0))


@jit
def center_columns(
    columns: Matrix, size: int, weights: Vector, first: int, stop: int, mean: Vector, gaps: Matrix
) -> float:
    """Find the weighted mean of a range of columns, and their gaps from it. Return their weight.

    Here and in `scatter`, the weights in the padding after `stop` must be 0.
    """
    total = splat(0.0)
    weighted = first
    for k in range(first, stop, LANES):
        total += load(weights, k)
    while weights[weighted] == 0 and weighted < stop - 1:
        weighted += 1
    mass = lane_sum(total)
    for j in range(size):
        total = splat(0.0)
        reference = columns[j, weighted]  # Equal values then cancel exactly.
        for k in range(first, stop, LANES):
            total += (load(columns, (j, k)) - reference) * load(weights, k)
        mean[j] = middle = reference + lane_sum(total) / mass if mass > 0 else 0.0
        for k in range(first, stop, LANES):
            store(gaps, (j, k), load(columns, (j, k)) - middle)
    return mass


@jit
def scatter(
    columns: Matrix, size: int, weights: Vector, first: int, stop: int, out: Matrix
) -> None:
    """Write the upper triangle of columns @ diag(weights) @ columns', over a range of columns."""
    for j in range(0, size, GROUP):
        for i in range(0, min(j + GROUP, size), 2):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(0.0)
            for k in range(first, stop, LANES):
                weight = load(weights, k)
                a = load(columns, (i, k)) * weight
                b = load(columns, (i + 1, k)) * weight
                other = load(columns, (j, k))
                a0 = a0 + a * other
                b0 = b0 + b * other
                other = load(columns, (j + 1, k))
                a1 = a1 + a * other
                b1 = b1 + b * other
                other = load(columns, (j + 2, k))
                a2 = a2 + a * other
                b2 = b2 + b * other
                other = load(columns, (j + 3, k))
                a3 = a3 + a * other
                b3 = b3 + b * other
            out[i, j] = lane_sum(a0)
            out[i + 1, j] = lane_sum(b0)
            out[i, j + 1] = lane_sum(a1)
            out[i + 1, j + 1] = lane_sum(b1)
            out[i, j + 2] = lane_sum(a2)
            out[i + 1, j + 2] = lane_sum(b2)
            out[i, j + 3] = lane_sum(a3)
            out[i + 1, j + 3] = lane_sum(b3)


@jit
def whiten(upper: Matrix, reciprocal: Vector, size: int, columns: Matrix, j: int) -> Lanes:
    """Multiply one `load` of columns, from j on, by R^-T. Return their squared lengths."""
    total = zeros_for(columns)
    for k in range(size, (size + GROUP - 1) & -GROUP):
        store(columns, (k, j), zeros_for(columns))
    for i in range(0, size, GROUP):
        a, b, c, d = four_products(upper, i, columns, j, i)
        a = (load(columns, (i, j)) - a) * reciprocal[i]
        b = (load(columns, (i + 1, j)) - b - a * upper[i, i + 1]) * reciprocal[i + 1]
        c = load(columns, (i + 2, j)) - c - a * upper[i, i + 2]
        c = (c - b * upper[i + 1, i + 2]) * reciprocal[i + 2]
        d = load(columns, (i + 3, j)) - d - a * upper[i, i + 3] - b * upper[i + 1, i + 3]
        d = (d - c * upper[i + 2, i + 3]) * reciprocal[i + 3]
        store(columns, (i, j), a)
        store(columns, (i + 1, j), b)
        store(columns, (i + 2, j), c)
        store(columns, (i + 3, j), d)
        total = total + a * a + b * b + c * c + d * d
    return total


@struct
class Cholesky(Struct):
    """A = R'R, made afresh each time. Write A's upper triangle to `upper`, then `factorise`."""

    size: int
    upper: Matrix
    reciprocal: Vector  # of R's diagonal

    def reserve(self, size: int) -> None:
        if size > len(self.upper):
            self.upper = grown(self.upper, padded(size), padded(size) | LANES)
            self.reciprocal = grown(self.reciprocal, padded(size))

    @jit
    def factorise(self, size: int) -> float:
        """Replace A with R. Return ln det A, or -inf if A is not positive definite."""
        upper = self.upper
        reciprocal = self.reciprocal
        log_det = 0.0
        self.size = size
        for i in range(0, size, GROUP):
            first = i & -LANES
            last = min(i + GROUP, size)
            product = 1.0
            for j in range(first, size, LANES):
                known = four_products(upper, i, upper, j, i)
                for k in range(GROUP):
                    rest = load(upper, (i + k, j)) - known[k]
                    wanted = (count_from(j) >= i + k) & (count_from(j) < size)
                    store(upper, (i + k, j), where(wanted, rest, 0.0))
            for k in range(i, last):
                pivot = upper[k, k]
                if not pivot > 0:
                    return -math.inf
                product *= pivot
                reciprocal[k] = inverse = 1 / math.sqrt(pivot)
                for j in range(first, size, LANES):
                    row = load(upper, (k, j)) * inverse
                    store(upper, (k, j), row)
                    for m in range(k + 1, last):
                        store(upper, (m, j), load(upper, (m, j)) - row * upper[k, m])
            log_det += math.log(product)
        self.pad()
        return log_det

    @jit
    def pad(self) -> None:
        for k in range(self.size, (self.size + GROUP - 1) & -GROUP):
            self.reciprocal[k] = 0.0

    @jit
    def start_diagonal(self, diagonal: Vector, size: int) -> None:
        """Make R this positive diagonal."""
        self.size = size
        for k in range((size + GROUP - 1) & -GROUP):
            for j in range(0, size, LANES):
                store(self.upper, (k, j), splat(0.0))
            if k < size:
                self.upper[k, k] = diagonal[k]
                self.reciprocal[k] = 1 / diagonal[k]
        self.pad()

    @jit
    def rotate_in(self, row: Vector) -> None:
        """Add row row' to A, without squaring its condition number. This overwrites `row`."""
        upper = self.upper
        size = self.size
        for k in range(size):
            if row[k] == 0:
                continue
            self.reciprocal[k] = inverse = 1 / math.sqrt(upper[k, k] ** 2 + row[k] ** 2)
            cos = upper[k, k] * inverse
            sin = row[k] * inverse
            for j in range(k & -LANES, size, LANES):
                old = load(upper, (k, j))
                new = load(row, j)
                store(upper, (k, j), old * cos + new * sin)
                store(row, j, where(count_from(j) > k, new * cos - old * sin, 0.0))

    @jit
    def whiten(self, columns: Matrix, j: int) -> Lanes:
        """Multiply the sixteen columns from j on by R^-T. Return their squared lengths."""
        return whiten(self.upper, self.reciprocal, self.size, columns, j)
