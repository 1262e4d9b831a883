"""`memconform fuzz`. Schemathesis is imported late, so that other commands do not wait for it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from memconform_adapters import SetupError
from memconform_adapters.store import DEFAULT_TIMEOUT

from ..data.baseline import read_baseline
from ..data.settings import Settings
from ..fuzz.permissions import Permissions
from ..reports.terminal import showing_progress
from ..reports.verdict import gated_report
from . import options
from .check import MaxSeconds
from .ending import finish

Allow = Annotated[
    list[str] | None,
    typer.Option(metavar="'METHOD /PATH'", help="A route that fuzzing may call besides the mapped ones. Repeatable."),
]
OpenApi = Annotated[
    Path | None, typer.Option("--openapi", metavar="FILE", help="The server's OpenAPI document, for fuzzing.")
]
TenantTokens = Annotated[
    list[str] | None,
    typer.Option(metavar="TENANT=SECRET", help="A bearer token that is good for one tenant, for fuzzing. Give two."),
]


def fuzz(
    target: Annotated[str, typer.Argument(metavar="URL", help="A URL, or a TOML adapter for an HTTP API.")],
    seed: options.Seed = None,
    max_calls: options.MaxCalls = None,
    max_seconds: MaxSeconds = None,
    out: options.Out = options.DEFAULT_OUT,
    baseline: options.BaselineFile = None,
    allow: Allow = None,
    openapi: OpenApi = None,
    destructive: options.Destructive = False,
    option: options.Options = None,
    header: options.Headers = None,
    token: options.Token = None,
    tenant_token: TenantTokens = None,
    rate: options.Rate = None,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
    verbose: options.Verbose = False,
    fail_fast: options.FailFast = False,
    model_port: options.ModelPort = 0,
) -> None:
    """Fuzz a store's HTTP endpoints."""
    from ..fuzz.campaign import fuzz_target
    from ..fuzz.probes import with_moves

    accepted = read_baseline(baseline)
    store = options.make_target(target, option, header, token, timeout, model_port, destructive)
    permissions = permissions_of(allow, openapi, tenant_token, destructive)
    settings = Settings(
        seed=options.chosen_seed(seed), max_calls=max_calls, max_seconds=max_seconds, rate=rate, fail_fast=fail_fast
    )
    arguments = [*options.replay_arguments(store, Settings(destructive=destructive)), *permissions.arguments()]
    with showing_progress(verbose) as listener:
        known = [with_moves(trace, baseline or Path()) for trace in accepted.traces("fuzz")]
        outcome = fuzz_target(store, permissions, settings, listener, [*accepted.traces("check"), *known])
    report = gated_report(outcome, accepted, arguments=arguments, seed=settings.seed, out=out, command="fuzz")
    finish(report, out, verbose)


def permissions_of(
    allow: Sequence[str] | None, openapi: Path | None, tenant_tokens: Sequence[str] | None, destructive: bool
) -> Permissions:
    pairs = [entry.strip().partition("=") for entry in tenant_tokens or ()]
    tokens = {tenant: secret for tenant, _, secret in pairs}
    # The text is not quoted back: it may be a secret.
    if not all(tenant and re.fullmatch(r"[!-~]+", secret) and secret != "..." for tenant, secret in tokens.items()):
        raise SetupError("--tenant-token takes TENANT=SECRET, with the tenant's real token")
    if pairs and not len(pairs) == len(tokens) == len(set(tokens.values())) == 2:
        raise SetupError("give --tenant-token twice, for two tenants with different tokens")
    return Permissions(allow=tuple(allow or ()), openapi=openapi, tenant_tokens=tokens, destructive=destructive)
