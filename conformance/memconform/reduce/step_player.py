"""Plays traces of `Step`s on a store."""

import contextlib
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec.structs import replace

from memconform_model.answers import Unanswered
from memconform_model.history import History
from memconform_model.names import quoted
from memconform_model.operations import CHANGES, FORGETS, OBSERVATIONS
from memconform_model.ruling import BY_CHANCE, IN_A_PROMPT, IN_STORAGE, Symptom
from memconform_model.tallies import UNANSWERED
from memconform_model.tokens import token_of, tokens_in

from ..data.findings import MAX_ID_LENGTH, Finding, Trace, plain_id
from ..data.steps import PRIVATE, RUN, Step, calls_in, depends_on_timing, features, needs
from ..execute.binding import OWN_TENANTS
from ..execute.client import RuleError, StoreClient
from ..execute.trial import Counterexample, OwnRulesFactory, Trial
from . import crowds, in_storage, simplifying
from .causes import Match, earlier_looks
from .explaining import cause_of, culprit_of, describe, explain, hooks_in, identity
from .investigation import CONFIRMATIONS
from .player import Played, Player, Signature
from .rewriting import Steps, renumbered, with_distinct_values
from .variants import other_routes

_MAX_HOLDS = 8
_MAX_FINDINGS_OF_COPIES = 10
_MAX_STEPS_SEARCHED = 30
_PADDING_VALUE = 849_999
_WITH_VARIANTS = ("RESURRECTED", "LOST", "UNLISTED", "COPY", "SENT_FORGOTTEN")


def run_once(
    client: StoreClient,
    steps: Sequence[Step],
    until: Match,
    patient: bool = True,
    diagnosing: bool = True,
    own_rules: OwnRulesFactory | None = None,
) -> tuple[Counterexample | None, Trial]:
    killable = client.capabilities.kill and any(step.op == "crash" for step in steps)
    trial = Trial(client, killable, patient, own_rules, diagnosing)
    try:
        return trial.run(steps, until) or trial.wait_for_prompts(until), trial
    finally:
        trial.clean_up()


def is_real(counterexample: Counterexample) -> bool:
    """One unknown outcome is no violation, and neither is one value that a view leaves out."""
    return counterexample.violation.symptom not in BY_CHANCE


def timed_out(counterexample: Counterexample) -> bool:
    return (
        not is_real(counterexample) and getattr(counterexample.history.exchanges[-1].answer, "cause", None) == "timeout"
    )


def same_fault(original: Counterexample, loosely: bool = False) -> Match:
    was, calls = original.violation, (original.call.op, original.steps[-1].op)

    def matches(counterexample: Counterexample) -> bool:
        now = counterexample.violation
        if _is_lost_from_storage(original) and {each.family for each in was.in_places}.isdisjoint(
            each.family for each in now.in_places
        ):
            return False
        if not is_real(original):
            return now.symptom is was.symptom and (counterexample.call.op, counterexample.steps[-1].op) == calls
        if now.foreign and not was.foreign or now.of_a_name and not was.of_a_name:
            return False
        if depends_on_timing(original.steps) and is_real(counterexample):
            # One race shows as a wrong answer in it, or in any read after it, as the timing falls.
            return depends_on_timing(counterexample.steps) or now.symptom is was.symptom
        # A forget that missed an expired record may miss a present one too, which is the plainer case.
        missed = was.deletion and was.seen == "expired" and now.symptom is Symptom.RESURRECTED
        # And so may a forget that took one too many.
        missed = missed or (was.expected, was.seen, now.symptom) == ("expired", "tombstoned", Symptom.LOST)
        # A wrong count may come from a record that only a shorter trace's reads get round to.
        after_it = [step.op for step in counterexample.steps[-2:]] == [original.call.op, "read"]
        if was.symptom is Symptom.MISCOUNTED and after_it and now.symptom in (Symptom.LOST, Symptom.RESURRECTED):
            return True
        if not missed and (now.symptom, now.clause) != (was.symptom, was.clause):
            return False
        if counterexample.call.view != original.call.view and counterexample.call.op != "read":
            return False
        # Each route checks names for itself, so a refusal by another is another fault.
        if was.symptom is Symptom.REFUSED and was.broke.operation in FORGETS - {now.broke.operation}:
            return False
        makers = {violation.made and violation.made.operation.replace("update", "write") for violation in (now, was)}
        return loosely or len(makers) == 1 and now.broke.operation in (was.broke.operation, "read")

    return matches


