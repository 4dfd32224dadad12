import asyncio
import gc
import mmap
import os
import pickle
import random
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import CHUNK, connect, new_uri, sample

import wd

DATA = sample(40 * CHUNK + 7)


def split(view, rng):
    cuts = sorted(rng.randint(0, len(view)) for _ in range(rng.randrange(4)))
    return [view[start:end] for start, end in zip([0, *cuts], [*cuts, len(view)])]


@pytest.mark.parametrize("uri", [None, "tcp://127.0.0.1:0"])
def test_seeded_transfers_arrive_whole(uri):
    rng, region = random.Random(5), memoryview(wd.Region(len(DATA)))
    region[:] = DATA
    a, b = connect(uri)
    with a, b:
        for key in range(40):
            start = rng.randrange(CHUNK)
            end = start + rng.choice([0, 1, CHUNK, rng.randrange(39 * CHUNK)])
            pieces = split(rng.choice([region, memoryview(DATA)])[start:end], rng)
            options = {"checksums": key % 2 == 0, "compress": rng.choice([None, "lz4", "zstd"])}
            room = bytearray(end - start + 3)
            with a.start_send(key, pieces, **options):
                assert b.receive(key, split(memoryview(room), rng)).bytes == end - start
            assert room == DATA[start:end] + bytes(3)


def test_arrays_and_mappings_are_filled_in_place(pair):
    (a, b), numbers = pair, np.arange(30_000, dtype=np.float64).reshape(100, 300)
    back = np.zeros_like(numbers)
    with mmap.mmap(-1, numbers.nbytes) as mapping:
        with b.start_receive(1, mapping):
            a.send(1, numbers)
        with a.start_receive(2**64 - 1, back):
            b.send(2**64 - 1, mapping)
    assert (back == numbers).all()


def test_the_callback_sees_each_chunk_after_it_has_landed(pair):
    (a, b), room, seen = pair, bytearray(len(DATA)), []

    def on_chunk(chunk):
        seen.append((chunk, room[chunk.offset : chunk.offset + chunk.length]))

    # Only the send is waited for, so a worker must run the callback.
    with b.start_receive(9, room, on_chunk=on_chunk):
        assert a.send(9, DATA) == (len(DATA), 41, len(DATA))
    assert b"".join(piece for _, piece in seen) == DATA
    assert [chunk.number for chunk, _ in seen] == list(range(41))
    assert seen[-1][0] == wd.Chunk(9, 40, 40 * CHUNK, 7, len(DATA), True)


def test_a_callbacks_exception_fails_both_sides(pair):
    a, b = pair
    sent = a.start_send(1, DATA)
    with pytest.raises(ZeroDivisionError):
        b.receive(1, bytearray(len(DATA)), on_chunk=lambda chunk: 1 / (chunk.number - 3))
    with pytest.raises(wd.CallbackError, match="ZeroDivisionError"):
        sent.wait()


def test_a_callback_cannot_wait_for_itself(pair):
    a, b = pair
    received = b.start_receive(1, bytearray(len(DATA)), on_chunk=lambda _: received.wait())
    with pytest.raises(wd.CallbackError, match="its own transfer"):
        a.send(1, DATA)


def test_a_callback_may_ask_whether_its_transfer_is_done(pair):
    (a, b), answers, started = pair, [], threading.Event()

    def on_chunk(_):
        started.wait(60)
        answers.append(transfer.done())

    transfer = b.start_receive(1, bytearray(1), on_chunk=on_chunk)
    started.set()
    with a.start_send(1, b"x"):
        transfer.wait(60)
    assert answers == [False] and transfer.done()


def test_pulls_fetch_ranges_until_withdrawn(pair):
    (a, b), store, room = pair, bytearray(DATA), bytearray(len(DATA))
    a.expose(3, store)
    b.pull(3, room)
    assert room == DATA
    pieces = [bytearray(9000), bytearray(5)]
    b.pull(3, pieces, np.array([[50_000, 59_000], [0, 5]]))
    assert pieces == [DATA[50_000:59_000], DATA[:5]]
    with pytest.raises(BufferError):
        store.clear()
    a.withdraw(3)
    store.clear()
    with pytest.raises(wd.Error, match="key 3"):
        b.pull(3, room)


def test_more_callbacks_than_workers_may_withdraw(pair):
    (a, b), count, entered, pulls = pair, 20, threading.Semaphore(0), []
    gate, (c, d) = threading.Event(), connect()

    def withdraw(chunk):
        entered.release()
        c.withdraw(chunk.key)

    with c, d:
        for key in range(count):
            c.expose(key, DATA)
            pulls.append(d.start_pull(key, bytearray(len(DATA)), on_chunk=lambda _: gate.wait(60)))
        # Its answer comes after those pulls have begun.
        c.expose(count, b"")
        d.pull(count, bytearray())
        orders = [b.start_receive(key, bytearray(1), on_chunk=withdraw) for key in range(count)]
        orders += [a.start_send(key, b"x") for key in range(count)]
        have_entered = all(entered.acquire(timeout=30) for _ in range(count))
        gate.set()
        assert have_entered and all(transfer.wait().bytes for transfer in pulls + orders)


