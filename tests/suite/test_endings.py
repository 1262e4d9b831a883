"""However a run ends, its reports are written, and no earlier pass stands in their place."""

import os
import signal
import subprocess
import sys
import time

import pytest
from support import memconform, read_report

from memconform.check.search import search
from memconform.data.settings import Settings
from memconform.faulty import FAULTS
from memconform_adapters.drivers.python import PythonStore

QUICK = "memconform.in_memory.store:MemoryStore", "--max-calls", "150", "--out", "out"


def start(*arguments, cwd, **options):
    return subprocess.Popen([sys.executable, "-m", "memconform", *arguments], cwd=cwd, **options)


@pytest.mark.slow
@pytest.mark.parametrize("workers", [(), ("-n", "2")])
@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM])
def test_a_signal_to_the_whole_group(tmp_path, number, workers):
    arguments = "check", QUICK[0], "--max-calls", "10000000", "--out", "out", "-v", *workers
    with start(
        *arguments, cwd=tmp_path, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
    ) as run:
        assert run.stderr.readline()
        # As `timeout` does: first the process, and then its group.
        run.send_signal(number)
        os.killpg(run.pid, number)
        assert b"Traceback" not in run.stderr.read()
    report = read_report(tmp_path / "out")
    assert run.returncode == 3 and report["verdict"] == "inconclusive" and report["advice"]


@pytest.mark.parametrize("closed", ["pipe", pytest.param("descriptor", marks=pytest.mark.slow)])
def test_a_closed_stdout_changes_neither_the_reports_nor_the_status(tmp_path, closed):
    reading, writing = os.pipe()
    os.close(reading)
    close_both = (lambda: [os.close(1), os.close(2)]) if closed == "descriptor" else None
    with start("check", *QUICK, "-v", cwd=tmp_path, stdout=writing, stderr=writing, preexec_fn=close_both) as run:
        os.close(writing)
    assert (run.returncode, read_report(tmp_path / "out")["verdict"]) == (0, "pass")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        ("check", "--baseline", "missing.json"),
        ("check", "--max-calls", "0"),
        ("check", "--no-such-flag"),
        ("check", "-o", "no-equals-sign"),
        ("fuzz", "http://127.0.0.1:1", "--tenant-token", "one"),
        ("certify", "--profile", "core", "--key", "missing.pem"),
        ("merge", "nowhere"),
        ("check-caller", "agent:recall", "--baseline", "missing.json"),
    ],
)
def test_a_run_that_fails_to_start_leaves_no_earlier_pass(tmp_path, command):
    (out := tmp_path / "out").mkdir()
    for name in ("report.json", "report.html", "report.md", "junit.xml"):
        (out / name).write_text('{"format": 1, "verdict": "pass"}')
    assert memconform(*command, "--out", "out", cwd=tmp_path).returncode == 2
    assert not list(out.iterdir())


def test_max_seconds_bounds_shrinking_too(monkeypatch):
    clock = [0.0]

    class Slow(FAULTS["scope-forget-takes-one-page"], name="slow", breaks="forget.holds"):
        def tenant(self, name):
            clock[0] += 0.01
            return super().tenant(name)

    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    # Otherwise the run with a limit plans smaller bulks, and the two would not send the same calls.
    monkeypatch.setattr("memconform.execute.budget.Budget.calls_left", 2_000)
    with PythonStore(Slow()) as store:
        unbounded = search(store, Settings(seed=1, max_calls=2_000, fail_fast=True))
        found_at, clock[0] = unbounded.findings[0].calls_to_find * 0.01, 0.0
        assert unbounded.seconds > found_at + 15
        bounded = search(store, Settings(seed=1, max_seconds=found_at + 4, fail_fast=True))
    assert [finding.clause for finding in bounded.findings] == ["forget.holds"]
    # One replay is always made, or there could be no finding.
    assert bounded.seconds < found_at + 4 + 3


@pytest.mark.parametrize("command", [(), ("check",)])
def test_short_help(tmp_path, command):
    result = memconform(*command, "-h", cwd=tmp_path)
    assert result.returncode == 0 and "Usage" in result.stdout
