"""What is wrong with the mapping, given what a call was sent for and what came back."""

import re
from collections.abc import Mapping

from memconform_adapters.credentials import is_secret_name
from memconform_model.answers import Page, Reading, Refusal, Unanswered, Values
from memconform_model.tokens import token_of, tokens_in

from . import replies
from .edits import Edit, Problem, at
from .endpoints import Steps
from .requests import limit_of, mended_request, names_for_id
from .session import Result, Session
from .words import words

_MAX_IDS = 3
_COUNTS = frozenset(["count", "deleted", "removed", "affected", "erased", "purged", "forgotten"])
_QUOTED_REPLY = re.compile(r"\. The answer was .*", re.DOTALL)


def shows(result: Result, value: str) -> bool:
    """Whether the mapped answer has this value."""
    match result.answer:
        case Reading(value=str(shown)):
            texts = [shown]
        case Page(items=items):
            texts = [item.value for item in items]
        case Values(values=values):
            texts = list(values)
        case _:
            texts = []
    return token_of(value) in tokens_in(" ".join(texts))


def holds(result: Result, value: str) -> bool:
    """Whether the reply has this value, mapped or not. A search may repeat its query, but not in a list."""
    in_rows = result.operation.name == "search"
    found = (each for steps, each in replies.leaves(result.body) if not in_rows or any(type(it) is int for it in steps))
    return shows(result, value) or any(token_of(value) in tokens_in(str(each)) for each in found)


