"""A transfer under way, and the ways to wait for it."""

from __future__ import annotations

from collections.abc import Coroutine, Generator
from types import TracebackType
from typing import Any, NamedTuple, Self

from . import _native
from ._errors import CancelledError, TimedOutError


class Summary(NamedTuple):
    """What a transfer moved. `wire_bytes` is its length on the link, after compression."""

    bytes: int
    chunks: int
    wire_bytes: int


class Transfer(Coroutine[Any, Any, Summary]):
    """A transfer under way. Keep it until it has ended, since dropping it cancels it.

    Leaving a `with` block waits for it, or cancels it if the block has raised. It can also be
    awaited or made a task, and cancelling that task cancels it.
    """

    def __init__(self, native: _native.Transfer, callback: object = None) -> None:
        # The native transfer has only a weak reference to the callback.
        self._native, self._callback = native, callback
        self._waits_by_task: dict[object, Coroutine[Any, Any, Summary]] = {}

    def wait(self, timeout: float | None = None) -> Summary:
        """Wait for the end, and raise its error if it has failed.

        After `timeout` seconds it raises TimedOutError, and the transfer goes on.
        """
        if not self._native.wait(timeout):
            raise TimedOutError(f"the transfer has not ended after {timeout} seconds")
        self._callback = None
        return Summary(*self._native.result())

    def done(self) -> bool:
        """Run the callbacks that are due, and say whether it has ended."""
        return self._native.wait(0)

    def cancel(self) -> bool:
        """Fail it on both sides. Returns False if it has ended or been cancelled already."""
        return self._native.cancel()

    def __await__(self) -> Generator[Any, None, Summary]:
        return self._wait_async().__await__()

    # asyncio wraps a plain awaitable in a coroutine, and if that is cancelled before its first
    # step, as in wait_for(transfer, 0), the awaitable never learns of it. A coroutine does.

    def send(self, _: object, /) -> Any:
        """Part of the coroutine protocol, for the event loop."""
        return self._step(None)

    def throw(self, error: Any, *_: object) -> Any:
        """Part of the coroutine protocol, for the event loop."""
        return self._step(error)

    def close(self) -> None:
        """Part of the coroutine protocol. It cancels the transfer."""
        self._native.abandon()

    def _step(self, error: BaseException | None) -> Any:
        from asyncio import current_task

        if wait := self._waits_by_task.pop(current_task(), None):
            yielded = wait.send(None) if error is None else wait.throw(error)
        else:
            wait = self._wait_async(error)
            yielded = wait.send(None)
        self._waits_by_task[current_task()] = wait
        return yielded

    async def _wait_async(self, thrown: BaseException | None = None) -> Summary:
        # Importing asyncio takes longer than all the rest of wd.
        from . import _asyncio

        await _asyncio.wait(self._native, thrown)
        return self.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, _: object, __: TracebackType | None
    ) -> None:
        if kind is None:
            self._finish(None)
        elif issubclass(kind, Exception):
            self.cancel()
            self._native.wait(None)
        else:
            self._native.abandon()

    def _finish(self, timeout: float | None) -> Summary:
        """Like `wait`, but the transfer does not outlive the call."""
        try:
            if self._native.wait(timeout) or not self.cancel():
                return self.wait()
            try:
                # The cancellation may come too late, and then the peer has seen a success.
                return self.wait()
            except CancelledError:
                raise TimedOutError(f"the transfer took over {timeout} seconds") from None
        finally:
            self._native.abandon()
