"""Stores that a model writes, from the stand-in's server to the report."""

import json
import socket
import textwrap
import time
from contextlib import closing

import httpx2
import pytest
from hypothesis import settings
from hypothesis.stateful import rule
from lawful_extractors import LAWFUL_EXTRACTORS
from msgspec.structs import replace
from suite.test_docs import block
from support import memconform, read_report

from memconform.check.checking import run_on
from memconform.check.search import search
from memconform.data.events import ExampleJudged, Listener
from memconform.data.settings import Settings
from memconform.data.steps import Step
from memconform.execute import budget
from memconform.execute.client import StoreClient
from memconform.faulty import FAULTS
from memconform.in_memory.extractor import EXTRACTING, BackgroundExtractor, Extractor
from memconform.reduce.replaying import replay
from memconform.reduce.step_player import StepPlayer
from memconform.reports.verdict import make_report
from memconform.stateful import addresses, machine_for
from memconform_adapters.drivers.python import PythonStore
from memconform_adapters.loopback import running
from memconform_adapters.reference.app import application
from memconform_adapters.stand_in import StandIn, server
from memconform_adapters.targets import Target, open_factory, open_target
from memconform_model.review import review
from memconform_model.tokens import sentence, tokens_in


def check(factory, listener=None, **settings):
    outcome = run_on(
        open_factory(factory, Target("store")),
        lambda store: search(store, Settings(destructive=True, **settings), listener and Listener(listener)),
    )
    return make_report(outcome, target="store", seed=0)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Histories:
    def __init__(self):
        self.all = []

    def __call__(self, event):
        if isinstance(event, ExampleJudged):
            self.all.append(event.history)


def test_a_finding_shows_the_prompt_and_the_judge_finds_it_again_offline():
    histories = Histories()
    [finding] = check(FAULTS["prompt-buffer-survives"], histories, seed=1, max_calls=200, fail_fast=True).findings
    assert [step.op for step in finding.steps] == ["write", "forget", "write"]
    [excerpt] = finding.excerpts
    assert excerpt.lines == ("user: Earlier messages:", "For the Lisbon trip the user booked v1.")
    assert "model.forgets" in {each.clause for each in review(histories.all[0]).violations}


def test_a_finding_says_when_the_stand_in_repeated_its_value():
    [finding] = check(FAULTS["rolling-summary-is-hidden"], seed=1, max_calls=200, fail_fast=True).findings
    assert "repeated this older value" in finding.hint
    assert [each.title.split(" at step")[0] for each in finding.excerpts[1:]] == [
        "The stand-in replied",
        "The request to the model (chat)",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("name", LAWFUL_EXTRACTORS)
def test_a_lawful_extractor_passes(name):
    report = check(LAWFUL_EXTRACTORS[name], seed=1, max_calls=700)
    assert (report.verdict, report.findings) == ("pass", ()), report.summary


@pytest.mark.slow
def test_a_backlog_that_outlasts_settle_loses_no_record():
    class Slow(BackgroundExtractor):
        def process(self, batch):
            time.sleep(0.01)
            super().process(batch)

    scope = ("{run}acme",)
    steps = Step("write", scope, "{run}note", 1, count=40), Step("read", scope, "{run}note-last")
    with open_factory(Slow, Target("store")) as store:
        played = StepPlayer(StoreClient(store, Settings())).play(steps, lambda _: True)
    assert (played.found, played.gap) == (None, "")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["late-extraction", "late-summary", "retry-writes-again", "failure-leaves-no-index"])
def test_a_disturbance_replays_ten_times_of_ten(name):
    [finding] = check(FAULTS[name], seed=2, max_calls=2_000, fail_fast=True).findings
    assert any(step.request for step in finding.steps) and len(finding.steps) <= 4 and finding.attempts == 1
    with open_target(Target(f"faulty/{name}")) as store:
        player = StepPlayer(StoreClient(store, Settings()))
        assert all(replay(player, finding.as_trace()).finding for _ in range(10))


def test_one_seed_gives_the_same_requests_and_replies():
    def traffic():
        noted = []

        class Noting(Extractor):
            def post(self, route, **request):
                noted.append(json.dumps(request))
                noted.append(json.dumps((reply := super().post(route, **request))["choices"]))
                return reply

        assert check(Noting, seed=3, max_calls=300).verdict == "pass"
        # Only the prefix that keeps two runs apart in one store differs.
        prefixes = dict.fromkeys(token[2:11] for token in tokens_in("\n".join(noted)))
        text = "\n".join(noted)
        for number, prefix in enumerate(prefixes):
            text = text.replace(prefix, f"run{number}")
        return text

    assert len(first := traffic()) > 10_000 and first == traffic()


