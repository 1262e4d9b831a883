"""A Ledger destroys only what it was asked to."""

import time

import pytest
from guard.ledger_calls import ANN, BOB, WORK, copy_record, events, refusal, shown, supersede
from guard.ledger_stores import ConfusesNames, Extracts, ForgetsScopes, Listing, MatchesPrefixes

from memconform_adapters import Address, Busy, NewRecord, OutcomeUnknown, Refused
from memconform_adapters.guard import ForgetUnfinished, Guard, Ledger, StoreDisagrees


def look_everywhere(store, record):
    """A start, and every call that is not about deleting."""
    with Ledger(store, record) as ledger:
        for item in [*store.data.values()]:
            try:
                ledger.read(item.scope, item.key)
            except StoreDisagrees:
                continue
        listed = shown(ledger, ANN)
        ledger.adopt(ANN, progress=False)
        ledger.log("ann")
        ledger.sweep(dry_run=True)
    return listed


@pytest.mark.parametrize("how", ["key", "scope", "source", "erase", "ttl", "guard"])
def test_a_value_written_around_it_is_hidden_and_kept(store, ledger, any_record, how):
    ledger.write(ANN, "diet", "vegan", source="feed", ttl=0.001 if how == "ttl" else None)
    {
        "key": lambda: ledger.forget(ANN, "diet"),
        "scope": lambda: ledger.forget_scope(ANN),
        "source": lambda: ledger.forget_where("ann", source="feed"),
        "erase": lambda: ledger.erase("ann"),
        "ttl": lambda: time.sleep(0.002),
        "guard": lambda: Guard(store, any_record).forget(ANN, "diet"),
    }[how]()
    store.write(ANN, "diet", "fish")
    store.write(WORK, "city", "Lyon")
    assert (look_everywhere(store, any_record), store.values) == (["Lyon"], ["Lyon", "fish"])
    assert ledger.sweep(dry_run=True) == [Address(ANN, "diet")]
    assert (ledger.sweep(), store.values) == (1, ["Lyon"])


@pytest.mark.parametrize("kind", [Listing, ConfusesNames])
def test_an_older_record_does_not_finish_a_forget_on_a_newer_value(kind, record, tmp_path):
    ledger = Ledger(store := kind(), record)
    ledger.write(ANN, "diet", "vegan")
    store.forget = lambda scope, key: 1 / 0
    pytest.raises(ForgetUnfinished, ledger.forget, ANN, "diet")
    copy_record(record, older := tmp_path / "older.db")
    del store.forget
    ledger.forget(ANN, "diet")
    supersede(ledger, ANN, "diet", "fish")
    for key in ("city", "CITY"):
        ledger.write(ANN, key, key)
    look_everywhere(store, older)
    assert store.values == ["CITY", "city", "fish"]


def test_a_write_that_timed_out_does_not_condemn_another_value(store, ledger, any_record):
    store.write = lambda scope, key, value: 1 / 0
    pytest.raises(ZeroDivisionError, ledger.write, ANN, "k", "late")
    del store.write
    ledger.forget(ANN, "k")
    store.write(ANN, "k", "new")
    look_everywhere(store, any_record)
    assert store.values == ["new"]


def test_a_sweep_leaves_the_only_copy_of_a_value_that_was_never_forgotten(store, record, tmp_path):
    ledger = Ledger(store, record)
    for key in ("key", "KEY"):
        ledger.write(ANN, key, key)
    copy_record(record, older := tmp_path / "older.db")
    assert ledger.take_off() == {}
    assert (Ledger(store, older).sweep(), store.values) == (0, ["KEY", "key"])


@pytest.mark.parametrize("kind", [Listing, Extracts])
def test_a_write_or_a_forget_takes_an_expired_value(kind, record):
    ledger = Ledger(store := kind(), record)
    for key in "ab":
        ledger.write(ANN, key, "old", ttl=0.001)
    time.sleep(0.002)
    assert (shown(ledger, ANN), len(store.values)) == ([], 2)
    ledger.write(ANN, "a", "new")
    ledger.forget(ANN, "b")
    assert store.values == [ledger.read(ANN, "a").value]


