"""The scoreboard says only what was measured, and accuses no store without a reproduction."""

import ast
import re
import subprocess
import sys

import pytest
from scoreboard.entries import Entry
from scoreboard.markdown import with_tables
from scoreboard.page import PAGE, render, tracker_text
from scoreboard.results import saved
from scoreboard.rows import FAULTS, ROOT, ROWS, fault_of, missed, not_noted, unexplained
from scoreboard.scripts import script_of


@pytest.fixture
def results():
    return saved()


def test_every_finding_has_a_reproduction(results):
    assert [(name, each["id"]) for name, result in results.items() for each in unexplained(name, result)] == []


def test_every_known_fault_was_found(results):
    assert [(name, fault.title) for name, result in results.items() for fault in missed(name, result)] == []


def test_each_known_place_with_an_erased_name_was_noted_and_is_on_the_page(results):
    assert [(name, place) for name, result in results.items() for place in not_noted(name, result)] == []
    assert "message_structure.session_id" in render({"openai-agents-0.18.1": results["openai-agents-0.18.1"]})


def test_each_row_has_a_result_of_its_pinned_version_and_budget(results):
    measured = {name: (result["version"], result["runs"]["check"]["budget"]) for name, result in results.items()}
    assert measured == {name: (row.version, row.calls) for name, row in ROWS.items()}


def test_each_row_whose_adapter_hands_over_a_back_end_has_an_answer_about_outages(results):
    adapters = {path.stem.replace("_", "-"): path for path in (ROOT / "adapters").glob("*/vendors/*.*")}
    takers = {name for name, path in adapters.items() if "unreliable" in path.read_text()}
    owed = [name for name, row in ROWS.items() if row.target in takers or row.target.startswith("ledger+")]
    assert (
        len(owed) > 10 and [name for name in owed if "outages" not in results[name]["runs"]["check"]["coverage"]] == []
    )


def test_the_page_and_the_tables_show_the_saved_results(results):
    for path, text in {PAGE: render(results), **with_tables(results)}.items():
        assert path.read_text() == text and "etcd" in text, "run: python -m tests.scoreboard --page"


def test_every_link_of_the_page_has_its_target():
    page = PAGE.read_text()
    anchors = re.findall(r'<\w+ id="([^"]+)"', page)
    assert len(anchors) == len(set(anchors)) and set(re.findall(r'<a [^>]*href="#([^"]+)"', page)) <= set(anchors)


def test_every_script_stands_alone():
    for fault in FAULTS:
        nodes = list(ast.walk(ast.parse(script_of(fault.reproduction))))
        modules = [each.module for each in nodes if isinstance(each, ast.ImportFrom)]
        modules += [each.name for each in nodes if isinstance(each, ast.alias)]
        assert not [each for each in modules if each.startswith(("memconform", "support"))], fault.reproduction
        assert fault.expected and fault.got and set(fault.rows) <= set(ROWS), fault.title


def test_a_script_has_what_its_test_reaches_and_no_more(tmp_path):
    (tmp_path / "test_store.py").write_text(
        '"""About the file."""\n'
        "import csv\nimport pytest\n"
        'codec = pytest.importorskip("json")\n'
        '# Why it is tea.\nTEXT = "tea"\n'
        "@pytest.fixture\ndef unused():\n    return csv\n"
        "@pytest.fixture\ndef store(tmp_path):\n    return tmp_path / 'notes'\n"
        "def write(unused):\n    unused.write_text(codec.dumps(TEXT))\n"
        "def test_other():\n    assert False\n"
        "def test_kept(store, on_disk):\n    write(store)\n    assert on_disk(TEXT)\n"
    )
    script = script_of(f"{tmp_path}/test_store.py::test_kept")
    assert "# Why it is tea." in script and not re.search("csv|test_other|importorskip|About|def running", script)
    assert script.index("DO_NOT_TRACK") < script.index("import pytest")
    (tmp_path / "reproduce.py").write_text(script)
    alone = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    run = subprocess.run([sys.executable, "reproduce.py"], cwd=tmp_path, env=alone, capture_output=True, text=True)
    assert run.returncode == 0 and "1 passed" in run.stdout, run.stdout


def test_the_text_for_a_tracker_has_the_version_the_commands_and_the_script():
    fault = next(each for each in FAULTS if "nats-kv" in each.rows)
    text, version = tracker_text(ROWS["nats-kv"], fault), ROWS["nats-kv"].version
    assert f"apt-get install nats-server  # {version}\npip install nats-py==" in text
    assert all(part in text for part in (fault.expected, fault.got, script_of(fault.reproduction)))


