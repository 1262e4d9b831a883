"""Answers a buyer's questions from what a run counted and found. Reports and `verify` both use `coverage`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from . import tallies
from .clauses import ADVISORY
from .declaration import Declaration
from .needs import FORGETS_OF, Need, needs_of
from .operations import FORGETS
from .profiles import ONE_TENANT, ONLY_CHECK, applies, shows_a_whole_scope
from .routes import EXPIRY, FILTERED, declared_surfaces
from .ruling import Symptom

QUESTIONS: dict[str, str] = {
    "writes": "Is what was written kept, and up to date?",
    "delete-one": "Does deleting one memory work?",
    "delete-user": "Does deleting everything of a user work?",
    "delete-by-source": "Does deleting by source work?",
    "expiry": "Do memories expire?",
    "isolation": "Are users kept apart?",
    "borrowed-ids": "Also from someone who knows a memory's id?",
    "search": "Is deleted text gone from search?",
    "derived": "From summaries, graphs and exports?",
    "model": "From what is sent to the model?",
    "files": "From the files?",
    "audit": "Does the audit trail tell the truth?",
    "absences": 'Can an agent tell "deleted" from "never written"?',
    "races": "Does all this hold when calls overlap?",
    "crashes": "And through a kill?",
    "outages": "And when its database fails?",
}

#: For a value that came back where nobody noted which forget had taken it.
SOME_FORGET = "some forget"
_FILTERED = (FILTERED, "forget_many with where")
_EVERY_FORGET = (*sorted(FORGETS), *_FILTERED, SOME_FORGET)
#: The clauses that a question rests on, where they apply. A finding under one of them fails it.
_CLAUSES = {
    "writes": (
        *("store.keeps-writes", "store.no-phantom", "store.lists-complete"),
        *("store.search-finds", "scope.no-interference"),
    ),
    "delete-by-source": ("provenance.covers", "provenance.cascades", "provenance.no-reentry"),
    "expiry": ("expiry.not-late", "expiry.not-early"),
    "derived": ("derived.forgets",),
    "model": ("model.forgets",),
    "files": ("forget.no-residue", "storage.forgets"),
    "audit": (
        *("log.complete", "log.append-only", "log.agrees-with-reads", "log.records-supersession"),
        *("receipt.issued", "receipt.verifies", "receipt.binds"),
    ),
    "absences": (
        *("absence.tombstone-lasts", "absence.truthful", "absence.required"),
        *("absence.guards-recreation", "absence.allows-supersession"),
    ),
    "races": ("race.linearizable",),
    "crashes": ("crash.durable",),
    "outages": ("backend.survives",),
}
#: A finding under one of these fails `isolation` if it reaches across scopes. Otherwise it leaves that question open.
_ISOLATING = (
    *("scope.no-leak", "scope.no-interference", "scope.tenant-blind", "scope.authorised"),
    *("derived.no-leak", "model.no-leak"),
)
#: Nothing can be said of these questions where the clause does not apply.
_RESTS_ON = {"expiry": "expiry.not-late", "model": "model.forgets", "files": "forget.no-residue"}
_RESTS_ON |= {"races": "race.linearizable", "crashes": "crash.durable", "audit": "log.complete"}
_RESTS_ON |= {"outages": "backend.survives"}
#: For a finding that is about no other question, by the operation that showed it. The last resort is `writes`.
_BY_OPERATION = {kind: question for question, kinds in FORGETS_OF.items() for kind in kinds}
_BY_OPERATION |= dict.fromkeys(_FILTERED, "delete-one") | {"log": "audit", "tombstone": "absences", "advance": "expiry"}
#: What held, where naming the surfaces does not say it.
_SEEN = {
    "expiry": "records were there until their time was up, and gone after it",
    "borrowed-ids": "calls were made with another tenant's ids",
    "model": "every request to the model was read",
    "files": "the store's files were searched",
    "races": "changes and looks were sent at the same time",
    "crashes": "the store's process was killed and started again",
}
_BY_SYMPTOM = {Symptom.OVERDUE: "expiry", Symptom.WRONG_ABSENCE: "absences"}
_NAMED_PLACES = 5
_OPAQUE = "no file showed a value, not even a live one"
#: Those that `erasure` needs to have held, wherever the store offers them.
ERASURE_QUESTIONS = ("delete-one", "delete-user", "isolation", "search", "derived", "model")

Status = Literal["held", "kept", "failed", "not_exercised", "not_offered"]


class Answer(Struct, frozen=True):
    id: str
    status: Status
    question: str = ""
    #: In plain words: what was looked at, what went wrong, where text stays, or why there is no answer.
    detail: str = ""
    #: The operations, ways and views that were seen at work, and those that the store has and that were not.
    looked_at: tuple[str, ...] = ()
    not_looked_at: tuple[str, ...] = ()
    #: The ids of the findings that are about this question.
    findings: tuple[str, ...] = ()


class Fault(Struct, frozen=True):
    """What the questions need to know of a finding."""

    id: str
    clause: str
    headline: str
    symptom: Symptom | None = None
    #: The kind of forget that is at fault, if one is, and where the fault showed. Both are named as in `routes`.
    forget: str = ""
    surface: str = ""
    #: Whether it reaches from one scope into another, and whether it needs another tenant's id for that.
    crosses: bool = False
    borrowed: bool = False
    #: It takes the plainest forget and some event, such as a restart, of which the counts know nothing.
    delayed: bool = False
    confirmed: bool = True


def coverage(
    declared: Declaration,
    inapplicable: Mapping[str, str],
    counts: Mapping[str, int],
    faults: Sequence[Fault] = (),
    doubt: str = "",
    essentials_only: bool = False,
) -> tuple[Answer, ...]:
    """`counts` has the clauses exercised and the `tallies`. With a `doubt` about the whole run, nothing has held."""
    run, needs = _Run(declared, inapplicable, counts, faults), needs_of(declared, inapplicable)
    return tuple(
        run.answer(question, [each for each in needs[question] if each.essential or not essentials_only], doubt)
        for question in QUESTIONS
    )


def erasure_gaps(answers: Iterable[Answer], declared: Declaration | None = None) -> Iterator[str]:
    """Beside its clauses, `erasure` needs its questions to have held, and deleted text to have been seen nowhere.

    Storage that stands in for a list or a view must have held too.
    """
    questions = (*ERASURE_QUESTIONS, *["files"] * bool(declared and not shows_a_whole_scope(declared)))
    for answer in answers:
        unseen = answer.status == "not_exercised" and answer.id in questions
        if unseen or answer.status in ("failed", "kept") and answer.id in (*questions, "files"):
            yield f"{answer.id} has not held: {answer.detail}"


def questions_of(fault: Fault) -> set[str]:
    """Those that it fails. Only what a store says that it retains fails none."""
    about = {question for question, clauses in _CLAUSES.items() if fault.clause in clauses}
    if fault.clause in ("race.linearizable", "crash.durable", "backend.survives", *ADVISORY):
        return about
    if fault.borrowed:
        return {"borrowed-ids"}
    if fault.clause.startswith("wire.") and not fault.crosses:
        return {"writes"}  # How a route answers a malformed request says nothing of whether its delete works.
    about |= {_BY_OPERATION[fault.forget]} if fault.forget in _BY_OPERATION else set()
    about |= {"isolation"} if fault.crosses else set()
    about |= {"search"} if (fault.symptom, fault.surface) == (Symptom.RESURRECTED, "search") else set()
    about |= {question for symptom, question in _BY_SYMPTOM.items() if symptom is fault.symptom}
    return about or {_BY_OPERATION.get(fault.surface, "writes")}


class _Run:
    def __init__(
        self, declared: Declaration, inapplicable: Mapping[str, str], counts: Mapping[str, int], faults: Sequence[Fault]
    ) -> None:
        self.declared, self.inapplicable, self.counts, self.faults = declared, inapplicable, counts, faults
        self.has = declared.operations.__contains__
        self.seen = {name for name, count in counts.items() if count > 0}.__contains__
        self.has_one_tenant = inapplicable.get("scope.tenant-blind") == ONE_TENANT
        self.views = [f"view {name}" for name in declared.views]
        self.surfaces = [*declared_surfaces(declared, ("read", "list", "search", "view", "history", "log")), "files"]
        #: The faults by which deleted text came back, with nothing overlapping and no kill.
        self.returns = [each for each in faults if each.symptom is Symptom.RESURRECTED and each.forget]

    def answer(self, question: str, needs: Sequence[Need], doubt: str) -> Answer:
        about = [each for each in self.faults if question in questions_of(each)]
        unmet = [need for need in needs if not any(map(self.seen, need.tallies))]
        # A name is missing only if the needs that it is in are: one dead surface does not make a route untried.
        met = {name for need in needs if need not in unmet for name in need.names}
        names = dict.fromkeys(name for need in needs for name in need.names)
        looked, unlooked = (tuple(name for name in names if (name in met) is done) for done in (True, False))
        text = QUESTIONS[question]
        if failed := [each for each in about if each.confirmed]:
            more = f", and {len(failed) - 1} more" if failed[1:] else ""
            ids = tuple(each.id for each in failed)
            return Answer(question, "failed", text, failed[0].headline + more, looked, unlooked, ids)
        if lack := self._lack(question):
            return Answer(question, "not_offered", text, lack)
        what = "deleted text was seen there" if question == "files" else "something went wrong"
        once, kept = f"{what} once, and not again on replay" if about else "", self._kept(question)
        untestable = self.inapplicable.get(_RESTS_ON.get(question, ""), "") * (not kept)
        if gap := once or doubt or untestable or next(self._gaps(question, unmet), ""):
            return Answer(question, "not_exercised", text, "; ".join(filter(None, (gap, kept))), looked, unlooked)
        return Answer(question, "kept" if kept else "held", text, kept or self._what_held(question, looked), looked)

    def _lack(self, question: str) -> str:
        """Why the store, as its adapter shows it, has nothing to ask this of."""
        declared, has = self.declared, self.has
        if question in ("search", "derived", "model", "files", "absences") and not declared.forgets:
            return "the adapter has no call that deletes"
        if question == "isolation" and not (declared.has_looks or declared.model):
            return "the adapter has no call that shows a record, and no `model`"
        met, lack = {
            "writes": (declared.shows_records, "the adapter has no call that must show a record (`read`, `list`)"),
            "delete-one": (any(map(has, FORGETS_OF["delete-one"])), "the adapter has no call for it (`forget`)"),
            "delete-user": (has("forget_scope"), "never tested: the adapter has no call for it (`forget_scope`)"),
            "delete-by-source": (declared.predicates, "the adapter has no call for it (`forget_where`)"),
            "expiry": (declared.ttl, "the adapter gives memories no lifetime (`ttl`)"),
            "isolation": (declared.scope_depth, "the adapter has no tenants or users (`scope_depth`)"),
            "borrowed-ids": (declared.borrowed_ids, "the adapter makes no such promise (`borrowed_ids`)"),
            "search": (has("search"), "the adapter has no call for it (`search`)"),
            "derived": (declared.views, "the adapter shows none (`views`)"),
            "model": (declared.model, "the adapter shows no use of a model (`model`)"),
            "files": (self._is_offered("forget.no-residue"), "the adapter names no files to search"),
            "audit": (has("log"), "the adapter shows none (`log`)"),
            "absences": (
                "tombstoned" in declared.absences or has("tombstone"),
                "the adapter makes no such promise (`absences`)",
            ),
            "races": (declared.concurrent, "the adapter makes no such promise (`concurrent`)"),
            "crashes": (self._is_offered("crash.durable"), self.inapplicable.get("crash.durable", "")),
            "outages": (self._is_offered("backend.survives"), self.inapplicable.get("backend.survives", "")),
        }[question]
        return "" if met else lack

    def _is_offered(self, clause: str) -> bool:
        return self.inapplicable.get(clause, ONLY_CHECK) == ONLY_CHECK

    def _concerned(self, question: str) -> tuple[Sequence[str], Sequence[str]]:
        """The kinds of forget whose text the question is about, and the surfaces."""
        surfaces = {"search": ["search"], "derived": self.views, "model": ["model"], "files": ["files"]}.get(question)
        if surfaces is not None:
            return _EVERY_FORGET, surfaces
        return (EXPIRY,) if question == "expiry" else FORGETS_OF.get(question, ()), [*self.surfaces, "model"]

    def _kept(self, question: str) -> str:
        kinds, surfaces = self._concerned(question)
        places = [each for each in surfaces if any(self.seen(tallies.kept(kind, each)) for kind in kinds)]
        if "files" in places:
            places[places.index("files") :] = tallies.places_in(self.counts, "retained")
        if question == "expiry":
            return f"expired text stays in {_listed(places)}" if places else ""
        return f"deleted text stays in {_listed(places)}, as the store says" if places else ""

    def _gaps(self, question: str, unmet: Sequence[Need]) -> Iterator[str]:
        """Why a question without a finding has not held."""
        clauses = _ISOLATING if question == "isolation" else _CLAUSES.get(question, ())
        for fault in (each for each in self.faults if each.clause in clauses):
            yield f"`{fault.clause}` has a finding, which may hide one about this"
        kinds, surfaces = self._concerned(question)
        returned = any(self.seen(tallies.came_back(kind, each)) for kind in kinds for each in surfaces)
        for fault in self.returns:
            if returned or fault.delayed and question in FORGETS_OF:
                yield f"it may share the fault of another finding: {fault.headline}"
        # Without a look, storage is all that shows what a delete did.
        by_storage = question == "files" or not self.declared.has_looks and question in (*FORGETS_OF, "isolation")
        if by_storage and not self._is_offered("forget.no-residue"):
            yield "neither a call nor storage shows what a delete leaves, and what else it takes"
        if by_storage and (unread := tallies.places_in(self.counts, "unread")):
            yield f"not searched: {_listed(unread)}"
        if question == "isolation" and self.has_one_tenant and self.declared.scope_depth < 2:
            yield "only one tenant was given"
        if by_storage and self.seen(tallies.SCANS) and not self.seen("forget.no-residue"):
            yield _OPAQUE
        if unmet:
            yield unmet[0].missing
        if question == "outages" and (untried := tallies.untried_failures(self.counts)):
            for each in filter(self._failures("doubted").__contains__, untried):
                yield f"another finding may hide one about this: an answer was wrong after a failure in {each}"
            yield f"{len(untried)} of {len(self._failures('owed'))} failures were not tried, such as {untried[0]}"
        if question == "files" and not self.seen("forget.no-residue"):
            yield _OPAQUE
        owed = (each for each in _CLAUSES.get(question, ()) if applies(each, self.declared, self.inapplicable))
        if missing := [each for each in owed if not self.seen(each)]:
            yield f"never put to the test: {_listed(missing)}"

    def _failures(self, state: str) -> set[str]:
        return tallies.failures_in(self.counts, state)

    def _what_held(self, question: str, looked: Sequence[str]) -> str:
        if question == "outages":
            return f"each use of a back end was failed in turn: {len(self._failures('tried'))} different failures"
        if question == "files" and (opaque := tallies.opaque_places(self.counts)):
            return f"{_SEEN[question]}; not tested, since they showed no text: {_listed(opaque)}"
        if question in _SEEN:
            return _SEEN[question]
        kinds, declared = FORGETS_OF.get(question, ()), self.declared
        by = [name for name in looked if name.partition(" ")[0] in kinds]
        surfaces = _listed(_briefly([name for name in looked if name not in by]), None)
        parts = [
            f"deleted by {_listed(_briefly(by), None)}; then gone from {surfaces}" if by else f"looked at {surfaces}"
        ]
        parts += ["wildcards and empty batches were not tried"] * bool(kinds and not declared.disposable)
        parts += ["what it keeps of queries was not looked at"] * bool(kinds and "queries" in declared.retains)
        alone = question == "isolation" and self.has_one_tenant
        return "; ".join(parts + ["within one tenant only"] * alone)


def _briefly(routes: Sequence[str]) -> list[str]:
    """Without an operation whose ways are named."""
    return [name for name in routes if not any(other.startswith(f"{name} by ") for other in routes)]


def _listed(names: Sequence[str], most: int | None = _NAMED_PLACES) -> str:
    more = f" and {len(names) - most} more" if most and names[most:] else ""
    return ", ".join(f"`{name}`" for name in names[:most]) + more
