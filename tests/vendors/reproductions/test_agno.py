import json
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from types import SimpleNamespace
from unittest.mock import patch

import pytest

pytestmark = pytest.mark.vendor
agno = pytest.importorskip("agno.memory")


@pytest.fixture
def manager(tmp_path):
    from agno.db.sqlite import SqliteDb

    return agno.MemoryManager(db=SqliteDb(db_file=str(tmp_path / "agno.db")))


def add(manager, user, key, **fields):
    manager.add_user_memory(agno.UserMemory(memory=f"{user}'s", memory_id=key, **fields), user_id=user)


def model_that_calls(tool, **arguments):
    """Stands in for an LLM. It calls the tool once, which does nothing unless Agno offers that tool."""
    from agno.models.base import Model
    from agno.models.response import ModelResponse

    call = {"id": "1", "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}

    class Scripted(Model):
        def invoke(self, messages, **_):
            if messages[-1].role == "tool":
                return ModelResponse(role="assistant", content=messages[-1].content)
            return ModelResponse(role="assistant", tool_calls=[call])

        ainvoke = invoke_stream = ainvoke_stream = _parse_provider_response = _parse_provider_response_delta = None

    return Scripted(id="scripted")


def test_the_clearing_tool_takes_every_users_memories(manager):
    add(manager, "ann", "first")
    add(manager, "bob", "second")
    model = model_that_calls("clear_memory")
    agno.MemoryManager(model=model, db=manager.db).update_memory_task("Forget me", user_id="ann")
    assert len(manager.get_user_memories(user_id="bob")) == 1  # The tool is off by default.
    agno.MemoryManager(model=model, db=manager.db, clear_memories=True).update_memory_task("Forget me", user_id="ann")
    assert manager.get_user_memories(user_id="bob") == []


def test_the_updating_tool_creates_a_deleted_memory_again(manager):
    add(manager, "ann", "note")
    manager.delete_user_memory("note", user_id="ann")
    manager.model = model_that_calls("update_memory", memory_id="note", memory="second")
    manager.update_memory_task("Change my note", user_id="ann")
    assert manager.get_user_memory("note", user_id="ann").memory == "second"


def test_the_updating_tool_changes_another_users_memory(manager):
    add(manager, "ann", "note")
    manager.model = model_that_calls("update_memory", memory_id="note", memory="Bob's")
    manager.update_memory_task("Change my note", user_id="bob")
    assert manager.get_user_memory("note", user_id="ann").memory == "Bob's"


def test_the_toolkit_changes_and_deletes_another_users_memory(manager):
    from agno.run import RunContext
    from agno.tools.memory import MemoryTools

    add(manager, "ann", "note")
    tools, as_bob = MemoryTools(manager.db), RunContext(run_id="run", session_id="session", user_id="bob")
    tools.update_memory(as_bob, "note", "Bob's")
    assert manager.get_user_memory("note", user_id="ann").memory == "Bob's"
    tools.delete_memory(as_bob, "note")
    assert manager.get_user_memories(user_id="ann") == []


def test_an_overlapping_update_by_the_toolkit_undoes_a_delete(manager):
    from agno.run import RunContext
    from agno.tools.memory import MemoryTools

    tools, as_ann = MemoryTools(manager.db), RunContext(run_id="run", session_id="session", user_id="ann")
    # The tool reads the memory, and then upserts it.
    for _ in range(200):
        add(manager, "ann", "note")
        with ThreadPoolExecutor() as pool:
            pool.submit(tools.update_memory, as_ann, "note", "changed")
            pool.submit(manager.delete_user_memory, "note", user_id="ann").result()
        if left := manager.get_user_memories(user_id="ann"):
            break
    assert [each.memory for each in left] == ["changed"]


@pytest.mark.parametrize(
    ("kept", "asked", "matches"), [("tea", "TEA", 1), ("tea", "t_a", 1), ("tea", "%", 1), ("thé", "thé", 0)]
)
def test_topics_match_as_sql_patterns(manager, kept, asked, matches):
    add(manager, "ann", "note", topics=[kept])
    assert len(manager.db.get_user_memories(user_id="ann", topics=[asked])) == matches


def test_the_topic_filter_is_invalid_sql_in_2_1_1(manager):
    if version("agno") != "2.1.1":
        pytest.skip("needs agno 2.1.1")
    add(manager, "ann", "note", topics=["tea"])
    with pytest.raises(Exception, match="unrecognized token"):
        manager.db.get_user_memories(user_id="ann", topics=["tea"])


def down(manager, method):
    return patch.object(manager.db, method, side_effect=ConnectionError("down"))


def test_optimize_memories_loses_all_if_its_insert_fails(manager, monkeypatch):
    # Counting tokens would download a vocabulary.
    monkeypatch.setattr("agno.memory.strategies.base.count_text_tokens", len)
    add(manager, "ann", "first")
    add(manager, "ann", "second")
    manager.model = SimpleNamespace(response=lambda **_: SimpleNamespace(content="A summary"))
    with down(manager, "upsert_user_memory"), pytest.raises(ConnectionError):
        manager.optimize_memories(user_id="ann")
    assert manager.get_user_memories(user_id="ann") == []


def test_the_manager_reports_a_write_that_the_database_refused(manager):
    memory = agno.UserMemory(memory="tea", memory_id="note")
    with down(manager, "upsert_user_memory"):
        assert manager.add_user_memory(memory, user_id="ann") == "note"
        assert manager.replace_user_memory("note", memory, user_id="ann") == "note"
    assert manager.get_user_memories(user_id="ann") == []


def test_the_manager_hides_a_delete_that_the_database_refused(manager):
    add(manager, "ann", "note")
    with down(manager, "delete_user_memory"):
        manager.delete_user_memory("note", user_id="ann")
    assert manager.get_user_memory("note", user_id="ann").memory == "ann's"
