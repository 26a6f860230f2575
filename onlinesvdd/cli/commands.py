"""The commands and their options. Whatever is slow to import waits until a command runs."""

import codecs
import io
import re
import sys
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

import click

from onlinesvdd import __version__
from onlinesvdd.cli.options import Columns, Files

OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)
UNITS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}


def _patience(text: str) -> int | timedelta | str:
    if text.lower() == "never":
        return "never"
    if text.isdigit() and int(text):
        return int(text)
    found = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([a-z]+)", text.lower())
    if not (found and found[2] in UNITS and float(found[1])):
        raise ValueError(f"{text!r} is not a count of rows, a time such as 30min or 2h, or never.")
    return timedelta(seconds=float(found[1]) * UNITS[found[2]])


def _encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise ValueError(f"{name!r} is not a text encoding.") from None
    return "utf-8-sig" if codecs.lookup(name).name == "utf-8" else name


def _common_options(command: Callable[..., None]) -> Callable[..., None]:
    option = click.option
    decorators = [
        click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True)),
        option("--window", metavar="N", type=click.IntRange(1), help="Rows that the model holds."),
        option("--time", metavar="COL", help="The time column, where it is not obvious."),
        option("--key", metavar="COL", help="Keep a model for each value of this column."),
        option("--columns", metavar="A,B", multiple=True, help="Use only these sensors."),
        option("--ignore", metavar="A,B", multiple=True, help="Leave these columns out."),
        option("--state", type=OUTPUT, help="Checkpoint to this file, and resume from it."),
        option("--scores", metavar="OUT.csv", type=OUTPUT, help="Write every row's score."),
        option("--report", metavar="OUT.html", type=OUTPUT, help="Write an offline report."),
        option("--json", "as_json", is_flag=True, help="Print the results as JSON Lines."),
        option(
            "--dates",
            type=click.Choice(["dmy", "mdy", "ymd"], case_sensitive=False),
            help="The order of day, month and year, where it is ambiguous.",
        ),
        option(
            "--decimal",
            type=click.Choice(["point", "comma"], case_sensitive=False),
            help="The decimal mark, where it is ambiguous.",
        ),
        option("--encoding", metavar="NAME", type=_encoding, default="utf-8", show_default=True),
    ]
    for decorator in reversed(decorators):
        command = decorator(command)
    return command


def _run(command: str, settings: dict[str, Any], given: dict[str, Any]) -> None:
    from onlinesvdd.cli.run import run

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name must not end the run
    path = None if given["file"] == "-" else Path(given["file"])
    files = Files(path, given["encoding"], given["state"], given["scores"], given["report"])
    columns = Columns(
        time=given["time"],
        key=given["key"],
        columns=",".join(given["columns"]),
        ignore=",".join(given["ignore"]),
        dates=given["dates"],
        decimal={"point": ".", "comma": ","}.get(given["decimal"]),
    )
    run(command, settings | {"window": given["window"]}, files, columns, given["as_json"])


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="onlinesvdd")
def main() -> None:
    """Find incidents and changes in sensor logs and live feeds."""


@main.command()
@click.option(
    "--model",
    type=click.Choice(["svdd", "ellipsoid"], case_sensitive=False),
    default="svdd",
    show_default=True,
    help="The shape of normal behaviour.",
)
@click.option(
    "--alarm-rate",
    metavar="P",
    type=click.FloatRange(0, 0.5, min_open=True),
    help="The share of normal rows that alarm, such as 0.01.",
)
@click.option(
    "--accept-after",
    metavar="N",
    type=_patience,
    help="When an incident becomes the new normal: after N rows, a time such as 2h, or never.",
)
@_common_options
def monitor(model: str, alarm_rate: float | None, accept_after: Any, **given: Any) -> None:
    """Report incidents, and the sensors behind them.

    FILE is CSV, TSV, JSON Lines or Parquet. With -, each row of standard input is judged as it
    arrives. An incident is printed when it opens and again when it ends.
    """
    _run("monitor", {"model": model, "alarm_rate": alarm_rate, "accept_after": accept_after}, given)


@main.command()
@click.option(
    "--run-length",
    metavar="N",
    type=click.IntRange(1),
    help="The mean number of rows between false alarms, such as 10000.",
)
@_common_options
def changes(run_length: int | None, **given: Any) -> None:
    """Report lasting changes in how the sensors behave.

    FILE is CSV, TSV, JSON Lines or Parquet. With -, each row of standard input is judged as it
    arrives.
    """
    _run("changes", {"run_length": run_length}, given)


@main.command()
@click.option(
    "--report",
    metavar="OUT.html",
    type=OUTPUT,
    default="onlinesvdd-demo.html",
    show_default=True,
    help="Where to write the sample report.",
)
def demo(report: Path) -> None:
    """Race HalfSpaceTrees on river's Shuttle data, and write a sample report."""
    from onlinesvdd.cli.demo import run_demo

    run_demo(report)
