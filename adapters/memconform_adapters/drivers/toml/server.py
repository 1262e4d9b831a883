"""The processes and the temporary folder behind a `[server]` table."""

import contextlib
import itertools
import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from ...errors import SetupError
from ...withholding import quotation
from ..server_process import ServerProcess, find_program
from ..written_files import Watch
from .schema import Key, ServerTable
from .templates import HOLE, Template, Tree, as_text
from .variables import Variables


class Workspace:
    """A temporary folder that goes away even if memconform is killed."""

    def __init__(self) -> None:
        self.root = Path(tempfile.mkdtemp(prefix="memconform-"))
        self.folder = self.root / "store"
        self.folder.mkdir()
        #: The servers' TMPDIR, so that what they leave there can be told from other programs' files. Like /tmp it is
        #: open to all, since a server may change its user.
        self.temporary = Path(tempfile.mkdtemp(prefix="memconform-tmp-"))
        self.temporary.chmod(0o1777)
        # Every server inherits `lease`, so the pipe ends when memconform and all of them have gone.
        waited_on, self.lease = os.pipe()
        self._janitor = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r _; rm -rf -- "$0" "$1"', self.root, self.temporary],
            stdin=waited_on,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        os.close(waited_on)

    def close(self) -> None:
        os.write(self.lease, b"\n")
        os.close(self.lease)
        self._janitor.wait()


def command_words(table: ServerTable, key: Key) -> list[str]:
    if not isinstance(table.command, str):
        words = [as_text(word) for word in table.command]
    else:
        # A hole stays within one word, whatever spaces and quotes it has.
        holes = HOLE.findall(table.command)
        numbers = itertools.count()
        try:
            words = shlex.split(HOLE.sub(lambda _: f"{{{{{next(numbers)}}}}}", table.command))
            words = [HOLE.sub(lambda hole: f"{{{{{holes[int(hole[1])]}}}}}", word) for word in words]
        except (ValueError, IndexError) as error:
            raise key.error(f"the command cannot be split into words: {error}") from None
    if not words:
        raise key.error("the command is empty")
    return words


class Server:
    def __init__(self, table: ServerTable, key: Key, variables: Variables, workspace: Workspace) -> None:
        self.table = table
        self.key = key
        values = variables.values
        names: set[str] = set()

        def filled(source: str, place: Key) -> str:
            template = Template(source, place, values)
            names.update(template.names)
            return template.text(values)

        self._command = [filled(word, key / "command") for word in command_words(table, key / "command")]
        env = Tree(table.env, key / "env", values)
        given = {name: as_text(value) for name, value in env.value(values).items()}
        self._env = {**os.environ, "TMPDIR": str(workspace.temporary), **given}
        self.cwd = filled(table.cwd, key / "cwd")
        for name, content in table.config.items():
            if name != Path(name).name or name in ("", ".."):
                raise (key / "config" / name).error("expected a plain file name")
            (workspace.folder / name).write_text(filled(content, key / "config" / name), encoding="utf-8")
        self.uses = variables.built_ins_behind(names | env.names)
        self.ready = table.ready and filled(table.ready, key / "ready")
        by_default = ["{{ folder }}"] if "folder" in self.uses and table.persistent and not table.sidecar else []
        data = by_default if table.data is None else table.data
        self.data = [Path(self.cwd, filled(path, key / "data")) for path in data]
        self._workspace = workspace
        self.log = workspace.root / f"{key.path}.log"
        #: Where it is likely to write, each with how a report calls it. The user's own HOME has too many other writers.
        self.folders = {Path(self.cwd, given[name]): f"${name}/" for name in ("HOME", "TMPDIR") if name in given}
        self.folders |= {Path(self.cwd): "./", workspace.temporary: "$TMPDIR/", workspace.folder: "{{ folder }}/"}
        self.process: ServerProcess | None = None

    def start(self, stdio: bool = False) -> None:
        key = self.key / "command"
        program = find_program(self._command[0], self.cwd, self._env.get("PATH"))
        if program is None:
            advice = f" Install it with: {self.table.install}" if self.table.install else ""
            raise key.error(f"the program `{self._command[0]}` was not found.{advice}")
        command, lease = [program, *self._command[1:]], [self._workspace.lease]
        try:
            with self.log.open("wb") as log:
                self.process = ServerProcess(command, log, stdio=stdio, env=self._env, cwd=self.cwd, pass_fds=lease)
        except (OSError, ValueError) as error:
            raise key.error(f"the server did not start: {error}") from None

    def wait_until(self, is_ready: Callable[[], bool], awaited: str) -> None:
        assert self.process
        if not self.process.wait_until(is_ready, self.table.start_timeout):
            late = f"the server did not answer at {awaited} in {self.table.start_timeout:g} s"
            raise self.failure("the server did not start" if self.has_exited else late)

    @property
    def has_exited(self) -> bool:
        return self.process is not None and self.process.has_exited

    def failure(self, what: str) -> SetupError:
        if self.process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                what += f": it exited with status {self.process.popen.wait(0.2)}"
            if output := self.process.last_output():
                what += f". Its last output:\n{quotation(output)}"
        return (self.key / "command").error(what)

    def stop(self) -> None:
        if self.process:
            self.process.stop()
        self.process = None

    def kill(self) -> None:
        process, self.process = self.process, None
        if process:
            process.kill()


def watch_of(servers: Sequence[Server], workspace: Workspace) -> Watch:
    """A sidecar's files are a database's own, and in the folder that it shares they cannot be told from the store's."""
    own = [server for server in servers if not server.table.sidecar]
    skipped = [server.log for server in servers] + [workspace.folder] * (len(own) < len(servers))
    return Watch({folder: name for server in own for folder, name in server.folders.items()}, skipped)
