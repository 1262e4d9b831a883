"""Runs a plan on a store, and signs the evidence if it meets the plan."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

from memconform_adapters import SetupError
from memconform_adapters.store import Store, Target
from memconform_model.clauses import ADVISORY, ALL_CLAUSES
from memconform_model.history import History
from memconform_model.profiles import inapplicable, retention

from ..check.checking import run_on
from ..check.search import search
from ..data.events import Event, ExampleJudged, Listener, Progress
from ..data.files import write_whole
from ..data.outcome import NoVerdict, Outcome, merged
from ..data.report import Report
from ..data.settings import Settings
from ..execute.client import StoreClient
from ..execute.clock import wait_for_expiry
from ..reports.verdict import make_report
from .audit import Audit
from .envelope import sealed
from .evidence import packed, without_others
from .plans import CertificationPlan
from .statement import (
    CERTIFICATE_FORMAT,
    DOES_NOT_PROVE,
    PREDICATE_TYPE,
    STATEMENT_TYPE,
    Predicate,
    Product,
    Profile,
    Statement,
    as_stated,
    depth_of,
    how_to_repeat,
)

CERTIFICATE_NAME = "certificate.json"


class Certification:
    """One attempt at a profile: `run`, then `conclude`."""

    def __init__(
        self, plan: CertificationPlan, profile: Profile, challenge: str = "", reaching: Settings | None = None
    ) -> None:
        """`reaching` has the tenants, rate, consent and files. All else is the plan's to say."""
        self._plan, self._challenge = plan, challenge
        self._profile: Profile = profile
        self._settings = replace(reaching or Settings(), fail_fast=True, max_wait=plan.max_wait, skew=plan.max_skew)
        self._audit: Audit | None = None
        self._outcomes: list[Outcome] = []
        self._histories: list[bytes] = []
        self._seeds: list[int] = []

    def run(self, opening: AbstractContextManager[Store], listener: Listener, target: Target | None = None) -> None:
        self._outcomes.append(run_on(opening, lambda store: self._search(store, listener), target))

    def _search(self, store: Store, listener: Listener) -> Outcome:
        # A plan is the same for every store, so a user's own rules have no part in it.
        store.machine = None
        plan, client = self._plan, StoreClient(store, self._settings)
        self._outcomes.append(
            Outcome(declaration=client.declared, inapplicable=inapplicable(client.declared, client.capabilities))
        )
        if obstacles := "; ".join(plan.obstacles(self._profile, client.declared, client.capabilities)):
            raise SetupError(f"this store cannot earn {self._profile}: {obstacles}")
        if (wait := wait_for_expiry(client.declared)) > plan.max_wait:
            why = f"seeing a record expire takes {wait:,.0f} s on this store, and the plan waits {plan.max_wait:g}"
            raise NoVerdict(f"{why}. Give the store `advance`", "Certify a build of the store that has `advance`.")
        self._audit = audit = Audit(plan, self._profile, client.declared, client.capabilities)
        for number in range(plan.max_searches):
            self._seeds.append(plan.seed(self._challenge, number))
            calls = plan.further_calls if number else plan.calls
            recorder = replace(listener, tell=partial(self._record, listener, audit))
            outcome = search(store, replace(self._settings, seed=self._seeds[-1], max_calls=calls), recorder)
            self._outcomes.append(outcome)
            wrong = any(each.clause not in ADVISORY for each in (*outcome.findings, *outcome.unconfirmed))
            if wrong or outcome.stopped or audit.flaws or audit.saw_deleted_text or not any(audit.gaps()):
                break
        return Outcome()

    def _record(self, shown: Listener, audit: Audit, event: Event) -> None:
        match event:
            case ExampleJudged(history) if history.exchanges:
                self._histories.append(msgspec.json.encode(without_others(history)))
                # From its encoded form, which is what `verify` will have.
                audit.add(msgspec.json.decode(self._histories[-1], type=History))
            case Progress(fraction, calls):
                event = Progress(fraction, calls + sum(earlier.calls for earlier in self._outcomes))
        shown.tell(event)

    def conclude(self, key: Ed25519PrivateKey, out: Path, arguments: Sequence[str]) -> Report:
        """Writes the certificate if it was earned. `arguments` name the target, as `memconform replay` takes it."""
        audit, path = self._audit, out / CERTIFICATE_NAME
        outcome = replace(merged(self._outcomes), seconds=round(sum(each.seconds for each in self._outcomes), 2))
        contract = outcome.declaration.contract if outcome.declaration else 1
        report = make_report(
            outcome,
            target=arguments[0],
            seed=self._plan.seed(self._challenge, 0),
            out=out,
            replay_arguments=arguments,
            excused=ALL_CLAUSES.keys() - self._plan.required(self._profile, contract),
        )
        report = replace(report, command="certify")
        if audit and report.verdict == "pass":
            if not (problems := "; ".join([*audit.flaws[:1], *audit.gaps()])):
                self._issue(audit, key, path, report)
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

    def _issue(self, audit: Audit, key: Ed25519PrivateKey, path: Path, report: Report) -> None:
        files, declared = packed(self._histories), audit.declared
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
            seeds=tuple(self._seeds),
            results=audit.results(),
            coverage=as_stated(audit.coverage()),
            retains=declared.retains,
            left_out=report.left_out,
            does_not_prove=DOES_NOT_PROVE,
            to_repeat=how_to_repeat(self._profile, self._plan.version),
            depth=report.depth,
        )
        statement = Statement(type=STATEMENT_TYPE, subject=tuple(files), predicate_type=PREDICATE_TYPE, predicate=claim)
        certificate = sealed(statement, key)
        # The certificate goes last, so that at any moment the one in the folder has its evidence.
        for subject, content in files.items():
            write_whole(path.parent / subject.name, content)
        write_whole(path, certificate)
