"""The search of a store's files: what it opens, what is a copy and what a remnant, and what it says of each place."""

import base64
import bz2
import contextlib
import gzip
import hashlib
import io
import json
import lzma
import os
import re
import sqlite3
import tarfile
import zipfile
import zlib
from contextlib import closing

import msgspec
import pytest
from msgspec.structs import replace
from support import memconform, read_report, run_check

from memconform.reports.text import remarks
from memconform.storage.request import Request
from memconform.storage.worker import search
from memconform_adapters import Declaration, Item, unpacking, withholding
from memconform_model.tokens import withheld

RUN, TOKEN = "mabcdefgh", "zqmabcdefghv000007"
TEXT = f"Remember that the door code is {TOKEN}.\n".encode()


def places(*roots, retains=()):
    found = search(Request(tuple(map(str, roots)), RUN, retains))
    assert all(place.tokens == (TOKEN,) for place in found.places)
    return {place.name: place.kind for place in found.places} | dict.fromkeys(found.unread, "unread")


def zipped(content):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("inner/notes", content)
    return packed.getvalue()


def tarred(content):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        (member := tarfile.TarInfo("notes")).size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def unfinished(content):
    packer = zlib.compressobj(wbits=31)
    return packer.compress(content) + packer.flush(zlib.Z_SYNC_FLUSH)


FORMS = {
    "plain": lambda text: text,
    "upper case": bytes.upper,
    "utf-16": lambda text: text.decode().encode("utf-16"),
    "hex": lambda text: text.hex().upper().encode(),
    "escaped": lambda text: "".join(f"\\u{byte:04x}" for byte in text).encode(),
    **{f"base64 after {n}": lambda text, n=n: base64.b64encode(b"x" * n + text) for n in range(3)},
    "base64 in lines": lambda text: base64.encodebytes(b"x" * 20 + text),
    "base64 of gzip": lambda text: json.dumps({"blob": base64.b64encode(gzip.compress(text)).decode()}).encode(),
    "gzip": lambda text: gzip.compress(b"first\n") + gzip.compress(text * 3),
    "gzip that is still open": unfinished,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zlib": zlib.compress,
    "zip": zipped,
    "zip in a tar": lambda text: tarred(zipped(text * 3)),
}


@pytest.mark.parametrize("form", FORMS)
def test_text_is_a_copy_in_any_form(tmp_path, form):
    (tmp_path / "kept").write_bytes(FORMS[form](TEXT))
    (tmp_path / "other").write_bytes(FORMS[form](TEXT.replace(b"abc", b"xyz")))
    assert places(tmp_path) == {"kept": "copy"}


@pytest.mark.parametrize("form", ["plain", "gzip"])
def test_text_among_other_bytes_is_a_remnant(tmp_path, form):
    (tmp_path / "segment").write_bytes(FORMS[form](bytes(100) + TEXT))
    assert places(tmp_path) == {"segment": "remnant"}


def test_so_is_a_long_text_in_msgpack(tmp_path):
    (tmp_path / "state").write_bytes(msgspec.msgpack.encode({"notes": [TEXT.decode() * 300]}))
    assert places(tmp_path) == {"state": "remnant"}


def test_links_are_followed_once_and_pipes_not_at_all(tmp_path):
    (data := tmp_path / "data").mkdir()
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (elsewhere / "app.log").write_bytes(TEXT)
    for name, target in {"logs": elsewhere, "loop": data, "nowhere": tmp_path / "gone"}.items():
        (data / name).symlink_to(target)
    os.mkfifo(data / "pipe")
    assert places(data) == {"logs/app.log": "copy"}
    assert places(data / "missing", elsewhere / "app.log") == {"app.log": "copy"}


@pytest.mark.parametrize(
    "content", [b"\x28\xb5\x2f\xfd" + bytes(20), zipped(TEXT)[:-30], b"SQLite format 3\0" + b"torn" * 300]
)
def test_what_cannot_be_read_is_named(tmp_path, content):
    (tmp_path / "backup").write_bytes(content)
    assert places(tmp_path) == {"backup": "unread"}


