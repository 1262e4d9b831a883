"""`memconform probe`"""

import json
import re
from typing import Annotated

import msgspec
import typer

from memconform_adapters.drivers.toml import HttpRequest, Reply
from memconform_adapters.store import DEFAULT_TIMEOUT
from memconform_adapters.withholding import HOW_TO_SEE, in_full, quotation

from ..probe.edits import Problem, header
from ..probe.run import Findings, probe_target
from ..probe.session import Shown
from ..reports.text import one_line, printable
from . import options

_MAX_SHOWN = 20_000
_WIDTH = 110


def probe(
    target: options.TargetName = "reference",
    option: options.Options = None,
    header: options.Headers = None,
    token: options.Token = None,
    tenant: Annotated[str | None, typer.Option(help="A tenant to use, where the suite cannot make its own.")] = None,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Show the replies of any store.")] = False,
    model_port: options.ModelPort = 0,
    destructive: options.Destructive = False,
) -> None:
    """Send each operation once, and list what the adapter maps wrongly."""
    store = options.make_target(target, option, header, token, timeout, model_port, destructive)
    if verbose:
        with in_full():
            found = probe_target(store, _print_calls, tenant)
    else:
        found = probe_target(store, _print_calls, tenant)
    errors = _print_problems(found)
    raise typer.Exit(2 if errors else 0)


def _print_calls(shown: Shown) -> None:
    result, lines = shown.result, list[str]()
    with shown.store.discreetly():
        if not result.calls:  # The store is not mapped by a file, or the file had nothing to send.
            answer = result.failure or quotation(msgspec.json.encode(result.answer).decode(), _MAX_SHOWN)
            lines += f"> {json.dumps(result.operation.request(), ensure_ascii=False)}", f"< {answer}"
        for request, reply in result.calls:
            lines.append(f"> {request}")
            lines += (f">   {name}: {it}" for name, it in _headers(request).items() if name != "content-type")
            lines += (
                f"< {line}" for line in (_readable(reply) if isinstance(reply, Reply) else reply.detail).split("\n")
            )
    typer.secho(one_line(shown.title), bold=True)
    text = printable(shown.store.without_secrets("\n".join(lines)))
    typer.echo("".join(f"  {line}\n" for line in text.split("\n")))


def _headers(request: object) -> dict[str, str]:
    return request.headers if isinstance(request, HttpRequest) else {}


def _readable(reply: Reply) -> str:
    text = reply.body if isinstance(reply.body, str) else json.dumps(reply.body, ensure_ascii=False)
    if len(text) > _WIDTH and not isinstance(reply.body, str):
        text = json.dumps(reply.body, ensure_ascii=False, indent=2)
    outcome = str(reply.status or ("error" if reply.error else "result"))
    cut = f"\n... and {len(text) - _MAX_SHOWN:,} more characters" * (len(text) > _MAX_SHOWN)
    return f"{outcome} {quotation(text, _MAX_SHOWN)}{cut}".rstrip()


def _headline(problem: Problem) -> str:
    place = ".".join(step for step in problem.table if isinstance(step, str))
    return (
        problem.cause
        if re.match(rf"{re.escape(place)}[.:\[]|$", problem.cause) or not place
        else f"{place}: {problem.cause}"
    )


def _print_problems(found: Findings) -> int:
    errors = [each for each in found.problems if not each.is_the_stores]
    for remark in found.remarks:
        typer.echo(f"{one_line(remark)}\n")
    for number, problem in enumerate(errors, 1):
        typer.secho(one_line(f"{number}. {_headline(problem)}"), fg="red")
        for table in dict.fromkeys(edit.table for edit in problem.edits):
            typer.echo(f"   In {header(table) or 'the top of the file'}:")
            for edit in (each for each in problem.edits if each.table == table):
                typer.echo(one_line(f"     {edit}"))
        typer.echo()
    for problem in (each for each in found.problems if each.is_the_stores):
        typer.echo(one_line(f"Note: {_headline(problem)}. If the mapping is right, `check` will say more."))
    if any("[withheld: " in each.cause for each in found.problems):
        typer.echo(HOW_TO_SEE)
    if found.left:
        typer.echo(f"Records of the probe's that may still be in the store: {found.left}.")
    stopped = " What depends on a broken call was not tried." * bool(found.broken)
    said = (
        f"{len(errors)} mapping error{'s' * (len(errors) > 1)}.{stopped}"
        if errors
        else "No mapping error. Next: memconform check"
    )
    typer.secho(said, bold=True)
    return len(errors)
