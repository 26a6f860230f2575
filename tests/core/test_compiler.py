"""The compiler layer by itself, on small structs. Run this first when raising Numba's cap."""

import gc
import math
import os
import pickle
import shutil
import subprocess
import sys
import textwrap
import threading
import weakref
from pathlib import Path

import numba
import numpy as np
import pytest

import onlinesvdd
from onlinesvdd._core.compiler import callbacks, interrupts, simd
from onlinesvdd._core.compiler.checkpoint import Checkpoint
from onlinesvdd._core.compiler.dicts import dict_copier, layout_of
from onlinesvdd._core.compiler.jit import entry, entry_nogil, jit
from onlinesvdd._core.compiler.pipeline import Pipeline
from onlinesvdd._core.compiler.struct import (
    Flags,
    Matrix,
    Struct,
    Vector,
    call_python,
    call_python_once,
    grown,
    struct,
    zeros,
)


@struct
class Tape(Struct):
    values: Vector
    count: int
    is_used: bool

    def __init__(self):
        super().__init__()
        self.sizes = []
        self.before_growing = lambda: None

    def grow(self, size):
        self.sizes.append(size)
        self.values = grown(self.values, size)
        self.before_growing()

    def ask(self, _):
        self.before_growing()

    @jit
    def transform(self, value: float) -> float:
        return value

    @entry_nogil
    def write(self, value: float) -> None:
        if self.count == len(self.values):
            call_python(self, "grow", 2 * self.count + 1)
        self.values[self.count] = self.transform(value)
        self.count += 1
        self.is_used = True

    @entry
    def consult(self) -> None:
        call_python_once(self, "ask", 0)
        self.count += 1


@struct
class SquaringTape(Tape):
    @jit
    def transform(self, value: float) -> float:
        return value * value


@struct
class Recorder(Struct):
    tape: Tape
    table: Matrix
    chosen: Flags

    @entry
    def copy_column(self, j: int) -> None:
        for i in range(self.table.shape[0]):
            if self.chosen[i]:
                self.tape.write(self.table[i, j])


def test_fields_are_shared_between_python_and_compiled_code():
    recorder = Recorder()
    recorder.tape = tape = Tape()
    recorder.table = np.arange(12.0).reshape(4, 3)
    recorder.chosen = np.array([True, False, True, True])
    recorder.direct.copy_column(recorder, 1)
    assert (tape.count, tape.is_used, tape.sizes) == (3, True, [1, 3])
    assert tape.values.tolist() == [1, 7, 10]


@struct
class Pair(Struct):
    first: Vector
    second: Vector
    count: int

    @entry
    def add_up(self) -> None:
        for i in range(len(self.first)):
            self.second[i] = self.first[i] + self.count
            self.count += int(self.first[i])


def test_fields_may_share_an_array_and_change_within_a_loop():
    values = np.ones(41)
    pair = Pair()
    pair.first, pair.second = values[:-1], values[1:]
    pair.direct.add_up(pair)
    expected, count = [1], 0
    for _ in range(40):
        expected.append(expected[-1] + count)
        count += expected[-2]
    assert (values.tolist(), pair.count) == (expected, count)


def test_an_inherited_method_calls_the_override():
    for tape, expected in ((Tape(), 3), (SquaringTape(), 9)):
        tape.direct.write(tape, 3.0)
        tape.write(3.0)
        assert tape.values[:2].tolist() == [expected] * 2


def test_misuse_is_refused():
    recorder = Recorder()
    for name, value in (
        ("table", np.zeros(3)),
        ("table", np.zeros((2, 2), np.float32)),
        ("table", np.zeros((4, 4))[:, :2]),
        ("tape", SquaringTape()),
    ):
        with pytest.raises(TypeError):
            setattr(recorder, name, value)
    with pytest.raises(TypeError, match="make it an @entry"):
        Tape().transform(1.0)
    with pytest.raises(TypeError, match="addresses"):
        pickle.dumps(recorder)


def test_compiled_code_cannot_assign_an_array():
    @entry
    def replace(tape, values):
        tape.values = values

    with pytest.raises(numba.TypingError, match=r"only Python can assign Tape\.values"):
        replace(Tape(), np.zeros(1))


def raising(*errors):
    errors = list(errors)

    def raise_next():
        if errors:
            raise errors.pop(0)

    return raise_next


def test_an_interrupted_callback_is_undone_and_repeated():
    tape = Tape()
    tape.before_growing = raising(MemoryError, KeyboardInterrupt)
    tape.write(5.0)
    assert (tape.values.tolist(), tape.sizes, tape._callback) == ([5], [1], callbacks.IDLE)
    with pytest.raises(KeyboardInterrupt):
        interrupts.raise_deferred()


