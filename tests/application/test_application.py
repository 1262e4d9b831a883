"""An application's file, from `init` to a report."""

import pytest

from memconform.check.checking import check_target
from memconform.cli.init import init
from memconform.data.settings import Settings
from memconform.probe.run import probe_target
from memconform.reports.verdict import make_report
from memconform_adapters import SetupError
from memconform_adapters.targets import Target, open_target

NO_STORAGE = ('data = ["{{ folder }}"]', "data = []")
WITH_MODEL = ("[declaration]", "[declaration]\nmodel = true")


def checked(path, calls=60, **settings):
    return make_report(
        check_target(Target(str(path)), Settings(seed=1, max_calls=calls, **settings)), target="", seed=1
    )


def rows(report):
    return {each.name: (each.erased_text, each.others_text, each.erased_name) for each in report.places}


def probed(path):
    found = probe_target(Target(str(path)), lambda _: None)
    return found, [each.cause for each in found.problems if not each.is_the_stores]


def test_the_new_file_starts_nothing_until_it_is_declared_disposable(tmp_path):
    init(path := tmp_path / "app.toml", app=True)
    assert len([line for line in path.read_text().splitlines() if line.partition("#")[0].strip()]) <= 17
    path.write_text(path.read_text().replace("{{ python }} -m uvicorn", "touch started"))
    with pytest.raises(SetupError, match="not declared `disposable`"):
        open_target(Target(str(path), disposable_only=True))
    assert [each.name for each in tmp_path.iterdir()] == ["app.toml"]


@pytest.mark.parametrize(
    ("name", "more", "cause"),
    [
        ("app.py", {}, "must end in .toml"),
        ("app.toml", {"mcp": "server"}, "drafts nothing"),
        ("old.toml", {}, "exists"),
    ],
)
def test_init_refuses_and_changes_nothing(tmp_path, name, more, cause):
    (tmp_path / "old.toml").write_text("mine")
    with pytest.raises(SetupError, match=cause):
        init(tmp_path / name, app=True, **more)
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"old.toml": "mine"}


def test_a_probe_says_where_the_text_went_and_where_it_stayed(desk_file):
    found, errors = probed(desk_file("keeps-events"))
    assert found.remarks == ["After a write, its text is in: desk.db: events.text, desk.db: messages.text."]
    [note] = found.problems
    assert note.cause.endswith('still in "desk.db: events.text"') and not errors and not found.left


@pytest.mark.slow
def test_a_probe_names_what_the_file_leaves_out(desk_file, monkeypatch):
    monkeypatch.setattr("memconform.probe.sequence.PATIENCE", 0.1)
    nothing, undeclared = probed(desk_file(changes=[NO_STORAGE]))[1]
    assert "no storage and no `model`" in nothing and '"{{ folder }}/desk.db"' in undeclared
    model, unseen, _ = probed(desk_file(changes=[WITH_MODEL, (NO_STORAGE[0], 'data = ["elsewhere"]')]))[1]
    assert "sent nothing to the stand-in" in model and "in none of the files" in unseen


def test_a_file_with_no_storage_and_no_model_is_refused(desk_file):
    report = checked(desk_file(changes=[NO_STORAGE]))
    assert (report.exit_status, report.calls) == (2, 0) and "nothing would show what this store keeps" in report.summary


@pytest.mark.slow
def test_an_undeclared_file_fails_no_run_but_keeps_erasure_open_until_it_is_declared(desk_file):
    report = checked(desk_file("appends=logs/chat.log", "notes-names"))
    assert [each.name for each in report.places if not each.searched] == ["./logs/chat.log"]
    files = next(each for each in report.coverage if each.id == "files")
    assert (report.exit_status, files.status, report.profiles[-1].status) == (0, "not_exercised", "incomplete")
    assert rows(report)["desk.db: messages.text"] == ("gone", "intact", "not_seen")
    assert rows(report)["desk.db: erased.user"] == ("none_seen", "unknown", "stays")
    declared = (NO_STORAGE[0], 'data = ["{{ folder }}", "logs"]')
    report = checked(desk_file("appends=logs/chat.log", changes=[declared]), fail_fast=True)
    assert report.exit_status == 1 and rows(report)["logs/chat.log"][0] == "stays"
    assert report.places[0].detail == "a copy of deleted text is in it, made by `write`"
    assert all(each.searched for each in report.places)


@pytest.mark.slow
def test_without_storage_the_files_that_were_written_are_still_named(desk_file):
    report = checked(desk_file(changes=[NO_STORAGE, WITH_MODEL]), calls=10)
    assert [(each.name, each.searched) for each in report.places] == [("{{ folder }}/desk.db", False)]


@pytest.mark.slow
def test_the_row_of_a_place_that_loses_other_users_text_says_so(desk_file):
    report = checked(desk_file("empties-events"), fail_fast=True)
    assert report.exit_status == 1 and (report.places[0].name, report.places[0].status) == (
        "desk.db: events.text",
        "failed",
    )
    assert [rows(report)[f"desk.db: {table}.text"][1] for table in ("events", "messages")] == ["lost", "intact"]
