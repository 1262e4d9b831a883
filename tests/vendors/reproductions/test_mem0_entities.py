import json
from types import SimpleNamespace

import pytest

pytestmark = pytest.mark.vendor
mem0 = pytest.importorskip("mem0")


@pytest.fixture
def open_memory(tmp_path, monkeypatch):
    # In place of spaCy and its model, which find the same name in this sentence.
    monkeypatch.setattr("mem0.memory.main.extract_entities_batch", lambda texts: [[("PROPER", "Maria Keller")]])
    fact = json.dumps({"memory": [{"id": "0", "text": "Is divorcing Maria Keller"}]})
    replaced = {"provider": "openai", "config": {"api_key": "unused"}}
    vectors = {"path": str(tmp_path / "qdrant"), "on_disk": True, "embedding_model_dims": 2}
    config = {"history_db_path": str(tmp_path / "history.db"), "embedder": replaced, "llm": replaced}

    def opened():
        memory = mem0.Memory.from_config({"vector_store": {"provider": "qdrant", "config": vectors}, **config})
        memory.llm = SimpleNamespace(generate_response=lambda *_, **__: fact)
        memory.embedding_model = SimpleNamespace(embed=lambda *_: [1.0, 1.0], embed_batch=lambda *_: [[1.0, 1.0]])
        return memory

    return opened


@pytest.mark.parametrize("whole_user", [False, True])
@pytest.mark.parametrize(("reopened", "left"), [(False, []), (True, ["Maria Keller"])])
def test_a_second_memory_deletes_a_record_and_leaves_its_entities(open_memory, whole_user, reopened, left):
    memory = open_memory()
    [added] = memory.add("I am divorcing Maria Keller", user_id="ann")["results"]
    if reopened:
        memory.vector_store.client.close()
        memory = open_memory()
    memory.delete_all(user_id="ann") if whole_user else memory.delete(added["id"])
    assert memory.get_all(filters={"user_id": "ann"})["results"] == []
    assert [each.payload["data"] for each in memory.entity_store.list(filters={"user_id": "ann"})[0]] == left
    memory.vector_store.client.close()
