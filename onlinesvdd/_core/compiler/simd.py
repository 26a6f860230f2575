"""Sixteen floats as one value in compiled code. LLVM maps them to whatever the CPU has.

Loops over `Lanes` have no remainder to handle, so arrays are `padded` to a whole number of them.
Arithmetic, comparisons, `&`, `|` and `abs` work lane by lane, and a float stands for all lanes.

An array of float32 gives "rough" lanes: twice as many, with arithmetic and `lane_sum` alone.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from onlinesvdd._core.compiler.jit import jit
from onlinesvdd._core.compiler.pipeline import item_pointer, multiply_add

LANES = 16
ROUGH_LANES = 32
Lanes = Any

_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(64), LANES)
_INDEX = ir.IntType(32)


class _LanesType(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        super().__init__(f"lanes_of_{dtype}")
        self.dtype = dtype
        self.count = count


class _MaskType(types.Type):
    pass


_lanes = _LanesType(types.float64, LANES)
_rough = _LanesType(types.float32, ROUGH_LANES)
_mask = _MaskType("lane_mask")
_Model = extending.models.PrimitiveModel
extending.register_model(_LanesType)(
    lambda manager, kind: _Model(
        manager, kind, ir.VectorType(manager[kind.dtype].get_value_type(), kind.count)
    )
)
extending.register_model(_MaskType)(
    lambda manager, kind: _Model(manager, kind, ir.VectorType(ir.IntType(1), LANES))
)


def padded(count: int, lanes: int = LANES) -> int:
    """Round up to whole lanes."""
    return -(-count // lanes) * lanes


def _kind_for(array: Any) -> _LanesType:
    return _rough if array.dtype == types.float32 else _lanes


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, len(order))(order))


def _repeat(builder: Any, number: Any, count: int = LANES) -> Any:
    blank = ir.VectorType(number.type, count)(ir.Undefined)
    return _shuffle(builder, builder.insert_element(blank, number, _INDEX(0)), [0] * count)


def _widen(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    """Return the arguments, with each number repeated across the lanes."""
    values = []
    lanes = _rough if _rough in signature.args else _lanes
    for kind, value in zip(signature.args, args, strict=True):
        if isinstance(kind, types.Number):
            value = _repeat(builder, context.cast(builder, value, kind, lanes.dtype), lanes.count)
        values.append(value)
    return values


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, *call: emit(builder, *_widen(context, builder, *call))


def _define_operator(symbol: Any, operand: Any, result: Any, emit: Callable[..., Any]) -> None:
    extending.type_callable(symbol)(lambda _: lambda a, b: result if operand in (a, b) else None)
    for kinds in ((operand, operand), (operand, types.Number), (types.Number, operand)):
        extending.lower_builtin(symbol, *kinds)(_lowering(emit))


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(sign, a, b)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


for _symbol, _emit in {
    operator.add: ir.IRBuilder.fadd,
    operator.iadd: ir.IRBuilder.fadd,
    operator.sub: ir.IRBuilder.fsub,
    operator.isub: ir.IRBuilder.fsub,
    operator.mul: ir.IRBuilder.fmul,
    operator.imul: ir.IRBuilder.fmul,
    operator.truediv: ir.IRBuilder.fdiv,
}.items():
    _define_operator(_symbol, _lanes, _lanes, _emit)
    _define_operator(_symbol, _rough, _rough, _emit)
for _symbol, _sign in {
    operator.eq: "==",
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
}.items():
    _define_operator(_symbol, _lanes, _mask, _comparison(_sign))
_define_operator(operator.and_, _mask, _mask, ir.IRBuilder.and_)
_define_operator(operator.or_, _mask, _mask, ir.IRBuilder.or_)
extending.type_callable(abs)(lambda _: lambda a: _lanes if a == _lanes else None)


@extending.lower_builtin(abs, _lanes)
def _absolute(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    bits = builder.and_(builder.bitcast(args[0], _INTEGERS), _INTEGERS([2**63 - 1] * LANES))
    return builder.bitcast(bits, _DOUBLES)


def _pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind, index_kind = signature.args[:2]
    count = _kind_for(kind).count
    is_pair = isinstance(index_kind, types.BaseTuple)
    wanted = types.UniTuple(types.intp, 2) if is_pair else types.intp
    index = context.cast(builder, args[1], index_kind, wanted)
    if context.enable_boundscheck:
        start = builder.extract_value(index, 1) if is_pair else index
        last = builder.add(start, cgutils.intp_t(count - 1))
        last = builder.insert_value(index, last, 1) if is_pair else last
        item_pointer(context, builder, kind, args[0], last)
    first = item_pointer(context, builder, kind, args[0], index)
    return builder.bitcast(
        first, ir.VectorType(context.get_data_type(kind.dtype), count).as_pointer()
    )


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
def rounded(_: Any, first: Any, second: Any) -> Any:
    """Join two sets of lanes into rough ones."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        order = ir.VectorType(_INDEX, ROUGH_LANES)(list(range(ROUGH_LANES)))
        return builder.fptrunc(builder.shuffle_vector(*args, order), context.get_value_type(_rough))

    return _rough(first, second), generate


@extending.intrinsic
def splat(_: Any, number: Any) -> Any:
    """Repeat a number across the lanes."""
    return _lanes(number), _lowering(lambda builder, value: value)


@extending.intrinsic
def count_from(_: Any, start: Any) -> Any:
    """Return start, start + 1, ..."""
    steps = _DOUBLES([float(i) for i in range(LANES)])
    return _lanes(start), _lowering(lambda builder, value: builder.fadd(value, steps))


@extending.intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    return _lanes(mask, a, b), _lowering(ir.IRBuilder.select)


@extending.intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """The larger of each pair; `b` if either is NaN."""
    return _lanes(a, b), _lowering(_larger)


@extending.intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    """The smaller of each pair; `b` if either is NaN."""
    return _lanes(a, b), _lowering(_smaller)


@extending.intrinsic
def lane_bits(_: Any, mask: Any) -> Any:
    """Return a mask as an integer, with the first lane in the lowest bit."""

    def emit(builder: Any, bits: Any) -> Any:
        return builder.zext(builder.bitcast(bits, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(mask), _lowering(emit)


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
                term = _repeat(builder, builder.load(builder.gep(series, [_INDEX(0), index])))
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
