"""Picks a route that writes, and around it the routes that read, change and delete the same records."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from ..probe.endpoints import Endpoint, Field
from ..probe.paging import paging_fields
from ..probe.words import (
    ASSIGNED,
    EVERYONES,
    IDS,
    OWNERS,
    PERSON,
    QUERIES,
    RECORDS,
    SWEEPING,
    TEXTS,
    is_limit,
    weight,
    words,
)
from .owners import Api, Owner, is_a_name

OPERATIONS = ("read", "update", "forget", "forget_scope", "list", "search")
_WORTH = {"read": 2, "update": 1, "forget": 3, "forget_scope": 3, "list": 2, "search": 2}
_MAX_WRITES = 12
_MAX_CANDIDATES = 4
# A write that is further behind the best is for settings or the like, however complete its family is.
_NEARLY_AS_LIKELY = 3.5
_NOT_A_WRITE = frozenset(
    [
        "batch",
        "bulk",
        "import",
        "upload",
        "feedback",
        "webhook",
        "chat",
        "completion",
        "prompt",
        "rating",
        "comment",
        "stream",
    ]
)
_EVERYTHING = frozenset({"data", "everything", "self", *(word for word, rank in OWNERS.items() if rank == PERSON)})
_UNCLEAR = "its name does not say what it does"
_CHANGES = ("update", "forget", "forget_scope")
_MEMORY = re.compile("memor|remember|recall", re.IGNORECASE)
_MINE = re.compile(r"(?<![a-z])(me|my|self|account)(?![a-z])", re.IGNORECASE)
_CALLERS = re.compile(r"\b(caller|your|(the|this|one|a) (user|tenant|account|owner))\b", re.IGNORECASE)


@dataclass(frozen=True)
class Candidate:
    endpoint: Endpoint
    score: float
    #: Where it takes the record's key or id, its text, and a query.
    record: Field | None = None
    text: Field | None = None
    query: Field | None = None
    #: For an erase: whose records it takes, and whether that container goes too.
    owner: Owner | None = None
    destroys: bool = False
    by_name: bool = False
    doubt: str = ""
    #: Only its fields fit, so it is taken only if a trial bears it out.
    needs_trial: bool = False


@dataclass
class Family:
    write: Candidate
    owners: list[Owner]
    candidates: dict[str, list[Candidate]] = field(default_factory=dict)
    #: Deletes that were passed over because they may take more than one user's records.
    too_wide: list[Endpoint] = field(default_factory=list)

    @property
    def score(self) -> float:
        found = sum(_WORTH[name] for name, each in self.candidates.items() if each)
        to_invent = sum(
            it.required and it.kind == "object" for each in self.owners if each.creation for it in each.creation.fields
        )
        return self.write.score + found + 2 * bool(self.owners) - to_invent - len(self.owners) / 4


def families_of(api: Api) -> list[Family]:
    """The likeliest first. Each can look at its records and delete them."""
    writes = sorted(filter(None, (_as_write(each, api) for each in api.endpoints)), key=lambda each: -each.score)
    found = (_Picker(api, write).family for write in writes[:_MAX_WRITES])
    usable = (each for each in found if _has(each, "read", "list", "search") and _has(each, "forget", "forget_scope"))
    ranked = sorted(usable, key=lambda each: -each.score)
    least = max((each.write.score for each in ranked), default=0) - _NEARLY_AS_LIKELY
    return [each for each in ranked if each.write.score >= least]


def _has(family: Family, *operations: str) -> bool:
    return any(family.candidates[name] for name in operations)


def _as_write(endpoint: Endpoint, api: Api) -> Candidate | None:
    if endpoint.action != "create" or not (text := _text_of(endpoint, api)):
        return None
    known = max((RECORDS.get(word, 0) for word in (*endpoint.nouns, *words(endpoint.summary))), default=0)
    if not weight(text.name, TEXTS) and not _MEMORY.search(
        f"{endpoint} {endpoint.summary} {endpoint.document.get('info')}"
    ):
        return None
    score = weight(text.name, TEXTS) + max((RECORDS.get(word, 0) for word in endpoint.nouns), default=1) + bool(known)
    score -= 6 * bool(_NOT_A_WRITE.intersection(endpoint.nouns)) + 4 * bool(OWNERS.keys() & endpoint.nouns[-1:])
    score += "upsert" in words(endpoint.path) or "remember" in words(endpoint.path)
    doubt = "" if weight(text.name, TEXTS) else f"`{text.name}` is taken for the text"
    return Candidate(endpoint, score - _demerit(endpoint), _key_of(endpoint, text, api), text, doubt=doubt)


def _as_query(field: Field) -> int:
    """Its first word counts too, as in `query_text`."""
    said = words(field.name)
    return max(
        weight(field.name, QUERIES), QUERIES.get(said[0], 0) if said[1:] in (("text",), ("string",), ("term",)) else 0
    )


def _demerit(endpoint: Endpoint) -> float:
    return 2 * bool(endpoint.description.get("deprecated")) + len(endpoint.path) / 1_000


def _text_of(endpoint: Endpoint, api: Api) -> Field | None:
    def fit(each: Field) -> float:
        return (
            weight(each.name, TEXTS)
            + 2 * each.required
            - (each.needed_from < len(each.steps) > 1) * 2
            - len(each.steps) / 4
        )

    def may_be_text(each: Field) -> bool:
        named = weight(each.name, IDS) or each.stems & OWNERS.keys() or "enum" in each.schema
        unknown = each.required and not api.is_needed_to_delete(each)
        return each.kind == "string" and not named and bool(weight(each.name, TEXTS) or unknown)

    places = ("json", "arguments", "body", "query")
    return max((each for each in endpoint.fields if each.place in places and may_be_text(each)), key=fit, default=None)


def _key_of(write: Endpoint, text: Field, api: Api) -> Field | None:
    holes = [each for each in write.fields if each.place == "path"]
    if write.path.rstrip("/").endswith("}") and (write.method == "PUT" or not holes[-1].stems & OWNERS.keys()):
        return holes[-1]

    def may_be_key(each: Field) -> bool:
        if each.place != text.place or each is text or not is_a_name(each) or len(each.steps) > len(text.steps):
            return False
        is_named_so = each.stems <= {*write.nouns[-1:], *RECORDS} and weight(each.name, IDS) > (not each.required)
        return is_named_so or each.required and api.is_a_key(each, write)

    def fit(each: Field) -> tuple[bool, bool, int]:
        return api.is_needed_to_delete(each), each.required, weight(each.name, IDS)

    return max(filter(may_be_key, write.fields), key=fit, default=None)


class _Picker:
    def __init__(self, api: Api, write: Candidate) -> None:
        self._api = api
        self._write, self._owners = write, api.owners_of(write.endpoint, [write.text, write.record])
        own = set(write.endpoint.nouns) - {noun for each in self._owners for noun in each.field.stems}
        self._shared = set(write.endpoint.nouns[:-1]) - RECORDS.keys()
        self._nouns = own - self._shared
        self.family = Family(write, self._owners)
        near = [each for each in api.endpoints if each is not write.endpoint and self._may_belong(each)]
        pickers: dict[str, Callable[[Endpoint], Candidate | None]] = {
            name: getattr(self, f"_{name}") for name in OPERATIONS
        }
        for name, pick in pickers.items():
            found = sorted(filter(None, map(pick, near)), key=lambda each: (each.needs_trial, -each.score))
            # A change to some other kind of thing is no stand-in for one that plainly fits.
            sure = [each for each in found if not (each.needs_trial or self._other_nouns(each.endpoint))]
            self.family.candidates[name] = (sure if sure and name in _CHANGES else found)[:_MAX_CANDIDATES]

    def _other_nouns(self, endpoint: Endpoint) -> set[str]:
        of_owners = {noun for each in self._owners for noun in each.field.stems}
        return set(endpoint.nouns) - self._nouns - self._shared - of_owners - RECORDS.keys() - _EVERYTHING

    def _may_belong(self, endpoint: Endpoint) -> bool:
        room = endpoint.is_unclear or bool(self._nouns & set(endpoint.nouns))
        return endpoint.action in ("search", "delete") or len(self._other_nouns(endpoint)) <= room

    def _score(self, endpoint: Endpoint, *used: Field | None) -> float | None:
        """None if it has a hole that nothing can fill, or is about some other kind of thing."""
        unfilled = [
            each for each in endpoint.fields if each.required and each not in used and not self._is_an_owner(each)
        ]
        if any(each.place == "path" or weight(each.name, IDS) == ASSIGNED for each in unfilled):
            return None
        nouns, others = set(endpoint.nouns), self._other_nouns(endpoint)
        strange = nouns & RECORDS.keys() - self._nouns if self._nouns else set()
        may_be_a_verb = endpoint.is_unclear and not self._api.makes(others)
        if others and not (nouns & self._nouns or may_be_a_verb) and endpoint.action != "search":
            return None
        return (
            3 * bool(nouns & self._nouns)
            - 2 * len(others)
            - bool(strange)
            - len(unfilled) / 2
            + sum(bool(each.field_in(endpoint)) for each in self._owners)
            + (endpoint.path.split("/")[:3] == self._write.endpoint.path.split("/")[:3])
            - _demerit(endpoint)
        )

    def _is_an_owner(self, field: Field) -> bool:
        return field.stems != (self._write.record and self._write.record.stems) and any(
            each.is_named_by(field) for each in self._owners
        )

    def _record_in(self, endpoint: Endpoint) -> Field | None:
        key = self._write.record

        def names_a_record(each: Field) -> bool:
            if each.place == "headers" or not is_a_name(each) or self._is_an_owner(each) or len(each.steps) > 2:
                return False
            if key and words(each.name) == words(key.name):
                return True
            if each.stems & {*self._nouns, *RECORDS, "content"} or not each.stems:
                is_a_noun = each.required and each.stems & self._nouns
                return weight(each.name, IDS) > (not each.required) or each.place == "path" or bool(is_a_noun)
            # Where all routes are verbs, only the id says what a record is called.
            unknown = not (each.stems & {*OWNERS, *QUERIES, *TEXTS, "confirm", "reason"} or self._api.is_made(each))
            return (
                each.required
                and each.place != "path"
                and unknown
                and len(self._other_nouns(endpoint)) <= endpoint.is_unclear
            )

        found = filter(names_a_record, endpoint.fields)
        return max(found, key=lambda each: (each.required, -len(each.steps), weight(each.name, IDS)), default=None)

    def _on_a_record(self, endpoint: Endpoint, text: Field | None = None) -> Candidate | None:
        record = self._record_in(endpoint)
        if not record or (score := self._score(endpoint, record, text)) is None:
            return None
        others = ", ".join(sorted(self._other_nouns(endpoint)))
        doubt = f"it may be about something else: {others}" if others else ""
        score += record.required - len(record.steps) / 2
        if not endpoint.is_unclear:
            return Candidate(endpoint, score, record, text, doubt=doubt)
        fits = record.required and self._takes_only(endpoint, record, text)
        return Candidate(endpoint, score, record, text, doubt=_UNCLEAR, needs_trial=True) if fits else None

    def _takes_only(self, endpoint: Endpoint, *used: Field | None) -> bool:
        return all(
            each in used or self._is_an_owner(each)
            for each in endpoint.fields
            if each.required and each.place != "headers"
        )

    def _read(self, endpoint: Endpoint) -> Candidate | None:
        found = self._on_a_record(endpoint) if endpoint.action in ("read", "search") or endpoint.is_unclear else None
        recalls_one = found and found.record and found.record.required and not self._search(endpoint)
        return found if endpoint.action == "read" or recalls_one else None

    def _update(self, endpoint: Endpoint) -> Candidate | None:
        assert self._write.text
        is_put = endpoint.method == "PUT" and endpoint.action == "create" and self._write.endpoint.method != "PUT"
        if not (endpoint.action == "update" or is_put or endpoint.is_unclear):
            return None
        alike = (each for each in endpoint.fields if each.name == self._write.text.name and each.kind == "string")
        text = next(alike, None) or _text_of(endpoint, self._api)
        return self._on_a_record(endpoint, text) if text else None

    def _forget(self, endpoint: Endpoint) -> Candidate | None:
        found = self._on_a_record(endpoint) if endpoint.action == "delete" or endpoint.is_unclear else None
        is_plain = found and found.record and (found.record.required or not SWEEPING.intersection(words(endpoint.path)))
        return found if is_plain else None

    def _forget_scope(self, endpoint: Endpoint) -> Candidate | None:
        if endpoint.action != "delete" and not endpoint.is_unclear:
            return None
        taken = [(each, field) for each in self._owners if (field := each.field_in(endpoint))]
        record, others = self._record_in(endpoint), self._other_nouns(endpoint) - SWEEPING
        unfilled = [each for each in endpoint.fields if each.required and not self._is_an_owner(each)]
        if (
            not taken
            or record
            and record.required
            or any(it.place == "path" or weight(it.name, IDS) for it in unfilled)
        ):
            return None
        if len(others) > 1 or self._api.makes(others) or endpoint.is_unclear and not self._takes_only(endpoint):
            return None
        if self._may_be_everyones(endpoint, [field for _, field in taken]):
            self.family.too_wide += [endpoint] * (endpoint.action == "delete")
            return None
        subject = next((each for each, _ in taken if each.is_subject_of(endpoint)), None)
        owner, condition = subject or taken[-1][0], record or next((it for it in unfilled if it.kind == "object"), None)
        doubt = f"it also takes `{condition.name}`, and may not delete everything without that" if condition else ""
        doubt = (
            _UNCLEAR if endpoint.is_unclear else f"it may be about something else: {min(others)}" if others else doubt
        )
        score = -2 if (usual := self._score(endpoint)) is None else usual
        score += 2 * (owner.weight == PERSON) + bool(subject) - 5 * bool(record) - len(taken)
        destroys = bool(subject and subject.creation)
        return Candidate(endpoint, score, owner=owner, destroys=destroys, doubt=doubt, needs_trial=endpoint.is_unclear)

    def _may_be_everyones(self, endpoint: Endpoint, owners: list[Field]) -> bool:
        if any(each.required and each.place != "headers" for each in owners):
            return False
        is_mine = _MINE.search(endpoint.path)
        if endpoint.is_unclear or EVERYONES.search(endpoint.summary):
            return True
        if SWEEPING.intersection(words(endpoint.path)) and not is_mine:
            return True
        is_told = any(each.place != "headers" or self._api.is_for_some_routes(each) for each in owners)
        is_about_records = {*self._nouns, *RECORDS}.intersection(endpoint.nouns)
        return not (is_told or is_mine or is_about_records or _CALLERS.search(endpoint.summary))

    def _is_confined(self, endpoint: Endpoint) -> bool:
        return not self._owners or any(each.field_in(endpoint) for each in self._owners)

    def _list(self, endpoint: Endpoint) -> Candidate | None:
        pages = any(paging_fields(endpoint)) or any(is_limit(each.name) for each in endpoint.fields)
        about_records = self._nouns & set(endpoint.nouns) or RECORDS.keys() & set(endpoint.nouns)
        lists = endpoint.action == "list" and not any(each.is_subject_of(endpoint) for each in self._owners)
        may_list = endpoint.action in ("read", "list") and (pages or about_records)
        has_no_known_verb = (
            endpoint.action == "create" and any(paging_fields(endpoint)) and not _text_of(endpoint, self._api)
        )
        if not (lists or may_list or has_no_known_verb) or not self._is_confined(endpoint):
            return None
        if any(each.required and not self._is_an_owner(each) and is_a_name(each) for each in endpoint.fields):
            return None
        if any(
            each.is_subject_of(endpoint) and not getattr(each.field_in(endpoint), "required", False)
            for each in self._owners
        ):
            return None  # It lists containers.
        score = self._score(endpoint)
        return None if score is None else Candidate(endpoint, score + lists + pages)

    def _search(self, endpoint: Endpoint) -> Candidate | None:
        free = [
            each
            for each in endpoint.fields
            if each.kind == "string" and is_a_name(each) and not self._is_an_owner(each)
        ]
        queries = (it for it in free if it.place != "headers" and len(it.steps) <= 2 and not weight(it.name, IDS))
        query = max(queries, key=lambda each: (each.required, _as_query(each)), default=None)
        searches = endpoint.action == "search"
        if not query or not self._is_confined(endpoint) or endpoint.action in ("update", "delete"):
            return None
        if not (searches and (query.required or _as_query(query)) or _as_query(query) > 1):
            return None
        if (score := self._score(endpoint, query)) is None or self._other_nouns(endpoint) and score < 0:
            return None
        return Candidate(endpoint, score + 4 * searches, query=query)
