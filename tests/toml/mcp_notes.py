"""A small MCP server for the tests: `mcp_notes.py FOLDER [PORT]`."""

import json
import sys
from pathlib import Path

import anyio
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

FILE = Path(sys.argv[1], "notes.json")
notes = json.loads(FILE.read_text()) if FILE.exists() else {}
server = MCPServer("notes")
waiting = []


@server.tool()
async def remember(name: str, text: str) -> None:
    notes[name] = text
    FILE.write_text(json.dumps(notes))


@server.tool()
async def recall(name: str) -> dict[str, str]:
    if name == "hang":
        await anyio.sleep_forever()
    if name == "meet":  # Answers only once a second call is in flight.
        waiting.append(name)
        while len(waiting) < 2:
            await anyio.sleep(0.01)
        return {"text": "met"}
    if Path(sys.argv[1], "two ways").exists() and name not in notes:
        if Path(sys.argv[1], "two ways").read_text():
            raise ToolError("Entity not found")
        return {}
    if name not in notes:
        raise ToolError("no such note")
    return {"text": notes[name]}


@server.tool()
async def erase(name: str) -> None:
    notes.pop(name, None)
    FILE.write_text(json.dumps(notes))


if len(sys.argv) > 2:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[2]))
else:
    print("a banner that is not JSON", flush=True)
    server.run()
