"""The one search loop. A mode makes examples; budget, baseline, confirming, shrinking and stopping are here."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from memconform_model.clauses import ADVISORY

from ..data.baseline import covers, is_in_a_new_place
from ..data.events import ExampleJudged, Found, Listener, Progress
from ..data.findings import Finding, Trace, with_own_id
from ..data.outcome import STOPS, Outcome, stopped_by
from ..data.settings import Settings
from ..data.steps import Step, depends_on_timing
from ..execute.budget import DEFAULT_CALLS
from ..reduce.investigation import Investigation
from ..reduce.player import C, Player, Signature
from ..reduce.replaying import replay
from .earlier_use import breaks_what_passed, can_be_reference, is_in_question
from .mode import BatchEnded, ExampleRan, Mode, Sighting
from .state import SearchState

_WARM_UP_MARGIN = 1.5


def warm_up_settings(trace: Trace, settings: Settings) -> Settings:
    """For a mode that is to replay this trace. What a search tries depends on its budget, so that stays usual."""
    return replace(settings, seed=trace.seed, max_calls=max(DEFAULT_CALLS, 2 * trace.calls_to_find))


def _after_passing(finding: Finding, trace: Trace) -> Finding:
    """For a trace that fails only now that a search has used the store. One that needs luck shows nothing by that."""
    if trace.kind != "check" or trace.attempts > 1:
        return finding
    return replace(finding, earlier_use="passed_before", seed=trace.seed, calls_to_find=trace.calls_to_find)


class Loop:
    def __init__(
        self, mode: Mode, listener: Listener | None = None, baseline: Sequence[Trace] = (), saved: Sequence[Trace] = ()
    ) -> None:
        """`baseline` and `saved` are replayed before the search."""
        self.mode, self.budget, self._listener = mode, mode.budget, listener or Listener()
        self.state = SearchState(mode.budget, baseline)
        self._saved = saved
        self._warm_up_calls = 0.0
        #: The traces that were replayed before the search, and were answered rightly.
        self._passed_at_first: list[Trace] = []
        self._unconfirmed: dict[Signature, Finding] = {}
        self._variants: dict[str, Finding] = {}
        self._stale: list[Trace] = []
        #: The first example that passed, and can be played again to see whether it still does.
        self._reference: tuple[Step, ...] = ()
        self._started = time.monotonic()

    def run(self) -> Outcome:
        """Raises nothing: whatever ends the search early is in the outcome."""
        with self.state.catching():
            self.recall()
            self._explore()
        with self.state.catching():
            # A fault may need a store that has been in use for a while.
            if self._stale and not self.state.error and not self._has_new_failure():
                self._stale = self._recall(self._stale, known=True)
        return self.outcome()

    def recall(self) -> None:
        self._stale = self._recall(self.state.baseline, known=True)
        self._recall(self._saved, known=False)

    def replay(self, trace: Trace) -> tuple[Finding | None, str]:
        """The finding that the trace shows now or, if there is none, why it could not be judged."""
        with self.budget.on_top(timed=False):
            player = self.mode.player_for(trace, strict=True)
            assert player
            # Twice, for a store that is right only for the first tenant that it serves.
            result = replay(player, replace(trace, attempts=max(2, trace.attempts)), any_fault=True)
        if not (result.finding or result.gap) and trace.calls_to_find:
            # With room to spare, since this search is not quite the same one.
            self._warm_up_calls = trace.calls_to_find * _WARM_UP_MARGIN
            with self.state.catching():
                self._explore()
            if self.state.error:
                raise self.state.error
            with self.budget.on_top(timed=False):
                result = replay(player, trace, any_fault=True)
            if result.finding and result.found and player.shows(trace, result.found):
                return _after_passing(result.finding, trace), ""
        return result.finding, result.gap

    def _explore(self) -> None:
        for event in self.mode.explore(self.state):
            match event:
                case ExampleRan():
                    self.handle(event)
                case BatchEnded():
                    self._listener.tell(Progress(self.budget.fraction, self.budget.all_calls))
                    if self.state.done or 0 < self._warm_up_calls < self.budget.calls:
                        break

    def handle(self, example: ExampleRan) -> None:
        with self.state.catching():
            if not self._reference and can_be_reference(example.passed):
                self._reference = example.passed
            lagged = [each for each in example.sightings if not self._consider(each)]
            for sighting in example.sightings:
                self._look_beyond(sighting)
            if history := example.history:
                end = min((each.exchange for each in lagged if each.exchange is not None), default=None)
                self._listener.tell(ExampleJudged(replace(history, exchanges=history.exchanges[:end])))

    def _recall(self, traces: Sequence[Trace], known: bool) -> list[Trace]:
        """Gives those that no longer fail."""
        passed = []
        with self.budget.on_top(timed=False):
            for trace in traces:
                player = (
                    self.mode.player_for(trace) if trace.steps and trace.id not in self.state.known.findings else None
                )
                if not player:
                    continue
                result = replay(player, trace)
                if result.found and result.finding:
                    finding = replace(result.finding, id=trace.id, known=known)
                    passed_before = known and trace in self._passed_at_first
                    self._record(_after_passing(finding, trace) if passed_before else finding, player, result.found)
                elif not result.gap or trace.kind == "check":
                    passed.append(trace)
                    self._passed_at_first += [] if result.gap else [trace]
        return passed

    def _consider(self, sighting: Sighting) -> bool:
        """Make a finding of a violation, if it is new and happens again. False if lawful lag explains it."""
        if self._warm_up_calls or self.state.error or self._has_new_failure():
            return True
        player, found = sighting.player, sighting.found
        seen_as, lag = player.signature(found), player.may_be_lag(found)
        thrifty = self.budget.calls_on_top > max(self.budget.calls, 2_000)
        if not self.state.known.is_worth_investigating(player, found, thrifty):
            return not lag
        with self.budget.on_top():
            try:
                other, same = self.mode.reroute(player, found)
                findings = Investigation(other, same, self.state.known.findings.values(), self.budget).findings()
            except STOPS:
                self._leave_unconfirmed(player, found)
                raise
            for finding in findings:
                self._unconfirmed.pop(seen_as, None)
                told = finding.hint or (sighting.hint if len(finding.steps) <= 3 else "")
                search = {"seed": self.mode.settings.seed, "calls_to_find": max(1, sighting.calls_to_find)}
                if not self._has_new_failure():
                    finding = replace(finding, hint=told, **search)
                    self._record(self._with_earlier_use(finding, other, same), player, found)
        if not findings:
            self.state.known.dismiss(seen_as)
            if not lag:
                self._leave_unconfirmed(player, found)
        return bool(findings) or not lag

    def _look_beyond(self, sighting: Sighting) -> None:
        """A shrunk finding names only the places that its few steps reach. The others get findings of their own."""
        findings, before = self.state.known.findings, -1
        while len(findings) > before and (rest := sighting.player.beyond(sighting.found, findings.values())):
            before = len(findings)
            self._consider(replace(sighting, player=rest[0], found=rest[1]))

    def _with_earlier_use(self, finding: Finding, player: Player[C], found: C) -> Finding:
        is_new = finding.id not in self.state.known.findings
        if self._reference and is_new and is_in_question(finding) and not self.budget.is_out_of_time:
            # Whatever stops this, the finding stands.
            with self.state.catching():
                if breaks_what_passed(player, found, finding, self._reference):
                    return replace(finding, earlier_use="passed_before")
        return finding

    def _with_cure(self, finding: Finding) -> Finding:
        if not (finding.known or finding.earlier_use or self.state.error or self.budget.is_out_of_time):
            # Whatever stops this, the finding stands.
            with self.state.catching():
                return replace(finding, cure=self.mode.cure_for(finding))
        return finding

    def _has_new_failure(self) -> bool:
        failures = (
            each for each in self.state.known.findings.values() if not each.known and each.clause not in ADVISORY
        )
        return self.mode.settings.fail_fast and any(failures)

    def _leave_unconfirmed(self, player: Player[C], found: C) -> None:
        if player.may_be_lost_answer(found):
            return
        finding, seen_as = player.explain(found), player.signature(found)
        # Two independent sightings of a race confirm each other, even if no replay hits the same timing.
        if seen_as in self._unconfirmed and depends_on_timing(found.steps) and not self.state.error:
            del self._unconfirmed[seen_as]
            self._record(replace(finding, attempts=500, calls_to_find=self.budget.calls, cut_short=True), player, found)
        else:
            self._unconfirmed[seen_as] = finding

    def _record(self, finding: Finding, player: Player[C], found: C) -> None:
        is_replayed = finding.known and not is_in_a_new_place(self.state.baseline, finding)
        finding = replace(finding, known=is_replayed or covers(self.state.baseline, finding))
        earlier = self.state.known.findings.get(finding.id)
        if earlier and earlier.known and not finding.known:
            finding = with_own_id(finding)
        if finding.id not in self.state.known.findings:
            # Whatever stops this, the finding stands.
            with self.state.catching():
                finding = self.mode.completed(finding)
            finding = self._with_cure(finding)
        if self.state.known.add(finding, player, found):
            self.state.stopping |= self._has_new_failure()
            self._listener.tell(Found(finding))
            for each in () if self.state.stopping or self.budget.is_out_of_time else player.variants(finding):
                self._variants.setdefault(each.id, replace(each, same_as=finding.id, known=finding.known))

    def outcome(self) -> Outcome:
        findings, calls = self.state.known.findings, self.budget.calls
        failed = {finding.clause for finding in findings.values()}
        stop = stopped_by(self.state.error) if self.state.error else Outcome()
        with self.budget.on_top():
            own = self.mode.outcome(self.state)
        return replace(
            own,
            findings=(*findings.values(), *(each for each in self._variants.values() if each.id not in findings)),
            unconfirmed=tuple(each for each in self._unconfirmed.values() if each.clause not in failed),
            stale=tuple(each.id for each in self._stale if not (each.id in findings and findings[each.id].known)),
            calls=self.mode.calls,
            search_calls=calls,
            seconds=round(time.monotonic() - self._started, 2),
            stopped=stop.stopped and self.mode.stop_reason(stop),
            setup_error=stop.setup_error,
            advice=stop.advice,
            failed_fast=self._has_new_failure() and not self.budget.spent,
        )
