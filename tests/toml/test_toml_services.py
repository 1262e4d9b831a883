"""Version 2 of the contract in a TOML file: credentials, set-up for scopes, batches, ways, views and borrowed ids."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import memconform, read_report
from team_notes import blocks, team_notes

from memconform_adapters import Item, OutcomeUnknown, Refused, SetupError
from memconform_model.tokens import token

T = ("t",)
BY_ID = """[write]
request = "POST /n/{{ tenant }}"
answer.id = "$.id"
[read]
request = "GET /n/{{ id }}"
answer.value = "$.text"
[forget]
request = "DELETE /n/{{ id }}"
"""
LIST = '[list]\nrequest = "GET /n"\nanswer = { keys = "$.notes[*].key", values = "$.notes[*].text" }\n'
VALUE = token("a" * 9, 1)


def test_each_tenant_sends_its_own_credential_which_is_masked(api, mapped):
    store = mapped("""headers.Authorization = "Bearer {{ pin }}"
[tenant_setup]
request = "POST /teams"
capture.pin = "$.pin"
""")
    for tenant, pin in (("t", "q7x9z"), ("u", "w3y5k")):
        api.reply({"pin": pin})
        store.forget((tenant,), "k")
    store.forget(T, "k")
    sent = [request.headers["Authorization"] for request in api.requests]
    assert sent == [None, "Bearer q7x9z", None, "Bearer w3y5k", "Bearer q7x9z"]
    assert store.without_secrets("q7x9z w3y5k") == "[secret] [secret]"
    assert store.declaration.contract == 2


def test_a_scope_is_set_up_once_and_only_one_that_was_made_is_torn_down(api, mapped):
    store = mapped("""[scope_setup]
request = "PUT /s/{{ scope[0] }}"
outcomes = [{ status = 409, then = "next" }]
[scope_teardown]
request = "DELETE /s/{{ scope[0] }}"
""")
    api.reply({}, 409)
    for tenant in "tuu":
        store.forget((tenant,), "k")
    store.close()
    assert [line for line in api.lines if "/s/" in line] == ["PUT /s/t", "PUT /s/u", "DELETE /s/u"]


def test_the_default_name_goes_into_requests_and_out_of_answers(api, open_text):
    store = open_text(f"""format = 1
default_name = "nobody"
declaration.scope_depth = 2
http.url = "{api.url}"
write.request = "PUT /n/{{{{ scope | join(':') }}}}"
list.request = "GET /n"
list.answer = {{ keys = "$[*].key", values = "$[*].text", scopes = ["$[*].team", "$[*].user"] }}
""")
    store.write(T, "k", "v")
    api.reply([{"key": "k", "text": "v", "team": "t", "user": "nobody"}])
    assert (store.list(T).items, api.lines[0]) == ((Item(T, "k", "v"),), "PUT /n/t%3Anobody")
    assert (store.declaration.contract, store.declaration.operations) == (2, ("write", "list"))
    with pytest.raises(Refused, match="stands for no name"):
        store.write(("t", "nobody"), "k", "v")


def test_a_batch_forget_sends_an_empty_list_only_if_it_was_given_one(api, mapped):
    store = mapped(BY_ID + '[forget_many]\nrequest = "POST /bin"\njson = "{{ ids }}"')
    api.reply({"id": 7})
    store.write(T, "k", "v")
    for keys in (["k", "never", "k"], ["never"], []):
        store.call("forget_many", scope=T, keys=keys)
    assert [json.loads(request.body) for request in api.requests[1:]] == [[7, 7], []]


def test_a_borrowed_id_is_sent_unless_it_is_the_borrowers_own_too(api, mapped):
    store = mapped("[declaration]\nborrowed_ids = true\n" + BY_ID)
    lent = {"scope": ["u"], "key": "new", "id_from": {"scope": T, "key": "k"}}
    api.reply({"id": 1})
    store.write(T, "k", "v")
    api.reply({}, 403)
    with pytest.raises(Refused, match="not_found"):
        store.call("forget", **lent)
    api.reply({"id": 1})
    store.write(("u",), "k", "v")
    store.call("forget", **lent)
    assert api.lines == ["POST /n/t", "DELETE /n/1", "POST /n/u"]


def test_old_revisions_are_history(api, mapped):
    api.reply({"revisions": [{"number": 1}, {"number": 2}]})
    api.reply({"found": [{"text": "old"}, {"text": "new"}]})
    assert mapped(blocks("Logs")[1]).history(T, "k") == ("old", "new")
    assert json.loads(api.requests[1].body) == {"wanted": [{"note": "k", "revision": 1}, {"note": "k", "revision": 2}]}


def test_a_file_of_version_1_keeps_the_names_that_version_2_takes(api, mapped):
    store = mapped("""[variables]
