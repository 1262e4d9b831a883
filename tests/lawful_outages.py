"""Stores that keep the contract while their back ends fail: at once, with retries, a rollback or a later repair."""

import contextlib
import copy
import functools
import time

from lawful_extended_stores import LAWFUL_EXTENDED
from lawful_stores import LAWFUL
from msgspec.structs import replace

from memconform.in_memory.data import Record
from memconform.in_memory.declarations import FULL, PLAIN, SWEEPING, TAGGED, plus
from memconform.in_memory.layered import LayeredStore
from memconform_adapters import Busy, Refused

INDEXED = replace(plus(PLAIN, "maintain", "restart"), search="exact")


class Retrying:
    """A client that sends each call up to three times."""

    def __init__(self, client):
        self._client = client

    def __getattr__(self, name):
        def call(*arguments):
            for _ in range(2):
                with contextlib.suppress(OSError):
                    return getattr(self._client, name)(*arguments)
            return getattr(self._client, name)(*arguments)

        return call


class Retries(LayeredStore):
    def __init__(self, unreliable):
        super().__init__(FULL, unreliable)
        self.rows, self.index = Retrying(self.rows), Retrying(self.index)


class RollsBack(LayeredStore):
    """Searches its rows, so that one transaction covers all that it has."""

    def searchable(self, tenant, scope):
        return self.listed(tenant, scope)

    @contextlib.contextmanager
    def changing(self, name):
        with super().changing(name) as tenant:
            before = {each: copy.copy(getattr(tenant, each)) for each in ("records", "graves", "log", "banned")}
            try:
                yield tenant
            except OSError:
                for field, value in before.items():
                    setattr(tenant, field, value)
                raise


class RepairsLater(LayeredStore):
    """Acknowledges once the row is right. An entry of the index that failed is put right within `settle`."""

    declaration = replace(INDEXED, settle=0.004)

    def __init__(self, unreliable):
        super().__init__(None, unreliable)
        self._owed = {}

    def add_to_index(self, tenant, slot, record):
        self._or_later(tenant, slot, functools.partial(super().add_to_index, tenant, slot, record))

    def remove_from_index(self, tenant, slot):
        self._or_later(tenant, slot, functools.partial(super().remove_from_index, tenant, slot))

    def _or_later(self, tenant, slot, change):
        self._owed.pop((tenant.name, slot), None)
        try:
            change()
        except OSError:
            self._owed[tenant.name, slot] = time.monotonic() + 0.002, change

    def searchable(self, tenant, scope):
        for key, (due, change) in list(self._owed.items()):
            if due < time.monotonic():
                change()
                del self._owed[key]
        return super().searchable(tenant, scope)


class StaysCut(LayeredStore):
    """Its connection to the rows is lost for good once it fails. Only a restart makes another."""

    declaration = INDEXED

    def __init__(self, unreliable):
        super().__init__(None, unreliable)
        self.rows = self._connection = Connection(self.rows)

    def restart(self, tenant):
        self._connection.is_cut = False


class OneWayStaysCut(LayeredStore):
    """Each way to read has a connection of its own, which is lost like that."""

    declaration = replace(INDEXED, ways={"read": ("sync", "async")}, concurrent=False)

    def __init__(self, unreliable):
        super().__init__(None, unreliable)
        self._connections = {way: Connection(unreliable(Wire(), "wire")) for way in ("sync", "async")}

    def read(self, scope, key, way):
        self._connections[way].send(lambda: None)
        return super().read(scope, key)

    def restart(self, tenant):
        for connection in self._connections.values():
            connection.is_cut = False


class Connection:
    def __init__(self, client):
        self._client, self.is_cut = client, False

    def __getattr__(self, name):
        def call(*arguments):
            if self.is_cut:
                raise ConnectionError("the connection is closed")
            self.is_cut = True
            result = getattr(self._client, name)(*arguments)
            self.is_cut = False
            return result

        return call


class SaysBusy(LayeredStore):
    """It has two other ways to say that a back end is down."""

    def searchable(self, tenant, scope):
        try:
            return super().searchable(tenant, scope)
        except OSError:
            raise Busy(30) from None

    def put(self, tenant, record):
        try:
            super().put(tenant, record)
        except OSError:
            raise Refused("conflict", "try again") from None


class MergesSafely(LayeredStore):
    """Writes the merged record before it deletes the others."""

    declaration = replace(INDEXED, contract=2, merges=("summarise",))

    def maintain(self, tenant, way=None):
        (self.merge if way else super().maintain)(tenant)

    def merge(self, tenant):
        with self.changing(tenant) as held:
            records = list(held.records.values())
            self.put(held, Record((tenant,), "summary", (" ".join(each.value for each in records),)))
            self.bury_all(held, records)


def with_declaration(kind, declaration=None):
    return lambda unreliable: kind(declaration, unreliable)


class Remote:
    """Any store, as one back end: each call is lost on its way there, or its answer on the way back."""

    def __init__(self, store, unreliable):
        self._store, self._send = store, unreliable(Wire()).send

    def __getattr__(self, name):
        if name == "survives_kill":
            return False
        found = getattr(self._store, name)
        if name not in (*self._store.declaration.operations, *FULL.operations, "write_many", "forget_many", "view"):
            return found

        @functools.wraps(found)
        def call(*arguments, **fields):
            answers = []
            self._send(lambda: answers.append(found(*arguments, **fields)))
            return answers[0]

        return call


class Wire:
    def send(self, call):
        call()


def remote(factory):
    return lambda unreliable: Remote(factory(), unreliable)


LAYERED = {
    "fails-at-once": with_declaration(LayeredStore, INDEXED),
    "fails-at-once-with-receipts": with_declaration(LayeredStore, FULL),
    "fails-at-once-and-sweeps": with_declaration(LayeredStore, SWEEPING),
    "fails-at-once-by-source": with_declaration(LayeredStore, TAGGED),
    "fails-at-once-without-overwriting": with_declaration(LayeredStore, replace(INDEXED, overwrite=False)),
    "retries": Retries,
    "rolls-back": with_declaration(RollsBack, replace(FULL, receipts=None)),
    "repairs-later": RepairsLater,
    "stays-cut": StaysCut,
    "one-way-stays-cut": OneWayStaysCut,
    "says-busy": with_declaration(SaysBusy, INDEXED),
    "merges-safely": with_declaration(MergesSafely),
}
# A coroutine would do its work only after it had crossed the wire. The others are not disposable, and so never failed.
_LEFT_OUT = ("async", "no-scopes", "no-scopes-bare", "not-disposable", "hosted-not-disposable", "slugs-without-signs")
REMOTE = {f"remote-{name}": remote(each) for name, each in (LAWFUL | LAWFUL_EXTENDED).items() if name not in _LEFT_OUT}
LAWFUL_OUTAGES = LAYERED | REMOTE
