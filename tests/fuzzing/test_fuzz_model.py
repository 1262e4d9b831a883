"""Fuzzing a server that needs a model, and one that fails in the opening."""

import shlex

import pytest
from fuzzing.archive_server import EXPORT, archives, faults_in, fuzzed
from support import memconform, read_report

from memconform_adapters.drivers.server_process import free_port

pytestmark = pytest.mark.slow


def test_a_server_is_fuzzed_with_its_model_as_each_rounds_own_tenants(tmp_path):
    with archives(tmp_path, ["speaks"]) as (file, exporters):
        report = fuzzed(file)
    assert (report.verdict, report.findings) == ("pass", ())
    # The 500 that follows is not the server's fault.
    assert any(note.startswith("The stand-in model refused a request") for note in report.notes)
    assert len(set(exporters)) >= 4 and not any(EXPORT in note for note in report.notes)


def test_a_server_that_never_reaches_the_model_gets_no_verdict(tmp_path):
    with archives(tmp_path, ["no model"]) as (file, _):
        report = fuzzed(file, 150)
    assert (report.exit_status, report.findings) == (3, ())
    assert "never called the stand-in" in report.summary


@pytest.mark.parametrize("operation", ["write", "list"])
def test_a_500_in_the_opening_is_one_finding(tmp_path, operation):
    with archives(tmp_path, [operation]) as (file, _):
        report = fuzzed(file, 150)
    (finding,) = faults_in(report)
    assert (report.exit_status, finding.clause, finding.steps[-1].op) == (1, "store.answers", operation)
    assert "500" in finding.seen and "ended early" not in report.summary


def test_a_4xx_in_the_opening_is_still_a_wrong_mapping(tmp_path):
    def edit(text):
        return text.replace('/notes"\nanswer', '/notes"\nquery.limit = "all"\nanswer')

    with archives(tmp_path, edit=edit) as (file, _):
        report = fuzzed(file, 150)
    assert (report.exit_status, report.findings) == (2, ()) and "422" in report.summary


def test_the_models_port_is_given_to_fuzz_and_to_its_replay(tmp_path):
    port, faults = free_port(), {"negative list"}
    with archives(tmp_path, faults, f"http://127.0.0.1:{port}/v1") as (file, _):
        arguments = ["--model-port", port, "--seed", 1, "--max-calls", 250, "--out", "out"]
        assert memconform("fuzz", file, *arguments, cwd=tmp_path).returncode == 1
        (finding,) = read_report(tmp_path / "out")["findings"]
        replay = shlex.split(finding["replay"])[1:]
        assert memconform(*replay, cwd=tmp_path).returncode == 1
        faults.clear()
        assert memconform(*replay, cwd=tmp_path).returncode == 0
