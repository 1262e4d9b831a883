"""HTTP with bounded time and memory, for the contract's binding and for TOML adapters."""

import contextlib
import email.utils
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import httpx2
import msgspec

from memconform_model.answers import Unanswered

from ..errors import Busy, SetupError, Unreachable
from ..withholding import library_message, quotation
from .network import client_maker, raise_if_set_up_wrongly, wrong_proxy_login
from .patience import MAX_RETRY_AFTER

MAX_BODY_BYTES = 32 * 2**20
_BAD_HEADER = "a header's name or value holds a character that HTTP does not allow"


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    def json(self) -> Any:
        """Raises `ValueError` if the body is not JSON."""
        try:
            return msgspec.json.decode(self.body)
        except (msgspec.MsgspecError, RecursionError) as error:
            raise ValueError(f"the body is not JSON ({error})") from None

    @property
    def raw(self) -> str:
        return f"{header_lines(self.headers)}\n{self.text}"

    @property
    def retry_after(self) -> float | None:
        if not (header := self.headers.get("retry-after", "").strip()):
            return None
        seconds = math.nan
        with contextlib.suppress(ValueError, OverflowError):
            date = email.utils.parsedate_tz(header)
            seconds = max(0.0, email.utils.mktime_tz(date) - time.time()) if date else float(header)
        if not 0 <= seconds <= MAX_RETRY_AFTER:
            raise SetupError(
                f"the store answered {self.status} with `Retry-After: {quotation(header, 100)}`, "
                f"which must be a date or a number of seconds, at most {MAX_RETRY_AFTER:,} s ahead"
            )
        return seconds

    def raise_if_not_carried_out(self) -> None:
        """Not for 503, which a gateway may send after the store has acted."""
        if self.status in (401, 403):
            raise SetupError(f"the store answered {self.status}: the credentials are missing or wrong")
        if self.status == 407:
            raise wrong_proxy_login()
        if self.status == 429:
            raise Busy(self.retry_after)


def header_lines(headers: Mapping[str, str]) -> str:
    return "\n".join(f"{name}: {value}" for name, value in headers.items())


def parse_url(text: str) -> httpx2.URL:
    try:
        url = httpx2.URL(text)
    except (httpx2.InvalidURL, ValueError) as error:
        # The error may quote part of a password as the port.
        cause = "percent-encode any `/`, `?` or `#` in its password" if "@" in text else error
        raise SetupError(f"the store's URL cannot be used: {cause}") from None
    if not url.host:
        raise SetupError("the store's URL cannot be used: it names no host")
    return url


def request_headers(headers: Mapping[str, str]) -> httpx2.Headers:
    try:
        # A compressed body could grow past the limit before it is measured.
        return httpx2.Headers({"Accept-Encoding": "identity", **headers})
    except ValueError:
        raise SetupError(_BAD_HEADER) from None


class HttpClient:
    """Talks to one base URL, whose query goes with every request. It follows no redirect."""

    def __init__(self, base_url: str, headers: Mapping[str, str], timeout: float) -> None:
        self._timeout = timeout
        url = parse_url(base_url)
        self._query = url.query.decode()
        base = url.copy_with(query=None, fragment=None)
        self._new_client = client_maker(
            httpx2.Client, url, base_url=base, headers=request_headers(headers), timeout=timeout
        )
        self._client = self._new_client()
        self.origin = f"{url.scheme}://{url.netloc.decode()}"

    def send(self, method: str, path: str, **request: Any) -> Response | Unanswered:
        deadline = time.monotonic() + self._timeout
        if self._query:
            path += f"{'&' if '?' in path else '?'}{self._query}"
        try:
            with self._client.stream(method, path, **request) as response:
                body = bytearray()
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_BODY_BYTES:
                        return Unanswered("malformed", f"a body of more than {MAX_BODY_BYTES // 2**20} MiB")
                    if time.monotonic() > deadline:
                        raise httpx2.ReadTimeout("the body never ended")
                if response.is_server_error and (connection := response.extensions.get("network_stream")):
                    # A server whose handler crashed may close it a moment later, and lose the next request.
                    connection.close()
                return Response(response.status_code, response.headers, bytes(body))
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            raise_if_set_up_wrongly(error, self.origin)
            raise Unreachable(f"cannot connect to {self.origin}: {error}") from None
        except httpx2.LocalProtocolError:
            raise SetupError(_BAD_HEADER) from None
        except httpx2.TimeoutException:
            return Unanswered("timeout", f"no answer in {self._timeout:g} s")
        except httpx2.HTTPError as error:
            return Unanswered("error", f"the connection failed: {library_message(error)}")

    def disconnect(self) -> None:
        """The next request opens a new connection, and carries no cookie."""
        self._client.close()
        self._client = self._new_client()

    def close(self) -> None:
        self._client.close()
