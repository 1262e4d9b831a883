"""One request of an operation: how it is made, and what each answer to it means."""

import re
from collections.abc import Collection, Mapping, Sequence
from urllib.parse import quote, unquote, urlencode

import msgspec

from memconform_model.answers import NOT_SENT

from ...errors import Refused
from .messages import HttpRequest, Reply, ToolCall
from .paging import at_url
from .schema import AdapterFile, CallTable, Key, Outcome, RuleTable
from .templates import PathText, Selector, Template, Tree, Values, as_text, condition_of

_REQUEST_LINE = re.compile(r"\s*([A-Za-z]+)\s+(/.*?|\{\{.*?)\s*", re.DOTALL)
_ONE_BRACE = re.compile(r"(?<!\{)\{(\w+)\}")
_HEADER_VALUE = re.compile(r"([!-~]([ -~]*[!-~])?)?")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class Rule:
    """Says what an answer means, if each of its tests holds."""

    def __init__(self, table: RuleTable, key: Key, known: Collection[str], over_http: bool) -> None:
        if not over_http and (table.status is not None or table.headers):
            raise key.error("a tool's answer has no status or headers. Test `error = true`")
        self.then = table.then
        self.key = key
        self._table = table
        self._statuses = [table.status] if isinstance(table.status, int) else table.status
        self._has = table.has and Selector(table.has, key / "has", known)
        self._lacks = table.lacks and Selector(table.lacks, key / "lacks", known)
        self._equals = [(Selector(path, key / "equals", known), value) for path, value in table.equals.items()]
        # Otherwise `lacks = "$.value"` would read a server's crash as an absent record.
        self._error = False if table.error is None and table.status is None else table.error

    def applies(self, reply: Reply, values: Values) -> bool:
        table = self._table
        return (
            (self._statuses is None or reply.status in self._statuses)
            and self._error in (None, reply.error)
            and (table.contains is None or table.contains in reply.text)
            and all(reply.headers.get(name.lower()) == value for name, value in table.headers.items())
            and (not self._has or _finds(self._has, values))
            and (not self._lacks or not _finds(self._lacks, values))
            and all(value in selector.matches(values) for selector, value in self._equals)
        )


def _finds(selector: Selector, values: Values) -> bool:
    return any(match is not None for match in selector.matches(values))


def check_headers(headers: Mapping[str, object], key: Key) -> None:
    for name, value in headers.items():
        if not (_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(as_text(value))):
            raise (key / name).error("a header holds only printable ASCII, with no space at either end or in its name")


class HttpTemplate:
    def __init__(self, table: CallTable, key: Key, known: Collection[str], slashes: bool, common: Tree) -> None:
        line = _REQUEST_LINE.fullmatch(table.request or "")
        if not line:
            raise (key / "request").error('expected a method and a path, such as "GET /notes/{{ key }}"')
        if table.json is not None and table.body is not None:
            raise key.error("give `json` or `body`, not both")
        self.method = line[1].upper()
        self.path = Template(line[2], key / "request", known)
        if any(mark in literal for literal in self.path.literals for mark in "?#"):
            raise (key / "request").error("a path holds no `?` or `#`. Put parameters in `query`")
        if any("{" in literal for literal in self.path.literals):
            raise (key / "request").error("a variable takes two braces, as in {{ key }}")
        check_headers(table.headers, key / "headers")
        self._slashes, self._place = slashes, key.parts
        self._next_url = key / "answer" / "next_url" if "next_url" in table.answer else None
        self._query = Tree(table.query, key / "query", known)
        self._headers = (common, Tree(table.headers, key / "headers", known))
        self.header_uses = common.names_by_header() | self._headers[1].names_by_header()
        self._json = None if table.json is None else Tree(table.json, key / "json", known)
        self._body = None if table.body is None else Template(table.body, key / "body", known)
        parts = (self.path, self._query, *self._headers, self._json, self._body)
        self.names_beside_path = {name for part in parts[1:] if part for name in part.names}
        self.names = self.path.names | self.names_beside_path

    def fill(self, values: Values) -> HttpRequest:
        """Raises `Refused` for a name that HTTP would carry to another route, or cannot carry."""
        path = self.path.text(values, self._quoted)
        if not path.startswith("/"):
            raise self.path.key.error("the path must begin with `/`")
        if {".", ".."} & set(re.split(r"[/\\]", unquote(path))):
            raise Refused("invalid", NOT_SENT + "`.` or `..` in a path names another route")
        query = [
            (name, as_text(member))
            for name, value in self._query.value(values).items()
            for member in (value if isinstance(value, list) else [value])
        ]
        common, own = (
            {name.lower(): as_text(text) for name, text in tree.value(values).items()} for tree in self._headers
        )
        headers = common | own
        if not all(map(_HEADER_VALUE.fullmatch, headers.values())):
            raise Refused("invalid", NOT_SENT + "a header cannot hold this name")
        content = None
        if self._json:
            content = msgspec.json.encode(self._json.value(values))
            headers.setdefault("content-type", "application/json")
        elif self._body:
            content = self._body.text(values).encode()
        target = f"{path}?{urlencode(query, quote_via=quote)}" if query else path
        request = HttpRequest(self.method, target, headers, content, self.header_uses, self._place)
        return at_url(request, values["cursor"], self._next_url) if self._next_url and values["cursor"] else request

    def _quoted(self, text: str) -> str:
        if isinstance(text, PathText):
            return quote(str(text))
        if not text:
            raise self.path.key.error("an empty value in a path would name another route")
        # Many servers decode %2F before they choose the route.
        if "/" in text and not self._slashes:
            raise Refused("invalid", NOT_SENT + "`/` in a path may name another route")
        return quote(text, safe="")


