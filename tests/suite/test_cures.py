"""A finding suggests the line that would cure it, and only where it would."""

import json
import re
import time
import tomllib
from urllib.parse import unquote

import pytest
from msgspec.structs import replace
from scripted_api import MCP_FILE, mcp_answers, scripted
from support import run_check

from memconform.data.findings import Finding
from memconform.data.settings import Settings
from memconform.data.steps import RUN, Step
from memconform.execute.client import StoreClient
from memconform.reduce.cures import Cures
from memconform.reduce.explaining import explain
from memconform.reduce.step_player import run_once
from memconform.reports.folder import write_reports
from memconform.reports.terminal import print_report
from memconform.reports.text import finding_text
from memconform_adapters import Declaration, Refused
from memconform_adapters.drivers.python import PythonStore
from memconform_adapters.targets import Target, open_target
from memconform_model.names import folded

ACME, NOTE = (f"{RUN}acme",), f"{RUN}note"
FORGET_AND_READ = Step("write", ACME, NOTE, 1), Step("forget", ACME, NOTE), Step("read", ACME, NOTE)


def slug(name):
    return "-".join(re.findall("[a-z0-9]+", name.lower()))


class Notes:
    def __init__(self, fold=str, **declared):
        self.declaration, self.fold, self.rows = Declaration(disposable=True, **declared), fold, {}

    def slot(self, scope, key):
        return self.fold(scope[0]), self.fold(key)

    def write(self, scope, key, value):
        self.rows[self.slot(scope, key)] = value

    def read(self, scope, key):
        return self.rows.get(self.slot(scope, key))

    def forget(self, scope, key):
        self.rows.pop(self.slot(scope, key), None)


def cure_of(store, *steps):
    with store:
        client = StoreClient(store, Settings())
        finding = explain(run_once(client, steps, lambda _: True)[0])
        fields = {name: getattr(finding, name) for name in ("id", "clause", "headline", "steps", "symptom")}
        return Cures(client).of(Finding(**fields, reproduced=3, trials=3))


def under_two_keys(first, second):
    return Step("write", ACME, RUN + first, 1), Step("read", ACME, RUN + second)


def test_a_slug_is_as_coarse_as_the_common_ones():
    for names in (["Caf\u00e9 au  lait!", "-cafe_au-lait", "cafe\u0301aulait"], ["*", "--", "\u65e5\u672c"]):
        assert len({folded(name, ("slug",)) for name in names}) == 1
    assert len({folded(name, ("slug",)) for name in ("ab", "ba", "ab1", "*")}) == 4


@pytest.mark.parametrize(
    ("fold", "names", "line"),
    [
        (str.lower, ("AB", "ab"), 'folds=("case",)'),
        (lambda name: name.replace("e\u0301", "\u00e9"), ("cafe\u0301", "caf\u00e9"), 'folds=("unicode",)'),
        (slug, ("a b", "a-b"), 'folds=("slug",)'),
        (slug, ("AB", "ab"), 'folds=("slug",)'),
        (slug, ("ab\u00e9", "ab"), 'folds=("slug",)'),
    ],
)
def test_the_fold_that_the_store_has_is_suggested(fold, names, line):
    cure = cure_of(PythonStore(Notes(fold)), *under_two_keys(*names))
    assert cure.line == line and cure.condition.startswith("If the store means to take ")


def test_the_line_keeps_the_folds_that_are_declared():
    store = PythonStore(Notes(str.lower, folds=("values",)))
    assert cure_of(store, *under_two_keys("AB", "ab")).line == 'folds=("values", "case")'


def test_no_fold_for_a_leak_between_plain_tenants():
    steps = Step("write", (f"{RUN}ab-c",), NOTE, 1), Step("read", (f"{RUN}abc",), NOTE)
    assert cure_of(PythonStore(Notes(lambda name: name.replace("-", ""))), *steps) is None


def test_no_fold_for_a_name_that_is_matched_as_a_pattern():
    class Like(Notes):
        def read(self, scope, key):
            rows = ((name, value) for (tenant, name), value in self.rows.items() if tenant == scope[0])
            return next((value for name, value in rows if re.fullmatch(key.replace("_", "."), name)), None)

    assert cure_of(PythonStore(Like()), *under_two_keys("a-b", "a_b")) is None


def test_no_fold_for_one_careless_route():
    class ForgetsAnyCase(Notes):
        def forget(self, scope, key):
            self.rows = {slot: value for slot, value in self.rows.items() if slot[1].lower() != key.lower()}

    write, read = Step("write", ACME, f"{RUN}AB", 1), Step("read", ACME, f"{RUN}AB")
    assert cure_of(PythonStore(ForgetsAnyCase()), write, Step("forget", ACME, f"{RUN}ab"), read) is None


