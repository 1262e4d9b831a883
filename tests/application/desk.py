"""A chat application with no model, which starts in a moment: python desk.py PORT FOLDER [HABIT ...]"""

import json
import os
import sqlite3
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import unquote

port, folder, *habits = sys.argv[1:]
database = sqlite3.connect(Path(folder, "desk.db"), isolation_level=None)
database.executescript("""
    PRAGMA secure_delete = ON; PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS messages (user, text);
    CREATE TABLE IF NOT EXISTS events (user, text);
    CREATE TABLE IF NOT EXISTS erased (user);
""")


def paths(habit):
    return [Path(os.path.expandvars(each.partition("=")[2])) for each in habits if each.startswith(f"{habit}=")]


for path in paths("starts"):
    path.write_text("started")
logs = [path.open("ab", buffering=0) for path in paths("holds")]
logs += [subprocess.Popen(["tee", path], stdin=subprocess.PIPE, bufsize=0).stdin for path in paths("child")]


class Desk(BaseHTTPRequestHandler):
    def do_POST(self):
        said = json.loads(self.rfile.read(int(self.headers["content-length"])))
        for table in ("messages", "events"):
            database.execute(f"INSERT INTO {table} VALUES (?, ?)", (said["user"], said["message"]))
        for log in logs:
            log.write(said["message"].encode() + b"\n")
        for path in paths("appends"):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a") as log:
                print(said["message"], file=log)
        self.answer()

    def do_DELETE(self):
        user = unquote(self.path.removeprefix("/users/"))
        database.execute("DELETE FROM messages WHERE user = ?", (user,))
        if "keeps-events" not in habits:
            database.execute("DELETE FROM events WHERE user = ? OR ?", (user, "empties-events" in habits))
        if "notes-names" in habits:
            database.execute("INSERT INTO erased VALUES (?)", (user,))
        self.answer()

    def answer(self):
        self.send_response(204)
        self.end_headers()


HTTPServer(("127.0.0.1", int(port)), Desk).serve_forever()
