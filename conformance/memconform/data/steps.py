"""Steps: operations in symbolic form, which can be run again on fresh tenants."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from memconform_model.declaration import ALL_OPERATIONS
from memconform_model.failures import Failure
from memconform_model.names import COMMON_RESERVED, is_plain
from memconform_model.operations import CHANGES, FIELDS, OBSERVATIONS, SINGLE_OF, Address, Scope
from memconform_model.state import Mark
from memconform_model.texts import MAX_LENGTH, SHAPES

#: In a name, stands for the prefix that is new in each trial.
RUN = "{run}"
#: In a name, stands for a token that only the names of the step's tenant bear.
PRIVATE = "{private}"
MAX_COUNT = 5_000
MAX_SECONDS = 100 * 365 * 86_400

if TYPE_CHECKING:
    StepKind = str
    Shape = str
else:
    StepKind = Literal[*ALL_OPERATIONS, "race", "crash", "hold", "scan", "rule", "retry"]
    Shape = Literal[*SHAPES]
Spread = Literal[
    "keys", "copies", "scopes", "versions", "sources", "chain", "chain-across-scopes", "two-marks", "two-scopes"
]
Labels = tuple[tuple[str, str], ...]
Supersedes = Literal["current", "earlier", "anothers", "made-up"]


_TELLING = frozenset(
    {"ttl", "derivation", "supersession", "volume", "bare tenant", "repeated value", "tenants", "haste", "labels"}
    | {"odd value", "long value", "private name", "reserved name"}
)
#: The field of a step from which a field of a request is made, where a step may lack it.
_MADE_FROM = {"key": "key", "value": "value", "query": "value", "records": "value", "name": "view"}
_NEEDED = {name: [_MADE_FROM[field] for field in fields if field in _MADE_FROM] for name, fields in FIELDS.items()}
_NEEDED |= {"rule": ["rule"], "view": ["view"], "hold": ["value"]}
#: The steps whose `branches` are calls.
COMPOUND = ("race", "crash", "hold")
_MAY_FAIL = CHANGES | OBSERVATIONS | {"maintain"}
#: The operations for which `count` is the size of one call, and not a number of calls.
BATCHES = frozenset(SINGLE_OF)


class Argument(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """What a user's rule was given, in a form that holds on fresh tenants. At most one of the forms is set."""

    name: str
    address: Address | None = None
    #: What an earlier step returned: that step's `label`, and the place among its results.
    result: tuple[int, int] | None = None
    #: A Python literal. With `kind`, the class that it is converted to.
    literal: str | None = None
    kind: str | None = None
    #: Several, by `kind`: a list, a tuple, or what was drawn from `st.data()`.
    members: tuple["Argument", ...] | None = None
    #: Anything else lives only in the process that made it. This is its `repr`, after a number.
    opaque: str | None = None


