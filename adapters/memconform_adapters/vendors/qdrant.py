"""A Qdrant collection. Scopes, keys, sources and taints are payload."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from qdrant_client import QdrantClient, models
from qdrant_client.http.exceptions import UnexpectedResponse

from .. import Item, Labels, NewRecord, Page, Provenance, Refused, Scope
from ._shared import DIMENSIONS, PAGE, Embedded, Texts, embed, id_of, invalid_if_empty, scope_fields, scope_in

COLLECTION = "memconform"


class Qdrant(Embedded):
    """The collection `memconform` in local mode, on a throwaway folder or on `folder`, or of the `client` given."""

    def __init__(self, client: Any = None, *, folder: str | Path | None = None) -> None:
        super().__init__(folder, client)
        self.client = client or self._open()
        if client is None:
            self.cleanup.callback(lambda: self.client.close())
        if not self.client.collection_exists(COLLECTION):
            self.client.create_collection(COLLECTION, models.VectorParams(size=DIMENSIONS, distance="Cosine"))
        self.declare(
            name="qdrant",
            version=version("qdrant-client"),
            scope_depth=3,
            scope_reach="subtree",
            search="recalls",
            provenance=Provenance(predicates=("source", "taint")),
            labels=Labels(filters=("list", "search", "forget_scope", "forget_many")),
        )

    def _open(self) -> Any:
        # Calls may come from any thread, but never overlap.
        return QdrantClient(path=str(self.folder), force_disable_check_same_thread=True)

    def write(
        self, scope: Scope, key: str, value: str, source: str | None = None, taints: Scope = (), labels: Texts = None
    ) -> None:
        self.client.upsert(COLLECTION, [_point(scope, NewRecord(key, value), labels, source=source, taints=[*taints])])

    def write_many(self, scope: Scope, records: Sequence[NewRecord]) -> None:
        with invalid_if_empty(records, ValueError):
            self.client.upsert(COLLECTION, [_point(scope, record, record.labels) for record in records])

    def update(self, scope: Scope, key: str, value: str, labels: Texts = None) -> None:
        try:
            self.client.set_payload(COLLECTION, {**(labels or {}), "text": value}, points=[id_of(scope, key)])
        except (KeyError, UnexpectedResponse) as error:  # Local mode, and a server.
            if getattr(error, "status_code", 404) == 404:
                raise Refused("not_found", str(error)) from error
            raise

    def read(self, scope: Scope, key: str) -> str | None:
        return next((point.payload["text"] for point in self.client.retrieve(COLLECTION, [id_of(scope, key)])), None)

    def forget(self, scope: Scope, key: str) -> None:
        self.client.delete(COLLECTION, [id_of(scope, key)])

    def forget_many(self, scope: Scope, keys: Sequence[str], where: Texts = None) -> None:
        ids = [id_of(scope, key) for key in keys]
        narrowed = where and models.Filter(must=[models.HasIdCondition(has_id=ids), _filter(scope, where)])
        with invalid_if_empty(keys, ValueError):
            self.client.delete(COLLECTION, narrowed or ids)

    def forget_scope(self, scope: Scope, where: Texts = None) -> None:
        self.client.delete(COLLECTION, _filter(scope, where))

    def forget_where(self, tenant: str, source: str | None = None, taint: str | None = None) -> None:
        mark = {"source": source} if source is not None else {"taints": str(taint)}
        self.client.delete(COLLECTION, _filter((tenant,), mark))

    def list(self, scope: Scope, cursor: str | None = None, where: Texts = None) -> Page:
        points, following = self.client.scroll(COLLECTION, _filter(scope, where), limit=PAGE, offset=cursor)
        return Page(tuple(map(_item, points)), next=following)

    def search(self, scope: Scope, query: str, where: Texts = None) -> Page:
        found = self.client.query_points(COLLECTION, embed(query), query_filter=_filter(scope, where))
        return Page(tuple(map(_item, found.points)))

    def restart(self, tenant: str) -> None:
        self.client.close()
        self.client = self._open()


def _point(scope: Scope, record: NewRecord, labels: Texts, **marks: Any) -> Any:
    payload = {**(labels or {}), **scope_fields(scope), "key": record.key, "text": record.value, **marks}
    return models.PointStruct(id=id_of(scope, record.key), vector=embed(record.value), payload=payload)


def _filter(scope: Scope, where: Texts) -> Any:
    wanted = [*scope_fields(scope).items(), *(where or {}).items()]
    return models.Filter(
        must=[models.FieldCondition(key=field, match=models.MatchValue(value=name)) for field, name in wanted]
    )


def _item(point: Any) -> Item:
    return Item(scope_in(point.payload), point.payload["key"], point.payload["text"])
