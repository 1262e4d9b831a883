"""Changes to a whole trace that keep its steps referring to one another."""

import itertools
import re
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from memconform_model.operations import Address

from ..data.steps import RUN, Argument, Step, flattened, names_of

Steps = tuple[Step, ...]

_SPARE_VALUES = 800_000
_MEMBER_NAME = re.compile(r"-(\d{4})$")
_NUMBERED_NAME = re.compile(rf"({re.escape(RUN)}[a-z]+)-\d{{2,3}}\b")


def mapped(steps: Iterable[Step], change: Callable[[Step], Step]) -> Steps:
    """Moves that are not `Step`s, such as the requests of a fuzz trace, stay as they are."""

    def changed(step: Step) -> Step:
        return replace(change(step), branches=tuple(mapped(each, change) for each in step.branches))

    return tuple(changed(step) if isinstance(step, Step) else step for step in steps)


def with_addresses(steps: Steps, move: Callable[[Address], Address]) -> Steps:
    def moved(step: Step) -> Step:
        parents, arguments = tuple(map(move, step.derived_from)), _moved(step.arguments, move)
        return replace(
            step,
            scope=move(step.address).scope,
            derived_from=parents,
            arguments=arguments,
            id_from=step.id_from and move(step.id_from),
        )

    return mapped(steps, moved)


def _moved(arguments: tuple[Argument, ...], move: Callable[[Address], Address]) -> tuple[Argument, ...]:
    return tuple(
        replace(each, address=each.address and move(each.address), members=each.members and _moved(each.members, move))
        for each in arguments
    )


def renamed(steps: Steps, name: Callable[[str], str]) -> Steps:
    def move(address: Address) -> Address:
        return Address(tuple(map(name, address.scope)), name(address.key))

    def with_new_names(step: Step) -> Step:
        return replace(
            step,
            scope=tuple(map(name, step.scope)),
            key=step.key and name(step.key),
            source=step.source and name(step.source),
            taints=tuple(map(name, step.taints)),
            derived_from=tuple(dict.fromkeys(map(move, step.derived_from))),
            arguments=_moved(step.arguments, move),
            keys=step.keys and tuple(map(name, step.keys)),
            labels=tuple((label, name(text)) for label, text in step.labels),
            where=tuple((label, name(text)) for label, text in step.where),
            id_from=step.id_from and move(step.id_from),
        )

    return mapped(steps, with_new_names)


def repeats_a_value(steps: Iterable[Step]) -> bool:
    values = [step.value for step in steps if step.op in ("write", "update")]
    return len(set(values)) < len(values)


def with_distinct_values(steps: Steps) -> Steps:
    """Each write has a value of its own. A later search is for the newest one that had its number."""
    seen: dict[int | None, int | None] = {}

    def distinct(place: int, step: Step) -> Step:
        if step.value is not None and step.size > 1:
            seen.update((value, value) for value in range(step.value, step.value + step.size))
        elif step.op in ("write", "update", "write_many"):
            seen[step.value] = _SPARE_VALUES + place if step.value in seen else step.value
        return replace(step, value=seen.get(step.value, step.value))

    return tuple(itertools.starmap(distinct, enumerate(steps)))


def recounted(steps: Steps, old: int, new: int, place: int | None = None) -> Steps:
    """With smaller bulks: all of one size, or the one at `place`.

    A step that named a member which is gone names the last one instead.
    """
    bulks = [step for step in flattened(steps if place is None else steps[place : place + 1]) if step.count == old]
    first_values = [step.value for step in bulks if step.value is not None]

    def resized(step: Step) -> Step:
        for first in first_values:
            if step.op == "search" and step.value in range(first + new, first + old):
                return replace(step, value=first + new - 1)
        return replace(step, count=new) if step in bulks else step

    def within(name: str) -> str:
        return _MEMBER_NAME.sub(lambda match: match[0] if int(match[1]) < new - 1 else "-last", name)

    return renamed(mapped(steps, resized), within)


def renumbered(steps: Steps) -> Steps:
    """With values and generated names counted from 1, in order of appearance."""
    values: dict[int, int] = {}
    stems: dict[str, list[str]] = {}
    for step in flattened(steps):
        for value in range(step.value, step.value + max(step.size, 1)) if step.value is not None else ():
            values.setdefault(value, len(values) + 1)
        for match in filter(None, map(_NUMBERED_NAME.match, names_of(step))):
            stems[match[1]] = list(dict.fromkeys([*stems.get(match[1], ()), match[0]]))

    def counted(match: re.Match[str]) -> str:
        known = stems.get(match[1], [])
        return f"{match[1]}-{known.index(match[0]) + 1}" if match[0] in known else match[0]

    steps = mapped(steps, lambda step: step if step.value is None else replace(step, value=values[step.value]))
    return renamed(steps, lambda name: _NUMBERED_NAME.sub(counted, name))
