"""Servers that a file starts: restarts, kills, and nothing left behind."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from importlib.resources import files
from pathlib import Path

import pytest

from memconform_adapters import SetupError, Unreachable
from memconform_adapters.drivers import server_process
from memconform_adapters.targets import shipped_files
from memconform_model.answers import Unanswered
from memconform_model.operations import Read

TEMPLATE = (files("memconform_adapters.templates") / "adapter.toml").read_text()
NOTES = "{{ python }} -m memconform_adapters.templates.notes_server {{ port }} {{ folder }}"
T = ("t",)

# Like npx, it runs the server as a grandchild. It also leaves a helper outside its process group.
WRAPPER = """
import os, subprocess, sys
helper = subprocess.Popen(["sleep", "600"], start_new_session=True)
store = subprocess.Popen(sys.argv[1:])
with open("pids", "a") as pids:
    print(os.getpid(), helper.pid, store.pid, file=pids)
sys.exit(store.wait())
"""


def with_command(command, more=""):
    return TEMPLATE.replace(f'"{NOTES}"', f"'''{command}'''\n{more}")


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    folder = tmp_path / "temp dir"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    (tmp_path / "wrapper.py").write_text(WRAPPER)
    return folder


def started(tmp_path):
    return [int(pid) for pid in (tmp_path / "pids").read_text().split()]


def running(tmp_path):
    return [pid for pid in started(tmp_path) if Path(f"/proc/{pid}").exists()]


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_restart_and_kill_replace_every_process_and_keep_the_data(open_text, tmp_path, temporary):
    store = open_text(with_command("{{ python }} wrapper.py " + NOTES))
    assert store.private and store.can_be_killed and store.declaration.disposable
    store.write(T, "k", "kept text")
    assert any(b"kept text" in file.read_bytes() for file in store.files()[0].iterdir())
    store.restart("t")
    assert running(tmp_path) == started(tmp_path)[3:] != []
    store.killable().kill()
    assert running(tmp_path) == []
    assert isinstance(store.perform(Read(T, "k")), Unanswered)
    store.revive()
    assert store.read(T, "k").value == "kept text"
    store.close()
    assert running(tmp_path) == [] and list(temporary.iterdir()) == []


def test_a_server_that_ignores_sigterm_is_killed(open_text, monkeypatch):
    monkeypatch.setattr(server_process, "STOP_TIMEOUT", 0.1)
    store = open_text(with_command(f"""sh -c 'trap "" TERM; exec "$@"' sh {NOTES}"""))
    store.write(T, "k", "v")
    store.restart("t")
    assert store.read(T, "k").value == "v"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("command", [NOTES, pytest.param("sleep 600", marks=pytest.mark.slow)], ids=["up", "starting"])
def test_nothing_outlives_a_signal(tmp_path, temporary, number, command):
    (tmp_path / "a.toml").write_text(with_command("{{ python }} wrapper.py " + command))
    script = (
        "import signal, time; from memconform_adapters.targets import *\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "with open_target(Target('a.toml')): open('opened', 'w'); time.sleep(600)"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, stderr=subprocess.DEVNULL) as run:
        try:
            eventually(lambda: (tmp_path / ("opened" if command == NOTES else "pids")).exists() and started(tmp_path))
            assert len(running(tmp_path)) == 3
        finally:
            run.send_signal(number)
    eventually(lambda: not running(tmp_path) and not list(temporary.iterdir()))


@pytest.mark.parametrize(
    ("command", "more", "cause"),
    [
        ("no-such-program", 'install = "brew it"', "`no-such-program` was not found. Install it with: brew it"),
        ("sh -c 'echo bad flag >&2; exit 3'", "", "exited with status 3. Its last output:\nbad flag"),
        ("sleep 600", "start_timeout = 0.1", "did not answer at http://127.0.0.1:.* in 0.1 s"),
        ("sleep 600", 'cwd = "/no/such/folder"', "No such file"),
        ("sh -c 'open", "", "No closing quotation"),
    ],
)
def test_a_server_that_does_not_start(open_text, temporary, command, more, cause):
    with pytest.raises(SetupError, match=f"store.toml: server.command: .*{cause}"):
        open_text(with_command(command, more))
    assert list(temporary.iterdir()) == []


def test_a_server_that_dies_is_unreachable(open_text, tmp_path):
    store = open_text(with_command("{{ python }} wrapper.py " + NOTES))
    os.kill(started(tmp_path)[-1], signal.SIGKILL)
    eventually(lambda: not running(tmp_path))
    with pytest.raises(Unreachable):
        store.read(T, "k")


def test_somebody_elses_server_on_the_port_is_not_taken_for_ours(api, open_text):
    with pytest.raises(SetupError, match="something already listens"):
        open_text(TEMPLATE.replace("http://127.0.0.1:{{ port }}", api.url))
    assert api.requests == []


def test_a_sidecar_stays_up_through_a_restart(open_text, tmp_path):
    sidecar = "[[server]]\ncommand = \"sh -c 'echo $$ >> pids; exec sleep 600'\"\nsidecar = true\n[[server]]\n"
    store = open_text(TEMPLATE.replace("\n[server]\n", f"\n{sidecar}"))
    store.restart("t")
    assert len(started(tmp_path)) == len(running(tmp_path)) == 1
    store.close()
    assert running(tmp_path) == []


def test_a_server_that_keeps_nothing_is_not_restarted(open_text):
    store = open_text(with_command(NOTES, "persistent = false"))
    assert "restart" not in store.declaration.operations and not store.can_be_killed and not store.files()


@pytest.mark.parametrize("name", sorted(shipped_files().keys() - {"server-memory", "basic-memory"}))
def test_a_shipped_file_on_the_users_server_starts_nothing_and_is_not_disposable(api, open_text, temporary, name):
    text = shipped_files()[name].read_text()
    store = open_text(text, url=api.url)
    assert not (store.declaration.disposable or store.private or store.can_be_killed or store.files())
    assert "restart" not in store.declaration.operations
    assert store.api.base_url == api.url and list(temporary.iterdir()) == []
    assert open_text(text, url=api.url, disposable="true").declaration.disposable
