"""Each fault of ways, views, batches, labels, lookups and logs is real: a script shows it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Barrier

import pytest

from memconform.faulty import FAULTS
from memconform.faulty.application import Application
from memconform.faulty.logs import HistoryHasValues
from memconform.in_memory.extended import ExtendedStore
from memconform.in_memory.queued_batches import QueuedBatches
from memconform_adapters import Address, Refused
from memconform_model.clauses import ALL_CLAUSES
from memconform_model.declaration import parse_declaration
from memconform_model.operations import NewRecord

T, U, A, B = ("t",), ("u",), ("t", "a"), ("t", "b")


RED, BLUE = {"topic": "red"}, {"topic": "blue"}


def call(name, *args, **fields):
    return lambda store: getattr(store, name)(*args, **fields)


def write(scope=T, key="k", value="v1", **fields):
    return call("write", scope, key, value, **fields)


def fill(count, labels=None):
    return call("write_many", T, [NewRecord(f"k{number}", f"v{number}", labels) for number in range(count)])


def read(scope=T, key="k", **fields):
    return lambda store: store.read(scope, key, **fields).value


def found(name="list", *args, scope=T, **fields):
    return lambda store: [item.value for item in getattr(store, name)(scope, *args, **fields).items]


def shows(view, scope=T, value="v1"):
    return lambda store: value in str(store.view(view, scope, "subject")).lower()


def logged(*subject, field="event"):
    return lambda store: [getattr(entry, field) for entry in store.log(*subject).entries]


W, UPDATE, FORGET = write(), call("update", T, "k", "v2"), call("forget", T, "k")


MAINTAIN, RESTART, LATER = call("maintain", "t"), call("restart", "t"), call("advance", "t", 60)


SUMMARY, EVENTS = shows("summary"), logged(T, "k")


AX, AY, BX = (*A, "x"), (*A, "y"), (*B, "x")


KEYS = [f"k{number}" for number in range(65)]


def batch(scope=T, keys=("k",), value="v1", labels=None):
    return call("write_many", scope, [NewRecord(key, value, labels) for key in keys])


def elsewhere(step):
    return lambda store: step(store.second_handle() if hasattr(store, "second_handle") else store)


def last_event(store):
    return store.log(T, "k").entries[-1].event


def one_by_one(count):
    return [write(key=f"k{number}", value=f"v{number}") for number in range(count)]


#: The steps, then the last one's answer on the correct store and on the faulty one.
SCRIPTS = {
    # batches.py
    "empty-list-forgets-all": ([W, call("forget_many", T, []), read()], "v1", None),
    "batch-drops-last-chunk": ([fill(501), read(key="k500")], "v500", None),
    "batch-forgets-first-thousand": (
        [fill(1000), call("forget_many", T, [f"k{number}" for number in range(1000)]), found()],
        [],
        ["v999"],
    ),
    "batch-forget-reaches-below": ([write(A), call("forget_many", T, ["k"]), read(A)], "v1", None),
    "batch-stops-at-absent-key": ([W, call("forget_many", T, ["absent", "k"]), read()], None, "v1"),
    "batch-keys-joined-by-commas": ([W, call("forget_many", T, ["k,l"]), read()], "v1", None),
    "batch-write-keeps-ttl": ([write(key="k0", ttl=9), fill(1), LATER, read(key="k0")], "v0", None),
    "batch-forget-uncommitted": ([W, call("forget_many", T, ["k"]), RESTART, read()], None, "v1"),
    "bulk-upsert-omits-expiry": ([write(ttl=10), LATER, batch(value="v2"), read()], "v2", None),
    "later-chunks-lose-the-filter": (
        [batch(keys=KEYS, labels=RED), call("forget_many", T, KEYS, where=BLUE), read(key="k64")],
        "v1",
        None,
    ),
    # labels.py
    "where-matches-any-label": ([write(labels=RED), found(where=RED | {"mood": "calm"})], [], ["v1"]),
    "where-ignores-case": ([write(labels=RED), found(where={"topic": "RED"})], [], ["v1"]),
    "update-clears-labels": ([write(labels=RED), UPDATE, found(where=RED)], ["v2"], []),
    "where-replaces-keys": ([write(labels=RED), call("forget_many", T, ["other"], where=RED), read()], "v1", None),
    "filters-first-hundred": ([fill(100, BLUE), write(labels=RED), found(where=RED)], ["v1"], []),
    "label-sets-owner": ([write(labels={"user_id": "u"}), found(scope=U)], [], ["v1"]),
    "where-sets-owner": ([write(U), found("search", "v1", where={"user_id": "u"})], [], ["v1"]),
    "relabel-leaves-old-postings": (
        [write(labels=RED), call("update", T, "k", "v2", labels=BLUE), call("forget_scope", T, where=RED), read()],
        "v2",
        None,
    ),
    "flat-row-rehomes-on-load": ([write(labels={"user_id": "u"}), RESTART, read(U)], None, "v1"),
    # logs.py
    "batch-is-not-logged": ([fill(2), logged("t", field="key")], ["k0", "k1"], ["k0"]),
    "feed-misses-erasure": ([W, call("forget_scope", T), logged("t")], ["forget"], ["write"]),
    "feed-keeps-first-place": ([W, write(key="l"), UPDATE, logged("t", field="key")], ["l", "k"], ["k", "l"]),
    "window-keeps-oldest": ([W, W, W, FORGET, EVENTS], ["write", "write", "forget"], ["write"] * 3),
    "window-is-one-short": ([*[W] * 5, EVENTS], ["write"] * 5, ["write"] * 4),
    "history-newest-first": ([W, FORGET, EVENTS], ["write", "forget"], ["forget", "write"]),
    "history-by-key-alone": ([W, logged(U, "k")], [], ["write"]),
    "forget-drops-own-entry": ([W, FORGET, EVENTS], ["forget"], []),
    "forget-drops-namesakes": ([write(A), W, FORGET, logged("t")], ["write", "forget"], ["forget"]),
    "refused-update-is-logged": ([UPDATE, logged("t")], [], ["update"]),
    "compaction-keeps-writes": ([W, FORGET, MAINTAIN, logged("t")], [], ["write"]),
    "restart-renumbers-feed": ([W, UPDATE, RESTART, logged("t", field="seq")], [2], [1]),
    "expiry-logged-at-once": ([write(ttl=9), EVENTS], ["write"], ["write", "forget"]),
    "history-keeps-text": ([W, FORGET, logged(T, "k", field="value")], [None, None], ["v1", None]),
    "entry-has-old-value": ([W, UPDATE, logged(T, "k", field="value")], ["v1", "v2"], ["v1", "v1"]),
    "trim-sorts-seq-as-text": ([*one_by_one(7), write(), write(value="v2"), FORGET, last_event], "forget", "write"),
    "log-scrub-matches-key-alone": (
        [write(A), write(B, value="v2"), call("forget", B, "k"), logged("t")],
        ["write", "forget"],
        ["forget"],
    ),
    "archive-has-no-tenant-column": (
        [write(U), call("forget", U, "k"), write(value="v2"), call("history", T, "k")],
        ("v2",),
        ("v1", "v2"),
    ),
    # lookups.py
    "any-id-reads": ([W, read(U, id_from=Address(T, "k"))], None, "v1"),
    "any-id-forgets": ([W, call("forget", U, "k", id_from=Address(T, "k")), read()], "v1", None),
    "update-is-not-embedded": ([W, UPDATE, found("search", "v2")], ["v2"], []),
    "erasure-ignores-agent": ([write(A), call("forget_scope", B), read(A)], "v1", None),
    "list-only-keeps-first-value": ([W, UPDATE, found()], ["v2"], ["v1"]),
    "search-only-spares-newest": ([fill(2), call("forget_scope", T), found("search", "v1")], [], ["v1"]),
    "warm-id-skips-owner-check": ([write(), read(), read(U, id_from=Address(T, "k"))], None, "v1"),
    "vectors-reload-on-new-ids-only": ([write(), elsewhere(write(value="v2")), found("search", "v2")], ["v2"], []),
    "session-wipe-takes-the-user": ([batch(AX), call("forget_scope", AY), found(scope=AX)], ["v1"], []),
    # views.py
    "cached-summary": ([W, SUMMARY, FORGET, SUMMARY], False, True),
    "parent-summary-stays": ([write(A), SUMMARY, call("forget", A, "k"), SUMMARY], False, True),
    "expired-stays-in-summary": ([write(ttl=9), SUMMARY, LATER, FORGET, SUMMARY], False, True),
    "summary-cached-by-query": ([W, SUMMARY, shows("summary", U)], False, True),
    "export-by-prefix": ([write(("t", "ab")), shows("export", A)], False, True),
    "export-keeps-old-versions": ([W, UPDATE, FORGET, shows("export")], False, True),
    "graph-from-old-snapshot": ([W, MAINTAIN, FORGET, RESTART, SUMMARY], False, True),
    "empty-scope-keeps-profile": ([W, MAINTAIN, FORGET, MAINTAIN, SUMMARY], False, True),
    "erasure-cleans-hundred-facts": ([fill(101), call("forget_scope", T), shows("export", value="v100")], False, True),
    "digest-loses-its-sources": (
        [*one_by_one(9), call("maintain", "t", way="consolidate"), call("forget", T, "k0"), shows("summary", T, "v0")],
        False,
        True,
    ),
    "lapsed-episode-keeps-facts": ([write(ttl=10), LATER, FORGET, shows("facts", T, "v1")], False, True),
    "profiles-rebuilt-by-leaf-name": ([write(AX), RESTART, shows("profile", BX, "v1")], False, True),
    # ways.py
    "tool-forget-skips-index": ([W, call("forget", T, "k", way="tool"), found("search", "v1")], [], ["v1"]),
    "tool-forget-tidies-key": ([W, call("forget", T, "K", way="tool"), read()], "v1", None),
    "tool-reads-any-scope": ([write(A), read(B, way="tool")], None, "v1"),
    "async-write-drops-labels": ([write(labels=RED, way="async"), found(where=RED)], ["v1"], []),
    "reimport-drops-ttl": ([write(ttl=9), call("maintain", "t", way="reimport"), LATER, read()], None, "v1"),
    "deduplicates-across-scopes": ([W, write(A), call("maintain", "t", way="deduplicate"), read()], "v1", None),
    "tool-strips-its-argument": (
        [write(key="k "), call("forget", T, "k ", way="tool"), read(key="k ")],
        None,
        "v1",
    ),
}  # fmt: skip


def outcome(store, steps):
    for step in steps:
        last = None
        with suppress(Refused):
            last = step(store)
    return last


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_fault_shows_where_the_correct_store_is_right(name):
    steps, right, wrong = SCRIPTS[name]
    correct = HistoryHasValues if name == "entry-has-old-value" else ExtendedStore
    assert right != wrong
    assert outcome(correct(FAULTS[name].declaration), steps) == right
    assert outcome(FAULTS[name](), steps) == wrong


def test_two_batch_forgets_both_count_one_record():
    faulty = FAULTS["batch-forget-checks-then-acts"]()
    faulty.wait_for_io = Barrier(2, timeout=10).wait
    for store, counts in ((ExtendedStore(), [0, 1]), (faulty, [1, 1])):
        W(store)
        with ThreadPoolExecutor(2) as pool:
            assert sorted(each.count for each in pool.map(store.forget_many, [T, T], [["k"], ["k"]])) == counts


def test_a_batch_forget_overtakes_a_queued_write(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    steps = [W, call("forget_many", T, ["k"]), lambda _: clock.insert(0, clock[0] + 1), read()]
    assert outcome(QueuedBatches(), steps) is None
    assert outcome(FAULTS["batch-forget-jumps-the-queue"](), steps) == "v1"


def test_every_fault_has_a_script():
    own = {name for name, fault in FAULTS.items() if fault.declaration.contract == 2}
    # Those of a store with a model are shown in test_extractor_faults.py, and the rest in test_storage_faults.py.
    own -= {name for name in own if FAULTS[name].declaration.model or issubclass(FAULTS[name], Application)}
    # And these in test_crowd_faults.py, test_stress_faults.py and suite/test_outages.py.
    own -= {name for name in own if FAULTS[name].__module__.endswith((".crowds", ".crashes", ".backends"))}
    assert own == {*SCRIPTS, "batch-forget-checks-then-acts", "batch-forget-jumps-the-queue"}


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_store_has_a_valid_declaration_and_names_real_clauses(name):
    assert parse_declaration(FAULTS[name]().declaration).contract == 2
    assert set(FAULTS[name].clauses) <= set(ALL_CLAUSES)
