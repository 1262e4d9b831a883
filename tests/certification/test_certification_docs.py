"""Runs the commands of docs/certification.md, under the real plan."""

import re
import shlex

import pytest
from support import ROOT, memconform, read_report

pytestmark = pytest.mark.slow


def test_the_vendor_certifies_and_the_buyer_verifies(tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "certification.md").read_text(), re.DOTALL)
    for line in "".join(blocks).splitlines():
        result = memconform(*shlex.split(line)[1:], cwd=tmp_path)
        assert result.returncode == 0, result.stdout + result.stderr
    assert "VERIFIED: profile erasure under plan 4, with its storage searched." in result.stdout
    assert read_report(tmp_path / "certified")["calls"] >= 20_000


def test_a_faulty_store_gets_reports_and_no_certificate(tmp_path):
    memconform("keygen", cwd=tmp_path)
    command = ["certify", "faulty/replay-resurrects", "--profile", "core", "--key", "private-key.pem", "--out", "out"]
    assert memconform(*command, cwd=tmp_path).returncode == 1
    written = {path.name for path in (tmp_path / "out").iterdir()}
    assert written == {"report.json", "report.html", "report.md", "junit.xml", "findings", "unfinished"}
