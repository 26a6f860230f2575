"""Copy a plain dict of numbers into a row, through CPython's own interface.

This is the only compiled code that sees Python objects: the same copy in Python would cost a
fifth of a whole slide. Objects are handled as their addresses, and never kept.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from onlinesvdd._core.compiler.arrays import Vector
from onlinesvdd._core.compiler.jit import entry, jit

# The commonest types come first. They are listed because `float()` would also take some text,
# dates and complex numbers.
_NUMBER_TYPES = (float, int, np.float64, bool, np.float32, np.int64, np.int32, np.bool_)

_WORD = types.intp
_dict_size = types.ExternalFunction("PyDict_Size", _WORD(_WORD))
_dict_item = types.ExternalFunction("PyDict_GetItem", _WORD(_WORD, _WORD))
_as_float = types.ExternalFunction("PyFloat_AsDouble", types.float64(_WORD))
_error = types.ExternalFunction("PyErr_Occurred", _WORD())
_clear_error = types.ExternalFunction("PyErr_Clear", types.void())


class _ObjectType(types.Type):
    pass


class PythonObject:
    """The annotation for an argument that arrives as whatever Python passed."""

    _type = _ObjectType("python_object")


extending.register_model(_ObjectType)(extending.models.OpaqueModel)
extending.unbox(_ObjectType)(lambda _, python_object, __: extending.NativeValue(python_object))


@extending.intrinsic
def _address(_: Any, value: Any) -> Any:
    return _WORD(value), lambda _, builder, __, args: builder.ptrtoint(args[0], cgutils.intp_t)


@extending.intrinsic
def _dict_next(_: Any, dictionary: Any, position: Any) -> Any:
    """Return the next position, key and value; the last two are 0 at the end."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zero = cgutils.intp_t(0)
        slots = [cgutils.alloca_once_value(builder, value) for value in (args[1], zero, zero)]
        kind = ir.FunctionType(ir.IntType(32), [zero.type, *(slot.type for slot in slots)])
        function = cgutils.get_or_insert_function(builder.module, kind, "PyDict_Next")
        builder.call(function, [args[0], *slots])
        return context.make_tuple(builder, signature.return_type, list(map(builder.load, slots)))

    return types.UniTuple(_WORD, 3)(_WORD, _WORD), generate


def _header_word(offset: int, result: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = builder.add(args[0], cgutils.intp_t(offset))
        return builder.load(builder.inttoptr(address, context.get_value_type(result).as_pointer()))

    return extending.intrinsic(lambda _, address: (result(_WORD), generate))


# Every object's header ends with its type. These are the first fields that follow it.
_type_of = _header_word(object.__basicsize__ - _WORD.bitwidth // 8, _WORD)
_float_value = _header_word(object.__basicsize__, types.float64)
_tuple_size = _header_word(object.__basicsize__, _WORD)


@extending.intrinsic
def _tuple_item(_: Any, address: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.add(args[0], cgutils.intp_t(tuple.__basicsize__))
        items = builder.inttoptr(first, cgutils.intp_t.as_pointer())
        return builder.load(builder.gep(items, [args[1]]))

    return _WORD(_WORD, _WORD), generate


def layout_of(keys: tuple[Any, ...]) -> tuple[Any, ...]:
    """Return what `copy_dict` needs to know of the keys."""
    return keys, _NUMBER_TYPES, dict, None


@jit
def copy_dict(layout: PythonObject, x: PythonObject, row: Vector) -> bool:
    """Write the values of the layout's keys to `row`, with NaN for None or an absent key.

    Return False, perhaps having written some, unless `x` is a plain dict of plain numbers with no
    other keys.
    """
    given = _address(x)
    keys = _tuple_item(_address(layout), 0)
    number_types = _tuple_item(_address(layout), 1)
    dict_type = _tuple_item(_address(layout), 2)
    none = _tuple_item(_address(layout), 3)
    float_type = _tuple_item(number_types, 0)
    if _type_of(given) != dict_type or len(row) < _tuple_size(keys):
        return False
    n_found = usual_type = position = 0
    for j in range(_tuple_size(keys)):
        position, key, value = _dict_next(given, position)
        if key != _tuple_item(keys, j):  # Usually the very same keys come in the same order.
            value = _dict_item(given, _tuple_item(keys, j))
        n_found += value != 0
        if value in (0, none):
            row[j] = math.nan
            continue
        if _type_of(value) == float_type:
            row[j] = _float_value(value)
            continue
        k = 0
        while usual_type != _type_of(value):
            if k == _tuple_size(number_types):
                return False
            usual_type = _tuple_item(number_types, k)
            k += 1
        row[j] = _as_float(value)
        if row[j] == -1 and _error():
            _clear_error()
            return False
    return n_found == _dict_size(given)


@entry
def _copy(layout: PythonObject, x: PythonObject, row: Vector) -> bool:
    return copy_dict(layout, x, row)


@functools.cache
def _compiled_copy() -> Callable[..., bool]:
    types_given = (PythonObject._type, PythonObject._type, types.float64[::1])
    return _copy.compile(types_given)  # type: ignore[attr-defined]


def dict_copier(layout: tuple[Any, ...]) -> Callable[[Any, np.ndarray], bool]:
    """Return `copy_dict` for Python, as `copy(x, row)`. The row is a contiguous float vector."""
    copy = _compiled_copy()
    # Not a partial, through which river's measure of memory would reach all of Numba.
    return lambda x, row: copy(layout, x, row)
