"""A real PostgreSQL and a real Redis, through the relay and through stand-ins for their clients."""

import asyncio
import contextlib
import inspect
from pathlib import Path

import pytest
from failed_uses import each_failure
from storage_searches import throwaway_redis
from support import memconform, read_report

from memconform_adapters.unreliable import Backends
from memconform_adapters.vendors._postgres import postgres_on_loopback

pytestmark = pytest.mark.vendor
STORES = Path(__file__).with_name("stores_on_servers.py")
PUT = "INSERT INTO t VALUES (%s)"


@pytest.fixture(scope="module")
def postgres():
    """With a bystander's connection, which has to last through every test."""
    import psycopg

    with postgres_on_loopback() as (folder, url), psycopg.connect(url, autocommit=True) as bystander:
        bystander.execute("CREATE TABLE t (a int); CREATE TABLE theirs AS SELECT 'kept'")
        yield url, bystander
        assert not any(word in (folder / "server.log").read_text() for word in ("PANIC", "terminated by signal"))


@pytest.fixture(scope="module")
def redis_server():
    import redis

    with throwaway_redis("correct-horse") as url, redis.from_url(url, single_connection_client=True) as bystander:
        bystander.set("theirs", "kept")
        yield url, bystander, bystander.client_id()


@pytest.fixture
def backends():
    with contextlib.closing(Backends()) as backends:
        yield backends


@pytest.fixture
def run():
    async def finished(result):
        return await result

    with asyncio.Runner() as runner:
        yield lambda result: runner.run(finished(result)) if inspect.isawaitable(result) else result


def assert_postgres_is_unharmed(bystander):
    assert bystander.execute("SELECT * FROM theirs").fetchall() == [("kept",)]
    locks = (
        "SELECT count(*) FROM pg_locks WHERE pid <> pg_backend_pid() AND relation::regclass::text IN ('t', 'records')"
    )
    assert bystander.execute(locks).fetchone() == (0,)


def assert_redis_is_unharmed(bystander, its_id):
    assert (bystander.get("theirs"), bystander.client_id()) == (b"kept", its_id)


@pytest.mark.parametrize("through", ["relay", "stand-in"])
@pytest.mark.parametrize("client", ["psycopg", "async psycopg", "pipeline", "sqlalchemy"])
def test_a_transaction_on_postgresql_is_whole_or_gone(postgres, backends, run, client, through):
    import psycopg
    import sqlalchemy

    url, bystander = postgres
    url, wrap = (backends(url), lambda each: each) if through == "relay" else (url, backends)
    engine = sqlalchemy.create_engine(url.replace("postgresql", "postgresql+psycopg"))
    engine.connect().close()

    def plainly():
        with wrap(psycopg.connect(url)) as db, db.pipeline() if client == "pipeline" else db.cursor():
            db.execute(PUT, [1])
            assert db.execute(f"{PUT} RETURNING a", [2]).fetchone() == (2,)

    async def awaiting():
        async with wrap(await psycopg.AsyncConnection.connect(url, autocommit=True)) as db, db.transaction():
            await db.execute(PUT, [1])
            assert [row async for row in await db.execute(f"{PUT} RETURNING a", [2])] == [(2,)]

    def with_an_engine():
        with wrap(engine).begin() as db:
            for number in (1, 2):
                db.exec_driver_sql(PUT, (number,))

    work, kept = {"async psycopg": awaiting, "sqlalchemy": with_an_engine}.get(client, plainly), {}
    for outage, raised in each_failure(backends, lambda: run(work()), lambda: bystander.execute("DELETE FROM t")):
        assert isinstance(raised, psycopg.OperationalError | sqlalchemy.exc.OperationalError), (outage, raised)
        assert_postgres_is_unharmed(bystander)
        kept[outage.asked, outage.failure.when] = bystander.execute("SELECT count(*) FROM t").fetchone()[0]
    engine.dispose()
    assert set(kept.values()) == {0, 2}
    if through == "relay":
        assert [failure for failure, count in kept.items() if count] == [("COMMIT", "after")]


