"""`memconform baseline`"""

import sys
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from memconform_adapters import SetupError
from memconform_adapters.store import DEFAULT_TIMEOUT

from ..check.checking import opened
from ..check.recording import record
from ..data.baseline import (
    DEFAULT_BASELINE,
    NO_BASELINE,
    Baseline,
    read_baseline,
    saved_traces,
    typed_findings,
    write_baseline,
)
from ..data.files import converted, read_json
from ..data.report import REPORT_FORMAT, Report
from ..data.settings import Settings
from ..reports.text import printable
from . import options
from .check import DEFAULTS, MaxSeconds, MaxWait, Skew


def baseline(
    target: options.TargetName = "reference",
    file: Annotated[
        Path, typer.Option("--baseline", metavar="FILE", help="The file to make or bring up to date.")
    ] = DEFAULT_BASELINE,
    source: Annotated[
        Path | None,
        typer.Option("--from", metavar="DIR", help="Do not search: accept the findings of the report in this folder."),
    ] = None,
    quiet_rounds: Annotated[
        int | None, typer.Option(min=1, help="Stop after this many searches in a row find nothing new.")
    ] = None,
    seed: options.Seed = None,
    max_calls: options.MaxCalls = None,
    max_seconds: MaxSeconds = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where earlier runs left traces.")] = options.DEFAULT_OUT,
    option: options.Options = None,
    header: options.Headers = None,
    token: options.Token = None,
    tenant: options.Tenants = None,
    rate: options.Rate = None,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
    max_wait: MaxWait = DEFAULTS.max_wait,
    skew: Skew = DEFAULTS.skew,
    model_port: options.ModelPort = 0,
    destructive: options.Destructive = False,
    files: options.Files = None,
    database: options.Databases = None,
) -> None:
    """Record today's findings, so that `check --baseline` fails only on new ones."""
    before = read_baseline(file) if file.exists() else NO_BASELINE
    if source:
        after = _accepted(before, source if source.is_file() else source / "report.json")
    else:
        settings = Settings(
            seed=options.chosen_seed(seed),
            max_calls=max_calls,
            max_seconds=max_seconds,
            rate=rate,
            tenants=tuple(dict.fromkeys(tenant or ())),
            max_wait=max_wait,
            skew=skew,
            destructive=destructive,
            files=tuple(files or ()),
        )
        with opened(
            options.make_target(target, option, header, token, timeout, model_port, destructive, database)
        ) as store:
            after = record(store, settings, before, saved_traces(out), quiet_rounds, _say)
    write_baseline(after, file)
    print(printable(after.changes_since(before, file)))


def _accepted(before: Baseline, path: Path) -> Baseline:
    report = converted(read_json(path, "report", REPORT_FORMAT), Report, "report", path)
    if report.verdict == "inconclusive" and not report.findings:
        raise SetupError(f"the report {path} has no verdict and no findings, so no baseline was written")
    return before.updated(replace(report, findings=typed_findings(report.findings, "report", path)))


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
