import asyncio
import json
import pickle
import subprocess
import sys
import time

import pytest
from benchmarks.guard import Counting, measure
from msgspec.structs import replace

from memconform.in_memory.declarations import BARE, EXPIRING, FULL, PLAIN, TAGGED, minus
from memconform.in_memory.store import MemoryStore
from memconform_adapters import Address, OutcomeUnknown, Reading, SetupError
from memconform_adapters.drivers.python import PythonStore
from memconform_adapters.guard import (
    AsyncGuard,
    ForgetUnfinished,
    Guard,
    IndexDisagrees,
    MaybeForgotten,
    OutOfScope,
    OverrideRefused,
    ProvenanceConflict,
    ProvenanceRequired,
    Tombstoned,
)
from memconform_adapters.reference import ReferenceStore

ALPHA, BETA = ("acme", "alpha"), ("acme", "beta")
PERMISSIVE = replace(FULL, recreate="allow", provenance=replace(FULL.marking, forgotten="allow"))
DECLARATIONS = {
    "full": FULL,
    "permissive": PERMISSIVE,
    "named-without-index": minus(PERMISSIVE, "tombstone"),
    "indexed": replace(PERMISSIVE, absences=()),
    "tagged": TAGGED,
    "plain": PLAIN,
}


def fetch(scope, key):
    return "fetched", "feed-v2"


def never_fetch(scope, key):
    raise AssertionError("it fetched")


def refusal(kind, call, *positional, **keywords):
    with pytest.raises(kind) as caught:
        call(*positional, **keywords)
    return caught.value


@pytest.fixture(params=DECLARATIONS)
def store(request):
    return MemoryStore(DECLARATIONS[request.param])


@pytest.fixture
def guard(store, record):
    return Guard(store, record, [ALPHA, BETA, ("rival", "alpha")])


@pytest.fixture
def erased(guard):
    """The error for a key that was written from `feed`, derived from `parent`, and forgotten."""
    guard.guarded_write(ALPHA, "parent", "origin", source="census")
    guard.guarded_write(ALPHA, "k", "secret", source="feed", taints=["pii"], derived_from=[Address(ALPHA, "parent")])
    guard.forget(ALPHA, "k")
    return refusal(Tombstoned, guard.safe_read_with_refetch, ALPHA, "k", never_fetch)


def test_a_miss_is_fetched_once(store, guard):
    assert guard.safe_read_with_refetch(ALPHA, "k", fetch) == "fetched"
    assert guard.safe_read_with_refetch(list(ALPHA), "k", never_fetch) == "fetched"
    assert store.read(ALPHA, "k").value == "fetched"


@pytest.mark.parametrize(
    "forget",
    [
        lambda guard: guard.forget(ALPHA, "k"),
        lambda guard: guard.forget_scope(("acme",)),
        lambda guard: guard.forget_where("acme", source="feed"),
        lambda guard: guard.forget_where("acme", taint="pii"),
        lambda guard: guard.forget_where("acme", lineage=Address(ALPHA, "k")),
    ],
)
def test_what_was_forgotten_stays_forgotten_after_a_restart(store, guard, record, forget):
    guard.guarded_write(ALPHA, "k", "secret", source="feed", taints=["pii"])
    forget(guard)
    restarted = Guard(store, record)
    refusal((Tombstoned, MaybeForgotten), restarted.safe_read_with_refetch, ALPHA, "k", never_fetch)
    refusal((Tombstoned, MaybeForgotten), restarted.guarded_write, ALPHA, "k", "default", source="feed-v2")
    assert store.read(ALPHA, "k").state != "present"
    assert b"secret" not in record.read_bytes()


def test_an_error_says_which_deletion_when_and_what_to_do(erased):
    for error in (erased, pickle.loads(pickle.dumps(erased))):
        assert (error.code, error.address) == ("tombstoned", Address(ALPHA, "k"))
        assert all(part in str(error) for part in (error.receipt_hash, error.deleted_at, error.next_step))


