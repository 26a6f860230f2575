"""A compiler in which an array's index never counts from the end.

Numba tests every index for being negative, which is much of the work in a short scalar loop.
"""

from typing import Any

from numba import types
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering


def _unsigned(signature: Any) -> Any:
    """Return the signature of a getitem or setitem, with an array's integer indices unsigned."""
    container, index, *value = signature.args
    if not isinstance(container, types.Array):
        return signature
    if index == types.intp:
        index = types.uintp
    elif index == types.UniTuple(types.intp, 2):
        index = types.UniTuple(types.uintp, 2)
    return signature.replace(args=(container, index, *value))


class _Lower(Lower):
    def lower_getitem(self, resty: Any, expr: Any, value: Any, index: Any, signature: Any) -> Any:
        return super().lower_getitem(resty, expr, value, index, _unsigned(signature))

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> Any:
        return super().lower_setitem(target, index, value, _unsigned(signature))


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):
    _name = "onlinesvdd_lowering"
    lowering_class = _Lower


class ForwardIndexCompiler(Compiler):
    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (_Lowering if step is NativeLowering else step, text) for step, text in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]
