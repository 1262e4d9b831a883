"""A record in a real PostgreSQL, through what happens to one in service."""

import multiprocessing
import os
import signal
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from guard.ledger_calls import ANN, BOB
from guard.ledger_stores import Files, Listing

from memconform_adapters import Busy, SetupError
from memconform_adapters.guard import ForgetUnfinished, Guard, Ledger, RecordUnusable, create_record
from memconform_adapters.vendors._postgres import _programs, throwaway_postgres

psycopg = pytest.importorskip("psycopg")
pytestmark = pytest.mark.vendor
on_postgres = pytest.mark.parametrize("any_record", ["postgres"], indirect=True)
FORK = multiprocessing.get_context("fork")


def end_connections(url):
    others = "backend_type = 'client backend' AND pid <> pg_backend_pid()"
    with psycopg.connect(url, autocommit=True) as database:
        ended = database.execute(f"SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE {others}")
        assert ended.rowcount


@pytest.fixture(scope="module")
def server():
    """One that can be stopped and started, and that listens on loopback."""
    with throwaway_postgres() as folder, socket.socket() as reserved:
        # Bound and not listening, it keeps the port from others while the server is down.
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port, account = reserved.getsockname()[1], {"user": "nobody"} if os.geteuid() == 0 else {}

        def control(action):
            options = f"-k {folder} -p {port} -c listen_addresses=127.0.0.1"
            command = [_programs() / "pg_ctl", action, "-D", "second", "-l", "second.log", "-o", options, "-m", "fast"]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL, **account)

        copy = [_programs() / "pg_basebackup", "-h", folder, "-p", "5432", "-U", "postgres", "-D", "second"]
        subprocess.run([*copy, "--checkpoint=fast", "--no-sync"], cwd=folder, check=True, **account)
        control("start")
        try:
            create_record(settings := f"host=127.0.0.1 port={port} user=postgres password='hunter 22'")
            yield SimpleNamespace(settings=settings, control=control)
        finally:
            control("stop")


@on_postgres
def test_every_call_goes_on_after_its_connection_was_ended(store, ledger, any_record):
    guard = Guard(Listing(), any_record)
    for call in (
        lambda: ledger.write(ANN, "k", "secret") is None,
        lambda: ledger.read(ANN, "k").value == "secret",
        lambda: len(ledger.list(ANN).items) == len(ledger.log("ann").entries) == 1,
        lambda: ledger.forget(ANN, "k").count == 1 and store.values == [],
        lambda: ledger.erase("ann").receipts,
        lambda: guard.safe_read_with_refetch(BOB, "k", lambda *_: ("fetched", "feed")) == "fetched",
    ):
        end_connections(any_record)
        assert call()


@on_postgres
@pytest.mark.parametrize("old", [None, "old"])
@pytest.mark.parametrize("forget", ["source", "erase"])
def test_a_writer_that_lost_its_lock_takes_back_what_was_forgotten(store, ledger, any_record, old, forget):
    def write(*record):
        end_connections(any_record)
        del store.write
        other.erase("ann") if forget == "erase" else other.forget_where("ann", source="feed")
        store.write(*record)

    other = Ledger(store, any_record)
    if old:
        ledger.write(ANN, "k", old, source="feed")
    store.write = write
    ledger.write(ANN, "k", "secret", source="feed")
    assert store.values == [] and other.read(ANN, "k").state != "present"


def test_calls_fail_while_it_is_down_and_go_on_after_a_restart(store, server):
    ledger = Ledger(store, server.settings)
    ledger.write(ANN, "k", "secret")
    server.control("restart")
    assert ledger.read(ANN, "k").value == "secret"
    server.control("stop")
    for call in (ledger.read, ledger.forget):
        assert "hunter" not in str(pytest.raises(RecordUnusable, call, ANN, "k").value)
    server.control("start")
    assert (ledger.forget(ANN, "k").count, store.values) == (1, [])


def test_the_server_gives_up_a_silent_machine_within_a_minute(store, server):
    """Over TCP the server reports what its socket really has."""
    found = Ledger(store, server.settings)._core.registry.execute("SELECT name, setting FROM pg_settings")
    tcp = {name: int(setting) for name, setting in found if name.startswith("tcp_")}
    assert 0 < tcp["tcp_keepalives_idle"] + tcp["tcp_keepalives_interval"] * tcp["tcp_keepalives_count"] < 60
    assert 0 < tcp["tcp_user_timeout"] < 60_000


@contextmanager
def stopped_in_a_write(store, record, before=dict):
    def write(*record):
        before()
        os.kill(os.getpid(), signal.SIGSTOP)
        Files.write(store, *record)

    def writer():
        store.write = write
        Ledger(store, record).write(ANN, "k", "new")

    (process := FORK.Process(target=writer)).start()
    try:
        os.waitpid(process.pid, os.WUNTRACED)
        yield process
    finally:
        process.kill()
        process.join()


def test_beside_a_stopped_writer_reads_go_on_and_a_forget_says_that_it_is_unfinished(any_record, tmp_path, monkeypatch):
    ledger = Ledger(store := Files(tmp_path), any_record)
    ledger.write(ANN, "k", "old")
    with stopped_in_a_write(store, any_record) as writer:
        monkeypatch.setattr("memconform_adapters.guard.sqlite_registry.LOCK_WAIT_SECONDS", 0.1)
        assert ledger.read(ANN, "k").value == "old"
        pytest.raises(Busy, ledger.write, ANN, "k", "other")
        pytest.raises(ForgetUnfinished, ledger.forget, ANN, "k")
        assert ledger.read(ANN, "k").state == "tombstoned"
        os.kill(writer.pid, signal.SIGCONT)
        writer.join(60)
        assert (writer.exitcode, store.values) == (0, [])


@on_postgres
def test_a_child_does_not_keep_the_locks_of_a_parent_that_died(any_record, tmp_path):
    def fork_a_child():
        if not os.fork():
            os.close(release)
            os.read(wait, 1)
            os._exit(0)

    (wait, release), store = os.pipe(), Files(tmp_path)
    try:
        with stopped_in_a_write(store, any_record, fork_a_child) as writer:
            writer.kill()
            Ledger(store, any_record).write(ANN, "k", "mine")
    finally:
        os.close(wait), os.close(release)
    assert store.values == ["mine"]


@pytest.mark.parametrize("kind", [str, Path])
@pytest.mark.parametrize(
    "settings",
    [
        "host={folder} dbname=app password=hunter22",
        "password = 'hunter22 and more' host={folder}",
        "host={folder} password=my hunter22",
        "Host={folder};Password=hunter22",
        "postgresql://ann:hunter22@/app?host={folder}",
    ],
)
def test_settings_are_never_a_files_name_and_show_no_password(store, kind, settings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for call in (create_record, lambda record: Ledger(store, record)):
        error = pytest.raises((SetupError, RecordUnusable), call, kind(settings.format(folder=tmp_path))).value
        assert "hunter22" not in str(error) and "postgres" in str(error).lower()
    assert not [*tmp_path.iterdir()]
