"""`memconform replay`"""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from memconform_adapters import SetupError
from memconform_adapters.store import DEFAULT_TIMEOUT

from ..agents.checking import ADVICE as _ADVICE_FOR_A_CALLER
from ..agents.player import with_scenario
from ..check.checking import opened
from ..check.loop import Loop, warm_up_settings
from ..check.search import MachineMode
from ..data.baseline import is_derived
from ..data.findings import Finding, Trace, read_trace
from ..data.outcome import STOPS, NoVerdict, stopped_by
from ..data.settings import Settings
from ..execute.client import StoreClient
from ..reports.terminal import print_finding, showing_progress
from ..reports.text import indented
from ..reports.verdict import make_report
from . import fuzz, options
from .check_caller import caller_mode, leave

# A trace may have been made with a longer --max-wait than the default.
_MAX_WAIT = 3_600.0
_ADVICE = "Replay it on the store that it was made for, with the same options. -v shows each call."


def replay(
    trace: Annotated[Path, typer.Argument(metavar="TRACE", help="A file from a run's `findings` folder.")],
    target: options.TargetName = "reference",
    option: options.Options = None,
    header: options.Headers = None,
    token: options.Token = None,
    tenant: options.Tenants = None,
    rate: options.Rate = None,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
    verbose: options.Verbose = False,
    allow: fuzz.Allow = None,
    openapi: fuzz.OpenApi = None,
    tenant_token: fuzz.TenantTokens = None,
    destructive: options.Destructive = False,
    files: options.Files = None,
    database: options.Databases = None,
    model_port: options.ModelPort = 0,
) -> None:
    """Run a finding's steps again. Exits 1 if the store still fails them."""
    saved = read_trace(trace)
    settings = Settings(
        rate=rate, tenants=tuple(tenant or ()), max_wait=_MAX_WAIT, destructive=destructive, files=tuple(files or ())
    )
    settings = warm_up_settings(saved, settings)
    if not saved.steps and not is_derived(saved):
        raise NoVerdict(
            f"the trace {trace} has no steps, so it tests nothing", "Replay a file from a run's `findings` folder."
        )
    with ExitStack() as stack:
        if saved.kind == "caller":
            saved, mode = with_scenario(saved, trace), stack.enter_context(caller_mode(saved, trace, target, timeout))
        else:
            store = options.make_target(target, option, header, token, timeout, model_port, destructive, database)
            listener = stack.enter_context(showing_progress(verbose))
            if saved.kind == "fuzz" or tenant_token:
                from ..fuzz.campaign import Campaign
                from ..fuzz.opening import open_api
                from ..fuzz.probes import with_moves

                saved, permissions = (
                    with_moves(saved, trace),
                    fuzz.permissions_of(allow, openapi, tenant_token, destructive),
                )
                mode = Campaign(stack.enter_context(open_api(store, permissions, settings, listener)), settings)
            else:
                mode = MachineMode(
                    StoreClient(stack.enter_context(opened(store)), settings, listener, stops_when_spent=True)
                )
        finding, gap = _replayed(Loop(mode), saved)
    if finding:
        print_finding(finding)
    elif gap:
        advice = _ADVICE_FOR_A_CALLER if saved.kind == "caller" else _ADVICE
        print(f"No verdict: {indented(gap)}\nWhat to do: {advice}", file=sys.stderr)
    elif saved.kind == "caller":
        print("PASS: the caller broke no clause in this scenario.")
    else:
        print(
            f"PASS: the store answered all {len(saved.steps)} steps rightly."
            if saved.steps
            else "PASS: the declaration is in order."
        )
    leave(1 if finding else 3 if gap else 0)


def _replayed(loop: Loop, trace: Trace) -> tuple[Finding | None, str]:
    try:
        if trace.steps:
            finding, gap = loop.replay(trace)
            with loop.budget.on_top(timed=False), loop.state.catching():  # Whatever stops this, the finding stands.
                finding = loop.mode.completed(finding) if finding and finding.places else finding
            return finding, gap
        # The fault was in the declaration itself.
        found = make_report(loop.outcome(), target="", seed=0).findings
        return (replace(found[0], replay="") if found else None), ""
    except STOPS as error:
        stop = stopped_by(error)
        why = loop.mode.stop_reason(stop)
        raise (SetupError(why) if stop.setup_error else NoVerdict(why, stop.advice)) from None
