"""The state machine that a Hypothesis tutorial would suggest: a rule for each operation, `text()` and bundles.

It is the baseline of the detection benchmark. Its steps go through the suite's own binding and judge.
"""

import functools
import itertools

import hypothesis
from hypothesis import HealthCheck, Phase
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, precondition, rule, run_state_machine_as_test
from msgspec.structs import replace

from memconform.data.settings import Settings
from memconform.data.steps import RUN, Step
from memconform.execute.budget import BudgetSpent
from memconform.execute.client import StoreClient
from memconform.execute.trial import Trial
from memconform.reduce.step_player import is_real
from memconform_model.operations import Address

NAMES = st.text(min_size=1).map(RUN.__add__)


def machine_for(declared, examples):
    """Each run of the machine adds its steps to `examples`."""
    marking = declared.marking

    def offered(operation):
        return precondition(lambda _: operation in declared.operations)

    def optional(strategy, applies):
        return st.none() | strategy if applies else st.none()

    class Textbook(RuleBasedStateMachine):
        scopes, addresses, marks, values = Bundle("scopes"), Bundle("addresses"), Bundle("marks"), Bundle("values")

        def __init__(self):
            super().__init__()
            self.steps, self.numbers = [], itertools.count(1)
            examples.append(self.steps)

        def add(self, *step, **fields):
            self.steps.append(Step(*step, **fields))

        @rule(
            target=scopes, names=st.lists(NAMES, min_size=min(1, declared.scope_depth), max_size=declared.scope_depth)
        )
        def new_scope(self, names):
            return tuple(names)

        @rule(target=addresses, scope=scopes, key=NAMES)
        def new_address(self, scope, key):
            return Address(scope, key)

        @precondition(lambda _: marking.predicates)
        @rule(target=marks, name=NAMES)
        def new_mark(self, name):
            return name

        @rule(
            target=values,
            address=addresses,
            ttl=optional(st.integers(1, 10**8), declared.ttl),
            source=optional(marks, "source" in marking.predicates),
            taint=optional(marks, "taint" in marking.predicates),
            parent=optional(addresses, marking.cascade),
            supersedes=optional(st.just("current"), declared.recreate == "supersede"),
        )
        def write(self, address, ttl, source, taint, parent, supersedes):
            value, taints, parents = next(self.numbers), (taint,) if taint else (), (parent,) if parent else ()
            self.add(
                "write", address.scope, address.key, value, ttl, source, taints, parents, supersedes, bool(supersedes)
            )
            return value

        @offered("update")
        @rule(address=addresses)
        def update(self, address):
            self.add("update", address.scope, address.key, next(self.numbers))

        @offered("search")
        @rule(scope=scopes, value=values)
        def search(self, scope, value):
            self.add("search", scope, value=value)

        @offered("forget_where")
        @rule(address=addresses, mark=st.none() | marks, by_source=st.booleans())
        def forget_where(self, address, mark, by_source):
            fields = {"key": address.key} if not mark else {"source": mark} if by_source else {"taints": (mark,)}
            self.add("forget_where", address.scope, **fields)

        @offered("advance")
        @rule(scope=scopes, seconds=st.integers(0, 10**8))
        def advance(self, scope, seconds):
            self.add("advance", scope[:1], seconds=seconds)

        def on_address(operation, addresses=addresses):
            def call(self, address):
                self.add(operation, address.scope, address.key)

            call.__name__ = operation
            return offered(operation)(rule(address=addresses)(call))

        def on_scope(operation, depth=None, scopes=scopes):
            def call(self, scope):
                self.add(operation, scope[:depth])

            call.__name__ = operation
            return offered(operation)(rule(scope=scopes)(call))

        read, forget, history, tombstone = map(on_address, ("read", "forget", "history", "tombstone"))
        forget_scope, listing = map(on_scope, ("forget_scope", "list"))
        log, restart, maintain = on_scope("log", 1), on_scope("restart", 1), on_scope("maintain", 1)

    return Textbook


def generate(declared, seed):
    for batch in itertools.count():
        examples = []
        settings = hypothesis.settings(
            phases=[Phase.generate],
            database=None,
            derandomize=False,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        )
        run_state_machine_as_test(
            hypothesis.seed(f"{seed}/{batch}")(machine_for(declared, examples)), settings=settings
        )
        yield from examples


@functools.lru_cache(maxsize=16)
def _drawn(declared, seed):
    return [], generate(declared, seed)


def examples_for(declared, seed):
    """The machine never sees an answer, so stores with one declaration share its draws, which take most of its time."""
    drawn, more = _drawn(replace(declared, name=""), seed)
    for place in itertools.count():
        if place == len(drawn):
            drawn.append(next(more))
        yield drawn[place]


def calls_to_find(store, examples, max_calls):
    """None if there is no violation within the budget."""
    line = StoreClient(store, Settings(max_calls=max_calls), stops_when_spent=True)
    try:
        for steps in examples:
            trial = Trial(line)
            trial.run(steps, is_real)
            if any(map(is_real, trial.counterexamples)):
                return line.calls
    except BudgetSpent:
        return None
