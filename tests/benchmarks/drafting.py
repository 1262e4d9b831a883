"""Drafts a mapping for each of six services, checks the lawful service with it unedited, and then each planted fault.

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


def measure(service, folder):
    file, log, started = f"{service}.toml", folder / f"{service}.log", time.monotonic()

    def check(out, *more):
        memconform("check", file, "--token", TOKEN, "--seed", 1, "--max-calls", 2_000, "--out", out, *more, cwd=folder)
        return read_report(folder / out)

    with running(service, log) as url:
        draft = memconform("init", file, "--from", f"{url}/openapi.json", "--disposable", "--token", TOKEN, cwd=folder)
        if draft.returncode:
            return f"no draft: {draft.stderr.strip()}"
        seconds, report = time.monotonic() - started, check(service)
    held = [each["id"] for each in report["coverage"] if each["id"] in QUESTIONS and each["status"] == "held"]
    found = {}
    for fault in constant(service, "FAULTS"):
        with running(service, log, fault, port=url.rpartition(":")[2]):
            found[fault] = [each["clause"] for each in check(f"{service}-{fault}", "--fail-fast")["findings"]][:1]
    return (
        f"drafted in {seconds:.0f} s; {report['verdict']}; held: {', '.join(held) or 'none'}; "
        f"dangerous calls: {len(dangerous_calls(service, log))}; faults: {found}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("services", nargs="*", default=NAMES)
    parser.add_argument("--keep", type=Path, help="a folder for the drafts and reports")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        (folder := options.keep or Path(temporary)).mkdir(exist_ok=True)
        for service in options.services:
            print(f"{service}: {measure(service, folder)}", flush=True)


if __name__ == "__main__":
    main()
