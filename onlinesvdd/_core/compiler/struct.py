"""Classes whose fields and `@jit` methods work alike from Python and from compiled code.

Python owns the memory. Compiled code gets a bare pointer, so it counts no references, and a
method is compiled for each class that inherits it, so overriding works. Two rules follow:

- Only Python assigns an array or a nested struct. Compiled code asks for that by `call_python`.
- After such a call, compiled code reads the field again: a local may point to freed memory.

This module also hands on the names that are needed to write a struct.
"""

import ctypes
import inspect
from struct import Struct as Format
from typing import Any, ClassVar, NoReturn, TypeVar

import numpy as np
from numba import extending

from onlinesvdd._core.compiler import interrupts
from onlinesvdd._core.compiler.arrays import (
    FlagMatrix,
    Flags,
    Indices,
    Matrix,
    RoughMatrix,
    RoughVector,
    Vector,
    address_of,
    grown,
    zeros,
)
from onlinesvdd._core.compiler.callbacks import HEADER, call_python, call_python_once, tally
from onlinesvdd._core.compiler.jit import Inner, source_digest
from onlinesvdd._core.compiler.lowering import SCALARS, numba_type, register

__all__ = [
    "FlagMatrix",
    "Flags",
    "Indices",
    "Matrix",
    "RoughMatrix",
    "RoughVector",
    "Struct",
    "Vector",
    "call_python",
    "call_python_once",
    "grown",
    "struct",
    "zeros",
]


class Struct(ctypes.Structure):
    """Base of every `@struct` class. Annotated fields start as zero or empty."""

    _fields_ = HEADER
    _hints: ClassVar[dict[str, Any]] = {}
    _empty_arrays: ClassVar[dict[str, np.ndarray]] = {}
    _type: ClassVar[Any]
    direct: ClassVar[Any]

    _attempt = interrupts.attempt

    def __init__(self) -> None:
        self._python_object = id(self)
        self._tally = ctypes.addressof(tally)
        vars(self).update(self._empty_arrays)

    def __reduce__(self) -> NoReturn:
        raise TypeError("compiled state holds addresses; copy the model that owns it")

    def salvage(self) -> None:
        """After an update that was given up halfway, make what is exported consistent."""


extending.typeof_impl.register(Struct)(lambda value, _: value._type)


class _Reference:
    """An array or struct field. With no `__get__`, reads go straight to the instance's dict."""

    def __init__(self, name: str, hint: Any, offset: int) -> None:
        self.name = name
        self.hint = hint
        self.offset = offset  # of the address and the shape, as compiled code reads them
        metadata: tuple[Any, int] = getattr(hint, "__metadata__", (None, 0))
        self.dtype = np.dtype(metadata[0])
        self.ndim = metadata[1]
        self.write: Any = Format("P" + "q" * self.ndim).pack_into

    def __set__(self, owner: Struct, value: Any) -> None:
        fields = owner.__dict__
        if fields.get(self.name) is value:
            return
        if self.ndim and value.dtype == self.dtype and value.ndim == self.ndim:
            words = (owner, self.offset, address_of(value), *value.shape)
        elif type(value) is self.hint:
            words = (owner, self.offset, ctypes.addressof(value))
        else:
            raise TypeError(f"{self.name} must be {self.hint}")
        # No interrupt can part these two: Python looks for one only after a call.
        fields[self.name] = value
        self.write(*words)


class _Uncompiled:
    """Stands for a method in `direct` until it is first asked for."""

    def __init__(self, cls: type[Struct], name: str) -> None:
        self.cls = cls
        self.name = name

    def __get__(self, _: None, direct: type) -> Any:
        method = inspect.getattr_static(self.cls, self.name)
        if isinstance(method, Inner):
            method()  # This raises, with the reason.
        hints = [hint for key, hint in method.py_func.__annotations__.items() if key != "return"]
        entry = method.compile((self.cls._type, *map(numba_type, hints)))
        setattr(direct, self.name, entry)
        return entry


def _direct_calls(cls: type[Struct]) -> type:
    """Return `direct`: `cls.direct.method(instance, ...)` skips type dispatch, and trusts the
    annotations.

    It is a class because a class's attributes are quick to read, and because river's measure of
    memory stops at one. It would otherwise count all of Numba as part of a model.
    """
    members = (member for base in cls.__mro__ for member in vars(base).items())
    names = [name for name, value in members if extending.is_jitted(value)]
    return type("direct", (), {name: _Uncompiled(cls, name) for name in names})


StructClass = TypeVar("StructClass", bound=type[Struct])


def struct(cls: StructClass) -> StructClass:
    """Lay out the annotated fields of `cls`, and teach Numba its methods."""
    hints = inspect.get_annotations(cls)
    cls._hints = cls._hints | hints
    cls._empty_arrays = dict(cls._empty_arrays)
    layout: list[tuple[str, Any]] = []
    for name, hint in hints.items():
        if hint in SCALARS:
            layout.append((name, SCALARS[hint]))
            continue
        dtype, ndim = getattr(hint, "__metadata__", (None, 0))
        if ndim:
            cls._empty_arrays[name] = np.zeros((0,) * ndim, dtype)
        layout.append((f"_{name}_words", ctypes.c_int64 * (1 + ndim)))
    cls._fields_ = layout  # type: ignore[assignment]
    for name, hint in hints.items():
        if hint not in SCALARS:
            setattr(cls, name, _Reference(name, hint, getattr(cls, f"_{name}_words").offset))
    cls.direct = _direct_calls(cls)
    # The digest keeps an inherited method's cached code from outliving the overrides it calls.
    register(cls, f"{cls.__name__}_{source_digest(cls.__module__)}")
    return cls