def test_a_record_in_another_scope_is_used_and_not_copied(store, guard):
    store.write(BETA, "k", "theirs")
    assert guard.safe_read_with_refetch(ALPHA, "k", never_fetch) == "theirs"
    assert store.read(ALPHA, "k").state != "present"


def test_another_tenant_is_never_looked_at(store, guard):
    store.write(("rival", "alpha"), "k", "theirs")
    assert guard.safe_read_with_refetch(ALPHA, "k", fetch) == "fetched"


def test_a_key_forgotten_in_another_scope_is_not_fetched(guard, erased):
    assert refusal(Tombstoned, guard.safe_read_with_refetch, BETA, "k", never_fetch).address == Address(ALPHA, "k")


def test_out_of_scope_names_the_scope_only_to_a_caller_that_has_it():
    store = MemoryStore(FULL)
    store.write(BETA, "k", "theirs")
    entitled = Guard(store, scopes=lambda scope: [BETA])
    assert refusal(OutOfScope, entitled.guarded_write, ALPHA, "k", "copy", source="s").found_at == Address(BETA, "k")
    assert refusal(OutOfScope, Guard(store).safe_read_with_refetch, ALPHA, "k", never_fetch).found_at is None


def test_a_read_that_contradicts_the_index_raises():
    store = MemoryStore(PERMISSIVE)
    store.write(ALPHA, "k", "secret")
    store.forget(ALPHA, "k")
    store.read = lambda scope, key: Reading("never_written")
    error = refusal(IndexDisagrees, Guard(store).guarded_write, ALPHA, "k", "default", source="s")
    assert error.receipt_hash == store.tombstone(ALPHA, "k").receipt_hash


def test_a_new_record_needs_a_source(guard):
    refusal(ProvenanceRequired, guard.guarded_write, ALPHA, "k", "value")
    refusal(ProvenanceRequired, guard.safe_read_with_refetch, ALPHA, "k", lambda *_: ("value", None))


def test_a_conflict_is_not_retried():
    store = MemoryStore(FULL)
    store.forget_where("acme", source="feed-v2")
    error = refusal(
        ProvenanceConflict, Guard(counting := Counting(store)).guarded_write, ALPHA, "k", "v", source="feed-v2"
    )
    assert error.__cause__.code == "provenance_conflict"
    assert counting.calls == 3  # read, tombstone, write


def test_without_an_index_it_fails_closed_where_it_never_wrote(record):
    store = MemoryStore(TAGGED)
    guard = Guard(store, record)
    store.write(ALPHA, "unrecorded", "secret", source="feed")
    store.write(ALPHA, "survivor", "fine", source="other")
    guard.forget_where("acme", source="feed")
    refusal(MaybeForgotten, guard.safe_read_with_refetch, ALPHA, "unrecorded", never_fetch)
    assert guard.safe_read_with_refetch(ALPHA, "survivor", never_fetch) == "fine"
    assert guard.safe_read_with_refetch(("rival",), "unrecorded", fetch) == "fetched"


@pytest.mark.parametrize(("reach", "covered"), [("subtree", True), ("exact", False)])
def test_a_scope_forget_covers_its_reach(record, reach, covered):
    guard = Guard(MemoryStore(replace(PLAIN, scope_reach=reach)), record)
    guard.forget_scope(ALPHA)
    assert guard.safe_read_with_refetch(("acme", "alpha-2"), "k", fetch) == "fetched"
    if covered:
        refusal(MaybeForgotten, guard.safe_read_with_refetch, (*ALPHA, "run"), "k", never_fetch)
    else:
        assert guard.safe_read_with_refetch((*ALPHA, "run"), "k", fetch) == "fetched"


def test_names_that_the_store_folds_are_one_name(record):
    guard = Guard(MemoryStore(replace(PLAIN, folds=("case", "unicode"))), record)
    guard.forget(("Acme",), "Caf\u00e9")
    refusal(Tombstoned, guard.safe_read_with_refetch, ("acme",), "cafe\u0301", never_fetch)


