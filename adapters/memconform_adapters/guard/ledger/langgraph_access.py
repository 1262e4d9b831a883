"""How a Ledger asks a LangGraph store for the few things that it needs."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from langgraph.store.base import GetOp, ListNamespacesOp, PutOp, SearchOp
from langgraph.store.base.batch import AsyncBatchedBaseStore
from langgraph.store.memory import InMemoryStore

from memconform_model.declaration import Declaration
from memconform_model.operations import Address, LabelTexts, Scope, Update, Write

from ...errors import OutcomeUnknown
from ..registry import Held
from ..running import Procedure
from .access import BLANK, Access, Found

FIRST_PAGE = 100
_ANY_DEPTH = 2**31 - 1
_BLANK = {"text": BLANK}
_encode = msgspec.json.Encoder(enc_hook=lambda odd: type(odd).__qualname__, order="sorted").encode


class StoreAccess(Access):
    """Its steps are LangGraph's operations. A value is an `Item` or a `PutOp`, and may read back in other types."""

    def __init__(self, store: Any) -> None:
        self.declared = Declaration(name=type(store).__name__, scope_depth=_ANY_DEPTH, scope_reach="subtree")
        # `AsyncSqliteStore` keeps TTLs, though its `supports_ttl` is false.
        self.keeps_ttls = store.supports_ttl or hasattr(store, "sweep_ttl")
        self.renews_ttls = bool(self.keeps_ttls and store.ttl_config and store.ttl_config.get("refresh_on_read", True))
        self._embeds = bool(getattr(store, "index_config", True))
        # It keeps the caller's own dict, and hands it out. A change made to that would be a write behind the registry.
        self._shares = isinstance(store, InMemoryStore)

    def detached(self, item: Any) -> Any:
        return copy.deepcopy(item) if self._shares else item

    def get(self, place: Address, refresh: bool = False) -> Procedure[Any]:
        return self.detached((yield GetOp(place.scope, place.key, refresh)))

    def put(self, place: Address, request: Write | Update, held: Held, present: bool) -> Procedure[None]:
        sent: Any = self.detached(request.value)
        minutes = getattr(sent, "ttl", held.ttl and held.ttl / 60) if self.keeps_ttls else None
        index = [*held.index] if isinstance(held.index, tuple) else False if held.index is False else None
        yield PutOp(place.scope, place.key, sent.value, index, minutes)

    def put_blank(self, place: Address) -> Procedure[None]:
        yield PutOp(place.scope, place.key, dict(_BLANK), False)

    def is_blank(self, value: Any) -> bool:
        return bool(value.value == _BLANK)

    def delete(self, place: Address) -> Procedure[None]:
        yield PutOp(place.scope, place.key, None)

    def index_of(self, value: Any) -> bool | tuple[str, ...]:
        return value.index is None or value.index is not False and tuple(value.index)

    def can_move(self, held: Held) -> bool:
        """If the registry does not say how it was put, moving it could embed what was not to be."""
        return held.index is not None or not self._embeds

    def listing(self, scope: Scope, where: LabelTexts | None = None) -> Procedure[list[Found]]:
        search = SearchOp(scope, refresh_ttl=False)
        items = yield from _every_page(search)
        found = {Address(item.namespace, item.key): item for item in items}
        if len(found) < len(items):
            # Pages are ordered by a time that many items share. If they overlap they also leave gaps.
            whole = yield search._replace(limit=len(items))
            found |= {Address(item.namespace, item.key): item for item in whole}
            if len(found) < len(items) and len(whole) < len(items) and (yield from _has_more(search, len(whole))):
                raise OutcomeUnknown("the store's pages overlap, and it does not give the whole namespace at once")
        return [*found.items()]

    def scopes_of(self, tenant: str, known: Sequence[Scope]) -> Procedure[list[Scope]]:
        return [*known, *map(tuple, (yield from _every_page(ListNamespacesOp())))]

    def content(self, value: Any) -> bytes:
        try:
            return _encode(value.value if type(value.value) is dict else dict(value.value))
        except (TypeError, ValueError, OverflowError):  # Keys that are no text, which only `InMemoryStore` keeps.
            return _encode(_with_text_keys(value.value))

    def returned(self, value: Any) -> Any:
        return value.value


def send(store: Any, step: Any) -> Any:
    """A step is one operation, or a list of them."""
    return store.batch(step) if isinstance(step, list) else store.batch([step])[0]


async def send_async(store: Any, step: Any) -> Any:
    # The async stores join reads that arrive together into one query, but only those that come by these methods.
    if isinstance(store, AsyncBatchedBaseStore) and isinstance(step, GetOp):
        return await store.aget(step.namespace, step.key, refresh_ttl=step.refresh_ttl)
    if isinstance(store, AsyncBatchedBaseStore) and isinstance(step, SearchOp):
        asked = step._asdict()
        return await store.asearch(asked.pop("namespace_prefix"), **asked)
    return await store.abatch(step) if isinstance(step, list) else (await store.abatch([step]))[0]


def _every_page(op: Any) -> Procedure[list[Any]]:
    """Pages double, since a database sorts afresh for each. A store may cut a large one short, or refuse it."""
    found: list[Any] = []
    limit, grows = FIRST_PAGE, True
    while True:
        try:
            page = yield op._replace(offset=len(found), limit=limit)
        except Exception:
            if limit == FIRST_PAGE:
                raise
            limit, grows = limit // 2, False
            continue
        if not page:
            return found
        found += page
        limit *= 2 if grows and len(page) == limit else 1


def _has_more(op: Any, offset: int) -> Procedure[bool]:
    return bool((yield op._replace(offset=offset, limit=1)))


def _with_text_keys(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {ascii(key): _with_text_keys(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_with_text_keys, value)]
    return ascii(value) if isinstance(value, str | int | float | None) else type(value).__qualname__
