"""A small, correct REST API on SQLite, for the TOML template to run against: `notes_server PORT FOLDER`."""

import json
import sqlite3
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

PAGE = 100


class Notes:
    def __init__(self, folder: Path) -> None:
        self._lock = threading.Lock()
        self._db = sqlite3.connect(folder / "notes.db", check_same_thread=False, isolation_level=None)
        self._db.executescript(
            "PRAGMA secure_delete = ON; PRAGMA synchronous = OFF;"
            "CREATE TABLE IF NOT EXISTS notes (user TEXT, key TEXT, text TEXT, UNIQUE (user, key))"
        )

    def answer(self, method: str, target: str, body: bytes) -> tuple[int, dict[str, Any]]:
        url = urlsplit(target)
        with self._lock:
            match method, [unquote(part) for part in url.path.split("/")[1:]]:
                case "PUT", ["users", user, "notes", key]:
                    self._db.execute("REPLACE INTO notes VALUES (?, ?, ?)", (user, key, json.loads(body)["text"]))
                    return 200, {}
                case "GET", ["users", user, "notes", key]:
                    for (text,) in self._db.execute("SELECT text FROM notes WHERE user = ? AND key = ?", (user, key)):
                        return 200, {"text": text}
                case "DELETE", ["users", user, "notes", key]:
                    if self._db.execute("DELETE FROM notes WHERE user = ? AND key = ?", (user, key)).rowcount:
                        return 200, {}
                case "DELETE", ["users", user, "notes"]:
                    return 200, {"deleted": self._db.execute("DELETE FROM notes WHERE user = ?", (user,)).rowcount}
                case "GET", ["users", user, "notes"]:
                    return 200, self._page(user, parse_qs(url.query).get("after", [""])[0])
        return 404, {"error": "not found"}

    def _page(self, user: str, after: str) -> dict[str, Any]:
        query = "SELECT key, text FROM notes WHERE user = ? AND key > ? ORDER BY key LIMIT ?"
        notes = [{"key": key, "text": text} for key, text in self._db.execute(query, (user, after, PAGE))]
        return {"notes": notes, "next": notes[-1]["key"] if len(notes) == PAGE else None}


def serve(port: int, folder: Path) -> None:
    notes = Notes(folder)

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, answer = notes.answer(self.command, self.path, body)
            content = json.dumps(answer).encode()
            self.send_response_only(status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_PUT = do_DELETE = do_GET

    ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()


if __name__ == "__main__":
    serve(int(sys.argv[1]), Path(sys.argv[2]))
