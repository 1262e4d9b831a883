"""Makes the files in `data-5338229`. Run it with the Python of an installation of the release, commit 5338229:

    PYTHON tests/released/make_data_5338229.py

The files stand for what users already have, so never make them again with a later version.
"""

import json
import lzma
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

from make_data import HERE, run

DATA = HERE / "data-5338229"


def searches():
    faulty = "subjects:ListsTheForgotten", "--seed", 1, "--max-calls", 600
    run(1, "check", *faulty, "--out", "check")
    shutil.copy("check/report.json", DATA)
    shutil.copy(
        Path("check", json.loads((DATA / "report.json").read_text())["findings"][0]["trace"]), DATA / "trace.json"
    )
    run(0, "baseline", *faulty, "--baseline", DATA / "baseline.json")
    for part in ("1/2", "2/2"):
        run(0, "check", "subjects:Accounts", "--seed", 1, "--max-calls", 1200, "--shard", part, "--out", "parts")
    shutil.copytree("parts/shards", DATA / "shards")


def certificates():
    run(0, "keygen")
    shutil.copy("public-key.pem", DATA)
    for store in ("Accounts", "Chats", "ClearsAllChats"):
        run(0, "certify", f"subjects:{store}", "--profile", "erasure", "--key", "private-key.pem", "--out", store)
        (DATA / store / "evidence").mkdir(parents=True)
        shutil.copy(Path(store, "certificate.json"), DATA / store)
        for file in Path(store).glob("evidence/*.json"):
            (DATA / f"{file}.xz").write_bytes(lzma.compress(file.read_bytes(), preset=9 | lzma.PRESET_EXTREME))


if __name__ == "__main__":
    DATA.mkdir()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        searches()
        certificates()
