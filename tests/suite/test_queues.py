"""Under `settle`, changes are sent back to back too, and a finding keeps the timing that showed it."""

import time

import pytest
from msgspec.structs import replace
from support import run_check

from memconform.data.settings import Settings
from memconform.data.steps import RUN, Step
from memconform.execute.client import StoreClient
from memconform.faulty import FAULTS
from memconform.in_memory.queued import QueuedStore
from memconform.reduce.investigation import Investigation
from memconform.reduce.replaying import replay
from memconform.reduce.step_player import StepPlayer, is_real, run_once
from memconform_adapters import Declaration, Item
from memconform_adapters.drivers.python import PythonStore


def fails(store, trace):
    with PythonStore(store) as opened:
        return replay(StepPlayer(StoreClient(opened, Settings())), trace).finding is not None


@pytest.mark.parametrize("without", [frozenset(), pytest.param(frozenset({"haste"}), marks=pytest.mark.slow)])
def test_a_queued_write_that_outlives_its_forget_is_confirmed_with_its_timing(without):
    """Without `haste` no example is meant for it, and it shows by the way."""
    faulty = FAULTS["forget-jumps-the-queue"]
    [finding] = run_check(faulty(), seed=1, max_calls=2_000, fail_fast=True, without=without).findings
    assert [(step.op, step.hasty) for step in finding.steps] == [("write", False), ("forget", True), ("read", False)]
    assert "back to back" in finding.headline and "at once" in finding.timeline[1].detail

    trace = finding.as_trace()
    assert fails(faulty(), trace) and not fails(QueuedStore(), trace)
    assert not fails(faulty(), replace(trace, steps=tuple(replace(step, hasty=False) for step in trace.steps)))


class IndexesLateAndForGood:
    declaration = Declaration(settle=0.1, disposable=True)

    def __init__(self):
        self.records, self.index = {}, {}

    def write(self, scope, key, value):
        self.records[scope, key] = value
        self.index[scope, key] = (value, time.monotonic() + 0.09)
        time.sleep(0.02)

    def read(self, scope, key):
        return self.records.get((scope, key))

    def forget(self, scope, key):
        self.records.pop((scope, key), None)

    def list(self, scope):
        return [
            Item(at, key, value)
            for (at, key), (value, shows) in self.index.items()
            if at == scope and shows < time.monotonic()
        ]


class SearchesThatIndex(IndexesLateAndForGood):
    list = None

    def search(self, scope, query):
        return super().list(scope)


@pytest.mark.parametrize(
    ("kind", "look"), [(IndexesLateAndForGood, {"op": "list"}), (SearchesThatIndex, {"op": "search", "value": 7})]
)
def test_steps_that_only_let_time_pass_are_shrunk_away(kind, look):
    scope, key = (f"{RUN}acme",), f"{RUN}note"
    others = [Step("write", scope, f"{key}-{number}", number) for number in range(2, 8)]
    steps = [Step("write", scope, key, 1), Step("forget", scope, key), *others, Step(scope=scope, **look)]
    with PythonStore(kind()) as store:
        client = StoreClient(store, Settings())
        found, _ = run_once(client, steps, is_real, patient=False)
        [finding] = Investigation(StepPlayer(client), found, (), client.budget).findings()
    assert [step.op for step in finding.steps] == ["write", "forget", look["op"]]
