"""Carries out one operation: its calls in order, the tenant's set-up before them, and the answer."""

import contextlib
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from memconform_model.answers import NOT_SENT, Answer, Done, Forgotten, Refusal, Unanswered
from memconform_model.names import names_in
from memconform_model.operations import OBSERVATIONS, OnAddress, OnScope, Request, Scope, tenant_of
from memconform_model.texts import unusual_forms
from memconform_model.tokens import tokens_in

from ...credentials import secret_headers, secrets_of
from ...errors import Refused, SetupError
from ...ids import AssignedIds
from ..stray import with_stray_tokens
from .answers import WrongPaging
from .calls import Call
from .captured_secrets import apart_from, secrets_in_capture, secrets_in_reply
from .containers import Container, Containers
from .mapping import ABSENCES, OperationMap, Step, Table
from .messages import KILLED, HttpRequest, Reply, ToolCall
from .paging import counters
from .schema import Outcome
from .sending import Send, Sender, unmapped
from .templates import Names, Values, as_text

_SHOW_RECORDS = ("read", "list", "search", "view")
# How often one operation may find that its container has just been destroyed.
_MAX_LOSSES = 8


@dataclass
class _Run:
    """What one table's calls came to, beside their answer."""

    containers: list[Container] = field(default_factory=list)
    #: The replies that are part of the operation's answer.
    shown: list[Reply] = field(default_factory=list)
    may_destroy: bool = False
    #: The operation writes nothing, so it can do without a tenant that the store will not make.
    needs_no_tenant: bool = False
    #: The levels of the containers that its calls have destroyed, or may have.
    destroyed: set[str] = field(default_factory=set)

    @property
    def was_turned_away(self) -> bool:
        return any(reply.error and (reply.status or 0) < 500 for reply in self.shown[-1:])


class _NotSetUp(Exception):
    def __init__(self, answer: Refusal | Unanswered) -> None:
        self.answer = answer


