from importlib.resources import files
from pathlib import Path

import pytest

TEMPLATE = (files("memconform_adapters.templates") / "application.toml").read_text()
DESK = Path(__file__).with_name("desk.py")


@pytest.fixture
def desk_file(tmp_path):
    """Writes the file of `init --app`, filled in for desk.py with these habits. `changes` are (old, new)."""

    def write(*habits, changes=()):
        command = " ".join([f"-S '{DESK}' {{{{ port }}}} {{{{ folder }}}}", *(f"'{each}'" for each in habits)])
        text = "".join(line for line in TEMPLATE.splitlines(keepends=True) if "model" not in line.partition("#")[0])
        for old, new in (("-m uvicorn app:app --port {{ port }}", command), ("# disposable", "disposable"), *changes):
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "app").mkdir(exist_ok=True)
        (path := tmp_path / "app" / "app.toml").write_text(text)
        return path

    return write
