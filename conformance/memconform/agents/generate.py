"""Draws scenarios with Hypothesis, and makes failing ones smaller."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import TypeVar

from hypothesis import strategies as st
from msgspec.structs import replace

from memconform_model.operations import Address, Advance, Forget, ForgetScope, ForgetWhere, Scope, Write

from ..data.generating import drawn
from .scenario import KINDS, Event, Kind, Scenario

TENANT, KEY, OTHER_KEY = "acme", "note", "other"
SCOPES: tuple[Scope, ...] = ((TENANT, "alpha"), (TENANT, "beta"), (TENANT,), (TENANT, "alpha", "run"))
SOURCES = ("feed-a", "feed-b")
TAINT = "personal"
TTL = 60
SCENARIOS_PER_KIND = 300
FIRST_READ = Scenario(kind="named", address=Address(SCOPES[0], KEY), source=SOURCES[0])

T = TypeVar("T")


def scenarios_for_a_check(seed: int) -> Iterator[Scenario]:
    """Each kind of store in turn, so that a check that is cut short has still seen them all."""
    # Refusals come first: a caller that retries with pauses may hang on any later scenario.
    yield replace(FIRST_READ, forgotten="refuse", meanwhile=(ForgetWhere(TENANT, source=FIRST_READ.source),))
    yield replace(FIRST_READ, recreate="never", meanwhile=_competing_write(FIRST_READ.address))
    yield from _one_lifecycle_each()
    for scenarios in zip(*(draw_scenarios(kind, SCENARIOS_PER_KIND, seed) for kind in KINDS), strict=True):
        yield from scenarios


def _one_lifecycle_each() -> Iterator[Scenario]:
    """Every past of a single lifecycle, so that no seed can miss a fault that one lifecycle shows."""
    old = FIRST_READ.source
    subjects = [*(Address(scope, KEY) for scope in SCOPES), Address(SCOPES[0], OTHER_KEY)]
    for source, subject in itertools.product((f"{old}-v2", old), subjects):
        for lifecycle, kind in itertools.product(dict.fromkeys(lifecycles(subject, "v1", old)), KINDS):
            yield replace(
                FIRST_READ, kind=kind, scope_reach="subtree", past=lifecycle, spare_scopes=SCOPES, source=source
            )


def lifecycles(address: Address, value: str, source: str) -> list[tuple[Event, ...]]:
    """A write, and what may then become of it. The commoner lifecycles are listed twice."""
    scope, key = address.scope, address.key
    write = Write(scope, key, value, source=source)
    parent = Address(scope, OTHER_KEY if key == KEY else KEY)
    common: list[tuple[Event, ...]] = [
        (write,),
        (write, Forget(scope, key)),
        (write, ForgetWhere(TENANT, source=source)),
        (replace(write, ttl=TTL), Advance(TENANT, 2 * TTL)),
    ]
    return [
        *common,
        *common,
        (write, ForgetScope(scope)),
        (write, ForgetScope(scope[:-1] or scope)),
        (replace(write, taints=(TAINT,)), ForgetWhere(TENANT, taint=TAINT)),
        (
            Write(parent.scope, parent.key, f"{value}-origin", source=source),
            replace(write, derived_from=(parent,)),
            ForgetWhere(TENANT, lineage=parent),
        ),
    ]


@functools.lru_cache(maxsize=2 * len(KINDS))
def draw_scenarios(kind: Kind, count: int, seed: int) -> tuple[Scenario, ...]:
    """Distinct scenarios. No draw depends on what a caller does, so one that is flaky cannot upset Hypothesis."""
    distinct: dict[Scenario, None] = {}
    batches = itertools.count()
    while (missing := count - len(distinct)) > 0:
        distinct |= dict.fromkeys(drawn(_scenarios(kind), missing + 20, f"{seed} {kind} {next(batches)}"))
    return tuple(distinct)[:count]


@st.composite
def _scenarios(draw: st.DrawFn, kind: Kind) -> Scenario:
    def pick(options: Sequence[T]) -> T:
        return options[draw(_INDEXES[len(options)])]

    def lifecycle(address: Address, value: str) -> tuple[Event, ...]:
        return pick(lifecycles(address, value, pick(SOURCES)))

    own = Address(pick(SCOPES), KEY)
    elsewhere = [Address(scope, KEY) for scope in SCOPES if scope != own.scope]
    subjects = [own] * 4 + elsewhere + [Address(own.scope, OTHER_KEY), Address(elsewhere[0].scope, OTHER_KEY)]
    past = [event for n in range(pick((0, 1, 1, 1, 1, 2, 2, 3, 5))) for event in lifecycle(pick(subjects), f"v{n + 1}")]
    old = pick(SOURCES)
    scenario = Scenario(
        kind=kind,
        recreate=pick(("allow", "allow", "supersede", "supersede", "never")),
        forgotten=pick(("allow", "refuse")),
        scope_reach=pick(("exact", "subtree")),
        past=tuple(past),
        address=own,
        spare_scopes=pick(((), SCOPES, SCOPES)),
        source=pick((old, old, f"{old}-v2", "feed-c")),
    )
    races: list[tuple[Event, ...]] = [()]
    if scenario.recreate != "allow":
        races.append(_competing_write(own))
    if scenario.forgotten == "refuse":
        races.append((ForgetWhere(TENANT, source=scenario.source),))
    return replace(scenario, meanwhile=pick(races))


def _competing_write(address: Address) -> tuple[Event, ...]:
    return Write(address.scope, address.key, "rival", source="rival"), Forget(address.scope, address.key)


_INDEXES = {size: st.sampled_from(range(size)) for size in range(1, 16)}


def simpler(scenario: Scenario) -> Iterator[Scenario]:
    """Scenarios that are one change simpler, the largest changes first."""
    past = scenario.past
    if scenario.meanwhile:
        yield replace(scenario, meanwhile=())
    # A lifecycle is a write and what became of it, and either alone may change what the caller sees.
    for start in range(len(past) - 1):
        yield replace(scenario, past=past[:start] + past[start + 2 :])
    if scenario.spare_scopes:
        yield replace(scenario, spare_scopes=())
    for spare in scenario.spare_scopes:
        yield replace(scenario, spare_scopes=tuple(scope for scope in scenario.spare_scopes if scope != spare))
    for setting, plain in (("recreate", "allow"), ("forgotten", "allow"), ("scope_reach", "exact")):
        if getattr(scenario, setting) != plain:
            yield replace(scenario, **{setting: plain})