@pytest.mark.parametrize("error", [Refused("conflict", "a duplicate"), ValueError("a duplicate")])
def test_a_store_that_turns_copies_down_is_told_of_the_fold_of_values(error):
    class TakesNoCopy(Notes):
        def write(self, scope, key, value):
            if value in self.rows.values():
                raise error
            super().write(scope, key, value)

    steps = Step("write", ACME, NOTE, 1), Step("write", ACME, f"{RUN}other", 1)
    assert cure_of(PythonStore(TakesNoCopy()), *steps).line == 'folds=("values",)'


@pytest.mark.parametrize("keeps_the_query", [True, False])
def test_a_store_that_keeps_queries_is_told_to_say_so(keeps_the_query):
    class Asked(Notes):
        kept = ""

        def search(self, scope, query):
            self.kept = query if keeps_the_query else " ".join(self.rows.values())
            return []

        def read(self, scope, key):
            return f"{value} {self.kept}" if (value := super().read(scope, key)) else None

        def write(self, scope, key, value):
            self.kept = ""
            super().write(scope, key, value)

    write, forget, _ = FORGET_AND_READ
    other = Step("write", ACME, f"{RUN}other", 2)
    steps = write, other, Step("search", ACME, value=1), forget, Step("read", ACME, other.key)
    cure = cure_of(PythonStore(Asked(values="token")), *steps)
    assert (cure and cure.line) == ('retains=("queries",)' if keeps_the_query else None)


def test_a_store_that_drops_copies_is_told_of_the_fold_of_values():
    class DropsCopies(Notes):
        def write(self, scope, key, value):
            if value not in self.rows.values():
                super().write(scope, key, value)

    steps = Step("write", ACME, NOTE, 1), Step("write", ACME, f"{RUN}copy", 1), Step("read", ACME, f"{RUN}copy")
    assert cure_of(PythonStore(DropsCopies()), *steps).line == 'folds=("values",)'
    elsewhere = (replace(step, scope=(f"{RUN}zeta",)) for step in steps[1:])
    assert cure_of(PythonStore(DropsCopies()), steps[0], *elsewhere) is None


class ForgetsLate(Notes):
    def __init__(self, seconds, **declared):
        super().__init__(**declared)
        self.seconds, self.gone_at = seconds, {}

    def write(self, scope, key, value):
        self.gone_at.pop((scope, key), None)
        super().write(scope, key, value)

    def forget(self, scope, key):
        self.gone_at.setdefault((scope, key), time.monotonic() + self.seconds)

    def read(self, scope, key):
        return super().read(scope, key) if time.monotonic() < self.gone_at.get((scope, key), 1e18) else None


@pytest.mark.slow
def test_a_change_that_lands_later_suggests_a_settle_that_cures_it():
    [finding] = run_check(ForgetsLate(0.04), seed=1, fail_fast=True).findings
    name, _, seconds = finding.cure.line.partition("=")
    assert name == "settle" and float(seconds) >= 0.04
    assert run_check(ForgetsLate(0.04, settle=float(seconds)), seed=1, max_calls=150).findings == ()


def test_no_settle_for_a_value_that_stays():
    assert cure_of(PythonStore(ForgetsLate(1e9)), *FORGET_AND_READ) is None


def test_no_settle_for_a_value_that_goes_once_it_has_been_seen():
    class ShowsOnceMore(ForgetsLate):
        def read(self, scope, key):
            return self.rows.pop(self.slot(scope, key), None)

    assert cure_of(PythonStore(ShowsOnceMore(1e9)), *FORGET_AND_READ) is None


@pytest.mark.slow
def test_a_run_shows_the_line_in_each_report_and_passes_with_it(tmp_path):
    report = run_check(Notes(slug), seed=1, fail_fast=True)
    [finding] = report.findings
    assert 'for one name, put this in its declaration:\n    folds=("slug",)\n' in finding_text(finding)
    write_reports(report, tmp_path)
    assert json.loads((tmp_path / "report.json").read_text())["findings"][0]["cure"]["line"] == 'folds=("slug",)'
    assert all("folds=(" in (tmp_path / name).read_text() for name in ("report.md", "report.html", "junit.xml"))
    cured = run_check(Notes(slug, folds=("slug",)), seed=1, max_calls=1_000)
    assert cured.verdict == "pass" and any("the store makes slugs" in note for note in cured.notes)


