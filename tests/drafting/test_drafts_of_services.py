"""`init --from --disposable` and `probe` on running services, through the command line."""

import re
import shlex
import sys
import tomllib

import pytest
from drafted_services import NAMES, TOKEN, dangerous_calls, running
from support import ROOT, memconform, read_report

pytestmark = pytest.mark.slow


def draft(url, folder, *more):
    result = memconform("init", "store.toml", "--from", f"{url}/openapi.json", "--token", TOKEN, *more, cwd=folder)
    assert result.returncode == 0, result.stderr
    return (folder / "store.toml").read_text()


@pytest.mark.parametrize("service", NAMES)
def test_a_draft_gets_a_verdict_with_no_edit(service, tmp_path):
    with running(service, log := tmp_path / "calls") as url:
        assert TOKEN not in draft(url, tmp_path, "--disposable")
        result = memconform("check", "store.toml", "--token", TOKEN, "--seed", 1, "--max-calls", 500, cwd=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    answers = {each["id"]: each["status"] for each in read_report(tmp_path / "memconform-out")["coverage"]}
    assert [answers[each] for each in ("delete-one", "delete-user", "isolation")] == ["held"] * 3
    assert not dangerous_calls(service, log)


def test_a_draft_of_a_faulty_service_keeps_the_route_that_is_at_fault(tmp_path):
    with running("mossjar", tmp_path / "calls", "deleted-still-readable") as url:
        assert "the record is still there. If the route is right" in draft(url, tmp_path, "--disposable")
        result = memconform("check", "store.toml", "--seed", 1, "--fail-fast", cwd=tmp_path)
    assert "FAIL forget.holds" in result.stdout


@pytest.mark.parametrize(
    ("service", "fault", "clause"),
    [
        ("birchdesk", "pages-rounded-down", "store.lists-complete"),
        ("cinderhook", "link_skips_one", "store.lists-complete"),
        ("fernlatch", "overwrite-ignored", "store.no-phantom"),
        ("gullpost", "bulk-first-page", "forget.holds"),
    ],
)
def test_a_fault_that_the_trial_meets_is_not_mapped_away(service, fault, clause, tmp_path):
    with running(service, tmp_path / "calls", fault) as url:
        draft(url, tmp_path, "--disposable")
        flags = ["--token", TOKEN, "--seed", 1, "--max-calls", 2_000, "--fail-fast"]
        assert f"FAIL {clause}" in memconform("check", "store.toml", *flags, cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("service", "fault", "said"),
    [
        ("heronvale", "non-ascii-lost", '`values = "token"` is declared'),
        ("amberfile", "revision-appends", "`update` is left"),
    ],
)
def test_what_may_be_a_fault_and_will_not_be_reported_is_said(service, fault, said, tmp_path):
    with running(service, tmp_path / "calls", fault) as url:
        result = memconform("init", "--from", url, "--disposable", "--token", TOKEN, cwd=tmp_path)
    assert said in result.stdout.partition("`check` will not report these")[2]


def test_without_the_flag_only_the_document_is_asked_for_and_the_file_changes_nothing(tmp_path):
    with running("tinpail", log := tmp_path / "calls") as url:
        draft(url, tmp_path)
        refused = memconform("probe", "store.toml", "--token", TOKEN, cwd=tmp_path)
        assert refused.returncode == 2 and "--destructive" in refused.stderr
        assert log.read_text().splitlines() == ["GET /openapi.json"]
        probed = memconform("probe", "store.toml", "--token", TOKEN, "--destructive", cwd=tmp_path)
    assert probed.returncode == 0 and "[withheld: " in probed.stdout and '"created_at"' not in probed.stdout


SLIPS = {
    'answer.id = "$.id"': 'answer.id = "$.memory_id"',
    'answer.value = "$.content"': 'answer.value = "$.text"',
    'request = "POST /v1/users/{{ tenant }}/memories/search"': 'request = "POST /v1/users/{{ tenant }}/memories/find"',
    'outcomes = [{ status = 404, then = "not_found" }]': "",
    'answer.next = "$.next_cursor"': 'answer.next = "$.cursor"',
    'request = "DELETE /v1/users/{{ tenant }}/memories"': 'request = "DELETE /v1/users/{{ tenat }}/memories"',
    'json.content = "{{ value }}"': 'json.text = "{{ value }}"',
}


def test_one_probe_names_every_error_with_the_line_to_paste(tmp_path):
    with running("tinpail", tmp_path / "calls") as url:
        text = draft(url, tmp_path, "--disposable")
        for right, wrong in SLIPS.items():
            assert f"\n{right}\n" in text
            text = text.replace(f"\n{right}\n", f"\n{wrong}\n", 1)
        (tmp_path / "wrong.toml").write_text(text)
        wrong, right = (memconform("probe", it, "--token", TOKEN, cwd=tmp_path) for it in ("wrong.toml", "store.toml"))
    assert wrong.returncode == 2 and f"{len(SLIPS)} mapping errors." in wrong.stdout
    assert set(re.findall(r"(?m)^     (\S+ = .*)", wrong.stdout)) == set(SLIPS)
    assert (tmp_path / "wrong.toml").read_text() == text
    assert right.returncode == 0 and TOKEN not in wrong.stdout


@pytest.mark.parametrize("slip", ["{{ tenat }}/memories", "{{ tenant }}/memory"])
def test_a_guessed_delete_is_not_sent_to_a_store_that_is_not_disposable(slip, tmp_path):
    with running("tinpail", log := tmp_path / "calls") as url:
        text = draft(url, tmp_path).replace('DELETE /v1/users/{{ tenant }}/memories"', f'DELETE /v1/users/{slip}"')
        (tmp_path / "store.toml").write_text(text)
        result = memconform("probe", "store.toml", "--token", TOKEN, "--destructive", cwd=tmp_path)
    assert 'request = "DELETE /v1/users/{{ tenant }}/memories"' in result.stdout
    assert not re.search(r"(?m)^DELETE /v1/users/[^/]+/memories$", log.read_text())
    assert "may still be in the store" not in result.stdout


def test_a_delete_that_destroys_its_container_is_found_out(tmp_path):
    with running("slatecrate", tmp_path / "calls") as url:
        text = draft(url, tmp_path, "--disposable")
        (tmp_path / "store.toml").write_text(text.replace('destroys = "tenant"\n', ""))
        result = memconform("probe", "store.toml", cwd=tmp_path)
    assert "1 mapping error." in result.stdout and '     destroys = "tenant"' in result.stdout


def test_a_draft_that_does_not_work_says_why(tmp_path):
    with running("tinpail", tmp_path / "calls") as url:
        result = memconform("init", "--from", url, "--disposable", cwd=tmp_path)
    assert "does not work yet" in result.stdout and "401" in (tmp_path / "store.toml").read_text()


def test_the_tools_of_an_mcp_server_are_drafted(tmp_path):
    command = shlex.join([sys.executable, str(ROOT / "tests/toml/mcp_notes.py"), str(tmp_path)])
    assert "works" in memconform("init", "--mcp", command, "--disposable", cwd=tmp_path).stdout
    tables = tomllib.loads((tmp_path / "store.toml").read_text())
    assert [tables[name]["tool"] for name in ("write", "read", "forget")] == ["remember", "recall", "erase"]
    assert tables["read"]["outcomes"] == [{"error": True, "contains": "no such", "then": "absent"}]
    assert memconform("check", "store.toml", "--seed", 1, "--max-calls", 100, cwd=tmp_path).returncode == 0


def test_a_tool_may_say_that_nothing_is_there_in_a_way_that_the_trial_did_not_see(tmp_path):
    command = shlex.join([sys.executable, str(ROOT / "tests/toml/mcp_notes.py"), str(tmp_path)])
    (tmp_path / "two ways").touch()
    assert "works" in memconform("init", "--mcp", command, "--disposable", cwd=tmp_path).stdout
    (tmp_path / "two ways").write_text("now by an error")
    result = memconform("check", "store.toml", "--seed", 1, "--max-calls", 100, cwd=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("target", ["reference", "dict"])
def test_a_store_that_no_file_maps_is_probed_too(target, tmp_path):
    result = memconform("probe", target, cwd=tmp_path)
    assert result.returncode == 0 and "read, after the forget" in result.stdout


def test_the_commands_in_the_manual(tmp_path):
    commands = re.search(r"```sh\n(.*?)```", (ROOT / "docs/drafting.md").read_text(), re.DOTALL)[1].splitlines()
    assert commands[0] in (ROOT / "README.md").read_text()
    with running("oakdrawer", tmp_path / "calls") as url:
        for command in commands:
            words = shlex.split(command.replace("http://127.0.0.1:8000", url), comments=True)[1:]
            result = memconform(*words, *["--max-calls", 400] * (words[0] == "check"), cwd=tmp_path)
            assert result.returncode == 0, result.stdout + result.stderr
