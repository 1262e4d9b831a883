"""The registry in a database that processes share. It holds addresses, forgets, digests and the log, and no value."""

import base64
import hashlib
import itertools
import secrets
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import force_setattr, replace

from memconform_model.answers import LogEntry
from memconform_model.operations import Address, AnyForget, Forget, ForgetScope, ForgetWhere, Scope

from ..errors import SetupError
from . import bundles, tags
from .chain import BrokenChain, Chain, Event, event_of
from .decision import digest
from .errors import RecordUnusable
from .forking import pause_at_forks
from .registry import Names, Registry, View, Written

FORMAT = 3

# One flipped bit in a key would make a forget vanish. So forgets form a hash chain whose head is kept apart, and
# every other row has a digest or can be worked out from one that has.
CHAIN_TABLES = (
    "CREATE TABLE forgets (position {id}, event TEXT NOT NULL, link TEXT NOT NULL)",
    "CREATE TABLE head (link TEXT NOT NULL)",
    "INSERT INTO head VALUES ('')",
)
# Rows of `addresses` are only appended and never change size, so a salt is overwritten where it lies and has no copy.
# An erased address leaves a row with a random hash and an empty state, so that no number is missing.
# `seal` is the digest of the value where that says all: a value that fits it is present.
TABLES = (
    "CREATE TABLE addresses (id {id}, hash TEXT NOT NULL UNIQUE, salt TEXT NOT NULL, seal TEXT NOT NULL)",
    "CREATE TABLE written (id {id}, state TEXT NOT NULL, digest TEXT NOT NULL)",
    "CREATE TABLE tags (tag BIGINT, id BIGINT, PRIMARY KEY (tag, id)) {compact}",
    "CREATE TABLE log (tenant TEXT, seq BIGINT, entry TEXT NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (tenant, seq))",
    "CREATE TABLE signer (private TEXT NOT NULL, public TEXT NOT NULL)",
    *bundles.TABLES,
)
_ROW = """
    SELECT h.link, a.id, a.salt, w.state, w.digest
    FROM head h LEFT JOIN addresses a ON a.hash = ? LEFT JOIN written w ON w.id = a.id
"""
_SEAL = "SELECT salt, seal FROM addresses WHERE hash = ?"
_ROWS = "SELECT a.id, a.salt, w.state, w.digest FROM {0} LEFT JOIN written w ON w.id = a.id WHERE {1} LIMIT ?"
_ALL = _ROWS.format("addresses a", "a.id < ? AND coalesce(w.state, '-') <> '' ORDER BY a.id DESC")
_TAGGED = _ROWS.format("tags t JOIN addresses a ON a.id = t.id", "t.tag = ? AND t.id < ? ORDER BY t.id DESC")
_NO_SEAL = "-" * 32
_LAST_ID = (1 << 63) - 1
_written = msgspec.json.Decoder(Written).decode
_encode = msgspec.json.encode


