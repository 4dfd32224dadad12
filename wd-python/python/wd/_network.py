"""Chunked transfers between processes and machines."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

from . import _native
from ._errors import InvalidSettingError
from ._transfer import Summary, Transfer

if TYPE_CHECKING:
    from ._native import _Buffer

    # One buffer, or several that count as laid end to end.
    Buffers: TypeAlias = _Buffer | list[Any] | tuple[_Buffer, ...]


class Chunk(NamedTuple):
    """A chunk that has landed. `offset` counts from the start of the transfer."""

    key: int
    number: int
    offset: int
    length: int
    total: int | None
    is_last: bool


OnChunk: TypeAlias = Callable[[Chunk], object]


class Peer:
    """A connection. Either end may call anything, from any thread.

    `data` and `into` are a contiguous buffer, or a list of them. A key is from 0 to 2**64 - 1.
    """

    def __init__(self, native: _native.Peer) -> None:
        self._native = native

    @property
    def name(self) -> str:
        """The other end, in words for messages."""
        return self._native.name

    def send(
        self,
        key: int,
        data: Buffers,
        *,
        timeout: float | None = None,
        checksums: bool = False,
        compress: str | None = None,
        priority: str = "normal",
    ) -> Summary:
        """Send to the peer's receive with the same key, and wait until it has every byte."""
        _check_timeout(timeout)
        started = self.start_send(
            key, data, checksums=checksums, compress=compress, priority=priority
        )
        return started._finish(timeout)

    def receive(
        self,
        key: int,
        into: Buffers,
        *,
        timeout: float | None = None,
        on_chunk: OnChunk | None = None,
    ) -> Summary:
        """Receive the peer's send with the same key. It may be shorter than `into`."""
        _check_timeout(timeout)
        return self.start_receive(key, into, on_chunk=on_chunk)._finish(timeout)

    def pull(
        self,
        key: int,
        into: Buffers,
        ranges: Iterable[tuple[int, int]] | None = None,
        *,
        timeout: float | None = None,
        on_chunk: OnChunk | None = None,
    ) -> Summary:
        """Fetch what the peer has exposed under the key: all of it, or (start, end) ranges."""
        _check_timeout(timeout)
        return self.start_pull(key, into, ranges, on_chunk=on_chunk)._finish(timeout)

    def start_send(
        self,
        key: int,
        data: Buffers,
        *,
        checksums: bool = False,
        compress: str | None = None,
        priority: str = "normal",
    ) -> Transfer:
        """Like `send`, without waiting."""
        return Transfer(self._native.send(key, _listed(data), (checksums, compress, priority)))

    def start_receive(
        self, key: int, into: Buffers, *, on_chunk: OnChunk | None = None
    ) -> Transfer:
        """Like `receive`, without waiting."""
        callback = _adapted(on_chunk)
        return Transfer(self._native.receive(key, _listed(into), callback), callback)

    def start_pull(
        self,
        key: int,
        into: Buffers,
        ranges: Iterable[tuple[int, int]] | None = None,
        *,
        on_chunk: OnChunk | None = None,
    ) -> Transfer:
        """Like `pull`, without waiting."""
        pairs = None if ranges is None else [(start, end) for start, end in ranges]
        callback = _adapted(on_chunk)
        return Transfer(self._native.pull(key, pairs, _listed(into), callback), callback)

    def expose(
        self,
        key: int,
        data: Buffers,
        *,
        checksums: bool = False,
        compress: str | None = None,
        priority: str = "normal",
    ) -> None:
        """Let the peer pull from `data` any number of times, until `withdraw` or `close`."""
        self._native.expose(key, _listed(data), (checksums, compress, priority))

    def withdraw(self, key: int) -> None:
        """End an `expose`, and wait for the pulls that have begun. If interrupted, call again."""
        self._native.withdraw(key)

    def close(self) -> None:
        """End the connection. Unfinished transfers fail."""
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Listener:
    """An address at which peers can connect. They are answered only during `accept`."""

    def __init__(self, native: _native.Listener) -> None:
        self._native = native

    @property
    def uri(self) -> str:
        """Its address, with the real port if it was asked for port 0."""
        return self._native.uri

    def accept(self, timeout: float | None = None) -> Peer:
        """Wait for the next peer."""
        return Peer(self._native.accept(timeout))

    def close(self) -> None:
        """Stop listening. Its peers stay connected."""
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Network:
    """The settings that a program's peers share.

    Without a key, only this user's processes on this machine are admitted.
    """

    def __init__(
        self,
        *,
        key: _Buffer | None = None,
        key_file: str | os.PathLike[str] | None = None,
        plaintext: bool = False,
        other_users: bool = False,
        chunk_size: int | None = None,
        window: int | None = None,
        peer_timeout: float | None = None,
    ) -> None:
        self._settings = (key, key_file, plaintext, other_users, chunk_size, window, peer_timeout)
        self._native = _native.Network(*self._settings)

    def __getstate__(self) -> object:
        return self._settings

    def __setstate__(self, settings: Any) -> None:
        self._settings, self._native = settings, _native.Network(*settings)

    def listen(self, uri: str) -> Listener:
        """Listen at shm://NAME, tcp://HOST:PORT or verbs://HOST:PORT."""
        return Listener(self._native.listen(uri))

    def connect(self, uri: str) -> Peer:
        """Connect to a listener, which must come to its `accept` within `peer_timeout`."""
        return Peer(self._native.connect(uri))


def _check_timeout(timeout: float | None) -> None:
    """A bad one must be refused before the transfer starts, or the peer could see a success."""
    if timeout is not None and not timeout >= 0:
        raise InvalidSettingError(f"a timeout cannot be {timeout} seconds")


def _listed(buffers: Buffers) -> list[_Buffer]:
    return list(buffers) if isinstance(buffers, (list, tuple)) else [buffers]


def _adapted(on_chunk: OnChunk | None) -> Callable[..., object] | None:
    if on_chunk is None:
        return None
    if not callable(on_chunk) or inspect.iscoroutinefunction(on_chunk):
        raise TypeError("on_chunk must be a plain function, since nothing would await it")
    return lambda *facts: on_chunk(Chunk(*facts))
