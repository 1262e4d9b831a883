"""What one search is to look for, and where."""

from msgspec import Struct

from memconform_adapters.vector_marks import Mark


class Request(Struct, frozen=True):
    #: Absolute.
    roots: tuple[str, ...]
    run_id: str
    #: The path patterns and tables that the store says it keeps deleted text in.
    retains: tuple[str, ...] = ()
    #: URLs, with absolute paths.
    databases: tuple[str, ...] = ()
    #: Each name that the trial has sent, and the tenant that it tells of. Empty for one that several have.
    names: dict[str, str] = {}
    marks: tuple[Mark, ...] = ()
    #: By `time.monotonic`, when the trial began. What has not changed since before then holds nothing of it.
    since: float = 0.0
    #: Otherwise a file that holds nothing of the suite's may bear a stranger's name.
    is_disposable: bool = False
