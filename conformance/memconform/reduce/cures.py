"""Looks for a line of the adapter that would cure a finding. None is offered without evidence that it does."""

import itertools
import json
import math
import re
import time
from collections.abc import Iterator

from msgspec.structs import replace

from memconform_model.answers import Answer, Forgotten, Reading, Refusal, Unanswered
from memconform_model.history import History
from memconform_model.names import SHOWN_NAME_LENGTH, folded, is_a_slug, quoted
from memconform_model.operations import CHANGES, FORGETS, OBSERVATIONS, with_batch
from memconform_model.review import review
from memconform_model.ruling import Symptom

from ..data.findings import Cure, Finding
from ..data.steps import PRIVATE, RUN, Step, calls_in, names_of
from ..execute.client import StoreClient
from ..execute.trial import Counterexample, Trial
from .rewriting import Steps, renamed, with_distinct_values

_MAX_CALLS = 12
_SLUG = ("slug",)
#: The narrowest first.
_NAME_FOLDS = (("case",), ("unicode",), ("case", "unicode"), _SLUG)
#: Only a store that makes slugs takes these for one name.
_ONE_SLUG = (f"{RUN}Ab c", f"{RUN}ab-c")
_MISSING = {Symptom.LOST, Symptom.UNLISTED, Symptom.NOT_RECALLED}
_LATE = {*_MISSING, Symptom.RESURRECTED, Symptom.STALE, Symptom.WRONG_ABSENCE, Symptom.MISCOUNTED, Symptom.WRONG_LOG}
_SETTLES = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 60)
# A change is waited for as long as this many calls take, within these seconds.
_WAIT_IN_CALLS, _SHORTEST_WAIT, _LONGEST_WAIT = 1_000, 0.05, 5.0
_MAX_WAITS_IN_VAIN = 3
# The chance that a fault which comes and goes is taken for lag, and the most replays that are spent on that.
_BY_LUCK, _MAX_PASSES = 0.005, 12
_FAILED_REPLY = re.compile(r"status (4\d\d|507): |tool error: (.*)", re.DOTALL)
_ERROR_CODE = re.compile(r"\b[A-Z]+(?:_[A-Z]+)+\b")
_WORDS = re.compile(r"(?<![\w-])[A-Za-z]+(?: [a-z]+){1,5}(?![\w-])")


