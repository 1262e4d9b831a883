"""The suite's own verdict on a Ledger, and what kills and other processes do to one."""

import multiprocessing
import os
import signal
from contextlib import suppress

import httpx2
import pytest
from guard import ledger_stores
from guard.ledger_stores import Files, served
from support import memconform, read_report

from memconform_adapters import Refused
from memconform_adapters.guard import Ledger, create_record
from memconform_adapters.targets import Target, open_target

ANN, STORES = ("ann",), ledger_stores.__file__


def checked(folder, target, *arguments):
    # Without a budget it would go on to fail each statement of the record, which test_ledger_outages does faster.
    result = memconform("check", target, "--seed", 1, "--max-calls", 2500, "--out", "out", *arguments, cwd=folder)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Profiles earned: core, absence, provenance" in result.stdout
    return {each["id"]: each["status"] for each in read_report(folder / "out")["clauses"]}


@pytest.mark.vendor
@pytest.mark.parametrize("name", ["Bare", "Extracts", "NeverForgets", "ConfusesNames"])
def test_it_earns_absence_and_provenance(name, tmp_path):
    checked(tmp_path, f"ledger+{STORES}:{name}")


@pytest.mark.vendor
def test_in_two_processes(any_record, tmp_path):
    statuses = checked(tmp_path, f"{STORES}:in_two_processes", "--option", f"record={any_record}")
    assert statuses["race.linearizable"] == "pass"


def in_processes(*jobs):
    processes = [multiprocessing.get_context("fork").Process(target=job) for job in jobs]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


@pytest.mark.parametrize("landed", [False, True])
@pytest.mark.parametrize("call", ["write", "forget"])
def test_a_change_is_finished_or_undone_after_a_kill(any_record, tmp_path, call, landed):
    def die(*arguments):
        if landed:
            getattr(Files, call)(store, *arguments)
        os.kill(os.getpid(), signal.SIGKILL)

    def killed():
        setattr(store, call, die)
        ledger.write(ANN, "k", "new", source="feed") if call == "write" else ledger.forget(ANN, "k")

    ledger = Ledger(store := Files(tmp_path), any_record)
    ledger.write(ANN, "k", "old")
    assert in_processes(killed) == [-signal.SIGKILL]
    ledger = Ledger(store, any_record)
    value, happened = (None, True) if call == "forget" else ("new" if landed else "old", landed)
    assert [entry.event for entry in ledger.log("ann").entries] == ["write", call][: 1 + happened]
    assert (ledger.read(ANN, "k").value, store.values) == (value, [value] if value else [])
    assert ledger.forget_where("ann", source="feed").count == (value == "new")


@pytest.mark.slow
def test_processes_that_race_forgets_against_writes_leave_nothing(any_record, tmp_path):
    sources, turn = (
        [f"feed-{number}" for number in range(10)],
        multiprocessing.get_context("fork").Barrier(3, timeout=60),
    )

    def writer():
        for source in sources:
            turn.wait()
            with suppress(Refused):
                for number in range(10_000):
                    ledger.write(ANN, f"{source}-{number % 3}", str(os.getpid()), source=source)

    def forgetter():
        for rounds, source in enumerate(sources):
            turn.wait()
            for _ in range(5 * rounds):
                ledger.read(ANN, f"{source}-0")
            ledger.forget_where("ann", source=source)

    ledger = Ledger(store := Files(tmp_path), any_record)
    assert in_processes(forgetter, writer, writer) == [0, 0, 0]
    assert store.values == [] and ledger.log("ann").entries[-1].event == "forget"


@pytest.mark.slow
def test_over_http(record, tmp_path):
    place = {"scope": ["ann"], "key": "diet"}
    with (
        served(f"ledger+{STORES}:Files", folder=tmp_path, record=record) as url,
        httpx2.Client(base_url=url, trust_env=False) as client,
    ):
        assert client.post("/v1/write", json=place | {"value": "vegan", "source": "chat"}).status_code == 200
        assert client.post("/v1/forget_where", json={"tenant": "ann", "source": "chat"}).json()["count"] == 1
        refused = client.post("/v1/write", json=place | {"value": "vegan"})
    assert (refused.status_code, refused.json()["error"]["code"]) == (409, "tombstoned")
    assert Ledger(Files(tmp_path), record).read(ANN, "diet").receipt_hash == refused.json()["error"]["receipt_hash"]


@pytest.mark.slow
def test_serving_needs_a_record(tmp_path):
    for options, cause in (([], "--option record="), (["--option", "record=none.db"], "create_record")):
        result = memconform("serve", f"ledger+{STORES}:Bare", "--port", 0, *options, cwd=tmp_path)
        assert result.returncode == 2 and cause in " ".join(result.stderr.split())


def test_a_store_that_hands_its_keywords_to_a_base_class_gets_the_stand_in():
    with open_target(Target("ledger+lawful_extractors:ForgetWaits")) as store:
        store.adapter.write(("acme", "ann"), "diet", "vegan")
        assert store.adapter.read(("acme", "ann"), "diet").state == "present"


def test_another_process_may_empty_the_write_ahead_log_in_the_middle_of_a_read(tmp_path, monkeypatch):
    create_record(path := tmp_path / "ledger.db")
    reader, other = (Ledger(Files(tmp_path), path) for _ in range(2))
    other.write(ANN, "k", "old")
    reader.read(ANN, "k")
    record, late = reader._core.registry, [other._core.registry.scrub]
    monkeypatch.setattr(other._core.registry, "scrub", lambda: None)
    other.forget(ANN, "k")

    def execute(statement, *parameters):
        found = type(record).execute(record, statement, *parameters)
        if "FROM head h" in statement and late:
            late.pop()()
        return found

    monkeypatch.setattr(record, "execute", execute)
    assert reader.read(ANN, "k").state == "tombstoned"
    assert not late