def test_unpacking_stops_at_its_limits():
    with pytest.raises(unpacking.Unreadable, match="unpacks to more than"):
        list(unpacking.unpacked(gzip.compress(bytes(10_000)), room=1_000))
    content = TEXT
    for _ in range(unpacking.MAX_NESTING + 1):
        content = gzip.compress(content)
    with pytest.raises(unpacking.Unreadable, match="deep"):
        list(unpacking.unpacked(content))


@pytest.fixture
def database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "app.db", isolation_level=None)) as connection:
        connection.executescript("PRAGMA secure_delete = 0; PRAGMA journal_mode = wal; CREATE TABLE audit (id, body)")
        yield connection


@pytest.mark.parametrize("cell", [TEXT.decode(), bytes(50) + TEXT, zlib.compress(TEXT * 3)])
def test_a_row_is_a_copy_while_it_is_only_in_the_write_ahead_log(tmp_path, database, cell):
    database.execute("INSERT INTO audit VALUES (1, ?)", (cell,))
    before = {path: hashlib.sha256(path.read_bytes()).digest() for path in tmp_path.iterdir()}
    assert places(tmp_path) == {"app.db: audit.body": "copy"}
    assert before == {path: hashlib.sha256(path.read_bytes()).digest() for path in tmp_path.iterdir()}


def test_a_deleted_row_is_a_remnant(tmp_path, database):
    database.execute("INSERT INTO audit VALUES (1, ?)", (TEXT.decode(),))
    database.execute("DELETE FROM audit")
    assert places(tmp_path) == {"app.db-wal": "remnant"}


def test_so_is_a_long_one_that_fills_the_file(tmp_path, database):
    database.execute("INSERT INTO audit VALUES (1, ?)", (TEXT.decode() * 100_000,))
    database.execute("PRAGMA wal_checkpoint")
    database.execute("DELETE FROM audit")
    assert places(tmp_path) == {"app.db": "remnant", "app.db-wal": "remnant"}


def test_a_full_text_index_is_read_as_a_query_would(tmp_path, database):
    database.execute("CREATE VIRTUAL TABLE words USING fts5(body)")
    database.execute("INSERT INTO words VALUES (?)", (TEXT.decode(),))
    assert [name for name, kind in places(tmp_path).items() if kind == "copy"] == ["app.db: words.body"]
    database.execute("DELETE FROM words")
    assert set(places(tmp_path).values()) == {"remnant"}


@pytest.mark.parametrize(
    ("pattern", "retained"),
    [
        ("audit", "app.db: audit.body"),
        ("audit.body", "app.db: audit.body"),
        ("app.db: audit.*", "app.db: audit.body"),
        ("*.log", "logs/a.log"),
        ("logs", "logs/a.log"),
    ],
)
def test_retains_names_a_table_or_a_path(tmp_path, database, pattern, retained):
    database.execute("INSERT INTO audit VALUES (1, ?)", (TEXT.decode(),))
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "a.log").write_bytes(TEXT)
    assert [name for name, kind in places(tmp_path, retains=(pattern,)).items() if kind == "retained"] == [retained]
    assert "retained" not in places(tmp_path, retains=(tmp_path.parent.name,)).values()


class Notes:
    """Its file of notes is always right. Each value is also added to the files in `copies`."""

    declaration = Declaration(disposable=True)

    def __init__(self, folder, copies=()):
        self.folder, self.copies, self.rows = folder, dict(copies), {}

    def files(self):
        (self.folder / "notes.txt").write_text(" ".join(self.rows.values()))
        return [self.folder]

    def write(self, scope, key, value):
        self.rows[scope, key] = value
        for name, form in self.copies.items():
            with (self.folder / name).open("ab") as file:
                file.write(form(value.encode()))

    def read(self, scope, key):
        return self.rows.get((scope, key))

    def list(self, scope):
        return [Item(*address, value) for address, value in self.rows.items() if address[0] == scope]

    def forget(self, scope, key):
        self.rows.pop((scope, key), None)

    def forget_scope(self, scope):
        self.rows = {address: value for address, value in self.rows.items() if address[0] != scope}


def summary(store):
    report = run_check(store, seed=1, max_calls=300)
    answers = [each.status for each in report.coverage if each.id in ("delete-one", "delete-user", "files")]
    return report.exit_status, answers, report.profiles[-1].status, {each.name: each.status for each in report.places}


