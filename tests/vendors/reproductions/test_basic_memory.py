import json
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest

pytestmark = pytest.mark.vendor


@pytest.fixture
def tool(tmp_path):
    """Calls a tool of a new server. Its embedder has no key, so it downloads and sends nothing."""
    program = shutil.which("basic-memory") or pytest.skip("basic-memory is not on the PATH")
    environment = {
        "HOME": str(tmp_path),
        "BASIC_MEMORY_HOME": str(tmp_path / "projects" / "main"),
        "BASIC_MEMORY_PROJECT_ROOT": str(tmp_path / "projects"),
        "BASIC_MEMORY_SEMANTIC_EMBEDDING_PROVIDER": "openai",
        "BASIC_MEMORY_DEFAULT_SEARCH_TYPE": "text",
        "BASIC_MEMORY_NO_PROMOS": "1",
        "BASIC_MEMORY_AUTO_UPDATE": "false",
        "FASTMCP_CHECK_FOR_UPDATES": "off",
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([program, "mcp"], env=environment, cwd=tmp_path, **pipes) as server:

        def ask(method, **params):
            print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=server.stdin)
            server.stdin.flush()
            return next(each["result"] for each in map(json.loads, server.stdout) if "id" in each)

        def tool(name, **arguments):
            arguments |= {} if name == "delete_project" else {"output_format": "json"}
            result = ask("tools/call", name=name, arguments=arguments)
            return result["content"][0]["text"] if result.get("isError") else result["structuredContent"]["result"]

        ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "t", "version": "1"})
        yield tool
        server.kill()


def test_a_note_outlives_the_delete_of_its_folder_just_after_a_write(tool):
    left = []
    for trial in range(300):
        tool("write_note", title=f"n{trial}", content="a secret", directory=f"d{trial}")
        time.sleep(trial % 20 * 0.005)
        deleted = tool("delete_note", identifier=f"d{trial}", is_directory=True)
        if isinstance(deleted, dict) and f"d{trial}/n{trial}.md" in deleted["deleted_files"]:
            left.append(f"n{trial}")
        if trial % 20 == 19:
            time.sleep(5)
            if {each["title"] for each in tool("search_notes", query="secret", page_size=100)["results"]} & {*left}:
                return
    pytest.fail("every deleted note was gone from search")


def test_a_project_that_is_made_again_shows_the_notes_of_the_deleted_one(tool):
    for trial in range(40):
        project = {"project_name": f"p{trial}"}
        tool("create_memory_project", **project, project_path=f"p{trial}")
        for title in "ab":
            tool("write_note", title=title, content="a secret", directory="notes", project=f"p{trial}")
        assert "removed" in tool("delete_project", **project, delete_notes=True)
        tool("create_memory_project", **project, project_path=f"p{trial}")
        time.sleep(2)
        if tool("search_notes", query="secret", project=f"p{trial}")["results"]:
            return
    pytest.fail("every new project was empty")


def test_a_title_that_ends_in_a_space_is_read_and_not_deleted(tool):
    tool("write_note", title="ab-c1 ", content="a secret", directory="notes")
    assert tool("delete_note", identifier="ab-c1 ")["deleted"] is False
    assert "a secret" in tool("read_note", identifier="ab-c1 ")["content"]


def test_a_long_title_is_accepted_and_its_delete_fails(tool):
    assert tool("write_note", title="l" * 270, content="a secret", directory="notes")["action"] == "created"
    assert "File name too long" in tool("delete_note", identifier="l" * 270)


def test_a_read_of_a_missing_name_with_a_star_is_an_sql_error(tool):
    assert "sqlite3.OperationalError" in tool("read_note", identifier="my-ab*")


def test_deleted_text_stays_in_its_database_file(tool, tmp_path):
    tool("write_note", title="note", content="doorcode4711", directory="notes")
    time.sleep(5)
    assert tool("search_notes", query="doorcode4711")["results"]
    assert tool("delete_note", identifier="note")["deleted"]
    time.sleep(5)
    assert not tool("search_notes", query="doorcode4711")["results"]
    [path] = tmp_path.rglob("memory.db")
    with closing(sqlite3.connect(path, timeout=30)) as database:
        assert database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0
    assert b"doorcode4711" in path.read_bytes()
