"""`memconform serve`"""

import re
from pathlib import Path
from typing import Annotated

import typer

from memconform_adapters import SetupError
from memconform_adapters.targets import WITH_LEDGER, open_target
from memconform_adapters.withholding import show_withheld

from ..reports.terminal import log_line
from . import options

#: Longer than a Ledger waits for a lock, or a store for its LLM.
_TIMEOUT_SECONDS = 120.0


def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1; 0 picks a free one.")] = 8765,
    db: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep the data here. Without it the store is disposable.")
    ] = None,
    proof: Annotated[
        str | None, typer.Option(help="The receipts' proof in a new database: merkle (default), signature or chain.")
    ] = None,
    token: Annotated[
        list[str] | None, typer.Option(metavar="SECRET", help="A bearer token for every tenant. Repeatable.")
    ] = None,
    tenant_token: Annotated[
        list[str] | None, typer.Option(metavar="TENANT=SECRET", help="A bearer token for one tenant. Repeatable.")
    ] = None,
    target: options.TargetName = "reference",
    option: options.Options = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Log the text of the store's errors too.")] = False,
) -> None:
    """Serve the reference store, or a target such as ledger+langgraph-sqlite, over HTTP on loopback."""
    tokens = _tokens(token or [], tenant_token or [])
    show_withheld(log_line if verbose else None)
    # Imported late, so that other commands do not wait for FastAPI.
    from memconform_adapters.reference import server

    if target == "reference" and not option:
        server.serve(port, db, proof, tokens, log_line)
    elif db or proof:
        raise SetupError("--db and --proof are for the reference store alone. Give a target's settings with --option")
    else:
        named = options.make_target(target, option, None, None, _TIMEOUT_SECONDS)
        if target.startswith(WITH_LEDGER) and "record" not in named.options:
            raise SetupError(
                "a Ledger that is served needs a record that lasts: --option record=FILE, from `create_record`"
            )
        server.serve_store(lambda: open_target(named), port, tokens, log_line)


def _tokens(for_all: list[str], bound: list[str]) -> dict[str, str | None]:
    grants: list[tuple[str, str | None]] = [(secret, None) for secret in for_all]
    for entry in bound:
        name, separator, secret = entry.partition("=")
        if not name or not separator:
            raise SetupError("--tenant-token takes TENANT=SECRET")
        grants.append((secret, name))
    tokens: dict[str, str | None] = {}
    for secret, tenant in grants:
        if not re.fullmatch(r"[!-~]+", secret):
            raise SetupError("a token is one or more ASCII characters, without spaces")
        if tokens.setdefault(secret, tenant) != tenant:
            raise SetupError("one token is given for two different tenants")
    return tokens
