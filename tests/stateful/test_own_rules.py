"""Users' own rules: the example of docs/own-rules.md, and what else a Hypothesis machine may do."""

import dataclasses
import datetime
import itertools
import re
import subprocess
import sys

import pytest
from hypothesis import assume, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, initialize, invariant, precondition, rule, run_state_machine_as_test
from msgspec.structs import replace
from support import ROOT, memconform, read_report

from memconform.check.checking import open_store_of
from memconform.check.loop import Loop
from memconform.check.search import MachineMode, search
from memconform.data.files import write_json
from memconform.data.findings import read_trace
from memconform.data.settings import Settings
from memconform.execute.client import StoreClient
from memconform.in_memory.declarations import FULL, PLAIN
from memconform.in_memory.store import MemoryStore
from memconform.reports.verdict import make_report
from memconform.stateful import addresses, machine_for
from memconform_adapters.targets import Target

STORE, RULES = re.findall(r"(?s)```python\n(.*?)```", PAGE := (ROOT / "docs" / "own-rules.md").read_text())
MENDED = STORE.replace(
    "def forget(self, scope, key):", "def forget(self, scope, key):\n        self.pinned.pop((scope, key), None)"
)
TRACE = "out/findings/forget.holds-forget-read-pin.json"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "my_store.py").write_text(STORE)
    (tmp_path / "test_notes.py").write_text(RULES)
    return tmp_path


def checked(machine, **limits):
    with open_store_of(machine, Target()) as store:
        return make_report(
            search(store, Settings(**{"seed": 1, "max_calls": 700, "destructive": True} | limits)), target="", seed=1
        )


@pytest.mark.slow
def test_a_cache_that_only_pin_fills_is_found_replayed_and_accepted(project):
    target = "test_notes.py:Notes"
    found = memconform("check", target, "--seed", 1, "--max-calls", 600, "--out", "out", cwd=project)
    assert found.returncode == 1
    assert all(len(finding["steps"]) <= 5 for finding in read_report(project / "out")["findings"])
    assert re.search(r"(?s)```\n(FAIL.*?)```", PAGE)[1] in found.stdout
    assert memconform("replay", TRACE, target, cwd=project).returncode == 1
    (project / "my_store.py").write_text(MENDED)
    assert memconform("replay", TRACE, target, cwd=project).returncode == 0


@pytest.mark.slow
def test_baselines_workers_and_a_replay_without_the_machine(project):
    run = "test_notes.py:Notes", "--seed", 1, "--max-calls", 800
    assert memconform("check", *run, "-n", 2, "--out", "out", cwd=project).returncode == 1
    alone = memconform("replay", TRACE, "my_store:Notes", cwd=project)
    assert alone.returncode == 3 and "FILE.py:MACHINE" in alone.stderr
    memconform("baseline", *run, "--quiet-rounds", 3, cwd=project)
    assert memconform("check", *run, "--baseline", "memconform-baseline.json", cwd=project).returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["pytest", "unittest"])
def test_it_runs_as_a_plain_test(project, runner):
    (project / "test_notes.py").write_text(
        f"{RULES}\nfrom hypothesis import settings\nTestNotes.settings = settings(max_examples=25, derandomize=True)"
    )
    for source, status in ((STORE, 1), (MENDED, 0)):
        (project / "my_store.py").write_text(source)
        result = subprocess.run([sys.executable, "-B", "-m", runner], cwd=project, capture_output=True, text=True)
        assert (result.returncode, "2  pin " in result.stdout + result.stderr) == (status, bool(status))


def test_an_error_in_a_rule_is_the_users():
    class Broken(machine_for(lambda: MemoryStore(PLAIN))):
        @rule(address=addresses)
        def pin(self, address):
            self.adapter.pin(address)

    report = checked(Broken)
    assert (report.exit_status, report.findings) == (2, ())
    assert "Traceback" in report.summary and "self.adapter.pin(address)" in report.summary
    assert "own_rules.py" not in report.summary.replace("test_own_rules.py", "")


def test_a_rule_that_never_runs_gives_no_verdict():
    class Idle(machine_for(lambda: MemoryStore(PLAIN))):
        @precondition(lambda self: False)
        @rule()
        def never(self):
            pass

    report = checked(Idle)
    assert (report.exit_status, report.summary) == (3, "The rule `never` never ran.")


