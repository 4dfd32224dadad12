#!/usr/bin/env python3
"""Soaks the Python package, libwd_transfer and libz in one process, with transfers' faults on."""

import argparse
import ctypes
import faulthandler
import gc
import gzip
import io
import multiprocessing
import os
import random
import resource
import statistics
import sys
import time
import zlib
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_size_t, c_uint64, c_ulong
from pathlib import Path

import wd

FORMATS = ["gzip", "bgzf", "zlib", "deflate", "zstd", "lz4"]
PATIENCE_SECONDS = 120
ROUNDS = 12
# How much the median of each resource may grow from the second sixth of the run to the last.
TOLERANCES = {"resident MiB": 48, "descriptors": 64, "threads": 24}

_words = [random.Random(word).randbytes(word % 9 + 1) for word in range(3000)]
DATA = b"".join(random.Random(0).choices(_words, k=1_500_000))


def piece(rng: random.Random) -> bytes:
    length = rng.randrange(rng.choice([2, 4096, 4096, 100 << 10, 100 << 10, 1 << 20, 5 << 20]))
    start = rng.randrange(len(DATA) - length)
    return DATA[start : start + length]


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)


def buffers(rng: random.Random) -> str:
    codec, items = wd.Codec(rng.choice(FORMATS), rng.randint(1, 6)), [piece(rng) for _ in range(3)]
    require(codec.decompress_batch(codec.compress_batch(items)) == items, "a batch differs")
    require(gzip.decompress(wd.compress(items[0], level=1)) == items[0], "gzip reads other bytes")
    require(wd.crc32(items[1]) == zlib.crc32(items[1]), "a wrong CRC")
    return "checked"