def test_a_store_without_predicates_is_purged_from_the_record(record):
    store = MemoryStore(PLAIN)
    guard = Guard(store, record)
    guard.guarded_write(ALPHA, "a", "1", source="feed")
    guard.guarded_write(BETA, "b", "2", source="summary", derived_from=[Address(ALPHA, "a")])
    guard.guarded_write(BETA, "c", "3", source="summary", derived_from=[Address(BETA, "b")])
    guard.guarded_write(BETA, "d", "4", source="summary")
    assert guard.forget_where("acme", source="feed").count == 3
    assert [item.key for item in store.list(("acme",)).items] == ["d"]
    refusal(ProvenanceConflict, guard.guarded_write, BETA, "d", "5", source="feed")


def test_a_present_record_is_updated_where_the_store_cannot_overwrite(record):
    store = MemoryStore(replace(PLAIN, overwrite=False))
    for value in ("first", "second"):
        Guard(store, record).guarded_write(ALPHA, "k", value, source="s")
    assert store.read(ALPHA, "k").value == "second"


def test_a_value_written_over_a_forget_behind_its_back_is_not_served(record):
    store = MemoryStore(PLAIN)
    Guard(store, record).forget(ALPHA, "k")
    store.write(ALPHA, "k", "default")
    refusal(Tombstoned, Guard(store, record).safe_read_with_refetch, ALPHA, "k", never_fetch)


# The override.


def override(guard, erased, **changes):
    fields = {"source": "user", "supersedes": erased.receipt_hash, "justification": "they\nasked"} | changes
    guard.override(ALPHA, "k", "wanted", **fields)


def test_an_override_writes_and_leaves_one_line(guard, erased, caplog):
    override(guard, erased)
    assert guard.safe_read_with_refetch(ALPHA, "k", never_fetch) == "wanted"
    (line,) = caplog.text.splitlines()
    logged = json.loads(line.partition("MEMCONFORM_OVERRIDE ")[2])
    assert (logged["outcome"], logged["supersedes"]) == ("written", erased.receipt_hash)
    assert "wanted" not in line


def test_a_receipt_serves_for_one_deletion_only(guard, erased):
    override(guard, erased)
    refusal(OverrideRefused, override, guard, erased, source="second")
    guard.forget(ALPHA, "k")
    refusal(OverrideRefused, override, guard, erased, source="second")


@pytest.mark.parametrize(
    ("changes", "kind"),
    [
        ({"supersedes": "0" * 64}, OverrideRefused),
        ({"justification": "  "}, OverrideRefused),
        ({"source": ""}, OverrideRefused),
        ({"source": "feed"}, ProvenanceConflict),
        ({"source": "census"}, ProvenanceConflict),
        ({"taints": ["pii"]}, ProvenanceConflict),
        ({"derived_from": [Address(ALPHA, "k")]}, ProvenanceConflict),
        ({"derived_from": [Address(ALPHA, "parent")]}, ProvenanceConflict),
    ],
)
def test_an_override_is_narrow(store, guard, erased, changes, kind, caplog):
    refusal(kind, override, guard, erased, **changes)
    assert store.read(ALPHA, "k").state != "present"
    assert not caplog.text


def test_an_override_refuses_a_source_that_another_forget_named(guard, erased):
    guard.forget_where("acme", source="user")
    latest = refusal(Tombstoned, guard.safe_read_with_refetch, ALPHA, "k", never_fetch)
    refusal(ProvenanceConflict, override, guard, latest)


def test_an_override_without_a_record_needs_a_store_that_knows_its_forgotten_sources():
    for declaration, works in ((FULL, True), (PERMISSIVE, False)):
        guard = Guard(MemoryStore(declaration))
        guard.guarded_write(ALPHA, "k", "secret", source="feed")
        guard.forget(ALPHA, "k")
        erased = refusal(Tombstoned, guard.safe_read_with_refetch, ALPHA, "k", never_fetch)
        if works:
            refusal(ProvenanceConflict, override, guard, erased, source="feed")
            override(guard, erased)
        else:
            assert "record" in str(refusal(OverrideRefused, override, guard, erased))


