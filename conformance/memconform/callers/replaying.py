"""Runs a caller's trace again. Its steps are the store's past and then one `call`."""

from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from memconform_adapters import SetupError, Unreachable

from ..files import converted
from ..findings import Finding, Trace
from .explaining import explain, why_no_verdict
from .loading import load_caller
from .run import Runner
from .scenario import Event, Scenario


def replay_caller(
    trace: Trace, path: Path, name: str, timeout: float, on_stuck: Callable[[str], object]
) -> Finding | None:
    """The trace's own finding if it is still there, or else any other that the same scenario shows."""
    scenario = _scenario_of(trace, path)
    if ":" not in name:
        raise SetupError(f"{path} is a caller's trace. Name the caller after it, as MODULE:FUNCTION")
    with Runner(load_caller(name, timeout), timeout, on_stuck) as runner:
        for _ in range(trace.attempts):
            run = runner.run(scenario)
            if breach := run.breach(trace.id) or next(iter(run.verdict.breaches), None):
                return explain(run, breach.name)
            if run.why_unfinished:
                raise Unreachable(why_no_verdict(run))
    return None


def _scenario_of(trace: Trace, path: Path) -> Scenario:
    if not trace.steps:
        raise SetupError(f"the trace {path} is damaged: it has no steps")
    call = converted(trace.steps[-1], Scenario, "trace", path)
    return replace(call, past=converted(trace.steps[:-1], tuple[Event, ...], "trace", path))
