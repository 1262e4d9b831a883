"""Judges evidence against a plan. `certify` signs only what passes this, and `verify` does it again."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from memconform_model import tallies
from memconform_model.answers import Unanswered
from memconform_model.clauses import ADVISORY
from memconform_model.coverage import Answer, erasure_gaps
from memconform_model.declaration import Declaration
from memconform_model.history import History
from memconform_model.profiles import Capabilities, inapplicable, required_tallies
from memconform_model.review import review
from memconform_model.ruling import Violation

from ..data.findings import Finding
from ..data.outcome import Outcome
from ..data.report import ClauseResult, PlaceResult
from ..reports.answers import answers_of
from ..reports.places import places_of
from ..reports.verdict import make_report, unseen
from .plans import CertificationPlan
from .statement import NOT_EXERCISED, Results, Untested

# The judge's time grows faster than a history does. The suite's own stay far below these.
MAX_HISTORY_EXCHANGES = 20_000
MAX_RACE_EXCHANGES = 64


class Audit:
    def __init__(self, plan: CertificationPlan, profile: str, declared: Declaration, offers: Capabilities) -> None:
        self.plan, self.profile, self.declared, self.offers = plan, profile, declared, offers
        #: What is wrong with the evidence so far. More evidence would not mend it.
        self.flaws: list[str] = []
        self._exercised: Counter[str] = Counter()
        self._advisories: dict[str, Finding] = {}
        self._run_ids: set[str] = set()
        self._operations = self._unanswered = self._lost = 0

    def add(self, history: History) -> None:
        run_id = history.setting.run_id
        if flaws := list(self._irregularities(history)):
            self.flaws += (f"the history {run_id} {flaw}" for flaw in flaws)
            return
        self._run_ids.add(run_id)
        try:
            found = review(history)
        except Exception as error:  # The judge assumes calls that the suite can send, and a forger's need not be.
            self.flaws.append(f"the history {run_id} cannot be judged: {type(error).__name__}: {error}")
            return
        self._exercised += found.exercised
        self._operations += found.judged
        self._unanswered += found.unanswered
        # A 503 is sent again, and a call that the suite disturbed was owed no answer.
        answers = (each.answer for each in history.exchanges if not each.excused)
        self._lost += sum(isinstance(each, Unanswered) and each.cause != "unavailable" for each in answers)
        for each in (each for each in found.violations if each.clause in ADVISORY):
            self._advisories[each.clause] = Finding(id=each.clause, clause=each.clause, headline=each.symptom.value)
        self.flaws += (_described(each, run_id) for each in found.violations if each.clause not in ADVISORY)

    def _irregularities(self, history: History) -> Iterator[str]:
        setting = history.setting
        if setting.run_id in self._run_ids:
            yield "is there twice"
        if keyless(setting.declaration) != keyless(self.declared):
            yield "was judged against another declaration"
        if setting.skew > self.plan.max_skew:
            yield f"allows a clock skew of {setting.skew:g} s, and the plan {self.plan.max_skew:g}"
        if len(history.exchanges) > MAX_HISTORY_EXCHANGES:
            yield f"has more than {MAX_HISTORY_EXCHANGES:,} operations"
        if any(exchange.told for exchange in history.exchanges):
            yield "has a call that the suite did not make"
        if not self.offers.backends and any(each.failure or each.met_an_outage for each in history.exchanges):
            yield "has an outage, though the store offers no back end to fail"
        races = Counter(exchange.race for exchange in history.exchanges if exchange.race)
        if max(races.values(), default=0) > MAX_RACE_EXCHANGES:
            yield f"has a race of more than {MAX_RACE_EXCHANGES} operations"

    def gaps(self) -> Iterator[str]:
        """What the plan asks for that the evidence does not show."""
        owed = self.plan.owed(self.profile, self.declared)
        if missing := [each.id for each in self._clauses() if each.status == "not_exercised" and each.id in owed]:
            yield f"the evidence does not exercise {', '.join(missing)}"
        required = required_tallies(self.declared, inapplicable(self.declared, self.offers))
        counts = {tallies.ASKED: self._operations + self._unanswered, tallies.UNANSWERED: self._lost}
        seen = Outcome(exercised=dict(self._exercised) | counts, required=tuple(required))
        yield from (why.rstrip(".") for why, _ in unseen(seen))
        if self.profile == "erasure":
            yield from erasure_gaps(self.coverage(self.plan.essentials_only), self.declared)
        if self._operations < (least := self.plan.min_operations):
            yield f"the evidence holds {self._operations:,} judged operations, and the plan requires {least:,}"

    def results(self) -> Results:
        clauses = self._clauses()
        return Results(
            self._operations,
            self._unanswered,
            tuple(
                replace(each, status="fail") if each.id in self._advisories else each
                for each in clauses
                if each.exercised
            ),
            tuple(Untested(each.id, each.reason or NOT_EXERCISED) for each in clauses if not each.exercised),
        )

    def coverage(self, essentials_only: bool = False) -> tuple[Answer, ...]:
        return answers_of(self._outcome(), list(self._advisories.values()), essentials_only=essentials_only)

    def places(self) -> tuple[PlaceResult, ...]:
        return places_of(self._exercised, list(self._advisories.values()), self.coverage())

    @property
    def saw_deleted_text(self) -> bool:
        """Then no more evidence would earn `erasure`."""
        return self.profile == "erasure" and bool(self._advisories)

    def _clauses(self) -> tuple[ClauseResult, ...]:
        return make_report(self._outcome(), target="", seed=0).clauses

    def _outcome(self) -> Outcome:
        reasons = inapplicable(self.declared, self.offers)
        return Outcome(declaration=self.declared, inapplicable=reasons, exercised=dict(self._exercised))


def keyless(declared: Declaration) -> Declaration:
    """The instance that is killed may be a second one, which signs its receipts with a key of its own."""
    return replace(declared, receipts=declared.receipts and replace(declared.receipts, public_key=None))


def _described(violation: Violation, run_id: str) -> str:
    return (
        f"the history {run_id} breaks {violation.clause} at operation {violation.broke.index + 1} "
        f"({violation.broke.operation}): expected {violation.expected}, got {violation.seen}"
    )
