"""Makes tenants and scopes of a family's owners, and writes the calls that set them up and tear them down."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..probe import replies
from ..probe.edits import Tables
from ..probe.endpoints import Endpoint, Field
from ..probe.words import PERSON
from .calls import call_of, described_reply
from .candidates import Candidate
from .guesses import Guess
from .owners import Api, Owner, name_field


class Scopes:
    """A scope is the owner that the erase and the listing are about. Those around it make up the tenant."""

    def __init__(self, api: Api, owners: list[Owner], guess: Guess, chosen: Mapping[str, Candidate]) -> None:
        self._api, self._owners, self._guess, self._erase = api, owners, guess, chosen.get("forget_scope")
        wide = [chosen[name].endpoint for name in ("forget_scope", "list", "search") if name in chosen]
        innermost = [max((n for n, each in enumerate(owners) if each.field_in(it)), default=0) for it in wide]
        persons = [n for n, each in enumerate(owners) if each.weight == PERSON and all(map(each.field_in, wide))]
        outer = owners[: min([*innermost, *persons[:1]], default=max(len(owners) - 1, 0))]
        self.depth = bool(outer or guess.issuer) + bool(owners)
        self._in_scope = owners[len(outer) :] if self.depth == 2 else []
        #: What an erase destroys must be made again without what is around it.
        destroyed = owners.index(self._erase.owner) if self._erase and self._erase.owner and self._erase.destroys else 0
        self._set_up_in_scope = self._in_scope or (owners[destroyed:] if destroyed else [])

    def level_of(self, owner: Owner) -> str:
        return "scope" if owner in self._set_up_in_scope else "tenant"

    def values_in(self, endpoint: Endpoint, owners: Sequence[Owner] | None = None) -> dict[Field, Any]:
        """The template for each field that names an owner."""
        values: dict[Field, Any] = {}
        for owner in self._owners if owners is None else owners:
            erase = self._erase
            by_name = bool(erase and erase.by_name and erase.endpoint is endpoint and erase.owner is owner)
            values |= {each: self._value(owner, each, by_name) for each in owner.fields_in(endpoint)}
        return values

    def _name(self, owner: Owner) -> str:
        return "scope[1]" if owner in self._in_scope else "tenant"

    def _value(self, owner: Owner, field: Field, by_name: bool) -> str:
        if self._guess.reach.get(owner) == "id" and not by_name:
            return f"{{{{ {owner.noun}_id }}}}"
        return f"{{{{ {self._name(owner)}{' | uuid' * str(field.schema.get('format')).startswith('uuid')} }}}}"

    def set_up(self) -> Tables:
        tables: dict[str, list[Tables]] = {f"{a}_{b}": [] for a in ("tenant", "scope") for b in ("setup", "teardown")}
        if self._guess.issuer:
            tables["tenant_setup"], tables["tenant_teardown"] = self._account(self._guess.issuer)
        known: list[Owner] = []
        for owner in (each for it in self._owners for each in (*it.parents, it)):
            if owner.creation and self._guess.reach[owner] != "implicit":
                tables[f"{self.level_of(owner)}_setup"].append(self._making(owner, owner.creation, known))
                tables[f"{self.level_of(owner)}_teardown"][:0] = self._deleting(owner, [*known, owner])
            known.append(owner)
        return {name: calls if len(calls) > 1 else calls[0] for name, calls in tables.items() if calls}

    def _account(self, issuer: Endpoint) -> tuple[list[Tables], list[Tables]]:
        name, found = name_field(issuer, frozenset(issuer.nouns)), described_reply(issuer)
        call = call_of(issuer, {name: "{{ tenant }}"} if name else {}, "{{ tenant }}")
        call["capture"] = {"token": replies.selector(replies.place_of_secret(found) or ("api_key",))}
        for each in (each for each in self._api.endpoints if each.method == "DELETE"):
            holes = [it for it in each.fields if it.place == "path"]
            if len(holes) == 1 and each.path == f"{issuer.path.rstrip('/')}/{{{holes[0].name}}}":
                call["capture"]["signup_id"] = replies.selector(replies.place_of_id(found, [holes[0].name]) or ("id",))
                return [call], [call_of(each, {holes[0]: "{{ signup_id }}"})]
        return [call], []

    def _making(self, owner: Owner, creation: Endpoint, known: list[Owner]) -> Tables:
        name = name_field(creation, owner.field.stems)
        given = self.values_in(creation, known) | ({name: self._value(owner, name, by_name=True)} if name else {})
        call = call_of(creation, given, f"{{{{ {self._name(owner)} }}}}")
        if self._guess.reach[owner] == "id":
            place = replies.place_of_id(described_reply(creation), [owner.field.name])
            call["capture"] = {f"{owner.noun}_id": replies.selector(place or ("id",))}
        if creation.method:
            call["outcomes"] = [{"status": 409, "then": "invalid" if "capture" in call else "next"}]
        return call

    def _deleting(self, owner: Owner, known: list[Owner]) -> list[Tables]:
        """Only by a route that must be told which one to delete, and needs nothing else that is unknown."""
        for each in (each for each in self._api.endpoints if each.action == "delete" and owner.is_subject_of(each)):
            field, given = owner.field_in(each), self.values_in(each, known)
            is_filled = all(it in given for it in each.fields if it.place == "path")
            if field and field.required and field.place != "headers" and is_filled:
                return [call_of(each, given)]
        return []
