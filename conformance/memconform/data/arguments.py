"""From what a user typed to a `Target`, and back to the arguments of `memconform replay`."""

import os
import secrets
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from memconform_adapters import SetupError
from memconform_adapters.credentials import is_public_header, logins_in, secrets_inside, secrets_of_option
from memconform_adapters.redaction import Redactor
from memconform_adapters.store import Store
from memconform_adapters.targets import Target, check_target

from .settings import Settings

_DEFAULTS = Settings()
DEFAULT_OUT = Path("memconform-out")
TOKEN_VARIABLE = "MEMCONFORM_TOKEN"
DATABASES_VARIABLE = "MEMCONFORM_DATABASES"
SEED_VARIABLE = "MEMCONFORM_SEED"
_LEFT_OUT = "..."
# A shorter secret is in another option's value by chance.
_SECRET_LENGTH_IN_OPTION = 6


def chosen_seed(seed: int | None) -> int:
    if seed is not None:
        return seed
    text = os.environ.get(SEED_VARIABLE, "").strip()
    try:
        return int(text) if text else secrets.randbelow(1_000_000)
    except ValueError:
        raise SetupError(f"{SEED_VARIABLE} must be a whole number, not {text[:40]!r}") from None


def make_target(
    name: str,
    options: Sequence[str] | None,
    headers: Sequence[str] | None,
    token: str | None,
    timeout: float,
    model_port: int = 0,
    destructive: bool = False,
    databases: Sequence[str] | None = None,
) -> Target:
    sent = _pairs(headers or (), ":", "--header takes 'NAME: VALUE'")
    if token := token or os.environ.get(TOKEN_VARIABLE):
        sent["Authorization"] = f"Bearer {token.strip()}"
    given = _pairs(options or (), "=", "--option takes NAME=VALUE")
    target = Target(
        name, given, sent, timeout, model_port, disposable_only=not destructive, databases=tuple(databases or ())
    )
    check_target(target)
    _require_filled_in(target)
    return target


def _require_filled_in(target: Target) -> None:
    """Run as it was printed, a replay command would test another store than the one that failed."""
    if _LEFT_OUT in target.databases:
        raise SetupError(f"a database's URL is secret, so it was printed as `{_LEFT_OUT}`. Give it after --database")
    query = dict(pair.partition("=")[::2] for pair in _query_of(target))
    for kind, given in (("option", target.options), ("header", target.headers), ("URL's parameter", query)):
        for name in (name for name, value in given.items() if value == _LEFT_OUT):
            raise SetupError(f"the {kind} `{name}` may be secret, so it was printed as `{_LEFT_OUT}`. Give its value")


def _query_of(target: Target) -> list[str]:
    query = _without_login(target.name).partition("?")[2] if target.is_url else ""
    return query.split("&") if query else []


def _without_login(url: str) -> str:
    for login in logins_in(url):
        url = url.replace(f"{login}@", "", 1)
    return url


def _pairs(texts: Sequence[str], separator: str, usage: str) -> dict[str, str]:
    parts = [text.partition(separator) for text in texts]
    # The text is not quoted back: it may be a secret.
    if not all(name.strip() and found for name, found, _ in parts):
        raise SetupError(usage)
    return {name.strip(): value.strip() for name, _, value in parts}


def public_name(target: Target) -> str:
    """The target without the password or query that a URL may hold."""
    if not target.is_url:
        return Redactor(secrets_inside(target.name)).masked(target.name)
    try:
        url = urlsplit(_without_login(target.name))
    except ValueError as error:
        raise SetupError(f"the target is not a valid URL: {error}") from None
    return f"{url.scheme}://{url.netloc}{url.path}"


def replay_arguments(target: Target, settings: Settings = _DEFAULTS) -> list[str]:
    """What `memconform replay` needs after the trace, with `...` for anything that may be secret."""
    redactor = Redactor(target.secrets, _SECRET_LENGTH_IN_OPTION)
    query = "&".join(f"{pair.partition('=')[0] if '=' in pair else ''}={_LEFT_OUT}" for pair in _query_of(target))
    arguments = [public_name(target) + (query and f"?{query}")]
    for name, value in target.options.items():
        shown = redactor.masked(value)
        secret = shown != value or "@" in value or "password" in value.lower() or secrets_of_option(name, value)
        arguments += ["--option", f"{name}={_LEFT_OUT if secret else value}"]
    # Without its token a replay is refused, which says enough, and the environment may give it.
    for name in (name for name in target.headers if name.lower() != "authorization"):
        arguments += ["--header", f"{name}: {target.headers[name] if is_public_header(name) else _LEFT_OUT}"]
    arguments += ["--model-port", str(target.model_port)] if target.model_port else []
    for flag, values in (("--tenant", settings.tenants), ("--files", settings.files)):
        arguments += (part for value in values for part in (flag, value))
    arguments += ["--database", _LEFT_OUT] * len(target.databases)
    return arguments + ["--destructive"] * settings.destructive


def secret_options(target: Target, store: Store) -> tuple[str, ...]:
    """The options that only the opened store knows to be secret, as when its adapter names them."""
    options = target.options.items()
    return tuple(name for name, value in options if store.without_secrets(value, _SECRET_LENGTH_IN_OPTION) != value)


def without_options(arguments: Sequence[str], names: Sequence[str]) -> tuple[str, ...]:
    named = (each.partition("=")[0] for each in arguments)
    return tuple(f"{name}={_LEFT_OUT}" if name in names else each for name, each in zip(named, arguments, strict=True))