def test_the_stores_own_forget_is_not_sent_where_it_would_take_another_scope(record):
    class Sloppy(MatchesPrefixes):
        def forget_scope(self, scope):
            self.data = {slot: item for slot, item in self.data.items() if not item.scope[0].startswith(scope[0])}

    ledger = Ledger(store := Sloppy(), record)
    ledger.write(ANN, "diet", "vegan")
    ledger.write(("anna",), "city", "Lyon")
    assert (ledger.forget_scope(ANN).count, store.values) == (1, ["Lyon"])


def test_a_write_waits_while_the_store_forgets_its_scope(any_record, monkeypatch):
    def forget_scope(scope):
        pytest.raises(Busy, ledger.write, WORK, "city", "Lyon")
        ledger.write(BOB, "city", "Oslo")
        ForgetsScopes.forget_scope(store, scope)

    ledger = Ledger(store := ForgetsScopes(), any_record)
    monkeypatch.setattr("memconform_adapters.guard.sqlite_registry.LOCK_WAIT_SECONDS", 0.01)
    store.forget_scope = forget_scope
    ledger.forget_scope(ANN)
    ledger.write(WORK, "city", "Nice")
    assert store.values == ["Nice", "Oslo"]


# Batches.


def batch(**values):
    return [NewRecord(key, value) for key, value in values.items()]


def refusing(store, code):
    def write(scope, key, value):
        if value == "bad":
            raise Refused(code)
        type(store).write(store, scope, key, value)

    store.write = write


def test_a_batch_over_a_tombstone_changes_nothing(store, ledger):
    ledger.write_many(ANN, batch(kept="old", gone="old"))
    ledger.forget(ANN, "gone")
    before, many = events(ledger), {f"k{number}": "new" for number in range(300)}
    refusal("tombstoned", ledger.write_many, ANN, batch(kept="new", **many, gone="new"))
    assert (store.values, events(ledger)) == (["old"], before)


@pytest.mark.parametrize("code", ["invalid", "limit", "conflict"])
@pytest.mark.parametrize("last", ["second", "fresh"])
def test_a_batch_that_the_store_refuses_half_way_changes_nothing(store, ledger, code, last):
    ledger.write_many(ANN, batch(first="1", second="2"))
    refusing(store, code)
    refusal(code, ledger.write_many, ANN, batch(first="new", other="new", **{last: "bad"}))
    assert store.values == shown(ledger, ANN) == ["1", "2"]
    assert (ledger.read(ANN, "other").state, len(events(ledger))) == ("never_written", 2)


def test_a_batch_that_cannot_be_taken_back_is_not_called_refused(store, ledger):
    refusing(store, "limit")
    store.forget = lambda scope, key: 1 / 0
    pytest.raises(OutcomeUnknown, ledger.write_many, ANN, batch(first="new", second="bad"))
    assert (shown(ledger, ANN), events(ledger)) == (["new"], [("write", "first")])


@pytest.mark.parametrize("code", ["limit", "conflict"])
def test_a_read_that_the_store_refuses_is_no_absence(store, ledger, code):
    def refuse(*_):
        raise Refused(code)

    ledger.write(ANN, "k", "value")
    store.read = store.forget = refuse
    refusal(code, ledger.read, ANN, "k")
    pytest.raises(ForgetUnfinished, ledger.forget, ANN, "k")


# Taking it off.


@pytest.mark.parametrize("since", ["forgotten", "erased", "superseded", "erased and written"])
def test_it_is_not_taken_off_over_a_restored_value(store, ledger, since):
    ledger.write(ANN, "diet", "vegan")
    backup = dict(store.data)
    ledger.erase("ann") if "erased" in since else ledger.forget(ANN, "diet")
    if since == "superseded":
        supersede(ledger, ANN, "diet", "fish")
    elif since == "erased and written":
        ledger.write(ANN, "diet", "fish")
    store.data = backup
    assert pytest.raises(StoreDisagrees, ledger.take_off).value.addresses == (Address(ANN, "diet"),)
    assert store.values == ["vegan"]
    if not ledger.sweep():
        ledger.forget(ANN, "diet")
    assert (ledger.take_off(), store.values) == ({}, [])


def test_taking_it_off_keeps_a_new_value_at_an_expired_address(store, ledger):
    ledger.write(ANN, "code", "1234", ttl=0.001)
    time.sleep(0.002)
    store.write(ANN, "code", "5678")
    pytest.raises(StoreDisagrees, ledger.take_off)
    assert store.values == ["5678"]
