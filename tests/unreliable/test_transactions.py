"""Whichever use fails, a store that follows its library's rules is left with no transaction open and no lock held."""

import asyncio
import contextlib
import sqlite3

import pytest
from failed_uses import each_failure

from memconform_adapters.unreliable import Backends
from memconform_model.failures import Failure

PUT = "INSERT INTO t VALUES (1)"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.db"


@pytest.fixture
def other(path):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None, timeout=0)) as other:
        other.executescript(
            "PRAGMA synchronous = OFF; CREATE TABLE t (a); CREATE TABLE many AS VALUES (1), (2), (3), (4)"
        )
        yield other


def sweep(backends, work, other, error=sqlite3.OperationalError, writes=2):
    kept = set()
    for outage, raised in each_failure(backends, work, lambda: other.execute("DELETE FROM t")):
        assert isinstance(raised, error) and isinstance(raised, ConnectionError), (outage, raised)
        other.executescript("BEGIN EXCLUSIVE; COMMIT")
        kept.add(len(other.execute("SELECT * FROM t").fetchall()))
        other.execute("DELETE FROM t")
        work()
        assert len(other.execute("SELECT * FROM t").fetchall()) == writes, outage
    assert kept == {0, writes}


def in_a_block(db):
    with db:
        db.execute(PUT)
        db.cursor().execute(PUT)


def with_commit_outside_the_try(db):
    try:
        db.executemany(PUT, [(), ()])
    except sqlite3.Error:
        db.rollback()
        raise
    db.commit()


def in_statements(db):
    db.execute("BEGIN IMMEDIATE")
    try:
        db.execute(PUT)
        db.execute(PUT)
    except sqlite3.Error:
        db.execute("rollback")
        raise
    db.cursor().execute(" COMMIT; ")


def trying_the_commit_again(db):
    with db:
        db.executemany(PUT, [(), ()])
        try:
            db.commit()
        except sqlite3.Error:
            db.commit()
            raise


def reading(db):
    cursor = db.cursor()
    cursor.execute("SELECT * FROM many")
    assert [cursor.fetchone(), *cursor.fetchmany(1), *cursor] == [(1,), (2,), (3,), (4,)]
    assert [row for (row,) in db.execute("SELECT * FROM many")] == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "work", [in_a_block, with_commit_outside_the_try, in_statements, trying_the_commit_again, reading]
)
def test_sqlite3(path, other, work):
    backends = Backends()
    with contextlib.closing(backends(sqlite3.connect(path))) as db:
        db.execute("PRAGMA synchronous = OFF")
        sweep(backends, lambda: work(db), other, writes=0 if work is reading else 2)


def test_a_commit_that_was_rolled_back_does_not_succeed_when_it_is_sent_again(path, other):
    backends = Backends()
    with contextlib.closing(backends(sqlite3.connect(path))) as db, backends.watching(Failure("Connection", 2)):
        db.execute(PUT)
        for _ in range(3):
            pytest.raises(sqlite3.OperationalError, db.commit)
        db.execute(PUT)
        db.commit()
    assert other.execute("SELECT * FROM t").fetchall() == [(1,)]


class Locks:
    held = 0

    def acquire(self):
        self.held += 1

    def release(self):
        self.held -= 1

    @contextlib.asynccontextmanager
    async def holding(self):
        self.acquire()
        try:
            yield self
        finally:
            self.release()

    def by_hand(self):
        self.acquire()
        self.release()

    async def in_a_block(self):
        async with self.holding() as same:
            Locks.by_hand(same)


@pytest.mark.parametrize(
    "work", [Locks.by_hand, lambda locks: asyncio.run(Locks.in_a_block(locks))], ids=["hand", "block"]
)
def test_no_lock_stays_held(work):
    backends = Backends()
    locks = backends(Locks())
    for outage, raised in each_failure(backends, lambda: work(locks), list):
        assert isinstance(raised, ConnectionError) and locks.held == 0, outage


