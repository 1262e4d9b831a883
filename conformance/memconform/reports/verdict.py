"""Draws the verdict from an outcome."""

import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from msgspec.structs import replace

from memconform_model import profiles, tallies
from memconform_model.clauses import ADVISORY, clauses_of
from memconform_model.coverage import Answer, erasure_gaps
from memconform_model.declaration import Declaration
from memconform_model.names import quoted
from memconform_model.places import listed
from memconform_model.ruling import Symptom

from ..data.arguments import without_options
from ..data.baseline import Baseline, covers, is_derived
from ..data.findings import Finding
from ..data.outcome import Outcome
from ..data.report import ClauseResult, ProfileResult, Report, Verdict
from ..data.steps import flattened
from .answers import answers_of
from .places import out_of_sight, places_of

#: Of the calls. With more, too little of what the store did could be judged.
MAX_UNANSWERED_SHARE = 0.1
_NAMED_TENANTS = 10


def make_report(
    outcome: Outcome,
    *,
    target: str,
    seed: int,
    out: Path = Path(),
    command: str = "check",
    clauses: Iterable[str] | None = None,
    replay_arguments: Sequence[str] | None = None,
    known: Collection[str] = (),
    excused: Collection[str] = (),
) -> Report:
    """`target` and `replay_arguments` must hold no secret.

    `known` are the ids of a baseline's findings, and `excused` the clauses that its faults keep from being exercised.
    """
    declared, found = outcome.declaration, list(outcome.findings)
    clauses = list(clauses or clauses_of(declared.contract if declared else 1))
    exercised, inapplicable = dict(outcome.exercised), dict(outcome.inapplicable)
    if declared and "absence.required" not in inapplicable and "absence.required" in clauses:
        exercised["absence.required"] = 1
        found += _absence_required(declared, found)
    inapplicable |= profiles.seen_to_be_inapplicable(exercised)
    arguments = without_options([target] if replay_arguments is None else replay_arguments, outcome.secret_options)
    accepted = {each.id for each in found if each.known or each.id in known}
    findings = tuple(
        _placed(replace(each, known=(each.same_as or each.id) in accepted), out, arguments) for each in found
    )
    failed = {finding.clause for finding in findings}
    results = tuple(_result(clause, failed, exercised.get(clause, 0), inapplicable) for clause in clauses)
    gaps = list(_gaps(outcome, findings, results, excused))
    verdict, summary = _verdict(outcome, findings, results, gaps)
    summary = f"{summary} {profiles.retention(declared)}".rstrip() if declared else summary
    answers = answers_of(outcome, findings, _too_many_lost(outcome, findings))
    about_store = declared if command == "check" else None
    return Report(
        suite=version("memconform"),
        command=command,
        target=target,
        seed=seed,
        date=datetime.now(UTC).isoformat(timespec="seconds"),
        verdict=verdict,
        summary=summary,
        coverage=answers,
        places=(places := places_of(exercised, findings, answers)),
        out_of_sight=out_of_sight(places, answers),
        left_out=outcome.left_out,
        depth=outcome.depth,
        calls=outcome.calls,
        search_calls=outcome.search_calls,
        seconds=outcome.seconds,
        declaration=declared,
        profiles=tuple(_profiles(about_store, results, outcome, findings, answers)) if about_store else (),
        clauses=results,
        findings=findings,
        unconfirmed=outcome.unconfirmed,
        stale=outcome.stale,
        notes=(
            *outcome.notes,
            *_untidy(outcome),
            *_not_tried(declared, outcome),
            *(profiles.about_absence(about_store) if about_store else ()),
        ),
        exit_status={"pass": 0, "fail": 1, "inconclusive": 2 if outcome.setup_error else 3}[verdict],
        advice=" ".join(dict.fromkeys(advice for _, advice in gaps)).strip() if verdict == "inconclusive" else "",
        leftovers=outcome.leftovers,
        unjudged_races=exercised.get(tallies.UNJUDGED_RACES, 0),
    )


def _untidy(outcome: Outcome) -> Iterator[str]:
    if races := outcome.exercised.get(tallies.UNJUDGED_RACES):
        yield f"Races with too many possible orders to judge, which count for nothing: {races:,}."
    if left := outcome.leftovers:
        tenants = [quoted(tenant) for tenant in left][:_NAMED_TENANTS]
        more = f" and {len(left) - len(tenants):,} more, which report.json names" if len(left) > len(tenants) else ""
        count = sum(left.values())
        yield f"Records that clean-up could not remove: {count:,}, in the tenants {', '.join(tenants)}{more}."


def _not_tried(declared: Declaration | None, outcome: Outcome) -> Iterator[str]:
    if declared and not declared.disposable and outcome.calls:
        yield (
            "Not tried, since the store is not `disposable`: an empty batch, a wildcard or quote in a write or delete, "
            "and any name without the suite's prefix."
        )
    if declared and "slug" in declared.folds and outcome.calls:
        yield "Not tried, since the store makes slugs: names beyond ASCII, and two that differ only in case or signs."


