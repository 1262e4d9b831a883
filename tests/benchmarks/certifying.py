"""How much faster `memconform certify` is with 8 workers, and how many calls a kill adds.

python tests/benchmarks/certifying.py speed|kills [--scale FRACTION] [--latency SECONDS]

Both run a SCALED-DOWN plan unless --scale is 1: with the real one, one worker takes 50 minutes.
Times are by the clock on the wall, start-up included.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec.structs import replace

from memconform.certify.keys import write_key_pair
from memconform.in_memory.declarations import FULL
from memconform.in_memory.store import MemoryStore
from memconform_adapters.drivers.python import PythonStore
from memconform_adapters.store import Store

SMALL_CERTIFY = Path(__file__).resolve().parents[1] / "certification" / "small_certify.py"
PLAN_CALLS = 20_000


class Distant(Store):
    """A lawful store in memory, some way off. It adds a byte to the file `calls` for each call."""

    def __init__(self, latency, private):
        self._store, self._latency = PythonStore(MemoryStore(replace(FULL, concurrent=True))), float(latency)
        self.declaration, self.private = self._store.declaration, private == "yes"
        self._calls = os.open("calls", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def perform(self, operation):
        os.write(self._calls, b".")
        time.sleep(self._latency)
        return self._store.perform(operation)

    def close(self):
        os.close(self._calls)
        self._store.close()


def certified(scale, latency, workers, private="yes", kill_at=None):
    """The seconds, the calls that the store got, and the report's depth."""
    with tempfile.TemporaryDirectory() as name:
        folder, program = Path(name), [sys.executable, SMALL_CERTIFY, str(scale)]
        write_key_pair(folder / "private.pem", folder / "public.pem")
        (calls := folder / "calls").touch()
        target = [f"{Path(__file__).resolve()}:Distant", "-o", f"latency={latency}", "-o", f"private={private}"]
        command = [*program, "certify", *target, "--profile", "erasure", "--key", "private.pem", "-n", str(workers)]
        started = time.monotonic()
        if kill_at:
            with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
                while calls.stat().st_size < kill_at * scale * PLAN_CALLS and run.poll() is None:
                    time.sleep(0.01)
                run.kill()
        done = subprocess.run([*command, *["--resume"] * bool(kill_at)], cwd=folder, capture_output=True, text=True)
        seconds, verify = time.monotonic() - started, ["memconform-out/certificate.json", "--public-key", "public.pem"]
        if done.returncode or subprocess.run([*program, "verify", *verify], cwd=folder, capture_output=True).returncode:
            sys.exit(f"no valid certificate with {workers} workers: {done.stdout}{done.stderr}")
        depth = json.loads((folder / "memconform-out" / "report.json").read_text())["depth"]
        return seconds, calls.stat().st_size, f"{depth['covered']} combinations, volume {depth['largest_volume']:,}"


def speed(scale, latency):
    # The single worker mostly waits, so it runs beside the others.
    with ThreadPoolExecutor(1) as pool:
        one = pool.submit(certified, scale, latency, 1)
        rows = {f"8, {name}": certified(scale, latency, 8, flag) for name, flag in (("apart", "yes"), ("shared", "no"))}
    print("| Workers | Seconds | Speed-up | Calls | Depth |\n|---|---|---|---|---|")
    for label, (seconds, calls, depth) in ({"1": one.result()} | rows).items():
        print(f"| {label} | {seconds:.0f} | {one.result()[0] / seconds:.2f} | {calls:,} | {depth} |")


def kills(scale, latency):
    print("| Workers | Killed at | Calls in all | Beyond the plan's | Depth |\n|---|---|---|---|---|")
    for workers, kill_at in ((1, 0.5), (8, 0.3), (8, 0.8)):
        _, calls, depth = certified(scale, latency, workers, kill_at=kill_at)
        print(f"| {workers} | {kill_at:.0%} | {calls:,} | {calls / scale / PLAN_CALLS - 1:.1%} | {depth} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "kills"])
    parser.add_argument("--scale", type=float, default=0.25, help="multiplies the plan's budgets")
    parser.add_argument("--latency", type=float, default=0.15)
    options = parser.parse_args()
    scale = options.scale
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, {options.latency * 1000:g} ms a call.")
    print("The real plan.\n" if scale == 1 else f"A plan scaled down to {scale * PLAN_CALLS:,.0f} calls.\n", flush=True)
    {"speed": speed, "kills": kills}[options.what](scale, options.latency)
