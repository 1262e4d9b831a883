"""Removes the suite's records from a store that outlives the run, and counts those that stay."""

import contextlib
import itertools
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec

from memconform_adapters import SetupError, Unreachable
from memconform_adapters.store import Store
from memconform_model.answers import Forgotten, Reading, Unanswered
from memconform_model.history import SETTLE_MARGIN
from memconform_model.operations import (
    BATCH_OF,
    FORGETS,
    REQUEST_TYPES,
    Address,
    Forget,
    ForgetScope,
    Maintain,
    Read,
    Request,
    Scope,
    tenant_of,
    with_batch,
)
from memconform_model.recall import FEW_RECORDS
from memconform_model.state import Record

from .client import StoreClient
from .session import Session

_ATTEMPTS = 3
_MAX_LOOKING_SECONDS = 20.0
# If so many records of failing trials are all gone, the store's forgets work.
_SAMPLE = 100
_MAX_REMEMBERED = 50_000


def remove_written(session: Session) -> None:
    """At the end of a trial. Fresh tenants of a disposable store are left as they are, but for a crowd."""
    client, declared, trusted = session.client, session.declared, not session.counterexamples
    shared = not declared.scope_depth or session.naming.supplied_tenants
    # A quota may be for the whole store. And where storage is the only look, each one reads all that is left in it.
    is_searched = client.capabilities.files and not declared.has_looks
    if not declared.disposable or shared or client.ceilings or is_searched:
        # After a violation the model may be wrong about what is gone, and a forget may not work.
        sure = trusted and not session.over
        left = [address for address in session.written if not sure or _may_hold(session, address)]
        _note_written(client, session.written, trusted)
        _remove(client, session.store, left, session.naming.run_id, trusted)
    elif declared.search == "recalls" and "forget_scope" in declared.operations:
        _remove(client, session.store, _crowded(session), session.naming.run_id, trusted=True)
    if is_searched and session.written and "maintain" in declared.operations:
        # A store that deletes late would otherwise do so in the next trial, whose bystanders it may take.
        tenant, way = tenant_of(next(iter(session.written)).scope), next(iter(declared.ways.get("maintain", ())), None)
        with client.cleaning_up(), contextlib.suppress(Unreachable):
            client.send(session.store, Maintain(tenant, way=way))


def _crowded(session: Session) -> list[Address]:
    """The records of scopes that still hold a crowd. It may spoil an index for later trials."""
    if not any(step.size > FEW_RECORDS and (step.subject or step.spread == "copies") for step in session.steps):
        return []
    left = [address for address in session.written if _may_hold(session, address)]
    sizes = Counter(address.scope for address in left)
    return [address for address in left if sizes[address.scope] > FEW_RECORDS]


def _may_hold(session: Session, address: Address) -> bool:
    folded = session.naming.fold(address)
    tenant = session.world.tenants.get(tenant_of(folded.scope))
    cells = tenant.cells.get(folded, ()) if tenant else ()
    return not cells or any(isinstance(cell.content, Record) for cell in cells)


def _remove(client: StoreClient, store: Store, addresses: Sequence[Address], run_id: str, trusted: bool) -> None:
    """`trusted`: the trial gave no reason to doubt the store's forgets."""
    unremoved = dict.fromkeys(addresses)
    try:
        with client.cleaning_up(), contextlib.suppress(Unreachable):
            for operation, covered in _forgets(store, addresses, run_id, trusted, client.ceilings):
                for _ in range(_ATTEMPTS):
                    answer = client.send(store, operation).answer
                    if not isinstance(answer, Unanswered):
                        break
                    if answer.cause == "timeout":
                        return
                for address in covered if isinstance(answer, Forgotten) else ():
                    del unremoved[address]
    finally:
        # A store that no call has reached, these forgets included, has nothing of the suite's.
        if not store.declaration.disposable and client.has_reached is not False:
            client.leftovers.unremoved |= unremoved


def _note_written(client: StoreClient, addresses: Iterable[Address], trusted: bool) -> None:
    records = client.leftovers.written if trusted else client.leftovers.doubtful
    if not client.declared.disposable and len(records) < _MAX_REMEMBERED:
        records += addresses


def leftovers(client: StoreClient, reachable: bool) -> dict[str, int]:
    """For each tenant, the records that were seen to stay, and those whose forget failed and were not seen to go."""
    records = client.leftovers
    left, deadline = set(records.unremoved), time.monotonic() + _MAX_LOOKING_SECONDS

    way = next(iter(client.declared.ways.get("read", ())), None)

    def look_at(addresses: Iterable[Address]) -> None:
        for address in itertools.takewhile(lambda _: time.monotonic() < deadline, dict.fromkeys(addresses)):
            answer = client.send(client.store, Read(address.scope, address.key, way=way)).answer
            if isinstance(answer, Reading) and answer.state == "present":
                left.add(address)
            elif not isinstance(answer, Unanswered):
                left.discard(address)

    if reachable and "read" in client.declared.operations and (left or records.doubtful):
        with client.cleaning_up(), contextlib.suppress(KeyboardInterrupt, SetupError, Unreachable):
            time.sleep(client.declared.settle * SETTLE_MARGIN)
            look_at([*records.unremoved, *records.doubtful[:_SAMPLE]])
            if left.difference(records.unremoved):
                look_at([*records.doubtful[_SAMPLE:], *records.written])
    return dict(sorted(Counter(tenant_of(address.scope) for address in left).items()))


def _forgets(
    store: Store, addresses: Sequence[Address], run_id: str, trusted: bool, ceilings: Mapping[str, int]
) -> Iterator[tuple[Request, list[Address]]]:
    by_scope: dict[Scope, list[Address]] = {}
    for address in addresses:
        by_scope.setdefault(address.scope, []).append(address)
    declared = store.declaration
    has = declared.operations.__contains__
    ways = {name: next(iter(declared.ways.get(name, ())), None) for name in FORGETS}
    for scope, inside in by_scope.items():
        own_scope = has("forget_scope") and any(run_id in name for name in scope[:2])
        if own_scope and (trusted and len(inside) > 4 or not any(map(has, with_batch("forget")))):
            yield ForgetScope(scope, way=ways["forget_scope"]), inside
        elif has("forget"):
            yield from ((Forget(scope, each.key, way=ways["forget"]), [each]) for each in inside)
        elif has(batch := BATCH_OF["forget"]):
            size = ceilings.get(batch, len(inside))
            for some in (inside[at : at + size] for at in range(0, len(inside), size)):
                fields = {"scope": scope, "keys": [each.key for each in some], "way": ways[batch]}
                yield msgspec.convert(fields, REQUEST_TYPES[batch]), some
