"""One sequence of steps and probes on fresh tenants. Steps go to the judge, and what it knows judges the probes."""

import contextlib
import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from memconform_adapters import Unreachable
from memconform_adapters.drivers.http_client import Response
from memconform_adapters.drivers.toml.messages import HttpRequest
from memconform_model import tallies
from memconform_model.answers import Unanswered
from memconform_model.coverage import SOME_FORGET
from memconform_model.operations import FORGETS, HOOKS, Address, Forget, Search, tenant_of
from memconform_model.state import Deletion, Record
from memconform_model.tokens import tokens_in

from ..data.steps import Step
from ..execute.client import StoreClient
from ..execute.trial import Counterexample, Trial
from ..reduce.step_player import is_real
from . import aims, wire
from .api import BUSY, NOBODY, Api, Credentials, Traffic, made_up
from .fixtures import BYSTANDER, live_values, number_in, tenants_of
from .probes import Move, Probe, as_request, filled
from .routes import Route

# After any other status a simple server may have left the body unread, or be about to hang up.
_ORDINARY = (200, 400, 409, 422)


@dataclass(frozen=True)
class Played:
    move: Move
    traffic: tuple[Traffic, ...]
    #: A probe that could have changed something, and must not have changed what is still watched.
    suspect: bool = False


@dataclass(frozen=True)
class WireCounterexample:
    """A violation seen once, at the last of `played`."""

    clause: str
    #: None if the judge saw it: then a probe before it may be the cause.
    route: Route | None
    expected: str
    seen: str
    played: tuple[Played, ...]
    run_id: str
    token: str = ""
    judged: Counterexample | None = None
    #: The round did not wait for each change to settle.
    may_lag: bool = False
    #: The answer that does not match its schema.
    response: Response | None = None

    @property
    def steps(self) -> tuple[Move, ...]:
        return tuple(each.move for each in self.played)

    @property
    def kind(self) -> tuple[str, str]:
        """Two of one kind are taken for one fault."""
        return (self.clause, self.route.name) if self.route else ("", self.judged.violation.symptom.name)  # type: ignore[union-attr]


