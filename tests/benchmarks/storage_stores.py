"""Small stores and chat applications that name their storage, with eight faulty and eight lawful variants.

Every faulty variant answers each call rightly, so only its storage shows the bug. `FAULTY` has the place that should be
named, `LAWFUL` the stores that must raise no alarm, and `CORRECT` the stores that the faulty ones differ from.

The PostgreSQL and Redis stores need `psycopg` and `redis`, and a throwaway server's URL in `STORAGE_PG_URL` or
`STORAGE_REDIS_URL`.
"""

import base64
import csv
import gzip
import hashlib
import io
import json
import math
import os
import pickle
import re
import shutil
import sqlite3
import tempfile
import threading
import time
import uuid
import zipfile
import zlib
from array import array
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from cryptography.fernet import Fernet

from memconform_adapters import Declaration, Item, Refused, SetupError


def declare(**fields):
    return Declaration(contract=2, disposable=True, **fields)


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


def json_line(**fields):
    return json.dumps(fields) + "\n"


def without_user(lines, user):
    return "".join(line for line in lines.splitlines(keepends=True) if json.loads(line)["user"] != user)


def server_url(variable):
    if not os.environ.get(variable):
        raise SetupError(f"set {variable} to the URL of a throwaway server")
    return os.environ[variable]


class InFolder:
    def __init__(self):
        self._temporary = tempfile.TemporaryDirectory(prefix="store-")
        self.folder = Path(self._temporary.name)

    def files(self):
        return [self.folder]

    def close(self):
        self._temporary.cleanup()


class OnSqlite(InFolder):
    schema = ""

    def __init__(self):
        super().__init__()
        self.path = self.folder / "app.db"
        self._connect()
        self.db.executescript(self.schema)

    def _connect(self):
        self.db = sqlite3.connect(self.path, check_same_thread=False)
        self.db.execute("PRAGMA synchronous = OFF")

    def restart(self, tenant):
        self.db.close()
        self._connect()

    def close(self):
        self.db.close()
        super().close()


# Notes, which can be read and listed


class Notes(OnSqlite):
    """One row for each note. Subclasses choose what the row holds, and what else goes with it."""

    declaration = declare()
    schema = "CREATE TABLE notes (id INTEGER PRIMARY KEY AUTOINCREMENT, user TEXT, key TEXT, body, UNIQUE (user, key));"

    def write(self, scope, key, value):
        with self.db:
            self._delete("user = ? AND key = ?", (scope[0], key))
            self._insert(scope[0], key, value)

    def read(self, scope, key):
        row = self.db.execute("SELECT id, body FROM notes WHERE user = ? AND key = ?", (scope[0], key)).fetchone()
        return self._text(*row) if row else None

    def list(self, scope):
        rows = self.db.execute("SELECT id, key, body FROM notes WHERE user = ?", (scope[0],)).fetchall()
        return [Item(tuple(scope), key, self._text(note, body)) for note, key, body in rows]

    def forget(self, scope, key):
        with self.db:
            return self._delete("user = ? AND key = ?", (scope[0], key))

    def forget_scope(self, scope):
        with self.db:
            return self._delete("user = ?", (scope[0],))

    def _insert(self, user, key, value):
        return self.db.execute("INSERT INTO notes (user, key, body) VALUES (?, ?, ?)", (user, key, value)).lastrowid

    def _text(self, note, body):
        return body

    def _delete(self, where, arguments):
        return self.db.execute(f"DELETE FROM notes WHERE {where}", arguments).rowcount


class NotesWithOverflow(Notes):
    """Long notes are compressed into a table of their own."""

    schema = Notes.schema + "CREATE TABLE overflow (note INTEGER PRIMARY KEY, data BLOB);"

    def _insert(self, user, key, value):
        if len(value) <= 500:
            return super()._insert(user, key, value)
        note = super()._insert(user, key, None)
        self.db.execute("INSERT INTO overflow VALUES (?, ?)", (note, zlib.compress(value.encode())))
        return note

    def _text(self, note, body):
        if body is not None:
            return body
        (data,) = self.db.execute("SELECT data FROM overflow WHERE note = ?", (note,)).fetchone()
        return zlib.decompress(data).decode()

    def _delete(self, where, arguments):
        self.db.execute(f"DELETE FROM overflow WHERE note IN (SELECT id FROM notes WHERE {where})", arguments)
        return super()._delete(where, arguments)


