"""Programs outside Python that some tests drive."""

import os
import shutil

import pytest


def lacking(reason):
    """Skip the test, or fail it where ONLINESVDD_REQUIRE_TOOLS=1 says that nothing may lack."""
    if os.environ.get("ONLINESVDD_REQUIRE_TOOLS") == "1":
        pytest.fail(f"{reason}, and ONLINESVDD_REQUIRE_TOOLS=1", pytrace=False)
    pytest.skip(reason)


def require_tool(*names):
    """Return the path of the first of these programs that is installed."""
    folders = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"])  # Debian's daemons
    paths = (shutil.which(name, path=folders) for name in names)
    return next(filter(None, paths), None) or lacking(f"{names[0]} is not installed")
