"""Runs one suite of the plugin, with the search, baselines and reports of the command line."""

import contextlib
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from msgspec import Struct
from msgspec.structs import replace

from memconform_adapters import SetupError, Unreachable
from memconform_adapters.store import DEFAULT_TIMEOUT
from memconform_model.clauses import CALLER_CLAUSES

from ..agents.checking import check_caller
from ..agents.loading import load_caller
from ..check.checking import name_of, run_on, with_fresh_replays
from ..check.recording import record
from ..check.search import search
from ..data.arguments import DEFAULT_OUT, chosen_seed, make_target, replay_arguments
from ..data.baseline import NO_BASELINE, Baseline, read_baseline, saved_traces, write_baseline
from ..data.outcome import INTERRUPTED, Outcome, stopped_by
from ..data.report import Report
from ..data.settings import Settings
from ..reports.folder import clear_reports, write_reports
from ..reports.verdict import gated_report, unseen
from .opening import opened_subject
from .options import Options


class Result(Struct, frozen=True):
    report: Report
    out: str
    stopped: str
    excused: tuple[str, ...]
    #: What `--memconform-record` changed.
    recorded: str
    #: What was never seen at work, beyond the clauses.
    unseen: str = ""
    #: The clause whose test ran the search.
    ran_by: str = ""


@dataclass(frozen=True)
class Suite:
    command: str
    subject: object
    fixture: str | None
    options: Options

    def run(self, request: pytest.FixtureRequest, test_id: str, variant: str) -> Result:
        """`variant` names the fixture's parameters. Each variant has a baseline and a folder of its own."""
        clear_reports(request.config.rootpath / _out_of(self.options, test_id, variant))
        subject = request.getfixturevalue(self.fixture) if self.fixture else self.subject
        return _Run(self, subject, request.config, test_id, variant).result()


class _Run:
    def __init__(self, suite: Suite, subject: Any, config: pytest.Config, test_id: str, variant: str) -> None:
        self._suite, self._options, self._config, self._test_id = suite, suite.options, config, test_id
        self._subject = os.fspath(subject) if isinstance(subject, os.PathLike) else subject
        self._root = config.rootpath
        self._out = _out_of(suite.options, test_id, variant)
        self._file = file = Path(suite.options.baseline) if suite.options.baseline else None
        if file and variant:
            self._file = file.with_stem(f"{file.stem}-{_slug(variant)}")
        self._recording = self._file if config.getoption("memconform_record") else None
        self._seed = 0
        self._arguments = [name_of(self._subject)]
        self._baseline, self._recorded = NO_BASELINE, ""

    def result(self) -> Result:
        of_store = self._suite.command == "check"
        seed = self._config.getoption("memconform_seed")
        try:
            self._seed = chosen_seed(self._options.seed if seed is None else seed)
            self._read_baseline()
            # A fixture may have chosen the working folder. Otherwise names are relative to the project's root.
            with contextlib.chdir(Path.cwd() if self._suite.fixture else self._root):
                outcome = self._check_store() if of_store else self._check_caller()
        except (SetupError, Unreachable) as error:
            outcome = stopped_by(error)
        report = self._report(outcome)
        if self._suite.fixture or not isinstance(self._subject, str):
            # The command line cannot name this subject, but the next run of the test replays what this one saved.
            again = shlex.join(["pytest", self._test_id, f"--memconform-seed={self._seed}"])
            report = replace(report, findings=tuple(replace(each, replay=again) for each in report.findings))
        write_reports(report, self._root / self._out)
        if outcome.stopped == INTERRUPTED:
            raise KeyboardInterrupt
        gaps = " ".join(text for gap in unseen(outcome, report.findings) for text in gap)
        excused = self._baseline.excuses(report.findings)
        return Result(report, str(self._out), outcome.stopped, excused, self._recorded, gaps)

    def _report(self, outcome: Outcome) -> Report:
        command = self._suite.command
        return gated_report(
            outcome,
            self._baseline,
            arguments=self._arguments,
            seed=self._seed,
            out=self._out,
            command=command,
            clauses=None if command == "check" else CALLER_CLAUSES,
        )

    def _read_baseline(self) -> None:
        if self._config.getoption("memconform_record") and not self._file:
            self._recorded = "Nothing was recorded: this suite names no `baseline` file."
        if self._file and (self._root / self._file).exists():
            self._baseline = read_baseline(self._root / self._file)
        elif self._file and not self._recording:
            raise SetupError(f"there is no baseline {self._file}. `pytest --memconform-record` makes it")

    def _write_baseline(self, baseline: Baseline, path: Path) -> None:
        write_baseline(baseline, self._root / path)
        self._baseline, self._recorded = baseline, baseline.changes_since(self._baseline, path)

    def _check_store(self) -> Outcome:
        options, saved = self._options, saved_traces(self._root / self._out)
        limits = options.given(
            "max_calls", "max_seconds", "rate", "tenants", "max_wait", "skew", "destructive", "files"
        )
        settings = Settings(seed=self._seed, **limits)
        target = make_target(
            name_of(self._subject),
            (),
            (),
            None,
            options.timeout or DEFAULT_TIMEOUT,
            options.model_port,
            options.destructive,
            options.databases,
        )
        target = replace(target, options=options.options, headers=target.headers | options.headers)
        self._arguments = replay_arguments(target, settings)
        if self._recording:
            with opened_subject(self._subject, target) as store:
                self._write_baseline(record(store, settings, self._baseline, saved), self._recording)
        known = self._baseline.traces("check")
        outcome = run_on(
            opened_subject(self._subject, target), lambda store: search(store, settings, None, known, saved), target
        )
        if not (isinstance(self._subject, str) or callable(self._subject)):
            return outcome  # An adapter that is already made cannot be opened anew.
        return with_fresh_replays(outcome, lambda: opened_subject(self._subject, target), target, settings)

    def _check_caller(self) -> Outcome:
        function = load_caller(self._subject) if isinstance(self._subject, str) else self._subject
        limits, known = self._options.given("timeout", "max_seconds"), self._baseline.traces("caller")
        outcome = check_caller(function, self._seed, name=self._arguments[0], baseline=known, **limits)
        if self._recording and not outcome.stopped:
            self._write_baseline(self._baseline.updated(self._report(outcome)), self._recording)
            return replace(outcome, stale=())
        return outcome


def _out_of(options: Options, test_id: str, variant: str) -> Path:
    return Path(options.out or DEFAULT_OUT / _slug(test_id), _slug(variant))


def _slug(text: str) -> str:
    return re.sub(r"[^\w.]+", "-", text).strip("-.")[-150:]
