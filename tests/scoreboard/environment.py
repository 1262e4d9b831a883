"""An environment for each row, with its store at the pinned version."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from .rows import ROOT

NO_TELEMETRY = {"ANONYMIZED_TELEMETRY": "False", "DO_NOT_TRACK": "1", "OTEL_SDK_DISABLED": "true"}
_MICROMAMBA = ("micromamba", "create", "--quiet", "--yes", "-c", "conda-forge", "-p")

# Installing the package would also start its service. The name of the file holds the version.
_UNPACK_DEBIAN = """mkdir "$0"; cd "$0"; apt-get -qq download "$1" || { apt-get -qq update; apt-get -qq download "$1"; }
dpkg -x "$1_$2"-*.deb .; ln -s usr/*bin bin"""


class Environment:
    """`folder/suite` has this checkout and any vendor's library. `folder/server` has any server."""

    def __init__(self, row, folder):
        self.row, self.folder = row, folder
        self.python = folder / "suite" / "bin" / "python"

    def install(self):
        """Does nothing where the same commands have already run."""
        commands = [list(map(str, command)) for command in self._commands()]
        stamp = self.folder / "installed.json"
        if stamp.exists() and json.loads(stamp.read_text()) == commands:
            return
        for part in ("suite", "server"):
            shutil.rmtree(self.folder / part, ignore_errors=True)
        self.folder.mkdir(parents=True, exist_ok=True)
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        for command in commands:
            subprocess.run(command, check=True, env=os.environ | {"PATH": path})
        stamp.write_text(json.dumps(commands))

    def run(self, *arguments, **options):
        """Runs this environment's Python, with its server on the PATH."""
        programs = self.folder / "server" / ("node_modules/.bin" if self.row.server == "npm" else "bin")
        path = os.pathsep.join([str(programs), str(self.folder / "server/programs/bin"), os.environ["PATH"]])
        # Without cached bytecode, each restart of a Python server takes several times as long.
        variables = os.environ | NO_TELEMETRY | {"PATH": path, "PYTHONDONTWRITEBYTECODE": ""}
        return subprocess.run([self.python, *map(str, arguments)], env=variables, **options)

    def _commands(self):
        row, server = self.row, self.folder / "server"
        pinned = [*[f"{row.package}=={row.version}"] * (row.package != "memconform"), *row.also]
        if not row.server:
            together = [f"{ROOT}"] if row.conflicts or not pinned else [f"{ROOT}[{row.extra or row.target}]", *pinned]
            yield from _venv(self.folder / "suite", "", "--editable", *together)
            yield from [("uv", "pip", "install", "--quiet", "--python", self.python, *pinned)] * row.conflicts
            return
        if row.server == "debian":
            yield from _venv(self.folder / "suite", "", "--editable", f"{ROOT}[{row.extra or row.target}]", *row.also)
            yield "sh", "-ec", _UNPACK_DEBIAN, server, row.package, row.version
            return
        yield from _venv(self.folder / "suite", "", "--editable", f"{ROOT}[mcp,databases]")
        if row.server == "pip":
            yield from _venv(server, row.python, *pinned)
            yield from [(*_MICROMAMBA, server / "programs", *row.programs)] * bool(row.programs)
        elif row.server == "npm":
            yield "npm", "install", "--silent", "--no-audit", "--prefix", server, f"{row.package}@{row.version}"
        else:
            yield *_MICROMAMBA, server, *pinned


def _venv(folder, python, *requirements):
    yield "uv", "venv", "--quiet", "--python", python or Path(sys.executable).resolve(), folder
    yield "uv", "pip", "install", "--quiet", "--python", folder / "bin" / "python", *requirements
