import pytest

from memconform_adapters.guard import create_record


@pytest.fixture
def record(tmp_path):
    create_record(path := tmp_path / "guard.db")
    return path
