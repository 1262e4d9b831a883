"""Drafts a mapping for each service, lawful and with each planted fault, and checks the service with it unedited.

python tests/benchmarks/drafting.py [--keep FOLDER] [SERVICE ...]
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from drafted_services import NAMES, TOKEN, constant, dangerous_calls, running
from support import memconform, read_report

QUESTIONS = ("delete-one", "delete-user", "isolation")


def drafted_and_checked(service, fault, folder):
    """As its vendor would: the draft is made on the very server that is checked."""
    name, started = f"{service}-{fault or 'lawful'}", time.monotonic()
    file, log = f"{name}.toml", folder / f"{name}.log"
    with running(service, log, fault) as url:
        draft = memconform("init", file, "--from", f"{url}/openapi.json", "--disposable", "--token", TOKEN, cwd=folder)
        if draft.returncode:
            return f"no draft: {draft.stderr.strip()}"
        seconds, flags = time.monotonic() - started, ["--seed", 1, "--max-calls", 2_000, "--out", name, "--fail-fast"]
        memconform("check", file, "--token", TOKEN, *flags, cwd=folder)
    report = read_report(folder / name)
    held = [each["id"] for each in report["coverage"] if each["id"] in QUESTIONS and each["status"] == "held"]
    shown = [each["clause"] for each in report["findings"]][:1] or held
    named = "; `init` named a doubt" * ("will not report" in draft.stdout)
    dangerous = len(dangerous_calls(service, log))
    return f"drafted in {seconds:.0f} s{named}; {report['verdict']}: {', '.join(shown)}; dangerous calls: {dangerous}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("services", nargs="*", default=NAMES)
    parser.add_argument("--keep", type=Path, help="a folder for the drafts and reports")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        (folder := options.keep or Path(temporary)).mkdir(exist_ok=True)
        for service in options.services:
            for fault in (None, *constant(service, "FAULTS")):
                print(f"{service}, {fault or 'lawful'}: {drafted_and_checked(service, fault, folder)}", flush=True)


if __name__ == "__main__":
    main()
