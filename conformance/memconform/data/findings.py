"""Findings and traces: what a run found, as data that every report only renders."""

from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, to_builtins
from msgspec.structs import replace

from .files import converted, read_json
from .steps import Step, needs

TRACE_FORMAT = 3
MAX_TRACE_STEPS = 10_000
MAX_ID_LENGTH = 200
# A large volume is not shrunk exactly, so one limit shows at sizes this far apart.
_VOLUME_LEEWAY = 8

#: The steps pass on a newly opened store; steps that passed earlier in the run now fail in this way; or the answer
#: holds a value or name that the steps did not send.
EarlierUse = Literal["", "passes_when_fresh", "passed_before", "foreign_record"]


class Row(Struct, frozen=True, omit_defaults=True):
    """One line of a finding's timeline. Any of its text may come from the store."""

    step: int
    operation: str
    detail: str = ""
    note: str = ""
    role: Literal["", "made", "broke"] = ""
    #: For calls that overlapped: the thread, and the span in milliseconds from the first start.
    branch: int = 0
    span: tuple[float, float] | None = None


class Side(Struct, frozen=True):
    """For a finding about the log: one address's entries, beside what a read of it said."""

    address: str
    log: str
    read: str


class Excerpt(Struct, frozen=True):
    """A request to the model or its reply, cut to the lines that matter, or places. They are the store's text."""

    title: str
    lines: tuple[str, ...]


class PlaceAtFault(Struct, frozen=True, omit_defaults=True):
    """A place in storage that kept a forgotten value or, under `forget.exact`, lost a live one."""

    name: str
    #: Its name without what differs from one backup, segment or user's file to the next.
    family: str
    #: It is the value's vector that it kept or lost.
    vector: bool = False
    #: The step at which the copy was made, counted from 1. 0 if that is not known.
    step: int = 0


class Cure(Struct, frozen=True):
    """A line to paste into the adapter, and a sentence that says when that is right and where it goes."""

    condition: str
    line: str


class Trace(Struct, frozen=True, kw_only=True):
    """What `memconform replay` runs. The steps of a `check` trace are `Step`s; other kinds have their own."""

    format: int = TRACE_FORMAT
    kind: Literal["check", "fuzz", "caller"] = "check"
    id: str = ""
    clause: str = ""
    #: What the last step showed, by its name in `Symptom`, so that another fault is not taken for this one.
    symptom: str = ""
    #: How often to try before saying that it no longer fails. More than 1 where timing decides.
    attempts: Annotated[int, Meta(ge=1, le=1_000)] = 1
    #: The search that came before it. A fault may need that much use of the store before these steps show it.
    seed: int = 0
    calls_to_find: Annotated[int, Meta(ge=0)] = 0
    #: As in `Finding`.
    same_as: str = ""
    places: tuple[PlaceAtFault, ...] = ()
    steps: Annotated[tuple[Any, ...], Meta(max_length=MAX_TRACE_STEPS)]


class Finding(Struct, frozen=True, kw_only=True):
    #: The clause, the operation that made the obligation, the one that broke it, and the hooks that the trace needs.
    id: str
    clause: str
    headline: str
    expected: str = ""
    seen: str = ""
    timeline: tuple[Row, ...] = ()
    sides: tuple[Side, ...] = ()
    excerpts: tuple[Excerpt, ...] = ()
    places: tuple[PlaceAtFault, ...] = ()
    reproduced: int = 0
    trials: int = 0
    hint: str = ""
    cure: Cure | None = None
    #: The same steps as shell commands, where the store is reached over HTTP.
    commands: tuple[str, ...] = ()
    calls_to_find: int = 0
    calls_to_shrink: int = 0
    #: It is in the baseline, so it does not fail the run.
    known: bool = False
    #: The id of the finding whose fault this is too. It shows that through another kind of delete, or another look.
    same_as: str = ""
    #: Shrinking ran out of calls or time, so some of the steps may have no part in it.
    cut_short: bool = False
    #: If it depends on what was in the store before its steps, the evidence for that.
    earlier_use: EarlierUse = ""
    #: For a leak: the value is that of another key in the same scope.
    within_scope: bool = False
    #: If the last step is a request of the fuzzer's: the operations that are mapped to its route.
    operations: tuple[str, ...] = ()
    # What a trace is made from.
    kind: Literal["check", "fuzz", "caller"] = "check"
    steps: tuple[Any, ...] = ()
    symptom: str = ""
    attempts: int = 1
    seed: int = 0
    # Set when the report is made.
    rules_out: tuple[str, ...] = ()
    trace: str = ""
    replay: str = ""

    def as_trace(self) -> Trace:
        fields = {name: getattr(self, name) for name in Trace.__struct_fields__ if name != "format"}
        return Trace(**fields)


def plain_id(found: Finding | Trace) -> str:
    """Without what was added to tell it from another fault with the same id."""
    return found.id.partition("+")[0]


def with_own_id(finding: Finding) -> Finding:
    told_by = sorted(needs(finding.steps)) or ["plain"]
    if "volume" in told_by:
        told_by.append(str(_volume(finding)))
    return replace(finding, id="+".join([plain_id(finding), *told_by]).replace(" ", "-")[:MAX_ID_LENGTH])


def is_case_of(finding: Finding | Trace, earlier: Finding | Trace) -> bool:
    """Whether the earlier fault explains the finding: it has the same id, and everything that the fault needs."""
    if plain_id(finding) != plain_id(earlier):
        return False
    if finding.kind != "check":
        return True
    return needs(earlier.steps) <= needs(finding.steps) and _volume(earlier) <= _VOLUME_LEEWAY * _volume(finding)


def _volume(found: Finding | Trace) -> int:
    return max((step.count for step in found.steps), default=1)


def read_trace(path: Path) -> Trace:
    return with_typed_steps(converted(read_json(path, "trace", TRACE_FORMAT), Trace, "trace", path), "trace", path)


def with_typed_steps(trace: Trace, what: str, path: Path) -> Trace:
    """Check the steps of a trace that was read from a file."""
    if trace.kind != "check":
        return trace
    return replace(trace, steps=converted(to_builtins(trace.steps), tuple[Step, ...], what, path))
