"""Takes secrets, and the text of other people's records, out of every answer before the judge sees it."""

import itertools
import re
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from memconform_adapters.drivers.stray import with_stray_tokens
from memconform_adapters.store import Store
from memconform_adapters.withholding import as_code, own_parts, quotation
from memconform_model.answers import (
    Answer,
    Done,
    Forgotten,
    Item,
    LogEntry,
    LogPage,
    Page,
    Reading,
    Receipt,
    Refusal,
    Unanswered,
    Values,
)
from memconform_model.names import folded
from memconform_model.tokens import RUN_ID_LENGTH, TOKEN_PATTERN, is_withheld, name_tokens_in, tokens_in, withheld

from .own_text import is_own, shown_text

# A shorter secret could be part of a name, and masking it there would make a right answer look wrong.
_SECRET_LENGTH_IN_DATA = 12
_WORD = re.compile(r"\w+")
_RUN_ID = re.compile(rf"(?=([a-z0-9]{{{RUN_ID_LENGTH}}}))")
# A quoted text in JSON or a `repr`, with the name of its field if it has one.
_QUOTED = re.compile(
    r"""(?P<field>["']?\w+["']?\s*[:=]\s*)?(?<!\w)(?P<mark>["'])"""
    # Not possessive: before Python 3.11.5 such a repeat matches wrongly around a lookahead.
    r"""(?P<text>(?:\\.|\\$|(?!(?P=mark))[^\\\n])*)(?:(?P=mark)|$)"""
)
_ERROR_FIELD = re.compile(
    r"error|message|msg|detail|reason|title|code|type|\bis\b|state|status|cause|event", re.IGNORECASE
)
_AROUND_A_TOKEN = re.compile(rf".{{0,60}}{TOKEN_PATTERN}(?:(?!{TOKEN_PATTERN}).){{0,40}}", re.IGNORECASE)
_EXCERPT_LINES = 12
_HEADING_LENGTH = 100
_FIELD_NAME = re.compile(r"\s*:")


