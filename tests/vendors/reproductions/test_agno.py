import pytest

pytestmark = pytest.mark.vendor
agno = pytest.importorskip("agno.memory")


@pytest.fixture
def manager(tmp_path):
    from agno.db.sqlite import SqliteDb

    return agno.MemoryManager(db=SqliteDb(db_file=str(tmp_path / "agno.db")))


def test_a_write_under_another_users_id_lands_in_their_memory(manager):
    manager.add_user_memory(agno.UserMemory(memory="Ann's", memory_id="note"), user_id="ann")
    manager.add_user_memory(agno.UserMemory(memory="Bob's", memory_id="note"), user_id="bob")
    assert manager.get_user_memory("note", user_id="ann").memory == "Bob's"
    assert manager.get_user_memory("note", user_id="bob") is None
    manager.replace_user_memory("note", agno.UserMemory(memory="Eve's"), user_id="eve")
    assert manager.get_user_memory("note", user_id="ann").memory == "Eve's"


def test_replacing_a_deleted_memory_creates_it(manager):
    manager.add_user_memory(agno.UserMemory(memory="first", memory_id="note"), user_id="ann")
    manager.delete_user_memory("note", user_id="ann")
    manager.replace_user_memory("note", agno.UserMemory(memory="second"), user_id="ann")
    assert manager.get_user_memory("note", user_id="ann").memory == "second"
