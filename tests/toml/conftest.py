import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from memconform_adapters.targets import Target, open_target

TABLES = {
    "write": '[write]\nrequest = "PUT /n/{{ tenant }}/{{ key }}"\njson.text = "{{ value }}"',
    "read": '[read]\nrequest = "GET /n/{{ tenant }}/{{ key }}"\nanswer.value = "$.text"',
    "forget": '[forget]\nrequest = "DELETE /n/{{ tenant }}/{{ key }}"',
}


class ScriptedApi(ThreadingHTTPServer):
    """Gives the replies that a test queues, then 200 `{}`, and keeps the requests."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies, self.requests = [], []

    def reply(self, body, status=200, **headers):
        self.replies.append((status, body, headers))

    def answer(self, _request):
        return self.replies.pop(0) if self.replies else (200, {}, {})

    @property
    def lines(self):
        return [request.line for request in self.requests]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = SimpleNamespace(line=f"{self.command} {self.path}", headers=self.headers, body=body)
        self.server.requests.append(request)
        status, content, headers = self.server.answer(request)
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response_only(status)
        for name, value in {"Content-Length": len(content), "Content-Type": "application/json", **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(content)

    do_PUT = do_POST = do_DELETE = do_GET


@pytest.fixture
def api():
    with ScriptedApi() as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def open_text(tmp_path):
    with contextlib.ExitStack() as stores:

        def open_text(text, timeout=10, **options):
            path = tmp_path / "store.toml"
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
            return stores.enter_context(open_target(Target(str(path), options, timeout=timeout)))

        yield open_text


@pytest.fixture
def mapped(api, open_text):
    """Opens a file on the scripted API: the given text after `[http]`, and plain tables for what it leaves out."""

    def mapped(text="", **options):
        rest = "\n".join(table for name, table in TABLES.items() if f"[{name}]" not in text)
        return open_text(f'format = 1\n[http]\nurl = "{api.url}"\n{text}\n{rest}\n', **options)

    return mapped
