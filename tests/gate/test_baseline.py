import json
from pathlib import Path

import pytest
from msgspec.structs import replace
from support import read_report

from memconform.check.recording import QUIET_ROUNDS, record
from memconform.data.baseline import NO_BASELINE, Baseline, read_baseline, write_baseline
from memconform.data.findings import Finding
from memconform.data.outcome import Outcome
from memconform.data.settings import Settings
from memconform.data.steps import Step
from memconform.reports.verdict import gated_report
from memconform_adapters import SetupError, Unreachable
from memconform_model.clauses import CLAUSES

FILE, OUT = Path("memconform-baseline.json"), Path("memconform-out")
CACHE, HISTORY = "forget.holds-forget-read", "forget.holds-forget-history"


def notes(faults, seed=1, calls=350):
    return "gate_stores:Notes", "-o", f"faults={faults}", "--seed", seed, "--max-calls", calls


def recorded(cli, faults):
    assert cli("baseline", *notes(faults), "--quiet-rounds", 1).exit_code == 0
    return [entry.id for entry in read_baseline(FILE).entries]


def test_the_life_of_an_entry(cli):
    assert cli("check", *notes("cache")).exit_code == 1
    assert recorded(cli, "cache") == [CACHE]

    assert cli("check", *notes("cache", seed=2), "--baseline", FILE).exit_code == 0
    [finding] = read_report(OUT)["findings"]
    assert (finding["known"], finding["calls_to_shrink"]) == (True, 0)

    assert cli("check", *notes("cache history"), "--baseline", FILE).exit_code == 1
    assert {each["id"]: each["known"] for each in read_report(OUT)["findings"]} == {CACHE: True, HISTORY: False}

    fixed = cli("check", *notes(""), "--baseline", FILE)
    assert (fixed.exit_code, read_report(OUT)["stale"]) == (0, [CACHE])
    assert "Stale" in fixed.output
    assert recorded(cli, "") == []


def test_an_entry_covers_its_own_fault_only(cli):
    assert cli("baseline", *notes("odd-keys", calls=700), "--quiet-rounds", 1).exit_code == 0
    assert cli("check", *notes("odd-keys", seed=2, calls=700), "--baseline", FILE).exit_code == 0
    assert cli("check", *notes("forget"), "--baseline", FILE).exit_code == 1
    assert {each["id"]: each["known"] for each in read_report(OUT)["findings"]}.items() >= {
        (CACHE, True),
        (f"{CACHE}+plain", False),
    }
    cli("baseline", "--from", OUT)
    assert cli("check", *notes("forget"), "--baseline", FILE).exit_code != 1


def test_an_entry_of_format_1_covers_its_id_until_it_is_recorded_anew(cli):
    cli("baseline", *notes("odd-keys", calls=700), "--quiet-rounds", 1)
    FILE.write_text(FILE.read_text().replace('"format": 3', '"format": 1'))
    loose = cli("check", *notes("odd-keys forget"), "--baseline", FILE)
    assert loose.exit_code != 1 and "To record it anew: memconform baseline gate_stores:Notes" in loose.output
    cli("baseline", *notes("odd-keys", calls=700), "--quiet-rounds", 1, "--out", "elsewhere")
    tight = cli("check", *notes("forget"), "--baseline", FILE, "--out", "elsewhere")
    assert tight.exit_code == 1 and "anew" not in tight.output


@pytest.mark.parametrize(("count", "covered"), [(1_001, True), (270, True), (21, False), (1, False)])
def test_an_entry_that_needs_a_volume_does_not_cover_a_far_smaller_one(count, covered):
    def with_writes(count):
        return Finding(
            id=CACHE, clause="forget.holds", headline="", steps=(Step("write", ("t",), "k", 1, count=count),)
        )

    baseline = Baseline(entries=(with_writes(1_001).as_trace(),))
    assert verdict(baseline, findings=(with_writes(count),)) == ("pass" if covered else "fail")


def test_a_saved_finding_is_replayed_before_the_search(cli):
    assert cli("check", *notes("history")).exit_code == 1
    (OUT / "findings" / "torn.json").write_text("{")
    assert cli("check", *notes("history", calls=1)).exit_code == 1
    assert cli("check", *notes("history", calls=1), "--out", "elsewhere").exit_code == 3


def test_a_report_can_be_accepted_without_a_search(cli):
    cli("check", *notes("history"))
    assert f"+ {HISTORY}" in cli("baseline", "--from", OUT).output
    assert cli("check", *notes("history"), "--baseline", FILE).exit_code == 0


