"""Answers a buyer's questions from what a run counted and found. Reports and `verify` both use `coverage`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from . import tallies
from .declaration import Declaration
from .operations import FORGETS, with_batch
from .profiles import ONLY_CHECK
from .ruling import Symptom

QUESTIONS: dict[str, str] = {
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
}

#: The kinds of forget that each question is about.
_FORGETS = {
    "delete-one": with_batch("forget"),
    "delete-user": ("forget_scope",),
    "delete-by-source": ("forget_where",),
}
#: For a value that came back where nobody noted which forget had taken it.
SOME_FORGET = "some forget"
_EVERY_FORGET = (*FORGETS, tallies.FILTERED, SOME_FORGET)
#: The clauses that a question rests on. Nothing can be said without the first. The others count where they apply.
_CLAUSES = {
    "delete-by-source": ("provenance.covers", "provenance.cascades", "provenance.no-reentry"),
    "expiry": ("expiry.not-late", "expiry.not-early"),
    "derived": ("derived.forgets",),
    "model": ("model.forgets",),
    "files": ("forget.no-residue",),
    "audit": (
        *("log.complete", "log.append-only", "log.agrees-with-reads", "log.records-supersession"),
        *("receipt.issued", "receipt.verifies", "receipt.binds"),
    ),
    "absences": ("absence.tombstone-lasts", "absence.truthful", "absence.required"),
    "races": ("race.linearizable",),
    "crashes": ("crash.durable",),
}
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
#: Those that `erasure` needs to have held, wherever the store offers them.
ERASURE_QUESTIONS = ("delete-one", "delete-user", "isolation", "search", "derived", "model")


class Answer(Struct, frozen=True):
    id: str
    status: Literal["held", "failed", "not_exercised", "not_offered"]
    question: str = ""
    #: In plain words: what was looked at, what went wrong, or why there is no answer.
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
    #: The kind of forget that is at fault, if one is, and where the fault showed. Both are named as in `tallies`.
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
) -> tuple[Answer, ...]:
    """`counts` has the clauses exercised and the `tallies`. With a `doubt` about the whole run, nothing has held."""
    run = _Run(declared, inapplicable, counts, faults)
    return tuple(run.answer(question, doubt) for question in QUESTIONS)


def erasure_gaps(answers: Iterable[Answer]) -> Iterator[str]:
    """Beside its clauses, `erasure` needs a deleted user to have been looked for in each place that shows records."""
    for answer in (each for each in answers if each.id in ERASURE_QUESTIONS):
        places = [name for name in answer.not_looked_at if name not in ("history", "log")]
        if answer.status in ("failed", "not_exercised"):
            yield f"{answer.id} has not held: {answer.detail}"
        elif answer.id == "delete-user" and places:
            yield f"a deleted user was not looked for in {_listed(places)}"


def _about(fault: Fault) -> set[str]:
    if fault.clause in ("race.linearizable", "crash.durable", "forget.no-residue", "forget.retained"):
        return {question for question, clauses in _CLAUSES.items() if fault.clause in clauses}
    if fault.borrowed:
        return {"borrowed-ids"}
    about = {question for question, clauses in _CLAUSES.items() if fault.clause in clauses}
    about |= {question for question, kinds in _FORGETS.items() if fault.forget in kinds}
    about |= {"isolation"} if fault.crosses else set()
    about |= {"search"} if (fault.symptom, fault.surface) == (Symptom.RESURRECTED, "search") else set()
    return about | {question for symptom, question in _BY_SYMPTOM.items() if symptom is fault.symptom}


class _Run:
    def __init__(
        self, declared: Declaration, inapplicable: Mapping[str, str], counts: Mapping[str, int], faults: Sequence[Fault]
    ) -> None:
        self.declared, self.inapplicable, self.faults = declared, inapplicable, faults
        self.has = declared.operations.__contains__
        self.seen = {name for name, count in counts.items() if count > 0}.__contains__
        self.views = [f"view {name}" for name in declared.views if name not in declared.retains]
        #: The faults by which deleted text came back, with nothing overlapping and no kill.
        self.returns = [each for each in faults if each.symptom is Symptom.RESURRECTED and each.forget]

    def answer(self, question: str, doubt: str) -> Answer:
        about = [each for each in self.faults if question in _about(each) or self._also_seen(question, each)]
        looks = self._looks(question)
        looked, unlooked = (tuple(name for name in looks if looks[name] is done) for done in (True, False))
        text = QUESTIONS[question]
        if failed := [each for each in about if each.confirmed]:
            more = f", and {len(failed) - 1} more" if failed[1:] else ""
            ids = tuple(each.id for each in failed)
            return Answer(question, "failed", text, failed[0].headline + more, looked, unlooked, ids)
        if lack := self._lack(question):
            return Answer(question, "not_offered", text, lack)
        once = "something went wrong once, and not again on replay" if about else ""
        if gap := once or doubt or next(self._gaps(question, looks), ""):
            return Answer(question, "not_exercised", text, gap, looked, unlooked)
        return Answer(question, "held", text, self._what_held(question, looked, unlooked), looked, unlooked)

    def _also_seen(self, question: str, fault: Fault) -> bool:
        """A trace is shrunk to the plainest forget and look that show a fault, so the counts speak for the others."""
        if fault not in self.returns:
            return False
        surfaces = {"search": ["search"], "derived": self.views, "model": ["model"]}.get(question)
        kinds = _EVERY_FORGET if surfaces else _FORGETS.get(question, ())
        return any(self.seen(tallies.came_back(kind, each)) for kind in kinds for each in surfaces or [fault.surface])

    def _lack(self, question: str) -> str:
        """Why the store, as its adapter shows it, has nothing to ask this of."""
        declared, has = self.declared, self.has
        if question in ("search", "derived", "model", "files", "absences") and not declared.forgets:
            return "the adapter has no call that deletes"
        if question == "derived" and (kept := [name for name in declared.views if name in declared.retains]):
            return f"the store says that it keeps deleted text in {_listed(kept)}"
        met, lack = {
            "delete-one": (any(map(has, _FORGETS["delete-one"])), "the adapter has no call for it (`forget`)"),
            "delete-user": (has("forget_scope"), "never tested: the adapter has no call for it (`forget_scope`)"),
            "delete-by-source": (declared.predicates, "the adapter has no call for it (`forget_where`)"),
            "expiry": (declared.ttl, "the adapter gives memories no lifetime (`ttl`)"),
            "isolation": (declared.scope_depth, "the adapter has no tenants or users (`scope_depth`)"),
            "borrowed-ids": (declared.borrowed_ids, "the adapter makes no such promise (`borrowed_ids`)"),
            "search": (has("search"), "the adapter has no call for it (`search`)"),
            "derived": (declared.views, "the adapter shows none (`views`)"),
            "model": (declared.model, "the adapter shows no use of a model (`model`)"),
            "files": (self._applies("forget.no-residue"), "the adapter names no files to search"),
            "audit": (has("log"), "the adapter shows none (`log`)"),
            "absences": (
                "tombstoned" in declared.absences or has("tombstone"),
                "the adapter makes no such promise (`absences`)",
            ),
            "races": (declared.concurrent, "the adapter makes no such promise (`concurrent`)"),
            "crashes": (self._applies("crash.durable"), self.inapplicable.get("crash.durable", "")),
        }[question]
        return "" if met else lack

    def _applies(self, clause: str) -> bool:
        return self.inapplicable.get(clause, ONLY_CHECK) == ONLY_CHECK

    def _looks(self, question: str) -> dict[str, bool]:
        """The store's routes that bear on the question, and whether each was put to the test."""
        seen, declared = self.seen, self.declared
        records = [name for name in ("read", "list", "search") if self.has(name)]
        if kinds := [kind for kind in _FORGETS.get(question, ()) if self.has(kind)]:
            trails = [name for name in ("history", "log") if self.has(name) and name not in declared.retains]
            surfaces = [*records, *self.views, *trails, *["model"] * declared.model]
            looks = {kind: any(self._sought([kind], surface) for surface in surfaces) for kind in kinds}
            return looks | self._ways(kinds) | {surface: self._sought(kinds, surface) for surface in surfaces}
        if question == "search" and self.has("search"):
            return {"search": self._sought(_EVERY_FORGET, "search")} | self._ways(["search"])
        if question == "derived":
            return {view: seen(tallies.used(f"derived.forgets in {view[5:]}")) for view in self.views}
        if question == "isolation":
            looks = {name: any(self._apart(each, name) for each in ("tenants", "scopes")) for name in records}
            looks |= {f"view {name}": seen(tallies.used(f"derived.no-leak in {name}")) for name in declared.views}
            return looks | self._ways(records) | ({"model": seen("model.no-leak")} if declared.model else {})
        if question == "audit":
            looks = {"log": seen("log.complete")} if self.has("log") else {}
            return looks | self._ways(["log"]) | ({"receipts": seen("receipt.binds")} if declared.receipts else {})
        if question == "absences":
            telling = {"read": "tombstoned" in declared.absences, "tombstone": self.has("tombstone")}
            clauses = {"read": "absence.truthful", "tombstone": "log.agrees-with-reads"}
            return {name: seen(clauses[name]) for name in telling if telling[name]}
        return {}

    def _sought(self, kinds: Iterable[str], surface: str) -> bool:
        """A log may rightly hold no values, and a model gives no answers. Any other surface must have shown one."""
        alive = surface in ("log", "model") or self.seen(tallies.shown(surface))
        return alive and any(self.seen(tallies.sought(kind, surface)) for kind in kinds)

    def _apart(self, between: str, surface: str) -> bool:
        return self.seen(tallies.shown(surface)) and self.seen(tallies.apart(between, surface))

    def _ways(self, operations: Iterable[str]) -> dict[str, bool]:
        routes = (f"{name} by {way}" for name in operations for way in self.declared.ways.get(name, ()))
        return {route: self.seen(tallies.used(route)) for route in routes}

    def _gaps(self, question: str, looks: dict[str, bool]) -> Iterator[str]:
        """Why a question without a finding has not held."""
        clauses, kinds = _CLAUSES.get(question, ()), _FORGETS.get(question, ())
        # Where only views show a store's records, a forget by source is tested through those.
        if clauses and clauses[0] in self.inapplicable and not (kinds and self._applies("derived.forgets")):
            yield self.inapplicable[clauses[0]]
        if question == "borrowed-ids" and not self.seen(tallies.used("id_from")):
            yield "no call was made with another tenant's id"
        if question == "isolation":
            yield from self._isolation_gaps(looks)
        # One look is enough for a forget, whose answer names the surfaces. Every forget and way must have had one.
        owed = [name for name in looks if not kinds or name.partition(" ")[0] in kinds]
        if missing := [name for name in owed if not looks[name] and name != "model"]:
            yield f"never seen at work: {_listed(missing)}"
        if missing := [each for each in clauses if each not in self.inapplicable and not self.seen(each)]:
            yield f"never put to the test: {_listed(missing)}"
        for fault in self.returns if kinds else ():
            returned = any(self.seen(tallies.came_back(kind, name)) for kind in kinds for name in looks)
            if fault.delayed or returned or not self._sought(kinds, fault.surface):
                yield f"it may share the fault of another kind of delete: {fault.headline}"

    def _isolation_gaps(self, looks: dict[str, bool]) -> Iterator[str]:
        declared = self.declared
        levels = ["tenants"] * (self.inapplicable.get("scope.tenant-blind") != "only one tenant")
        levels += ["scopes"] * (declared.scope_depth > 1)
        if not levels:
            yield "only one tenant was given"
        records = [name for name in ("read", "list", "search") if name in looks]
        for level in levels if records else ():
            if not any(self._apart(level, name) for name in records):
                yield f"no two {level} held records at the same time"
        if "model" in looks and not looks["model"] and "model.no-leak" not in self.inapplicable:
            yield "never put to the test: `model.no-leak`"

    def _what_held(self, question: str, looked: Sequence[str], unlooked: Sequence[str]) -> str:
        if question in _SEEN:
            return _SEEN[question]
        kinds, retains = _FORGETS.get(question, ()), self.declared.retains
        by = [name for name in looked if name.partition(" ")[0] in kinds]
        surfaces = _listed(_briefly([name for name in looked if name not in by]))
        parts = [f"deleted by {_listed(_briefly(by))}; then gone from {surfaces}" if by else f"looked at {surfaces}"]
        parts += [f"not looked at: {_listed(unlooked)}"] if unlooked else []
        parts += [f"but the store keeps deleted text in {_listed(retains)}"] if kinds and retains else []
        alone = question == "isolation" and self.inapplicable.get("scope.tenant-blind") == "only one tenant"
        return "; ".join(parts + ["within one tenant only"] * alone)


def _briefly(routes: Sequence[str]) -> list[str]:
    """Without an operation whose ways are named."""
    return [name for name in routes if not any(other.startswith(f"{name} by ") for other in routes)]


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
