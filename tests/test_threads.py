"""Calls on one model take turns, and separate models do not wait for each other."""

import copy
import inspect
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from bench import streams
from onlinesvdd import SVDD, ChangeDetector, Ellipsoid, Fleet, Monitor, dumps, loads, rank_features
from onlinesvdd._core.compiler.turns import in_turn
from onlinesvdd._storable import Storable
from tests import reference
from tests.subjects import all_subjects

ARRAY = streams.make("gaussian", 400, 2)
ROWS = streams.as_dicts(ARRAY)


@pytest.fixture(autouse=True)
def switch_often():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


def together(*jobs):
    with ThreadPoolExecutor(len(jobs)) as pool:
        return [future.result() for future in [pool.submit(job) for job in jobs]]


@pytest.mark.parametrize(
    "subject", {type(s.make()): s for s in all_subjects()[::-1]}.values(), ids=repr
)
def test_threads_that_learn_and_ask_leave_it_optimal(subject):
    model = subject.make(window_size=60)

    def learn():
        for i, x in enumerate(ROWS[:100]):
            subject.probe(model, x)
            subject.learn(model, x | {f"new {i // 40}": 1.0}, i % 4 == 0, 1.0, None)

    together(learn, learn, learn)
    subject.check(model)


@pytest.mark.parametrize("cls", [SVDD, Ellipsoid])
def test_threads_that_only_score_are_all_right(cls):
    model = cls()
    model.learn_many(ARRAY)
    rows = [dict(enumerate(x)) for x in ARRAY.tolist()]
    expected = model.score_many(ARRAY).tolist()

    def one_by_one():
        return [model.score_one(x) for x in rows * 10]

    def in_blocks():
        return [score for _ in range(10) for score in model.score_many(ARRAY)]

    assert together(one_by_one, one_by_one, in_blocks, in_blocks) == [expected * 10] * 4


def test_blocks_are_learned_whole():
    model = SVDD(window_size=1600)
    together(*[lambda: model.learn_many(ARRAY)] * 4, lambda: rank_features(model))
    assert (model.solution().points == np.tile(ARRAY, (4, 1))).all()
    reference.assert_optimal_ball(model)


@pytest.mark.parametrize("cls", [Monitor, ChangeDetector])
def test_no_row_of_four_threads_is_lost(cls):
    model = cls()
    together(*[lambda: [model.update(x) for x in ROWS]] * 4)
    assert model.n_rows == 4 * len(ROWS)


@pytest.mark.parametrize(
    "duplicate",
    [lambda m: loads(dumps(m)), lambda m: pickle.loads(pickle.dumps(m)), copy.copy],
    ids=["dumps", "pickle", "copy"],
)
def test_a_fleet_is_saved_between_blocks(duplicate):
    fleet, keys = Fleet(Monitor(warm_up=150)), np.arange(100) % 2
    fleet.scan(ARRAY[:100], keys)
    finished = threading.Event()

    def update():
        while not finished.is_set():
            fleet.scan(ARRAY[:100], keys)

    def save():
        try:
            return [duplicate(fleet) for _ in range(5)]
        finally:
            finished.set()

    for saved in together(update, update, save)[2]:
        assert saved[0].n_rows == saved[1].n_rows
        assert saved[0].n_rows % 50 == 0
        reference.assert_optimal_ball(saved[0].detector)
        saved.scan(ARRAY[:100], keys)


def test_a_monitors_detector_waits_for_the_monitor():
    monitor = Monitor()
    monitor.update_many(ARRAY)

    def inspect():
        for _ in range(50):
            assert monitor.detector.solution().alpha.sum() == pytest.approx(1, abs=1e-12)

    together(lambda: monitor.update_many(np.tile(ARRAY, (20, 1))), inspect)


def test_a_method_that_takes_turns_keeps_its_parameters():
    def method(self, turn, result=[], *rest, thread, w=1.0, **others):  # noqa: B006
        return turn, result, rest, thread, w, others

    model, wrapped = Storable(), in_turn(method)
    assert inspect.signature(wrapped) == inspect.signature(method)
    assert wrapped(model, 1, 2, 3, thread=4, z=5) == (1, 2, (3,), 4, 1.0, {"z": 5})
    assert wrapped(model, turn=1, thread=4)[1] is method.__defaults__[0]
    with pytest.raises(TypeError, match=r"method\(\) missing .* 'thread'"):
        wrapped(model, 1)


def test_separate_models_do_not_wait_for_each_other():
    both_inside = threading.Barrier(2, timeout=60)

    def learn():
        has_met = []

        def kernel(A, B):
            if not has_met:
                has_met.append(both_inside.wait())
            return A @ B.T

        SVDD(kernel=kernel).learn_one(ROWS[0])
        return has_met[0]

    assert sorted(together(learn, learn)) == [0, 1]
