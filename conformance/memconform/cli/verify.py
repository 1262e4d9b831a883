"""`memconform verify`"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from memconform_adapters import SetupError
from memconform_adapters.drivers.spelling import suggestion
from memconform_model.coverage import QUESTIONS
from memconform_model.profiles import retention

from ..certify.plans import CURRENT_PLAN
from ..certify.statement import DOES_NOT_PROVE, NOT_EXERCISED, Predicate, Profile, about_parts, depth_of, how_to_repeat
from ..reports.places import out_of_sight
from ..reports.summary import never_called, not_applicable
from ..reports.terminal import print_answers, print_places
from ..reports.text import depth_lines, one_line


def verify(
    certificate: Annotated[Path, typer.Argument(metavar="CERTIFICATE", help="With its evidence beside it.")],
    public_key: Annotated[Path, typer.Option(metavar="FILE", help="The signer's Ed25519 public key, in PEM.")],
    profile: Annotated[Profile | None, typer.Option(help="Accept only a certificate for this profile.")] = None,
    challenge: Annotated[str | None, typer.Option(help="Accept only a certificate that answers this text.")] = None,
    require: Annotated[
        list[str] | None,
        typer.Option(metavar="QUESTION", help=f"Accept it only if this held. Repeatable: {', '.join(QUESTIONS)}."),
    ] = None,
) -> None:
    """Check a certificate offline, and judge its evidence again. Exits 0 if it holds, and 1 if not."""
    from ..certify.keys import fingerprint, read_public_key
    from ..certify.verifying import verified

    required = [name.strip() for names in require or () for name in names.split(",")]
    for name in (name for name in required if name not in QUESTIONS):
        raise SetupError(f"--require: there is no question {name!r}. {suggestion(name, QUESTIONS)}")
    try:
        key = read_public_key(public_key)
        claim = verified(certificate, key, profile, challenge and challenge.strip(), required)
    except SetupError as error:
        typer.echo(one_line(f"NOT VERIFIED: {error}"), err=True)
        raise typer.Exit(1) from None
    name = f"{claim.store.name} {claim.store.version}".strip() or "no name declared"
    typer.echo(f"{'Store':<11}{one_line(name)}\n")
    print_answers(claim.coverage)
    typer.echo()
    print_places(places := claim.places or (), out_of_sight(places, claim.coverage))
    for line in _account(claim, fingerprint(key)):
        typer.echo(one_line(line))


def _account(claim: Predicate, signer: str) -> Iterator[str]:
    results, declared = claim.results, claim.declaration
    slack = f", slack {declared.ttl.slack}" if declared.ttl else ""
    facts = {
        "Retains": retention(declared) or "no deleted text, by its own word",
        "Left out": never_called(claim.left_out, "the certificate") or "no route is named; the store may have others",
        "Leeway": f"settle {declared.settle}{slack}",
        "Target": claim.target,
        "Issued": claim.issued_at.isoformat(),
        "Signed by": f"the key with SHA-256 {signer}",
        "Versions": f"contract {claim.contract}, plan {claim.plan}, memconform {claim.suite}",
        "Challenge": repr(claim.challenge) if claim.challenge else "none",
        "Evidence": f"{results.operations:,} operations judged again, {results.unanswered:,} more unanswered",
    }
    if claim.depth:
        facts["Depth"] = "by the signer's word: " + " ".join(depth_lines(claim.depth)).removeprefix("Depth: ")
    if claim.parts:
        facts["Parts"] = f"by the signer's word: {about_parts(claim.parts)}"
    yield from (f"{name:<11}{value}" for name, value in facts.items())
    yield ""
    for clause in results.clauses:
        yield f"  {clause.id:<29}{'pass' if clause.status == 'pass' else 'fail (advisory)':<16}{clause.exercised:>7,}"
    missed = [each for each in results.not_tested if each.reason == NOT_EXERCISED]
    yield from (f"  {clause.id:<29}{'not tested':<16}{clause.reason}" for clause in missed)
    yield f"  {not_applicable([each.reason for each in results.not_tested if each not in missed])}"
    yield from ("", "This certificate does not prove:", *(f"  - {limit}" for limit in DOES_NOT_PROVE))
    yield "To trust nobody, read the vendor's adapter and run the same plan on an account of your own:"
    yield from ("  memconform keygen", f"  {how_to_repeat(claim.profile, claim.plan)}", "")
    older = f" Plan {CURRENT_PLAN.version} is newer." if claim.plan < CURRENT_PLAN.version else ""
    yield f"VERIFIED: profile {claim.profile} under plan {claim.plan}, {depth_of(claim.coverage)}.{older}"
