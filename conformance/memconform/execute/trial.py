"""One sequence of steps on fresh tenants: an example of the search, or one attempt of a replay.

Each step is bound to real names, sent, and judged. What else that takes is in the files beside this one.
"""

import contextlib
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from memconform_model.answers import Answer, Done, State
from memconform_model.clauses import ADVISORY
from memconform_model.history import SETTLE_MARGIN, Exchange, History
from memconform_model.judge import state_of
from memconform_model.operations import CHANGES, OBSERVATIONS, Address, Request, Saw, Wait
from memconform_model.state import World
from memconform_model.tallies import UNANSWERED, doubting_failures
from memconform_model.texts import unusual_forms

from ..data.steps import COMPOUND, Step, members
from . import cleanup, clock
from .client import StoreClient
from .counterexample import Counterexample
from .diagnosing import note_violations
from .disturbances import crash, hold, outage, race, rule, scan
from .disturbances.rule import OwnRules
from .polling import send_and_judge
from .retrying import wait_to_retry
from .session import Session

__all__ = ["Counterexample", "OwnRules", "OwnRulesFactory", "Trial"]

#: Makes a user's machine for a trial, when its first `rule` step needs one.
OwnRulesFactory = Callable[["Trial"], OwnRules]
Until = Callable[[Counterexample], bool]

_DISTURBANCES = {"race": race.send, "crash": crash.send, "hold": hold.send, "scan": scan.send}
_MAY_BE_HASTY = CHANGES | OBSERVATIONS | {"rule"}
_START_SETTLED = frozenset({*COMPOUND, "scan"})
# The calls of such a bulk do not depend on each other, so none waits for the one before to settle.
_INDEPENDENT = ("keys", "copies", "scopes", "sources", "two-marks", "two-scopes")
# One fault can show in every call of a bulk, and each counterexample holds the history so far.
_MAX_COUNTEREXAMPLES_OF_A_STEP = 8


