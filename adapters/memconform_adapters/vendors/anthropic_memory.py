"""Anthropic's file-based memory tool. A scope is a folder under /memories, and a key is a Markdown file."""

from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from anthropic.lib.tools import ToolError
from anthropic.tools.memory import BetaAsyncLocalFilesystemMemoryTool, BetaLocalFilesystemMemoryTool

from .. import Item, Page, Refused, Scope
from ._shared import SYNC_AND_ASYNC, Embedded

_NAME_MAX = 255


class AnthropicMemory(Embedded):
    """`BetaLocalFilesystemMemoryTool` on a throwaway folder or on `folder`, or the memory `tool` given."""

    def __init__(self, tool: Any = None, *, folder: str | Path | None = None) -> None:
        super().__init__(folder, tool)
        self.tool = tool
        if tool is None:
            self._open()
        ways = dict.fromkeys(("write", "update", "read", "forget", "forget_scope", "list"), SYNC_AND_ASYNC)
        # `view` lists two levels, so it reaches every file of a scope that is at most two deep.
        self.declare(
            name="anthropic-memory",
            version=version("anthropic"),
            scope_depth=2,
            scope_reach="subtree",
            overwrite=False,
            ways=ways if tool is None else {},
        )

    def _open(self) -> None:
        self.tool = BetaLocalFilesystemMemoryTool(str(self.folder))
        self._async_tool = BetaAsyncLocalFilesystemMemoryTool(str(self.folder))

    def _run(self, way: str, command: str, path: str, **fields: str) -> str | None:
        """The tool's text, or `None` where it says that there is no such path."""
        # The file system rejects a long name only once the folder above it exists.
        if self.folder and max(map(len, path.split("/"))) > _NAME_MAX:
            raise Refused("invalid", "a name is too long for a file")
        tool = self._async_tool if way == "async" else self.tool
        try:
            return str(self.wait(tool.call({"command": command, "path": path, **fields})))
        except ToolError as error:
            if getattr(error.__cause__, "code", None) in ("invalid-path", "escapes-root"):
                raise Refused("invalid", str(error)) from error
            if str(error).startswith(f"The path {path} does not exist"):
                return None
            raise

    def _text(self, way: str, path: str) -> str | None:
        shown = self._run(way, "view", path)
        # After a heading, each line has its number and a tab.
        return shown and "\n".join(line.partition("\t")[2] for line in shown.split("\n")[1:])

    def write(self, scope: Scope, key: str, value: str, way: str = "sync") -> None:
        self._run(way, "create", _file(scope, key), file_text=value)

    def update(self, scope: Scope, key: str, value: str, way: str = "sync") -> None:
        old = self.read(scope, key, way)
        if self._run(way, "str_replace", _file(scope, key), old_str=str(old), new_str=value) is None:
            raise Refused("not_found")

    def read(self, scope: Scope, key: str, way: str = "sync") -> str | None:
        return self._text(way, _file(scope, key))

    def forget(self, scope: Scope, key: str, way: str = "sync") -> None:
        self._run(way, "delete", _file(scope, key))

    def forget_scope(self, scope: Scope, way: str = "sync") -> None:
        self._run(way, "delete", _folder(scope))

    def list(self, scope: Scope, way: str = "sync") -> Page:
        entries = (self._run(way, "view", _folder(scope)) or "").split("\n")[2:]
        paths = [entry.partition("\t")[2] for entry in entries if not entry.endswith("/")]
        return Page(tuple(Item(*_address(path), text) for path in paths if (text := self._text(way, path))))

    def restart(self, tenant: str) -> None:
        self._open()

    def second_handle(self) -> "AnthropicMemory | None":
        return AnthropicMemory(folder=self.folder) if self.folder else None


def _part(name: str) -> str:
    # The tool has paths and no scopes, so the layout is the adapter's, and must not be what runs two names together.
    return quote(name, safe="").replace(".", "%2E")


def _folder(scope: Scope) -> str:
    return "/".join(("/memories", *map(_part, scope)))


def _file(scope: Scope, key: str) -> str:
    return f"{_folder(scope)}/{_part(key)}.md"


def _address(path: str) -> tuple[Scope, str]:
    *scope, key = map(unquote, path.removeprefix("/memories/").removesuffix(".md").split("/"))
    return tuple(scope), key
