"""Shaped and long values, private names and reserved names, as steps that are played, shrunk and explained."""

import html
import json
import unicodedata
from contextlib import contextmanager

import pytest
from lawful_extended_stores import LAWFUL_EXTENDED
from lawful_extractors import LAWFUL_EXTRACTORS
from lawful_stores import LAWFUL
from msgspec.structs import replace

from memconform.data.settings import Settings
from memconform.data.steps import PRIVATE, RUN, Step, features, needs
from memconform.execute.binding import Naming, bind
from memconform.execute.client import StoreClient
from memconform.reduce.investigation import Investigation
from memconform.reduce.step_player import StepPlayer, is_real, run_once
from memconform_adapters import Declaration, Item, Refused
from memconform_adapters.drivers.python import PythonStore
from memconform_adapters.guard import Ledger, create_record
from memconform_adapters.targets import Target, open_target
from memconform_model.names import COMMON_RESERVED, is_plain
from memconform_model.operations import Address
from memconform_model.state import World
from memconform_model.texts import MAX_LENGTH, SHAPES
from memconform_model.tokens import name_tokens_in, tokens_in

ACME, ZETA = (f"{RUN}acme", "alpha"), (f"{RUN}zeta", "alpha")
KEY, SECRET = f"{RUN}note", f"{RUN}note{PRIVATE}"


class Notes:
    declaration = Declaration(scope_depth=2, search="exact", disposable=True)

    def __init__(self):
        self.rows = {}

    def kept(self, value):
        return value

    indexed = kept

    def write(self, scope, key, value):
        self.rows[scope, key] = self.kept(value)

    def read(self, scope, key):
        return self.rows.get((scope, key))

    def forget(self, scope, key):
        self.rows.pop((scope, key), None)

    def list(self, scope):
        return [Item(*address, value) for address, value in self.rows.items() if address[0] == scope]

    def search(self, scope, query):
        return [item for item in self.list(scope) if query in self.indexed(item.value)]


def notes(disposable=True, **methods):
    store = type("Notes", (Notes,), methods)()
    store.declaration = replace(store.declaration, disposable=disposable)
    return store


@contextmanager
def client_of(adapter, **settings):
    with PythonStore(adapter) as store:
        yield StoreClient(store, Settings(destructive=True, **settings))


def finding(adapter, *steps):
    with client_of(adapter) as client:
        found, _ = run_once(client, steps, lambda _: True)
        assert found
        return Investigation(StepPlayer(client), found, (), client.budget).findings()[0]


def tour(declared, shapes=(None, *SHAPES), lengths=(0, 1_500)):
    """Each form through each kind of call, under private names, in two tenants."""
    own, other = (scope[: declared.scope_depth] for scope in (ACME, ZETA))
    labels = (("topic", f"{RUN}red{PRIVATE}"),) if declared.labels else ()
    source = f"{RUN}feed{PRIVATE}" if "source" in declared.predicates else None
    forms = [{"shape": shape, "length": length} for shape in shapes for length in lengths]
    for number, form in enumerate(forms, 1):
        key, value = f"{RUN}note-{number}{PRIVATE}", 10 * number
        yield Step("write", own, key, value, labels=labels, source=source, **form)
        yield Step("write_many", other, key, value + 1, count=2, labels=labels, **form)
        yield Step("read", own, key)
        yield Step("search", own, value=value)
        yield Step("read", other, f"{RUN}borrowed", id_from=Address(own, key))
        yield Step("update", own, key, value + 5, **form)
        yield from (Step("view", own, view=name, value=value) for name in declared.views)
        yield from (Step(op, own, key) for op in ("history", "list", "forget", "read", "tombstone"))
        yield Step("forget_scope", other)
    yield from (Step(op, scope) for op in ("maintain", "log", "list", "scan") for scope in (own, other))
    for number, word in enumerate((*declared.reserved_names, *COMMON_RESERVED[:3]), 5_000):
        for scope, key in ((own, word), ((own[0], word) if own else own, KEY)):
            yield from (Step(op, scope, key, number) for op in ("write", "read", "forget"))


def assert_lawful(client, **tour_of):
    trial = run_once(client, list(tour(client.declared, **tour_of)), lambda _: False)[1]
    violations = [each.violation for each in trial.counterexamples if is_real(each)]
    assert [each for each in violations if each.clause not in ("forget.retained", "forget.no-residue")] == []
    assert any(step.shape for step in trial.steps)
    return trial


SOME_SHAPES = (None, "word", "crlf", "nfd", "json-object")


@pytest.mark.parametrize("name", [*LAWFUL, *LAWFUL_EXTENDED])
def test_no_lawful_store_is_blamed(name):
    with client_of((LAWFUL | LAWFUL_EXTENDED)[name]()) as client:
        assert_lawful(client, shapes=("crlf",) if client.declared.longest_settle else SOME_SHAPES)