@pytest.mark.parametrize("declared", [PLAIN, FULL, replace(PLAIN, disposable=False)])
def test_calls_that_the_model_is_told_of_raise_no_alarm(declared):
    states = set()

    class Told(machine_for(lambda: MemoryStore(declared))):
        @initialize()
        def start(self):
            self.made = 0

        @rule(target=addresses, address=addresses)
        def jot(self, address):
            self.made += 1
            new, value = replace(address, key=f"{address.key}-{self.made}"), self.fresh_value()
            self.adapter.write(new.scope, new.key, value)
            self.did("write", scope=new.scope, key=new.key, value=value)
            assert self.state_of(new) == "present"
            return new

        @rule(address=addresses)
        def trash(self, address):
            states.add(self.state_of(address))
            assume(self.state_of(address) == "present")
            self.adapter.forget(address.scope, address.key)
            self.did("forget", scope=address.scope, key=address.key)
            assert self.state_of(address) == "tombstoned"
            states.add(self.state_of(address))

        @rule(address=addresses)
        def export(self, address):
            self.saw(address.scope, {"rows": self.adapter.list(address.scope)})

    report = checked(Told, max_calls=1_200)
    assert (report.verdict, report.findings) == ("pass", ()), report.summary
    assert {"present", "tombstoned"} <= states


def test_a_change_that_the_model_is_not_told_of_is_a_finding():
    class Silent(machine_for(lambda: MemoryStore(PLAIN))):
        @rule(address=addresses)
        def tidy(self, address):
            self.adapter.forget(address.scope, address.key)

    [finding] = checked(Silent, fail_fast=True).findings
    assert [row.operation for row in finding.timeline] == ["write", "tidy", "read"]


def test_an_invariant_that_sees_another_scope():
    class Overview(machine_for(lambda: MemoryStore(PLAIN))):
        @invariant()
        async def overview(self):
            self.saw(("elsewhere",), [tenant.records for tenant in list(self.adapter.tenants.values())[-1:]])

    assert [finding.clause for finding in checked(Overview, fail_fast=True).findings] == ["scope.no-leak"]


@dataclasses.dataclass
class Reminder:
    day: datetime.date


class Reminders(machine_for(lambda: MemoryStore(PLAIN))):
    tickets, numbers = Bundle("tickets"), itertools.count(1_000)

    def __init__(self):
        super().__init__()
        self.open = {}

    @rule(target=tickets, address=addresses, reminder=st.builds(Reminder), data=st.data())
    def remind(self, address, reminder, data):
        assert isinstance(reminder.day, datetime.date) and isinstance(data.draw(st.text()), str)
        self.open[ticket := f"ticket-{next(self.numbers)}"] = address
        return ticket

    @rule(ticket=tickets)
    def fire(self, ticket):
        self.adapter.forget(self.open[ticket].scope, self.open[ticket].key)


def test_arguments_of_every_kind_survive_a_file(tmp_path):
    [finding] = checked(Reminders, fail_fast=True, max_calls=3_000).findings
    operations = [row.operation for row in finding.timeline]
    assert (sorted(operations[:2]), operations[2:]) == (["remind", "write"], ["fire", "read"])
    write_json(tmp_path / "trace.json", finding.as_trace())
    assert "opaque" not in (tmp_path / "trace.json").read_text()
    with open_store_of(Reminders, Target()) as store:
        again, gap = Loop(MachineMode(StoreClient(store, Settings()))).replay(read_trace(tmp_path / "trace.json"))
    assert (again.id, gap) == (finding.id, "")


def test_hypothesis_settings_and_seeds_apply(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def report_of(number, examples):
        @seed(number)
        @settings(max_examples=examples)
        class Plain(machine_for(lambda: MemoryStore(PLAIN))):
            pass

        Plain.TestCase().runTest()
        return read_report(tmp_path / "memconform-out" / "Plain")

    few, more, other = report_of(1, 2), report_of(1, 6), report_of(2, 2)
    assert few["seed"] == more["seed"] != other["seed"] and few["calls"] < more["calls"]


@pytest.mark.parametrize("forgets", [True, False])
@pytest.mark.slow
def test_run_state_machine_as_test(forgets):
    class Direct(machine_for(lambda: MemoryStore(PLAIN))):
        @rule(address=addresses)
        def tidy(self, address):
            if forgets:
                self.adapter.forget(address.scope, address.key)

    def run():
        run_state_machine_as_test(
            Direct,
            settings=settings(max_examples=15, stateful_step_count=20, deadline=None, database=None, derandomize=True),
        )

    if forgets:
        with pytest.raises(AssertionError, match="2  tidy"):
            run()
    else:
        run()
