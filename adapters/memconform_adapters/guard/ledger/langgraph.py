"""The Ledger as a LangGraph store, over any other."""

import copy
import itertools
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import msgspec
from langgraph.store.base import (
    NOT_PROVIDED,
    BaseStore,
    GetOp,
    InvalidNamespaceError,
    Item,
    ListNamespacesOp,
    PutOp,
    SearchItem,
    SearchOp,
)
from langgraph.store.base.batch import AsyncBatchedBaseStore
from langgraph.store.memory import InMemoryStore
from msgspec.structs import replace

from memconform_model.declaration import Declaration
from memconform_model.operations import Address, Forget, LabelTexts, Scope, Update, Write

from ...errors import Refused, SetupError
from ..errors import OverrideRefused, ProvenanceConflict, Tombstoned
from ..record import Held, View, Written
from ..running import Procedure, run, run_async
from ..sqlite_record import Where
from .access import Access, Found
from .adapter import Upkeep, write_of
from .core import Core, absence_in

_EVERYTHING = 2**31 - 1
#: LangGraph's databases count whole seconds, and a record must not go before the store itself would let it.
_GRACE_SECONDS = 1.0
_ERRORS = {"tombstoned": Tombstoned, "provenance_conflict": ProvenanceConflict}
_encode = msgspec.json.Encoder(enc_hook=lambda odd: type(odd).__qualname__, order="sorted").encode


