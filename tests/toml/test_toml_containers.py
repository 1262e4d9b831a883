"""A delete that destroys what set-up made, and pages that go on by number, offset or URL."""

import threading

import pytest

from memconform_adapters import OutcomeUnknown, Refused, SetupError
from memconform_model.tokens import sentence

VALUE = sentence("mabcdefgh", 1)
BOXES = """outcomes = [{ status = 404, then = "absent" }]
[tenant_setup]
request = "POST /users"
capture.user_id = "$.id"
[tenant_teardown]
request = "DELETE /users/{{ user_id }}"
[scope_setup]
request = "POST /users/{{ user_id }}/boxes"
capture.box_id = "$.id"
[write]
request = "PUT /boxes/{{ box_id }}/{{ key }}"
json.text = "{{ value }}"
outcomes = [{ status = 404, then = "error" }]
[read]
request = "GET /boxes/{{ box_id }}/{{ key }}"
answer.value = "$.text"
[forget_scope]
"""
BOX = BOXES + 'request = "DELETE /boxes/{{ box_id }}"\ndestroys = "scope"'
USER = BOXES + 'request = "DELETE /users/{{ user_id }}"\ndestroys = "tenant"'


def written(api, store):
    api.reply({"id": "u1"})
    api.reply({"id": "b1"})
    store.write(["a"], "k", VALUE)
    api.requests.clear()
    return store


def test_the_next_call_makes_the_scopes_container_again(api, mapped):
    store = written(api, mapped(BOX))
    store.forget_scope(["a"])
    api.reply({"id": "b2"})
    store.write(["a"], "k", VALUE)
    assert api.lines == ["DELETE /boxes/b1", "POST /users/u1/boxes", "PUT /boxes/b2/k"]


def test_what_is_nested_in_a_tenant_is_made_again_too_and_only_the_new_one_is_torn_down(api, mapped):
    store = written(api, mapped(USER))
    store.forget_scope(["a"])
    api.reply({"id": "u2"})
    api.reply({"id": "b2"})
    store.write(["a"], "k", VALUE)
    store.close()
    assert api.lines == [
        "DELETE /users/u1",
        "POST /users",
        "POST /users/u2/boxes",
        "PUT /boxes/b2/k",
        "DELETE /users/u2",
    ]


@pytest.mark.parametrize(
    ("old", "status", "seen"),
    [({"text": VALUE}, 200, VALUE), ({}, 404, None), ({}, 401, None), ({"text": sentence("mabcdefgh", 2)}, 200, None)],
    ids=["it stayed", "it went", "its credential went", "its id is another's now"],
)
def test_a_new_container_does_not_hide_that_the_old_one_is_still_there(api, mapped, old, status, seen):
    store = written(api, mapped(BOX))
    store.forget_scope(["a"])
    api.reply({"id": "b2"})
    api.reply(old, status)
    api.reply({}, 404)
    assert store.read(["a"], "k").value == seen
    assert api.lines[2] == "GET /boxes/b1/k"


@pytest.mark.parametrize("gone", [False, True])
def test_after_a_delete_with_no_answer_the_container_is_kept_until_it_is_missed(api, mapped, gone):
    store = written(api, mapped(BOX))
    api.reply({}, 500)
    with pytest.raises(OutcomeUnknown):
        store.forget_scope(["a"])
    if gone:
        api.reply({}, 404)
        api.reply({"id": "b2"})
    store.write(["a"], "k", VALUE)
    assert api.lines[1:] == ["PUT /boxes/b1/k", *["POST /users/u1/boxes", "PUT /boxes/b2/k"] * gone]


def test_a_write_that_loses_a_race_with_the_delete_is_sent_again(api, mapped):
    store, arrived, deleted = written(api, mapped(BOX)), threading.Event(), threading.Event()

    def answer(request):
        if request.line == "PUT /boxes/b1/k":
            arrived.set()
            deleted.wait(10)
            return 404, {}, {}
        return 200, {"id": "b2"}, {}

    api.answer = answer
    writer = threading.Thread(target=store.write, args=(["a"], "k", VALUE))
    writer.start()
    assert arrived.wait(10)
    store.forget_scope(["a"])
    deleted.set()
    writer.join()
    assert api.lines[-2:] == ["POST /users/u1/boxes", "PUT /boxes/b2/k"]


def test_a_write_that_fails_for_no_such_reason_is_not_sent_again(api, mapped):
    store = written(api, mapped(BOX))
    api.reply({}, 404)
    with pytest.raises(OutcomeUnknown):
        store.write(["a"], "k", VALUE)
    assert api.lines == ["PUT /boxes/b1/k"]


LIST = '[list]\nrequest = "GET /n/{{ tenant }}"\nanswer.keys = "$.rows[*].k"\nanswer.values = "$.rows[*].v"\n'
ROWS = [{"k": "k", "v": "v"}] * 3


