"""The Python package's workloads. Prints one JSON value. It runs where the wheel is installed."""

import gzip
import importlib
import json
import multiprocessing
import os
import random
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

wd: Any = importlib.import_module("wd")

BLOCK = 1 << 20
PAGE = 4096
TURNS = 5


def compressors() -> dict[str, Callable[[bytes], bytes]]:
    isal = importlib.import_module("isal.igzip")
    zlib_ng = importlib.import_module("zlib_ng.gzip_ng")
    modules = [("wd", wd, range(1, 7)), ("gzip", gzip, [6, 9])]
    modules += [("isal", isal, range(4)), ("zlib-ng", zlib_ng, range(1, 8))]
    return {
        f"{name} {level}": partial(module.compress, compresslevel=level)
        for name, module, levels in modules
        for level in levels
    }


def blocks(path: str) -> dict[str, tuple[float, int]]:
    """The seconds and the bytes of each compressor, in turns."""
    data, programs = Path(path).read_bytes(), compressors()
    pieces = [data[start : start + BLOCK] for start in range(0, len(data), BLOCK)]
    times: dict[str, list[float]] = {name: [] for name in programs}
    sizes = {}
    for turn in range(TURNS):
        for name, compress in programs.items():
            start = time.perf_counter()
            packed = list(map(compress, pieces))
            times[name].append(time.perf_counter() - start)
            sizes[name] = sum(map(len, packed))
            if turn == 0 and gzip.decompress(b"".join(packed)) != data:
                raise SystemExit(f"{name} wrote other bytes")
    return {name: (statistics.median(times[name]), sizes[name]) for name in programs}


def calls(path: str, format: str, direction: str) -> float:
    """The seconds of one call, in the same way as `wd-workload calls`."""
    data = Path(path).read_bytes()
    pages = [data[start : start + PAGE] for start in range(0, len(data), PAGE)]
    packed = [wd.compress(page, format) for page in pages]
    if [wd.decompress(item, format) for item in packed] != pages:
        raise SystemExit("a page does not survive the round trip")
    call, inputs = (wd.compress, pages) if direction == "compress" else (wd.decompress, packed)
    best = float("inf")
    for _ in range(200):
        start = time.perf_counter()
        for item in inputs:
            call(item, format)
        best = min(best, time.perf_counter() - start)
    return best / len(inputs)


def receive(uri: str, size: int, pipe: Any) -> None:
    room, zeros = bytearray(size), bytes(size)
    with wd.Network(plaintext=True).connect(uri) as peer:
        while pipe.recv():
            room[:] = zeros
            with peer.start_receive(0, room):
                pipe.send(None)
            pipe.recv()
            pipe.send(wd.crc32(room))


def transfer(link: str, memory: str, length: str) -> float:
    """GB/s, in the same way as `wd bench copy`: until the receiver confirms the last chunk."""
    size, times = int(length), []
    source = memoryview(wd.Region(size) if memory == "region" else bytearray(size))
    source[:] = random.Random(1).randbytes(size)
    uri = f"shm://wd-bench-{os.getpid()}" if link == "shm" else "tcp://127.0.0.1:0"
    ours, theirs = multiprocessing.Pipe()
    with wd.Network(plaintext=True).listen(uri) as listener:
        context = multiprocessing.get_context("spawn")
        child = context.Process(target=receive, args=(listener.uri, size, theirs))
        child.start()
        with listener.accept(60) as peer:
            for _ in range(30):
                ours.send(True)
                ours.recv()
                start = time.perf_counter()
                peer.send(0, source)
                times.append(time.perf_counter() - start)
                ours.send(None)
                if ours.recv() != wd.crc32(source):
                    raise SystemExit("the bytes that arrived differ from the source")
            ours.send(False)
    child.join()
    return size / statistics.median(times[1:]) / 1e9


if __name__ == "__main__":
    workloads: dict[str, Callable[..., object]] = {
        "blocks": blocks,
        "calls": calls,
        "transfer": transfer,
    }
    print(json.dumps(workloads[sys.argv[1]](*sys.argv[2:])))
