"""What a long run holds in memory."""

import gc
import tracemalloc

from support import run_check

from memconform.data.settings import Settings
from memconform.data.steps import RUN, Step
from memconform.execute.client import StoreClient
from memconform.execute.trial import Trial
from memconform.faulty.disk import DiskStore
from memconform.in_memory.declarations import FULL
from memconform.in_memory.store import MemoryStore
from memconform_adapters.drivers.python import PythonStore


def trials():
    return sum(type(each) is Trial for each in gc.get_objects())


def test_an_example_is_freed_when_it_ends():
    gc.collect()
    before = trials()
    gc.disable()
    try:
        run_check(MemoryStore(FULL), max_calls=500)
        assert trials() == before
    finally:
        gc.enable()


def forgotten_chain(adapter, length):
    """The trial in which each record was derived from the one before, and the first was forgotten by lineage."""
    scope = (f"{RUN}acme",)
    root = Step("write", scope, f"{RUN}root", value=1)
    chain = Step("write", scope, f"{RUN}link", value=2, count=length, spread="chain", derived_from=(root.address,))
    with PythonStore(adapter) as store:
        trial = Trial(StoreClient(store, Settings()))
        trial.run([root, chain, Step("forget_where", scope, root.key)])
    assert not trial.counterexamples and trial.history.exchanges[-1].answer.count == length + 1
    return trial


def test_a_long_chain_takes_little_memory():
    tracemalloc.start()
    try:
        forgotten_chain(MemoryStore(FULL), 500)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 6_000_000, peak


def test_a_long_chain_can_be_kept_on_disk():
    forgotten_chain(DiskStore(FULL), 80)