class AnswerRedactor:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._run_ids: set[str] = set()
        #: Names that were sent without a run's prefix, such as `alpha`.
        self._names = {""}

    def note_run(self, run_id: str) -> None:
        self._run_ids.add(run_id)

    def note_names(self, names: Iterable[str], run_id: str) -> None:
        self._names.update(_comparable(name) for name in names if run_id not in name)

    def answer(self, answer: Answer) -> Answer:
        if isinstance(answer, Done):
            return answer
        clean = self._redacted(answer)
        # The judge needs the token of a name, though the text around it is withheld.
        if clean != answer and (lost := _name_tokens(answer) - _name_tokens(clean)):
            return replace(clean, stray=tuple(sorted({*clean.stray, *lost})))
        return clean

    def _redacted(self, answer: Answer) -> Answer:
        if isinstance(answer, Unanswered):
            return self._error(answer)
        answer = self._without_strangers(answer)
        if not self._store.secrets or isinstance(answer, Page | Values):
            return answer
        data = msgspec.to_builtins(answer)
        clean = self._masked(data)
        return answer if clean == data else msgspec.convert(clean, type(answer))

    def _masked(self, data: Any) -> Any:
        if isinstance(data, dict):
            # A cursor goes back to the store and into no report.
            return {name: each if name == "next" else self._masked(each) for name, each in data.items()}
        if isinstance(data, list | tuple):
            return type(data)(map(self._masked, data))
        if not isinstance(data, str) or _comparable(data) in self._names:
            return data
        return self._store.without_secrets(data, _SECRET_LENGTH_IN_DATA)

    def _error(self, answer: Refusal | Unanswered) -> Answer:
        """A driver has withheld the store's part of the message, and what is left is the suite's own."""
        store = self._store
        if not store.withholds_errors and not store.declaration.disposable:
            with store.discreetly():
                if isinstance(answer, Unanswered):
                    return with_stray_tokens(replace(answer, detail=quotation(answer.detail)), answer.detail)
                shown = replace(answer, code=as_code(answer.code), message=quotation(answer.message))
                return with_stray_tokens(shown, answer.message)
        if isinstance(answer, Unanswered):
            return replace(answer, detail=store.without_secrets(answer.detail))
        return replace(answer, message=store.without_secrets(answer.message))

    def text(self, text: str) -> str:
        """Traffic as it came. Its shape stays, since a wrong mapping is mended from that."""
        text = self._store.without_secrets(text)
        return text if self._store.declaration.disposable else _QUOTED.sub(self._quoted, text)

    def excerpt(self, prompt: str) -> tuple[str, ...]:
        """The parts with tokens, each under the line before it. After the first few, only their tokens."""
        disposable, heading = self._store.declaration.disposable, ""
        parts: list[str] = []
        rest: list[str] = []
        for line in filter(None, map(str.strip, self._store.without_secrets(prompt).splitlines())):
            if not (tokens := tokens_in(line)):
                heading = line[-_HEADING_LENGTH:] if disposable else ""
                continue
            if room := max(0, _EXCERPT_LINES - len(parts)):
                cut = (match[0].strip() for match in itertools.islice(_AROUND_A_TOKEN.finditer(line), room))
                parts += filter(None, [heading, *(cut if disposable else map(_own_words, cut))])
            rest, heading = [*rest, *tokens], ""
        shown = set(tokens_in("\n".join(parts)))
        return (*parts, *filter(None, [" ".join(token for token in dict.fromkeys(rest) if token not in shown)]))

    def _quoted(self, match: re.Match[str]) -> str:
        field, text = match["field"] or "", match["text"]
        is_name = _FIELD_NAME.match(match.string, match.end()) or not field and _WORD.fullmatch(text)
        if is_name or _ERROR_FIELD.search(field) or "[secret]" in text or is_withheld(text) or self._is_own_name(text):
            return match[0]
        return f"{field}{match['mark']}{shown_text(text)}{match['mark']}"

    def _without_strangers(self, answer: Answer) -> Answer:
        match answer:
            case Reading(value=str(value)) if not is_own(value):
                return replace(answer, value=self._value(value))
            case Page():
                return replace(answer, items=tuple(map(self._item, answer.items)), removed_by_suite=0)
            case Values():
                return replace(answer, values=tuple(map(self._value, answer.values)))
            case LogPage():
                return replace(answer, entries=tuple(map(self._entry, answer.entries)))
            case Forgotten(receipts=tuple(receipts)):
                return replace(answer, receipts=tuple(map(self._receipt, receipts)))
            case Refusal():
                return self._error(answer)
        return answer

    def _value(self, text: str) -> str:
        """Masked first, since even the digest of a secret would let a weak one be guessed."""
        masked = self._masked(text) if self._store.secrets and not is_own(text) else text
        shown = shown_text(masked)
        return shown if masked == text or "[secret]" in shown else f"{shown} with a [secret]"

    def _item(self, item: Item) -> Item:
        own = is_own(item.value)
        if not (own or tokens_in(item.value)):
            return Item(self._name(item.scope), self._name(item.key), self._value(item.value))
        if self._store.secrets and not self._is_own_name(item.key):
            item = replace(item, key=self._masked(item.key))
        return item if own else replace(item, value=self._value(item.value))

    def _entry(self, entry: LogEntry) -> LogEntry:
        if self._is_own_address(entry.scope, entry.key):
            return replace(entry, value=self._value(str(entry.value))) if entry.value else entry
        tokens = " ".join(tokens_in(msgspec.json.encode(entry).decode()))
        return LogEntry(entry.seq, entry.event, self._name(entry.scope), self._name(entry.key), source=tokens or None)

    def _receipt(self, receipt: Receipt) -> Receipt:
        scope, key = receipt.body.get("scope_id"), receipt.body.get("key")
        if self._is_own_address(scope, key):
            return receipt
        return Receipt({"scope_id": self._name(scope), "key": self._name(key)})

    def _is_own_address(self, scope: Any, key: Any) -> bool:
        """Nobody else has a record in a scope that bears a run's prefix."""
        return key is None or self._is_own_name(str(key)) or self._has_run_id(str(scope))

    def _name(self, name: Any) -> Any:
        if isinstance(name, list | tuple):
            return tuple(map(self._name, name))
        return name if name is None or self._is_own_name(str(name)) else withheld(str(name))

    def _is_own_name(self, name: str) -> bool:
        return self._has_run_id(name) or _comparable(name) in self._names

    def _has_run_id(self, name: str) -> bool:
        return name[:RUN_ID_LENGTH] in self._run_ids or not self._run_ids.isdisjoint(_RUN_ID.findall(name.lower()))


def _name_tokens(answer: Answer) -> set[str]:
    return set(name_tokens_in(msgspec.json.encode(answer).decode()))


def _comparable(name: str) -> str:
    return folded(name, ("case", "unicode"))


def _own_words(text: str) -> str:
    return " ... ".join(own_parts(text))
