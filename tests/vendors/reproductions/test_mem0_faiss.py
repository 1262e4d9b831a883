from types import SimpleNamespace

import pytest

pytestmark = pytest.mark.vendor
mem0 = pytest.importorskip("mem0")
faiss = pytest.importorskip("faiss")


def opened(folder):
    never_called = {"provider": "openai", "config": {"api_key": "unused"}}
    memory = mem0.Memory.from_config(
        {
            "vector_store": {"provider": "faiss", "config": {"path": f"{folder}/faiss", "embedding_model_dims": 2}},
            "history_db_path": f"{folder}/history.db",
            "embedder": never_called,
            "llm": never_called,
        }
    )
    memory.embedding_model = SimpleNamespace(embed=lambda text, *_: [1.0, 0.1 * ("green" in text)])
    return memory


def test_other_users_records_push_a_users_own_out_of_a_search(tmp_path):
    memory = opened(tmp_path)
    memory.add("likes green tea", user_id="ann", infer=False)
    assert len(memory.search("tea", filters={"user_id": "ann"})["results"]) == 1
    for number in range(160):
        memory.add(f"tea {number}", user_id="bob", infer=False)
    assert memory.search("tea", filters={"user_id": "ann"})["results"] == []
    assert len(memory.get_all(filters={"user_id": "ann"})["results"]) == 1
