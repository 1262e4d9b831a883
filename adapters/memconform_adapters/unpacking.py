"""Opens archives and compressed content, a chunk at a time."""

import base64
import bz2
import contextlib
import functools
import io
import itertools
import lzma
import re
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

CHUNK_BYTES = 2**20
MAX_UNPACKED_BYTES = 512 * 2**20
#: Such as a database in a zip in a tar in a gzip.
MAX_NESTING = 6

Chunks = Iterator[bytes]

# Two bytes that other content may start with too.
_ZLIB = (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")
_STREAMS: dict[tuple[bytes, ...], Callable[[], Any]] = {
    (b"\x1f\x8b\x08",): lambda: zlib.decompressobj(wbits=31),
    tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)): bz2.BZ2Decompressor,
    (b"\xfd7zXZ\x00",): lambda: lzma.LZMADecompressor(memlimit=256 * 2**20),
    _ZLIB: zlib.decompressobj,
}
_STREAM_STARTS = (re.compile(b"\x78[\x01\x5e\x9c\xda]"), *map(re.compile, (b"\x1f\x8b\x08", b"BZh.1AY", b"\xfd7zXZ")))
_ZIP = b"PK\x03\x04"
_CANNOT_OPEN = {
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
    b"7z\xbc\xaf\x27\x1c": "7z",
    b"Rar!\x1a\x07": "rar",
    b"\xff\x06\x00\x00sNaPpY": "snappy",
    b"PAR1\x15": "Parquet",
    b"%PDF-": "PDF",
}
#: How packed content starts. A tar does not say so at its start.
PACKED = (*itertools.chain(*_STREAMS), _ZIP, *_CANNOT_OPEN)
#: How a gzip ends that is still open, and was flushed.
_FLUSHED = b"\x00\x00\xff\xff"
_DAMAGE = (
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    tarfile.TarError,
    OSError,
    EOFError,
    RuntimeError,
    ValueError,
)
_DAMAGED = "it is packed, and damaged or encrypted"
_HEAD_BYTES = 4096
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\r\f\x1b"))
_UTF_16 = (b"\xff\xfe", b"\xfe\xff")
_BASE_64 = re.compile(rb"[A-Za-z0-9+/_-]*")


class Unreadable(Exception):
    """Says why, in words that hold none of the content."""


def unpacked(content: bytes, room: int = MAX_UNPACKED_BYTES) -> Iterator[bytes]:
    """For content that is small enough to be held whole."""
    return (b"".join(each) for each in members_of(io.BytesIO(content), room))


def members_of(file: IO[bytes], room: int = MAX_UNPACKED_BYTES) -> Iterator[Chunks]:
    """The content itself or, if it is compressed or an archive, each thing in it. Read each before taking the next."""
    unpacker = _Unpacker(room)
    yield from unpacker.members(chunks_of(file), 0, file)
    if unpacker.skipped:
        raise Unreadable(unpacker.skipped)


def chunks_of(file: IO[bytes]) -> Chunks:
    return iter(functools.partial(file.read, CHUNK_BYTES), b"")


def peeked(chunks: Chunks) -> tuple[bytes, Chunks]:
    """Enough of the start to tell what the content is, and all of the content."""
    start = b""
    while len(start) < _HEAD_BYTES and (chunk := next(chunks, None)) is not None:
        start += chunk
    return start[:_HEAD_BYTES], itertools.chain([start], chunks)


def as_file(chunks: Chunks) -> IO[bytes]:
    return io.BufferedReader(_Reader(chunks))


class _Reader(io.RawIOBase):
    def __init__(self, chunks: Chunks) -> None:
        self._chunks, self._left = filter(None, chunks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._left = self._left or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._left))
        buffer[:size], self._left = self._left[:size], self._left[size:]
        return size