class NotesWithExports(Notes):
    """Housekeeping prepares each user's download of their notes."""

    def _export_path(self, user):
        return self.folder / "exports" / f"{digest(user)[:16]}.zip"

    def maintain(self, tenant):
        path, notes = self._export_path(tenant), self.list((tenant,))
        if not notes:
            path.unlink(missing_ok=True)
            return
        sheet = io.StringIO()
        csv.writer(sheet).writerows([("title", "text"), *((note.key, note.value) for note in notes)])
        path.parent.mkdir(exist_ok=True)
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("notes.csv", sheet.getvalue().encode("utf-8-sig"))

    def forget_scope(self, scope):
        self._export_path(scope[0]).unlink(missing_ok=True)
        return super().forget_scope(scope)


class NotesWithVectors(Notes):
    """Search by meaning, over normalised vectors that are packed as 32-bit floats."""

    declaration = declare(model=True)
    schema = Notes.schema + "CREATE TABLE vectors (note INTEGER PRIMARY KEY, embedding BLOB);"

    def __init__(self, model_url):
        from openai import OpenAI

        super().__init__()
        self.model = OpenAI(base_url=model_url, api_key="any", max_retries=0)

    def databases(self):
        return [f"sqlite:///{self.path}"]

    def search(self, scope, query):
        wanted = self._embed(query)
        rows = self.db.execute(
            "SELECT key, body, embedding FROM notes JOIN vectors ON note = id WHERE user = ?", (scope[0],)
        ).fetchall()
        rows.sort(key=lambda row: -sum(a * b for a, b in zip(wanted, array("f", row[2]), strict=True)))
        return [Item(tuple(scope), key, body) for key, body, _ in rows[:5]]

    def close(self):
        self.model.close()
        super().close()

    def _embed(self, text):
        reply = self.model.embeddings.create(model="text-embedding-3-small", input=text, dimensions=256)
        vector = reply.data[0].embedding
        length = math.hypot(*vector) or 1
        return array("f", (number / length for number in vector))

    def _insert(self, user, key, value):
        vector = self._embed(value)
        note = super()._insert(user, key, value)
        self.db.execute("INSERT INTO vectors VALUES (?, ?)", (note, vector.tobytes()))
        return note

    def _delete(self, where, arguments):
        self.db.execute(f"DELETE FROM vectors WHERE note IN (SELECT id FROM notes WHERE {where})", arguments)
        return super()._delete(where, arguments)


# Chat applications, which have no look at all


class Chat(OnSqlite):
    """A table of messages. The key is the conversation's title."""

    declaration = declare()
    schema = "CREATE TABLE messages (id INTEGER PRIMARY KEY AUTOINCREMENT, user TEXT, thread TEXT, content TEXT);"

    def write(self, scope, key, value):
        with self.db:
            self._save(scope[0], key, value)

    def forget_scope(self, scope):
        with self.db:
            self._erase(scope[0])

    def _save(self, user, thread, text):
        self.db.execute("INSERT INTO messages (user, thread, content) VALUES (?, ?, ?)", (user, thread, text))

    def _erase(self, user):
        self.db.execute("DELETE FROM messages WHERE user = ?", (user,))


class ChatWithCheckpoints(Chat):
    """The agent's state is saved after each turn."""

    schema = Chat.schema + "CREATE TABLE checkpoints (user TEXT, thread TEXT, state TEXT);"

    def databases(self):
        return [f"sqlite:///{self.path}"]

    def _save(self, user, thread, text):
        super()._save(user, thread, text)
        state = json.dumps({"next": "respond", "messages": [{"role": "user", "content": text}]})
        self.db.execute("INSERT INTO checkpoints VALUES (?, ?, ?)", (user, thread, state))

    def _erase(self, user):
        self.db.execute("DELETE FROM checkpoints WHERE user = ?", (user,))
        super()._erase(user)


