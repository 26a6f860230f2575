"""The exact smallest ball or ellipsoid around a sliding window of a stream."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onlinesvdd.models.ellipsoid import Ellipsoid as Ellipsoid
    from onlinesvdd.models.kernel_ellipsoid import KernelEllipsoid as KernelEllipsoid
    from onlinesvdd.models.solution import Solution as Solution
    from onlinesvdd.models.svdd import SVDD as SVDD
    from onlinesvdd.monitoring.change import Change as Change
    from onlinesvdd.monitoring.change import ChangeDetector as ChangeDetector
    from onlinesvdd.monitoring.incident import Incident as Incident
    from onlinesvdd.monitoring.incident import Reading as Reading
    from onlinesvdd.monitoring.monitor import Monitor as Monitor
    from onlinesvdd.storage import dumps as dumps
    from onlinesvdd.storage import load as load
    from onlinesvdd.storage import loads as loads
    from onlinesvdd.storage import save as save

__version__ = "0.1.0"

# Imported on first use, so that `onlinesvdd --help` does not wait for Numba.
_HOMES = {
    "Change": "monitoring.change",
    "ChangeDetector": "monitoring.change",
    "Ellipsoid": "models.ellipsoid",
    "KernelEllipsoid": "models.kernel_ellipsoid",
    "Incident": "monitoring.incident",
    "Monitor": "monitoring.monitor",
    "Reading": "monitoring.incident",
    "SVDD": "models.svdd",
    "Solution": "models.solution",
    "dumps": "storage",
    "load": "storage",
    "loads": "storage",
    "save": "storage",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'onlinesvdd' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"onlinesvdd.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