@pytest.mark.slow
def test_the_terminal_shows_findings_with_one_cure_once(capsys):
    report = run_check(Notes(slug), seed=1, max_calls=1_000)
    assert len(report.findings) > 1 and {each.cure.line for each in report.findings} == {'folds=("slug",)'}
    print_report(report)
    shown = capsys.readouterr().out
    assert shown.count('folds=("slug",)') == 1 and all(each.id in shown for each in report.findings)
    print_report(report, verbose=True)
    assert capsys.readouterr().out.count('folds=("slug",)') == len(report.findings)


FILE = """format = 1
[declaration]
disposable = true
{declared}
[http]
url = "{url}"
[read]
request = "GET /{{{{ tenant }}}}/{{{{ key }}}}"
outcomes = [{{ status = 404, then = "absent" }}]
answer.value = "$.text"
[forget]
request = "DELETE /{{{{ tenant }}}}/{{{{ key }}}}"
[write]
request = "PUT /{{{{ tenant }}}}/{{{{ key }}}}"
json.text = "{{{{ value }}}}"
{write}
"""


@pytest.fixture
def served(tmp_path):
    """Gives the target of a TOML file for a server of notes, which `refusal` may keep from writing."""
    with scripted() as api:

        def served(refusal=lambda path, rows: None, fold=str, declared="", write=""):
            rows = {}

            def answer(request):
                method, path = request.line.split()
                path = fold(unquote(path))
                if method == "GET":
                    return (200, rows[path], {}) if path in rows else (404, {}, {})
                if method == "DELETE":
                    rows.pop(path, None)
                elif status := refusal(path, rows):
                    return status, {}, {}
                else:
                    rows[path] = json.loads(request.body)
                return 200, {}, {}

            api.answer = answer
            (tmp_path / "store.toml").write_text(FILE.format(url=api.url, declared=declared, write=write))
            return Target(str(tmp_path / "store.toml"))

        yield served


def test_a_toml_file_gets_toml(served):
    cure = cure_of(open_target(served(fold=str.lower)), *under_two_keys("AB", "ab"))
    assert tomllib.loads(cure.line) == {"folds": ["case"]} and "[declaration]" in cure.condition


def look_alike(path, rows):
    return 409 * any(other != path and slug(other) == slug(path) for other in rows)


TWO_WRITES = Step("write", ACME, f"{RUN}a-b", 1), Step("write", ACME, f"{RUN}a b", 2)


@pytest.mark.parametrize(
    ("refusal", "steps", "rule"),
    [
        (look_alike, TWO_WRITES, 'status = 409, then = "conflict"'),
        (lambda path, _: 406 * (" " in path), TWO_WRITES[1:], 'status = 406, then = "invalid"'),
        (lambda _, rows: 507 * bool(rows), TWO_WRITES, 'status = 507, then = "limit"'),
    ],
)
def test_a_refusal_that_no_rule_maps_suggests_the_rule(served, refusal, steps, rule):
    cure = cure_of(open_target(served(refusal)), *steps)
    assert cure.line == f"outcomes = [{{ {rule} }}]" and "[write]" in cure.condition
    with open_target(served(refusal, write=cure.line)) as store:
        assert run_once(StoreClient(store, Settings()), steps, lambda _: True)[0] is None


@pytest.mark.parametrize(("status", "step"), [(500, TWO_WRITES[1]), (409, TWO_WRITES[0])])
def test_no_rule_for_a_crash_or_for_a_plain_name_that_is_refused(served, status, step):
    assert cure_of(open_target(served(lambda *_: status)), step) is None


@pytest.mark.parametrize(
    ("error", "text"),
    [('{"title": "A b", "error": "BAD_TITLE"}', "BAD_TITLE"), ("Names have no spaces: 7", "Names have no spaces")],
)
def test_a_tools_refusal_is_told_by_its_code_or_its_words(tmp_path, error, text):
    with scripted() as api:
        api.answer = mcp_answers(lambda: (200, {"isError": True, "content": [{"type": "text", "text": error}]}, {}))
        file = MCP_FILE.replace("declaration.", "declaration.disposable = true\ndeclaration.")
        (tmp_path / "store.toml").write_text(f'{file}url = "{api.url}"\n')
        cure = cure_of(open_target(Target(str(tmp_path / "store.toml"))), Step("write", (), f"{RUN}a b", 1))
    assert cure.line == f'outcomes = [{{ error = true, contains = "{text}", then = "invalid" }}]'
