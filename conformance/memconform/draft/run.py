"""From the description of an API to the text of its adapter."""

from dataclasses import dataclass
from pathlib import Path

from memconform_adapters import SetupError
from memconform_adapters.credentials import secrets_of
from memconform_adapters.targets import Target

from ..probe.edits import Tables, line
from ..probe.run import Findings, probe_tables
from .drafting import Draft, Drafter
from .families import families_of
from .guesses import guesses
from .owners import Api, credential_header
from .sources import Source
from .trying import tried_draft
from .writing import text_of

URL_VARIABLE = "STORE_URL"
_TO_DECLARE = (
    "Add `concurrent = true` if calls may overlap: races are then tested, and workers can share the server.",
    "Add `model = true` if the server asks a language model or an embedder: see docs/models.md.",
)
_IF_NOT_TRIED = (
    "Add `disposable = true` if the store holds nobody's data.",
    "Add `settle = 1` if a change takes up to a second to show.",
)


@dataclass(frozen=True)
class Drafted:
    text: str
    draft: Draft
    #: None if it was not tried.
    works: bool | None


def drafted(source: Source, file: Path, target: Target, disposable: bool) -> Drafted:
    api, headers = Api(source.endpoints), {name.lower() for name in target.headers}
    if not (families := families_of(api)):
        kind = "tools" if "mcp" in source.tables else "routes"
        raise SetupError(
            f"no memory API was found among the {len(source.endpoints):,} {kind}: that takes one that writes a text, "
            "one that shows it, and one that deletes it. Nothing was written. For a file to fill in by hand, run "
            "`memconform init` without --from or --mcp"
        )

    def attempt(tables: Tables) -> Findings:
        return probe_tables(_with_server(tables, source, disposable), file, target, endpoints=source.endpoints)

    works: bool | None = None
    if disposable:
        draft, family, works = tried_draft(api, families, headers, attempt)
    else:
        draft, family = Drafter(api, families[0], next(guesses(api, families[0], headers))).draft, families[0]
    if not works:
        _with_server(draft.tables, source, disposable)
        if "server" in draft.tables:
            draft.tables["server"]["persistent"] = False
            draft.say(
                "server", "Take `persistent` out if records outlast a restart. Restarts and kills are then tested."
            )
    if others := [str(each.write.endpoint) for each in families[:4] if each is not family]:
        draft.say("write", f"Other candidates: {', '.join(others)}.")
    if (header := credential_header(family.write.endpoint)) and "headers" not in draft.tables["http"]:
        from_the_environment = line(("headers", header[0]), header[1] + "{{ env.STORE_TOKEN }}")
        draft.say("http", f"Give credentials with --token or --header, or add: {from_the_environment}")
    _explain(draft, source, works)
    return Drafted(text_of(draft), draft, works)


def _with_server(tables: Tables, source: Source, disposable: bool) -> Tables:
    tables["format"] = 1
    tables["declaration"] |= {"disposable": True} if disposable else {}
    for name, table in source.tables.items():
        tables[name] = table | tables.get(name, {})
    if "mcp" in tables:  # A tool has no status to tell a name that it cannot take from any other failure.
        tables["mcp"]["outcomes"] = [{"error": True, "then": "invalid"}]
    return tables


def _explain(draft: Draft, source: Source, works: bool | None) -> None:
    how = {
        None: "It has not been tried.",
        True: "Each call was tried on the server.",
        False: "It did not work when it was tried.",
    }
    draft.say("", f"A memconform adapter, drafted from the description of the API. {how[works]}")
    draft.say("", "After a change, `memconform probe` shows each request and reply. docs/toml.md has every key.")
    for advice in (*_TO_DECLARE, *_IF_NOT_TRIED * (works is None)):
        draft.say("declaration", advice)
    if not source.has_address:
        draft.say("http", "Unsure: put your server's address in `url`.")
    connection = draft.tables.get("http") or draft.tables["mcp"]
    if secrets_of(connection.get("url", ""), {}):
        connection["url"] = f"{{{{ env.{URL_VARIABLE} }}}}"
        draft.say(
            "http" if "http" in draft.tables else "mcp", f"The URL may hold a secret, so set {URL_VARIABLE} to it."
        )