def _absence_required(declared: Declaration, findings: Sequence[Finding]) -> list[Finding]:
    if any(finding.clause == "absence.required" for finding in findings):
        return []
    headline = "a store with receipts, re-creation and scopes hides its deletions from callers"
    if profiles.breaks_absence_required(declared):
        expected = f"the absences {', '.join(declared.possible_absences)} and `recreate: supersede` to be declared"
        seen = f"{', '.join(declared.absences) or 'no absence'} and `recreate: {declared.recreate}`"
        return [
            Finding(id="absence.required", clause="absence.required", headline=headline, expected=expected, seen=seen)
        ]
    # Declaring the absences and then answering `unknown` for a plain deletion comes to the same.
    for finding in findings:
        bare = finding.symptom == Symptom.WRONG_ABSENCE.name and (finding.expected, finding.seen) == (
            "tombstoned",
            "unknown",
        )
        if bare and finding.id == "absence.truthful-forget-read" and len(finding.steps) <= 3:
            return [replace(finding, id="absence.required-forget-read", clause="absence.required", headline=headline)]
    return []


def _placed(finding: Finding, out: Path, arguments: Sequence[str]) -> Finding:
    trace = f"findings/{finding.id}.json"
    rules_out = ("erasure",) if finding.clause in ADVISORY else tuple(profiles.PROFILES_2)
    replay = shlex.join(["memconform", "replay", str(out / trace), *arguments])
    return replace(finding, rules_out=rules_out, trace=trace, replay=replay)


def _result(clause: str, failed: Collection[str], exercised: int, inapplicable: dict[str, str]) -> ClauseResult:
    if clause in failed:
        return ClauseResult(clause, "fail", max(exercised, 1))
    if clause in inapplicable:
        return ClauseResult(clause, "not_applicable", 0, inapplicable[clause])
    return ClauseResult(clause, "pass" if exercised else "not_exercised", exercised)


