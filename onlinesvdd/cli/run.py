"""One run of `monitor` or `changes`: take a batch, judge it, tell what it held, checkpoint."""

import contextlib
import math
import sys
import time
from collections.abc import Callable, Sequence

import click
from tqdm import tqdm

from onlinesvdd._files import write_atomically
from onlinesvdd.cli import settings
from onlinesvdd.cli.batch import Batch
from onlinesvdd.cli.clock import Clock
from onlinesvdd.cli.console import note, plural
from onlinesvdd.cli.findings import Finding
from onlinesvdd.cli.intake import Intake
from onlinesvdd.cli.judges import JUDGES, IncidentJudge, key_text
from onlinesvdd.cli.memory import HeapTrimmer
from onlinesvdd.cli.options import Inputs
from onlinesvdd.cli.paging.metrics import Metrics
from onlinesvdd.cli.paging.outbox import Notice, Outbox
from onlinesvdd.cli.paging.receivers import Courier, Receiver, open_receivers
from onlinesvdd.cli.paging.silence import Arrivals, Lateness
from onlinesvdd.cli.report.report import Report
from onlinesvdd.cli.safety import Outputs, beside, deferred_signals, guarded
from onlinesvdd.cli.scores import ScoresFile
from onlinesvdd.cli.state.checkpoint import Checkpoint
from onlinesvdd.cli.summary import Summary

CHECKPOINT_SECONDS = 2.0
CHECKPOINT_SHARE = 0.05  # of the run's time, at most: a large fleet is saved less often


def run(
    command: str,
    given: settings.Settings,
    inputs: Inputs,
    outputs: Outputs,
    as_json: bool = False,
    urls: Sequence[str] = (),
    address: tuple[str, int] | None = None,
    freeze: bool = False,
) -> None:
    with (
        deferred_signals() as signals,
        guarded(inputs.paths, outputs),
        contextlib.ExitStack() as stack,
    ):
        receivers = open_receivers(urls)
        metrics = stack.enter_context(contextlib.closing(Metrics(*address))) if address else None
        state = settings.open_state(command, given, inputs.key, outputs.state)
        settings.set_frozen(state, freeze, outputs.state)
        intake = Intake(inputs, state, outputs.state, given, lambda: bool(signals))
        job = Run(intake, state, outputs, as_json, receivers, metrics)
        job.consume(stopped=lambda: bool(signals))
        job.sum_up()
    if signals and not intake.table.live:  # a signal is how a live run is meant to end
        note("Stopped before the end of the file.")
        sys.exit(128 + signals[0])


