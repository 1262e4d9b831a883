"""Finds where a reply holds a known value, an id or the next page, and what in it says that a record is absent."""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from memconform_adapters.credentials import is_secret_name
from memconform_adapters.drivers.toml import Reply
from memconform_model.tokens import token_of, tokens_in

from .endpoints import Steps
from .words import CURSORS, IDS, NOT_THERE, OWNERS, TEXTS, stem, weight, words

#: A step into a string that holds JSON, one to each member of a list or object, and one to the end of a path.
INSIDE, EACH, LAST = "{json}", "{each}", "{last}"
Leaf = tuple[Steps, Any]

_A_PATH = re.compile(r"[^\s?]*/[^\s?/]+")
# What an id looks like, and a date does not.
_MADE_UP = re.compile(r"(?!\d{4}-\d\d-)(?=.*\d)[\w-]{6,80}")
_MAX_LEAVES = 20_000
_MAX_DEPTH = 16


def leaves(body: Any) -> list[Leaf]:
    """The shallowest first. Not those below a name with braces, which a file would take for a template."""
    found, pending = list[Leaf](), [(tuple[str | int, ...](), body)]
    for steps, value in pending:
        if len(pending) > _MAX_LEAVES or len(steps) > _MAX_DEPTH:
            break
        if isinstance(value, dict):
            pending += (((*steps, name), each) for name, each in value.items() if not {"{", "}"} & set(name))
        elif isinstance(value, list):
            pending += (((*steps, number), each) for number, each in enumerate(value))
        else:
            found.append((steps, value))
            if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
                with contextlib.suppress(ValueError, RecursionError):
                    pending.append(((*steps, INSIDE), json.loads(value)))
            elif isinstance(value, str) and _A_PATH.fullmatch(value):
                found.append(((*steps, LAST), value.rpartition("/")[2]))
    return found


def name_of(steps: Steps) -> str:
    return next((step for step in reversed(steps) if isinstance(step, str) and step not in (INSIDE, EACH, LAST)), "")


def selector(steps: Steps) -> str:
    """A JSONPath, or a template where the steps lead into a string."""
    if INSIDE not in steps and LAST not in steps:
        return "$" + "".join("[*]" if step == EACH else _step(step) for step in steps)
    return f"{{{{ {_expression(steps)} }}}}"


def _expression(steps: Steps) -> str:
    said = "body"
    for number, step in enumerate(steps):
        if step == EACH:
            rest = ".".join(str(each) for each in steps[number + 1 :] if each != LAST)
            mapped = f" | map(attribute={json.dumps(rest)})" * bool(rest) + ' | map("basename")' * (LAST in steps)
            return f"{said}{mapped} | list"
        said = {INSIDE: f"({said} | fromjson)", LAST: f"{said} | basename"}.get(str(step), said + _step(step))
    return said


def _step(step: str | int) -> str:
    return f".{step}" if isinstance(step, str) and step.isascii() and step.isidentifier() else f"[{json.dumps(step)}]"


def place_of_value(body: Any, value: str) -> Leaf | None:
    """Where it stands whole, or else with the least around it."""
    holding = [
        (steps, each) for steps, each in leaves(body) if isinstance(each, str) and token_of(value) in tokens_in(each)
    ]
    return min(holding, key=lambda leaf: _misfit(leaf[0], leaf[1], value), default=None)


def _misfit(steps: Steps, shown: str, value: str) -> tuple[bool, bool, int, int]:
    return value not in shown, shown != value, -weight(name_of(steps), TEXTS), len(shown)


def place_of_id(found: Iterable[Leaf], wanted: Iterable[str], others: Sequence[str] = ()) -> Steps | None:
    return next(iter(places_of_id(found, wanted, others)), None)


