"""`{{ expressions }}` in a file's strings, and the JSONPaths that pick values out of answers."""

import base64
import json
import posixpath
import re
import uuid
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

import jinja2
import jsonpath
from jinja2 import meta
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ...withholding import library_message
from ..spelling import suggestion
from .schema import Key

Values = Mapping[str, Any]

#: What a selector's template can say about the answer.
_COMPUTED_NAME = re.compile(r"\[\s*[^\s\d'\"-]|\battr\b")
REPLY_NAMES = frozenset({"body", "text", "status", "headers"})

HOLE = re.compile(r"\{\{(.*?)\}\}", re.DOTALL)
# TOML has no null, and an expression with no value leaves its field out.
_NULL = object()
#: Where the filter `unreliable` finds the store's back ends among the values. No template can spell it.
BACKENDS = "| unreliable"


class PathText(str):
    """Text whose slashes separate a path's segments."""


class Names(list[str]):
    """A scope in which a missing level has no value, so that one template serves every depth."""

    def __getitem__(self, index: Any) -> Any:
        return None if isinstance(index, int) and not -len(self) <= index < len(self) else super().__getitem__(index)


class _Jinja(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        # `body.items` means the JSON member, not the dict's method.
        return self.getitem(obj, attribute)


@jinja2.pass_context
def _unreliable(context: Context, url: Any, name: str | None = None) -> Any:
    _require_json(url)
    if not (isinstance(url, str) and "://" in url):
        raise ValueError("the filter takes a whole URL. Put brackets around one that is joined with ~")
    if BACKENDS not in context:
        raise ValueError("use the filter under [variables] or [server], and the variable here")
    return context[BACKENDS](url, name) if context[BACKENDS] else url


_jinja = _Jinja(undefined=jinja2.StrictUndefined)
_jinja.globals = {"null": _NULL}
_jinja.filters |= {
    "base64": lambda text: base64.b64encode(str(text).encode()).decode(),
    "fromjson": json.loads,
    "as_path": PathText,
    "basename": posixpath.basename,
    "unreliable": _unreliable,
    "uuid": lambda name: str(uuid.uuid5(uuid.NAMESPACE_OID, str(name))),
}
_jsonpath = jsonpath.JSONPathEnvironment(strict=True)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def scope_of(names: Iterable[Any]) -> tuple[str, ...]:
    return tuple(as_text(name) for name in names if name not in (None, ""))


class Template:
    """A string with holes. One that is a single hole keeps its value's type."""

    def __init__(self, source: str, key: Key, known: Collection[str]) -> None:
        self.key = key
        self.names: set[str] = set()
        pieces = HOLE.split(source)
        self.literals, self.holes = pieces[::2], [hole.strip() for hole in pieces[1::2]]
        if any("{{" in literal for literal in self.literals):
            raise key.error("`{{` is never closed")
        self._expressions = [self._compile(hole, known) for hole in self.holes]

    def _compile(self, hole: str, known: Collection[str]) -> Callable[..., Any]:
        try:
            expression = _jinja.compile_expression(hole, undefined_to_none=False)
            names = meta.find_undeclared_variables(_jinja.parse(f"{{{{ {hole} }}}}"))
        except (jinja2.TemplateError, RecursionError, SyntaxError) as error:
            raise self.key.error(f"`{{{{ {hole} }}}}` is not a valid expression: {error}") from None
        for name in sorted(names.difference(known)):
            others = set(known) - {BACKENDS}
            advice = "Read the environment under [variables]" if name == "env" else suggestion(name, others)
            raise self.key.error(f"there is no variable `{name}` here. {advice}")
        self.names |= names
        return expression

    def value(self, values: Values) -> Any:
        return self._evaluate(0, values) if self.literals == ["", ""] else self.text(values)

    def text(self, values: Values, escape: Callable[[str], str] = str) -> str:
        text = self.literals[0]
        for number, literal in enumerate(self.literals[1:]):
            value = self._evaluate(number, values)
            if value is None or value is _NULL:
                raise self.key.error(f"`{self.holes[number]}` has no value here, and text cannot leave it out")
            text += escape(as_text(value)) + literal
        return text

    def _evaluate(self, number: int, values: Values) -> Any:
        try:
            value = self._expressions[number](values)
            _require_json(value)
        except Exception as error:
            # A missing attribute is named as the file spells it, unless the file takes its name from the reply.
            own = isinstance(error, jinja2.UndefinedError) and not _COMPUTED_NAME.search(self.holes[number])
            said = str(error) if own else library_message(error)
            raise self.key.error(f"`{self.holes[number]}` failed: {said}") from None
        return value


def condition_of(source: str | None, table: Key, known: Collection[str]) -> Template | None:
    """A table's `if`, which needs no braces."""
    return (
        None if source is None else Template(source if "{{" in source else f"{{{{ {source} }}}}", table / "if", known)
    )


def _require_json(value: Any) -> None:
    if isinstance(value, jinja2.Undefined):
        str(value)  # Raises, and says what is missing.
    elif isinstance(value, dict | list | tuple):
        for member in value.values() if isinstance(value, dict) else value:
            _require_json(member)
    elif not (value is None or value is _NULL or isinstance(value, str | int | float)):
        raise TypeError("it gives no JSON value. A filter that gives a sequence needs `| list` after it")


class _Each(NamedTuple):
    """`{ each = "{{ records }}", give = … }`: a list, with `give` filled in for each `item`."""

    items: Template
    give: "Tree"

    def value(self, values: Values) -> list[Any] | None:
        if (items := self.items.value(values)) is None:
            return None
        if isinstance(items, dict):
            items = [{"name": name, "text": text} for name, text in items.items()]
        if not isinstance(items, list | tuple):
            raise self.items.key.error("expected a list or a table")
        return [self.give.value({**values, "item": item}) for item in items]


class Tree:
    """A TOML value with templates in its strings and keys."""

    def __init__(self, data: Any, key: Key, known: Collection[str]) -> None:
        self.names: set[str] = set()
        self._known = known
        self._root = self._compile(data, key)

    def _compile(self, data: Any, key: Key) -> Any:
        if isinstance(data, dict) and data.keys() == {"each", "give"} and "{{" in str(data["each"]):
            items = Template(str(data["each"]), key / "each", self._known)
            give = Tree(data["give"], key / "give", {*self._known, "item"})
            self.names |= items.names | give.names
            return _Each(items, give)
        if isinstance(data, dict):
            return {self._compile(name, key): self._compile(value, key / name) for name, value in data.items()}
        if isinstance(data, list):
            return [self._compile(item, place) for place, item in key.each(data)]
        if isinstance(data, str):
            template = Template(data, key, self._known)
            self.names |= template.names
            return template
        if not (data is None or isinstance(data, int | float)):
            raise key.error("JSON has no dates or times: put this one in quotes")
        return data

    def names_by_header(self) -> dict[str, frozenset[str]]:
        """Of a table of headers."""
        return {name.text({}).lower(): frozenset(getattr(value, "names", ())) for name, value in self._root.items()}

    def value(self, values: Values) -> Any:
        return _without_gaps(_filled(self._root, values))


def _filled(node: Any, values: Values) -> Any:
    if isinstance(node, dict):
        return {name.text(values): _filled(value, values) for name, value in node.items()}
    if isinstance(node, list):
        return [_filled(item, values) for item in node]
    return node.value(values) if isinstance(node, Template | _Each) else node


def _without_gaps(data: Any) -> Any:
    if isinstance(data, dict):
        return {name: _without_gaps(value) for name, value in data.items() if value is not None}
    if isinstance(data, list | tuple):
        return [_without_gaps(item) for item in data if item is not None]
    return None if data is _NULL else data


class Selector:
    """Picks values out of an answer: a JSONPath over its body, or a template."""

    def __init__(self, source: str, key: Key, known: Collection[str]) -> None:
        self.source = source
        self.key = key
        #: Once it has, it is no misspelling, and a reply in which it matches nothing is the store's doing.
        self.has_matched = False
        self._template = Template(source, key, {*known, *REPLY_NAMES}) if "{{" in source else None
        if self._template is None:
            if not source.startswith("$"):
                raise key.error(f"{source!r} is neither a JSONPath, which begins with `$`, nor a `{{{{ template }}}}`")
            try:
                self._path = _jsonpath.compile(source.strip())
            except (jsonpath.JSONPathError, RecursionError, ValueError) as error:
                raise key.error(f"{source!r} is not a valid JSONPath: {str(error).splitlines()[0]}") from None

    @property
    def is_template(self) -> bool:
        return self._template is not None

    def matches(self, values: Values) -> list[Any]:
        found = self._matches(values)
        self.has_matched = self.has_matched or bool(found)
        return found

    def finds_an_empty_list(self, values: Values) -> bool:
        """Whether what comes before the path's first `[*]` or filter is there, with nothing in it or with no match."""
        start, mark, _ = (*re.split(r"(\[\s*[*?]|\.\*)", self.source.strip(), maxsplit=1), "", "")[:3]
        if self._template or not mark or start.endswith("."):
            return self._template is not None
        found = Selector(start, self.key, ()).matches(values)
        return bool(found) and ("?" in mark or not any(found))

    def _matches(self, values: Values) -> list[Any]:
        if self._template:
            value = self._template.value(values)
            return [] if value is None or value is _NULL else [value]
        body = values["body"]
        # The library would parse a string as JSON a second time.
        return self._path.findall(json.dumps(body) if isinstance(body, str) else body)

    def column(self, values: Values) -> list[Any]:
        """Many values: each match of a JSONPath, or the members of a template's list."""
        found = self.matches(values)
        return list(found[0]) if self._template and found and isinstance(found[0], list) else found

    def one(self, values: Values, required: bool = False) -> Any:
        found = self.matches(values)
        if len(found) > 1:
            raise self.key.error(f"`{self.source}` matches {len(found)} values, not one")
        if required and found in ([], [None]):
            raise self.key.error(f"`{self.source}` matches nothing")
        return found[0] if found else None
