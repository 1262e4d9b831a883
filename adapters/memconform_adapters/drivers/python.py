"""Drives a Python adapter, sync or async."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from memconform_model.answers import (
    ANSWER_TYPES,
    Answer,
    Done,
    Forgotten,
    LogPage,
    Page,
    Reading,
    Receipt,
    Tombstone,
    Unanswered,
    Values,
)
from memconform_model.declaration import ALL_OPERATIONS, Declaration, InvalidDeclaration, parse_declaration
from memconform_model.operations import Request, Restart

from ..errors import Busy, Refused, SetupError, Unreachable, described
from ..ids import AssignedIds
from ..redaction import masking_errors
from ..store import DEFAULT_TIMEOUT, Store
from ..withholding import as_code, library_message, quotation
from . import slips
from .event_loop import EventLoop
from .stray import AnyAnswer, attributes_of, text_in, with_stray_tokens
from .watchdog import Hung, Watchdog

MAX_ITEMS = 200_000
#: Opening and closing may compact or remove a whole store, which takes longer than a call.
SET_UP_TIMEOUT = 120.0
_ROWS: dict[type, str] = {Page: "items", Values: "values", LogPage: "entries"}
#: For each operation whose answer an adapter may give as a bare iterable, the field that it stands for.
_SEQUENCE_FIELD = {name: _ROWS[kind] for name, kind in ANSWER_TYPES.items() if kind in _ROWS}
_ANSWER_FORMS = {
    "read": "a str, None or a Reading",
    **dict.fromkeys(("list", "search"), "Item(scope, key, value) objects of str, or a Page of them"),
    "history": "an iterable of str",
}
_FIELD_FORMS = {
    "ttl": "Ttl(min=..., slack=...)",
    "provenance": "Provenance(predicates=...)",
    "receipts": "Receipts(proof=...)",
    "labels": "Labels(reserved=..., filters=...)",
    "log": "LogRules(per=..., keeps=..., drops=...)",
    "reserved_names": '("user", "default")',
    "views": '{"summary": {}}',
    "ways": '{"forget": ["sdk", "tool"]}',
}
_DONE = Done()


class PythonStore(Store):
    withholds_errors = True

    def __init__(self, adapter: Any, timeout: float = DEFAULT_TIMEOUT, loop: EventLoop | None = None) -> None:
        self.adapter = adapter
        self.secrets = slips.secrets_of_adapter(adapter)
        with masking_errors(self.without_secrets):
            self.declaration = _checked_declaration(adapter)
            self.private = said if isinstance(said := slips.attribute(adapter, "private"), bool) else None
            self.verifies_receipts = slips.attribute(adapter, "verify_receipt") is not None
        self.mask_declaration()
        self.assigns_ids = _holds_assigned_ids(adapter)
        receipts = self.declaration.receipts
        self._checks_receipts = receipts is not None and receipts.proof == "adapter"
        if self._checks_receipts and not self.verifies_receipts:
            raise SetupError('the adapter declares `proof: "adapter"` but has no `verify_receipt` method')
        self._timeout = timeout
        self._has_answered = False
        self._loop = loop or EventLoop()
        self._watchdog = Watchdog(timeout)
        self._second: PythonStore | None = None
        self._start_child: Callable[[], Store] | None = None
        self._child: Store | None = None

    def perform(self, operation: Request) -> Answer:
        if not (isinstance(operation, Restart) and self._second):
            return self._perform(operation)
        # A handle that stayed open would keep alive what a restart drops, such as SQLite's write-ahead log.
        second, self._second = self._second, None
        second._close_adapter()
        answer = self._perform(operation)
        if isinstance(answer, Done):
            self.second_handle()
        return answer

    def _perform(self, operation: Request) -> Answer:
        with self.discreetly():
            return self._call(operation)

    def _call(self, operation: Request) -> Answer:
        name, (positional, keywords) = operation.name, operation.arguments()
        try:
            with self._watchdog:
                returned = self._run(getattr(self.adapter, name), *positional, **keywords)
                self._has_answered = True
                if name == "view":
                    self.last_view = returned
                answer = self._answer_from(name, returned)
                return self._with_checked_receipts(answer) if self._checks_receipts else answer
        except Refused as refused:
            refusal = slips.refusal_from(name, refused)
            refusal = replace(refusal, code=as_code(refusal.code), message=quotation(refusal.message))
            return self._noting(refusal, refused)
        except Busy as busy:
            raise slips.checked_busy(name, busy) from busy
        except (SetupError, Unreachable) as error:
            slips.withhold_text_of(error)
            raise
        except KeyboardInterrupt:
            raise
        except Hung:
            return Unanswered("timeout", f"no answer in {self._timeout:g} s")
        except BaseException as error:
            return self._failure(name, error)

    def _failure(self, name: str, error: BaseException) -> Unanswered:
        said = described(error)
        if not isinstance(error, Exception):
            raise slips.slip(name, f"must return or raise an `Exception`, and ended with {said}")
        # Later in a run, part of the call may have been carried out before the connection was refused.
        if not self._has_answered and _was_refused_a_connection(error):
            raise Unreachable(said)
        slips.check_unicode(whole := _said_by(error), f"the error from the adapter's `{name}`")
        # Masked first: the cut could leave too little of a secret to know it by.
        return self._noting(Unanswered("error", self.without_secrets(said)[:2000]), [whole, error])

    def _answer_from(self, name: str, returned: Any) -> Answer:
        result = _drained(name, returned) if name in _SEQUENCE_FIELD else returned
        answer = _as_answer(name, result)
        if _is_all_judged(name, returned, result, answer):
            return answer
        # A lazy iterable's attributes are its workings. Only its rows are the answer.
        whole = returned if isinstance(returned, list | tuple) else result
        if isinstance(answer, Unanswered):
            slips.check_unicode(answer.detail + text_in(result), f"the answer from the adapter's `{name}`")
        return self._noting(answer, whole)

    def _noting(self, answer: AnyAnswer, whole: Any) -> AnyAnswer:
        handles = [self.adapter, *(held for _, held in attributes_of(self.adapter))]
        return with_stray_tokens(answer, text_in(whole, handles))

    def second_handle(self) -> Store | None:
        if self._second is None and hasattr(self.adapter, "second_handle"):
            with self.discreetly():
                other = self._set_up("second_handle")
                self._second = None if other is None else PythonStore(other, self._timeout, self._loop)
            if self._second:
                self._share_secrets(self._second)
                self._second.backends = self.backends
        return self._second

    def files(self) -> Sequence[Path]:
        with self.discreetly():
            return slips.paths_from(self._set_up("files")) if hasattr(self.adapter, "files") else ()

    def databases(self) -> Sequence[str]:
        if not hasattr(self.adapter, "databases"):
            return ()
        with self.discreetly():
            return self.note_databases(slips.urls_from(self._set_up("databases")))

    def _share_secrets(self, other: Store) -> None:
        self.add_secrets(other.secrets)
        other.add_secrets(self.secrets)

    def resolve(self, result: Any) -> Any:
        return self._loop.resolve(result, self._timeout)

    def offer_child(self, start: Callable[[], Store]) -> None:
        self.can_be_killed, self._start_child = True, start

    def killable(self) -> Store:
        assert self._start_child
        with masking_errors(self.without_secrets):
            self._child = self._child or self._start_child()
        self._share_secrets(self._child)
        return self._child

    def close(self) -> None:
        with masking_errors(self.without_secrets), ExitStack() as closing:
            closing.callback(self._loop.close)
            closing.callback(self._close_adapter)
            if self._second:
                closing.callback(self._second._close_adapter)
            if self._child:
                closing.callback(self._child.close)

    def _close_adapter(self) -> None:
        try:
            if hasattr(self.adapter, "close"):
                self._set_up("close")
        finally:
            self._watchdog.close()

    def _set_up(self, method: str) -> Any:
        self._watchdog.timeout = limit = max(self._timeout, SET_UP_TIMEOUT)
        try:
            with self.discreetly(), slips.blaming(method), self._watchdog:
                return self._loop.resolve(getattr(self.adapter, method)(), limit)
        except Hung:
            raise SetupError(f"the adapter's `{method}` gave no answer in {limit:g} s") from None
        finally:
            self._watchdog.timeout = self._timeout

    def _run(self, method: Callable[..., Any], *positional: Any, **keywords: Any) -> Any:
        return self._loop.resolve(method(*positional, **keywords), self._timeout)

    def _with_checked_receipts(self, answer: Answer) -> Answer:
        if isinstance(answer, Forgotten) and answer.receipts:
            return replace(answer, receipts=tuple(map(self._checked, answer.receipts)))
        if isinstance(answer, Tombstone) and answer.receipt:
            return replace(answer, receipt=self._checked(answer.receipt))
        return answer

    def _checked(self, receipt: Receipt) -> Receipt:
        if not self._verifies(receipt):
            return replace(receipt, adapter_check="rejected")
        changes = ({"key": f"{receipt.body.get('key')}-altered"}, {"deleted_at": "2001-01-01T00:00:00+00:00"})
        gullible = any(self._verifies(Receipt(receipt.body | change, receipt.proof)) for change in changes)
        return replace(receipt, adapter_check="accepts_forgery" if gullible else "verified")

    def _verifies(self, receipt: Receipt) -> bool:
        try:
            return bool(self._run(self.adapter.verify_receipt, receipt))
        except Exception:  # Signature libraries reject by raising.
            return False
        except BaseException:
            with slips.blaming("verify_receipt"):
                raise


def _said_by(error: BaseException) -> str:
    """All of it, whether or not it may be shown."""
    with suppress(Exception):
        return str(error)
    return ""


def _is_all_judged(name: str, returned: Any, result: Any, answer: Answer) -> bool:
    """Whether nothing was returned but what the judge reads: the usual case, which must be fast."""
    if returned is None or type(returned) in (int, bool) or name == "read" and type(returned) is str:
        return not isinstance(answer, Unanswered)
    if isinstance(answer, Reading) and (answer.receipt_hash or answer.deleted_at or answer.expired_at):
        return False
    if isinstance(answer, Page) and answer.next is not None:
        return False
    # A struct equals only one of its own class, so no subclass and no dict passes.
    if result is returned or isinstance(answer, Unanswered):
        return type(returned) is type(answer) and returned == answer
    field = _SEQUENCE_FIELD[name]
    subclassed = isinstance(returned, list | tuple) and type(returned) not in (list, tuple)
    return not subclassed and getattr(answer, field) == tuple(result[field])


def _holds_assigned_ids(adapter: Any, depth: int = 2) -> bool:
    """As an attribute of its own or of its class, or in a helper or a dict that it has."""
    held = [value for _, value in attributes_of(adapter)]
    held += (value for kind in type(adapter).__mro__ for value in vars(kind).values())
    held += itertools.islice(adapter.values(), 1) if isinstance(adapter, dict) else ()
    helpers = (value for value in held if isinstance(value, dict) or type(value).__module__ != "builtins")
    return any(
        issubclass(type(value), AssignedIds) or depth > 1 and _holds_assigned_ids(value, depth - 1) for value in helpers
    )


def _checked_declaration(adapter: Any) -> Declaration:
    slips.check_spelling(declared := slips.attribute(adapter, "declaration"), type(adapter).__name__)
    slips.check_unicode(text_in(declared), "the adapter's `declaration`")
    return _declaration_of(adapter)


def _was_refused_a_connection(error: BaseException | None, depth: int = 10) -> bool:
    if error is None or not depth:
        return False
    earlier = error.__cause__ or error.__context__
    return isinstance(error, ConnectionRefusedError) or _was_refused_a_connection(earlier, depth - 1)


def _declaration_of(adapter: Any) -> Declaration:
    declared = getattr(adapter, "declaration", None)
    kind = type(adapter).__name__
    if not isinstance(declared, Declaration | Mapping):
        raise SetupError(f"{kind} is not an adapter: it needs a `declaration` attribute, a Declaration or a dict")
    fields = msgspec.structs.asdict(declared) if isinstance(declared, Declaration) else dict(declared)
    methods = [name for name in ALL_OPERATIONS if callable(getattr(adapter, name, None))]
    # An adapter of version 1 may have a `view` that means something else.
    offered = [name for name in methods if name != "view" or fields.get("views")]
    if fields.get("views") and "view" not in methods:
        raise SetupError(f"`views` needs a method to call, and {kind} has no method `view`")
    try:
        declaration = parse_declaration(
            fields | {"operations": fields.get("operations") or offered, "name": fields.get("name") or kind},
            opting_in=True,
        )
    except InvalidDeclaration as error:
        advice = "".join(f". Give it as {form}" for name, form in _FIELD_FORMS.items() if f"`$.{name}`" in str(error))
        raise SetupError(f"the declaration of {kind} is invalid: {error}{advice}") from None
    if missing := [name for name in declaration.operations if name not in methods]:
        raise SetupError(f"{kind} declares {', '.join(missing)} but has no such method")
    for name in declaration.operations:
        slips.check_keywords(getattr(adapter, name), declaration, name)
    return declaration


def _drained(name: str, result: Any) -> Any:
    if isinstance(result, Mapping | str) or not isinstance(result, Iterable):
        return result
    rows = list(itertools.islice(result, MAX_ITEMS + 1))
    if len(rows) > MAX_ITEMS:
        raise OverflowError(f"more than {MAX_ITEMS:,} rows in one answer")
    return {_SEQUENCE_FIELD[name]: rows}


def _as_answer(name: str, result: Any) -> Answer:
    """Expand the short forms that adapters may return, and check the types of the rest."""
    kind = ANSWER_TYPES[name]
    if kind is Done:
        return _DONE
    if name == "read" and (result is None or isinstance(result, str)):
        result = {"state": "unknown"} if result is None else {"state": "present", "value": result}
    elif kind is Forgotten and isinstance(result, int):
        result = {"count": int(result)}
    elif name == "advance" and isinstance(result, str | datetime):
        result = {"now": result}
    try:
        return msgspec.json.decode(msgspec.json.encode({} if result is None else result), type=kind)
    except (msgspec.MsgspecError, TypeError, ValueError, RecursionError) as error:
        wanted = _ANSWER_FORMS.get(name, f"a {kind.__name__}")
        returned = f"{quotation(repr(result), 500)} ({library_message(error)})"
        return Unanswered("malformed", f"`{name}` must return {wanted}, and returned {returned}")
