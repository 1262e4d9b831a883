"""Shorter and more ordinary versions of a trace of steps, for the shrinker to try.

Ordinary matters as much as small. If a fault shows through a plain forget too, the trace ends up with that, so one
fault has one identity however the search met it, and a baseline entry for it holds on every seed.
"""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from memconform_model.declaration import Declaration
from memconform_model.failures import Failure
from memconform_model.names import is_reserved
from memconform_model.operations import CHANGES, FORGETS, HOOKS, OBSERVATIONS, SINGLE_OF, Address

from ..data.steps import BATCHES, MAX_SECONDS, PRIVATE, RUN, Step, flattened, is_odd, names_of, parts
from ..execute.trial import Counterexample
from .rewriting import Steps, mapped, renamed, repeats_a_value, with_addresses

_OPTIONAL: dict[str, Any] = {"ttl": None, "source": None, "taints": (), "derived_from": (), "handle": 0}
# An escape, a class of characters, or one character that is not plain.
_ODD_PIECE, _FEW_ODD_PIECES = re.compile(r"%\d\d|\[\w\]|[^a-z0-9-]"), 4
_LAST_FAILURES, _EARLIER_USES = 2, 8
# Just past the round numbers at which stores cut or split text.
_LIKELY_LENGTHS = (150, 300, 600, 1_100, 2_100, 4_200, 8_300, 10_100, 16_500)


def guesses(found: Counterexample) -> Iterator[Sequence[Step]]:
    """Most faults need only the steps that touch the addresses concerned."""
    *earlier, last = found.steps
    made = found.violation.made
    maker = found.steps[found.origins[made.index]] if made else last
    concerned = {last.address, maker.address, *filter(None, [last.id_from, maker.id_from])}
    concerned.update(part.address for part in parts(maker) if maker.size < 20)
    related = set(concerned)
    for step in reversed(earlier):
        if not related.isdisjoint(call.address for call in (parts(step) if step.count < 20 else [step])):
            related.update((step.address, *step.derived_from))

    # Which records of a bulk are left may be chance. The list that led to the last read shows them every time.
    in_bulk = last.op == "read" and any(step.count >= 20 for step in earlier)
    listing = earlier[-1] if in_bulk and earlier[-1].op == "list" else None

    def keeping(wanted: Callable[[Step], bool]) -> list[Step]:
        kept = [step for step in earlier if step is maker or step is listing or wanted(step)]
        values = [part.value for step in kept for part in parts(step) if part.op in ("write", "update")]
        # A search can only be for a value that was written.
        if last.op == "search" and values and last.value not in values:
            return [*kept, replace(last, value=values[0])]
        return [*kept, last]

    for failing in [step for step in found.steps if step.failure][::-1][:_LAST_FAILURES]:
        yield from _around_a_failure(found.steps, failing, concerned)
    if any(step.count >= 20 and step.scope[:1] == last.scope[:1] for step in earlier):
        # Each guess that keeps a bulk costs all its calls, so the surest comes first.
        yield keeping(lambda step: step.scope[:1] == last.scope[:1] and step.op not in OBSERVATIONS)
    yield keeping(lambda step: step.op.startswith("write") and step.address in concerned)
    yield keeping(lambda step: step.op not in HOOKS and step.address in related)
    tenants = {address.scope[:1] for address in related}

    def may_touch(step: Step) -> bool:
        near = step.key is None and step.keys is None and step.scope[:1] in tenants
        return near or not related.isdisjoint(each.address for each in (parts(step) if step.count < 20 else [step]))

    yield keeping(lambda step: step.op not in OBSERVATIONS and may_touch(step))
    yield keeping(lambda step: may_touch(step) and (step.op not in OBSERVATIONS or step.op == last.op))
    yield keeping(may_touch)
    # Other records may matter by their number alone.
    yield keeping(lambda step: may_touch(step) and step.op not in OBSERVATIONS or step.count >= 20)
    yield keeping(lambda step: may_touch(step) or step.count >= 20)
    # A summary or an index may need neighbours. Without other ways and borrowed ids, a finding does not name them.
    yield keeping(lambda step: step.op in CHANGES - FORGETS and step.scope == maker.scope)
    yield keeping(lambda step: step.op not in OBSERVATIONS and step.count == 1)
    yield keeping(lambda step: step.op not in OBSERVATIONS and not (step.id_from or step.way and step.op in FORGETS))
    yield keeping(lambda step: step.op not in OBSERVATIONS)
    yield keeping(lambda step: step.count == 1 and step.scope[:1] in tenants)