class StepPlayer(Player[Counterexample]):
    def __init__(
        self,
        client: StoreClient,
        patient: bool = True,
        strict: bool = False,
        own_rules: OwnRulesFactory | None = None,
        named: frozenset[str] = frozenset(),
    ) -> None:
        """`strict`: an error in a user's rule is raised. While shrinking, it only means that the rule needs a step.

        `named`: places whose copies are known. With any, it looks only for copies in others.
        """
        self._named = named
        self.client, self._patient, self._strict = client, patient, strict
        self._own_rules = own_rules
        self._lags = client.declared.settle or client.declared.model_settle

    @property
    def calls(self) -> int:
        return self.client.calls

    def play(self, steps: Sequence[Step], until: Match) -> Played[Counterexample]:
        def is_wanted(found: Counterexample) -> bool:
            return (rest := self._unnamed(found)) is not None and until(rest)

        try:
            found, trial = run_once(self.client, steps, is_wanted, self._patient, own_rules=self._own_rules)
        except RuleError:
            if self._strict:
                raise
            return Played(None, ())
        found = found and self._unnamed(found)
        if found and _is_lost_from_storage(found):
            found = kept if (kept := self.narrowed(found)) and until(kept) else None
        elif found and found.violation.symptom is Symptom.VANISHED and not self._shows_without_the_others(found):
            found = None
        return Played(found, trial.counterexamples, "" if found else _gap(self.client, trial, steps))

    def _unnamed(self, found: Counterexample) -> Counterexample | None:
        return in_storage.beyond(found, self._named) if self._named else found

    def narrowed(self, found: Counterexample) -> Counterexample | None:
        if not _is_lost_from_storage(found):
            return found
        steps = in_storage.without_the_forgets(found, self.client.declared)
        return in_storage.by_difference(
            found, run_once(self.client, steps, lambda _: False, own_rules=self._own_rules)[1]
        )

    def beyond(self, found: Counterexample, known: Collection[Finding]) -> "tuple[StepPlayer, Counterexample] | None":
        copies = [each for each in known if each.symptom == Symptom.COPY.name]
        named = frozenset(name for each in copies for place in each.places for name in (place.name, place.family))
        if not (named and len(copies) < _MAX_FINDINGS_OF_COPIES and (rest := in_storage.beyond(found, named))):
            return None
        return StepPlayer(self.client, own_rules=self._own_rules, named=named), rest

    def with_origins(self, finding: Finding) -> Finding:
        """For a copy or a remnant: with the step at which each place got it."""
        if finding.symptom not in (each.name for each in IN_STORAGE) or len(finding.steps) > _MAX_STEPS_SEARCHED:
            return finding

        def play(steps: Steps) -> Counterexample | None:
            return self.play(steps, lambda at: (at.violation.symptom.name, at.steps) == (finding.symptom, steps)).found

        return in_storage.with_origins(finding, play)

    def _shows_without_the_others(self, found: Counterexample) -> bool:
        """The other half of a difference: the same steps, without the forgets and the other tenants' changes."""
        token, tenant = token_of(found.violation.expected), found.call.scope[:1]
        start = 1 + max(found.origins[at] for at in _looks_that_show(token, found.history))
        later = (
            each for each in found.steps[start:] if each.op not in (FORGETS if each.scope[:1] == tenant else CHANGES)
        )
        trial = run_once(self.client, (*found.steps[:start], *later), lambda _: False, own_rules=self._own_rules)[1]
        history = trial.history
        changes = [at for at, each in enumerate(history.exchanges) if each.operation.role != "observation"]
        same = token.replace(found.history.setting.run_id, history.setting.run_id)
        # Without the earlier look, which is among the last if nothing else is left between the two.
        looks = [
            at for at in _looks_that_show(same, history) if at > max(changes, default=0) and trial.origins[at] >= start
        ]
        return bool(looks) and not trial.skipped

    def without_bystanders(self, found: Counterexample) -> Steps:
        own = tuple(step for step in found.steps if step.scope[:1] == found.call.scope[:1])
        return own if own != found.steps else ()

    def variants(self, finding: Finding) -> Iterator[Finding]:
        if finding.kind != "check" or finding.attempts > CONFIRMATIONS or finding.symptom not in _WITH_VARIANTS:
            return
        for steps in other_routes(finding, self.client.declared):

            def shows_it(again: Counterexample, steps: Steps = steps) -> bool:
                return again.violation.symptom.name == finding.symptom and again.steps == steps

            with contextlib.suppress(RuleError):
                if found := run_once(self.client, steps, shows_it, diagnosing=False, own_rules=self._own_rules)[0]:
                    yield replace(explain(found), reproduced=1, trials=1, attempts=finding.attempts)

    def explain(self, found: Counterexample) -> Finding:
        finding = replace(explain(found), earlier_use="foreign_record" if found.violation.foreign else "")
        if not self._named:
            return finding
        place = re.sub(r"[^A-Za-z0-9.]+", "_", finding.places[0].family).strip("_.")
        return replace(finding, id=f"{finding.id}+in-{place}"[:MAX_ID_LENGTH])

    def signature(self, found: Counterexample) -> Signature:
        violation = found.violation
        if depends_on_timing(found.steps) and is_real(found):
            return ("timing",)
        made = violation.made.operation if violation.made else ""
        cause, culprit = cause_of(found).clause, culprit_of(found)
        broke = violation.broke.operation if culprit is None else found.steps[culprit].op
        # What a cache loses by itself must not be taken for what a forget takes from a table.
        places = {each.family for each in violation.in_places if self._named or not is_real(found)}
        where = (found.call.view or "", *sorted(places))
        return (violation.symptom.name, cause, made, broke, "foreign" * violation.foreign, *where)

    def same_fault(self, original: Counterexample, loosely: bool = False) -> Match:
        return same_fault(original, loosely)

    def shows(self, trace: Trace, found: Counterexample) -> bool:
        if not is_real(found):
            return trace.symptom == found.violation.symptom.name and found.steps[-1] == trace.steps[-1]
        return depends_on_timing(found.steps) or identity(found) == plain_id(trace)

    def may_be_lost_answer(self, found: Counterexample) -> bool:
        return not is_real(found)

    def timed_out(self, found: Counterexample) -> bool:
        return timed_out(found)

    def is_same_call(self, found: Counterexample, original: Counterexample) -> bool:
        if _is_lost_from_storage(original) and in_storage.lost_values(found).isdisjoint(
            in_storage.lost_values(original)
        ):
            return False
        return found.call == original.call and super().is_same_call(found, original)

    def last_call(self, found: Counterexample) -> Step:
        return found.call

    def padding(self, found: Counterexample) -> Steps:
        scope, declared = found.steps[0].scope, self.client.declared
        if "read" in declared.operations:
            return (Step("read", scope, f"{RUN}padding"),)
        if found.violation.in_places:  # A log that rotates counts lines, and a look may add none.
            write = "write" if "write" in declared.operations else "write_many"
            return (Step(write, scope, f"{RUN}padding", _PADDING_VALUE),)
        looks = [Step("list", scope)] if "list" in declared.operations else []
        looks += (Step("view", scope, view=name) for name in declared.views)
        return tuple(looks[:1])

    def may_be_lag(self, found: Counterexample) -> bool:
        return bool(found.early)

    def as_timed(self, found: Counterexample) -> Steps:
        *earlier, last = found.steps
        if found.violation.symptom in IN_A_PROMPT:
            return tuple(
                replace(step, hasty=True) if at in found.early else step for at, step in enumerate(found.steps)
            )
        # The answer to a change may rightly come from an older state, so only a later look is evidence.
        if last.op not in OBSERVATIONS or not found.early - {len(earlier)}:
            return ()
        return (*(replace(step, hasty=True) if at in found.early else step for at, step in enumerate(earlier)), last)

    def impatient(self, found: Counterexample) -> "StepPlayer | None":
        waits = self._lags and not any(step.hasty for step in found.steps)
        return StepPlayer(self.client, patient=False, own_rules=self._own_rules, named=self._named) if waits else None

    def restatements(self, found: Counterexample) -> Iterator[tuple[Steps, Match]]:
        steps, call = found.steps, found.call
        # A fault that shows one call at a time is no race or crash, however it was first seen.
        if any(step.op == "crash" for step in steps):
            yield _one_at_a_time(steps, "crash", [0]), is_real
        elif any(step.op == "race" for step in steps):
            for order in itertools.islice(itertools.permutations(range(4)), 0, 24, 2):
                yield _one_at_a_time(steps, "race", order), is_real
        # Nor is one that shows while every back end works.
        if any(step.failure for step in steps):
            yield simplifying.without_failures(steps), is_real
        hurried = self._lags and any(step.hasty or at in found.early for at, step in enumerate(steps))
        if self.client.declared.model and (hurried or depends_on_timing(steps)):
            # A reply that came late by chance comes late every time if it is held.
            symptom = found.violation.symptom
            for held in itertools.islice(simplifying.with_a_hold(found), _MAX_HOLDS):
                yield held, lambda again: is_real(again) and symptom in (again.violation.symptom, Symptom.NO_ORDER)
        # A value at two addresses, or another tenant that happens to be there, can make one fault look like another.
        symptom, own = found.violation.symptom, self.without_bystanders(found)
        if symptom in (Symptom.RESURRECTED, Symptom.LEAKED) and _has_two_addresses(found):
            yield with_distinct_values(steps), is_real
        if found.violation.clause == "scope.tenant-blind" and own:
            yield own, is_real
        # A value left by an earlier trial shows a leak, but not in a way that a fresh store would repeat.
        if found.violation.foreign and call.scope:
            for tenant in dict.fromkeys((*OWN_TENANTS, f"{call.scope[0]}x")):
                key = f"{RUN}note{PRIVATE}" if found.violation.of_a_name else call.key or f"{RUN}note"
                write = Step("write", (tenant, *call.scope[1:]), key, call.value or 800_000)
                if tenant != call.scope[0]:
                    yield (write, *steps), lambda again: is_real(again) and not again.violation.foreign

    def causes(self, found: Counterexample) -> Iterable[tuple[Steps, Match]]:
        return () if depends_on_timing(found.steps) else earlier_looks(found)

    def stands_beside_its_cause(self, found: Counterexample) -> bool:
        return found.violation.symptom is Symptom.LOST

    def guesses(self, found: Counterexample) -> Iterable[Sequence[Step]]:
        in_places = in_storage.guesses(found) if found.violation.in_places else ()
        return itertools.chain(in_places, crowds.guesses(found), simplifying.guesses(found))

    def other_operations(self, found: Counterexample) -> Iterable[Sequence[Step]]:
        return simplifying.other_operations(found.steps, self.client.declared)

    def plainer(self, found: Counterexample) -> Iterable[Sequence[Step]]:
        return simplifying.plainer_fields(found.steps, self.client.declared)

    def tidied(self, found: Counterexample) -> Steps:
        return renumbered(found.steps)

    def known_as(self, found: Counterexample, known: Iterable[Finding]) -> Finding | None:
        if self._named:
            return None
        name, size = identity(found), calls_in(found.steps)
        # The clause of a long trace is only a guess, so it must be about as short as the known one.
        alike = (each for each in known if each.id == name and size <= calls_in(each.steps) + 2)
        # One in the baseline must not hide a plainer fault with its id, which only shrinking to the end shows.
        return next((each for each in alike if not (each.known and needs(each.steps))), None)

    def features(self, steps: Sequence[Step]) -> frozenset[str]:
        return features(steps)

    def circumstances(self, found: Counterexample) -> Signature | None:
        if not is_real(found) or depends_on_timing(found.steps) or self._lags or found.violation.in_places:
            return None
        # Findings of one signature differ by the hooks that they need, so each set of hooks gets its own looks.
        made = found.violation.made
        return tuple(hooks_in(found.steps[found.origins[made.index] :] if made else found.steps))


