"""Checks a certificate offline. Nothing that follows from the evidence is taken from the statement."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from msgspec.structs import replace

from memconform_adapters import SetupError
from memconform_model.coverage import Answer
from memconform_model.declaration import InvalidDeclaration, parse_declaration

from ..data.report import PlaceResult
from ..reports.summary import status_word
from .audit import Audit
from .envelope import read_statement
from .evidence import read_histories
from .plans import CURRENT_PLAN, PLANS, CertificationPlan
from .statement import Predicate, Product, Results, as_stated

_MAX_PROBLEMS_SHOWN = 5
#: For each earlier format, the last plan that a certificate of it can be under.
_LAST_PLANS = {1: 2, 2: 3}
#: The rules for "held" were corrected with this format, and two more clauses apply to a store with only views.
_CORRECTED = 3


def verified(
    path: Path,
    key: Ed25519PublicKey,
    profile: str | None = None,
    challenge: str | None = None,
    required: Collection[str] = (),
) -> Predicate:
    """What the certificate claims, with the results and answers as worked out here.

    Raises SetupError if it does not hold, or if one of the `required` questions has not.
    """
    statement = read_statement(path, key)
    claim = statement.predicate
    if claim.plan not in PLANS:
        raise SetupError(f"the certificate is under plan {claim.plan}; this release knows 1 to {max(PLANS)}. Upgrade")
    if profile is not None and claim.profile != profile:
        raise SetupError(f"the certificate is for the profile {claim.profile}, not {profile}")
    if challenge is not None and claim.challenge != challenge:
        raise SetupError(f"the certificate answers the challenge {claim.challenge!r}, not {challenge!r}")
    plan = PLANS[claim.plan]
    _require_none(list(_contradictions(claim, plan)))
    audit = Audit(plan, claim.profile, claim.declaration, claim.offers)
    for subject in statement.subject:
        for history in read_histories(path.parent, subject):
            audit.add(history)
            _require_none(audit.flaws)
    _require_none(list(audit.gaps()))
    _require_none(list(_misstatements(claim, audit.results(), plan)))
    answers, places = audit.coverage(), audit.places()
    _require_none([*_wrong_answers(claim, as_stated(answers)), *_wrong_places(claim, as_stated(places))])
    unmet = (each for each in answers if each.id in required and each.status != "held")
    if problems := [f"{each.id} is required. {each.question} {status_word(each)}: {each.detail}" for each in unmet]:
        raise SetupError("; ".join(problems))
    return replace(claim, results=audit.results(), coverage=answers, places=places, retains=claim.declaration.retains)


def _contradictions(claim: Predicate, plan: CertificationPlan) -> Iterator[str]:
    try:
        declared = parse_declaration(claim.declaration)
    except InvalidDeclaration as error:
        yield f"the declaration is invalid: {error}"
        return
    if claim.store != Product(declared.name, declared.version):
        yield "the store that it names is not the one in its declaration"
    if _LAST_PLANS.get(claim.format, claim.plan) < claim.plan <= CURRENT_PLAN.version:
        yield f"no certificate under plan {claim.plan} has format {claim.format}"
    if claim.retains != declared.retains and (claim.format > 1 or claim.retains):
        yield "its `retains` is not that of its declaration"
    for obstacle in plan.obstacles(claim.profile, declared, claim.offers):
        yield f"the store cannot earn {claim.profile}: {obstacle}"
    if claim.seeds != tuple(plan.seed(claim.challenge, n) for n in range(min(len(claim.seeds), plan.max_searches))):
        yield "its seeds are not those that the plan derives from its challenge"
    stated = {(part.search, part.number): part.seed for part in claim.parts if 0 <= part.search < len(claim.seeds)}
    if len(stated) < len(claim.parts) or any(seed != plan.seed(claim.challenge, *at) for at, seed in stated.items()):
        yield "the seeds of its parts are not those that the plan derives from its challenge"


def _misstatements(claim: Predicate, counted: Results, plan: CertificationPlan) -> Iterator[str]:
    stated, found = ({each.id: each for each in results.clauses} for results in (claim.results, counted))
    owed = plan.owed(claim.profile, claim.declaration)
    if claim.format < _CORRECTED and not claim.declaration.shows_records:
        owed = [clause for clause in owed if clause not in ("forget.exact", "scope.tenant-blind")]
    if omitted := [clause for clause in owed if clause in found and clause not in stated]:
        yield f"the statement leaves out {', '.join(omitted)}"
    elif unfounded := [clause for clause in stated if clause not in found]:
        yield f"the evidence does not exercise {', '.join(unfounded)}, which the statement lists as tested"
    # Another release may count differently. Its figures are then not shown, and the plan is met all the same.
    elif claim.suite == version("memconform") and claim.results != counted:
        differing = [clause for clause in found if stated.get(clause) != found[clause]]
        yield f"the statement's results are not those of the evidence: {', '.join(differing) or 'its totals'}"


def _wrong_answers(claim: Predicate, found: Sequence[Answer]) -> Iterator[str]:
    if claim.format == 1 and not claim.coverage:
        return
    if claim.suite == version("memconform"):
        pairs = itertools.zip_longest(claim.coverage, found)
        wrong = [(counted or stated).id for stated, counted in pairs if stated != counted]
    else:  # Another release may count differently. It may not call anything better than it is.
        said = {(each.id, each.status) for each in claim.coverage}
        overstated = (each for each in found if each.status != "held" and (each.id, "held") in said)
        wrong = [each.id for each in overstated if claim.format >= _CORRECTED or each.status == "not_offered"]
        wrong += [each.id for each in found if each.status == "failed" and (each.id, "failed") not in said]
    if wrong:
        yield f"the statement's coverage is not that of the evidence: {', '.join(dict.fromkeys(wrong))}"


def _wrong_places(claim: Predicate, found: Sequence[PlaceResult]) -> Iterator[str]:
    if claim.places is None:
        return
    if claim.suite == version("memconform"):
        wrong = set(claim.places).symmetric_difference(found)
    else:  # As for the answers.
        stated, counted = ({(each.name, each.status) for each in places} for places in (claim.places, found))
        wrong = {each for each in claim.places if each.status == "held" and (each.name, "held") not in counted}
        wrong |= {each for each in found if each.status == "failed" and (each.name, "failed") not in stated}
    if names := sorted({each.name for each in wrong})[:_MAX_PROBLEMS_SHOWN]:
        yield f"the statement's places are not those of the evidence: {', '.join(names)}"


def _require_none(problems: list[str]) -> None:
    if problems:
        raise SetupError("; ".join(problems[:_MAX_PROBLEMS_SHOWN]))