class Run:
    def __init__(
        self,
        intake: Intake,
        state: Checkpoint,
        outputs: Outputs,
        as_json: bool,
        receivers: list[Receiver],
        metrics: Metrics | None,
    ) -> None:
        self.intake = intake
        self.table = intake.table
        self.state = state
        self.outputs = outputs
        self.as_json = as_json
        self.judge = JUDGES[state.command](state)
        self.summary = Summary(self.judge.noun, state.all_rows.rows)
        self.report = Report(self.summary) if outputs.report else None
        self.scores = self._open_scores()
        self.arrivals = Arrivals(map(key_text, state.members))
        self.outbox = Outbox(state.notices, outputs.state and beside(outputs.state, "notices"))
        self.courier = Courier(receivers, self.outbox) if receivers else None
        self.metrics = metrics
        if metrics:
            metrics.outbox = self.outbox
            metrics.add_findings(self.judge.still_open())
        self._heap = HeapTrimmer()
        self._keys: set[str | None] = set()
        self._unsaved = False
        self._has_news = False
        self._saved_at = -math.inf
        self._save_seconds = 0.0

    def _open_scores(self) -> ScoresFile | None:
        path = self.outputs.scores
        state = self.state
        if path is None:
            return None
        goes_on = state.all_rows.rows > 0 or (self.table.live and not self.outputs.state)
        return ScoresFile(path, goes_on, state.scores_bytes, self.intake.n_opening > 0)

    def consume(self, stopped: Callable[[], bool]) -> None:
        if self.summary.earlier:
            note(f"Resuming a state that has seen {plural(self.summary.earlier, 'row')}.")
        if self.courier and self.table.live:
            self.courier.start()
        try:
            for batch in self.intake.batches(self.summary):
                self._step(batch)
            if not stopped() and (end := self.arrivals.end) is not None:
                keys = map(key_text, self.state.members)
                self._check_silence([Lateness(key, -math.inf, end) for key in keys])
            self._unsaved |= self.intake.has_changed_state
            self._save()
        finally:
            if self.scores:
                self.scores.close()
            if self.courier:
                self.courier.close(kept=bool(self.outputs.state))
        self._save()  # without the notices that have just gone out

    def sum_up(self) -> None:
        summary = self.summary
        path = self.outputs.report
        summary.findings.add(it for it in self.judge.still_open() if it.key in self._keys)
        summary.tell(self.table)
        if path and self.report and summary.rows:
            write_atomically(path, self.report.render(self.table.name, self.table))
            note(f"Report: {path}")
        elif path:
            note(f"There is nothing to report, so {path} is not written.")

    def _step(self, batch: Batch | None) -> None:
        if batch:
            self._judge(batch)
            self._heap.trim_if_due()
        if self.table.live:
            self._check_silence(list(self.arrivals.late()))
        if self.metrics:
            self.metrics.rows_skipped["unreadable"] = self.summary.skipped
            self.metrics.rows_skipped["seen"] = self.summary.resumed
        # An incident that was paged is saved early, so that a restart goes on to tell its end.
        pause = max(
            self._save_seconds / CHECKPOINT_SHARE, CHECKPOINT_SECONDS * (not self._has_news)
        )
        if time.monotonic() >= self._saved_at + pause:
            self._save()

    def _judge(self, batch: Batch) -> None:
        readings, findings, expected, spread = self.judge.update(batch, bands=bool(self.report))
        self._unsaved = True
        self._keys.update(batch.rows_of)
        clock = self.table.clock
        axis = batch.axis
        self._tell(findings)
        self.summary.add_block(batch.keys, axis, readings)
        if batch.times is not None:
            self.arrivals.add_block(batch.rows_of, batch.times)
        if self.metrics:
            self.metrics.add_block(batch.rows_of, axis if clock.dated else None, readings)
        if self.scores:
            stamps = None if batch.times is None else clock.column(axis)
            self.scores.write({"row": batch.numbers, "key": batch.keys, "time": stamps}, readings)
        if self.report:
            self.report.add_block(batch.keys, axis, batch.sensors, readings, expected, spread)

    def _check_silence(self, late: list[Lateness]) -> None:
        if isinstance(self.judge, IncidentJudge) and self.state.known_clock != Clock.ROWS:
            self._tell(self.judge.check_silence(late, self.arrivals.start))

    def _tell(self, findings: list[Finding]) -> None:
        if not findings:
            return
        self._unsaved = True
        clock = self.state.known_clock
        if self.courier:  # first, so that whatever has been printed is sure to be sent
            machine = self.outputs.state.stem if self.outputs.state else self.table.name
            self.outbox.add(Notice.of(found, clock, machine) for found in findings)
            self._has_news = self.table.live
        if self.metrics:
            self.metrics.add_findings(findings)
        with tqdm.external_write_mode():
            told = (it.as_json(clock) if self.as_json else it.as_line(clock) for it in findings)
            click.echo("\n".join(told))
        self.summary.findings.add(findings)

    def _save(self) -> None:
        if not (self.outputs.state and (self._unsaved or self.outbox.unsaved)):
            return
        self._saved_at = time.monotonic()
        if self.scores:  # before the state that counts its lines
            self.state.scores_bytes = self.scores.sync()
        self.state.notices = self.outbox.export()
        self.state.write(self.outputs.state)
        self.outbox.clear_journal()
        self._unsaved = False
        self._has_news = False
        self._save_seconds = time.monotonic() - self._saved_at