class ToolTemplate:
    def __init__(self, table: CallTable, key: Key, known: Collection[str]) -> None:
        if not table.tool:
            raise (key / "tool").error("missing: name the tool to call")
        self.tool, self._place = table.tool, key.parts
        self._arguments = Tree(table.arguments, key / "arguments", known)
        self.names = self.names_beside_path = self._arguments.names

    def fill(self, values: Values) -> ToolCall:
        return ToolCall(self.tool, self._arguments.value(values), self._place)


class Call:
    def __init__(self, table: CallTable, key: Key, known: Collection[str], file: AdapterFile, headers: Tree) -> None:
        self.key = key
        self.table = table
        self.template: HttpTemplate | ToolTemplate
        foreign = ("tool", "arguments") if file.http else ("request", "query", "headers", "json", "body")
        for name in foreign:
            if getattr(table, name) not in (None, {}):
                raise (key / name).error(f"this key belongs in a file with [{'mcp' if file.http else 'http'}]")
        if not file.http and "next_url" in table.answer:
            raise (key / "answer" / "next_url").error("a tool has no URL. Use `next`")
        if table.destroys and not file.calls_of(f"{table.destroys}_setup"):
            raise (key / "destroys").error(f"needs a [{table.destroys}_setup], to make it again")
        if file.http:
            self.template = HttpTemplate(table, key, known, file.http.slashes, headers)
        else:
            self.template = ToolTemplate(table, key, known)
        sent = msgspec.json.encode([table.query, table.headers, table.json, table.body, table.arguments]).decode()
        for name in set(_ONE_BRACE.findall(sent)).intersection(known) - set(self.template.names):
            raise key.error(
                f"`{{{name}}}` would be sent as it stands: a variable takes two braces, as in {{{{ {name} }}}}"
            )
        self.condition = condition_of(table.condition, key, known)
        self.rules = rules_of(table.outcomes, key, known, file.http is not None)
        self.captures = {name: Selector(path, key / "capture" / name, known) for name, path in table.capture.items()}
        method = self.template.method if isinstance(self.template, HttpTemplate) else None
        self.only_reads = method in ("GET", "HEAD")
        #: Whether it may be there to fetch something for a later call. A POST or a tool can be either.
        self.may_look_up = self.only_reads or method in ("POST", None) and bool(self.captures or self.rules)


def rules_of(tables: list[RuleTable], key: Key, known: Collection[str], over_http: bool) -> list[Rule]:
    return [Rule(table, place, known, over_http) for place, table in (key / "outcomes").each(tables)]


def outcome_of(rules: Sequence[Rule], reply: Reply, values: Values) -> Outcome | None:
    return next((rule.then for rule in rules if rule.applies(reply, values)), None)
