"""Sixteen floats as one value in compiled code. LLVM maps them to whatever the CPU has.

Loops over `Lanes` have no remainder to handle, so arrays are `padded` to a whole number of them.
Arithmetic, comparisons, bitwise logic, `abs`, `min`, `max`, `math.sqrt` and `math.log` work lane by
lane. A number or a bool stands for all lanes, and in arithmetic a mask counts as 0 and 1. As in
Python, `min` and `max` give their first argument if either is NaN.

An array of float32 gives "rough" lanes: twice as many, with arithmetic and `lane_sum` alone.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from onlinesvdd._core.compiler.inference import Numbers
from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.pipeline import call_llvm, item_pointer, multiply_add

LANES = 16
ROUGH_LANES = 32
Lanes = Any
Mask = Any

_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(64), LANES)
_INDEX = ir.IntType(32)


class LanesType(Numbers):
    """Floats, or the bools of a mask."""

    def __init__(self, dtype: Any, count: int) -> None:
        super().__init__(f"{count}_lanes_of_{dtype}")
        self.dtype = dtype
        self.count = count

    def unify(self, _: Any, other: Any) -> Any:
        is_mask = self.dtype == types.boolean
        return self if isinstance(other, types.Boolean if is_mask else types.Number) else None


_lanes = LanesType(types.float64, LANES)
_rough = LanesType(types.float32, ROUGH_LANES)
extending.register_model(LanesType)(
    lambda manager, kind: extending.models.PrimitiveModel(
        manager, kind, ir.VectorType(manager[kind.dtype].get_value_type(), kind.count)
    )
)


def padded(count: int, lanes: int = LANES) -> int:
    """Round up to whole lanes."""
    return -(-count // lanes) * lanes


def _kind_for(array: Any) -> LanesType:
    return _rough if array.dtype == types.float32 else _lanes


def _floats_for(*kinds: Any) -> LanesType | None:
    """Return the kind of lanes in which to calculate with these, if any of them is lanes."""
    for kind in kinds:
        if isinstance(kind, LanesType):
            return kind if kind == _rough else LanesType(types.float64, kind.count)
    return None


def _mask_for(*kinds: Any) -> LanesType | None:
    floats = _floats_for(*kinds)
    return floats and LanesType(types.boolean, floats.count)


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, len(order))(order))


def repeat(builder: Any, number: Any, count: int = LANES) -> Any:
    blank = ir.VectorType(number.type, count)(ir.Undefined)
    return _shuffle(builder, builder.insert_element(blank, number, _INDEX(0)), [0] * count)


@extending.lower_cast(types.Number, LanesType)
@extending.lower_cast(types.Boolean, LanesType)
def _from_number(context: Any, builder: Any, given: Any, wanted: Any, value: Any) -> Any:
    return repeat(builder, context.cast(builder, value, given, wanted.dtype), wanted.count)


@extending.lower_cast(LanesType, LanesType)
def _from_mask(context: Any, builder: Any, _: Any, wanted: Any, mask: Any) -> Any:
    floats = context.get_value_type(wanted)
    return builder.select(mask, floats([1.0] * wanted.count), floats(None))


def _lowering(emit: Callable[..., Any], kind: Any = None) -> Callable[..., Any]:
    """Return code that gives `emit` its arguments, each as lanes if `kind` says of what kind."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if wanted := kind and kind(*signature.args):
            pairs = zip(args, signature.args, strict=True)
            args = [context.cast(builder, *pair, wanted) for pair in pairs]
        return emit(builder, *args)

    return generate


def _define_operator(symbol: Any, operand: Any, result: Any, emit: Callable[..., Any]) -> None:
    extending.type_callable(symbol)(lambda _: lambda a, b: result(a, b))
    for other in (LanesType, types.Number, types.Boolean):
        for kinds in {(LanesType, other), (other, LanesType)}:
            extending.lower_builtin(symbol, *kinds)(_lowering(emit, operand))


def _define_function(function: Any, emit: Callable[..., Any]) -> None:
    extending.type_callable(function)(lambda _: lambda a: a if isinstance(a, LanesType) else None)
    extending.lower_builtin(function, LanesType)(_lowering(emit))


def _comparison(sign: str) -> Callable[..., Any]:
    """Only `!=` holds for NaN."""
    compare = ir.IRBuilder.fcmp_unordered if sign == "!=" else ir.IRBuilder.fcmp_ordered
    return lambda builder, a, b: compare(builder, sign, a, b)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _in_llvm(name: str) -> Callable[..., Any]:
    return lambda builder, values: call_llvm(builder, name, values)


