"""Files that release 5338229 made open whole in this version. `make_data_5338229.py` made them."""

import lzma
import shutil
from pathlib import Path

import pytest
from released.test_released_files import BUDGET, FAULTY, HERE, SOUND, read, run
from support import read_report

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(HERE / "data-5338229", tmp_path, dirs_exist_ok=True)
    shutil.copy(HERE / "subjects.py", tmp_path)
    for packed in tmp_path.rglob("*.xz"):
        packed.with_suffix("").write_bytes(lzma.decompress(packed.read_bytes()))
    monkeypatch.chdir(tmp_path)


def test_a_trace():
    assert read("trace.json")["format"] == 2
    assert "FAIL forget.holds" in run(1, "replay", "trace.json", FAULTY)
    run(0, "replay", "trace.json", SOUND)


def test_a_baseline_and_a_report_accept_their_fault():
    before = Path("baseline.json").read_bytes()
    run(0, "baseline", "--from", "report.json", "--baseline", "new.json")
    for baseline in ("baseline.json", "new.json"):
        run(0, "check", FAULTY, "--baseline", baseline, "--seed", 2, *BUDGET, "--out", "out")
        assert read_report("out")["findings"] and not read_report("out")["stale"]
    assert Path("baseline.json").read_bytes() == before


def test_shards_merge():
    run(0, "merge", "shards", "--out", "out")
    assert read_report("out")["search_calls"] == 1_200


@pytest.mark.parametrize("store", ["Accounts", "Chats"])
def test_the_certificate_of_a_lawful_store_verifies(store):
    output = run(0, "verify", f"{store}/certificate.json", "--public-key", "public-key.pem", "--require", "delete-user")
    assert "VERIFIED: profile erasure under plan 3, by its API alone." in output


def test_that_of_a_store_whose_delete_takes_everybody_is_refused():
    output = run(1, "verify", "ClearsAllChats/certificate.json", "--public-key", "public-key.pem")
    assert "no other tenant's record was seen to outlast `forget_scope`" in output
