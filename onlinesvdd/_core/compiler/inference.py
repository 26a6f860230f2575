"""Numba's type inference, spared the work that it would repeat for every operator."""

import operator
from typing import Any

from numba import types
from numba.core.imputils import lower_builtin
from numba.core.typing import templates
from numba.cpython.builtins import do_minmax

_signatures: dict[tuple[Any, ...], Any] = {}  # by function and argument types


class Numbers(types.Type):
    """The type of several numbers as one value, which `min` and `max` take lane by lane."""


def _extreme(name: str, beats: Any) -> Any:
    """Return the type of `min` or `max` of numbers, written in place and not compiled apart."""

    class Call(templates.AbstractTemplate):
        key = f"onlinesvdd.{name}"

        def generic(self, args: Any, kws: Any) -> Any:
            are_numbers = all(isinstance(it, types.Number | types.Boolean | Numbers) for it in args)
            if are_numbers and len(args) > 1 and not kws:
                return self.context.unify_types(*args)(*args)
            return None

    @lower_builtin(Call.key, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return do_minmax(context, builder, signature.args, args, beats)

    return types.Function(Call)


_MIN = _extreme("min", operator.lt)
_MAX = _extreme("max", operator.gt)


class Typing:
    """Stands for Numba's typing context, which other code shares and so must stay as it is."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_value_type(self, value: Any) -> Any:
        if value is min or value is max:
            return _MIN if value is min else _MAX
        return self._context.resolve_value_type(value)

    def resolve_function_type(self, function: Any, args: Any, kws: Any) -> Any:
        """Remember the answer. Numba tries dozens of overloads for each sum or subscript."""
        if kws or not (type(function) is types.Function or function is operator.getitem):
            return self._context.resolve_function_type(function, args, kws)
        args = tuple(
            it if isinstance(it, types.StringLiteral) else types.unliteral(it) for it in args
        )
        key = (function, *args)
        if key not in _signatures:
            _signatures[key] = self._context.resolve_function_type(function, args, kws)
        return _signatures[key]

    def resolve_setitem(self, target: Any, index: Any, value: Any) -> Any:
        function = self.resolve_value_type(operator.setitem)
        return self.resolve_function_type(function, (target, index, value), {})