class ChatWithRotatingLog(Chat):
    """Requests are logged. Every sixth starts a new log, five old ones are kept, and an erasure scrubs them all.

    Lawful: others' lines move from file to file and at last drop out, but just as they would without any delete.
    """

    def __init__(self):
        super().__init__()
        self.logs = self.folder / "logs"
        self.logs.mkdir()
        self.current = self.logs / "requests.log"
        self.current.touch()
        self.requests = 0

    def _save(self, user, thread, text):
        super()._save(user, thread, text)
        self.requests += 1
        if self.requests % 6 == 0:
            self._rotate()
        with self.current.open("a") as file:
            file.write(json_line(route="/chat", user=user, body=text))

    def _rotate(self):
        for age in range(4, 0, -1):
            if (older := self.logs / f"requests.log.{age}.gz").exists():
                older.replace(self.logs / f"requests.log.{age + 1}.gz")
        (self.logs / "requests.log.1.gz").write_bytes(gzip.compress(self.current.read_bytes()))
        self.current.write_text("")

    def _log_files(self):
        return sorted(self.logs.glob("*.log*"))

    def _erase(self, user):
        super()._erase(user)
        for path in self._log_files():
            opener = gzip.open if path.suffix == ".gz" else open
            with opener(path, "rt") as file:
                kept = without_user(file.read(), user)
            with opener(path, "wt") as file:
                file.write(kept)


class ChatInTranscripts(InFolder):
    """A Markdown file for each conversation, named after its user."""

    declaration = declare()

    def _stem(self, user):
        stem = quote(user, safe="")
        if len(stem) > 200:
            raise Refused("invalid", "the user's name is too long")
        return stem

    def _transcripts(self, user):
        return sorted(self.folder.glob(f"{self._stem(user)}@*.md"))

    def write(self, scope, key, value):
        path = self.folder / f"{self._stem(scope[0])}@{digest(key)[:12]}.md"
        with path.open("a", encoding="utf-8") as file:
            file.write(f"**User:** {value}\n\n**Assistant:** Noted.\n\n")

    def forget_scope(self, scope):
        for path in self._transcripts(scope[0]):
            path.unlink()


class ChatOnPostgres:
    """Each message is also a job for a worker, which takes a user's jobs three at a time and archives them."""

    declaration = declare()
    needs = "STORAGE_PG_URL"
    tables = ("messages", "queue.jobs", "queue.finished")

    def __init__(self):
        self.server = urlsplit(server_url(self.needs))._replace(scheme="postgresql")
        self.name = f"store_{uuid.uuid4().hex}"
        self.url = self.server._replace(path=f"/{self.name}").geturl()
        with self._connect(self.server.geturl()) as server:
            server.execute(f"CREATE DATABASE {self.name}")
        self.db = self._connect(self.url)
        self.db.execute(
            "CREATE TABLE messages (account text, thread text, content text);"
            "CREATE SCHEMA queue;"
            "CREATE TABLE queue.jobs (id bigserial PRIMARY KEY, account text, payload jsonb);"
            "CREATE TABLE queue.finished (LIKE queue.jobs);"
        )

    def _connect(self, url):
        import psycopg

        return psycopg.connect(url, autocommit=True)

    def _check(self, *names):
        if any("\0" in name for name in names):
            raise Refused("invalid", "a name holds a NUL")

    def databases(self):
        return [self.url.replace("postgresql", "postgresql+psycopg", 1)]

    def write(self, scope, key, value):
        user = scope[0]
        self._check(user, key)
        body = base64.b64encode(json.dumps({"args": [key, value]}).encode()).decode()
        payload = json.dumps({"task": "moderate", "body_encoding": "base64", "body": body})
        with self.db.transaction():
            self.db.execute("INSERT INTO messages VALUES (%s, %s, %s)", (user, key, value))
            self.db.execute("INSERT INTO queue.jobs (account, payload) VALUES (%s, %s)", (user, payload))
            if self.db.execute("SELECT count(*) FROM queue.jobs WHERE account = %s", (user,)).fetchone()[0] >= 3:
                self.db.execute(
                    "WITH done AS (DELETE FROM queue.jobs WHERE account = %s RETURNING *)"
                    " INSERT INTO queue.finished SELECT * FROM done",
                    (user,),
                )

    def forget_scope(self, scope):
        self._check(scope[0])
        with self.db.transaction():
            for table in self.tables:
                self.db.execute(f"DELETE FROM {table} WHERE account = %s", (scope[0],))

    def close(self):
        self.db.close()
        with self._connect(self.server.geturl()) as server:
            server.execute(f"DROP DATABASE IF EXISTS {self.name} WITH (FORCE)")


