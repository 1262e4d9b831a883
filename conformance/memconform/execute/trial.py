"""One sequence of steps on fresh tenants: an example of the search, or one attempt of a replay."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from memconform_adapters.store import Store
from memconform_model.answers import Answer, Done, Reading, State, Unanswered
from memconform_model.history import SETTLE_MARGIN, Exchange, History, Prompt, RunContext
from memconform_model.judge import can_send, judge, state_of
from memconform_model.linearizability import judge_race
from memconform_model.names import names_in
from memconform_model.operations import (
    CHANGES,
    FORGETS,
    OBSERVATIONS,
    Address,
    Advance,
    OnAddress,
    Read,
    Request,
    Saw,
    Scan,
    Wait,
    Write,
    tenant_of,
)
from memconform_model.ruling import IN_A_PROMPT, Ruling, Symptom, Violation
from memconform_model.state import Cell, Record, World
from memconform_model.tallies import ASKED, UNANSWERED
from memconform_model.texts import unusual_forms
from memconform_model.tokens import token_of

from ..data.steps import BATCHES, COMPOUND, MAX_SECONDS, RUN, Step, members, parts
from . import stress
from .binding import Naming, bind
from .bookmarks import Bookmarks
from .cleanup import note_written, remove
from .client import OwnRules, StoreClient, is_unavailable

_MAX_SUSPECTS = 16
_MAX_SENDS = 6
# Waiting would not excuse these.
_NO_LAG = (Symptom.LEAKED, Symptom.RETAINED, Symptom.VANISHED, *IN_A_PROMPT)
_ABOUT_THE_LOG = (Symptom.WRONG_LOG, Symptom.REWRITTEN_LOG)
# How long a call may take on its way, when asking whether a record will still be present as it lands.
_CALL_ALLOWANCE = 0.25


class Counterexample(Struct, frozen=True):
    """A violation, with the steps and the evidence that lead to it."""

    violation: Violation
    steps: tuple[Step, ...]
    #: The single call that broke the clause.
    call: Step
    history: History
    #: For each exchange, the step that it belongs to; -1 for the suite's own bookkeeping.
    origins: tuple[int, ...]
    #: The steps that were sent before earlier changes had settled, though they are not marked `hasty`.
    early: frozenset[int] = frozenset()
    #: What reads of the addresses concerned said just after it, where they were right.
    readings: tuple[tuple[Address, Reading], ...] = ()


class Trial:
    def __init__(self, client: StoreClient, killable: bool = False, patient: bool = False) -> None:
        """`patient`: let changes settle before each step that is not `hasty`, so that lag explains no mismatch."""
        self._client, self.patient, self._killable = client, patient, killable
        self._store = client.store.killable() if killable else client.store
        self._declared = declared = self._store.declaration
        self._naming = Naming(declared, client.settings.tenants if declared.scope_depth else ())
        self._context = RunContext(declared, self._naming.run_id, skew=client.settings.skew)
        client.redactor.note_run(self._naming.run_id)
        self._llm = client.llm if declared.model else None
        #: Seconds after a change until the store has done all that it leads to.
        self._lag = max(declared.settle, declared.model_settle) * SETTLE_MARGIN
        self._world = World()
        self._exchanges: list[Exchange] = []
        self._origins: list[int] = []
        self._reads: dict[Address, Step] = {}
        self._written: dict[Address, None] = {}
        self._dated: set[str] = set()
        self._early: set[int] = set()
        self._bookmarks = Bookmarks(client.bookmarks, self._naming.run_id)
        self._changed_at = self._rule_started = 0.0
        self._during_a_rule = ExitStack()
        self.steps: list[Step] = []
        self.skipped: list[Step] = []
        self.counterexamples: list[Counterexample] = []
        self.exercised: Counter[str] = Counter()
        #: Nothing more can be judged.
        self.over = False
        #: Whether a wrong answer is followed by reads, which may show its cause.
        self.diagnosing = True
        #: The user's own machine, once a step has needed it.
        self.own_rules: OwnRules | None = None
        self.highest_value = 0

    @property
    def witnesses(self) -> list[Counterexample]:
        """The name of `counterexamples` in release 0.1."""
        return self.counterexamples

    @property
    def naming(self) -> Naming:
        return self._naming

    @property
    def world(self) -> World:
        """What the model holds."""
        return self._world

    @property
    def history(self) -> History:
        return History(self._context, tuple(self._exchanges))

    @property
    def origins(self) -> Sequence[int]:
        """As in `Counterexample`."""
        return self._origins

    def run(
        self, steps: Iterable[Step], until: Callable[[Counterexample], bool] = lambda _: False
    ) -> Counterexample | None:
        """Take steps until one gives a counterexample that `until` accepts."""
        steps = tuple(steps)
        self.highest_value = max([self.highest_value, *(each.value + each.size - 1 for each in steps if each.value)])
        for step in steps:
            known = len(self.counterexamples)
            if self.over:
                break
            self._take(self._client.value_limits.fitted(step))
            if found := next(filter(until, self.counterexamples[known:]), None):
                return found
        return None

    def settle(self) -> None:
        if not self._lag:
            return
        self._wait_since_the_change(self._lag)
        if self._llm and (prompts := self._llm.prompts()) and self._exchanges and not self.over:
            now, origin = self._client.now(), max(self._origins)
            waited = Exchange(Wait(self._exchanges[-1].operation.tenant), Done(), now, now, pages=0, prompts=prompts)
            self._judged(waited, self.steps[origin], origin)

    def wait_for_prompts(self, until: Callable[[Counterexample], bool]) -> Counterexample | None:
        """After the last step, a store may still send its model what it must not."""
        known = len(self.counterexamples)
        if self._llm:
            self.settle()
        return next(filter(until, self.counterexamples[known:]), None)

    def _wait_since_the_change(self, seconds: float) -> None:
        time.sleep(max(0.0, self._changed_at + seconds - self._client.now()))

    @property
    def _settled_at(self) -> float:
        return self._changed_at + self._declared.settle * SETTLE_MARGIN

    def clean_up(self) -> None:
        """Forget what the trial wrote, where it would otherwise stay in someone's store or slow later trials."""
        try:
            if self.own_rules:
                self.own_rules.end()
        finally:
            shared = not self._declared.scope_depth or self._naming.supplied_tenants
            # A quota may be for the whole store.
            if not self._declared.disposable or shared or self._client.ceilings:
                # After a violation the model may be wrong about what is gone, and a forget may not work.
                sure = not (self.counterexamples or self.over)
                left = [address for address in self._written if not sure or self._may_hold(address)]
                note_written(self._client, self._written, trusted=not self.counterexamples)
                remove(self._client, self._store, left, self._naming.run_id, trusted=not self.counterexamples)

    def state_of(self, address: Address) -> State:
        return state_of(self._context, self._world, address, self._client.now())

    def _cells_of(self, address: Address) -> tuple[Cell, ...]:
        folded = self._naming.fold(address)
        tenant = self._world.tenants.get(tenant_of(folded.scope))
        return tenant.cells.get(folded, ()) if tenant else ()

    def _may_hold(self, address: Address) -> bool:
        cells = self._cells_of(address)
        return not cells or any(isinstance(cell.content, Record) for cell in cells)

    def replace_last_step(self, step: Step) -> None:
        """For a rule whose arguments are known only once it has run."""
        last = len(self.steps) - 1
        self.steps[last] = step
        for place, found in enumerate(self.counterexamples):
            if len(found.steps) > last:
                self.counterexamples[place] = replace(found, steps=(*found.steps[:last], step), call=step)

    def fresh_value(self) -> str:
        """For the rule now running, which is taken to write it."""
        self.highest_value += 1
        self._naming.values_sent.add(self.highest_value)
        value = self._naming.sentence(self.highest_value)
        if self._llm:
            self._during_a_rule.enter_context(self._llm.writing([token_of(value)]))
        return value

    def tell(self, operation: Request | Saw, answer: Answer) -> None:
        """Take note of a call that the rule now running has made itself."""
        if self.over:
            return
        origin, now = len(self.steps) - 1, self._client.now()
        self._note(operation)
        told, hasty = not isinstance(operation, Saw), bool(self._declared.settle) and now < self._settled_at
        exchange = Exchange(operation, answer, self._rule_started, now, hasty=hasty, told=told)
        self._judged(exchange, self.steps[origin], origin)

    def _take(self, step: Step) -> None:
        hasty = step.hasty and step.op in CHANGES | OBSERVATIONS | {"rule"}
        if self.patient and not hasty or step.op in (*COMPOUND, "scan") or step.request:
            self.settle()
        elif not hasty and self._lag and self._client.now() < self._changed_at + self._lag:
            self._early.add(len(self.steps))
        if step.view and not hasty and isinstance(settle := self._declared.settle_of(step.view), int | float):
            self._wait_since_the_change(settle * SETTLE_MARGIN)
        self.steps.append(step)
        if step.op == "race":
            taken = self._race(step)
        elif step.op == "crash":
            taken = self._crash(step)
        elif step.op == "hold":
            taken = self._hold(step)
        elif step.op == "scan":
            taken = self._scan(step)
        elif step.op == "rule":
            taken = self._rule(step)
        elif step.op == "advance" and "advance" not in self._declared.operations:
            if taken := step.seconds <= self._client.settings.max_wait:
                self._client.before_call()
                time.sleep(step.seconds)
        else:
            origin, known = len(self.steps) - 1, len(self.counterexamples)
            taken = False
            ways = self._declared.ways.get(step.op, ()) if step.op == "maintain" and not step.way else ()
            for sent, call in enumerate([replace(step, way=way) for way in ways] or members(step)):
                if self.patient and not hasty and step.spread not in ("keys", "copies", "scopes", "sources"):
                    self.settle()
                taken |= self._call(call, origin)
                # One fault can show in every call of a bulk, and each counterexample holds the history so far.
                del self.counterexamples[known + 8 :]
                if self.over or taken and self._met_a_limit(call, sent):
                    break
        if not taken:
            self.skipped.append(self.steps.pop())
            self._early.discard(len(self.steps))
        elif step.request:
            self.settle()

    def _met_a_limit(self, call: Step, sent: int) -> bool:
        """`sent`: how many calls of its step came before it. Of a batch it is not known how much would have fitted."""
        if getattr(self._exchanges[-1].answer, "code", "") != "limit":
            return False
        if unusual_forms(self._exchanges[-1].operation):  # Which says nothing about how many records would fit.
            return True
        fitted, ceilings = max(1, sent or call.size // 2), self._client.ceilings
        ceilings[call.op] = min(fitted, ceilings.get(call.op, fitted))
        return True

    def _bound(self, call: Step) -> Request | None:
        operation = bind(call, self._naming, self._world)
        if operation is None or call.handle and not self._store.second_handle():
            return None
        if self._naming.is_shared(call.scope):
            self._share(operation.tenant)
        if not self._can_send(operation) or isinstance(operation, Advance) and not self._may_advance(operation):
            return None
        self._naming.remember(call, operation)
        self._client.redactor.note_names(names_in(operation), self._naming.run_id)
        for part, single in zip(operation.parts(), _distinct(call), strict=False):
            if isinstance(part, OnAddress):
                self._reads[self._naming.fold(part.address)] = single
            if isinstance(part, Write):
                self._written[part.address] = None
        return operation

    def _note(self, operation: Request | Saw) -> None:
        if self._naming.supplied_tenants or self._naming.run_id not in operation.tenant:
            self._share(operation.tenant)
        self._written |= {part.address: None for part in operation.parts() if isinstance(part, Write)}

    def _share(self, tenant: str) -> None:
        if tenant not in self._context.shared_tenants:
            self._context = replace(self._context, shared_tenants=self._context.shared_tenants | {tenant})

    def _can_send(self, operation: Request) -> bool:
        now = self._client.now()
        return can_send(self._context, self._world, operation, now, now + _CALL_ALLOWANCE)

    def _may_advance(self, operation: Advance) -> bool:
        shared = operation.tenant in self._context.shared_tenants
        tenant = self._world.tenants.get(operation.tenant)
        moved = self._client.shared_clock if shared else tenant.elapsed if tenant else 0
        if moved + operation.seconds > MAX_SECONDS * 0.9:
            return False
        self._client.shared_clock += operation.seconds if shared else 0
        return True

    def _call(self, call: Step, origin: int) -> bool:
        operation = self._bound(call)
        # A record whose write fails may have an id that nobody was told, and could then not be cleaned up.
        if operation is None or call.request and self._store.assigns_ids and not self._declared.disposable:
            return False
        self._read_clock_for(operation, call)
        store = self._store.second_handle() if call.handle else self._store
        assert store
        for attempt in range(_MAX_SENDS):
            ruling = self._exchange(store, operation, replace(call, request=0) if attempt else call, origin)
            answer, excused = self._exchanges[-1].answer, self._exchanges[-1].excused
            self._collect(ruling.violations, call, origin)
            if not (isinstance(answer, Unanswered) and self._may_repeat(operation, answer, attempt)):
                break
            if is_unavailable(answer):
                # Only a 503 that is not made good counts as a call without an answer.
                self.exercised.subtract((ASKED,) if excused else (ASKED, UNANSWERED))
                self._client.wait_after(answer, attempt)
        return True

    def _may_repeat(self, operation: Request, answer: Unanswered, attempt: int) -> bool:
        """The judge follows each sending as a call of its own, so a repeat only has to be one that may be sent."""
        if answer.cause == "error":
            return operation.role in ("observation", "forget") and not attempt and not self.over
        return is_unavailable(answer) and attempt < _MAX_SENDS - 1 and not self.over and self._can_send(operation)

    def _read_clock_for(self, operation: Request, call: Step) -> None:
        """A virtual clock is read once, and only when an answer may bear a time to check against it."""
        declared = self._declared
        if "advance" not in declared.operations or operation.tenant in self._dated or self._killable:
            return
        dates_deletions = declared.receipts or "tombstoned" in declared.absences or "tombstone" in declared.operations
        if isinstance(operation, Advance):
            self._dated.add(operation.tenant)
        elif operation.name in FORGETS and dates_deletions and self._world.tenants:
            self._dated.add(operation.tenant)
            self._exchange(
                self._store,
                Advance(operation.tenant, 0, way=next(iter(declared.ways.get("advance", ())), None)),
                call,
                -1,
            )

    def _exchange(self, store: Store, operation: Request, call: Step, origin: int) -> Ruling:
        shared, settle = operation.tenant in self._context.shared_tenants, self._declared.settle
        pause, deadline, prompts = 0.004, None, tuple[Prompt, ...]()
        while True:
            if self._llm:
                send = partial(self._client.send, store, operation, shared, self._bookmarks)
                exchange = self._llm.fail(send, f"zq{self._naming.run_id}", call.request) if call.request else send()
                exchange = replace(exchange, prompts=(prompts := prompts + self._llm.prompts()))
            else:
                exchange = self._client.send(store, operation, shared, self._bookmarks)
            exchange = replace(exchange, handle=1) if call.handle else exchange
            # The judge knows by itself when a view has had time to follow a forget.
            early = call.hasty and settle and origin >= 0 and operation.role != "hook" and not call.view
            if early and exchange.start < self._settled_at:
                exchange = replace(exchange, hasty=True)
            ruling = judge(self._context, self._world, exchange, len(self._exchanges))
            lag = ruling.violations and all(each.symptom not in _NO_LAG for each in ruling.violations)
            if not (settle and lag and operation.name in OBSERVATIONS and not call.view):
                break
            deadline = deadline or exchange.end + settle
            if exchange.start > deadline or isinstance(exchange.answer, Unanswered):
                break
            self._exchanges.append(replace(exchange, unsettled=True, prompts=()))
            self._origins.append(-1)
            time.sleep(max(0.0, min(pause, deadline + 0.002 - self._client.now())))
            pause *= 2
        self._accept(ruling, [exchange], origin)
        return ruling

    def _accept(self, ruling: Ruling, exchanges: Sequence[Exchange], origin: int) -> None:
        self._exchanges += exchanges
        self._origins += [origin] * len(exchanges)
        self._world = ruling.world
        self.exercised.update(ruling.exercised)
        self.over |= ruling.final
        for exchange in exchanges:
            answer = exchange.answer
            self.exercised[ASKED] += 1
            self._client.value_limits.learn(exchange)
            if isinstance(answer, Unanswered) and not exchange.excused:
                self.exercised[UNANSWERED] += 1
            if isinstance(answer, Unanswered) or exchange.disturbed == "failed" and not isinstance(answer, Done):
                # The record may be there, under an id that nobody was told.
                self.over |= self._store.assigns_ids and exchange.operation.role == "write"
        if exchanges[0].race or exchanges[0].operation.role != "observation":
            self._changed_at = self._client.now()

    def _with_prompts(self, exchange: Exchange) -> Exchange:
        return replace(exchange, prompts=exchange.prompts + self._llm.prompts()) if self._llm else exchange

    def _judged(self, exchange: Exchange, step: Step, origin: int) -> None:
        exchange = self._with_prompts(exchange)
        ruling = judge(self._context, self._world, exchange, len(self._exchanges))
        self._accept(ruling, [exchange], origin)
        self._collect(ruling.violations, step, origin)

    def _collect(self, violations: Sequence[Violation], call: Step, origin: int) -> None:
        if violations and self._llm:
            violations, found = self._llm.to_blame(violations), violations
            self.over |= len(violations) < len(found)
        if not violations:
            return
        steps, history, origins = tuple(self.steps[: origin + 1]), self.history, tuple(self._origins)
        suspects = list(dict.fromkeys(address for violation in violations for address in violation.suspects))
        if not suspects and any(violation.symptom in _ABOUT_THE_LOG for violation in violations):
            # So that the finding can show what reads say beside the entries.
            suspects = list(self._reads)[-_MAX_SUSPECTS:]
        causes = (
            []
            if self.over or not self.diagnosing or call.op in ("read", "rule")
            else self._read_suspects(suspects, call, steps)
        )
        self.counterexamples += causes
        shows_a_value = any(each.symptom in (Symptom.RESURRECTED, Symptom.LEAKED) for each in violations)
        # A read that is wrong only in its details is a second fault at most, as is a wrong absence beside that.
        mild = (Symptom.WRONG_DETAILS, *[Symptom.WRONG_ABSENCE] * shows_a_value)
        if all(cause.violation.symptom in mild for cause in causes):
            later = ((each.operation, each.answer) for each in self._exchanges[len(history.exchanges) :])
            readings = tuple(
                (read.address, said) for read, said in later if isinstance(read, Read) and isinstance(said, Reading)
            )
            self.counterexamples += [
                Counterexample(violation, steps, call, history, origins, frozenset(self._early), readings)
                for violation in violations
            ]

    def _read_suspects(self, suspects: list[Address], call: Step, steps: tuple[Step, ...]) -> list[Counterexample]:
        known = [self._reads[address] for address in suspects if address in self._reads]
        stride = max(1, len(known) // _MAX_SUSPECTS)
        for suspect in dict.fromkeys([*known[-1:], *known[::stride]]):
            read = Step("read", suspect.scope, suspect.key, handle=call.handle)
            store = self._store.second_handle() if call.handle else self._store
            operation = self._bound(read)
            if not (store and operation):
                continue
            violations = self._exchange(store, operation, read, -1).violations
            if wrong := [violation for violation in violations if violation.symptom is not Symptom.UNANSWERED]:
                origins = (*self._origins[:-1], len(steps))
                early = frozenset(self._early)
                return [Counterexample(each, (*steps, read), read, self.history, origins, early) for each in wrong]
        return []

    def _race(self, step: Step) -> bool:
        calls = list(stress.sendable_together(step.branches, self._declared))
        if not self._declared.concurrent or len(calls) < 2:
            return False
        branches = [[(call, operation) for call in branch if (operation := self._bound(call))] for branch in calls]
        if not any(branches):
            return False
        self._judged_together(stress.race(self._client, self._store, branches, len(self.steps)), step)
        return True

    def _hold(self, step: Step) -> bool:
        if not (self._llm and (self._declared.concurrent or self._lag)):
            return False
        operations = [operation for (call,) in step.branches if (operation := self._bound(call))]
        if len(operations) < 2 or operations[1].role != "forget":
            return False
        self._read_clock_for(operations[1], step)
        shared, start = operations[0].tenant in self._context.shared_tenants, self._client.now()
        cause, forget = (partial(self._client.send, self._store, each, shared) for each in operations)
        exchanges = self._llm.hold(cause, forget, token_of(self._naming.sentence(step.value or 0)), step.request)
        self._client.spent("hold", 1, self._client.now() - start)
        if exchanges and exchanges[0].end <= exchanges[1].start:
            for exchange in itertools.takewhile(lambda _: not self.over, exchanges):
                self._judged(exchange, step, len(self.steps) - 1)
        else:
            numbered = enumerate(exchanges or (), 1)
            self._judged_together([replace(each, race=len(self.steps), branch=at) for at, each in numbered], step)
        return True

    def _judged_together(self, exchanges: list[Exchange] | None, step: Step) -> None:
        """Calls that overlapped. There are none if one hangs."""
        if not exchanges:
            self._client.timeouts += 1
            self.over = True
            return
        exchanges[-1], origin = self._with_prompts(exchanges[-1]), len(self.steps) - 1
        ruling = judge_race(self._context, self._world, exchanges, len(self._exchanges))
        self._accept(ruling, exchanges, origin)
        self._collect(ruling.violations, step, origin)
        self.settle()

    def _crash(self, step: Step) -> bool:
        address = self._naming.address(Address(step.scope, RUN))
        if not self._killable or address is None:
            return False
        during = next((self._bound(call) for branch in step.branches for call in branch), None)
        origin = len(self.steps) - 1
        kind = during.name if during else ""
        # The process that is killed may be slower or quicker than the store that most calls go to.
        finished = (each for each in reversed(self._exchanges) if not each.interrupted)
        lengths = (each.end - each.start for each in finished if each.operation.name == kind)
        pause = step.delay * next(lengths, stress.usual_seconds(self._client, kind))
        for exchange in stress.crash(self._client, self._store, tenant_of(address.scope), during, pause):
            self._judged(exchange, step, origin)
        return True

    def _scan(self, step: Step) -> bool:
        address = self._naming.address(Address(step.scope, RUN))
        if not self._client.capabilities.files or address is None:
            return False
        self._wait_since_the_change(self._declared.longest_settle * SETTLE_MARGIN)
        exchange = stress.scan(self._client, self._store, Scan(tenant_of(address.scope)), self._naming.run_id)
        self._judged(exchange, step, len(self.steps) - 1)
        return True

    def _rule(self, step: Step) -> bool:
        if not self._client.own_rules:
            return False
        self.own_rules = self.own_rules or self._client.own_rules(self)
        self._rule_started = self._client.now()
        with self._during_a_rule:
            return self.own_rules.play(step)


def _distinct(call: Step) -> Iterable[Step]:
    return {part.key: part for part in parts(call)}.values() if call.op in BATCHES else (call,)
