"""Turns a shrunk counterexample into a finding, with the `curl` commands that repeat it."""

from collections.abc import Iterator

from memconform_model.answers import Unanswered
from memconform_model.operations import CHANGES, FORGETS
from memconform_model.ruling import Symptom

from ..data.findings import Finding, Row
from ..data.steps import Step
from ..reduce.explaining import describe
from ..reduce.explaining import explain as explain_counterexample
from .api import Api
from .commands import as_commands
from .fixtures import BYSTANDER
from .probes import Probe, as_request
from .rounds import Played, WireCounterexample

_HEADLINES = {
    "forget.holds": "a forgotten value showed in the answer to {}",
    "derived.forgets": "a forgotten value showed in the view {}",
    "scope.no-leak": "another tenant's value showed in the answer to {}",
    "scope.authorised": "{} took one tenant's credentials for another's records",
    "wire.needs-auth": "{} was served without valid credentials",
    "wire.no-server-error": "{} failed on the server",
    "wire.matches-schema": "the answer to {} does not match the OpenAPI document",
    "wire.rejects-invalid": "{} accepted an invalid request",
}
_CALLERS = {
    "owner": "",
    "bystander": " as zeta",
    "intruder": " with acme's credentials",
    "nobody": " without credentials",
    "forger": " with made-up credentials",
}
_MAX_DETAIL = 240


def causing_probe(found: WireCounterexample) -> Probe | None:
    """The probe that made the judge's violation happen."""
    probes = [each for each in found.played if isinstance(each.move, Probe)]
    last = next((each.move for each in reversed(probes) if each.suspect), probes[-1].move if probes else None)
    return last if isinstance(last, Probe) else None


def explain(api: Api, found: WireCounterexample) -> Finding:
    if found.judged and not causing_probe(found):
        return explain_counterexample(found.judged)
    clause, route, cause = found.clause, found.route, None
    if route:
        headline = _HEADLINES[clause].format(route)
    else:
        cause = causing_probe(found)
        assert cause
        route = api.routes[cause.route]
        clause, headline = _harm(found, cause, bool(route.operations & (CHANGES - FORGETS)))
    commands, hint = as_commands(api, found.played, found.run_id)
    return Finding(
        id=f"{clause}-fuzz-{route.name}{'-effect' if cause else ''}",
        clause=clause,
        headline=headline,
        expected=found.expected.replace(f"{found.run_id}-", ""),
        seen=found.seen.replace(f"{found.run_id}-", ""),
        timeline=tuple(_rows(found, cause)),
        commands=commands,
        hint=hint,
        kind="fuzz",
        steps=tuple(found.steps),
        symptom="/".join(found.kind),
        operations=() if cause else tuple(sorted(route.operations)),
    )


def _harm(found: WireCounterexample, cause: Probe, writes: bool) -> tuple[str, str]:
    assert found.judged
    symptom, theirs = found.judged.violation.symptom, found.judged.call.scope[:1] == (BYSTANDER,)
    effect = "removed" if symptom is Symptom.LOST else "changed"
    headline = f"{cause.route}{_CALLERS[cause.caller]} {effect} another tenant's record"
    if not theirs:
        headline = f"{cause.route}{_CALLERS[cause.caller]} had to change nothing, but {effect} a record"
    if not cause.is_entitled:
        return "scope.authorised" if cause.caller == "intruder" else "wire.needs-auth", headline
    if symptom in (Symptom.LOST, Symptom.WRONG_ABSENCE) and not writes:
        return "forget.exact", headline
    if symptom in (Symptom.RESURRECTED, Symptom.LEAKED):
        return found.clause, headline
    return "scope.no-interference" if theirs else "store.no-phantom", headline


def _rows(found: WireCounterexample, cause: Probe | None) -> Iterator[Row]:
    judged = explain_counterexample(found.judged) if found.judged else found
    verdict = f"expected {judged.expected}, got {judged.seen}".replace(f"{found.run_id}-", "")
    for number, played in enumerate(found.played, 1):
        move = played.move
        name, detail = (move.op, describe(move)) if isinstance(move, Step) else _described(move)
        if number == len(found.played):
            yield Row(number, name, detail, verdict, "broke")
        elif move is cause:
            yield Row(number, name, detail, f"<- {_status(played)}", "made")
        elif isinstance(move, Step) and move.op in FORGETS and found.clause in ("forget.holds", "derived.forgets"):
            yield Row(number, name, detail, "<- forgotten here", "made")
        else:
            yield Row(number, name, detail, _status(played) if isinstance(move, Probe) else "")


def _described(probe: Probe) -> tuple[str, str]:
    names = {"{own}": "acme", "{other}": "zeta", "{run}": "", "{stem}": "v", "{alpha}": "alpha"}

    def plain(text: str) -> str:
        for placeholder, name in names.items():
            text = text.replace(placeholder, name)
        return text

    request = as_request(probe.with_texts(plain))
    text = str(request or probe.route).replace("%7B", "{").replace("%7D", "}")
    method, _, rest = text.partition(" ")
    rest = rest if len(rest) <= _MAX_DETAIL else f"{rest[: _MAX_DETAIL - 60]}...{rest[-57:]}"
    return method, rest + _CALLERS[probe.caller]


def _status(played: Played) -> str:
    response = played.traffic[-1].response
    return "no answer" if isinstance(response, Unanswered) else f"status {response.status}"