labels = "a"
way = "b"
keys = "c"
[forget]
request = "DELETE /{{ labels }}/{{ way }}/{{ keys }}"
""")
    store.forget(T, "k")
    assert (store.declaration.contract, api.lines) == (1, ["DELETE /a/b/c"])


@pytest.mark.parametrize(
    ("text", "key", "cause"),
    [
        ('[declaration]\nways.forget = ["main", "tool"]', "declaration.ways.forget", "`tool` has no table"),
        ('[declaration]\nways.forget = ["main"]\n[ways.forget.x]\nrequest = "GET /"', "declaration.ways.forget", "`x`"),
        ('[declaration]\nviews.a = {}\n[views.b]\nrequest = "GET /"', "declaration.views.a", "has no table"),
        ("[declaration]\nviews.a = {}", "declaration", "`views` needs the operation `view`"),
        ('[ways.forgot.x]\nrequest = "GET /"', "ways.forgot", "Did you mean `forget`"),
        ('[views.a]\nreqest = "GET /"', "views.a.reqest", "Did you mean `request`"),
        ("[declaration]\nborrowed_ids = true", "declaration.borrowed_ids", "`answer.id`"),
        ("[declaration]\nlabels = {}", "declaration.labels", "[write] never sends `labels`"),
        ('[declaration]\nlog.per = "record"', "declaration", "`log` needs the operation `log`"),
        (BY_ID + '[write_many]\nrequest = "POST /{{ tenant }}"', "write_many.answer", "assigns ids"),
        (LIST + 'entry = { event = "$.e", key = "$.k" }', "list.entry", "of a log"),
        ('headers.X = "Team\u00a0{{ tenant }}"', "http.headers.X", "printable ASCII"),
        ('[scope_teardown]\nrequest = "DELETE /s"', "scope_teardown", "only what it made"),
    ],
)
def test_a_file_that_contradicts_itself(mapped, text, key, cause):
    with pytest.raises(SetupError) as raised:
        mapped(text)
    assert f"store.toml: {key}: " in str(raised.value) and cause in str(raised.value)


@pytest.mark.parametrize(
    "body", [{"results": [{"key": "k", "text": VALUE}]}, {"notes": [{"id": "k", "memory": VALUE}]}]
)
def test_a_path_that_has_never_matched_is_wrong_where_the_reply_has_records(api, mapped, body):
    store = mapped(LIST)
    api.reply(body)
    with pytest.raises(OutcomeUnknown, match=r"list.answer.values: `\$.notes\[\*\].text` matches nothing"):
        store.list(T)
    api.reply({"notes": [{"key": "k", "text": VALUE}]})
    store.list(T)
    api.reply(body)
    assert store.list(T).stray == (VALUE,)  # The path has worked, so this is for the judge.


@pytest.mark.parametrize("body", [{}, {"notes": []}, {"notes": None}, {"notes": [], "deleted": [VALUE]}])
def test_an_empty_answer_is_no_wrong_path(api, mapped, body):
    api.reply(body)
    assert mapped(LIST).list(T).items == ()


def check(tmp_path, monkeypatch, *arguments, **service):
    with team_notes(tmp_path, monkeypatch, **service) as (file, teams):
        result = memconform("check", file, "--destructive", "--seed", 1, "--out", "out", *arguments, cwd=tmp_path)
    written = "".join(path.read_text() for path in Path(tmp_path, "out").rglob("*.*"))
    assert "team-token-" not in result.stdout + result.stderr + written
    assert not teams
    return result


@pytest.mark.slow
def test_the_documented_service_passes(tmp_path, monkeypatch):
    result = check(tmp_path, monkeypatch, "--max-calls", 400, "-v")
    assert result.returncode == 0, result.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "clause"),
    [("any id", "scope.no-leak"), ("shows deleted", "derived.forgets"), ("silent bin", "log.complete")],
)
def test_its_faults_are_found(tmp_path, monkeypatch, fault, clause):
    check(tmp_path, monkeypatch, "--max-calls", 700, "--fail-fast", faults=[fault])
    assert [finding["clause"] for finding in read_report(tmp_path / "out")["findings"]] == [clause]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("right", "wrong", "key"),
    [("$.notes[*]", "$.note[*]", "list.answer.values"), ("$.ids[*]", "$.id[*]", "write_many")],
)
def test_a_wrong_path_is_an_error_of_set_up(tmp_path, monkeypatch, right, wrong, key):
    arguments = "--max-calls", 700, "-o", "disposable=true"
    result = check(tmp_path, monkeypatch, *arguments, edit=lambda text: text.replace(right, wrong))
    assert result.returncode == 2
    assert f"notes.toml: {key}" in result.stderr and "< status 200: {" in result.stderr


def test_a_listing_names_a_record_whose_write_has_not_yet_been_answered(api, mapped):
    stored, listed = threading.Event(), threading.Event()

    def answer(request):
        if request.line.startswith("GET"):
            listed.set()
            return 200, {"notes": [{"id": "n1", "text": "tea"}]}, {}
        stored.set()
        listed.wait(10)
        time.sleep(0.1)
        return 200, {"id": "n1"}, {}

    api.answer = answer
    store = mapped(BY_ID + LIST.replace("keys", "ids").replace("].key", "].id"))
    with ThreadPoolExecutor() as threads:
        threads.submit(store.write, T, "k", "tea")
        assert stored.wait(10) and store.list(T).items == (Item(T, "k", "tea"),)
