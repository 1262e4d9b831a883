import pytest

pytestmark = pytest.mark.vendor
postgres = pytest.importorskip("langgraph.store.postgres")


@pytest.fixture
def store(cluster):
    with postgres.PostgresStore.from_conn_string(f"host={cluster} port=5432 user=postgres") as store:
        store.setup()
        yield store


def test_files_keep_deleted_text(store, cluster):
    store.put(("ann",), "note", {"text": "the-secret"})
    store.delete(("ann",), "note")
    store.sweep_ttl()
    assert store.get(("ann",), "note") is None
    assert any(b"the-secret" in path.read_bytes() for path in (cluster / "data" / "pg_wal").glob("0*"))


def test_pages_repeat_and_skip_the_records_of_one_batch(store):
    from langgraph.store.base import PutOp

    # They share one `updated_at`, which is all that pages are ordered by.
    store.batch([PutOp(("ann",), f"note-{number}", {"text": "tea"}) for number in range(501)])
    keys = [item.key for at in range(0, 600, 100) for item in store.search(("ann",), limit=100, offset=at)]
    assert len(set(keys)) < len(keys) == 501
