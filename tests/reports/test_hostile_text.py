"""Whatever a store says stays text: each report has the structure that harmless text would give it."""

import re
import shlex
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from hostile_store import ATTACKS, HOSTILE, Hostile
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace
from starlette.responses import PlainTextResponse
from support import ROOT, memconform, read_report

from memconform.reports.html import render_html
from memconform.reports.junit import render_junit
from memconform.reports.markdown import render_markdown
from memconform.reports.terminal import print_report
from memconform_adapters.drivers.python import PythonStore
from memconform_adapters.loopback import running
from memconform_adapters.reference.app import application

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"`*_[]()<>|#\\&!~-:@$\"' \n\ta1", "```", "www.", "&lt;", "<b>", "]]>", "\x1b", "1. "]


def html_structure(page):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, [name for name, _ in attributes]))
    parser.handle_comment = tags.append
    parser.feed(page)
    return [tag for tag in tags if tag != ("code", [])]


def markdown_structure(text):
    return html_structure(MARKDOWN.render(text))


def xml_structure(text):
    return [(element.tag, sorted(element.attrib)) for element in ElementTree.fromstring(text.encode()).iter()]


def is_printable(text):
    return text.replace("\n", "").isprintable()


@settings(max_examples=25, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from([*PIECES, *ATTACKS]), max_size=6).map(lambda parts: "".join(parts)).filter(str.strip))
@example(HOSTILE)
@example("a `b` *c* `d")
@example("    indented")
def test_no_text_changes_the_structure_of_a_report(report_saying, text):
    forms = {render_html: html_structure, render_markdown: markdown_structure, render_junit: xml_structure}
    for render, structure in forms.items():
        rendered = render(report_saying(text))
        assert structure(rendered) == structure(render(report_saying("harmless")))
        assert is_printable(rendered)


@pytest.mark.parametrize("text", ["ask @someone", "see www.example.test", "at http://a.test", "as #12", "a :tada: b"])
def test_markdown_gives_github_nothing_to_link(report_saying, text):
    tokens = [child for token in MARKDOWN.parse(render_markdown(report_saying(text))) for child in token.children or ()]
    assert {token.type for token in tokens if text in token.content} == {"code_inline"}


def test_the_terminal_gets_no_escape_and_no_line_of_the_stores_own(report_saying, capsys):
    print_report(report_saying())
    shown = capsys.readouterr().out
    assert is_printable(shown) and "[bold]" in shown and r"\x1b[2J" in shown
    assert not re.search(r"^\s*(PASS|::)", shown, re.MULTILINE)


def test_a_set_up_error_is_all_that_the_terminal_shows(report_with, capsys):
    print_report(report_with(stopped="no such store\nPASS\x1b", setup_error=True))
    assert capsys.readouterr() == ("", "Error: no such store\n  | PASS\\x1b\n")


def assert_inert(result, out):
    assert is_printable(result.stdout + result.stderr)
    assert not re.search(r"^\s*(PASS: pwned|::)", result.stdout + result.stderr, re.MULTILINE)
    for structure in (
        html_structure((out / "report.html").read_text()),
        markdown_structure((out / "report.md").read_text()),
    ):
        assert not {"script", "img"} & {tag for tag, _ in structure}
    assert "pwned" not in [case.get("name") for case in ElementTree.parse(out / "junit.xml").iter("testcase")]
    assert "pwned" in (out / "report.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(("name", "status"), [("Hostile", 1), ("broken", 2)])
def test_a_hostile_store_from_the_command_line(name, status, tmp_path):
    target, out = f"{ROOT}/tests/hostile_store.py:{name}", tmp_path / "a $(touch pwned) 'b'"
    result = memconform("check", target, "--seed", 1, "--max-calls", 150, "--out", out, "-v", cwd=tmp_path)
    assert result.returncode == status
    assert_inert(result, out)
    for finding in read_report(out)["findings"]:
        assert shlex.split(finding["replay"]) == ["memconform", "replay", str(out / finding["trace"]), target]


@pytest.mark.slow
@pytest.mark.parametrize("place", ["value", "error"])
def test_a_token_that_the_server_repeats_reaches_no_report(place, tmp_path):
    token = "sk-test-4f9a1c77e2b05d38"

    class Echoes(Hostile):
        declaration = replace(Hostile.declaration, name=f"{token} {HOSTILE}", version=token)

        def read(self, scope, key):
            if place == "error":
                raise RuntimeError(f"Bearer {token} {HOSTILE}")
            reading = super().read(scope, key)
            return replace(reading, value=f"Bearer {token}") if reading.value else reading

    def repeating_its_log(store):
        app = application(store, log=(log := []).append)

        @app.middleware("http")
        async def repeat(request, call_next):
            response = await call_next(request)
            return PlainTextResponse(log[-1], 500) if response.status_code == 500 else response

        return app

    with PythonStore(Echoes()) as store, running(repeating_its_log(store)) as url:
        result = memconform("check", url, "--token", token, "--fail-fast", "--out", "out", "-v", cwd=tmp_path)
    assert result.returncode == 1
    assert_inert(result, tmp_path / "out")
    assert "[secret]" in read_report(tmp_path / "out")["findings"][0]["seen"]
    assert token not in result.stdout + result.stderr
    assert [path.name for path in tmp_path.rglob("*.*") if token in path.read_text()] == []