def test_a_callback_that_keeps_failing_is_given_up():
    tape = Tape()
    tape.before_growing = raising(*[MemoryError] * callbacks.ATTEMPTS)
    with pytest.raises(MemoryError):
        tape.write(5.0)
    interrupts.deferred.pop(threading.get_ident())
    assert (tape.count, tape._callback) == (0, callbacks.ABANDONED)
    assert callbacks.tally[callbacks.WAITING] == 0


def test_the_users_code_is_called_once():
    tape = Tape()
    tape.before_growing = raising(ZeroDivisionError)
    with pytest.raises(ZeroDivisionError):
        tape.consult()
    assert (tape.count, tape._callback, interrupts.deferred) == (0, callbacks.IDLE, {})


def test_a_callback_leaves_no_reference_behind():
    tape = Tape()
    tape.write(1.0)
    watcher, n_references = weakref.ref(tape), sys.getrefcount(None)
    for _ in range(2000):
        tape.count, tape.values = 0, np.zeros(0)
        tape.write(1.0)
    assert abs(sys.getrefcount(None) - n_references) < 500
    del tape
    assert watcher() is None


def test_a_checkpoint_restores_in_place():
    recorder = Recorder()
    recorder.tape = tape = Tape()
    tape.write(1.0)
    values, sizes, checkpoint = tape.values, tape.sizes, Checkpoint(recorder)
    values[0] = 9.0
    tape.write(2.0)
    checkpoint.restore()
    assert tape.values is values and tape.sizes is sizes
    assert (values.tolist(), sizes, tape.count) == ([1], [1], 1)
    tape.write(3.0)
    assert tape.values.tolist() == [1, 3, 0]


def test_spans_cover_a_block_and_follow_the_cost_of_a_row(monkeypatch):
    now = 0.0
    monkeypatch.setattr(interrupts.time, "perf_counter", lambda: now)
    spans = []
    for span in interrupts.Pace().spans(5, 30_000):
        spans.append(span)
        now += (span.stop - span.start) * (1e-6 if span.start < 20_000 else 1e-3)
    assert [s.start for s in spans] + [30_000] == [5] + [s.stop for s in spans]
    assert max(s.stop - s.start for s in spans) == interrupts.MOST_ROWS_PER_CALL
    assert spans[-2].stop - spans[-2].start == pytest.approx(20, abs=1)


def test_arrays_grow_aligned_and_keep_their_corner():
    array = zeros(20, 30)
    array[:] = np.arange(600).reshape(20, 30)
    larger = grown(array, 10, 50)
    assert larger.ctypes.data % 64 == array.ctypes.data % 64 == 0
    assert (larger == np.pad(array[:10], [(0, 0), (0, 20)])).all()


@entry
def summarise(values, out):
    lanes = simd.load(values, 0)
    simd.store(out, 0, simd.where(lanes > 0.0, abs(lanes) * 2.0, simd.count_from(10.0)))
    return simd.lane_sum(lanes), simd.lane_min(lanes), simd.lane_bits(lanes < 0.0)


@pytest.mark.parametrize("a", [2, -0.5, math.nan])
def test_min_and_max_are_pythons(a):
    extremes = numba.njit(lambda *x: (min(x[0], x[1]), max(x[0], x[1], 0)), pipeline_class=Pipeline)
    for b in (1.5, math.nan):
        np.testing.assert_equal(extremes(a, b), (min(a, b), max(a, b, 0)))


def test_compiling_leaves_the_garbage_collector_as_it_was():
    before = gc.get_threshold()
    assert numba.njit(lambda x: x + 1, pipeline_class=Pipeline)(1) == 2
    assert gc.get_threshold() == before