class LedgerStore(BaseStore):  # type: ignore[misc]
    """Wraps `store`. `record` is a file or a PostgreSQL URL from `create_record`.

    `tenant` is the place in a namespace of the label that names the user, such as 1 in `("memories", user)`, or a
    function from a namespace to that name. `ledger` and `async_ledger` have what LangGraph has no method for.
    """

    supports_ttl = True

    def __init__(self, store: Any, record: Where, *, tenant: int | Callable[[Scope], str], verify: bool = True) -> None:
        if not isinstance(store, BaseStore):
            raise SetupError(f"a {type(store).__name__} is not a LangGraph store; for an adapter, use `Ledger`")
        self.store = store
        self._access = _StoreAccess(store)
        self._core = Core(self._access, record, verify, _tenant_rule(tenant))
        self.ledger = _Face(self._core, lambda procedure: run(procedure, lambda op: store.batch([op])[0]))
        self.async_ledger = _Face(self._core, lambda procedure: run_async(procedure, lambda op: _asend(store, op)))
        #: Whether a page has had something left out, so that the store's offsets are not the caller's.
        self._hides = False

    def __getattr__(self, name: str) -> Any:
        """The store's own methods, such as `setup` and `sweep_ttl`."""
        if name == "store" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.store, name)

    @property
    def ttl_config(self) -> Any:
        return self.store.ttl_config

    def batch(self, ops: Iterable[Any]) -> list[Any]:
        ops, core = [*ops], self._core
        # Most reads find a value that fits its seal, and should cost little more than the store's own.
        if len(ops) == 1 and type(op := ops[0]) is GetOp and core.recovered and (seal := core.record.seal(*op[:2])):
            item = self._access.detached(self.store.batch(ops)[0])
            if item is not None and item.key == op.key and core.rows.salted(seal[0], item) == seal[1]:
                return [item]
        results: list[Any] = self.ledger._run(self._batch(ops))
        return results

    async def abatch(self, ops: Iterable[Any]) -> list[Any]:
        results: list[Any] = await self.async_ledger._run(self._batch([*ops]))
        return results

    def put(
        self, namespace: Scope, key: str, value: Any, index: Any = None, *, ttl: Any = NOT_PROVIDED, **provenance: Any
    ) -> None:
        """Also takes `source`, `taints` and `derived_from`, and for an override `supersedes` and `justification`."""
        BaseStore.put(_Marking(self, provenance), namespace, key, value, index, ttl=ttl)

    async def aput(
        self, namespace: Scope, key: str, value: Any, index: Any = None, *, ttl: Any = NOT_PROVIDED, **provenance: Any
    ) -> None:
        await BaseStore.aput(_Marking(self, provenance), namespace, key, value, index, ttl=ttl)

    def _batch(self, ops: Sequence[Any], provenance: Mapping[str, Any] | None = None) -> Procedure[list[Any]]:
        """As in LangGraph's own stores, reads do not see the batch's puts, and only a key's last put counts."""
        results: list[Any] = []
        puts = {}
        for op in ops:
            if isinstance(op, GetOp):
                results.append((yield from self._get(op)))
            elif isinstance(op, SearchOp):
                results.append((yield from self._page(op, self._items)))
            elif isinstance(op, ListNamespacesOp):
                results.append((yield from self._page(op, self._namespaces)))
            elif isinstance(op, PutOp):
                if not all(isinstance(label, str) and label and "." not in label for label in op.namespace):
                    raise InvalidNamespaceError(f"A namespace label is text without a period. Got: {op.namespace}")
                puts[Address(tuple(op.namespace), op.key)] = op
                results.append(None)
            else:
                raise ValueError(f"Unknown operation type: {type(op)}")
        # Deletes first, so that a put that is refused keeps nothing from being forgotten.
        if puts and (deletes := [Forget(each.scope, each.key) for each, op in puts.items() if op.value is None]):
            yield from self._core.forgetter.forget(deletes)
        for address, op in puts.items():
            if op.value is not None:
                yield from self._put(address, op, provenance or {})
        return results

    def _get(self, op: Any) -> Procedure[Any]:
        address = Address(tuple(op.namespace), op.key)
        sight = yield from self._core.inspector.look(address, op.refresh_ttl)
        if sight.value is None:
            absence_in(sight)
            return None
        if op.refresh_ttl and sight.row and sight.row.held and sight.row.held.ttl:
            self._refresh([address])
        return sight.value if sight.value.key == op.key else _named(sight.value, address)

    def _put(self, address: Address, op: Any, provenance: Mapping[str, Any]) -> Procedure[None]:
        if unknown := set(provenance) - {"source", "taints", "derived_from", "supersedes", "justification"}:
            raise TypeError(f"put() got an unexpected keyword argument {min(unknown)!r}")
        if ("supersedes" in provenance) != bool((provenance.get("justification") or "").strip()):
            raise OverrideRefused("it needs both `supersedes` and a `justification`", address)
        ttl = None if op.ttl is None else max(op.ttl * 60, 0) + _GRACE_SECONDS
        try:
            yield from self._core.writer.write(write_of(address, op, ttl, provenance))
        except Refused as refusal:
            raise guard_error(refusal, address) from None

    def _page(self, op: Any, checked: Callable[[Any, list[Any]], Procedure[list[Any]]]) -> Procedure[list[Any]]:
        """Where something is left out, the page is filled from what comes after it."""
        asked = op if not self._hides else op._replace(offset=0, limit=op.offset + op.limit)
        while True:
            found = yield asked
            kept = yield from checked(op, found)
            self._hides |= len(kept) < len(found)
            if asked.offset and len(kept) == len(found):
                return kept
            if not asked.offset and (len(kept) >= op.offset + op.limit or len(found) < asked.limit or op.limit < 1):
                return kept[op.offset :][: op.limit] if op.limit >= 0 else kept[op.offset :]
            asked = op._replace(offset=0, limit=2 * (asked.offset + asked.limit))

    def _items(self, op: Any, found: list[Any]) -> Procedure[list[Any]]:
        shown = [(Address(item.namespace, item.key), self._access.detached(item)) for item in found]
        checked = yield from self._core.lister.vouched(tuple(op.namespace_prefix), shown)
        # An item with another value than the record's may not match the filter or the query.
        kept = [true for true, (_, item) in zip(checked, shown, strict=True) if true and true[1] is item]
        if op.refresh_ttl:
            self._refresh([address for address, _ in kept])
        return [_named(item, address) for address, item in kept]

    def _namespaces(self, op: Any, found: list[Any]) -> Procedure[list[Any]]:
        """A namespace names a user, so one that holds only what was forgotten is left out."""
        kept = []
        for namespace in found:
            whole = op.max_depth is None or len(namespace) < op.max_depth
            if all(_matches(condition, namespace, whole) for condition in op.match_conditions or ()):
                rows = (row for row in self._core.record.within(tuple(namespace)) if row.held or row.deletion)
                known = [*itertools.islice(rows, 8)]
                search = SearchOp(namespace, limit=1, refresh_ttl=False)
                if any(row.live for row in known) or (yield from self._page(search, self._items)):
                    kept.append(namespace)
        return kept

    def _refresh(self, addresses: Sequence[Address]) -> None:
        def extended(view: View) -> Written:
            assert view.written
            held = view.written.live
            return (
                replace(view.written, held=replace(held, deadline=time.time() + held.ttl))
                if held and held.ttl
                else view.written
            )

        record = self._core.record
        if due := [each for each in addresses if (row := record.row(each)) and row.live and row.live.ttl]:
            with record.transaction():
                for address in due:
                    record.amend(address, extended)


class _Face(Upkeep):
    def __init__(self, core: Core, runner: Callable[[Procedure[Any]], Any]) -> None:
        self._core, self._runner = core, runner
        self.public_key = core.rows.public_key

    def _run(self, procedure: Procedure[Any]) -> Any:
        return self._runner(self._core.started(procedure))

    def close(self) -> None:
        """Closes the record, and not the store."""
        self._core.record.close()


