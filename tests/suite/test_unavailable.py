"""A 503 may come from a gateway before the store has acted, or after."""

import random

import pytest
from fastapi.responses import PlainTextResponse
from fuzzing.http_servers import Correct, fuzzed, serving

from memconform.check.checking import check_target
from memconform.data.settings import Settings
from memconform.faulty import FAULTS
from memconform.reports.verdict import make_report
from memconform_adapters.targets import Target


def gateway(before=0.0, after=0.0):
    class Gateway(Correct):
        dice = random.Random(1)

        async def handle(self, call):
            response = None if self.dice.random() < before else await self.forward(call)
            return response if response and self.dice.random() >= after else PlainTextResponse("upstream", 503)

    return Gateway


def checked(server, **settings):
    return make_report(check_target(Target(server.url), Settings(seed=1, **settings)), target="", seed=1)


@pytest.mark.slow
@pytest.mark.parametrize("shares", [{"after": 0.03}, {"before": 0.2}, {"after": 0.2}])
def test_the_reference_store_passes_behind_it(shares):
    with serving(gateway(**shares)) as server:
        report = checked(server, max_calls=1_500)
    assert (report.verdict, report.findings) == ("pass", ()), report.summary


@pytest.mark.slow
def test_it_passes_fuzzing_too():
    with serving(gateway(after=0.05)) as server:
        report = fuzzed(server, 600)
    assert report.verdict == "pass", report.summary


def test_a_fault_is_still_found_behind_it():
    with serving(gateway(after=0.05), FAULTS["stale-cache"]()) as server:
        assert [each.clause for each in checked(server, max_calls=500, fail_fast=True).findings] == ["forget.holds"]
