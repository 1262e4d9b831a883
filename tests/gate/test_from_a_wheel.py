"""The gate in a separate project, with memconform installed from its wheel into a new environment.

`GATE_SEEDS=20` tries the baseline on more seeds than CI has time for.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

UV = shutil.which("uv") or shutil.which("uv", path=Path(sys.executable).parent)

pytestmark = [pytest.mark.vendor, pytest.mark.skipif(not UV, reason="needs uv, and a package index")]

ASYNC_FIXTURE = """
import asyncio
import pytest_asyncio
from gate_stores import Notes
from memconform.plugin import store_tests

class OnOneLoop(Notes):
    async def read(self, scope, key):
        assert asyncio.get_running_loop() is self.loop
        return super().read(scope, key)

@pytest_asyncio.fixture
async def store():
    adapter = OnOneLoop()
    adapter.loop = asyncio.get_running_loop()
    yield adapter
    await asyncio.sleep(0)

test_memory = store_tests(fixture="store", max_calls=500)
"""


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run([UV, "build", "-q", "--wheel", "--out-dir", folder, ROOT], check=True)
    subprocess.run([UV, "venv", "-q", "--python", sys.executable, folder / "venv"], check=True)
    install = [UV, "pip", "install", "-q", "--python", folder / "venv", *folder.glob("*.whl"), "pytest-asyncio"]
    subprocess.run(install, check=True)
    return folder / "venv" / "bin"


def test_red_green_red_stale(project, programs):
    def gate(faults, *arguments, baseline='baseline = "memconform-baseline.json"'):
        store = f'target = "faulty/{faults}"' if faults else 'target = "reference"'
        Path("pyproject.toml").write_text(f"[tool.memconform]\n{store}\nmax-calls = 3000\n{baseline}\n")
        shutil.rmtree("memconform-out", ignore_errors=True)
        result = subprocess.run([programs / "pytest", *arguments], capture_output=True, text=True)
        return result.returncode, result.stdout

    status, output = gate("stale-cache", "-n", "auto", baseline="")
    assert status == 1 and "1 failed" in output, output
    subprocess.run([programs / "memconform", "baseline", "faulty/stale-cache", "--max-calls", "3000"], check=True)
    for seed in range(int(os.environ.get("GATE_SEEDS", 2))):
        status, output = gate("stale-cache", f"--memconform-seed={seed}")
        assert status == 0 and "1 xfailed" in output, output
    status, output = gate("stale-cache+history-outlives-forget")
    assert status == 1 and "FAIL forget.holds: a forgotten value came back in history" in output, output
    status, output = gate("")
    assert status == 0 and "Stale baseline entry, which no longer fails: forget.holds-forget-read" in output, output


def test_an_async_fixture_keeps_its_loop(project, programs):
    Path("test_memory.py").write_text(ASYNC_FIXTURE)
    Path("pytest.ini").write_text("[pytest]\nasyncio_default_fixture_loop_scope = function\n")
    result = subprocess.run([programs / "pytest", "-Werror"], capture_output=True, text=True)
    assert result.returncode == 0 and "PASS" in result.stdout, result.stdout + result.stderr