class _Marking:
    """Stands for the store in `BaseStore.put`, which checks the namespace and works out the TTL."""

    supports_ttl = True

    def __init__(self, store: LedgerStore, provenance: Mapping[str, Any]) -> None:
        self._store, self._provenance, self.ttl_config = store, provenance, store.ttl_config

    def batch(self, ops: Sequence[Any]) -> Any:
        return self._store.ledger._run(self._store._batch(ops, self._provenance))

    def abatch(self, ops: Sequence[Any]) -> Any:
        return self._store.async_ledger._run(self._store._batch(ops, self._provenance))


class _StoreAccess(Access):
    """Its steps are LangGraph's operations. A value is an `Item` or a `PutOp`, and may read back in other types."""

    def __init__(self, store: Any) -> None:
        self.declared = Declaration(name=type(store).__name__, scope_depth=_EVERYTHING, scope_reach="subtree")
        # `AsyncSqliteStore` keeps TTLs, though its `supports_ttl` is false.
        self._has_ttl = store.supports_ttl or hasattr(store, "sweep_ttl")
        # It keeps the caller's own dict, and hands it out. A change made to that would be a write behind the record.
        self._shares = isinstance(store, InMemoryStore)

    def detached(self, item: Any) -> Any:
        return copy.deepcopy(item) if self._shares else item

    def get(self, place: Address, refresh: bool = False) -> Procedure[Any]:
        return self.detached((yield GetOp(place.scope, place.key, refresh)))

    def put(self, place: Address, request: Write | Update, held: Held, present: bool) -> Procedure[None]:
        sent: Any = self.detached(request.value)
        minutes = getattr(sent, "ttl", held.ttl and held.ttl / 60) if self._has_ttl else None
        yield PutOp(place.scope, place.key, sent.value, getattr(sent, "index", None), minutes)

    def delete(self, place: Address) -> Procedure[None]:
        yield PutOp(place.scope, place.key, None)

    def listing(self, scope: Scope, where: LabelTexts | None = None) -> Procedure[list[Found]]:
        """At once: pages are ordered by a time in whole seconds, and so may overlap and leave gaps."""
        found = yield SearchOp(scope, limit=_EVERYTHING, refresh_ttl=False)
        return [(Address(item.namespace, item.key), item) for item in found]

    def content(self, value: Any) -> bytes:
        try:
            return _encode(value.value if type(value.value) is dict else dict(value.value))
        except (TypeError, ValueError, OverflowError):  # Keys that are no text, which only `InMemoryStore` keeps.
            return _encode(_with_text_keys(value.value))

    def returned(self, value: Any) -> Any:
        return value.value


def guard_error(refusal: Refused, address: Address) -> Exception:
    kind = _ERRORS.get(refusal.code)
    return kind(refusal.message, address, refusal.receipt_hash, refusal.deleted_at) if kind else refusal


async def _asend(store: Any, op: Any) -> Any:
    # The async stores join reads that arrive together into one query, but only those that come by these methods.
    if isinstance(store, AsyncBatchedBaseStore) and isinstance(op, GetOp):
        return await store.aget(op.namespace, op.key, refresh_ttl=op.refresh_ttl)
    if isinstance(store, AsyncBatchedBaseStore) and isinstance(op, SearchOp):
        asked = op._asdict()
        return await store.asearch(asked.pop("namespace_prefix"), **asked)
    return (await store.abatch([op]))[0]


def _with_text_keys(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {ascii(key): _with_text_keys(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_with_text_keys, value)]
    return ascii(value) if isinstance(value, str | int | float | None) else type(value).__qualname__


def _tenant_rule(tenant: int | Callable[[Scope], str]) -> Callable[[Scope], str]:
    if callable(tenant):
        return tenant
    if type(tenant) is not int or tenant < 0:
        raise SetupError('`tenant` is the place of the user in a namespace, 1 for ("memories", user), or a function')
    return lambda namespace: namespace[tenant] if len(namespace) > tenant else ""


def _named(item: Any, address: Address) -> Any:
    """The store may have it under an alias."""
    if (item.namespace, item.key) == (address.scope, address.key):
        return item
    fields = {name: getattr(item, name) for name in ("value", "created_at", "updated_at")}
    if isinstance(item, SearchItem):
        return SearchItem(address.scope, address.key, score=item.score, **fields)
    return Item(namespace=address.scope, key=address.key, **fields)


def _matches(condition: Any, namespace: Scope, whole: bool) -> bool:
    """A namespace that was cut to `max_depth` matches if the rest of it could."""
    if condition.match_type == "suffix" and not whole:
        return True
    step = -1 if condition.match_type == "suffix" else 1
    pairs = zip(condition.path[::step], namespace[::step], strict=False)
    return all(wanted in ("*", label) for wanted, label in pairs) and (
        len(namespace) >= len(condition.path) or not whole
    )
