"""Whole runs on applications that have no read, list, search or view."""

from contextlib import closing

import pytest
from chat_stores import Chat, Compacting, DeletingLate, EvictingCache, RingLog
from support import run_check

from memconform.check.checking import check_target
from memconform.data.settings import Settings
from memconform.faulty.vectors import Embedding
from memconform.reports.text import finding_text
from memconform.reports.verdict import make_report
from memconform_adapters import SetupError
from memconform_adapters.targets import Target


def check(name, **settings):
    return make_report(check_target(Target(name), Settings(seed=1, **settings)), target=name, seed=1)


def test_with_nothing_to_look_at_the_run_does_not_begin(tmp_path):
    store = Chat(tmp_path)
    store.files = list
    with closing(store), pytest.raises(SetupError, match="names no files or databases, and declares no `model`"):
        run_check(store, seed=1, max_calls=50)


def test_a_correct_application_earns_erasure(tmp_path):
    report = run_check(Chat(tmp_path), seed=1, max_calls=40)
    assert (report.exit_status, report.profiles[-1].status) == (0, "earned")
    assert {each.id: each.status for each in report.coverage if each.status != "not_offered"} == {
        "delete-user": "held",
        "files": "held",
    }


@pytest.mark.slow
@pytest.mark.parametrize("leak", ["threads", "logs", "everybody"])
def test_the_shortest_run_in_which_a_delete_holds_would_have_seen_it_fail(tmp_path, leak):
    def holds(calls, *leaks):
        (folder := tmp_path / f"{calls}{leaks}").mkdir()
        report = run_check(Chat(folder, leaks), seed=1, max_calls=calls, fail_fast=True)
        return next(each.status for each in report.coverage if each.id == "delete-user")

    shortest = next(calls for calls in range(4, 60, 2) if holds(calls) == "held")
    assert holds(shortest, leak) == "failed"


@pytest.mark.slow
@pytest.mark.parametrize("store", [EvictingCache, RingLog, Compacting, DeletingLate])
def test_what_a_store_loses_or_moves_by_itself_is_no_finding(tmp_path, store):
    report = run_check(store(tmp_path), seed=1, max_calls=300)
    assert (report.exit_status, report.findings, report.profiles[-1].status) == (0, (), "earned")


@pytest.mark.slow
@pytest.mark.parametrize(("store", "leak"), [(EvictingCache, "neighbours"), (DeletingLate, "everybody")])
def test_only_the_place_that_the_delete_emptied_is_blamed(tmp_path, store, leak):
    [finding] = run_check(store(tmp_path, [leak]), seed=1, max_calls=300, fail_fast=True).findings
    assert finding.clause == "forget.exact" and "app.db: threads.text" in [each.name for each in finding.places]
    assert not any("memories" in each.name or "cache" in each.name for each in finding.places)


@pytest.mark.slow
def test_one_run_names_every_place_and_the_step_that_copied_to_it(tmp_path):
    report = run_check(Chat(tmp_path, ["logs", "threads", "backups", "first page"]), seed=1, max_calls=120)
    copied = {each.family: found.steps[each.step - 1].op for found in report.findings for each in found.places}
    assert copied.keys() == {"app.log", "app.db: threads.text", "app.db: memories.text", "backups/memories.json.gz"}
    assert {copied[name] for name in copied if "backups" not in name} == {"write"}
    assert copied["backups/memories.json.gz"] == "maintain"
    assert "step 1, write: app.log" in finding_text(report.findings[0])


def test_a_finding_says_that_it_is_a_vector():
    [finding] = check("faulty/vectors-outlive-text", max_calls=50, fail_fast=True).findings
    assert finding.headline.startswith("the vector of a forgotten value")
    assert [(each.name, each.vector, each.step) for each in finding.places] == [("app.db: vectors.content", True, 1)]


class Unsearched(Embedding):
    def files(self):
        return []


def test_a_model_alone_is_enough_for_a_verdict_and_not_for_erasure():
    report = check(f"{__file__}:Unsearched", max_calls=60)
    statuses = {each.id: each.status for each in report.coverage}
    assert (report.exit_status, statuses["model"], statuses["delete-user"]) == (0, "held", "not_exercised")
    assert report.profiles[-1].status == "not_declared"
