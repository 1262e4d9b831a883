"""Where a URL leads, and the same URL by way of another address. No error here quotes one."""

import os
import re
from typing import NamedTuple
from urllib.parse import parse_qsl

from ..credentials import secrets_inside
from ..errors import SetupError

# A password may hold a slash that should have been percent-encoded, as SQLAlchemy allows. A port is no password.
_URL = re.compile(
    r"(?P<scheme>[a-z][\w.+-]*(?::[a-z]+)?)://(?P<login>[^/?#]*@|[^:/?#@\[]*:(?!\d*[/?#])[^@]*@)?(?P<place>[^/?#]*)"
    r"(?P<rest>.*)",
    re.IGNORECASE,
)
_PLACE = re.compile(r"(?:\[(?P<v6>[0-9a-f:.]+)\]|(?P<name>[\w.-]+))(?::(?P<port>[0-9]{0,5}))?", re.IGNORECASE)
_KINDS = {"postgres": "postgresql", "valkey": "redis", "rediss": "redis", "valkeys": "redis", "https": "http"}
_PORTS = {
    **{"postgresql": 5432, "postgres": 5432, "mysql": 3306, "mariadb": 3306, "mssql": 1433, "oracle": 1521},
    **{"redis": 6379, "rediss": 6379, "valkey": 6379, "valkeys": 6379, "memcached": 11211, "mongodb": 27017},
    **{"http": 80, "https": 443, "ws": 80, "wss": 443, "amqp": 5672, "amqps": 5671, "nats": 4222, "bolt": 7687},
}
_FILES = frozenset({"sqlite", "duckdb", "file", "memory"})
_OVER_TLS = frozenset({"https", "wss", "rediss", "valkeys", "amqps", "grpcs", "tls", "s"})
_FINDS_SERVERS = frozenset({"srv", "sentinel", "cluster", "neo4j"})
_OTHER_PLACES = frozenset({"host", "hostaddr", "port", "service", "unix_socket", "replicaset"})
_CHECKS_NAME = frozenset(
    {("sslmode", "verify-full"), ("ssl", "verify-full"), ("sslrootcert", "system"), ("ssl", "true"), ("tls", "true")}
    | {("ssl_mode", "verify_identity"), ("ssl-mode", "verify_identity"), ("ssl_verify_identity", "true")}
)
_USER_ALONE = re.compile(r"^((?:postgres|mysql|mariadb)[^/]*//)[^:/@]*@")
LOOPBACK = "127.0.0.1"


class NoRelay(Exception):
    """The URL is sound, and no relay can stand for it. The text says what kind of URL it is."""


class Address(NamedTuple):
    """A URL that leads to one server."""

    #: Such as `postgresql`, whichever driver the URL names.
    kind: str
    host: str
    port: int
    #: The URL in three parts. The second is the host and port as they were written.
    before: str
    place: str
    after: str
    over_tls: bool

    def at(self, port: int) -> str:
        """With TLS the host stays, since the certificate is for that name."""
        return f"{self.before}{self.host if self.over_tls else LOOPBACK}:{port}{self.after}"


def secrets_in(url: str) -> list[str]:
    """A name with no password is a token, except in SQL, where it is a common word such as `postgres`."""
    return list(secrets_inside(_USER_ALONE.sub(r"\1", url)))


def address_of(url: str) -> Address:
    if not (parts := _URL.fullmatch(url)):
        raise SetupError("`unreliable` was given text that is no URL, such as postgresql://HOST/NAME or redis://HOST")
    words = parts["scheme"].lower().removeprefix("jdbc:").split("+")
    scheme, place = words[0], parts["place"]
    settings = {(name.lower(), value.lower()) for name, value in parse_qsl(parts["rest"].partition("?")[2])}
    if scheme in _FILES:
        raise NoRelay(f"a {scheme} URL, which leads to no server")
    if not place or place.startswith((":", "%2F", "%2f")) or {"unix", "socket"}.intersection(words):
        raise NoRelay(f"a {scheme} URL that names a Unix socket or no host")
    if "," in place or _FINDS_SERVERS.intersection(words):
        raise NoRelay(f"a {scheme} URL that may lead to several hosts")
    # In HTTP's query these words mean whatever the server makes of them.
    if scheme in ("http", "ws"):
        settings = set()
    if any(name in _OTHER_PLACES for name, _ in settings):
        raise NoRelay(f"a {scheme} URL whose query says where the server is")
    kind = _KINDS.get(scheme, scheme)
    # With an @ in the path, what looks like the host may be a part of the password.
    if not (found := _PLACE.fullmatch(place)) or kind != "http" and "@" in parts["rest"].partition("?")[0]:
        raise SetupError(
            f"`unreliable` was given a {scheme} URL whose host or port cannot be read. Is its password percent-encoded?"
        )
    host = (found["v6"] or found["name"]).lower()
    over_tls = bool(_OVER_TLS.intersection(words) or settings & _CHECKS_NAME)
    if over_tls and host not in (LOOPBACK, "localhost"):
        raise NoRelay(f"a {scheme} URL with TLS that checks the host's name")
    # PostgreSQL's clients take a missing port from there.
    port = found["port"] or kind == "postgresql" and os.environ.get("PGPORT") or str(_PORTS.get(scheme, ""))
    if not (port.isdecimal() and 0 < int(port) < 65536):
        raise SetupError(f"`unreliable` was given a {scheme} URL that needs a port from 1 to 65535")
    return Address(kind, host, int(port), url[: parts.start("place")], place, parts["rest"], over_tls)
