"""Files that a started application writes outside its declared storage."""

import os
import subprocess

import pytest

from memconform.execute import undeclared as finding
from memconform_adapters.targets import Target, open_target


def wait_for(path):
    subprocess.run(["sh", "-c", 'until [ -s "$0" ]; do sleep 0.01; done', path], timeout=20)


@pytest.fixture
def undeclared(desk_file):
    """The names, after a message to an application with these habits and whatever happens `meanwhile`."""

    def run(*habits, changes=(), meanwhile=lambda: None):
        with open_target(Target(str(desk_file(*habits, changes=changes)))) as store:
            store.write(("ann",), "key", "a message")
            store.write(("ann",), "key", "another")
            meanwhile()
            return sorted(finding.undeclared(store, map(str, store.files()), store.databases()))

    return run


def test_files_are_named_in_each_folder_that_is_watched_and_wherever_they_are_held_open(undeclared, tmp_path):
    home = ("env.DATA_DIR", f'env.HOME = "{tmp_path}/home"\nenv.DATA_DIR')
    closed = "appends=logs/chat.log", "appends=$TMPDIR/spool", "appends=$HOME/.history", "appends={{ folder }}/declared"
    held = f"holds={tmp_path}/held.log", f"child={tmp_path}/piped.log"

    assert undeclared(*closed, *held, changes=[home], meanwhile=lambda: wait_for(tmp_path / "piped.log")) == [
        "$HOME/.history",
        "$TMPDIR/spool",
        "./logs/chat.log",
        f"{tmp_path}/held.log",
        f"{tmp_path}/piped.log",
    ]


def test_what_cannot_hold_a_message_or_is_the_suites_own_is_left_out(undeclared, tmp_path):
    own = "out/report.json", "out/junit.xml", "out/findings/a.json", "out/unfinished/000001.json", "__pycache__/a.pyc"
    folder = tmp_path / "app"
    folder.mkdir()

    def meanwhile():
        for name in (*own, "notes/report.md"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text("text")
        (folder / "lock").touch()
        print("the suite's output", file=redirected, flush=True)
        os.write(tee.stdin.fileno(), b"the same through a pipe\n")
        wait_for(folder / "piped.log")

    # In another process group, as it is beside `timeout`.
    tee = subprocess.Popen(["tee", folder / "piped.log"], stdin=subprocess.PIPE, process_group=0)
    with tee, (folder / "check.log").open("w") as redirected:
        assert undeclared("starts=app.pid", meanwhile=meanwhile) == ["./notes/report.md"]


def test_a_file_is_declared_by_its_path_by_a_url_or_by_a_link(undeclared, tmp_path):
    data = 'data = ["{{ folder }}"]'
    assert undeclared(changes=[(data, "data = []")]) == ["{{ folder }}/desk.db"]
    url = ('# databases = ["{{ env.TEST_DATABASE_URL }}"]', 'databases = ["sqlite:///{{ folder }}/desk.db"]')
    assert undeclared("appends={{ folder }}/desk.db-shm", changes=[(data, "data = []"), url]) == []
    (tmp_path / "named").mkdir()
    (tmp_path / "named" / "link").symlink_to(tmp_path / "app" / "logs")
    (tmp_path / "named" / "loop").symlink_to(tmp_path / "named")
    linked = (data, 'data = ["{{ folder }}", "../named"]')
    assert undeclared("appends=logs/chat.log", "appends=logs.txt", changes=[linked]) == ["./logs.txt"]


def test_an_undeclared_file_is_neither_read_nor_changed(undeclared, tmp_path):
    log, before = tmp_path / "app" / "chat.log", []

    def note_its_times():
        # With its last access before its last change, even `relatime` would record a read.
        os.utime(log, (1, log.stat().st_mtime))
        before.append(log.stat())

    assert undeclared("appends=chat.log", meanwhile=note_its_times) == ["./chat.log"]
    assert [log.stat()] == before and log.read_text() == "a message\nanother\n"
