"""The Ledger as an adapter, sync or async, over any adapter."""

import asyncio
import inspect
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Self

import msgspec
from msgspec.structs import replace

from memconform_model.answers import Forgotten, Item, Page, Reading
from memconform_model.declaration import (
    ABSENCES,
    PREDICATES,
    Declaration,
    Labels,
    Provenance,
    Receipts,
    Ttl,
    parse_declaration,
)
from memconform_model.operations import (
    Address,
    Forget,
    ForgetScope,
    LabelTexts,
    Maintain,
    NewRecord,
    Request,
    Restart,
    Scope,
    Search,
    Update,
    Write,
)

from ...credentials import secrets_inside
from ...drivers.python import _declaration_of
from ...errors import Busy, Refused, SetupError
from ...store import Store
from ..forking import PerProcess
from ..guards import forget_where_of
from ..running import AsyncRunner, Procedure, T, Waiter, address_of, answer_to, awaited, run, typed
from ..sqlite_registry import Where
from .access import AdapterAccess, Found
from .core import Core

Names = Sequence[str]
Texts = Mapping[str, str] | None
#: A thousand years. A later deadline could not be written as a date.
MAX_TTL = 1000 * 366 * 86_400
_OWN_OPERATIONS = ("write", "read", "forget", "forget_scope", "forget_where", "tombstone", "log", "restart", "maintain")
_FORWARDED = ("stand_in", "model_reply")


class Upkeep:
    """What a Ledger offers whatever its store is. Under an async face, each method is awaited."""

    _core: Core

    def _run(self, procedure: Procedure[Any]) -> Any:
        raise NotImplementedError

    def read(self, scope: Names, key: str) -> Any:
        """A `Reading`: the value, or which absence it is."""
        return self._run(self._core.read(self._address(scope, key)))

    def tombstone(self, scope: Names, key: str) -> Any:
        """The `Tombstone`, with its receipt, or None."""
        return self._run(self._core.tombstone(self._address(scope, key)))

    def log(self, tenant: str, cursor: Any = None) -> Any:
        return self._run(self._core.log(_valid(typed(tenant, str, "the tenant")), cursor))

    def forget(self, scope: Names, key: str) -> Any:
        """Each kind of forget returns `Forgotten`, with a count and a receipt for each address."""
        address = self._address(scope, key)
        return self._run(self._core.forgetter.forget([Forget(address.scope, address.key)]))

    def forget_scope(self, scope: Names) -> Any:
        return self._run(self._core.forgetter.forget([ForgetScope(self._address(scope, "").scope)]))

    def forget_where(
        self, tenant: str, *, source: str | None = None, taint: str | None = None, lineage: Address | None = None
    ) -> Any:
        return self._run(self._core.forgetter.forget([_valid(forget_where_of(tenant, source, taint, lineage))]))

    def erase(self, tenant: str) -> Any:
        """Forget all of a tenant, and take its names, keys, sources and log out of the record.

        `receipts` has those of all its tombstones, of which the record keeps no copy. `count` is of the new ones.
        """
        if not _valid(typed(tenant, str, "the tenant")) and self._core.access.declared.scope_depth:
            raise SetupError("`erase` needs the name of a tenant")
        return self._run(self._core.eraser.erase(tenant))

    def adopt(
        self,
        *scopes: Names,
        addresses: Iterable[Address] = (),
        source: str | None = None,
        changed: bool = False,
        progress: bool = True,
    ) -> Any:
        """Enter in the record what the store holds in these scopes, or at these addresses. Returns how many were new.

        They are given `source`, if there is one. With `changed`, values that were changed without the Ledger count too.
        """
        places = [self._address(each.scope, each.key) for each in typed([*addresses], list[Address], "`addresses`")]
        if not scopes and not places:
            raise SetupError("`adopt` needs the scopes to list, or `addresses`")
        listed = [_valid(address_of(scope, "")).scope for scope in scopes]
        return self._run(self._core.adopt(listed, places, source, changed, progress))

    def sweep(self, *, dry_run: bool = False) -> Any:
        """Delete the forgotten and expired values that the store still shows. Returns how many addresses had one.

        With `dry_run` it deletes nothing, and returns a list of those addresses.
        """
        return self._run(self._core.sweeper.would_sweep() if dry_run else self._core.sweeper.sweep())

    def take_off(self) -> Any:
        """Ready the store for use alone. Returns, for each address that it has no room for, the key of its value.

        Raises `StoreDisagrees` if the store would then serve what is hidden now.
        """
        return self._run(self._core.take_off())

    def _address(self, scope: Names, key: str) -> Address:
        address, declared = _valid(address_of(scope, key)), self._core.access.declared
        if not min(declared.scope_min_depth, declared.scope_depth) <= len(address.scope) <= declared.scope_depth:
            raise Refused("invalid", f"{declared.name} has no scopes of {len(address.scope)} names")
        return address


