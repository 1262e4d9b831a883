"""`memconform check`"""

from typing import Annotated

import typer

from memconform_adapters.store import DEFAULT_TIMEOUT

from ..checking import check_target
from ..report import make_report
from ..reports.folder import write_reports
from ..reports.terminal import print_report, showing_progress
from ..settings import Settings
from . import options

_DEFAULTS = Settings()


def check(
    target: options.TargetName = "reference",
    seed: options.Seed = None,
    max_calls: options.MaxCalls = None,
    max_seconds: Annotated[float | None, typer.Option(min=0, help="Seconds for the search.")] = None,
    fail_fast: Annotated[bool, typer.Option("--fail-fast", help="Stop at the first confirmed finding.")] = False,
    out: options.Out = options.DEFAULT_OUT,
    option: options.Options = None,
    header: options.Headers = None,
    token: options.Token = None,
    tenant: options.Tenants = None,
    rate: options.Rate = None,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
    max_wait: Annotated[float, typer.Option(min=0, help="The longest wait for a real TTL.")] = _DEFAULTS.max_wait,
    skew: Annotated[float, typer.Option(min=0, help="Seconds by which the store's clock may be off.")] = _DEFAULTS.skew,
    verbose: options.Verbose = False,
) -> None:
    """Test a store against the contract."""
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
        outcome = check_target(store, settings, listener)
    report = make_report(outcome, target=arguments[0], seed=settings.seed, out=out, replay_arguments=arguments)
    print_report(report)
    write_reports(report, out)
    raise typer.Exit(report.exit_status)
