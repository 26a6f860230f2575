"""One description of a model's state, for storage, pickle, deepcopy and river's clone."""

import copy
import inspect
from typing import Any, Self

from river import base

State = dict[str, Any]


class Storable(base.Base):
    """A model is its constructor's arguments plus what `_export_state` returns.

    The state is a dict of plain values, containers, NumPy arrays and other `Storable`s. It holds
    what was learned, never a cache, and its names are part of the stored format.
    """

    def _export_state(self) -> State:
        raise NotImplementedError

    def _import_state(self, state: State) -> None:
        """Take over `state`, on a model that has just been constructed."""
        raise NotImplementedError

    def _arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def __getstate__(self) -> tuple[dict[str, Any], State]:
        return self._arguments(), self._export_state()

    def __setstate__(self, stored: tuple[dict[str, Any], State]) -> None:
        arguments, state = stored
        type(self).__init__(self, **arguments)
        self._import_state(state)

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """Return a model with the same parameters, and what was learned if `include_attributes`."""
        clone = super().clone(new_params)
        if include_attributes:
            clone._import_state(copy.deepcopy(self._export_state()))
        return clone
