"""Classes whose fields and `@jit` methods work alike from Python and from compiled code.

Python owns the memory. Compiled code gets a bare pointer, so it counts no references, and a
method is compiled for each class that inherits it, so overriding works. Two rules follow:

- Only Python assigns an array or a nested struct. Compiled code asks for that by `call_python`.
- After such a call, compiled code reads the field again: a local may point to freed memory.
"""

import ctypes
import inspect
import math
from collections.abc import Callable, Iterator
from typing import Annotated, Any, ClassVar, NoReturn, TypeVar, get_origin

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing import templates
from numba.np.arrayobj import populate_array

from onlinesvdd._core.compiler.jit import Inner, source_digest

Vector = Annotated[np.ndarray, np.float64, 1]
Matrix = Annotated[np.ndarray, np.float64, 2]
RoughVector = Annotated[np.ndarray, np.float32, 1]
RoughMatrix = Annotated[np.ndarray, np.float32, 2]
Indices = Annotated[np.ndarray, np.int64, 1]
Flags = Annotated[np.ndarray, np.bool_, 1]
FlagMatrix = Annotated[np.ndarray, np.bool_, 2]

_SCALARS = {float: ctypes.c_double, int: ctypes.c_int64, bool: ctypes.c_bool}
_CACHE_LINE = 64
_classes: dict[str, type["Struct"]] = {}
_method_names: set[str] = set()


def zeros(*shape: int, dtype: Any = np.float64) -> np.ndarray:
    """Return zeros that start on a cache line, where wide loads are fastest."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size <= 8 * _CACHE_LINE:  # too small to matter
        return np.zeros(shape, dtype)
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -_address(memory) % _CACHE_LINE)


def grown(array: np.ndarray, *shape: int) -> np.ndarray:
    """Return `array` in the corner of zeros of this shape, cut off where they are smaller."""
    if array.shape == shape:
        return array
    result = zeros(*shape, dtype=array.dtype)
    if array.ndim == 1:
        result[: len(array)] = array[: len(result)]
    elif array.size:
        corner = tuple(map(slice, map(min, array.shape, shape)))
        result[corner] = array[corner]
    return result


def _address(array: Any) -> int:
    """Return where an array starts. It must be contiguous and writable."""
    return ctypes.addressof(ctypes.c_char.from_buffer(array)) if array.size else 0


class Struct(ctypes.Structure):
    """Base of every `@struct` class. Annotated fields start as zero or empty."""

    _fields_ = (("_python_object", ctypes.c_void_p),)
    _hints: ClassVar[dict[str, Any]] = {}
    _empty_arrays: ClassVar[dict[str, np.ndarray]] = {}
    _type: ClassVar[Any]
    direct: ClassVar[Any]

    def __init__(self) -> None:
        self._python_object = id(self)
        vars(self).update(self._empty_arrays)

    def __reduce__(self) -> NoReturn:
        raise TypeError("compiled state holds addresses; copy the model that owns it")

    def checkpoint(self) -> Callable[[], None]:
        """Return a function that puts this struct and its parts back as they are now."""
        structs = [(part, bytes(part), dict(vars(part))) for part in self._parts()]
        arrays = [(a, a.copy()) for *_, f in structs for a in f.values() if type(a) is np.ndarray]

        def restore() -> None:
            for part, memory, fields in structs:
                ctypes.memmove(ctypes.addressof(part), memory, len(memory))
                vars(part).update(fields)
            for array, contents in arrays:
                array[...] = contents

        return restore

    def _parts(self) -> Iterator["Struct"]:
        yield self
        for value in vars(self).values():
            if isinstance(value, Struct):
                yield from value._parts()


class _Reference:
    """An array or struct field. With no `__get__`, reads go straight to the instance's dict."""

    def __init__(self, name: str, hint: Any) -> None:
        self.name, self.words, self.hint = name, f"_{name}_words", hint
        metadata: tuple[Any, int] = getattr(hint, "__metadata__", (None, 0))
        self.dtype, self.ndim = metadata

    def __set__(self, owner: Struct, value: Any) -> None:
        fields = owner.__dict__
        if fields.get(self.name) is value:
            return
        if self.ndim and value.dtype == self.dtype and value.ndim == self.ndim:
            setattr(owner, self.words, (_address(value), *value.shape))
        elif type(value) is self.hint:
            setattr(owner, self.words, (ctypes.addressof(value),))
        else:
            raise TypeError(f"{self.name} must be {self.hint}")
        fields[self.name] = value


class _DirectCalls(type):
    """`cls.direct.method(instance, ...)` skips type dispatch, and trusts the annotations.

    `direct` is a class because river measures memory by following references up to classes and
    functions, and would otherwise count all of Numba as part of a model.
    """

    _cls: type[Struct]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        method = inspect.getattr_static(self._cls, name)
        if isinstance(method, Inner):
            method()  # refuses
        hints = [hint for key, hint in method.py_func.__annotations__.items() if key != "return"]
        entry = method.compile((self._cls._type, *map(_numba_type, hints)))
        setattr(self, name, entry)
        return entry


StructClass = TypeVar("StructClass", bound=type[Struct])


