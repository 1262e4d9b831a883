"""`erase`: one call for a person."""

import base64
import hashlib
import sqlite3
from contextlib import closing
from random import Random

import pytest
import rfc8785
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from guard.ledger_calls import BOB, contents, events, refusal, shown, supersede
from guard.ledger_stores import Bare, ConfusesNames, Extracts, Listing
from msgspec.structs import replace

from memconform.in_memory.declarations import FULL
from memconform.in_memory.store import MemoryStore
from memconform_adapters import Address, SetupError
from memconform_adapters.guard import ForgetUnfinished, Guard, Ledger, RecordUnusable

NAME = "ann@example.com"
ANN, CLINIC = (NAME,), (NAME, "oncology")
TEXTS = (NAME, "oncology", "hiv-medication", "pharmacy-feed", "sensitive", "she rang us", "never-stored", "diary-")


def live_a_life(store, ledger, record, entries):
    """Bob's rows lie between hers, and are changed in no order, so that SQLite moves rows between pages."""
    Guard(store, record).forget(ANN, "never-stored")
    ledger.write(CLINIC, "hiv-medication", "first", source="pharmacy-feed", taints=["sensitive"])
    ledger.forget_where(NAME, source="pharmacy-feed")
    tombstone = ledger.read(CLINIC, "hiv-medication").receipt_hash
    ledger.write(CLINIC, "hiv-medication", "second", supersedes=tombstone, justification="she rang us")
    for number in range(entries):
        parents = [Address(ANN, f"diary-{number - 1}")] * bool(number)
        ledger.write(ANN, f"diary-{number}", "text", source=f"pharmacy-feed-{number}", derived_from=parents)
        for key in (number, Random(number).randint(0, number)):
            ledger.write(BOB, f"note-{key}", "kept", source=f"chat-{number}")
    ledger.forget_scope(CLINIC)
    ledger.forget_where("bob", source="gossip")


@pytest.mark.parametrize("entries", [12, pytest.param(300, marks=pytest.mark.slow)])
def test_it_leaves_none_of_her_texts_in_the_record(store, ledger, any_record, entries):
    live_a_life(store, ledger, any_record, entries)
    store.write(CLINIC, "unmet", "text")
    assert NAME.encode() in contents(any_record)
    erased = ledger.erase(NAME)
    left = contents(any_record)
    assert [text for text in TEXTS if text.encode() in left] == []
    assert [text for text in TEXTS if hashlib.sha256(text.encode()).hexdigest().encode() in left] == []
    assert (erased.count, len(erased.receipts), store.values) == (entries + 1, entries + 2, ["kept"] * entries)
    key = Ed25519PublicKey.from_public_bytes(base64.b64decode(ledger.declaration.receipts.public_key))
    for receipt in erased.receipts:
        key.verify(base64.b64decode(receipt.proof["signature"]), rfc8785.dumps(receipt.body))
    with Ledger(store, any_record) as restarted:
        assert (events(restarted, NAME), len(events(restarted, "bob"))) == ([], 2 * entries)
        refusal("provenance_conflict", restarted.write, BOB, "k", "v", source="gossip")
        assert restarted.forget_where("bob", source="chat-0").count == 1


def test_it_leaves_none_in_the_unused_space_of_the_file(store, record):
    (ledger := Ledger(store, record)).write(ANN, "hiv-medication", "text")
    with closing(sqlite3.connect(record)) as database:
        database.executescript("PRAGMA secure_delete = OFF; CREATE TABLE copy AS SELECT * FROM log; DROP TABLE copy")
    ledger.erase(NAME)
    assert NAME.encode() not in contents(record)


@pytest.mark.parametrize("kind", [Listing, ConfusesNames, Extracts])
def test_restored_values_stay_hidden_and_bring_no_name_back(kind, record):
    ledger = Ledger(store := kind(), record)
    for key in ("hiv-medication", "HIV-medication"):
        ledger.write(ANN, key, "older")
    backup = dict(store.data)
    ledger.forget(ANN, "hiv-medication")
    ledger.erase(NAME)
    store.data, ledger = backup, Ledger(store, record)
    assert (ledger.read(ANN, "hiv-medication").state, shown(ledger, ANN)) == ("never_written", [])
    assert (ledger.adopt(ANN, changed=True, progress=False), len(store.values)) == (0, 2)
    assert (ledger.sweep(), store.values) == (2, [])
    assert NAME.encode() not in contents(record)


