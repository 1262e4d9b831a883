"""etcd, through its JSON gateway. A record is the key `memconform/SCOPE/…/:KEY`, and the log is a watch."""

import base64
import itertools
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import httpx2

from .. import Item, LogEntry, LogPage, LogRules, NewRecord, OutcomeUnknown, Page, Refused, Scope, Ttl, Unreachable
from ..drivers.http_client import parse_url
from ..drivers.network import client_maker
from ..drivers.server_process import free_port
from ._server import Served
from ._shared import PAGE

ROOT = "memconform/"
#: etcd's default for `--max-txn-ops`.
MAX_BATCH = 128
LOG_PAGE = 1_000
_TIMEOUT = 30.0
_COMPACTED = "required revision has been compacted"

Json = dict[str, Any]
#: Each revision, with its events.
Watch = Iterator[tuple[int, Iterable[Json]]]


class Etcd(Served):
    """A throwaway server, one on `folder`, or the server at `url`."""

    program, scheme, install = "etcd", "http", "apt-get install etcd-server"

    def __init__(self, *, url: str | None = None, folder: str | Path | None = None) -> None:
        super().__init__(url, folder)
        self._peer = f"http://127.0.0.1:{free_port()}"
        self._http = client_maker(httpx2.Client, parse_url(self.url), base_url=self.url, timeout=_TIMEOUT)()
        #: The watch that gave the last page, under the request for the next: etcd sends 1,000 revisions at once.
        self._paused: dict[tuple[str, int | None], Watch] = {}
        self.start()
        self.cleanup.callback(self._http.close)
        self.cleanup.callback(self._paused.clear)
        try:
            status = self._call("maintenance/status")
        except httpx2.TransportError as error:
            raise Unreachable(f"cannot connect to etcd: {error}") from None
        self._opened_at = _revision(status)
        self.declare(
            name="etcd",
            version=status["version"],
            scope_depth=3,
            scope_reach="subtree",
            # A lease lasts 2 s at least by default, and the server looks for those that have run twice a second.
            ttl=Ttl(min=2, slack=2),
            concurrent=True,
            retains=("log",),
            # Compaction takes everybody's old revisions.
            **({"log": LogRules(drops=("maintain",))} if self.is_nobodys else {"without": ["maintain"]}),
        )

    def arguments(self, data: Path) -> Sequence[object]:
        client = ["--listen-client-urls", self.url, "--advertise-client-urls", self.url]
        peer = ["--listen-peer-urls", self._peer]
        # A lone member has nobody to wait for before it elects itself.
        return ["--data-dir", data, *client, *peer, "--heartbeat-interval", 20, "--election-timeout", 100]

    def is_up(self) -> bool:
        try:
            return self._http.post("/v3/kv/range", json={"key": _packed(ROOT)}).is_success
        except httpx2.TransportError:
            return False

    def write(self, scope: Scope, key: str, value: str, ttl: float | None = None) -> None:
        lease = {"lease": self._call("lease/grant", TTL=math.ceil(ttl))["ID"]} if ttl else {}
        self._call("kv/put", **_one(scope, key), value=_packed(value), **lease)

    def update(self, scope: Scope, key: str, value: str) -> None:
        put = _one(scope, key) | {"value": _packed(value), "ignore_lease": True}
        exists = _one(scope, key) | {"target": "VERSION", "result": "GREATER", "version": 0}
        if not self._call("kv/txn", compare=[exists], success=[{"request_put": put}]).get("succeeded"):
            raise Refused("not_found")

    def write_many(self, scope: Scope, records: Sequence[NewRecord]) -> None:
        self._batch([{"request_put": _one(scope, each.key) | {"value": _packed(each.value)}} for each in records])

    def read(self, scope: Scope, key: str) -> str | None:
        return next(
            (_unpacked(pair["value"]) for pair in self._call("kv/range", **_one(scope, key)).get("kvs", ())), None
        )

    def forget(self, scope: Scope, key: str) -> int:
        return _deleted(self._call("kv/deleterange", **_one(scope, key)))

    def forget_many(self, scope: Scope, keys: Sequence[str]) -> int:
        replies = self._batch([{"request_delete_range": _one(scope, key)} for key in keys])
        return sum(_deleted(reply["response_delete_range"]) for reply in replies)

    def forget_scope(self, scope: Scope) -> int:
        return _deleted(self._call("kv/deleterange", **_all(scope)))

    def list(self, scope: Scope, cursor: str | None = None) -> Page:
        reply = self._call("kv/range", **_all(scope) | ({"key": cursor} if cursor else {}), limit=PAGE)
        pairs = reply.get("kvs", ())
        items = tuple(Item(*address, _unpacked(pair["value"])) for pair in pairs if (address := _address(pair)))
        return Page(items, next=_packed(_unpacked(pairs[-1]["key"]) + "\0") if reply.get("more") else None)

    def log(self, tenant: str, cursor: int | None = None) -> LogPage:
        # A watch never says that it has caught up, so a key that is no record marks the end.
        marker = _packed(f"{_prefix((tenant,))}!end")
        end = _revision(self._call("kv/put", key=marker))
        self._call("kv/deleterange", key=marker)
        entries: tuple[LogEntry, ...] = ()
        watch = self._paused.pop((tenant, cursor), None) or self._watch(tenant, cursor or 1)
        self._paused.clear()
        for reached, events in watch:
            entries += tuple(_entries(events))
            if reached >= end:
                return LogPage(entries)
            if len(entries) >= LOG_PAGE:
                self._paused[tenant, reached + 1] = watch
                return LogPage(entries, next=reached + 1)
        raise OutcomeUnknown("the watch ended early")

    def maintain(self, tenant: str) -> None:
        try:
            self._call("kv/compaction", revision=_revision(self._call("maintenance/status")), physical=True)
        except OutcomeUnknown as error:
            if _COMPACTED not in str(error):
                raise
        self._call("maintenance/defragment")

    def restart(self, tenant: str) -> None:
        self._paused.clear()
        self.stop()
        self.start()

    def second_handle(self) -> "Etcd":
        other = Etcd(url=self.url)
        other.declaration = self.declaration
        return other

    def _call(self, route: str, **request: Any) -> Any:
        reply = self._http.post(f"/v3/{route}", json=request)
        if not reply.is_success:
            raise OutcomeUnknown(f"status {reply.status_code}: {reply.text}")
        return reply.json()

    def _batch(self, requests: Sequence[Json]) -> Sequence[Json]:
        parts = (requests[start : start + MAX_BATCH] for start in range(0, len(requests) or 1, MAX_BATCH))
        return [reply for part in parts for reply in self._call("kv/txn", success=part).get("responses", ())]

    def _watch(self, tenant: str, revision: int) -> Watch:
        """From this revision, or from the oldest that is left."""
        request = {"create_request": _all((tenant,)) | {"start_revision": revision}}
        with self._http.stream("POST", "/v3/watch", json=request) as stream:
            for line in filter(None, _lines(stream)):
                if not (result := json.loads(line).get("result")):
                    raise OutcomeUnknown(line.decode(errors="replace"))  # The gateway of 3.4.16 takes 4 MB at most.
                if oldest := int(result.get("compact_revision", 0)):
                    break
                yield from itertools.groupby(result.get("events", ()), lambda event: int(event["kv"]["mod_revision"]))
            else:
                return
        if oldest > self._opened_at and "maintain" not in self.declaration.operations:
            raise Unreachable("etcd was compacted during the run, so its log cannot be judged")
        yield from self._watch(tenant, oldest)


