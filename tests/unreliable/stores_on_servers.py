"""Small stores on PostgreSQL and Redis, each with a record and an index entry for every key."""

import json

from memconform_adapters import Declaration, Item


class OnPostgres:
    """Both go in one transaction. Its connection is made again only by `restart`."""

    declaration = Declaration(search="exact", disposable=True)

    def __init__(self, url, unreliable):
        self.url = unreliable(url)
        self.restart(None)
        for table in ("records", "entries"):
            self.db.execute(
                f"CREATE TABLE IF NOT EXISTS {table} (scope text, key text, value text, UNIQUE (scope, key))"
            )

    def restart(self, tenant):
        import psycopg

        self.close()
        self.db = psycopg.connect(self.url, autocommit=True, options="-c synchronous_commit=off")

    def close(self):
        if hasattr(self, "db"):
            self.db.close()

    def run(self, statement, *values):
        return self.db.execute(statement, [json.dumps(each) for each in values])

    def write(self, scope, key, value):
        with self.db.transaction():
            for table in ("records", "entries"):
                upsert = "VALUES (%s, %s, %s) ON CONFLICT (scope, key) DO UPDATE SET value = excluded.value"
                self.run(f"INSERT INTO {table} {upsert}", scope, key, value)

    def read(self, scope, key):
        row = self.run("SELECT value FROM records WHERE scope = %s AND key = %s", scope, key).fetchone()
        return row and json.loads(row[0])

    def search(self, scope, query):
        rows = self.run("SELECT key, value FROM entries WHERE scope = %s", scope)
        return [item for row in rows if query in (item := Item(scope, *map(json.loads, row))).value]

    def delete(self, table, scope, key):
        return self.run(f"DELETE FROM {table} WHERE scope = %s AND key = %s", scope, key).rowcount

    def forget(self, scope, key):
        with self.db.transaction():
            if self.delete("records", scope, key):
                self.delete("entries", scope, key)


class WithoutATransaction(OnPostgres):
    def forget(self, scope, key):
        if self.delete("records", scope, key):
            self.delete("entries", scope, key)


class OnRedis:
    declaration = Declaration(search="exact", disposable=True)

    def __init__(self, url, unreliable):
        import redis.asyncio

        self.db = redis.asyncio.from_url(unreliable(url), decode_responses=True)

    async def close(self):
        await self.db.aclose()

    async def write(self, scope, key, value):
        await self.db.pipeline().hset(f"records:{scope}", key, value).hset(f"entries:{scope}", key, value).execute()

    async def read(self, scope, key):
        return await self.db.hget(f"records:{scope}", key)

    async def search(self, scope, query):
        entries = await self.db.hgetall(f"entries:{scope}")
        return [Item(scope, key, value) for key, value in entries.items() if query in value]

    async def forget(self, scope, key):
        await self.db.pipeline().hdel(f"records:{scope}", key).hdel(f"entries:{scope}", key).execute()


class TakesAnOutageForAMiss(OnRedis):
    async def read(self, scope, key):
        import redis

        try:
            return await super().read(scope, key)
        except redis.ConnectionError:
            return None
