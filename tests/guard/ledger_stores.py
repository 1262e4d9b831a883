"""Small stores to put behind a Ledger. They are also targets: `ledger+tests/guard/ledger_stores.py:Bare`."""

import asyncio
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from memconform_adapters import AssignedIds, Declaration, Item
from memconform_adapters.drivers.http import HttpStore
from memconform_adapters.guard import Ledger


class Bare:
    declaration = Declaration(scope_depth=3, scope_reach="subtree", concurrent=True, disposable=True)

    def __init__(self):
        self.data = {}

    def slot(self, scope, key):
        return scope, key

    def write(self, scope, key, value):
        self.data[self.slot(scope, key)] = Item(scope, key, value)

    def read(self, scope, key):
        return getattr(self.data.get(self.slot(scope, key)), "value", None)

    def forget(self, scope, key):
        self.data.pop(self.slot(scope, key), None)

    @property
    def values(self):
        return sorted(item.value for item in self.data.values())


class Listing(Bare):
    def list(self, scope):
        return [item for item in [*self.data.values()] if item.scope[: len(scope)] == scope]

    def search(self, scope, query):
        return self.list(scope)


class Table:
    def __init__(self):
        self.items = {}

    def put(self, item):
        self.items[item.scope, item.key] = item

    def get(self, scope, key):
        return self.items.get((scope, key))

    def delete(self, scope, key):
        return self.items.pop((scope, key), None)

    def within(self, scope):
        return [item for item in [*self.items.values()] if item.scope[: len(scope)] == scope]


class RowsAndIndex:
    """Careless when a back end fails: it hides a failed insert, and a second forget skips the index."""

    declaration = Bare.declaration

    def __init__(self, unreliable=lambda table, name: table):
        self.rows, self.index = unreliable(Table(), name="rows"), unreliable(Table(), name="index")

    def write(self, scope, key, value):
        with suppress(ConnectionError):
            self.rows.put(Item(scope, key, value))
        self.index.put(Item(scope, key, value))

    def read(self, scope, key):
        return getattr(self.rows.get(scope, key), "value", None)

    def forget(self, scope, key):
        if self.rows.delete(scope, key):
            self.index.delete(scope, key)

    def list(self, scope):
        return self.rows.within(scope)

    def search(self, scope, query):
        return self.index.within(scope)


class NeverForgets(Listing):
    def forget(self, scope, key):
        pass


class NeverChanges(NeverForgets):
    """It keeps the first value of each key, whatever it is told."""

    def write(self, scope, key, value):
        self.data.setdefault((scope, key), Item(scope, key, value))

    def forget_scope(self, scope):
        pass


class ForgetsScopes(Listing):
    def forget_scope(self, scope):
        for item in self.list(scope):
            self.data.pop(self.slot(item.scope, item.key), None)


class NeverClearsItsCache(Listing):
    def __init__(self):
        super().__init__()
        self.cache = {}

    def read(self, scope, key):
        return self.cache.setdefault((scope, key), super().read(scope, key))


class ConfusesNames(Listing):
    def slot(self, scope, key):
        return "/".join((*scope, key)).lower()


class IgnoresScopes(Listing):
    def slot(self, scope, key):
        return key


class MatchesPrefixes(Listing):
    """And gives what it finds the scope that was asked for."""

    def list(self, scope):
        found = [item for item in [*self.data.values()] if "/".join(item.scope).startswith("/".join(scope))]
        return [item if item.scope[: len(scope)] == scope else replace(item, scope=scope) for item in found]


class Awaited(Bare):
    async def write(self, scope, key, value):
        await asyncio.sleep(0)
        super().write(scope, key, value)

    async def read(self, scope, key):
        return super().read(scope, key)

    async def forget(self, scope, key):
        super().forget(scope, key)


class Extracts:
    """Assigns ids, cannot overwrite, and rewords what it is given."""

    declaration = Declaration(scope_depth=2, scope_reach="subtree", overwrite=False, values="token", disposable=True)

    def __init__(self):
        self.ids, self.data, self.count = AssignedIds(), {}, 0

    def write(self, scope, key, value):
        self.count += 1
        self.data[str(self.count)] = Item(scope, key, f"Noted: {value.upper()}")
        self.ids.add(scope, key, str(self.count))

    def read(self, scope, key):
        return getattr(self.data.get(self.ids.latest(scope, key)), "value", None)

    def forget(self, scope, key):
        self.data.pop(self.ids.latest(scope, key), None)

    list = Listing.list
    values = Bare.values


class Files:
    """A file for each record, so that processes can share it and be killed."""

    declaration = Bare.declaration
    survives_kill = True

    def __init__(self, folder=None):
        self.temporary = None if folder else tempfile.TemporaryDirectory(prefix="memconform-")
        self.folder = Path(folder or self.temporary.name)

    def path(self, scope, key):
        return self.folder / f"{hashlib.sha256(json.dumps([scope, key]).encode()).hexdigest()}.txt"

    def write(self, scope, key, value):
        draft = self.folder / f"{os.getpid()}-{threading.get_ident()}.draft"
        draft.write_bytes(value.encode())
        draft.replace(self.path(scope, key))

    def read(self, scope, key):
        with suppress(FileNotFoundError):
            return self.path(scope, key).read_bytes().decode()
        return None

    def forget(self, scope, key):
        self.path(scope, key).unlink(missing_ok=True)

    def second_handle(self):
        return Files(self.folder)

    def files(self):
        return [self.folder]

    @property
    def values(self):
        return sorted(path.read_text() for path in self.folder.glob("*.txt"))

    def close(self):
        if self.temporary:
            self.temporary.cleanup()


@contextmanager
def served(target, **options):
    """`memconform serve` in a process of its own. Gives the URL."""
    flags = [f"--option={name}={value}" for name, value in options.items()]
    command = [sys.executable, "-m", "memconform", "serve", target, "--port=0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


def in_two_processes(record):
    """A target whose second handle is a Ledger in another process, on the same store and record."""
    ledger, stack = Ledger(store := Files(), record), ExitStack()
    stack.callback(ledger.close)
    url = stack.enter_context(served(f"ledger+{__file__}:Files", folder=store.folder, record=record))
    ledger.second_handle, ledger.close = lambda: HttpStore(url, {}, 60), stack.close
    return ledger
