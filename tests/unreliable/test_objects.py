"""A stand-in is its object until a use fails."""

import asyncio
import copy
import dataclasses
import datetime
import functools
import inspect
import pickle
import sqlite3
import threading
from collections.abc import Iterable, MutableMapping
from pathlib import Path
from types import SimpleNamespace

import numpy
import pydantic
import pytest

from memconform_adapters.unreliable import BackendFailure, Backends
from memconform_model.failures import Failure


@dataclasses.dataclass
class Row:
    text: str

    def words(self):
        return self.text.split()


class Model(pydantic.BaseModel):
    text: str


class Table:
    def __init__(self):
        self.rows = []

    def put(self, row):
        self.rows.append(row)
        return len(self.rows)

    async def aput(self, row):
        return self.put(row)

    def put_later(self, row):
        return self.aput(row)

    def put_in_a_task(self, row):
        return asyncio.ensure_future(self.aput(row))


class Client:
    def __init__(self):
        self.table, self.lock, self.ended = Table(), threading.Lock(), []

    def echo(self, value=None):
        return value

    def owns(self, tables, one):
        return tables[0] is one is self.table

    def collection(self):
        return self.table

    def scan(self):
        try:
            yield from range(5000)
        finally:
            self.ended.append("scan")

    async def stream(self):
        try:
            for number in range(5000):
                yield number
        finally:
            self.ended.append("stream")


@pytest.fixture
def backends():
    return Backends()


def test_it_passes_for_the_real_one(backends):
    class Settings(pydantic.BaseModel, arbitrary_types_allowed=True):
        client: Client

    client = backends(real := Client())
    assert isinstance(client, Client) and client == real and {real: 1}[client] and repr(client) == repr(real)
    assert not (callable(client) or isinstance(client, Iterable) or inspect.isawaitable(client) or hasattr(client, "x"))
    assert Settings(client=client).client is client is backends(client) and backends(None) is None
    client.other = client.table
    assert real.other is real.table and client.lock is real.lock and vars(client) is vars(real)
    assert client.owns([client.collection()], one=client.table)
    assert inspect.signature(client.echo) == inspect.signature(real.echo) and client.echo.__name__ == "echo"
    assert inspect.iscoroutinefunction(client.table.aput) and not inspect.iscoroutinefunction(client.table.put)
    assert backends({"a": 1}) | {"b": 2} == {"a": 1, "b": 2} and Path(backends(Path("a")), "b") == Path("a/b")
    assert type(pickle.loads(pickle.dumps(client.table))) is Table
    with backends.watching() as watch:
        assert copy.deepcopy(client.table).put(1) == copy.copy(client.table).put(1) == 1
    assert watch.uses == {"Client": 2}


def test_code_in_c_gets_real_arguments(backends):
    source, target = backends(sqlite3.connect(":memory:")), backends(sqlite3.connect(":memory:"))
    source.row_factory = sqlite3.Row
    source.execute("CREATE TABLE t (a)")
    source.backup(target)
    assert target.execute("SELECT name FROM sqlite_master").fetchall() == [("t",)]
    assert type(source.execute("SELECT 1").fetchone()) is sqlite3.Row
    source.close(), target.close()


@pytest.mark.parametrize(
    "data",
    ["a", b"a", 1.5, [Table()], {"a": 1}, {}.keys(), (1,), Row("a"), Model(text="a"), numpy.zeros(2), numpy.float32(1)]
    + [datetime.date.today(), Path("a"), SimpleNamespace(a=1), KeyError(), Table, Failure("a", 1), object()],
    ids=lambda data: type(data).__name__,
)
def test_data_stays_plain(backends, data):
    assert backends(Client()).echo(data) is data


