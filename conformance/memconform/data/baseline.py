"""A baseline: the findings that a team has accepted for now, each with the trace that shows it."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from memconform_adapters import SetupError
from memconform_model.clauses import ADVISORY

from .files import converted, read_json, write_json
from .findings import TRACE_FORMAT, Finding, Trace, is_case_of, plain_id, read_trace, with_own_id, with_typed_steps
from .report import Report

BASELINE_FORMAT = 3
DEFAULT_BASELINE = Path("memconform-baseline.json")
# An id names a file in the output folder.
_FILE_NAME = re.compile(r"[^/\\\0.][^/\\\0]{0,199}")


class Baseline(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    format: int = BASELINE_FORMAT
    #: Clauses that these faults keep from being exercised.
    excused: tuple[str, ...] = ()
    entries: tuple[Trace, ...]

    def traces(self, kind: str) -> tuple[Trace, ...]:
        """The entries that one command (`check`, `fuzz` or `caller`) replays."""
        return tuple(entry for entry in self.entries if entry.kind == kind and not is_derived(entry))

    def excuses(self, findings: Iterable[Finding]) -> tuple[str, ...]:
        """An excuse lasts only as long as a fault that could be its cause."""
        return self.excused if any(each.known and each.kind == "check" and each.steps for each in findings) else ()

    @property
    def is_loose(self) -> bool:
        return any(map(_is_loose, self.entries))

    def updated(self, report: Report) -> "Baseline":
        """With the report's new findings, and without its stale entries."""
        entries = {entry.id: entry for entry in self.entries if entry.id not in report.stale}
        # The fuzzer's are accepted route by route, since one route may be mended before another.
        for finding in (each for each in report.findings if not each.same_as or each.kind == "fuzz"):
            explaining = [entry for entry in entries.values() if _is_explained(finding, entry)]
            if explaining and is_in_a_new_place(entries.values(), finding):
                places = {place.family: place for place in (*finding.places, *explaining[0].places)}
                entries[explaining[0].id] = replace(explaining[0], places=tuple(places.values()))
            elif not explaining:
                own = with_own_id(finding) if finding.id in entries else finding
                entries[own.id] = replace(own.as_trace(), seed=0, calls_to_find=0)
        return replace(self, format=BASELINE_FORMAT, entries=tuple(entries[name] for name in sorted(entries)))

    def tightened(self) -> "Baseline":
        """In today's format. Only a search can say what else its looser entries were covering."""
        entries = tuple(replace(entry, format=TRACE_FORMAT) for entry in self.entries)
        return replace(self, format=BASELINE_FORMAT, entries=entries)

    def changes_since(self, before: "Baseline", path: Path) -> str:
        old, new = ({entry.id for entry in each.entries} for each in (before, self))
        lines = [f"+ {name}" for name in sorted(new - old)] + [f"- {name}" for name in sorted(old - new)]
        lines += [f"Excused, because these faults keep it from being tested: {clause}" for clause in self.excused]
        return "\n".join([*lines, f"{path}: {len(new)} in all, {len(new - old)} added, {len(old - new)} dropped."])


NO_BASELINE = Baseline(entries=())


def covers(entries: Collection[Trace], finding: Finding) -> bool:
    if is_in_a_new_place(entries, finding):
        return False
    # Which call a race or a kill trips is chance, so one such fault has no end of ids.
    stress = _stress(finding)
    return any(_is_explained(finding, entry) or stress and stress == _stress(entry) for entry in entries)


def is_in_a_new_place(entries: Iterable[Trace], finding: Finding) -> bool:
    """A copy that was accepted in one place excuses none in another. Entries of earlier releases name no places."""
    accepted = {place.family for entry in entries if entry.clause == finding.clause for place in entry.places}
    is_new = not accepted.issuperset(place.family for place in finding.places)
    return bool(accepted) and is_new and finding.clause not in ADVISORY


def _is_explained(finding: Finding, entry: Trace) -> bool:
    return plain_id(finding) == entry.id if _is_loose(entry) else is_case_of(finding, entry)


def _is_loose(entry: Trace) -> bool:
    """Format 1 kept one trace for each id, so such an entry may stand for several faults."""
    return entry.format == 1


def is_derived(entry: Trace) -> bool:
    """The report draws this clause from the declaration and from other findings, so a replay cannot show it."""
    return entry.clause == "absence.required"


def _stress(found: Finding | Trace) -> set[str]:
    if found.kind != "check":
        return set()
    return {step.op for step in found.steps if step.op == "race" or step.op == "crash" and step.branches}


def read_baseline(path: Path | None) -> Baseline:
    if path is None:
        return NO_BASELINE
    data = read_json(path, "baseline", BASELINE_FORMAT)
    if "entries" not in data:
        raise SetupError(f"{path} is not a baseline: it has no `entries`. `memconform baseline` records one")
    return checked(converted(data, Baseline, "baseline", path), "baseline", path)


def checked(baseline: Baseline, what: str, path: Path) -> Baseline:
    return replace(baseline, entries=tuple(checked_trace(entry, what, path) for entry in baseline.entries))


def checked_trace(trace: Trace, what: str, path: Path) -> Trace:
    if not _FILE_NAME.fullmatch(trace.id):
        raise SetupError(f"the {what} {path} is damaged: {trace.id[:80]!r} is not the id of a finding")
    return with_typed_steps(trace, what, path)


def typed_findings(findings: Iterable[Finding], what: str, path: Path) -> tuple[Finding, ...]:
    return tuple(replace(each, steps=checked_trace(each.as_trace(), what, path).steps) for each in findings)


def write_baseline(baseline: Baseline, path: Path) -> None:
    write_json(path, baseline)


def saved_traces(out: Path, kind: str = "check") -> list[Trace]:
    """The traces that earlier runs left in an output folder. They only speed a run up, so a bad one is passed over."""
    traces = []
    for path in sorted((out / "findings").glob("*.json")):
        try:
            traces.append(checked_trace(read_trace(path), "trace", path))
        except SetupError:
            continue
    return [trace for trace in traces if trace.kind == kind and not (is_derived(trace) or trace.same_as)]
