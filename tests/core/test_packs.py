"""Loops over packs, against NumPy."""

import math

import numpy as np
import pytest

from onlinesvdd._core.compiler.jit import entry, jit
from onlinesvdd._core.compiler.packs import PACK, across, only, packs
from onlinesvdd._core.compiler.simd import lane_sum, padded, to_float32, where

ODD = [0.0, -0.0, 0.1, -2.5, 1e300, math.inf, -math.inf, math.nan]


@jit
def formula(a, b):
    """It is compiled for numbers and for lanes."""
    mixed = where((a != b) & ~(a > 1) | (b <= 0), min(a, b, 2), max(-a, b))
    return mixed * 0.3 + math.sqrt(abs(a)) / (1 + (a == a)) - math.log(max(b, 1.0))


@entry
def both_ways(a, b, results):
    for i in range(len(a)):
        results[0, i] = formula(a[i], b[i])
    for j in packs(len(a)):
        results[1, j] = formula(a[j], b[j])
        results[2, j] = to_float32(a[j])


@entry
def tally(values, count, counts, flags, visited):
    total = across(0.0)
    n_high = 0
    for j in packs(count):
        value = values[j]
        high = j[value > 0]
        counts[1, high] += 1
        flags[high] |= value < 1
        counts[0, j] = flags[j]
        total += where(high.mask, value, 0.0)
        n_high += len(high)
        for i in high[value > 0.5]:
            visited[i] += value[i]
    counts[1, only(count - 1)] += 10
    return lane_sum(total), n_high


def test_lanes_give_what_numbers_do_to_the_bit():
    a, b = (it.flatten() for it in np.meshgrid(ODD, ODD))
    results = np.zeros((3, len(a)))
    both_ways(a, b, results)
    np.testing.assert_array_equal(results[1], results[0])
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(results[2], a.astype(np.float32))


@pytest.mark.parametrize("count", [1, 3, 4, 5, 38])
def test_a_part_of_a_pack_touches_only_its_members(count):
    rng, size = np.random.default_rng(count), padded(count, PACK)
    values, flags = rng.normal(size=size), rng.random(size) < 0.3
    values[count:] = 0.7  # This would count, were it not padding.
    counts, visited = np.zeros((2, size)), np.zeros(size)
    is_high = (values > 0) & (np.arange(size) < count)
    wanted_flags = flags | (is_high & (values < 1))

    total, n_high = tally(values, count, counts, flags, visited)

    assert (total, n_high) == (pytest.approx(values[is_high].sum()), is_high.sum())
    assert flags.tolist() == counts[0].tolist() == wanted_flags.tolist()
    assert counts[1].tolist() == (is_high + 10 * (np.arange(size) == count - 1)).tolist()
    assert visited.tolist() == np.where(is_high & (values > 0.5), values, 0).tolist()