class Cures:
    def __init__(self, client: StoreClient) -> None:
        self._client, self._declared = client, client.declared
        self._is_toml = hasattr(client.store, "catalogue")
        self._waits_in_vain = 0

    def of(self, finding: Finding) -> Cure | None:
        steps: Steps = finding.steps
        if calls_in(steps) > _MAX_CALLS or any(
            step.branches or step.rule or step.request or step.failure for step in steps
        ):
            return None
        symptom = Symptom[finding.symptom]
        if symptom is Symptom.UNANSWERED:
            return (self._outcome(steps) if self._is_toml else None) or self._value_fold(finding, symptom)
        cure = self._name_fold(steps) or self._value_fold(finding, symptom) or self._kept_queries(finding, symptom)
        return cure or self._settle(finding, symptom)

    def _play(self, steps: Steps, pause: float = 0, retains: tuple[str, ...] = ()) -> Trial:
        """`pause`: seconds to wait before the last step. `retains`: for what is sent, not for how it is judged."""
        trial = Trial(self._client, patient=True, diagnosing=False)
        trial.naming.declared = replace(self._declared, retains=retains or self._declared.retains)
        try:
            trial.run(steps[:-1])
            time.sleep(pause)
            trial.run(steps[-1:])
        finally:
            trial.clean_up()
        return trial

    def _passes(self, finding: Finding, steps: Steps, pause: float = 0, retains: tuple[str, ...] = ()) -> bool:
        """Every time, and so often that the finding would have shown."""
        misses = 1 - finding.reproduced / (finding.trials + 1)
        times = math.ceil(math.log(_BY_LUCK, misses)) if misses < 1 else _MAX_PASSES + 1
        trials = (self._play(steps, pause, retains) for _ in range(times))
        return times <= _MAX_PASSES and all(
            len(each.steps) == len(steps) and not each.counterexamples for each in trials
        )

    def _declaring(self, meaning: str, field: str, value: object) -> Cure:
        condition = f"If the store means to {meaning}, put this in"
        if self._is_toml:
            return Cure(f"{condition} [declaration]:", f"{field} = {json.dumps(value)}")
        if self._client.store.mapped:
            return Cure(f"{condition} its declaration:", f"{field}={value!r}".replace("'", '"'))
        newer = isinstance(value, tuple) and not {"slug", "queries"}.isdisjoint(value) and self._declared.contract == 1
        return Cure(f"{condition} its declaration:", '"contract": 2, ' * newer + f'"{field}": {json.dumps(value)}')

    def _with_folds(self, folds: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self._declared.folds, *folds)))

    def _name_fold(self, steps: Steps) -> Cure | None:
        for pair in itertools.combinations(dict.fromkeys(name for step in steps for name in names_of(step)), 2):
            bare = [name.replace(RUN, "").replace(PRIVATE, "") for name in pair]
            # No fold is meant to join `ab-c` and `abc`, coarse as the model's is.
            if not all(map(is_a_slug, bare)) and (folds := self._folds_that_join(steps, pair)):
                first, second = (quoted(name, SHOWN_NAME_LENGTH) for name in bare)
                return self._declaring(f"take {first} and {second} for one name", "folds", self._with_folds(folds))
        return None

    def _folds_that_join(self, steps: Steps, pair: tuple[str, str]) -> tuple[str, ...]:
        folds = next((each for each in _NAME_FOLDS if folded(pair[0], each) == folded(pair[1], each)), ())
        if folds and not self._are_one(steps, pair, folds):
            return ()
        # Two names that differ in case, or beyond ASCII, may be only the first that a slug was seen to join.
        may_be_slugs = folds != _SLUG and (folds or not "".join(pair).isascii())
        return _SLUG if may_be_slugs and self._are_one(_with_names(steps, pair, _ONE_SLUG), _ONE_SLUG, _SLUG) else folds

    def _are_one(self, steps: Steps, pair: tuple[str, str], folds: tuple[str, ...]) -> bool:
        """Whether the store is right under the fold, whichever name comes first, and in a plain look too.

        A name that is matched as a pattern works one way only, and one careless route does not make a fold.
        """
        swapped = _with_names(steps, pair, pair[::-1])
        for each in (steps, swapped, *self._looks(steps, swapped), *self._looks(swapped, steps)):
            trial = self._play(each)
            setting = trial.history.setting
            declared = replace(setting.declaration, folds=self._with_folds(folds))
            history = replace(trial.history, setting=replace(setting, declaration=declared))
            if trial.skipped or not _is_lawful(history) or each is steps and not trial.counterexamples:
                return False
        return True

    def _looks(self, steps: Steps, swapped: Steps) -> Iterator[Steps]:
        """A write under one name, and a look under the other."""
        writes = (each for each in zip(steps, swapped, strict=True) if each[0].op in with_batch("write"))
        for write, other in itertools.islice((each for each in writes if each[0].address != each[1].address), 1):
            if "read" in self._declared.operations:
                yield write, Step("read", other.scope, other.address.key)
            elif "list" in self._declared.operations:
                yield write, Step("list", other.scope)

    def _value_fold(self, finding: Finding, symptom: Symptom) -> Cure | None:
        """The suite would then send each value once, so the evidence is that the steps pass that way."""
        distinct = with_distinct_values(finding.steps)
        # A record that reads well and is missing from a search is a record of its own.
        is_gone = symptom is Symptom.LOST or symptom in _MISSING and "read" not in self._declared.operations
        is_gone |= symptom in (Symptom.UNANSWERED, Symptom.REFUSED) and finding.steps[-1].op in with_batch("write")
        one_tenant = len({step.scope[:1] for step in distinct}) == 1
        if not (is_gone and one_tenant and distinct != finding.steps and self._passes(finding, distinct)):
            return None
        return self._declaring("take two records with the same text for one", "folds", self._with_folds(("values",)))

    def _kept_queries(self, finding: Finding, symptom: Symptom) -> Cure | None:
        """A search that answers from a cache passes too once its query changes, so the last step must be no search."""
        *before, last = (step.op == "search" for step in finding.steps)
        if symptom not in (Symptom.RESURRECTED, Symptom.LEAKED) or last or not any(before):
            return None
        retains = (*self._declared.retains, "queries")
        if "queries" in self._declared.retains or not self._passes(finding, finding.steps, retains=retains):
            return None
        return self._declaring("keep the text that it was asked to search for", "retains", retains)

    def _settle(self, finding: Finding, symptom: Symptom) -> Cure | None:
        steps, declared = finding.steps, self._declared
        # A pause lets a record expire, and the suite sends no hook before changes have settled.
        is_plain = all(step.op in CHANGES | OBSERVATIONS and not (step.ttl or step.hasty) for step in steps)
        own_time = (view := steps[-1].view) and declared.views[view].settle is not None
        if symptom not in _LATE or not is_plain or own_time or self._waits_in_vain == _MAX_WAITS_IN_VAIN:
            return None
        usual = min(self._client.usual_seconds(step.op) for step in steps)
        longest = min(max(_WAIT_IN_CALLS * usual, _SHORTEST_WAIT, 2 * declared.settle), _LONGEST_WAIT)
        if self._play(steps, longest).counterexamples:
            self._waits_in_vain += 1
            return None
        for pause in (longest / 16, longest / 4, longest):
            if self._passes(finding, steps, pause):
                # With room for a busier day.
                settle = next((each for each in _SETTLES if each >= 2 * (declared.settle + pause)), None)
                meaning = f"show a change late (the steps pass after a pause of {pause:.2g} s)"
                return self._declaring(meaning, "settle", settle) if settle else None
        return None

    def _outcome(self, steps: Steps) -> Cure | None:
        """For a failed reply that no rule of a TOML file maps, and that would be lawful as a refusal."""
        trial = self._play(steps)
        found = next((each for each in trial.counterexamples if each.call.op == steps[-1].op), None)
        answer = found and found.history.exchanges[-1].answer
        if not (found and isinstance(answer, Unanswered) and answer.cause == "error"):
            return None
        if not (reply := _FAILED_REPLY.match(answer.detail)) or not (test := _test_for(reply)):
            return None
        *earlier, last = found.history.exchanges
        for outcome, mapped in _meanings(found, int(reply[1] or 0)):
            exchanges = (*earlier, replace(last, answer=replace(mapped, stray=answer.stray)))
            if _is_lawful(replace(found.history, exchanges=exchanges)):
                call = found.call
                table = f"ways.{call.op}.{call.way}" if call.way not in (None, "main") else call.op
                meaning = "say that there is no such record" if outcome == "absent" else "refuse this call"
                condition = f"If the store means to {meaning}, put this in [{table}], or add the rule to its others:"
                return Cure(condition, f'outcomes = [{{ {test}, then = "{outcome}" }}]')
        return None


