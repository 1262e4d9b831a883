"""Becomes the throwaway PostgreSQL of `letta.toml`. Takes a new folder and a port, and reads PGPASSWORD."""

import os
import pwd
import stat
import subprocess
import sys
from pathlib import Path

from .. import SetupError
from ._postgres import _programs


def main(folder: Path, port: str) -> None:
    programs = _programs()
    folder.mkdir()
    os.chdir(folder)
    if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
        nobody = pwd.getpwnam("nobody")
        for above in folder.parents[:2]:  # The run's own temporary folders.
            above.chmod(above.stat().st_mode | stat.S_IXOTH)
        os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        os.setgroups([])
        os.setgid(nobody.pw_gid)
        os.setuid(nobody.pw_uid)
    Path("password").write_text(os.environ["PGPASSWORD"])
    cluster = ["-D", "data", "-U", "postgres", "-A", "password", "--pwfile=password", "-E", "UTF8", "--no-locale"]
    if subprocess.run([programs / "initdb", *cluster, "--no-sync", "--wal-segsize=1"]).returncode:
        raise SetupError("initdb failed")
    os.execv(programs / "postgres", [f"{programs}/postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", ""])


if __name__ == "__main__":
    os.umask(0o077)
    try:
        main(Path(sys.argv[1]), sys.argv[2])
    except SetupError as error:
        sys.exit(str(error))
