"""What a Ledger adds to a store, and which of the store's faults it keeps from the caller."""

import asyncio
import hashlib
import json
import lzma
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from guard.ledger_calls import ANN, BOB, WORK, events, refusal, shown, supersede
from guard.ledger_stores import (
    Awaited,
    Bare,
    ConfusesNames,
    Extracts,
    IgnoresScopes,
    Listing,
    MatchesPrefixes,
    NeverClearsItsCache,
    NeverForgets,
)
from msgspec.structs import replace

from memconform.in_memory.declarations import FULL, TAGGED
from memconform.in_memory.extended import ExtendedStore
from memconform.in_memory.store import MemoryStore
from memconform_adapters import Address, Busy, Item, Refused, SetupError
from memconform_adapters.drivers.python import PythonStore
from memconform_adapters.guard import (
    AsyncLedger,
    ForgetUnfinished,
    Guard,
    Ledger,
    RecordUnusable,
    StoreDisagrees,
    Tombstoned,
)
from memconform_adapters.guard.ledger import locking
from memconform_adapters.guard.ledger.access import BLANK

RELEASED = Path(__file__).parents[1] / "released" / "data"


def test_it_names_the_four_absences(store, ledger):
    ledger.write(WORK, "city", "Lyon")
    ledger.write(ANN, "diet", "vegan")
    ledger.write(ANN, "code", "1234", ttl=0.01)
    ledger.forget(ANN, "diet")
    time.sleep(0.02)
    states = [ledger.read(ANN, key).state for key in ("city", "diet", "code", "other")]
    assert states == ["out_of_scope", "tombstoned", "expired", "never_written"]
    assert ledger.read(BOB, "city").state == "never_written"
    assert (store.values, ledger.sweep(), store.values) == (["1234", "Lyon"], 1, ["Lyon"])


def test_a_forget_by_source_follows_derivation_and_bars_the_source(store, ledger):
    ledger.write(ANN, "a", "1", source="feed")
    ledger.write(WORK, "b", "2", source="model", derived_from=[Address(ANN, "a")])
    ledger.write(WORK, "c", "3", source="model")
    ledger.write(BOB, "a", "4", source="feed")
    assert [receipt.body["key"] for receipt in ledger.forget_where("ann", source="feed").receipts] == ["a", "b"]
    refusal("provenance_conflict", ledger.write, ANN, "new", "5", source="feed")
    refusal("provenance_conflict", ledger.write, ANN, "new", "5", derived_from=[Address(WORK, "b")])
    refusal("tombstoned", ledger.write, ANN, "a", "5")
    ledger.write(BOB, "b", "6", source="feed")
    assert store.values == ["3", "4", "6"]


@pytest.mark.parametrize("then", ["read", "list"])
def test_a_restored_backup_is_hidden_and_logged_until_a_sweep(store, ledger, then, caplog):
    ledger.write(ANN, "diet", "vegan")
    backup = dict(store.data)
    ledger.forget(ANN, "diet")
    for restores in (1, 2):
        store.data = dict(backup)
        for _ in range(3):
            assert ledger.read(ANN, "diet").state == "tombstoned" if then == "read" else shown(ledger, ANN) == []
        assert (ledger.sweep(dry_run=True), store.values) == ([Address(ANN, "diet")], ["vegan"])
        assert (ledger.sweep(), store.values) == (1, [])
        assert events(ledger)[2:] == [("hidden", "diet"), ("delete_again", "diet")] * restores
        assert caplog.text.count("MEMCONFORM_HIDDEN") == restores and "diet" not in caplog.text


@pytest.mark.parametrize("kind", [Listing, Extracts])
def test_a_forgotten_value_does_not_pass_for_the_one_that_superseded_it(kind, record):
    ledger = Ledger(store := kind(), record)
    ledger.write(ANN, "diet", "vegan")
    backup = dict(store.data)
    ledger.forget(ANN, "diet")
    supersede(ledger, ANN, "diet", "omnivore")
    store.data = backup
    assert ledger.list(ANN).items == ()
    assert ledger.adopt(ANN, changed=True, progress=False) == 0
    if kind is Extracts:
        assert (ledger.read(ANN, "diet").state, ledger.sweep(), store.data) == ("unknown", 1, {})
    else:
        pytest.raises(StoreDisagrees, ledger.read, ANN, "diet")


