"""Calls on one model take turns, and each finds the model whole, however the last one ended."""

import functools
import inspect
import time
from collections.abc import Callable
from threading import get_ident
from types import FunctionType
from typing import Any, TypeVar, cast

from onlinesvdd._core.compiler.callbacks import ABANDONED, WAITING, tally
from onlinesvdd._core.compiler.checkpoint import Checkpoint, structs_of
from onlinesvdd._core.compiler.interrupts import deferred, raise_deferred

Method = TypeVar("Method", bound=Callable[..., Any])

NOBODY = 0  # No thread has this id.
TOKEN = 1  # its index in `free`; with an item before it, the list is never reallocated
POLL_SECONDS = 0.0002  # how often a waiting thread looks for the token


class Turn:
    """The lock of a model, and of the models that it owns, with what they need to be mended.

    A thread takes the turn by deleting the token from `free`. That is atomic, with or without the
    GIL, and it is not a call, so Python raises no interrupt between it and a `try` that follows.
    A `threading.RLock` would do, but adds a seventh to the time of a row.

    Nothing here relies on a handler running to its end, since a second Ctrl-C can cut that short.
    What remains to be done is written down first, and struck out once it is done.
    """

    __slots__ = ("free", "holder", "is_disturbed", "is_wanted", "root", "undos")

    def __init__(self, root: Callable[[], Any]) -> None:
        self.free = [None, None]
        self.holder = NOBODY
        self.is_wanted = False  # Another thread is waiting.
        self.is_disturbed = False  # A call ended with an exception, and no mending has followed.
        self.root = root  # a weak reference to the model that owns the others
        self.undos: list[Callable[[], None]] = []  # of the changes under way, outermost first

    def wait(self) -> None:
        self.is_wanted = True
        time.sleep(POLL_SECONDS)

    def step_aside(self) -> None:
        """Let a waiting thread in, which a loop of calls would otherwise never do."""
        self.is_wanted = False
        time.sleep(POLL_SECONDS)

    def undo_all(self) -> None:
        while self.undos:
            self.undos[-1]()
            self.undos.pop()


def has_struct(model: Any, status: int) -> bool:
    """Whether a compiled part of `model` is WAITING for a callback, or ABANDONED by one."""
    return tally[status] > 0 and any(part._callback == status for part in structs_of(model))


def in_turn(method: Method) -> Method:
    """Make a method wait for its model's turn. `Storable` does this to every public one."""
    wrapper = _wrap_with(*_spelled_out(method))(_by_position(method))
    wrapper.__defaults__ = method.__defaults__
    wrapper.__kwdefaults__ = method.__kwdefaults__
    wrapper.takes_turn = True
    return cast(Method, functools.update_wrapper(wrapper, method))


def _wrap(_method: Any) -> Any:
    """The pattern for `_wrap_with`. Its names start with _, to differ from any parameter's."""

    def take_turn(_model: Any, /, *args, **kwargs):  # type: ignore[no-untyped-def]
        _turn = _model._turn
        _thread = get_ident()
        if _turn.holder == _thread:
            if tally[WAITING]:
                _refuse_in_callback(_root_of(_model))
            return _method(_model, *args, **kwargs)
        while True:
            try:
                del _turn.free[TOKEN]
                break
            except IndexError:
                pass
            _turn.wait()
        try:
            _turn.holder = _thread
            if _turn.is_disturbed:
                _mend(_model)
            _result = _method(_model, *args, **kwargs)
            if deferred:
                raise_deferred()
            return _result
        except BaseException:
            _turn.is_disturbed = True
            raise_deferred()
            raise
        finally:
            _turn.holder = NOBODY
            _turn.free.append(None)
            if _turn.is_wanted:
                _turn.step_aside()

    return take_turn


# Blank lines keep the line numbers of tracebacks true.
_PATTERN = "\n" * (_wrap.__code__.co_firstlineno - 1) + inspect.getsource(_wrap)


@functools.cache
def _wrap_with(parameters: str, arguments: str) -> Callable[[Any], Any]:
    """Return `_wrap`, with these in place of its stars, which would add a tenth to a row."""
    source = _PATTERN.replace("*args, **kwargs", "{}").format(parameters, arguments, arguments)
    defined: dict[str, Any] = {}
    exec(compile(source, __file__, "exec"), globals(), defined)
    return defined["_wrap"]


def _spelled_out(method: Callable[..., Any]) -> tuple[str, str]:
    """Return as source a method's parameters after the first, and the arguments that pass them."""
    _, *given = inspect.signature(method, follow_wrapped=False).parameters.values()
    bare = [inspect.Parameter(it.name, max(it.kind, it.POSITIONAL_OR_KEYWORD)) for it in given]
    passed = sorted(map(str, bare), key=lambda text: text.count("*"))
    return str(inspect.Signature(bare))[1:-1], ", ".join(passed)


def _by_position(method: Any) -> Callable[..., Any]:
    """Return a copy of a function that takes its keyword-only parameters by position too.

    CPython's quick way of calling is only for such functions.
    """
    code = method.__code__
    code = code.replace(co_argcount=code.co_argcount + code.co_kwonlyargcount, co_kwonlyargcount=0)
    return FunctionType(code, method.__globals__, closure=method.__closure__)


def _root_of(model: Any) -> Any:
    root = model._turn.root()
    return model if root is None else root


def _mend(model: Any) -> None:
    root = _root_of(model)
    root._turn.undo_all()
    if has_struct(root, ABANDONED):
        root._rebuild()
    root._finish_interrupted()
    root._turn.is_disturbed = False


def _refuse_in_callback(model: Any) -> None:
    if has_struct(model, WAITING):
        raise RuntimeError(
            f"this {type(model).__name__} was called in the middle of its own work: "
            "a kernel must not use the model that calls it, and nor may a signal handler"
        )


class AllOrNothing:
    """A context in which a change is undone, from a checkpoint, if it ends with an exception.

    `unless` is asked first, and keeps the change if it returns True.
    """

    __slots__ = ("_checkpoint", "_undos", "_unless")

    def __init__(
        self, turn: Turn, checkpoint: Checkpoint, unless: Callable[[], bool] | None = None
    ) -> None:
        self._undos = turn.undos
        self._checkpoint = checkpoint
        self._unless = unless

    def __call__(self) -> None:
        if self._unless is None or not self._unless():
            self._unless = None  # Once begun, the undoing must be finished.
            self._checkpoint.restore()

    def __enter__(self) -> None:
        self._undos.append(self)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        undos = self._undos
        if kind is not None:
            while self in undos[:-1]:  # An inner context was left without its exit.
                undos[-1]()
                undos.pop()
            self()
        if self in undos:
            undos.remove(self)