def _gaps(
    outcome: Outcome, findings: Sequence[Finding], results: Sequence[ClauseResult], excused: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Why a run without a new finding is still no pass, each with what to do about it."""
    if outcome.stopped:
        yield f"The run ended early: {outcome.stopped}", outcome.advice or "Run it again."
        return
    if unconfirmed := [finding.clause for finding in outcome.unconfirmed if finding.clause not in ADVISORY]:
        advice = "Run again with a larger --max-calls. If the store shows changes late, declare a long enough `settle`."
        yield f"Seen once, but not again on replay: {', '.join(dict.fromkeys(unconfirmed))}.", advice
    untested = [result.id for result in results if result.status == "not_exercised" and result.id not in ADVISORY]
    if missing := [clause for clause in untested if clause not in excused]:
        advice = "Raise --max-calls or --max-seconds, and see the notes. Do not declare what the store cannot do."
        yield f"Not exercised: {', '.join(missing)}.", advice
    yield from unseen(outcome, findings)


def unseen(outcome: Outcome, findings: Sequence[Finding] = ()) -> Iterator[tuple[str, str]]:
    """The gaps that no clause's status shows. A fault that is already a finding explains its own."""
    counts = outcome.exercised
    if why := _too_many_lost(outcome, findings):
        yield why, "Find out why with -v. A slow store needs a longer --timeout, and an overloaded one --rate."
    at_fault = {step.op for finding in findings for step in flattened(finding.steps[-1:])}
    for tally in (each for each in outcome.required if not counts.get(each)):
        name = tally.partition(".")[2]
        if tally == tallies.ran(name):
            yield f"The rule `{name}` never ran.", "Check its precondition and its bundles, or raise the budget."
        elif tally == tallies.used(name):
            if not any(finding.clause not in ADVISORY for finding in findings):
                yield (
                    f"Never seen at work: {name}.",
                    "Raise --max-calls, check its mapping with -v, or do not declare it.",
                )
        elif name.partition(" ")[0] not in at_fault:
            why = f"`{name}` never showed a value, so it cannot be said to forget or to keep scopes apart."
            yield why, f"Check how the adapter maps `{name}` with -v, or leave it out of the adapter."
    yield from outcome.gaps


def _too_many_lost(outcome: Outcome, findings: Sequence[Finding]) -> str:
    asked, lost = (outcome.exercised.get(name, 0) for name in (tallies.ASKED, tallies.UNANSWERED))
    if lost <= MAX_UNANSWERED_SHARE * asked or any(each.symptom == Symptom.UNANSWERED.name for each in findings):
        return ""
    return f"{lost / asked:.0%} of the calls got no answer ({lost:,} of {asked:,}), and a pass allows a tenth."


def _verdict(
    outcome: Outcome, findings: Sequence[Finding], results: Sequence[ClauseResult], gaps: Sequence[tuple[str, str]]
) -> tuple[Verdict, str]:
    binding = [finding for finding in findings if finding.clause not in ADVISORY and not finding.same_as]
    if new := [finding for finding in binding if not finding.known]:
        count = f"{len(new)} {'new ' if len(new) < len(binding) else ''}finding{'s' if len(new) > 1 else ''}"
        ending = f" The run ended early: {outcome.stopped}" if outcome.stopped else ""
        return "fail", f"{count}, under {', '.join(dict.fromkeys(finding.clause for finding in new))}.{ending}"
    if gaps:
        return "inconclusive", " ".join(why for why, _ in gaps)
    if binding:
        return "pass", f"No finding beyond the {len(binding)} in the baseline."
    held = sum(result.status == "pass" for result in results)
    if advisory := [result.id for result in results if result.status == "fail"]:
        return "pass", f"{held} clauses hold. Only advisory ones do not: {', '.join(advisory)}."
    return "pass", f"All {held} clauses that were tested hold."


def _profiles(
    declared: Declaration,
    results: Sequence[ClauseResult],
    outcome: Outcome,
    findings: Sequence[Finding],
    answers: Sequence[Answer],
) -> Iterator[ProfileResult]:
    broken = [result.id for result in results if result.status == "fail" and result.id not in ADVISORY]
    storage = "storage.forgets" not in outcome.inapplicable
    for name, clauses in profiles.PROFILES_2.items():
        gaps = [why for why, _ in unseen(outcome, findings)]
        gaps += (
            erasure_gaps(answers, declared)
            if name == "erasure" and not (outcome.stopped or outcome.failed_fast)
            else ()
        )
        failed = [result.id for result in results if result.id in clauses and result.status == "fail"]
        untested = [result.id for result in results if result.id in clauses and result.status == "not_exercised"]
        untested += [finding.clause for finding in outcome.unconfirmed if finding.clause in clauses]
        if name == "erasure":
            seen_once = (each for each in outcome.unconfirmed if each.clause == "forget.no-residue")
            gaps += (f"deleted text was seen once in {listed(it.name for it in each.places)}" for each in seen_once)
        if name == "absence" and "receipt.verifies" in outcome.inapplicable:
            untested.append("receipt.verifies")
        if (needs := profiles.unmet_needs(declared, name, storage)) and "absence.required" not in failed:
            yield ProfileResult(name, "not_declared", f"needs {', '.join(needs)}")
        elif failed:
            yield ProfileResult(name, "failed", ", ".join(failed))
        elif name == "erasure" and (seen := [each for each in answers if each.id == "files" and each.findings]):
            yield ProfileResult(name, "failed", seen[0].detail)
        elif broken and not outcome.failed_fast:
            yield ProfileResult(name, "failed", f"{', '.join(broken)}, outside the profile")
        elif untested or gaps or outcome.stopped or outcome.failed_fast:
            yield ProfileResult(name, "incomplete", ", ".join(untested) or next(iter(gaps), "the run ended early"))
        else:
            yield ProfileResult(name, "earned")


def gated_report(
    outcome: Outcome,
    baseline: Baseline,
    *,
    arguments: Sequence[str],
    seed: int,
    out: Path,
    command: str = "check",
    clauses: Iterable[str] | None = None,
) -> Report:
    """The report of a run under a baseline. `arguments` are what `replay` takes after the trace."""
    explained = {finding.id for finding in outcome.unconfirmed if covers(baseline.entries, finding)}
    outcome = replace(
        outcome,
        findings=tuple(replace(each, known=each.known or covers(baseline.entries, each)) for each in outcome.findings),
        unconfirmed=tuple(each for each in outcome.unconfirmed if each.id not in explained),
        stale=tuple(entry for entry in outcome.stale if entry not in explained),
    )
    excused = baseline.excuses(outcome.findings)
    report = make_report(
        outcome,
        target=arguments[0],
        seed=seed,
        out=out,
        command=command,
        replay_arguments=arguments,
        known={entry.id for entry in baseline.entries if is_derived(entry)},
        excused=excused,
        clauses=clauses,
    )
    if untested := [each.id for each in report.clauses if each.status == "not_exercised" and each.id in excused]:
        note = f"Not tested, because faults in the baseline are in the way: {', '.join(untested)}."
        report = replace(report, notes=(note, *report.notes))
    if baseline.is_loose:
        arguments = without_options(arguments, outcome.secret_options)
        note = (
            "The baseline has entries of format 1, and each of those also accepts other faults with its id. "
            f"To record it anew: {shlex.join(['memconform', 'baseline', *arguments])} --baseline FILE"
        )
        report = replace(report, notes=(*report.notes, note))
    if command != "check" or outcome.stopped:
        return report
    found = {finding.id for finding in report.findings}
    gone = (entry.id for entry in baseline.entries if is_derived(entry) and entry.id not in found)
    return replace(report, stale=(*report.stale, *gone))
