"""The search of a real PostgreSQL server."""

import base64
import gzip
import json
import pickle
import socket
import struct
import time
import zlib

import pytest
from storage_searches import RUN, TEXT, TOKEN, holding, look, mark_of

from memconform.storage import worker
from memconform.storage.request import Request
from memconform.storage.state import Search
from memconform_adapters.drivers.server_process import free_port
from memconform_adapters.stand_in.embeddings import embed
from memconform_adapters.vendors._postgres import throwaway_postgres

pytestmark = pytest.mark.vendor
BYTES = TEXT.encode()


@pytest.fixture(scope="module")
def server():
    with throwaway_postgres() as folder:
        yield f"postgresql://postgres@/postgres?host={folder}"


@pytest.fixture
def database(server):
    import psycopg

    with psycopg.connect(server, autocommit=True, cursor_factory=psycopg.ClientCursor) as connection:
        yield connection
        connection.execute(
            'ROLLBACK; DROP SCHEMA IF EXISTS public, "Odd ""one" CASCADE; CREATE SCHEMA public; '
            "SELECT lo_unlink(oid) FROM pg_largeobject_metadata; DROP ROLE IF EXISTS reader"
        )


def names(found, field="tokens"):
    return {name.removeprefix("postgresql: ") for name in holding(found, field)}


def test_every_kind_of_table_and_column_is_searched(server, database):
    database.execute(
        """
        CREATE SCHEMA "Odd ""one"; CREATE TABLE "Odd ""one"."100%%" AS SELECT %(text)s::text AS "it's", 1 AS id;
        CREATE DOMAIN blob AS bytea; CREATE TYPE pair AS (one int, other text);
        CREATE TABLE kinds AS SELECT to_json(%(text)s::text) AS json, to_jsonb(%(text)s::text) AS jsonb,
            ARRAY[%(text)s] AS texts, %(blob)s::blob AS pickled, ARRAY[%(blob)s::bytea] AS blobs,
            to_tsvector(%(text)s) AS words, (1, %(text)s)::pair AS pair, 'a stranger'::text AS other;
        CREATE MATERIALIZED VIEW summary AS SELECT texts FROM kinds; CREATE VIEW shown AS SELECT texts FROM kinds;
        CREATE MATERIALIZED VIEW unfilled AS SELECT texts FROM kinds WITH NO DATA;
        CREATE TABLE events (day int, body text) PARTITION BY RANGE (day);
        CREATE TABLE events_1 PARTITION OF events FOR VALUES FROM (0) TO (9); INSERT INTO events VALUES (1, %(text)s);
        CREATE TABLE parent (body text); CREATE TABLE child () INHERITS (parent); INSERT INTO child VALUES (%(text)s);
        SELECT lo_from_bytea(0, %(large)s)
        """,
        {"text": TEXT, "blob": pickle.dumps([zlib.compress(BYTES * 3)]), "large": bytes(2**20 - 40) + BYTES},
    )
    found = look(server.replace("postgresql:", "postgresql+asyncpg:"), retains=("events", "100%"))
    assert not found.unread
    assert names(found) == {
        *(f"kinds.{each}" for each in ("json", "jsonb", "texts", "pickled", "blobs", "words", "pair")),
        *("Odd \"one.100%.it's", "summary.texts", "events.body", "child.body", "large objects"),
    }
    assert sum(place.kind == "retained" for place in found.places) == 2


def test_the_server_sends_each_form_of_a_text_and_no_strangers(server, database, monkeypatch):
    forms = {
        "upper": TEXT.upper(),
        "hex": BYTES.hex(),
        "escaped": "".join(f"%{byte:02X}" for byte in BYTES),
        **{f"base64_{n}": base64.b64encode(bytes(n) + TOKEN.encode()).decode() for n in range(3)},
        "gzip": base64.b64encode(gzip.compress(TOKEN.encode())).decode(),
        "lines": base64.encodebytes(bytes(20) + BYTES).decode(),
    }
    database.execute(f"CREATE TABLE forms ({', '.join(f'{name} text' for name in forms)})")
    database.execute("INSERT INTO forms (upper) SELECT 'a stranger wrote ' || n FROM generate_series(1, 3000) n")
    database.execute(f"INSERT INTO forms VALUES ({', '.join(['%s'] * len(forms))})", [*forms.values()])
    seen, hits = [], Search.hits
    monkeypatch.setattr(Search, "hits", lambda self, content: seen.append(content) or hits(self, content))
    monkeypatch.setattr("memconform.storage.postgres._PAGES", 4)
    found = worker.search(Request((), RUN, databases=(server,)), "postgresql")
    assert names(found) == {f"forms.{name}" for name in forms}
    assert b"stranger" not in b"".join(seen)


def test_vectors_and_names_are_found(server, database):
    vector, tenant = embed(TEXT, 1536), f"{RUN}-acme"
    database.execute(
        "CREATE TABLE items AS SELECT %s::real[] AS reals, %s::jsonb AS json, %s::bytea AS packed, %s::text AS owner",
        (vector, json.dumps(vector), struct.pack("<1536f", *vector), tenant),
    )
    found = look(server, marks=(mark_of(TEXT, 1536),), names={tenant: tenant})
    assert names(found, "vectors") == {"items.reals", "items.json", "items.packed"}
    assert holding(found, "names") == {"postgresql: items.owner": (tenant,)}


