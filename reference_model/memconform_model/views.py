"""Judges a view: text about a scope, in which only the tokens count."""

from functools import partial

from msgspec.structs import replace

from . import tallies
from .answers import Done
from .case import Case
from .operations import View
from .ruling import Symptom
from .state import Cell, Record
from .tokens import of_values, token_of
from .values import Reach, as_retained, deletions_within, explain, forgotten_in_tenant, held_within, note_retaining

_CLAUSES = {Symptom.RESURRECTED: "derived.forgets", Symptom.LEAKED: "derived.no-leak"}


def judge_view(case: Case, operation: View, answer: Done) -> None:
    name, in_reach = operation.view, partial(case.reaches, case.scope(operation.scope))
    tokens = {token for token in of_values(answer.stray) if not case.shared or case.context.run_id in token}
    deletions = list(deletions_within(case, in_reach))
    lawful = held_within(case, in_reach)
    lawful.update(*(record.held for deletion, record in deletions if not case.is_due_in(name, deletion.since)))
    before = case.world.viewed.get(name, frozenset())
    if name in case.declared.retains:
        note_retaining(case, in_reach)
    elif any(not before.isdisjoint(record.held - lawful) for _, record in deletions):
        case.exercised |= {"derived.forgets", tallies.used(f"derived.forgets in {name}")}
    if not before.isdisjoint(held_within(case, lambda address: not in_reach(address)) - lawful):
        case.exercised |= {"derived.no-leak", tallies.used(f"derived.no-leak in {name}")}
    if right := tokens & lawful:
        case.exercised.add(tallies.shown(f"view {name}"))
        case.note_use()
        case.world = replace(case.world, viewed=case.world.viewed | {name: before | right})
        _note_kept(case, right, in_reach)
    _judge_tokens(case, name, tokens - lawful, in_reach)


def _note_kept(case: Case, tokens: set[str], in_reach: Reach) -> None:
    """A value counts as kept once any surface has shown it."""
    for address, cells in list(case.tenant.cells.items()):
        record = cells[0].content
        if len(cells) == 1 and isinstance(record, Record) and token_of(record.value) in tokens and in_reach(address):
            case.keep(address, [Cell(replace(record, seen=True), cells[0].past)])


def _judge_tokens(case: Case, name: str, tokens: set[str], in_reach: Reach) -> None:
    retained = tokens & forgotten_in_tenant(case) if name in case.declared.retains else set()
    for token in [*sorted(tokens - retained), *sorted(retained)[:1]]:
        found = as_retained(case, name, explain(case, None, token, in_reach, "no such value"), token)
        if found.symptom in _CLAUSES or found.symptom is Symptom.RETAINED:
            case.violations.append(replace(found, clause=_CLAUSES.get(found.symptom, found.clause)))
            return
