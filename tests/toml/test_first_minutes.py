"""`init`, `adapters`, and what a new user sees when a file is wrong, through the command line."""

import os
import shlex
import signal
import subprocess
import sys

import pytest
from support import memconform, read_report


@pytest.mark.slow
@pytest.mark.parametrize("name", [(), ("my store.toml",)], ids=["python", "toml"])
def test_what_init_writes_passes_the_command_that_it_prints(name, tmp_path):
    _, *command = shlex.split(memconform("init", *name, cwd=tmp_path).stdout.splitlines()[-1])
    result = memconform(*command, "--seed", 1, "--max-calls", 800, "--out", "out", cwd=tmp_path)
    assert (result.returncode, read_report(tmp_path / "out")["verdict"]) == (0, "pass"), result.stdout


@pytest.mark.parametrize(
    ("name", "cause"),
    [("mine.toml", "exists already"), ("json.py", "would hide"), ("store.yaml", "must end in .py or .toml")],
)
def test_init_refuses_and_changes_nothing(name, cause, tmp_path):
    (tmp_path / "mine.toml").write_text("mine")
    result = memconform("init", name, cwd=tmp_path)
    assert result.returncode == 2 and cause in result.stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("mine.toml", "mine")]


def test_adapters_says_what_would_install_a_missing_server(tmp_path):
    listing = memconform("adapters", cwd=tmp_path, env=os.environ | {"PATH": ""}).stdout
    ready, _, missing = listing.partition("Not installed")
    assert "reference" in ready
    assert "npm install -g @modelcontextprotocol/server-memory" in missing


@pytest.mark.slow
def test_an_answer_that_cannot_be_mapped_is_shown_with_its_request(tmp_path):
    memconform("init", "a.toml", cwd=tmp_path)
    file = tmp_path / "a.toml"
    file.write_text(file.read_text().replace('"$.text"', '"$.txt"'))
    result = memconform("check", "a.toml", cwd=tmp_path)
    assert result.returncode == 2
    for part in ("a.toml: read.answer.value: `$.txt` matches nothing", "> GET /users/", '< status 200: {"text"'):
        assert part in result.stdout + result.stderr


@pytest.mark.slow
def test_ctrl_c_leaves_a_report_and_no_server(tmp_path):
    memconform("init", "a.toml", cwd=tmp_path)
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    with subprocess.Popen(
        [sys.executable, "-m", "memconform", "check", "a.toml", "-v", "--max-calls", "1000000", "--out", "out"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(temporary)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job inherits it ignored.
    ) as run:
        try:
            assert b"PUT /users/" in run.stderr.readline()
            assert processes_in(temporary)
        finally:
            run.send_signal(signal.SIGINT)
            run.communicate()
    assert "interrupted" in read_report(tmp_path / "out")["summary"]
    assert not processes_in(temporary) and not list(temporary.iterdir())


def processes_in(folder):
    listing = subprocess.check_output(["ps", "-Aww", "-o", "args="], text=True)
    return [line for line in listing.splitlines() if str(folder) in line]


@pytest.mark.slow
def test_a_wrong_path_to_the_next_page_is_no_finding(tmp_path):
    memconform("init", "a.toml", cwd=tmp_path)
    file = tmp_path / "a.toml"
    file.write_text(file.read_text().replace('next = "$.next"', 'next = "$.cursor"'))
    result = memconform("check", "a.toml", "--seed", 1, cwd=tmp_path)
    assert result.returncode == 2 and "list.answer.next: `$.cursor` matches nothing" in result.stderr
    assert "the reply has `$.next`" in result.stderr and not read_report(tmp_path / "memconform-out")["findings"]