class _Ledger(Upkeep):
    def __init__(self, adapter: Any, record: Where, *, verify: bool = True) -> None:
        """Wrap an adapter or a `Store`, which is closed with the Ledger.

        `record` is a file or a PostgreSQL connection string from `create_record`. `verify=False` skips the check of
        the whole record at the start; each row is still checked when it is used.
        """
        self.adapter, self._registry = adapter, record
        self._inner = inner = adapter.declaration if isinstance(adapter, Store) else _declaration_of(adapter)
        self._access = AdapterAccess(inner)
        self._core = Core(self._access, record, verify)
        self.declaration = _declared(self._access, self._core.rows.public_key)
        self._one_at_a_time: PerProcess[Any] = PerProcess(nullcontext if inner.concurrent else self._new_mutex)

    @staticmethod
    def _new_mutex() -> Any:
        raise NotImplementedError

    def __getattr__(self, name: str) -> Any:
        if name not in _FORWARDED:
            raise AttributeError(f"a {type(self).__name__} has no {name!r}")
        return getattr(self.adapter, name)

    @property
    def secrets(self) -> tuple[str, ...]:
        return (*getattr(self.adapter, "secrets", ()), *secrets_inside(str(self._registry)))

    def write(
        self,
        scope: Names,
        key: str,
        value: str,
        *,
        ttl: float | None = None,
        source: str | None = None,
        taints: Sequence[str] = (),
        derived_from: Sequence[Address] = (),
        supersedes: str | None = None,
        justification: str | None = None,
        labels: Texts = None,
    ) -> Any:
        """Raises `Refused` with the code `tombstoned` or `provenance_conflict` if that would undo a forget."""
        fields = {"source": source, "taints": taints, "derived_from": derived_from, "labels": self._labels(labels)}
        fields |= {"supersedes": supersedes, "justification": justification}
        write = write_of(self._address(scope, key), typed(value, str, "the value"), ttl, fields)
        return self._run(self._core.writer.write(write))

    def update(self, scope: Names, key: str, value: str, *, labels: Texts = None) -> Any:
        self._needs("update")
        address, text = self._address(scope, key), typed(value, str, "the value")
        return self._run(self._core.writer.write(Update(address.scope, address.key, text, self._labels(labels))))

    def write_many(self, scope: Names, records: Sequence[NewRecord]) -> Any:
        writes = [
            write_of(self._address(scope, each.key), each.value, None, {"labels": self._labels(each.labels)})
            for each in typed(records, list[NewRecord], "`records`")
        ]
        return self._run(self._core.writer.write(*writes))

    def forget_many(self, scope: Names, keys: Sequence[str]) -> Any:
        addresses = (self._address(scope, key) for key in dict.fromkeys(typed(keys, list[str], "`keys`")))
        return self._run(self._forget_each([Forget(each.scope, each.key) for each in addresses]))

    def list(self, scope: Names, cursor: Any = None, where: Texts = None) -> Any:
        """One `Page` with everything in reach."""
        self._needs("list")
        return self._run(self._list(self._address(scope, "").scope, self._labels(where, "list")))

    def search(self, scope: Names, query: str, cursor: Any = None, where: Texts = None) -> Any:
        self._needs("search")
        request = Search(self._address(scope, "").scope, query, cursor, self._labels(where, "search"))
        return self._run(self._search(request))

    def restart(self, tenant: str) -> Any:
        return self._run(self._restart(tenant))

    def maintain(self, tenant: str) -> Any:
        return self._run(self._maintain(tenant))

    def second_handle(self) -> Any:
        return self._run(self._second_handle())

    def files(self) -> Any:
        return self._run(self._files())

    def databases(self) -> Any:
        return self._run(self._databases())

    def close(self) -> Any:
        return self._run(self._close())

    def _forget_each(self, forgets: Sequence[Forget]) -> Procedure[Forgotten]:
        return (yield from self._core.forgetter.forget(forgets)) if forgets else Forgotten(0, ())

    def _list(self, scope: Scope, where: LabelTexts | None) -> Procedure[Page]:
        return _page((yield from self._core.lister.present(scope, where)))

    def _search(self, request: Search) -> Procedure[Page]:
        page: Page = yield from self._access.ask(request)
        shown = [(Address(item.scope, item.key), item.value) for item in page.items]
        return replace(_page((yield from self._core.lister.vouched(request.scope, shown))), next=page.next)

    def _hook(self, request: Restart | Maintain) -> Procedure[None]:
        if request.name in self._inner.operations:
            for way in self._inner.ways.get(request.name, (None,)):
                yield from self._access.ask(replace(request, way=way))

    def _restart(self, tenant: str) -> Procedure[None]:
        self._core.registry.close()
        yield from self._hook(Restart(tenant))

    def _maintain(self, tenant: str) -> Procedure[None]:
        yield from self._hook(Maintain(tenant))
        yield from self._core.sweeper.sweep(tenant)

    def _second_handle(self) -> Procedure[Self | None]:
        other = yield "second_handle"
        return None if other is None else type(self)(other, self._registry, verify=False)

    def _files(self) -> Procedure[Sequence[Path]]:
        theirs = [*((yield "files") or ())]
        return [*theirs, *self._core.registry.files()] if theirs or (yield "databases") else []

    def _databases(self) -> Procedure[Sequence[str]]:
        return [*((yield "databases") or ())]

    def _close(self) -> Procedure[None]:
        self._core.registry.close()
        yield "close"

    def _call(self, step: Request | str) -> Any:
        """A step is a request, or the name of a method that an adapter may have."""
        if isinstance(step, str):
            return getattr(self.adapter, step, lambda: None)()
        if isinstance(self.adapter, Store):
            return self.adapter.call(step.name, **step.request())
        positional, keywords = step.arguments()
        return getattr(self.adapter, step.name)(*positional, **keywords)

    def _needs(self, operation: str) -> None:
        if operation not in self.declaration.operations:
            raise SetupError(
                f"a Ledger over {self._inner.name} has no `{operation}`, since that store cannot serve one"
            )

    def _labels(self, given: Texts, filtering: str = "") -> LabelTexts | None:
        declared = self.declaration.labels
        if not given:
            return None
        if not declared or filtering and filtering not in declared.filters:
            raise SetupError(f"{self._inner.name} takes no {'`where` there' if filtering else '`labels`'}")
        if reserved := set(given) & set(declared.reserved):
            raise Refused("invalid", f"the label {min(reserved)!r} is one of the store's own fields")
        return dict(typed(given, LabelTexts, "the labels"))


