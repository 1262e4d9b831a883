import json
from importlib.metadata import version
from types import SimpleNamespace
from unittest.mock import patch

import pytest

pytestmark = pytest.mark.vendor
mem0 = pytest.importorskip("mem0")


@pytest.fixture
def memory(tmp_path, monkeypatch):
    # In place of spaCy and its model, which find the same name in this sentence.
    monkeypatch.setattr("mem0.memory.main.extract_entities_batch", lambda texts: [[("PROPER", "Maria Keller")]])
    fact = json.dumps({"memory": [{"id": "0", "text": "Is divorcing Maria Keller"}]})
    replaced = {"provider": "openai", "config": {"api_key": "unused"}}
    vectors = {"path": str(tmp_path / "qdrant"), "on_disk": True, "embedding_model_dims": 2}
    config = {"history_db_path": str(tmp_path / "history.db"), "embedder": replaced, "llm": replaced}
    memory = mem0.Memory.from_config({"vector_store": {"provider": "qdrant", "config": vectors}, **config})
    memory.llm = SimpleNamespace(generate_response=lambda *_, **__: fact)
    memory.embedding_model = SimpleNamespace(embed=lambda *_: [1.0, 1.0], embed_batch=lambda *_: [[1.0, 1.0]])
    yield memory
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
