import asyncio

import pytest

pytestmark = pytest.mark.vendor
sessions = pytest.importorskip("google.adk.sessions")
on_sqlite = pytest.importorskip("google.adk.sessions.sqlite_session_service")


@pytest.mark.parametrize("sqlite", [False, True])
def test_session_ids_that_differ_in_outer_spaces_are_one(sqlite, tmp_path):
    service = on_sqlite.SqliteSessionService(str(tmp_path / "db")) if sqlite else sessions.InMemorySessionService()
    ann = {"app_name": "app", "user_id": "ann"}

    async def steps():
        await service.create_session(**ann, session_id="chat", state={"note": "secret"})
        assert (await service.get_session(**ann, session_id="chat ")).state == {"note": "secret"}
        await service.delete_session(**ann, session_id=" chat")
        assert await service.get_session(**ann, session_id="chat") is None

    asyncio.run(steps())
