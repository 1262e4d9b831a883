"""Cuts a reproduction out of its test file, as a script that needs nothing of this project."""

import ast
import re
import shlex
import sys
import tomllib
from functools import cache

from .rows import FOLDER, ROOT

_SHARED = ROOT / "tests" / "vendors" / "reproductions" / "conftest.py"
_SWITCHES = ROOT / "adapters" / "memconform_adapters" / "vendors" / "__init__.py"
_ENDING = 'if __name__ == "__main__":\n    raise SystemExit(pytest.main([__file__]))'
_EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
_SERVERS = {
    "npm": "npm install -g {0}@{1}",
    "conda": "conda install -c conda-forge {0}={1}",
    "debian": "apt-get install {0}  # {1}",
}


class _Statement:
    """One at the top level of a file. A name comes with whether it is a fixture's: a variable may have the same."""

    def __init__(self, node, lines):
        self.node = node
        first = min(each.lineno for each in [node, *getattr(node, "decorator_list", ())]) - 1
        while first and lines[first - 1].startswith("#"):
            first -= 1
        self.text = "\n".join(lines[first : node.end_lineno])
        # A script that skips would show nothing.
        if lazy := re.fullmatch(r'(\w+) = pytest.importorskip\("([\w.]+)"\)', self.text):
            self.text = f"import {lazy[2]}" + f" as {lazy[1]}" * (lazy[1] != lazy[2])
        self.is_import = bool(lazy) or isinstance(node, ast.Import | ast.ImportFrom)
        decorators = " ".join(map(ast.unparse, getattr(node, "decorator_list", ())))
        self.is_fixture, self.is_automatic = "pytest.fixture" in decorators, "autouse=True" in decorators

    def defines(self):
        if isinstance(self.node, ast.Import | ast.ImportFrom):
            return {(each.asname or each.name.partition(".")[0], False) for each in self.node.names}
        if hasattr(self.node, "name"):
            return {(self.node.name, self.is_fixture)}
        return self._names(ast.Store)

    def uses(self):
        takes_fixtures = self.is_fixture or getattr(self.node, "name", "").startswith("test_")
        return self._names(ast.Load) | {(each.arg, True) for each in (self.node.args.args if takes_fixtures else ())}

    def _names(self, use):
        names = (each for each in ast.walk(self.node) if isinstance(each, ast.Name))
        return {(each.id, False) for each in names if isinstance(each.ctx, use)}


def _statements(path):
    tree = ast.parse(text := path.read_text())
    return [_Statement(node, text.splitlines()) for node in tree.body[bool(ast.get_docstring(tree)) :]]


@cache
def script_of(reproduction):
    path, _, test = reproduction.partition("::")
    own = _statements(ROOT / path)
    statements = [*_statements(_SHARED), *own]
    definitions = {name: each for each in statements for name in each.defines()}
    waiting = [definitions[test, False], *(each for each in own if each.is_automatic or not each.defines())]
    reached = set()
    while waiting:
        reached.add(statement := waiting.pop())
        waiting += {definitions[name] for name in statement.uses() if name in definitions} - reached
    imports = {"import os", "import pytest", *(each.text for each in reached if each.is_import)}
    standard = {each for each in imports if _module(each) in sys.stdlib_module_names}
    first, later = ("\n".join(sorted(sorted(part), key=_module)) for part in (standard, imports - standard))
    rest = [each.text for each in statements if each in reached and not each.is_import]
    return "\n\n\n".join([f"{first}\n\n{_switches(path)}\n\n{later}", *rest, _ENDING]) + "\n"


def _module(statement):
    return re.search(r"(?m)^(?:from|import) (\w+)", statement)[1]


def _switches(path):
    """What turns telemetry off, without the variables that are named after another vendor."""
    others = tuple(f"{each.stem.upper()}_" for each in FOLDER.glob("stores/*.toml") if each.stem not in path)
    found = (each for each in ast.walk(ast.parse(_SWITCHES.read_text())) if isinstance(each, ast.keyword))
    kept = (f'    {each.arg}="{each.value.value}",\n' for each in found if not each.arg.startswith(others))
    return f"os.environ.update(  # No telemetry.\n{''.join(kept)})"


def commands_for(row, script):
    """What installs the store, and whatever else the script imports."""
    extra = [] if row.server else _EXTRAS.get(row.extra or row.target, [])
    tools = [name for name in ("pytest", "httpx2", "jsonschema_rs") if re.search(rf"(?m)^import {name}$", script)]
    pinned = [] if row.server in _SERVERS else [f"{row.package}=={row.version}"]
    packages = [*pinned, *row.also, *(each for each in extra if each != row.package), *tools]
    server = [_SERVERS[row.server].format(row.package, row.version)] if row.server in _SERVERS else []
    python = f"  # On Python {row.python}" if row.python else ""
    return [*server, shlex.join(["pip", "install", *packages]) + python]
