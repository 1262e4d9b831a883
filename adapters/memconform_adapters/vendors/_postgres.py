"""A throwaway PostgreSQL server, reachable only through a socket in its own folder."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .. import SetupError
from ..drivers.server_process import ServerProcess


@contextmanager
def throwaway_postgres() -> Iterator[Path]:
    """Yields the folder that holds the socket, and the cluster in `data`. The user and database are `postgres`."""
    programs = _programs()
    with tempfile.TemporaryDirectory(prefix="memconform-") as temporary:
        folder = Path(temporary)
        account: dict[str, Any] = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(folder, "nobody")
            account |= {"user": "nobody", "extra_groups": []}
        initdb = [f"{programs}/initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale"]
        made = subprocess.run([*initdb, "--no-sync", "--wal-segsize=1"], capture_output=True, text=True, **account)
        if made.returncode:
            raise SetupError(f"initdb failed: {made.stderr.strip()}")
        command = [f"{programs}/postgres", "-D", "data", "-k", temporary, "-p", "5432", "-c", "listen_addresses="]
        with (folder / "server.log").open("wb") as log:
            server = ServerProcess(command, log, cwd=folder, user=account.get("user", ""))
        try:
            ask = [f"{programs}/pg_isready", "-q", "-h", temporary, "-p", "5432"]
            if not server.wait_until(lambda: subprocess.run(ask).returncode == 0):
                raise SetupError(f"PostgreSQL did not start: {server.last_output()}")
            yield folder
        finally:
            server.stop()


def _programs() -> Path:
    # Debian keeps the server's programs off the PATH.
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if found is None:
        raise SetupError("no PostgreSQL server is installed (`initdb` is missing): install one, or give --option url=…")
    return Path(found).resolve().parent
