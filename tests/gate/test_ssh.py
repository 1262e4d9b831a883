"""Workers behind an sshd that the test starts on loopback with keys of its own, or behind a script in place of ssh."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import memconform, read_report

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")

REAL = pytest.param("sshd", marks=[pytest.mark.vendor, pytest.mark.skipif(not SSHD, reason="needs OpenSSH's server")])


@pytest.fixture(params=[REAL, pytest.param("script", marks=pytest.mark.slow)])
def gateway(request, project):
    """The specification of a worker whose working folder is `project`/remote."""
    (project / "remote").mkdir()
    shutil.copy("gate_stores.py", project / "remote")
    return request.getfixturevalue(request.param)


@pytest.fixture
def script(project, tmp_path_factory, monkeypatch):
    """It "logs in" to the project, so the worker's folder can be given relative to that."""
    ssh = tmp_path_factory.mktemp("bin") / "ssh"
    ssh.write_text(f'#!/bin/sh\nfor command; do :; done\ncd "{project}" && exec sh -c "$command"\n')
    ssh.chmod(0o755)
    monkeypatch.setenv("PATH", str(ssh.parent), prepend=os.pathsep)
    return f"ssh=127.0.0.1//python={sys.executable}//chdir=remote"


@pytest.fixture
def sshd(project, tmp_path_factory):
    keys, remote = tmp_path_factory.mktemp("ssh"), project / "remote"
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", keys / name], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (keys / "known").write_text(f"[127.0.0.1]:{port} {(keys / 'host.pub').read_text()}")
    (keys / "server").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {keys}/host\nAuthorizedKeysFile {keys}/user.pub\nPidFile {keys}/pid\n"
        "StrictModes no\nUsePAM no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
    )
    (keys / "client").write_text(
        f"Port {port}\nIdentityFile {keys}/user\nIdentitiesOnly yes\nIdentityAgent none\n"
        f"UserKnownHostsFile {keys}/known\nBatchMode yes\n"
    )
    if os.geteuid() == 0:
        # Under root sshd needs this folder, which its service would make.
        Path("/run/sshd").mkdir(exist_ok=True)
    with subprocess.Popen([SSHD, "-D", "-e", "-f", keys / "server"]) as server:
        try:
            while not (keys / "pid").exists():
                assert server.poll() is None, "sshd did not start"
                time.sleep(0.02)
            yield f"ssh=127.0.0.1//ssh_config={keys}/client//python={sys.executable}//chdir={remote}"
        finally:
            server.terminate()


def test_shards_run_here_and_there(project, gateway):
    run = "check", "gate_stores:Mortal", "-o", "folder=.", "--max-calls", 1_500
    result = memconform(*run, "-n", 1, "--tx", f"2*{gateway}", cwd=project)
    assert result.returncode == 0, result.stdout + result.stderr
    assert read_report("memconform-out")["search_calls"] == 1_500
    assert [len(list(folder.glob("closed-*"))) for folder in (project, project / "remote")] == [1, 2]
    assert not (project / "remote" / "_pytest").exists()
    assert not list(project.glob("pyexecnetcache/**/*.py"))


def test_a_finding_comes_back_with_its_trace(project, gateway):
    store = "gate_stores:Notes", "-o", "faults=history"
    assert memconform("check", *store, "--max-calls", 600, "--tx", gateway, cwd=project).returncode == 1
    trace = "memconform-out/findings/forget.holds-forget-history.json"
    assert memconform("replay", trace, *store, cwd=project).returncode == 1


def test_a_lost_machine_costs_only_its_shard(project, gateway):
    (project / "remote" / "die").touch()
    run = "check", "gate_stores:Mortal", "-o", "folder=.", "--max-calls", 1_200
    lost = memconform(*run, "-n", 1, "--tx", gateway, cwd=project)
    assert lost.returncode == 3 and "Lost worker" in lost.stdout
    assert memconform(*run, "--resume", cwd=project).returncode == 0
    assert len(list(project.glob("opened-*"))) == 2


@pytest.mark.parametrize("python", ["/no/such/python", f"{sys.executable} -S"])
def test_a_machine_that_cannot_run_a_worker_is_named(project, gateway, python):
    broken = gateway.replace(f"python={sys.executable}", f"python={python}")
    result = memconform("check", "gate_stores:Notes", "--tx", broken, cwd=project)
    assert result.returncode in (2, 3) and "127.0.0.1" in result.stdout + result.stderr, result.stderr


# The worker is given time to fail before xdist sends it anything, as happens by chance on a busy machine.
SLOW_TO_BRIEF = """
import time, execnet
from memconform.cli import main

start = execnet.Gateway.remote_exec

def remote_exec(gateway, source, **keywords):
    channel = start(gateway, source, **keywords)
    while getattr(source, "__name__", "") == "xdist.remote" and not channel.isclosed():
        time.sleep(0.01)
    return channel

execnet.Gateway.remote_exec = remote_exec
main()
"""


@pytest.mark.slow
def test_a_worker_that_dies_before_it_is_briefed_gives_its_own_error(project, script):
    broken = script.replace(f"python={sys.executable}", f"python={sys.executable} -S")
    command = [sys.executable, "-c", SLOW_TO_BRIEF, "check", "gate_stores:Notes", "--tx", broken]
    result = subprocess.run(command, cwd=project, capture_output=True, text=True, timeout=170)
    assert result.returncode == 2 and "Traceback" not in result.stdout + result.stderr, result.stderr
    assert "on 127.0.0.1 did not start: ModuleNotFoundError" in result.stderr


def test_a_folder_that_cannot_be_used_is_named(project, gateway):
    broken = f"{gateway.partition('//chdir=')[0]}//chdir=/no/such/folder"
    result = memconform("check", "gate_stores:Notes", "--tx", broken, cwd=project)
    assert result.returncode in (2, 3) and "/no/such/folder" in result.stdout + result.stderr, result.stdout
