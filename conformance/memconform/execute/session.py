"""The state of one trial: its names, what it has sent, and what the model makes of the answers."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from memconform_adapters.store import Store
from memconform_model.answers import Done, Unanswered
from memconform_model.history import SETTLE_MARGIN, Exchange, History, RunContext
from memconform_model.judge import can_send, judge
from memconform_model.linearizability import judge_race
from memconform_model.names import names_in
from memconform_model.operations import Address, Advance, OnAddress, Request, Saw, Write, tenant_of
from memconform_model.ruling import Ruling
from memconform_model.state import World
from memconform_model.tallies import ASKED, UNANSWERED

from ..data.steps import BATCHES, MAX_SECONDS, RUN, Step, parts
from .binding import Naming, bind
from .bookmarks import Bookmarks
from .client import StoreClient
from .counterexample import Counterexample

# How long a call may take on its way, when asking whether a record will still be present as it lands.
_CALL_ALLOWANCE = 0.25
#: The origin of an exchange that belongs to no step.
BOOKKEEPING = -1


class Session:
    """A `Trial` owns one, and hands it to the functions that send its steps."""

    def __init__(self, client: StoreClient, killable: bool) -> None:
        self.client, self.killable = client, killable
        self.store = client.store.killable() if killable else client.store
        self.declared = declared = self.store.declaration
        self.naming = Naming(declared, client.settings.tenants if declared.scope_depth else ())
        self.context = RunContext(declared, self.naming.run_id, skew=client.settings.skew)
        client.redactor.note_run(self.naming.run_id)
        self.llm = client.llm if declared.model else None
        self.bookmarks = Bookmarks(client.bookmarks, self.naming.run_id)
        #: Seconds after a change until the store has done all that it leads to.
        self.lag = max(declared.settle, declared.model_settle) * SETTLE_MARGIN
        self.changed_at = 0.0
        self.began = time.monotonic()
        self.world = World()
        self.steps: list[Step] = []
        self.exchanges: list[Exchange] = []
        #: These two are as in `Counterexample`.
        self.origins: list[int] = []
        self.early: set[int] = set()
        self.counterexamples: list[Counterexample] = []
        #: Those that are no finding, since the store has yet to reach the stand-in model.
        self.excused: list[Counterexample] = []
        self.exercised: Counter[str] = Counter()
        #: Nothing more can be judged.
        self.over = False
        #: For each real address that was used, the last step that named it.
        self.named_by: dict[Address, Step] = {}
        self.written: dict[Address, None] = {}
        #: The tenants whose virtual clock the model knows.
        self.dated: set[str] = set()

    @property
    def history(self) -> History:
        return History(self.context, tuple(self.exchanges))

    @property
    def settled_at(self) -> float:
        return self.changed_at + self.declared.settle * SETTLE_MARGIN

    def wait_since_the_change(self, seconds: float) -> None:
        time.sleep(max(0.0, self.changed_at + seconds - self.client.now()))

    def handle_for(self, call: Step) -> Store:
        """For a call that `bind` has accepted."""
        return call.handle and self.store.second_handle() or self.store

    def tenant_for(self, step: Step) -> str | None:
        """The real name of the step's tenant, unless the suite may not use it."""
        address = self.naming.address(Address(step.scope, RUN))
        return None if address is None else tenant_of(address.scope)

    def is_shared(self, operation: Request) -> bool:
        return operation.tenant in self.context.shared_tenants

    def bind(self, call: Step) -> Request | None:
        """The operation for a single call, which is from now on taken to be sent. None if it may not be."""
        naming = self.naming
        operation = bind(call, naming, self.world)
        if operation is None or call.handle and not self.store.second_handle():
            return None
        if call.failure and not self._can_fail():
            return None
        if naming.is_shared(call.scope):
            self._share(operation.tenant)
        if not self.can_send(operation) or isinstance(operation, Advance) and not self._may_advance(operation):
            return None
        naming.remember(call, operation)
        self.client.redactor.note_names(names_in(operation), naming.run_id)
        for part, single in zip(operation.parts(), _distinct(call), strict=False):
            if isinstance(part, OnAddress):
                address = part.address
                self.named_by[naming.fold(address)] = single
                if isinstance(part, Write):
                    self.written[address] = None
        return operation

    def note_unbound(self, operation: Request | Saw) -> None:
        """For an operation that a user's rule has made itself."""
        if self.naming.supplied_tenants or self.naming.run_id not in operation.tenant:
            self._share(operation.tenant)
        self.written |= {part.address: None for part in operation.parts() if isinstance(part, Write)}

    def can_send(self, operation: Request) -> bool:
        now = self.client.now()
        return can_send(self.context, self.world, operation, now, now + _CALL_ALLOWANCE)

    def judge(self, exchange: Exchange) -> Ruling:
        """Changes nothing until the ruling is accepted."""
        return judge(self.context, self.world, exchange, len(self.exchanges))

    def judge_overlapping(self, exchanges: list[Exchange]) -> Ruling:
        return judge_race(self.context, self.world, exchanges, len(self.exchanges))

    def accept(self, ruling: Ruling, exchanges: Sequence[Exchange], origin: int) -> None:
        exercised = self.exercised
        self.world = ruling.world
        self.over |= ruling.final
        for name in ruling.exercised:
            exercised[name] = exercised.get(name, 0) + 1
        for exchange in exchanges:
            self.exchanges.append(exchange)
            self.origins.append(origin)
            exercised[ASKED] += 1
            self.client.value_limits.learn(exchange)
            unanswered = isinstance(exchange.answer, Unanswered)
            if unanswered and not exchange.excused:
                exercised[UNANSWERED] += 1
            is_lost = unanswered or exchange.disturbed == "failed" and not isinstance(exchange.answer, Done)
            if is_lost and not exchange.met_an_outage:
                # The record may be there, under an id that nobody was told.
                self.over |= self.store.assigns_ids and exchange.operation.role == "write"
        if exchanges[0].race or exchanges[0].operation.role != "observation":
            self.changed_at = self.client.now()

    def give_up_on_a_call(self) -> None:
        """One that hangs may still land at any later moment."""
        self.client.timeouts += 1
        self.over = True

    def _can_fail(self) -> bool:
        """A store that is killed is another instance, and one that is not disposable may lose somebody's data."""
        return self.client.capabilities.backends and self.declared.disposable and not self.killable

    def _share(self, tenant: str) -> None:
        if tenant not in self.context.shared_tenants:
            self.context = replace(self.context, shared_tenants=self.context.shared_tenants | {tenant})

    def _may_advance(self, operation: Advance) -> bool:
        shared, tenant = self.is_shared(operation), self.world.tenants.get(operation.tenant)
        moved = self.client.shared_clock if shared else tenant.elapsed if tenant else 0
        if moved + operation.seconds > MAX_SECONDS * 0.9:
            return False
        self.client.shared_clock += operation.seconds if shared else 0
        return True


def _distinct(call: Step) -> Iterable[Step]:
    return {part.key: part for part in parts(call)}.values() if call.op in BATCHES else (call,)
