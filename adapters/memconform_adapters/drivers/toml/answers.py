"""From a store's last reply to the contract's answer."""

import re
from collections.abc import Collection
from typing import Any

import msgspec

from memconform_model.answers import ANSWER_TYPES, Answer
from memconform_model.operations import REQUEST_TYPES, Address, Batch
from memconform_model.tokens import tokens_in

from ...errors import SetupError
from ...ids import AssignedIds
from ...withholding import library_message, quotation
from ..spelling import suggestion
from .entries import EntryMapping
from .paging import cursor_after, next_url, repeats
from .schema import CallTable, Key
from .templates import Selector, Values, as_text, scope_of

_PAGE = ("values", "keys", "scopes", "ids", "next", "next_url", "more")
_MORE = re.compile("next|has_?more|continuation", re.IGNORECASE)
_DELETION = ("receipt_hash", "deleted_at")
#: What an `answer` table may say, by the tag of the operation's answer. Then the one that it must.
_FIELDS: dict[str, tuple[str, ...]] = {
    "reading": ("value", *_DELETION, "expired_at"),
    "forgotten": ("count", "receipts"),
    "page": _PAGE,
    "values": ("values",),
    "tombstone": (*_DELETION, "receipt", "lineage"),
    "log": ("entries", "next", "next_url", "more"),
    "clock": ("now",),
}
_REQUIRED = {"reading": "value", "page": "values", "values": "values", "log": "entries", "clock": "now"}
_COLUMNS = frozenset({"receipts", "lineage"})
_ABSENT: dict[str, dict[str, Any]] = {
    "reading": {"state": "unknown"},
    "page": {"items": []},
    "values": {"values": []},
    "log": {"entries": []},
}


class WrongPaging(SetupError):
    """The file's fault whenever it shows, since the first listing with a second page comes late in a run."""


