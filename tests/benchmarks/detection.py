"""Detection power: every faulty store over several seeds, and if asked beside the textbook machine or a release.

python tests/benchmarks/detection.py [--seeds 10] [--textbook-seeds 0] [--release PYTHON] [--write] [NAME ...]
"""

import argparse
import json
import math
import re
import statistics
import subprocess
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import textbook
from first_findings import BUDGET, Run, first_finding

from memconform.check.search import MachineMode
from memconform.faulty import FAULTS
from memconform.faulty.application import Application
from memconform_adapters.targets import Target, open_target

HERE = Path(__file__).parent
DOCS = HERE.parents[1] / "docs"
SHORT_BUDGET = 2_000
# A fault whose shrunk trace stands for more calls or records than this is one of volume.
VOLUME = 20
STRESS_MODULES = ("faulty.races", "faulty.handles", "faulty.crashes", "faulty.residue", "faulty.queues")
GROUPS = ("Tuned on", "Held out", "Under stress", "Version 2", "Its logs", "With a model", "In storage")


def group_of(name):
    fault = FAULTS[name]
    if issubclass(fault, Application):
        return GROUPS[6]
    if fault.declaration.model:
        return GROUPS[5]
    if fault.declaration.contract > 1:
        return GROUPS[3 + any(clause.startswith("log.") for clause in fault.clauses)]
    return GROUPS[2] if fault.__module__.endswith(STRESS_MODULES) else GROUPS[fault.held_out]


def measure(name, seed, with_textbook):
    tasks, conclude = [], MachineMode.conclude

    def noting(mode, state, example):
        tasks.append(example.task)
        return conclude(mode, state, example)

    with mock.patch.object(MachineMode, "conclude", noting):
        run = first_finding(name, seed)
    run.by_a_walk = bool(run.steps and not tasks[-1].plan)
    # The textbook machine has no rule for races, kills, second handles or version 2.
    if with_textbook and group_of(name) in GROUPS[:2] and not hasattr(FAULTS[name], "second_handle"):
        with open_target(Target(f"faulty/{name}")) as store:
            calls = textbook.calls_to_find(store, textbook.examples_for(store.declaration, seed), BUDGET)
        # A fault in the declaration needs no call, whichever machine runs.
        run.textbook_calls = 0 if run.calls_to_find == 0 else calls or math.inf
    return run


def measure_seed(names, seed, with_textbook):
    return [measure(name, seed, with_textbook) for name in names]


def measure_release(python, names, seed):
    lines = subprocess.check_output([python, HERE / "first_findings.py", str(seed), *names], text=True)
    return [Run(**json.loads(line)) for line in lines.splitlines()]


def shown(calls):
    return f"over {BUDGET:,}" if math.isinf(calls) else f"{calls:,.0f}"


def median(calls):
    return shown(statistics.median(calls))


def percent(part, whole):
    """Rounded down, so that only all is 100%."""
    return f"{1000 * part // whole / 10:.1f}%"


def share(calls, budget=BUDGET):
    return percent(sum(each <= budget for each in calls), len(calls)) if calls else ""


def column(runs, voluminous):
    calls, caught = sorted(run.calls_to_find for run in runs), [run for run in runs if run.calls_to_find <= BUDGET]
    both = [run for run in runs if run.textbook_calls is not None]
    small = [run.calls_to_find for run in runs if run.name not in voluminous]
    return {
        "Stores": str(len({run.name for run in runs})),
        f"Caught within {BUDGET:,} calls": share(calls),
        "Of those, the right clause": percent(sum(run.right for run in caught), len(caught)),
        f"Caught within {SHORT_BUDGET:,} calls, faults of volume aside": share(small, SHORT_BUDGET),
        "Calls to find, median": median(calls),
        "Calls to find, 95th percentile": shown(calls[math.ceil(0.95 * len(calls)) - 1]),
        "Calls to confirm and shrink, median": median(run.calls_to_shrink for run in caught),
        "Steps in a finding, median": median(run.steps for run in caught),
        "First found by a walk": percent(sum(run.by_a_walk for run in runs), len(runs)),
        "Caught by the textbook machine": share([run.textbook_calls for run in both]),
        "Caught by memconform on those stores and seeds": share([run.calls_to_find for run in both]),
    }


def table(groups):
    runs = [run for members in groups.values() for run in members]
    sizes = {name: [run.size for run in runs if run.name == name] for name in FAULTS}
    voluminous = {name for name, each in sizes.items() if each and statistics.median(each) > VOLUME}
    columns = {group: column(members, voluminous) for group, members in groups.items() if members}
    rows = [["", *columns], ["---"] * (len(columns) + 1)]
    measures = (measure for measure, value in column(runs, voluminous).items() if value)
    rows += [[measure, *(values[measure] for values in columns.values())] for measure in measures]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def shortfalls(runs):
    for label, fell_short in (
        ("Missed", lambda run: run.calls_to_find > BUDGET),
        ("Given another clause", lambda run: run.calls_to_find <= BUDGET and not run.right),
    ):
        names = [run.name for run in runs if fell_short(run)]
        counts = ", ".join(f"`{name}` ({names.count(name)})" for name in dict.fromkeys(names))
        yield f"- {label}, with the number of seeds: {counts or 'none'}."


def plot(runs, path):
    import matplotlib

    matplotlib.use("Agg")
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(figsize=(7, 3.8), layout="constrained")
    for group, style in zip(GROUPS, ("-", "--", ":", "-.", (0, (8, 2)), (0, (1, 3))), strict=True):
        members = [run for run in runs if group_of(run.name) == group]
        for machine, colour, calls in (
            ("memconform", "tab:blue", [run.calls_to_find for run in members]),
            ("textbook", "tab:orange", [run.textbook_calls for run in members if run.textbook_calls is not None]),
        ):
            budgets = [10 ** (step / 50) for step in range(201)]
            if calls:
                shares = [100 * sum(each <= budget for each in calls) / len(calls) for budget in budgets]
                axes.plot(budgets, shares, linestyle=style, color=colour, label=f"{machine}, {group.lower()}")
    axes.set(xscale="log", xlim=(1, BUDGET), ylim=(0, 101), xlabel="Store calls", ylabel="Runs that found the fault, %")
    axes.grid(alpha=0.3)
    axes.legend(loc="upper left")
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(FAULTS))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--textbook-seeds", type=int, default=0, help="each takes as long as ten of memconform")
    parser.add_argument("--release", metavar="PYTHON", help="of another installation, to compare on the stores of both")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--write", action="store_true", help="update the table and the plot of docs/detection.md")
    options = parser.parse_args()
    names, seeds = options.names, range(101, 101 + options.seeds)
    with ProcessPoolExecutor(options.jobs) as pool:
        ours = [pool.submit(measure_seed, names, seed, seed in seeds[: options.textbook_seeds]) for seed in seeds]
        theirs = [pool.submit(measure_release, options.release, names, seed) for seed in seeds if options.release]
        runs, released = ([run for batch in batches for run in batch.result()] for batches in (ours, theirs))
    groups = {group: [run for run in runs if group_of(run.name) == group] for group in GROUPS} | {"All": runs}
    print(text := "\n".join([table(groups), "", *shortfalls(runs)]))
    if common := {run.name for run in released}:
        print(table({"The other release": released, "This one": [run for run in runs if run.name in common]}))
    if options.write:
        page = DOCS / "detection.md"
        page.write_text(re.sub(r"(?s)(?<=<!-- measured -->\n).*(?=\n<!-- end -->)", lambda _: text, page.read_text()))
        plot(runs, DOCS / "images" / "detection.png")


if __name__ == "__main__":
    main()
