"""A fault that needs earlier use of the store says so, and replays as a failure in a fresh process."""

import json

import pytest
from msgspec.structs import replace
from support import memconform, read_report, run_check

from memconform.check.checking import check_target
from memconform.check.loop import Loop, warm_up_settings
from memconform.check.search import MachineMode
from memconform.data.settings import Settings
from memconform.data.steps import RUN, Step
from memconform.execute.client import StoreClient
from memconform.in_memory.declarations import PLAIN
from memconform.in_memory.store import MemoryStore
from memconform.reduce.step_player import StepPlayer
from memconform.reports.html import render_html
from memconform.reports.junit import render_junit
from memconform.reports.markdown import render_markdown
from memconform.reports.text import finding_text
from memconform_adapters.drivers.python import PythonStore
from memconform_adapters.targets import Target

STORES = """
from memconform.in_memory.declarations import PLAIN
from memconform.in_memory.store import MemoryStore

class Lawful(MemoryStore):
    declaration = PLAIN

class Sticky(Lawful):
    first = None

    def list(self, scope):
        Sticky.first = Sticky.first or scope[0]
        return super().list((Sticky.first, *scope[1:]))

class WearsOut(Lawful):
    forgets = 0

    def forget(self, scope, key):
        WearsOut.forgets += 1
        return super().forget(scope, key) if WearsOut.forgets < 30 else None
"""


@pytest.mark.slow
@pytest.mark.parametrize("store", ["stores:Sticky", "stores:WearsOut"])
def test_its_trace_and_its_baseline_entry_hold(store, tmp_path):
    (tmp_path / "stores.py").write_text(STORES)
    run = "--seed", 1, "--max-calls", 1_000
    assert memconform("check", store, *run, "--fail-fast", "--out", "out", cwd=tmp_path).returncode == 1
    [finding] = read_report(tmp_path / "out")["findings"]
    assert memconform("replay", f"out/{finding['trace']}", store, cwd=tmp_path).returncode == 1
    assert memconform("replay", f"out/{finding['trace']}", "stores:Lawful", cwd=tmp_path).returncode == 0

    memconform("baseline", "--from", "out", cwd=tmp_path)
    memconform("check", store, *run, "--baseline", "memconform-baseline.json", "--out", "gate", cwd=tmp_path)
    assert read_report(tmp_path / "gate")["stale"] == []
    assert json.loads((tmp_path / "memconform-baseline.json").read_text())["entries"][0]["id"] == finding["id"]


class Fills(MemoryStore):
    """Drops writes in silence once it has taken `room` of them."""

    room = 150

    def __init__(self):
        super().__init__(PLAIN)
        self.rows = 0

    def write(self, scope, key, value, **fields):
        self.rows += 1
        if self.rows <= self.room:
            super().write(scope, key, value, **fields)


class NeverForgets(MemoryStore):
    openings = 0

    def __init__(self, disposable="yes"):
        super().__init__(replace(PLAIN, disposable=disposable == "yes"))
        NeverForgets.openings += 1

    def forget(self, scope, key):
        pass


class Lawful(NeverForgets):
    forget = MemoryStore.forget


def checked(store, max_calls=3_000, **options):
    settings = Settings(seed=1, max_calls=max_calls, fail_fast=True, destructive=True)
    return check_target(Target(f"{__name__}:{store.__name__}", options), settings)


def test_a_store_that_fills_up_is_told_by_what_passed_before():
    """A search alone has no way to open the store again, as with a server."""
    report = run_check(Fills(), seed=1, max_calls=3_000, fail_fast=True)
    [finding] = report.findings
    assert finding.earlier_use == "passed_before" and len(finding.steps) == 2
    for text in (finding_text(finding), render_markdown(report), render_html(report), render_junit(report)):
        assert "It depends on what earlier use left in the store." in text
        assert f"first repeats the search (about {finding.calls_to_find:,} calls)" in text
    with PythonStore(Fills()) as store:
        client = StoreClient(store, warm_up_settings(finding.as_trace(), Settings()), stops_when_spent=True)
        again, _ = Loop(MachineMode(client)).replay(finding.as_trace())
    assert (again.id, again.earlier_use) == (finding.id, "passed_before")


def test_it_is_told_by_a_fresh_store_where_no_example_can_be_played_again(monkeypatch):
    monkeypatch.setattr("memconform.check.loop.can_be_reference", lambda _: False)
    [unmarked] = run_check(Fills(), seed=1, max_calls=3_000, fail_fast=True).findings
    [finding] = checked(Fills).findings
    assert (unmarked.earlier_use, finding.earlier_use, finding.id) == ("", "passes_when_fresh", unmarked.id)
    assert "On a newly opened store, these steps pass." in finding_text(finding)


def test_a_baseline_entry_that_fails_only_after_the_search_says_so():
    [entry] = run_check(Fills(), seed=1, max_calls=3_000, fail_fast=True).findings
    with PythonStore(Fills()) as store:
        mode = MachineMode(StoreClient(store, Settings()))

        def fill(state):
            store.adapter.rows = Fills.room
            return iter(())

        mode.explore = fill
        [finding] = Loop(mode, baseline=[entry.as_trace()]).run().findings
    assert (finding.known, finding.earlier_use, finding.calls_to_find) == (True, "passed_before", entry.calls_to_find)


@pytest.mark.parametrize(
    ("store", "disposable", "findings", "openings"),
    [(NeverForgets, "yes", 1, 2), (NeverForgets, "no", 1, 1), (Lawful, "yes", 0, 1)],
)
def test_only_a_disposable_store_with_a_finding_is_opened_again(store, disposable, findings, openings, monkeypatch):
    monkeypatch.setattr(NeverForgets, "openings", 0)
    outcome = checked(store, max_calls=200, disposable=disposable)
    assert ([each.earlier_use for each in outcome.findings], NeverForgets.openings) == ([""] * findings, openings)


class OpensOnce(NeverForgets):
    def __init__(self):
        super().__init__()
        assert NeverForgets.openings == 1


def test_a_store_that_does_not_open_again_keeps_its_finding(monkeypatch):
    monkeypatch.setattr(NeverForgets, "openings", 0)
    outcome = checked(OpensOnce)
    assert ([each.earlier_use for each in outcome.findings], outcome.stopped, NeverForgets.openings) == ([""], "", 2)


def test_a_value_of_an_earlier_trial_is_evidence_enough():
    class Leaks(MemoryStore):
        first = None

        def read(self, scope, key):
            self.first = self.first or super().read(scope, key)
            return self.first

    steps = [Step("write", (f"{RUN}acme",), f"{RUN}note", value=1), Step("read", (f"{RUN}acme",), f"{RUN}note")]
    with PythonStore(Leaks(PLAIN)) as store:
        player = StepPlayer(StoreClient(store, Settings()))
        first, second = (player.play(steps, lambda _: True).found for _ in range(2))
    assert first is None and player.explain(second).earlier_use == "foreign_record"
