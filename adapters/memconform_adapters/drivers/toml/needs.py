"""What must be installed before a file can run, found without starting anything."""

from dataclasses import dataclass
from pathlib import Path

from ..server_process import find_program
from .schema import Key, read_file
from .server import command_words


@dataclass(frozen=True)
class Program:
    #: None if it is not installed.
    path: str | None
    install: str


@dataclass(frozen=True)
class Needs:
    programs: tuple[Program, ...]
    mcp: bool


def needs_of(path: Path) -> Needs:
    file = read_file(path)
    servers = (Key(path) / "server").each(file.server)
    programs = (Program(find_program(command_words(table, key)[0]), table.install) for key, table in servers)
    return Needs(tuple(programs), file.mcp is not None)
