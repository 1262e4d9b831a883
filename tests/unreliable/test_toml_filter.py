"""The filter `| unreliable`, on a server whose back end is another."""

import tomllib
from pathlib import Path

import pytest

from memconform_adapters import OutcomeUnknown, SetupError
from memconform_adapters.targets import Target, open_target, open_toml
from memconform_model.failures import Failure, Outage

FILE = Path(__file__).with_name("front.toml")


def opened(old="", new="", **options):
    text = FILE.read_text()
    assert old in text
    return open_toml(tomllib.loads(text.replace(old, new)), FILE, Target(str(FILE), options))


@pytest.mark.slow
def test_a_started_servers_back_end_fails_also_after_a_restart_and_a_kill():
    with open_target(Target(str(FILE))) as store:
        assert store.backends.names == ["http"] and "correct-horse" in store.secrets
        for key, disturb in enumerate([list, lambda: store.restart("t"), lambda: (store.kill(), store.revive())]):
            disturb()
            for when, left in (("before", None), ("after", "text")):
                failure = Failure("http", 1, when)
                with store.backends.watching(failure) as watch, pytest.raises(OutcomeUnknown):
                    store.write(["t"], str(key), "text")
                assert (watch.uses, watch.outage) == ({"http": 1}, Outage(failure, "PUT"))
                assert store.read(["t"], str(key)).value == left


def test_with_the_users_own_server_there_is_no_back_end():
    with opened(
        'notes = "', 'db = "{{ \'redis://127.0.0.1:1\' | unreliable }}"\nnotes = "', url="http://127.0.0.1:1"
    ) as store:
        assert store.backends is None


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("notes | unreliable", "'redis://x:' ~ ports.notes | unreliable", r"server\[1\].command.*Put brackets"),
        ("notes | unreliable", "env.NO_SUCH_NAME | unreliable", "NO_SUCH_NAME is not set"),
        ("notes | unreliable", "'acme://127.0.0.1' | unreliable", "acme URL that needs a port"),
        ("notes | unreliable", "notes | unreliable('')", "name for `unreliable`"),
        ("notes | unreliable", "zzz | unreliable", r"Known here: [\w, ]+$"),
        ('url = "http://127.0.0.1:{{ port }}"', 'url = "{{ notes | unreliable }}"', "http.url.*the suite's own way"),
        ('ready = "tcp://127.0.0.1:{{ ports.notes }}"', 'ready = "{{ notes | unreliable }}"', "ready.*suite's own way"),
    ],
)
def test_a_wrong_use_is_named(old, new, said):
    with pytest.raises(SetupError, match=said) as raised:
        opened(old, new)
    assert "correct-horse" not in str(raised.value)


def test_a_call_takes_a_relay_from_a_variable():
    with opened(
        '"{{ value }}"', '"{{ notes | unreliable }}"', url="http://127.0.0.1:1", notes="http://a.test"
    ) as store:
        pytest.raises(SetupError, store.write, ["t"], "k", "v").match(r"write.json.text.*under \[variables\]")
