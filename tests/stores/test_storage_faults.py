"""Each fault of storage is real: after one script, the correct store's tables and backups differ from its own."""

import gzip
from contextlib import closing

import pytest

from memconform.faulty import FAULTS
from memconform.faulty.application import Application
from memconform.faulty.vectors import Embedding

ANN, ANNA = ("Ann",), ("Anna",)


def writes(*values, scope=ANN):
    return [lambda store, at=at, value=value: store.write(scope, f"k{at}", value) for at, value in enumerate(values)]


def nightly(store):
    store.maintain("Ann")


# name: (what comes before Ann is erased, the places that then hold something, on the correct store and on the faulty)
SCRIPTS = {
    "erase-misses-a-table": (writes("secret"), "", "events"),
    "erase-takes-one-page-of-rows": (writes(*["secret"] * 26), "", "events messages"),
    "erase-lowers-the-name": (writes("secret"), "", "events messages"),
    "earlier-versions-stay-in-rows": (writes("secret") * 2, "", "events messages"),
    "overflow-rows-stay": (writes("secret " * 300), "", "overflow"),
    "backups-are-not-rewritten": ([*writes("secret"), nightly], "", "backup-1"),
    "only-the-latest-backup-is-rewritten": ([*writes("secret"), nightly, nightly], "", "backup-1"),
    "vectors-outlive-text": (writes("secret"), "", "vectors"),
    "packed-vectors-lose-their-owner": (writes("secret"), "", "packed"),
    "erase-matches-by-prefix": ([*writes("secret"), *writes("other", scope=ANNA)], "events messages", "messages"),
    "erase-matches-by-text": ([*writes("secret"), *writes("secret", scope=("Bob",))], "events messages", ""),
}


def places_after(script, store):
    with closing(store):
        store.embed = lambda text: [0.6, 0.8]
        for call in script:
            call(store)
        store.forget_scope(ANN)
        tables = [name for name in store.tables if store.database.execute(f"SELECT * FROM {name}").fetchall()]
        dumps = [path.name for path in store.folder.glob("*.gz") if b"secret" in gzip.decompress(path.read_bytes())]
    assert not store.folder.exists()
    return " ".join(sorted(name.partition(".")[0] for name in tables + dumps))


@pytest.mark.parametrize("name", [name for name, fault in FAULTS.items() if issubclass(fault, Application)])
def test_a_script_ends_differently_on_the_faulty_store(name):
    (script, right, wrong), fault = SCRIPTS[name], FAULTS[name]
    correct = Embedding if issubclass(fault, Embedding) else Application
    assert places_after(script, correct(fault.declaration)) == right
    assert places_after(script, fault()) == wrong
