"""Options that several commands share."""

import argparse
import contextlib
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from ..data.arguments import DATABASES_VARIABLE, TOKEN_VARIABLE
from ..data.arguments import DEFAULT_OUT as DEFAULT_OUT
from ..data.arguments import chosen_seed as chosen_seed
from ..data.arguments import make_target as make_target
from ..data.arguments import public_name as public_name
from ..data.arguments import replay_arguments as replay_arguments
from ..reports.folder import clear_reports

TargetName = Annotated[
    str, typer.Argument(metavar="[TARGET]", help="A URL, an adapter's name, module:factory or a .toml file.")
]
Seed = Annotated[int | None, typer.Option(help="Makes the search repeatable. If left out: MEMCONFORM_SEED, or random.")]
MaxCalls = Annotated[int | None, typer.Option(min=1, help="Store calls for the search. Shrinking comes on top.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="Where reports and traces go.")]
FailFast = Annotated[bool, typer.Option("--fail-fast", help="Stop at the first confirmed finding.")]
BaselineFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Fail only on findings that are not in it.")]
Workers = Annotated[
    str | None, typer.Option("-n", "--workers", metavar="WORKERS", help="Local worker processes, or `auto`.")
]
Gateways = Annotated[
    list[str] | None, typer.Option("--tx", metavar="[N*]ssh=HOST", help="Workers on another machine. Repeatable.")
]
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
ModelPort = Annotated[
    int, typer.Option(min=0, max=65_535, metavar="N", help="The stand-in model's port, for a store with `model: true`.")
]
Rate = Annotated[float | None, typer.Option(min=0.01, help="The most calls a second.")]
Verbose = Annotated[
    bool, typer.Option("--verbose", "-v", help="Show each request and answer, without secrets, and all the clauses.")
]
Destructive = Annotated[bool, typer.Option("--destructive", help="Go on though the store is not `disposable`.")]
Files = Annotated[
    list[str] | None,
    typer.Option("--files", metavar="PATH", help="A file or folder of the store's, to search. Repeatable."),
]
Databases = Annotated[
    list[str] | None,
    typer.Option(
        "--database", metavar="URL", envvar=DATABASES_VARIABLE, help="A database of the store's, to search. Repeatable."
    ),
]


class Reporting(TyperCommand):
    """A command that writes reports. An earlier pass goes first, since a wrong argument ends the command too."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        only_out = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
        only_out.add_argument("--out", type=Path, default=DEFAULT_OUT)
        if not {"-h", "--help"}.intersection(args):
            with contextlib.suppress(argparse.ArgumentError):
                clear_reports(only_out.parse_known_args(args)[0].out)
        return super().parse_args(ctx, args)
