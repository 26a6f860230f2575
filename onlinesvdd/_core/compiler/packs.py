"""Four neighbouring indices as one, so that a loop over channels does four at a time.

    for j in packs(n):
        gap = values[j] - centers[j]    # lanes, as in `simd.py`; an array of flags gives a mask
        counts[j[gap > 0]] += 1         # `j[mask]` is a part of the pack, and writes only there
        for i in j[gap > 9]:            # what is rare is done index by index
            note(i, gap[i])

A pack is an array's last index, and reading always gives all four entries. So an array's length is
a multiple of `PACK`. Its padding may be written, but `len`, `j.mask` and a loop over a pack leave
that out. With four, one channel costs no more than it would alone.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.core.typing import templates

from onlinesvdd._core.compiler.pipeline import OwnIndex, call_llvm, own_index
from onlinesvdd._core.compiler.simd import LanesType, lanes_pointer, mask_bits, repeat

PACK = 4
Pack = Any

_WORD = cgutils.intp_t
_OFFSETS = ir.VectorType(_WORD, PACK)(list(range(PACK)))
_PACK = ir.LiteralStructType([_WORD, ir.VectorType(ir.IntType(1), PACK)])  # first index, members
_LOOP = ir.LiteralStructType([_WORD.as_pointer(), _WORD])  # what changes, and what does not

_floats = LanesType(types.float64, PACK)
_mask = LanesType(types.boolean, PACK)


class _PacksLoop(types.SimpleIteratorType):
    """It holds the next pack's first index, and the index to stop at."""


class _MembersLoop(types.SimpleIteratorType):
    """It holds the members that are left as bits, and the pack's first index."""


class _VolatileStore(ir.StoreInstr):
    """LLVM would join a plain one with its select into a masked store, which is slow on AMD."""

    def descr(self, parts: list[str]) -> None:
        super().descr(parts)
        parts[-1] = parts[-1].replace("store", "store volatile", 1)


