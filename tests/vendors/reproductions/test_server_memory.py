import json
import os
import shutil
import subprocess

import pytest

pytestmark = pytest.mark.vendor


def test_it_loses_one_of_two_overlapping_changes(tmp_path):
    program = shutil.which("mcp-server-memory") or pytest.skip("mcp-server-memory is not on the PATH")
    environment = os.environ | {"MEMORY_FILE_PATH": str(tmp_path / "memory.jsonl")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([program], env=environment, **pipes) as server:

        def ask(*requests):
            for number, (method, params) in enumerate(requests):
                print(
                    json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}), file=server.stdin
                )
            server.stdin.flush()
            return [json.loads(server.stdout.readline())["result"] for _ in requests]

        def tool(name, **arguments):
            return "tools/call", {"name": name, "arguments": arguments}

        def create(name):
            return tool("create_entities", entities=[{"name": name, "entityType": "note", "observations": ["text"]}])

        ask(
            (
                "initialize",
                {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}},
            )
        )
        survivors = 0
        for trial in range(50):
            ask(create(f"x{trial}"))
            answers = ask(tool("delete_entities", entityNames=[f"x{trial}"]), create(f"y{trial}"))
            assert not any(answer.get("isError") for answer in answers)
            survivors += len(ask(tool("open_nodes", names=[f"x{trial}"]))[0]["structuredContent"]["entities"])
    assert survivors > 0
