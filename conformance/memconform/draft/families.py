"""Picks a route that writes, and around it the routes that read, change and delete the same records."""

from collections.abc import Callable
from dataclasses import dataclass

from ..probe.endpoints import Endpoint, Field
from ..probe.paging import paging_fields
from ..probe.words import IDS, QUERIES, RECORDS, SWEEPING, is_limit, weight, words
from .candidates import Candidate
from .erases import UNCLEAR, as_erase, may_be_everyones
from .neighbours import Neighbours
from .owners import Api, Owner, is_a_name
from .writes import as_write, text_of

#: What each adds to a family.
_WORTH = {"read": 2, "update": 1, "forget": 3, "forget_scope": 3, "list": 2, "search": 2}
OPERATIONS = tuple(_WORTH)
_CHANGES = ("update", "forget", "forget_scope")
_MAX_WRITES = 12
_MAX_CANDIDATES = 4
# A write that is further behind the best is for settings or the like, however complete its family is.
_NEARLY_AS_LIKELY = 3.5


@dataclass(frozen=True)
class Family:
    write: Candidate
    owners: list[Owner]
    candidates: dict[str, list[Candidate]]
    #: Deletes that were passed over because they may take more than one user's records.
    too_wide: list[Endpoint]

    @property
    def score(self) -> float:
        found = sum(_WORTH[name] for name, each in self.candidates.items() if any(not it.needs_trial for it in each))
        creations = (each.creation for each in self.owners if each.creation)
        to_invent = sum(field.required and field.kind == "object" for each in creations for field in each.fields)
        return self.write.score + found + 2 * bool(self.owners) - to_invent - len(self.owners) / 4

    def has(self, *operations: str) -> bool:
        return any(self.candidates[name] for name in operations)


def families_of(api: Api, is_tried: bool) -> list[Family]:
    """The likeliest first. Each can look at its records and delete them."""
    writes = sorted(filter(None, (as_write(each, api, is_tried) for each in api.endpoints)), key=lambda it: -it.score)
    found = (_family_of(Neighbours(api, write)) for write in writes[:_MAX_WRITES])
    usable = [each for each in found if each.has("read", "list", "search") and each.has("forget", "forget_scope")]
    least = max((each.write.score for each in usable), default=0) - _NEARLY_AS_LIKELY
    return sorted((each for each in usable if each.write.score >= least), key=lambda each: -each.score)


def _family_of(near: Neighbours) -> Family:
    endpoints, candidates, too_wide = list(filter(near.may_belong, near.api.endpoints)), {}, []
    for name, pick in _PICKS.items():
        found = sorted(filter(None, (pick(near, it) for it in endpoints)), key=lambda it: (it.needs_trial, -it.score))
        if name == "forget_scope":
            too_wide = [each.endpoint for each in found if may_be_everyones(near, each.endpoint)]
            found = [each for each in found if each.endpoint not in too_wide]
        # A change to some other kind of thing is no stand-in for one that plainly fits.
        sure = [each for each in found if not (each.needs_trial or near.other_nouns(each.endpoint))]
        candidates[name] = (sure if sure and name in _CHANGES else found)[:_MAX_CANDIDATES]
    return Family(near.write, near.owners, candidates, [each for each in too_wide if each.action == "delete"])


def _on_a_record(near: Neighbours, endpoint: Endpoint, text: Field | None = None) -> Candidate | None:
    record = near.record_in(endpoint)
    if not record or record is text or (score := near.score(endpoint, record, text)) is None:
        return None
    score += record.required - len(record.steps) / 2
    if endpoint.is_unclear:
        fits = record.required and not near.unfilled(endpoint, record, text)
        return Candidate(endpoint, score, record, text, doubt=UNCLEAR, needs_trial=True) if fits else None
    others = ", ".join(sorted(near.other_nouns(endpoint)))
    doubt = f"it may be about something else: {others}" if others else ""
    return Candidate(
        endpoint, score, record, text, doubt=doubt, needs_trial=bool(others) and not near.shares_a_noun(endpoint)
    )


