"""Carries out one operation: its calls in order, the tenant's set-up before them, and the answer."""

import threading
from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from memconform_model.answers import Answer, Done, Refusal, Unanswered
from memconform_model.names import names_in
from memconform_model.operations import OBSERVATIONS, OnAddress, OnScope, Request, Scope, tenant_of
from memconform_model.texts import unusual_forms

from ...credentials import secret_headers, secrets_of
from ...errors import Refused, SetupError
from ...ids import AssignedIds
from ..stray import with_stray_tokens
from .answers import WrongPaging
from .calls import Call
from .captured_secrets import apart_from, secrets_in_capture, secrets_in_reply
from .mapping import ABSENCES, OperationMap, Step, Table
from .messages import KILLED, HttpRequest, Reply, ToolCall
from .schema import Outcome
from .sending import Send, Sender, unmapped
from .templates import Names, Values, as_text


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
        #: What the set-up of each tenant and scope has captured.
        self._ready: dict[tuple[str, Scope], dict[str, Any]] = {}
        self._made: list[tuple[str, dict[str, Any]]] = []
        self._setting_up = threading.Lock()
        #: One for each write in flight, set once its ids are known.
        self._creating: set[threading.Event] = set()

    def set_up(self) -> dict[str, str]:
        """Gives the common headers that it has made, such as that of a login."""
        answer, _ = self._run(self._mapping.tables["setup"], self._variables, None)
        if isinstance(answer, Refusal | Unanswered):
            raise self._failed("setup", answer)
        return self._headers_for(self._variables)

    def tear_down(self) -> None:
        while self._made:
            level, values = self._made.pop()
            self._run(self._mapping.tables[f"{level}_teardown"], values, None)

    def _failed(self, name: str, answer: Refusal | Unanswered, advice: str = "") -> SetupError:
        said = answer.message if isinstance(answer, Refusal) else answer.detail
        return (self._mapping.root / name).error(said + advice)

    def perform(self, operation: Request) -> Answer:
        try:
            self._mapping.refuse_invalid_names(operation)
        except Refused as refusal:
            return Refusal(refusal.code, refusal.message)
        known = self.values_for(operation.tenant, operation.scope if isinstance(operation, OnScope) else None)
        if not isinstance(known, dict):
            return known
        table = self._mapping.table_for(operation.name, operation.way, getattr(operation, "view", None))
        values: dict[str, Any] = dict.fromkeys(table.fields) | operation.request() | known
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
            return self._run(table, values, operation)[0]
        finally:
            self._creating.discard(done)
            done.set()

    def values_for(self, tenant: str, scope: Scope | None = None) -> dict[str, Any] | Refusal | Unanswered:
        """The variables and what was captured for this tenant and scope, each of which is set up on first use."""
        values = self._set_up("tenant", (tenant,), self._variables | {"tenant": tenant})
        if scope is None or not isinstance(values, dict):
            return values
        return self._set_up("scope", scope, values | {"scope": Names(self._mapping.filled(scope))})

    def _set_up(self, level: str, names: Scope, values: dict[str, Any]) -> dict[str, Any] | Refusal | Unanswered:
        table = self._mapping.tables[f"{level}_setup"]
        if not table.steps:
            return values
        with self._setting_up:
            if (level, names) not in self._ready:
                answer, all_ok = self._run(table, values, None)
                if isinstance(answer, Refusal | Unanswered):
                    odd = self._mapping.may_be_refused(names)
                    if answer is KILLED or odd and isinstance(answer, Refusal):
                        return answer
                    advice = ". If the store cannot take this name, map the reply to `invalid`" if odd else ""
                    raise self._failed(table.operation, answer, f" (for the {level} {'/'.join(names)[:100]!r}){advice}")
                self._ready[level, names] = values
                # Any other outcome, such as "exists already", means that it may be somebody's.
                if all_ok:
                    self._made.append((level, values))
            return self._ready[level, names]

    def _headers_for(self, values: Values) -> dict[str, str]:
        """The common headers that hold something captured."""
        known = [name for name, value in values.items() if value is not None]
        return {name.lower(): as_text(text) for name, text in self._mapping.headers.given(known).value(values).items()}

    def id_of(self, scope: Scope, key: str) -> str | None:
        return self._ids.latest(scope, key)

    def _run(self, table: Table, values: dict[str, Any], operation: Request | None) -> tuple[Answer, bool]:
        """Captures into `values`. Also says whether every call's outcome was `ok`."""
        shown: list[Reply] = []
        answer, all_ok = self._run_calls(table, values, operation, shown)
        if operation is None:
            return answer, all_ok
        if table.mixes_tenants and isinstance(answer, Unanswered):
            return replace(answer, stray=()), all_ok  # A reply that cannot be read cannot be told from the others'.
        return with_stray_tokens(answer, "\n".join(reply.raw for reply in shown)), all_ok

    def _run_calls(
        self, table: Table, values: dict[str, Any], operation: Request | None, shown: list[Reply]
    ) -> tuple[Answer, bool]:
        """Adds to `shown` the replies that are part of the operation's answer."""
        name, steps = table.operation, table.steps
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
