"""What fuzzing sends to a store that is not disposable."""

import re

import pytest
from fuzzing.http_servers import Correct, serving

from memconform.data.events import Listener
from memconform.data.settings import Settings
from memconform.fuzz import campaign
from memconform.fuzz.campaign import Campaign, fuzz_target
from memconform.fuzz.confinement import is_confined, prefixed
from memconform.fuzz.opening import open_api
from memconform.fuzz.permissions import Permissions
from memconform.fuzz.probes import Probe
from memconform_adapters.reference import ReferenceStore
from memconform_adapters.targets import Target

CONSENT = Permissions(destructive=True)
SCOPE = ["{own}", "{alpha}"]
NAMES = ("scope", "tenant", "key", "keys", "source", "taint", "taints", "labels", "where")


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with (
        serving(Correct, ReferenceStore(tmp_path_factory.mktemp("care") / "kept.db", contract=2)) as server,
        open_api(Target(server.url), CONSENT, Settings(), Listener()) as opened,
    ):
        yield Campaign(opened, Settings())._surveyed


def changed(api, name, /, **fields):
    route = api.routes[f"POST /v1/{name}"]
    return route, Probe(str(route), json=route.examples[0].json | fields)


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        *(("forget", {"key": key}) for key in ("note", "*", "{run}*", "{run}n_te", "{run}", "", 5, None, {}, [])),
        ("forget", {"scope": ["{own}"]}),
        ("forget", {"scope": ["{own}", "alpha"]}),
        ("forget", {"all": True}),
        ("forget_many", {"keys": []}),
        ("forget_scope", {"scope": ["{own}", "{run}%"]}),
        ("write_many", {"records": []}),
        ("write", {"source": "mail"}),
        ("write", {"key": "{run}*"}),
        ("write", {"labels": -1}),
        ("write", {"labels": {"user": "{run}x"}}),
        ("write", {"derived_from": [{"scope": SCOPE, "key": 7}]}),
        ("read", {"key": "note"}),
    ],
)
def test_what_is_not_sent(api, name, fields):
    assert is_confined(*changed(api, name), api) and not is_confined(*changed(api, name, **fields), api)


@pytest.mark.parametrize(
    ("name", "fields", "sent"),
    [
        ("read", {"key": "*"}, {"key": "{run}*"}),
        ("forget", {"key": 5}, {"key": "{run}5"}),
        ("write", {"ttl": -1, "taints": ["mail"]}, {"ttl": -1, "taints": ["{run}mail"]}),
        ("view", {"name": "summary"}, {"name": "summary"}),
    ],
)
def test_a_generated_name_gets_the_prefix(api, name, fields, sent):
    route, probe = changed(api, name, **fields)
    assert prefixed(route, probe, api) == changed(api, name, **sent)[1]
    assert is_confined(route, prefixed(route, probe, api), api)


def names_in(value, is_name=False):
    if isinstance(value, dict):
        return [name for field, each in value.items() for name in names_in(each, is_name or field in NAMES)]
    if isinstance(value, list):
        return [name for each in value for name in names_in(each, is_name)]
    return [str(value)] if is_name and value is not None else []


@pytest.mark.slow
def test_a_whole_run_on_the_wire(tmp_path, monkeypatch):
    class Logs(Correct):
        sent = []

        async def handle(self, call):
            self.sent.append(call)
            return await self.forward(call)

    # Without the search as `check` makes it, which has its own tests.
    monkeypatch.setattr(campaign.MachineMode, "explore", lambda *_: iter(()))
    with serving(Logs, ReferenceStore(tmp_path / "kept.db", contract=2)) as server:
        outcome = fuzz_target(Target(server.url), CONSENT, Settings(seed=1, max_calls=2500), Listener())
    assert not (outcome.findings or outcome.stopped or outcome.gaps) and outcome.exercised["wire.rejects-invalid"]
    runs = {
        call.json["scope"][0][:9]
        for call in server.sent
        if call.name == "write" and call.fields.get("value", 0) and "-acme" in str(call.fields.get("scope"))
    }
    names = {name for call in server.sent for name in names_in(call.json)}
    assert len(names) > 300 and [name for name in names if not any(run in name for run in runs)] == []
    assert not [call.json for call in server.sent if [] in (call.fields.get("keys"), call.fields.get("records"))]
    deletes = [call for call in server.sent if call.name.startswith("forget")]
    assert len(deletes) > 100 and all(names_in(call.json) for call in deletes)
    assert [
        name for call in deletes for name in names_in(call.json) if not re.fullmatch(r"[A-Za-z0-9-]{11,}", name)
    ] == []
