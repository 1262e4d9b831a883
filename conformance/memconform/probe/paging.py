"""Makes a listing longer than a page, and finds a way to the end of it if the file's own does not get there."""

import itertools
import re
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from memconform_model.answers import Page
from memconform_model.operations import List

from . import replies
from .diagnosis import Diagnosis, holds, shows
from .edits import Edit, Problem, Tables, at
from .endpoints import Endpoint, Field
from .requests import endpoint_of, limit_of, members
from .session import Result, Session
from .words import CURSORS, OFFSETS, is_limit, words

#: What a call would have at each key.
Way = Mapping[Any, str | None]

_NEXT = ("answer", "next")
_MAX_WAYS = 60
_SHORT_PAGE = 2
_MAX_RECORDS = 101
_MAX_SECONDS = 8.0
_LINK = "{{ headers.link | default(null) }}"
_COUNTS = re.compile(r"\{\{.*\b(cursor|page|offset)\b")
_SIGNS = CURSORS | {"more", "total", "page"}


def paging_variable(name: str, kind: str = "") -> str | None:
    """Which of `cursor`, `page` and `offset` a request's field of this name and type takes."""
    said = set(words(name))
    if is_limit(name) or said & {"before", "prev", "date", "time", "created", "updated", "line", "api", "auth"}:
        return None
    if said & CURSORS or "page" in said and kind == "string":
        return "cursor"
    return "page" if "page" in said else "offset" if said & OFFSETS and kind != "string" else None


def paging_fields(endpoint: Endpoint) -> Iterator[tuple[tuple[str, ...], str]]:
    for each in endpoint.fields:
        plain = each.place != "path" and each.kind != "object" and all(isinstance(step, str) for step in each.steps)
        if (
            plain
            and "date" not in str(each.schema.get("format"))
            and (variable := paging_variable(each.name, each.kind))
        ):
            yield (each.place, *map(str, each.steps)), variable