def test_a_lent_buffer_stays_alive_and_keeps_its_size(pair):
    (a, b), room, numbers = pair, bytearray(len(DATA)), np.frombuffer(DATA, np.uint8).copy()
    sent, is_alive = a.start_send(1, numbers), weakref.ref(numbers)
    del numbers
    gc.collect()
    assert is_alive() is not None
    received = b.start_receive(1, room)
    with pytest.raises(BufferError):
        room.clear()
    assert received.wait() == sent.wait() == sent.wait()
    assert room == DATA and is_alive() is None
    room.clear()


def test_a_view_keeps_its_region():
    view = np.frombuffer(wd.Region(1 << 20), np.uint8)
    gc.collect()
    view += 3
    assert view.sum() == 3 << 20 and bytes(wd.Region(0)) == b""
    with pytest.raises(wd.LimitError):
        wd.Region(1 << 60)


@pytest.mark.parametrize("ending", ["drop", "cancel", "timeout", "raise"])
def test_a_transfer_that_is_given_up_lets_go(pair, ending):
    (a, b), room = pair, bytearray(10)
    if ending == "drop":
        b.start_receive(1, room)
    elif ending == "cancel":
        transfer = b.start_receive(1, room)
        assert (transfer.done(), transfer.cancel(), transfer.cancel()) == (False, True, False)
        with pytest.raises(wd.CancelledError):
            transfer.wait()
    elif ending == "timeout":
        with pytest.raises(TimeoutError):
            b.receive(1, room, timeout=0.01)
    else:
        with pytest.raises(KeyError), b.start_receive(1, room):
            raise KeyError
    room += b"resized"
    with a.start_send(1, b"next"):
        assert b.receive(1, room).bytes == 4


def test_after_a_timed_wait_the_transfer_goes_on(pair):
    (a, b), room = pair, bytearray(5)
    received = b.start_receive(1, room)
    with pytest.raises(wd.TimedOutError):
        received.wait(0.01)
    with ThreadPoolExecutor(2) as pool:
        waiters = [pool.submit(received.wait) for _ in range(2)]
        a.send(1, b"hello")
        assert [waiter.result().bytes for waiter in waiters] == [5, 5]
    assert room == b"hello" and received.done()


def test_both_sides_agree_on_a_timeout_that_comes_late(pair):
    (a, b), rng = pair, random.Random(2)
    for key in range(60):
        sent = a.start_send(key, DATA)
        try:
            b.receive(key, bytearray(len(DATA)), timeout=rng.random() ** 3 / 30)
        except wd.TimedOutError:
            sent.cancel()
            with pytest.raises(wd.CancelledError):
                sent.wait()
        else:
            assert sent.wait().bytes == len(DATA)


def test_closing_ends_what_waits():
    (a, b), listener = connect(), wd.Network().listen(new_uri())
    mine, theirs = a.start_receive(1, bytearray(1)), b.start_receive(1, bytearray(1))
    closer = threading.Timer(0.05, lambda: (listener.close(), a.close()))
    closer.start()
    for call in [listener.accept, mine.wait, lambda: a.send(1, b"")]:
        with pytest.raises(wd.CancelledError, match="closed"):
            call()
    with pytest.raises(ConnectionError):
        theirs.wait()
    closer.join()


def test_mistakes_are_refused(pair, tmp_path):
    (a, b), room = pair, memoryview(bytearray(100))
    cases = [
        (BufferError, lambda: b.receive(1, b"read-only")),
        (ValueError, lambda: a.send(1, np.zeros((4, 4)).T[1:])),
        (OverflowError, lambda: a.send(-1, b"")),
        (TypeError, lambda: b.receive(1, room, on_chunk=3)),
        (TypeError, lambda: b.receive(1, room, on_chunk=asyncio.sleep)),
        (wd.InvalidSettingError, lambda: b.receive(1, [room[:51], room[50:]])),
        (wd.InvalidSettingError, lambda: a.send(1, b"", timeout=-1)),
        (wd.InvalidSettingError, lambda: a.send(1, b"", priority="now")),
        (wd.InvalidSettingError, lambda: a.withdraw(1)),
        (wd.InvalidSettingError, lambda: wd.Network(key=b"short")),
        (wd.IoError, lambda: wd.Network(key_file=tmp_path / "absent")),
        (wd.UnavailableError, lambda: wd.Network().connect(new_uri())),
        (wd.TimedOutError, lambda: wd.Network().listen(new_uri()).accept(0)),
    ]
    for kind, call in cases:
        with pytest.raises(kind):
            call()
    sent = a.start_send(1, DATA)
    for call in [lambda: b.receive(1, room), sent.wait]:
        with pytest.raises(wd.OutputFullError, match="holds 100"):
            call()


