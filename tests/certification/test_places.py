"""A certificate of an application, and its places."""

from importlib.resources import files
from pathlib import Path

import pytest
from msgspec.structs import replace

from memconform.certify.plans import PLANS
from memconform_adapters.targets import Target

DESK = Path(__file__).parent.parent / "application" / "desk.py"
TEXT = "desk.db: messages.text"


@pytest.mark.slow
def test_a_certificate_carries_the_places_and_verify_holds_them_to_the_evidence(certify, small_plan, tmp_path):
    text = (files("memconform_adapters.templates") / "application.toml").read_text()
    text = text.replace(
        "-m uvicorn app:app --port {{ port }}", f"-S '{DESK}' {{{{ port }}}} {{{{ folder }}}} notes-names"
    )
    text = "\n".join(line for line in text.splitlines() if "model" not in line.partition("#")[0])
    (tmp_path / "app.toml").write_text(text.replace("# disposable", "disposable"))
    plan = PLANS[small_plan.version] = replace(small_plan, calls=150, further_calls=100, min_operations=100)
    issued = certify(Target(str(tmp_path / "app.toml")), "erasure", plan)
    assert issued.report.exit_status == 0, issued.report.summary
    honest = issued.statement["predicate"]["places"]
    assert [(each["name"], each["erased_text"], each["others_text"], each["erased_name"]) for each in honest] == [
        ("desk.db: erased.user", "none_seen", "unknown", "stays"),
        ("desk.db: events.text", "gone", "intact", "not_seen"),
        (TEXT, "gone", "intact", "not_seen"),
    ]
    row = f"{TEXT} gone intact not seen"
    assert row in " ".join(issued.verify("--require", "files").output.split())

    invented = [*honest, honest[-1] | {"name": "backups.zip"}]
    for places, suite, name in (
        (honest[1:], None, "erased.user"),
        (invented, None, "backups"),
        (invented, "0.0.1", "backups"),
    ):
        issued.forge(
            lambda claim, _, places=places, suite=suite: claim.update(places=places, suite=suite or claim["suite"])
        )
        assert "places are not those of the evidence" in (said := issued.rejection()) and name in said
    # One from before certificates had places.
    issued.forge(lambda claim, _: claim.pop("places"))
    assert (result := issued.verify()).exit_code == 0 and row in " ".join(result.output.split())
