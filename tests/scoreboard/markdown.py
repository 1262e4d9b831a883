"""docs/scoreboard.md, from saved results."""

import re

from memconform_model.clauses import ADVISORY, clauses_of

from .rows import FAULTS, ROOT, ROWS, fault_of, findings_in, not_found

PAGE = ROOT / "docs" / "scoreboard.md"
README = ROOT / "README.md"
NOT_REPRODUCED = "Not yet reproduced without the suite"
_VERDICTS = {"pass": "pass", "fail": "**fail**", "inconclusive": "no verdict"}

INTRODUCTION = """\
# Scoreboard

What `memconform check` finds in real stores, through [the Python adapters](vendors.md) and [the TOML files](toml.md)
that come with it. A failure means that the store, used as its adapter uses it, breaks a clause of
[the contract](contract.md). The vendors have not signed up to that contract, and some document what it calls a fault.
Each finding links to a test that shows it with the vendor's API alone.
"""

METHOD = """\
## Method

```sh
python -m tests.scoreboard               # every store
python -m tests.scoreboard mem0 chroma   # these two; the rest keep their results
```

`--page` then writes this page. A run installs each store at a pinned version in an environment of its own, under
`.venv-stores`, where the full reports and traces also go. It needs `uv`, `npm`, `micromamba`, PostgreSQL,
`redis-server`, and Python 3.12 for `agent-memory-server`. `--test` runs the reproductions too.

Each store had one run, on a throwaway instance with stand-in embeddings and no real LLM. Confirming and shrinking come
on top of a run's budget. Another seed may reach a fault that this one did not, so a pass is no proof. Kills of
`agent-memory-server` end its API process and leave Redis running. Runs by memconform 0.1.0 took one route for each
operation, with no batches, labels, views or logs.
"""


def render(results):
    current = {name: result for name, result in results.items() if not ROWS[name].earlier}
    earlier = {name: result for name, result in results.items() if ROWS[name].earlier}
    libraries = {name: result for name, result in current.items() if not ROWS[name].server}
    servers = {name: result for name, result in current.items() if ROWS[name].server}
    parts = [
        INTRODUCTION,
        headline(current),
        "## Clauses\n",
        "A number is how often a clause that held was put to the test. `-` is not applicable, and `?` not exercised."
        " `forget.no-residue` and `forget.retained` are advisory: they never change a verdict.\n",
        clause_table(libraries, "check"),
        clause_table(servers, "check"),
        logs_section(current),
        "## Fuzzing\n",
        "`memconform fuzz` on the servers' own OpenAPI documents, within the routes that their files allow.\n",
        clause_table(servers, "fuzz"),
        "## Findings\n",
        *(store_section(name, result) for name, result in current.items()),
        "## Earlier releases\n",
        "Releases with a known fault, and some that fixed it. Shown here is what the latest release lacks.\n",
        earlier_section(earlier),
        METHOD,
        table(["Command", "Budget", "Seed", "memconform", "Machine", "Stores"], _settings(results)),
    ]
    return "\n".join(filter(None, parts))


def with_headline(readme, results):
    current = {name: result for name, result in results.items() if not ROWS[name].earlier}
    return re.sub(r"(?s)(?<=<!-- scoreboard -->\n).*(?=<!-- end -->)", lambda _: headline(current), readme)


def headline(results):
    rows = []
    for name, result in results.items():
        run = result["runs"]["check"]
        faults = _by_fault(name, run["findings"])
        titles = "; ".join(_title(fault) + "†" * bool(fault and fault.documented) for fault in faults)
        absences = ", ".join(run["absences"]) or "none"
        rows.append([f"`{name}`", result["version"], absences, _VERDICTS[run["verdict"]], titles])
    header = ["Store", "Version", "Absences named", "Verdict", "Found"]
    advisory = "Text left in files, or where a store says that it retains it, is advisory and fails no store."
    return f"{table(header, rows)}\n† The vendor documents this. {advisory}\n"


def clause_table(results, command):
    columns = {
        name: result["runs"][command]["clauses"] for name, result in results.items() if command in result["runs"]
    }
    rows = [
        [f"`{clause}`", *(_cell(clause, column.get(clause)) for column in columns.values())]
        for clause in clauses_of(2)
        if any(clause in column for column in columns.values())
    ]
    return table(["Clause", *columns], rows) if columns else ""


