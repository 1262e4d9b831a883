"""The few things that a Ledger asks of its store, and how it asks them of an adapter."""

import math
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from memconform_model.answers import Page
from memconform_model.declaration import Declaration
from memconform_model.operations import (
    Address,
    Forget,
    ForgetMany,
    LabelTexts,
    List,
    NewRecord,
    Read,
    Request,
    Scope,
    Update,
    Write,
    WriteMany,
)

from ...drivers.patience import Patience
from ...errors import Busy, OutcomeUnknown, Refused, SetupError
from ..registry import Held
from ..running import Pause, Procedure

#: A place in the store, and what it shows there.
Found = tuple[Address, Any]
#: What replaces a value that the store does not delete.
BLANK = "memconform: this value was forgotten"
#: A store that asks for a longer wait is left to the caller to wait for.
_LONGEST_RETRY_AFTER = 1.0
_EMPTY_PAGES = 1000


class Access(ABC):
    declared: Declaration
    #: Whether a value reads back just as it was sent.
    verbatim = False
    #: Whether it reads the same until it is written again.
    stable = True
    #: Whether the store removes a value when its TTL has run, and whether a read that goes around the Ledger renews it.
    keeps_ttls = False
    renews_ttls = False
    #: Whether it has a `forget_scope` of its own.
    forgets_scopes = False
    #: Whether putting a value back leaves the record just as it was.
    can_put_back = False

    @abstractmethod
    def get(self, place: Address, refresh: bool = False) -> Procedure[Any]:
        """What the store shows there, or None."""

    @abstractmethod
    def put(self, place: Address, request: Write | Update, held: Held, present: bool) -> Procedure[None]: ...

    @abstractmethod
    def delete(self, place: Address) -> Procedure[None]: ...

    @abstractmethod
    def listing(self, scope: Scope, where: LabelTexts | None = None) -> Procedure[list[Found]]: ...

    @abstractmethod
    def content(self, value: Any) -> bytes: ...

    @abstractmethod
    def put_blank(self, place: Address) -> Procedure[None]: ...

    @abstractmethod
    def is_blank(self, value: Any) -> bool: ...

    @abstractmethod
    def scopes_of(self, tenant: str, known: Sequence[Scope]) -> Procedure[list[Scope]]:
        """Scopes that between them reach all of the tenant's that can be found. Some may be other tenants'."""

    def value_at(self, place: Address) -> Procedure[Any]:
        """For a decision that rests on an absence. One read can miss, so it takes two. A blank is no value."""
        found = yield from self.get(place)
        found = (yield from self.get(place)) if found is None else found
        return None if found is None or self.is_blank(found) else found

    def index_of(self, value: Any) -> bool | tuple[str, ...] | None:
        return None

    def can_move(self, held: Held) -> bool:
        """The store cannot be asked for a record's labels, so they would not move with it."""
        return not held.labelled

    def returned(self, value: Any) -> Any:
        """As `read` gives it."""
        return value

    def can_list(self, scope: Scope) -> bool:
        return True

    @property
    def replaces(self) -> bool:
        return self.declared.overwrite or "update" in self.declared.operations

    def ignores_scope(self, address: Address, value: Any) -> Procedure[bool]:
        yield from ()
        return False

    def has_tombstone(self, address: Address) -> Procedure[bool]:
        yield from ()
        return False

    def ask(self, request: Request) -> Procedure[Any]:
        raise NotImplementedError


