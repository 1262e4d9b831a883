import contextlib
import http.server
import json
import os
import signal
import subprocess
import sys
import threading
import time

import pytest
from support import memconform, read_report

TRACE = "out/findings/forget.holds-forget-read.json"
DECLARATION = b'{"operations": ["write", "read", "forget"], "disposable": true}'


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("failed")
    return folder, memconform("check", "faulty/stale-cache", "--fail-fast", "--out", "out", cwd=folder)


def test_a_finding_is_explained_saved_and_replayed(failed):
    folder, result = failed
    report = read_report(folder / "out")
    assert (result.returncode, report["format"], report["verdict"]) == (1, 1, "fail")
    assert f"out/{report['findings'][0]['trace']}" == TRACE
    assert "<- forgotten here" in result.stdout
    assert f"memconform replay {TRACE} faulty/stale-cache" in result.stdout
    assert memconform("replay", TRACE, "faulty/stale-cache", cwd=folder).returncode == 1
    assert memconform("replay", TRACE, cwd=folder).returncode == 0


def test_the_environment_gives_the_seed_where_no_option_does(tmp_path):
    def run(text, *arguments):
        return memconform(
            "check", "--max-calls", 5, *arguments, cwd=tmp_path, env=os.environ | {"MEMCONFORM_SEED": text}
        )

    for arguments, seed in [((), 77), (("--seed", 0), 0)]:
        run(" 77 ", *arguments)
        assert read_report(tmp_path / "memconform-out")["seed"] == seed
    refused = run("lucky")
    assert refused.returncode == 2 and "MEMCONFORM_SEED must be a whole number, not 'lucky'" in refused.stderr


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:-20], "damaged"),
        (lambda text: text.replace('"format": 3', '"format": 4'), "format 4"),
        (lambda text: text.replace('"forget"', '"erase"'), "erase"),
    ],
)
def test_a_damaged_trace_is_refused(failed, tmp_path, damage, cause):
    (tmp_path / "trace.json").write_text(damage((failed[0] / TRACE).read_text()))
    result = memconform("replay", "trace.json", cwd=tmp_path)
    assert result.returncode == 2 and cause in result.stderr


@pytest.mark.parametrize(
    ("target", "source", "cause"),
    [
        ("langraph-sqlite", "", "Did you mean langgraph-sqlite?"),
        ("mine:make", "def make(): raise RuntimeError('no database')", "RuntimeError: no database"),
        ("mine:Store", "class Store: declaration = {'recreate': 'maybe'}", "recreate"),
        ("mine:missing", "", "has no 'missing'"),
    ],
)
def test_a_bad_target_is_a_set_up_error(tmp_path, target, source, cause):
    (tmp_path / "mine.py").write_text(source)
    result = memconform("check", target, "--out", "out", cwd=tmp_path)
    assert result.returncode == 2 and cause in result.stderr
    assert read_report(tmp_path / "out")["verdict"] == "inconclusive"


def test_a_missing_extra_says_what_to_install(tmp_path):
    (tmp_path / "crewai.py").write_text("raise ModuleNotFoundError(name='crewai')")
    result = memconform("check", "crewai", cwd=tmp_path)
    assert result.returncode == 2 and "[crewai]" in result.stderr


@contextlib.contextmanager
def serving(answer):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send([DECLARATION])

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send(answer())

        def send(self, chunks):
            self.send_response(200)
            self.end_headers()
            with contextlib.suppress(OSError):
                for chunk in chunks:
                    self.wfile.write(chunk)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def trickle():
    while True:
        time.sleep(0.05)
        yield b" "


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answer", "status", "cause"),
    [
        (lambda: [b"<html>Welcome</html>"], 1, "not JSON"),
        (lambda: [b"[" * 100_000], 1, "not JSON"),
        (lambda: iter(lambda: b" " * 2**20, None), 1, "more than 32 MiB"),
        (trickle, 3, "no answer in 2 s"),
    ],
)
def test_a_server_that_misbehaves_gets_a_result(tmp_path, answer, status, cause):
    with serving(answer) as url:
        result = memconform("check", url, "--timeout", 2, "--fail-fast", cwd=tmp_path)
    assert result.returncode == status and cause in result.stdout + result.stderr


@pytest.mark.slow
def test_a_server_that_is_gone_gives_no_verdict(tmp_path):
    with serving(list) as url:
        pass
    result = memconform("check", url, cwd=tmp_path)
    assert result.returncode == 3 and "cannot connect" in result.stdout + result.stderr


def start(*arguments, cwd, **options):
    command = [sys.executable, "-m", "memconform", *arguments]
    return subprocess.Popen(command, cwd=cwd, text=True, **options)


def processes_mentioning(text):
    return [
        line for line in subprocess.check_output(["ps", "-eww", "-o", "args"], text=True).splitlines() if text in line
    ]


@pytest.mark.parametrize("number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)])
def test_an_interrupted_run_reports_and_leaves_nothing(tmp_path_factory, number):
    folder, temporary = tmp_path_factory.mktemp("run"), tmp_path_factory.mktemp("t")
    environment = os.environ | {"TMPDIR": str(temporary)}
    with start("check", "--max-calls", "1000000", "--out", "out", cwd=folder, env=environment) as run:
        deadline = time.monotonic() + 60
        # Wait until there is a child process to leave behind.
        while not any(temporary.glob("*/socket")) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert processes_mentioning(str(temporary))
        run.send_signal(number)
    assert run.returncode == 3
    assert "interrupted" in read_report(folder / "out")["summary"]
    assert not list(temporary.iterdir()) and not processes_mentioning(str(temporary))


@pytest.mark.slow
def test_the_reference_store_passes_over_http_and_traffic_shows_no_token(tmp_path):
    with start("serve", "--port", "0", cwd=tmp_path, stdout=subprocess.PIPE) as server:
        try:
            url = server.stdout.readline().split()[-1]
            options = ("--max-calls", 1_500, "--token", "a-very-secret-token", "-v", "--out", "out")
            result = memconform("check", url, "--seed", 1, *options, cwd=tmp_path)
        finally:
            server.terminate()
    report = read_report(tmp_path / "out")
    assert [profile["status"] for profile in report["profiles"]] == ["earned"] * 4, report["summary"]
    assert '"state":"tombstoned"' in result.stdout + result.stderr
    assert "very-secret" not in result.stdout + result.stderr + json.dumps(report)
