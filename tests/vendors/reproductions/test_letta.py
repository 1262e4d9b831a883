import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import httpx2
import pytest

pytestmark = pytest.mark.vendor


@pytest.fixture
def database():
    """The URL of a new PostgreSQL with pgvector, on a socket in its own folder."""
    programs = Path(shutil.which("initdb") or pytest.skip("initdb is not on the PATH")).resolve().parent
    with tempfile.TemporaryDirectory() as folder:
        account = {"cwd": folder} | ({"user": "nobody"} if os.geteuid() == 0 else {})
        shutil.chown(folder, account.get("user", os.geteuid()))
        subprocess.run([programs / "initdb", "-D", "data", "-U", "postgres", "-E", "UTF8"], check=True, **account)
        with subprocess.Popen([programs / "postgres", "-D", "data", "-h", "", "-k", folder], **account) as server:
            while subprocess.run([programs / "pg_isready", "-h", folder]).returncode:
                time.sleep(0.1)
            yield f"postgresql+psycopg2://postgres@/postgres?host={folder}&sslmode=disable"
            server.terminate()


@pytest.fixture
def client(database, running, tmp_path):
    # Python runs this before Letta, whose package has no migrations and downloads a tokeniser as it starts.
    (tmp_path / "sitecustomize.py").write_text(
        "import os, nltk, sqlalchemy\n"
        "nltk.download = lambda *_, **__: False\n"
        "from letta.orm import Base\n"
        "with sqlalchemy.create_engine(os.environ['LETTA_PG_URI']).begin() as database:\n"
        "    database.exec_driver_sql('CREATE EXTENSION IF NOT EXISTS vector')\n"
        "    Base.metadata.create_all(database)\n"
    )
    settings = {"LETTA_PG_URI": database, "PGUSER": "postgres", "PYTHONPATH": str(tmp_path), "HOME": str(tmp_path)}
    settings |= {"LETTA_DISABLE_TRACING": "true", "DD_TRACE_ENABLED": "false", "OTEL_SDK_DISABLED": "true"}
    settings |= {name: "" for name in os.environ if name.endswith("_API_KEY")}
    with running("letta server --host 127.0.0.1 --port {port}", **settings) as port:
        yield httpx2.Client(
            base_url=f"http://127.0.0.1:{port}", headers={"Connection": "close"}, trust_env=False, timeout=60
        )


def test_it_fails_on_a_limit_out_of_range(client):
    assert [client.get(f"/v1/archives/?limit={limit}").status_code for limit in (1, -1, 2**63)] == [200, 500, 500]


def test_it_fails_on_a_query_with_no_archive(client):
    assert client.post("/v1/passages/search", json={}).status_code == 200
    assert client.post("/v1/passages/search", json={"query": "tea"}).status_code == 500


def test_its_refusals_have_text_where_the_document_has_a_list(client):
    schemas = client.get("/openapi.json").json()["components"]["schemas"]
    assert schemas["HTTPValidationError"]["properties"]["detail"]["type"] == "array"
    refusal = client.get("/v1/archives/?order=sideways")
    assert refusal.status_code == 422 and isinstance(refusal.json()["detail"], str)