class AdapterAccess(Access):
    """Its steps are requests of the contract."""

    def __init__(self, declared: Declaration) -> None:
        self.declared = declared
        self.verbatim = self.stable = declared.values == "verbatim" and "values" not in declared.folds
        self._has = frozenset(declared.operations).__contains__
        self.keeps_ttls, self.forgets_scopes = bool(declared.ttl and declared.overwrite), self._has("forget_scope")
        self.can_put_back = self.verbatim and not (declared.labels or declared.provenance or declared.ttl)
        for either in (("write", "write_many"), ("read", "list"), ("forget", "forget_many")):
            if not any(map(self._has, either)):
                raise SetupError(f"a Ledger needs `{either[0]}` or `{either[1]}`, and {declared.name} has neither")

    def ask(self, request: Request) -> Procedure[Any]:
        """By the first of its ways. One call of a Ledger makes several, so it waits a little for a busy store."""
        if (ways := self.declared.ways.get(request.name)) and not request.way:
            request = replace(request, way=ways[0])
        patience = Patience(4 * _LONGEST_RETRY_AFTER, pauses=7)
        while True:
            try:
                return (yield request)
            except Busy as busy:
                pause = patience.next_pause(busy.retry_after)
                if pause is None or pause > _LONGEST_RETRY_AFTER:
                    raise
            yield Pause(pause)

    def get(self, place: Address, refresh: bool = False) -> Procedure[str | None]:
        if not self._has("read"):
            return next((value for where, value in (yield from self.listing(place.scope)) if where == place), None)
        try:
            reading = yield from self.ask(Read(place.scope, place.key))
        except Refused as refusal:
            if rejects_the_name(refusal):
                return None
            raise
        return reading.value if reading.state == "present" else None

    def put(self, place: Address, request: Write | Update, held: Held, present: bool) -> Procedure[None]:
        declared, scope, key = self.declared, place.scope, place.key
        if present and self._has("update") and (isinstance(request, Update) or not declared.overwrite):
            yield from self.ask(Update(scope, key, request.value, request.labels))
            return
        if not self._has("write"):
            yield from self.ask(WriteMany(scope, (NewRecord(key, request.value, request.labels),)))
            return
        # What the store can keep it is given too, so that it is still there if the Ledger is taken off.
        write = Write(scope, key, request.value, labels=request.labels)
        if held.deadline and declared.ttl and self.keeps_ttls:
            write = replace(write, ttl=math.ceil(max(held.deadline - time.time() + 1, declared.ttl.min)))
        if isinstance(request, Write):
            source = request.source if declared.takes("write", "source") else None
            write = replace(write, source=source, taints=request.taints if declared.takes("write", "taints") else ())
        try:
            yield from self.ask(write)
        except Refused as refusal:
            reborn = isinstance(request, Write) and request.supersedes
            if not (reborn and refusal.code == "tombstoned" and declared.recreate == "supersede"):
                raise
            assert isinstance(request, Write)
            yield from self.ask(replace(write, supersedes=refusal.receipt_hash, justification=request.justification))

    def delete(self, place: Address) -> Procedure[None]:
        request = Forget(place.scope, place.key) if self._has("forget") else ForgetMany(place.scope, (place.key,))
        try:
            yield from self.ask(request)
        except Refused as refusal:
            if not rejects_the_name(refusal) or (yield from self.get(place)) is not None:
                raise

    def put_blank(self, place: Address) -> Procedure[None]:
        """The store may have made a tombstone of its own, and still show the value from a cache."""
        write = Write(place.scope, place.key, BLANK, supersedes="the store's own", justification=BLANK)
        return self.put(place, write, Held(place.key), present=True)

    def is_blank(self, value: str) -> bool:
        return value == BLANK

    def scopes_of(self, tenant: str, known: Sequence[Scope]) -> Procedure[list[Scope]]:
        yield from ()
        shortest = min(self.declared.scope_min_depth, self.declared.scope_depth)
        scopes = [scope[:shortest] for scope in known] if self.declared.scope_reach == "subtree" else [*known]
        return [(tenant,)[:shortest], *scopes] if shortest <= 1 else scopes

    def can_list(self, scope: Scope) -> bool:
        return self._has("list") and len(scope) >= min(self.declared.scope_min_depth, self.declared.scope_depth)

    def listing(self, scope: Scope, where: LabelTexts | None = None) -> Procedure[list[Found]]:
        """Every page, before anything is deleted: that would shift the later ones."""
        found: dict[Found, None] = {}
        cursor, fruitless = None, 0
        while fruitless < _EMPTY_PAGES:
            page: Page = yield from self.ask(List(scope, cursor, where))
            before = len(found)
            found |= dict.fromkeys((Address(item.scope, item.key), item.value) for item in page.items)
            if page.next is None:
                return [*found]
            cursor, fruitless = page.next, 0 if len(found) > before else fruitless + 1
        raise OutcomeUnknown(f"the store's `list` gave {_EMPTY_PAGES:,} pages in a row with nothing new")

    def content(self, value: str) -> bytes:
        return value.encode(errors="surrogatepass")

    def ignores_scope(self, address: Address, value: Any) -> Procedure[bool]:
        """Whether the value shows just as well under a name that nobody has used."""
        for level in range(len(address.scope)):
            scope = (*address.scope[:level], f"ledger-{secrets.token_hex(8)}", *address.scope[level + 1 :])
            with suppress(Exception):
                if (yield from self.get(Address(scope, address.key))) == value:
                    return True
        return False

    def has_tombstone(self, address: Address) -> Procedure[bool]:
        with suppress(Refused):
            if "tombstoned" in self.declared.absences:
                return bool((yield from self.ask(Read(address.scope, address.key))).state == "tombstoned")
        return False


def rejects_the_name(refusal: Refused) -> bool:
    """A name that the store rejects, or an id that it does not know, holds nothing. These two say nothing of that."""
    return refusal.code not in ("limit", "conflict")