class Ledger(_Ledger):
    """For sync code. An async adapter is run on a loop of the Ledger's own."""

    def __init__(self, adapter: Any, record: Where, *, verify: bool = True) -> None:
        super().__init__(adapter, record, verify=verify)
        self._wait = Waiter()
        self._way = {"way": ways[0]} if (ways := self._inner.ways.get("read")) else {}
        is_async = inspect.iscoroutinefunction(getattr(adapter, "read", None))
        self._reads_plainly = "read" in self._inner.operations and not (is_async or isinstance(adapter, Store))
        self._run(_nothing())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def read(self, scope: Names, key: str) -> Reading:
        """The value, or which absence it is."""
        # Most reads find a value that fits its seal, and should cost little more than the store's own.
        if self._reads_plainly and type(scope) in (tuple, list) and (seal := self._core.registry.seal(scope, key)):
            with self._one_at_a_time():
                try:
                    value = self.adapter.read(tuple(scope), key, **self._way)
                except (Busy, Refused):
                    value = None
                if type(value) is not str:
                    value = answer_to("read", self._wait(value))
                    value = value.value if value.state == "present" else None
            if value is not None and self._core.rows.salted(seal[0], value) == seal[1]:
                return Reading("present", value)
        reading: Reading = super().read(scope, key)
        return reading

    @staticmethod
    def _new_mutex() -> Any:
        return threading.RLock()

    def _run(self, procedure: Procedure[Any]) -> Any:
        return run(self._core.started(procedure), self._send)

    def _send(self, step: Request | str) -> Any:
        with self._one_at_a_time():
            return _answer(step, self._wait(self._call(step)))