def test_a_fault_of_the_declaration_can_be_accepted_and_goes_stale(cli):
    budget = "--seed", 1, "--max-calls", 200
    cli("check", "faulty/receipts-over-none", *budget)
    cli("baseline", "--from", OUT)
    cli("check", "faulty/receipts-over-none", *budget, "--baseline", FILE)
    assert [(each["id"], each["known"]) for each in read_report(OUT)["findings"]] == [("absence.required", True)]
    assert read_report(OUT)["stale"] == []
    cli("check", *notes("", calls=50), "--baseline", FILE)
    assert read_report(OUT)["stale"] == ["absence.required"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[: len(text) // 2], "is damaged"),
        (lambda text: "", "is damaged"),
        (lambda text: text.replace('"format": 3', '"format": 4', 1), "has format 4"),
        (lambda text: text.replace('"entries"', '"findings"'), "is not a baseline"),
        (lambda text: text.replace('"write"', '"scribble"'), "is damaged"),
        (lambda text: text.replace(CACHE, "../../elsewhere"), "not the id of a finding"),
    ],
)
def test_a_bad_baseline_is_refused_and_left_alone(cli, spoil, message):
    write = Step("write", ("{run}acme",), "{run}note", 1)
    write_baseline(Baseline(entries=(Finding(id=CACHE, clause="", headline="", steps=(write,)).as_trace(),)), FILE)
    FILE.write_text(spoiled := spoil(FILE.read_text()))
    for command in ("check", "baseline"):
        with pytest.raises(SetupError, match=message):
            cli(command, *notes(""), "--baseline", FILE)
    assert FILE.read_text() == spoiled


def test_a_recording_that_ends_early_keeps_the_old_file(cli, monkeypatch):
    recorded(cli, "cache")
    before = FILE.read_bytes()

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("gate_stores.Notes.history", interrupt)
    with pytest.raises(Unreachable, match="no baseline was written"):
        cli("baseline", *notes(""))
    assert FILE.read_bytes() == before


def test_recording_goes_on_until_a_rare_id_has_had_its_chance(monkeypatch):
    seeds = []

    def search(store, settings, listener, baseline, saved):
        seeds.append(settings.seed)
        names = {1: [CACHE], 15: [HISTORY]}.get(len(seeds), [])
        return Outcome(findings=tuple(finding(name, "read") for name in names))

    monkeypatch.setattr("memconform.check.recording.search", search)
    assert {entry.id for entry in record(None, Settings(), NO_BASELINE).entries} == {CACHE, HISTORY}
    assert len(set(seeds)) == 15 + QUIET_ROUNDS


def test_a_small_budget_excuses_nothing(cli):
    cli("check", *notes("cache"))
    cli("baseline", *notes("cache", calls=3), "--quiet-rounds", 1)
    assert json.loads(FILE.read_text())["excused"] == []
    assert cli("check", *notes("cache", calls=3), "--baseline", FILE).exit_code == 3


def finding(name, *operations):
    read = Step("read", ("t",), "k")
    steps = tuple(Step(op, ("t",), "k", branches=((read,),) if op != "read" else ()) for op in operations)
    return Finding(id=name, clause=name.partition("-")[0], headline="", steps=steps)


def verdict(baseline, untested=(), **fields):
    outcome = Outcome(exercised={clause: 1 for clause in CLAUSES if clause not in untested}, **fields)
    return gated_report(outcome, baseline, arguments=["store"], seed=0, out=OUT).verdict


def test_a_known_race_covers_whatever_needs_a_race_and_nothing_else():
    baseline = Baseline(entries=(finding("race.linearizable-overlap", "race").as_trace(),))
    other_face = finding("log.complete-write-log-race", "race", "read")
    assert verdict(baseline, findings=(other_face,)) == "pass"
    assert verdict(baseline, unconfirmed=(other_face,)) == "pass"
    assert verdict(baseline, findings=(finding(CACHE, "read"),)) == "fail"
    assert verdict(baseline, findings=(finding("crash.durable-write", "crash"),)) == "fail"
    assert verdict(baseline, unconfirmed=(finding(CACHE, "read"),)) == "inconclusive"


def test_an_excuse_ends_with_the_faults():
    known = finding(CACHE, "read")
    baseline = Baseline(entries=(known.as_trace(),), excused=("forget.exact",))
    assert verdict(baseline, ["forget.exact"], findings=(known,)) == "pass"
    assert verdict(baseline, ["forget.exact"], stale=(CACHE,)) == "inconclusive"
    assert verdict(replace(baseline, excused=()), ["forget.exact"], findings=(known,)) == "inconclusive"


@pytest.mark.slow
def test_a_race_in_the_baseline_does_not_flap(cli):
    target = "faulty/stale-copy-saved-back", "--max-calls", 2_500
    cli("check", target[0], "--seed", 1, "--max-calls", 100_000, "--fail-fast")
    cli("baseline", *target, "--seed", 1, "--quiet-rounds", 1)
    assert read_baseline(FILE).entries
    for seed in range(2):
        result = cli("check", *target, "--seed", seed, "--baseline", FILE)
        assert all(each["known"] for each in read_report(OUT)["findings"]), result.output
        assert not read_report(OUT)["unconfirmed"]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("fault", ["stale-cache", "log-numbers-restart"])
def test_a_fault_that_cuts_the_opening_short_leaves_no_clause_to_chance(cli, fault, seed):
    """Or a gate would have a verdict on most seeds, and none on a few."""
    cli("check", f"faulty/{fault}", "--seed", seed, "--max-calls", 600)
    report = read_report(OUT)
    assert report["findings"]
    assert [each["id"] for each in report["clauses"] if each["status"] == "not_exercised"] == []
