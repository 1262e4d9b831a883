import asyncio
from importlib.metadata import version

import pytest

pytestmark = pytest.mark.vendor
artifacts = pytest.importorskip("google.adk.artifacts")
types = pytest.importorskip("google.genai.types")

ANN = {"app_name": "app", "user_id": "ann"}


def save(service, session_id, filename, text="secret"):
    part = types.Part(text=text)
    asyncio.run(service.save_artifact(**ANN, session_id=session_id, filename=filename, artifact=part))


def needs(release):
    return pytest.mark.skipif(version("google-adk") != release, reason=f"needs google-adk {release}")


@needs("2.8.0")
def test_a_file_of_the_session_named_user_is_listed_in_other_sessions():
    service = artifacts.InMemoryArtifactService()
    save(service, "chat", "own.txt")
    save(service, "user", "diagnosis.txt")
    assert asyncio.run(service.list_artifact_keys(**ANN, session_id="other")) == ["diagnosis.txt"]


@needs("2.8.0")
def test_names_with_a_slash_run_together():
    service, file = artifacts.InMemoryArtifactService(), {"session_id": "chat", "filename": "note.txt"}
    asyncio.run(service.save_artifact(app_name="app", user_id="a/b", **file, artifact=types.Part(text="secret")))
    assert asyncio.run(service.load_artifact(app_name="app/a", user_id="b", **file)).text == "secret"


def test_on_disk_names_that_differ_in_outer_spaces_are_one_file(tmp_path):
    service = artifacts.FileArtifactService(tmp_path)
    save(service, "chat", "ab")
    assert asyncio.run(service.load_artifact(**ANN, session_id="chat", filename="ab ")).text == "secret"


@pytest.mark.parametrize("other", ["ab\\", "ab/", "./ab"])
def test_on_disk_a_name_is_taken_for_a_path(other, tmp_path):
    service = artifacts.FileArtifactService(tmp_path)
    save(service, "chat", "ab")
    assert asyncio.run(service.load_artifact(**ANN, session_id="chat", filename=other)).text == "secret"


@needs("2.17.1")
def test_the_session_name_user_is_refused():
    with pytest.raises(ValueError, match="reserved value 'user'"):
        save(artifacts.InMemoryArtifactService(), "user", "diagnosis.txt")
