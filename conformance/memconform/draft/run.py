"""From the description of an API to the text of its adapter."""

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

URL_VARIABLE = "STORE_URL"
_NOT_FOUND = {"error": True, "contains": "not found", "then": "absent"}
_TO_DECLARE = (
    "Add `concurrent = true` if calls may overlap: races are then tested, and workers can share the server.",
    "Add `model = true` if the server asks a language model or an embedder: see docs/models.md.",
)
_IF_NOT_TRIED = (
    "Add `disposable = true` if the store holds nobody's data.",
    "Add `settle = 1` if a change takes up to a second to show.",
)


def drafted(source: Source, file: Path, target: Target, disposable: bool) -> Draft:
    api, headers = Api(source.endpoints), {name.lower() for name in target.headers}
    families = families_of(api, disposable)

    def attempt(tables: Tables) -> Findings:
        return probe_tables(_with_server(tables, source, disposable), file, target, endpoints=source.endpoints)

    untried = (Drafter(api, each, guess).draft for each in families for guess in guesses(api, each, headers))
    usable = (each for each in untried if each.can_be_checked)
    if not (draft := tried_draft(api, families, headers, attempt) if disposable else next(usable, None)):
        kind = "tools" if "mcp" in source.tables else "routes"
        raise SetupError(
            f"no memory API was found among the {len(source.endpoints):,} {kind}: that takes one that writes a text, "
            "one that shows it, and one that deletes it. Nothing was written. For a file to fill in by hand, run "
            "`memconform init` without --from or --mcp"
        )
    write = draft.chosen["write"].endpoint
    if not draft.works:
        _with_server(draft.tables, source, disposable)
        if "server" in draft.tables:
            draft.tables["server"]["persistent"] = False
            draft.say(
                "server", "Take `persistent` out if records outlast a restart. Restarts and kills are then tested."
            )
    if "mcp" in draft.tables and (read := draft.tables.get("read")):
        # As a route has its 404. A tool may say so only now and then, where the trial did not see it.
        rules = read.setdefault("outcomes", [])
        rules += [] if any(each.get("error") for each in rules) else [_NOT_FOUND]
    if others := [str(each.write.endpoint) for each in families[:4] if each.write.endpoint is not write]:
        draft.say("write", f"Other candidates: {', '.join(others)}.")
    if (header := credential_header(write)) and "headers" not in draft.tables["http"]:
        from_the_environment = line(("headers", header[0]), header[1] + "{{ env.STORE_TOKEN }}")
        draft.say("http", f"Give credentials with --token or --header, or add: {from_the_environment}")
    _explain(draft, source)
    return draft


def _with_server(tables: Tables, source: Source, disposable: bool) -> Tables:
    tables["format"] = 1
    tables["declaration"] |= {"disposable": True} if disposable else {}
    for name, table in source.tables.items():
        tables[name] = table | tables.get(name, {})
    if "mcp" in tables:  # A tool has no status to tell a name that it cannot take from any other failure.
        tables["mcp"]["outcomes"] = [{"error": True, "then": "invalid"}]
    return tables


def _explain(draft: Draft, source: Source) -> None:
    how = {
        None: "It has not been tried.",
        True: "Each call was tried on the server.",
        False: "It did not work when it was tried.",
    }
    draft.say("", f"A memconform adapter, drafted from the description of the API. {how[draft.works]}")
    draft.say("", "After a change, `memconform probe` shows each request and reply. docs/toml.md has every key.")
    for advice in (*_TO_DECLARE, *_IF_NOT_TRIED * (draft.works is None)):
        draft.say("declaration", advice)
    if not source.has_address:
        draft.say("http", "Unsure: put your server's address in `url`.")
    connection = draft.tables.get("http") or draft.tables["mcp"]
    if secrets_of(connection.get("url", ""), {}):
        connection["url"] = f"{{{{ env.{URL_VARIABLE} }}}}"
        draft.say(
            "http" if "http" in draft.tables else "mcp", f"The URL may hold a secret, so set {URL_VARIABLE} to it."
        )