def test_a_setting_and_a_vendors_issue_show_on_the_page_and_in_the_text_for_a_tracker(results):
    cited = next(each for each in FAULTS if "clearing tool" in each.title)
    plain = next(each for each in FAULTS if "topics match" in each.title)
    page, text = render({"agno": results["agno"]}), tracker_text(ROWS["agno"], cited)
    assert "<b>Needs:</b> <code>MemoryManager(clear_memories=True)</code>" in page
    assert f'<a href="{cited.issue}">agno-agi/agno#9983</a>' in page
    assert "**Needs:** `MemoryManager(clear_memories=True)`" in text and f"[agno-agi/agno#9983]({cited.issue})" in text
    assert not re.search("Needs|tracker", tracker_text(ROWS["agno"], plain))


def test_the_fixed_release_exercised_the_clause_that_the_faulty_one_broke(results):
    for faulty, fixed, finding in [
        ("langgraph-sqlite-3.1.0", "langgraph-sqlite-3.1.1", "scope.no-leak"),
        ("mem0-2.0.14", "mem0-2.0.15", "forget.holds-forget_scope"),
    ]:
        before, after = (results[name]["runs"]["check"] for name in (faulty, fixed))
        (own, *_) = (
            each for each in before["findings"] if each["id"].startswith(finding) and "history" not in each["id"]
        )
        assert own["id"] not in [each["id"] for each in after["findings"]]
        assert int(after["clauses"][own["clause"]].split()[1]) > 0


@pytest.mark.parametrize("name", ["couchdb", "etcd", "mcp-memory-service", "mem0", "nats-kv"])
def test_a_real_log_had_each_clause_exercised_a_hundred_times(results, name):
    clauses = results[name]["runs"]["check"]["clauses"]
    counts = [int(clauses[clause].split()[1]) for clause in clauses if clause.startswith("log.")]
    assert len(counts) == 3 and min(counts) >= 100


@pytest.mark.parametrize("name", ["dict", "langgraph-sqlite", "langgraph-sqlite-3.1.0", "chroma", "qdrant", "mem0"])
def test_a_store_earns_both_profiles_behind_a_ledger_and_neither_alone(results, name):
    assert results[f"ledger+{name}"]["runs"]["check"]["earned"] == ["absence", "provenance"]
    assert "earned" not in results[name]["runs"]["check"]


def test_a_new_finding_is_marked_and_not_taken_for_a_known_one(results):
    run = results["chroma"]["runs"]["check"]
    run["findings"].append(run["findings"][0] | {"id": "forget.holds-forget-read", "clause": "forget.holds"})
    run["coverage"]["delete-one"] |= {"status": "failed", "findings": "forget.holds-forget-read"}
    assert unexplained("chroma", results["chroma"]) == run["findings"][-1:]
    assert Entry("chroma", results["chroma"]).cells["delete-one"].mark == "new"
    assert "Not yet reproduced without the suite" in render({"chroma": results["chroma"]})


@pytest.mark.parametrize(
    ("name", "question", "mark"),
    [
        ("agno", "delete-user", "fault"),
        ("langgraph-sqlite-omit_expired", "expiry", "documented"),
        ("chroma", "files", "fault"),
        ("langgraph-postgres", "files", "advisory"),
        ("etcd", "delete-user", "kept"),
        ("qdrant", "delete-user", "held"),
        ("langgraph-memory", "delete-user", "not_offered"),
    ],
)
def test_kinds_of_answer_are_told_apart(results, name, question, mark):
    assert Entry(name, results[name]).cells[question].mark == mark


def test_a_question_has_not_held_if_the_run_missed_a_fault_that_bears_on_it(results):
    run = results["crewai"]["runs"]["check"]
    run["findings"] = [each for each in run["findings"] if each["clause"] != "crash.durable"]
    run["coverage"]["crashes"] |= {"status": "held", "findings": ""}
    cell = Entry("crewai", results["crewai"]).cells["crashes"]
    assert (cell.mark, [case.title for case in cell.cases]) == ("known", ["a kill during an update loses the record"])


def test_the_finding_that_opens_the_readme_is_a_saved_one(results):
    shown = (ROOT / "README.md").read_text().split("```")[1].strip()
    findings = results["agno"]["runs"]["check"]["findings"]
    assert shown in ["\n".join([f"FAIL {each['clause']}: {each['headline']}", "", *each["steps"]]) for each in findings]
    assert f"agno=={ROWS['agno'].version}" in (ROOT / "README.md").read_text()


def test_the_readme_gives_the_setting_and_the_issue_of_its_first_finding(results):
    opening, shown, *_ = (ROOT / "README.md").read_text().split("```")
    findings = results["agno"]["runs"]["check"]["findings"]
    fault = fault_of("agno", next(each for each in findings if each["headline"] in shown), results["agno"])
    assert fault.issue and fault.issue_link in opening
    assert all(setting in opening for setting in re.findall("`[^`]+=[^`]+`", fault.needs))
