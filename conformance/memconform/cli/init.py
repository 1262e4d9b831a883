"""`memconform init`"""

import importlib.util
import shlex
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from memconform_adapters import SetupError
from memconform_adapters.store import DEFAULT_TIMEOUT
from memconform_adapters.targets import Target

from ..reports.text import one_line
from . import options


def init(
    file: Annotated[
        Path | None, typer.Argument(help="NAME.py for a Python store, NAME.toml for an HTTP API or MCP tools.")
    ] = None,
    app: Annotated[
        bool, typer.Option("--app", help="For a whole application: a route that chats, and one that deletes a user.")
    ] = False,
    document: Annotated[
        str | None, typer.Option("--from", metavar="URL_OR_FILE", help="Draft the file from this OpenAPI document.")
    ] = None,
    url: Annotated[str | None, typer.Option(metavar="BASE", help="The server, if the document is elsewhere.")] = None,
    mcp: Annotated[
        str | None, typer.Option(metavar="URL_OR_COMMAND", help="Draft the file from this MCP server's tools.")
    ] = None,
    disposable: Annotated[
        bool, typer.Option("--disposable", help="The server is a throwaway: try the calls, and learn from the replies.")
    ] = False,
    header: options.Headers = None,
    token: options.Token = None,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
) -> None:
    """Write a commented adapter: a draft for your API, a file for an application, or an example that passes."""
    if document and mcp:
        raise SetupError("give --from or --mcp, not both")
    if app and (document or mcp):
        raise SetupError("--app writes a file to fill in, and drafts nothing: leave out --from and --mcp, or --app")
    if url and not document:
        raise SetupError("--url goes with --from, which names the OpenAPI document")
    if not (document or mcp):
        if disposable or header or token:
            raise SetupError("--disposable, --header and --token go with --from or --mcp")
        if app:
            return _write_application(file or Path("app.toml"))
        return _write_example(file or Path("my_store.py"))
    file = file or Path("store.toml")
    if file.suffix.lower() != ".toml":
        raise SetupError(f"{file}: a draft is a TOML file, so the name must end in .toml")
    _require_new(file)
    target = options.make_target(str(file), None, header, token, timeout)
    return _write_draft(file, document, url, mcp or "", disposable, target)


def _write_example(file: Path) -> None:
    kind = file.suffix.lower()
    if kind not in (".py", ".toml"):
        raise SetupError(f"{file}: the name must end in .py or .toml, which says what kind of adapter to write")
    _require_new(file)
    if kind == ".py":
        _check_module_name(file)
    _write(file, files("memconform_adapters.templates").joinpath(f"adapter{kind}").read_bytes())
    target = f"{file}:MyStore" if kind == ".py" else str(file)
    typer.echo(f"Wrote {file}. Run it, then make it yours:\n\n  memconform check {shlex.quote(target)}")


def _write_application(file: Path) -> None:
    if file.suffix.lower() != ".toml":
        raise SetupError(f"{file}: an application is described in a TOML file, so the name must end in .toml")
    _require_new(file)
    _write(file, files("memconform_adapters.templates").joinpath("application.toml").read_bytes())
    name = shlex.quote(str(file))
    typer.echo(
        f"Wrote {file}. Change the lines marked CHANGE, and read the comment on `disposable`. Then:\n\n"
        f"  memconform probe {name}\n  memconform check {name}"
    )


def _write_draft(file: Path, document: str | None, url: str | None, mcp: str, disposable: bool, target: Target) -> None:
    from ..draft.families import OPERATIONS
    from ..draft.run import drafted
    from ..draft.sources import from_document, from_tools
    from ..draft.writing import text_of

    source = from_document(document, url, file, target) if document else from_tools(mcp, file, target)
    if disposable and not source.has_address:
        raise SetupError(
            "--disposable needs the server's address: give --url. The one in a document is never contacted"
        )
    done = drafted(source, file, target, disposable)
    _write(file, text_of(done).encode())
    typer.echo(f"Wrote {file}.\n")
    for name in ("write", *OPERATIONS):
        chosen = done.chosen.get(name)
        typer.echo(one_line(f"  {name:<14}{chosen.endpoint if chosen else '-'}"))
    if done.passed_over:
        typer.echo("\n`check` will not report these. If one is a fault of the store, change the file:\n")
        typer.echo("\n".join(one_line(f"  {each}") for each in done.passed_over))
    credentials = (
        ["--token", "..."] if name == "Authorization" else ["--header", f"{name}: ..."] for name in target.headers
    )
    rest = shlex.join(
        [str(file), *(word for each in credentials for word in each), *["--destructive"] * (not disposable)]
    )
    said = {
        True: "Each call was tried, and works. Next:",
        False: "It does not work yet, and its comments say what failed. Mend that, and then:",
        None: "Nothing was tried. Read its comments. This then writes and deletes a few records:",
    }
    typer.echo(f"\n{said[done.works]}\n\n  memconform {'check' if done.works else 'probe'} {rest}")


def _require_new(file: Path) -> None:
    if file.exists() or file.is_symlink():
        raise SetupError(f"{file} was not written: it exists already, and is left as it is")


def _write(file: Path, content: bytes) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("xb") as written:
            written.write(content)
    except OSError as error:
        raise SetupError(f"{file} was not written: {error.strerror}") from None


def _check_module_name(file: Path) -> None:
    if "." in file.stem or file.suffix != ".py":
        raise SetupError(f"Python cannot import a file named {file.name}. Try my_store.py")
    # An adapter named redis.py would import itself in place of the library.
    if importlib.util.find_spec(file.stem):
        raise SetupError(f"{file.name} would hide the installed module {file.stem}. Try {file.stem}_adapter.py")
