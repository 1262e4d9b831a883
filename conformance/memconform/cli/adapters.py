"""`memconform adapters`"""

import re
from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, entry_points, requires, version
from pathlib import Path
from typing import Annotated

import typer

from memconform_adapters.targets import ENTRY_POINT_GROUP, shipped_files


def adapters(
    faulty: Annotated[bool, typer.Option("--faulty", help="List the stores that are wrong on purpose.")] = False,
) -> None:
    """List the targets that have a name, and what would install those that are missing."""
    if faulty:
        from ..faulty import FAULTS

        for name, fault in FAULTS.items():
            typer.echo(f"faulty/{name}  ({fault.clauses[0]})\n    {fault.sentence}")
        return
    rows = [*_python_adapters(), *(_server(name, path) for name, path in shipped_files().items())]
    width = max(len(name) for name, _, _ in rows)
    for heading, ready in (("Ready to check:", True), ("\nNot installed (extras install from a checkout):", False)):
        if lines := [f"  {name:{width}}  {note}".rstrip() for name, is_ready, note in rows if is_ready == ready]:
            typer.echo("\n".join([heading, *lines]))
    typer.echo("\nA Python adapter for a database server also needs that server installed, or --option url=URL.")
    typer.echo("For a store of your own: memconform init. For seeded faults: memconform adapters --faulty")


def _python_adapters() -> Iterator[tuple[str, bool, str]]:
    """Goes by packages' metadata, because importing a vendor takes seconds and may call home."""
    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        if entry.dist and entry.dist.name != "memconform":
            yield entry.name, True, f"from {entry.dist.name} {entry.dist.version}"
        elif (installed := _versions(entry.name)) is None:
            yield entry.name, False, f'pip install ".[{entry.name}]"'
        else:
            yield entry.name, True, ", ".join(installed)


def _server(name: str, path: Path) -> tuple[str, bool, str]:
    from memconform_adapters.drivers.toml import needs_of

    needs = needs_of(path)
    missing = [program.install for program in needs.programs if program.path is None]
    if needs.mcp and _versions("mcp") is None:
        missing.append('pip install ".[mcp]"')
    return name, not missing, "; ".join(missing) or ", ".join(str(program.path) for program in needs.programs)


def _versions(extra: str) -> list[str] | None:
    """Each package of this extra with its version, or None if one is missing."""
    needed = [line for line in requires("memconform") or () if re.search(rf"extra == ['\"]{extra}['\"]", line)]
    try:
        return [f"{name} {version(name)}" for name in (re.split(r"[^\w.-]", line)[0] for line in needed)]
    except PackageNotFoundError:
        return None
