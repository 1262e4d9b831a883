"""Tells the causes of wire faults apart, so that each is one finding however many routes show it."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from memconform_adapters.drivers.http_client import Response
from memconform_model.ruling import Symptom

from ..data.findings import MAX_ID_LENGTH, Finding, plain_id
from .probes import Probe, is_live
from .rounds import WireCounterexample
from .routes import Route

SCHEMA, SERVER_ERROR = "wire.matches-schema", "wire.no-server-error"
#: The faults of these clauses lie in how a kind of input is handled.
OF_INPUT = frozenset({SERVER_ERROR, "wire.rejects-invalid"})
_HUGE, _LONG = 2**31, 1_000


class Cause(NamedTuple):
    clause: str
    #: The places in the document that an answer breaks, or the ways in which a request is odd.
    marks: frozenset[str]
    route: Route


def cause_of(found: WireCounterexample) -> Cause | None:
    route, last = found.route, found.played[-1]
    if not route or not found.clause.startswith("wire."):
        return None
    marks: frozenset[str] = frozenset()
    if found.clause in OF_INPUT and isinstance(last.move, Probe):
        marks = oddities(route, last.move)
    elif found.clause == SCHEMA and isinstance(found.response, Response):
        marks = frozenset(_broken_places(route, found.response))
    return Cause(found.clause, marks, route)


def _broken_places(route: Route, response: Response) -> Iterator[str]:
    """In the document's own words. A schema that has no name is known by what it says."""
    schema, validator = route.answer_validator(response.status)
    try:
        errors = list(validator.iter_errors(response.json())) if validator else []
    except (ValueError, RecursionError):
        return
    for error in errors:
        place = [*map(str, error.schema_path), getattr(error.kind, "property", "")]
        yield "/".join([json.dumps(schema, sort_keys=True) * (place[0] == "allOf"), *place])


def oddities(route: Route, probe: Probe) -> frozenset[str]:
    """How a request differs from the valid ones. A usual mistake is the same mistake in any field."""
    if probe.text is not None or isinstance(probe.json, dict) != isinstance(route.examples[0].json, dict):
        return frozenset({"body"})
    required = [*(place for place, (_, needed) in route.fields.items() if needed), *route.tenant_places]
    found = {"missing" for place in required if probe.at(place[:2]) is UNSET is not route.examples[0].at(place[:2])}
    validator = route.body_validator if isinstance(probe.json, dict) else None
    errors = (each for each in validator.iter_errors(probe.json) if each.instance_path) if validator else ()
    mistyped = {("json", each.instance_path[0]) for each in errors if each.schema_path[-1] in ("type", "anyOf")}
    for place in (place for place in probe.places() if len(place) == 2):
        if all((value := probe.at(place)) != example.at(place) for example in route.examples):
            is_mistyped = place in mistyped or place[0] != "json" and isinstance(value, dict)
            if kind := _usual_mistake(value) or ("type" if is_mistyped else "" if is_live(value) else str(place[1])):
                found.add(kind if kind != place[1] or place in route.fields else "unknown")
    return frozenset(found)


def _usual_mistake(value: Any) -> str:
    text = json.dumps(value).strip('"')
    number = int(text) if text.removeprefix("-").isdecimal() and len(text) < _LONG else 0
    kinds = {"nul": "\\u0000" in text, "negative": number < 0, "huge": number >= _HUGE, "long": len(text) > _LONG}
    return next((kind for kind, fits in kinds.items() if fits), "empty" if value == "" else "")


class Causes:
    """The causes of a run's findings. Each route keeps a finding of its own, which is what a baseline accepts."""

    def __init__(self) -> None:
        self._explained: dict[str, Cause] = {}
        self._recorded: list[tuple[Finding, Cause | None]] = []

    def named(self, finding: Finding, cause: Cause | None) -> Finding:
        """A further cause on one route gets an id of its own."""
        if not cause:
            return finding
        self._explained[_key(finding)] = cause
        here = [(each, other) for each, other in self._recorded if other and plain_id(each) == finding.id]
        for earlier, other in here:
            # Shrinking may have left more in a request than the fault needs.
            if cause.marks <= other.marks or cause.clause in OF_INPUT and other.marks <= cause.marks:
                return replace(finding, id=earlier.id)
        taken = {each.id for each, _ in here}
        ids = (finding.id, *(f"{finding.id[: MAX_ID_LENGTH - 9]}+{number + 2}" for number in range(len(taken))))
        return replace(finding, id=next(each for each in ids if each not in taken))

    def grouped(self, finding: Finding) -> Finding:
        """For a new finding: with `same_as`, if an earlier one has its cause."""
        cause = self._explained.get(_key(finding))
        for earlier, other in self._recorded if cause else ():
            # Only one place in the document proves one fault. Anything else on a new route must still fail the gate.
            proven = finding.clause == SCHEMA and earlier.known and bool(other and other.marks)
            if not earlier.same_as and (proven or earlier.known == finding.known) and _explains(earlier, other, cause):
                finding = replace(finding, same_as=earlier.id, known=earlier.known)
                break
        self._recorded.append((finding, cause))
        return finding

    def with_routes(self, findings: Sequence[Finding]) -> tuple[Finding, ...]:
        """Each finding names the other routes that show its fault."""

        def told(finding: Finding) -> Finding:
            others = (cause for each, cause in self._recorded if cause and each.same_as == finding.id)
            routes = ", ".join(sorted({str(cause.route) for cause in others}))
            return replace(finding, hint=f"It also shows on {routes}. {finding.hint}".strip()) if routes else finding

        return tuple(map(told, findings))


def _explains(earlier: Finding, other: Cause | None, cause: Cause | None) -> bool:
    assert cause
    if not other:
        # A valid call that never gets an answer is found by the search too.
        is_unanswered = earlier.kind == "check" and earlier.symptom == Symptom.UNANSWERED.name
        is_plain = cause.clause == SERVER_ERROR and not cause.marks
        return is_unanswered and is_plain and earlier.steps[-1].op in cause.route.operations
    if other.clause != cause.clause:
        return False
    if cause.clause == "wire.needs-auth":
        return True
    return bool(cause.marks) and (cause.marks <= other.marks if cause.clause == SCHEMA else cause.marks == other.marks)


def _key(finding: Finding) -> str:
    """Not the id, which a replay takes from its trace."""
    return repr((finding.symptom, finding.steps))
