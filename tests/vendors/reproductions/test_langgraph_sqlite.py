import time
from importlib.metadata import version

import pytest

pytestmark = pytest.mark.vendor
base = pytest.importorskip("langgraph.store.base")
sqlite = pytest.importorskip("langgraph.store.sqlite")


@pytest.fixture
def store(tmp_path):
    with sqlite.SqliteStore.from_conn_string(str(tmp_path / "store.db")) as store:
        yield store


@pytest.mark.parametrize(("owner", "other"), [("u12", "u1"), ("abc", "a_c"), ("ANN", "ann"), ("ann", "%")])
def test_search_matches_namespaces_loosely_before_3_1_1(store, owner, other):
    store.put((owner,), "note", {"text": "secret"})
    fixed = [int(part) for part in version("langgraph-checkpoint-sqlite").split(".")[:3]] >= [3, 1, 1]
    assert [item.namespace for item in store.search((other,))] == ([] if fixed else [(owner,)])


def test_omit_expired_is_ignored(tmp_path):
    with sqlite.SqliteStore.from_conn_string(str(tmp_path / "store.db"), ttl={"omit_expired": True}) as store:
        store.put(("ann",), "note", {"text": "old"}, ttl=0.1 / 60)
        time.sleep(2.2)
        assert store.get(("ann",), "note", refresh_ttl=False).value == {"text": "old"}
        assert [item.key for item in store.search(("ann",), refresh_ttl=False)] == ["note"]
        assert store.sweep_ttl() == 1


def test_batch_takes_a_namespace_with_a_period_for_another_before_3_2(store):
    batch = [base.PutOp(("users", "ann.lee"), "note", {"text": "secret"})]
    if not version("langgraph-checkpoint-sqlite").startswith("3.1."):
        with pytest.raises(base.InvalidNamespaceError):
            store.batch(batch)
        return
    store.batch(batch)
    assert store.get(("users", "ann", "lee"), "note").value == {"text": "secret"}
    assert [item.namespace for item in store.search(("users", "ann"))] == [("users", "ann", "lee")]
    with pytest.raises(base.InvalidNamespaceError):
        store.delete(("users", "ann.lee"), "note")