class Diagnosis:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._wrong_ids: set[str] = set()

    def of_failure(self, result: Result) -> Problem | None:
        """For a call that had to succeed."""
        if not result.failure:
            return None
        session, table = self._session, self._session.table_of(result)
        cause = result.failure.removeprefix(f"{session.path}: ")
        if result.reply is None:
            return Problem(table, cause)
        if result.reply.error:
            advice, edits = mended_request(at(session.tables, table), table, session.endpoints)
            return Problem(table, f"{cause.rstrip('.')}.{advice}", edits)
        wrong = re.search(r"\b(capture|answer)\.(\w+): ", cause)
        edits = self._selector(result, table, wrong[1], wrong[2]) if wrong else ()
        return Problem(table, _QUOTED_REPLY.sub("", cause), edits)

    def _selector(self, result: Result, table: Steps, group: str, name: str) -> tuple[Edit, ...]:
        found = replies.leaves(result.body)
        if group == "capture" and is_secret_name(name):
            place = replies.place_of_secret(found)
        elif group == "capture":
            place = replies.place_of_id(found, [name])
        elif name in ("id", "ids"):
            place = next(iter(self._places_of_id(result)), None)
            place = place and tuple(replies.EACH if name == "ids" and type(it) is int else it for it in place)
        elif name == "count":
            counts = (at for at, value in found if type(value) is int and _COUNTS.intersection(words(str(at[-1:]))))
            return (Edit(table, (group, name), (place := next(counts, None)) and replies.selector(place)),)
        elif name in ("entries", "values"):
            rows = [
                at
                for at, value in found
                if any(type(it) is int for it in at) and (name == "entries" or tokens_in(str(value)))
            ]
            place = tuple(replies.EACH if type(it) is int else it for it in rows[0]) if rows else None
            place = place[: place.index(replies.EACH) + 1] if place and name == "entries" else place
        else:
            place = None
        return (Edit(table, (group, name), replies.selector(place)),) if place is not None else ()

    def _places_of_id(self, write: Result) -> list[Steps]:
        if type(write.body) in (str, int) and not tokens_in(str(write.body)):
            return [()]
        calls = (at(self._session.tables, (name,)) for name in ("read", "forget"))
        wanted = [
            name for call in calls if isinstance(call, dict) for name in names_for_id(call, self._session.endpoints)
        ]
        return replies.places_of_id(replies.leaves(write.body), wanted, getattr(write.operation, "scope", ()))

    def of_unseen(self, result: Result, write: Result) -> Problem:
        """For a look that never showed a record which is there."""
        session, table = self._session, self._session.table_of(result)
        call, place = at(session.tables, table) or {}, session.table_of(write)
        advice, edits = mended_request(call, table, session.endpoints) if result.reply else ("", ())
        if edits:
            return Problem(table, f"it did not find a record that is there.{advice}", edits)
        if (mapped := at(session.tables, (*place, "answer", "id"))) and "{{ id }}" in str(call):
            self._wrong_ids.add(mapped)
            others = (replies.selector(each) for each in self._places_of_id(write)[:_MAX_IDS])
            if other := next((each for each in others if each not in self._wrong_ids), None):
                return Problem(
                    place,
                    f"`{result.operation.name}` finds nothing under the id at `{mapped}`",
                    (Edit(place, ("answer", "id"), other),),
                )
        if "{{ page }}" in str(call) and call.get("first_page", 1) == 1 and not result.failure:
            return Problem(table, "page 1 is empty", (Edit(table, ("first_page",), 0),))
        if result.reply and result.reply.status in (400, 422) and (limit := limit_of(call)):
            return Problem(table, f"{result.failure}. Its limit may be too high", (Edit(table, limit),))
        ranked = result.operation.name == "search" and not session.store.declaration.searches_exactly
        unseen = Problem(table, "it never showed a record that was just written", is_the_stores=ranked)
        return self.of_failure(result) or unseen

    def of_present(self, result: Result, value: str, names: Mapping[str, str], key: str) -> Problem | None:
        """For a look whose reply holds `value`. `names` has the key or id of each value that is there."""
        session, table, answer = self._session, self._session.table_of(result), result.answer
        shown = [answer.value or ""] if isinstance(answer, Reading) else []
        shown += [item.value for item in answer.items if item.key == key] if isinstance(answer, Page) else []
        rewrites = session.store.declaration.values == "token"
        if value in shown or rewrites and token_of(value) in tokens_in(" ".join(shown)):
            return None
        cause = _QUOTED_REPLY.sub("", result.failure.removeprefix(f"{session.path}: "))
        wanted: dict[str, str | None] = {}
        if result.operation.name == "read" and (place := replies.place_of_value(result.body, value)):
            wanted = {"value": replies.selector(place[0])}
        elif found := replies.columns(result.body, names):
            by_id = session.store.assigns_ids
            wanted = {"values": found[0], "ids": found[1] if by_id else None, "keys": None if by_id else found[1]}
        mapped = at(session.tables, (*table, "answer")) or {}
        if edits := tuple(
            Edit(table, ("answer", name), it) for name, it in wanted.items() if not _same(mapped.get(name), it)
        ):
            return Problem(table, cause or "its answer does not pick out the record that the reply holds", edits)
        if token_of(value) in tokens_in(" ".join(shown)):
            rewritten = Edit(("declaration",), ("values",), "token")
            cause = f"`{result.operation.name}` gives other text than was written"
            return Problem(("declaration",), cause, (rewritten,), may_hide_a_fault=True)
        if wanted and not cause and at(session.tables, (*table, "outcomes")):
            return Problem(
                table, "a rule takes a reply that holds the record for an absence", (Edit(table, ("outcomes",)),)
            )
        return Problem(table, cause or "the reply holds the value, but not with the record's key or id")

    def of_missing(self, result: Result) -> Problem | None:
        """For a call on a record that is not there, or on a scope with nothing in it."""
        session, table, answer = self._session, self._session.table_of(result), result.answer
        if "setup" in str(table[0]):
            return self.of_failure(result)
        invents = isinstance(answer, Reading) and answer.state == "present"
        refuses = isinstance(answer, Refusal) and answer.code in ("not_found", "tombstoned")
        if not (invents or result.failure) or refuses and result.operation.name == "update":
            return None
        value_at = at(session.tables, (*table, "answer", "value")) or at(session.tables, (*table, "answer", "values"))
        test = result.reply and replies.test_for_absence(result.reply, value_at or "")
        if not test or not result.reply or isinstance(answer, Unanswered) and not (result.reply.error or value_at):
            return self.of_failure(result) or Problem(table, "it gives a value for a record that is not there")
        rule = test | {"then": "not_found" if result.operation.name == "update" else "absent"}
        edit = Edit(table, ("outcomes",), [rule, *(at(session.tables, (*table, "outcomes")) or ())])
        said = f"status {result.reply.status}" if result.reply.status else "this reply"
        return Problem(
            table, f"where there is nothing the store gives {said}, and no rule says what that means", (edit,)
        )


def _same(mapped: str | None, found: str | None) -> bool:
    return (mapped or "").replace("[*]", "[0]").replace(" ", "") == (found or "").replace("[*]", "[0]").replace(" ", "")