def test_a_value_that_the_store_does_not_delete_is_overwritten(record):
    ledger = Ledger(store := NeverForgets(), record)
    ledger.write(ANN, "diet", "vegan")
    assert (ledger.forget(ANN, "diet").count, store.values) == (1, [BLANK])
    assert (ledger.read(ANN, "diet").state, shown(ledger, ANN), ledger.sweep()) == ("tombstoned", [], 0)
    assert events(ledger) == [("write", "diet"), ("forget", "diet")]


def test_a_cache_that_is_never_cleared_shows_no_old_value(record):
    ledger = Ledger(store := NeverClearsItsCache(), record)
    for value in ("first", "second"):
        ledger.write(ANN, "k", value)
        assert (ledger.read(ANN, "k").value, shown(ledger, ANN), store.values) == (value, [value], [value])


@pytest.mark.parametrize("kind", [ConfusesNames, IgnoresScopes, MatchesPrefixes])
@pytest.mark.parametrize("equal", [False, True])
def test_look_alikes_are_kept_apart(kind, equal, record):
    ledger = Ledger(kind(), record)
    places = [(("ann",), "a/b"), (("ANN",), "a/b"), (("ann", "a"), "b"), (("ann2",), "a/b"), (("ann",), "A/B")]
    values = {place: "same" if equal else str(place) for place in places}
    for place, value in values.items():
        assert ledger.read(*place).state == "never_written"
        ledger.write(*place, value)
    for place in places:
        assert {each: ledger.read(*each).value for each in values} == values
        assert shown(ledger, ANN) == sorted(value for (scope, _), value in values.items() if scope[0] == "ann")
        assert ledger.forget(*place).count == 1
        assert ledger.read(*place).state == "tombstoned"
        del values[place]


def test_it_passes_on_no_surface_that_it_cannot_check(record):
    inner = PythonStore(ExtendedStore()).declaration
    declared = Ledger(ExtendedStore(), record).declaration
    assert not {"view", "history", "advance"} & set(declared.operations)
    assert inner.contract == declared.contract == 2
    assert not (declared.views or declared.ways or declared.borrowed_ids)
    assert "list" not in Ledger(Bare(), record).declaration.operations


def test_it_still_says_where_the_store_keeps_deleted_text(record):
    store = ExtendedStore()
    store.declaration = replace(store.declaration, retains=("summary", "queries", "logs/*.log"))
    assert Ledger(store, record).declaration.retains == ("*: summary.*", "queries", "logs/*.log")


def test_the_record_holds_no_value_and_no_way_to_test_a_guess(store, record):
    def files():
        return b"".join(path.read_bytes() for path in record.parent.iterdir())

    ledger = Ledger(store, record)
    values = [f"secret number {number}" for number in range(120)]
    for number, value in enumerate(values):
        ledger.write(ANN, f"k{number}", value, source="chat" if number % 2 else "feed")
    with closing(sqlite3.connect(record)) as database:
        salts = [salt.encode() for (salt,) in database.execute("SELECT salt FROM addresses ORDER BY id")]
    ledger.forget_where("ann", source="feed")
    held = files()
    assert [salt in held for salt in salts] == [False, True] * 60
    assert b"secret" not in held
    assert not any(hashlib.sha256(value.encode()).hexdigest().encode() in held for value in values)


# Existing data.


def test_what_the_store_held_before_is_read_and_forgotten(store, ledger):
    for scope, key in ((ANN, "a"), (ANN, "b"), (WORK, "c"), (BOB, "d")):
        store.write(scope, key, key)
    assert ledger.read(ANN, "a").value == "a"
    assert ledger.forget(ANN, "b").count == 1
    assert ledger.forget_scope(ANN).count == 2
    assert [ledger.read(*place).state for place in ((ANN, "b"), (WORK, "c"))] == ["tombstoned"] * 2
    assert store.values == ["d"]


