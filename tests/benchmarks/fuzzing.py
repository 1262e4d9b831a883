"""python tests/benchmarks/fuzzing.py compare [SEED] | soak [REQUESTS] | lawful [REQUESTS] [SEED]

compare: stock Schemathesis runs to its end on each faulty server, and memconform then gets as many requests.
soak:    the reference server is fuzzed, and then checked.
lawful:  every lawful store is served and fuzzed. Any finding is a false alarm.
"""

import logging
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

sys.path[0] = str(Path(__file__).parent.parent)

from fuzzing.http_servers import FAULTY, LAWFUL, Correct, Guarded, LawfulExport, fuzzed, serving  # noqa: E402
from lawful_stores import LAWFUL as LAWFUL_STORES  # noqa: E402
from support import read_report  # noqa: E402

from memconform.faulty import FAULTS  # noqa: E402

EXAMPLES_A_ROUTE = 25
SERVED_STORES = {"stale-cache": "forget.holds", "look-alike-scope": "scope.no-leak"}
# Stock makes up a cursor, by chance on one route or another, and a correct server refuses it.
BAD_CURSOR = "Schema-valid request rejected"
CONTROLS = (Correct, LawfulExport, Guarded)
logging.disable(logging.ERROR)  # uvicorn logs each connection that a faulty server drops.


def stock(kind, store, seed):
    """Its failures with all its checks, as (route, title), and its requests."""
    with serving(kind, store and FAULTS[store]()) as server, tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json", "--seed", str(seed)]
        command += ["--max-examples", str(EXAMPLES_A_ROUTE), "--continue-on-failure", "--no-shrink"]
        command += ["--report-junit-path", "junit.xml", "--generation-database", "none"]
        command += ["--header", "Authorization: Bearer root-secret"] if kind.tokens else []
        subprocess.run(command, cwd=folder, capture_output=True)
        failures = set()
        for case in ElementTree.parse(Path(folder) / "junit.xml").iter("testcase"):
            for failure in case.findall("failure"):
                titles = re.findall(r"^- ST\d+ (.*)$", failure.text, re.MULTILINE)
                assert titles, failure.text
                failures |= {(case.get("name"), title) for title in titles}
            failures |= {(case.get("name"), "Network error") for _ in case.findall("error")}
        return failures, len(server.calls)


def both(kind, store, seed):
    failures, requests = stock(kind, store, seed)
    with serving(kind, store and FAULTS[store]()) as server:
        return failures, requests, fuzzed(server, requests, seed)


def compare(seed=1):
    servers = [(kind, None) for kind in (*CONTROLS, *FAULTY)] + [(Correct, store) for store in SERVED_STORES]
    noise, caught = set(), [0, 0]
    print("| Server | Clause | Requests | Stock Schemathesis | memconform, at request |\n|---|---|---|---|---|")
    with ProcessPoolExecutor(2) as pool:
        results = pool.map(both, *zip(*servers, strict=True), [seed] * len(servers))
        for (kind, store), (failures, requests, report) in zip(servers, results, strict=True):
            clause = SERVED_STORES.get(store, kind.clause)
            # Stock gets the credit for any failure that it does not also report on a correct server.
            theirs = ", ".join(
                sorted(
                    {
                        title
                        for _, title in (failures - noise if clause else failures)
                        if not clause or title != BAD_CURSOR
                    }
                )
            )
            ours = [each.calls_to_find for each in report.findings if clause in (None, each.clause)]
            if clause:
                caught = [caught[0] + bool(theirs), caught[1] + bool(ours)]
            else:
                noise |= failures
            row = (store or kind.__name__, clause or "none", requests, theirs or "-", min(ours, default="-"))
            print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print(f"Of {len(servers) - len(CONTROLS)} faulty servers, stock caught {caught[0]} and memconform {caught[1]}.")


def soak(requests=50_000):
    program = [sys.executable, "-m", "memconform"]
    with (
        tempfile.TemporaryDirectory() as out,
        subprocess.Popen([*program, "serve", "--port", "0"], stdout=subprocess.PIPE, text=True) as server,
    ):
        try:
            url = server.stdout.readline().split()[-1]
            for command in (["fuzz", url, "--max-calls", str(requests)], ["check", url]):
                subprocess.run([*program, *command, "--seed", "1", "--out", out], capture_output=True)
                report = read_report(out)
                print(f"{command[0]}: {report['calls']:,} calls. {report['verdict']}: {report['summary']}", flush=True)
        finally:
            server.terminate()


def lawful(requests=1_000, seed=1):
    servers = [(kind.__name__, kind, None) for kind in LAWFUL]
    servers += [(name, Correct, store) for name, store in LAWFUL_STORES.items()]
    alarms = 0
    for name, kind, store in servers:
        with serving(kind, store and store()) as server:
            report = fuzzed(server, requests, seed)
        alarms += bool(report.findings)
        print(f"{name}: {report.verdict}: {report.summary}", flush=True)
    print(f"{alarms} of {len(servers)} had a finding.")


if __name__ == "__main__":
    {"compare": compare, "soak": soak, "lawful": lawful}[sys.argv[1]](*map(int, sys.argv[2:]))
