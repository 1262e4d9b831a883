"""The Hypothesis state machine. `check`, the pytest plugin and users' own subclasses all run this one.

Its state is the model, in `example.trial`. A rule raises nothing: violations are collected, so that one run reports
them all, and are shrunk as traces, which takes far fewer calls than shrinking Hypothesis's draws would.

One rule makes every kind of change, and draws which. With a rule for each, Hypothesis would switch half of them off in
each example, blind to what the run has yet to cover.
"""

from contextvars import ContextVar
from typing import Any

from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, initialize, multiple, rule

from memconform_model.operations import Address

from .example import Example

#: The addresses of the example, with their real names.
addresses: Bundle[Address] = Bundle("addresses")
#: The example that the next machine is made for.
current_example: ContextVar[Example] = ContextVar("current_example")
#: A point in the dimensions of a step: each byte chooses among the options of one. As a single draw it takes a
#: fraction of the time. Hypothesis mixes literals of the loaded modules into its draws, and few have this length.
points = st.binary(min_size=13, max_size=13)


class MemoryMachine(RuleBasedStateMachine):
    def __init__(self) -> None:
        super().__init__()
        self.example = current_example.get()

    @initialize(target=addresses, point=points)
    def draw_a_climate(self, point: bytes) -> Any:
        return multiple(*self.example.begin(point))

    @rule(target=addresses, address=addresses, point=points)
    def change(self, address: Address, point: bytes) -> Any:
        """One change of the address: its route and fields, and the looks around it. A round may bring new addresses."""
        return multiple(*self.example.step(address, point))

    def teardown(self) -> None:
        """The example is finished by whoever made it, so a subclass need not call this."""
