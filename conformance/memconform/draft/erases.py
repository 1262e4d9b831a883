"""Routes that delete all of one owner's records, and those that may delete everyone's."""

import re

from ..probe.endpoints import Endpoint, Field
from ..probe.words import EVERYONES, IDS, PERSON, RECORDS, SWEEPING, weight, words
from .candidates import Candidate
from .neighbours import Neighbours

UNCLEAR = "its name does not say what it does"
_MINE = re.compile(r"(?<![a-z])(me|my|self|account)(?![a-z])", re.IGNORECASE)
_CALLERS = re.compile(r"\b(caller|your|(the|this|one|a) (user|tenant|account|owner))\b", re.IGNORECASE)


def as_erase(near: Neighbours, endpoint: Endpoint) -> Candidate | None:
    if endpoint.action != "delete" and not endpoint.is_unclear:
        return None
    taken = [each for each in near.owners if each.field_in(endpoint)]
    record, others = near.record_in(endpoint), near.other_nouns(endpoint) - SWEEPING
    unfilled = near.unfilled(endpoint)
    if not taken or record in unfilled or any(it.place == "path" or weight(it.name, IDS) for it in unfilled):
        return None
    if len(others) > 1 or near.api.makes(others) or endpoint.is_unclear and unfilled:
        return None
    subject = next((each for each in taken if each.is_subject_of(endpoint)), None)
    owner, doubt = subject or taken[-1], ""
    if endpoint.is_unclear:
        doubt = UNCLEAR
    elif others:
        doubt = f"it may be about something else: {min(others)}"
    elif condition := record or next((each for each in unfilled if each.kind == "object"), None):
        doubt = f"it also takes `{condition.name}`, and may not delete everything without that"
    score = (near.score(endpoint) or 0) + 2 * (owner.weight == PERSON) + bool(subject) - 5 * bool(record) - len(taken)
    destroys = bool(subject and subject.creation)
    return Candidate(endpoint, score, owner=owner, destroys=destroys, doubt=doubt, needs_trial=endpoint.is_unclear)


def may_be_everyones(near: Neighbours, endpoint: Endpoint) -> bool:
    """A route that must be told whose records to take is not. One with an optional filter or a header may be."""
    owners: list[Field] = near.owner_fields(endpoint)
    if any(each.required and each.place != "headers" for each in owners):
        return False
    is_mine = _MINE.search(endpoint.path)
    if endpoint.is_unclear or EVERYONES.search(endpoint.summary):
        return True
    if SWEEPING.intersection(words(endpoint.path)) and not is_mine:
        return True
    is_told = any(each.place != "headers" or near.api.is_for_some_routes(each) for each in owners)
    is_about_records = {*near.nouns, *RECORDS}.intersection(endpoint.nouns)
    return not (is_told or is_mine or is_about_records or _CALLERS.search(endpoint.summary))
