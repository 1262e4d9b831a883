"""From a family of routes, and a guess at what their description leaves open, to a file's tables."""

from dataclasses import dataclass, field, replace

from ..probe.edits import Tables
from ..probe.endpoints import Field
from .answers import Answers
from .calls import FILLER, call_of
from .candidates import Candidate
from .families import OPERATIONS, Family
from .guesses import Guess
from .owners import Api, credential_header
from .scopes import Scopes

#: Doubts that a trial settles.
UNDESCRIBED = "Unsure: the reply is not described, so `answer` is a guess."
ISSUES = "Unsure: this route is taken to give each tenant a credential of its own."
# Seconds, for a store that only accepts a change.
_USUAL_SETTLE = 0.5


@dataclass
class Draft:
    tables: Tables
    #: By the name of a table.
    comments: dict[str, list[str]] = field(default_factory=dict)
    chosen: dict[str, Candidate] = field(default_factory=dict)
    #: None if it was not tried.
    works: bool | None = None
    #: What the trial saw and `check` will not report, though it may be a fault.
    passed_over: list[str] = field(default_factory=list)

    @property
    def can_be_checked(self) -> bool:
        return all(self.chosen.keys() & one_of for one_of in ({"read", "list", "search"}, {"forget", "forget_scope"}))

    def say(self, table: str, comment: str) -> None:
        self.comments.setdefault(table, []).append(comment)


def _confirms(field: Field) -> bool:
    is_free = field.kind == "string" and not field.schema.keys() & {"enum", "const", "pattern"}
    return is_free and "confirm" in field.name.lower()


class Drafter:
    def __init__(self, api: Api, family: Family, guess: Guess) -> None:
        self._family, self._guess = family, guess
        chosen = {"write": family.write} | {name: it for name in OPERATIONS if (it := self._choose(name))}
        self._scopes = Scopes(api, family.owners, guess, chosen)
        self.draft = Draft(self._scopes.set_up(), chosen=chosen)
        self._on_records = [each for name, each in chosen.items() if each.record and name != "write"]
        for name in ("write", *OPERATIONS):
            self._explain(name)
            if name in chosen:
                self.draft.tables[name] = self._call(name, chosen[name])
        self.draft.tables["declaration"] = self._declaration()
        if guess.issuer and (header := credential_header(family.write.endpoint)):
            self.draft.tables["http"] = {"headers": {header[0]: header[1] + "{{ token }}"}}
            self.draft.say("tenant_setup", ISSUES)

    def _choose(self, name: str) -> Candidate | None:
        usable = []
        for each in (it for it in self._family.candidates[name] if self._guess.is_tried or not it.needs_trial):
            # A key is the same in every scope, so it needs all of its owners beside it.
            if self._guess.assigned or not each.record or all(it.field_in(each.endpoint) for it in self._family.owners):
                usable.append(each)
            # Some servers call a container by its id everywhere but in its own delete.
            if each.owner and each.destroys and self._guess.reach[each.owner] == "id":
                usable.append(replace(each, by_name=True))
        return next(iter(usable[self._guess.passed_over.get(name, 0) :]), None)

    def _explain(self, name: str) -> None:
        chosen = self.draft.chosen.get(name)
        candidates = (each.endpoint for each in self._family.candidates.get(name, ()))
        if not chosen:
            self.draft.say(name, f"No route was found for `{name}`.")
        elif chosen.doubt:
            self.draft.say(name, f"Unsure: {chosen.doubt}.")
        if others := ", ".join(str(each) for each in candidates if not chosen or each is not chosen.endpoint):
            self.draft.say(name, f"Other candidates: {others}.")
        if name == "forget_scope" and (too_wide := ", ".join(map(str, self._family.too_wide))):
            self.draft.say(name, f"Never tried, since it may delete more than one user's records: {too_wide}.")

    def _call(self, name: str, chosen: Candidate) -> Tables:
        endpoint, assigned, write = chosen.endpoint, self._guess.assigned, self._family.write
        record = "{{ id }}" if assigned and name != "write" else "{{ key }}"
        has_record = chosen.record and (chosen.record.required or not assigned or name != "write")
        roles = ((has_record and chosen.record, record), (chosen.text, "{{ value }}"), (chosen.query, "{{ query }}"))
        given = self._scopes.values_in(endpoint) | {each: template for each, template in roles if each}
        if chosen.owner and (named := chosen.owner.field_in(endpoint)):  # As where a user types the name again.
            given |= {each: given[named] for each in endpoint.fields if each.required and _confirms(each)}
        call = call_of(endpoint, given, "{{ key }}" if name == "update" else FILLER)
        if chosen.owner and chosen.destroys and self._guess.reach[chosen.owner] != "implicit":
            call["destroys"] = self._scopes.level_of(chosen.owner)
        if endpoint.method and name not in ("write", "list", "search"):
            call["outcomes"] = [{"status": 404, "then": "not_found" if name == "update" else "absent"}]
        names = [each.record.name for each in (self._on_records if assigned else [write]) if each.record]
        answers = Answers(endpoint, write.text.name if write.text else "", names)
        if name == "write" and assigned:
            call["answer"] = answers.id()
        elif name == "read":
            call["answer"] = answers.value()
        elif name in ("list", "search"):
            call["answer"] = answers.columns("ids" if assigned else "keys")
        if name == "list" and not answers.add_paging(call):
            self.draft.say(name, "Unsure: it takes a limit, and nothing that leads to a next page.")
        if answers.is_guessed:
            self.draft.say(name, UNDESCRIBED)
        return call

    def _declaration(self) -> Tables:
        depth, owners = self._scopes.depth, self._family.owners
        declared: Tables = {"scope_depth": depth} | ({"scope_min_depth": 2} if depth == 2 else {})
        if self._guess.assigned:
            declared["overwrite"] = False
            says_who = (
                self._guess.issuer or any(it.field_in(each.endpoint) for it in owners) for each in self._on_records
            )
            declared |= {"borrowed_ids": True} if self._on_records and all(says_who) else {}
        if any("202" in each.endpoint.responses for each in self.draft.chosen.values()):
            declared["settle"] = _USUAL_SETTLE
            self.draft.say(
                "declaration", "Unsure: a change is only accepted (202). `settle` is the seconds until it shows."
            )
        if not depth:
            self.draft.say(
                "declaration", "Unsure: no field names a user, so isolation and erasing a user are not tested."
            )
        return declared
