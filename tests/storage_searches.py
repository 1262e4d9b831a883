"""What the tests of storage share."""

import contextlib
import shutil
import tempfile
from pathlib import Path

from memconform.storage.request import Request
from memconform.storage.worker import searched
from memconform_adapters.drivers.server_process import ServerProcess, free_port, is_listening
from memconform_adapters.stand_in.embeddings import embed
from memconform_adapters.vector_marks import LENGTH, Mark
from memconform_model.tokens import tokens_in

RUN, TOKEN = "mabcdefgh", "zqmabcdefghv000007"
TEXT = f"Remember that the door code is {TOKEN}."


def mark_of(text, size):
    return Mark(tuple(embed(text, size)[:LENGTH]), tuple(tokens_in(text)))


def look(*where, **fields):
    """Searches paths and URLs, as a run would."""
    roots, urls = ([str(each) for each in where if isinstance(each, str) == is_url] for is_url in (False, True))
    return searched(Request(tuple(roots), RUN, databases=tuple(urls), **fields))


def holding(found, field="tokens"):
    return {place.name: getattr(place, field) for place in found.places if getattr(place, field)}


@contextlib.contextmanager
def throwaway_redis(password):
    port, program = free_port(), shutil.which("redis-server")
    assert program, "redis-server is not installed"
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("wb") as log:
        command = [program, "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--requirepass", password]
        server = ServerProcess(command, log, cwd=folder)
        try:
            assert server.wait_until(lambda: is_listening(f"tcp://127.0.0.1:{port}")), server.last_output()
            yield f"redis://:{password}@127.0.0.1:{port}/0"
        finally:
            server.stop()
