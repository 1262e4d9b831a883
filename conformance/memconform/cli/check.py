"""`memconform check`"""

from typing import Annotated

import typer

from memconform_adapters import SetupError
from memconform_adapters.store import DEFAULT_TIMEOUT

from ..check.checking import check_target
from ..data.baseline import read_baseline, saved_traces
from ..data.settings import Settings
from ..parallel.run import gateways_for, run_one_shard, run_shards
from ..parallel.shards import MAX_SHARDS, Split
from ..reports.terminal import showing_progress
from ..reports.verdict import gated_report
from . import options
from .ending import finish

DEFAULTS = Settings()

MaxSeconds = Annotated[float | None, typer.Option(min=0, help="Seconds for the search, shrinking included.")]
MaxWait = Annotated[float, typer.Option(min=0, help="The longest wait for a real TTL.")]
Skew = Annotated[float, typer.Option(min=0, help="Seconds by which the store's clock may be off.")]


def check(
    target: options.TargetName = "reference",
    seed: options.Seed = None,
    max_calls: options.MaxCalls = None,
    max_seconds: MaxSeconds = None,
    fail_fast: options.FailFast = False,
    out: options.Out = options.DEFAULT_OUT,
    baseline: options.BaselineFile = None,
    workers: options.Workers = None,
    tx: options.Gateways = None,
    shards: Annotated[int | None, typer.Option(min=1, max=MAX_SHARDS, help="Parts to split the run into.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Keep the shards that the last run finished.")] = False,
    shard: Annotated[str | None, typer.Option(metavar="K/N", help="Run one part, for `memconform merge`.")] = None,
    option: options.Options = None,
    header: options.Headers = None,
    token: options.Token = None,
    tenant: options.Tenants = None,
    rate: options.Rate = None,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
    max_wait: MaxWait = DEFAULTS.max_wait,
    skew: Skew = DEFAULTS.skew,
    verbose: options.Verbose = False,
    model_port: options.ModelPort = 0,
    destructive: options.Destructive = False,
    files: options.Files = None,
    database: options.Databases = None,
) -> None:
    """Test a store against the contract."""
    accepted = read_baseline(baseline)
    store = options.make_target(target, option, header, token, timeout, model_port, destructive, database)
    settings = Settings(
        seed=options.chosen_seed(seed),
        max_calls=max_calls,
        max_seconds=max_seconds,
        fail_fast=fail_fast,
        rate=rate,
        tenants=tuple(dict.fromkeys(tenant or ())),
        max_wait=max_wait,
        skew=skew,
        destructive=destructive,
        files=tuple(files or ()),
    )
    arguments = options.replay_arguments(store, settings)
    split = Split(arguments=tuple(arguments), settings=settings, baseline=accepted, shards=1)
    sharded = workers or tx or shards or resume
    if shard and sharded:
        raise SetupError("--shard runs one part in this process, so it cannot go with -n, --tx, --shards or --resume")
    with showing_progress(verbose) as listener:
        if shard:
            outcome = run_one_shard(store, split, shard, out, listener)
        elif sharded:
            split, outcome = run_shards(store, split, gateways_for(workers, tx or ()), out, listener, shards, resume)
        else:
            outcome = check_target(store, settings, listener, accepted.traces("check"), saved_traces(out))
    report = gated_report(outcome, accepted, arguments=arguments, seed=split.settings.seed, out=out)
    finish(report, out, verbose)
