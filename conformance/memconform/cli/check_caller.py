"""`memconform check-caller`"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from memconform_adapters import SetupError
from memconform_model.clauses import CALLER_CLAUSES

from ..agents import checking
from ..agents.loading import DEFAULT_TIMEOUT, load_caller
from ..agents.run import Runner
from ..check.loop import warm_up_settings
from ..check.mode import Mode
from ..data.baseline import read_baseline
from ..data.findings import Trace
from ..data.outcome import STOPS, Outcome, stopped_by
from ..data.settings import Settings
from ..reports.verdict import gated_report
from . import options
from .ending import publish

_GRACE_SECONDS = 3.0


def check_caller(
    caller: Annotated[
        str,
        typer.Argument(metavar="MODULE:FUNCTION", help="A function(store, fetch, scope, key), or a LangGraph node."),
    ],
    seed: options.Seed = None,
    out: options.Out = options.DEFAULT_OUT,
    timeout: Annotated[float, typer.Option(min=0.01, help="Seconds to wait for one call.")] = DEFAULT_TIMEOUT,
    max_seconds: Annotated[float, typer.Option(min=0, help="Seconds for the search.")] = checking.DEFAULT_MAX_SECONDS,
    baseline: options.BaselineFile = None,
    fail_fast: options.FailFast = False,
) -> None:
    """Test agent code that reads, fetches and writes."""
    chosen, accepted, stdout, stderr = options.chosen_seed(seed), read_baseline(baseline), sys.stdout, sys.stderr

    def finish(outcome: Outcome) -> int:
        report = gated_report(
            outcome, accepted, arguments=[caller], seed=chosen, out=out, command="check-caller", clauses=CALLER_CLAUSES
        )
        with redirect_stdout(stdout), redirect_stderr(stderr):
            return publish(report, out)

    def abandon(outcome: Outcome) -> None:
        status = 2
        try:
            status = finish(outcome)
        finally:
            _exit_now(status)

    try:
        function = load_caller(caller, timeout)
        with _silenced():
            outcome = checking.check_caller(
                function,
                chosen,
                name=caller,
                timeout=timeout,
                max_seconds=max_seconds,
                on_stuck=abandon,
                baseline=accepted.traces("caller"),
                fail_fast=fail_fast,
            )
    except STOPS as error:
        outcome = stopped_by(error)
    leave(finish(outcome))


@contextmanager
def caller_mode(trace: Trace, path: Path, caller: str, timeout: float) -> Iterator[Mode]:
    """For `memconform replay`."""

    def abandon(why: str) -> None:
        print(
            f"No verdict: the caller {why}, and could not be interrupted\nWhat to do: {checking.ADVICE}",
            file=sys.stderr,
        )
        _exit_now(3)

    if ":" not in caller:
        raise SetupError(f"{path} is a caller's trace. Name the caller after it, as MODULE:FUNCTION")
    with Runner(load_caller(caller, timeout), timeout, abandon) as runner:
        yield checking.CallerMode(runner, warm_up_settings(trace, Settings()))


@contextmanager
def _silenced() -> Iterator[None]:
    """A caller that prints would do so over a thousand times. `replay` shows what it prints."""
    # Left open: a logging handler that the caller makes meanwhile keeps hold of it.
    nowhere = Path(os.devnull).open("w", errors="replace")  # noqa: SIM115
    with redirect_stdout(nowhere), redirect_stderr(nowhere):
        yield


def leave(status: int) -> NoReturn:
    """Python waits for threads before it exits, and one that the caller started may never end."""
    if any(not thread.daemon for thread in threading.enumerate() if thread is not threading.main_thread()):
        timer = threading.Timer(_GRACE_SECONDS, _exit_now, [status])
        timer.daemon = True
        timer.start()
    raise typer.Exit(status)


def _exit_now(status: int) -> NoReturn:
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream:
            stream.flush()
    os._exit(status)