def test_a_sweep_reaches_a_restored_value_that_a_read_met_in_a_store_that_cannot_list(record):
    ledger = Ledger(store := Bare(), record)
    ledger.write(ANN, "diet", "vegan")
    backup = dict(store.data)
    ledger.erase(NAME)
    store.data = backup
    assert (ledger.read(ANN, "diet").state, ledger.sweep(), store.values) == ("never_written", 1, [])


@pytest.mark.parametrize("kind", [Listing, Extracts, lambda: MemoryStore(FULL)])
def test_she_can_sign_up_again_also_through_a_ledger_that_was_running(kind, any_record):
    first, second = Ledger(store := kind(), any_record), Ledger(store, any_record)
    first.write(ANN, "diet", "vegan", source="chat")
    first.forget_where(NAME, source="chat")
    refusal("provenance_conflict", second.write, ANN, "city", "Lyon", source="chat")
    first.erase(NAME)
    second.write(ANN, "diet", "fish", source="chat")
    assert "fish" in first.read(ANN, "diet").value.lower()
    assert events(first, NAME) == [("write", "diet")]
    assert (first.erase(NAME).count, getattr(store.read(ANN, "diet"), "value", None)) == (1, None)


@pytest.mark.parametrize("kind", [Listing, Extracts])
def test_a_restored_value_does_not_pass_for_her_new_one(kind, record):
    ledger = Ledger(store := kind(), record)
    ledger.write(ANN, "diet", "vegan")
    backup = dict(store.data)
    ledger.erase(NAME)
    ledger.write(ANN, "diet", "fish")
    store.data = backup
    assert (ledger.adopt(ANN, changed=True, progress=False), shown(ledger, ANN)) == (0, [])


def test_an_erasure_that_the_store_fails_can_be_sent_again(store, ledger, any_record):
    ledger.write(ANN, "diet", "vegan")
    store.forget = lambda scope, key: 1 / 0
    pytest.raises(ForgetUnfinished, ledger.erase, NAME)
    assert ledger.read(ANN, "diet").state == "tombstoned"
    del store.forget
    assert (len(ledger.erase(NAME).receipts), store.values) == (1, [])
    assert NAME.encode() not in contents(any_record)


def test_a_write_in_the_middle_of_it_is_erased_too(store, ledger, any_record):
    def forget(scope, key):
        del store.forget
        store.forget(scope, key)
        ledger.write(ANN, "late", "text")

    ledger.write(ANN, "diet", "vegan")
    store.forget = forget
    assert (ledger.erase(NAME).count, store.values) == (2, [])
    assert NAME.encode() not in contents(any_record)


def test_it_reaches_each_known_scope_of_a_store_with_no_subtrees(record):
    class Exact(Listing):
        declaration = replace(Bare.declaration, scope_reach="exact")

        def list(self, scope):
            return [item for item in self.data.values() if item.scope == scope]

    ledger = Ledger(store := Exact(), record)
    ledger.write(CLINIC, "a", "1")
    for scope in (ANN, CLINIC, BOB):
        store.write(scope, "b", scope[0])
    assert (ledger.erase(NAME).count, store.values) == (3, ["bob"])


@pytest.mark.parametrize("tenant", ["", None, ["ann"]])
def test_it_needs_a_name(ledger, tenant):
    pytest.raises(SetupError, ledger.erase, tenant)


@pytest.mark.parametrize("victim", ["bob", "erased"])
def test_a_forget_that_no_erasure_emptied_is_damage(store, record, victim):
    with Ledger(store, record) as ledger:
        ledger.write(BOB, "k", "old")
        ledger.forget_scope(BOB)
        supersede(ledger, BOB, "k", "new")
        ledger.forget_scope(ANN)
        ledger.erase(NAME)
    with closing(sqlite3.connect(record)) as database, database:
        assert database.execute("UPDATE forgets SET event = '' WHERE instr(event, ?)", (victim,)).rowcount == 1
    assert "damaged" in str(pytest.raises(RecordUnusable, Ledger, store, record).value)
