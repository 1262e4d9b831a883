"""Runs the suite on real stores: python -m tests.scoreboard [ROW ...]

Each row gets an environment of its own under --work, which later runs reuse. The exit status is 1 if a run gives no
verdict, has a finding that matches no fault in stores/, or misses an `always` fault or its row's `names_left`.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from .environment import Environment
from .markdown import with_tables
from .page import PAGE, render
from .results import result_of, save, saved
from .rows import ROOT, ROWS, faults_of, missed, not_noted, unexplained
from .scripts import script_of


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--work", type=Path, default=ROOT / ".venv-stores", help="for environments and full reports")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--max-calls", type=int, help="in place of each store's own budget")
    parser.add_argument("--fuzz-calls", type=int, default=1_000, help="0 leaves fuzzing out")
    parser.add_argument("--test", action="store_true", help="also run each store's adapter tests and reproductions")
    parser.add_argument("--dry", action="store_true", help="judge the results, but do not save them")
    parser.add_argument("--page", action="store_true", help="run nothing: write the page from saved results")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.rows if name not in ROWS]:
        parser.error(f"no row is called {unknown[0]}")

    problems = []
    for name in [] if arguments.page else arguments.rows or ROWS:
        environment = Environment(ROWS[name], arguments.work.resolve() / name)
        try:
            environment.install()
            result = measure(environment, arguments)
        except (subprocess.CalledProcessError, FileNotFoundError) as error:
            problems.append(f"{name}: {error}")
            continue
        problems += [f"{name}: {problem}" for problem in problems_of(name, result)]
        if arguments.test and not passes_its_tests(environment):
            problems.append(f"{name}: its tests fail")
        if not arguments.dry:
            save(name, result)
    if arguments.page:
        publish()
    sys.exit("\n".join(problems) or 0)


def measure(environment, arguments):
    row = environment.row
    budgets = {"check": arguments.max_calls or row.calls}
    budgets |= {"fuzz": arguments.fuzz_calls} if row.fuzzed and arguments.fuzz_calls else {}
    for command, budget in budgets.items():
        out = environment.folder / command
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        flags = ["--seed", arguments.seed, "--max-calls", budget, "--out", out]
        flags += [f"--option={option}" for option in row.options]
        with (out / "output.txt").open("w") as output:
            environment.run("-m", "memconform", command, row.target, *flags, cwd=ROOT, stdout=output, stderr=output)
    result = result_of(row, environment.folder, budgets)
    for command, run in result["runs"].items():
        print(f"{row.name} {command}: {run['summary']}", flush=True)
    return result


def problems_of(name, result):
    yield from (run["summary"] for run in result["runs"].values() if run["verdict"] == "inconclusive")
    for finding in unexplained(name, result):
        yield "\n".join([f"{finding['id']} has no reproduction", *finding["steps"]])
    yield from (f"missed: {fault.title}" for fault in missed(name, result))
    yield from (f"missed the name in {place}" for place in not_noted(name, result))


def passes_its_tests(environment):
    """Those of its adapter, and each reproduction as the script that the page offers."""
    row, folder = environment.row, environment.folder / "scripts"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for fault in faults_of(row.name):
        (folder / f"{fault.reproduction.partition('::')[2]}.py").write_text(script_of(fault.reproduction))
    # Every plugin of the environment would be loaded otherwise, which takes longer than the tests.
    pytest = ["-m", "pytest", "-q", "--disable-plugin-autoload", "-p", "no:cacheprovider"]
    adapters = sorted(ROOT.glob("tests/vendors/test_*adapters.py"))
    names = f"{row.target} or {row.target.replace('-', '_')}"
    runs = [] if row.server else [["-m", "vendor", *adapters, "-k", names]]
    # A process for each, since a vendor may keep the settings that it was first imported with.
    runs += [["--config-file", os.devnull, "--noconftest", script] for script in sorted(folder.iterdir())]
    # Status 5 says that there is no such test.
    return all(environment.run(*pytest, *run, cwd=ROOT).returncode in (0, 5) for run in runs)


def publish():
    results = saved()
    for path, text in {PAGE: render(results), **with_tables(results)}.items():
        path.write_text(text)


if __name__ == "__main__":
    main()
