"""Structs whose arrays have an entry for each feature, and whose state is a list of fields."""

from typing import Any, cast

import numpy as np

from onlinesvdd._core.compiler.struct import Struct, struct


@struct
class Fields(Struct):
    """`STORED` names the fields that are state. The names are part of the stored format."""

    STORED = cast(tuple[str, ...], ())

    def export(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in self.STORED}
        return {k: v.copy() if isinstance(v, np.ndarray) else v for k, v in fields.items()}

    def restore(self, state: dict[str, Any]) -> None:
        for name in self.STORED:
            if isinstance(array := getattr(self, name), np.ndarray):
                array[...] = state[name]
            else:
                setattr(self, name, state[name])


@struct
class ByFeature(Fields):
    """`BLANK` names the vectors by feature, each with its value for a new feature."""

    BLANK = cast(dict[str, float], {})

    n_features: int

    def follow(self, kept: np.ndarray, n_features: int) -> None:
        """Keep the features in `kept`, and add new ones after them."""
        for name, blank in self.BLANK.items():
            setattr(self, name, followed(getattr(self, name), kept, n_features, blank))
        self.n_features = n_features

    def export(self) -> dict[str, Any]:
        vectors = {name: getattr(self, name)[: self.n_features].copy() for name in self.BLANK}
        return super().export() | vectors

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        for name in self.BLANK:
            getattr(self, name)[: self.n_features] = state[name]


def followed(array: np.ndarray, kept: np.ndarray, count: int, blank: float) -> np.ndarray:
    """Return the rows in `kept`, then blank ones up to `count`, with spare room to add more."""
    if len(kept) and kept[-1] != len(kept) - 1:
        array[: len(kept)] = array[kept]
    if count > len(array):
        larger = np.zeros((max(count, len(array) * 3 // 2), *array.shape[1:]))
        larger[: len(kept)] = array[: len(kept)]
        array = larger
    array[len(kept) : count] = blank
    return array
