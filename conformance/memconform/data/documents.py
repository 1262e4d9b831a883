"""Reads an OpenAPI document, and takes out whatever would make Schemathesis or the server contact somebody else."""

import itertools
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import msgspec

from memconform_adapters import SetupError

Document = dict[str, Any]

HOLE = re.compile(r"\{([^{}/]+)\}")
METHODS = ("get", "put", "post", "delete", "patch", "head", "options")
MAX_BYTES = 16 * 2**20
MAX_VALUES = 1_000_000
MAX_NESTING = 100

_ORIGIN = re.compile(r"^[^/]*//[^/]*")
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
# A validator may fetch a meta-schema, or resolve a local reference against a remote id.
_ADDRESSES = ("$schema", "$id", "jsonSchemaDialect", "externalValue", "operationRef")
_HOST_FORMATS = ("uri", "url", "iri", "hostname", "idn-hostname", "ipv4", "ipv6", "email", "idn-email")


def read_document(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            return parse_document(file.read(MAX_BYTES + 1), str(path))
    except OSError as error:
        raise SetupError(f"cannot read the OpenAPI document {path}: {error.strerror}") from None


def parse_document(content: bytes, where: str) -> dict[str, Any]:
    try:
        if len(content) > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES // 2**20} MiB")
        text = content.decode("utf-8-sig")
        # Checked first, because YAML's C parser overflows its stack on deep nesting.
        if "[" * (MAX_NESTING + 1) in text:
            raise RecursionError
        data = msgspec.json.decode(text) if text.lstrip().startswith("{") else msgspec.yaml.decode(text)
        if not (isinstance(data, dict) and {"openapi", "swagger"} & set(data) and isinstance(data.get("paths"), dict)):
            raise ValueError("it lacks `openapi` or `paths`")
        document: dict[str, Any] = _Cleaner().cleaned(data, 0)
        return document
    except UnicodeDecodeError:
        raise SetupError(f"the OpenAPI document {where} is not UTF-8 text") from None
    except RecursionError:
        raise SetupError(f"the OpenAPI document {where} nests more than {MAX_NESTING} deep") from None
    except (ValueError, msgspec.MsgspecError) as error:
        raise SetupError(f"the OpenAPI document {where} cannot be used: {' '.join(str(error).split())[:300]}") from None


def find_path(document: Document, method: str, path: str) -> tuple[str, str] | None:
    """The document's key for a route, whatever its holes are called, and the route with the document's names."""
    for prefix in _prefixes(document):
        for key, item in document["paths"].items():
            if isinstance(item, dict) and method.lower() in item and shape_of(prefix + key) == shape_of(path):
                return key, prefix + key
    return None


def routes_beside(document: Document, called: Collection[tuple[str, str]], base_path: str = "") -> list[str]:
    """The document's routes that none of these calls takes. A call may spell out what the document has as a hole."""
    items = ((key, item) for key, item in document["paths"].items() if isinstance(item, dict))
    routes = [(method.upper(), key) for key, item in items for method in METHODS[:5] if method in item]
    prefixes, taken = set(_prefixes(document)), set()
    for method, path in called:
        fitting = (
            key
            for its_method, key in routes
            for prefix in prefixes
            if its_method == method and any(_fits(prefix + key, base + path) for base in ("", base_path))
        )
        # As a server does, prefer the route that spells out the most.
        taken.add((method, max(fitting, key=lambda key: len(HOLE.sub("", key)), default="")))
    return [f"{method} {key}" for method, key in routes if (method, key) not in taken]


def _fits(template: str, path: str) -> bool:
    """By segments, since a pattern made from a stranger's template could take for ever."""
    ours, theirs = shape_of(path).split("/"), shape_of(template).split("/")
    return len(ours) == len(theirs) and all(b == a or b == "{}" and a for a, b in zip(ours, theirs, strict=True))


def shape_of(path: str) -> str:
    return HOLE.sub("{}", path)


def base_path_of(document: Document) -> str:
    """Below which the document says that its paths lie."""
    return next(itertools.islice(_prefixes(document), 1, None), "")


def _prefixes(document: Document) -> Iterator[str]:
    """The base URL may or may not include the path below which the document's paths lie."""
    yield ""
    servers = document.get("servers")
    for server in servers if isinstance(servers, list) else [{"url": document.get("basePath", "")}]:
        yield _ORIGIN.sub("", str(server.get("url", ""))).rstrip("/") if isinstance(server, dict) else ""


class _Cleaner:
    def __init__(self) -> None:
        self._values = 0

    def cleaned(self, value: Any, depth: int) -> Any:
        # YAML's aliases can make a small file a huge document.
        self._values += 1
        if self._values > MAX_VALUES:
            raise ValueError(f"it holds more than {MAX_VALUES:,} values")
        if depth > MAX_NESTING:
            raise RecursionError
        if isinstance(value, list):
            return [self.cleaned(member, depth + 1) for member in value]
        if isinstance(value, dict):
            return {str(name): self.cleaned(each, depth + 1) for name, each in value.items() if _is_kept(name, each)}
        return value if isinstance(value, str | int | float | None) else str(value)


def _is_kept(name: object, value: Any) -> bool:
    if name in _REFERENCES and isinstance(value, str) and not value.startswith("#"):
        raise ValueError(f"it refers to {value[:100]!r}, which is never fetched. Bundle the document into one file")
    if name == "discriminator" and isinstance(value, dict):
        return "propertyName" not in value  # Its mapping may hold references too.
    return not (name in _ADDRESSES and isinstance(value, str) or name == "format" and value in _HOST_FORMATS)
