"""A forget returns only once the Ledger has seen that the value is gone."""

import sqlite3
import time
from contextlib import closing

import pytest
from guard import ledger_stores
from guard.ledger_calls import ANN, BOB, WORK, contents, shown
from guard.ledger_stores import Bare, ForgetsScopes, Listing, NeverChanges, NeverClearsItsCache
from msgspec.structs import replace
from support import memconform

from memconform_adapters.guard import ForgetUnfinished, Ledger

FORGETS = {
    "key": lambda ledger: ledger.forget(ANN, "diet"),
    "keys": lambda ledger: ledger.forget_many(ANN, ["other", "diet"]),
    "scope": lambda ledger: ledger.forget_scope(ANN),
    "source": lambda ledger: ledger.forget_where("ann", source="feed"),
    "erase": lambda ledger: ledger.erase("ann"),
}


@pytest.mark.parametrize("kind", [NeverChanges, NeverClearsItsCache])
@pytest.mark.parametrize("forget", FORGETS)
def test_a_value_that_stays_leaves_the_forget_unfinished(kind, forget, record):
    store = kind()
    store.write(ANN, "diet", "vegan")
    ledger = Ledger(store, record)
    ledger.adopt(ANN, source="feed", progress=False)
    for call in (FORGETS[forget], FORGETS[forget], Ledger.sweep):
        assert "vegan" not in str(pytest.raises(ForgetUnfinished, call, ledger).value)
        assert (ledger.read(ANN, "diet").state, shown(ledger, ANN)) == ("tombstoned", [])


@pytest.mark.parametrize("forget", FORGETS)
def test_sending_it_again_deletes_a_value_that_came_back(store, ledger, forget):
    ledger.write(ANN, "diet", "vegan", source="feed")
    backup = dict(store.data)
    FORGETS[forget](ledger)
    store.data = backup
    assert (FORGETS[forget](ledger).count, store.values) == (0, [])


@pytest.mark.parametrize("forget", ["key", "scope", "erase"])
@pytest.mark.parametrize("kind", [Listing, NeverChanges])
@pytest.mark.parametrize("missed", range(8))
def test_whichever_look_misses_it_holds(forget, kind, missed, record):
    class Lags(kind):
        looks = -1

        def lags(self):
            self.looks += 1
            return self.looks == missed

        def read(self, scope, key):
            return None if self.lags() else super().read(scope, key)

        def list(self, scope):
            return [] if self.lags() else super().list(scope)

    (store := Lags()).write(ANN, "diet", "vegan")
    ledger = Ledger(store, record)
    if kind is NeverChanges:
        pytest.raises(ForgetUnfinished, FORGETS[forget], ledger)
    else:
        assert (FORGETS[forget](ledger).count, store.values) == (1, [])
    assert ledger.read(ANN, "diet").state != "present"


@pytest.mark.parametrize("forget", ["key", "scope"])
def test_a_key_that_no_read_shows_is_deleted_all_the_same(store, ledger, forget):
    store.write(ANN, "diet", "vegan")
    store.read = lambda scope, key: None
    assert (FORGETS[forget](ledger).count, store.values) == (0, [])


def test_the_stores_own_forget_reaches_what_it_lists_and_cannot_find_by_key(record):
    ledger = Ledger(store := ForgetsScopes(), record)
    store.write(ANN, "diet", "vegan")
    store.read = store.forget = lambda scope, key: None
    assert (ledger.forget_scope(ANN).count, store.values) == (0, [])


def test_it_waits_for_a_delete_to_settle(record):
    class Queued(Bare):
        declaration, due = replace(Bare.declaration, settle=0.2), None

        def forget(self, scope, key):
            self.due = self.due or time.monotonic() + 0.05

        def read(self, scope, key):
            if self.due and time.monotonic() > self.due:
                self.data.clear()
            return super().read(scope, key)

    ledger = Ledger(store := Queued(), record)
    ledger.write(ANN, "diet", "vegan")
    assert (ledger.forget(ANN, "diet").count, store.values) == (1, [])


@pytest.mark.parametrize("forget", ["scope", "erase"])
@pytest.mark.parametrize("lists", [True, False])
def test_the_store_is_sent_its_own_forget_of_a_scope(forget, lists, record):
    class Summarises(ForgetsScopes):
        operations = ("write", "read", "forget", "forget_scope", *["list"] * lists)
        declaration = replace(Bare.declaration, operations=operations)

        def forget_scope(self, scope):
            super().forget_scope(scope)
            del summaries[scope]

    ledger, summaries = Ledger(store := Summarises(), record), {ANN: "vegan, in Lyon", BOB: "in Oslo"}
    ledger.write(ANN, "diet", "vegan")
    store.write(WORK, "city", "Lyon")
    FORGETS[forget](ledger)
    assert (store.values, [*summaries]) == ([], [BOB])


def test_the_stores_own_forget_may_succeed_where_its_delete_does_not(record):
    ledger = Ledger(store := NeverChanges(), record)
    store.forget_scope = lambda scope: store.data.clear()
    ledger.write(ANN, "diet", "vegan")
    assert (ledger.forget_scope(ANN).count, store.values) == (1, [])


def test_a_reader_that_holds_up_the_checkpoint_leaves_the_forget_unfinished(store, record, monkeypatch):
    ledger = Ledger(store, record)
    ledger.write(ANN, "diet", "vegan")
    monkeypatch.setattr("memconform_adapters.guard.sqlite_registry.LOCK_WAIT_SECONDS", 0.05)
    with closing(sqlite3.connect(record, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        ((salt,),) = reader.execute("SELECT salt FROM addresses").fetchall()
        assert "-wal" in str(pytest.raises(ForgetUnfinished, ledger.forget, ANN, "diet").value)
    assert (len(ledger.forget(ANN, "diet").receipts), store.values) == (1, [])
    assert salt.encode() not in contents(record)


@pytest.mark.vendor
def test_no_certificate_over_a_store_that_ignores_deletes_and_overwrites(tmp_path):
    assert memconform("keygen", "--key", "key.pem", cwd=tmp_path).returncode == 0
    target = f"ledger+{ledger_stores.__file__}:NeverChanges"
    result = memconform("certify", target, "--profile", "erasure", "--key", "key.pem", "--out", "out", cwd=tmp_path)
    assert result.returncode and "forget_unfinished" in result.stdout + result.stderr
    assert not (tmp_path / "out" / "certificate.json").exists()
