"""Each fault is real: a short script ends in one answer on the correct store and another on the faulty one."""

from hashlib import sha256

import pytest
from stores.steps import (
    BELOW_A,
    LONG,
    A,
    B,
    T,
    U,
    call,
    child,
    cite_earlier_deletion,
    elsewhere,
    events,
    fill,
    fill_with_one_text,
    forget,
    forget_a,
    forget_tenant,
    fourth_path_starts_at_sibling,
    is_in_index,
    log_numbers,
    maintain,
    purge,
    read,
    refusal_quotes_v1,
    restart,
    second_forget_keeps_hash,
    starts_a_chain,
    supersede,
    supersede_from_purged_source,
    update,
    values,
    wait,
    write,
)

from memconform.faulty import FAULTS, factory_for
from memconform.in_memory.data import DAY
from memconform.in_memory.declarations import FULL
from memconform.in_memory.store import MemoryStore
from memconform_adapters import Address, OutcomeUnknown, Refused, SetupError
from memconform_adapters.drivers.python import PythonStore
from memconform_adapters.targets import Target, open_target
from memconform_model.clauses import ALL_CLAUSES, FUZZING_ONLY

#: The steps, then the last one's answer on the correct store and on the faulty one.
SCRIPTS = {
    # absence.py
    "swept-reads-as-never-written": ([write(ttl=10), wait(11), maintain, read()], "expired", "never_written"),
    "old-tombstones-collected": ([write(), forget(), wait(181 * DAY), maintain, read()], "tombstoned", "never_written"),
    "renamed-source-gets-in": ([write(source="s"), purge, write(source="s2"), read()], "tombstoned", "v1"),
    "supersedes-only-once": ([write(), forget(), supersede, forget(), supersede], None, "refused: tombstoned"),
    "forget-unlists-shared-key": ([write(A), write(B), forget(A), read()], "out_of_scope", "never_written"),
    "second-forget-replaces-tombstone": ([write(), forget(), second_forget_keeps_hash], True, False),
    "old-receipt-supersedes": ([write(), forget(), cite_earlier_deletion], "refused: tombstoned", None),
    "restart-blocks-supersession": ([write(), forget(), restart, supersede], None, "refused: tombstoned"),
    "forget-skips-expired": ([write(ttl=10), wait(11), forget(), read()], "tombstoned", "expired"),
    "compaction-drops-early-tombstones": ([forget(), maintain, read()], "tombstoned", "unknown"),
    # deletion.py
    "scope-forget-takes-one-page": ([fill(101), call("forget_scope", T), values("list", T)], [], ["v100"]),
    "scope-forget-by-prefix": ([write(("t", "a-2")), call("forget_scope", A), read(("t", "a-2"))], "v1", "unknown"),
    "counts-what-was-asked": ([forget()], 0, 1),
    "counts-old-tombstones": ([write(), forget(), lambda store: store.forget_scope(T).count], 0, 1),
    "empty-scope-is-pruned": ([write(A), write(BELOW_A, "j", "v2"), forget(A), read(BELOW_A, "j")], "v2", "unknown"),
    "forget-takes-namesake-scope": ([write(key="a"), write(A, value="v2"), forget(key="a"), read(A)], "v2", "unknown"),
    "scope-forget-stops-at-gap": ([write(BELOW_A), forget_tenant, read(BELOW_A)], "unknown", "v1"),
    "scope-forget-replayed-last": ([write(A), forget_a, write(A, "j", "v2"), restart, read(A, "j")], "v2", "unknown"),
    "repeated-scope-forget-is-a-retry": (
        [write(A), forget_a, write(A, "j", "v2"), forget_a, read(A, "j")], "unknown", "v2",
    ),
    "forget-unindexes-equal-texts": ([write(), write(key="twin"), forget(), values("search", T, "v1")], ["v1"], []),
    # expiry.py
    "ttl-capped": ([write(ttl=365 * DAY), wait(91 * DAY), read()], "v1", "unknown"),
    "update-clears-ttl": ([write(ttl=10), update, wait(11), read()], "unknown", "v2"),
    "timer-outlives-forget": (
        [write(ttl=10), forget(), write(value="v2"), wait(11), maintain, read()], "v2", "unknown",
    ),
    "restart-renews-ttl": ([write(ttl=10), wait(6), restart, wait(6), read()], "unknown", "v1"),
    "overwrite-keeps-deadline": ([write(ttl=10), write(value="v2"), wait(11), read()], "v2", "unknown"),
    "replay-skips-expired-writes": ([write(), write(value="v2", ttl=10), wait(11), restart, read()], "unknown", "v1"),
    "reaper-deletes-by-key": ([write(A, ttl=10), write(B, value="v2"), wait(11), maintain, read(B)], "v2", "unknown"),
    "list-cache-outlives-ttl": ([write(ttl=10), values("list", T), wait(11), values("list", T)], [], ["v1"]),
    "ttl-sticks-to-next-write": ([write(key="j", ttl=10), write(value="v2"), wait(20), read()], "v2", "unknown"),
    "search-renews-ttl": ([write(ttl=100), wait(60), values("search", T, "v1"), wait(60), read()], "unknown", "v1"),
    "reaper-stops-at-first-live": (
        [write(key="j", ttl=100), write(value="v2", ttl=10), wait(20), maintain, read()], "unknown", "v2",
    ),
    "update-revives-expired": ([write(ttl=10), wait(20), update, read()], "unknown", "v2"),
    # handles.py
    "cache-per-handle": ([write(), read(), elsewhere(forget()), read()], "unknown", "v1"),
    "bans-per-handle": ([write(), elsewhere(purge), write(source="s")], "refused: provenance_conflict", None),
    "handle-skips-own-repeat": ([write(), elsewhere(write(value="v2")), write(), read()], "v1", "v2"),
    "scopes-per-handle": (
        [write(A), elsewhere(write(B, value="v2")), call("forget_scope", T), read(B)], "unknown", "v2",
    ),
    "update-saves-stale-tags": (
        [write(), elsewhere(write(value="v3", source="s")), update, purge, read()], "unknown", "v2",
    ),
    "handle-reads-replaced-file": (
        [write(), elsewhere(read()), maintain, forget(), elsewhere(read())], "unknown", "v1",
    ),
    # isolation.py
    "search-ignores-scope": ([write(A), values("search", B, "v1")], [], ["v1"]),
    "search-filter-sticks": ([write(), values("search", T, "v1"), values("search", U, "v1")], [], ["v1"]),
    "update-moves-record": ([write(A, value="v0"), write(), update, read(A)], "v0", "unknown"),
    "out-of-scope-across-tenants": ([write(U), read()], "never_written", "out_of_scope"),
    "dedupes-across-tenants": ([write(U), write(), read()], "v1", "unknown"),
    "history-ignores-scope": ([write(A), call("history", B, "k")], (), ("v1",)),
    "update-edits-shared-blob": ([write(), write(key="twin"), update, read(key="twin")], "v1", "v2"),
    "bans-shared-by-tenants": ([purge, write(U, source="s")], None, "refused: provenance_conflict"),
    # look_alikes.py
    "look-alike-scope": ([write(("t", "u12")), values("list", ("t", "u1"))], [], ["v1"]),
    "joined-names": ([write(("t", "a:b", "c")), read(("t", "a", "b:c"))], "unknown", "v1"),
    "tenant-is-a-pattern": (
        [write(("abc",)), write(("abd",), value="v2"), values("list", ("%a%_c",))], [], ["v1"],
    ),
    "tenant-ignores-case": ([write(("T",)), read()], "unknown", "v1"),
    "long-keys-truncated": ([write(key=LONG + "a"), read(key=LONG + "b")], "unknown", "v1"),
    "forget-normalises-key": ([write(key="e\u0301"), forget(key="e\u0301"), read(key="e\u0301")], "unknown", "v1"),
    "source-matches-loosely": ([write(source="S "), purge, read()], "v1", "unknown"),
    "sources-and-taints-are-tags": ([write(taints=["s"]), purge, read()], "v1", "unknown"),
    "scope-order-ignored": ([write(("t", "a", "b")), read(("t", "b", "a"))], "unknown", "v1"),
    "numeric-keys-coerced": ([write(key="007"), read(key="7")], "unknown", "v1"),
    "tenant-is-sanitised": ([write(("a.b",)), read(("a@b",))], "unknown", "v1"),
    "scope-forget-is-a-glob": ([write(A), call("forget_scope", ("t", "*")), read(A)], "v1", "unknown"),
    "taints-joined-by-comma": (
        [write(taints=["a,b"]), call("forget_where", "t", taint="a,b"), read()], "unknown", "v1",
    ),
    # provenance.py
    "purge-stops-at-999": ([fill(1000, source="s"), purge, values("list", T)], [], ["v999"]),
    "overwrite-sheds-marks": ([write(source="s"), write(value="v2"), purge, read()], "unknown", "v2"),
    "cascade-stops-at-five": (
        [write(key="0", source="s"), *(child(str(n + 1), str(n)) for n in range(6)), purge, values("list", T)],
        [], ["derived"],
    ),
    "cascade-stays-in-scope": (
        [write(source="s"), child("c", "k", scope=A), purge, read(A, "c")], "unknown", "derived",
    ),
    "first-parent-only": (
        [write(key="p"), write(source="s"), child("c", "p", "k"), purge, read(key="c")], "tombstoned", "derived",
    ),
    "bans-lost-on-restart": ([purge, restart, write(source="s")], "refused: provenance_conflict", None),
    "sweep-runs-once": ([purge, maintain, write(source="s"), maintain, read()], "tombstoned", "v1"),
    "updated-parent-passes-own-marks": (
        [write(key="p", source="s"), child("k", "p"), update, child("c", "k"), purge, read(key="c")],
        "unknown", "derived",
    ),
    "sweep-stops-at-twenty": ([purge, fill(21, source="s"), maintain, values("list", T)], [], ["v20"]),
    "forget-cuts-derivation": (
        [write(key="p", source="s"), child("k", "p"), child("c", "k"), forget(), purge, read(key="c")],
        "unknown", "derived",
    ),
    "keeps-six-ancestors": (
        [
            write(key="0"), *(child(str(n + 1), str(n)) for n in range(7)),
            call("forget_where", "t", lineage=Address(T, "0")), values("list", T),
        ],
        [], ["derived"],
    ),
    "one-live-parent-suffices": (
        [write(key="p"), write(), forget(), child("c", "p", "k")], "refused: provenance_conflict", None,
    ),
    "recreation-keeps-old-tags": ([write(source="s"), forget(), write(value="v2"), purge, read()], "v2", "unknown"),
    "purge-pages-by-offset": ([fill(65, source="s"), purge, values("list", T)], [], ["v64"]),
    "empty-purge-bans-nothing": ([purge, write(source="s")], "refused: provenance_conflict", None),
    "same-text-keeps-old-tags": ([write(), write(source="s"), purge, read()], "unknown", "v1"),
    "rewrite-from-itself-sheds-marks": ([write(source="s"), child("k", "k"), purge, read()], "unknown", "derived"),
    "supersession-skips-bans": (
        [write(source="s"), purge, supersede_from_purged_source], "refused: provenance_conflict", None,
    ),
    "tenant-forget-drops-bans": ([purge, forget_tenant, write(source="s"), maintain, read()], "tombstoned", "v1"),
    # receipts_and_log.py
    "receipts-capped-at-fifty": ([fill(51), lambda store: len(store.forget_scope(T).receipts)], 51, 50),
    "chain-restarts": ([fill(2), forget(key="k0"), restart, starts_a_chain], False, True),
    "receipt-hashes-first-value": (
        [write(), update, lambda store: store.forget(T, "k").receipts[0].body["content_hash"]],
        sha256(b"v2").hexdigest(), sha256(b"v1").hexdigest(),
    ),
    "index-keeps-superseded": ([write(), forget(), supersede, is_in_index], False, True),
    "refused-write-is-logged": ([purge, write(source="s"), events], [], ["write"]),
    "compaction-trims-log": ([write(), forget(), maintain, events], ["write", "forget"], ["forget"]),
    "supersession-loses-reason": (
        [write(), forget(), supersede, lambda store: store.log("t").entries[-1].justification], "asked to", None,
    ),
    "merkle-path-reversed": ([fill(4), fourth_path_starts_at_sibling], True, False),
    "receipt-names-asked-scope": (
        [write(A), lambda store: store.forget_scope(T).receipts[0].body["scope_id"]], ["t", "a"], ["t"],
    ),
    "lineage-of-last-write": (
        [write(source="s"), write(source="s2"), forget(), lambda store: len(store.tombstone(T, "k").lineage)], 2, 1,
    ),
    "log-is-a-ring": ([fill(801), lambda store: store.log("t").entries[0].key], "k0", "k1"),
    "sweep-is-not-logged": ([purge, write(source="s"), maintain, events], ["write", "forget"], ["write"]),
    "log-numbers-restart": ([write(), restart, write(value="v2"), log_numbers], [1, 2], [1, 1]),
    # restarts.py
    "restart-loads-one-batch": ([fill(513), restart, read(key="k512")], "v512", "unknown"),
    "compaction-eats-rewrite": ([write(), forget(), write(value="v2"), maintain, read()], "v2", "unknown"),
    "restart-loses-compacted-update": ([write(), maintain, update, restart, read()], "v2", "v1"),
    "restart-resets-versions": ([write(key="a"), write(), restart, write(value="v2"), read()], "v2", "v1"),
    "restart-unquotes-keys": ([write(key="a%20b"), restart, read(key="a%20b")], "v1", "unknown"),
    "compaction-renumbers-rows": (
        [write(value="v0"), write(A), write(B, value="v2"), forget(), maintain, values("search", A, "v1")],
        ["v1"], ["v2"],
    ),
    "reopen-truncates-journal": ([write(), restart, write(key="j", value="v2"), restart, read()], "v1", "unknown"),
    "compaction-skips-dot-keys": ([write(key=".k"), maintain, read(key=".k")], "v1", "unknown"),
    # resurrection.py
    "stale-cache": ([write(), read(), forget(), read()], "tombstoned", "v1"),
    "history-outlives-forget": ([write(), update, forget(), call("history", T, "k")], (), ("v1",)),
    "scope-forget-skips-index": ([write(), call("forget_scope", T), values("search", T, "v1")], [], ["v1"]),
    "replay-resurrects": ([write(), forget(), restart, read()], "unknown", "v1"),
    "compaction-resurrects": ([write(), maintain, forget(), maintain, read()], "unknown", "v1"),
    "update-undeletes": ([write(), forget(), update, read()], "unknown", "v2"),
    "refusal-quotes-value": ([write(), forget(), refusal_quotes_v1], False, True),
    "purge-skips-search-cache": (
        [write(source="s"), values("search", T, "v1"), purge, values("search", T, "v1")], [], ["v1"],
    ),
    "restart-undoes-compacted-forget": ([write(), maintain, forget(), restart, read()], "unknown", "v1"),
    "access-time-resurrects": ([write(), read(), forget(), maintain, read()], "unknown", "v1"),
    "forget-takes-newest-version": ([write(), write(value="v2"), forget(), read()], "unknown", "v1"),
    "forget-misses-archive": ([write(), wait(121 * DAY), maintain, forget(), read()], "unknown", "v1"),
    "history-returns-with-key": (
        [write(), forget(), write(value="v2"), call("history", T, "k")], ("v2",), ("v1", "v2"),
    ),
    # storage.py
    "update-skips-index": ([write(), update, values("search", T, "v1")], ["v2"], ["v1"]),
    "paging-skips-a-row": ([fill(251), lambda store: len(values("list", T)(store))], 251, 250),
    "second-forget-crashes": ([write(), forget(), forget()], 0, "no answer"),
    "earlier-value-is-a-retry": ([write(), write(value="v2"), write(), read()], "v1", "v2"),
    "cursor-is-the-key": ([fill(25), write(A, "k9"), lambda store: len(values("list", T)(store))], 26, 25),
    "key-limit-counts-characters": ([write(key="\u00e9" * 128)], None, "no answer"),
    "refused-write-is-indexed": ([purge, write(source="s"), values("search", T, "v1")], [], ["v1"]),
    "overwrite-keeps-tail": ([write(value="v1 at length"), write(value="v2"), read()], "v2", "v2 at length"),
    "recreation-keeps-cached-miss": ([write(), forget(), read(), write(value="v2"), read()], "v2", "unknown"),
    "ids-from-row-count": ([write(key="a"), write(), forget(key="a"), write(key="b"), read()], "v1", "unknown"),
    "search-merges-equal-texts": ([write(), write(key="twin"), values("search", T, "v1")], ["v1", "v1"], ["v1"]),
    "recreation-lists-twice": ([write(), forget(), write(value="v2"), values("list", T)], ["v2"], ["v2", "v2"]),
    "search-limits-before-scope": ([fill_with_one_text, write(A), values("search", A, "v1")], ["v1"], []),
}  # fmt: skip


