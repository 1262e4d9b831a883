"""A trial that outlives other examples, and the events of a search."""

import time

from memconform.check.search import search
from memconform.data.events import ExampleJudged, Found, Listener, Progress, Traffic
from memconform.data.settings import Settings
from memconform.data.steps import RUN, Step
from memconform.execute.client import StoreClient
from memconform.execute.trial import Trial
from memconform.in_memory.declarations import PLAIN
from memconform.in_memory.store import MemoryStore
from memconform.reduce.investigation import Investigation
from memconform.reduce.step_player import StepPlayer
from memconform_adapters.drivers.python import PythonStore

ACME, ZETA = (f"{RUN}acme",), (f"{RUN}zeta",)


class UndoesForgets(MemoryStore):
    """Any tenant's third write since a forget brings that record back."""

    def __init__(self):
        super().__init__(PLAIN)
        self.forgotten, self.writes = None, 0

    def forget(self, scope, key):
        self.forgotten, self.writes = (scope, key, getattr(self.read(scope, key), "value", None)), 0
        return super().forget(scope, key)

    def write(self, scope, key, value, **fields):
        self.writes += 1
        if self.writes == 3 and self.forgotten and self.forgotten[2]:
            super().write(*self.forgotten)
        return super().write(scope, key, value, **fields)


def test_assumed_steps_are_sent_only_by_a_replay():
    others = Step("write", ZETA, f"{RUN}bulk", value=10, count=5)
    with PythonStore(UndoesForgets()) as store:
        client = StoreClient(store, Settings())
        kept = Trial(client)
        kept.run([Step("write", ACME, f"{RUN}note", value=1), Step("forget", ACME, f"{RUN}note")])
        Trial(client).run([others])
        calls = client.calls
        kept.assume([others])
        assert (client.calls, kept.highest_value) == (calls, 14)
        found = kept.run([Step("read", ACME, f"{RUN}note")], lambda _: True)
        assert found.steps[2] == others and found.origins == (0, 1, 3)
        player = StepPlayer(client)
        assert player.explain(found).clause == player.signature(found)[1] == "forget.holds"
        [finding] = Investigation(player, found, (), client.budget).findings()
    assert finding.clause == "forget.holds" and finding.reproduced == finding.trials
    assert sum(step.count for step in finding.steps if step.op == "write") == 4


def events_of(adapter, wants_traffic=False, **settings):
    events = []
    with PythonStore(adapter) as store:
        outcome = search(store, Settings(seed=1, **settings), Listener(events.append, wants_traffic))
    return outcome, lambda kind: [each for each in events if isinstance(each, kind)]


def test_a_search_tells_of_its_findings_examples_and_progress():
    outcome, told = events_of(UndoesForgets(), max_calls=400)
    own = [each for each in outcome.findings if not each.same_as]
    assert own and [each.finding for each in told(Found)] == own
    assert sum(each.pages for example in told(ExampleJudged) for each in example.history.exchanges) >= 390
    assert (told(Progress)[-1].calls, told(Traffic)) == (outcome.calls, [])


def test_traffic_is_told_to_a_listener_that_asks():
    outcome, told = events_of(MemoryStore(PLAIN), wants_traffic=True, max_calls=30)
    assert len(told(Traffic)) == outcome.calls == 30


def test_progress_comes_in_the_middle_of_a_slow_example(monkeypatch):
    clock, events = [0.0], []
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    with PythonStore(MemoryStore(PLAIN)) as store:
        trial = Trial(StoreClient(store, Settings(max_calls=10), Listener(events.append)))
        for clock[0] in (0.1, 0.5, 1.5, 2.0, 3.0):
            trial.run([Step("read", ACME, f"{RUN}note")])
    assert events == [Progress(0.2, 2), Progress(0.4, 4)]
