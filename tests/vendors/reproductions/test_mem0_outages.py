import asyncio
import json
from importlib.metadata import version
from types import SimpleNamespace
from unittest.mock import patch

import pytest

pytestmark = pytest.mark.vendor
mem0 = pytest.importorskip("mem0")


@pytest.fixture
def opened(tmp_path, monkeypatch):
    # In place of spaCy and its model, which find the same name in this sentence.
    monkeypatch.setattr("mem0.memory.main.extract_entities_batch", lambda texts: [[("PROPER", "Maria Keller")]])
    fact = json.dumps({"memory": [{"id": "0", "text": "Is divorcing Maria Keller"}]})
    replaced = {"provider": "openai", "config": {"api_key": "unused"}}
    vectors = {"path": str(tmp_path / "qdrant"), "on_disk": True, "embedding_model_dims": 2}
    config = {"history_db_path": str(tmp_path / "history.db"), "embedder": replaced, "llm": replaced}

    def open_as(kind):
        memory = kind.from_config({"vector_store": {"provider": "qdrant", "config": vectors}, **config})
        memory.llm = SimpleNamespace(generate_response=lambda *_, **__: fact)
        memory.embedding_model = SimpleNamespace(embed=lambda *_: [1.0, 1.0], embed_batch=lambda *_: [[1.0, 1.0]])
        return memory

    return open_as


@pytest.fixture
def memory(opened):
    yield (memory := opened(mem0.Memory))
    memory.vector_store.client.close()


def down(backend, method):
    return patch.object(backend, method, side_effect=ConnectionError("down"))


def add(memory, **settings):
    return memory.add("I am divorcing Maria Keller", user_id="ann", **settings)["results"][0]["id"]


def events(memory, assigned):
    return [each["event"] for each in memory.history(assigned)]


def test_add_reports_a_memory_that_the_vector_store_refused_in_2_0_15(memory):
    with down(memory.vector_store, "insert"):
        if version("mem0ai") != "2.0.15":
            with pytest.raises(Exception, match="Failed to insert"):
                add(memory)
            return
        assigned = add(memory)
    assert memory.get(assigned) is None
    assert events(memory, assigned) == ["ADD"]


def entities(memory):
    return [each.payload["data"] for each in memory.entity_store.list(filters={"user_id": "ann"})[0]]


def test_a_delete_that_fails_at_its_history_cannot_be_finished(memory):
    assigned = add(memory)
    with down(memory.db, "add_history"), pytest.raises(ConnectionError):
        memory.delete(assigned)
    with pytest.raises(ValueError, match="not found"):
        memory.delete(assigned)
    memory.delete_all(user_id="ann")
    assert (events(memory, assigned), entities(memory)) == (["ADD"], ["Maria Keller"])


@pytest.mark.parametrize("method", ["list", "delete"])
def test_a_delete_hides_a_failure_of_the_entity_store(memory, method):
    assigned = add(memory)
    with down(memory.entity_store, method):
        assert memory.delete(assigned) == {"message": "Memory deleted successfully!"}
    assert entities(memory) == ["Maria Keller"]


def test_add_hides_a_failure_of_its_history(memory):
    with down(memory.db, "batch_add_history"), down(memory.db, "add_history"):
        assigned = add(memory)
    assert memory.get(assigned) and events(memory, assigned) == []


def test_an_async_delete_all_hides_failures(opened):
    memory = opened(mem0.AsyncMemory)
    [added] = asyncio.run(memory.add("tea", user_id="ann", infer=False))["results"]
    with down(memory.vector_store, "delete"):
        assert asyncio.run(memory.delete_all(user_id="ann")) == {"message": "Memories deleted successfully!"}
    assert asyncio.run(memory.get(added["id"]))["memory"] == "tea"
    with down(memory.db, "add_history"):
        assert asyncio.run(memory.delete_all(user_id="ann")) == {"message": "Memories deleted successfully!"}
    assert [each["event"] for each in asyncio.run(memory.history(added["id"]))] == ["ADD"]
    memory.vector_store.client.close()


def test_a_delete_hides_a_failure_of_the_embedder(memory):
    first = add(memory)
    memory.llm.generate_response = lambda *_, **__: json.dumps({"memory": [{"id": "0", "text": "Met Maria Keller"}]})
    second = add(memory)
    with down(memory.embedding_model, "embed"):
        memory.delete(first)
    memory.delete(second)
    assert memory.get_all(filters={"user_id": "ann"})["results"] == []
    assert entities(memory) == ["Maria Keller"]
