"""Runs a plan on a store, and signs the evidence if it meets the plan."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

from memconform_adapters import SetupError
from memconform_adapters.store import Store, Target
from memconform_model.clauses import ALL_CLAUSES
from memconform_model.declaration import Declaration
from memconform_model.profiles import inapplicable, retention

from ..check.checking import run_on
from ..data.arguments import secret_options, without_options
from ..data.events import Listener
from ..data.files import write_whole
from ..data.outcome import INTERRUPTED, NoVerdict, Outcome, merged
from ..data.report import Report
from ..data.settings import Settings
from ..execute.client import StoreClient
from ..execute.clock import wait_for_expiry
from ..parallel.run import LOCAL
from ..reports.verdict import make_report
from .audit import Audit, keyless
from .envelope import sealed
from .evidence import packed
from .plans import CertificationPlan
from .saved_work import Attempt, SavedWork
from .searches import Searches
from .statement import (
    CERTIFICATE_FORMAT,
    DOES_NOT_PROVE,
    PREDICATE_TYPE,
    STATEMENT_TYPE,
    Predicate,
    Product,
    Profile,
    StatedPart,
    Statement,
    about_parts,
    as_stated,
    depth_of,
    how_to_repeat,
)

CERTIFICATE_NAME = "certificate.json"
_RESUME = "Add --resume to go on from where it stopped."


class Certification:
    """One attempt at a profile: `run`, then `conclude`."""

    def __init__(
        self,
        plan: CertificationPlan,
        profile: Profile,
        out: Path,
        arguments: Sequence[str],
        challenge: str = "",
        reaching: Settings | None = None,
    ) -> None:
        """`arguments` name the target, as `memconform replay` takes it.

        `reaching` has the tenants, rate, consent and files. All else is the plan's to say.
        """
        self._plan, self._challenge, self._out, self._arguments = plan, challenge, out, arguments
        self._profile: Profile = profile
        self._settings = replace(reaching or Settings(), fail_fast=True, max_wait=plan.max_wait, skew=plan.max_skew)
        self._audit: Audit | None = None
        self._work: SavedWork | None = None
        #: What is known beside the saved work.
        self._outcomes: list[Outcome] = []
        self._seconds = 0.0

    def run(
        self,
        opening: AbstractContextManager[Store],
        listener: Listener,
        target: Target | None = None,
        gateways: Sequence[str] = (LOCAL,),
        resume: bool = False,
    ) -> None:
        """Workers need the `target`, to open it for themselves."""
        started = time.monotonic()
        search = partial(self._search, listener=listener, target=target, gateways=gateways, resume=resume)
        self._outcomes.append(run_on(opening, search, target))
        self._seconds = round(time.monotonic() - started, 2)

    def _search(
        self, store: Store, listener: Listener, target: Target | None, gateways: Sequence[str], resume: bool
    ) -> Outcome:
        plan, client = self._plan, StoreClient(store, self._settings)
        declared, offers, secret = client.declared, client.capabilities, secret_options(target, store) if target else ()
        reasons = inapplicable(declared, offers)
        self._outcomes.append(Outcome(declaration=declared, inapplicable=reasons, secret_options=secret))
        if obstacles := "; ".join(plan.obstacles(self._profile, declared, offers)):
            raise SetupError(f"this store cannot earn {self._profile}: {obstacles}")
        if (wait := wait_for_expiry(declared)) > plan.max_wait:
            why = f"seeing a record expire takes {wait:,.0f} s on this store, and the plan waits {plan.max_wait:g}"
            raise NoVerdict(f"{why}. Give the store `advance`", "Certify a build of the store that has `advance`.")
        attempt = Attempt(
            suite=version("memconform"),
            arguments=without_options(self._arguments, secret),
            profile=self._profile,
            plan=plan.version,
            challenge=self._challenge,
            declaration=keyless(declared),
            offers=offers,
        )
        self._audit = audit = Audit(plan, self._profile, declared, offers)
        work = SavedWork(self._out, audit)
        if not (resume and work.resume(attempt)):
            work.begin(attempt)
        self._work = work
        if resume:
            self._outcomes.append(Outcome(notes=tuple(_about_resuming(work, declared))))
        searches = Searches(store, audit, work, self._challenge, self._settings, listener)
        if target:
            searches.employ(target, gateways)
        self._outcomes.append(Outcome(notes=tuple(searches.notes)))
        stop = searches.run()
        if stop.stopped.startswith(INTERRUPTED):
            return Outcome(stopped=INTERRUPTED, advice=_RESUME)
        return replace(stop, advice=f"{stop.advice} {_RESUME}".lstrip()) if stop.stopped else stop

    def _parts(self) -> tuple[StatedPart, ...]:
        """None, if each search ran in one piece."""
        parts, stated = self._work.parts if self._work else {}, []
        for part in sorted(parts, key=lambda each: (each.search, each.number)):
            seed, calls = self._plan.seed(self._challenge, part.search, part.number), parts[part].outcome.calls
            stated.append(StatedPart(part.search, part.number, seed, calls, tuple(sorted(part.without))))
        return tuple(stated) if any(part.number for part in parts) else ()

    def conclude(self, key: Ed25519PrivateKey) -> Report:
        """Writes the certificate if it was earned. Only then does the saved work go."""
        audit, work, out, arguments = self._audit, self._work, self._out, self._arguments
        path, notes = out / CERTIFICATE_NAME, (about_parts(parts),) if (parts := self._parts()) else ()
        outcome = merged([*(work.outcomes() if work else ()), *self._outcomes, Outcome(notes=notes)])
        outcome = replace(outcome, seconds=self._seconds)
        declared = outcome.declaration
        owed = self._plan.owed(self._profile, declared) if declared else self._plan.required(self._profile)
        report = make_report(
            outcome,
            target=arguments[0],
            seed=self._plan.seed(self._challenge, 0),
            out=out,
            replay_arguments=arguments,
            excused=ALL_CLAUSES.keys() - owed,
        )
        report = replace(report, command="certify")
        if audit and work and report.verdict == "pass":
            if not (problems := "; ".join([*audit.flaws[:1], *audit.gaps()])):
                self._issue(audit, work, key, path, report)
                work.discard()
                certified = (
                    f"Certified for {self._profile} under plan {self._plan.version}, {depth_of(report.coverage)}"
                )
                return replace(report, summary=f"{retention(audit.declared)} {certified}: {path}".lstrip())
            summary, advice = (
                f"The plan is not met: {problems}. {retention(audit.declared)}".rstrip(),
                "Run `memconform check` with -v to see why, then certify again.",
            )
            report = replace(report, verdict="inconclusive", exit_status=3, summary=summary, advice=advice)
            if audit.saw_deleted_text:
                summary = "Deleted text was seen in the store's files, which rules out erasure"
                report = replace(report, verdict="fail", exit_status=1, summary=summary, advice="")
            profiles = (
                replace(each, status="incomplete") if each.status == "earned" else each for each in report.profiles
            )
            report = replace(report, profiles=tuple(profiles))
        earlier = f" {path} is from an earlier run." if path.exists() else ""
        return replace(report, summary=f"{report.summary.rstrip('.')}. No certificate was issued.{earlier}")

    def _issue(self, audit: Audit, work: SavedWork, key: Ed25519PrivateKey, path: Path, report: Report) -> None:
        files, declared = packed(work.histories), audit.declared
        claim = Predicate(
            format=CERTIFICATE_FORMAT,
            issued_at=datetime.now(UTC).replace(microsecond=0),
            store=Product(declared.name, declared.version),
            target=report.target,
            declaration=declared,
            offers=audit.offers,
            profile=self._profile,
            contract=declared.contract,
            plan=self._plan.version,
            suite=version("memconform"),
            challenge=self._challenge,
            seeds=tuple(self._plan.seed(self._challenge, n) for n in sorted({part.search for part in work.parts})),
            results=audit.results(),
            coverage=as_stated(audit.coverage()),
            retains=declared.retains,
            left_out=report.left_out,
            does_not_prove=DOES_NOT_PROVE,
            to_repeat=how_to_repeat(self._profile, self._plan.version),
            depth=report.depth,
            parts=self._parts(),
            places=as_stated(audit.places()),
        )
        statement = Statement(type=STATEMENT_TYPE, subject=tuple(files), predicate_type=PREDICATE_TYPE, predicate=claim)
        certificate = sealed(statement, key)
        # The certificate goes last, so that at any moment the one in the folder has its evidence.
        for subject, content in files.items():
            write_whole(path.parent / subject.name, content)
        write_whole(path, certificate)


def _about_resuming(work: SavedWork, declared: Declaration) -> Iterator[str]:
    if calls := sum(each.calls for each in work.outcomes()):
        yield f"Resumed after {calls:,} calls. What they showed still counts: leave out --resume to start again."
    else:
        yield f"No work was saved in {work.folder}, so the run began at the start."
    if not declared.disposable and any(not (each.is_last or each.outcome.stopped) for each in work.parts.values()):
        yield "A run that was killed could not clean up, so the records of its last examples may still be in the store."
