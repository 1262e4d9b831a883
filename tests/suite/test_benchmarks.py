"""The benchmarks use the suite's inner parts, and break when those change. These ones can be run briefly."""

import subprocess
import sys
from pathlib import Path

import pytest

RUNS = {
    "outage_faults.py --seeds 1 --replays 1 keeps-cache-placeholder": "1 of 1 replays",
    "detection.py --seeds 1 --textbook-seeds 0 --jobs 1 stale-cache": "Missed, with the number of seeds: none",
    "false_alarms.py --model --calls 4000 --jobs 1": "0 findings, 0 not passed",
    "flapping.py --seeds 1 --max-calls 500 faulty/stale-cache": "0 of 1 runs were not green",
    "ledger.py faults stale-cache": "stale-cache: contained",
    "ledger.py stress --races 5 --kills 1": "race.linearizable: 5 histories, 0 violations",
    "speed.py --calls 100 --rounds 1": "as fast as the textbook machine",
    "stress.py --races 5 --kills 1 --scans 1": "race.linearizable: 5 histories, 0 violations",
}


@pytest.mark.slow
@pytest.mark.parametrize("command", RUNS)
def test_a_short_run_ends_with_its_figure(command):
    folder = Path(__file__).parents[1] / "benchmarks"
    done = subprocess.run([sys.executable, *command.split()], cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert RUNS[command] in done.stdout
