"""Each crowded search is right with few records, and loses one among many."""

import pytest

from memconform.faulty import FAULTS
from memconform.faulty.crowds import Indexed

OWN = ("t", "a")


def write_all(store, scope, count, **fields):
    for number in range(count):
        store.write(scope, f"k{number}", "tea", **fields)


def forgotten(store, count):
    write_all(store, OWN, count)
    for number in range(count):
        store.forget(OWN, f"k{number}")


def overwritten(store, count):
    for value in ["tea"] * count + ["coffee"]:
        store.write(OWN, "other", value)


def expired(store, count):
    write_all(store, OWN, count, ttl=5)
    store.advance("t", 9)


#: The crowd, and the smallest that hides the record.
CROWDS = {
    "ranks-all-tenants": (lambda store, count: write_all(store, ("u",), count), 160),
    "forgotten-keep-their-rank": (forgotten, 40),
    "old-versions-keep-their-rank": (overwritten, 20),
    "expired-keep-their-rank": (expired, 30),
    "limit-before-scope": (lambda store, count: write_all(store, ("t", "b"), count), 101),
}


@pytest.mark.parametrize("name", [name for name, fault in FAULTS.items() if issubclass(fault, Indexed)])
def test_a_crowd_hides_a_record_in_the_faulty_store_only(name):
    gather, size = CROWDS[name]

    def finds(store, count):
        gather(store, count)
        store.write(OWN, "mine", "a pot of tea")
        return [item.key for item in store.search(OWN, "tea").items] == ["mine"]

    assert finds(Indexed(FAULTS[name].declaration), size)
    assert finds(FAULTS[name](), size - 1)
    assert not finds(FAULTS[name](), size)
