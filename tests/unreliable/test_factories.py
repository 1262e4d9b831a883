"""Every way to open a store gives `unreliable` to a factory that takes it."""

import functools
import sys
from types import SimpleNamespace

import pytest

from memconform.check.checking import open_store_of
from memconform.plugin.opening import opened_subject
from memconform_adapters import Declaration, OutcomeUnknown, SetupError
from memconform_adapters.targets import Target, open_factory, open_target
from memconform_adapters.unreliable import Backends
from memconform_model.failures import Failure

SOURCE = """
import sqlite3
from memconform_adapters import Declaration, Item

class Notes:
    declaration = Declaration(disposable=True)
    survives_kill = True

    def __init__(self, unreliable, folder=None):
        self.db = unreliable(sqlite3.connect(f"{folder}/db" if folder else ":memory:", isolation_level=None))
        self.db.execute("CREATE TABLE IF NOT EXISTS t (scope, key, value, UNIQUE (scope, key))")
        self.cache = unreliable("redis://:hunter22@127.0.0.1:1/0")

    def write(self, scope, key, value):
        self.db.execute("REPLACE INTO t VALUES (?, ?, ?)", (repr(scope), key, value))

    def read(self, scope, key):
        for (value,) in self.db.execute("SELECT value FROM t WHERE scope = ? AND key = ?", (repr(scope), key)):
            return value

    def forget(self, scope, key):
        self.db.execute("DELETE FROM t WHERE scope = ? AND key = ?", (repr(scope), key))

    def list(self, scope):
        return [Item(scope, *row) for row in self.db.execute("SELECT key, value FROM t WHERE scope = ?", [repr(scope)])]

    def databases(self):
        return [self.cache]

    def close(self):
        self.db.close()
"""


class Rows:
    declaration = Declaration(disposable=True)

    def __init__(self, unreliable=None, shared=None):
        self.unreliable = unreliable
        self.rows = unreliable({} if shared is None else shared)
        self.index = unreliable({})

    def write(self, scope, key, value):
        self.rows[scope, key] = self.index[scope, key] = value

    def read(self, scope, key):
        return self.rows.get((scope, key))

    def forget(self, scope, key):
        self.unreliable([]).append(self.rows.pop((scope, key), None))

    def restart(self, tenant):
        self.rows = self.unreliable(self.rows.copy())
        self.index = self.unreliable({})
        self.unreliable([]).clear()

    def second_handle(self):
        return Rows(self.unreliable, self.rows.__wrapped__)


class PassesOn(Rows):
    def __init__(self, **keywords):
        super().__init__(**keywords)


@functools.wraps(Rows)
def decorated(*arguments, **keywords):
    return Rows(*arguments, **keywords)


async def made_later(unreliable):
    return Rows(unreliable)


@pytest.fixture
def notes(tmp_path, monkeypatch):
    (tmp_path / "unreliable_notes.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    yield "unreliable_notes:Notes"
    sys.modules.pop("unreliable_notes", None)


@pytest.mark.parametrize("factory", [Rows, PassesOn, decorated, made_later, functools.partial(Rows, shared={})])
def test_the_keyword_is_found(factory):
    with opened_subject(factory, Target("store")) as store:
        assert store.backends.names == ["dict", "dict 2"]
        with store.backends.watching(Failure("dict 2", 1)), pytest.raises(OutcomeUnknown, match="BackendFailure"):
            store.write(["t"], "k", "v")
        assert store.read(["t"], "k").value == "v"


def test_a_users_own_machine_gets_it():
    with open_store_of(SimpleNamespace(target=PassesOn), Target()) as store:
        assert store.backends.names == ["dict", "dict 2"]


def test_a_ledger_shares_the_back_ends_of_its_store(notes):
    with open_target(Target(f"ledger+{notes}")) as store:
        assert {"Connection", "redis"} <= set(store.backends.names) and "hunter22" in store.secrets


def test_a_factory_without_the_keyword_has_no_back_ends():
    with open_factory(lambda **options: Rows(lambda client: client, **options), Target("store")) as store:
        assert store.backends is None


@pytest.mark.parametrize("order", [("restart", "forget"), ("forget", "restart")])
def test_names_outlast_restarts_and_second_handles_whatever_comes_first(order):
    with open_factory(Rows, Target("store")) as store:
        second = store.second_handle()
        with store.backends.watching() as watch:
            second.write(["t"], "k", "v")
        assert watch.uses == {"dict": 1, "dict 2": 1}
        for name in order * 2:
            store.restart("t") if name == "restart" else store.forget(["t"], "k")
        with store.backends.watching() as after:
            store.write(["t"], "k", "v")
        assert (after.uses, store.backends.names) == (watch.uses, ["dict", "dict 2", "list"])


def test_a_store_that_is_not_disposable_is_never_failed():
    class Somebodys(Rows):
        declaration = Declaration()

    with open_factory(Somebodys, Target("store")) as store:
        with store.backends.watching(Failure("dict", 1)) as watch:
            store.write(["t"], "k", "v")
        assert (watch.outage, store.backends.names) == (None, [])


def test_it_is_no_option():
    with pytest.raises(SetupError, match="`unreliable` is no option"):
        open_factory(Rows, Target("store", {"unreliable": "true"}))


def test_a_password_is_masked_and_the_relay_is_closed_when_the_store_does_not_open():
    def broken(unreliable: Backends):
        broken.backends = unreliable
        raise ValueError(unreliable("redis://:hunter22@127.0.0.1:1"))

    with pytest.raises(SetupError, match=r"redis://:\[secret\]@"):
        open_factory(broken, Target("store"))
    assert broken.backends._relays is None


def test_storage_is_searched_at_the_servers_own_address(notes):
    with open_target(Target(notes)) as store:
        assert "hunter22" in store.secrets and ":1/" not in store.adapter.cache
        assert store.databases() == ["redis://:hunter22@127.0.0.1:1/0"]


@pytest.mark.slow
def test_the_process_that_is_killed_gets_a_function_that_fails_nothing(notes):
    with open_target(Target(notes)) as store:
        child = store.killable()
        with store.backends.watching(Failure("Connection", 1, "from")) as watch:
            child.write(["t"], "k", "v")
            child.kill(), child.revive()
            assert child.read(["t"], "k").value == "v" and child.databases() == store.databases()
        assert not watch.uses