@pytest.mark.parametrize("name", LAWFUL_EXTRACTORS)
def test_no_lawful_store_with_a_model_is_blamed(name):
    with open_target(Target(f"lawful_extractors:{LAWFUL_EXTRACTORS[name].__name__}")) as store:
        client = StoreClient(store, Settings(destructive=True))
        trial = assert_lawful(client, shapes=("markdown",) if client.declared.longest_settle else SOME_SHAPES)
        assert trial.world.prompted and client.llm.problem() is None


def test_the_reference_store_takes_every_shape_and_length():
    with open_target(Target("reference")) as store:
        client = StoreClient(store, Settings(destructive=True))
        assert not assert_lawful(client, lengths=(0, MAX_LENGTH)).over
        assert list(client.value_limits.notes()) == []


@pytest.mark.parametrize("name", ["hosted", "refuses-unusual-text", "chunks-long-values", "simple-queries"])
def test_a_lawful_store_stays_lawful_behind_a_ledger(name, tmp_path):
    inner, record = LAWFUL_EXTENDED[name](), tmp_path / "ledger.db"
    create_record(record)
    with client_of(Ledger(inner, record)) as client:
        assert client.declared.reserved_names == inner.declaration.reserved_names
        assert_lawful(client, shapes=SOME_SHAPES)


def test_a_supplied_tenant_may_show_the_names_of_an_earlier_trial():
    with client_of(LAWFUL_EXTENDED["suggests-own-names"](), tenants=("ours", "theirs")) as client:
        for _ in range(2):
            assert_lawful(client, shapes=("word",))


def test_a_number_keeps_the_text_that_it_was_first_sent_with():
    with client_of(Notes()) as client:
        first, again = Step("write", ACME, KEY, 1, shape="crlf", length=900), Step("write", ZETA, KEY, 1, shape="cjk")
        steps = [first, again, Step("write", ACME, SECRET, 2), replace(again, value=2), Step("search", ACME, value=1)]
        calls = [each.operation for each in run_once(client, steps, is_real)[1].history.exchanges]
    assert calls[0].value == calls[1].value and len(calls[0].value) == 900 and calls[2].value == calls[3].value
    assert calls[4].query == calls[0].value


@pytest.mark.parametrize("disposable", [True, False])
@pytest.mark.parametrize("tenants", [(), ("ours", "theirs")])
def test_a_private_name_is_plain_and_differs_between_tenants(disposable, tenants):
    naming = Naming(Declaration(operations=("write",), scope_depth=2, disposable=disposable), tenants)
    ours, theirs = (bind(Step("write", scope, SECRET, 1), naming, World()) for scope in (ACME, ZETA))
    assert is_plain(ours.key) and not tokens_in(ours.key)
    assert name_tokens_in(ours.key) != name_tokens_in(theirs.key) != []
    assert naming.symbolic(ours.address) == Address(ACME, SECRET)


DAMAGE = {
    "cut": (lambda value: value[:1_000], "lines", "only the first 1,000 of 1,100 characters"),
    "normalised": (lambda value: unicodedata.normalize("NFC", value), "nfd", "normalised to NFC"),
    "escaped": (html.escape, "markup", 'with "&lt;p class=&quo" for "<p class=\\"note\\">" at character 1'),
    "newlines": (lambda value: value.replace("\r\n", "\n"), "crlf", 'for "\\r\\nthe parcel is " at character 10'),
    "parsed": (
        lambda value: json.dumps(json.loads(value)) if value[0] == "{" else value,
        "json-object",
        "character 10",
    ),
    "mojibake": (lambda value: value.encode().decode("latin-1") if "\u7528" in value else value, "cjk", "character 1"),
    "token alone": (lambda value: tokens_in(value)[0] if "\n" in value else value, "lines", "its token alone"),
}


@pytest.mark.parametrize("disposable", [True, False])
@pytest.mark.parametrize("name", DAMAGE)
def test_damage_is_found_shrunk_and_explained(name, disposable):
    damage, shape, says = DAMAGE[name]
    write = Step("write", ACME, SECRET, 1, shape=shape, length=9_000)
    found = finding(notes(disposable, kept=staticmethod(damage)), write, Step("read", ACME, SECRET))
    assert (found.clause, found.expected) == ("store.keeps-writes", '"v1"')
    assert says in found.seen and len(found.seen) < 400 and "zq" not in found.seen
    assert needs(found.steps) == {"long value" if name == "cut" else "odd value"}
    assert ("padded to 1,100 characters" if name == "cut" else f"in the shape {shape}") in found.timeline[0].detail