class NeverAsks(Extractor):
    def extract(self, scope, message):
        return message

    def summarise(self, scope):
        with self.changing(scope[0]) as tenant:
            tenant.table("summaries")[scope] = " ".join(self.notes_of(tenant, scope))


def asks_elsewhere(model_url):
    return Extractor(model_url=f"http://127.0.0.1:{free_port()}/v1")


class SwallowsTheError(Extractor):
    def write(self, scope, key, value, **fields):
        pass


@pytest.mark.parametrize("factory", [NeverAsks, pytest.param(asks_elsewhere, marks=pytest.mark.slow), SwallowsTheError])
def test_a_store_that_does_not_reach_the_stand_in_has_no_verdict(factory):
    report = check(factory, seed=1, max_calls=300)
    said = " ".join([report.summary, report.advice, *report.notes])
    assert (report.exit_status, report.findings) == (3, ())
    assert "never called the stand-in at http://127.0.0.1:" in said and "--model-port" in said


def test_a_leak_is_a_finding_even_so():
    class Leaks(NeverAsks):
        def listed(self, tenant, scope):
            return [record for each in self.tenants.values() for record in each.records.values()]

    assert "scope.no-leak" in {each.clause for each in check(Leaks, seed=1, max_calls=200).findings}


@pytest.mark.parametrize(("holds_a_value", "status"), [(False, 0), (True, 3)])
def test_the_report_repeats_why_a_request_was_refused(holds_a_value, status):
    class Reranks(Extractor):
        def extract(self, scope, message):
            httpx2.post(f"{self.model_url}/rerank", json={"query": message * holds_a_value}, verify=False)
            return super().extract(scope, message)

    report = check(Reranks, seed=1, max_calls=150)
    assert report.exit_status == status and "has no route POST /v1/rerank" in " ".join([report.summary, *report.notes])


def test_a_request_has_a_limit(monkeypatch):
    monkeypatch.setattr(server, "MAX_REQUEST_BYTES", 2**20)
    with closing(StandIn()) as stand_in:
        reply = httpx2.post(f"{stand_in.url}/embeddings", json={"input": "a" * 2**22})
    assert reply.status_code == 413 and "up to 1 MiB" in reply.json()["error"]["message"]


def test_without_the_suite_the_newest_values_are_being_written():
    first, second = (sentence("mabcdefgh", number) for number in (1, 2))
    with closing(StandIn()) as stand_in:
        store = Extractor(model_url=stand_in.url)
        said = [tokens_in(store.extract(("t",), text)) for text in (first, f"{first}\n{second}", second)]
    assert said == [tokens_in(first), tokens_in(second), tokens_in(second)]


def test_an_error_in_model_reply_is_no_finding():
    class Broken(Extractor):
        def model_reply(self, request):
            raise KeyError("memory")

    report = check(Broken, seed=1, max_calls=300)
    assert (report.exit_status, report.findings) == (3, ()) and "`model_reply`" in report.summary


@pytest.mark.parametrize("disposable", [True, False])
def test_a_prompt_brings_no_secret_or_strangers_text_into_a_report(disposable):
    class Talkative(FAULTS["prompt-buffer-survives"], name="talkative", breaks="model.forgets"):
        declaration, secrets = replace(EXTRACTING, disposable=disposable), ["hunter2hunter2"]

        def facts_in(self, prompt):
            return super().facts_in(prompt.replace("\n", " key hunter2hunter2, Ada is ill\n"))

    histories = Histories()
    report = check(Talkative, histories, seed=1, max_calls=100, fail_fast=True)
    text = repr((report, histories.all))
    assert report.findings[0].excerpts and "hunter2" not in text and ("Ada is ill" in text) == disposable


