"""Each fault of a queue is real, and shows only when calls come back to back. The clock is the test's."""

import pytest

from memconform.faulty import FAULTS
from memconform.in_memory.queued import QueuedStore

T, WAIT = ("t",), None
WRITE, FORGET = ("write", T, "k", "old"), ("forget", T, "k")
OTHER_FORGETS = [("forget", T, f"other-{number}") for number in range(16)]
SCRIPTS = {
    "forget-jumps-the-queue": ([WRITE, FORGET], None, "old"),
    "erasure-misses-queued-writes": ([WRITE, ("forget_scope", T)], None, "old"),
    "slow-forget-takes-rewrite": ([FORGET, WRITE], "old", None),
    "forget-is-a-duplicate-job": ([WRITE, WAIT, ("update", T, "k", "new"), FORGET], None, "new"),
    "full-queue-drops-forgets": ([WRITE, WAIT, *OTHER_FORGETS, FORGET], None, "old"),
    "newest-job-first": ([WRITE, ("write", T, "k", "new")], "new", "old"),
    "cache-refilled-before-forget": ([WRITE, WAIT, FORGET, ("read", T, "k")], None, "old"),
}


@pytest.mark.parametrize(
    "name",
    [name for name, fault in FAULTS.items() if issubclass(fault, QueuedStore) and fault.declaration.contract == 1],
)
def test_the_fault_needs_calls_back_to_back(name, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: clock[0])

    def ends_as(store, pause):
        for call in [*calls, WAIT]:
            if call:
                getattr(store, call[0])(*call[1:])
            clock[0] += pause if call else store.declaration.settle
        return store.read(T, "k").value

    calls, right, wrong = SCRIPTS[name]
    assert ends_as(QueuedStore(), pause=0.0001) == ends_as(FAULTS[name](), pause=1) == right
    assert ends_as(FAULTS[name](), pause=0.0001) == wrong