class Paging:
    def __init__(self, session: Session, listing: List, values: Mapping[str, str], write: Callable[[], bool]) -> None:
        """`values` has those that are in the scope, and `write` adds one."""
        self._session, self._listing, self._values, self._write = session, listing, values, write
        #: The keys that the last listing showed.
        self._reached: list[str] = []

    def run(self) -> None:
        session = self._session
        first = session.send(self._listing)
        self._table = session.table_of(first)
        self._call: Tables = at(session.tables, self._table) or {}
        names = {
            word
            for steps, _ in replies.leaves(first.body)
            for word in words(replies.name_of(steps))
            if 0 not in steps[:3]
        }
        sent = dict(members(self._call))
        is_paged = _COUNTS.search(str(sent)) or "next_url" in self._call.get("answer", ())
        if not (is_paged or names & _SIGNS or self._unused_fields() or first.reply and "link" in first.reply.headers):
            return
        limit = limit_of(self._call)
        # Arithmetic on the cursor may count on the size of a page.
        if (
            limit
            and str(sent[limit]) not in str(named := self._call.get("answer"))
            and str(sent[limit] - 1) not in str(named)
        ):
            session.edit([Edit(self._table, limit, _SHORT_PAGE)])
            if (short := session.send(self._listing)).reply and not short.reply.error and not self._is_whole(short):
                self._mend(short)
                session.edit([Edit(self._table, limit, sent[limit])])
                return
            session.edit([Edit(self._table, limit, sent[limit])])
        deadline = time.monotonic() + _MAX_SECONDS
        while self._is_whole(first) and time.monotonic() < deadline and self._write_up_to(2 * len(self._values)):
            first = session.send(self._listing)
        if not self._is_whole(first):
            self._mend(first)

    def _write_up_to(self, records: int) -> bool:
        """Whether there are more now."""
        declared = self._session.store.declaration
        more = (min(records, _MAX_RECORDS) - len(self._values)) * declared.disposable
        if more <= 0 or not all(self._write() for _ in range(more)):
            return False
        time.sleep(declared.settle)
        return True

    def _is_whole(self, page: Result) -> bool:
        return all(shows(page, value) for value in self._values.values())

    def _reach(self, title: str = "") -> int:
        """How many of the records a listing shows. None, if it fails, repeats one or does not end."""
        self._reached = keys = list[str]()
        cursor = None
        for number in range(1, _MAX_RECORDS + 2):
            page = self._session.send(replace(self._listing, cursor=cursor), title and f"{title}, page {number}")
            if number > 1 and title and page.reply and page.reply.error:
                page = self._session.mend(page, "", Diagnosis(self._session).of_missing) or page
            if not isinstance(page.answer, Page):
                return len(keys) * (page.reply is not None and page.reply.status == 404)
            keys += (item.key for item in page.answer.items if item.key in self._values)
            if len(keys) > len(set(keys)):
                return 0
            if (cursor := page.answer.next) is None:
                return len(keys)
        return 0

    def _mend(self, first: Result) -> None:
        session, best = self._session, tuple[Edit, ...]()
        size = sum(holds(first, value) for value in self._values.values())
        reached = own = self._reach()
        # Only with several pages can paging that loses a few records be told from paging that is not understood.
        if own < len(self._values) and self._write_up_to(3 * size + 1):
            reached = own = self._reach()
        is_paged, is_by_link = self._got_past(size), self._follows_links(size)
        for edits in self._other_ways(first) if own < len(self._values) and not is_by_link else ():
            undo = [Edit(each.table, each.key, at(self._call, each.key)) for each in edits]
            if session.edit(edits):
                if (now := self._reach()) > reached:
                    reached, best, is_by_link = now, edits, self._follows_links(size)
                session.edit(undo)
            if reached == len(self._values) or is_by_link:
                break
        if own < len(self._values):
            cause = f"its pages do not lead through all {len(self._values)} records, each once"
            session.note(Problem(self._table, cause, best, is_the_stores=is_paged and not best))
        if best or own == len(self._values):
            self._reach("list")

    def _got_past(self, size: int) -> bool:
        """Whether the last listing went beyond a first page of so many records."""
        return len(set(self._reached)) > size > 0

    def _follows_links(self, size: int) -> bool:
        """A file adds nothing to the store's own link, so another way would only lead around the store's fault."""
        return self._got_past(size) and bool(at(self._session.tables, (*self._table, "answer", "next_url")))

    def _unused_fields(self) -> list[Field]:
        endpoint = endpoint_of(self._call, self._session.endpoints) if self._call else None
        plain = (each for each in (endpoint.fields if endpoint else ()) if len(each.steps) == 1 and not each.required)
        unsent = (each for each in plain if at(self._call, (each.place, each.name)) is None and each.place != "headers")
        return [each for each in unsent if each.kind in ("string", "integer") and "enum" not in each.schema]

    def _other_ways(self, first: Result) -> Iterator[tuple[Edit, ...]]:
        found = list(replies.next_pages(replies.leaves(first.body)))
        found += [("next_url", _LINK)] * bool(first.reply and "link" in first.reply.headers)
        sent = [key for key, value in members(self._call) if _COUNTS.search(str(value))]
        cleared: dict[tuple[str, ...], str | None] = dict.fromkeys([*sent, _NEXT, ("answer", "next_url")])
        cleared["answer", "more"] = next((path for name, path in found if name == "more"), None)
        for way in itertools.islice(self._ways(first, found, sent), _MAX_WAYS):
            changed = ((key, value) for key, value in {**cleared, **way}.items() if at(self._call, key) != value)
            yield tuple(Edit(self._table, key, value) for key, value in changed)

    def _ways(self, first: Result, found: list[tuple[str, str]], sent: list[tuple[str, ...]]) -> Iterator[Way]:
        """First by what names suggest, and then with any field of the request and any member of the reply."""
        yield from ({("answer", name): path} for name, path in found if name == "next_url")
        senders = {key: paging_variable(key[-1]) or "cursor" for key in sent}
        if self._call and (endpoint := endpoint_of(self._call, self._session.endpoints)):
            senders |= dict(paging_fields(endpoint))
        named = self._call.get("answer", {})
        cursors = [path for name, path in found if name == "next"]
        cursors += [path.replace("[*]", "[-1]") for path in (named.get("ids"), named.get("keys")) if path]
        for key, variable in senders.items():
            yield from [{key: f"{{{{ {variable} }}}}"}] * (variable != "cursor")
            yield from ({key: "{{ cursor }}", _NEXT: path} for path in cursors)
        beside_rows = (
            steps for steps, it in replies.leaves(first.body) if 0 not in steps and type(it) in (str, int) and it
        )
        cursors += [replies.selector(steps) for steps in beside_rows if not any(type(it) is int for it in steps)]
        unknown: dict[tuple[str, ...], str] = {(each.place, each.name): each.kind for each in self._unused_fields()}
        for key in dict.fromkeys([*senders, *unknown]):
            yield from ({key: f"{{{{ {name} }}}}"} for name in ("offset", "page") if unknown.get(key) == "integer")
            yield from ({key: "{{ cursor }}", _NEXT: path} for path in dict.fromkeys(cursors))
