import itertools
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from lawful_stores import LAWFUL
from msgspec.structs import replace
from support import read_report
from typer.testing import CliRunner

from memconform.certify.certifying import Certification
from memconform.certify.keys import read_private_key, write_key_pair
from memconform.certify.plans import CURRENT_PLAN, PLANS
from memconform.check.checking import opened
from memconform.cli import app
from memconform.data.events import Listener, Progress, Traffic
from memconform.data.settings import Settings
from memconform.in_memory.declarations import FULL
from memconform.in_memory.store import MemoryStore
from memconform.parallel.checkpoints import search_part
from memconform.parallel.parts import Part
from memconform.reports.terminal import _Pace
from memconform_adapters.drivers.python import PythonStore
from memconform_adapters.targets import Target

HERE, OUT = Path(__file__).parent, Path("memconform-out")
SAVED, CERTIFICATE = OUT / "unfinished", OUT / "certificate.json"
CERTIFY = "certify", "resumed_stores:Watched", "--profile", "core", "--key", "private.pem"
TINY = replace(CURRENT_PLAN, calls=400, further_calls=200, min_operations=300)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    shutil.copy(HERE / "resumed_stores.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    monkeypatch.setitem(PLANS, TINY.version, TINY)
    write_key_pair(Path("private.pem"), Path("public.pem"))


def cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def verified():
    result = cli("verify", CERTIFICATE, "--public-key", "public.pem")
    assert result.exit_code == 0, result.output
    return result.output


def in_a_process(*arguments, scale=0.1):
    """Gives the exit status, once the command's workers have ended too."""
    command = [sys.executable, HERE / "small_certify.py", *map(str, (scale, *CERTIFY, *arguments))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
        Path("pid").write_text(str(run.pid))
        output = run.communicate(timeout=170)[0]
    assert "Traceback" not in output, output
    return run.returncode


def calls():
    return [tuple(line.split()) for line in Path("calls").read_text().splitlines()]


def interrupt(when="200 interrupt", *arguments):
    Path("stop").write_text(when)
    assert cli(*CERTIFY, *arguments).exit_code == 3


def test_an_interrupted_run_goes_on_where_it_stopped():
    secret = "-o", "api_key=sk-test-4f9a1c77e2b05d38"
    interrupt("200 interrupt", *secret)
    assert "--resume" in read_report(OUT)["advice"] and not CERTIFICATE.exists()
    saved = [path.read_text() for path in SAVED.iterdir()]
    assert {json.loads(text)["format"] for text in saved} == {1} and "sk-test" not in "".join(saved)
    assert cli(*CERTIFY, *secret, "--resume").exit_code == 0
    assert "Resumed after 20" in " ".join(read_report(OUT)["notes"]) and not SAVED.exists()
    assert "ran in 2 parts" in verified() and len(calls()) < 2 * TINY.calls


def test_the_seeds_of_parts_are_checked(issued):
    def with_part(search, seed):
        issued.forge(lambda claim, _: claim.update(parts=[{"search": search, "number": 1, "seed": seed, "calls": 1}]))

    plan = PLANS[issued.statement["predicate"]["plan"]]
    with_part(0, plan.seed("order 1187", 0, 1))
    assert issued.verify().exit_code == 0
    for search, seed in ((0, plan.seed("order 1187", 0, 2)), (19, plan.seed("order 1187", 19, 1))):
        with_part(search, seed)
        assert "the seeds of its parts" in issued.rejection()


def assert_not_resumed(reason, *arguments):
    saved, before = {path: path.read_bytes() for path in SAVED.iterdir()}, len(calls())
    result = cli(*CERTIFY, "--resume", *arguments)
    assert result.exit_code == 2 and "cannot resume" in result.output and reason in result.output, result.output
    assert saved == {path: path.read_bytes() for path in SAVED.iterdir()} and len(calls()) == before


def test_the_work_of_another_run_is_refused(monkeypatch):
    interrupt("30 interrupt")
    assert_not_resumed("another challenge", "--challenge", "order 2")
    assert_not_resumed("another profile", "--profile", "erasure")
    assert_not_resumed("another plan", "--plan", 3)
    assert_not_resumed("another target", "-o", "private=no")
    with monkeypatch.context() as patch:
        patch.setattr("resumed_stores.PLAIN", replace(sys.modules["resumed_stores"].PLAIN, version="2"))
        assert_not_resumed("another declaration")
    monkeypatch.setattr("memconform.certify.certifying.version", lambda _: "99")
    assert_not_resumed("another memconform version")


def test_damaged_work_is_refused():
    interrupt("70 interrupt")
    path = SAVED / "000001.json"
    whole = path.read_text()
    spoilt = {
        "is damaged": whole[:-40],
        "digest is wrong": whole.replace('"write"', '"wrote"', 1),
        "has format 7": whole.replace('"format":1', '"format":7', 1),
    }
    for reason, text in spoilt.items():
        path.write_text(text)
        assert_not_resumed(reason)
    path.unlink()
    assert_not_resumed(f"cannot read the saved work {path}")


def assert_the_violation_stands(*arguments):
    for _ in range(2):
        assert cli(*CERTIFY, "--resume", *arguments).exit_code == 3
        assert "Seen once" in read_report(OUT)["summary"] and not CERTIFICATE.exists()


def test_a_violation_before_a_stop_is_not_washed_out():
    interrupt("20 interrupt wrong")
    assert_the_violation_stands()
    assert cli(*CERTIFY).exit_code == 0


def test_a_fault_that_was_being_looked_into_is_confirmed_on_resuming():
    def run(listener, resume):
        certification = Certification(TINY, "core", OUT, ["store"])
        certification.run(opened(Target("faulty/replay-resurrects")), listener, resume=resume)
        return certification.conclude(None)

    def stop_at_the_violation(_):
        if '"suspects":[{' in max(SAVED.iterdir()).read_text():
            raise KeyboardInterrupt

    assert run(Listener(stop_at_the_violation, wants_traffic=True), False).exit_status == 3
    report = run(Listener(), True)
    assert report.exit_status == 1 and "forget.holds" in report.summary


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lagging-index", "loses-answers"])
def test_stops_raise_no_false_alarm(name):
    store, traffic = LAWFUL[name], itertools.count(1)

    def stop_now_and_then(event):
        if isinstance(event, Traffic) and next(traffic) in (70, 190, 310):
            raise KeyboardInterrupt

    statuses = []
    for _ in range(4):
        certification = Certification(TINY, "core", OUT, ["store"])
        certification.run(PythonStore(store()), Listener(stop_now_and_then, wants_traffic=True), resume=True)
        statuses.append(certification.conclude(read_private_key(Path("private.pem"))).exit_status)
    assert statuses == [3, 3, 3, 0] and "VERIFIED" in verified()


def test_a_store_that_cannot_be_shared_gets_one_worker():
    assert cli(*CERTIFY, "-o", "private=no", "-o", "concurrent=no", "-n", 4).exit_code == 0
    assert "One worker ran, not 4" in " ".join(read_report(OUT)["notes"])
    assert len({pid for pid, _ in calls()}) == 1


@pytest.mark.parametrize("concurrent", ["yes", "no"])
def test_progress_is_that_of_the_whole_run_and_names_workers_if_they_would_help(concurrent):
    options = {"private": "no", "concurrent": concurrent}
    target, seen = Target("resumed_stores:Watched", options), []
    Path("stop").write_text("200 interrupt")
    for resume in (False, True):
        Certification(TINY, "core", OUT, ["store"]).run(opened(target), Listener(seen.append), target, resume=resume)
    progress = [each for each in seen if isinstance(each, Progress)]
    assert [each.calls for each in progress] == sorted(each.calls for each in progress)
    assert progress[-1].fraction == 1 and progress[-1].resumed > 0
    assert all(("--workers" in each.advice) == (concurrent == "yes") for each in progress)


def test_only_a_long_estimate_has_advice_and_resumed_work_sets_no_pace(monkeypatch):
    monkeypatch.setattr("time.monotonic", lambda: 0)
    pace = _Pace()
    monkeypatch.setattr("time.monotonic", lambda: 120)
    assert pace.describe(Progress(0.6, 1, 0.5, "Hurry")).endswith("about 8 min left. Hurry")
    assert pace.describe(Progress(0.6, 1, 0.0, "Hurry")).endswith("about 80 s left")
    monkeypatch.setattr("time.monotonic", lambda: 900)
    assert pace.describe(Progress(0.6, 500)).endswith("about 80 s left"), "calls to shrink a finding set no pace"


@pytest.mark.slow
def test_even_a_small_part_reaches_the_largest_volume():
    part, kept = Part(settings=Settings(max_calls=300), whole_calls=CURRENT_PLAN.calls, closes=True), []
    outcome = search_part(PythonStore(MemoryStore(FULL)), part, Listener(), kept.append)
    assert outcome.depth.largest_volume > 1_030
    assert any("size=1030" in load for each in kept for load in each.sent.get("loads", ()))


@pytest.mark.slow
def test_what_reaches_other_tenants_runs_alone_and_still_meets_the_plan():
    assert in_a_process("-o", "private=no", "-o", "full=yes", "--profile", "erasure", "-n", 2) == 0
    made, command = calls(), Path("pid").read_text()
    first = next(at for at, (pid, _) in enumerate(made) if pid == command)
    assert len({pid for pid, _ in made[:first]}) == 2 and {pid for pid, _ in made[first:]} == {command}
    reaching = {"restart", "maintain", "advance"}
    assert reaching.isdisjoint(name for _, name in made[:first]) and reaching <= {name for _, name in made[first:]}
    assert "Workers shared the store, so advance, bare tenant, maintain, restart ran only in" in verified()
    assert {each["status"] for each in read_report(OUT)["coverage"]} <= {"held", "kept", "not_offered"}


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_a_kill_loses_few_calls(workers):
    Path("stop").write_text("1000 kill")
    assert in_a_process("-n", workers) == -signal.SIGKILL
    saved = [json.loads(path.read_text())["content"] for path in sorted(SAVED.glob("0*.json"))[1:]]
    kept = sum({each["part"]["number"]: each["checkpoint"]["outcome"]["calls"] for each in saved}.values())
    assert kept > 800
    assert in_a_process("-n", workers, "--resume") == 0
    assert f"Resumed after {kept:,} calls" in " ".join(read_report(OUT)["notes"])
    assert "VERIFIED" in verified() and not SAVED.exists()


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_a_violation_just_before_a_kill_is_not_lost(workers):
    Path("stop").write_text("20 kill wrong")
    assert in_a_process("-n", workers) == -signal.SIGKILL
    assert_the_violation_stands()
