"""`memconform certify`"""

import os
from pathlib import Path
from typing import Annotated

import typer

from memconform_adapters import SetupError
from memconform_adapters.store import DEFAULT_TIMEOUT

from ..certify.plans import CURRENT_PLAN, PLANS
from ..certify.statement import MAX_CHALLENGE_LENGTH, Profile
from ..check.checking import opened
from ..data.settings import Settings
from ..parallel.run import gateways_for
from ..reports.terminal import showing_progress
from . import options
from .ending import finish


def certify(
    profile: Annotated[Profile, typer.Option(help="The profile to certify.")],
    key: Annotated[Path, typer.Option(metavar="FILE", help="The Ed25519 private key that signs, in PEM.")],
    target: options.TargetName = "reference",
    challenge: Annotated[str, typer.Option(help="A buyer's text, from which the seeds are derived.")] = "",
    out: options.Out = options.DEFAULT_OUT,
    workers: options.Workers = None,
    tx: options.Gateways = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the work that a stopped run saved.")] = False,
    option: options.Options = None,
    header: options.Headers = None,
    token: options.Token = None,
    tenant: options.Tenants = None,
    rate: options.Rate = None,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
    verbose: options.Verbose = False,
    model_port: options.ModelPort = 0,
    destructive: options.Destructive = False,
    files: options.Files = None,
    database: options.Databases = None,
    plan: Annotated[
        int, typer.Option(min=1, max=CURRENT_PLAN.version, help="An older plan, to repeat the run of a certificate.")
    ] = CURRENT_PLAN.version,
) -> None:
    """Run the fixed plan for a profile, and sign a certificate if the store passes."""
    from ..certify.certifying import Certification
    from ..certify.keys import read_private_key

    # Whatever can go wrong after the run is tried before it.
    signing_key = read_private_key(key)
    if len(challenge) > MAX_CHALLENGE_LENGTH or not "".join(challenge.split()).isprintable():
        raise SetupError(f"--challenge takes printable text of up to {MAX_CHALLENGE_LENGTH:,} characters")
    store = options.make_target(target, option, header, token, timeout, model_port, destructive, database)
    tenants = tuple(dict.fromkeys(tenant or ()))
    reaching = Settings(tenants=tenants, rate=rate, destructive=destructive, files=tuple(files or ()))
    arguments = options.replay_arguments(store, reaching)
    gateways = gateways_for(workers, tx or ())
    _require_writable(out)
    certification = Certification(PLANS[plan], profile, out, arguments, challenge.strip(), reaching)
    with showing_progress(verbose) as listener:
        certification.run(opened(store), listener, store, gateways, resume)
    report = certification.conclude(signing_key)
    finish(report, out, verbose)


def _require_writable(out: Path) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"cannot make the folder {out}: {error.strerror}") from None
    if not os.access(out, os.W_OK):
        raise SetupError(f"cannot write in {out}")
