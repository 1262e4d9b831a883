"""Fuzzing as a mode of the loop: a short search as `check` makes it, and then rounds of probes."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from random import Random
from typing import Any

from msgspec.structs import replace

from memconform_adapters import Unreachable
from memconform_adapters.targets import Target
from memconform_model.answers import Unanswered
from memconform_model.clauses import ALL_CLAUSES, FUZZING_ONLY
from memconform_model.profiles import ONLY_CHECK, Capabilities, inapplicable
from memconform_model.ruling import Symptom

from ..check.checking import run_on
from ..check.loop import Loop
from ..check.mapping import for_reports
from ..check.mode import BatchEnded, ExampleRan, Mode, ModeEvent, Sighting
from ..check.search import MachineMode
from ..check.state import SearchState
from ..data.events import Listener
from ..data.findings import Finding, Trace
from ..data.outcome import INTERRUPTED, NoVerdict, Outcome
from ..data.settings import Settings
from ..data.steps import features
from ..execute.budget import Budget
from ..execute.client import Leftovers, StoreClient
from ..execute.trial import Counterexample
from ..reduce.investigation import CONFIRMATIONS
from ..reduce.player import Player
from ..reduce.step_player import StepPlayer, is_real, run_once, timed_out
from .api import Api
from .causes import SERVER_ERROR, Causes
from .commands import as_commands
from .confinement import NOT_TRIED
from .opening import open_api
from .permissions import Permissions
from .planning import Planner
from .player import RoundPlayer, without_probes
from .probes import Move, Probe
from .rounds import Round, WireCounterexample
from .survey import survey
from .wire import MUST_PERSIST, can_be_invalid

ATTEMPTED = FUZZING_ONLY | {
    "store.keeps-writes", "store.no-phantom", "store.answers", "forget.holds", "forget.exact", "scope.no-leak",
    "scope.no-interference", "derived.forgets", "derived.no-leak",
}  # fmt: skip

DEFAULT_CALLS = 6_000
DEFAULT_SECONDS = 90.0
_SEARCH_SHARE = 0.25
_OPENING_SHARE = 0.6
_ROUND_SIZE = 64
# Planting and reading back, in calls.
_ROUND_OVERHEAD = 30
_PAGE_SIZES = (12, 120, 520)
_MAX_TIMEOUTS = 5


def fuzz_target(
    target: Target, permissions: Permissions, settings: Settings, listener: Listener, baseline: Sequence[Trace] = ()
) -> Outcome:
    """Raises nothing, so that a report can always be written."""
    opening = open_api(target, permissions, settings, listener)

    def run(api: Api) -> Outcome:
        campaign = Campaign(api, settings)
        outcome = Loop(campaign, listener, baseline).run()
        return replace(outcome, findings=campaign.causes.with_routes(outcome.findings))

    return run_on(opening, run, target)


class Campaign(Mode):
    def __init__(self, api: Api, settings: Settings) -> None:
        if settings.max_calls is None and settings.max_seconds is None:
            settings = replace(settings, max_calls=DEFAULT_CALLS, max_seconds=DEFAULT_SECONDS)
        self._api, self.settings = api, replace(settings, rate=None, max_wait=0.0)
        self.budget = Budget(settings)
        self._leftovers, self.causes = Leftovers(), Causes()
        #: On tenants that the suite makes, and on those that have credentials of their own.
        self._clients = {bound: self._client(api.tenants(bound)) for bound in (False, True)}
        # Faults that need a long or exact sequence of valid calls, which Schemathesis does not make.
        without = frozenset(
            {"race", "crash", "scan", "hold", "failed request", "outage", *["restart"] * bool(api.mapped)}
        )
        self._machine = MachineMode(
            self._client(api.tenants(False), without, stops_when_spent=True), self._is_server_error
        )
        self._exercised = self._machine.exercised
        self._lost: set[str] = set()
        self._inapplicable = {
            clause: why
            for clause, why in inapplicable(api.declaration, Capabilities()).items()
            if clause not in FUZZING_ONLY
        }
        self._inapplicable |= dict.fromkeys(ALL_CLAUSES.keys() - ATTEMPTED, ONLY_CHECK)
        self._page_sizes = list(_PAGE_SIZES) if not api.mapped and api.declaration.scope_depth else []

    def _client(
        self, tenants: tuple[str, ...], without: frozenset[str] = frozenset(), stops_when_spent: bool = False
    ) -> StoreClient:
        return StoreClient(
            self._api,
            # Opening the API took the user's consent.
            replace(self.settings, tenants=tenants, without=without, destructive=True),
            # The API tells of its traffic itself, request by request.
            replace(self._api.listener, wants_traffic=False),
            self.budget,
            stops_when_spent=stops_when_spent,
            redactor=self._api.redactor,
            leftovers=self._leftovers,
        )

    @property
    def calls(self) -> int:
        return self._api.calls

    @cached_property
    def _surveyed(self) -> Api:
        survey(self._api, self._clients[False])
        return self._api

    def player_for(self, trace: Trace, strict: bool = False) -> Player[Any] | None:
        api, callers = self._api, {move.caller for move in trace.steps if isinstance(move, Probe)}
        if trace.kind == "check":
            # A baseline may be shared with `check`, and an entry that cannot run here must not be called stale.
            plain = features(trace.steps).isdisjoint({"race", "crash", "hold", "scan", "second handle", "advance"})
            return StepPlayer(self._clients[False]) if plain or strict else None
        lacking = {
            f"the trace calls {move.route}, which is neither mapped nor allowed": "--allow"
            for move in trace.steps
            if isinstance(move, Probe) and move.route not in api.routes
        }
        if callers - {"owner"} and not lacking:
            api = self._surveyed  # Which may find credentials.
        if "intruder" in callers and not api.tells_tenants_apart:
            lacking["the trace needs two tenants' credentials"] = "--tenant-token"
        if callers - {"owner", "bystander"} and not (api.credentials.headers or api.tells_tenants_apart):
            lacking["the trace needs credentials"] = "--token"
        for why, option in lacking.items() if strict else ():
            raise NoVerdict(why, f"Give {option}.")
        client = self._clients[bool(api.tenants(bool(callers & {"intruder", "bystander"})))]
        if lacking or trace.kind != "fuzz":
            return None
        return RoundPlayer(self._surveyed, client, self.causes, trace.clause)

    def _is_server_error(self, found: Counterexample) -> bool:
        """Even a wrongly mapped call is owed a refusal, so a 5xx is the server's fault and not the adapter's."""

        def at_that_call(seen: WireCounterexample) -> bool:
            return seen.clause == SERVER_ERROR and seen.steps[-1] == found.steps[-1]

        if is_real(found) or timed_out(found):
            return False
        player = RoundPlayer(self._api, self._clients[False], self.causes, SERVER_ERROR)
        return all(player.play(found.steps, at_that_call).found for _ in range(CONFIRMATIONS))

    def explore(self, state: SearchState) -> Iterator[ModeEvent]:
        # The opening exercises every route once, so it may take more than the search's share of a small budget.
        self.budget.share = _OPENING_SHARE
        for event in self._machine.explore(state):
            if isinstance(event, BatchEnded):
                self.budget.share = _SEARCH_SHARE
            yield event
        self.budget.share = 1
        if (llm := self._machine.client.llm) and llm.excused and (problem := llm.problem()):
            raise NoVerdict(*problem)
        api = self._surveyed
        if why_not := self._why_no_auth():
            self._inapplicable["wire.needs-auth"] = why_not
        if not any(map(can_be_invalid, api.routes.values())):
            self._inapplicable["wire.rejects-invalid"] = "the document describes no body or required parameter"
        planner, rounds, calls = Planner(api, Random(self.settings.seed), needs_auth=not why_not), 0, -1
        while api.calls != calls and not self.budget.spent and (room := self.budget.calls_left - _ROUND_OVERHEAD) > 0:
            bound, rounds, calls = bool(api.tenants(rounds % 2 == 0)), rounds + 1, api.calls
            sizes = self._page_sizes
            if rounds > 2 and rounds % 2 == 0 and sizes and sizes[0] < min(room, self.budget.calls) / 2:
                moves = planner.paging_round(sizes.pop(0))
            else:
                avoid, intrusions = self._harmful(state) if rounds % 4 else set(), bound or bool(api.tenant_headers)
                moves = planner.round(int(min(_ROUND_SIZE, room)), intrusions, avoid)
            for each in (moves, *(planner.deleting_rounds() if rounds == 1 else ())):
                yield self._play(self._clients[bound], *each)
            if self._timeouts > _MAX_TIMEOUTS + api.calls / 500:
                raise Unreachable(f"{self._timeouts} requests timed out")
            yield BatchEnded()

    @property
    def _timeouts(self) -> int:
        return sum(client.timeouts for client in self._clients.values())

    def _harmful(self, state: SearchState) -> set[tuple[str, str]]:
        """Routes, each with a caller, that are known to harm records, and would hide whatever else does."""
        return {
            (move.route, move.caller)
            for finding in state.known.findings.values()
            for move in finding.steps
            if isinstance(move, Probe) and not self._api.routes[move.route].only_reads
            if not move.is_entitled or not isinstance(finding.steps[-1], Probe)
        }

    def _play(self, client: StoreClient, moves: Sequence[Move], closing: Sequence[Move]) -> ExampleRan:
        played, seen = Round(self._api, client), []
        try:
            for place, move in enumerate((*moves, *closing)):
                if place >= len(moves) or self.budget.calls_left > len(closing):
                    seen += [(found, self.budget.calls) for found in played.play(move)]
            if any(operation == "list" for _, operation in self._api.cursors):
                self._page_sizes.clear()
        finally:
            self._exercised += played.exercised
            with self.budget.on_top():
                played.clean_up()
        self._lost |= {found.clause for found, _ in seen} & MUST_PERSIST
        return ExampleRan(
            tuple(
                Sighting(RoundPlayer(self._api, client, self.causes, found.clause), found, calls)
                for found, calls in seen
            )
        )

    def reroute(self, player: Player[Any], found: Any) -> tuple[Player[Any], Any]:
        """If no probe is needed, it is a finding as `check` would make it."""
        if isinstance(player, RoundPlayer) and isinstance(found, WireCounterexample):
            for steps, symptom in without_probes(found, self._api.declaration):
                if again := run_once(player.client, steps, partial(_shows, symptom, steps[-1].op))[0]:
                    return StepPlayer(player.client), again
        return player, found

    def completed(self, finding: Finding) -> Finding:
        """A finding of `check`'s kind gets the requests that its steps come to."""
        finding = self.causes.grouped(finding)
        if finding.kind != "check" or self.budget.is_out_of_time:
            return finding
        played = Round(self._surveyed, self._clients[False], patient=True)
        try:
            for step in finding.steps:
                played.play(step)
        finally:
            played.clean_up()
        commands, hint = as_commands(self._api, played.played, played.naming.run_id)
        return replace(finding, commands=commands, hint=f"{finding.hint} {hint}".strip())

    def _why_no_auth(self) -> str:
        """Why `wire.needs-auth` does not apply, if it does not."""
        api = self._api
        if not (api.credentials.headers or api.tells_tenants_apart):
            return "needs credentials: --token"
        if api.credentials_were_given:
            return ""
        # An adapter file may send a token in case the server wants one.
        played = Round(api, self._clients[False])
        for route in [route for route in api.routes.values() if route.operations][:3]:
            played.play(replace(route.examples[0], caller="nobody"))
        responses = (each.traffic[-1].response for each in played.played)
        asks = any(not isinstance(each, Unanswered) and each.status in (401, 403) for each in responses)
        return "" if asks else "the server asks for no credentials, and none were given on the command line"

    def stop_reason(self, outcome: Outcome) -> str:
        traffic, unreachable = self._api.traffic, not outcome.setup_error and outcome.stopped != INTERRUPTED
        last = f". The last request was: {str(traffic[-1].request)[:300]}" if unreachable and traffic else ""
        return self._api.without_secrets(outcome.stopped + last)

    def outcome(self, state: SearchState) -> Outcome:
        notes = [f"Requests that timed out, and so were not judged: {self._timeouts}."] * bool(self._timeouts)
        if self._lost - {finding.clause for finding in state.known.findings.values()}:
            notes.append("Some requests got no proper answer, but did when they were sent again.")
        api, inapplicable = self._api, dict(self._inapplicable)
        notes += [*api.reach.notes(api.routes.values()), *[NOT_TRIED] * (not api.declaration.disposable)]
        if not api.tells_tenants_apart:
            inapplicable["scope.authorised"] = "needs two tenants' credentials: --tenant-token"
        own, llm = self._machine.outcome(state), self._machine.client.llm
        gaps, left_out = (*own.gaps, *api.reach.gaps(api.routes.values())), for_reports(api, api.left_out)
        notes += llm.notes() if llm else ()
        # The depth of the short search at its start says nothing about the probes.
        return replace(own, depth=None, inapplicable=inapplicable, gaps=gaps, notes=tuple(notes), left_out=left_out)


def _shows(symptom: Symptom, operation: str, found: Counterexample) -> bool:
    return found.violation.symptom is symptom and found.call.op == operation
