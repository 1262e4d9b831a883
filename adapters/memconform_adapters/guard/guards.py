"""The guard's two faces, sync and async, over any adapter."""

import asyncio
import math
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec

from memconform_model.answers import Forgotten
from memconform_model.operations import Address, Forget, ForgetScope, ForgetWhere, Scope

from ..drivers.python import _declaration_of
from ..errors import SetupError
from .decision import Lineage
from .looking import Fetch
from .procedures import Procedures
from .registry import Names, Registry
from .running import AsyncRunner, Procedure, T, Waiter, address_of, answer_to, awaited, run, typed
from .sqlite_registry import open_registry

DEFAULT_LATE_SECONDS = 2.0

Scopes = Iterable[Sequence[str]]
Fetcher = Callable[[Scope, str], Any]


class _Guard:
    def __init__(
        self,
        store: Any,
        record: str | os.PathLike[str] | None = None,
        scopes: Scopes | Callable[[Scope], Scopes] | None = None,
        *,
        late: float = DEFAULT_LATE_SECONDS,
    ) -> None:
        """Guard an adapter or a `Store`.

        `record` is a file from `create_record`, needed unless the store has a deletion index. `scopes` are those in
        which the caller may look for a key, or a function from a scope to them. Under `check-caller` both are taken
        from the store. `late` is for how many seconds the store may still carry out a write that got no answer.
        """
        if not 0 <= typed(late, float, "`late`") < math.inf:
            raise SetupError("`late` is a number of seconds, 0 or more")
        self._store = store
        self._wait, self._runner = Waiter(), AsyncRunner()
        declaration = _declaration_of(store)
        names = Names(declaration)
        known: Registry | None = None
        if record is not None:
            known = open_registry(names, record)
        elif isinstance(getattr(store, "forgets", None), tuple):
            known = Registry(names, lambda: store.forgets)
            scopes = store.scopes if scopes is None else scopes
        elif "tombstone" not in declaration.operations:
            raise SetupError(
                f"{declaration.name} has no deletion index, so the guard needs a record of its own: "
                "call `create_record(path)` once, and pass `record=path`"
            )
        entitled = scopes if callable(scopes) else _always(list(scopes or ()))
        self._procedures = Procedures(
            declaration, names, known, lambda scope: typed(list(entitled(scope)), list[Scope], "`scopes`"), late
        )

    def _send(self, request: Any, fetch: Fetcher | None) -> Any:
        if isinstance(request, Fetch):
            assert fetch is not None
            return fetch(request.address.scope, request.address.key)
        positional, keywords = request.arguments()
        return getattr(self._store, request.name)(*positional, **keywords)


class Guard(_Guard):
    """For sync code. An async adapter or fetch is run on a loop of the guard's own."""

    def safe_read_with_refetch(self, scope: Sequence[str], key: str, fetch: Fetcher, *, ttl: int | None = None) -> str:
        """The value from this scope, or from another of the caller's, or else fetched and written if that is safe."""
        return self._run(self._procedures.read_with_refetch(address_of(scope, key), ttl), fetch)

    def guarded_write(
        self,
        scope: Sequence[str],
        key: str,
        value: str,
        *,
        source: str | None = None,
        taints: Sequence[str] = (),
        derived_from: Sequence[Address] = (),
        ttl: int | None = None,
    ) -> None:
        """Write, unless that would undo a forget or make a second copy."""
        self._run(self._procedures.write(address_of(scope, key), value, ttl, _lineage(source, taints, derived_from)))

    def override(
        self,
        scope: Sequence[str],
        key: str,
        value: str,
        *,
        source: str,
        supersedes: str,
        justification: str,
        taints: Sequence[str] = (),
        derived_from: Sequence[Address] = (),
        ttl: int | None = None,
    ) -> None:
        """Re-create a forgotten address on someone's say-so, and log that."""
        lineage = _lineage(source, taints, derived_from, supersedes, justification)
        self._run(self._procedures.override(address_of(scope, key), value, ttl, lineage))

    def forget(self, scope: Sequence[str], key: str) -> Forgotten:
        return self._run(self._procedures.forget(_forget(scope, key)))

    def forget_scope(self, scope: Sequence[str]) -> Forgotten:
        return self._run(self._procedures.forget(_forget_scope(scope)))

    def forget_where(
        self, tenant: str, *, source: str | None = None, taint: str | None = None, lineage: Address | None = None
    ) -> Forgotten:
        """If the store lacks this predicate, forget the addresses that the guard wrote with the mark."""
        return self._run(self._procedures.forget(forget_where_of(tenant, source, taint, lineage)))

    def sweep(self) -> int:
        """Remove the values of forgotten writes that landed after their forget. Returns how many there were."""
        return self._run(self._procedures.sweep())

    def _run(self, procedure: Procedure[T], fetch: Fetcher | None = None) -> T:
        return run(procedure, lambda request: _answer(request, self._wait(self._send(request, fetch))))


