"""The Ledger as a LangGraph store, over any other."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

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

from memconform_model.operations import Address, Forget, Scope, Write

from ...errors import Refused, SetupError
from .. import tags
from ..errors import OverrideRefused, ProvenanceConflict, Tombstoned
from ..running import AsyncRunner, Procedure, run
from ..sqlite_registry import Where
from .adapter import Upkeep, write_of
from .core import Core
from .langgraph_access import FIRST_PAGE, StoreAccess, send, send_async

#: LangGraph's databases count whole seconds, and a record must not go before the store itself would let it.
_GRACE_SECONDS = 1.0
_ERRORS = {"tombstoned": Tombstoned, "provenance_conflict": ProvenanceConflict}
_AFTER_A_TOMBSTONE = (
    "Go on without it, and do not retry. "
    "If someone decides that it should return, `put` it with this receipt as `supersedes`, and a `justification`."
)


class LedgerStore(BaseStore):  # type: ignore[misc]
    """Wraps `store`. `record` is a file or a PostgreSQL connection string from `create_record`.

    `tenant` is the place in a namespace of the label that names the user, such as 1 in `("memories", user)`, or a
    function from a namespace to that name. `ledger` and `async_ledger` have what LangGraph has no method for.
    """

    supports_ttl = True

    def __init__(self, store: Any, record: Where, *, tenant: int | Callable[[Scope], str], verify: bool = True) -> None:
        if not isinstance(store, BaseStore):
            raise SetupError(f"a {type(store).__name__} is not a LangGraph store; for an adapter, use `Ledger`")
        self.store = store
        self._access = StoreAccess(store)
        self._core = Core(self._access, record, verify, _tenant_rule(tenant))
        runner = AsyncRunner()
        self.ledger = _Face(self._core, lambda procedure: run(procedure, lambda step: send(store, step)))
        self.async_ledger = _Face(self._core, lambda work: runner.run(work, lambda step: send_async(store, step)))
        #: Whether a page has had something left out, so that the store's offsets are not the caller's.
        self._has_left_out = False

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
        if len(ops) == 1 and type(op := ops[0]) is GetOp and core.recovered and (seal := core.registry.seal(*op[:2])):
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
        puts = {}
        for op in ops:
            if isinstance(op, PutOp):
                if not all(isinstance(label, str) and label and "." not in label for label in op.namespace):
                    raise InvalidNamespaceError(f"A namespace label is text without a period. Got: {op.namespace}")
                puts[Address(tuple(op.namespace), op.key)] = op
            elif not isinstance(op, GetOp | SearchOp | ListNamespacesOp):
                raise ValueError(f"Unknown operation type: {type(op)}")
        writes = [_write_of(address, op, provenance or {}) for address, op in puts.items() if op.value is not None]
        # A read renews TTLs, so even that waits until no put is known to be refused.
        for write in writes if len(ops) > 1 else ():
            yield from _refusing_as_a_guard(self._core.writer.check([write]), write.address)
        results: list[Any] = []
        for op in ops:
            results.append(None if isinstance(op, PutOp) else (yield from self._read(op)))
        if writes:
            only = writes[0].address if len(writes) == 1 else None
            yield from _refusing_as_a_guard(self._core.writer.write(*writes), only)
        if deletes := [Forget(each.scope, each.key) for each, op in puts.items() if op.value is None]:
            yield from self._core.forgetter.forget(deletes)
        return results

    def _read(self, op: Any) -> Procedure[Any]:
        if isinstance(op, GetOp):
            return self._get(op)
        return self._search(op) if isinstance(op, SearchOp) else self._page(op, self._namespaces)

    def _get(self, op: Any) -> Procedure[Any]:
        address = Address(tuple(op.namespace), op.key)
        sight = yield from self._core.inspector.look(address, op.refresh_ttl)
        if sight.value is None:
            self._core.absence_in(sight)
            return None
        if op.refresh_ttl and sight.row and sight.row.held and sight.row.held.ttl:
            self._renew([address])
        return sight.value if sight.value.key == op.key else _named(sight.value, address)

    def _search(self, op: Any) -> Procedure[list[Any]]:
        """The store would renew the TTL of all that it finds, so that is asked for afterwards, of what is returned."""
        items = yield from self._page(op._replace(refresh_ttl=False), self._items)
        rows = [self._core.registry.row(Address(item.namespace, item.key)) for item in items if op.refresh_ttl]
        # The registry does not know whether an adopted item has a TTL.
        due = {row.address: row.live for row in rows if row and row.live and (row.live.ttl or row.live.adopted)}
        if due and self._access.keeps_ttls:
            yield [GetOp(address.scope, held.key, True) for address, held in due.items()]
        self._renew([address for address, held in due.items() if held.ttl])
        return items

    def _page(self, op: Any, checked: Callable[[Any, list[Any]], Procedure[list[Any]]]) -> Procedure[list[Any]]:
        """Where something is left out, the page is filled from what comes after it."""
        kept: list[Any] = []
        if op.limit < 1:  # To some stores, a negative limit means all.
            return (yield from checked(op, (yield op._replace(offset=0))))[op.offset :]
        position = 0
        if not (op.offset and self._offsets_differ()):
            found = yield op
            if len(page := (yield from checked(op, found))) == len(found):
                return page
            self._has_left_out = True
            kept, position = ([], 0) if op.offset else (page, len(found))
        while len(kept) < op.offset + op.limit:
            if not (found := (yield op._replace(offset=position, limit=max(op.limit, FIRST_PAGE)))):
                break
            # Items of the same age may come in another order for another page.
            kept = [*{_identity(each): each for each in (*kept, *(yield from checked(op, found)))}.values()]
            position += len(found)
        return kept[op.offset :][: op.limit]

    def _offsets_differ(self) -> bool:
        """The earlier pages may have been asked of another process."""
        return self._has_left_out or any(self._core.registry.tagged(tags.HIDDEN))

    def _items(self, op: Any, found: list[Any]) -> Procedure[list[Any]]:
        shown = [(Address(item.namespace, item.key), self._access.detached(item)) for item in found]
        checked = yield from self._core.lister.vouched(tuple(op.namespace_prefix), shown)
        # An item with another value than the registry's may not match the filter or the query.
        kept = [true for true, (_, item) in zip(checked, shown, strict=True) if true and true[1] is item]
        return [_named(item, address) for address, item in kept]

    def _namespaces(self, op: Any, found: list[Any]) -> Procedure[list[Any]]:
        """A namespace names a user, so one that holds only what was forgotten is left out."""
        kept = []
        for namespace in found:
            whole = op.max_depth is None or len(namespace) < op.max_depth
            if all(_matches(condition, namespace, whole) for condition in op.match_conditions or ()):
                rows = (row for row in self._core.registry.within(tuple(namespace)) if row.held or row.deletion)
                known = [*itertools.islice(rows, 8)]
                search = SearchOp(namespace, limit=1, refresh_ttl=False)
                if any(row.live for row in known) or (yield from self._page(search, self._items)):
                    kept.append(namespace)
        return kept

    def _renew(self, addresses: Sequence[Address]) -> None:
        if addresses:
            with self._core.registry.transaction():
                for row in map(self._core.registry.row, addresses):
                    if row and row.live and row.live.ttl:
                        self._core.rows.renew(row)


class _Face(Upkeep):
    def __init__(self, core: Core, runner: Callable[[Procedure[Any]], Any]) -> None:
        self._core, self._runner = core, runner
        self.public_key = core.rows.public_key

    def _run(self, procedure: Procedure[Any]) -> Any:
        return self._runner(self._core.started(procedure))

    def close(self) -> Any:
        """Closes the record, and not the store."""
        return self._runner(self._close())

    def _close(self) -> Procedure[None]:
        yield from ()
        self._core.registry.close()


class _Marking:
    """Stands for the store in `BaseStore.put`, which checks the namespace and works out the TTL."""

    supports_ttl = True

    def __init__(self, store: LedgerStore, provenance: Mapping[str, Any]) -> None:
        self._store, self._provenance, self.ttl_config = store, provenance, store.ttl_config

    def batch(self, ops: Sequence[Any]) -> Any:
        return self._store.ledger._run(self._store._batch(ops, self._provenance))

    def abatch(self, ops: Sequence[Any]) -> Any:
        return self._store.async_ledger._run(self._store._batch(ops, self._provenance))


def guard_error(refusal: Refused, address: Address | None) -> Exception:
    if not (kind := _ERRORS.get(refusal.code)):
        return refusal
    error = kind(refusal.message, address, refusal.receipt_hash, refusal.deleted_at)
    if kind is Tombstoned:
        error.next_step = _AFTER_A_TOMBSTONE
    return error


def _refusing_as_a_guard(procedure: Procedure[None], address: Address | None) -> Procedure[None]:
    try:
        yield from procedure
    except Refused as refusal:
        raise guard_error(refusal, address) from None


def _write_of(address: Address, op: Any, provenance: Mapping[str, Any]) -> Write:
    if unknown := set(provenance) - {"source", "taints", "derived_from", "supersedes", "justification"}:
        raise TypeError(f"put() got an unexpected keyword argument {min(unknown)!r}")
    if ("supersedes" in provenance) != bool((provenance.get("justification") or "").strip()):
        raise OverrideRefused("it needs both `supersedes` and a `justification`", address)
    return write_of(address, op, None if op.ttl is None else max(op.ttl * 60, 0) + _GRACE_SECONDS, provenance)


def _identity(found: Any) -> Any:
    return (found.namespace, found.key) if isinstance(found, Item) else found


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
