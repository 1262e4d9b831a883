"""For findings in a store's storage: which places are at fault, and at which step each got its copy."""

import functools
import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from msgspec.structs import replace

from memconform_model.answers import FoundInFiles
from memconform_model.declaration import Declaration
from memconform_model.names import is_plain
from memconform_model.operations import FORGETS, HOOKS
from memconform_model.places import described, foremost, is_in_a_database, values_in
from memconform_model.prompts import tokens_given
from memconform_model.ruling import InPlace, Symptom
from memconform_model.storage_bystanders import as_lost

from ..data.findings import Excerpt, Finding, PlaceAtFault
from ..data.steps import MAX_COUNT, RUN, Step
from ..execute.trial import Counterexample, Trial
from .rewriting import Steps

_SPARE_VALUES, _MAX_LINES, _LATEST_FORGETS = 850_000, 40, 3


def guesses(found: Counterexample) -> Iterator[Sequence[Step]]:
    """The value's write, the forget, and what the judge waits for."""
    steps, first = found.steps, foremost(found.violation.in_places)[0]
    exchanges = enumerate(found.history.exchanges)
    writes = {found.origins[at] for at, each in exchanges if first.token in tokens_given(each.operation)}

    def keeping(places: Collection[int]) -> Steps:
        return (*(step for at, step in enumerate(steps[:-1]) if at in places), steps[-1])

    def in_tenant_of(place: int, operations: Collection[str]) -> set[int]:
        return {
            at for at, each in enumerate(steps) if each.op in operations and each.scope[:1] == steps[place].scope[:1]
        }

    if found.violation.symptom is Symptom.VANISHED:
        forgets = [at for at, step in enumerate(steps) if step.op in FORGETS]
        for forget in reversed(forgets[-_LATEST_FORGETS:]):
            needed = {*writes, found.origins[first.since], forget}
            yield from map(keeping, (needed, needed | in_tenant_of(forget, ("write", "write_many"))))
        return
    forget = found.origins[first.made.index]
    hooks = in_tenant_of(forget, HOOKS)
    needed = {*writes, forget, *{steps[at].op: at for at in sorted(hooks) if at > forget}.values()}
    yield keeping(needed)
    yield keeping(needed | {at for at in range(forget) if steps[at].op == "maintain"})
    # The scope's other records may matter by their number alone.
    earlier = [step for step in steps[:forget] if step.op == "write" and step.scope == steps[min(writes or {0})].scope]
    if len(earlier) > 2 and steps[forget].op == "forget_scope":
        count = min(MAX_COUNT, sum(step.size for step in earlier))
        yield (Step("write", earlier[0].scope, f"{RUN}note", 1, count=count), *keeping(needed - writes))
    yield keeping(needed | hooks | in_tenant_of(forget, ("write", "write_many", "update")))


def without_the_forgets(found: Counterexample, declared: Declaration) -> Steps:
    """The other half of a difference. Each user writes in place of forgetting, at least as much as there was to forget.

    A forget adds lines to a log too, and may be what pushes an older value out of it.
    """
    start = min(found.origins[each.since] for each in found.violation.in_places)
    steps, value, shared = list[Step](), _SPARE_VALUES, _writes_elsewhere(found)
    write = "write" if "write" in declared.operations else "write_many"
    for place, step in enumerate(found.steps):
        if place in shared:  # Its copy would pass for the one that is to stay.
            steps.append(replace(step, value=value % 900_000))
            value += step.size
        elif place < start or step.op not in FORGETS:
            steps.append(step)
        elif RUN in "".join(step.scope[:1] or RUN):
            own = (each for each in found.steps[:place] if each.scope[:1] == step.scope[:1])
            count = min(MAX_COUNT, 1 + sum(each.size for each in own if each.op.startswith("write")))
            steps.append(Step(write, step.scope, f"{RUN}instead-{place}", value % 900_000, count=count))
            value += count
    return tuple(steps)


def _writes_elsewhere(found: Counterexample) -> set[int]:
    """The steps that gave a lost value to a record other than the one that lost it."""
    lost = found.violation.in_places
    tokens, own = {each.token for each in lost}, {found.origins[each.made.index] for each in lost}
    writes = (
        at for at, each in enumerate(found.history.exchanges) if not tokens.isdisjoint(tokens_given(each.operation))
    )
    places = {found.origins[at] for at in writes} - own
    return {at for at in places if found.steps[at].op in ("write", "write_many", "update")}


