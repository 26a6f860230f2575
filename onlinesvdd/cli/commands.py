"""The commands and their options. Whatever is slow to import waits until a command runs."""

import functools
import io
import sys
import warnings
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Any

import click

from onlinesvdd import __version__
from onlinesvdd.cli import arguments
from onlinesvdd.cli.console import note
from onlinesvdd.cli.options import Inputs, reading_options

Command = Callable[..., None]
INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)
# An option that may be given several times, each with a list of its own.
LISTS: dict[str, Any] = {
    "multiple": True,
    "callback": lambda _context, _option, lists: tuple(chain.from_iterable(lists)) or None,
}

option = click.option
window = option("--window", metavar="N", type=click.IntRange(1), help="Rows that the model holds.")
state = option("--state", type=OUTPUT, help="Checkpoint to this file, and resume from it.")
scores = option("--scores", metavar="OUT.csv", type=OUTPUT, help="Write every row's score.")
report = option("--report", metavar="OUT.html", type=OUTPUT, help="Write an offline report.")
as_json = option("--json", "as_json", is_flag=True, help="Print the results as JSON Lines.")

MONITOR_OPTIONS = [
    option(
        "--sensitivity",
        metavar="X",
        type=arguments.positive,
        help="Higher opens more incidents. A new monitor has 1.",
    ),
    option(
        "--direction",
        metavar="A=up",
        type=arguments.directions,
        help="Only this way is a fault of this sensor: up, down or both.",
        **LISTS,
    ),
    option(
        "--tolerance",
        metavar="A=0.5",
        type=arguments.tolerances,
        help="A smaller deviation of this sensor is no fault.",
        **LISTS,
    ),
    option(
        "--context",
        metavar="A,B",
        type=arguments.names,
        help="Columns that are conditions, such as load or mode, and are never blamed.",
        **LISTS,
    ),
    option(
        "--period",
        metavar="P",
        type=arguments.period,
        help="The cycles: rows, times such as 1d,7d, none, or auto to find them.",
    ),
    option("--warm-up", metavar="N", type=click.IntRange(1), help="Rows learned before judging."),
    option(
        "--accept-after",
        metavar="N",
        type=arguments.patience,
        help="When an incident becomes the new normal: after N rows, a time such as 2h, or never.",
    ),
    option(
        "--alarm-rate",
        metavar="P",
        type=click.FloatRange(0, 0.5, min_open=True),
        help="The share of normal rows that alarm, such as 0.01.",
    ),
    option(
        "--model",
        type=click.Choice(["svdd", "ellipsoid"], case_sensitive=False),
        help="The shape of normal behaviour. A new monitor has svdd.",
    ),
    window,
]


def monitor_options(command: Command) -> Command:
    return functools.reduce(lambda inner, add: add(inner), reversed(MONITOR_OPTIONS), command)


def _given(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="onlinesvdd")
def main() -> None:
    """Find incidents and changes in sensor logs and live feeds."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name must not end the run
    click.get_current_context().with_resource(warnings.catch_warnings())
    warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")


@main.command()
@state
@option(
    "--notify",
    metavar="URL",
    multiple=True,
    envvar="ONLINESVDD_NOTIFY",
    show_envvar=True,
    help="Send a notice to this Apprise URL when an incident opens or ends.",
)
@option(
    "--metrics",
    metavar="[HOST:]PORT",
    type=arguments.address,
    help="Serve Prometheus, on loopback unless a host is given.",
)
@option("--freeze", is_flag=True, help="Judge by what the state has learned, and learn no more.")
@scores
@report
@as_json
@monitor_options
@reading_options
def monitor(
    inputs: Inputs,
    state: Path | None,
    notify: tuple[str, ...],
    metrics: tuple[str, int] | None,
    freeze: bool,
    scores: Path | None,
    report: Path | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Report incidents, and the sensors behind them.

    FILE is CSV, TSV, JSON Lines, Parquet or a workbook. With -, each row of standard input is
    judged as it arrives. An incident is printed when it opens and again when it ends.
    """
    from onlinesvdd.cli.run import run
    from onlinesvdd.cli.safety import Outputs

    outputs = Outputs(state, scores, report)
    run("monitor", _given(settings), inputs, outputs, as_json, notify, metrics, freeze)


@main.command()
@option("--state", type=OUTPUT, required=True, help="Write the trained state to this file.")
@option("--exclude", metavar="PERIODS.csv", type=INPUT, help="Leave out these start,end periods.")
@monitor_options
@reading_options
def train(inputs: Inputs, state: Path, exclude: Path | None, **settings: Any) -> None:
    """Learn known-good history, so that `monitor --state` judges from its first row."""
    from onlinesvdd.cli.train import train

    train(_given(settings), inputs, state, exclude)


@main.command()
@option("--label", metavar="COL", help="The column that is 1 or true during a failure.")
@option("--failures", metavar="PERIODS.csv", type=INPUT, help="The failures, as start,end.")
@option("--state", type=INPUT, help="Start from this state, which is left as it is.")
@report
@as_json
@monitor_options
@reading_options
def backtest(
    inputs: Inputs,
    label: str | None,
    failures: Path | None,
    state: Path | None,
    report: Path | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Count the known failures that would have paged, and the false pages, by sensitivity."""
    if (label is None) == (failures is None):
        raise click.UsageError("Give either --label COL or --failures PERIODS.csv.")
    from onlinesvdd.cli.backtest import run_backtest

    run_backtest(_given(settings), inputs, state, label, failures, report, as_json)


@main.command()
@option(
    "--run-length",
    metavar="N",
    type=click.IntRange(1),
    help="The mean number of rows between false alarms, such as 10000.",
)
@window
@state
@scores
@report
@as_json
@reading_options
def changes(
    inputs: Inputs,
    state: Path | None,
    scores: Path | None,
    report: Path | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Report lasting changes in how the sensors behave.

    FILE is CSV, TSV, JSON Lines, Parquet or a workbook. With -, each row of standard input is
    judged as it arrives.
    """
    from onlinesvdd.cli.run import run
    from onlinesvdd.cli.safety import Outputs

    run("changes", _given(settings), inputs, Outputs(state, scores, report), as_json)


@main.command("compile")
@option("--all", "everything", is_flag=True, help="Also the models that no command uses.")
def compile_models(everything: bool) -> None:
    """Fill Numba's cache, so that a server or an image starts at once."""
    from onlinesvdd.cli.precompile import precompile

    precompile(everything)


@main.command()
@option(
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