class AnswerMapping:
    """A call's `answer` table. What it cannot map raises `SetupError`, naming the key."""

    def __init__(
        self, operation: str, call: CallTable, place: Key, known: Collection[str], final: bool, default_name: str | None
    ) -> None:
        table, key = call.answer, place / "answer"
        self._operation = operation
        self._key = key
        #: `page` or `offset`, if the operation's requests count with one.
        self.counter: str | None = None
        self._default_name = default_name
        self._selectors: dict[str, Selector] = {}
        self._levels: list[Selector] = []
        kind = REQUEST_TYPES.get(operation)  # None for set-up and tear-down.
        self._tag, self._writes = kind.answer if kind else "done", bool(kind and kind.role == "write")
        assigned = "ids" if kind and issubclass(kind, Batch) else "id"
        fields = (assigned, *_DELETION) if self._writes else _FIELDS.get(self._tag, ())
        if call.entry and not (self._tag == "log" and "entries" in table):
            raise (place / "entry").error("belongs beside the `answer.entries` of a log")
        self._entry = call.entry and EntryMapping(call.entry, place / "entry", known)
        for name, source in table.items():
            if name not in fields:
                raise (key / name).error(f"`{operation}` has no such field. {suggestion(name, fields)}")
            if isinstance(source, str):
                self._selectors[name] = Selector(source, key / name, known)
            elif name == "scopes":
                self._levels = [Selector(level, place, known) for place, level in (key / name).each(source)]
            else:
                raise (key / name).error("expected one JSONPath or template, not a list")
        if final and self._tag in _REQUIRED and _REQUIRED[self._tag] not in table:
            raise (key / _REQUIRED[self._tag]).error('missing: say where the answer holds it, such as "$.text"')
        if "next" in table and "next_url" in table:
            raise key.error("give `next` or `next_url`, not both")
        if final and fields is _PAGE and ("keys" in table) == ("ids" in table):
            raise key.error("give one of `keys` and `ids`, to say which record each value belongs to")

    def assigned_ids(self, values: Values, records: int) -> list[Any]:
        """One for each record that was written, in order, or none if the call does not say."""
        if "id" in self._selectors:
            return [self._selectors["id"].one(values, required=True)]
        if not (self._writes and (selector := self._selectors.get("ids"))):
            return []
        if len(ids := selector.column(values)) != records:
            raise selector.key.error(f"`{selector.source}` matches {len(ids)} ids, for {records} records")
        return ids

    def own_text(self, values: Values, ids: AssignedIds) -> str | None:
        """Of a log that has entries to leave out, the entries that stay. None if all of the reply counts."""
        if not (self._entry and self._entry.leaves_some_out):
            return None
        rows = self._selectors["entries"].column(values)
        return as_text([row for row in rows if self._entry.reshaped(row, values, ids)])

    def deletion(self, values: Values) -> dict[str, Any]:
        """What a refusal or an absent read says about the record that was there."""
        return {
            name: self._selectors[name].one(values) for name in (*_DELETION, "expired_at") if name in self._selectors
        }

    def absent(self, state: str | None, values: Values) -> Answer:
        named = {"state": state, **self.deletion(values)} if state else None
        return self._convert(named or _ABSENT.get(self._tag, {}))

    def answer(self, values: Values, ids: AssignedIds) -> Answer:
        fields: dict[str, Any]
        rows: list[Any] = []
        if self._tag == "reading":
            path = self._selectors["value"]
            fields = {"state": "present", "value": path.one(values)}
            if fields["value"] is None:
                remedy = 'If this reply means no record, add a rule with `then = "absent"`'
                raise path.key.error(f"`{path.source}` matches nothing. {remedy}")
        elif self._tag == "page":
            rows = self._items(values, ids)
            fields = {"items": [self._unfilled(row) for row in rows]}
        elif self._writes:
            fields = {}
        elif self._tag == "log":
            rows = self._rows("entries", values)
            entries = [self._entry.reshaped(row, values, ids) for row in rows] if self._entry else rows
            fields = {"entries": [self._unfilled(entry) for entry in entries if entry is not None]}
        elif self._tag == "values":
            fields = {"values": self._rows("values", values)}
        else:
            fields = {
                name: selector.column(values) if name in _COLUMNS else selector.one(values, name in ("count", "now"))
                for name, selector in self._selectors.items()
            }
            if fields.get("lineage") == []:
                del fields["lineage"]  # Not given: an empty one would be a claim, and would make an entry of nothing.
        if "next" in self._selectors or "next_url" in self._selectors:
            fields["next"] = self._next(values, rows)
        elif self.counter and repeats(values["cursor"], rows):
            return self.absent(None, values)
        elif self.counter and rows and self._has_more(values, rows):
            fields["next"] = cursor_after(self.counter, values[self.counter], rows)
        return self._convert(fields)

    def _rows(self, name: str, values: Values) -> list[Any]:
        """No match is an empty answer, unless the path has never matched and the reply has rows somewhere else."""
        selector = self._selectors[name]
        rows = selector.column(values)
        if rows or selector.has_matched or selector.finds_an_empty_list(values):
            return rows
        # A store may leave an empty list out, and may repeat the query.
        texts = set(tokens_in(as_text(values["body"]))).difference(tokens_in(str(values.get("query"))))
        if texts or name == "entries" and _has_rows(values["body"]):
            raise selector.key.error(f"`{selector.source}` matches nothing in a reply that is not empty")
        return rows

    def _unfilled(self, row: Any) -> Any:
        if not (self._default_name and isinstance(row, dict) and isinstance(row.get("scope"), list | tuple)):
            return row
        tenant, below = row["scope"][:1], list(row["scope"][1:])
        while below[-1:] == [self._default_name]:
            below.pop()
        return row | {"scope": [*tenant, *below]}

    def _convert(self, fields: dict[str, Any]) -> Answer:
        try:
            answer: Answer = msgspec.convert(fields, ANSWER_TYPES[self._operation])
            msgspec.json.encode(answer)  # `fromjson` can give a lone surrogate, which no report can hold.
        except (msgspec.ValidationError, UnicodeError) as error:
            raise self._key.error(library_message(error)) from None
        return answer

    def _has_more(self, values: Values, rows: Any) -> bool:
        if (more := self._selectors.get("more")) and not more.one(values):
            _check_is_last_page(more, values, rows)
            return False
        return True

    def _next(self, values: Values, rows: Any) -> Any:
        cursor = self._selectors.get("next") or self._selectors["next_url"]
        if not self._has_more(values, rows):
            return None
        if "more" not in self._selectors and cursor.is_template and not rows:
            return None  # A computed offset would otherwise go on for ever.
        found = cursor.one(values) if "next" in self._selectors else next_url(cursor.one(values))
        if found is None and "more" in self._selectors and not cursor.has_matched:
            raise WrongPaging(f"{cursor.key}: `{cursor.source}` matches nothing, though `more` says that there is more")
        if found is None:
            _check_is_last_page(cursor, values, rows)
        # A feed that is read to its end gives back the place that it was asked for.
        at_end = self._tag == "log" and not rows and found == values["cursor"] and "more" not in self._selectors
        return None if found == "" or at_end else found

    def _items(self, values: Values, ids: AssignedIds) -> list[dict[str, Any]]:
        texts = self._rows("values", values)

        def beside_values(selector: Selector) -> list[Any]:
            column = selector.column(values)
            if len(column) != len(texts):
                raise selector.key.error(f"`{selector.source}` matches {len(column)} rows, and `values` {len(texts)}")
            return column

        scopes: list[Any] | None = None
        if self._levels:
            rows = zip(*map(beside_values, self._levels), strict=True)
            scopes = list(map(scope_of, rows))
        elif "scopes" in self._selectors:
            scopes = [[name] if isinstance(name, str) else name for name in beside_values(self._selectors["scopes"])]
        asked = tuple(values["scope"])
        if "ids" in self._selectors:
            assigned = map(as_text, beside_values(self._selectors["ids"]))
            addresses = [ids.address_of(name, values["tenant"]) or Address(asked, name) for name in assigned]
        else:
            addresses = [Address(asked, key) for key in beside_values(self._selectors["keys"])]
        return [
            {"scope": scopes[row] if scopes else address.scope, "key": address.key, "value": texts[row]}
            for row, address in enumerate(addresses)
        ]


def _check_is_last_page(selector: Selector, values: Values, rows: Any) -> None:
    """A wrong path would end a listing early, and that would look like the store's fault."""
    members = _members(values["body"]) if rows and not selector.has_matched else ()
    for path, value in members:
        if value and isinstance(value, str | int) and _MORE.search(path):
            # An object's keys may be data, such as users' names. A field's name is a plain word.
            shown = path[:200] if re.fullmatch(r"\$[\w.-]*", path) else quotation(path, 200)
            raise WrongPaging(f"{selector.key}: `{selector.source}` matches nothing, and the reply has `{shown}`")


def _has_rows(data: Any) -> bool:
    return any(isinstance(each, list) and each and isinstance(each[0], dict) for _, each in _members(data))


def _members(data: Any) -> list[tuple[str, Any]]:
    """Each with its JSONPath, outside of lists."""
    found = [("$", data)]
    for path, each in found:
        found += ((f"{path}.{name}", value) for name, value in each.items()) if isinstance(each, dict) else ()
    return found