class _Unpacker:
    def __init__(self, room: int) -> None:
        self._room = self._limit = room
        #: Why something was left out. That is no reason to leave out what follows it.
        self.skipped = ""

    def members(self, chunks: Chunks, depth: int, file: IO[bytes] | None = None) -> Iterator[Chunks]:
        if depth > MAX_NESTING:
            raise Unreadable(f"it is packed more than {MAX_NESTING} deep")
        head, chunks = peeked(chunks)
        inner: Iterable[Chunks]
        if name := next((name for start, name in _CANNOT_OPEN.items() if head.startswith(start)), None):
            self.skipped, inner = f"the suite cannot open {name}", ()
        elif head[257:262] == b"ustar":
            inner = self._in_tar(chunks)
        elif head.startswith(_ZIP):
            inner = self._in_zip(chunks, file)
        elif head.startswith(PACKED) and (_is_zlib(head) or not head.startswith(_ZLIB)):
            inner = [self._counted(_decompressed(chunks, head))]
        else:
            yield chunks
            return
        for each in _undamaged(inner):
            yield from self.members(_undamaged(each), depth + 1)

    def _in_zip(self, chunks: Chunks, file: IO[bytes] | None) -> Iterator[Chunks]:
        with contextlib.ExitStack() as stack:
            # Its list of members is at its end.
            if file is None or not file.seekable():
                file = stack.enter_context(tempfile.SpooledTemporaryFile(CHUNK_BYTES))
                for chunk in chunks:
                    file.write(chunk)
            archive = stack.enter_context(zipfile.ZipFile(file))
            self._require_room(sum(each.file_size for each in archive.infolist()))
            for each in archive.infolist():
                yield iter([each.filename.encode()])
                with archive.open(each) as member:
                    yield self._counted(chunks_of(member))

    def _in_tar(self, chunks: Chunks) -> Iterator[Chunks]:
        with tarfile.open(fileobj=as_file(chunks), mode="r|") as tape:
            while each := tape.next():
                vars(tape)["members"].clear()
                yield iter([each.name.encode(errors="replace")])
                if each.isfile() and (member := tape.extractfile(each)):
                    yield self._counted(chunks_of(member)) if each.issparse() else chunks_of(member)
            # `tarfile` takes a damaged header for the end.
            if any(chunk.strip(b"\0") for chunk in chunks_of(vars(tape)["fileobj"])):
                raise Unreadable(_DAMAGED)

    def _counted(self, chunks: Chunks) -> Chunks:
        for chunk in chunks:
            self._require_room(len(chunk))
            self._room -= len(chunk)
            yield chunk

    def _require_room(self, size: int) -> None:
        if size > self._room:
            raise Unreadable(f"it unpacks to more than {self._limit // 2**20} MiB")


def _undamaged(items: Iterable[Any]) -> Iterator[Any]:
    try:
        yield from items
    except _DAMAGE:
        raise Unreadable(_DAMAGED) from None


def _is_zlib(head: bytes) -> bool:
    try:
        (decompressor := zlib.decompressobj()).decompress(head)
    except zlib.error:
        return False
    return decompressor.eof or len(head) == _HEAD_BYTES or head.endswith(_FLUSHED)


def _decompressed(chunks: Chunks, head: bytes) -> Chunks:
    """Stream by stream, since a file that is appended to has many, and its last may not be finished."""
    starts = next(each for each in _STREAMS if head.startswith(each))
    file, left = as_file(chunks), b""
    while (left := left + file.read(max(0, _HEAD_BYTES - len(left)))).startswith(starts):
        decompressor, end, size = _STREAMS[starts](), b"", 0
        while left and not decompressor.eof:
            end = (end + left[-4:])[-4:]
            for chunk in _fed(decompressor, left):
                size += len(chunk)
                yield chunk
            left = decompressor.unused_data if decompressor.eof else file.read(16 * _HEAD_BYTES)
        if not decompressor.eof and end != _FLUSHED and (size or starts[0][:1] != b"\x1f"):
            raise Unreadable("it is packed, and its end is missing")


def _fed(decompressor: Any, data: bytes) -> Chunks:
    while not decompressor.eof and (chunk := decompressor.decompress(data, CHUNK_BYTES)):
        yield chunk
        data = getattr(decompressor, "unconsumed_tail", b"")


def streams_inside(content: bytes) -> Chunks:
    """What is compressed among other bytes, as in a pickle. Most that looks so is not, so damage means nothing."""
    for at in (found.start() for start in _STREAM_STARTS for found in start.finditer(content)):
        for decompressor in (new() for starts, new in _STREAMS.items() if content.startswith(starts, at)):
            with contextlib.suppress(*_DAMAGE):
                for start in range(at, len(content), _HEAD_BYTES):
                    yield from _fed(decompressor, content[start : start + _HEAD_BYTES])
                    if decompressor.eof:
                        break


class TextTest:
    """Tells text, in any encoding, from other content. A log stays text though a control character is written to it."""

    def __init__(self) -> None:
        self._size = self._controls = 0
        self._is_utf_16 = self._has_a_header = False

    def add(self, chunk: bytes) -> None:
        self._is_utf_16 |= not self._size and chunk.startswith(_UTF_16)
        # A binary file may be nearly all text, once it holds long values. Pickle and msgpack start as no text does.
        self._has_a_header |= not self._size and (0 in chunk[:32] or b"\x80" <= chunk[:1] <= b"\x9f")
        self._size += len(chunk)
        self._controls += len(chunk) - len(chunk.translate(None, _CONTROLS))

    @property
    def is_text(self) -> bool:
        return self._is_utf_16 or not self._has_a_header and self._controls <= self._size // 100


def is_text(content: bytes) -> bool:
    (test := TextTest()).add(content)
    return test.is_text


def from_base_64(text: bytes, at: int = 0) -> bytes:
    """Of either alphabet, as far as it goes."""
    run = _BASE_64.match(text, at)
    assert run
    return base64.urlsafe_b64decode(run[0][: -1 if len(run[0]) % 4 == 1 else None] + b"==")
