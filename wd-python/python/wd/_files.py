"""`open`, shaped like the gzip module's.

The files have no `fileno`, because NumPy and subprocess would use it to go around the compression.
"""

from __future__ import annotations

import builtins
import io
import os
import weakref
from typing import IO, TYPE_CHECKING, Any, Literal, overload

from . import _native
from ._errors import DataError, InvalidSettingError

if TYPE_CHECKING:
    from _typeshed import StrOrBytesPath

_BUFFER_SIZE = 128 << 10
_FORMATS_BY_SUFFIX = {
    ".zst": "zstd",
    ".zstd": "zstd",
    ".tzst": "zstd",
    ".lz4": "lz4",
    ".tlz4": "lz4",
    ".zz": "zlib",
    ".deflate": "deflate",
    ".bgz": "bgzf",
    ".bgzf": "bgzf",
}


class _Raw(io.RawIOBase):
    def __init__(self, file: IO[bytes], owns_file: bool) -> None:
        self._file = file
        self._owns_file = owns_file
        self.name = getattr(file, "name", "")

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        super().close()
        if self._owns_file:
            self._file.close()


class _RawReader(_Raw):
    """Seeks by decoding: from here to go forward, and from the start to go back."""

    mode = "rb"

    def __init__(
        self,
        file: IO[bytes],
        owns_file: bool,
        codec: _native.Codec | None,
        max_output: int | None,
        parallel: bool,
    ) -> None:
        super().__init__(file, owns_file)
        self._start = file.tell() if getattr(file, "seekable", bool)() else None
        is_seekable = self._start is not None
        # On a pipe, filling a buffer or reading ahead would hold back what has arrived already.
        read = file.read if is_seekable else getattr(file, "read1", file.read)
        self._stream = _native.Reader(read, codec, max_output, parallel and is_seekable)
        # Ctrl-C could strike within Python code after the bytes were decoded, and they would be lost.
        vars(self)["readinto"] = self._stream.readinto

    def readable(self) -> bool:
        return True

    def readall(self) -> bytes:
        result, piece = io.BytesIO(), memoryview(bytearray(_BUFFER_SIZE))
        try:
            while count := self._stream.readinto(piece):
                result.write(piece[:count])
            return result.getvalue()
        except BaseException as error:
            # What was read is lost. A data error repeats by itself.
            if not isinstance(error, DataError):
                self._stream.stop()
            raise

    def tell(self) -> int:
        return self._stream.tell()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            self._skip_to(1 << 64)
        target = offset if whence == io.SEEK_SET else self.tell() + offset
        if target < self.tell():
            if self._start is None:
                raise io.UnsupportedOperation("cannot seek backwards in a file that cannot seek")
            self._stream.restart()
            self._file.seek(self._start)
        self._skip_to(target)
        return self.tell()

    def close(self) -> None:
        self._stream.stop()
        super().close()

    def _skip_to(self, target: int) -> None:
        piece = memoryview(bytearray(_BUFFER_SIZE))
        while self.tell() < target and self._stream.readinto(piece[: target - self.tell()]):
            pass


class _RawWriter(_Raw):
    mode = "wb"

    def __init__(
        self, file: IO[bytes], owns_file: bool, codec: _native.Codec, parallel: bool
    ) -> None:
        super().__init__(file, owns_file)

        def write(data: bytes) -> int:
            count: int | None = file.write(data)
            if count is None and isinstance(file, io.RawIOBase):
                raise BlockingIOError("wd.open needs a file that blocks")
            return len(data) if count is None else count

        # Ctrl-C could strike within Python code after the bytes were taken, and the layer above
        # would then write them again. So that code is left out where the file allows it.
        is_plain = type(file) in (io.BufferedWriter, io.BytesIO) or owns_file
        self.stream = _native.Writer(file.write if is_plain else write, codec, parallel)
        vars(self)["write"] = self.stream.write

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.stream.tell()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        target = offset if whence == io.SEEK_SET else self.tell() + offset
        if target < self.tell():
            raise io.UnsupportedOperation("cannot seek backwards while writing")
        while self.tell() < target:
            self.stream.write(bytes(min(target - self.tell(), _BUFFER_SIZE)))
        return target

    def sync(self) -> None:
        self.stream.flush()
        self._flush_file()

    def close(self) -> None:
        if self.closed:
            return
        try:
            if not self.stream.is_inherited:
                self.stream.finish()
                self._flush_file()
        finally:
            super().close()

    def _flush_file(self) -> None:
        if hasattr(self._file, "flush"):
            self._file.flush()

    def __del__(self) -> None:
        """Only the outermost layer closes a forgotten file.

        The garbage collector may come to this one first, while those above still hold data.
        """


class _Writer(io.BufferedWriter):
    raw: _RawWriter
    is_closing = False
    is_outermost = True

    def flush(self) -> None:
        """Write everything so far, in a way that a reader can decode."""
        # What a forked child finds in the buffer is its parent's to write.
        if self.raw.stream.is_inherited:
            return
        super().flush()
        if not self.is_closing:
            self.raw.sync()

    def close(self) -> None:
        self.is_closing = True
        super().close()

    def __del__(self) -> None:
        if self.is_outermost:
            self.close()