def by_difference(found: Counterexample, control: Trial) -> Counterexample | None:
    """With one value, and only those of its places that kept it in the trial without the forgets."""
    ours, theirs = found.history.setting.run_id, control.naming.run_id
    placed = {} if control.over or control.steps[-1:] != [found.steps[-1]] else control.world.placed
    lost = [
        each for each in found.violation.in_places if each.family in placed.get(each.token.replace(ours, theirs), ())
    ]
    if not lost:
        return None
    newest = max(lost, key=lambda each: each.made.index).token
    return replace(found, violation=as_lost(found.violation, [each for each in lost if each.token == newest]))


def lost_values(found: Counterexample) -> set[tuple[str, str]]:
    """Each with its place, as they would be in another trial."""
    return {(each.token.replace(found.history.setting.run_id, ""), each.family) for each in found.violation.in_places}


def beyond(found: Counterexample, named: Collection[str]) -> Counterexample | None:
    """With only the copies in other places than these, which are names and families."""
    copies = found.violation.in_places if found.violation.symptom is Symptom.COPY else ()
    others = [each for each in copies if each.family not in named and each.place not in named and _is_told_apart(each)]
    if not others:
        return None
    first = foremost(others)
    violation = replace(found.violation, seen=described(first), made=first[0].made, in_places=tuple(others))
    return replace(found, violation=violation)


def _is_told_apart(copy: InPlace) -> bool:
    """A file may be named after an odd name in any encoding, and would then pass for a new place each time."""
    return is_in_a_database(copy.place) or all(map(is_plain, (*copy.address.scope, copy.address.key)))


def with_origins(finding: Finding, play: Callable[[Steps], Counterexample | None]) -> Finding:
    """Plays the steps again with a search after each, to see when each place got the value."""
    *earlier, last = steps = finding.steps
    if not (found := play((*(each for step in earlier for each in (step, last)), last))):
        return finding
    searches = [
        (origin // 2 + 1, exchange.answer)
        for origin, exchange in zip(found.origins, found.history.exchanges, strict=True)
        if isinstance(exchange.answer, FoundInFiles) and origin % 2
    ]
    since: dict[str, dict[str, int]] = {}
    for copy in found.violation.in_places:
        # A place may lose a copy and get it again. It is the one that stayed that counts.
        if holding := list(itertools.takewhile(functools.partial(_holds, copy), reversed(searches))):
            family = since.setdefault(copy.family, {})
            family[copy.place] = min(holding[-1][0], family.get(copy.place, len(steps)))
    places = tuple(replace(each, step=_step_of(each, finding, since.get(each.family, {}))) for each in finding.places)
    known = sorted((each for each in places if each.step), key=lambda each: each.step)
    calls = {number: f"step {number}, {step.rule or step.op}" for number, step in enumerate(steps, 1)}
    lines = [f"{calls[each.step]}: {each.name}{', as a vector' * each.vector}" for each in known[:_MAX_LINES]]
    lines += [f"and {len(known) - _MAX_LINES} more"] * (len(known) > _MAX_LINES)
    copying = {each.step for each in known}
    timeline = (
        replace(row, note="<- copied here") if row.step in copying and not row.role else row for row in finding.timeline
    )
    excerpts = (Excerpt("Where each copy was made", tuple(lines)),) * bool(lines)
    return replace(finding, places=places, timeline=tuple(timeline), excerpts=finding.excerpts + excerpts)


def _holds(copy: InPlace, search: tuple[int, FoundInFiles]) -> bool:
    return any(place.name == copy.place and copy.token in values_in(place) for place in search[1].places)


def _step_of(place: PlaceAtFault, finding: Finding, steps: Mapping[str, int]) -> int:
    """Numbered places may have had other numbers when the steps were played again, but in the same order."""
    family = [each.name for each in finding.places if each.family == place.family]
    ours, theirs = (sorted(names, key=lambda name: (len(name), name)) for names in (family, steps))
    return steps[theirs[ours.index(place.name)]] if len(ours) == len(theirs) else min(steps.values(), default=0)