def test_a_wrong_key_is_turned_away():
    with wd.Network(key=b"k" * 16).listen(new_uri()) as listener, ThreadPoolExecutor(1) as pool:
        caller = pool.submit(pickle.loads(pickle.dumps(wd.Network(key=b"x" * 16))).connect, listener.uri)
        while not caller.done():
            with pytest.raises(wd.TimedOutError):
                listener.accept(0.05)
        with pytest.raises(wd.Error, match="key"):
            caller.result()


def test_a_forgotten_owner_of_a_transfer_is_collected(pair):
    class Job:
        def on_chunk(self, _):
            pass

    (a, b), job, room = pair, Job(), bytearray(4)
    job.transfer, is_alive = b.start_receive(1, bytearray(4), on_chunk=job.on_chunk), weakref.ref(job)
    del job
    gc.collect()
    with a.start_send(1, b"next"):
        b.receive(1, room, timeout=60)
    assert is_alive() is None and room == b"next"


def test_transfers_can_be_awaited_and_cancelled(pair):
    (a, b), rooms, seen = pair, [bytearray(len(DATA)) for _ in range(50)], []

    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(b.start_receive(0, rooms[0]), 0.01)
        rooms[0].append(rooms[0].pop())
        transfers = [b.start_receive(key, it, on_chunk=seen.append) for key, it in enumerate(rooms)]
        transfers += [a.start_send(key, DATA) for key in range(len(rooms))]
        return await asyncio.gather(*transfers)

    assert {summary.bytes for summary in asyncio.run(main())} == {len(DATA)}
    assert rooms == [DATA] * 50 and len(seen) == 50 * 41


@pytest.mark.parametrize("way", ["wait_for", "gather", "task", "group"])
def test_a_task_that_is_cancelled_before_its_first_step_cancels_its_transfer(pair, way):
    (a, b), abandoned, room = pair, bytearray(4), bytearray(4)

    async def give_up(transfer):
        if way == "wait_for":
            await asyncio.wait_for(transfer, 0)
        elif way == "group":
            async with asyncio.TaskGroup() as group:
                group.create_task(transfer)
                raise KeyError
        else:
            task = (asyncio.gather if way == "gather" else asyncio.create_task)(transfer)
            task.cancel()
            await task

    async def main():
        transfer = b.start_receive(1, abandoned)
        with pytest.raises((TimeoutError, asyncio.CancelledError, ExceptionGroup)):
            await give_up(transfer)
        with pytest.raises(wd.CancelledError):
            transfer.wait(0)
        abandoned.append(abandoned.pop())
        await asyncio.gather(b.start_receive(1, room), a.start_send(1, b"next"))

    asyncio.run(main())
    assert (abandoned, room) == (bytes(4), b"next")


def test_several_tasks_may_be_made_of_one_transfer(pair):
    a, b = pair

    async def main():
        transfer = b.start_receive(1, bytearray(4))
        tasks = [asyncio.create_task(transfer) for _ in range(3)]
        await asyncio.sleep(0)
        return await asyncio.gather(*tasks, a.start_send(1, b"next"))

    assert [summary.bytes for summary in asyncio.run(main())] == [4] * 4


def test_every_task_is_woken_whoever_else_looks_at_the_transfer(pair):
    a, b = pair

    async def main():
        for key, look in enumerate([wd.Transfer.done, lambda it: pytest.raises(TimeoutError, it.wait, 0.001)]):
            received = b.start_receive(key, bytearray(1))
            tasks = [asyncio.ensure_future(received) for _ in range(2)]
            other_loop = asyncio.create_task(asyncio.to_thread(asyncio.run, asyncio.wait_for(received, 60)))
            await asyncio.sleep(0.05)
            look(received)
            with a.start_send(key, b"x"):
                summaries = await asyncio.wait_for(asyncio.gather(*tasks, other_loop), 60)
            assert [summary.bytes for summary in summaries] == [1, 1, 1]

    asyncio.run(main())


def test_awaits_share_one_descriptor(pair):
    (_, b), rooms = pair, [bytearray(1) for _ in range(300)]

    async def main():
        before = len(os.listdir("/proc/self/fd"))
        tasks = [asyncio.ensure_future(b.start_receive(1, room)) for room in rooms]
        await asyncio.sleep(0)
        assert len(os.listdir("/proc/self/fd")) < before + 10
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        for room in rooms:
            room.clear()

    asyncio.run(main())
