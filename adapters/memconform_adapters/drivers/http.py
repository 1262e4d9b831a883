"""A store that speaks the contract's HTTP binding."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from memconform_model.answers import ANSWER_TYPES, Answer, Done, Refusal, Unanswered
from memconform_model.declaration import Declaration, InvalidDeclaration, parse_declaration
from memconform_model.operations import Request
from memconform_model.texts import unusual_forms

from ..credentials import secrets_of
from ..errors import SetupError, Unreachable
from ..openapi import CONTRACT_HEADER
from ..store import DEFAULT_TIMEOUT, Store
from ..withholding import as_code, library_message, quotation
from .http_client import HttpClient, Response
from .patience import SET_UP_SECONDS, Patience
from .stray import with_stray_tokens

_JSON = {"Content-Type": "application/json"}
_LOST_DECLARATIONS = 6


class HttpStore(Store):
    mapped = False
    withholds_errors = True

    def __init__(self, url: str, headers: Mapping[str, str] | None = None, timeout: float = DEFAULT_TIMEOUT) -> None:
        self._client = HttpClient(url, headers or {}, timeout)
        self.secrets = secrets_of(url, headers or {})
        try:
            self.declaration = self._fetch_declaration()
            self.mask_declaration()
        except BaseException:
            self.close()
            raise

    def perform(self, operation: Request) -> Answer:
        body = msgspec.json.encode(operation.request())
        with self.discreetly():
            response = self._client.send("POST", f"/v1/{operation.name}", content=body, headers=_JSON)
            if isinstance(response, Unanswered):
                return response
            try:
                response.raise_if_not_carried_out()
                if response.status == 413 and unusual_forms(operation):  # Often from a proxy, so with any body.
                    return with_stray_tokens(Refusal("limit", quotation(response.text, 500)), response.raw)
                return answer_from(operation.name, response)
            except SetupError as error:
                raise SetupError(f"`{operation.name}`: {error}") from None

    def close(self) -> None:
        self._client.close()

    def _fetch_declaration(self) -> Declaration:
        where = f"GET /v1/declaration at {self._client.origin}"
        patience, lost = Patience(SET_UP_SECONDS), 0
        while lost < _LOST_DECLARATIONS:
            response = self._client.send("GET", "/v1/declaration", headers={CONTRACT_HEADER: "2"})
            if isinstance(response, Unanswered):
                problem, lost = response.detail, lost + 1
                if response.cause != "error":
                    break
                continue
            problem = f"status {response.status}"
            if response.status in (429, 503):
                if patience.wait(response.retry_after):
                    continue
                break
            response.raise_if_not_carried_out()
            if response.status == 200:
                try:
                    return parse_declaration(response.json())
                except (InvalidDeclaration, ValueError) as error:
                    raise SetupError(f"the declaration from {where} is invalid: {error}") from None
            if response.status < 500:
                raise SetupError(f"{where} gave {problem}. A store with an API of its own needs a TOML adapter")
            lost += 1
        raise Unreachable(f"{where} gave no declaration: {problem}")


def answer_from(name: str, response: Response) -> Answer:
    """What a response to the operation `name` means under the binding."""
    answer: Answer
    try:
        if response.status == 200 and name == "view":
            response.json()
            answer = Done()
        elif response.status == 200:
            answer = msgspec.convert(_fields(response.json()), ANSWER_TYPES[name])
        elif response.status in (400, 409):
            refusal = msgspec.convert(_fields(_fields(response.json()).get("error")), Refusal)
            answer = replace(refusal, code=as_code(refusal.code), message=quotation(refusal.message))
        elif response.status == 503:
            answer = Unanswered("unavailable", f"status 503: {quotation(response.text, 500)}", response.retry_after)
        else:
            answer = Unanswered("error", f"status {response.status}: {quotation(response.text, 500)}")
    except (ValueError, msgspec.ValidationError) as error:
        problem = f"status {response.status}, {library_message(error)}"
        answer = Unanswered("malformed", f"{problem}: {quotation(response.text, 500)}")
    return with_stray_tokens(answer, response.raw)


def _fields(data: Any) -> dict[str, Any]:
    if not isinstance(data, dict):
        raise ValueError("expected a JSON object")
    # These are the suite's own fields, and to the contract just unknown ones.
    return {
        name: value
        for name, value in data.items()
        if value is not None and name not in ("is", "stray", "removed_by_suite")
    }