class _TextWriter(io.TextIOWrapper):
    def detach(self) -> Any:
        writer: Any = super().detach()
        writer.is_outermost = True
        return writer


def _refuse_inherited_writes() -> None:
    """A short write would otherwise sit in the buffer and be lost, with no error."""
    for writer in _writers:
        if writer.raw is not None:
            vars(writer)["write"] = writer.raw.stream.write


_writers: weakref.WeakSet[_Writer] = weakref.WeakSet()
os.register_at_fork(after_in_child=_refuse_inherited_writes)


@overload
def open(
    filename: StrOrBytesPath | IO[bytes],
    mode: Literal["r", "rb"] = "rb",
    compresslevel: int | None = None,
    encoding: None = None,
    errors: None = None,
    newline: None = None,
    *,
    format: str | _native.Codec | None = None,
    level: int | None = None,
    max_output: int | None = None,
    parallel: bool = True,
) -> io.BufferedReader: ...
@overload
def open(
    filename: StrOrBytesPath | IO[bytes],
    mode: Literal["w", "wb", "a", "ab", "x", "xb"],
    compresslevel: int | None = None,
    encoding: None = None,
    errors: None = None,
    newline: None = None,
    *,
    format: str | _native.Codec | None = None,
    level: int | None = None,
    parallel: bool = True,
) -> io.BufferedWriter: ...
@overload
def open(
    filename: StrOrBytesPath | IO[bytes],
    mode: Literal["rt", "wt", "at", "xt"],
    compresslevel: int | None = None,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    *,
    format: str | _native.Codec | None = None,
    level: int | None = None,
    max_output: int | None = None,
    parallel: bool = True,
) -> io.TextIOWrapper: ...
@overload
def open(
    filename: StrOrBytesPath | IO[bytes],
    mode: str,
    compresslevel: int | None = None,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    *,
    format: str | _native.Codec | None = None,
    level: int | None = None,
    max_output: int | None = None,
    parallel: bool = True,
) -> IO[Any]: ...
def open(
    filename: StrOrBytesPath | IO[bytes],
    mode: str = "rb",
    compresslevel: int | None = None,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    *,
    format: str | _native.Codec | None = None,
    level: int | None = None,
    max_output: int | None = None,
    parallel: bool = True,
) -> IO[Any]:
    """Open a compressed file, by its path or on top of a binary file object.

    `format` is a name or a Codec. Without it, reading detects the format, and writing goes by the
    path's suffix, with gzip for any that it does not know.
    """
    action, is_text = mode.replace("t" if "t" in mode else "b", "", 1), "t" in mode
    if action not in ("r", "w", "a", "x"):
        raise InvalidSettingError(f"invalid mode {mode!r}")
    if is_text:
        encoding = io.text_encoding(encoding)
        # A wrong encoding must be found before the file is emptied.
        io.TextIOWrapper(io.BytesIO(), encoding, errors, newline)
    elif (encoding, errors, newline) != (None, None, None):
        raise InvalidSettingError("encoding, errors and newline are for text modes")
    if level is not None and compresslevel is not None:
        raise TypeError("open() got two levels")
    level = compresslevel if level is None else level

    is_path = isinstance(filename, (str, bytes, os.PathLike))
    if not is_path and not hasattr(filename, "read" if action == "r" else "write"):
        raise TypeError("filename must be a path or a binary file")
    if format is None and isinstance(filename, (str, bytes, os.PathLike)):
        format = _FORMATS_BY_SUFFIX.get(os.path.splitext(os.fsdecode(filename))[1].lower())
        # The content is a better guide than the name, but raw deflate has no magic number.
        if action == "r" and format != "deflate":
            format = None
    codec = _codec(format, action, level, max_output)

    file: Any = filename
    if is_path:
        # With no buffer, a forked child has nothing of its parent's to write when it exits.
        file = builtins.open(file, action + "b", buffering=0)  # noqa: SIM115
    if codec is None or action == "r":
        reader = io.BufferedReader(_RawReader(file, is_path, codec, max_output, parallel), _BUFFER_SIZE)
        return io.TextIOWrapper(reader, encoding, errors, newline) if is_text else reader
    writer = _Writer(_RawWriter(file, is_path, codec, parallel), _BUFFER_SIZE)
    writer.is_outermost = not is_text
    _writers.add(writer)
    # Text is not held back, so that a forked child's first write is refused.
    return _TextWriter(writer, encoding, errors, newline, write_through=True) if is_text else writer


def _codec(
    format: str | _native.Codec | None, action: str, level: int | None, max_output: int | None
) -> _native.Codec | None:
    if isinstance(format, _native.Codec):
        if (level, max_output) != (None, None):
            raise InvalidSettingError("a Codec has its own level and max_output")
        codec = format
    elif format is None and action == "r":
        return None
    else:
        codec = _native.Codec("gzip" if format is None else format, level, max_output=max_output)
    if codec.format == "lz4-block":
        raise InvalidSettingError("a raw LZ4 block cannot be a file; use the format lz4")
    if action == "a" and codec.format in ("zlib", "deflate"):
        raise InvalidSettingError(f"{codec.format} holds one stream, so it cannot be appended to")
    return codec
