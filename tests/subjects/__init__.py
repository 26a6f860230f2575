"""Every model of a window, described so that the shared tests and the soak can drive it.

Each module here lists its `SUBJECTS`.
"""

import dataclasses
import importlib
import pkgutil
from collections.abc import Callable


@dataclasses.dataclass(frozen=True)
class Subject:
    """`make` takes window_size, scale, max_age and missing. `check` asserts optimality by
    independent code. `label` is a bool, for the models that want one.
    """

    name: str
    make: Callable
    check: Callable
    learn: Callable = lambda model, x, label, w, t: model.learn_one(x, w=w, t=t)
    probe: Callable = lambda model, x: model.score_one(x)
    first_in_first_out: bool = True  # one window, shown by `solution()`, and `forget_one`

    def __repr__(self):
        return self.name


def all_subjects():
    modules = (
        importlib.import_module(f"{__name__}.{m.name}") for m in pkgutil.iter_modules(__path__)
    )
    return [subject for module in modules for subject in module.SUBJECTS]
