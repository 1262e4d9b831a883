"""A run that cannot start names its own cause, and nothing else."""

import socket

import pytest

from memconform.check.checking import check_target
from memconform.data.settings import Settings
from memconform.execute import client
from memconform.reports.verdict import make_report
from memconform_adapters.targets import Target

FILE = """format = 1
declaration.model = true
write = { request = "PUT /{{ tenant }}/{{ key }}", json.text = "{{ value }}" }
read = { request = "GET /{{ tenant }}/{{ key }}", answer.value = "$.text" }
forget.request = "DELETE /{{ tenant }}/{{ key }}"
"""


def check(folder, url):
    (folder / "store.toml").write_text(f'{FILE}http.url = "{url}"\n')
    outcome = check_target(Target(str(folder / "store.toml")), Settings(destructive=True, max_calls=200))
    report = make_report(outcome, target="store", seed=0)
    return report, " ".join([report.summary, report.advice, *report.notes])


@pytest.mark.parametrize(
    ("status", "cause"),
    [(200, "read.answer.value: `$.text` matches nothing"), (404, "cannot carry out `write`: status 404")],
)
def test_a_wrong_mapping_is_not_blamed_on_the_model(api, tmp_path, status, cause):
    api.answer = lambda _: (status, {}, {})
    report, said = check(tmp_path, api.url)
    assert report.exit_status == 2 and cause in report.summary and "stand-in" not in said


def test_a_server_error_may_still_be_the_models(api, tmp_path):
    api.answer = lambda _: (500, {}, {})
    report, said = check(tmp_path, api.url)
    assert report.exit_status == 3 and "never called the stand-in" in said
    assert report.leftovers


def test_a_server_that_was_never_reached_has_no_records_left_over(tmp_path, monkeypatch):
    monkeypatch.setattr(client, "MAX_UNREACHABLE_SECONDS", 0.01)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        report, said = check(tmp_path, f"http://127.0.0.1:{deaf.getsockname()[1]}")
    assert (report.exit_status, report.leftovers) == (3, {})
    assert "cannot connect" in report.summary and "stand-in" not in said and "clean-up" not in said
