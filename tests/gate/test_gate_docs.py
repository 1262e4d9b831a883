import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

BRIEF_RECORDING = "import memconform.check.recording\nmemconform.check.recording.QUIET_ROUNDS = 1\n"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.slow
def test_the_examples_run(project):
    Path("my_store.py").write_text("from gate_stores import Notes as MyStore\n")
    # The budget is cut, to keep this quick.
    Path("conftest.py").write_text(BRIEF_RECORDING)
    Path("pyproject.toml").write_text(blocks("gate.md", "toml")[0] + "max-calls = 400\nseed = 1\n")
    Path("test_memory.py").write_text(blocks("gate.md", "python")[0])
    lines = "".join([*blocks("gate.md", "sh"), blocks("scale.md", "sh")[0]]).splitlines()
    for program, *arguments in (shlex.split(line, comments=True) for line in lines):
        quick = ["--disable-plugin-autoload", "-p", "memconform"] if program == "pytest" else ["--max-calls", "500"]
        quick += ["--quiet-rounds", "1"] * ("baseline" in arguments)
        result = subprocess.run([sys.executable, "-m", program, *arguments, *quick], capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        assert program != "pytest" or result.stdout.count("PASS") == 2


@pytest.mark.vendor
@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
@pytest.mark.parametrize("page", ["gate.md", "scale.md"])
def test_the_workflows_pass_actionlint(page):
    [workflow] = blocks(page, "yaml")
    result = subprocess.run(["actionlint", "-"], input=workflow, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
