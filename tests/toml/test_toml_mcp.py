"""MCP over both transports, with the file that docs/toml.md shows."""

import json
import re
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from memconform_adapters import Busy, SetupError, Unreachable
from memconform_model.operations import Read

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
STDIO = next(
    block
    for block in re.findall(r"```toml\n(.*?)```", (HERE.parents[1] / "docs/toml.md").read_text(), re.DOTALL)
    if "[mcp]" in block
)
HTTP = STDIO.replace("{{ folder }}", "{{ folder }} {{ port }}").replace(
    "[mcp]", '[mcp]\nurl = "http://127.0.0.1:{{ port }}/mcp"'
)


@pytest.fixture(autouse=True)
def script(tmp_path):
    pytest.importorskip("mcp")
    shutil.copy(HERE / "mcp_notes.py", tmp_path)


@pytest.mark.parametrize("text", [STDIO, HTTP], ids=["stdio", "http"])
def test_a_session(open_text, text):
    store = open_text(text, timeout=2)
    assert store.read((), "k").state == "unknown"
    store.write((), "k", "café\u2028\n")
    with ThreadPoolExecutor(2) as pool:
        assert [reading.value for reading in pool.map(store.read, [(), ()], ["meet", "meet"])] == ["met", "met"]
    assert store.perform(Read((), "hang")).cause == "timeout"

    killer = threading.Thread(target=lambda: (time.sleep(0.1), store.kill()))
    killer.start()
    assert store.perform(Read((), "hang")).cause == "error"
    killer.join()
    store.revive()
    assert store.read((), "k").value == "café\u2028\n"
    store.forget((), "k")
    store.restart("")
    assert store.read((), "k").state == "unknown"
    assert store.last_traffic.startswith('> recall {"name": "k"}\n< tool error: ')


def test_a_misspelt_tool(open_text):
    with pytest.raises(SetupError, match="store.toml: read.tool: .* no tool `recal`. Did you mean `recall`"):
        open_text(STDIO.replace('"recall"', '"recal"'))


@pytest.mark.parametrize(
    ("command", "cause"), [("sh -c 'echo broken >&2; exit 4'", "status 4.*\nbroken"), ("sleep 600", "no answer in 1 s")]
)
def test_a_command_that_opens_no_session(open_text, command, cause):
    text = re.sub(r"command = .*", f'command = "{command}"\nstart_timeout = 1', STDIO)
    with pytest.raises(SetupError, match=f"store.toml: server.command: .*{cause}"):
        open_text(text)


def test_wrong_credentials_and_a_server_that_has_gone(api, open_text):
    for _ in range(2):
        api.reply({}, 401)
    with pytest.raises(SetupError, match="credentials"):
        open_text(HTTP, url=api.url)
    api.shutdown()
    api.server_close()
    with pytest.raises(Unreachable, match="no MCP session"):
        open_text(HTTP, url=api.url)


def test_a_rate_limit_and_an_expired_session(api, open_text):
    """Against a scripted server of the handshake era."""
    statuses, sessions = [], []

    def answer(request):
        sent = json.loads(request.body or "{}")
        method, message = sent.get("method"), {"jsonrpc": "2.0", "id": sent.get("id")}
        if method == "initialize":
            sessions.append(f"s{len(sessions)}")
            result = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "n", "version": "1"}}
            return 200, message | {"result": result}, {"Mcp-Session-Id": sessions[-1]}
        if method == "tools/list":
            tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("remember", "recall", "erase")]
            return 200, message | {"result": {"tools": tools}}, {}
        if method == "tools/call" and statuses:
            return statuses.pop(), {}, {"Retry-After": 7}
        if method == "tools/call":
            return 200, message | {"result": {"content": [{"type": "text", "text": '{"text": "v"}'}]}}, {}
        return 202 if method == "notifications/initialized" else 405, {}, {}

    api.answer = answer
    store = open_text(HTTP, url=api.url)
    statuses.append(429)
    with pytest.raises(Busy) as busy:
        store.read((), "k")
    assert busy.value.retry_after == 7
    statuses.append(404)
    assert store.read((), "k").value == "v"
    assert sessions == ["s0", "s1"]