def without_failures(steps: Steps) -> Steps:
    return tuple(replace(step, failure=None) for step in steps if step.op != "retry")


def _around_a_failure(steps: Steps, failing: Step, concerned: set[Address]) -> Iterator[Steps]:
    """With that failure alone, and the changes of the addresses concerned: first without their looks, then with."""
    place, near = steps.index(failing), concerned | {part.address for part in parts(failing)}
    retry = [step for step in steps[place + 1 : -1] if step.op == "retry"][:1]

    def related(part: Steps, looks: bool) -> Steps:
        keyed = (step for step in part if not near.isdisjoint(each.address for each in parts(replace(step, count=1))))
        return without_failures(tuple(step for step in keyed if looks or step.op not in OBSERVATIONS))

    for looks in (False, True):
        later = (*retry, *related(steps[place + 1 : -1], looks), *without_failures(steps[-1:]))
        yield (*related(steps[:place], looks), failing, *later * (failing is not steps[-1]))


def with_a_hold(found: Counterexample) -> Iterator[Steps]:
    """The model's reply to a change is held across a forget that raced with it, or came just after it."""
    steps, made = found.steps, found.violation.made
    # Each with the steps before the two, and the place of the forget.
    pairs = [
        (change, forget, steps[:place], place)
        for place, step in enumerate(steps)
        for change, forget in itertools.permutations(flattened([step]), 2)
        if step.op == "race"
    ]
    if made and not pairs:
        forget = steps[place := found.origins[made.index]]
        near = (at for at in range(place) if forget.key in (None, steps[at].key) and steps[at].op in CHANGES - FORGETS)
        pairs = [(steps[at], forget, before, place) for at in [*near][-1:] for before in ((), steps[:at])]
    for (change, forget, before, place), request in itertools.product(pairs, (1, 2)):
        if change.op in CHANGES - FORGETS and forget.op in FORGETS and change.count == forget.count == 1:
            branches = tuple((replace(call, hasty=False, delay=0.0),) for call in (change, forget))
            written = (each.value for each in before if each.op == "write" and each.address == forget.address)
            later = tuple(replace(step, hasty=False) for step in steps[place + 1 :])
            for value in dict.fromkeys([change.value, *written]):
                hold = Step("hold", forget.scope, value=value, request=request, branches=branches)
                yield (*before, hold, *(later if before else later[-1:]))


def other_operations(steps: Steps, declared: Declaration) -> Iterator[Sequence[Step]]:
    for place, step in enumerate(steps):
        if step.supersedes:
            # Without the record's earlier life there is nothing to supersede.
            rest = (replace(step, supersedes=None, justified=False), *steps[place + 1 :])
            yield (*(each for each in steps[:place] if each.address != step.address), *rest)
            yield (*(each for each in steps[:place] if each.op not in FORGETS), *rest)
    written = list(dict.fromkeys(each.address for each in [*flattened(steps)][::-1] if each.op.startswith("write")))
    concerned = list(dict.fromkeys([*([steps[-1].address] if steps[-1].key else []), *written]))[:3]
    for place, step in enumerate(steps):
        later = next((at for at in range(place + 1, len(steps)) if steps[at].op == "advance"), None)
        if step.op == "advance" and later and step.seconds + steps[later].seconds <= MAX_SECONDS:
            merged = replace(step, seconds=step.seconds + steps[later].seconds)
            yield (*steps[:place], merged, *steps[place + 1 : later], *steps[later + 1 :])
            yield (*steps[:place], *steps[place + 1 : later], merged, *steps[later + 1 :])
        for plainer in (*_plainer(step, concerned), *_other_ways(step, declared)):
            yield (*steps[:place], *plainer, *steps[place + 1 :])
            # A plainer operation may make fewer uses of the back end.
            for failure in _earlier_failures(plainer[0].failure) if len(plainer) == 1 else ():
                yield (*steps[:place], replace(plainer[0], failure=failure), *steps[place + 1 :])


def _earlier_failures(failure: Failure | None) -> list[Failure]:
    if not failure:
        return []
    uses = range(1, min(failure.use + 1, _EARLIER_USES))
    options = (replace(failure, use=use, when=when) for when in ("before", failure.when) for use in uses)
    return [each for each in dict.fromkeys(options) if each != failure]