def places_of_id(found: Iterable[Leaf], wanted: Iterable[str], others: Sequence[str] = ()) -> list[Steps]:
    """The likeliest first. `wanted` has the names by which requests take the id, and `others` what it cannot be."""
    names, stems = [words(name) for name in wanted], {stem(name) for name in wanted}

    def fit(steps: Steps, value: Any) -> float:
        name = name_of(steps)
        if words(name) in names:
            return 6 + (LAST in steps)
        if stem(name) in OWNERS.keys() - stems or is_secret_name(name) and stem(name) not in ("", *stems):
            return 0
        if like_an_id := max(weight(name, IDS) - 1, LAST in steps):
            return like_an_id + 2 * (stem(name) in ("", *stems))
        return 0.5 * bool(_MADE_UP.fullmatch(str(value)))

    plain = ((steps, it) for steps, it in found if type(it) in (str, int) and it != "" and it not in others)
    fitting = [(steps, likeness) for steps, value in plain if (likeness := fit(steps, value))]
    return [
        steps for steps, _ in sorted(fitting, key=lambda it: (it[1] < 3, it[1] < 1, len(set(it[0]) - {LAST}), -it[1]))
    ]


def place_of_secret(found: Iterable[Leaf]) -> Steps | None:
    return next((steps for steps, value in found if isinstance(value, str) and is_secret_name(name_of(steps))), None)


def columns(body: Any, names: Mapping[str, str]) -> tuple[str, str] | None:
    """Selectors for the values and for the names of a listing. `names` has the key or id of each known value."""
    by_steps: dict[Steps, list[Any]] = {}
    known = set(names.values())
    for steps, value in leaves(body):
        by_steps.setdefault(tuple(EACH if isinstance(it, int) or it in known else it for it in steps), []).append(value)
    by_token = {token_of(value): value for value in names}
    choices = []
    for steps, column in by_steps.items():
        rows = [
            (row, by_token[it]) for row, shown in enumerate(column) for it in tokens_in(str(shown)) if it in by_token
        ]
        if rows and EACH in steps:
            choices.append((_misfit(steps, str(column[rows[0][0]]), rows[0][1]), -len(rows), steps, rows))
    for *_, steps, rows in sorted(choices, key=lambda choice: choice[:2]):
        fitting = [
            other
            for other, column in by_steps.items()
            if EACH in other and len(column) == len(by_steps[steps])
            if all(str(column[row]) == names[value] for row, value in rows)
        ]
        if fitting:
            return selector(steps), selector(max(fitting, key=lambda other: weight(name_of(other), IDS)))
        if (holder := place_of_value(body, rows[0][1])) and names[rows[0][1]] in holder[0]:
            return selector(steps), f"{{{{ {_expression(steps[: steps.index(EACH)])} | list }}}}"
    return None


def next_pages(found: Iterable[Leaf]) -> Iterator[tuple[str, str]]:
    """Each field of `answer` that may lead to the next page, with its selector."""
    for steps, value in found:
        said = {word for step in steps if isinstance(step, str) for word in words(step)}
        if any(isinstance(step, int) for step in steps) or said & {"prev", "previous", "before"}:
            continue
        if isinstance(value, bool):
            yield from [("more", selector(steps))] * bool(said & {"more", "next"})
        elif value not in (None, "") and said & CURSORS:
            yield "next_url" if re.search(r"\?[\w\[\]%.-]+=", str(value)) else "next", selector(steps)


def test_for_absence(reply: Reply, value_at: str = "") -> dict[str, Any] | None:
    """A rule's tests that tell this reply from one with a record. None if no reply of this kind may mean "absent"."""
    if reply.status in (404, 410):
        return {"status": reply.status}
    if reply.status and reply.status not in (400, 409, 422) and reply.error:
        return None
    saying = (NOT_THERE.search(each) for _, each in leaves(reply.body) if isinstance(each, str))
    phrase = next(({"contains": found[0]} for found in saying if found and found[0] in reply.text), {})
    if reply.error:
        return ({"status": reply.status} if reply.status else {"error": True}) | phrase
    there = [value for steps, value in leaves(reply.body) if selector(steps) == value_at and value is not None]
    if there == [""]:
        return {"equals": {value_at: ""}}
    return {"lacks": value_at} if value_at.startswith("$") and not there else phrase or None
