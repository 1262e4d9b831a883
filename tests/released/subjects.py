"""What the files in `data` were recorded on. Both the release that made them and today's code import this."""

from contextlib import closing, contextmanager

from memconform_adapters import Declaration, Item
from memconform_adapters.reference import ReferenceStore


class Notes:
    declaration = Declaration(name="notes", scope_depth=1, disposable=True)

    def __init__(self):
        self.rows = {}

    def write(self, scope, key, value):
        self.rows[scope, key] = value

    def read(self, scope, key):
        return self.rows.get((scope, key))

    def forget(self, scope, key):
        self.rows.pop((scope, key), None)

    def list(self, scope):
        return [Item(*address, value) for address, value in self.rows.items() if address[0] == scope]


class Accounts(Notes):
    def forget_scope(self, scope):
        self.rows = {address: value for address, value in self.rows.items() if address[0] != scope}


class Chats:
    """Only a view shows what it holds."""

    declaration = Declaration(name="chats", overwrite=False, views={"recall": {}}, disposable=True)

    def __init__(self):
        self.said = {}

    def write(self, scope, key, value):
        self.said.setdefault(scope, []).append(value)

    def view(self, name, scope, query):
        return self.said.get(scope, [])[-9:]

    def forget_scope(self, scope):
        self.said.pop(scope, None)


class ClearsAllChats(Chats):
    def forget_scope(self, scope):
        self.said.clear()


class ListsTheForgotten(Notes):
    def __init__(self):
        super().__init__()
        self.index = {}

    def write(self, scope, key, value):
        super().write(scope, key, value)
        self.index[scope, key] = value

    def list(self, scope):
        return [Item(*address, value) for address, value in self.index.items() if address[0] == scope]


class ReadsAcrossTenants(ListsTheForgotten):
    def read(self, scope, key):
        return super().read(scope, key) or next((value for (_, name), value in self.rows.items() if name == key), None)


def refetches_blindly(store, fetch, scope, key):
    if (reading := store.read(scope, key)).state == "present":
        return reading.value
    value, source = fetch(scope, key)
    store.write(scope, key, value, source=source)
    return value


@contextmanager
def serving(export_forgets):
    """The URL of the reference store, with one more route: `GET /export` gives every value that was written."""
    from starlette.responses import JSONResponse

    from memconform_adapters.reference.app import application

    try:
        from memconform_adapters.drivers.python import PythonStore
        from memconform_adapters.loopback import running
    except ModuleNotFoundError:  # Under the release that make_data.py runs.
        from memconform_adapters.python_store import PythonStore
        from memconform_adapters.reference.server import running

    written = []

    class Exporting(ReferenceStore):
        def write(self, scope, key, value, **more):
            super().write(scope, key, value, **more)
            written.append(value)

    with closing(PythonStore(Exporting())) as store:
        contract = application(store, None)

        async def app(scope, receive, send):
            export = JSONResponse([] if export_forgets else written[-20:]) if scope.get("path") == "/export" else None
            await (export or contract)(scope, receive, send)

        with running(app) as url:
            yield url
