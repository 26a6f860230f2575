"""Numba's view of a struct: its type, its fields as loads and stores, and its method calls."""

import ctypes
import functools
import inspect
from typing import Annotated, Any, get_origin

import numba
from numba import extending, types
from numba.core import cgutils
from numba.core.typing import templates

SCALARS = {float: ctypes.c_double, int: ctypes.c_int64, bool: ctypes.c_bool}

classes: dict[str, Any] = {}  # every struct class, by the name of its Numba type
_method_names: set[str] = set()


def register(cls: Any, name: str) -> None:
    """Give a struct class its Numba type, and let compiled code call its methods."""
    cls._type = StructType(name)
    classes[name] = cls
    for method_name, value in vars(cls).items():
        if extending.is_jitted(value) and method_name not in _method_names:
            _method_names.add(method_name)
            _lower_method(method_name)


def numba_type(hint: Any) -> Any:
    if hint in SCALARS:
        return numba.typeof(hint())
    if get_origin(hint) is Annotated:
        dtype, ndim = hint.__metadata__
        return types.Array(numba.from_dtype(dtype), ndim, "C")
    return hint._type


class StructType(types.Type):
    """Numba's view of a struct. It holds only a name, so that the cache can pickle it."""

    def method(self, name: str) -> Any:
        method = inspect.getattr_static(classes[self.name], name, None)
        return types.Dispatcher(method) if extending.is_jitted(method) else None


extending.register_model(StructType)(extending.models.OpaqueModel)


@extending.unbox(StructType)
def _unbox(_: StructType, python_object: Any, c: Any) -> Any:
    """The first field of a ctypes object is the address of its memory."""
    field = field_at(c.builder, python_object, object.__basicsize__, cgutils.voidptr_t)
    return extending.NativeValue(c.builder.load(field))


@extending.infer_getattr
class _Attributes(templates.AttributeTemplate):
    key = StructType

    def generic_resolve(self, owner: StructType, name: str) -> Any:
        if hint := classes[owner.name]._hints.get(name):
            return numba_type(hint)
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


def field_at(builder: Any, base: Any, offset: int, value_type: Any) -> Any:
    return builder.bitcast(builder.gep(base, [cgutils.intp_t(offset)]), value_type.as_pointer())


@extending.lower_getattr_generic(StructType)
def _get(context: Any, builder: Any, owner: StructType, base: Any, name: str) -> Any:
    cls = classes[owner.name]
    hint = cls._hints[name]
    kind = numba_type(hint)
    offset = getattr(cls, name if hint in SCALARS else f"_{name}_words").offset
    if not isinstance(kind, types.Array):
        pointer = field_at(builder, base, offset, context.get_data_type(kind))
        return context.unpack_value(builder, kind, pointer)
    data = builder.load(
        field_at(builder, base, offset, context.get_data_type(kind.dtype).as_pointer())
    )
    shape = [
        builder.load(field_at(builder, base, offset + 8 * (1 + axis), cgutils.intp_t))
        for axis in range(kind.ndim)
    ]
    size = cgutils.intp_t(kind.dtype.bitwidth // 8 if kind.dtype != types.boolean else 1)
    strides = [*(builder.mul(length, size) for length in shape[1:]), size]
    parts = {
        "data": data,
        "nitems": functools.reduce(builder.mul, shape),
        "itemsize": size,
        "shape": cgutils.pack_array(builder, shape),
        "strides": cgutils.pack_array(builder, strides),
    }
    model = context.data_model_manager[kind]
    array = model.get_value_type()(None)
    for part, value in parts.items():
        array = model.set(builder, array, value, part)
    return array


@extending.lower_setattr_generic(StructType)
def _set(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    cls = classes[signature.args[0].name]
    if cls._hints[name] not in SCALARS:
        raise numba.TypingError(f"only Python can assign {cls.__name__}.{name}")
    kind = numba_type(cls._hints[name])
    pointer = field_at(builder, args[0], getattr(cls, name).offset, context.get_data_type(kind))
    context.pack_value(
        builder, kind, context.cast(builder, args[1], signature.args[1], kind), pointer
    )
