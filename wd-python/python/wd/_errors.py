"""One exception for each kind of error. Where the standard library has a like one, it is a base."""

import gzip


class Error(Exception):
    """The base of all of wd's exceptions."""


class DataError(Error, gzip.BadGzipFile):
    """The input cannot be decompressed, or a chunk was damaged on its way."""


# The gzip module's name for it.
BadGzipFile = DataError


class CorruptError(DataError):
    """The input is not valid in its format."""


class TruncatedError(DataError, EOFError):
    """The input ends before its stream does."""


class ChecksumError(DataError):
    """The data is not what its checksum or stored length says."""


class TrailingDataError(DataError):
    """Something other than another stream follows the last one."""


class DictionaryError(DataError):
    """The stream needs a dictionary, or another one than was given."""


class OutputFullError(Error):
    """The result does not fit the buffer."""


class LimitError(Error):
    """A limit was passed, such as `max_output` or the memory that is left."""


class InvalidSettingError(Error, ValueError):
    """An argument is out of range."""


class UnsupportedError(Error):
    """No engine or link offers what was asked for."""


class UnavailableError(Error, ConnectionError):
    """A peer or a device is absent, busy or broken. This says nothing about the data."""


class WithheldError(UnavailableError):
    """A link or device broke and may still use the transfer's buffers. Never use them again."""


class CancelledError(Error):
    """The transfer was cancelled, or its connection closed."""


class TimedOutError(Error, TimeoutError):
    """The time ran out."""


class CallbackError(Error):
    """A chunk's callback has raised, here or at the peer."""


class IoError(Error, OSError):
    """The operating system has refused something."""