def test_lanes_agree_with_numpy():
    values, out = np.random.default_rng(0).normal(size=(2, simd.LANES))
    total, least, bits = summarise(values, out)
    assert (total, least) == (pytest.approx(values.sum()), values.min())
    assert bits == sum(1 << i for i in np.flatnonzero(values < 0))
    assert (out == np.where(values > 0, 2 * values, 10 + np.arange(simd.LANES))).all()


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ({"a": 1.5, "b": 2}, [1.5, 2]),
        ({"b": True, "a": np.float32(0.5)}, [0.5, 1]),
        ({"a": None}, [math.nan, math.nan]),
        ({"a": -1.0, "b": np.int64(-1)}, [-1, -1]),
        ({"a": 1.0, "c": 1.0}, None),
        ({"a": "1.5"}, None),
        ({"a": 10**400}, None),
        ([1.0, 2.0], None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_only_a_plain_dict_is_copied(x, expected):
    row = np.zeros(2)
    assert dict_copier(layout_of(("a", "b")))(x, row) == (expected is not None)
    if expected:
        np.testing.assert_array_equal(row, expected)


PROGRAM = textwrap.dedent("""
    from onlinesvdd._core.compiler.jit import entry
    from onlinesvdd._core.extra.inner import double

    @entry
    def answer(x):
        return double(x) + 1
""")
INNER = textwrap.dedent("""
    from onlinesvdd._core.compiler.jit import jit

    @jit
    def double(x):
        return 2 * x
""")
RUN = textwrap.dedent("""
    from onlinesvdd._core.extra.program import answer
    print(answer(20), len(answer.stats.cache_hits))
""")


@pytest.fixture
def package(tmp_path):
    """A copy of the compiler layer, with a program of two files on it."""
    source, root = Path(onlinesvdd.__file__).parent, tmp_path / "source" / "onlinesvdd"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(source / "_core/compiler", root / "_core/compiler", ignore=ignore)
    (root / "_core/extra").mkdir()
    for folder in (root, root / "_core", root / "_core/extra"):
        (folder / "__init__.py").touch()
    (root / "_core/extra/program.py").write_text(PROGRAM)
    (root / "_core/extra/inner.py").write_text(INNER)
    return root


def run(path, tmp_path, before=""):
    """Return the program's answer, and whether it came from the cache."""
    cache = str(tmp_path / "cache")
    settings = {"PYTHONPATH": str(path), "NUMBA_CACHE_DIR": cache, "XDG_CACHE_HOME": cache}
    output = subprocess.check_output(
        [sys.executable, "-B", "-c", before + RUN], cwd=tmp_path, env=os.environ | settings
    )
    return tuple(map(int, output.split()))


def test_the_cache_mends_itself_and_follows_a_callee(package, tmp_path):
    assert run(package.parent, tmp_path) == (41, False)
    (file,) = tmp_path.glob("cache/**/*.nbc")
    good = file.read_bytes()
    for damaged in (b"", good[:1000] + bytes(1000) + good[2000:]):
        file.write_bytes(damaged)
        assert run(package.parent, tmp_path) == (41, False)
    assert run(package.parent, tmp_path) == (41, True)
    file.unlink()
    file.mkdir()  # It can be neither read nor replaced, even by root.
    assert run(package.parent, tmp_path) == (41, False)
    file.rmdir()
    file.write_bytes(good)
    (package / "_core/extra/inner.py").write_text(INNER.replace("2 * x", "3 * x"))
    assert run(package.parent, tmp_path) == (61, False)


def test_an_entry_is_compiled_once_for_all_its_callers(package, tmp_path):
    inner = package / "_core/extra/inner.py"
    inner.write_text(INNER.replace("import jit", "import entry").replace("@jit", "@entry"))
    assert run(package.parent, tmp_path) == (41, False)
    (callee,) = tmp_path.glob("cache/**/inner*.nbc")
    # The cached caller holds no copy, so it has the callee compiled again.
    callee.unlink()
    assert run(package.parent, tmp_path) == (41, True)
    assert callee.exists()
    inner.write_text(inner.read_text().replace("2 * x", "3 * x"))
    assert run(package.parent, tmp_path) == (61, False)


def test_rounding_does_not_depend_on_inlining():
    @jit
    def square(x):
        return x * x

    @entry
    def excess(x, rounded_square):
        return square(x) - rounded_square

    # Fusing across the call would give the product's rounding error.
    assert excess(0.1, 0.1 * 0.1) == 0


INTERRUPTER = textwrap.dedent("""
    import signal
    from onlinesvdd._core.extra.program import answer

    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for attempt in range(100):
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.01 * 1.2**attempt)
            answer(20)
            signal.setitimer(signal.ITIMER_REAL, 0)
            break
        except KeyboardInterrupt:
            pass
""")


@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX timer")
def test_a_first_compile_can_be_interrupted_and_tried_again(package, tmp_path):
    assert run(package.parent, tmp_path, INTERRUPTER)[0] == 41


def test_compiled_code_can_be_imported_from_a_zip(package, tmp_path):
    archive = shutil.make_archive(str(tmp_path / "code"), "zip", package.parent)
    assert run(archive, tmp_path)[0] == 41
