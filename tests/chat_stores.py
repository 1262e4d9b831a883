"""Applications with no look at all, in process: they take messages, erase users, and keep text in several places."""

import gzip
import itertools
import json
import shutil
import sqlite3
from collections import defaultdict, deque

from memconform_adapters import Declaration


class Chat:
    """Correct, unless `leaks` names what its erase gets wrong."""

    declaration = Declaration(disposable=True)

    def __init__(self, folder, leaks=()):
        self.folder, self.leaks, self.nights = folder, set(leaks), itertools.count()
        self.db = sqlite3.connect(folder / "app.db", isolation_level=None)
        self.db.executescript("PRAGMA secure_delete = ON; PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY")
        for table in ("threads", "memories"):
            self.db.execute(f"CREATE TABLE IF NOT EXISTS {table} (owner TEXT, text TEXT)")

    def files(self):
        return [self.folder]

    def close(self):
        self.db.close()

    def note(self, line):
        with (self.folder / "app.log").open("a", encoding="utf-8") as log:
            print(line, file=log)

    def write(self, scope, key, value):
        self.note(value if "logs" in self.leaks else f"{len(value)} characters")
        for table in ("threads", "memories"):
            self.db.execute(f"INSERT INTO {table} VALUES (?, ?)", (json.dumps(scope), value))

    def maintain(self, tenant):
        (backups := self.folder / "backups").mkdir(exist_ok=True)
        dump = json.dumps(self.db.execute("SELECT text FROM memories").fetchall())
        # The latest three are kept.
        (backups / f"memories-{next(self.nights) % 3}.json.gz").write_bytes(gzip.compress(dump.encode(), 1))

    def forget_scope(self, scope):
        owner, page = json.dumps(scope), 10 if "first page" in self.leaks else -1
        rows = "SELECT rowid FROM memories WHERE owner = ? LIMIT ?"
        self.db.execute(f"DELETE FROM memories WHERE rowid IN ({rows})", (owner, page))
        if "neighbours" in self.leaks:
            self.db.execute("DELETE FROM threads WHERE instr(owner, ?) = 1", (owner[:-2],))
        elif "everybody" in self.leaks:
            self.db.execute("DELETE FROM threads")
        elif "threads" not in self.leaks:
            self.db.execute("DELETE FROM threads WHERE owner = ?", (owner,))
        if "backups" not in self.leaks and (self.folder / "backups").exists():
            shutil.rmtree(self.folder / "backups")
            self.maintain("")


class EvictingCache(Chat):
    """It also keeps the latest few messages of all users in a table."""

    def write(self, scope, key, value):
        super().write(scope, key, value)
        self.db.execute("CREATE TABLE IF NOT EXISTS cache (id INTEGER PRIMARY KEY AUTOINCREMENT, owner, text)")
        newest = self.db.execute("INSERT INTO cache VALUES (NULL, ?, ?)", (json.dumps(scope), value)).lastrowid
        self.db.execute("DELETE FROM cache WHERE id <= ?", (newest - 3,))

    def forget_scope(self, scope):
        super().forget_scope(scope)
        if self.db.execute("SELECT 1 FROM sqlite_master WHERE name = 'cache'").fetchone():
            self.db.execute("DELETE FROM cache WHERE owner = ?", (json.dumps(scope),))


class RingLog(Chat):
    """Its log has four lines. An erase scrubs the user's, and adds one for each record, which pushes others out."""

    def __init__(self, folder, leaks=()):
        super().__init__(folder, leaks)
        self.lines, self.counts = deque(maxlen=4), defaultdict(int)

    def add(self, *lines):
        self.lines += lines
        (self.folder / "recent.log").write_text(json.dumps([text for _, text in self.lines]))

    def write(self, scope, key, value):
        super().write(scope, key, value)
        self.counts[scope] += 1
        self.add((scope, value))

    def forget_scope(self, scope):
        super().forget_scope(scope)
        self.lines = deque(((who, "scrubbed" if who == scope else text) for who, text in self.lines), maxlen=4)
        self.add(*[(scope, "erased a record")] * self.counts.pop(scope, 0))


class Compacting:
    """Messages go to a journal. An erase moves everybody else's into a snapshot, and empties the journal."""

    declaration = Declaration(disposable=True)

    def __init__(self, folder):
        self.folder, self.messages = folder, defaultdict(list)

    def files(self):
        return [self.folder]

    def write(self, scope, key, value):
        self.messages[scope].append(value)
        with (self.folder / "journal.jsonl").open("a") as journal:
            print(json.dumps(value), file=journal)

    def forget_scope(self, scope):
        self.messages.pop(scope, None)
        (self.folder / "snapshot.json").write_text(json.dumps(list(self.messages.values())))
        (self.folder / "journal.jsonl").write_text("")


class DeletingLate(Chat):
    """An erase is only noted, and carried out by the nightly job."""

    def __init__(self, folder, leaks=()):
        super().__init__(folder, leaks)
        self.queue = []

    def forget_scope(self, scope):
        self.queue.append(scope)

    def write(self, scope, key, value):
        if scope in self.queue:
            self.queue = [each for each in self.queue if each != scope]
            super().forget_scope(scope)
        super().write(scope, key, value)

    def maintain(self, tenant):
        while self.queue:
            super().forget_scope(self.queue.pop())
        super().maintain(tenant)
