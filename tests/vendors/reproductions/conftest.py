"""Each test here shows one scoreboard finding with the vendor's API alone, and asserts the wrong behaviour.

So a test that starts to fail means that the vendor has fixed something. The scoreboard cuts each one out as a script
for the vendor's tracker, with the helpers and fixtures that it reaches, so none of those may use memconform.
"""

import contextlib
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

import memconform_adapters.vendors  # noqa: F401  Switches off telemetry.


@pytest.fixture
def on_disk(tmp_path):
    return lambda text: any(text.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


@pytest.fixture
def column(tmp_path):
    """The live rows of one column of a SQLite file, joined."""

    def read(file, table, name):
        with contextlib.closing(sqlite3.connect(f"file:{tmp_path / file}?mode=ro", uri=True)) as database:
            return str(database.execute(f"select {name} from {table}").fetchall())

    return read


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def running(tmp_path):
    """Runs a server on loopback for the length of a `with`, which is given its port."""

    @contextlib.contextmanager
    def run(command, port=None, **variables):
        port = port or free_port()
        program, *arguments = command.format(port=port, spare=free_port()).split()
        found = shutil.which(program) or pytest.skip(f"{program} is not on the PATH")
        with subprocess.Popen([found, *arguments], cwd=tmp_path, env=os.environ | variables) as server:
            try:
                while not listening(port):
                    assert server.poll() is None, f"{program} did not start"
                    time.sleep(0.05)
                yield port
            finally:
                server.terminate()

    return run


@pytest.fixture
def cluster():
    """The folder of a throwaway PostgreSQL, with its socket and its data."""
    programs = Path(shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))).resolve().parent
    with tempfile.TemporaryDirectory() as folder:
        user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
        shutil.chown(folder, user or os.geteuid())

        def pg_ctl(*arguments):
            subprocess.run([programs / "pg_ctl", "-s", "-D", "data", *arguments], cwd=folder, user=user, check=True)

        pg_ctl("init", "-o", "-U postgres -A trust -E UTF8 --no-locale --no-sync")
        pg_ctl("start", "-l", "log", "-o", f"-k {folder} -p 5432 -c listen_addresses=")
        yield Path(folder)
        pg_ctl("stop", "-m", "immediate")
