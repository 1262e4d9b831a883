import asyncio
import sqlite3
from contextlib import closing
from importlib.metadata import version
from types import SimpleNamespace

import pytest

pytestmark = pytest.mark.vendor
agents = pytest.importorskip("agents")


def test_a_cleared_session_leaves_its_name_and_no_text_in_other_tables(tmp_path):
    from agents.extensions.memory import AdvancedSQLiteSession

    async def chat_and_clear(session):
        await session.add_items([{"role": "user", "content": "My door code is 4711"}])
        await session.store_run_usage(SimpleNamespace(context_wrapper=SimpleNamespace(usage=agents.Usage(requests=1))))
        await session.clear_session()

    with closing(AdvancedSQLiteSession(session_id="ann-lee", db_path=tmp_path / "db", create_tables=True)) as session:
        asyncio.run(chat_and_clear(session))
    with closing(sqlite3.connect(tmp_path / "db")) as database:
        dump = list(database.iterdump())
    named = {line.split('"')[1] for line in dump if "ann-lee" in line}
    assert not any("door code" in line for line in dump)
    if version("openai-agents") == "0.18.1":
        assert named == {"message_structure", "turn_usage"}
    else:  # These tell a session that is still open elsewhere that it was cleared.
        assert named == {"branch_reservations", "session_clear_generations"}