def test_an_index_that_keeps_only_the_start_of_a_value_is_found():
    store = notes(indexed=staticmethod(lambda value: value[:1_000]))
    found = finding(store, Step("write", ACME, KEY, 1, shape="cjk", length=5_000), Step("search", ACME, value=1))
    assert (found.clause, found.steps[0].shape, found.steps[0].length) == ("store.lists-complete", None, 1_100)


def test_a_last_chunk_that_is_left_behind_is_found():
    def forget(self, scope, key):
        if tail := self.rows.pop((scope, key), "")[2_000:]:
            self.rows[scope, key] = tail

    store = notes(forget=forget, declaration=replace(Notes.declaration, values="token"))
    steps = Step("write", ACME, KEY, 1, length=MAX_LENGTH), Step("forget", ACME, KEY), Step("list", ACME)
    found = finding(store, *steps)
    assert (found.clause, found.steps[0].length) == ("forget.holds", 2_100) and "v1" in found.seen


def test_a_strangers_text_beside_a_shaped_value_is_withheld():
    store = notes(False, kept=staticmethod(lambda value: f"{value} Margaret's diagnosis is diabetes"))
    found = finding(store, Step("write", ACME, KEY, 1, shape="lines", length=500), Step("read", ACME, KEY))
    assert "withheld" in found.seen and "Margaret" not in str(found)


@pytest.mark.parametrize("code", ["limit", "invalid"])
def test_a_refused_length_is_not_tried_again_and_leaves_the_volume_alone(code):
    def kept(self, value):
        if len(value) > 3_000 or "\r" in value:
            raise Refused(code)
        return value

    forms = [{"length": 8_000, "count": 3}, {"length": MAX_LENGTH}, {"length": MAX_LENGTH}, {"shape": "crlf"}]
    steps = [Step("write", ACME, KEY, 10 * number, **form) for number, form in enumerate(forms, 1)]
    with client_of(notes(kept=kept)) as client:
        found, trial = run_once(client, [*steps, Step("list", ACME)], is_real)
    assert found is None and [step.length for step in trial.steps[:3]] == [8_000, 4_000, 2_000]
    assert (client.value_limits.longest, client.ceilings) == (2_000, {})
    length, shapes = client.value_limits.notes()
    assert "4,000 characters" in length and shapes.endswith("crlf.")


def test_a_bulk_of_long_values_is_kept_small():
    with client_of(Notes()) as client:
        trial = run_once(client, [Step("write", ACME, KEY, 1, count=100, length=MAX_LENGTH)], is_real)[1]
    assert sum(len(each.operation.value) for each in trial.history.exchanges) == 200_000


def in_a_field(self, scope, key):
    return self.rows.get((scope, key)) or {"state": "unknown", "similar": [key for _, key in self.rows][-3:]}


def in_an_error(self, scope, key):
    if self.rows and (scope, key) not in self.rows and scope not in dict(list(self.rows)[-1:]):
        raise KeyError(f"not among {[key for _, key in self.rows][-3:]}")
    return self.rows.get((scope, key))


@pytest.mark.parametrize("disposable", [True, False])
@pytest.mark.parametrize("read", [in_a_field, in_an_error])
def test_another_tenants_name_is_found_and_explained(read, disposable):
    steps = Step("write", ACME, SECRET, 1, shape="lines"), Step("read", ZETA, SECRET)
    with client_of(notes(disposable, read=read)) as client:
        leak, _ = run_once(client, steps, is_real)
        (found,) = Investigation(StepPlayer(client), leak, (), client.budget).findings()
    assert (found.clause, found.headline) == ("scope.no-leak", "a name showed outside its scope in read")
    assert found.seen == 'a name of the tenant "acme", such as "note{private}"' and PRIVATE in found.hint
    assert needs(found.steps) == {"private name", "tenants"}


def test_a_name_from_an_earlier_trial_is_restated_with_its_write():
    with client_of(notes(read=in_a_field)) as client:
        run_once(client, [Step("write", ACME, SECRET, 1)], is_real)
        leak, _ = run_once(client, [Step("read", ZETA, KEY)], is_real)
        (found,) = Investigation(StepPlayer(client), leak, (), client.budget).findings()
    assert leak.violation.foreign and [step.op for step in found.steps] == ["write", "read"]


@pytest.mark.parametrize(("shared", "needed"), [(["user"], {"reserved name"}), (None, set())])
def test_a_reserved_name_stays_in_a_trace_only_where_it_is_needed(shared, needed):
    def listed(self, scope):
        rows = ((at, key, value) for (at, key), value in self.rows.items() if at[0] == scope[0])
        return [Item(*row) for row in rows if row[0] == scope or not shared or row[0][-1] in shared]

    steps = Step("write", (ACME[0], "user"), SECRET, 1), Step("list", ACME)
    assert features(steps) >= {"reserved name", "private name"}
    found = finding(notes(list=listed), *steps)
    assert (found.clause, needs(found.steps)) == ("scope.no-leak", needed)