def plainer_fields(steps: Steps, declared: Declaration) -> Iterator[Sequence[Step]]:
    yield [replace(step, **_OPTIONAL) if step.op == "write" else replace(step, handle=0) for step in steps]
    yield mapped(steps, lambda step: replace(step, handle=0))
    yield [replace(step, hasty=False) for step in steps]
    yield without_failures(steps)
    yield mapped(steps, lambda step: replace(step, subject=None))
    yield from _plainer_values(steps)
    yield renamed(steps, lambda name: name.replace(PRIVATE, ""))
    for name in dict.fromkeys(name for step in flattened(steps) for name in names_of(step) if PRIVATE in name):
        yield renamed(steps, partial(_made_public, name))
    yield mapped(steps, lambda step: replace(step, labels=(), where=()))
    for name in dict.fromkeys(name for step in steps for name, _ in step.labels + step.where):
        yield mapped(steps, partial(_without_label, name))
    for place, step in enumerate(steps):
        for plainer in _with_fewer_fields(step):
            yield (*steps[:place], plainer, *steps[place + 1 :])
    yield with_addresses(steps, lambda address: Address(address.scope[: declared.scope_min_depth], address.key))
    tenant = steps[-1].scope[:1]
    yield with_addresses(steps, lambda address: Address((*tenant, *address.scope[1:]), address.key))
    names = ((name, step) for step in flattened(steps) for name in names_of(step))
    odd = dict.fromkeys(name for name, at in names if is_odd(name) or is_reserved(name, declared) or _is_bare(name, at))
    for number, name in enumerate(odd):
        plain = {name: f"{RUN}name-{len(odd)}{number}{PRIVATE * (PRIVATE in name)}"}
        yield renamed(steps, lambda each, plain=plain: plain.get(each, each))  # type: ignore[misc]
    for name in odd:
        for simpler in _with_one_odd_character(name):
            yield renamed(steps, lambda each, name=name, simpler=simpler: simpler if each == name else each)  # type: ignore[misc]
    if repeats_a_value(steps):
        place = max(at for at, step in enumerate(steps) if step.op == "write" or step.op == "update")
        yield (*steps[:place], replace(steps[place], value=800_000 + place), *steps[place + 1 :])


def _plainer_values(steps: Steps) -> Iterator[Steps]:
    """Plain sentences everywhere, then for one value at a time, and then the shortest length that will do."""
    unusual = [step for step in flattened(steps) if step.shape or step.length]
    yield mapped(steps, lambda step: replace(step, shape=None, length=0))
    for value in dict.fromkeys(step.value for step in unusual):
        for fields in ({"shape": None, "length": 0}, {"length": 0}, {"shape": None}):
            yield mapped(steps, partial(_with_form, value, fields))
    for length in _LIKELY_LENGTHS:
        yield mapped(steps, partial(_no_longer_than, length))


def _with_form(value: int | None, fields: dict[str, Any], step: Step) -> Step:
    return replace(step, **fields) if step.value == value else step


def _no_longer_than(length: int, step: Step) -> Step:
    return replace(step, length=min(step.length, length))


def _made_public(private: str, name: str) -> str:
    return name.replace(PRIVATE, "") if name == private else name


def _with_one_odd_character(name: str) -> Iterator[str]:
    """Of a name with many, so that the finding shows which one matters."""
    pieces = dict.fromkeys(_ODD_PIECE.findall(name.replace(RUN, "").replace(PRIVATE, "")))
    if len(pieces) > _FEW_ODD_PIECES:
        stem = RUN * (RUN in name) + "a"
        yield from (f"{stem}{piece}b" for piece in pieces)
        yield f"{stem} "


def _is_bare(name: str, step: Step) -> bool:
    return RUN not in name and name not in step.scope[1:]


def _without_label(name: str, step: Step) -> Step:
    labels, where = (tuple(pair for pair in pairs if pair[0] != name) for pairs in (step.labels, step.where))
    return replace(step, labels=labels, where=where)


