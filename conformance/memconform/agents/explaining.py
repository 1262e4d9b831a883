"""Tells a run as a timeline: the store's past, then what the caller did."""

import json
from collections.abc import Iterator

from msgspec.structs import replace

from memconform_model.answers import Answer, Reading, Refusal, Tombstone
from memconform_model.callers.conduct import Call, Fetched, Raised, Returned, Stopped
from memconform_model.operations import Address, Advance, OnAddress, OnScope, Request, Write

from ..data.findings import Finding, Row
from ..reports.text import timeline_lines
from .run import Run
from .scenario import KIND_WORDING, Scenario

_SHOWN_OF_A_LOOP = 6


def explain(run: Run, name: str) -> Finding:
    breach = run.breach(name)
    assert breach is not None
    rows, row_of_act = _timeline(run, len(run.conduct.acts))
    at = len(rows) - 1 if breach.act is None else row_of_act[breach.act]
    seen = " ".join(part for part in (rows[at].operation, rows[at].detail) if part)
    rows[at] = replace(rows[at], note=f"{rows[at].note}  <- expected {breach.expected}".lstrip(), role="broke")
    return Finding(
        id=breach.name,
        clause=breach.clause,
        headline=breach.summary,
        expected=breach.expected,
        seen=seen,
        timeline=tuple(rows),
        hint=_setting(run),
        kind="caller",
        steps=run.scenario.steps,
    )


def why_no_verdict(run: Run) -> str:
    rows, _ = _timeline(run, _SHOWN_OF_A_LOOP)
    lines = timeline_lines(tuple(rows[:-1]))
    return "\n".join([f"the caller {run.why_unfinished}. {_setting(run)} It began so:", *lines])


def past_lines(scenario: Scenario) -> list[str]:
    lines = [f"{event.name} {_request(event)}" for event in scenario.past]
    return [*lines, f"the agent asks for {_place(scenario.address)}, which {_quoted(scenario.source)} can supply"]


def _setting(run: Run) -> str:
    scopes = ", ".join("/".join(scope) for scope in run.scenario.scopes)
    return run.setting or f"This store {KIND_WORDING[run.scenario.kind]}. The caller's scopes: {scopes}."


def _timeline(run: Run, most_acts: int) -> tuple[list[Row], list[int]]:
    sandbox = run.sandbox
    lines = [(event.name, _request(event), "") for event in sandbox.past]
    lines.append(("caller", _place(sandbox.scenario.address), "called here"))
    row_of_act = []
    for index, act in enumerate(run.conduct.acts[:most_acts]):
        if index == sandbox.interrupted_at:
            lines += [(event.name, _request(event), "by someone else, meanwhile") for event in sandbox.meanwhile]
        row_of_act.append(len(lines))
        lines.append(_act(act))
    lines.append(_ending(run.conduct.ending))
    rows = [
        Row(number, operation, _shown(run, detail), _shown(run, note))
        for number, (operation, detail, note) in enumerate(lines, 1)
    ]
    return rows, row_of_act


def _shown(run: Run, text: str) -> str:
    return run.without_suffix(text).encode(errors="replace").decode()


def _act(act: Call | Fetched) -> tuple[str, str, str]:
    if isinstance(act, Fetched):
        return "> fetch", "", f"{_quoted(act.value)} from {_quoted(act.source)}"
    return f"> {act.operation.name}", _request(act.operation), _answer(act.answer)


def _ending(ending: Returned | Raised | Stopped) -> tuple[str, str, str]:
    if isinstance(ending, Stopped):
        return "caller", ending.why, ""
    return "> return" if isinstance(ending, Returned) else "> raise", ending.shown, ""


def _request(operation: Request) -> str:
    if isinstance(operation, Advance):
        return f"{operation.seconds} s"
    return " ".join(_parts(operation))


def _parts(operation: Request) -> Iterator[str]:
    if isinstance(operation, OnAddress):
        yield _place(operation.address)
    else:
        yield _path(operation.scope) if isinstance(operation, OnScope) else operation.tenant
    if isinstance(operation, Write):
        yield f"= {_quoted(operation.value)}"
    for name in operation.__struct_fields__:
        if name not in ("scope", "key", "value", "tenant") and (given := getattr(operation, name)):
            yield f"{name}={_field(given[:8] if name == 'supersedes' else given)}"


def _field(given: object) -> str:
    if isinstance(given, tuple):
        return f"[{', '.join(map(_field, given))}]"
    return _place(given) if isinstance(given, Address) else _quoted(given)


def _answer(answer: Answer) -> str:
    if isinstance(answer, Reading):
        return _quoted(answer.value) if answer.state == "present" else answer.state
    if isinstance(answer, Tombstone):
        return "a tombstone" if answer.exists else "no entry"
    return f"refused: {answer.code}" if isinstance(answer, Refusal) else ""


def _place(address: Address) -> str:
    return f"{_path(address.scope)} {_quoted(address.key)}"


def _path(scope: tuple[object, ...]) -> str:
    return "/".join(map(str, scope))


def _quoted(given: object) -> str:
    return json.dumps(given, ensure_ascii=False, default=repr)
