"""The refusals that any store may give and that change nothing: `invalid`, `limit` and `conflict`."""

import os
from collections.abc import Iterator

from msgspec.structs import replace

from . import routes, tallies
from .answers import NOT_SENT, Refusal
from .case import Case
from .names import folded, is_a_slug, must_be_taken, names_in
from .operations import Address, Batch, ForgetScope, ForgetWhere, Kill, OnAddress, OnScope, Saw, Update, Write
from .ruling import Symptom
from .state import Deletion, Record
from .texts import is_hard_query, unusual_forms
from .tokens import token_of

# A store that shortens names keeps at least this much of them.
_LONG_START = 24


def is_lawfully_refused(case: Case) -> bool:
    operation, answer = case.exchange.operation, case.exchange.answer
    code = answer.code if isinstance(answer, Refusal) else ""
    if code in ("invalid", "limit", "conflict"):
        values = {token_of(part.value) for part in operation.parts() if isinstance(part, Write | Update)}
        case.world = replace(case.world, refused=case.world.refused | values) if values else case.world
    if code in ("invalid", "limit") and is_hard_query(operation):
        return True
    if code == "limit":
        return operation.role == "write" or isinstance(operation, Batch)
    asked = isinstance(answer, Refusal) and not answer.message.startswith(NOT_SENT)
    # The adapter could not make this tenant, in which there is nothing to see or forget.
    if code == "invalid" and not asked and operation.role != "write" and not case.tenant.cells:
        return True
    lawful = _has_a_look_alike(case) if code == "conflict" else _is_lawfully_invalid(case, code == "invalid")
    if lawful and operation.role == "write" and code == "invalid" and not unusual_forms(operation):
        case.exercised.update(map(tallies.plain_only, routes.odd_positions(operation)))
    return lawful and not (asked and operation.role == "forget" and _names_only_what_was_written(case))


def _is_lawfully_invalid(case: Case, invalid: bool) -> bool:
    """A store may refuse odd and reserved names, if it always does.

    It may refuse an empty batch, a reserved label, and a shaped or long value at any time.
    """
    operation = case.exchange.operation
    parts = operation.parts()
    if invalid:
        texts = (getattr(each, "labels", None) or getattr(each, "where", None) for each in (operation, *parts))
        if not parts or any(map(case.has_reserved, texts)) or unusual_forms(operation):
            return True
    names = names_in(operation)
    if all(must_be_taken(name, case.declared) for name in names) or isinstance(operation, Kill | Saw):
        return False
    call = (
        operation.name,
        operation.way,
        getattr(operation, "view", None),
        getattr(operation, "source", None),
        getattr(operation, "key", None),
        *names,
    )
    before = case.world.invalid.get(call)
    if before is None:
        case.world = replace(case.world, invalid=case.world.invalid | {call: invalid})
    elif before and not invalid:
        case.blame("store.answers", Symptom.REFUSED, "the refusal invalid, as before", "another answer")
    return invalid and before is not False


def _names_only_what_was_written(case: Case) -> bool:
    """Whether a write was accepted under each name of this forget, so that the store must take them here too."""
    operation, written = case.exchange.operation, dict(_written(case))
    if not all(must_be_taken(text, case.declared) for text in (getattr(operation, "where", None) or {}).values()):
        return False
    if isinstance(operation, ForgetScope):
        scope = case.scope(operation.scope)
        return any(address.scope[: len(scope)] == scope for address in written)
    if isinstance(operation, ForgetWhere) and not operation.lineage:
        name = operation.source or operation.taint or ""
        mark = ("source" if operation.source else "taint", case.name(name))
        return any(must_be_taken(name, case.declared) or mark in record.direct_marks for record in written.values())
    named = [operation.lineage] if isinstance(operation, ForgetWhere) else _addresses(case)
    return bool(named) and all(each and case.address(each.scope, each.key) in written for each in named)


def _written(case: Case) -> Iterator[tuple[Address, Record]]:
    """The tenant's addresses that have certainly accepted a write."""
    for address, cells in case.tenant.cells.items():
        records = [each.content.record if isinstance(each.content, Deletion) else each.content for each in cells]
        if all(records) and records[0]:
            yield address, records[0]


def _addresses(case: Case) -> list[Address]:
    return [part.address for part in case.exchange.operation.parts() if isinstance(part, OnAddress)]


def _has_a_look_alike(case: Case) -> bool:
    """Either name of the pair may be the odd one: a store cannot choose which of the two it is given first."""
    operation, own = case.exchange.operation, _addresses(case)
    if not isinstance(operation, OnScope):
        return False
    sent = [(*each.scope[1:], each.key) for each in own] or [operation.scope[1:]]
    held = [(*each.scope[1:], each.key) for each in (*case.tenant.cells, *own)]
    return any(
        first != second and (_look_alike(first, second) or any(map(_look_alike, zip(first), zip(second))))
        for first in sent
        for second in held
    )


def _look_alike(first: tuple[str, ...], second: tuple[str, ...]) -> bool:
    """As coarse as any slug: without case, accents and signs, one starts with the other or both start alike."""
    if first == second or all(map(is_a_slug, (*first, *second))):
        return False
    starts = ([_letters(names, accents) for names in (first, second)] for accents in (True, False))
    return any(len(os.path.commonprefix(pair)) >= min(_LONG_START, *map(len, pair)) for pair in starts)


def _letters(names: tuple[str, ...], without_accents: bool) -> str:
    text = folded("".join(names), ("case", "unicode")) if without_accents else "".join(names).lower()
    return "".join(char for char in text if char.isascii() and char.isalnum())
