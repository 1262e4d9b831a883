"""The relay, between plain sockets."""

import contextlib
import socket
import socketserver
import threading
import time
from urllib.parse import urlsplit

import pytest

from memconform_adapters import SetupError
from memconform_adapters.drivers.server_process import free_port
from memconform_adapters.unreliable import Backends, relay
from memconform_adapters.unreliable.addresses import address_of
from memconform_adapters.unreliable.requests import requests_of
from memconform_model.failures import Failure, Outage


class Lines(socketserver.StreamRequestHandler):
    """Notes each line, and says it back."""

    def handle(self):
        with contextlib.suppress(ConnectionError):
            for line in self.rfile:
                if line == b"wait\n":
                    self.server.waiting.set()
                    self.server.go.wait(5)
                if line == b"slow\n":
                    time.sleep(0.05)
                self.server.seen.append(line.strip().decode())
                if line != b"quiet\n":
                    self.wfile.write(line)
        self.server.ended += 1


@pytest.fixture
def server():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Lines) as server:
        server.daemon_threads, server.seen, server.ended = True, [], 0
        server.go, server.waiting = threading.Event(), threading.Event()
        server.place = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.002,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def backends():
    with contextlib.closing(Backends()) as backends:
        yield backends


@pytest.fixture
def connect(server, backends):
    with contextlib.ExitStack() as stack:

        def connect(scheme="tcp"):
            port = urlsplit(backends(f"{scheme}://{server.place}")).port
            return stack.enter_context(socket.create_connection(("127.0.0.1", port), timeout=5))

        yield connect


def ask(client, line):
    """The reply, which is empty if the connection was cut."""
    with contextlib.suppress(ConnectionError), client.makefile("rb") as replies:
        client.sendall(f"{line}\n".encode())
        return replies.readline().strip().decode()
    return ""


@pytest.mark.parametrize(("when", "seen"), [("before", ["a"]), ("after", ["a", "b"]), ("from", ["a"])])
def test_one_use_is_cut_and_the_server_has_let_go_when_the_client_learns_it(server, backends, connect, when, seen):
    client, bystander = connect(), connect()
    with backends.watching(failure := Failure("tcp", 2, when)) as watch:
        assert [ask(client, "a"), ask(client, "b")] == ["a", ""]
        assert (server.seen, server.ended) == (seen, 1)
        assert ask(connect(), "c") == ("" if when == "from" else "c")
    assert watch.outage == Outage(failure, "request")
    assert ask(bystander, "d") == ask(connect(), "d") == "d"


def test_from_cuts_another_connection_once_it_is_used(backends, connect):
    first, second = connect(), connect()
    with backends.watching(Failure("tcp", 1, "from")):
        assert ask(first, "a") == ask(second, "b") == ""


def test_a_request_is_one_use_however_long_and_in_whatever_pieces(backends, connect):
    client, long = connect(), "x" * 3_000_000
    with backends.watching() as watch:
        client.sendall(b"a")
        assert ask(client, long) == f"a{long}" and ask(client, "b") == "b"
    assert (watch.uses, watch.outage) == ({"tcp": 2}, None)


def test_what_is_sent_without_waiting_counts_for_the_call_that_sent_it(backends, connect):
    for _ in range(20):
        connect().sendall(b"quiet\n")
        with backends.watching() as watch:
            connect().sendall(b"quiet\n")
        assert watch.uses == {"tcp": 1}


def test_a_request_that_the_store_left_on_its_way_has_landed_when_the_watch_ends(server, backends, connect):
    left, failed = connect(), connect()
    with backends.watching(Failure("tcp", 2)):
        left.sendall(b"slow\n")
        while not backends._watch.uses:
            time.sleep(0.001)
        assert ask(failed, "b") == ""
    assert server.seen == ["slow"]


def test_a_reply_that_never_comes_is_not_lost_later(backends, connect, monkeypatch):
    monkeypatch.setattr(relay, "PATIENCE", 0.02)
    client = connect()
    with backends.watching(Failure("tcp", 1, "after")) as watch:
        client.sendall(b"quiet\n")
    assert watch.outage is None and ask(client, "a") == "a"


def test_a_server_that_keeps_its_end_open_is_not_waited_for(server, backends, connect, monkeypatch):
    monkeypatch.setattr(relay, "PATIENCE", 0.02)
    client = connect()
    with backends.watching(Failure("tcp", 2)):
        assert ask(client, "a\nwait") == "a" and ask(client, "b") == "" and not server.ended
    server.go.set()


def test_a_worker_that_was_waiting_when_the_call_began_is_not_counted_or_cut(server, backends, connect):
    worker = connect()
    worker.sendall(b"wait\n")
    server.waiting.wait(5)
    with backends.watching():
        pass
    with backends.watching(Failure("tcp", 1, "from")) as watch:
        server.go.set()
        assert worker.recv(10) == b"wait\n" and ask(worker, "again") == "again"
    assert not watch.uses


