import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.vendor
postgres = pytest.importorskip("langgraph.store.postgres")


@pytest.fixture
def folder():
    """That of a throwaway server, with its socket and its data."""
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


@pytest.fixture
def store(folder):
    with postgres.PostgresStore.from_conn_string(f"host={folder} port=5432 user=postgres") as store:
        store.setup()
        yield store


def test_files_keep_deleted_text(store, folder):
    store.put(("ann",), "note", {"text": "the-secret"})
    store.delete(("ann",), "note")
    store.sweep_ttl()
    assert store.get(("ann",), "note") is None
    assert any(b"the-secret" in path.read_bytes() for path in (folder / "data" / "pg_wal").glob("0*"))


def test_pages_repeat_and_skip_the_records_of_one_batch(store):
    from langgraph.store.base import PutOp

    # They share one `updated_at`, which is all that pages are ordered by.
    store.batch([PutOp(("ann",), f"note-{number}", {"text": "tea"}) for number in range(501)])
    keys = [item.key for at in range(0, 600, 100) for item in store.search(("ann",), limit=100, offset=at)]
    assert len(set(keys)) < len(keys) == 501
