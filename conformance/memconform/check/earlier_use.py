"""Tells whether a finding depends on what earlier examples left in the store.

A store that drops writes once it holds 1,000 rows shrinks to `write; read`, which passes on an empty store. Nothing
is claimed without evidence, and nothing here is run unless there is a finding.
"""

import contextlib
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from msgspec.structs import replace

from memconform_adapters.store import Store

from ..data.findings import Finding
from ..data.outcome import STOPS, Outcome
from ..data.settings import Settings
from ..data.steps import Step, calls_in, depends_on_timing
from ..execute.client import StoreClient
from ..reduce.investigation import CONFIRMATIONS
from ..reduce.player import Player
from .mode import Mode

# A fault that strikes at random fails three replays in a row, and then passes this many, under once in 600 times.
_FRESH_PASSES = 8
_MAX_REFERENCE_CALLS = 300
_MAX_SECONDS = 30.0


def is_in_question(finding: Finding) -> bool:
    """A fault that comes and goes would pass a replay anywhere, so only one that never did is looked into."""
    reliable = finding.reproduced == finding.trials >= CONFIRMATIONS and finding.attempts == 1
    return finding.kind == "check" and reliable and not finding.earlier_use


def can_be_reference(passed: tuple[Step, ...]) -> bool:
    """Whether an example that passed is cheap to play again, and would pass again on an unchanged store."""
    return 0 < calls_in(passed) <= _MAX_REFERENCE_CALLS and not depends_on_timing(passed)


def breaks_what_passed(player: Player[Any], found: Any, finding: Finding, passed: tuple[Step, ...]) -> bool:
    """Whether an example that passed earlier in the run now shows the finding's fault every time."""
    same_fault = player.same_fault(found)

    def shows_it(again: Any) -> bool:
        return same_fault(again) and player.explain(again).symptom == finding.symptom

    return all(player.play(passed, shows_it).found for _ in range(CONFIRMATIONS))


def tried_on_a_fresh_store(
    outcome: Outcome,
    opening: Callable[[], AbstractContextManager[Store]],
    settings: Settings,
    mode_for: Callable[[StoreClient], Mode],
) -> Outcome:
    """Opens the target again, after the run has closed it, and marks the findings whose steps pass there.

    If the new opening still has the run's data, they fail again and nothing is claimed.
    """
    declared, started = outcome.declaration, time.monotonic()
    seconds = _MAX_SECONDS if settings.max_seconds is None else settings.max_seconds - outcome.seconds
    # The shortest go first, since each replay leaves the store less fresh.
    doubtful = sorted(filter(is_in_question, outcome.findings), key=lambda each: calls_in(each.steps))
    if not (doubtful and declared and declared.disposable) or outcome.stopped or seconds <= 0:
        return outcome
    passing, client = set[str](), None
    # The run has its verdict, which no trouble with this opening may change.
    with contextlib.suppress(*STOPS), opening() as store:
        mode = mode_for(client := StoreClient(store, settings))
        for finding in doubtful:
            if time.monotonic() - started > min(seconds, _MAX_SECONDS):
                break
            # Strictly, so that a user's rule that raises is not taken for one that passes.
            player = mode.player_for(finding.as_trace(), strict=True)
            assert player
            replays = (player.play(finding.steps, lambda _: True) for _ in range(_FRESH_PASSES))
            if not any(each.seen or each.gap for each in replays):
                passing.add(finding.id)
    return replace(
        outcome,
        findings=tuple(
            replace(each, earlier_use="passes_when_fresh") if each.id in passing else each for each in outcome.findings
        ),
        calls=outcome.calls + (client.calls if client else 0),
        seconds=round(outcome.seconds + time.monotonic() - started, 2),
    )
