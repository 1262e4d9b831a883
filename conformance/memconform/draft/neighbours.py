"""How near a route is to a write: whether it is about the same records, and which of its fields names one."""

from ..probe.endpoints import Endpoint, Field
from ..probe.paging import paging_variable
from ..probe.words import ASSIGNED, EVERYTHING, IDS, OWNERS, QUERIES, RECORDS, TEXTS, is_limit, weight, words
from .candidates import Candidate, demerit
from .owners import Api, is_a_name

_NO_RECORD = {*OWNERS, *QUERIES, *TEXTS, "confirm", "confirmation", "reason"}


class Neighbours:
    def __init__(self, api: Api, write: Candidate) -> None:
        self.api, self.write = api, write
        self.owners = api.owners_of(write.endpoint, [write.text, write.record])
        of_owners = {noun for each in self.owners for noun in each.field.stems}
        prefix = set(write.endpoint.nouns[:-1]) - RECORDS.keys()
        #: What the API calls these records.
        self.nouns = set(write.endpoint.nouns) - of_owners - prefix
        self._known = {
            *self.nouns,
            *prefix,
            *of_owners,
            *RECORDS,
            *(each for each in EVERYTHING if not api.makes({each})),
        }

    def other_nouns(self, endpoint: Endpoint) -> set[str]:
        """An unknown verb is among them."""
        return set(endpoint.nouns) - self._known

    def shares_a_noun(self, endpoint: Endpoint) -> bool:
        return not self.nouns.isdisjoint(endpoint.nouns)

    def may_belong(self, endpoint: Endpoint) -> bool:
        others = self.other_nouns(endpoint)
        if endpoint is self.write.endpoint or endpoint.action in ("search", "delete") or not others:
            return endpoint is not self.write.endpoint
        if len(others) > 1 or self.shares_a_noun(endpoint):
            return len(others) == 1
        # The one unknown word may be a verb, or another word for the records.
        is_beside = endpoint.is_unclear and _folder(endpoint) == _folder(self.write.endpoint)
        names_an_owner = any(each.required and each.place != "headers" for each in self.owner_fields(endpoint))
        return (is_beside or names_an_owner) and not self.api.makes(others)

    def owner_fields(self, endpoint: Endpoint) -> list[Field]:
        return [field for each in self.owners for field in each.fields_in(endpoint)]

    def unfilled(self, endpoint: Endpoint, *used: Field | None) -> list[Field]:
        """What it requires, beside the owners and these."""
        known = [*used, *self.owner_fields(endpoint)]
        return [each for each in endpoint.fields if each.required and each.place != "headers" and each not in known]

    def score(self, endpoint: Endpoint, *used: Field | None) -> float | None:
        """None if it needs an id that nothing gives, or is about some other kind of thing."""
        unfilled, others = self.unfilled(endpoint, *used), self.other_nouns(endpoint)
        if any(each.place == "path" or weight(each.name, IDS) == ASSIGNED for each in unfilled):
            return None
        if not self.shares_a_noun(endpoint) and self.api.makes(others):
            return None
        other_records = bool(self.nouns and RECORDS.keys() & set(endpoint.nouns) - self.nouns)
        same_start = endpoint.path.split("/")[:3] == self.write.endpoint.path.split("/")[:3]
        near = 3 * self.shares_a_noun(endpoint) + same_start + sum(bool(it.field_in(endpoint)) for it in self.owners)
        return near - 2 * len(others) - other_records - len(unfilled) / 2 - demerit(endpoint)

    def free_names(self, endpoint: Endpoint) -> list[Field]:
        """The texts and numbers that it takes for something other than an owner or a page."""
        owners = self.owner_fields(endpoint)
        near = (each for each in endpoint.fields if each.place != "headers" and len(each.steps) <= 2)
        return [it for it in near if is_a_name(it) and it not in owners and not _is_for_paging(it)]

    def record_in(self, endpoint: Endpoint) -> Field | None:
        def is_ours(each: Field) -> bool:
            key = self.write.record
            same = key is not None and words(each.name) == words(key.name)
            return same or not each.stems or not each.stems.isdisjoint({*self.nouns, *RECORDS, "content"})

        def names_a_record(each: Field) -> bool:
            if is_ours(each):
                is_a_noun = each.required and (each.place == "path" or not each.stems & TEXTS.keys() - self.nouns)
                return is_a_noun or weight(each.name, IDS) > 1
            # Whatever it is called, it may be the id if nothing else could give it a value.
            elsewhere = each.follows or each.stems & _NO_RECORD or self.api.is_made(each)
            return each.required and not elsewhere

        def fit(each: Field) -> tuple[bool, bool, int, int]:
            return each.required, is_ours(each), -len(each.steps), weight(each.name, IDS)

        texts = words(self.write.text.name) if self.write.text else ()
        found = (each for each in self.free_names(endpoint) if words(each.name) != texts or each.place == "path")
        return max(filter(names_a_record, found), key=fit, default=None)


def _folder(endpoint: Endpoint) -> str:
    return endpoint.path.rstrip("/").rpartition("/")[0]


def _is_for_paging(field: Field) -> bool:
    may_be = field.place != "path" and (field.kind == "integer" or not field.required)
    return may_be and bool(is_limit(field.name) or paging_variable(field.name, field.kind))
