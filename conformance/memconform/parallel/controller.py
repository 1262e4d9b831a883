"""Runs a job's shards on xdist workers, by way of a pytest session that prints nothing."""

import contextlib
import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import execnet
import msgspec
import pytest

from ..data.events import Found, Progress, Traffic
from ..data.outcome import Outcome
from .checkpoints import Checkpoint
from .job import Job
from .shards import typed_outcome
from .tally import Tally

# How long workers get to close their stores and hand in what they have, before xdist ends them.
_STOP_SECONDS = 10.0
# A value is joined to its option, or xdist would take it for a path to translate.
_ARGUMENTS = (
    f"--config-file={os.devnull}",
    "--rootdir=.",
    "--noconftest",
    "--assert=plain",
    "--capture=no",
    "-pxdist.plugin",
    f"-p{__package__}.worker",
    *(f"-pno:{name}" for name in ("terminal", "cacheprovider", "tmpdir", "faulthandler", "warnings", "logging")),
    "--dist=load",
    "--maxschedchunk=1",
    "--max-worker-restart=0",
    # xdist would copy this machine's pytest to the others, which have their own.
    "--override-ini=rsyncignore=/*",
)
# The user's own pytest settings and plugins are for the user's own tests.
_ENVIRONMENT = {"PYTEST_ADDOPTS": "", "PYTEST_PLUGINS": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}


def run_on_workers(job: Job, gateways: Sequence[str], tally: Tally, first: Callable[[], None]) -> None:
    """`first` is run here, while the workers start and before any of them opens the store."""
    controller = _Controller(job, gateways, tally, first)
    with mock.patch.dict(os.environ, _ENVIRONMENT):
        pytest.main([*_ARGUMENTS, *(f"--tx={_for_xdist(each)}" for each in gateways)], [controller])


def _for_xdist(gateway: str) -> str:
    """Without `chdir`, since xdist makes folders of its own where a worker starts. The worker goes there later."""
    if gateway == "popen":
        return gateway
    given = {part.partition("=")[0]: part for part in gateway.split("//")}
    parts = {f"env:{name}": f"env:{name}={value}" for name, value in _ENVIRONMENT.items()}
    return "//".join(part for name, part in (given | parts | given).items() if name != "chdir")


def _name(spec: Any) -> str:
    return f"{spec.id} on {spec.ssh or 'this machine'}"


def _error_of(node: Any) -> str | None:
    """What a worker died of before xdist could brief it. If nobody asks for that, execnet prints its traceback."""
    try:
        if hasattr(node, "channel") and node.channel.isclosed():
            node.channel.waitclose()
    except (execnet.RemoteError, EOFError) as error:
        return str(error).strip().rpartition("\n")[2]
    return None


class _Controller:
    def __init__(self, job: Job, gateways: Sequence[str], tally: Tally, first: Callable[[], None]) -> None:
        self._job, self._gateways, self._tally, self._first = job, gateways, tally, first
        self._specs: Sequence[Any] = ()
        self._channels: list[Any] = []
        self._newest: Any = None
        #: The channels of workers that are in the middle of a shard.
        self._busy: set[Any] = set()

    def pytest_xdist_setupnodes(self, specs: Sequence[Any]) -> None:
        self._specs = specs

    def pytest_configure_node(self, node: Any) -> None:
        # xdist sets the workers up in the order of their specifications.
        node.workerinput["folder"] = execnet.XSpec(self._gateways[len(self._channels)]).chdir
        channel = node.gateway.newchannel()
        channel.setcallback(partial(self._receive, channel), endmarker=None)
        self._channels.append(channel)
        self._newest = node
        node.workerinput |= {"suite": self._job.split.suite, "job": msgspec.json.encode(self._job), "channel": channel}

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionstart(self) -> Any:
        try:
            return (yield)
        except Exception as error:
            spec = self._specs[min(len(self._channels), len(self._specs) - 1)]
            cause = f"{type(error).__name__}: {error}"
            if own_error := _error_of(self._newest):
                spec, cause = self._newest.gateway.spec, own_error
            self._tally.fail(f"worker {_name(spec)} did not start: {cause}", setup_error=True)
            return None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Any:
        try:
            if not self._tally.should_stop:
                self._first()
            if self._tally.should_stop:
                raise pytest.Session.Failed
            return (yield)
        except pytest.Session.Failed:
            raise
        except Exception as error:
            self._tally.fail(f"a worker failed: {error}")
            return True

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed and report.when == "call":
            self._tally.fail(f"a worker failed: {report.longreprtext}")

    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if error:
            self._tally.lost(_name(node.gateway.spec), str(error))

    def pytest_keyboard_interrupt(self) -> None:
        self._tally.fail("interrupted")

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._stop_workers()
        deadline = time.monotonic() + _STOP_SECONDS
        while self._busy and time.monotonic() < deadline:
            time.sleep(0.02)

    def _receive(self, channel: Any, message: tuple[str, int, bytes] | None) -> None:
        """Called on the gateway's thread. None means that the worker is gone."""
        kind, number, content = message or ("gone", 0, b"")
        if kind == "event":
            self._busy.add(channel)
            self._tally.tell(number, msgspec.json.decode(content, type=Progress | Found | Traffic))
        elif kind == "checkpoint":
            self._tally.keep(number, checkpoint := msgspec.json.decode(content, type=Checkpoint))
            if checkpoint.has_wrong_answers:
                with contextlib.suppress(OSError):
                    channel.send("kept")
        elif kind == "outcome":
            self._tally.add(number, typed_outcome(msgspec.json.decode(content, type=Outcome), Path()))
        if kind in ("outcome", "gone"):
            self._busy.discard(channel)
        if kind != "event" and self._tally.should_stop:
            self._stop_workers()

    def _stop_workers(self) -> None:
        for channel in self._channels:
            with contextlib.suppress(OSError):
                channel.send("stop")