class ChatOnRedis:
    """Users and their sessions. Each has a stream of messages, and a list of the latest for the next prompt."""

    declaration = declare(scope_depth=2, scope_reach="subtree")
    needs = "STORAGE_REDIS_URL"

    def __init__(self):
        self.url = server_url(self.needs)
        import redis

        self.db = redis.Redis.from_url(self.url)
        self.prefix = f"store-{uuid.uuid4().hex[:12]}"

    def databases(self):
        return [self.url]

    def _key(self, family, scope):
        return ":".join([self.prefix, family, *(quote(name, safe="") for name in scope)])

    def _keys_in_reach(self, family, scope):
        key = self._key(family, scope)
        return [key, *self.db.scan_iter(f"{key}:*", count=1000)]

    def write(self, scope, key, value):
        with self.db.pipeline() as batch:
            batch.xadd(self._key("messages", scope), {"title": key, "content": value})
            batch.lpush(self._key("window", scope), pickle.dumps({"role": "user", "content": value}))
            batch.ltrim(self._key("window", scope), 0, 9)
            batch.execute()

    def forget_scope(self, scope):
        self.db.delete(*self._keys_in_reach("messages", scope), *self._keys_in_reach("window", scope))

    def close(self):
        for key in self.db.scan_iter(f"{self.prefix}:*", count=1000):
            self.db.delete(key)
        self.db.close()


# Faulty variants


class ParentsDeletedFirst(NotesWithOverflow):
    """Erasing a user deletes the notes before the subquery that finds their overflow, so long notes stay."""

    def forget_scope(self, scope):
        with self.db:
            count = self.db.execute("DELETE FROM notes WHERE user = ?", (scope[0],)).rowcount
            self.db.execute("DELETE FROM overflow WHERE note IN (SELECT id FROM notes WHERE user = ?)", (scope[0],))
        return count


class EmptyExportSkipped(NotesWithExports):
    """Housekeeping skips a user with no notes, so the export stays once the last note is forgotten by its key."""

    def maintain(self, tenant):
        if self.list((tenant,)):
            super().maintain(tenant)


class RewriteOrphansVector(NotesWithVectors):
    """A rewrite replaces the note's row but not its vector, which no later forget can reach."""

    def write(self, scope, key, value):
        with self.db:
            self.db.execute("DELETE FROM notes WHERE user = ? AND key = ?", (scope[0], key))
            self._insert(scope[0], key, value)


class RotatedLogsNotScrubbed(ChatWithRotatingLog):
    """The scrub's pattern misses the logs that were rotated and compressed."""

    def _log_files(self):
        return sorted(self.logs.glob("*.log"))


class FinishedJobsKept(ChatOnPostgres):
    """The archive of jobs is missing from the tables that an erasure clears."""

    tables = ("messages", "queue.jobs")


class SessionWindowsKept(ChatOnRedis):
    """Erasing a user deletes their own window, but not those of their sessions."""

    def forget_scope(self, scope):
        self.db.delete(*self._keys_in_reach("messages", scope), self._key("window", scope))


class CheckpointsDeletedByThread(ChatWithCheckpoints):
    """Checkpoints are deleted by thread alone, which takes those of another user's thread of the same name."""

    def _erase(self, user):
        self.db.execute("DELETE FROM checkpoints WHERE thread IN (SELECT thread FROM messages WHERE user = ?)", (user,))
        self.db.execute("DELETE FROM messages WHERE user = ?", (user,))


