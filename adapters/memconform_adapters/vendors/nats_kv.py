"""A NATS key-value bucket. A record is the key `TENANT.KEY`, and its log is the key's history."""

import asyncio
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nats
from nats.js import errors

from .. import Busy, Item, LogEntry, LogRules, Reading, Refused, Scope, Unreachable
from ..drivers.server_process import is_listening
from ._server import Served

BUCKET = "memconform"
HISTORY = 5
# The client checks no key in `purge`, and a watch takes `*` and `>` for a pattern. This is NATS's rule for keys.
_PART = re.compile(r"[-/_=a-zA-Z0-9]+")
_TIMEOUT = 30


class NatsKeyValue(Served):
    """The bucket `memconform` on a throwaway server, on one on `folder`, or on the server at `url`."""

    program, scheme, install = "nats-server", "nats", "apt-get install nats-server"

    def __init__(self, *, url: str | None = None, folder: str | Path | None = None) -> None:
        super().__init__(url, folder)
        self.start()
        self._connection: Any = None
        self._opened: Any = None
        self._opening = asyncio.Lock()
        self.declare(
            name="nats-kv",
            absences=("tombstoned", "never_written"),
            forget_unwritten="tombstone",
            concurrent=True,
            ways={"forget": ("delete", "purge")},
            log=LogRules(per="record", keeps=HISTORY, drops=("forget",)),
            retains=("log",),
        )

    def arguments(self, data: Path) -> Sequence[object]:
        return ["--jetstream", "--store_dir", data, "--addr", "127.0.0.1", "--port", self.port]

    def is_up(self) -> bool:
        return is_listening(self.url)

    async def write(self, scope: Scope, key: str, value: str) -> None:
        await (await self._bucket()).put(_key(scope, key), value.encode())

    async def update(self, scope: Scope, key: str, value: str) -> None:
        bucket, name = await self._bucket(), _key(scope, key)
        try:
            await bucket.update(name, value.encode(), last=(await bucket.get(name)).revision)
        except errors.KeyNotFoundError:
            raise Refused("not_found") from None
        except errors.KeyWrongLastSequenceError:  # Another call changed the revision first.
            raise Busy from None

    async def read(self, scope: Scope, key: str) -> str | Reading:
        try:
            return _text(await (await self._bucket()).get(_key(scope, key)))
        except errors.KeyNotFoundError as error:
            return Reading("tombstoned" if error.op else "never_written")

    async def forget(self, scope: Scope, key: str, way: str = "delete") -> None:
        await getattr(await self._bucket(), way)(_key(scope, key))

    async def list(self, scope: Scope) -> Sequence[Item]:
        # A key that changes during the watch comes twice.
        latest = {entry.key: entry for entry in await self._entries(f"{_key(scope)}.>")}
        return [Item(*_address(entry), _text(entry)) for entry in latest.values() if not entry.operation]

    async def log(self, scope: Scope, key: str) -> Sequence[LogEntry]:
        return [
            LogEntry(each.revision, "forget" if each.operation else "write", *_address(each), value=_text(each) or None)
            for each in await self._entries(_key(scope, key), include_history=True)
        ]

    async def restart(self, tenant: str) -> None:
        await self._disconnect()
        self.stop()
        self.start()

    def second_handle(self) -> "NatsKeyValue":
        return NatsKeyValue(url=self.url)

    async def close(self) -> None:  # type: ignore[override]
        try:
            await self._disconnect()
        finally:
            super().close()

    async def _bucket(self) -> Any:
        async with self._opening:
            if self._opened is None:
                if not is_listening(self.url):  # The client would keep trying for two minutes.
                    raise Unreachable("cannot connect to the NATS server")
                self._connection = await nats.connect(self.url, allow_reconnect=False, connect_timeout=_TIMEOUT)
                streams = self._connection.jetstream(timeout=_TIMEOUT)
                self._opened = await streams.create_key_value(bucket=BUCKET, history=HISTORY)
            return self._opened

    async def _disconnect(self) -> None:
        connection, self._connection, self._opened = self._connection, None, None
        if connection:
            await connection.close()

    async def _entries(self, pattern: str, **options: bool) -> Sequence[Any]:
        """The client now and then ends a watch before its first entry has come: nats-io/nats.py#842."""
        while not (entries := await self._watched(pattern, **options)):
            streams = self._connection.jetstream(timeout=_TIMEOUT)
            if not (await streams.stream_info(f"KV_{BUCKET}", f"$KV.{BUCKET}.{pattern}")).state.subjects:
                break
        return entries

    async def _watched(self, pattern: str, **options: bool) -> Sequence[Any]:
        """What `history` and `keys` do, but the server drops the watcher soon, and not after five minutes."""
        watcher = await (await self._bucket()).watch(pattern, inactive_threshold=2, **options)
        try:
            entries = []
            while entry := await watcher.updates(_TIMEOUT):
                entries.append(entry)
            return entries
        finally:
            await watcher.stop()


def _key(scope: Scope, key: str | None = None) -> str:
    parts = [*scope, *([] if key is None else key.split("."))]
    if not all(map(_PART.fullmatch, parts)):
        raise Refused("invalid", "NATS takes letters, digits and `-/_=` in a key, and dots between them")
    return ".".join(parts)


def _address(entry: Any) -> tuple[Scope, str]:
    tenant, _, key = entry.key.partition(".")
    return (tenant,), key


def _text(entry: Any) -> str:
    return bytes(entry.value or b"").decode(errors="replace")
