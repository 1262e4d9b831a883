"""`memconform check`"""

from pathlib import Path
from typing import Annotated

import typer

from memconform_adapters.store import DEFAULT_TIMEOUT

from ..baseline import gated_report, read_baseline, saved_traces
from ..checking import check_target
from ..reports.folder import write_reports
from ..reports.terminal import print_report, showing_progress
from ..settings import Settings
from . import options

DEFAULTS = Settings()

MaxSeconds = Annotated[float | None, typer.Option(min=0, help="Seconds for the search.")]
MaxWait = Annotated[float, typer.Option(min=0, help="The longest wait for a real TTL.")]
Skew = Annotated[float, typer.Option(min=0, help="Seconds by which the store's clock may be off.")]
BaselineFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Fail only on findings that are not in it.")]


def check(
    target: options.TargetName = "reference",
    seed: options.Seed = None,
    max_calls: options.MaxCalls = None,
    max_seconds: MaxSeconds = None,
    fail_fast: Annotated[bool, typer.Option("--fail-fast", help="Stop at the first confirmed finding.")] = False,
    out: options.Out = options.DEFAULT_OUT,
    baseline: BaselineFile = None,
    option: options.Options = None,
    header: options.Headers = None,
    token: options.Token = None,
    tenant: options.Tenants = None,
    rate: options.Rate = None,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
    max_wait: MaxWait = DEFAULTS.max_wait,
    skew: Skew = DEFAULTS.skew,
    verbose: options.Verbose = False,
) -> None:
    """Test a store against the contract."""
    accepted = read_baseline(baseline)
    store = options.make_target(target, option, header, token, timeout)
    settings = Settings(
        seed=options.chosen_seed(seed),
        max_calls=max_calls,
        max_seconds=max_seconds,
        fail_fast=fail_fast,
        rate=rate,
        tenants=tuple(dict.fromkeys(tenant or ())),
        max_wait=max_wait,
        skew=skew,
    )
    arguments = options.replay_arguments(store, settings.tenants)
    with showing_progress(verbose) as listener:
        outcome = check_target(store, settings, listener, accepted.traces("check"), saved_traces(out))
    report = gated_report(outcome, accepted, arguments=arguments, seed=settings.seed, out=out)
    print_report(report)
    write_reports(report, out)
    raise typer.Exit(report.exit_status)