class AsyncGuard(_Guard):
    """`Guard` for async code. A sync adapter or fetch is called on the running loop, and the record on a thread."""

    async def safe_read_with_refetch(
        self, scope: Sequence[str], key: str, fetch: Fetcher, *, ttl: int | None = None
    ) -> str:
        return await self._run(self._procedures.read_with_refetch(address_of(scope, key), ttl), fetch)

    async def guarded_write(
        self,
        scope: Sequence[str],
        key: str,
        value: str,
        *,
        source: str | None = None,
        taints: Sequence[str] = (),
        derived_from: Sequence[Address] = (),
        ttl: int | None = None,
    ) -> None:
        lineage = _lineage(source, taints, derived_from)
        await self._run(self._procedures.write(address_of(scope, key), value, ttl, lineage))

    async def override(
        self,
        scope: Sequence[str],
        key: str,
        value: str,
        *,
        source: str,
        supersedes: str,
        justification: str,
        taints: Sequence[str] = (),
        derived_from: Sequence[Address] = (),
        ttl: int | None = None,
    ) -> None:
        lineage = _lineage(source, taints, derived_from, supersedes, justification)
        await self._run(self._procedures.override(address_of(scope, key), value, ttl, lineage))

    async def forget(self, scope: Sequence[str], key: str) -> Forgotten:
        return await self._run(self._procedures.forget(_forget(scope, key)))

    async def forget_scope(self, scope: Sequence[str]) -> Forgotten:
        return await self._run(self._procedures.forget(_forget_scope(scope)))

    async def forget_where(
        self, tenant: str, *, source: str | None = None, taint: str | None = None, lineage: Address | None = None
    ) -> Forgotten:
        return await self._run(self._procedures.forget(forget_where_of(tenant, source, taint, lineage)))

    async def sweep(self) -> int:
        return await self._run(self._procedures.sweep())

    def _pause(self, seconds: float) -> Any:
        return asyncio.sleep(seconds)

    async def _run(self, procedure: Procedure[T], fetch: Fetcher | None = None) -> T:
        async def send(request: Any) -> Any:
            return _answer(request, await awaited(self._send(request, fetch)))

        return await self._runner.run(procedure, send, self._pause)


def safe_read_with_refetch(store: Any, fetch: Fetcher, scope: Sequence[str], key: str) -> str:
    """The guard as a caller, in the form that `memconform check-caller` takes."""
    return Guard(store).safe_read_with_refetch(scope, key, fetch)


def _answer(request: Any, result: Any) -> Any:
    if isinstance(request, Fetch):
        return typed(result, tuple[str, str | None], "what `fetch` returns, (value, source),")
    return answer_to(request.name, result)


def _always(scopes: Scopes) -> Callable[[Scope], Scopes]:
    return lambda _: scopes


def _lineage(*fields: Any) -> Lineage:
    given = dict(zip(Lineage.__struct_fields__, fields, strict=False))
    lineage: Lineage = typed(given, Lineage, "the provenance")
    return msgspec.structs.replace(
        lineage, derived_from=tuple(address_of(a.scope, a.key) for a in lineage.derived_from)
    )


def _forget(scope: Sequence[str], key: str) -> Forget:
    address = address_of(scope, key)
    return Forget(address.scope, address.key)


def _forget_scope(scope: Sequence[str]) -> ForgetScope:
    return ForgetScope(address_of(scope, "").scope)


def forget_where_of(tenant: str, source: str | None, taint: str | None, lineage: Address | None) -> ForgetWhere:
    if sum(map(bool, (source, taint, lineage))) != 1:
        raise SetupError("`forget_where` takes exactly one of `source`, `taint` and `lineage`")
    fields = {"tenant": tenant, "source": source, "taint": taint, "lineage": msgspec.to_builtins(lineage)}
    operation: ForgetWhere = typed(fields, ForgetWhere, "the predicate")
    return operation
