import re

import pytest
from fuzzing import http_servers
from fuzzing.http_servers import FAULTY, Correct, Guarded, LawfulExport, Lenient, Unreliable, fuzzed, serving
from lawful_stores import LAWFUL as LAWFUL_STORES

from memconform.faulty import FAULTS


def statuses(report):
    return {clause.id: clause.status for clause in report.clauses}


def test_the_reference_server_passes_what_is_attempted_and_no_more():
    with serving() as server:
        report = fuzzed(server, 250)
    found = statuses(report)
    assert (report.verdict, report.exit_status) == ("pass", 0)
    assert found["wire.rejects-invalid"] == found["forget.holds"] == found["scope.no-leak"] == "pass"
    assert found["scope.authorised"] == found["wire.needs-auth"] == found["log.complete"] == "not_applicable"
    assert report.search_calls <= 250
    assert len(server.calls) == report.calls + 1  # The declaration.


@pytest.mark.parametrize("root", [True, False])
def test_bound_tokens_are_put_to_the_test(root):
    with serving(Guarded) as server:
        report = fuzzed(server, 300, root=root)
    assert report.verdict == "pass"
    assert statuses(report)["scope.authorised"] == statuses(report)["wire.needs-auth"] == "pass"


def test_a_run_too_short_to_test_the_wire_is_no_pass():
    with serving() as server:
        assert fuzzed(server, 20).verdict == "inconclusive"


@pytest.mark.slow
@pytest.mark.parametrize("kind", [LawfulExport, Lenient, Unreliable])
def test_latitude_in_the_http_layer_is_no_finding(kind):
    with serving(kind) as server:
        report = fuzzed(server, 600)
    assert report.verdict == "pass", report.findings or report.summary


@pytest.mark.slow
def test_losing_one_answer_in_five_is_no_finding_and_no_pass():
    with serving(http_servers.VeryUnreliable) as server:
        report = fuzzed(server, 600)
    assert (report.verdict, report.findings) == ("inconclusive", ())
    assert "no answer" in report.summary


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["bare", "lagging-reads", "folds-hard", "plain-names-only", "no-scopes-bare", "not-disposable"]
)
def test_latitude_in_the_store_is_no_finding(name):
    with serving(Correct, LAWFUL_STORES[name]()) as server:
        report = fuzzed(server, 300)
    assert report.verdict == "pass", report.findings or report.summary


@pytest.mark.slow
@pytest.mark.parametrize("kind", FAULTY)
def test_each_fault_of_the_http_layer_is_caught_in_a_few_steps(kind):
    with serving(kind) as server:
        report = fuzzed(server, 1_200, until=kind.clause)
    found = [finding for finding in report.findings if finding.clause == kind.clause]
    assert found, report.summary
    assert len(found[0].steps) <= 4


@pytest.mark.slow
@pytest.mark.parametrize(("name", "clause"), [("stale-cache", "forget.holds"), ("look-alike-scope", "scope.no-leak")])
def test_faults_of_the_store_are_caught_through_its_server(name, clause):
    with serving(Correct, FAULTS[name]()) as server:
        report = fuzzed(server, 600, until=clause)
    assert statuses(report)[clause] == "fail"


@pytest.mark.slow
def test_a_wire_finding_does_not_hide_a_semantic_one():
    class Both(http_servers.ExportShowsForgotten):
        async def handle(self, call):
            broken = call.name in ("read", "write") and not {"scope", "key"} <= set(call.fields)
            return http_servers.DROP if broken else await super().handle(call)

    with serving(Both) as server:
        report = fuzzed(server, 400)
    assert {finding.clause for finding in report.findings} == {"wire.no-server-error", "forget.holds"}


@pytest.mark.slow
def test_a_route_that_refuses_the_credentials_was_not_tested():
    class ExportNeedsAnotherKey(LawfulExport):
        async def handle(self, call):
            if call.name == "/export" and "tenant" in call.request.query_params:
                return http_servers.refusal(403, "forbidden", "this needs the key for exports")
            return await super().handle(call)

    with serving(ExportNeedsAnotherKey) as server:
        report = fuzzed(server, 500)
    assert report.exit_status == 3 and report.summary.startswith("GET /export refused")
    assert "credentials" in report.advice


@pytest.mark.slow
def test_deleted_text_that_only_a_probe_gets_out_of_search_fails_that_question():
    class StemFindsForgotten(Correct):
        async def handle(self, call):
            query = call.fields.get("query")
            if call.name == "search" and isinstance(query, str) and re.fullmatch(r"zq\w+v00", query):
                rows = [row for row in self.rows if row["scope"] == call.fields.get("scope")]
                return http_servers.JSONResponse({"items": rows})
            return await self.forward(call)

    with serving(StemFindsForgotten) as server:
        report = fuzzed(server, 1_200, until="forget.holds")
    assert [each.findings for each in report.coverage if each.id == "search"] == [("forget.holds-fuzz-search",)]