def files(rng: random.Random) -> str:
    plain, format, sink = piece(rng), rng.choice(FORMATS), io.BytesIO()
    with wd.open(sink, "wb", format=format, level=1, parallel=rng.random() < 0.5) as writer:
        writer.write(plain)
    wanted = rng.choice([len(plain), len(plain) // 2])
    with wd.open(io.BytesIO(sink.getvalue()), format=format) as reader:
        require(reader.read(wanted) == plain[:wanted], "a file differs")
    return "checked"


def forks(rng: random.Random) -> str:
    def run_child() -> None:
        buffers(rng)
        # An ordinary exit would try to join the pool's thread that has forked.
        os._exit(0)

    child = multiprocessing.get_context("fork").Process(target=run_child)
    child.start()
    child.join(PATIENCE_SECONDS)
    status = child.exitcode
    child.kill()
    require(status == 0, f"a forked child ended with {status}")
    return "checked"


class Libraries:
    """The workloads that call the C libraries."""

    def __init__(self, folder: Path) -> None:
        self._z = ctypes.CDLL(str(folder / "wd/libz.so.1"))
        self._c = ctypes.CDLL(str(folder / "libwd_transfer.so.1"))
        self._c.wdt_error.restype = ctypes.c_char_p
        self._network, self._c_network = wd.Network(chunk_size=256 << 10), c_uint64()
        self._must(self._c.wdt_open(None, byref(self._c_network)))

    def libz(self, rng: random.Random) -> str:
        plain = piece(rng)
        room, back = (ctypes.create_string_buffer(len(plain) * 2 + 99) for _ in range(2))
        packed, unpacked = c_ulong(len(room)), c_ulong(len(back))
        status = self._z.compress2(room, byref(packed), plain, c_ulong(len(plain)), rng.randrange(7))
        require(status == 0 and zlib.decompress(room.raw[: packed.value]) == plain, "compress2")
        status = self._z.uncompress(back, byref(unpacked), room, packed)
        require(status == 0 and back.raw[: unpacked.value] == plain, "uncompress")
        return "checked"

    def transfers(self, rng: random.Random) -> str:
        """A connection between Python and C, which carries transfers both ways."""
        uri = rng.choice(["tcp://127.0.0.1:0", f"shm://wd-soak-{os.getpid()}-{rng.random()}"])
        c_peer = c_uint64()
        with self._network.listen(uri) as listener, ThreadPoolExecutor(1) as pool:
            accepted = pool.submit(listener.accept, PATIENCE_SECONDS)
            self._must(self._c.wdt_connect(self._c_network, listener.uri.encode(), byref(c_peer)))
            with accepted.result() as peer:
                outcomes = [self._transfer(peer, c_peer, key, rng) for key in range(12)]
        self._must(self._c.wdt_close(c_peer))
        return "checked" if "checked" in outcomes else "all failed"

    def _transfer(self, peer: wd.Peer, c_peer: c_uint64, key: int, rng: random.Random) -> str:
        plain, c_sends, is_cancelled = piece(rng), rng.random() < 0.5, rng.random() < 0.1
        mine = bytearray(len(plain) if c_sends else plain)
        theirs = ctypes.create_string_buffer(plain if c_sends else b"", len(plain) + 1)
        memory, handle = c_uint64(), c_uint64()
        self._must(self._c.wdt_register(theirs, c_size_t(len(plain)), byref(memory)))
        target = (c_peer, c_uint64(key), (c_uint64 * 3)(memory.value, 0, len(plain)), c_size_t(1))
        if c_sends:
            self._must(self._c.wdt_send(*target, rng.randrange(4), byref(handle)))
            transfer = peer.start_receive(key, mine, on_chunk=rng.choice([None, len]))
        else:
            self._must(self._c.wdt_receive(*target, None, None, byref(handle)))
            transfer = peer.start_send(key, mine, checksums=rng.random() < 0.5)
        if is_cancelled:
            transfer.cancel()
        # A side that fails before the two are matched leaves the other waiting.
        while (status := self._c.wdt_wait_timeout(handle, 20, None)) > 0:
            if transfer.done() and _cause_of(transfer):
                self._must(self._c.wdt_cancel(handle))
        causes = [self._c.wdt_error().decode()] if status else []
        if status:
            transfer.cancel()
        causes += filter(None, [_cause_of(transfer)])
        self._must(self._c.wdt_unregister(memory))
        if causes:
            is_injected = any("an injected fault" in cause for cause in causes)
            require(is_cancelled or is_injected, f"no fault explains {causes}")
        else:
            require(mine == theirs.raw[:-1] == plain, "a transfer differs")
        # It raises if the buffer is still lent.
        mine.extend(b"more")
        return "failed" if causes else "checked"

    def _must(self, status: int) -> None:
        require(status == 0, f"{status}: {self._c.wdt_error()}")


def _cause_of(transfer: wd.Transfer) -> str | None:
    try:
        transfer.wait()
    except wd.Error as error:
        return str(error)
    return None


def resources() -> dict[str, float]:
    gc.collect()
    # Or the free memory that malloc keeps for each thread would look like growth.
    ctypes.CDLL(None).malloc_trim(0)
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return {
        "resident MiB": pages * resource.getpagesize() / (1 << 20),
        "descriptors": len(os.listdir("/proc/self/fd")),
        "threads": len(os.listdir("/proc/self/task")),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", type=Path, help="the lib folder of the C installs")
    parser.add_argument("--seconds", type=int, default=1800)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    libraries, counts, rng = Libraries(options.libraries), Counter[str](), random.Random(options.seed)
    kinds = [buffers, files, forks, libraries.libz, libraries.transfers, libraries.transfers]

    def repeat(work: Callable[[random.Random], str], rng: random.Random, end: float) -> list[str]:
        outcomes = [work(rng)]
        while time.monotonic() < end:
            outcomes.append(work(rng))
        return [f"{work.__name__} {outcome}" for outcome in outcomes]

    samples, seconds = [], options.seconds / ROUNDS
    with ThreadPoolExecutor(len(kinds)) as pool:
        for _ in range(ROUNDS):
            # A hang prints every thread's stack, and ends the run.
            faulthandler.dump_traceback_later(seconds + PATIENCE_SECONDS, exit=True)
            end = time.monotonic() + seconds
            workers = [pool.submit(repeat, it, random.Random(rng.random()), end) for it in kinds]
            while workers:
                counts.update(workers.pop().result())
            samples.append(resources())
    print("bindings:", dict(sorted(counts.items())))
    sixth, has_failed = len(samples) // 6, any(not counts[f"{it.__name__} checked"] for it in kinds)
    for name, tolerance in TOLERANCES.items():
        early, late = (
            statistics.median(sample[name] for sample in part)
            for part in (samples[sixth : 2 * sixth], samples[-sixth:])
        )
        print(f"bindings: {name} went from {early:.0f} to {late:.0f}")
        has_failed |= late - early > tolerance
    print("bindings:", "FAILED" if has_failed else "passed")
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
