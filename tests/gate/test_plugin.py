import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import read_report

from memconform.plugin import store_tests
from memconform.plugin.hooks import _table

FIXTURES = """
import pytest
from gate_stores import AsyncNotes
from memconform.plugin import store_tests

@pytest.fixture(params=["", "cache"], ids=["sound", "cached"])
def faults(request):
    return request.param

@pytest.fixture
def store(faults, tmp_path):
    with open("set-ups", "a") as log:
        log.write(f"{faults or 'sound'}\\n")
    adapter = AsyncNotes(faults)
    yield adapter
    assert adapter.records and not adapter.closed

test_memory = store_tests(fixture="store", max_calls=500, seed=1, out="out")
"""


def run_pytest(*arguments):
    """Its output, and each test's result by name."""
    # Other installed plugins take seconds to import.
    plugins = "-p", "memconform", "-p", "xdist"
    command = [sys.executable, "-m", "pytest", *plugins, "--junitxml=results.xml", "-Werror", *arguments]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    result = subprocess.run(command, capture_output=True, text=True, timeout=170, env=environment)
    cases = ElementTree.parse("results.xml").iter("testcase")
    marks = {case.get("name"): [each for each in case if each.tag != "properties"] for case in cases}
    results = {name: found[0].get("type") or found[0].tag if found else "passed" for name, found in marks.items()}
    return result.stdout, {name: kind.removeprefix("pytest.") for name, kind in results.items()}


def failed(results):
    return [name for name, kind in results.items() if kind in ("failure", "error")]


def configure(text):
    Path("pyproject.toml").write_text(text)


def test_a_project_file_is_read_within_bounds(tmp_path):
    (tmp_path / "pyproject.toml").write_text("tool.memconform" + ".a" * 40 + " = 1")
    with pytest.raises(pytest.UsageError, match="pyproject.toml: a dotted key has at most 32 parts"):
        _table(tmp_path / "pyproject.toml")


def test_a_project_that_does_not_use_it_imports_nothing_heavy(project):
    configure('[project]\nname = "x"\ndependencies = ["memconform"]\n')
    Path("test_own.py").write_text(
        "import sys\n"
        "def test_own():\n"
        "    assert 'memconform.plugin.hooks' in sys.modules\n"
        "    assert not {'hypothesis', 'msgspec', 'rich', 'memconform_adapters'} & sys.modules.keys()\n"
    )
    assert run_pytest()[1] == {"test_own": "passed"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"target": "x", "max_call": 1}, "Did you mean `max_calls`"),
        ({"target": "x", "max_calls": 0}, "max_calls"),
        ({"target": "x", "tenants": "acme"}, "tenants"),
        ({"target": "x", "fixture": "y"}, "not both"),
        ({}, "give either"),
    ],
)
def test_wrong_options_are_named(arguments, message):
    with pytest.raises(pytest.UsageError, match=message):
        store_tests(**arguments)


@pytest.mark.slow
@pytest.mark.parametrize("workers", [(), ("-n", "2")])
def test_the_clauses_share_one_search_of_each_variant_of_a_fixture(project, workers):
    Path("test_memory.py").write_text(FIXTURES)
    output, results = run_pytest(*workers)
    assert [re.sub(r"\W+", " ", name).split() for name in failed(results)] == [
        ["test_memory", "cached", "forget", "holds"]
    ]
    assert results["test_memory[sound-forget.holds]"] == "passed"
    assert results["test_memory[sound-receipt.issued]"] == "skip"
    assert "forgotten here" in output and "pytest test_memory.py::test_memory --memconform-seed=1" in output
    assert sorted(Path("set-ups").read_text().split()) == ["cache", "sound"]
    assert (read_report("out/sound")["verdict"], read_report("out/cached")["verdict"]) == ("pass", "fail")


def test_every_clause_gets_the_other_fixtures_and_not_the_store(project):
    Path("test_memory.py").write_text(
        "import pytest\nfrom memconform.plugin import store_tests\n"
        "@pytest.fixture(autouse=True)\ndef automatic(): pass\n"
        "@pytest.fixture\ndef of_module(): pass\n"
        "@pytest.fixture\ndef of_test(): pass\n"
        "@pytest.fixture\ndef database(): pass\n"
        "@pytest.fixture\ndef store(database): pass\n"
        "pytestmark = pytest.mark.usefixtures('of_module')\n"
        "test_memory = pytest.mark.usefixtures('of_test')(store_tests(fixture='store'))\n"
    )
    plan, _ = run_pytest("--setup-plan", "-k", "forget.holds")
    assert set(re.findall(r"SETUP +F (\w+)", plan)) == {"automatic", "of_module", "of_test", "memconform_clause"}


@pytest.mark.slow
def test_the_gate_from_pyproject(project):
    def gate(faults, *arguments):
        configure(
            '[tool.pytest.ini_options]\ntestpaths = ["tests"]\n[tool.memconform]\ntarget = "gate_stores:Notes"\n'
            f'options = {{ faults = "{faults}" }}\nmax-calls = 500\nseed = 1\nbaseline = "known.json"\n'
        )
        return run_pytest(*arguments)

    Path("tests").mkdir()
    Path("conftest.py").write_text("import memconform.check.recording\nmemconform.check.recording.QUIET_ROUNDS = 1\n")
    output, results = gate("cache")
    assert "--memconform-record` makes it" in output and len(failed(results)) == 1
    assert set(results.values()) == {"failure", "skip"}
    output, results = gate("cache", "--memconform-record")
    assert not failed(results) and results["test_store[forget.holds]"] == "xfail"
    assert "+ forget.holds-forget-read" in output
    assert failed(gate("cache history")[1]) == ["test_store[forget.holds]"]
    output, results = gate("")
    assert not failed(results) and "Stale baseline entry, which no longer fails: forget.holds-forget-read" in output


@pytest.mark.slow
def test_a_clause_that_was_not_exercised_is_no_pass(project):
    configure('[tool.memconform]\ntarget = "gate_stores:Notes"\nmax_calls = 2\n')
    output, results = run_pytest()
    assert "test_store[forget.holds]" in failed(results) and "No verdict: not exercised" in output


@pytest.mark.slow
def test_a_wrong_table_is_a_collection_error(project):
    configure('[tool.memconform]\ntarget = "reference"\nbasline = "x"\n')
    output, results = run_pytest()
    assert "Did you mean `baseline`" in output and "Traceback" not in output and failed(results)


@pytest.mark.slow
def test_the_clauses_of_a_caller(project):
    Path("agent.py").write_text(
        "def recall(store, fetch, scope, key):\n"
        "    if (reading := store.read(scope, key)).state == 'present':\n"
        "        return reading.value\n"
        "    value, source = fetch(scope, key)\n"
        "    store.write(scope, key, value, source=source)\n"
        "    return value\n"
    )
    configure('[tool.memconform]\ncaller = "agent:recall"\nseed = 1\n')
    _, results = run_pytest()
    assert len(results) == 8 and "test_caller[caller.no-resurrection]" in failed(results)
    assert results["test_caller[caller.stops-on-conflict]"] == "passed"

    Path("test_agent.py").write_text(
        "from agent import recall\nfrom memconform.plugin import caller_tests\n"
        "test_recall = caller_tests(recall, baseline='known.json', seed=1)\n"
    )
    _, results = run_pytest("test_agent.py", "--memconform-record")
    assert not failed(results) and results["test_recall[caller.no-resurrection]"] == "xfail"