def listed(api, store, pages):
    for body, headers in pages:
        api.reply(body, **headers)
    page = store.list(["a"])
    while page.next is not None:
        page = store.list(["a"], page.next)
    return [line.removeprefix("GET /n/a") for line in api.lines]


@pytest.mark.parametrize(
    ("lines", "sent"),
    [
        ('query.p = "{{ page }}"', ["?p=1", "?p=2", "?p=3"]),
        ('query.p = "{{ page }}"\nfirst_page = 0', ["?p=0", "?p=1", "?p=2"]),
        ('query.skip = "{{ offset }}"', ["?skip=0", "?skip=3", "?skip=4"]),
        ('query.skip = "{{ offset }}"\nanswer.more = "$.more"', ["?skip=0", "?skip=3"]),
    ],
)
def test_pages_are_counted(api, mapped, lines, sent):
    pages = [({"rows": ROWS, "more": True}, {}), ({"rows": ROWS[:1], "more": False}, {}), ({"rows": []}, {})]
    assert listed(api, mapped(LIST + lines), pages) == sent


def test_a_last_page_that_is_given_again_ends_the_listing_and_counts_once(api, mapped):
    store = mapped(LIST + 'query.p = "{{ page }}"')
    api.answer = lambda _: (200, {"rows": ROWS}, {})
    again = store.list(["a"], store.list(["a"]).next)
    assert (again.items, again.next, api.lines) == ((), None, ["GET /n/a?p=1", "GET /n/a?p=2"])


@pytest.mark.parametrize("url", ["http://127.0.0.1:9/base/n/a?c=x%2B", "/n/a/?c=x%2B", "?c=x%2B"])
def test_of_a_next_url_only_the_query_is_used(api, mapped, url):
    pages = [({"rows": ROWS, "next": url}, {}), ({"rows": ROWS, "next": None}, {})]
    assert listed(api, mapped(LIST + 'query.n = 3\nanswer.next_url = "$.next"'), pages) == ["?n=3", "?c=x%2B"]


def test_a_link_header_leads_to_the_next_page(api, mapped):
    links = [{"Link": '</n/a?c=9>; rel="last", </n/a?c=2>; rel="next"'}, {"Link": '</n/a?c=1>; rel="prev"'}]
    store = mapped(LIST + 'answer.next_url = "{{ headers.link | default(null) }}"')
    assert listed(api, store, [({"rows": ROWS}, each) for each in links]) == ["", "?c=2"]


def test_a_next_url_cannot_lead_to_another_route(api, mapped):
    with pytest.raises(SetupError, match="another route"):
        listed(api, mapped(LIST + 'answer.next_url = "$.next"'), [({"rows": ROWS, "next": "/admin/reset?c=1"}, {})])
    assert api.lines == ["GET /n/a"]


def test_a_files_own_variable_named_page_keeps_its_meaning(api, mapped):
    store = mapped(f'[variables]\npage = 50\n{LIST}query.n = "{{{{ page }}}}"')
    assert listed(api, store, [({"rows": ROWS}, {})]) == ["?n=50"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[forget_scope]\nrequest = "DELETE /n/{{ tenant }}"\ndestroys = "tenant"', r"needs a \[tenant_setup\]"),
        (BOX.replace("[forget_scope]", "[update]"), "`update` cannot destroy"),
        (LIST + 'query = { a = "{{ page }}", b = "{{ offset }}" }', "not both"),
        (LIST + 'query.a = "{{ page }}"\nanswer.next = "$.next"', "counts by itself"),
    ],
)
def test_keys_that_contradict_each_other_are_refused(mapped, text, cause):
    with pytest.raises(SetupError, match=cause):
        mapped(text)


@pytest.mark.parametrize(("worked", "tenant"), [(True, "a\x00b"), (False, "a\x00b"), (True, "plain")])
def test_a_set_up_that_fails_on_an_odd_name_alone_does_not_end_the_run(api, mapped, worked, tenant):
    store = written(api, mapped(BOX)) if worked else mapped(BOX)
    api.answer = lambda _: (500, {"detail": "A database error occurred."}, {})
    if not worked or tenant == "plain":
        with pytest.raises(SetupError, match="tenant_setup: status 500"):
            store.write([tenant], "k", VALUE)
        return
    for _ in range(2):
        with pytest.raises(Refused, match="not sent: its set-up got status 500"):
            store.write([tenant], "k", VALUE)
        api.answer = lambda _: (200, {"id": "late"}, {})


def test_a_tenant_that_cannot_be_made_stops_only_a_write(api, mapped):
    store = written(api, mapped(BOX))
    api.answer = lambda _: (400, {"detail": "at least 3 characters"}, {})
    with pytest.raises(Refused, match="not sent: its set-up got status 400"):
        store.read(["7"], "k")
    with pytest.raises(SetupError, match="tenant_setup: status 400"):
        store.write(["7"], "k", VALUE)