@pytest.mark.parametrize("kind", [Bare, Listing])
def test_a_key_that_it_never_met_is_new_data_in_a_forgotten_scope(kind, record):
    ledger = Ledger(store := kind(), record)
    ledger.forget_scope(ANN)
    store.write(WORK, "k", "new")
    assert (ledger.read(WORK, "k").value, ledger.sweep(), store.values) == ("new", 0, ["new"])


def test_a_forget_by_source_reaches_what_only_the_store_has_marked(record):
    ledger = Ledger(store := MemoryStore(TAGGED), record)
    store.write(ANN, "a", "1", source="feed")
    store.write(ANN, "b", "2", source="chat")
    assert ledger.forget_where("ann", source="feed").count == 1
    assert [ledger.read(ANN, key).state for key in "ab"] == ["tombstoned", "present"]


def test_a_tombstone_of_the_store_is_kept(record):
    ledger = Ledger(store := MemoryStore(FULL), record)
    store.write(ANN, "k", "old")
    store.forget(ANN, "k")
    refusal("tombstoned", ledger.write, ANN, "k", "again")
    supersede(ledger, ANN, "k", "new")
    assert store.read(ANN, "k").value == "new"


def test_adopting_in_bulk(store, ledger, capsys):
    for number in range(30):
        store.write(("ann", str(number % 12)), str(number // 2), "equal")
    ledger.read(("ann", "0"), "0")
    assert ledger.adopt(ANN, source="import") == 30
    assert "30/30" in capsys.readouterr().err
    assert ledger.adopt(ANN, source="import", progress=False) == 0
    assert ledger.read(ANN, "3").state == "out_of_scope"
    assert (ledger.forget_where("ann", source="import").count, store.values) == (30, [])


def test_a_value_changed_without_it_is_refused_until_it_is_adopted(store, ledger):
    ledger.write(ANN, "k", "first")
    store.write(ANN, "k", "second")
    assert "second" not in str(pytest.raises(StoreDisagrees, ledger.read, ANN, "k").value)
    assert ledger.adopt(addresses=[Address(ANN, "k")], changed=True, progress=False) == 1
    assert ledger.read(ANN, "k").value == "second"


@pytest.mark.parametrize("kind", [Listing, ConfusesNames])
def test_taking_it_off_loses_nothing(kind, record):
    ledger = Ledger(store := kind(), record)
    for key in ("key", "KEY", "Odd key/é", "gone"):
        ledger.write(ANN, key, key)
    ledger.write(ANN, "brief", "brief", ttl=0.001)
    ledger.forget(ANN, "gone")
    time.sleep(0.002)
    left = ledger.take_off()
    assert [*left] == [Address(ANN, "KEY")] * (kind is ConfusesNames)
    assert store.values == ["KEY", "Odd key/é", "key"]
    assert [store.read(ANN, left.get(Address(ANN, key), key)) for key in store.values] == store.values


# A store that fails.


def test_a_forget_that_the_store_fails_still_hides_and_is_finished_later(store, ledger, any_record):
    ledger.write(ANN, "k", "secret")
    store.forget = lambda scope, key: 1 / 0
    pytest.raises(ForgetUnfinished, ledger.forget, ANN, "k")
    assert (ledger.read(ANN, "k").state, shown(ledger, ANN), store.values) == ("tombstoned", [], ["secret"])
    del store.forget
    Ledger(store, any_record).close()
    assert store.values == []
    assert len(ledger.forget(ANN, "k").receipts) == 1


@pytest.mark.parametrize("error", [Busy(5), Refused("invalid"), TimeoutError()])
def test_a_write_that_fails_changes_nothing(store, ledger, error):
    def fail(scope, key, value):
        raise error

    ledger.write(ANN, "k", "kept", source="chat")
    store.write = fail
    pytest.raises(type(error), ledger.write, ANN, "k", "lost", source="feed")
    assert ledger.forget_where("ann", source="feed").count == 0
    assert (ledger.read(ANN, "k").value, events(ledger)) == ("kept", [("write", "k")])


@pytest.mark.parametrize("forget", ["none", "key", "scope", "source"])
def test_a_write_that_lands_after_it_timed_out(store, ledger, forget):
    def time_out(scope, key, value):
        raise TimeoutError

    store.write = time_out
    pytest.raises(TimeoutError, ledger.write, ANN, "k", "late", source="feed")
    del store.write
    {
        "none": dict,
        "key": lambda: ledger.forget(ANN, "k"),
        "scope": lambda: ledger.forget_scope(ANN),
        "source": lambda: ledger.forget_where("ann", source="feed"),
    }[forget]()
    store.write(ANN, "k", "late")
    assert shown(ledger, ANN) == store.values == ["late"] * (forget == "none")
    assert ledger.forget_where("ann", source="feed").count == (forget == "none")


def test_a_forget_is_unfinished_until_a_write_that_hangs_has_ended(store, ledger, monkeypatch):
    def overtaken(scope, key, value):
        assert len(pytest.raises(ForgetUnfinished, ledger.forget_where, "ann", source="feed").value.receipts) == 1
        assert ledger.read(ANN, "k").state == "tombstoned"
        store.data[scope, key] = Item(scope, key, value)

    monkeypatch.setattr("memconform_adapters.guard.ledger.forgetting.WRITER_WAIT_SECONDS", 0)
    store.write = overtaken
    ledger.write(ANN, "k", "secret", source="feed")
    assert (events(ledger), store.values) == ([("write", "k"), ("forget", "k")], [])


# The record.

DAMAGE = {
    "row deleted": "DELETE FROM written",
    "row and address deleted": "DELETE FROM written WHERE id = 1; DELETE FROM addresses WHERE id = 1",
    "row edited": "UPDATE written SET state = replace(state, 'deletion', 'deletiom')",
    "index emptied": "DELETE FROM tags",
    "forgets deleted": "DELETE FROM forgets",
    "key changed": "UPDATE signer SET private = replace(private, substr(private, 1, 8), '00000000')",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_record_does_not_open(store, record, damage):
    with Ledger(store, record) as ledger:
        ledger.write(ANN, "k", "secret")
        ledger.write(BOB, "k", "kept")
        ledger.forget_scope(ANN)
    with closing(sqlite3.connect(record)) as database:
        database.executescript(DAMAGE[damage])
    with pytest.raises(RecordUnusable, match="guard.db is damaged"):
        Ledger(store, record)


@pytest.mark.parametrize("content", [None, b"", b"not a database" * 1000, "older"], ids=lambda each: str(each)[:8])
def test_a_record_lost_while_it_runs_stops_every_call(store, record, content):
    with Ledger(store, record) as ledger:
        ledger.write(ANN, "kept", "value")
    older, ledger = record.read_bytes(), Ledger(store, record)
    ledger.forget_scope(BOB)
    time.sleep(0.02)
    record.unlink() if content is None else record.write_bytes(older if content == "older" else content)
    for call in (ledger.read, ledger.forget, lambda *place: ledger.write(*place, "new")):
        pytest.raises(RecordUnusable, call, ANN, "kept")
    assert store.values == ["value"]


def test_a_copy_of_the_main_file_has_every_forget(store, record, tmp_path):
    ledger = Ledger(store, record)
    ledger.write(ANN, "k", "secret")
    ledger.forget(ANN, "k")
    (tmp_path / "copy.db").write_bytes(record.read_bytes())
    assert Ledger(store, tmp_path / "copy.db").read(ANN, "k").state == "tombstoned"


@pytest.mark.vendor
def test_postgres_without_a_record_fails_closed_and_shows_no_password(store, postgres):
    for database in ("template1", "missing"):
        url = postgres.replace("postgres@/postgres", f"postgres:hunter22@/{database}")
        assert "hunter22" not in str(pytest.raises(RecordUnusable, Ledger, store, url).value)


def test_a_released_record_opens_with_its_forgets_and_marks(tmp_path):
    (path := tmp_path / "guard.db").write_bytes(lzma.decompress((RELEASED / "guard.db.xz").read_bytes()))
    saved, store = json.loads((RELEASED / "guard-store.json").read_text()), Listing()
    for scope, key, value in saved["rows"]:
        store.write(tuple(scope), key, value)
    ledger = Ledger(store, path)
    places = [(ANN, "diet"), (ANN, "name"), (BOB, "price"), (("eve",), "job")]
    assert [ledger.read(*place).state for place in places] == ["tombstoned", "present", "tombstoned", "tombstoned"]
    refusal("provenance_conflict", ledger.write, BOB, "other", "13", source="feed")
    assert ledger.forget_where("ann", taint="pii").count == 2
    ledger.write(ANN, "diet", "again", supersedes=saved["receipt"], justification="asked")
    assert store.values == ["Ann", "again"]


def test_a_guard_and_a_ledger_take_turns_on_one_record(store, any_record):
    guard, ledger = Guard(store, any_record), Ledger(store, any_record)
    ledger.write(ANN, "a", "1", source="feed")
    guard.guarded_write(ANN, "b", "2", source="chat")
    assert (guard.forget_where("ann", source="feed").count, ledger.read(ANN, "a").state) == (None, "tombstoned")
    assert ledger.forget_where("ann", source="chat").count == 1
    pytest.raises(Tombstoned, guard.guarded_write, ANN, "b", "3", source="user")
    assert store.values == []


# Kinds of caller and store.


@pytest.mark.parametrize("kind", [Bare, Awaited, lambda: PythonStore(Bare())])
def test_sync_and_async_over_any_adapter(kind, record):
    async def agent(ledger):
        await asyncio.gather(*(ledger.write(ANN, "k", str(number)) for number in range(5)))
        return (await ledger.forget(ANN, "k")).count

    assert asyncio.run(agent(AsyncLedger(store := kind(), record))) == 1
    supersede(ledger := Ledger(store, record), ANN, "k", "new")
    assert Guard(ledger).safe_read_with_refetch(ANN, "k", None) == "new"


@pytest.mark.parametrize(
    ("misuse", "kind", "cause"),
    [
        (lambda ledger, path: Ledger(Bare(), path.with_name("none.db")), RecordUnusable, "create_record"),
        (lambda ledger, path: Ledger(Bare(), "mysql://db"), SetupError, "postgresql://"),
        (lambda ledger, path: Ledger(Bare(), None), SetupError, "`record`"),
        (lambda ledger, path: Ledger({}, path), SetupError, "not an adapter"),
        (
            lambda ledger, path: Ledger(ExtendedStore(replace(FULL, contract=2, operations=("write", "read"))), path),
            SetupError,
            "`forget`",
        ),
        (lambda ledger, path: ledger.read("ann", "k"), SetupError, "the scope"),
        (lambda ledger, path: ledger.read((), "k"), Refused, "no scopes of 0"),
        (lambda ledger, path: ledger.write(ANN, "\ud800", "v"), Refused, "surrogate"),
        (lambda ledger, path: ledger.write(ANN, "k", {}), SetupError, "the value"),
        (lambda ledger, path: ledger.write(ANN, "k", "v", ttl=float("nan")), Refused, "TTL"),
        (lambda ledger, path: ledger.write(ANN, "k", "v", taints="pii"), SetupError, "provenance"),
        (lambda ledger, path: ledger.write(ANN, "k", "v", derived_from=[Address(BOB, "k")]), Refused, "tenant"),
        (lambda ledger, path: ledger.list(ANN), SetupError, "no `list`"),
        (lambda ledger, path: ledger.log("ann", "x"), Refused, "cursor"),
        (lambda ledger, path: ledger.adopt(ANN), SetupError, "`addresses`"),
    ],
)
def test_misuse_is_named(record, misuse, kind, cause):
    assert cause in str(pytest.raises(kind, misuse, Ledger(Bare(), record), record).value)


def test_a_call_that_waits_long_for_an_address_asks_less_and_less_often():
    clock, asked = SimpleNamespace(now=0.0), 0
    held = SimpleNamespace(try_lock=lambda _: False)
    with pytest.raises(Busy):
        for pause in locking.Locks(held).at(Address(("ann",), "diet"), None):
            clock.now, asked = clock.now + pause.seconds, asked + 1
    assert clock.now >= 30 and asked < 300