def _is_lost_from_storage(found: Counterexample) -> bool:
    return found.violation.symptom is Symptom.VANISHED and bool(found.violation.in_places)


def _has_two_addresses(found: Counterexample) -> bool:
    """Whether the value that showed was written at more than one."""
    tokens = set(tokens_in(found.violation.seen))
    sent = (
        part for each in found.history.exchanges if each.operation.role == "write" for part in each.operation.parts()
    )
    return len({getattr(part, "address", None) for part in sent if token_of(getattr(part, "value", "")) in tokens}) > 1


def _looks_that_show(token: str, history: History) -> list[int]:
    exchanges = enumerate(history.exchanges)
    return [at for at, each in exchanges if each.operation.role == "observation" and token in str(each.answer).lower()]


def _gap(client: StoreClient, trial: Trial, steps: Sequence[Step]) -> str:
    if client.llm and (problem := client.llm.problem()):
        return " ".join(problem)
    for step in trial.skipped:
        if step.op == "rule":
            return f"the rule `{step.rule}` could not be run with its arguments. Name its machine as FILE.py:MACHINE"
        if step.failure and not (client.capabilities.backends and client.declared.disposable):
            return "the trace fails a back end, which needs a `disposable` store that takes `unreliable`"
        return f"this store's declaration or state does not allow the step: {step.op} {describe(step)}"
    for exchange in trial.failures.values():
        if exchange.failure and not (exchange.failure.only_counts or exchange.outage):
            used = ", ".join(f"{quoted(name)} {count} times" for name, count in exchange.uses.items()) or "none"
            wanted = f"use {exchange.failure.use} of {quoted(exchange.failure.backend)}"
            return f"nothing was failed, since `{exchange.operation.name}` never made {wanted}. It used {used}"
    lost = (each.answer for each in trial.history.exchanges if not each.excused)
    details = [answer.detail for answer in lost if isinstance(answer, Unanswered)]
    if trial.exercised[UNANSWERED] or len(trial.steps) < len(steps):
        return ": ".join(["a call got no answer, so the trace could not be judged", *filter(None, details[:1])])
    return ""


def _one_at_a_time(steps: Steps, kind: str, order: Sequence[int]) -> Steps:
    def calls(step: Step) -> list[Step]:
        return [call for place in order if place < len(step.branches) for call in step.branches[place]]

    return tuple(call for step in steps for call in (calls(step) if step.op == kind else [step]))
