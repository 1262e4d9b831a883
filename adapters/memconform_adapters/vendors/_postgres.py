"""A throwaway PostgreSQL server, reachable through a socket in its own folder, or with a password on loopback."""

import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .. import SetupError
from ..drivers.server_process import ServerProcess, free_port


@contextmanager
def postgres_on_loopback() -> Iterator[tuple[Path, str]]:
    """Yields the folder and a URL. A relay needs a port, and the password keeps the machine's other users out."""
    port, password = free_port(), secrets.token_hex(16)
    with throwaway_postgres(port, password) as folder:
        yield folder, f"postgresql://postgres:{password}@127.0.0.1:{port}/postgres"


@contextmanager
def throwaway_postgres(port: int = 5432, password: str = "") -> Iterator[Path]:
    """Yields the folder that holds the socket, and the cluster in `data`. The user and database are `postgres`."""
    programs = _programs()
    with tempfile.TemporaryDirectory(prefix="memconform-") as temporary:
        folder = Path(temporary)
        account: dict[str, Any] = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(folder, "nobody")
            account |= {"user": "nobody", "extra_groups": []}
        initdb = [f"{programs}/initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale"]
        if password:
            (folder / "password").write_text(password)
            (folder / "password").chmod(0o644)  # The folder is private.
            initdb += ["--auth-host=scram-sha-256", "--pwfile=password"]
        made = subprocess.run([*initdb, "--no-sync", "--wal-segsize=1"], capture_output=True, text=True, **account)
        if made.returncode:
            raise SetupError(f"initdb failed: {made.stderr.strip()}")
        command = [f"{programs}/postgres", "-D", "data", "-k", temporary, "-p", str(port)]
        command += ["-c", f"listen_addresses={'127.0.0.1' if password else ''}"]
        with (folder / "server.log").open("wb") as log:
            server = ServerProcess(command, log, cwd=folder, user=account.get("user", ""))
        try:
            ask = [f"{programs}/pg_isready", "-q", "-h", temporary, "-p", str(port)]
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
