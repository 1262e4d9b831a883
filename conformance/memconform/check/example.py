"""One example: a plan or a walk, sent on fresh tenants and judged as it goes."""

from random import Random

from memconform_model.operations import Address, Scope, tenant_of

from ..data.generating import Stop, skip_this_example
from ..data.steps import RUN, Step
from ..execute.client import StoreClient
from ..execute.trial import OwnRules, Trial
from ..generator.orders import Orders
from ..generator.scheduler import Task
from ..generator.script import Script
from ..generator.shares import OPENING, QUESTION
from ..generator.walk import Walk
from ..generator.walk_script import WalkScript
from .state import SearchState

# Above this, waiting for each change to show would take most of a run.
_SHORT_SETTLE = 0.1
_PATIENT = ("crowd", "model", "hold", "storage")
# A user's rule may have a false precondition, or need a bundle that is empty.
_MOST_DRAWS_FOR_A_RULE = 6
_TENANTS_TIDIED = 3


class Example:
    def __init__(
        self, client: StoreClient, task: Task, script: Script, state: SearchState, orders: Orders | None = None
    ) -> None:
        self.client, self.task, self.script, self._state, self._orders = client, task, script, state, orders
        self.trial: Trial | None = None
        self.walk: Walk | None = None
        #: Runs the user's own rules, and the one that the walk wants next, with its address.
        self.runner: OwnRules | None = None
        self.wanted: tuple[str, Address] | None = None
        #: Hypothesis begins every run with its simplest example, which would be the same each time.
        self.is_passed_over = False
        #: Whether Hypothesis is to be stopped when the walk ends. Under a user's own test it is not.
        self.stops_hypothesis = False
        self._steps = self._draws_for_the_rule = 0
        self._choices, self._random = bytearray(), Random(0)
        #: The cast's addresses that are in the bundle, and the same by their real names.
        self._announced, self._symbolic = set[Address](), dict[Address | None, Address]()

    def open(self) -> None:
        theme, declared = self.task.theme, self.client.declared
        if not (self.trial or self.is_passed_over or self._state.done):
            with self._state.catching():
                is_quick = max(declared.settle, declared.model_settle) <= _SHORT_SETTLE
                patient = theme in _PATIENT or theme == OPENING and is_quick
                # A look that need not show a record cannot tell that it came too soon.
                patient |= theme == QUESTION and not declared.shows_records or not declared.has_looks
                own_rules = (lambda _: runner) if (runner := self.runner) else None
                self.trial = Trial(self.client, killable=theme == "crash", patient=patient, own_rules=own_rules)

    @property
    def is_over(self) -> bool:
        return not self.trial or self.trial.over or self._state.done

    def play(self, *steps: Step) -> None:
        if self.trial and not self._state.done:
            with self._state.catching():
                self.trial.run(steps)

    def follow_the_plan(self) -> None:
        assert self.task.plan
        self.task.plan(self.script)
        self.open()
        self.play(*self.script.take_steps())

    def begin(self, point: bytes) -> list[Address]:
        """Gives the walk's first addresses."""
        if self.is_passed_over:
            skip_this_example()
        assert self._orders
        self._random.seed(f"{self.script.draw()}/{point.hex()}")
        self._choices[:] = point
        self.open()
        self.script = WalkScript(self.script, self._draw, self.task.theme)
        self.walk = Walk(self.script, self._orders, self.task)
        if self.trial:
            # Steps that are not hasty must then find everything settled.
            self.trial.patient |= self.walk.climate.hasty
        return self._new_addresses() or [Address((), "")]

    def step(self, address: Address, point: bytes) -> list[Address]:
        """Gives the addresses that have joined the walk."""
        if not self.walk or self.is_over or self.walk.is_over or self._steps == self.client.settings.steps_per_example:
            if self.stops_hypothesis:
                raise Stop
            return []
        walk, trial = self.walk, self.trial
        assert trial
        self._draws_for_the_rule += 1
        if self.wanted and self._draws_for_the_rule < _MOST_DRAWS_FOR_A_RULE:
            return []
        self._choices[:] = point
        self._steps, self._draws_for_the_rule, self.wanted = self._steps + 1, 0, None
        with self._state.catching():
            wanted = walk.step(trial, self._symbolic.get(address) or trial.naming.symbolic(address))
            if wanted and (real := trial.naming.address(wanted[1])):
                self.wanted = wanted[0], real
        return self._new_addresses()

    def _draw(self) -> float:
        """The point's next choice. The end of a round has more, and takes them from what the first point seeded."""
        return (self._choices.pop() + 0.5) / 256 if self._choices else self._random.random()

    def _new_addresses(self) -> list[Address]:
        if not (self.walk and self.trial) or self.walk.cast[-1].address in self._announced:
            return []
        new = [member.address for member in self.walk.cast if member.address not in self._announced]
        self._announced.update(new)
        self._symbolic |= (real := {self.trial.naming.address(each): each for each in new})
        return list(filter(None, real))

    def finish(self, cleaning_up: bool = True) -> None:
        if not (trial := self.trial):
            return
        if self.walk and not self.is_over:
            with self._state.catching():
                self.walk.finish(trial)
        if cleaning_up:
            self._search_storage(trial)
            self.clean_up()

    def _search_storage(self, trial: Trial) -> None:
        """At the end of a walk or a late reply, and of every example where there is no look."""
        declared, avoid = self.client.declared, self.script.avoid
        wanted = (self.walk or self.task.theme == "hold") and "scan" not in avoid or not declared.has_looks
        # A `maintain` that came before a forget had settled was no chance to tidy up.
        wanted = wanted and (trial.patient or not (declared.settle or declared.model_settle))
        if not (wanted and self.client.capabilities.files and trial.steps):
            return
        scan = Step("scan", trial.steps[0].scope[:1])
        self.play(*[scan] * (trial.steps[-1].op != "scan"))
        # A restart can take seconds, so a hook is sent only while there is something left for it to remove.
        tenants = self._with_leftovers(trial)[: 1 if "restart" in avoid else _TENANTS_TIDIED]
        for hook in (each for each in ("maintain", "restart") if each in declared.operations):
            if hook in (avoid if declared.has_looks else self.client.settings.without):
                return
            if tenants := [each for each in tenants if each in self._with_leftovers(trial)]:
                self.play(*(Step(hook, tenant) for tenant in tenants), scan)

    def _with_leftovers(self, trial: Trial) -> list[Scope]:
        """The tenants whose forgotten values are in places that no finding names. Those with the most come first."""
        named = {
            place.family
            for each in self._state.known.findings.values()
            if each.clause != "forget.exact"
            for place in each.places
        }
        left: dict[Scope, int] = {}
        for tenant in dict.fromkeys(step.scope[:1] for step in trial.steps):
            if real := trial.naming.address(Address(tenant, RUN)):
                left[tenant] = len(trial.world.lingering.get(tenant_of(trial.naming.fold(real).scope), set()) - named)
        return sorted(filter(left.__getitem__, left), key=left.__getitem__, reverse=True)

    def clean_up(self) -> None:
        if self.trial:
            with self._state.catching():
                self.trial.clean_up()

    def release(self) -> None:
        """Hypothesis keeps its machines in cycles, which would hold every call until a full garbage collection."""
        self.trial = self.walk = self.runner = None
        self.is_passed_over = True
