"""A wrong file gets an error that names the file, the key and the cause."""

import codecs
from importlib.resources import files

import pytest

from memconform_adapters import SetupError
from memconform_adapters.drivers.toml.schema import read_file
from memconform_adapters.targets import Target, open_target, shipped_files

READ = '[read]\nrequest = "GET /n/{{ key }}"\n'
LIST = '[list]\nrequest = "GET /n"\n'
VALUE = 'answer.value = "$.text"\n'


@pytest.mark.parametrize(
    ("text", "key", "cause"),
    [
        (READ + VALUE + "outcome = []", "read.outcome", "Did you mean `outcomes`"),
        (READ + VALUE + "[serach]", "serach", "Did you mean `search`"),
        (READ + VALUE + 'outcomes = [{ staus = 404, then = "absent" }]', "read.outcomes[0].staus", "`status`"),
        (READ + VALUE + 'outcomes = [{ then = "abscent" }]', "read.outcomes[0].then", "`absent`"),
        (READ + VALUE + 'outcomes = [{ status = "404", then = "absent" }]', "read.outcomes[0].status", "got `str`"),
        (READ + VALUE + 'outcomes = [{ then = "not_found" }]', "read.outcomes[0].then", "for update only"),
        (READ + VALUE + 'outcomes = [{ has = "$[", then = "ok" }]', "read.outcomes[0].has", "not a valid JSONPath"),
        (READ + 'answer.value = "$.a[?"', "read.answer.value", "not a valid JSONPath"),
        (READ + 'answer.value = "text"', "read.answer.value", "begins with `$`"),
        (READ + 'answer.vaule = "$.text"', "read.answer.vaule", "Did you mean `value`"),
        (READ, "read.answer.value", "missing"),
        (READ + VALUE + 'query.v = "{{ value }}"', "read.query.v", "no variable `value`"),
        (READ + VALUE + 'query.v = "{{ tennant }}"', "read.query.v", "Did you mean `tenant`"),
        (READ + VALUE + 'query.v = "{{ id }}"', "read.query.v", "no variable `id`"),
        (READ + VALUE + 'query.v = "{{ env.X }}"', "read.query.v", "under [variables]"),
        (READ + VALUE + 'query.v = "{{ key | shout }}"', "read.query.v", "shout"),
        (READ + VALUE + 'query.v = "{{ key"', "read.query.v", "never closed"),
        (READ + VALUE + "query.v = 2020-01-01", "read.query.v", "no dates"),
        (READ + VALUE + 'tool = "get"', "read.tool", "[mcp]"),
        (READ + VALUE + 'capture.key = "$.k"', "read.capture.key", "taken"),
        ('[read]\nrequest = "/n/{{ key }}"\n' + VALUE, "read.request", "a method and a path"),
        ('[read]\nrequest = "GET /n/{key}"\n' + VALUE, "read.request", "two braces"),
        (READ + VALUE + 'query.bucket = "{tenant}"', "read", "two braces"),
        ('[write]\nrequest = "PUT /n/{{ key }}"\nbody = "{{ value }}"', "write", "never sends `tenant`"),
        (LIST + 'answer = { values = "$.v", keys = "$.k", next = "$.n" }', "list.answer.next", "never end"),
        ('[read]\nrequest = "GET /n?k={{ key }}"\n' + VALUE, "read.request", "`query`"),
        ('[list]\nrequest = "GET /n"\nanswer.values = "$[*]"', "list.answer", "`keys` and `ids`"),
        ("[declaration]\nconcurent = true", "declaration.concurent", "Did you mean `concurrent`"),
        ("[declaration]\nttl.slak = 1", "declaration.ttl.slak", "Did you mean `slack`"),
        ("[declaration]\nscope_depth = -1", "declaration.scope_depth", ">= 0"),
        ('[declaration]\nabsences = ["never_written"]', "declaration", "needs the absence `tombstoned`"),
        ("[declaration]\nttl.min = 1", "declaration.ttl", "never sends `ttl`"),
        ("[declaration]\nscope_depth = 2", "declaration.scope_depth", "never sends `scope`"),
        ('[variables]\ntoken = "{{ env.MEMCONFORM_UNSET }}"', "variables.token", "MEMCONFORM_UNSET is not set"),
        ('[variables]\nkey = "k"', "variables.key", "choose another"),
        ('headers.X = "{{ nope }}"', "http.headers.X", "no variable `nope`"),
        ('headers.X = "a\u00a0b"', "http.headers.X", "printable ASCII"),
        ('[tenant_teardown]\nrequest = "DELETE /t"', "tenant_teardown", "only what it made"),
        ('[invalid_names]\nkey = "("', "invalid_names.key", "regular expression"),
        ('[fuzz]\nallow = ["/tags"]', "fuzz.allow[0]", "a method and a path"),
        ("[variables]\nx = " + "[" * 40 + "]" * 40, "variables.x" + "[0]" * 31, "at most 32 deep"),
    ],
)
def test_the_error_names_file_key_and_cause(mapped, text, key, cause):
    with pytest.raises(SetupError) as raised:
        mapped(text)
    assert f"store.toml: {key}: " in str(raised.value)
    assert cause in str(raised.value)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "must begin with `format = 1`"),
        (b"format = 2\n[new]", "needs a newer memconform"),
        (b"format = 1\nx = ", "not valid TOML"),
        (b"format = 1", r"one of \[http\] and \[mcp\]"),
        (b"format = 1\n[mcp]", "write: missing"),
        ("format = 1".encode("utf-16"), "UTF-8"),
        (b"#" * 2**21, "at most 1 MiB"),
        (b"format = 1\nx = " + b"[" * 100_000, "at most 32 deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_adapter(open_text, content, cause):
    with pytest.raises(SetupError, match=f"store.toml: .*{cause}"):
        open_text(content)


def test_a_missing_file(tmp_path):
    with pytest.raises(SetupError, match="none.toml: cannot be read: No such file"):
        open_target(Target(str(tmp_path / "none.toml")))


def test_a_misspelt_option(mapped):
    with pytest.raises(SetupError, match="option `databse` sets no variable. Did you mean `database`"):
        mapped('[variables]\ndatabase = "a"', databse="b")


@pytest.mark.parametrize(
    "source", [*shipped_files().values(), files("memconform_adapters.templates") / "adapter.toml"], ids=lambda p: p.stem
)
def test_a_file_saved_on_windows_is_the_same(source, tmp_path):
    saved = tmp_path / "saved.toml"
    saved.write_bytes(codecs.BOM_UTF8 + source.read_bytes().replace(b"\n", b"\r\n"))
    assert read_file(saved) == read_file(source)


def test_a_way_that_merges_is_none_of_the_plain_ways(mapped):
    lists = LIST + 'answer = { values = "$.v", keys = "$.k" }\nquery.t = "{{ tenant }}"\n'
    merging = '[declaration]\nmerges = ["sum"]\n[ways.maintain.sum]\nrequest = "POST /sum/{{ tenant }}"\n'
    plain = '[maintain]\nrequest = "POST /tidy/{{ tenant }}"\n'
    declared = mapped(lists + plain + merging).declaration
    assert declared.merges == ("sum",) and "sum" not in declared.ways.get("maintain", ())
    with pytest.raises(SetupError, match=r"declaration.merges: needs a plain \[maintain\]"):
        mapped(lists + merging)
