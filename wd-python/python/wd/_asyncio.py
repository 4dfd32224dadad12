"""Awaiting transfers. All that one event loop awaits share one file descriptor."""

import asyncio
import contextlib
import itertools
import weakref
from collections.abc import Iterator

from . import _native

_tokens = itertools.count()


class _Waiters:
    """The tasks of one loop that wait."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.bell = _native.Doorbell()
        self.events: dict[int, asyncio.Event] = {}

    @contextlib.contextmanager
    def add(self) -> Iterator[int]:
        if not self.events:
            self.loop.add_reader(self.bell, self._wake)
        self.events[token := next(_tokens)] = asyncio.Event()
        try:
            yield token
        finally:
            del self.events[token]
            if not self.events:
                self.loop.remove_reader(self.bell)

    async def until_ended(self, transfer: _native.Transfer, token: int) -> None:
        while not transfer.poll(self.bell, token):
            self.events[token].clear()
            await self.events[token].wait()

    def _wake(self) -> None:
        for token in self.events.keys() & self.bell.take_woken():
            self.events[token].set()


# By the loop's id, since a key would keep alive a loop that was never closed.
_by_loop: weakref.WeakValueDictionary[int, _Waiters] = weakref.WeakValueDictionary()


async def wait(transfer: _native.Transfer, thrown: BaseException | None) -> None:
    """Wait for the end. Cancelling the task cancels the transfer.

    `thrown` is what was thrown into the task before its first step.
    """
    loop = asyncio.get_running_loop()
    waiters = _by_loop.get(id(loop)) or _by_loop.setdefault(id(loop), _Waiters(loop))
    with waiters.add() as token:
        try:
            if thrown is not None:
                raise thrown
            await waiters.until_ended(transfer, token)
        except BaseException as error:
            transfer.cancel()
            # The buffers are the program's again only at the end. A closed coroutine cannot wait.
            if not isinstance(error, (GeneratorExit, KeyboardInterrupt)):
                await waiters.until_ended(transfer, token)
            raise