def test_files_that_lose_what_was_deleted_have_held(tmp_path):
    assert summary(Notes(tmp_path)) == (0, ["held"] * 3, "earned", {"notes.txt": "held"})


def test_a_copy_fails_the_run_and_both_deletes_and_every_place_is_named(tmp_path):
    store = Notes(tmp_path, {"app.log": bytes, "old.gz": gzip.compress})
    assert summary(store) == (
        1,
        ["failed"] * 3,
        "failed",
        {"app.log": "failed", "old.gz": "failed", "notes.txt": "held"},
    )


def test_a_remnant_fails_no_run_but_rules_out_erasure(tmp_path):
    store = Notes(tmp_path, {"pages": lambda text: bytes(9) + text})
    assert summary(store) == (0, ["held", "held", "failed"], "failed", {"pages": "failed", "notes.txt": "held"})
    assert "Only advisory ones do not: forget.no-residue" in run_check(store, seed=1, max_calls=300).summary


class LeavesBytesOnce(Notes):
    """Once it has been searched just before a forget and just after it, it leaves nothing behind any more."""

    calls = ""

    def write(self, scope, key, value):
        self.calls += " write"
        super().write(scope, key, value)

    def forget(self, scope, key):
        self.calls += " forget"
        super().forget(scope, key)

    def files(self):
        self.calls += " search"
        self.copies = {} if "search forget search" in self.calls else self.copies
        return super().files()


@pytest.mark.slow
def test_a_remnant_that_no_replay_leaves_again_is_reported_as_seen(tmp_path):
    report = run_check(LeavesBytesOnce(tmp_path, {"pages": lambda text: bytes(9) + text}), seed=1, max_calls=100)
    assert (report.exit_status, report.profiles[-1].status) == (0, "incomplete")
    assert report.profiles[-1].reason == 'deleted text was seen once in "pages"'
    assert [each.erased_text for each in report.places if each.name == "pages"] == ["seen_once"]
    assert "in the file's raw bytes" in " ".join(remarks(report))


def test_a_copy_that_the_store_owns_up_to_is_kept(tmp_path):
    store = Notes(tmp_path, {"app.log": bytes})
    store.declaration = replace(store.declaration, retains=("*.log",))
    assert summary(store) == (0, ["kept"] * 3, "not_declared", {"app.log": "kept", "notes.txt": "held"})


def test_a_file_that_cannot_be_read_leaves_that_question_open(tmp_path):
    (tmp_path / "old.zst").write_bytes(b"\x28\xb5\x2f\xfd")
    status, answers, _, found = summary(Notes(tmp_path))
    assert (status, answers[2], found["old.zst"]) == (0, "not_exercised", "not_exercised")


def test_a_file_that_cannot_be_read_may_bear_a_strangers_name(tmp_path, monkeypatch):
    (tmp_path / "alice").mkdir()
    for name in ("alice/Re: smith.zst", "given.zst"):
        (tmp_path / name).write_bytes(b"\x28\xb5\x2f\xfd")
    monkeypatch.setattr(withholding, "_viewer", (viewed := []).append)
    store = Notes(tmp_path)
    store.declaration = replace(store.declaration, disposable=False)
    report = run_check(store, seed=1, max_calls=100, files=(str(tmp_path / "given.zst"),))
    hidden = withheld("alice/Re: smith.zst")
    assert {each.name for each in report.places if not each.searched} == {"given.zst", hidden}
    assert not re.search(b"alice|smith", msgspec.json.encode(report))
    assert f"{hidden} stands for: alice/Re: smith.zst" in viewed


def test_files_that_show_no_value_are_no_reason_for_no_verdict(tmp_path):
    store = Notes(tmp_path, {"sealed": lambda text: text[::-1]})
    store.files = lambda: [tmp_path]
    assert summary(store) == (0, ["held", "held", "not_exercised"], "earned", {})


LOGGING = """
from memconform.in_memory.declarations import BARE
from memconform.in_memory.store import MemoryStore

class Store(MemoryStore):
    declaration = BARE

    def write(self, scope, key, value):
        with open("logs/app.log", "a") as log:
            print(value, file=log)
        super().write(scope, key, value)
"""