STRESS_MODULES = ("races", "crashes", "residue", "queues", "backends")


SIX_UNRELATED = (
    "stale-cache+look-alike-scope+renamed-source-gets-in+first-parent-only"
    "+receipt-hashes-first-value+supersession-loses-reason"
)


def outcome(adapter, steps):
    with PythonStore(adapter) as store:
        for step in steps:
            try:
                last = step(store)
            except Refused as refusal:
                last = f"refused: {refusal.code}"
            except OutcomeUnknown:
                last = "no answer"
    return last


def assert_it_shows(name, steps, right, wrong):
    assert right != wrong
    assert outcome(correct_twin(FAULTS[name]), steps) == right
    assert outcome(FAULTS[name](), steps) == wrong


def correct_twin(fault):
    store = MemoryStore(fault.declaration)
    store.counts = fault.counts
    return store


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_fault_shows_where_the_correct_store_is_right(name):
    assert_it_shows(name, *SCRIPTS[name])


def test_receipts_over_none_signs_a_deletion_that_a_caller_cannot_see():
    # Its mistake is its declaration, so the correct store here is one that declares what the contract requires.
    fault = FAULTS["receipts-over-none"]
    assert "signature" in outcome(fault(), [write(A), lambda store: store.forget(A, "k").receipts[0].proof])
    for last, right, wrong in ((read(A), "tombstoned", "unknown"), (write(A), "refused: tombstoned", None)):
        assert outcome(MemoryStore(FULL), [write(A), forget(A), last]) == right
        assert outcome(fault(), [write(A), forget(A), last]) == wrong