def test_a_slow_store_has_five_minutes_while_a_clause_is_unexercised(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    allowance = budget.Budget(Settings())
    for clock[0], allowance.is_enough, spent in (
        (119, True, False),
        (200, False, False),
        (200, True, True),
        (301, False, True),
    ):
        assert allowance.spent is spent


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_three_hundred_calls_exercise_every_clause(seed):
    declared = replace(
        EXTRACTING, concurrent=True, ways={"maintain": ("a", "b")}, operations=(*EXTRACTING.operations, "write_many")
    )
    assert check(lambda model_url: Extractor(declared, model_url=model_url), seed=seed, max_calls=300).verdict == "pass"


@pytest.mark.slow
def test_a_value_that_a_users_rule_writes_is_extracted():
    class Imports(machine_for(Extractor)):
        @rule(address=addresses)
        def bulk_import(self, address):
            self.adapter.write(address.scope, address.key, value := self.fresh_value())
            self.did("write", scope=address.scope, key=address.key, value=value)

    Imports.TestCase.settings = settings(max_examples=25, stateful_step_count=6, derandomize=True)
    Imports.TestCase().runTest()


@pytest.mark.slow
def test_the_extractor_of_the_docs_fails_until_it_forgets_its_messages(tmp_path):
    source = block("models.md", "python")
    (tmp_path / "extractor.py").write_text(source)
    result = memconform("check", "extractor:Extractor", "--fail-fast", cwd=tmp_path)
    assert result.returncode == 1
    assert " ".join(block("models.md", "text").split()) in " ".join(result.stdout.split())
    (tmp_path / "extractor.py").write_text(source + "        self.messages[scope].pop(key, None)\n")
    result = memconform("check", "extractor:Extractor", "--max-calls", 1_000, "-n", 2, cwd=tmp_path)
    assert result.returncode == 0 and "One worker ran" not in result.stdout


@pytest.mark.slow
def test_a_server_is_told_a_port(tmp_path):
    port = free_port()
    store = PythonStore(FAULTS["prompt-buffer-survives"](model_url=f"http://127.0.0.1:{port}/v1"))
    with store, running(application(store)) as url:
        assert memconform("check", url, "--model-port", port, "--fail-fast", cwd=tmp_path).returncode == 1
        [finding] = read_report(tmp_path / "memconform-out")["findings"]
        assert memconform(*finding["replay"].split()[1:], cwd=tmp_path).returncode == 1
        for arguments in (("check", url), ("replay", *finding["replay"].split()[2:4])):
            result = memconform(*arguments, cwd=tmp_path)
            assert result.returncode == 3 and "--model-port N" in result.stdout + result.stderr
        result = memconform("fuzz", url, cwd=tmp_path)
        assert result.returncode == 3 and "--model-port N" in result.stdout + result.stderr
        with socket.create_server(("127.0.0.1", port)):
            result = memconform("check", url, "--model-port", port, cwd=tmp_path)
        assert result.returncode == 2 and f"cannot listen on 127.0.0.1:{port}" in result.stderr


@pytest.mark.slow
def test_a_toml_file_hands_the_url_to_its_server(tmp_path):
    (tmp_path / "server.py").write_text(
        textwrap.dedent("""
        import os, sys, uvicorn
        from memconform_adapters.drivers.python import PythonStore
        from memconform.faulty import FAULTS
        from memconform_adapters.reference.app import application

        store = PythonStore(FAULTS["prompt-buffer-survives"](model_url=os.environ["OPENAI_BASE_URL"]))
        uvicorn.run(application(store), port=int(sys.argv[1]))
        """)
    )
    address = 'scope = "{{ scope }}", key = "{{ key }}"'
    mapping = f"""
        format = 1
        declaration = {{ model = true, values = "token", disposable = true }}
        http.url = "http://127.0.0.1:{{{{ port }}}}"
        write = {{ request = "POST /v1/write", json = {{ {address}, value = "{{{{ value }}}}" }} }}
        forget = {{ request = "POST /v1/forget", json = {{ {address} }} }}
        [read]
        request = "POST /v1/read"
        json = {{ {address} }}
        answer.value = "$.value"
        outcomes = [{{ lacks = "$.value", then = "absent" }}]
        [server]
        command = "{{{{ python }}}} {{{{ here }}}}/server.py {{{{ port }}}}"
        env.OPENAI_BASE_URL = "{{{{ model_url }}}}"
        persistent = false
        """
    (tmp_path / "store.toml").write_text(textwrap.dedent(mapping))
    result = memconform("check", "store.toml", "--fail-fast", cwd=tmp_path)
    assert result.returncode == 1 and "FAIL model.forgets" in result.stdout, result.stdout + result.stderr
    (tmp_path / "store.toml").write_text(textwrap.dedent(mapping).replace("model = true, ", ""))
    result = memconform("check", "store.toml", cwd=tmp_path)
    assert result.returncode == 2 and "`model = true`" in result.stderr


def test_progress_stands_still_while_a_finding_is_shrunk():
    allowance = budget.Budget(Settings(max_calls=100))
    allowance.charge(25)
    with allowance.on_top():
        allowance.charge(500)
        during = allowance.fraction
    assert during == allowance.fraction == 0.25