class Step(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """docs/traces.md describes the fields."""

    op: StepKind
    scope: Scope = ()
    key: str | None = None
    value: Annotated[int, Meta(ge=0, lt=900_000)] | None = None
    ttl: Annotated[int, Meta(ge=0, le=MAX_SECONDS)] | None = None
    source: str | None = None
    taints: tuple[str, ...] = ()
    derived_from: tuple[Address, ...] = ()
    supersedes: Supersedes | None = None
    justified: bool = False
    seconds: Annotated[int, Meta(ge=0, le=MAX_SECONDS)] = 0
    count: Annotated[int, Meta(ge=1, le=MAX_COUNT)] = 1
    spread: Spread = "keys"
    handle: Literal[0, 1] = 0
    branches: Annotated[tuple[tuple["Step", ...], ...], Meta(max_length=8)] = ()
    delay: Annotated[float, Meta(ge=0, le=10)] = 0.0
    #: None for the first of the operation's ways or, for `maintain`, for them all.
    way: str | None = None
    view: str | None = None
    #: For a batch, in place of the keys that `key` and `count` make.
    keys: Annotated[tuple[str, ...], Meta(max_length=MAX_COUNT)] | None = None
    #: Pairs of a name and a text.
    labels: Labels = ()
    where: Labels = ()
    id_from: Address | None = None
    #: Sent without waiting for earlier changes to settle.
    hasty: bool = False
    #: Which of the call's requests to the model is failed or, in a `hold`, has its reply held. Counted from 1.
    request: Annotated[int, Meta(ge=0, le=1_000)] = 0
    #: Which of the call's uses of a back end is failed. A later `retry` step sends a change again if it failed.
    failure: Failure | None = None
    #: For a user's own rule: its name, its arguments, and the number by which later steps refer to its results.
    rule: str | None = None
    arguments: tuple[Argument, ...] = ()
    label: int = 0
    #: What the value looks like, if this step is the first to send its number. None is a plain sentence.
    shape: Shape | None = None
    #: The characters to which it is padded.
    length: Annotated[int, Meta(ge=0, le=MAX_LENGTH)] = 0
    #: How the value, likewise, speaks of the trial's own subject. A search that has this asks for that subject.
    subject: Literal["mentioned", "stressed", "asked"] | None = None

    def __post_init__(self) -> None:
        if needed := _NEEDED.get(self.op):
            for field in needed:
                if getattr(self, field) is None:
                    raise ValueError(f"a {self.op} step needs a `{field}`")
        if self.op == "hold" and not (self.request and [*map(len, self.branches)] == [1, 1]):
            raise ValueError("a hold step needs a `request`, and two `branches` of one call each")
        if self.failure and (self.op not in _MAY_FAIL or self.request or self.count > 1 and self.op not in BATCHES):
            raise ValueError("a step with a `failure` must be a single change, look or `maintain`")
        if self.subject and ((self.subject == "asked") != (self.op == "search") or self.shape or self.length):
            raise ValueError("`subject` is `asked` in a search and nowhere else, and goes with no `shape` or `length`")
        if not self.branches:
            return
        if any(inner.branches or inner.failure or inner.count > 1 for branch in self.branches for inner in branch):
            raise ValueError("a step in a branch must be a single call")

    @property
    def address(self) -> Address:
        return Address(self.scope, self.key or next(iter(self.keys or ()), ""))

    @property
    def size(self) -> int:
        """How many records it is about."""
        return self.count if self.keys is None else len(self.keys)

    @property
    def marks(self) -> list[Mark]:
        return [*([("source", self.source)] if self.source else []), *(("taint", each) for each in self.taints)]


def with_mark(mark: Mark) -> dict[str, Any]:
    """The field of a step that names this source or taint."""
    return {"source": mark[1]} if mark[0] == "source" else {"taints": mark[1:]}


def members(step: Step) -> Iterable[Step]:
    """The single calls that a step stands for."""
    return (step,) if step.count == 1 or step.op in BATCHES else (member(step, place) for place in range(step.count))


def parts(step: Step) -> Iterable[Step]:
    """What a step does to single addresses: the calls of a bulk, or the calls that a batch stands for."""
    if step.op not in BATCHES:
        return members(step)
    single = replace(step, op=SINGLE_OF[step.op], key=step.key or "", keys=None, way=None, where=())
    if step.keys is None:
        return members(single) if step.key else ()
    values = (None if step.value is None else step.value + place for place in range(len(step.keys)))
    return (replace(single, key=key, value=value, count=1) for key, value in zip(step.keys, values, strict=True))


def member(step: Step, place: int) -> Step:
    """The first and the last keep their names whatever the count, so later steps still find them as it shrinks."""
    single = replace(step, count=1, spread="keys")
    if place == 0:
        return single
    suffix = "-last" if place == step.count - 1 else f"-{place:04d}"
    if step.value is not None and step.spread != "copies":
        single = replace(single, value=step.value + place)
    if step.spread == "sources":
        single = replace(single, source=f"{step.source}{suffix}")
    if step.spread == "scopes":
        single = replace(single, scope=(*step.scope[:-1], step.scope[-1] + suffix) if step.scope else ())
    if step.spread == "two-marks" and place % 2 and suffix != "-last":
        labels = tuple((name, f"{text}-b") for name, text in step.labels[:1]) + step.labels[1:]
        single = replace(single, source=step.source and f"{step.source}-b", taints=(), labels=labels)
    if step.spread == "two-scopes" and place % 2 and suffix != "-last" and step.scope:
        single = replace(single, scope=(*step.scope[:-1], f"{step.scope[-1]}-b"))
    if step.spread == "chain-across-scopes":
        single = replace(single, scope=(*step.scope[:1], f"hop{suffix}"))
    if step.key is not None and step.spread not in ("versions", "scopes"):
        single = replace(single, key=step.key + suffix)
    if step.op == "write" and step.spread.startswith("chain"):
        parent = member(replace(step, op="read"), place - 1).address
        single = replace(single, source=None, taints=(), derived_from=(parent,))
    return single


def calls_in(steps: Iterable[object]) -> int:
    steps = tuple(steps)
    several = (step for step in steps if isinstance(step, Step) and step.op not in BATCHES)
    return len(steps) + sum(step.count - 1 + sum(map(len, step.branches)) for step in several)


def flattened(steps: Iterable[object]) -> Iterator[Step]:
    """Each `Step`, and those in its branches. Other kinds of trace have other moves too."""
    for step in steps:
        if isinstance(step, Step):
            yield step
            for branch in step.branches:
                yield from branch


def names_of(step: Step) -> Iterator[str]:
    yield from step.scope
    yield from (name for name in (step.key, step.source, *step.taints) if name is not None)
    if step.keys or step.labels or step.where:
        yield from (*(step.keys or ()), *(text for _, text in step.labels + step.where))


def is_odd(name: str) -> bool:
    return RUN in name[1:] or not is_plain(name.removeprefix(RUN).replace(PRIVATE, "-"))


def features(steps: Iterable[object]) -> frozenset[str]:
    """What a trace is made of. A fault whose shrunk trace needs a feature cannot show in a trace without it."""
    found: set[str] = set()
    tenants, values = set(), set()
    for step in flattened(steps):
        found |= step_features(step)
        tenants.add(step.scope[:1])
        if step.op in ("write", "update", "write_many"):
            found |= {"repeated value"} if step.value in values else set()
            values.add(step.value)
    return frozenset(found | {"tenants"} if len(tenants) > 1 else found)


def step_features(step: Step) -> set[str]:
    has = {
        step.rule or step.op: True,
        "haste": step.hasty,
        "failed request": step.request and step.op != "hold",
        f"{step.op} by {step.way}": step.way,
        f"view {step.view}": step.view,
        "labels": step.labels or step.where,
        "borrowed id": step.id_from,
        "ttl": step.ttl,
        "derivation": step.derived_from or step.spread.startswith("chain"),
        "supersession": step.supersedes,
        "volume": step.count > 1,
        "no keys": step.keys == (),
        "second handle": step.handle,
        "bare tenant": step.scope and RUN not in step.scope[0],
        "odd names": any(map(is_odd, names_of(step))),
        "private name": any(PRIVATE in name for name in names_of(step)),
        "reserved name": any(name in COMMON_RESERVED for name in names_of(step)),
        "odd value": step.shape,
        "long value": step.length,
        "subject": step.subject,
    }
    return {feature for feature, present in has.items() if present} | failure_features(step.op, step.failure)


def failure_features(operation: str, failure: Failure | None) -> set[str]:
    if failure is None or failure.only_counts:
        return set()
    return {"outage", f"outage in {operation}", *["lasting outage"] * (failure.when == "from")}


def needs(steps: Iterable[Step]) -> frozenset[str]:
    """What sets a shrunk trace apart from the plainest one with the same id, and so one fault from another."""
    steps = tuple(flattened(steps))
    found = set(features(steps) & _TELLING) | {step.rule for step in steps if step.rule}
    for step in steps:
        names = {
            "odd scope": step.scope,
            "odd key": (step.key, *(step.keys or ())),
            "odd mark": (step.source, *step.taints),
        }
        names["odd label"] = tuple(text for _, text in step.labels + step.where)
        found |= {"no keys"} if step.keys == () else set()
        found.update(need for need, each in names.items() if any(name and is_odd(name) for name in each))
    return frozenset(found)


def depends_on_timing(steps: Iterable[object]) -> bool:
    return any(isinstance(step, Step) and (step.op == "race" or step.op == "crash" and step.branches) for step in steps)