def _prefix(scope: Scope) -> str:
    # etcd has keys and no scopes, so the layout is the adapter's, and must not be what runs two names together.
    return ROOT + "".join(f"{quote(name, safe='')}/" for name in scope)


def _one(scope: Scope, key: str) -> Json:
    return {"key": _packed(f"{_prefix(scope)}:{quote(key, safe='')}")}


def _all(scope: Scope) -> Json:
    prefix = _prefix(scope)
    return {"key": _packed(prefix), "range_end": _packed(f"{prefix[:-1]}0")}  # `0` follows `/`.


def _address(pair: Json) -> tuple[Scope, str] | None:
    *scope, key = _unpacked(pair["key"]).removeprefix(ROOT).split("/")
    return (tuple(map(unquote, scope)), unquote(key[1:])) if key.startswith(":") else None


def _entries(events: Iterable[Json]) -> Iterator[LogEntry]:
    for event in events:
        pair, name = event["kv"], "forget" if event.get("type") == "DELETE" else "write"
        if address := _address(pair):
            yield LogEntry(int(pair["mod_revision"]), name, *address, value=_unpacked(pair.get("value", "")) or None)


def _revision(reply: Json) -> int:
    return int(reply["header"]["revision"])


def _deleted(reply: Json) -> int:
    return int(reply.get("deleted", 0))


def _packed(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _unpacked(data: str) -> str:
    return base64.b64decode(data).decode(errors="replace")


def _lines(stream: httpx2.Response) -> Iterator[bytes]:
    """One message of a watch can be longer than the client's own `iter_lines` allows."""
    rest = b""
    for chunk in stream.iter_bytes():
        *lines, rest = (rest + chunk).split(b"\n")
        yield from lines
    yield rest
