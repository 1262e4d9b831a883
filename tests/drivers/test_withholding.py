"""Of the error of a store that is not disposable, a driver keeps the type, the status and the suite's own text."""

import hashlib
import traceback

import pytest

from memconform.execute.redact import AnswerRedactor
from memconform_adapters import Declaration, OutcomeUnknown, Refused, SetupError, Unreachable
from memconform_adapters.store import Store
from memconform_adapters.targets import Target, open_factory, open_target
from memconform_adapters.withholding import show_withheld
from memconform_model.answers import Refusal, Unanswered
from memconform_model.operations import Read
from memconform_model.tokens import sentence, token, tokens_in

T, THEIRS, RUN = ("t",), "takes warfarin daily", "a" * 9
READ = Read(T, "k")
TOKENS = {token(RUN, number) for number in range(20)}
SAID = f"row ({THEIRS}) clashes with {sentence(RUN, 0)} and {' '.join(sorted(TOKENS))}"


@pytest.fixture(autouse=True)
def viewed():
    show_withheld((lines := []).append)
    yield lines
    show_withheld(None)


def notes(disposable=False, **members):
    plain = dict.fromkeys(("write", "read", "forget"), lambda *_: None)
    return type("Notes", (), {"declaration": Declaration(disposable=disposable), **plain, **members})


def raising(error):
    def method(*_):
        raise error

    return method


def judged_tokens(answer):
    return {*answer.stray, *tokens_in(repr(answer))}


class OnlyInItsText(Exception):
    def __str__(self):
        return SAID


@pytest.mark.parametrize(
    ("method", "kept"),
    [
        (raising(KeyError(SAID)), "KeyError: [withheld: "),
        (raising(OnlyInItsText()), "OnlyInItsText: [withheld: "),
        (raising(Refused("invalid", SAID)), "code='invalid', message='[withheld: "),
        (raising(Refused(SAID)), "code='[withheld: "),
        (lambda *_: [SAID], "`read` must return a str, None or a Reading, and returned [withheld: "),
        (lambda *_: {"state": THEIRS, "row": SAID}, "Invalid enum value [withheld: "),
    ],
)
def test_a_python_adapters_error(method, kept, viewed):
    with open_factory(notes(read=method), Target()) as store:
        answer = store.perform(READ)
    assert "warfarin" not in repr(answer) and kept in repr(answer) and sentence(RUN, 0) in repr(answer)
    assert judged_tokens(answer) == TOKENS and THEIRS in viewed[0]
    with open_factory(notes(disposable=True, read=method), Target()) as store:
        assert THEIRS in repr(store.perform(READ))


def test_the_digest_is_of_the_text_without_secrets(viewed):
    with open_factory(notes(read=raising(OSError(f"{THEIRS} 1234")), secrets=["1234"]), Target()) as store:
        detail = store.perform(READ).detail
    masked = f"{THEIRS} [secret]"
    stand_in = f"[withheld: {len(masked)} characters, sha256 {hashlib.sha256(masked.encode()).hexdigest()[:12]}]"
    assert detail.startswith(f"OSError: {stand_in} (test_withholding.py, line")
    assert viewed == [f"{stand_in} stands for: {masked}"]


@pytest.mark.parametrize(
    ("member", "error"),
    [
        ("__init__", OSError),
        ("read", SetupError),
        ("read", Unreachable),
        ("read", SystemExit),
        ("read", ConnectionRefusedError),
        ("files", OSError),
        ("second_handle", OSError),
        ("close", OSError),
    ],
)
def test_an_error_that_ends_the_run(member, error, viewed):
    with (
        pytest.raises((SetupError, Unreachable), match=rf"{error.__name__}: \[withheld: .*\nRun with -v") as raised,
        open_factory(notes(**{member: raising(error(THEIRS))}), Target()) as store,
    ):
        store.files(), store.second_handle(), store.perform(READ)
    assert THEIRS not in "".join(traceback.format_exception(raised.value)) and THEIRS in viewed[0]


def test_advice_on_options_is_shown_unless_it_may_quote_an_error():
    def passes_on(_):
        try:
            raise OSError(THEIRS)
        except OSError as error:
            raise Unreachable(f"no connection: {error}") from None

    with pytest.raises(Unreachable, match=r"raised Unreachable: \[withheld: "):
        open_factory(notes(__init__=passes_on), Target())
    with pytest.raises(SetupError, match="give a url"):
        open_factory(notes(__init__=raising(SetupError("give a url"))), Target())
    with pytest.raises(SetupError, match="unexpected keyword argument 'colour'"):
        open_factory(notes(__init__=lambda self: None), Target(options={"colour": "red"}))


@pytest.mark.parametrize("error", [Refused("invalid", THEIRS), OutcomeUnknown(THEIRS)])
def test_a_program_that_calls_its_own_store_gets_the_text(error):
    with open_factory(notes(read=raising(error)), Target()) as store:
        with pytest.raises(type(error), match=THEIRS):
            store.read(T, "k")
        with open_factory(notes(read=lambda _, *address: store.read(*address)), Target()) as outer:
            assert THEIRS not in repr(outer.perform(READ))


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (500, SAID.encode()),
        (503, {"message": SAID}),
        (409, {"error": {"code": "tombstoned", "message": SAID}}),
        (400, {"error": {"code": SAID}}),
        (200, {"state": THEIRS, "row": SAID}),
        (200, SAID.encode()),
    ],
)
def test_an_error_over_the_binding(status, body, api):
    api.reply({"operations": ["write", "read", "forget"]})
    api.reply(body, status)
    with open_target(Target(api.url)) as store:
        answer = store.perform(READ)
    assert "warfarin" not in repr(answer) and judged_tokens(answer) == TOKENS
    assert isinstance(answer, Refusal) or answer.detail.startswith(f"status {status}")


@pytest.mark.parametrize("answer", [Unanswered("error", SAID), Refusal("invalid", SAID)])
def test_the_gate_withholds_what_an_unknown_driver_did_not(answer):
    store = type("Own", (Store,), {"declaration": Declaration(), "perform": None})()
    passed = AnswerRedactor(store).answer(answer)
    assert "warfarin" not in repr(passed) and judged_tokens(passed) == TOKENS