@pytest.mark.parametrize("signed", [False, True])
def test_http_keeps_the_servers_name_as_host_and_leads_nowhere_else(server, backends, connect, signed):
    client = connect("http")
    host = f"Host: 127.0.0.1:{client.getpeername()[1]}"
    head = f"ST http://127.0.0.1:1/private HTTP/1.1\r\n{host}\r\nX: {'SignedHeaders=host' * signed}\r\n\r\n{host}\n"
    with backends.watching(Failure("http", 1, "after")) as watch:
        client.sendall(f"PO{head[:20]}".encode())
        assert ask(client, head[20:-1]) == ""
    assert server.seen[1] == (host if signed else f"Host: {server.place}") and server.seen[-1] == host
    assert (watch.uses, watch.outage.asked) == ({"http": 1}, "POST")


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_a_transaction_of_redis_is_unfinished_until_its_last_byte(size):
    sent = b"*1\r\n$5\r\nmulti\r\n*3\r\n$3\r\nSET\r\n$0\r\n\r\n$14\r\n*1\r\n$4\r\nEXEC\r\n\r\n*1\r\n$4\r\nEXEC\r\n"
    requests, states = requests_of("redis", ""), []
    for start in range(0, len(sent), size):
        requests.follow(sent[start : start + size])
        states.append(requests.is_unfinished)
    assert states == [True] * (len(states) - 1) + [False]
    for other in (b"PING\r\n", b"\x16\x03\x01", b"*" * 100):
        (requests := requests_of("redis", "")).follow(other)
        assert not requests.is_unfinished


def test_a_server_that_is_down_and_a_closed_relay_end_the_connection(backends, connect):
    port = urlsplit(backends(f"tcp://127.0.0.1:{free_port()}")).port
    with socket.create_connection(("127.0.0.1", port), timeout=5) as client:
        assert ask(client, "a") == ""
    assert ask(client := connect(), "a") == "a"
    backends.close()
    assert ask(client, "b") == "" and "memconform-relays" not in [each.name for each in threading.enumerate()]


@pytest.mark.parametrize(
    ("url", "server", "relayed"),
    [
        ("postgresql://u:p%40@db.test/a?x=1", ("postgresql", "db.test", 5432), "postgresql://u:p%40@127.0.0.1:9/a?x=1"),
        ("postgres://u:a/b?c@db.test:6/a", ("postgresql", "db.test", 6), "postgres://u:a/b?c@127.0.0.1:9/a"),
        ("postgresql+asyncpg://[::1]/a", ("postgresql", "::1", 5432), "postgresql+asyncpg://127.0.0.1:9/a"),
        ("jdbc:mysql://db.test/a", ("mysql", "db.test", 3306), "jdbc:mysql://127.0.0.1:9/a"),
        ("redis://:p@ss@db.test", ("redis", "db.test", 6379), "redis://:p@ss@127.0.0.1:9"),
        ("http://db.test:7/@me?host=a", ("http", "db.test", 7), "http://127.0.0.1:9/@me?host=a"),
        ("https://localhost/v1", ("http", "localhost", 443), "https://localhost:9/v1"),
    ],
)
def test_only_the_host_and_port_change(url, server, relayed, monkeypatch):
    monkeypatch.delenv("PGPORT", raising=False)
    assert (address_of(url)[:3], address_of(url).at(9)) == (server, relayed)


def test_postgresql_takes_a_missing_port_from_the_environment(monkeypatch):
    monkeypatch.setenv("PGPORT", "6543")
    assert [address_of(f"{scheme}://db.test").port for scheme in ("postgresql", "redis")] == [6543, 6379]


def test_one_server_has_one_relay(backends):
    urls = [
        "redis://:hunter22@127.0.0.1:1/0",
        "redis://127.0.0.1:1/1",
        "redis://127.0.0.1:2",
        "postgres://u@127.0.0.1:3",
    ]
    relayed = [backends(url) for url in urls]
    assert relayed == [backends(url) for url in urls] == [backends(url) for url in relayed]
    assert len({urlsplit(url).port for url in relayed}) == 3 and [*map(backends.direct, relayed)] == urls
    assert (backends.names, backends.secrets) == (["redis", "redis 2", "postgresql"], {"hunter22"})


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("sqlite+aiosqlite:///private.db", "leads to no server"),
        ("postgresql://u:hunter22@/private?host=/run/private", "Unix socket"),
        ("postgresql://%2Frun%2Fprivate/a", "Unix socket"),
        ("unix:///private.sock", "Unix socket"),
        ("postgresql://private.test/a?hostaddr=127.0.0.1", "query says where"),
        ("postgresql://private.test:1,b.test:2/a", "several hosts"),
        ("mongodb+srv://private.test", "several hosts"),
        ("https://private.test", "TLS"),
        ("rediss://:hunter22@private.test", "TLS"),
        ("postgresql://private.test/a?sslmode=verify-full", "TLS"),
    ],
)
def test_what_no_relay_can_stand_for_stays_as_it_is_and_is_noted(backends, url, said):
    assert backends(url) == backends(url) == url and backends.names == []
    (note,) = backends.notes
    assert said in note and "private" not in note and "hunter22" not in note


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("", "no URL"),
        ("host=a password=hunter22", "no URL"),
        ("redis://:hunter22@db.test:65536", "needs a port"),
        ("redis://:hunter22@db.test:0", "needs a port"),
        ("acme://db.test", "needs a port"),
        ("redis://:hunter22@db.test:x", "cannot be read"),
        ("postgresql://u:12/hunter22@db.test/a", "percent-encoded"),
        (b"redis://db.test", "was given bytes"),
        (6379, "was given int"),
    ],
)
def test_what_is_no_url_is_refused_without_being_quoted(backends, given, said):
    with pytest.raises(SetupError, match=said) as raised:
        backends(given)
    assert "hunter22" not in str(raised.value)
