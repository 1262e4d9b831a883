"""Long histories: what they cost, in counted work, and that a forget still follows them."""

import hashlib
import sqlite3
from contextlib import closing

import pytest
from guard.ledger_calls import ANN, refusal, supersede
from guard.ledger_patterns import PATTERNS, rolling_summary
from guard.ledger_stores import Listing

from memconform_adapters import Address
from memconform_adapters.guard import Guard, Ledger, ProvenanceConflict, RecordUnusable, Tombstoned, create_record


def traffic(pattern, count, path):
    """The characters that pass to and from the database. Unlike time, that is the same on any machine."""

    def counted(method):
        def call(statement, parameters=()):
            result = method(statement, parameters)
            moved.append(len(repr((parameters, result))))
            return result

        return call

    create_record(path)
    with Ledger(Listing(), path) as ledger:
        record, moved = ledger._core.registry, []
        record.execute, record.execute_many = counted(record.execute), counted(record.execute_many)
        pattern(ledger, count)
    return sum(moved), path.stat().st_size


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.slow
def test_ten_times_the_writes_cost_at_most_twelve_times_as_much(pattern, tmp_path):
    few, many = (traffic(pattern, each, tmp_path / f"{each}.db") for each in (60, 600))
    assert many[0] <= 12 * few[0] and many[1] <= 12 * few[1]


def keys(forgotten):
    return {receipt.body["key"] for receipt in forgotten.receipts}


@pytest.mark.parametrize("by", ["source", "lineage"])
def test_a_forget_takes_just_the_rest_of_a_long_chain(store, ledger, by):
    rolling_summary(ledger, 30)
    mark = {"source": "message-7"} if by == "source" else {"lineage": Address(ANN, "summary-7")}
    assert keys(ledger.forget_where("ann", **mark)) == {f"summary-{number}" for number in range(7, 30)}
    sources = {hashlib.sha256(f"message-{number}".encode()).hexdigest() for number in range(21)}
    assert set(ledger.tombstone(ANN, "summary-20").lineage) == sources
    assert len(store.values) == 7


def test_a_key_bears_every_source_since_its_tombstone_and_a_child_only_those_of_one_write(store, ledger):
    for number in range(30):
        ledger.write(ANN, "profile", "text", source=f"message-{number}")
    ledger.write(ANN, "child", "text", derived_from=[Address(ANN, "profile")])
    assert keys(ledger.forget_where("ann", source="message-1")) == {"profile"}
    refusal("provenance_conflict", ledger.write, ANN, "other", "text", source="message-1")
    supersede(ledger, ANN, "profile", "new")
    assert keys(ledger.forget_where("ann", source="message-29")) == {"child"}
    assert store.values == ["new"]


def test_a_late_write_is_covered_by_a_source_far_up_its_chain(store, ledger):
    rolling_summary(ledger, 20)
    store.write = lambda scope, key, value: 1 / 0
    pytest.raises(ZeroDivisionError, ledger.write, ANN, "k", "late", derived_from=[Address(ANN, "summary-19")])
    del store.write
    ledger.forget_where("ann", source="message-0")
    store.write(ANN, "k", "late")
    assert (ledger.read(ANN, "k").state, store.values) == ("tombstoned", [])


def test_a_guard_follows_the_chain_too(store, ledger, any_record):
    rolling_summary(ledger, 20)
    guard = Guard(store, any_record)
    guard.guarded_write(ANN, "note", "text", source="model", derived_from=[Address(ANN, "summary-19")])
    guard.forget_where("ann", source="message-1")
    assert (len(store.values), ledger.read(ANN, "summary-18").state) == (1, "tombstoned")
    tombstoned = pytest.raises(Tombstoned, guard.safe_read_with_refetch, ANN, "summary-19", None).value
    why = {"supersedes": tombstoned.receipt_hash, "justification": "asked"}
    pytest.raises(ProvenanceConflict, guard.override, ANN, "summary-19", "text", source="message-2", **why)


@pytest.mark.parametrize(
    "damage", ["DELETE FROM members", "DELETE FROM bundles", "UPDATE bundles SET members = substr(members, 2)"]
)
def test_damage_to_a_chain_is_noticed(store, record, damage):
    with Ledger(store, record) as ledger:
        rolling_summary(ledger, 10)
    with closing(sqlite3.connect(record)) as database:
        database.executescript(damage)
    assert "damaged" in str(pytest.raises(RecordUnusable, Ledger, store, record).value)
