import pytest

pytestmark = pytest.mark.vendor
base = pytest.importorskip("langgraph.store.base")
memory = pytest.importorskip("langgraph.store.memory")


def test_delete_refuses_a_namespace_that_batch_wrote():
    store, namespace = memory.InMemoryStore(), ("users", "ann.lee")
    store.batch([base.PutOp(namespace, "note", {"text": "tea"})])
    with pytest.raises(base.InvalidNamespaceError):
        store.delete(namespace, "note")
    [kept] = store.batch([base.GetOp(namespace, "note")])
    assert kept.value == {"text": "tea"}


def test_a_batch_with_two_equal_texts_fails():
    store = memory.InMemoryStore(index={"dims": 2, "embed": lambda texts: [[1.0, 1.0] for _ in texts]})
    with pytest.raises(ValueError, match="Number of embeddings"):
        store.batch([base.PutOp(("ann",), key, {"text": "tea"}) for key in ("first", "second")])