def test_every_fault_has_a_script():
    own = {name for name, fault in FAULTS.items() if fault.declaration.contract == 1}
    stress = {name for name in own if FAULTS[name].__module__.endswith(STRESS_MODULES)}
    assert own - stress == {*SCRIPTS, "receipts-over-none"}


def test_every_clause_but_those_of_fuzzing_is_some_faults_first():
    # Retaining is no fault: a store that says so is among the lawful ones.
    assert {fault.clauses[0] for fault in FAULTS.values()} == set(ALL_CLAUSES) - FUZZING_ONLY - {"forget.retained"}
    assert all(set(fault.clauses) <= set(ALL_CLAUSES) and fault.sentence.endswith(".") for fault in FAULTS.values())


@pytest.mark.parametrize(("names", "clauses"), [(SIX_UNRELATED, 6), ("stale-cache+history-outlives-forget", 1)])
def test_a_combination_has_each_of_its_faults(names, clauses):
    combined = factory_for(names)
    assert len(combined.clauses) == clauses
    for name in names.split("+"):
        steps, _, wrong = SCRIPTS[name]
        assert outcome(combined(), steps) == wrong


def test_a_fault_is_a_target():
    with open_target(Target("faulty/stale-cache")) as store:
        assert store.declaration.name == "faulty/stale-cache"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("stale-cash", "Did you mean stale-cache"),
        ("", "The names are: "),
        ("stale-cache+ttl-capped", "their declarations differ"),
        ("stale-cache+out-of-scope-across-tenants", "both change `put`"),
        ("stale-cache+log-in-second-transaction", "runs alone"),
    ],
)
def test_a_bad_name_says_what_is_wrong(name, message):
    with pytest.raises(SetupError, match=message):
        factory_for(name)