def test_uses_are_the_same_on_a_new_connection_and_once_a_statement_is_prepared(postgres, backends):
    import psycopg

    def counted(work):
        with backends.watching() as watch:
            work()
        return watch.uses["postgresql"]

    def on_a_new_connection():
        with psycopg.connect(url, autocommit=True) as db:
            db.execute("SELECT 1")

    url = backends(postgres[0])
    assert counted(on_a_new_connection) == 1
    with psycopg.connect(url, autocommit=True) as db:
        db.prepared_max = 2
        assert {counted(lambda n=n: db.execute(f"SELECT %s + {n // 8}", [n])) for n in range(40)} == {1}
        assert db.execute("SELECT count(*) FROM pg_prepared_statements").fetchone()[0]


@pytest.mark.parametrize("through", ["relay", "stand-in"])
@pytest.mark.parametrize("module", ["redis", "redis.asyncio"])
def test_a_pipeline_on_redis_is_whole_or_gone(redis_server, backends, run, module, through):
    import importlib

    import redis

    url, bystander, its_id = redis_server
    connect = importlib.import_module(module).from_url
    db = connect(backends(url)) if through == "relay" else backends(connect(url))
    pipeline, kept = db.pipeline(), {}

    def work():
        assert run(db.get("theirs")) == b"kept"
        assert run(pipeline.rpush("mine", 1).rpush("mine", 2).execute()) == [1, 2]

    for outage, raised in each_failure(backends, work, lambda: bystander.delete("mine")):
        assert isinstance(raised, redis.ConnectionError), (outage, raised)
        kept[outage.failure.use, outage.asked.upper(), outage.failure.when] = bystander.llen("mine")
    run(db.close() if module == "redis" else db.aclose())
    assert len(kept) == 6 and (1, "GET", "before") in kept
    sent = "MULTI" if through == "relay" else "EXECUTE"
    assert {failure: count for failure, count in kept.items() if count} == {(2, sent, "after"): 2}
    assert_redis_is_unharmed(bystander, its_id)


def test_a_long_transaction_on_redis_is_one_use(redis_server, backends):
    import redis

    url, bystander, _ = redis_server

    def work():
        db.pipeline().rpush("mine", "x" * 50_000).rpush("mine", "y" * 50_000).execute()

    with redis.from_url(backends(url)) as db:
        for _ in range(20):
            failures = each_failure(backends, work, lambda: bystander.delete("mine"))
            assert [bystander.llen("mine") for _ in failures] == [0, 2, 0]


@pytest.mark.parametrize(
    ("store", "status"), [("OnPostgres", 0), ("WithoutATransaction", 1), ("OnRedis", 0), ("TakesAnOutageForAMiss", 1)]
)
def test_a_store_gets_a_verdict_and_the_server_is_unharmed(postgres, redis_server, tmp_path, store, status):
    url = postgres[0] if store in ("OnPostgres", "WithoutATransaction") else redis_server[0]
    result = memconform(
        "check",
        f"{STORES}:{store}",
        "--option",
        f"url={url}",
        "--max-calls",
        2000,
        "--fail-fast",
        "--out",
        "out",
        cwd=tmp_path,
    )
    assert result.returncode == status, result.stdout + result.stderr
    report = read_report(tmp_path / "out")
    assert [each["clause"] for each in report["findings"]] == ["backend.survives"] * status
    assert f"And when its database fails? {'Failed' if status else 'Held'}" in result.stdout
    password = url.partition("@")[0].rpartition(":")[2]
    assert not any(password in path.read_text() for path in (tmp_path / "out").rglob("*") if path.is_file())
    assert_postgres_is_unharmed(postgres[1])
    assert_redis_is_unharmed(*redis_server[1:])
