"""Each test here shows one scoreboard finding with the vendor's API alone, and asserts the wrong behaviour.

So a test that starts to fail means that the vendor has fixed something. memconform at most starts a server.
"""

import pytest

import memconform_adapters.vendors  # noqa: F401  Switches off telemetry.


@pytest.fixture
def on_disk(tmp_path):
    return lambda text: any(text.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
