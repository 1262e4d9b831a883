"""From a violation seen once to a finding: confirm it on fresh tenants, find its cause, and shrink it."""

import contextlib
import itertools
import math
import time
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from memconform_model.ruling import Symptom

from .causes import Match, earlier_looks
from .explaining import explain, identity
from .findings import Finding, Trace
from .rewriting import Steps
from .running.binding import OWN_TENANTS
from .running.line import Line
from .running.trial import Trial, Witness
from .shrinking import Shrinker
from .steps import RUN, Step, calls_in

CONFIRMATIONS = 3
MAX_SHRINK_SECONDS = 60.0
_MIN_SHRINK_CALLS = 2_000
_ATTEMPTS_AT_VOLUME = 7
# Three in three is what the contract asks. A store that loses one answer in five would meet that by chance about
# once in a hundred tries, and a run makes more tries than that.
_UNANSWERED_CONFIRMATIONS = 9
_FLAKY_TRIALS = 12
_TIMING_TRIALS = 40
_MAX_CONFIRM_CALLS = 3_000


class _OutOfEffort(Exception):
    pass


class _AlreadyKnown(Exception):
    pass


def run_once(line: Line, steps: Sequence[Step], until: Match, patient: bool = True) -> tuple[Witness | None, Trial]:
    killable = line.offers.kill and any(step.op == "crash" for step in steps)
    trial = Trial(line, killable, patient)
    try:
        return trial.run(steps, until), trial
    finally:
        trial.clean_up()


def is_real(witness: Witness) -> bool:
    """One unknown outcome is no violation."""
    return witness.violation.symptom is not Symptom.UNANSWERED


def timed_out(witness: Witness) -> bool:
    return not is_real(witness) and getattr(witness.history.exchanges[-1].answer, "cause", None) == "timeout"


def depends_on_timing(steps: Sequence[Step]) -> bool:
    return any(step.op == "race" or step.op == "crash" and step.branches for step in steps)


def same_fault(original: Witness, loosely: bool = False) -> Match:
    was, calls = original.violation, (original.call.op, original.steps[-1].op)

    def matches(witness: Witness) -> bool:
        now = witness.violation
        if not is_real(original):
            return not is_real(witness) and (witness.call.op, witness.steps[-1].op) == calls
        if now.foreign and not was.foreign:
            return False
        if depends_on_timing(original.steps) and is_real(witness):
            # One race shows as a wrong answer in it, or in any read after it, as the timing falls.
            return depends_on_timing(witness.steps) or now.symptom is was.symptom
        # A forget that missed an expired record may miss a present one too, which is the plainer case.
        missed = was.grave and was.seen == "expired" and now.symptom is Symptom.RESURRECTED
        if not missed and (now.symptom, now.clause) != (was.symptom, was.clause):
            return False
        makers = {violation.made and violation.made.operation.replace("update", "write") for violation in (now, was)}
        return loosely or len(makers) == 1 and now.broke.operation in (was.broke.operation, "read")

    return matches


