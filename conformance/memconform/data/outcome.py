"""What a run established, before any verdict is drawn. Outcomes of several workers add up."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from memconform_adapters import SetupError, Unreachable
from memconform_model.declaration import Declaration

from .findings import Finding, is_case_of, with_own_id

INTERRUPTED = "interrupted"
#: What ends a run early, with a report that says so.
STOPS = (KeyboardInterrupt, SetupError, Unreachable)


class NoVerdict(Unreachable):
    """Exit status 3, with what to do about it."""

    def __init__(self, why: str, advice: str = "") -> None:
        super().__init__(why)
        self.advice = advice


def advice_for(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "Run it again to the end, or bound it with --max-seconds."
    general = "Check that the store is running and can be reached, and run again. A slow one needs a longer --timeout."
    return "" if isinstance(error, SetupError) else getattr(error, "advice", "") or general


class Depth(Struct, frozen=True):
    """How far a search went. A fault beyond that could not have shown."""

    #: The combinations of steps that were sent, and all that this store's declaration allows.
    covered: int
    combinations: int
    #: The most records or changes in one example.
    largest_volume: int
    #: In characters.
    longest_value: int
    #: What a longer run would add, as short phrases such as "volumes up to 1,030 records".
    untried: tuple[str, ...] = ()


class Outcome(Struct, frozen=True, kw_only=True):
    #: None if the store could not be opened, or the run was not about a store.
    declaration: Declaration | None = None
    #: Clause -> why it does not apply.
    inapplicable: dict[str, str] = {}
    #: How often each clause was exercised, and the other counts of `tallies`.
    exercised: dict[str, int] = {}
    #: None if no store was searched, or by a release that did not measure it.
    depth: Depth | None = None
    #: The tallies that a pass needs beside the clauses.
    required: tuple[str, ...] = ()
    #: What else was not tested: why, and what to do about it.
    gaps: tuple[tuple[str, str], ...] = ()
    #: The vendor's routes and tools that were never called, where it lists them.
    left_out: tuple[str, ...] = ()
    #: The target's options that turned out to be secret.
    secret_options: tuple[str, ...] = ()
    #: Tenant -> records of the suite's that are, or may be, still in it.
    leftovers: dict[str, int] = {}
    findings: tuple[Finding, ...] = ()
    #: Seen once and never again. Not enough to fail a store, but too much to pass it.
    unconfirmed: tuple[Finding, ...] = ()
    #: The ids of baseline entries that no longer fail.
    stale: tuple[str, ...] = ()
    calls: int = 0
    search_calls: int = 0
    seconds: float = 0.0
    notes: tuple[str, ...] = ()
    #: Why the run ended early, if it did, and whether that is for the user to mend.
    stopped: str = ""
    setup_error: bool = False
    advice: str = ""
    #: `--fail-fast` ended the search, so the other clauses had only part of the budget.
    failed_fast: bool = False


def stopped_by(error: BaseException) -> Outcome:
    """`error` is one of `STOPS`."""
    reason = INTERRUPTED if isinstance(error, KeyboardInterrupt) else str(error) or type(error).__name__
    return Outcome(stopped=reason, setup_error=isinstance(error, SetupError), advice=advice_for(error))


def merged(outcomes: Sequence[Outcome]) -> Outcome:
    opened = next((outcome for outcome in outcomes if outcome.declaration), outcomes[0])
    findings: dict[str, Finding] = {}
    for finding in sorted((each for outcome in outcomes for each in outcome.findings), key=_preference):
        earlier = findings.setdefault(finding.id, finding)
        if earlier.known and not (finding.known or finding.same_as) and not is_case_of(finding, earlier):
            findings.setdefault((own := with_own_id(finding)).id, own)
    failed = {finding.clause for finding in findings.values()}
    unconfirmed = {each.id: each for outcome in outcomes for each in outcome.unconfirmed if each.clause not in failed}
    return Outcome(
        declaration=opened.declaration,
        inapplicable=opened.inapplicable,
        exercised=dict(sum((Counter(outcome.exercised) for outcome in outcomes), Counter())),
        depth=_deepest([outcome.depth for outcome in outcomes if outcome.depth]),
        required=tuple(dict.fromkeys(name for outcome in outcomes for name in outcome.required)),
        gaps=tuple(dict.fromkeys(gap for outcome in outcomes for gap in outcome.gaps)),
        left_out=tuple(dict.fromkeys(route for outcome in outcomes for route in outcome.left_out)),
        secret_options=tuple(dict.fromkeys(name for outcome in outcomes for name in outcome.secret_options)),
        leftovers=dict(sum((Counter(outcome.leftovers) for outcome in outcomes), Counter())),
        findings=tuple(findings.values()),
        unconfirmed=tuple(unconfirmed.values()),
        stale=tuple(dict.fromkeys(entry for outcome in outcomes for entry in outcome.stale if entry not in findings)),
        calls=sum(outcome.calls for outcome in outcomes),
        search_calls=sum(outcome.search_calls for outcome in outcomes),
        seconds=max(outcome.seconds for outcome in outcomes),
        notes=tuple(dict.fromkeys(note for outcome in outcomes for note in outcome.notes)),
        stopped=next((outcome.stopped for outcome in outcomes if outcome.stopped), ""),
        setup_error=any(outcome.setup_error for outcome in outcomes),
        advice=next((outcome.advice for outcome in outcomes if outcome.stopped), ""),
        failed_fast=any(outcome.failed_fast for outcome in outcomes),
    )


def _deepest(depths: Sequence[Depth]) -> Depth | None:
    """Searches overlap by an unknown amount, so together they are said to cover only what the best of them did."""
    if not depths:
        return None
    return Depth(
        covered=max(each.covered for each in depths),
        combinations=max(each.combinations for each in depths),
        largest_volume=max(each.largest_volume for each in depths),
        longest_value=max(each.longest_value for each in depths),
        # What none of them tried is in the list of each that could try everything, though perhaps in other words.
        untried=min(depths, key=lambda each: (-each.combinations, len(each.untried), -each.covered)).untried,
    )


def _preference(finding: Finding) -> tuple[bool, bool, int, int]:
    return bool(finding.same_as), not finding.known, len(finding.steps), finding.calls_to_find
