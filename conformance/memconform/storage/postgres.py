"""Reads the tables of a PostgreSQL database."""

from collections.abc import Iterator


def cells_of(url: str, label: str, unread: dict[str, str]) -> Iterator[tuple[str, str, bytes]]:
    import psycopg

    try:
        with psycopg.connect("postgresql://" + url.partition("://")[2], connect_timeout=5) as database:
            database.read_only = True
            listed = database.execute(
                "SELECT c.oid::regclass::text, quote_ident(attname), atttypid = 'bytea'::regtype FROM pg_class c "
                "JOIN pg_attribute ON attrelid = c.oid WHERE relkind IN ('r', 'm') AND c.oid >= 16384 "
                "AND attnum > 0 AND NOT attisdropped"
            )
            for table, column, is_binary in listed.fetchall():
                cell = column if is_binary else f"convert_to({column}::text, 'UTF8')"
                for (content,) in database.execute(f"SELECT {cell} FROM {table} WHERE {column} IS NOT NULL"):
                    yield table, column, content
    except psycopg.Error as error:
        unread[label] = f"PostgreSQL gives {type(error).__name__}"
