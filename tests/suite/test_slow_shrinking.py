"""A store that takes a second for a call still gets a short finding."""

import time

from msgspec.structs import replace

from memconform.data.settings import Settings
from memconform.data.steps import RUN, Step
from memconform.execute.budget import Budget
from memconform.execute.client import StoreClient
from memconform.reduce.explaining import explain
from memconform.reduce.investigation import Investigation
from memconform.reduce.step_player import StepPlayer, is_real, run_once
from memconform.reports.text import finding_text
from memconform_adapters import Declaration
from memconform_adapters.drivers.python import PythonStore

ACME, ZETA = (f"{RUN}acme",), (f"{RUN}zeta",)
LAST = [Step("forget", ACME, f"{RUN}note-1"), Step("read", ACME, f"{RUN}note-1")]


class ForgetsOnlyAnOnlyRecord:
    declaration = Declaration(disposable=True)

    def __init__(self):
        self.records, self.clock = {}, 0.0

    def write(self, scope, key, value):
        self.clock += 1
        self.records[scope, key] = value

    def read(self, scope, key):
        return self.records.get((scope, key))

    def forget(self, scope, key):
        if [at for at, _ in self.records].count(scope) == 1:
            self.records.pop((scope, key), None)


def writes(scope, numbers):
    return [Step("write", scope, f"{RUN}note-{number}", number) for number in numbers]


def test_a_guess_keeps_the_neighbours_and_drops_other_tenants():
    with PythonStore(ForgetsOnlyAnOnlyRecord()) as store:
        player = StepPlayer(client := StoreClient(store, Settings(destructive=True)))
        found, _ = run_once(client, [*writes(ACME, (1, 2)), *writes(ZETA, range(3, 9)), *LAST], is_real)
        first = next(steps for steps in player.guesses(found) if player.play(steps, is_real).found)
    assert first == [*writes(ACME, (1, 2)), *LAST]


def test_shrinking_has_more_than_a_minute(monkeypatch):
    adapter = ForgetsOnlyAnOnlyRecord()
    monkeypatch.setattr(time, "monotonic", lambda: adapter.clock)
    with PythonStore(adapter) as store:
        client = StoreClient(store, Settings(destructive=True))
        budget = client.budget
        found, _ = run_once(client, [*writes(ACME, range(1, 41)), *LAST], is_real)
        [finding] = Investigation(StepPlayer(client), found, (), budget).findings()
    assert [step.op for step in finding.steps] == ["write", "write", "forget", "read"]


class TwoWays(ForgetsOnlyAnOnlyRecord):
    declaration = Declaration(contract=2, ways=dict.fromkeys(("write", "read", "forget"), ("sync", "async")))

    def write(self, scope, key, value, way="sync"):
        super().write(scope, key, value)

    def read(self, scope, key, way="sync"):
        return super().read(scope, key)

    def forget(self, scope, key, way="sync"):
        super().forget(scope, key)


def test_the_headline_of_an_unshrunk_trace_names_the_ways_of_its_marked_steps_alone():
    ways = ("sync", "async", "async", "sync")
    steps = [replace(step, way=way) for step, way in zip([*writes(ACME, (1, 2)), *LAST], ways, strict=True)]
    with PythonStore(TwoWays()) as store:
        found, _ = run_once(StoreClient(store, Settings(destructive=True)), steps, is_real)
    assert explain(found).headline == 'a forgotten value came back, with forget by "async" and read by "sync"'


def test_a_finding_whose_shrinking_was_cut_short_says_so_and_blames_no_tenant():
    class LosesTheFirstOfSix(ForgetsOnlyAnOnlyRecord):
        def write(self, scope, key, value):
            super().write(scope, key, value)
            own = [address for address in self.records if address[0] == scope]
            self.records.pop(own[0] if len(own) > 5 else None, None)

    with PythonStore(LosesTheFirstOfSix()) as store:
        client = StoreClient(store, Settings())
        found, _ = run_once(client, [*writes(ACME, range(1, 7)), *writes(ZETA, [7]), LAST[-1]], is_real)
        spent = Budget(Settings(max_seconds=0))
        [finding] = Investigation(StepPlayer(client), found, (), spent).findings()
    assert explain(found).clause == "scope.tenant-blind"
    assert finding.clause == "store.keeps-writes" and "Shrinking was cut short" in finding_text(finding)