class Investigation:
    def __init__(self, line: Line, witness: Witness, known: Mapping[str, Finding]) -> None:
        self._line, self._witness, self._known = line, witness, known
        self._start = line.calls
        self._tries = 1
        self._tried: set[Steps] = set()
        self._guessed = False

    def findings(self) -> list[Finding]:
        """Empty if it does not happen again. A wrong read that another explains comes after that one."""
        try:
            return self._findings()
        except _AlreadyKnown as stop:
            return [self._known[stop.args[0]]]

    def _findings(self) -> list[Finding]:
        if not is_real(self._witness):
            return list(filter(None, [self._unanswered()]))
        self._witness = self._without_stress() or self._self_contained() or self._witness
        if not (confirmed := self._confirmed()):
            return []
        shrunk = self._minimal(confirmed)
        if not (cause := self._earlier_cause(shrunk)):
            return [self._finding(shrunk)]
        self._tried.clear()
        effects = [self._finding(shrunk)] if shrunk.violation.symptom is Symptom.LOST else []
        return [self._known.get(identity(cause)) or self._finding(self._minimal(cause)), *effects]

    def _confirmed(self) -> Witness | None:
        timing = depends_on_timing(self._witness.steps)
        if not timing and not self._line.declared.settle:
            # A shorter trace that fails confirms as well as the whole would, and for fewer calls.
            guessed = self._shrunk(self._witness, patient=True, thoroughly=False)
            if guessed is not self._witness:
                return guessed
        reproduced, trials, again = self._repeat(self._witness, enough=3 if timing else 1)
        if again:
            self._set_tries(reproduced, trials)
        return again

    def _minimal(self, witness: Witness) -> Witness:
        # Waiting out `settle` at each step is slow, so first see how far shrinking gets without.
        if self._line.declared.settle:
            hasty = self._repeat(self._shrunk(witness, patient=False), enough=1)[2]
            self._tried.clear()
            if hasty:
                return hasty
        return self._shrunk(witness, patient=True)

    def _finding(self, witness: Witness) -> Finding:
        reproduced, trials, again = self._repeat(witness, CONFIRMATIONS)
        if again and reproduced < trials and self._tries == 1:
            self._set_tries(reproduced, trials)
            return self._finding(self._shrunk(again, patient=True))
        return self._explained(again, reproduced, trials) if again else self._explained(witness, 1, trials + 1)

    def _explained(self, witness: Witness, reproduced: int, trials: int) -> Finding:
        sure = reproduced == trials and not depends_on_timing(witness.steps)
        return replace(
            explain(witness),
            reproduced=reproduced,
            trials=trials,
            # Enough that a fault which is still there is missed about once in a million replays.
            attempts=1 if sure else min(500, max(30, math.ceil(14 * (trials + 2) / reproduced))),
            calls_to_shrink=self._line.calls - self._start,
        )

    def _set_tries(self, reproduced: int, trials: int) -> None:
        sure = reproduced == trials and not depends_on_timing(self._witness.steps)
        if not sure:
            self._tries = min(25, math.ceil(2.5 * trials / reproduced))
            self._tried.clear()

    def _repeat(self, witness: Witness, enough: int) -> tuple[int, int, Witness | None]:
        """How often it happens, of how many trials."""
        limit = _TIMING_TRIALS if depends_on_timing(witness.steps) else _FLAKY_TRIALS
        # A mismatch that lawful lag explains is common, and each patient trial is slow.
        limit = CONFIRMATIONS if self._line.declared.settle else limit
        found: list[Witness] = []
        trials, start = 0, self._line.calls
        while len(found) < enough and trials < limit and (trials < 3 or self._line.calls - start < _MAX_CONFIRM_CALLS):
            trials += 1
            found += filter(None, [run_once(self._line, witness.steps, same_fault(witness))[0]])
        return len(found), trials, found[-1] if found else None

    def _shrunk(self, witness: Witness, patient: bool, thoroughly: bool = True) -> Witness:
        # A trace of a thousand records gets a few attempts in all, and a short one a fresh allowance each time.
        in_all = self._start + _ATTEMPTS_AT_VOLUME * calls_in(self._witness.steps)
        max_calls = max(in_all, self._line.calls + _MIN_SHRINK_CALLS * min(self._tries, 3))
        deadline = time.monotonic() + MAX_SHRINK_SECONDS

        def attempt(steps: Steps, loosely: bool) -> Witness | None:
            for _ in range(self._tries):
                if self._line.calls > max_calls or time.monotonic() > deadline:
                    raise _OutOfEffort
                if found := run_once(self._line, steps, same_fault(shrinker.best, loosely), patient)[0]:
                    self._stop_if_known(found)
                    return found
            return None

        shrinker = Shrinker(witness, attempt, self._tried)
        with contextlib.suppress(_OutOfEffort):
            if not self._guessed:
                shrinker.guess()
            self._guessed = not thoroughly and shrinker.best is not witness
            if thoroughly:
                shrinker.shrink()
        return shrinker.best

    def _stop_if_known(self, witness: Witness) -> None:
        """The clause of a long trace is only a guess, so it must be about as short as the known one."""
        known = self._known.get(identity(witness))
        if known and calls_in(witness.steps) <= calls_in(known.steps) + 2:
            raise _AlreadyKnown(known.id)

    def _unanswered(self) -> Finding | None:
        witness = self._witness
        hangs = timed_out(witness)
        if hangs:
            # Each trial costs a whole timeout, so the only shrinking is to try the call alone.
            witness = run_once(self._line, [witness.call], same_fault(witness))[0] or witness
        elif self._is_always_unanswered(witness, CONFIRMATIONS):
            witness = self._shrunk(witness, patient=True)
        else:
            return None
        times = CONFIRMATIONS if hangs else _UNANSWERED_CONFIRMATIONS
        return self._explained(witness, times, times) if self._is_always_unanswered(witness, times) else None

    def _is_always_unanswered(self, witness: Witness, times: int) -> bool:
        def at_the_end(found: Witness) -> bool:
            return not is_real(found) and found.call == witness.call and found.steps.count(found.steps[-1]) == repeats

        repeats = witness.steps.count(witness.steps[-1])
        # The padding keeps replays out of step with a store that loses every nth answer.
        padding = Step("read", witness.steps[0].scope, f"{RUN}padding")
        return all(run_once(self._line, (padding,) * (n % 3) + witness.steps, at_the_end)[0] for n in range(times))

    def _without_stress(self) -> Witness | None:
        """A fault that shows one call at a time is no race or crash, however it was first seen."""
        steps = self._witness.steps
        if any(step.op == "crash" for step in steps):
            unkilled = [call for step in steps for call in (_serial(step, [0]) if step.op == "crash" else [step])]
            return run_once(self._line, unkilled, is_real)[0]
        if not any(step.op == "race" for step in steps):
            return None
        for order in itertools.islice(itertools.permutations(range(4)), 0, 24, 2):
            serial = [call for step in steps for call in (_serial(step, order) if step.op == "race" else [step])]
            if found := run_once(self._line, serial, is_real)[0]:
                return found
        return None

    def _self_contained(self) -> Witness | None:
        """A value left by an earlier trial shows a leak, but not in a way that a fresh store would repeat."""
        witness = self._witness
        if not witness.violation.foreign or not witness.call.scope:
            return None
        call = witness.call
        for tenant in (*OWN_TENANTS, f"{call.scope[0]}x"):
            write = Step("write", (tenant, *call.scope[1:]), call.key or f"{RUN}note", call.value or 800_000)
            if tenant != call.scope[0] and (found := run_once(self._line, (write, *witness.steps), _is_own)[0]):
                return found
        return None

    def _earlier_cause(self, witness: Witness) -> Witness | None:
        for steps, wanted in () if depends_on_timing(witness.steps) else earlier_looks(witness):
            if found := run_once(self._line, steps, wanted)[0]:
                return found
        return None