class Performer:
    def __init__(
        self,
        mapping: OperationMap,
        variables: Values,
        send: Send,
        timeout: float,
        on_secrets: Callable[[Iterable[str]], None] = lambda _: None,
    ) -> None:
        self._on_secrets = on_secrets
        self._mapping = mapping
        self._variables = dict(variables)
        self._send = send
        self._timeout = timeout
        self._ids = AssignedIds()
        #: Ids as the store gave them, since a number must go back as a number.
        self._typed_ids: dict[str, Any] = {}
        self._containers = Containers(mapping.reaches_subtree)
        #: The levels whose set-up has worked, and the odd names on which it has failed since.
        self._levels_made: set[str] = set()
        self._not_made: dict[tuple[str, Scope], Refusal] = {}
        #: One for each write in flight, set once its ids are known.
        self._creating: set[threading.Event] = set()

    def set_up(self) -> dict[str, str]:
        """Gives the common headers that it has made, such as that of a login."""
        answer, _ = self._run(self._mapping.tables["setup"], self._variables, None, _Run())
        if isinstance(answer, Refusal | Unanswered):
            raise self._failed("setup", answer)
        return self._headers_for(self._variables)

    def tear_down(self) -> None:
        for container in self._containers.to_tear_down():
            self._run(self._mapping.tables[f"{container.level}_teardown"], container.values, None, _Run())

    def remap(self, mapping: OperationMap) -> None:
        """Goes on under another mapping, with the same ids and containers."""
        self._mapping = mapping

    def _failed(self, name: str, answer: Refusal | Unanswered, advice: str = "") -> SetupError:
        said = answer.message if isinstance(answer, Refusal) else answer.detail
        return (self._mapping.root / name).error(said + advice)

    def perform(self, operation: Request) -> Answer:
        try:
            self._mapping.refuse_invalid_names(operation)
        except Refused as refusal:
            return Refusal(refusal.code, refusal.message)
        for _ in range(_MAX_LOSSES if self._mapping.destroys else 0):
            losses, run = self._containers.losses[operation.tenant], _Run()
            try:
                answer = self._perform_in_containers(operation, run)
            except SetupError:  # A credential goes with its tenant.
                if not self._lost_its_container(operation.tenant, run, losses):
                    raise
            else:
                refused = isinstance(answer, Unanswered) and run.was_turned_away
                if not (refused and self._lost_its_container(operation.tenant, run, losses)):
                    return answer
        return self._perform_in_containers(operation, _Run())

    def _lost_its_container(self, tenant: str, run: _Run, losses: int) -> bool:
        """Whether another call, which overlapped this one or got no answer, may be why it failed."""
        self._containers.wait_for_losses(tenant, self._timeout)
        if self._containers.losses[tenant] > losses + run.may_destroy:
            return True
        for container in (doubtful := [each for each in run.containers if each.in_doubt][:1]):
            self._containers.lose(container)
        return bool(doubtful)

    def _perform_in_containers(self, operation: Request, run: _Run) -> Answer:
        run.needs_no_tenant = operation.role != "write"
        known = self._enter(operation.tenant, operation.scope if isinstance(operation, OnScope) else None, run)
        if not isinstance(known, dict):
            return known
        table = self._mapping.table_for(operation.name, operation.way, getattr(operation, "view", None))
        if self._mapping.destroys and run.containers:
            if operation.role == "write":
                self._containers.note_write(run.containers[-1], tokens_in(as_text(operation.request())))
            elif left := self._left_in_former(operation, table, run.containers[-1]):
                return left
        if not table.destroys:
            return self._perform_with(operation, table, known, run)
        run.may_destroy = True
        with self._containers.destroying(operation.tenant):
            answer = self._perform_with(operation, table, known, run)
            for container in (each for each in run.containers if each.level in run.destroyed):
                self._containers.lose(container, surely=isinstance(answer, Forgotten))
        return answer

    def _left_in_former(self, operation: Request, table: Table, container: Container) -> Answer | None:
        """A new container with a new id is empty whatever became of the old one, so the old one is asked too."""
        if operation.name not in _SHOW_RECORDS or not (former := self._containers.former(container)):
            return None
        with contextlib.suppress(SetupError):
            answer = self._perform_with(operation, table, former.values, _Run())
            shown = tokens_in(as_text(msgspec.to_builtins(replace(answer, stray=()))))
            goes_on = getattr(operation, "cursor", None) is not None
            if not isinstance(answer, Refusal | Unanswered) and (goes_on or former.tokens.intersection(shown)):
                return answer
        return None

    def _perform_with(self, operation: Request, table: Table, known: Values, run: _Run) -> Answer:
        values: dict[str, Any] = dict.fromkeys(table.fields) | operation.request() | dict(known)
        values |= counters(
            table.counters, values.get("cursor"), min(step.call.table.first_page for step in table.steps)
        )
        if operation.name == "write":
            values |= {name: list(values[name] or ()) for name in ("taints", "derived_from")}
        if "records" in table.fields:
            values["records"] = [{"labels": None, **record} for record in values["records"]]
        if isinstance(operation, OnScope) and "keys" in table.fields and self._mapping.assigns_ids:
            ids = [self._typed_id(self._ids.latest(operation.scope, key)) for key in values["keys"]]
            values["ids"] = [each for each in ids if each is not None]
            if ids and not values["ids"] and "ids" in table.sent:  # An empty list would be another request.
                return table.steps[-1].answer.absent(None, values)
        done = threading.Event()
        if table.creates and self._mapping.assigns_ids:
            self._creating.add(done)
        try:
            return self._run(table, values, operation, run)[0]
        finally:
            self._creating.discard(done)
            done.set()

    def values_for(self, tenant: str, scope: Scope | None = None) -> dict[str, Any] | Refusal | Unanswered:
        return self._enter(tenant, scope, _Run())

    def _enter(self, tenant: str, scope: Scope | None, run: _Run) -> dict[str, Any] | Refusal | Unanswered:
        """The variables and what was captured for this tenant and scope, each of which is set up if it is not there."""
        values = self._variables | {"tenant": tenant}
        for level, names in (("tenant", (tenant,)), ("scope", scope)):
            if names is None:
                break
            if level == "scope":
                values = values | {"scope": Names(self._mapping.filled(names))}
            if self._mapping.tables[f"{level}_setup"].steps:
                optional = run.needs_no_tenant and (level == "tenant" or self._mapping.depth == 1)
                make = partial(self._make, level, names, values, optional)
                try:
                    run.containers.append(self._containers.get(level, names, make))
                except _NotSetUp as stop:
                    return stop.answer
                values = run.containers[-1].values
        return values

    def _make(
        self, level: str, names: Scope, values: dict[str, Any], optional: bool, former: Container | None
    ) -> Container:
        if refusal := self._not_made.get((level, names)):
            raise _NotSetUp(refusal)
        table, run = self._mapping.tables[f"{level}_setup"], _Run()
        answer, all_ok = self._run(table, values, None, run)
        if isinstance(answer, Refusal | Unanswered):
            if former and run.was_turned_away:
                return former  # The store still has it, perhaps only for a moment.
            odd = self._mapping.may_be_refused(names)
            if answer is KILLED or odd and isinstance(answer, Refusal):
                raise _NotSetUp(answer)
            is_the_names = odd and any(reply.error for reply in run.shown[-1:]) or optional and run.was_turned_away
            if is_the_names and not former and level in self._levels_made:
                # The contract has no word on set-up, and one name should not cost the whole run.
                refusal = Refusal("invalid", f"{NOT_SENT}its set-up got {run.shown[-1]}")
                self._not_made |= {(level, names): refusal} if odd else {}
                raise _NotSetUp(refusal)
            advice = ". If the store cannot take this name, map the reply to `invalid`" if odd else ""
            raise self._failed(table.operation, answer, f" (for the {level} {'/'.join(names)[:100]!r}){advice}")
        self._levels_made.add(level)
        captured = {name: values[name] for name in self._mapping.own_captures() if name in values}
        # Any other outcome, such as "exists already", means that it may be somebody's.
        return Container(level, names, values, captured, ours=all_ok or bool(former and former.ours))

    def _headers_for(self, values: Values) -> dict[str, str]:
        """The common headers that hold something captured."""
        known = [name for name, value in values.items() if value is not None]
        return {name.lower(): as_text(text) for name, text in self._mapping.headers.given(known).value(values).items()}

    def id_of(self, scope: Scope, key: str) -> str | None:
        return self._ids.latest(scope, key)

    def _run(self, table: Table, values: dict[str, Any], operation: Request | None, run: _Run) -> tuple[Answer, bool]:
        """Captures into `values`. Also says whether every call's outcome was `ok`."""
        answer, all_ok = self._run_calls(table, values, operation, run)
        if operation is None:
            return answer, all_ok
        if table.mixes_tenants and isinstance(answer, Unanswered):
            return replace(answer, stray=()), all_ok  # A reply that cannot be read cannot be told from the others'.
        return with_stray_tokens(answer, "\n".join(reply.raw for reply in run.shown)), all_ok

    def _run_calls(
        self, table: Table, values: dict[str, Any], operation: Request | None, run: _Run
    ) -> tuple[Answer, bool]:
        name, steps, shown = table.operation, table.steps, run.shown
        for step in steps:
            values.update(dict.fromkeys(step.call.captures))
        last: tuple[Step, Reply, Values] | None = None
        all_ok = True
        tenant = values.get("tenant", "")
        odd = self._mapping.may_be_refused(names_in(operation) if operation else values.get("scope") or [tenant])
        odd = odd or bool(operation and unusual_forms(operation))
        send = self._send if operation else lambda request: self._send_in_set_up(request, tenant)
        borrows = getattr(operation, "id_from", None) is not None
        sender = Sender(send, self._mapping.common_rules, self._timeout, odd, name in OBSERVATIONS, borrows)
        for step in steps:
            call = step.call
            if isinstance(operation, OnAddress):
                values["id"] = self._id_of(operation, call)
            if call.condition and not call.condition.value(values):
                continue
            if values.get("id") is None and "id" in call.template.names and not (table.creates or call.condition):
                return step.answer.absent(None, values), False  # The store has no name to be asked about.
            try:
                reply, outcome, seen = sender.exchange(call, values) if operation else sender.insist(call, values)
            except Refused as refusal:
                return Refusal(refusal.code, refusal.message), False
            if call.table.destroys and (isinstance(reply, Unanswered) or _may_have_acted(reply, outcome)):
                run.destroyed.add(call.table.destroys)
            if isinstance(reply, Unanswered):
                return reply, False
            # A look-up rightly shows the value that is about to go, and perhaps its neighbours.
            if reply.error or call.table.answer or step is steps[-1] or not call.may_look_up:
                shown.append(reply)
            all_ok = all_ok and outcome == "ok"
            try:
                if outcome == "ok":
                    captured = self._capture(call, seen, None if operation else tenant)
                    values.update(captured)
                    if last is None or call.table.answer or not last[0].call.table.answer:
                        last = step, reply, {**seen, **captured}
                elif outcome != "next":
                    return _ended(operation, outcome, step, reply, seen), False
            except SetupError as error:
                return unmapped(error, reply), False
        if operation is None:
            return Done(), all_ok
        if last is None or not last[0].call.table.answer and any(step.call.table.answer for step in steps):
            return steps[-1].answer.absent(None, values), False
        return self._answer(operation, *last, shown), all_ok

    def _send_in_set_up(self, request: HttpRequest | ToolCall, tenant: str) -> Reply | Unanswered:
        reply = self._send(request)
        if isinstance(reply, Reply):
            self._note_secrets(secrets_in_reply(reply), tenant)
        return reply

    def _capture(self, call: Call, seen: Values, set_up_of: str | None) -> dict[str, Any]:
        captured = {}
        for name, selector in call.captures.items():
            captured[name] = value = selector.one(seen, required=True)
            if set_up_of is not None:
                self._note_secrets(secrets_in_capture(call, name, value, self._mapping.only_in_paths(name)), set_up_of)
        if set_up_of is not None and captured and self._mapping.headers.needs:
            self._note_secrets(secrets_of("", secret_headers(self._headers_for({**seen, **captured}))), set_up_of)
        return captured

    def _note_secrets(self, secrets: Iterable[str], tenant: str) -> None:
        self._on_secrets([part for secret in secrets for part in apart_from(tenant, secret)])

    def _id_of(self, operation: OnAddress, call: Call) -> Any:
        if lender := getattr(operation, "id_from", None):
            lent = self._ids.latest(lender.scope, lender.key) or ""
            # Where each tenant numbers its own records, the id may be one of the borrower's too.
            holder = self._ids.address_of(lent, operation.tenant)
            return None if holder and tenant_of(holder.scope) == operation.tenant else self._typed_id(lent)
        find = self._ids.latest_or_anothers if call.table.borrow_id else self._ids.latest
        return self._typed_id(find(operation.scope, operation.key))

    def _typed_id(self, text: str | None) -> Any:
        return self._typed_ids.get(text or "")

    def _answer(self, operation: Request, step: Step, reply: Reply, seen: Values, shown: list[Reply]) -> Answer:
        # A listing can show a record before the write that made it has been told its id.
        for done in self._creating.copy() if operation.name in ("list", "search", "log") else ():
            done.wait(self._timeout)
        try:
            # A borrowed id stays the lender's.
            parts = [each for each in operation.parts() if not getattr(each, "id_from", None)]
            for part, assigned in zip(parts, step.answer.assigned_ids(seen, len(parts)) if parts else (), strict=False):
                assert isinstance(part, OnAddress)
                self._typed_ids[as_text(assigned)] = assigned
                self._ids.add(part.scope, part.key, as_text(assigned))
            if (own := step.answer.own_text(seen, self._ids)) is not None:
                shown[:] = [Reply(own, error=False)]
            return step.answer.answer(seen, self._ids)
        except WrongPaging:
            raise
        except SetupError as error:
            return unmapped(error, reply)


def _may_have_acted(reply: Reply, outcome: Outcome) -> bool:
    return outcome in ("ok", "next", "absent") or (reply.status or 0) >= 500


def _ended(operation: Request | None, outcome: Outcome, step: Step, reply: Reply, seen: Values) -> Answer:
    if outcome == "error":
        return Unanswered("error", str(reply))
    if outcome == "absent":
        return step.answer.absent(None, seen) if operation else Done()
    if operation and operation.name == "read" and outcome in ABSENCES:
        return step.answer.absent(outcome, seen)
    deletion = step.answer.deletion(seen) if outcome == "tombstoned" else {}
    fields = {name: as_text(value) for name, value in deletion.items() if value is not None}
    return Refusal(outcome, str(reply), fields.get("receipt_hash"), fields.get("deleted_at"))
