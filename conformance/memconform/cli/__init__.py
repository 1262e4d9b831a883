"""The command line. Exit status: 0 conforms, 1 a violation, 2 wrong usage or set-up, 3 no verdict."""

import sys

import typer

from memconform_adapters import SetupError, Unreachable

from ..data.outcome import advice_for
from ..reports.text import indented
from . import (
    adapters,
    baseline,
    certify,
    check,
    check_caller,
    fuzz,
    incidents,
    init,
    keygen,
    merge,
    probe,
    replay,
    serve,
    verify,
)
from .ending import guard_the_process
from .options import Reporting

app = typer.Typer(
    help="A property-based conformance suite for AI agents' memory stores.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command(cls=Reporting)(check.check)
app.command()(replay.replay)
app.command(cls=Reporting)(check_caller.check_caller)
app.command()(incidents.incidents)
app.command()(baseline.baseline)
app.command(cls=Reporting)(merge.merge)
app.command(cls=Reporting)(certify.certify)
app.command()(verify.verify)
app.command()(keygen.keygen)
app.command()(serve.serve)
app.command(cls=Reporting)(fuzz.fuzz)
app.command()(init.init)
app.command()(probe.probe)
app.command()(adapters.adapters)


def main() -> None:
    guard_the_process()
    try:
        app()
    except SetupError as error:
        print(f"Error: {indented(str(error))}", file=sys.stderr)
        sys.exit(2)
    except Unreachable as error:
        print(f"No verdict: {indented(str(error))}\nWhat to do: {advice_for(error)}", file=sys.stderr)
        sys.exit(3)