def test_an_overridden_record_can_expire_and_be_fetched_again(record):
    store = MemoryStore(EXPIRING)
    guard = Guard(store, record)
    guard.forget(ALPHA, "k")
    override(guard, refusal(Tombstoned, guard.safe_read_with_refetch, ALPHA, "k", never_fetch), ttl=10)
    store.advance("acme", 20)
    assert guard.safe_read_with_refetch(ALPHA, "k", fetch) == "fetched"


# Forgets that overlap a write.


def test_a_forget_during_the_fetch_wins(store, guard, record):
    def slow_fetch(scope, key):
        rival = Guard(store, record)
        rival.guarded_write(scope, key, "secret", source="feed")
        rival.forget(scope, key)
        return fetch(scope, key)

    refusal(Tombstoned, guard.safe_read_with_refetch, ALPHA, "k", slow_fetch)
    assert store.read(ALPHA, "k").state != "present"


def test_a_forget_just_before_the_write_lands_wins(store, guard, record):
    guard.guarded_write(ALPHA, "k", "secret", source="feed")
    write = store.write

    def overtaken(*positional, **keywords):
        Guard(store, record).forget(ALPHA, "k")
        write(*positional, **keywords)

    store.write = overtaken
    refusal(Tombstoned, guard.guarded_write, ALPHA, "k", "secret, edited", source="feed")
    assert store.read(ALPHA, "k").state != "present"


def test_a_forget_that_failed_blocks_writes_until_it_is_sent_again(store, guard):
    guard.guarded_write(ALPHA, "k", "secret", source="feed")
    store.forget_scope = lambda scope: 1 / 0
    refusal(ZeroDivisionError, guard.forget_scope, ALPHA)
    refusal((ForgetUnfinished, Tombstoned), guard.guarded_write, ALPHA, "k", "edited", source="feed")
    del store.forget_scope
    guard.forget_scope(ALPHA)
    error = refusal(Tombstoned, guard.safe_read_with_refetch, ALPHA, "k", never_fetch)
    override(guard, error)
    assert store.read(ALPHA, "k").value == "wanted"


# Kinds of adapter.


class Dictionary:
    """The smallest adapter: short answers, and no optional fields."""

    declaration = {}

    def __init__(self):
        self.data = {}

    def write(self, scope, key, value):
        self.data[scope, key] = value

    def read(self, scope, key):
        return self.data.get((scope, key))

    def forget(self, scope, key):
        return int(self.data.pop((scope, key), None) is not None)


class AsyncDictionary(Dictionary):
    async def write(self, scope, key, value):
        await asyncio.sleep(0)
        super().write(scope, key, value)

    async def read(self, scope, key):
        return super().read(scope, key)

    async def forget(self, scope, key):
        return super().forget(scope, key)


async def async_fetch(scope, key):
    return fetch(scope, key)


@pytest.fixture(params=[Dictionary, AsyncDictionary, ReferenceStore, lambda: PythonStore(Dictionary())])
def adapter(request):
    yield (made := request.param())
    getattr(made, "close", dict)()


@pytest.mark.parametrize("fetcher", [fetch, async_fetch])
def test_the_sync_guard_takes_any_adapter(adapter, record, fetcher):
    guard = Guard(adapter, record)
    assert guard.safe_read_with_refetch(("acme",), "k", fetcher) == "fetched"
    assert guard.forget(("acme",), "k").count == 1
    refusal(Tombstoned, guard.safe_read_with_refetch, ("acme",), "k", fetcher)