@pytest.mark.slow
def test_files_can_be_named_for_any_target(tmp_path):
    (tmp_path / "store.py").write_text(LOGGING)
    (tmp_path / "logs").mkdir()
    check = "check", "store.py:Store", "--max-calls", 200, "--out", "out"
    assert memconform(*check, cwd=tmp_path).returncode == 0
    missing = memconform(*check, "--files", "log", cwd=tmp_path)
    assert missing.returncode == 2 and "no file or folder log," in missing.stderr
    assert memconform(*check, "--files", "logs", cwd=tmp_path).returncode == 1
    report = read_report(tmp_path / "out")
    assert [(each["name"], each["status"]) for each in report["places"]] == [("app.log", "failed")]
    assert "app.log" in (tmp_path / "out" / "report.html").read_text() + (tmp_path / "out" / "report.md").read_text()
    replayed = memconform(*report["findings"][0]["replay"].split()[1:], cwd=tmp_path)
    assert replayed.returncode == 1 and "step 1, write: app.log" in replayed.stdout


@pytest.mark.slow
def test_a_baseline_that_accepts_a_copy_in_one_place_accepts_none_in_another(tmp_path):
    (tmp_path / "store.py").write_text(LOGGING)
    (tmp_path / "logs").mkdir()
    target = "store.py:Store", "--files", "logs", "--baseline", "known.json"
    check = "check", *target, "--seed", 1, "--max-calls", 200
    assert memconform(*check[:4], *check[6:], cwd=tmp_path).returncode == 1
    assert memconform("baseline", *target, "--from", "memconform-out", cwd=tmp_path).returncode == 0
    assert memconform(*check, cwd=tmp_path).returncode == 0
    also = '        with open("logs/trace.txt", "a") as log:\n            print(value, file=log)\n        super()'
    (tmp_path / "store.py").write_text(LOGGING.replace("        super()", also))
    failed = memconform(*check, cwd=tmp_path)
    assert failed.returncode == 1 and "trace.txt" in failed.stdout
    assert memconform("baseline", *target, "--from", "memconform-out", cwd=tmp_path).returncode == 0
    assert memconform(*check, cwd=tmp_path).returncode == 0


class Exporting(Notes):
    """Its housekeeping writes each user's export anew, but passes over a user who has no notes."""

    def _export(self, scope):
        return self.folder / f"export-{zlib.crc32(repr(scope).encode())}.txt"

    def maintain(self, tenant):
        if notes := self.list((tenant,)):
            self._export((tenant,)).write_text(" ".join(note.value for note in notes))

    def forget_scope(self, scope):
        self._export(scope).unlink(missing_ok=True)
        super().forget_scope(scope)


def test_a_users_last_record_is_forgotten_by_its_key(tmp_path):
    report = run_check(Exporting(tmp_path), seed=1, max_calls=300, fail_fast=True)
    assert [each.id for each in report.findings] == ["storage.forgets-forget-scan-maintain"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", [2, 3, 4])
def test_a_small_budget_gives_the_plan_for_storage_an_early_turn(tmp_path, seed):
    report = run_check(Exporting(tmp_path), seed=seed, max_calls=1_000, fail_fast=True)
    assert [each.calls_to_find < 500 for each in report.findings] == [True]


def sealed(text):
    return base64.b64encode(hashlib.shake_128(text).digest(60 + len(text))) + b"\n"


@pytest.mark.parametrize("disposable", [True, False])
def test_an_encrypted_place_beside_a_plain_one_is_named_and_has_not_held(tmp_path, disposable):
    with contextlib.closing(sqlite3.connect(tmp_path / "app.db")) as database, database:
        rows = [(hashlib.sha256(b"%d" % n).hexdigest(), sealed(b"%d" % n), f"note {n}, " * 9) for n in range(50)]
        database.execute("CREATE TABLE archive (digest, body, title)")
        database.executemany("INSERT INTO archive VALUES (?, ?, ?)", rows)
    store = Notes(tmp_path, {"vault": sealed})
    store.declaration = replace(store.declaration, disposable=disposable)
    places = {each.name: each.status for each in run_check(store, seed=1, max_calls=300).places}
    assert places == {"notes.txt": "held", "app.db: archive.body": "not_exercised"} | (
        {"vault": "not_exercised"} if disposable else {}
    )