def struct(cls: StructClass) -> StructClass:
    """Lay out the annotated fields of `cls`, and teach Numba its methods."""
    hints = inspect.get_annotations(cls)
    cls._hints = cls._hints | hints
    cls._empty_arrays = dict(cls._empty_arrays)
    layout: list[tuple[str, Any]] = []
    for name, hint in hints.items():
        if hint in _SCALARS:
            layout.append((name, _SCALARS[hint]))
            continue
        dtype, ndim = getattr(hint, "__metadata__", (None, 0))
        if ndim:
            cls._empty_arrays[name] = np.zeros((0,) * ndim, dtype)
        layout.append((f"_{name}_words", ctypes.c_int64 * (1 + ndim)))
        setattr(cls, name, _Reference(name, hint))
    cls._fields_ = layout  # type: ignore[assignment]
    # The digest keeps an inherited method's cached code from outliving the overrides it calls.
    cls._type = StructType(f"{cls.__name__}_{source_digest(inspect.getfile(cls))}")
    cls.direct = _DirectCalls("direct", (), {"_cls": cls})
    _classes[cls._type.name] = cls
    for name, value in vars(cls).items():
        if extending.is_jitted(value) and name not in _method_names:
            _method_names.add(name)
            _lower_method(name)
    return cls


def _numba_type(hint: Any) -> Any:
    if hint in _SCALARS:
        return numba.typeof(hint())
    if get_origin(hint) is Annotated:
        dtype, ndim = hint.__metadata__
        return types.Array(numba.from_dtype(dtype), ndim, "C")
    return hint._type


class StructType(types.Type):
    """Numba's view of a struct. It holds only a name, so that the cache can pickle it."""

    def method(self, name: str) -> Any:
        method = inspect.getattr_static(_classes[self.name], name, None)
        return types.Dispatcher(method) if extending.is_jitted(method) else None


extending.register_model(StructType)(extending.models.OpaqueModel)
extending.typeof_impl.register(Struct)(lambda value, _: value._type)


@extending.unbox(StructType)
def _unbox(_: StructType, python_object: Any, c: Any) -> Any:
    buffer = c.pyapi.alloca_buffer()
    c.pyapi.get_buffer(python_object, buffer)
    pointer = c.builder.load(c.builder.bitcast(buffer, cgutils.voidptr_t.as_pointer()))
    c.pyapi.release_buffer(buffer)
    return extending.NativeValue(pointer)


@extending.infer_getattr
class _Attributes(templates.AttributeTemplate):
    key = StructType

    def generic_resolve(self, owner: StructType, name: str) -> Any:
        if hint := _classes[owner.name]._hints.get(name):
            return _numba_type(hint)
        if (method := owner.method(name)) is None:
            return None

        class Call(templates.AbstractTemplate):
            key = (StructType, name)

            def generic(self, args: Any, kws: Any) -> Any:
                args = (owner, *map(types.unliteral, args))  # or each constant compiles anew
                return method.get_call_type(self.context, args, kws).as_method()

        return types.BoundFunction(Call, owner)


def _lower_method(name: str) -> None:
    @extending.lower_builtin((StructType, name), StructType, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        function = context.get_function(signature.args[0].method(name), signature)
        context.add_linking_libs(getattr(function, "libs", ()))
        return function(builder, args)


def _field(builder: Any, base: Any, offset: int, value_type: Any) -> Any:
    return builder.bitcast(builder.gep(base, [cgutils.intp_t(offset)]), value_type.as_pointer())


@extending.lower_getattr_generic(StructType)
def _get(context: Any, builder: Any, owner: StructType, base: Any, name: str) -> Any:
    cls = _classes[owner.name]
    hint = cls._hints[name]
    kind = _numba_type(hint)
    offset = getattr(cls, name if hint in _SCALARS else f"_{name}_words").offset
    if not isinstance(kind, types.Array):
        pointer = _field(builder, base, offset, context.get_data_type(kind))
        return context.unpack_value(builder, kind, pointer)
    data = builder.load(
        _field(builder, base, offset, context.get_data_type(kind.dtype).as_pointer())
    )
    shape = [
        builder.load(_field(builder, base, offset + 8 * (1 + axis), cgutils.intp_t))
        for axis in range(kind.ndim)
    ]
    size = cgutils.intp_t(kind.dtype.bitwidth // 8 if kind.dtype != types.boolean else 1)
    strides = [*(builder.mul(length, size) for length in shape[1:]), size]
    array = context.make_array(kind)(context, builder)
    return populate_array(array, data, shape, strides, size, meminfo=None)._getvalue()


@extending.lower_setattr_generic(StructType)
def _set(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    cls = _classes[signature.args[0].name]
    if cls._hints[name] not in _SCALARS:
        raise numba.TypingError(f"only Python can assign {cls.__name__}.{name}")
    kind = _numba_type(cls._hints[name])
    pointer = _field(builder, args[0], getattr(cls, name).offset, context.get_data_type(kind))
    context.pack_value(
        builder, kind, context.cast(builder, args[1], signature.args[1], kind), pointer
    )


@extending.intrinsic(prefer_literal=True)
def call_python(_: Any, owner: Any, method: Any, number: Any) -> Any:
    """From compiled code, run the plain method `owner.method(number)`. Exceptions pass through."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        python = context.get_python_api(builder)
        gil = python.gil_ensure()
        target = builder.load(_field(builder, args[0], 0, python.pyobj))
        argument = python.long_from_longlong(args[2])
        result = python.call_method(target, method.literal_value, (argument,))
        python.decref(argument)
        python.decref(result)
        python.gil_release(gil)
        with builder.if_then(builder.icmp_unsigned("==", result, ir.Constant(result.type, None))):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return types.none(owner, method, types.int64), generate