class _PackType(OwnIndex, types.IterableType):
    def __init__(self, *, is_whole: bool) -> None:
        super().__init__("pack" if is_whole else "part_of_pack")
        self.is_whole = is_whole

    @property
    def iterator_type(self) -> Any:
        return _MembersLoop("members", types.intp)

    def get_item(self, context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, _ = _locate(context, builder, signature, args)
        values = builder.load(pointer, align=1)
        is_mask = signature.return_type == _mask
        return builder.icmp_unsigned("!=", values, values.type(None)) if is_mask else values

    def set_item(self, context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer, members = _locate(context, builder, signature, args)
        wanted = _LANES_OF[signature.args[0].dtype]
        values = context.cast(builder, args[2], signature.args[2], wanted)
        if wanted == _mask:
            values = builder.zext(values, pointer.type.pointee)
        if self.is_whole:
            builder.store(values, pointer, align=1)
        else:
            values = builder.select(members, values, builder.load(pointer, align=1))
            builder.store(values, pointer, align=1).__class__ = _VolatileStore


_whole = _PackType(is_whole=True)
_part = _PackType(is_whole=False)
_LANES_OF = {types.float64: _floats, types.boolean: _mask}


def _register(kind: Any, value_type: Any) -> None:
    model = extending.models.PrimitiveModel
    extending.register_model(kind)(lambda manager, it: model(manager, it, value_type))


_register(_PackType, _PACK)
_register(_PacksLoop, _LOOP)
_register(_MembersLoop, _LOOP)


def _fields(builder: Any, value: Any) -> list[Any]:
    return cgutils.unpack_tuple(builder, value, 2)


def _loop(builder: Any, changing: Any, fixed: Any) -> Any:
    return cgutils.pack_struct(builder, [cgutils.alloca_once_value(builder, changing), fixed])


def _locate(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, Any]:
    """Return the address of the entries that a subscript stands for, and its pack's members."""
    kind, index_kind = signature.args[:2]
    if isinstance(index_kind, _PackType):
        index, members = _fields(builder, args[1])
    else:
        row, pack = _fields(builder, args[1])
        start, members = _fields(builder, pack)
        row = context.cast(builder, row, index_kind[0], types.intp)
        index = cgutils.pack_array(builder, [row, start])
    return lanes_pointer(context, builder, kind, args[0], index, PACK), members


def _lanes_at(container: Any, index: Any) -> Any:
    """Return the type of an array's entries at an index, if that is or ends with a pack."""
    size = len(index) if isinstance(index, types.Tuple) else 1
    is_packed = own_index(container, index) and container.ndim == size
    return _LANES_OF.get(container.dtype) if is_packed else None


@extending.type_callable(operator.getitem)
def _type_getitem(_: Any) -> Any:
    def typer(container: Any, index: Any) -> Any:
        if isinstance(container, _PackType) and index == _mask:
            return _part
        if container in (_floats, _mask) and isinstance(index, types.Integer):
            return container.dtype
        return _lanes_at(container, index)

    return typer


@extending.type_callable(operator.setitem)
def _type_setitem(_: Any) -> Any:
    return lambda container, index, value: types.none if _lanes_at(container, index) else None


@extending.lower_builtin(operator.getitem, _PackType, LanesType)
def _select(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    start, members = _fields(builder, args[0])
    return cgutils.pack_struct(builder, [start, builder.and_(members, args[1])])


@extending.lower_builtin(operator.getitem, LanesType, types.Integer)
def _lane(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.extract_element(args[0], builder.and_(index, _WORD(PACK - 1)))


extending.type_callable(len)(lambda _: lambda it: types.intp if it in (_whole, _part) else None)


@extending.lower_builtin(len, _PackType)
def _count(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return call_llvm(builder, "ctpop", mask_bits(builder, _fields(builder, args[0])[1]))


@extending.infer_getattr
class _Attributes(templates.AttributeTemplate):
    key = _PackType

    def resolve_mask(self, _: Any) -> Any:
        return _mask


@extending.lower_getattr(_PackType, "mask")
def _members(context: Any, builder: Any, _: Any, pack: Any) -> Any:
    return _fields(builder, pack)[1]


@extending.lower_builtin("getiter", _PackType)
def _begin_members(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    start, members = _fields(builder, args[0])
    return _loop(builder, mask_bits(builder, members), start)


@extending.lower_builtin("iternext", _MembersLoop)
@iternext_impl(RefType.UNTRACKED)
def _next_member(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    slot, start = _fields(builder, args[0])
    bits = builder.load(slot)
    builder.store(builder.and_(bits, builder.sub(bits, _WORD(1))), slot)
    result.set_valid(builder.icmp_unsigned("!=", bits, _WORD(0)))
    result.yield_(builder.add(start, builder.cttz(bits, cgutils.false_bit)))


@extending.lower_builtin("iternext", _PacksLoop)
@iternext_impl(RefType.UNTRACKED)
def _next_pack(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    slot, stop = _fields(builder, args[0])
    start = builder.load(slot)
    builder.store(builder.add(start, _WORD(PACK)), slot)
    result.set_valid(builder.icmp_signed("<", start, stop))
    members = builder.icmp_signed("<", _OFFSETS, repeat(builder, builder.sub(stop, start), PACK))
    result.yield_(cgutils.pack_struct(builder, [start, members]))


@extending.intrinsic
def packs(_: Any, count: Any) -> Any:
    """Loop over the indices below `count`, a pack at a time."""
    loop = _PacksLoop("packs", _whole)
    return loop(types.intp), lambda _, builder, __, args: _loop(builder, _WORD(0), args[0])


@extending.intrinsic
def only(_: Any, index: Any) -> Any:
    """Return the part of a pack that has this one member."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lane = builder.and_(args[0], _WORD(PACK - 1))
        members = builder.icmp_signed("==", _OFFSETS, repeat(builder, lane, PACK))
        return cgutils.pack_struct(builder, [builder.sub(args[0], lane), members])

    return _part(types.intp), generate


@extending.intrinsic
def across(_: Any, value: Any) -> Any:
    """Repeat a number, or a bool, across a pack's lanes."""
    kind = _mask if isinstance(value, types.Boolean) else _floats
    return kind(kind.dtype), lambda _, builder, __, args: repeat(builder, args[0], PACK)
