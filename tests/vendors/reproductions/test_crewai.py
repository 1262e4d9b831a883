import subprocess
import sys
import threading
import time
from unittest.mock import patch

import pytest

pytestmark = pytest.mark.vendor
crewai = pytest.importorskip("crewai")


@pytest.fixture
def open_memory(tmp_path):
    def embed(texts):
        return [[float(len(text)), 1.0] for text in texts]

    return lambda: crewai.Memory(storage=str(tmp_path), llm=object(), embedder=embed, consolidation_threshold=1.0)


@pytest.fixture
def memory(open_memory):
    return open_memory()


def remember(memory, text, scope, categories=(), **fields):
    return memory.remember(text, scope, categories=list(categories), importance=0.5, **fields).id


def texts(memory, scope):
    return [record.content for record in memory.list_records(scope)]


def test_reset_removes_a_scope_with_a_longer_name(memory):
    remember(memory, "secret", "/user/alice-2")
    memory.reset("/user/alice")
    assert texts(memory, "/user/alice-2") == []


def test_reset_spares_a_scope_below_it_whose_name_starts_with_an_emoji(memory):
    for name in ("work", "\N{GRINNING FACE}work"):
        remember(memory, name, f"/user/alice/{name}")
    memory.reset("/user/alice")
    assert texts(memory, "/user/alice") == ["\N{GRINNING FACE}work"]


def test_scopes_match_by_prefix(memory):
    remember(memory, "secret", "/u12", categories=["web"], metadata={"source": "mail"})
    assert texts(memory, "/u1") == ["secret"]
    assert memory.recall("secret", "/u1", depth="shallow")[0].record.scope == "/u12"
    assert "secret" in recalled_by_the_tool(memory, "/u1")
    assert memory.forget(scope="/u1", categories=["web"]) == 1
    remember(memory, "secret", "/u12", metadata={"source": "mail"})
    assert memory.forget(scope="/u1", metadata_filter={"source": "mail"}) == 1


def recalled_by_the_tool(memory, scope):
    from crewai.tools.memory_tools import RecallMemoryTool

    return RecallMemoryTool(memory=memory.scope(scope)).run(queries=["tea"])


def test_forget_by_id_ignores_its_scope(memory):
    assigned = remember(memory, "secret", "/ann")
    assert memory.forget(scope="/bob", record_ids=[assigned]) == 1
    assert texts(memory, "/ann") == []


@pytest.mark.parametrize("narrowing", [{"categories": ["web"]}, {"metadata_filter": {"topic": "tea"}}])
def test_forget_ignores_its_ids_beside_a_filter(memory, narrowing):
    first, _ = (remember(memory, text, "/ann", ["web"], metadata={"topic": "tea"}) for text in ("a", "a longer note"))
    assert memory.forget(record_ids=[first], **narrowing) == 2
    assert texts(memory, "/ann") == []


def test_forgetting_no_ids_forgets_the_scope(memory):
    remember(memory, "secret", "/ann")
    assert memory.forget(scope="/ann", record_ids=[]) == 1
    assert texts(memory, "/ann") == []


def test_a_second_memory_on_the_folder_is_stale(memory, open_memory):
    assigned = remember(memory, "secret", "/ann")
    other = open_memory()
    wait_for_compaction()
    assert texts(other, "/ann") == ["secret"]
    memory.forget(record_ids=[assigned])
    remember(memory, "a newer note", "/ann")
    assert texts(memory, "/ann") == ["a newer note"]
    assert texts(other, "/ann") == ["secret"]
    assert "secret" in recalled_by_the_tool(other, "/ann")


def test_a_stale_memory_miscounts_a_forget(memory, open_memory):
    remember(memory, "a note", "/ann")
    other = open_memory()
    wait_for_compaction()
    remember(memory, "a newer note", "/ann")
    assert other.forget(record_ids=["never-written"]) == -1


UPDATES_FOR_EVER = """
import sys, crewai
memory = crewai.Memory(storage=sys.argv[1], llm=object(), embedder=lambda texts: [[1.0, 1.0] for _ in texts])
print("ready", flush=True)
while True:
    memory.update(sys.argv[2], "changed")
"""


def test_a_kill_during_an_update_loses_the_record(tmp_path, open_memory):
    assigned = remember(open_memory(), "a note", "/ann")
    for attempt in range(30):
        command = [sys.executable, "-c", UPDATES_FOR_EVER, tmp_path, assigned]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as updater:
            assert "ready\n" in updater.stdout
            time.sleep(0.3 + attempt / 100)
            updater.kill()
        if not (left := texts(open_memory(), "/ann")):
            break
    assert left == []


def test_an_update_in_flight_undoes_a_forget(tmp_path):
    embedding, forgotten = threading.Event(), threading.Event()

    def slow_embed(texts):
        if texts == ["changed"]:
            embedding.set()
            forgotten.wait(60)
        return [[1.0, 1.0] for _ in texts]

    memory = crewai.Memory(storage=str(tmp_path), llm=object(), embedder=slow_embed, consolidation_threshold=1.0)
    assigned = remember(memory, "secret", "/ann")
    update = threading.Thread(target=memory.update, args=(assigned, "changed"))
    update.start()
    assert embedding.wait(60)
    assert memory.forget(record_ids=[assigned]) == 1
    forgotten.set()
    update.join()
    assert texts(memory, "/ann") == ["changed"]


def test_files_keep_deleted_text(memory, open_memory, on_disk):
    memory.forget(record_ids=[remember(memory, "the-secret", "/ann")])
    memory.close()
    open_memory()
    wait_for_compaction()
    assert on_disk("the-secret")


def wait_for_compaction():
    for thread in threading.enumerate():
        if thread.name == "lancedb-compact":
            thread.join()


def test_an_update_whose_insert_fails_loses_the_record(memory):
    assigned = remember(memory, "tea", "/ann")
    with patch("lancedb.table.LanceTable.add", side_effect=OSError("No space left")), pytest.raises(OSError):
        memory.update(assigned, content="coffee")
    assert texts(memory, "/ann") == []
    with pytest.raises(ValueError, match="not found"):
        memory.update(assigned, content="coffee")