for _symbols, _kind, _emit in (
    ((operator.add, operator.iadd), _floats_for, ir.IRBuilder.fadd),
    ((operator.sub, operator.isub), _floats_for, ir.IRBuilder.fsub),
    ((operator.mul, operator.imul), _floats_for, ir.IRBuilder.fmul),
    ((operator.truediv, operator.itruediv), _floats_for, ir.IRBuilder.fdiv),
    ((operator.and_, operator.iand), _mask_for, ir.IRBuilder.and_),
    ((operator.or_, operator.ior), _mask_for, ir.IRBuilder.or_),
    ((operator.xor,), _mask_for, ir.IRBuilder.xor),
):
    for _symbol in _symbols:
        _define_operator(_symbol, _kind, _kind, _emit)
for _symbol, _sign in {
    operator.eq: "==",
    operator.ne: "!=",
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
}.items():
    _define_operator(_symbol, _floats_for, _mask_for, _comparison(_sign))
_define_function(operator.invert, ir.IRBuilder.not_)
_define_function(operator.neg, ir.IRBuilder.fneg)
_define_function(abs, _in_llvm("fabs"))
_define_function(math.sqrt, _in_llvm("sqrt"))
_define_function(math.log, _in_llvm("log"))  # This one calls the C library for each lane.


def lanes_pointer(context: Any, builder: Any, kind: Any, array: Any, index: Any, count: int) -> Any:
    """Return the address of `count` entries as one vector. `index` is as for `item_pointer`."""
    if context.enable_boundscheck:
        is_pair = index.type != cgutils.intp_t
        start = builder.extract_value(index, 1) if is_pair else index
        last = builder.add(start, cgutils.intp_t(count - 1))
        last = builder.insert_value(index, last, 1) if is_pair else last
        item_pointer(context, builder, kind, array, last)
    first = item_pointer(context, builder, kind, array, index)
    return builder.bitcast(
        first, ir.VectorType(context.get_data_type(kind.dtype), count).as_pointer()
    )


def _pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind, index_kind = signature.args[:2]
    is_pair = isinstance(index_kind, types.BaseTuple)
    wanted = types.UniTuple(types.intp, 2) if is_pair else types.intp
    index = context.cast(builder, args[1], index_kind, wanted)
    return lanes_pointer(context, builder, kind, args[0], index, _kind_for(kind).count)


@extending.intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Read lanes from `array[index]` on; `index` is `i` or `(row, i)`. Flags become 0 and 1."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = builder.load(_pointer(context, builder, signature, args), align=1)
        return builder.uitofp(values, _DOUBLES) if array.dtype == types.boolean else values

    return _kind_for(array)(array, index), generate


@extending.intrinsic
def store(_: Any, array: Any, index: Any, values: Any) -> Any:
    """Write lanes to `array[index]` on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _pointer(context, builder, signature, args), align=1)
        return context.get_dummy_value()

    return types.none(array, index, _kind_for(array)), generate


@extending.intrinsic
def zeros_for(_: Any, array: Any) -> Any:
    """Return zeros in the kind of lanes that `array` holds."""
    kind = _kind_for(array)
    return kind(array), lambda context, *_: context.get_value_type(kind)(None)


@extending.intrinsic
def lanes_of(_: Any, array: Any) -> Any:
    """Return how many of an array's entries one `load` reads."""
    return types.intp(array), lambda *_: cgutils.intp_t(_kind_for(array).count)


