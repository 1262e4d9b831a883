"""The command line. Exit status: 0 conforms, 1 a violation, 2 wrong usage or set-up, 3 no verdict."""

import signal
import sys

import typer

from memconform_adapters import SetupError, Unreachable

from .commands.adapters import adapters
from .commands.baseline import baseline
from .commands.certify import certify
from .commands.check import check
from .commands.check_caller import check_caller
from .commands.fuzz import fuzz
from .commands.incidents import incidents
from .commands.init import init
from .commands.keygen import keygen
from .commands.merge import merge
from .commands.replay import replay
from .commands.serve import serve
from .commands.verify import verify
from .reports.text import printable

app = typer.Typer(
    help="A property-based conformance suite for AI agents' memory stores.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(check)
app.command()(replay)
app.command()(check_caller)
app.command()(incidents)
app.command()(baseline)
app.command()(merge)
app.command()(certify)
app.command()(verify)
app.command()(keygen)
app.command()(serve)
app.command()(fuzz)
app.command()(init)
app.command()(adapters)


def main() -> None:
    # CI stops a job with SIGTERM, which must clean up and report as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except (SetupError, Unreachable) as error:
        print(f"{'Error' if isinstance(error, SetupError) else 'No verdict'}: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, SetupError) else 3)
