"""Tell LLVM which loads and stores cannot touch the same memory, by type-based alias metadata.

Without it, each store to an array might have changed any struct's fields. A loop then reads every
address and length again for each entry, and is never vectorised.
"""

from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import ir as source
from numba.core import ir_utils

from onlinesvdd._core.compiler.lowering import StructType, classes

ENTRIES = ("entries",)


def region_of(lower: Any, statement: Any) -> tuple[str, ...] | None:
    """Return the memory that a statement reads or writes, as a path in a tree, if it is known.

    Two regions overlap only if one path begins with the other.
    """
    access = statement.value if isinstance(statement, source.Assign) else statement
    kind = getattr(access, "op", type(access))
    if kind in ("getattr", source.SetAttr):
        owner = access.value if kind == "getattr" else access.target
        return (f"field {access.attr}",) if _struct_class(lower, owner) else None
    if kind in ("getitem", "static_getitem"):
        return _entries_of(lower, access.value)
    is_store = kind in (source.SetItem, source.StaticSetItem)
    if is_store and not isinstance(lower.typeof(access.value.name), types.Array):
        return _entries_of(lower, access.target)
    return None


def _struct_class(lower: Any, variable: Any) -> Any:
    kind = lower.typeof(variable.name)
    return classes[kind.name] if isinstance(kind, StructType) else None


def _entries_of(lower: Any, array: Any) -> tuple[str, ...] | None:
    """An array is told from others only if it plainly comes from a struct that shares none."""
    if not isinstance(lower.typeof(array.name), types.Array):
        return None
    origin = ir_utils.guard(ir_utils.get_definition, lower.func_ir, array)
    kind = getattr(origin, "op", None)
    if kind in ("getitem", "static_getitem"):
        return _entries_of(lower, origin.value) or ENTRIES
    if kind == "getattr" and getattr(_struct_class(lower, origin.value), "OWNS_ARRAYS", False):
        return (*ENTRIES, origin.attr)
    return ENTRIES


def mark(module: Any, instructions: Iterable[Any], region: tuple[str, ...]) -> None:
    """Put the loads and stores among `instructions` in a region, but for those of locals."""
    offset = ir.IntType(64)(0)
    node = module.add_metadata(["onlinesvdd"])
    for name in region:
        node = module.add_metadata([name, node, offset])
    tag = module.add_metadata([node, node, offset])
    for instruction in instructions:
        if isinstance(instruction, ir.LoadInstr | ir.StoreInstr):
            pointer = instruction.operands[-1]
            while isinstance(pointer, ir.GEPInstr | ir.CastInstr):
                pointer = pointer.operands[0]
            if not isinstance(pointer, ir.AllocaInstr):
                instruction.set_metadata("tbaa", tag)
