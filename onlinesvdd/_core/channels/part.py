"""A struct that follows the stream's features, and whose fields are its stored state."""

from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from onlinesvdd._core.compiler.packs import PACK
from onlinesvdd._core.compiler.simd import padded
from onlinesvdd._core.compiler.struct import Struct, Vector, struct, zeros


@struct
class Part(Struct):
    """Every field is stored under its name, unless `TRANSIENT` lists it.

    `BY_FEATURE` names the arrays with a row for each feature, each with its value for a new
    feature. `BY_COLUMN` does so for the matrices with a column for each, whose rows are read in
    packs. Those and the vectors are padded with new features to whole packs. Nested parts are
    stored too, and follow the features unless `JOINT` lists them.
    """

    BY_FEATURE = cast(dict[str, float], {})
    BY_COLUMN = cast(dict[str, float], {})
    TRANSIENT = cast(tuple[str, ...], ())
    JOINT = cast(tuple[str, ...], ())
    OWNS_ARRAYS = True  # No two fields share memory, and the compiler counts on that.

    n_features: int

    def follow(self, kept: np.ndarray, n_features: int) -> None:
        """Keep the features in `kept`, and add new ones after them."""
        width = padded(n_features, PACK)
        in_block = {}
        for name, blank in self.BY_FEATURE.items():
            if self._hints[name] is Vector:
                in_block[name] = blank
            else:
                array = getattr(self, name)
                count = width if array.ndim == 1 else n_features
                setattr(self, name, _followed(array, kept, count, blank))
        self._follow_in_block(in_block | self.BY_COLUMN, kept, width)
        for name, value in list(vars(self).items()):
            if isinstance(value, Part) and name not in self.JOINT:
                value.follow(kept, n_features)
        self.n_features = n_features

    def _follow_in_block(self, blanks: dict[str, float], kept: np.ndarray, width: int) -> None:
        """These arrays are cut from one block, which is quicker to make and to read than many."""
        arrays = [getattr(self, name) for name in blanks]
        room = arrays[0].shape[-1] if arrays else width
        if width <= room:
            for array, blank in zip(arrays, blanks.values(), strict=True):
                _followed(array.T, kept, width, blank)
            return
        heights = [len(array) if array.ndim == 2 else 1 for array in arrays]
        block = zeros(sum(heights), max(width, padded(room * 3 // 2, PACK)))
        block.T[:] = np.array(list(blanks.values()), float).repeat(heights)
        if len(kept):
            block[:, : len(kept)] = np.vstack(arrays)[:, kept]
        start = 0
        for name, array, height in zip(blanks, arrays, heights, strict=True):
            setattr(self, name, block[start : start + height] if array.ndim == 2 else block[start])
            start += height

    def widen(self, name: str, width: int) -> None:
        """Give a matrix by feature `width` columns, of which the new ones are blank."""
        old = getattr(self, name)
        if old.shape[1] == width:
            return
        wider = np.full((len(old), width), self.BY_FEATURE[name], float)
        wider[:, : old.shape[1]] = old[:, :width]
        setattr(self, name, wider)

    def export(self) -> dict[str, Any]:
        state: dict[str, Any] = {}
        for name, value in self._stored():
            if isinstance(value, Part):
                state[name] = value.export()
            elif name in self.BY_COLUMN:
                state[name] = value[:, : self.n_features].copy()
            elif isinstance(value, np.ndarray):
                state[name] = value[: self.n_features if name in self.BY_FEATURE else None].copy()
            else:
                state[name] = value
        return state

    def restore(self, state: dict[str, Any]) -> None:
        """Take over an exported state, on a part that already follows its features."""
        for name, value in self._stored():
            saved = state[name]
            if isinstance(value, Part):
                value.restore(saved)
            elif self._width(name, saved) != self.n_features:
                raise ValueError(f"the saved model is corrupt: {name} does not match its features")
            elif name in self.BY_COLUMN or (name in self.BY_FEATURE and value.ndim == 1):
                value[..., : self.n_features] = saved
            else:
                setattr(self, name, saved.copy() if isinstance(saved, np.ndarray) else saved)

    def _width(self, name: str, saved: Any) -> int:
        """Return the number of features that a saved field has, if it follows them."""
        if name in self.BY_COLUMN:
            return int(saved.shape[1])
        return len(saved) if name in self.BY_FEATURE else self.n_features

    def _stored(self) -> Iterator[tuple[str, Any]]:
        for name in self._hints:
            if name != "n_features" and name not in self.TRANSIENT:
                yield name, getattr(self, name)


def _followed(array: np.ndarray, kept: np.ndarray, count: int, blank: float) -> np.ndarray:
    """Return the rows in `kept`, then blank ones up to `count`, with spare room to add more."""
    if len(kept) and kept[-1] != len(kept) - 1:
        array[: len(kept)] = array[kept]
    if count > len(array):
        larger = np.zeros((max(count, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
        larger[: len(kept)] = array[: len(kept)]
        array = larger
    array[len(kept) : count] = blank
    return array