def test_pgvector(server, database):
    database.execute("CREATE EXTENSION vector")
    database.execute(
        "CREATE TABLE items AS SELECT v AS whole, v::halfvec AS half, v::sparsevec AS sparse, l2_normalize(v + v) AS "
        "normalised, %s::vector AS other FROM (SELECT %s::vector AS v) given",
        (str(embed(TEXT.replace("007", "008"), 1536)), str(embed(TEXT, 1536))),
    )
    found = look(server, marks=(mark_of(TEXT, 1536),))
    assert names(found, "vectors") == {f"items.{each}" for each in ("whole", "half", "sparse", "normalised")}


def test_only_rows_from_before_the_trial_are_left_out(server, database):
    import psycopg

    # No trial could have a token that was written before it began, so this one shows whether the row was read.
    database.execute("CREATE TABLE old AS SELECT %s::text AS body", (TEXT,))
    database.execute("CREATE TABLE updated AS SELECT '' AS body; CREATE TABLE slow (body text)")
    database.execute("CREATE MATERIALIZED VIEW refreshed AS SELECT * FROM updated")
    database.execute(
        "CREATE TABLE parts (body text) PARTITION BY LIST (body); CREATE TABLE p PARTITION OF parts DEFAULT"
    )
    with psycopg.connect(server) as earlier:
        earlier.execute("INSERT INTO slow VALUES ('')")
        assert names(look(server, since=0.001)) == {"old.body"}
        since = time.monotonic()
        earlier.execute("INSERT INTO slow VALUES (%s)", (TEXT,))
    database.execute("UPDATE updated SET body = %s; INSERT INTO parts VALUES (%s)", (TEXT, TEXT))
    database.execute("REFRESH MATERIALIZED VIEW refreshed")
    database.execute("VACUUM (FULL, FREEZE) updated")
    for _ in range(2):
        assert names(look(server, since=since)) == {"updated.body", "slow.body", "refreshed.body", "parts.body"}


def test_what_the_user_may_not_see_is_named_and_the_rest_is_searched(server, database):
    for table in ("denied", "guarded", "locked", "open"):
        database.execute(f"CREATE TABLE {table} AS SELECT %s::text AS body", (TEXT,))
    database.execute(
        "CREATE ROLE reader LOGIN; GRANT USAGE ON SCHEMA public TO reader; GRANT SELECT ON guarded, locked, open TO "
        "reader; ALTER TABLE guarded ENABLE ROW LEVEL SECURITY; SELECT lo_from_bytea(0, 'private'); "
        "CREATE FOREIGN DATA WRAPPER none; CREATE SERVER far FOREIGN DATA WRAPPER none; "
        "CREATE FOREIGN TABLE elsewhere (body text) SERVER far; "
        "CREATE TABLE split (body text) PARTITION BY LIST (body); "
        "CREATE FOREIGN TABLE part PARTITION OF split DEFAULT SERVER far"
    )
    database.execute("BEGIN; LOCK locked")
    found = look(server.replace("postgres@", "reader@"))
    assert names(found) == {"open.body"}
    assert {name.removeprefix("postgresql: "): why for name, why in found.unread.items()} == {
        "denied": "permission is denied",
        **dict.fromkeys(("elsewhere", "split"), "it is a foreign table, and the suite contacts only what it was given"),
        "guarded": "row-level security may hide rows from this user",
        "large objects": "permission is denied",
        "locked": "it stayed locked for 2 s",
    }


def test_a_policy_that_writes_cannot(server, database):
    database.execute(
        "CREATE TABLE trail (note text); CREATE TABLE watched AS SELECT 'x'::text AS body; "
        "CREATE FUNCTION noted() RETURNS bool AS 'INSERT INTO trail VALUES (1) RETURNING true' LANGUAGE sql; "
        "ALTER TABLE watched ENABLE ROW LEVEL SECURITY; CREATE POLICY noting ON watched USING (noted()); "
        "CREATE ROLE reader LOGIN; GRANT USAGE ON SCHEMA public TO reader; GRANT ALL ON trail, watched TO reader"
    )
    database.execute("UPDATE watched SET body = %s", (TEXT,))
    assert look(server.replace("postgres@", "reader@")).unread == {"postgresql: watched": "PostgreSQL gives 25006"}


def test_a_database_that_is_down_missing_or_silent_is_named(server, monkeypatch):
    monkeypatch.setattr(worker, "SILENT_SECONDS", 2.0)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        urls = [f"postgresql://app:hunter2@127.0.0.1:{port}/app" for port in (free_port(), silent.getsockname()[1])]
        found = look(*urls, server.replace("/postgres?", "/missing?"), server + "&nonsense=1", server)
    assert found.unread == {
        "postgresql": "it could not be reached",
        "postgresql 2": "it gave no answer for 2 s",
        "postgresql 3": "it has no such database or user",
        "postgresql 4": "its URL is not one that PostgreSQL's client takes",
    }


def test_sqlalchemy_reads_what_it_reflects(server, database):
    from memconform.storage import reflected

    database.execute('CREATE SCHEMA "Odd ""one"; CREATE TABLE "Odd ""one".notes AS SELECT %s::text AS body', (TEXT,))
    database.execute(
        "CREATE TABLE kinds AS SELECT %s::bytea AS blob, %s::jsonb AS json, %s::real[] AS reals, 1 AS id",
        (gzip.compress(BYTES), json.dumps({"text": TEXT}), embed(TEXT, 32)),
    )
    search = Search(Request((), RUN, marks=(mark_of(TEXT, 32),)), print)
    reflected.search_database(search, "postgresql", server.replace("postgresql:", "postgresql+psycopg:"))
    assert names(search.result()) == {'Odd "one.notes.body', "kinds.blob", "kinds.json"}
    assert names(search.result(), "vectors") == {"kinds.reals"} and not search.unread