@pytest.mark.parametrize("fetcher", [fetch, async_fetch])
def test_the_async_guard_takes_any_adapter(adapter, record, fetcher):
    async def agent():
        guard, scope = AsyncGuard(adapter, record), ("acme",)
        assert await guard.safe_read_with_refetch(scope, "k", fetcher) == "fetched"
        await guard.forget_where("acme", source="feed-v2")
        with pytest.raises(Tombstoned) as caught:
            await guard.guarded_write(scope, "k", "again", source="feed-v3")
        await guard.override(scope, "k", "new", source="user", supersedes=caught.value.receipt_hash, justification="ok")
        assert (await guard.forget(scope, "k")).count == 1

    asyncio.run(agent())


@pytest.mark.parametrize("answer", [17, {"state": "gone"}, {"state": "present"}])
def test_a_malformed_read_is_no_absence(record, answer):
    store = Dictionary()
    store.read = lambda scope, key: answer
    refusal(OutcomeUnknown, Guard(store, record).safe_read_with_refetch, ("acme",), "k", never_fetch)


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda guard: Guard(MemoryStore(BARE)), "needs a record"),
        (lambda guard: Guard(object()), "not an adapter"),
        (lambda guard: guard.forget("acme", "k"), "the scope"),
        (lambda guard: Guard(MemoryStore(minus(FULL, "forget_scope"))).forget_scope(["acme"]), "does not declare"),
        (lambda guard: guard.forget_where("acme"), "exactly one"),
        (lambda guard: guard.guarded_write(["acme"], "k", "v", source="s", taints="pii"), "provenance"),
        (lambda guard: Guard(MemoryStore(replace(FULL, ttl=None))).guarded_write(ALPHA, "k", "v", ttl=5), "no `ttl`"),
        (lambda guard: guard.safe_read_with_refetch(["acme"], "k", lambda *_: "ab"), "fetch"),
    ],
)
def test_misuse_is_named(record, misuse, cause):
    assert cause in str(refusal(SetupError, misuse, Guard(Dictionary(), record)))


def test_it_imports_no_test_library():
    probe = "import sys, memconform_adapters.guard; print({'hypothesis', 'pytest', 'memconform'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "set()\n"


@pytest.mark.slow
def test_it_resurrects_nothing_where_a_naive_wrapper_does():
    totals = measure(sequences := 250, seed=0)
    for naive, guarded in totals.values():
        assert naive["resurrected"] > 0
        assert guarded["resurrected"] == 0
    assert totals["all"][1]["reads"] == sequences
    assert [kind for kind, (_, guarded) in totals.items() if guarded["needless"]] in (["bare", "all"], [])


def test_with_a_record_it_forgets_a_scope_for_a_store_that_cannot(record):
    guard = Guard(store := MemoryStore(minus(PLAIN, "forget_scope")), record)
    guard.guarded_write(ALPHA, "own", "1", source="s")
    guard.guarded_write(BETA, "kept", "2", source="s")
    store.write((*ALPHA, "run"), "older", "3")
    assert guard.forget_scope(ALPHA).count == 2
    assert [item.key for item in store.list(("acme",)).items] == ["kept"]
    refusal(Tombstoned, guard.safe_read_with_refetch, ALPHA, "own", never_fetch)


@pytest.mark.parametrize("overwrite", [True, False])
def test_with_a_record_it_keeps_a_ttl_for_a_store_that_cannot(record, overwrite, monkeypatch):
    guard = Guard(store := MemoryStore(replace(PLAIN, overwrite=overwrite)), record)
    for key in ("read", "swept", "forgotten"):
        guard.guarded_write(ALPHA, key, "brief", source="s", ttl=60)
    assert (guard.safe_read_with_refetch(ALPHA, "read", never_fetch), guard.sweep()) == ("brief", 0)
    later = time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    guard.forget(ALPHA, "forgotten")
    refusal(Tombstoned, guard.safe_read_with_refetch, ALPHA, "forgotten", never_fetch)
    assert (guard.safe_read_with_refetch(ALPHA, "read", fetch), guard.sweep()) == ("fetched", 1)
    assert [item.value for item in store.list(ALPHA).items] == ["fetched"]