class Trial:
    def __init__(
        self,
        client: StoreClient,
        killable: bool = False,
        patient: bool = False,
        own_rules: OwnRulesFactory | None = None,
        diagnosing: bool = True,
    ) -> None:
        """`patient`: let changes settle before each step that is not `hasty`, so that lag explains no mismatch.

        `diagnosing`: follow a wrong answer with reads, which may show its cause.
        """
        self._session = session = Session(client, killable)
        self.patient, self._diagnosing = patient, diagnosing
        self._make_own_rules = own_rules
        self._own_rules: OwnRules | None = None
        self._rule = rule.RunningRule(session)
        self.naming, self.steps = session.naming, session.steps
        self.counterexamples, self.exercised = session.counterexamples, session.exercised
        self.excused = session.excused
        self.skipped: list[Step] = []
        self.highest_value = 0

    @property
    def over(self) -> bool:
        """Nothing more can be judged."""
        return self._session.over

    @property
    def world(self) -> World:
        """What the model holds."""
        return self._session.world

    @property
    def history(self) -> History:
        return self._session.history

    @property
    def origins(self) -> Sequence[int]:
        """As in `Counterexample`."""
        return self._session.origins

    @property
    def failures(self) -> dict[Step, Exchange]:
        """The steps that had a failure of a back end ready, each with its exchange."""
        session = self._session
        sent = zip(session.origins, session.exchanges, strict=True)
        return {self.steps[origin]: each for origin, each in sent if each.failure and origin >= 0}

    @property
    def counts(self) -> Counter[str]:
        """What the run may take as tested."""
        is_wrong = any(not each.early and each.violation.clause not in ADVISORY for each in self.counterexamples)
        return Counter(doubting_failures(self.exercised)) if is_wrong else self.exercised

    @property
    def passed(self) -> tuple[Step, ...]:
        """The steps, if all were answered rightly, and no lag can have hidden a wrong answer. Otherwise none."""
        doubtful = self.counterexamples or self.over or self.exercised[UNANSWERED] or self._session.lag
        return () if doubtful else tuple(self.steps)

    def state_of(self, address: Address) -> State:
        session = self._session
        return state_of(session.context, session.world, address, session.client.now())

    def run(self, steps: Iterable[Step], until: Until | None = None) -> Counterexample | None:
        """Take steps until one gives a counterexample that `until` accepts."""
        steps, found = tuple(steps), self.counterexamples
        self._reserve_values(steps)
        for step in steps:
            if self._session.over:
                break
            known = len(found)
            self._take(self._session.client.value_limits.fitted(step))
            if until and len(found) > known and (wanted := next(filter(until, found[known:]), None)):
                return wanted
        return None

    def assume(self, steps: Iterable[Step]) -> None:
        """Add steps that stand for what others did to the store meanwhile. They are neither sent nor judged.

        A replay of a later counterexample does send them, so they must not change this trial's own records.
        """
        steps = tuple(steps)
        self._reserve_values(steps)
        self.steps += steps

    def settle(self) -> None:
        """Wait until the last change has settled, and judge what the store sent its LLM meanwhile."""
        session = self._session
        if not session.lag:
            return
        session.wait_since_the_change(session.lag)
        if session.llm and (prompts := session.llm.prompts()) and session.exchanges and not session.over:
            now, tenant = session.client.now(), session.exchanges[-1].operation.tenant
            self._judge([Exchange(Wait(tenant), Done(), now, now, pages=0, prompts=prompts)], max(session.origins))

    def wait_for_prompts(self, until: Until) -> Counterexample | None:
        """After the last step, a store may still send its LLM what it must not."""
        known = len(self.counterexamples)
        if self._session.llm:
            self.settle()
        return next(filter(until, self.counterexamples[known:]), None)

    def clean_up(self) -> None:
        """Forget what the trial wrote, where it would otherwise stay in someone's store or slow later trials."""
        try:
            if self._own_rules:
                self._own_rules.end()
        finally:
            cleanup.remove_written(self._session)

    # For the user's rule that is now running.

    def fresh_value(self) -> str:
        """The rule is taken to write it."""
        self.highest_value += 1
        return self._rule.value(self.highest_value)

    def tell(self, operation: Request | Saw, answer: Answer) -> None:
        """Judge a call that the rule has made itself."""
        if not self.over:
            self._judge([self._rule.exchange(operation, answer)], len(self.steps) - 1)

    def replace_last_step(self, step: Step) -> None:
        """For a rule whose arguments are known only once it has run."""
        rule.replace_last_step(self._session, step)

    def _reserve_values(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if step.value:
                self.highest_value = max(self.highest_value, step.value + step.size - 1)

    def _take(self, step: Step) -> None:
        session, hasty = self._session, step.hasty and step.op in _MAY_BE_HASTY
        if session.lag or step.view:
            self._wait_before(step, hasty)
        self.steps.append(step)
        if send := _DISTURBANCES.get(step.op):
            if step.op == "race" and session.client.backends.recovering:  # Nothing tells there why a call failed.
                outage.recover(session.client)
            taken = (exchanges := send(session, step)) is not None
            self._judge(exchanges or [], len(self.steps) - 1)
        elif step.op == "rule":
            taken = self._run_rule(step)
        elif step.op == "retry":
            taken = self._retry()
        elif step.op == "advance" and "advance" not in session.declared.operations:
            taken = clock.let_time_pass(session, step)
        else:
            taken = self._send_calls(step, settling=self.patient and not hasty and step.spread not in _INDEPENDENT)
        if not taken:
            self.skipped.append(self.steps.pop())
            session.early.discard(len(self.steps))
        elif step.request or step.failure and session.world.failed:
            self.settle()

    def _wait_before(self, step: Step, hasty: bool) -> None:
        session = self._session
        if self.patient and not hasty or step.op in _START_SETTLED or step.request or step.failure:
            self.settle()
        elif not hasty and session.lag and session.client.now() < session.changed_at + session.lag:
            session.early.add(len(self.steps))
        if step.view and not hasty and isinstance(settle := session.declared.settle_of(step.view), int | float):
            session.wait_since_the_change(settle * SETTLE_MARGIN)

    def _send_calls(self, step: Step, settling: bool) -> bool:
        """False if none of the step's calls could be sent."""
        session, origin, known, taken = self._session, len(self.steps) - 1, len(self.counterexamples), False
        every_way = step.op == "maintain" and not (step.way or step.failure)
        ways = session.declared.ways.get(step.op) if every_way else None
        for sent, call in enumerate([replace(step, way=way) for way in ways] if ways else members(step)):
            if settling:
                self.settle()
            taken |= self._call(call, origin)
            del self.counterexamples[known + _MAX_COUNTEREXAMPLES_OF_A_STEP :]
            if session.over:
                break
            if taken and getattr(session.exchanges[-1].answer, "code", "") == "limit":
                # A long value says nothing about how many records would fit, and a batch not how much of it would.
                if not unusual_forms(session.exchanges[-1].operation):
                    session.client.note_limit(call.op, fitted=max(1, sent or call.size // 2))
                break
        return taken

    def _call(self, call: Step, origin: int) -> bool:
        session = self._session
        operation = session.bind(call)
        # A record whose write fails may have an id that nobody was told, and could then not be cleaned up.
        if operation is None or call.request and session.store.assigns_ids and not session.declared.disposable:
            return False
        clock.read_clock_for(session, operation, call)
        self._send_until_answered(operation, call, origin)
        return True

    def _retry(self) -> bool:
        """Where no change has failed, as when the store got over the failure by itself, there is nothing to send."""
        if again := outage.to_retry(self._session):
            self._send_until_answered(*again, len(self.steps) - 1)
        return True

    def _send_until_answered(self, operation: Request, call: Step, origin: int) -> None:
        session = self._session
        for attempt in itertools.count():
            ruling = send_and_judge(session, operation, replace(call, request=0) if attempt else call, origin)
            exchange = session.exchanges[-1]
            if ruling.violations:
                note_violations(session, ruling.violations, call, origin, self._diagnosing)
            if exchange.outage:
                break
            if exchange.recovering:
                outage.recover(session.client)
                if session.over or operation.name in CHANGES and not outage.to_retry(session):
                    break
            elif not wait_to_retry(session, operation, exchange, attempt):
                break

    def _run_rule(self, step: Step) -> bool:
        if not self._make_own_rules:
            return False
        self._own_rules = self._own_rules or self._make_own_rules(self)
        self._rule = rule.RunningRule(self._session)
        with contextlib.closing(self._rule):
            return self._own_rules.play(step)

    def _judge(self, exchanges: list[Exchange], origin: int) -> None:
        """For exchanges that did not come from a plain call. Those of a race are judged together."""
        session, overlap = self._session, bool(exchanges and exchanges[0].race)
        for group in [exchanges] if overlap else ([each] for each in exchanges):
            if session.llm:
                group[-1] = replace(group[-1], prompts=group[-1].prompts + session.llm.prompts())
            ruling = session.judge_overlapping(group) if overlap else session.judge(group[0])
            session.accept(ruling, group, origin)
            note_violations(session, ruling.violations, self.steps[origin], origin, self._diagnosing)
            if session.over:
                break
        if overlap:
            self.settle()