class AsyncLedger(_Ledger):
    """`Ledger` with methods to await. A sync adapter is called on the running loop, and the record on a thread."""

    def __init__(self, adapter: Any, record: Where, *, verify: bool = True) -> None:
        super().__init__(adapter, record, verify=verify)
        self._runner = AsyncRunner()

    @staticmethod
    def _new_mutex() -> Any:
        return asyncio.Lock()

    def _run(self, procedure: Procedure[Any]) -> Any:
        return self._runner.run(self._core.started(procedure), self._send)

    async def _send(self, step: Request | str) -> Any:
        async with self._one_at_a_time():
            return _answer(step, await awaited(self._call(step)))


def write_of(address: Address, value: Any, ttl: float | None, fields: Mapping[str, Any]) -> Write:
    if ttl is not None and not 0 < typed(ttl, float, "`ttl`") <= MAX_TTL:
        raise Refused("invalid", "a TTL is more than 0, and at most a thousand years")
    write = _valid(typed({"scope": address.scope, "key": address.key, "value": "", **fields}, Write, "the provenance"))
    parents = tuple(address_of(parent.scope, parent.key) for parent in write.derived_from)
    request: Write = replace(write, value=value, ttl=ttl, derived_from=parents)
    return request


def _declared(access: AdapterAccess, public_key: str) -> Declaration:
    """Nothing is passed on that the record cannot check: no view or history, and no promise of what a search finds."""
    inner = access.declared
    passed = [name for name in ("list", "search", "write_many", "forget_many") if name in inner.operations]
    # A write in place of an update would drop the labels.
    updates = "update" in inner.operations or inner.overwrite and not inner.labels
    filters = tuple(name for name in (inner.labels.filters if inner.labels else ()) if name in ("list", "search"))
    declaration = Declaration(
        name=f"ledger+{inner.name}",
        operations=(*_OWN_OPERATIONS, *["update"] * updates, *passed),
        absences=ABSENCES,
        overwrite=access.replaces,
        recreate="supersede",
        ttl=Ttl(min=1),
        provenance=Provenance(PREDICATES, "ever", cascade=True, forgotten="refuse"),
        receipts=Receipts("signature", public_key, "opaque"),
        labels=inner.labels and Labels(inner.labels.reserved, filters),
        retains=tuple(_still_retained(inner)),
    )
    same = ("contract", "version", "scope_depth", "scope_min_depth", "scope_reach", "values", "folds", "concurrent")
    kept = {name: getattr(inner, name) for name in (*same, "settle", "disposable", "model", "reserved_names")}
    return parse_declaration(replace(declaration, **kept))


def _still_retained(inner: Declaration) -> Iterator[str]:
    """The Ledger hides the store's history, log and views, but their text stays in any table of that name."""
    for name in inner.retains:
        hidden = name != "queries" and name not in inner.retained_places
        yield f"*: {name}.*" if hidden else name


def _answer(step: Request | str, result: Any) -> Any:
    return result if isinstance(step, str) else answer_to(step.name, result)


def _page(found: Iterable[Found | None]) -> Page:
    return Page(tuple(Item(address.scope, address.key, value) for address, value in dict.fromkeys(filter(None, found))))


def _valid(names: T) -> T:
    try:
        msgspec.json.encode(names)
    except UnicodeEncodeError:
        raise Refused("invalid", "a name holds a lone surrogate, which is not valid Unicode") from None
    return names


def _nothing() -> Procedure[None]:
    yield from ()