def _with_names(steps: Steps, old: tuple[str, str], new: tuple[str, str]) -> Steps:
    names = dict(zip(old, new, strict=True))
    return renamed(steps, lambda name: names.get(name, name))


def _is_lawful(history: History) -> bool:
    reviewed = review(history)
    return not (reviewed.violations or reviewed.unanswered)


def _test_for(reply: re.Match[str]) -> str:
    """What tells this reply from others. A tool has no status, so it is the error's code or its first words."""
    if reply[1]:
        return f"status = {reply[1]}"
    text = _ERROR_CODE.search(reply[2]) or _WORDS.search(reply[2].removeprefix("Error executing tool"))
    return f'error = true, contains = "{text[0]}"' if text and not reply[2].startswith("[withheld") else ""


def _meanings(found: Counterexample, status: int) -> Iterator[tuple[str, Answer]]:
    """The outcomes that the reply may stand for, each with the answer that the judge would then get."""
    operation = found.call.op
    if status in (404, 410) and operation in ("read", *FORGETS):
        yield "absent", Reading("unknown") if operation == "read" else Forgotten()
    # Any write may be over a limit, so only the status can be evidence for that.
    codes = (
        ("limit",) if status in (402, 413, 507) else ("not_found",) * (status in (404, 410)) + ("conflict", "invalid")
    )
    yield from ((code, Refusal(code)) for code in codes)