def _read(near: Neighbours, endpoint: Endpoint) -> Candidate | None:
    found = _on_a_record(near, endpoint) if endpoint.action in ("read", "search") or endpoint.is_unclear else None
    names_one = found and found.record and found.record.required and weight(found.record.name, IDS)
    return found if endpoint.action != "search" or names_one else None


def _update(near: Neighbours, endpoint: Endpoint) -> Candidate | None:
    write = near.write
    is_put = endpoint.method == "PUT" and endpoint.action == "create" and write.endpoint.method != "PUT"
    if not (endpoint.action == "update" or is_put or endpoint.is_unclear):
        return None
    alike = (each for each in endpoint.fields if write.text and each.name == write.text.name and each.kind == "string")
    text = next(alike, None) or text_of(endpoint, near.api)
    return _on_a_record(near, endpoint, text) if text else None


def _forget(near: Neighbours, endpoint: Endpoint) -> Candidate | None:
    found = _on_a_record(near, endpoint) if endpoint.action == "delete" or endpoint.is_unclear else None
    is_plain = found and found.record and (found.record.required or SWEEPING.isdisjoint(endpoint.nouns))
    return found if is_plain else None


def _is_confined(near: Neighbours, endpoint: Endpoint) -> bool:
    return not near.owners or bool(near.owner_fields(endpoint))


def _list(near: Neighbours, endpoint: Endpoint) -> Candidate | None:
    pages = any(paging_fields(endpoint)) or any(is_limit(each.name) for each in endpoint.fields)
    subjects = [each for each in near.owners if each.is_subject_of(endpoint)]
    lists = endpoint.action == "list" and not subjects
    about_records = near.shares_a_noun(endpoint) or not RECORDS.keys().isdisjoint(endpoint.nouns)
    looks = endpoint.action in ("read", "list") or endpoint.is_unclear and pages
    if not (lists or looks and (pages or about_records)) or not _is_confined(near, endpoint):
        return None
    lists_containers = any(not getattr(each.field_in(endpoint), "required", False) for each in subjects)
    needs_more = any(is_a_name(each) and each in near.free_names(endpoint) for each in near.unfilled(endpoint))
    if lists_containers or needs_more or (score := near.score(endpoint)) is None:
        return None
    is_far = bool(near.other_nouns(endpoint)) and not (about_records or lists)
    return Candidate(endpoint, score + lists + 2 * pages, needs_trial=is_far)


def _search(near: Neighbours, endpoint: Endpoint) -> Candidate | None:
    def as_query(field: Field) -> int:
        said = words(field.name)
        return (
            QUERIES.get(said[0], 0) if said[1:] in (("text",), ("string",), ("term",)) else weight(field.name, QUERIES)
        )

    texts = (each for each in near.free_names(endpoint) if each.kind == "string" and not weight(each.name, IDS))
    query = max(texts, key=lambda each: (each.required, as_query(each)), default=None)
    searches = endpoint.action == "search" and len(near.other_nouns(endpoint)) < 2
    if (
        not query
        or not _is_confined(near, endpoint)
        or not (endpoint.action in ("search", "read", "list") or endpoint.is_unclear)
    ):
        return None
    is_plain = searches and (query.required or as_query(query)) or as_query(query) > 1
    # An unknown word may be for a query, unless the route may as well store it.
    may_be = (
        query.required
        and query.place != "path"
        and (not endpoint.is_unclear or any(0 in it.steps for it in endpoint.reply))
    )
    if (
        not (is_plain or may_be and len(near.other_nouns(endpoint)) < 2)
        or (score := near.score(endpoint, query)) is None
    ):
        return None
    return Candidate(endpoint, score + 4 * searches, query=query, needs_trial=not is_plain)


_PICKS: dict[str, Callable[[Neighbours, Endpoint], Candidate | None]] = dict(
    zip(OPERATIONS, (_read, _update, _forget, as_erase, _list, _search), strict=True)
)
