"""Options that several commands share."""

import os
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from memconform_adapters import SetupError
from memconform_adapters.targets import Target

DEFAULT_OUT = Path("memconform-out")
TOKEN_VARIABLE = "MEMCONFORM_TOKEN"
_SECRET_WORDS = ("key", "token", "secret", "password", "dsn", "conn")

TargetName = Annotated[
    str, typer.Argument(metavar="[TARGET]", help="A URL, an adapter's name, module:factory or a .toml file.")
]
Seed = Annotated[int | None, typer.Option(help="Makes the search repeatable. Random if left out.")]
MaxCalls = Annotated[int | None, typer.Option(min=1, help="Store calls for the search. Shrinking comes on top.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="Where reports and traces go.")]
Options = Annotated[
    list[str] | None, typer.Option("--option", "-o", metavar="NAME=VALUE", help="Passed to the adapter. Repeatable.")
]
Headers = Annotated[
    list[str] | None, typer.Option("--header", "-H", metavar="'NAME: VALUE'", help="Sent to a URL target. Repeatable.")
]
Token = Annotated[str | None, typer.Option(help=f"A bearer token for a URL target. Or set {TOKEN_VARIABLE}.")]
Timeout = Annotated[float, typer.Option(min=0.01, help="Seconds to wait for one answer.")]
Tenants = Annotated[
    list[str] | None,
    typer.Option("--tenant", metavar="NAME", help="A tenant to use, where the suite cannot make its own. Give two."),
]
Rate = Annotated[float | None, typer.Option(min=0.01, help="The most calls a second.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show each request and answer, without secrets.")]


def chosen_seed(seed: int | None) -> int:
    return secrets.randbelow(1_000_000) if seed is None else seed


def make_target(
    name: str, options: Sequence[str] | None, headers: Sequence[str] | None, token: str | None, timeout: float
) -> Target:
    sent = _pairs(headers or (), ":", "--header takes 'NAME: VALUE'")
    if token := token or os.environ.get(TOKEN_VARIABLE):
        sent["Authorization"] = f"Bearer {token.strip()}"
    return Target(name, _pairs(options or (), "=", "--option takes NAME=VALUE"), sent, timeout)


def _pairs(texts: Sequence[str], separator: str, usage: str) -> dict[str, str]:
    parts = [text.partition(separator) for text in texts]
    # The text is not quoted back: it may be a secret.
    if not all(name.strip() and found for name, found, _ in parts):
        raise SetupError(usage)
    return {name.strip(): value.strip() for name, _, value in parts}


def public_name(target: Target) -> str:
    """The target without the password or query that a URL may hold."""
    if not target.is_url:
        return target.name
    try:
        url = urlsplit(target.name)
    except ValueError as error:
        raise SetupError(f"the target is not a valid URL: {error}") from None
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"


def replay_arguments(target: Target, tenants: Sequence[str] = ()) -> list[str]:
    """What `memconform replay` needs after the trace, without anything that may be secret."""
    arguments = [public_name(target)]
    for name, value in target.options.items():
        secret = "@" in value or "password" in value.lower() or any(word in name.lower() for word in _SECRET_WORDS)
        arguments += ["--option", f"{name}={'...' if secret else value}"]
    return [*arguments, *(part for tenant in tenants for part in ("--tenant", tenant))]
