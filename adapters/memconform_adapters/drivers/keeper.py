"""Runs one server, and ends its whole process tree when told to, or when memconform dies.

A script, not a module: `keeper.py ORDERS_FD USER COMMAND...`, where USER may be empty. Signal handlers in memconform
could not cover its own SIGKILL; the end of a pipe does.
It exits only when every descendant has gone, so the port and files are free.
"""

import contextlib
import ctypes
import os
import pwd
import select
import signal
import sys

TERMINATE, KILL = b"t", b"k"
_PR_SET_CHILD_SUBREAPER = 36


def descendants(parent: int) -> list[int]:
    """On Linux, those too that a wrapper moved out of the process group."""
    children: list[int] = []
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{parent}/task"):  # noqa: PTH208
            with contextlib.suppress(OSError), open(f"/proc/{parent}/task/{thread}/children") as listing:  # noqa: PTH123
                children += map(int, listing.read().split())
    return [pid for child in children for pid in (child, *descendants(child))]


def _signal_all(group: int, number: int) -> None:
    outside = []
    for pid in descendants(os.getpid()):
        with contextlib.suppress(OSError):
            # Once each: many servers take a second SIGTERM as an order to skip their clean shutdown.
            outside += [pid] if os.getpgid(pid) != group else []
    for target in (-group, *outside):
        with contextlib.suppress(OSError):
            os.kill(target, number)


def main(orders: int, user: str, command: list[str]) -> int:
    if user:
        os.setgroups([])
        os.setuid(pwd.getpwnam(user).pw_uid)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    os.set_inheritable(orders, False)
    wake, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    try:
        server = os.posix_spawn(command[0], command, os.environ, setpgroup=0, setsigdef=[signal.SIGPIPE])
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr)
        return 126
    os.close(0)
    os.close(1)

    status, killing = 0, False
    while True:
        ready, _, _ = select.select([wake] if killing else [wake, orders], [], [], 0.02 if killing else None)
        if wake in ready and signal.SIGTERM in os.read(wake, 4096):
            killing = True
        if orders in ready:
            if os.read(orders, 1) == TERMINATE:
                _signal_all(server, signal.SIGTERM)
            else:
                killing = True
        if killing:
            _signal_all(server, signal.SIGKILL)
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == server:
                    status = os.waitstatus_to_exitcode(ended[1])
                    # A command that succeeds may have left a daemon. One that SIGTERM ended may be a mere wrapper.
                    killing = killing or status not in (0, -signal.SIGTERM, 128 + signal.SIGTERM)
        except ChildProcessError:
            _signal_all(server, signal.SIGKILL)
            return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2], sys.argv[3:]))
