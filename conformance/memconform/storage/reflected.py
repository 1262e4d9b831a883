"""Searches any other database that SQLAlchemy reflects. SQL has no portable search, so every row is fetched."""

from typing import Any

import sqlalchemy

from .content import Cells
from .databases import CONNECT_SECONDS, UNREACHABLE
from .state import Search

_ROWS = 100
#: Where a schema is another database on the same server, which the suite was not given.
_ONE_SCHEMA = ("mysql", "mariadb")
_SYSTEM_SCHEMAS = ("information_schema", "pg_catalog", "sys")
# Any other is sent nothing but SELECT.
_READ_ONLY = dict.fromkeys(_ONE_SCHEMA, ("SET SESSION TRANSACTION READ ONLY", "SET SESSION lock_wait_timeout = 2"))
_CONNECT_ARGUMENTS: dict[str, dict[str, Any]] = {
    **{name: {"connect_timeout": CONNECT_SECONDS} for name in _ONE_SCHEMA},
    "duckdb": {"read_only": True},
}


def search_database(search: Search, label: str, url: str) -> None:
    kind, cells = sqlalchemy.make_url(url).get_backend_name(), Cells(search)
    try:
        arguments = _CONNECT_ARGUMENTS.get(kind, {})
        with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, connect_args=arguments).connect() as database:
            for statement in _READ_ONLY.get(kind, ()):
                database.exec_driver_sql(statement)
            tables, done = _tables(sqlalchemy.inspect(database), kind), 0
            search.fraction = lambda: done / len(tables)
            for table in tables:
                try:
                    _read(database, table, cells)
                except sqlalchemy.exc.SQLAlchemyError as error:
                    search.unread[f"{label}: {'.'.join(table)}"] = f"it gives {type(error).__name__}"
                database.rollback()
                done += 1
                search.show_life()
    except Exception:  # Each driver has errors of its own, whose words may quote the URL.
        search.unread[label] = f"{UNREACHABLE}, or refused the login"
    cells.report(label)


def _tables(inspector: Any, kind: str) -> list[tuple[str, ...]]:
    others = [] if kind in _ONE_SCHEMA else inspector.get_schema_names()
    schemas = [each for each in others if each.lower() not in _SYSTEM_SCHEMAS] or [inspector.default_schema_name]
    return [
        (name,) if schema == inspector.default_schema_name else (schema, name)
        for schema in schemas
        for name in inspector.get_table_names(schema)
    ]


def _read(database: Any, table: tuple[str, ...], cells: Cells) -> None:
    # Without the columns' types, so that no value is converted or loaded.
    source = sqlalchemy.table(table[-1], schema=table[0] if table[1:] else None)
    rows = database.execute(
        sqlalchemy.select(sqlalchemy.text("*")).select_from(source).execution_options(yield_per=_ROWS)
    )
    columns = [(*table, name) for name in rows.keys()]  # noqa: SIM118 (it is no dict)
    for row in rows:
        for column, cell in zip(columns, row, strict=True):
            is_binary = isinstance(cell, bytes | bytearray | memoryview)
            cells.add(column, bytes(cell) if is_binary else str(cell).encode(errors="replace"))