def _other_ways(step: Step, declared: Declaration) -> Iterator[Sequence[Step]]:
    """A step ends up naming its way only if no other shows the fault."""
    ways = declared.ways.get(step.op, ())
    if step.op == "maintain" and step.way in declared.merges:
        return
    if step.op == "maintain" and len(ways) > 1:
        yield from ([replace(step, way=way)] for way in ways if step.way is None)
    elif step.way and (step.way != ways[0] or len(ways) == 1):
        yield [replace(step, way=None)]
    elif step.way:
        yield from ([replace(step, way=way)] for way in ways[1:])


def _plainer(step: Step, concerned: Sequence[Address]) -> Iterator[Sequence[Step]]:
    sending: dict[str, Any] = {"handle": step.handle, "hasty": step.hasty, "failure": step.failure}
    if step.op in BATCHES and step.keys is None:
        yield [replace(step, op=SINGLE_OF[step.op], way=None, where=(), failure=None)]
    elif step.op in BATCHES and step.keys and step.value is not None:
        yield list(parts(step))
    if step.op in FORGETS - {"forget"}:
        yield from ([Step("forget", each.scope, each.key, **sending)] for each in concerned)
    if step.op in OBSERVATIONS - {"read"}:
        yield from ([Step("read", each.scope, each.key, **sending)] for each in concerned[:1])
    if step.op == "search":
        yield [Step("list", step.scope, **sending)]
    if step.op == "update":
        yield [replace(step, op="write", way=None, id_from=None)]
    if step.op == "hold":
        (cause,), (forget,) = step.branches
        yield from ([cause, forget], [forget])
        yield from ([replace(step, branches=((cause,), tuple(each)))] for each in _plainer(forget, concerned))
        yield from (
            [replace(step, branches=(tuple(each), (forget,)))] for each in _plainer(cause, ()) if len(each) == 1
        )
    if step.op == "crash":
        during = [call for branch in step.branches for call in branch]
        yield during
        yield [*during, Step("restart", step.scope)]
        yield from [[*during, Step("crash", step.scope)]] if during else ()
        singles = (part for call in during if call.op in BATCHES for part in parts(call))
        yield from ([replace(step, branches=((single,),))] for single in singles)
    if step.op == "race":
        for place, branch in enumerate(step.branches):
            for at in range(len(branch)):
                shorter = branch[:at] + branch[at + 1 :]
                branches = tuple(filter(None, (*step.branches[:place], shorter, *step.branches[place + 1 :])))
                yield from [[replace(step, branches=branches)]] if len(branches) > 1 else ()


def _with_one_key(batch: Step) -> Iterator[Step]:
    singles = parts(batch) if batch.size > 1 else ()
    return (replace(batch, keys=(each.address.key,), value=each.value) for each in singles)


def _with_fewer_fields(step: Step) -> Iterator[Step]:
    if step.op == "write":
        yield from (replace(step, **{field: empty}) for field, empty in _OPTIONAL.items() if getattr(step, field))
        for field in ("taints", "derived_from"):
            several = getattr(step, field)
            if len(several) > 1:
                yield from (replace(step, **{field: several[:at] + several[at + 1 :]}) for at in range(len(several)))
        if step.supersedes:
            yield replace(step, supersedes=None, justified=False)
    for field in ("keys", "where"):
        several = getattr(step, field) or ()
        yield from (replace(step, **{field: several[:at] + several[at + 1 :]}) for at in range(min(len(several), 20)))
    if step.shape or step.length:
        yield replace(step, shape=None, length=0)
    if step.labels:
        yield replace(step, labels=())
    if step.id_from:
        yield replace(step, id_from=None)
    yield from (replace(step, request=number) for number in range(step.op == "hold", step.request))
    if step.failure:
        yield from (replace(step, failure=each) for each in (None, *_earlier_failures(step.failure)))
    if step.op == "hold":
        (cause,), (forget,) = step.branches
        yield from (replace(step, branches=((each,), (forget,))) for each in _with_fewer_fields(cause))
        yield replace(step, value=cause.value or step.value)
        yield replace(step, branches=((replace(cause, way=None),), (replace(forget, way=None),)))
    if step.op == "crash" and step.branches and (call := step.branches[0][0]).keys:
        yield from (replace(step, branches=((each,),)) for each in _with_one_key(call))
    if step.hasty:
        yield replace(step, hasty=False)
    if step.spread in ("two-marks", "two-scopes", "copies"):
        yield replace(step, spread="keys")
    if step.spread == "chain-across-scopes":
        yield replace(step, spread="chain")
