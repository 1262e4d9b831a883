"""What is done to a store beyond one call at a time: overlapping calls, kills, and a search of its files."""

import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import wait
from pathlib import Path

from msgspec.structs import replace

from memconform_adapters import Busy, Unreachable
from memconform_adapters.store import Store
from memconform_model.answers import Done, FoundInFiles, Unanswered
from memconform_model.declaration import Declaration
from memconform_model.history import Exchange
from memconform_model.operations import CHANGES, SINGLE_OF, Kill, Request, Scan

from ..data.steps import Step, parts
from ..storage.files import Request as FileSearch
from ..storage.worker import searched
from .client import StoreClient
from .threads import MAX_RACE_SECONDS, in_background
from .threads import T as T

_IN_A_RACE = CHANGES | {"read", "list", "view"}
_PLACE_LENGTH = 200
# A shorter secret is in a file's name by chance.
_SECRET_LENGTH_IN_PLACE = 6


def sendable_together(branches: Sequence[Sequence[Step]], declared: Declaration) -> Iterator[list[Step]]:
    """The branches, without the calls that some order would make open in the contract."""
    calls = [call for branch in branches for call in branch]
    forgets = any(call.op.startswith("forget") for call in calls)

    def is_sendable(call: Step) -> bool:
        own = {part.address for part in parts(call)}
        rivals = [other for other in calls if other is not call and any(part.address in own for part in parts(other))]
        # Tenants meet only in a model's prompt.
        apart = call.scope[:1] != calls[0].scope[:1] and not declared.model
        if call.op not in _IN_A_RACE or call.ttl or call.request or apart:
            return False
        if declared.settle:  # A call may act on any state within `settle`, so two on one address prove nothing.
            by_key = SINGLE_OF.get(call.op, call.op) in ("write", "update", "forget")
            return by_key and not rivals and not call.derived_from
        if (
            call.op.startswith("write")
            and not declared.overwrite
            and any(other.op.startswith("write") for other in rivals)
        ):
            return False
        # Each write of a batch must be one that would be accepted.
        if call.op == "write_many" and forgets and declared.recreate != "allow":
            return not any(other.op.startswith("forget") for other in rivals) and len(call.keys or ()) > 0
        return not (call.derived_from and forgets and declared.marking.forgotten == "allow")

    return filter(None, ([call for call in branch if is_sendable(call)] for branch in branches))


def race(
    client: StoreClient, store: Store, branches: Sequence[Sequence[tuple[Step, Request]]], number: int
) -> list[Exchange] | None:
    """Run each branch on a thread of its own. None if one hangs."""
    gate = threading.Barrier(len(branches))

    def run(place: int) -> list[Exchange]:
        gate.wait()
        exchanges = []
        for call, operation in branches[place]:
            time.sleep(call.delay * usual_seconds(client, operation.name))
            start = client.now()
            # Lets the other threads start too, as a network would. Without it, in-process calls never overlap.
            time.sleep(0)
            exchange = client.send(call.handle and store.second_handle() or store, operation)
            exchanges.append(replace(exchange, start=start, race=number, branch=place + 1, handle=call.handle))
        return exchanges

    threads = [in_background(lambda place=place: run(place)) for place in range(len(branches))]  # type: ignore[misc]
    if wait(threads, MAX_RACE_SECONDS).not_done:
        return None
    return sorted((exchange for thread in threads for exchange in thread.result()), key=lambda each: each.start)


def crash(client: StoreClient, store: Store, tenant: str, during: Request | None, pause: float) -> list[Exchange]:
    """Kill the store `pause` seconds into a call, or at once if there is none, and start it again."""
    client.before_call()
    start, exchanges = client.now(), []
    if during:
        client.calls += 1
        call = in_background(lambda: client.perform(store, during))
        time.sleep(pause)
    store.kill()
    if during:
        try:
            answer = call.result(MAX_RACE_SECONDS)
        except (Busy, Unreachable, TimeoutError):
            answer = Unanswered("error")
        answer = Unanswered("error", "killed") if isinstance(answer, Unanswered) else client.redactor.answer(answer)
        exchanges.append(Exchange(during, answer, start, client.now(), interrupted=True))
    store.revive()
    client.spent("crash", 1, client.now() - start)
    return [*exchanges, Exchange(Kill(tenant), Done(), start, client.now())]


def scan(client: StoreClient, store: Store, operation: Scan, run_id: str) -> Exchange:
    start = client.now()
    roots = tuple(str(each.absolute()) for each in (*store.files(), *map(Path, client.settings.files)))
    found = searched(FileSearch(roots, run_id, store.declaration.retains))

    def shown(name: str) -> str:
        """A file may be named after a tenant, whose name is another in each trial."""
        return store.without_secrets(name, _SECRET_LENGTH_IN_PLACE).replace(f"{run_id}-", "")[-_PLACE_LENGTH:]

    places = tuple(replace(each, name=shown(each.name)) for each in found.places)
    found = FoundInFiles(places=places, unread={shown(name): why for name, why in found.unread.items()})
    client.spent("scan", 1, client.now() - start)
    return Exchange(operation, found, start, client.now())


def usual_seconds(client: StoreClient, kind: str) -> float:
    return client.seconds_by_kind.get(kind, 0.0) / max(1, client.calls_by_kind[kind])
