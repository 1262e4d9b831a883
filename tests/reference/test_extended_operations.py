"""The reference store's batches, labels, views and ways, and what programs written for version 1 still get."""

import lzma
import sqlite3
from contextlib import closing
from pathlib import Path

import httpx2
import pytest
from support import run_check

from memconform_adapters import Refused, SetupError
from memconform_adapters.drivers.http import HttpStore
from memconform_adapters.drivers.python import PythonStore
from memconform_adapters.loopback import running
from memconform_adapters.reference import ReferenceStore
from memconform_adapters.reference.app import application
from memconform_adapters.targets import Target, open_target
from memconform_model.declaration import OPERATIONS

T, A = ("acme",), ("acme", "alpha")
RED, CALM = {"topic": "red"}, {"mood": "calm"}
RECORDS = [
    {"key": "both", "value": "the piano", "labels": RED | CALM},
    {"key": "red", "value": "the garden", "labels": RED},
    {"key": "none", "value": "the trip"},
]


@pytest.fixture
def store():
    with closing(ReferenceStore(contract=2)) as opened:
        opened.write_many(A, RECORDS)
        yield opened


def keys(page):
    return {item.key for item in page.items}


def test_a_filter_needs_all_of_its_labels(store):
    assert keys(store.list(T, where=RED)) == {"both", "red"}
    assert keys(store.search(T, "the", where=RED | CALM)) == {"both"}
    store.update(A, "both", "kept labels")
    store.update(A, "red", "new labels", labels=CALM)
    assert store.forget_many(A, ["red", "none"], where=RED).count == 0
    assert [receipt.body["key"] for receipt in store.forget_scope(T, where=RED).receipts] == ["both"]


def test_a_batch_forgets_just_its_keys_in_its_own_scope(store):
    assert store.forget_many(A, []).count == store.forget_many(T, ["red"]).count == 0
    assert store.forget_many(A, ["absent", "red", "red"]).count == store.forget(A, "none", way="as-batch").count == 1
    assert keys(store.list(T)) == {"both"}


def test_a_refused_batch_writes_nothing(store):
    store.forget(A, "red")
    with pytest.raises(Refused, match="tombstoned"):
        store.write_many(A, [{"key": "new", "value": "v"}, {"key": "red", "value": "v"}])
    assert store.read(A, "new").state == "never_written"


@pytest.mark.parametrize(
    "call",
    [
        lambda store: store.write(A, "k", "v", labels={"tenant": "other"}),
        lambda store: store.forget_scope(A, where={}),
        lambda store: store.forget_many(A, "red"),
        lambda store: store.write_many(A, RECORDS[:1] * 2),
        lambda store: store.view("profile", A, ""),
        lambda store: store.forget(A, "red", way="sideways"),
    ],
)
def test_what_is_invalid(store, call):
    with pytest.raises(Refused, match="invalid"):
        call(store)


def test_views_show_what_is_present_in_reach(store):
    store.write(("other",), "k", "the piano abroad")
    store.forget(A, "red")
    assert store.view("summary", T, "piano") == {"summary": "the piano\nthe trip"}
    assert [each["key"] for each in store.view("export", T, "")["records"]] == ["none", "both"]


def test_a_database_of_format_1_gains_labels_and_keeps_every_row(tmp_path):
    def contents():
        with closing(sqlite3.connect(path)) as connection:
            return connection.execute("PRAGMA user_version").fetchone()[0], set(connection.iterdump())

    path = tmp_path / "reference.db"
    path.write_bytes(lzma.decompress((Path(__file__).parents[1] / "released/data/reference.db.xz").read_bytes()))
    old_format, old_rows = contents()
    ReferenceStore(db=path).close()
    new_format, new_rows = contents()
    assert (old_format, new_format) == (1, 2) and old_rows < new_rows and len(new_rows - old_rows) == 1
    with closing(ReferenceStore(db=path)) as migrated:
        migrated.update(A, "kept", "labelled", labels=RED)
        assert keys(migrated.list(T, where=RED)) == {"kept"}


def test_the_target_is_of_version_2_unless_told_otherwise():
    for options, contract in (({}, 2), ({"contract": "1"}, 1)):
        with open_target(Target("reference", options)) as opened:
            assert opened.declaration.contract == contract
    with pytest.raises(SetupError, match="`contract` must be 1 or 2"):
        ReferenceStore(contract=3)


def test_a_subclass_with_the_signatures_of_version_1_still_passes():
    class Released(ReferenceStore):
        def forget(self, scope, key):
            return super().forget(scope, key)

        def search(self, scope, query, *, cursor=None):
            return super().search(scope, query, cursor=cursor)

    report = run_check(Released(), seed=1, max_calls=200)
    assert (report.findings, report.declaration.operations) == ((), OPERATIONS)


def test_the_server_gives_each_client_the_declaration_that_it_knows(store):
    app = application(PythonStore(store), first=store.declarations[1])
    with running(app) as url, httpx2.Client(base_url=url, trust_env=False) as client, HttpStore(url) as ours:
        assert (client.get("/v1/declaration").json()["contract"], ours.declaration.contract) == (1, 2)
        assert client.post("/v1/forget", json={"scope": A, "key": "red"}).json()["count"] == 1
        view = client.post("/v1/view", json={"name": "summary", "scope": A, "query": "piano"})
        assert view.json() == {"summary": "the piano\nthe trip"}