@extending.intrinsic
def rounded(_: Any, first: Any, second: Any) -> Any:
    """Join two sets of lanes into rough ones."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        order = ir.VectorType(_INDEX, ROUGH_LANES)(list(range(ROUGH_LANES)))
        return builder.fptrunc(builder.shuffle_vector(*args, order), context.get_value_type(_rough))

    return _rough(first, second), generate


@extending.intrinsic
def widened(_: Any, values: Any) -> Any:
    """Split rough lanes into two sets of lanes."""
    result = types.UniTuple(_lanes, 2)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        halves = (_shuffle(builder, args[0], list(range(i, i + LANES))) for i in (0, LANES))
        return context.make_tuple(builder, result, [builder.fpext(it, _DOUBLES) for it in halves])

    return result(_rough), generate


@extending.intrinsic
def splat(_: Any, number: Any) -> Any:
    """Repeat a number across the lanes."""
    return _lanes(types.float64), _lowering(repeat)


@extending.intrinsic
def count_from(_: Any, start: Any) -> Any:
    """Return start, start + 1, ..."""
    steps = _DOUBLES([float(i) for i in range(LANES)])
    emit = _lowering(lambda builder, value: builder.fadd(repeat(builder, value), steps))
    return _lanes(types.float64), emit


@extending.intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """`a` where the mask holds, and `b` elsewhere. With no lanes among them, it is a float."""
    kind = _floats_for(mask, a, b) or types.float64

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        choices = (context.cast(builder, args[k], signature.args[k], kind) for k in (1, 2))
        return builder.select(args[0], *choices)

    return kind(mask, a, b), generate


@extending.intrinsic
def to_float32(_: Any, values: Any) -> Any:
    """Return each value as it comes back from a float32."""

    def emit(builder: Any, values: Any) -> Any:
        narrow = builder.fptrunc(values, ir.VectorType(ir.FloatType(), values.type.count))
        return builder.fpext(narrow, values.type)

    return values(values), _lowering(emit)


def mask_bits(builder: Any, mask: Any) -> Any:
    count = getattr(mask.type, "count", 1)
    return builder.zext(builder.bitcast(mask, ir.IntType(count)), ir.IntType(64))


@extending.intrinsic
def lane_bits(_: Any, mask: Any) -> Any:
    """Return a mask, or a bool, as an integer with the first lane in the lowest bit."""
    return types.int64(mask), _lowering(mask_bits)


def _reduction(combine: Callable[..., Any]) -> Any:
    def emit(builder: Any, values: Any) -> Any:
        while (half := values.type.count // 2) > 0:
            low = list(range(half))
            high = list(range(half, 2 * half))
            values = combine(
                builder, _shuffle(builder, values, low), _shuffle(builder, values, high)
            )
        return builder.extract_element(values, _INDEX(0))

    return extending.intrinsic(lambda _, values: (values.dtype(values), _lowering(emit)))


lane_sum = _reduction(ir.IRBuilder.fadd)
lane_max = _reduction(_larger)
lane_min = _reduction(_smaller)


@extending.intrinsic
def _add_to_exponent(_: Any, values: Any, powers: Any) -> Any:
    """Multiply `values` by 2 to the integers in the low bits of `powers`."""

    def emit(builder: Any, values: Any, powers: Any) -> Any:
        bits = builder.shl(builder.bitcast(powers, _INTEGERS), _INTEGERS([52] * LANES))
        return builder.bitcast(builder.add(builder.bitcast(values, _INTEGERS), bits), _DOUBLES)

    return _lanes(values, powers), _lowering(emit)


@extending.intrinsic
def _polynomial(_: Any, x: Any) -> Any:
    """Return about 2^x for |x| <= 1/2, as its even terms plus its odd ones.

    The loop keeps eight chains of products in step. Unrolled, LLVM would run them one after the
    other, and the CPU would mostly wait.
    """

    def emit(builder: Any, x: Any) -> Any:
        values = ir.ArrayType(ir.DoubleType(), len(_SERIES))(_SERIES)
        series = cgutils.global_constant(builder, "series", values)
        square = builder.fmul(x, x)
        sums = [cgutils.alloca_once_value(builder, _DOUBLES([c] * LANES)) for c in _SERIES[:2]]
        with cgutils.for_range(builder, _INDEX(len(_SERIES) // 2), _INDEX(1), _INDEX) as loop:
            for k, total in enumerate(sums):
                index = builder.add(builder.add(loop.index, loop.index), _INDEX(k))
                term = repeat(builder, builder.load(builder.gep(series, [_INDEX(0), index])))
                builder.store(multiply_add(builder, builder.load(total), square, term), total)
            body = builder.block
        _forbid_unrolling(builder.module, body.terminator)
        return multiply_add(builder, builder.load(sums[0]), x, builder.load(sums[1]))

    return _lanes(x), _lowering(emit)


def _forbid_unrolling(module: Any, back_edge: Any) -> None:
    hint = module.add_metadata(["llvm.loop.unroll.disable"])
    loop = ir.values.MDValue(module, [hint], name=str(len(module.metadata)))
    loop.operands = (loop, hint)  # LLVM knows a loop's node by its reference to itself.
    back_edge.set_metadata("llvm.loop", loop)


# Highest power first. All but the last interpolate (2^x - 1) / x at the Chebyshev nodes.
_SERIES = (
    4.4549606010172113e-10,
    7.07258594927111e-09,
    1.0178062445829852e-07,
    1.321544258792168e-06,
    1.525273382983615e-05,
    0.0001540353044173605,
    0.0013333558146416936,
    0.009618129107606888,
    0.0555041086648216,
    0.24022650695910097,
    0.6931471805599453,
    1.0,
)
_ROUNDER = 1.5 * 2.0**52  # adding it leaves round(x) in the low bits
_SMALLEST_EXPONENT = -432.0  # products of smaller values would be denormal, which is slow
LOG2_E = 1.4426950408889634


@jit
def exp2(x: Lanes) -> Lanes:
    """Return 2^x for x <= 0, to about one unit in the last place; 0 below 2^-432."""
    shifted = x + _ROUNDER
    power = _add_to_exponent(_polynomial(x - (shifted - _ROUNDER)), shifted)
    return where(x > _SMALLEST_EXPONENT, power, 0.0)


@jit
def dot(a: Any, b: Any, count: int) -> float:
    """Sum `a * b` over `count` entries. In the padding, one must be 0 and the other finite."""
    total = splat(0.0)
    for i in range(0, count, LANES):
        total += load(a, i) * load(b, i)
    return lane_sum(total)