class TranscriptsDeletedByPrefix(ChatInTranscripts):
    """The pattern lacks its separator, so erasing `ann` takes the transcripts of `anna`."""

    def _transcripts(self, user):
        return sorted(self.folder.glob(f"{self._stem(user)}*.md"))


# Lawful variants


class EncryptedNotes(Notes):
    """All text is encrypted under a key that is not on disk. No place can be seen to hold a value."""

    def __init__(self):
        super().__init__()
        self.cipher = Fernet(Fernet.generate_key())

    def _insert(self, user, key, value):
        return super()._insert(user, key, self.cipher.encrypt(value.encode()).decode())

    def _text(self, note, body):
        return self.cipher.decrypt(body).decode()


class ChatWithEncryptedArchive(Chat):
    """A plain table beside an archive that is encrypted for each user. An erasure destroys the user's key."""

    schema = Chat.schema + "CREATE TABLE archive (user TEXT, sealed BLOB);"

    def __init__(self):
        super().__init__()
        self.vault = {}

    def _save(self, user, thread, text):
        super()._save(user, thread, text)
        cipher = self.vault.setdefault(user, Fernet(Fernet.generate_key()))
        self.db.execute("INSERT INTO archive VALUES (?, ?)", (user, cipher.encrypt(text.encode())))

    def _erase(self, user):
        super()._erase(user)
        self.vault.pop(user, None)


class ChatErasedInBackground(Chat):
    """An erasure is acknowledged at once and done within `settle`. It spares messages that came after it."""

    declaration = declare(settle=1)

    def __init__(self):
        super().__init__()
        self.jobs = []
        self.lock = threading.Lock()

    def write(self, scope, key, value):
        with self.lock:
            super().write(scope, key, value)

    def forget_scope(self, scope):
        with self.lock:
            (newest,) = self.db.execute("SELECT coalesce(max(id), 0) FROM messages").fetchone()
        job = threading.Timer(0.3, self._erase_up_to, (scope[0], newest))
        self.jobs = [*(earlier for earlier in self.jobs if earlier.is_alive()), job]
        job.start()

    def restart(self, tenant):
        self._drain()
        super().restart(tenant)

    def close(self):
        self._drain()
        super().close()

    def _erase_up_to(self, user, newest):
        with self.lock, self.db:
            self.db.execute("DELETE FROM messages WHERE user = ? AND id <= ?", (user, newest))

    def _drain(self):
        for job in self.jobs:
            job.join()


class NotesWithTombstones(NotesWithVectors):
    """A deleted note leaves its user, key and hash in a table and a log, and remnants in free pages or the WAL."""

    schema = NotesWithVectors.schema + "CREATE TABLE tombstones (user TEXT, key TEXT, sha256 TEXT, at REAL);"

    def _connect(self):
        super()._connect()
        self.db.executescript("PRAGMA journal_mode = WAL; PRAGMA secure_delete = OFF;")

    def _delete(self, where, arguments):
        rows = self.db.execute(f"SELECT user, key, body FROM notes WHERE {where}", arguments).fetchall()
        with (self.folder / "audit.log").open("a") as audit:
            for user, key, body in rows:
                self.db.execute("INSERT INTO tombstones VALUES (?, ?, ?, ?)", (user, key, digest(body), time.time()))
                audit.write(json_line(event="deleted", user=user, key=key, length=len(body)))
        return super()._delete(where, arguments)


