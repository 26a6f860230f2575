"""Optional dependencies."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'onlinesvdd.{extra} needs {error.name}: run `pip install "onlinesvdd[{extra}]"`, '
            f'or `pip install ".[{extra}]"` in a clone',
            name=error.name,
        ) from error