def _is_own(witness: Witness) -> bool:
    return is_real(witness) and not witness.violation.foreign


def _serial(race: Step, order: Sequence[int]) -> list[Step]:
    return [call for place in order if place < len(race.branches) for call in race.branches[place]]


def replay(line: Line, trace: Trace, any_fault: bool = False) -> tuple[Finding | None, Trial]:
    """Run a saved trace, without shrinking. With `any_fault`, a violation other than its own counts too."""

    def is_its_fault(witness: Witness) -> bool:
        if not is_real(witness):
            return trace.symptom == Symptom.UNANSWERED.name and witness.steps[-1] == trace.steps[-1]
        return depends_on_timing(witness.steps) or explain(witness).id == trace.id

    for attempt in range(1, max(trace.attempts, CONFIRMATIONS) + 1):
        witness, trial = run_once(line, trace.steps, is_its_fault)
        if witness and not is_real(witness):
            again = (run_once(line, trace.steps, is_its_fault)[0] for _ in range(CONFIRMATIONS - 1))
            witness, attempt = (witness if all(again) else None), 1
        witness = witness or (next(filter(is_real, trial.witnesses), None) if any_fault else None)
        if witness:
            return replace(explain(witness), reproduced=1, trials=attempt, attempts=trace.attempts), trial
        # A trial in which an answer was lost has not shown that the fault is gone.
        if attempt >= trace.attempts and all(map(is_real, trial.witnesses)):
            break
    return None, trial
