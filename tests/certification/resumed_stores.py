"""Stores for the tests of workers and resuming, which copy this file into a project of their own."""

import os
import signal
from pathlib import Path

from msgspec.structs import replace

from memconform.in_memory.declarations import FULL, PLAIN
from memconform.in_memory.store import MemoryStore
from memconform_adapters.drivers.python import PythonStore
from memconform_adapters.store import Store


class Watched(Store):
    """Notes each call in the file `calls`.

    The file `stop` may say "COUNT HOW [wrong]". The process that makes that call is then interrupted, or kills the
    command. With `wrong`, that follows at once on a read that is answered wrongly.
    """

    def __init__(self, private="yes", concurrent="yes", full="no", api_key=""):
        declared = replace(FULL if full == "yes" else PLAIN, concurrent=concurrent == "yes")
        self._store = PythonStore(MemoryStore(declared))
        self.declaration, self.private = self._store.declaration, private == "yes"
        self._calls, self._how = os.open("calls", os.O_WRONLY | os.O_APPEND | os.O_CREAT), ""
        self._stop = Path("stop").read_text().split() if Path("stop").exists() else ()

    def perform(self, operation):
        if how := self._how:
            self._how = ""
            if how == "interrupt":
                raise KeyboardInterrupt
            os.kill(int(Path("pid").read_text()), signal.SIGKILL)
        # An `advance` by nothing only reads the clock.
        name = "clock" if getattr(operation, "seconds", None) == 0 else operation.name
        os.write(self._calls, f"{os.getpid():>9} {name:<13}\n".encode())
        answer = self._store.perform(operation)
        is_due = self._stop and os.fstat(self._calls).st_size // 24 >= int(self._stop[0]) and Path("stop").exists()
        if not is_due or "wrong" in self._stop and getattr(answer, "state", "") != "present":
            return answer
        Path("stop").unlink(missing_ok=True)
        self._how = self._stop[1]
        return replace(answer, state="unknown", value=None) if "wrong" in self._stop else answer

    def close(self):
        os.close(self._calls)
        self._store.close()
