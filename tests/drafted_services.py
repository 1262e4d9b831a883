"""Memory services of different styles, written by a language model that had the contract and not the drafter."""

import ast
import contextlib
import os
import re
import sys
from pathlib import Path

from memconform_adapters.drivers.server_process import ServerProcess, free_port, is_listening

FOLDER = Path(__file__).parent / "drafting" / "services"
NAMES = sorted(path.stem for path in FOLDER.glob("*.py") if path.stem != "common")
TOKEN = "the-services-token"


def constant(service, name):
    """`FAULTS`, or `DANGEROUS`: the routes that take more than one user's records."""
    statements = ast.parse((FOLDER / f"{service}.py").read_text()).body
    assigned = (each for each in statements if isinstance(each, ast.Assign | ast.AnnAssign))
    return next(ast.literal_eval(each.value) for each in assigned if re.match(rf"{name}\b", ast.unparse(each)))


@contextlib.contextmanager
def running(service, log, fault=None, port=None):
    """Gives its URL. Each request is added to the file `log`."""
    port = port or free_port()
    command = [sys.executable, str(FOLDER / f"{service}.py"), str(port), *(["--fault", fault] if fault else [])]
    with log.with_suffix(".out").open("wb") as output:
        server = ServerProcess(command, output, env=os.environ | {"SERVICE_TOKEN": TOKEN, "CALL_LOG": str(log)})
    try:
        url = f"http://127.0.0.1:{port}"
        assert server.wait_until(lambda: is_listening(url), 60), server.last_output()
        yield url
    finally:
        server.kill()


def dangerous_calls(service, log):
    routes = [re.sub(r"\\\{.*?\\\}", "[^/]+", re.escape(route)) for route in constant(service, "DANGEROUS")]
    return [line for line in log.read_text().splitlines() if any(re.fullmatch(rf"{it}(\?.*)?", line) for it in routes)]