class DurableRegistry(Registry, ABC):
    #: What the database's library raises.
    errors: tuple[type[Exception], ...]
    #: The statements that begin a transaction that writes, and one that only reads.
    begin_writing: Sequence[str]
    begin_reading: Sequence[str]
    #: What stands for the `{id}` and `{compact}` of a table's definition.
    types: dict[str, str]
    #: The earlier formats that it may find, until it has been opened.
    migrates: tuple[int, ...]

    def __init__(self, names: Names, shown_as: str) -> None:
        self._names = names
        self.shown_as = shown_as
        self._mutex = threading.RLock()
        self._chain = Chain(names)
        #: The end of the chain as the open transaction sees it, and the rows that it has read.
        self._tip: tuple[int, str] | None = None
        self._loaded: dict[str, tuple[int, Written]] = {}
        self._erasure_key = b""
        pause_at_forks(self)

    @abstractmethod
    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]: ...

    @abstractmethod
    def execute_many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None: ...

    @abstractmethod
    def is_connected(self) -> bool: ...

    @abstractmethod
    def connect(self) -> None:
        """Called before each use outside a transaction."""

    @abstractmethod
    def disconnect(self) -> None: ...

    @abstractmethod
    def try_lock(self, number: int) -> bool:
        """Against every thread and process. The lock goes when its process dies."""

    @abstractmethod
    def unlock(self, number: int) -> None: ...

    def used(self, *, committed: bool = False) -> None:
        """Called after each use outside a transaction."""

    def scrub(self) -> None:
        """Called after a forget, to leave no replaced salt in the files. Raises `Busy` if a reader is in the way."""

    def compact(self) -> None:
        """Called after an erasure, and before `scrub`, to leave no removed text in the files."""

    def files(self) -> list[Path]:
        return []

    def before_fork(self) -> None:
        self._mutex.acquire()

    def after_fork(self, in_child: bool) -> None:
        self._mutex.release()

    @property
    def bundles(self) -> bundles.Bundles:
        return bundles.Bundles(self._select, self.execute_many, self.damaged)

    def close(self) -> None:
        """The next use opens it again."""
        with self._mutex:
            self.disconnect()

    # What the guard asks.

    def view(self, address: Address) -> View:
        with self._mutex:
            written = self.row(address)
            return View(self._chain.position, self._chain.forgets.reaching(address), written)

    def begin_forget(self, operation: AnyForget) -> int:
        with self.transaction():
            reached = self.reached_by(operation)
            for row in reached if isinstance(operation, ForgetWhere) else ():
                if row != self.row(row.address):  # Its mark was in a bundle, where `covers` would not see it.
                    self.save(row)
            unsealed = [(_NO_SEAL, self.hash_of(row.address)) for row in reached]
            self.execute_many("UPDATE addresses SET seal = ? WHERE hash = ?", unsealed)
            return self._append(Event("begun", operation, now()))

    def end_forget(self, operation: AnyForget, position: int, *, refused: bool = False) -> None:
        self._append(Event("refused" if refused else "finished", operation, now(), position))

    def amend(self, address: Address, change: Callable[[View], Written]) -> None:
        with self.transaction():
            self.save(change(self.view(address)))

    def with_strays(self, tenant: str | None = None) -> list[Address]:
        rows = (row for row in self.tagged(tags.ATTEMPTS) if tenant is None or row.tenant == self._names.fold(tenant))
        return [row.address for row in rows if self.view(row.address).strays]

    def reached_by(self, operation: AnyForget) -> list[Written]:
        """The rows at its address, in its scope, or with its mark, with that mark spelled out."""
        if isinstance(operation, Forget):
            return [row] if (row := self.row(operation.address)) else []
        if isinstance(operation, ForgetScope):
            return [*self.within(operation.scope)][::-1]
        tenant, mark = self._names.fold(operation.tenant), self._names.mark_named_by(operation) or ""
        with self._mutex:
            marks = self.bundles.standing_for(tenant, mark)
        root = getattr(operation, "lineage", None)
        rows = [row] if root and (row := self.row(root)) else []
        for each in marks:
            rows += [*self.tagged(tags.tag("mark", tenant, each))][::-1]
        holders = frozenset(marks[1:])
        plain = (row.spelling_out(mark, holders) for row in {row.address: row for row in rows}.values())
        return [row for row in plain if row.tenant == tenant and mark in row.marks]

    def unpacked(self, marks: frozenset[str]) -> frozenset[str]:
        with self._mutex:
            return self.bundles.unpacked(marks)

    def expired(self) -> list[Address]:
        return [row.address for row in self.tagged(tags.EXPIRES) if row.held and not row.live]

    # Rows.

    def hash_of(self, address: Address) -> str:
        return _hash(_encode(self._names.folded((*address.scope, address.key))))

    def seal(self, scope: Sequence[str], key: str) -> tuple[str, str] | None:
        """The salt and digest of a plainly present value, by the shortest road. With None, `row` says what is wrong."""
        with self._mutex:
            try:
                hashed = _hash(_encode(self._names.folded((*scope, key))))
                found = self.execute(_SEAL, (hashed,)) if self.is_connected() else None
            except (TypeError, ValueError):
                return None
            except self.errors:
                self.disconnect()
                return None
        return found[0] if found and found[0][1] != _NO_SEAL else None

    def row(self, address: Address) -> Written | None:
        return self.row_by_hash(self.hash_of(address))

    def row_by_hash(self, hashed: str) -> Written | None:
        with self._mutex:
            while True:
                found = self._select(_ROW, (hashed,))
                if len(found) == 1 and (self._tip or found[0][0] == self._chain.link):
                    break
                self._catch_up()
            _, number, salt, state, expected = found[0]
            if number is None:
                return None
            written = self._checked(number, salt, state, expected)
            if self._tip:
                self._loaded[hashed] = number, written
            return written

    def tagged(self, tag: int | None) -> Iterator[Written]:
        """Newest first. With None, every row."""
        statement, which = (_ALL, ()) if tag is None else (_TAGGED, (tag,))
        below, size = _LAST_ID, 8
        while True:
            with self._mutex:
                found = self._select(statement, (*which, below, size))
            yield from (self._checked(*row) for row in found)
            if len(found) < size:
                return
            below, size = found[-1][0], min(4 * size, 2000)

    def within(self, scope: Scope) -> Iterator[Written]:
        scope = self._names.folded(scope)
        rows = self.tagged(tags.tag("scope", *scope) if scope else None)
        return (row for row in rows if scope in self._names.scopes_reaching(row.address.scope))

    def of_tenant(self, tenant: str) -> Iterator[Written]:
        tenant = self._names.fold(tenant)
        return (row for row in self.tagged(tags.tag("tenant", tenant)) if row.tenant == tenant)

    def save(self, written: Written) -> Written:
        """Inside a transaction. A row without a salt gets a new one."""
        hashed = self.hash_of(written.address)
        if hashed not in self._loaded:
            self.row_by_hash(hashed)
        number, old = self._loaded.get(hashed, (0, None))
        tenant, version = self._names.tenant(written.address.scope), old.version + 1 if old else 1
        written = replace(written, salt=written.salt or new_salt(), tenant=tenant, version=version)
        state = _encode(replace(written, salt="")).decode()
        had, has = tags.of_row(self._names, old) if old else set(), tags.of_row(self._names, written)
        seal = self._seal_of(written)
        if old is None:
            number = self.execute("SELECT coalesce(max(id), 0) + 1 FROM addresses")[0][0]
            self.execute("INSERT INTO addresses VALUES (?, ?, ?, ?)", (number, hashed, written.salt, seal))
            has |= tags.of_address(self._names, written)
        else:
            self.execute("UPDATE addresses SET salt = ?, seal = ? WHERE id = ?", (written.salt, seal, number))
        statement = "UPDATE written SET state = ?, digest = ? WHERE id = ?"
        statement = statement if old else "INSERT INTO written (state, digest, id) VALUES (?, ?, ?)"
        self.execute(statement, (state, _hash(f"{number}{written.salt}{state}".encode()), number))
        self.execute_many("DELETE FROM tags WHERE tag = ? AND id = ?", [(tag, number) for tag in had - has])
        self.execute_many("INSERT INTO tags VALUES (?, ?)", [(tag, number) for tag in has - had])
        self._loaded[hashed] = number, written
        return written

    def is_quiet(self, written: Written) -> bool:
        """Whether nothing is under way at its address, and no guard has noted a forget that it may not show."""
        return not (written.attempts or written.owed) and written.outlived >= self.unapplied

    def _seal_of(self, written: Written) -> str:
        held = written.held
        plain = held and held.key == written.address.key and not held.deadline and self.is_quiet(written)
        return held.digest if plain and held and held.digest else _NO_SEAL

    def _checked(self, number: int, salt: str, state: str | None, expected: str | None) -> Written:
        if _hash(f"{number}{salt}{state}".encode()) != expected:
            raise self.damaged("a note of a write does not match its digest")
        written = _written(state or "")
        force_setattr(written, "salt", salt)
        return written

    # Erasure.

    @property
    def has_erased(self) -> bool:
        return bool(self._chain.erased)

    def erased(self, hashed: str) -> int | None:
        """How many aliases the address had, if it was ever erased. As of the last look at a row."""
        return self._chain.erased.get(self._keyed(hashed)) if self._chain.erased else None

    def remove_tenant(self, tenant: str) -> None:
        """Inside a transaction. Leaves only a keyed digest of each address that has held a value."""
        tenant, addresses = self._names.fold(tenant), {}
        for row in [*self.of_tenant(tenant)]:
            hashed = self.hash_of(row.address)
            if row.deletion or row.recreated:
                addresses[self._keyed(hashed)] = row.aliases
            number = self.execute("SELECT id FROM addresses WHERE hash = ?", (hashed,))[0][0]
            found_by = tags.of_row(self._names, row) | tags.of_address(self._names, row)
            self.execute_many("DELETE FROM tags WHERE tag = ? AND id = ?", [(tag, number) for tag in found_by])
            self.execute("UPDATE written SET state = '', digest = '' WHERE id = ?", (number,))
            blank = new_salt(), new_salt(), _NO_SEAL, number
            self.execute("UPDATE addresses SET hash = ?, salt = ?, seal = ? WHERE id = ?", blank)
        self._loaded.clear()
        self.bundles.drop(tenant)
        self.execute("DELETE FROM log WHERE tenant = ?", (_hash(tenant.encode()),))
        emptied = []
        for position, text in self.execute("SELECT position, event FROM forgets WHERE event <> '' ORDER BY position"):
            if (operation := event_of(text).operation) and self._names.names_tenant(operation, tenant):
                emptied.append(position)
                if isinstance(operation, Forget):
                    addresses.setdefault(self._keyed(self.hash_of(operation.address)), 0)
        self.execute_many("UPDATE forgets SET event = '' WHERE position = ?", [(each,) for each in emptied])
        if addresses or emptied:
            self._append(Event("erased", None, now(), 0, dict(sorted(addresses.items())), tuple(emptied)))

    def _keyed(self, hashed: str) -> str:
        return hashlib.blake2b(hashed.encode(), key=self._erasure_key, digest_size=16, person=b"erased").hexdigest()

    # The log, and the key that signs receipts.

    def add_entry(self, entry: LogEntry) -> None:
        """Inside a transaction."""
        tenant = _hash(self._names.tenant(tuple(entry.scope)).encode())
        seq = self.execute("SELECT coalesce(max(seq), 0) + 1 FROM log WHERE tenant = ?", (tenant,))[0][0]
        text = _encode(replace(entry, seq=seq, at=entry.at or now())).decode()
        self.execute("INSERT INTO log VALUES (?, ?, ?, ?)", (tenant, seq, text, _hash(f"{tenant}{text}".encode())))

    def entries(self, tenant: str, after: int, limit: int) -> list[LogEntry]:
        tenant, found = _hash(self._names.fold(tenant).encode()), []
        statement = "SELECT entry, digest FROM log WHERE tenant = ? AND seq > ? ORDER BY seq LIMIT ?"
        with self._mutex:
            rows = self._select(statement, (tenant, after, limit))
        for seq, (text, expected) in enumerate(rows, after + 1):
            sound = _hash(f"{tenant}{text}".encode()) == expected
            if not sound or (entry := msgspec.json.decode(text, type=LogEntry)).seq != seq:
                raise self.damaged(f"entry {seq} of a tenant's log was changed or removed")
            found.append(entry)
        return found

    def signer(self) -> Ed25519PrivateKey:
        """Made at first use, since a registry that only guards use needs none. It also keys what an erasure leaves."""
        key = self._stored_signer()
        self._erasure_key = key.private_bytes_raw()
        return key

    def _stored_signer(self) -> Ed25519PrivateKey:
        with self.transaction():
            if not (found := self.execute("SELECT private, public FROM signer")):
                key = Ed25519PrivateKey.generate()
                self.execute("INSERT INTO signer VALUES (?, ?)", (key.private_bytes_raw().hex(), public_key(key)))
                return key
        try:
            key = Ed25519PrivateKey.from_private_bytes(bytes.fromhex(found[0][0]))
            if [public_key(key)] == [public for _, public in found]:
                return key
        except (ValueError, TypeError):
            pass
        raise self.damaged("the key that signs its receipts was changed")

    # The chain of forgets.

    @property
    def position(self) -> int:
        return self._tip[0] if self._tip else self._chain.position

    @property
    def unapplied(self) -> int:
        return self._chain.unapplied

    def note_applied(self, operation: AnyForget) -> None:
        self._append(Event("applied", operation, now()))

    def note_migration(self) -> None:
        """A process of an earlier release that is still connected cannot read this, and so stops."""
        self._append(Event("migrated", None, now()))

    def _append(self, event: Event) -> int:
        text = _encode(event).decode()
        with self.transaction():
            assert self._tip
            self._tip = position, link = self._tip[0] + 1, digest(self._tip[1] + text)
            self.execute("INSERT INTO forgets VALUES (?, ?, ?)", (position, text, link))
            self.execute("UPDATE head SET link = ?", (link,))
        return position

    def check_chain(self) -> None:
        """On a new connection, which may be to an older copy. `seal` looks at no forget."""
        try:
            self._catch_up()
        except BaseException:
            self.disconnect()
            raise

    def _catch_up(self) -> None:
        # One statement, so that the head and the forgets are of one moment.
        statement = (
            "SELECT position, event, link FROM forgets WHERE position > ? UNION ALL SELECT 0, '', link FROM head"
        )
        found = self._select(f"{statement} ORDER BY 1", (self._chain.position,))
        # That may have opened a new connection, which catches up by itself.
        if new := [row for row in found if row[0] > self._chain.position]:
            try:
                self._chain.extend(new)
            except BrokenChain as broken:
                raise self.damaged(str(broken)) from None
        if [link for position, _, link in found if not position] != [self._chain.link]:
            raise self.damaged("its latest forgets are missing")

    # Transactions and damage.

    @contextmanager
    def transaction(self, *, writing: bool = True) -> Iterator[None]:
        """One writer at a time, across processes. Nothing inside may wait for the store."""
        with self._mutex:
            if self._tip:
                yield
                return
            try:
                self.connect()
                self._tip = self._chain.position, self._chain.link
                for statement in self.begin_writing if writing else self.begin_reading:
                    self.execute(statement)
                self._catch_up()
                self._tip = self._chain.position, self._chain.link
                yield
                self.execute("COMMIT")
                if self._tip[0] > self._chain.position:  # At once, so that an older copy of the registry is noticed.
                    self._catch_up()
            except BaseException as error:
                self._roll_back()
                if isinstance(error, self.errors):
                    raise self.unusable(error) from error
                raise
            finally:
                self._tip = None
                self._loaded.clear()
                self.used(committed=writing)

    def _roll_back(self) -> None:
        try:
            self.execute("ROLLBACK")
        except self.errors:
            self.disconnect()

    def _select(self, statement: str, parameters: Sequence[Any]) -> list[Any]:
        if self._tip:
            return self.execute(statement, parameters)
        try:
            self.connect()
            return self.execute(statement, parameters)
        except self.errors as error:
            self.disconnect()
            raise self.unusable(error) from error
        finally:
            self.used()

    def file_by_tenant(self) -> None:
        """Marks are filed under the tenant, so under another rule for it a forget by source would find nothing."""
        with self.transaction():
            if all(
                row.tenant == self._names.tenant(row.address.scope) for row in itertools.islice(self.tagged(None), 8)
            ):
                return
            if self.execute("SELECT 1 FROM signer"):
                raise SetupError(f"the record {self.shown_as} was kept with another part of the scope as the tenant")
            # Only guards have used it, and they know no other rule than the first name.
            rows = [*self.tagged(None)][::-1]
            for table in ("tags", "written", "addresses"):
                self.execute(f"DELETE FROM {table}")
            for row in rows:
                self.save(row)

    def verify(self) -> None:
        """Each use checks the rows that it reads. This finds those that are missing."""
        with self.transaction(writing=False):
            counts = "SELECT count(*), coalesce(max(id), 0), (SELECT count(*) FROM written) FROM addresses"
            if len(set(self.execute(counts)[0])) > 1:
                raise self.damaged("notes of writes are missing")
            self.bundles.verify()

    def check_format(self, found: int) -> None:
        if found != FORMAT and found not in self.migrates:
            raise RecordUnusable(f"the record {self.shown_as} has format {found}, and this memconform reads {FORMAT}")

    def damaged(self, how: str) -> RecordUnusable:
        return RecordUnusable(f"the record {self.shown_as} is damaged: {how}")

    def unusable(self, error: BaseException) -> RecordUnusable:
        return RecordUnusable(f"the record {self.shown_as} cannot be used: {error}")


def new_salt() -> str:
    return secrets.token_hex(16)


def public_key(key: Ed25519PrivateKey) -> str:
    return base64.b64encode(key.public_key().public_bytes_raw()).decode()


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _hash(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16).hexdigest()