def _cell(clause, result):
    status, _, exercised = (result or "").partition(" ")
    if status == "pass":
        return f"{int(exercised):,}"
    return {"fail": "**found**" if clause in ADVISORY else "**fail**", "not_exercised": "?", "": "-"}[status]


def logs_section(results):
    runs = {name: result["runs"]["check"] for name, result in results.items()}
    runs = {name: run for name, run in runs.items() if run.get("log") or run.get("retains")}
    clauses = [each for each in clauses_of(2) if each.startswith("log.")]
    clauses = [each for each in clauses if any(each in run["clauses"] for run in runs.values())]
    rows = [
        [
            f"`{name}`",
            _log_kind(run["log"]),
            ", ".join(f"`{surface}`" for surface in run["retains"]) or "nothing",
            *(_counted_cell(clause, run["clauses"].get(clause)) for clause in clauses),
        ]
        for name, run in runs.items()
    ]
    header = ["Store", "Its log", "Says that it retains deleted text in", *(f"`{clause}`" for clause in clauses)]
    return f"## Logs\n\nHow often each clause was put to the test.\n\n{table(header, rows)}" if rows else ""


def _log_kind(log):
    if not log:
        return "none"
    bound = [] if log["keeps"] == "all" else [f"the newest {log['keeps']} of each record"]
    return "; ".join([f"one for each {log['per']}", *bound, *(f"trimmed by `{call}`" for call in log["drops"])])


def _counted_cell(clause, result):
    status, _, exercised = (result or "").partition(" ")
    return _cell(clause, result) + (f" ({int(exercised):,})" if status == "fail" else "")


def store_section(name, result):
    faults = _by_fault(name, findings_in(result))
    undecided = [f"{run['summary']}\n" for run in result["runs"].values() if run["verdict"] == "inconclusive"]
    if not faults and not undecided:
        return ""
    others = "; ".join(f"[{each.title}](../{each.reproduction.partition('::')[0]})" for each in not_found(name, result))
    known = [f"Known, and not met in this run: {others}.\n"] if others else []
    return "\n".join([f"### {name} {result['version']}\n", *undecided, *map(_fault_text, faults.items()), *known])


def earlier_section(results):
    sections = []
    for name, result in results.items():
        faults = _by_fault(name, findings_in(result))
        target = ROWS[name].target
        own = [each for each in faults.items() if not each[0] or target not in each[0].rows]
        tested = [fault for fault in FAULTS if target not in fault.rows and _is_of(target, fault)]
        absent = [f"Not found: {fault.title}.\n" for fault in tested if fault not in faults]
        sections += [f"### {target} {result['version']}\n", *map(_fault_text, own), *absent]
    return "\n".join(sections)


def _is_of(target, fault):
    return any(ROWS[name].earlier and ROWS[name].target == target for name in fault.rows)


def _by_fault(name, findings):
    faults = {}
    for finding in sorted(findings, key=lambda each: each["clause"] in ADVISORY):
        faults.setdefault(fault_of(name, finding), []).append(finding)
    return faults


def _title(fault):
    return fault.title if fault else NOT_REPRODUCED


def _fault_text(entry):
    fault, findings = entry
    opening = (
        f"**{_title(fault)[0].upper()}{_title(fault)[1:]}.**" if _title(fault)[0] != "`" else f"**{fault.title}.**"
    )
    if fault:
        path, _, test = fault.reproduction.partition("::")
        opening += f" Reproduction: [`{test}`](../{path})."
        opening += f" Documented: {fault.documented}" if fault.documented else ""
    # Indented, so that no text of a store can end the block.
    blocks = [
        "".join(
            f"    {line}\n"
            for line in (
                f"{finding['clause']}: {finding['headline']}",
                *finding["steps"],
                f"Found after {finding['calls_to_find']:,} calls. Reproduced {finding['reproduced']} times.",
            )
        )
        for finding in findings
    ]
    return "\n".join([f"{opening}\n", *blocks])


def _settings(results):
    stores = {}
    for name, result in results.items():
        for command, run in result["runs"].items():
            setting = f"`{command}`", f"{run['budget']:,} calls", str(run["seed"]), result["suite"], result["machine"]
            stores.setdefault(setting, []).append(name)
    return [
        [*setting, "all" if len(names) == len(results) else ", ".join(names)]
        for setting, names in sorted(stores.items())
    ]


def table(header, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))
