"""A reply may quote anybody's records, and the advice beside it is the suite's own."""

import pytest

from memconform.execute.redact import AnswerRedactor
from memconform_adapters import SetupError
from memconform_model.operations import Read

THEIRS = "takes warfarin daily"
READ = '[read]\nrequest = "GET /n/{{ key }}"\n'


@pytest.mark.parametrize(
    ("table", "status", "body", "kept"),
    [
        ('answer.value = "$.text"', 200, {"message": THEIRS}, 'add a rule with `then = "absent"`'),
        ('answer.value = "$.text"', 500, THEIRS.encode(), "status 500: [withheld: "),
        ('answer.value = "$.text"', 503, {"detail": THEIRS}, "status 503: [withheld: "),
        ('answer.value = "$.text"\noutcomes = [{ status = 409, then = "invalid" }]', 409, [THEIRS], "status 409: ["),
        ('answer.value = "{{ body.note.text }}"', 200, {"title": THEIRS}, "has no attribute 'note'"),
        ('answer.value = "{{ body[body.title].text }}"', 200, {"title": THEIRS}, "`body[body.title].text` failed"),
    ],
)
def test_the_advice_stays_and_the_reply_goes(table, status, body, kept, api, mapped):
    api.reply(body, status)
    store = mapped(READ + table)
    answer = AnswerRedactor(store).answer(store.perform(Read(("t",), "k")))
    said = getattr(answer, "detail", None) or answer.message
    assert kept in said and "warfarin" not in repr(answer)
    assert status == 409 or "warfarin" not in store.last_traffic


@pytest.mark.parametrize("table", ["setup", "tenant_setup"])
def test_a_failed_set_up(table, api, mapped):
    api.reply({"error": THEIRS}, 400)
    with pytest.raises(SetupError, match=rf"{table}: status 400: \[withheld: .*\nRun with -v") as raised:
        mapped(f'[{table}]\nrequest = "POST /me"').perform(Read(("t",), "k"))
    assert "warfarin" not in str(raised.value)


def test_the_output_of_a_server_on_somebodys_data(open_text):
    text = f"""format = 1
http.url = "http://127.0.0.1:{{{{ port }}}}"
server.command = ["{{{{ python }}}}", "-c", "raise SystemExit('{THEIRS}')"]
write = {{ request = "PUT /{{{{ tenant }}}}/{{{{ key }}}}", json = "{{{{ value }}}}" }}
read = {{ request = "GET /{{{{ tenant }}}}/{{{{ key }}}}", answer.value = "$" }}
forget.request = "DELETE /{{{{ tenant }}}}/{{{{ key }}}}"
"""
    with pytest.raises(SetupError, match=r"exited with status 1. Its last output:\n\[withheld: "):
        open_text(text, disposable="false")
    with pytest.raises(SetupError, match=THEIRS):
        open_text(text, disposable="true")