@pytest.fixture(scope="module")
def orm():
    import sqlalchemy
    import sqlalchemy.orm

    class Base(sqlalchemy.orm.DeclarativeBase):
        pass

    class Note(Base):
        __tablename__ = "t"
        rowid = sqlalchemy.Column(sqlalchemy.Integer, primary_key=True)

    return Note


@pytest.mark.vendor
@pytest.mark.filterwarnings("ignore:transaction already deassociated")
@pytest.mark.parametrize("style", ["begin", "connect", "session", "sessions", "session on engine", "driver"])
def test_sqlalchemy(path, other, orm, style):
    from sqlalchemy import create_engine, exc, select, text
    from sqlalchemy.orm import Session, sessionmaker

    backends, real = Backends(), create_engine(f"sqlite:///{path}")
    engine, session, sessions = backends(real), backends(Session(real)), backends(sessionmaker(real))
    over_the_driver = create_engine(f"sqlite:///{path}", creator=lambda: backends(sqlite3.connect(path)))
    over_the_driver.connect().close()

    def begin(engine=engine):
        with engine.begin() as connection:
            assert connection.execute(text("SELECT * FROM many")).scalars().all() == [1, 2, 3, 4]
            connection.execute(text(PUT))
            connection.execute(text(PUT))

    def connect():
        with engine.connect() as connection, connection.begin():
            connection.execute(text(PUT))
            connection.exec_driver_sql(PUT)

    def with_one_session():
        session.add(orm())
        session.add(orm())
        try:
            session.commit()
        except exc.SQLAlchemyError:
            session.rollback()
            raise

    def with_sessions(make=sessions):
        with make() as session, session.begin():
            session.query(orm).filter(orm.rowid < 0).delete()
            session.add_all([orm(), orm()])
            assert type(session.scalars(select(orm)).all()[0]) is orm

    work = {"begin": begin, "connect": connect, "session": with_one_session, "sessions": with_sessions}
    work |= {"session on engine": lambda: with_sessions(sessionmaker(engine)), "driver": lambda: begin(over_the_driver)}
    if style == "driver":
        # SQLAlchemy wraps the driver's error, and gets over one in the rollback by which its pool resets a connection.
        for outage, raised in each_failure(backends, work[style], lambda: other.execute("DELETE FROM t")):
            assert isinstance(raised, exc.OperationalError) or outage.asked == "rollback"
            other.executescript("BEGIN EXCLUSIVE; COMMIT")
    else:
        sweep(backends, work[style], other, exc.OperationalError)
    assert real.pool.checkedout() == over_the_driver.pool.checkedout() == 0
    real.dispose(), over_the_driver.dispose()


@pytest.mark.vendor
@pytest.mark.parametrize("style", ["aiosqlite", "sqlalchemy"])
def test_async_sqlite(path, other, orm, style):
    import aiosqlite
    from sqlalchemy import exc, select
    from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine

    backends, engine = Backends(), create_async_engine(f"sqlite+aiosqlite:///{path}")
    sessions = backends(async_sessionmaker(engine))

    async def connect():
        return backends(await aiosqlite.connect(path))

    async def plainly():
        async with db.execute("SELECT * FROM many") as cursor:
            assert len([row async for row in cursor]) == 4
        await db.execute("BEGIN")
        try:
            await db.execute(PUT)
            await (await db.cursor()).execute(PUT)
        except aiosqlite.Error:
            await db.rollback()
            raise
        await db.commit()

    async def with_sessions():
        async with sessions() as session, session.begin():
            session.add_all([orm(), orm()])
            assert len([each async for each in (await session.stream(select(orm))).scalars()]) == 2

    work, error = (plainly, sqlite3.OperationalError) if style == "aiosqlite" else (with_sessions, exc.OperationalError)
    with asyncio.Runner() as runner:
        db = runner.run(connect())
        try:
            sweep(backends, lambda: runner.run(work()), other, error)
            assert engine.pool.checkedout() == 0
        finally:
            runner.run(db.close()), runner.run(engine.dispose())
