"""From a family of routes, and a guess at what their description leaves open, to a file's tables."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from ..probe import replies
from ..probe.edits import Edit, Tables
from ..probe.endpoints import Endpoint, Field, Steps
from ..probe.paging import paging_fields
from ..probe.words import ASSIGNED, IDS, PERSON, TEXTS, is_limit, stem, weight, words
from .calls import call_of, described_reply
from .families import OPERATIONS, Candidate, Family, other_routes
from .owners import Api, Owner, credential_header, is_a_name

#: A container is reached by the id that the store gave it or by the name that it was given, or is never made.
Reach = Literal["id", "name", "implicit"]
_LARGEST_PAGE = 100
_ALL_AT_ONCE = 10_000


@dataclass(frozen=True)
class Guess:
    assigned: bool
    reach: Mapping[Owner, Reach]
    #: The route that makes each tenant's credential.
    issuer: Endpoint | None = None
    #: For each operation, how many candidates have failed.
    passed_over: Mapping[str, int] = field(default_factory=dict)


@dataclass
class Draft:
    tables: Tables
    #: By the name of a table.
    comments: dict[str, list[str]] = field(default_factory=dict)
    chosen: dict[str, Candidate] = field(default_factory=dict)

    def say(self, table: str, comment: str) -> None:
        self.comments.setdefault(table, []).append(comment)


def guesses(api: Api, family: Family, headers: set[str]) -> Iterator[Guess]:
    """The likeliest first. `headers` has the names of those that the user gave."""
    made = [each for owner in family.owners for each in (*owner.parents, owner) if each.creation]
    wanted, issuers = credential_header(family.write.endpoint), list(api.issuers(family.write.endpoint))[:1]
    ways: list[list[Any]] = [[None, *issuers] if wanted and wanted[0].lower() in headers else [*issuers, None]]
    ways += [[_assigns(family), not _assigns(family)] if family.write.record else [True], *map(_reaches, made)]
    ranked = itertools.product(*map(enumerate, ways))
    for picks in sorted(ranked, key=lambda each: sum(rank for rank, _ in each)):
        issuer, assigned, *reach = (pick for _, pick in picks)
        yield Guess(assigned, dict(zip(made, reach, strict=True)), issuer)


def _assigns(family: Family) -> bool:
    key = family.write.record
    taken = next((each.record for name in ("forget", "read") for each in family.candidates[name]), None)
    if key is None or key.place == "path" or taken is None:
        return key is None
    if words(key.name) == words(taken.name) or weight(key.name, IDS) == weight(taken.name, IDS):
        return not key.required and weight(key.name, IDS) == ASSIGNED
    return weight(taken.name, IDS) == ASSIGNED


def _reaches(owner: Owner) -> list[Reach]:
    assert owner.creation
    name = _name_field(owner, owner.creation)
    is_chosen = name and (
        name.place == "path" or name.required and words(name.name)[-1:] == words(owner.field.name)[-1:]
    )
    by_name = is_chosen or name and weight(owner.field.name, IDS) < ASSIGNED
    return ["name", "id", "implicit"] if by_name else ["id", "name", "implicit"] if name else ["id", "implicit"]


def _name_field(owner: Owner | None, creation: Endpoint) -> Field | None:
    own = owner.field.stems if owner else frozenset(creation.nouns)
    names = (each for each in creation.fields if is_a_name(each) and len(each.steps) == 1 and each.place != "headers")
    fitting = (each for each in names if each.stems & own or not each.stems and weight(each.name, IDS))
    return max(fitting, key=lambda each: (each.required, each.name in ("name", "title")), default=None)


class Drafter:
    def __init__(self, api: Api, family: Family, guess: Guess) -> None:
        self._api, self._family, self._guess, self._owners = api, family, guess, family.owners
        self.draft = Draft({"declaration": {}})
        self._declaration: Tables = self.draft.tables["declaration"]
        self._choose()
        self._place_owners()
        self._set_up()
        self._write()
        for name in OPERATIONS:
            self._operation(name)
        self._declare()

    def _choose(self) -> None:
        for name in OPERATIONS:
            usable = [each for each in self._family.candidates[name] if self._can_serve(name, each)]
            # Some servers call a container by its id everywhere but in its own delete.
            usable += (each for each in usable[:1] if each.destroys and self._guess.reach.get(each.owner) == "id")  # type: ignore[arg-type]
            usable.sort(key=lambda each: -each.score)
            if (number := self._guess.passed_over.get(name, 0)) < len(usable):
                self.draft.chosen[name] = usable[number]
                self._deletes_by_name = (
                    usable[number] in usable[:number]
                    if name == "forget_scope"
                    else getattr(self, "_deletes_by_name", False)
                )

    def _can_serve(self, name: str, candidate: Candidate) -> bool:
        """A key is the same in every scope, so it needs all of its owners beside it."""
        return (
            self._guess.assigned
            or not candidate.record
            or all(each.field_in(candidate.endpoint) for each in self._owners)
        )

    def _place_owners(self) -> None:
        """A scope is the owner that the erase and the listing are about. Those around it make up the tenant."""
        chosen = [self.draft.chosen[name] for name in ("forget_scope", "list", "search") if name in self.draft.chosen]
        reached = [
            max((n for n, each in enumerate(self._owners) if each.field_in(it.endpoint)), default=0) for it in chosen
        ]
        pivot = min(reached, default=len(self._owners) - 1)
        person = next((n for n, each in enumerate(self._owners) if each.weight == PERSON), pivot)
        pivot = min(pivot, person) if all(self._owners[person].field_in(each.endpoint) for each in chosen) else pivot
        self._depth = bool(self._owners or self._guess.issuer) + (
            pivot > 0 or bool(self._owners and self._guess.issuer)
        )
        self._outer = self._owners[: max(pivot, 0)]
        erase = self.draft.chosen.get("forget_scope")
        #: Where each is set up. What an erase destroys must be made again without what is around it.
        self._levels = {each: "tenant" if each in self._outer or self._depth == 1 else "scope" for each in self._owners}
        if erase and erase.owner and erase.destroys and self._owners.index(erase.owner):
            self._levels |= dict.fromkeys(self._owners[self._owners.index(erase.owner) :], "scope")
        self._outer += [parent for each in self._owners for parent in each.parents]

    def _name_of(self, owner: Owner) -> str:
        return "tenant" if owner in self._outer or self._depth == 1 else "scope[1]"

    def _value_of(self, owner: Owner, field: Field, by_name: bool = False) -> str:
        if self._guess.reach.get(owner) == "id" and not by_name:
            return f"{{{{ {owner.noun}_id }}}}"
        return f"{{{{ {self._name_of(owner)}{' | uuid' * str(field.schema.get('format')).startswith('uuid')} }}}}"

    def _owners_in(self, endpoint: Endpoint, owners: list[Owner]) -> dict[Field, Any]:
        given = {field: self._value_of(each, field) for each in owners if (field := each.field_in(endpoint))}
        again = (
            (each, field) for each in owners for field in endpoint.fields if field.required and each.is_named_by(field)
        )
        return {field: self._value_of(each, field) for each, field in again} | given

    def _set_up(self) -> None:
        if issuer := self._guess.issuer:
            self._issue(issuer)
        before: list[Owner] = []
        for owner in (each for it in self._owners for each in (*it.parents, it)):
            if owner.creation and self._guess.reach[owner] != "implicit":
                self._make(owner, owner.creation, before)
            before.append(owner)

    def _add(self, table: str, call: Tables, first: bool = False) -> None:
        calls = self.draft.tables.setdefault(table, [])
        calls.insert(0 if first else len(calls), call)

    def _issue(self, issuer: Endpoint) -> None:
        name, found = _name_field(None, issuer), described_reply(issuer)
        call = call_of(issuer, {name: "{{ tenant }}"} if name else {}, "{{ tenant }}")
        call["capture"] = {"token": replies.selector(replies.place_of_secret(found) or ("api_key",))}
        header, scheme = credential_header(self._family.write.endpoint) or ("", "")
        self.draft.tables["http"] = {"headers": {header: f"{scheme}{{{{ token }}}}"}}
        self.draft.say("tenant_setup", "Unsure: this route is taken to give each tenant a credential of its own.")
        self._add("tenant_setup", call)
        for each in self._api.endpoints:
            holes = [it for it in each.fields if it.place == "path"]
            if (
                each.method == "DELETE"
                and len(holes) == 1
                and each.path == f"{issuer.path.rstrip('/')}/{{{holes[0].name}}}"
            ):
                call["capture"]["account_id"] = replies.selector(replies.place_of_id(found, [holes[0].name]) or ("id",))
                self._add("tenant_teardown", call_of(each, {holes[0]: "{{ account_id }}"}))

    def _make(self, owner: Owner, creation: Endpoint, before: list[Owner]) -> None:
        level, name = self._levels.get(owner, "tenant"), _name_field(owner, creation)
        given = {name: self._value_of(owner, name, by_name=True)} if name else {}
        call = call_of(creation, self._owners_in(creation, before) | given, f"{{{{ {self._name_of(owner)} }}}}")
        if self._guess.reach[owner] == "id":
            place = replies.place_of_id(described_reply(creation), [owner.field.name])
            call["capture"] = {f"{owner.noun}_id": replies.selector(place or ("id",))}
        if creation.method:
            call["outcomes"] = [{"status": 409, "then": "invalid" if "capture" in call else "next"}]
        self._add(f"{level}_setup", call)
        for each in self._api.endpoints:
            field = owner.field_in(each) if each.action == "delete" and owner.is_subject_of(each) else None
            holes = (it for it in each.fields if it.place == "path")
            if (
                field
                and field.required
                and field.place != "headers"
                and all(any(o.is_named_by(it) for o in (*before, owner)) for it in holes)
            ):
                self._add(f"{level}_teardown", self._deleting(each, owner, [*before, owner]), first=True)
                break

    def _deleting(self, endpoint: Endpoint, owner: Owner | None, owners: list[Owner]) -> Tables:
        given, erase = self._owners_in(endpoint, owners), self.draft.chosen.get("forget_scope")
        field = owner and owner.field_in(endpoint)
        if owner and field and erase and erase.endpoint is endpoint and self._deletes_by_name:
            given[field] = self._value_of(owner, field, by_name=True)
        return call_of(endpoint, given)

    def _write(self) -> None:
        write = self.draft.chosen["write"] = self._family.write
        assert write.text
        given = self._owners_in(write.endpoint, self._owners) | {write.text: "{{ value }}"}
        if write.record and (write.record.required or not self._guess.assigned):
            given[write.record] = "{{ key }}"
        call = self.draft.tables["write"] = call_of(write.endpoint, given)
        if self._guess.assigned:
            place = replies.place_of_id(described_reply(write.endpoint), self._id_names())
            call["answer"] = {"id": self._selector("write", place, ("id",))}
        if write.doubt:
            self.draft.say("write", f"Unsure: {write.doubt}.")

    def _id_names(self) -> list[str]:
        return [each.record.name for name, each in self.draft.chosen.items() if each.record and name != "write"]

    def _selector(self, table: str, described: Steps | None, usual: Steps) -> str:
        if described is None and UNDESCRIBED not in self.draft.comments.get(table, ()):
            self.draft.say(table, UNDESCRIBED)
        steps = usual if described is None else described
        return replies.selector(
            tuple(replies.EACH if step == 0 and table in ("list", "search") else step for step in steps)
        )

    def _operation(self, name: str) -> None:
        chosen = self.draft.chosen.get(name)
        others = list(other_routes(self._family.candidates[name], chosen))
        if not chosen:
            self.draft.say(
                name, f"No route was found for `{name}`." + f" Passed over: {', '.join(others)}." * bool(others)
            )
        else:
            self.draft.tables[name] = self._call(name, chosen)
            if chosen.doubt or others:
                self.draft.say(
                    name,
                    f"Unsure: {chosen.doubt}. " * bool(chosen.doubt)
                    + f"Other candidates: {', '.join(others)}." * bool(others),
                )
        if name == "forget_scope" and (too_wide := ", ".join(map(str, self._family.too_wide))):
            self.draft.say(name, f"Never tried, since it may delete more than one user's records: {too_wide}.")

    def _call(self, name: str, chosen: Candidate) -> Tables:
        endpoint, record = chosen.endpoint, "{{ id }}" if self._guess.assigned else "{{ key }}"
        given = self._owners_in(endpoint, self._owners)
        roles = ((chosen.record, record), (chosen.text, "{{ value }}"), (chosen.query, "{{ query }}"))
        given |= {field: template for field, template in roles if field}
        if name == "forget_scope":
            call = self._deleting(endpoint, chosen.owner, self._owners)
        else:
            call = call_of(endpoint, given, "{{ key }}" if name == "update" else "memconform")
        if chosen.owner and chosen.destroys and self._guess.reach[chosen.owner] != "implicit":
            call["destroys"] = self._levels[chosen.owner]
        if endpoint.method and name not in ("list", "search"):
            call["outcomes"] = [{"status": 404, "then": "not_found" if name == "update" else "absent"}]
        if name == "read":
            call["answer"] = {"value": self._selector(name, self._place_of_text(endpoint, False), (self._text_name,))}
        elif name in ("list", "search"):
            self._columns(name, endpoint, call)
        return call

    @property
    def _text_name(self) -> str:
        return self._family.write.text.name if self._family.write.text else "text"

    def _place_of_text(self, endpoint: Endpoint, in_rows: bool) -> Steps | None:
        def fit(steps: Steps) -> tuple[bool, int]:
            return words(replies.name_of(steps)) == words(self._text_name), weight(replies.name_of(steps), TEXTS)

        texts = (steps for steps, value in described_reply(endpoint) if value == "text" and (0 in steps or not in_rows))
        return max((each for each in sorted(texts, key=len) if any(fit(each))), key=fit, default=None)

    def _columns(self, name: str, endpoint: Endpoint, call: Tables) -> None:
        found, text = described_reply(endpoint), self._place_of_text(endpoint, True)
        beside = [(steps, value) for steps, value in found if text and 0 in steps and len(steps) == len(text)]
        key = self._family.write.record
        wanted = self._id_names() if self._guess.assigned or not key else [key.name]
        call["answer"] = {
            "ids" if self._guess.assigned else "keys": self._selector(
                name,
                replies.place_of_id(beside, wanted),
                ("items", 0, wanted[0] if wanted and not stem(wanted[0]) else "id"),
            ),
            "values": self._selector(name, text, ("items", 0, self._text_name)),
        }
        if name == "list":
            self._pages(endpoint, call, dict(reversed(list(replies.next_pages(found)))))

    def _pages(self, endpoint: Endpoint, call: Tables, described: dict[str, str]) -> None:
        senders = {variable: key for key, variable in reversed(list(paging_fields(endpoint)))}
        counter = next((each for each in ("offset", "page") if each in senders), None)
        if "next_url" in described and endpoint.method:
            call["answer"]["next_url"] = described["next_url"]
        elif counter:
            Edit((), senders[counter], f"{{{{ {counter} }}}}").apply(call)
            schema = next(each.schema for each in endpoint.fields if (each.place, *each.steps) == senders[counter])
            if counter == "page" and 0 in (schema.get("default"), schema.get("minimum")):
                call["first_page"] = 0
        elif "cursor" in senders:
            Edit((), senders["cursor"], "{{ cursor }}").apply(call)
            last = next(iter(call["answer"].values())).replace("[*]", "[-1]")
            by_last = "after" in words(senders["cursor"][-1]) and described_reply(endpoint)
            call["answer"]["next"] = described.get("next") or (
                last if by_last else self._selector("list", None, ("next_cursor",))
            )
        if "more" in described and (senders or "next_url" in described):
            call["answer"]["more"] = described["more"]
        limits = (
            each for each in endpoint.fields if is_limit(each.name) and each.kind == "integer" and len(each.steps) == 1
        )
        if limit := next(limits, None):
            most, usual = (limit.schema.get(name) for name in ("maximum", "default"))
            size = (
                min(int(most), _LARGEST_PAGE if senders else _ALL_AT_ONCE)
                if isinstance(most, int | float) and 0 < most < 1e18
                else usual
                if senders and type(usual) is int and usual > 0
                else _LARGEST_PAGE
                if senders
                else _ALL_AT_ONCE
            )
            Edit((), (limit.place, limit.name), size).apply(call)
            if not senders and "next_url" not in described:
                self.draft.say("list", "Unsure: it takes a limit, and nothing that leads to a next page.")

    def _declare(self) -> None:
        self._declaration["scope_depth"] = self._depth
        if self._depth == 2:
            self._declaration["scope_min_depth"] = 2
        if self._guess.assigned:
            self._declaration["overwrite"] = False
            on_records = [each.endpoint for name, each in self.draft.chosen.items() if each.record and name != "write"]
            says_who = (self._guess.issuer or any(each.field_in(it) for each in self._owners) for it in on_records)
            if on_records and all(says_who):
                self._declaration["borrowed_ids"] = True
        if any("202" in (each.endpoint.description.get("responses") or ()) for each in self.draft.chosen.values()):
            self._declaration["settle"] = 0.5
            self.draft.say(
                "declaration", "Unsure: a change is only accepted (202). `settle` is the seconds until it shows."
            )
        if not self._depth:
            self.draft.say(
                "declaration", "Unsure: no field names a user, so isolation and erasing a user are not tested."
            )


UNDESCRIBED = "Unsure: the reply is not described, so `answer` is a guess."
