"""Records a baseline. One fault can show under several ids, so the search is repeated until no new one turns up."""

import itertools
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from memconform_adapters import SetupError
from memconform_adapters.store import Store
from memconform_model.clauses import ADVISORY

from ..data.baseline import Baseline
from ..data.findings import Trace
from ..data.outcome import NoVerdict
from ..data.report import Report
from ..data.settings import Settings
from ..execute.budget import ENOUGH_CALLS
from ..execute.clock import wait_for_expiry
from ..reports.verdict import gated_report
from .search import search

# An id that one search in four meets escapes 20 searches once in 300 times. A slow store is let off with fewer.
QUIET_ROUNDS = 20
ENOUGH_QUIET_ROUNDS = 4
ENOUGH_SECONDS = 120.0
_MAX_PRODUCTIVE_ROUNDS = 30


def record(
    store: Store,
    settings: Settings,
    baseline: Baseline,
    saved: Sequence[Trace] = (),
    quiet_rounds: int | None = None,
    say: Callable[[str], None] = lambda _: None,
) -> Baseline:
    """Each round is a run of the gate, with another seed, under the baseline so far. Raises if one ends early."""
    baseline, excused, started = replace(baseline.tightened(), excused=()), set[str](), time.monotonic()
    quiet = productive = 0
    for number in itertools.count(1):
        own = replace(settings, seed=settings.seed * 1_000 + number, fail_fast=False)
        outcome = search(store, own, None, baseline.traces("check"), saved if number == 1 else ())
        if outcome.stopped:
            why = f"the run ended early, so no baseline was written: {outcome.stopped}"
            raise SetupError(why) if outcome.setup_error else NoVerdict(why, outcome.advice)
        report = gated_report(outcome, baseline, arguments=[""], seed=own.seed, out=Path())
        # An entry that was made moments ago and does not fail now is flaky, not fixed.
        baseline = baseline.updated(report if number == 1 else replace(report, stale=()))
        excused |= _blocked(report, settings)
        new = sum(not finding.known for finding in report.findings)
        say(f"Round {number}: {report.calls:,} calls, {new} new")
        quiet, productive = (0, productive + 1) if new else (quiet + 1, productive)
        slow = time.monotonic() - started > ENOUGH_SECONDS
        if quiet >= (quiet_rounds or (ENOUGH_QUIET_ROUNDS if slow else QUIET_ROUNDS)):
            break
        if productive >= _MAX_PRODUCTIVE_ROUNDS:
            say("New findings were still turning up, so the gate may find more.")
            break
    return replace(baseline, excused=tuple(sorted(excused)))


def _blocked(report: Report, settings: Settings) -> set[str]:
    """The clauses that went unexercised, unless something other than a fault can explain that."""
    limited = settings.max_calls is not None or settings.max_seconds is not None
    if limited and report.search_calls < ENOUGH_CALLS or all(each.clause in ADVISORY for each in report.findings):
        return set()
    clauses = {clause.id for clause in report.clauses if clause.status == "not_exercised"} - ADVISORY
    if report.declaration and wait_for_expiry(report.declaration) > settings.max_wait:
        return {clause for clause in clauses if not clause.startswith("expiry.")}
    return clauses
