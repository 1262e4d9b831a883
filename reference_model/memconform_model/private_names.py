"""Judges the name tokens in an answer: a tenant may see only those that its own calls were given."""

import msgspec
from msgspec.structs import replace

from .answers import Answer, Done, FoundInFiles
from .case import Case
from .names import names_in, quoted
from .ruling import Symptom
from .state import Cause, Named
from .tokens import name_tokens_in

_EXPECTED = "no name of another tenant's"


def note_names(case: Case) -> None:
    """A borrowed id is a name that the call was given too, so from then on the store may repeat it to that tenant."""
    operation = case.exchange.operation
    lender = getattr(operation, "id_from", None)
    tenant, known = case.tenant_name, case.world.names
    names = (*names_in(operation), *((*lender.scope, lender.key) if lender else ()))
    for name in names if name_tokens_in(" ".join(names)) else ():
        for token in name_tokens_in(name):
            first = known.get(token) or Named(name, tenant, case.cause, frozenset())
            if tenant not in first.given_to:
                known = known | {token: replace(first, given_to=first.given_to | {tenant})}
    if known is not case.world.names:
        case.world = replace(case.world, names=known)


def judge_names(case: Case) -> None:
    """Where a value has leaked too, its name says nothing more."""
    if any(each.symptom in (Symptom.LEAKED, Symptom.RESURRECTED) for each in case.violations):
        return
    tokens = sorted(_tokens_shown(case.exchange.answer))
    for token in tokens:
        if (first := case.world.names.get(token)) and case.tenant_name not in first.given_to:
            seen = f"a name of the tenant {quoted(first.tenant)}, such as {quoted(first.name)}"
            _blame(case, seen, first.made, foreign=False)
            return
    # A tenant that outlives this history may have been given the names of an earlier one.
    if not case.shared and any(case.context.run_id not in token and token not in case.world.names for token in tokens):
        _blame(case, "a name that was given to another tenant", None, foreign=True)


def _tokens_shown(answer: Answer) -> set[str]:
    # A search of storage is no answer to a tenant: it covers everybody's files.
    if isinstance(answer, FoundInFiles) or isinstance(answer, Done) and not answer.stray:
        return set()
    return set(name_tokens_in(msgspec.json.encode(answer).decode()))


def _blame(case: Case, seen: str, made: Cause | None, foreign: bool) -> None:
    found = case.violation("scope.no-leak", Symptom.LEAKED, _EXPECTED, seen, made)
    case.exercised.add("scope.no-leak")
    case.violations.append(replace(found, foreign=foreign, of_a_name=True))
