"""A user's machine as one example of a run that Hypothesis controls, under `run_state_machine_as_test`.

Each example is then a walk, with no plans and no verdict on what was exercised. A fault fails the run.
"""

from contextlib import ExitStack

from memconform_adapters.store import Target

from ..data.findings import Finding
from ..data.generating import reseed_from_the_system
from ..data.settings import Settings
from ..execute.client import StoreClient
from ..generator.scheduler import Task
from ..generator.walk_script import OWN_RULES
from ..reports.text import finding_text
from . import own_rules
from .checking import open_store_of
from .loop import Loop
from .machine import MemoryMachine
from .search import MachineMode

# Hypothesis goes on to shrink its own draws. Once a finding is known, each further example only replays that.
_found: dict[type, Finding] = {}


def machine_of(machine: type[MemoryMachine]) -> MemoryMachine:
    # The store gets numbers that Hypothesis has not seeded.
    reseed_from_the_system()
    with ExitStack() as closing:
        store = closing.enter_context(open_store_of(machine, Target(disposable_only=True)))
        mode = MachineMode(StoreClient(store, Settings(max_examples=1, fail_fast=True), stops_when_spent=True))
        closing.pop_all()
    loop = Loop(mode, saved=[_found[machine].as_trace()] if machine in _found else [])
    example = mode.example_for(Task(OWN_RULES), loop.state, frozenset())

    def finish() -> None:
        with store:
            loop.recall()
            example.finish()
            for event in mode.conclude(loop.state, example):
                loop.handle(event)
        if loop.state.error:
            raise loop.state.error
        if failures := list(loop.state.known.findings.values()):
            raise AssertionError(finding_text(_found.setdefault(machine, failures[0])))
        _found.pop(machine, None)

    return own_rules.machine_for(machine, example, finish)
