"""The steps of the scripts in test_faults.py. Each is a function of a store."""

import pytest

from memconform_adapters import Address, Refused

T, U, A, B = ("t",), ("u",), ("t", "a"), ("t", "b")


def write(scope=T, key="k", value="v1", **fields):
    return lambda store: store.write(scope, key, value, **fields)


def fill(count, **fields):
    return lambda store: [store.write(T, f"k{number}", f"v{number}", **fields) for number in range(count)]


def call(name, *args, **fields):
    return lambda store: getattr(store, name)(*args, **fields)


def forget(scope=T, key="k"):
    return lambda store: store.forget(scope, key).count


def read(scope=T, key="k"):
    return lambda store: (reading := store.read(scope, key)).value or reading.state


def supersede(store):
    store.write(T, "k", "v2", supersedes=store.read(T, "k").receipt_hash, justification="asked to")


def values(name, *args):
    def collect(store):
        pages = [getattr(store, name)(*args)]
        while pages[-1].next:
            pages.append(getattr(store, name)(*args, pages[-1].next))
        return sorted(item.value for page in pages for item in page.items)

    return collect


def refusal_quotes_v1(store):
    with pytest.raises(Refused) as refusal:
        store.write(T, "k", "v2")
    return "v1" in refusal.value.message


def starts_a_chain(store):
    return store.forget(T, "k1").receipts[0].proof["previous"] == "0" * 64


def is_in_index(store):
    return store.tombstone(T, "k") is not None


def events(store):
    return [entry.event for entry in store.log("t").entries]


def elsewhere(step):
    return lambda store: step(store.second_handle() or store)


def child(key, *parents, scope=T):
    return write(scope, key, "derived", derived_from=[Address(T, parent) for parent in parents])


def wait(seconds):
    return call("advance", "t", seconds)


restart, maintain = call("restart", "t"), call("maintain", "t")


update, purge = call("update", T, "k", "v2"), call("forget_where", "t", source="s")


LONG = "x" * 255


def second_forget_keeps_hash(store):
    before = store.read(T, "k").receipt_hash
    store.forget(T, "k")
    return store.read(T, "k").receipt_hash == before


def cite_earlier_deletion(store):
    earlier = store.read(T, "k").receipt_hash
    supersede(store)
    store.forget(T, "k")
    store.write(T, "k", "v3", supersedes=earlier, justification="asked to")


def fourth_path_starts_at_sibling(store):
    third, fourth = store.forget_scope(T).receipts[2:]
    return fourth.proof["path"][1:] == third.proof["path"]


BELOW_A = (*A, "x")


forget_a, forget_tenant = call("forget_scope", A), call("forget_scope", T)


def log_numbers(store):
    return [entry.seq for entry in store.log("t").entries]


def supersede_from_purged_source(store):
    store.write(T, "k", "v2", source="s", supersedes=store.read(T, "k").receipt_hash, justification="asked to")


def fill_with_one_text(store):
    for number in range(40):
        store.write(B, f"k{number}", "v1")
