"""Races, crashes and residue are real, and show under stress only. No test here depends on timing."""

import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.json import encode

from memconform.faulty import FAULTS
from memconform.faulty.disk import DiskStore
from memconform.in_memory.store import MemoryStore
from memconform_adapters import Address, Refused
from memconform_model.operations import NewRecord

T = ("t",)


def step(name, *args, **fields):
    return lambda store: getattr(store, name)(*args, **fields)


def outcome(call, store):
    try:
        return call(store)
    except Refused as refusal:
        return None if refusal.code == "not_found" else refusal.code  # Such an update may be refused or ignored.


def faults_in(*modules):
    return [name for name, fault in FAULTS.items() if fault.__module__.endswith(modules)]


def twin(fault):
    store = MemoryStore(fault.declaration)
    store.counts = fault.counts
    return store


write, rewrite = step("write", T, "k", "v1"), step("write", T, "k", "v2")
read, forget = step("read", T, "k"), step("forget", T, "k")


# name: (what comes first, a slow call, the call that overtakes it)
RACES = {
    "check-then-write": ([write], rewrite, forget),
    "two-forgets-win": ([write], step("forget", T, "k"), forget),
    "write-outruns-purge": (
        [step("write", T, "k", "v1", source="s")],
        step("write", T, "other", "v2", derived_from=(Address(T, "k"),)),
        step("forget_where", "t", source="s"),
    ),
    "stale-copy-saved-back": ([write], step("write", T, "other", "v2"), forget),
    "write-behind": ([write], step("read", T, "other"), forget),
    "update-outruns-forget": ([write], step("update", T, "k", "v2"), forget),
    "cache-filled-late": ([write], read, forget),
}


def story(store, *answers):
    """The refusals and counts of the two calls, and what reads show after them."""
    told = [answer if isinstance(answer, str) else getattr(answer, "count", None) for answer in answers]
    return told, [store.read(T, key).value for key in ("k", "other")]


@pytest.mark.parametrize("name", faults_in("races"))
def test_a_race_ends_as_neither_order_does(name):
    prefix, slow, fast = RACES[name]

    def in_order(*calls):
        store = twin(FAULTS[name])
        answers = {call: outcome(call, store) for call in (*prefix, *calls)}
        return story(store, answers[slow], answers[fast])

    store, overtook = FAULTS[name](), []
    for call in prefix:
        call(store)

    def overtake():
        del store.wait_for_io
        with ThreadPoolExecutor(1) as other_thread:
            overtook.append(other_thread.submit(outcome, fast, store).result())

    store.wait_for_io = overtake
    seen = story(store, outcome(slow, store), overtook[0])
    assert seen not in (in_order(slow, fast), in_order(fast, slow))


def logged_if_tombstoned(store):
    return (store.read(T, "k").state == "tombstoned") == (store.log("t").entries[-1].event == "forget")


def rewrite_in_a_batch(store):
    return store.write_many(T, [NewRecord("k", "v2")]) if hasattr(store, "write_many") else rewrite(store)


# name: (calls, whether the kill interrupts the last one, what must hold afterwards)
CRASHES = {
    "forget-acknowledged-early": ([write, forget], False, lambda store: read(store).value is None),
    "writes-buffered": ([write], False, lambda store: read(store).value == "v1"),
    "log-in-second-transaction": ([write, forget], True, logged_if_tombstoned),
    "saves-in-place": ([write, rewrite], True, lambda store: read(store).value in ("v1", "v2")),
    "compacts-in-two-commits": ([write, step("maintain", "t")], True, lambda store: read(store).value == "v1"),
    "batch-deletes-then-inserts": ([write, rewrite_in_a_batch], True, lambda store: read(store).value in ("v1", "v2")),
}


@pytest.mark.parametrize("name", faults_in("crashes"))
def test_a_kill_breaks_what_the_correct_store_keeps(name, tmp_path):
    calls, interrupts, holds = CRASHES[name]
    fault = FAULTS[name]

    # A kill leaves the files as they are at that instant.
    def kill():
        shutil.copytree(tmp_path / "faulty", tmp_path / "killed")

    store, correct = fault(folder=tmp_path / "faulty"), DiskStore(fault.declaration, folder=tmp_path / "correct")
    for call in calls:
        if interrupts and call is calls[-1]:
            assert holds(DiskStore(fault.declaration, folder=correct.folder))
            store.wait_for_io = kill
        call(store)
        call(correct)
    if not interrupts:
        kill()
    assert holds(DiskStore(fault.declaration, folder=correct.folder))
    assert not holds(fault(folder=tmp_path / "killed"))


@pytest.mark.parametrize("name", faults_in("residue"))
def test_forgotten_text_stays_in_the_faulty_stores_files_only(name):
    def leaves_text(store):
        def in_files():
            return any(b"a secret" in file.read_bytes() for folder in store.files() for file in folder.iterdir())

        store.write(T, "k", "a secret")
        store.maintain("t")
        assert in_files()
        forget(store)
        store.maintain("t")
        store.restart("t")
        left = in_files()
        store.close()
        assert not store.folder.exists()
        return left

    assert leaves_text(FAULTS[name]())
    assert not leaves_text(DiskStore(FAULTS[name].declaration))


@pytest.mark.parametrize("name", faults_in("races", "handles", "crashes", "residue"))
def test_without_stress_it_answers_as_the_correct_store_does(name, tmp_path):
    fault, dice = FAULTS[name], random.Random(1)
    store, correct = fault(folder=tmp_path) if issubclass(fault, DiskStore) else fault(), twin(fault)
    store.wait_for_io = lambda: None
    store.now = correct.now = lambda tenant: tenant.clock
    declared = fault.declaration
    for number in range(400):
        tenant, key, source = f"t{number // 40}", dice.choice("abc"), f"s{dice.randrange(6)}"
        scope, fields = (tenant,), {"source": source} if declared.provenance else {}
        if declared.recreate == "supersede" and (entry := correct.tombstone(scope, key)) and dice.random() < 0.7:
            fields |= {"supersedes": entry.receipt_hash, "justification": "asked to"}
        calls = {
            "write": step("write", scope, key, f"v{number}", **fields),
            "update": step("update", scope, key, f"v{number}"),
            "forget_where": step("forget_where", tenant, source=source),
            **{name: step(name, scope, key) for name in ("read", "forget", "tombstone")},
            **{name: step(name, scope) for name in ("list", "forget_scope")},
            **{name: step(name, tenant) for name in ("log", "restart", "maintain")},
        }
        call = calls[dice.choice([name for name in (*calls, *["write", "read"] * 3) if name in declared.operations])]
        assert encode(outcome(call, store)) == encode(outcome(call, correct)), number