@pytest.mark.parametrize(("when", "left"), [("before", [1, 3]), ("after", [1, 2, 3]), ("from", [1])])
@pytest.mark.parametrize("method", ["put", "aput", "put_later", "put_in_a_task"])
def test_a_use_fails_before_or_after_its_effect_or_from_then_on(backends, method, when, left):
    async def put(row):
        try:
            result = getattr(client.table, method)(row)
            return await result if inspect.isawaitable(result) else result
        except BackendFailure:
            return None

    async def puts():
        return [await put(row) for row in (1, 2, 3)]

    client = backends(Client())
    with backends.watching(Failure("Client", 2, when)) as watch:
        assert asyncio.run(puts()) == [1, None, None if when == "from" else len(left)]
    assert (client.table.rows, watch.uses, watch.outage.asked) == (left, {"Client": 3}, method)
    assert asyncio.run(put(4)) == len(left) + 1


def test_a_coroutine_fails_when_it_is_awaited(backends):
    async def both():
        return await asyncio.gather(table.aput(1), asyncio.create_task(table.aput(2)), return_exceptions=True)

    table = backends(Table())
    with backends.watching(Failure("Table", 1)):
        assert {type(each) for each in asyncio.run(both())} == {BackendFailure, int}


def test_items_are_uses(backends):
    rows = backends({})
    assert isinstance(rows, MutableMapping)
    with backends.watching(Failure("dict", 6, "after")) as watch, pytest.raises(BackendFailure):
        rows["a"] = "secret"
        assert rows and "a" in rows and rows["a"] == rows.get("a") and len(rows) == 1
        del rows["a"]
    assert (rows, watch.outage.asked) == ({}, "__delitem__")
    with backends.watching(Failure("dict", 1, "after")), pytest.raises(BackendFailure):
        rows["missing"]


@pytest.mark.parametrize("method", ["scan", "stream"])
def test_an_iterator_is_two_uses_and_is_ended_when_it_fails(backends, method):
    async def read():
        rows = getattr(client, method)()
        try:
            return list(rows) if method == "scan" else [each async for each in rows]
        except BackendFailure:
            # Tried again, it must not pass for one that has come to its end.
            with pytest.raises(BackendFailure):
                next(rows) if method == "scan" else await anext(rows)
            return list(client.ended)

    client = backends(Client())
    with backends.watching() as watch:
        assert asyncio.run(read()) == [*range(5000)]
    assert watch.uses == {"Client": 3}
    with backends.watching(Failure("Client", 3)):
        assert asyncio.run(read()) == [method, method]


def test_functions_classes_and_modules(backends):
    def add(one, other):
        return 1 + other

    class Holder:
        method = backends(add)

    tables, driver = backends(Table), backends(sqlite3)
    with backends.watching() as watch:
        assert Holder.method(0, 1) == Holder().method(1) == 2
        assert isinstance(table := tables(), tables) and issubclass(Table, tables) and table.put(1)
        (connection := driver.connect(":memory:")).execute("SELECT 1")
        connection.close()
    assert watch.uses == {"add": 2, "Table": 2, "sqlite3": 2}
    with backends.watching(Failure("sqlite3", 1)), pytest.raises(driver.OperationalError):
        driver.connect(":memory:")


def test_what_was_asked_is_never_a_name_that_the_store_made_up(backends):
    class Tables:
        def __getattr__(self, name):
            return Table().put

    with backends.watching(Failure("Tables", 1)) as watch, pytest.raises(BackendFailure):
        backends(Tables()).alice(1)
    assert watch.outage.asked == "put"


def test_a_method_that_is_bound_as_an_object_keeps_its_name(backends):
    class Method:
        def __call__(self, real):
            return real

        def __get__(self, real, kind):
            return functools.partial(self, real) if real else self

    with backends.watching(Failure("Native", 1)) as watch, pytest.raises(BackendFailure):
        backends(type("Native", (), {"begin": Method()})()).begin()
    assert watch.outage.asked == "begin"


def test_only_the_named_back_end_fails(backends):
    rows, index, cache = backends(Table()), backends(Table()), backends(Table(), "cache")
    with backends.watching(Failure("Table 2", 1, "from")) as watch:
        with pytest.raises(BackendFailure):
            index.put(1)
        assert rows.put(1) and cache.put(1)
    assert [*watch.uses] == ["Table 2", "Table", "cache"]