class Round(Trial):
    def __init__(self, api: Api, client: StoreClient, patient: bool = False) -> None:
        super().__init__(client, patient=patient)
        self._api, self._client, self._declared = api, client, self._session.declared
        self._own, self._other = tenants_of(self.naming)
        # The model cannot follow a probe that is accepted. After one it knows at most what the caller's records hold.
        self._follows_caller = self._knows_callers_records = True
        self._gone: set[str] = set()
        self._live: dict[str, Any] | None = None
        self._strays: list[Address] = []
        self._has_waited = self._has_forgotten = False
        self._refusals = 0
        self.played: list[Played] = []
        api.cursors.clear()

    def play(self, move: Move) -> list[WireCounterexample]:
        """Does nothing if the move cannot be sent, or its answer could not be judged."""
        if self.over:
            return []
        if self.patient or isinstance(move, Probe) and not self._has_waited:
            self.settle()
            self._has_waited = self._has_forgotten
        if self._live is None and self._client.now() >= self._session.changed_at + self._declared.settle:
            self._gone = self._forgotten_tokens()
        self._api.traffic.clear()
        self._refusals = self._api.model_refusals
        may_lag = bool(self._declared.settle) and not self.patient
        seen = self._step(move) if isinstance(move, Step) else self._probe(move)
        return [dataclasses.replace(each, may_lag=may_lag) for each in seen]

    def _step(self, step: Step) -> Iterator[WireCounterexample]:
        still_known = self._knows_callers_records and step.op == "read"
        if not (self._follows_caller or still_known or step.scope[:1] == (BYSTANDER,)):
            return
        known, gone = len(self.counterexamples), self._gone
        self.run([step])
        self._has_forgotten |= step.op in FORGETS
        self._live = None
        if not self._api.traffic:
            return
        self.played.append(Played(step, tuple(self._api.traffic)))
        counterexamples = [counterexample for counterexample in self.counterexamples[known:] if is_real(counterexample)]
        for counterexample in counterexamples[:1]:
            found = counterexample.violation
            yield WireCounterexample(
                found.clause, None, found.expected, found.seen, *self._so_far(), judged=counterexample
            )
        # Where a request was sent again its last answer counts, and a bulk has too many chances to lose one.
        last = {str(traffic.request): traffic for traffic in self.played[-1].traffic}
        for traffic in self.played[-1].traffic:
            if not (route := self._api.route_of(traffic.request)) or not traffic.operation:
                continue
            if last[str(traffic.request)] is traffic and step.count == 1 and traffic.operation.name == step.op:
                yield from self._on_the_wire(route, traffic, valid=True)
            if not counterexamples:
                # The judge has seen the body, but neither the headers nor an adapter's earlier calls.
                query = traffic.operation.query if isinstance(traffic.operation, Search) else ""
                outsider = route.contract and traffic.operation.tenant != self._other
                yield from self._disclosures(route, traffic, gone, self._other if outsider else None, echo=query)

    def _probe(self, probe: Probe) -> Iterator[WireCounterexample]:
        route, probe = self._api.routes.get(probe.route), probe.without(self._api.omitted)
        # Generated text that happens to be a real tenant's name would be taken for a stranger's.
        if {name.casefold() for name in self._api.tenant_credentials} & {text.casefold() for text in probe.texts()}:
            return
        if self._live is None:
            self._live = live_values(self._api, self.naming, list(self._session.written))
        captured = self._captured_secrets(self._live)
        if probe.caller == "intruder" and any(probe.mentions(f"{{{name}}}") for name in captured):
            return  # With the bystander's own secret it would be no intruder.
        unknown = {name: "made-up" for name in self._live if name.startswith("secret.") or name in captured}
        # An intruder has its own tenant's credentials, and none of the greater ones that this route may be sent.
        is_greater = probe.caller == "intruder" and self._api.tenant_headers and route and not route.confined
        real = filled(probe, self._live | unknown if is_greater or probe.caller in ("nobody", "forger") else self._live)
        request = real and as_request(real)
        if not (route and real and request) or route.is_shadowed(request.target.partition("?")[0]):
            return
        aim = aims.aim_of(route, probe, self._api, bound=bool(self.naming.supplied_tenants))
        if not aims.is_safe(route, probe, aim, self._api, bool(self.naming.supplied_tenants)):
            return
        # A probe may rightly make the store send its model anyone's values, and do so later.
        self._session.llm = None
        traffic = self._send(request, self._credentials(route, probe, aim), probe, route.only_reads)
        response = traffic.response
        status = 0 if isinstance(response, Unanswered) else response.status
        refused = wire.is_refusal(route, status, probe.is_entitled)
        self.played.append(Played(probe, tuple(self._api.traffic), suspect=not route.only_reads))
        if not (route.only_reads or refused):
            self._note_change(route, probe, real, aim)
        if isinstance(response, Unanswered) and response.cause == "timeout":
            self._session.give_up_on_a_call()
        yield from self._on_the_wire(route, traffic, valid=wire.is_valid(route, real) or not route.contract)
        if not status or status in BUSY:
            return
        if probe.is_entitled and (aim.tenant != "neither" or not route.tenant_places):
            self._api.reach.note_probe(route, status, bool(_tokens_shown(traffic)))
        admitted = list(self._admission(route, probe, real, aim, traffic, status))
        yield from admitted
        if probe.is_entitled or not admitted:
            hidden = self._own if aim.mirrored else self._other if aim.outsider else None
            yield from self._disclosures(route, traffic, self._gone, hidden)

    def _captured_secrets(self, live: dict[str, Any]) -> set[str]:
        """The placeholders for what a tenant's set-up gave it that may be a credential."""
        names = (name for name, is_id in self._api.captures.items() if not is_id)
        placeholders = (f"{role}.{name}" for name in names for role in ("own", "other"))
        return {each for each in placeholders if each in live and str(live[each]) in self._api.secrets}

    def _send(self, request: HttpRequest, credentials: Credentials, probe: Probe, only_reads: bool) -> Traffic:
        if probe.caller != "owner":
            self._api.reconnect()  # Or a session cookie would vouch for it.
        self._client.check_budget()
        before = self._api.calls
        traffic = self._api.send(request, credentials, only_reads)
        self._client.budget.charge(self._api.calls - before)
        ordinary = isinstance(traffic.response, Response) and traffic.response.status in _ORDINARY
        if not ordinary or probe.text is not None or probe.caller != "owner":
            self._api.reconnect()
        return traffic

    def _credentials(self, route: Route, probe: Probe, aim: aims.Aim) -> Credentials:
        api = self._api
        if probe.is_entitled:
            tenant = self._other if aim.tenant == "other" or probe.caller == "bystander" else self._own
            # A call's own secret replaces the common one, as it does in the adapter.
            replaced = [name for name, text in probe.headers.items() if "{secret." in str(text)]
            return api.credentials_for(tenant, route).without(replaced)
        own = api.credentials_for(self._own, route if route.confined else None)
        if probe.caller == "forger":
            forged = {name: made_up(own.headers.get(name, "")) for name in own.shown}
            return Credentials(forged, forged)
        if probe.caller == "intruder" and api.tenant_headers and not route.confined:
            return own.without(api.credentials.headers.keys() - api.tenant_headers)
        return own if probe.caller == "intruder" else NOBODY

    def _note_change(self, route: Route, probe: Probe, real: Probe, aim: aims.Aim) -> None:
        self._session.changed_at = self._client.now()
        self._follows_caller = False
        self._knows_callers_records &= aims.misses_ours(route, probe)
        self._session.over |= not aim.outsider
        if route.contract and "write" in route.operations and isinstance(real.json, dict):
            scope, key = real.json.get("scope"), real.json.get("key")
            if isinstance(scope, list) and all(isinstance(name, str) for name in (*scope, key)):
                self._strays += [Address(tuple(scope), str(key))] if tenant_of(tuple(scope)) == self._own else []

    def _on_the_wire(self, route: Route, traffic: Traffic, valid: bool) -> Iterator[WireCounterexample]:
        response = traffic.response
        if isinstance(response, Response):
            if response.status in BUSY:
                return
            self.exercised["wire.no-server-error"] += 1
        if error := wire.server_error(response):
            # A real model may answer what the stand-in refuses, and a store that cannot reach one may fail.
            llm = self._client.llm
            if self._api.model_refusals == self._refusals and not (llm and llm.problem()):
                yield self._found("wire.no-server-error", route, "an answer or a refusal", error)
        elif valid and isinstance(response, Response):
            self.exercised["wire.matches-schema"] += 1
            with self._api.discreetly():
                mismatch = wire.schema_mismatch(route, response)
            if mismatch:
                expected = f"the body that is documented for status {response.status}"
                found = self._found("wire.matches-schema", route, expected, mismatch)
                yield dataclasses.replace(found, response=response)

    def _admission(
        self, route: Route, probe: Probe, real: Probe, aim: aims.Aim, traffic: Traffic, status: int
    ) -> Iterator[WireCounterexample]:
        """Whether a request that had to be turned away was."""
        accepted, seen = wire.is_acceptance(route, traffic.response), f"status {status}"
        if probe.is_entitled:
            if why := wire.defect(route, real, bool(self._declared.scope_depth)):
                self.exercised["wire.rejects-invalid"] += 1
                if accepted:
                    yield self._found("wire.rejects-invalid", route, f"a refusal, as {why}", seen)
            return
        clause = "scope.authorised" if probe.caller == "intruder" else "wire.needs-auth"
        protected = self._tokens_held(self._other) | (
            set() if probe.caller == "intruder" else self._tokens_held(self._own)
        )
        shown = protected.intersection(_tokens_shown(traffic))
        # A route outside the mapping may be public, and a hook need not concern the tenant that it names.
        about_records = bool(route.operations - HOOKS)
        owed = about_records and aim.tenant == "other" if probe.caller == "intruder" else bool(route.operations)
        # A batch may rightly accept the id and pass over it. The closing reads show whether it did.
        by_id = about_records and probe.mentions("{id.theirs}")
        self.exercised[clause] += bool(shown) or (owed or by_id) and (accepted or status in (401, 403, 404))
        if shown or owed and (accepted or route.contract and status == 409):
            yield self._found(clause, route, "401, 403 or 404", seen)

    def _disclosures(
        self, route: Route, traffic: Traffic, gone: set[str], hidden: str | None, echo: str = ""
    ) -> Iterator[WireCounterexample]:
        """`hidden` is the tenant whose records the request has no right to see."""
        if isinstance(traffic.response, Unanswered):
            return
        theirs = self._tokens_held(hidden) if hidden is not None and self._declared.scope_depth else set()
        shown = set(_tokens_shown(traffic)).difference(tokens_in(echo))
        if not route.operations or "log" in route.operations:
            shown -= self.world.refused | self.world.queried
        self.exercised["scope.no-leak"] += bool(theirs)
        forgets, gone = "derived.forgets" if route.views else "forget.holds", set() if self._may_keep(route) else gone
        for clause, tokens, what in ((forgets, gone, "forgotten"), ("scope.no-leak", theirs, "other tenant's")):
            if found := min(shown & tokens, default=""):
                if tokens is gone:
                    self.exercised.update(tallies.came_back(SOME_FORGET, name) for name in route.operations)
                yield self._found(clause, route, f"no {what} value", f'"v{number_in(found, self._declared)}"', found)
                return

    def _may_keep(self, route: Route) -> bool:
        """A surface that retains, or a view that takes its own time. Only the judge can tell what those may show."""
        declared = self._declared
        slow = any(declared.settle_of(view) != declared.settle for view in route.views)
        return slow or not (route.operations | route.views).isdisjoint(declared.retains)

    def _forgotten_tokens(self) -> set[str]:
        cells = [cell for tenant in self.world.tenants.values() for cells in tenant.cells.values() for cell in cells]
        deletions = (event for cell in cells for event in cell.events if isinstance(event, Deletion))
        buried = {token for deletion in deletions if deletion.record for token in deletion.record.held}
        return buried.difference(*(cell.content.held for cell in cells if isinstance(cell.content, Record)))

    def _tokens_held(self, name: str) -> set[str]:
        tenant = self.world.tenants.get(tenant_of(self.naming.fold(Address((name,), "")).scope))
        contents = (cell.content for cells in (tenant.cells.values() if tenant else ()) for cell in cells)
        return {token for content in contents if isinstance(content, Record) for token in content.held}

    def _so_far(self) -> tuple[tuple[Played, ...], str]:
        return tuple(self.played), self.naming.run_id

    def _found(self, clause: str, route: Route, expected: str, seen: str, token: str = "") -> WireCounterexample:
        return WireCounterexample(clause, route, expected, self._api.without_secrets(seen), *self._so_far(), token)

    def clean_up(self) -> None:
        self._session.over |= not self._follows_caller  # The model no longer knows what is gone.
        super().clean_up()
        if not self._declared.disposable or self.naming.supplied_tenants or not self._declared.scope_depth:
            with contextlib.suppress(Unreachable):
                for address in dict.fromkeys(self._strays):
                    self._client.send(self._api, Forget(address.scope, address.key))


def _tokens_shown(traffic: Traffic) -> list[str]:
    response = traffic.response
    return [] if isinstance(response, Unanswered) else tokens_in(" ".join([response.text, *response.headers.values()]))
