"""The machine itself: its first calls, and what it keeps from the store and the working folder."""

import random
import subprocess
import sys

import pytest
from support import memconform, run_check

from memconform.check.search import search
from memconform.data.settings import Settings
from memconform.in_memory.declarations import FULL, PLAIN
from memconform.in_memory.store import MemoryStore
from memconform_adapters.drivers.python import PythonStore


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("declared", "calls"), [(PLAIN, 50), (FULL, 100)])
def test_a_short_run_exercises_every_clause(declared, calls, seed):
    assert run_check(MemoryStore(declared), seed=seed, max_calls=calls).verdict == "pass"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_races_kills_and_files_are_among_the_first_calls(seed, tmp_path):
    result = memconform("check", "--seed", seed, "--max-calls", 300, cwd=tmp_path)
    assert result.returncode == 0 and "not exercised" not in result.stdout


def test_reseeding_never_reaches_a_store():
    numpy, drawn = pytest.importorskip("numpy"), []

    class Draws(MemoryStore):
        def write(self, *arguments):
            drawn.append((random.random(), numpy.random.random()))
            super().write(*arguments)

    random.seed(7), numpy.random.seed(7)
    with PythonStore(Draws(PLAIN)) as store:
        search(store, Settings(max_calls=2_500))
    after = random.random(), numpy.random.random()
    random.seed(7), numpy.random.seed(7)
    assert [*drawn, after] == [(random.random(), numpy.random.random()) for _ in range(len(drawn) + 1)]


SCRIPT = """
import hashlib, re, sys
if sys.argv[1:]:
    import constants
from memconform.check.search import search
from memconform.data.events import ExampleJudged, Listener
from memconform.data.settings import Settings
from memconform_adapters.drivers.python import PythonStore
from memconform.in_memory.declarations import TAGGED
from memconform.in_memory.store import MemoryStore

digest = hashlib.sha256()

def note(event):
    if isinstance(event, ExampleJudged):
        sent = repr([each.operation for each in event.history.exchanges])
        digest.update(sent.replace(event.history.setting.run_id, "").encode())

search(PythonStore(MemoryStore(TAGGED)), Settings(seed=3, max_calls=6000), Listener(note))
print(digest.hexdigest())
"""


@pytest.mark.slow
def test_a_seed_gives_one_search_whatever_is_loaded_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.delenv("HYPOTHESIS_STORAGE_DIRECTORY")
    (tmp_path / "run.py").write_text(SCRIPT)
    # Hypothesis itself draws a number up to 254 for each machine, and may take a literal from 100 on for it.
    numbers = [*range(-300, 100), *range(255, 300)]
    (tmp_path / "constants.py").write_text(f"VALUES = {[*numbers, *(b'%08d' % n for n in range(200))]}")
    digests = {
        subprocess.check_output([sys.executable, "-B", "run.py", *more], cwd=tmp_path) for more in ([], ["more"])
    }
    assert len(digests) == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["constants.py", "run.py"]
