"""The `onlinesvdd` command."""

from onlinesvdd.cli.commands import main

__all__ = ["main"]
