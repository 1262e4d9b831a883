"""What a certification has done so far, kept on disk so that `--resume` can go on from there.

Each checkpoint is a numbered file that is never changed. Its digest covers the one before, so a file that was altered,
lost or brought in from another run is noticed.
"""

import contextlib
import hashlib
import threading
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from memconform_adapters import SetupError
from memconform_model.declaration import Declaration
from memconform_model.history import History
from memconform_model.profiles import Capabilities

from ..data.baseline import checked_trace
from ..data.files import MAX_FILE_BYTES, write_whole
from ..data.findings import Trace
from ..data.outcome import Outcome
from ..parallel.checkpoints import Checkpoint
from ..parallel.shards import typed_outcome
from .audit import Audit
from .evidence import without_others
from .reading import read_at_most

WORK_FORMAT = 1
FOLDER_NAME = "unfinished"
_NUMBERED = "[0-9]" * 6 + ".json"

T = TypeVar("T")


class Attempt(Struct, frozen=True, kw_only=True):
    """What must be the same for saved work to count. It holds no secret."""

    suite: str
    #: The target and its options, as `replay` takes them.
    arguments: tuple[str, ...]
    profile: str
    plan: int
    challenge: str
    declaration: Declaration
    offers: Capabilities


_CALLED = {
    "suite": "another memconform version",
    "arguments": "another target, or other options",
    "offers": "a target that let the suite do other things, such as kill it or search its files",
}


class PartId(Struct, frozen=True):
    search: int
    #: Within its search, from 0.
    number: int
    closes: bool = False
    without: frozenset[str] = frozenset()


class _Entry(Struct, frozen=True):
    part: PartId
    checkpoint: Checkpoint


class _File(Struct):
    format: int
    sha256: str = ""
    content: msgspec.Raw = msgspec.Raw()


class SavedWork:
    def __init__(self, out: Path, audit: Audit) -> None:
        self.folder, self._audit = out / FOLDER_NAME, audit
        #: The newest checkpoint of each part, without its evidence.
        self.parts: dict[PartId, Checkpoint] = {}
        self.sent: defaultdict[str, frozenset[str]] = defaultdict(frozenset)
        #: Those that the audit has seen, encoded.
        self.histories: list[bytes] = []
        self._open: dict[str, History] = {}
        #: How many files there are, and the digest of the last.
        self._chain = 0, ""
        self._writing, self._auditing = threading.Lock(), threading.Lock()

    def begin(self, attempt: Attempt) -> None:
        self.discard()
        self._write(attempt)

    def resume(self, attempt: Attempt) -> bool:
        """False if nothing was saved."""
        if not (paths := self._paths()):
            return False
        try:
            saved = self._read(Attempt)
            for name in Attempt.__struct_fields__:
                if getattr(saved, name) != getattr(attempt, name):
                    raise SetupError(f"{self.folder} is from a run with {_CALLED.get(name, f'another {name}')}")
            for path in paths[1:]:
                entry = self._read(_Entry)
                self._take(entry.part, _typed(entry.checkpoint, path))
        except SetupError as error:
            self.parts.clear()
            raise SetupError(f"cannot resume: {error}. Without --resume the run starts again") from None
        self.end_examples()
        return True

    def keep(self, part: PartId, checkpoint: Checkpoint) -> None:
        """From any thread."""
        pieces = tuple(replace(each, history=without_others(each.history)) for each in checkpoint.pieces)
        checkpoint = replace(checkpoint, pieces=pieces)
        try:
            self._write(_Entry(part, checkpoint))
        finally:
            self._take(part, _typed(checkpoint, self.folder))

    def end_examples(self) -> None:
        """For when no part is running. An example that was cut short is evidence as far as it went."""
        while self._open:
            self._add(self._open.pop(next(iter(self._open))))

    def outcomes(self) -> Iterator[Outcome]:
        """Why a part stopped is for the run that saw it to say."""
        return (replace(each.outcome, stopped="", setup_error=False, advice="") for each in list(self.parts.values()))

    def suspects(self) -> tuple[Trace, ...]:
        return tuple(trace for each in self.parts.values() for trace in each.suspects)

    def discard(self) -> None:
        try:
            for path in (*self._paths(), *self.folder.glob(f".{_NUMBERED}.*.partial")):
                path.unlink()
        except OSError as error:
            raise SetupError(f"cannot remove the saved work in {self.folder}: {error.strerror}") from None
        with contextlib.suppress(OSError):
            self.folder.rmdir()

    def _take(self, part: PartId, checkpoint: Checkpoint) -> None:
        with self._writing:
            self.parts[part] = replace(checkpoint, pieces=(), sent={})
            for family, cases in checkpoint.sent.items():
                self.sent[family] |= cases
        for piece in checkpoint.pieces:
            history, name = piece.history, piece.history.setting.run_id
            if earlier := self._open.pop(name, None):
                history = replace(history, exchanges=earlier.exchanges[: piece.start] + history.exchanges)
            if piece.is_whole:
                self._add(history)
            else:
                self._open[name] = history

    def _add(self, history: History) -> None:
        if history.exchanges:
            encoded = msgspec.json.encode(history)
            with self._auditing:
                self.histories.append(encoded)
                # From its encoded form, which is what `verify` will have.
                self._audit.add(msgspec.json.decode(encoded, type=History))

    def _paths(self) -> list[Path]:
        return sorted(self.folder.glob(_NUMBERED))

    def _next(self, content: bytes = b"") -> tuple[Path, str]:
        count, before = self._chain
        return self.folder / f"{count:06d}.json", hashlib.sha256(before.encode() + content).hexdigest()

    def _write(self, content: object) -> None:
        encoded = msgspec.json.encode(content)
        with self._writing:
            path, digest = self._next(encoded)
            write_whole(path, msgspec.json.encode(_File(WORK_FORMAT, digest, msgspec.Raw(encoded))))
            self._chain = self._chain[0] + 1, digest

    def _read(self, kind: type[T]) -> T:
        path = self._next()[0]
        try:
            file = msgspec.json.decode(read_at_most(MAX_FILE_BYTES, path, "saved work"), type=_File)
            if file.format != WORK_FORMAT:
                raise SetupError(f"the saved work {path} has format {file.format}; this release reads {WORK_FORMAT}")
            if file.sha256 != self._next(bytes(file.content))[1]:
                raise SetupError(f"the saved work {path} is damaged: its digest is wrong")
            self._chain = self._chain[0] + 1, file.sha256
            return msgspec.json.decode(file.content, type=kind)
        except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
            raise SetupError(f"the saved work {path} is damaged: {error}") from None


def _typed(checkpoint: Checkpoint, path: Path) -> Checkpoint:
    suspects = tuple(checked_trace(each, "saved work", path) for each in checkpoint.suspects)
    return replace(checkpoint, outcome=typed_outcome(checkpoint.outcome, path), suspects=suspects)
