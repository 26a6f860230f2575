"""Numba's compiler, with two changes to the code that it writes, and shortcuts to its work.

An array's index never counts from the end. Numba tests every index for being negative, which is
much of the work in a short scalar loop.

A product is fused with the sum that it is written in, and never otherwise. Left to choose, LLVM
fuses by what it has inlined, so two copies of a function round differently.
"""

import gc
import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import (
    InlineOverloads,
    IRLegalization,
    NativeLowering,
    NopythonRewrites,
)
from numba.core.untyped_passes import InlineClosureLikes

from onlinesvdd._core.compiler.aliasing import mark, region_of
from onlinesvdd._core.compiler.inference import Typing

# A compile makes millions of objects. At Python's usual pace, collecting takes a tenth of its time.
OBJECTS_PER_COLLECTION = 100_000

# Our code has no closures and no expressions on whole arrays, counts no references, and leaves
# inlining to LLVM.
_NEEDLESS = (InlineClosureLikes, NopythonRewrites, IRLegalization, InlineOverloads)


class OwnIndex(types.Type):
    """The type of an array's last index that writes its own code for a getitem and a setitem."""

    def get_item(self, context: Any, builder: Any, signature: Any, args: Any) -> Any:
        raise NotImplementedError

    def set_item(self, context: Any, builder: Any, signature: Any, args: Any) -> None:
        raise NotImplementedError


def own_index(container: Any, index: Any) -> OwnIndex | None:
    last = index[-1] if isinstance(index, types.Tuple) and len(index) else index
    return last if isinstance(container, types.Array) and isinstance(last, OwnIndex) else None


def _unsigned(signature: Any) -> Any:
    """Return the signature of a getitem or setitem, with an array's integer index unsigned."""
    container, index, *value = signature.args
    if isinstance(container, types.Array) and index == types.intp:
        return signature.replace(args=(container, types.uintp, *value))
    return signature


def _is_one_number(signature: Any) -> bool:
    """Whether a getitem or setitem is of a single entry of an array."""
    container, index, *_ = signature.args
    return isinstance(container, types.Array) and (
        index == types.UniTuple(types.intp, container.ndim)
        or (index == types.intp and container.ndim == 1)
    )


def item_pointer(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    """Return the address of an array's entry, in a tenth of the instructions that Numba writes."""
    model = context.data_model_manager[kind]
    data, shape, strides = (model.get(builder, array, it) for it in ("data", "shape", "strides"))
    indices = [index] if index.type == cgutils.intp_t else cgutils.unpack_tuple(builder, index)
    sizes = (cgutils.unpack_tuple(builder, it) for it in (shape, strides))
    return cgutils.get_item_pointer2(
        context, builder, data, *sizes, kind.layout, indices, boundscheck=context.enable_boundscheck
    )


def _is_operation(value: Any, *names: str) -> bool:
    return isinstance(value, ir.Instruction) and value.opname in names


def call_llvm(builder: Any, name: str, *values: Any) -> Any:
    """Call one of LLVM's functions whose arguments and result are all of one type."""
    kind = values[0].type
    if isinstance(kind, ir.VectorType):
        suffix = f"v{kind.count}{kind.element.intrinsic_name}"
    else:
        suffix = kind.intrinsic_name
    signature = ir.FunctionType(kind, [kind] * len(values))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, values)


def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c, rounded once if the CPU can do that."""
    return call_llvm(builder, "fmuladd", a, b, c)


def _fused(builder: Any, result: Any) -> Any:
    """Return `result`, as one operation if it is a sum or a difference with a product in it."""
    if not _is_operation(result, "fadd", "fsub"):
        return result
    left, right = result.operands
    signed = builder.fneg if result.opname == "fsub" else lambda value: value
    if _is_operation(right, "fmul"):
        a, b = right.operands
        return multiply_add(builder, signed(a), b, left)
    if _is_operation(left, "fmul"):
        a, b = left.operands
        return multiply_add(builder, a, b, signed(right))
    return result


class _Lower(Lower):
    def lower_inst(self, statement: Any) -> None:
        instructions = self.builder.block.instructions
        n_before = len(instructions)
        super().lower_inst(statement)
        if region := region_of(self, statement):
            mark(self.module, instructions[n_before:], region)

    def lower_binop(self, resty: Any, expr: Any, op: Any) -> Any:
        if op in (operator.pow, operator.ipow):  # Only this has special code for a constant.
            return _fused(self.builder, super().lower_binop(resty, expr, op))
        context = self.context
        typing = Typing(context.typing_context)
        function = typing.resolve_value_type(op)
        signature = typing.resolve_function_type(function, self.fndesc.calltypes[expr].args, {})
        operands = list(map(self._cast_var, (expr.lhs, expr.rhs), signature.args))
        result = context.get_function(function, signature)(self.builder, operands)
        return _fused(
            self.builder, context.cast(self.builder, result, signature.return_type, resty)
        )

    def lower_getitem(self, resty: Any, expr: Any, value: Any, index: Any, signature: Any) -> Any:
        if own := own_index(*signature.args):
            args = list(map(self._cast_var, (value, index), signature.args))
            return own.get_item(self.context, self.builder, signature, args)
        if not _is_one_number(signature):
            return super().lower_getitem(resty, expr, value, index, _unsigned(signature))
        dtype = signature.args[0].dtype
        item = self.context.unpack_value(self.builder, dtype, self._item(value, index, signature))
        return self.context.cast(self.builder, item, dtype, resty)

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> Any:
        if own := own_index(*signature.args[:2]):
            args = list(map(self._cast_var, (target, index, value), signature.args))
            return own.set_item(self.context, self.builder, signature, args)
        if not _is_one_number(signature):
            return super().lower_setitem(target, index, value, _unsigned(signature))
        dtype = signature.args[0].dtype
        pointer = self._item(target, index, signature)
        return self.context.pack_value(self.builder, dtype, self._cast_var(value, dtype), pointer)

    def _item(self, array: Any, index: Any, signature: Any) -> Any:
        values = map(self._cast_var, (array, index), signature.args)
        return item_pointer(self.context, self.builder, signature.args[0], *values)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):
    _name = "onlinesvdd_lowering"
    lowering_class = _Lower


class Pipeline(Compiler):
    def define_pipelines(self) -> Any:
        self.state.typingctx = Typing(self.state.typingctx)
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (_Lowering if step is NativeLowering else step, text)
            for step, text in pipeline.passes
            if step not in _NEEDLESS
        ]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        usual = gc.get_threshold()
        try:
            gc.set_threshold(usual[0] and max(usual[0], OBJECTS_PER_COLLECTION))
            return super().compile_extra(function)
        finally:
            gc.set_threshold(*usual)
