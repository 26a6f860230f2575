"""What --state holds: the model, what it was set up for, and the rows it has seen."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from onlinesvdd import load, save
from onlinesvdd.cli.clock import Clock
from onlinesvdd.cli.console import InputError, listing
from onlinesvdd.cli.consumed import Mark
from onlinesvdd.cli.reading.names import fold
from onlinesvdd.cli.reading.table import Table


@dataclass
class Checkpoint:
    """The names of these fields are part of the stored format."""

    command: str
    settings: dict[str, Any]  # by option, with the defaults filled in
    model: Any
    counts: dict[str | None, int] = field(default_factory=dict)  # of changes, by key
    all_rows: Mark = field(default_factory=Mark)
    last_input: Mark = field(default_factory=Mark)
    sensors: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)  # every one that was seen, folded
    left_out: list[str] = field(default_factory=list)  # those that could not become sensors
    clock: str = ""
    date_order: str | None = None
    scores_path: str | None = None
    scores_bytes: int = 0

    def write(self, path: Path) -> None:
        marks = {"all_rows": asdict(self.all_rows), "last_input": asdict(self.last_input)}
        save(vars(self) | marks, path)

    def adopt(self, table: Table, path: Path | None) -> None:
        """Take on the columns of a table whose first rows are read, if they fit the saved ones."""
        if path and self.sensors:
            self._check_columns(table, path)
        self.clock = table.clock.value
        self.date_order = table.time.order if table.time else None
        self.columns = [fold(name) for name in table.names]
        self.left_out = [fold(name) for name in table.names if not table.may_be_sensor(name)]

    def _check_columns(self, table: Table, path: Path) -> None:
        saved, clock = Clock(self.clock), table.clock
        if saved != clock and not (saved.dated and clock.dated):
            kinds = {Clock.ROWS: "no time", Clock.SECONDS: "elapsed time"}
            was, now = (kinds.get(one, "dates") for one in (saved, clock))
            refuse(path, f"its rows had {was}, and these have {now}")
        usable = {fold(name) for name in table.names if table.may_be_sensor(name)}
        known = (set(self.columns) - set(self.left_out)) | set(map(fold, self.sensors))
        lacking = [name for name in self.sensors if fold(name) not in usable]
        new = [name for name in table.sensors if fold(name) not in known]
        if not table.fixed_columns and (table.key or not (lacking and new)):
            # A message need not hold every sensor, so only the options can be at odds.
            lacking = [name for name in lacking if not table.may_be_sensor(name)]
            new = [name for name in new if fold(name) in self.left_out]
        faults = [f"it watches {listing(lacking)}, which this run lacks"] * bool(lacking)
        faults += [f"it does not know {listing(new)}"] * bool(new)
        if faults:
            refuse(path, ", and ".join(faults))


def resume(path: Path | None, fresh: Checkpoint) -> Checkpoint:
    """Return what is saved at `path`, which must be set up as `fresh` is, or else `fresh`."""
    if path is None or not path.exists():
        return fresh
    try:
        stored = load(path)
        marks = {name: Mark(**stored[name]) for name in ("all_rows", "last_input")}
        saved = Checkpoint(**stored | marks)
    except ValueError as error:
        raise InputError(f"--state {path}: {error}.") from error
    except (TypeError, KeyError) as error:
        raise InputError(f"--state {path} was not written by these commands.") from error
    if saved.command != fresh.command:
        refuse(path, f"it was written by `onlinesvdd {saved.command}`")
    for name, value in saved.settings.items():
        if (wanted := fresh.settings.get(name)) != value:
            option = "--" + name.replace("_", "-")
            was, now = (f"no {option}" if v is None else f"{option} {v}" for v in (value, wanted))
            refuse(path, f"it has {was}, and this run has {now}")
    return saved


def refuse(path: Path, reason: str) -> NoReturn:
    raise InputError(f"The state in {path} does not fit: {reason}. Use another file to start anew.")