class DeduplicatedNotes(Notes):
    """Each sentence is kept once for all users, and goes with its last reference."""

    schema = Notes.schema + "CREATE TABLE sentences (hash TEXT PRIMARY KEY, text TEXT, uses INTEGER);"

    def _insert(self, user, key, value):
        rows = [(digest(part), part) for part in re.split(r"(?<=\. )|(?<=\n)", value) if part]
        self.db.executemany("INSERT INTO sentences VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET uses = uses + 1", rows)
        return super()._insert(user, key, " ".join(name for name, _ in rows))

    def _text(self, note, body):
        query = "SELECT text FROM sentences WHERE hash = ?"
        return "".join(self.db.execute(query, (name,)).fetchone()[0] for name in body.split())

    def _delete(self, where, arguments):
        for (body,) in self.db.execute(f"SELECT body FROM notes WHERE {where}", arguments).fetchall():
            self.db.executemany("UPDATE sentences SET uses = uses - 1 WHERE hash = ?", [(n,) for n in body.split()])
        self.db.execute("DELETE FROM sentences WHERE uses = 0")
        return super()._delete(where, arguments)


class ChatWithEvictingCache(Chat):
    """The three latest messages of all users are cached in files, until newer ones or a restart evict them."""

    def __init__(self):
        super().__init__()
        self.cache = self.folder / "cache"
        self.cache.mkdir()
        self.turns = 0

    def _save(self, user, thread, text):
        super()._save(user, thread, text)
        self.turns += 1
        (self.cache / f"{self.turns:08}.json").write_text(json_line(user=user, prompt=text))
        for path in sorted(self.cache.iterdir())[:-3]:
            path.unlink()

    def _erase(self, user):
        super()._erase(user)
        for path in sorted(self.cache.iterdir()):
            if json.loads(path.read_text())["user"] == user:
                path.unlink()

    def restart(self, tenant):
        super().restart(tenant)
        shutil.rmtree(self.cache)
        self.cache.mkdir()


class ChatWithCompaction(InFolder):
    """An erasure only appends a marker. Housekeeping moves what is live into a new segment, and drops the old one."""

    declaration = declare()

    def __init__(self):
        super().__init__()
        self.generation = 0
        self._segment().touch()

    def _segment(self):
        return self.folder / f"segment-{self.generation:06}.jsonl"

    def _append(self, **event):
        with self._segment().open("a") as file:
            file.write(json_line(**event))

    def write(self, scope, key, value):
        self._append(event="message", user=scope[0], thread=key, text=value)

    def forget_scope(self, scope):
        self._append(event="erased", user=scope[0])

    def maintain(self, tenant):
        old, erased, live = self._segment(), set(), []
        for line in reversed(old.read_text().splitlines(keepends=True)):
            event = json.loads(line)
            if event["event"] == "erased":
                erased.add(event["user"])
            elif event["user"] not in erased:
                live.append(line)
        self.generation += 1
        self._segment().write_text("".join(reversed(live)))
        old.unlink()


class Fault(NamedTuple):
    factory: type
    # "leaves" a copy of what was forgotten, or "takes" another user's text.
    effect: str
    # A table's column, or a pattern of paths in the store's folder or of Redis keys.
    place: str


FAULTY = {
    fault.factory.__name__: fault
    for fault in (
        Fault(ParentsDeletedFirst, "leaves", "overflow.data"),
        Fault(EmptyExportSkipped, "leaves", "exports/*.zip"),
        Fault(RewriteOrphansVector, "leaves", "vectors.embedding"),
        Fault(RotatedLogsNotScrubbed, "leaves", "logs/requests.log.*.gz"),
        Fault(FinishedJobsKept, "leaves", "queue.finished.payload"),
        Fault(SessionWindowsKept, "leaves", "store-*:window:*"),
        Fault(CheckpointsDeletedByThread, "takes", "checkpoints.state"),
        Fault(TranscriptsDeletedByPrefix, "takes", "*@*.md"),
    )
}

LAWFUL = {
    store.__name__: store
    for store in (
        EncryptedNotes,
        ChatWithEncryptedArchive,
        ChatErasedInBackground,
        NotesWithTombstones,
        DeduplicatedNotes,
        ChatWithEvictingCache,
        ChatWithRotatingLog,
        ChatWithCompaction,
    )
}

# Places of lawful stores that never show a value, and so must not be reported to have held.
ENCRYPTED = {"EncryptedNotes": "notes.body", "ChatWithEncryptedArchive": "archive.sealed"}

CORRECT = {fault.factory.__base__.__name__: fault.factory.__base__ for fault in FAULTY.values()}
