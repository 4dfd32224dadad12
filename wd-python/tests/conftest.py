import itertools
import os
import random
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

import wd

CHUNK = 4096
FILE_FORMATS = ["gzip", "bgzf", "zlib", "deflate", "zstd", "lz4"]
_numbers = itertools.count()


def sample(length, seed=1):
    """Bytes that compress about as well as text."""
    rng = random.Random(seed)
    words = [rng.randbytes(rng.randint(2, 6)).hex().encode() for _ in range(2000)]
    lines = [b" ".join(rng.choices(words, k=10)) + b"\n" for _ in range(min(length // 30, 9000) + 1)]
    return b"".join(rng.choices(lines, k=length // 50 + 1))[:length]


def new_uri():
    return f"shm://python-test-{os.getpid()}-{next(_numbers)}"


def connect(uri=None, **settings):
    network = wd.Network(**{"chunk_size": CHUNK, "window": 4 * CHUNK, **settings})
    with network.listen(uri or new_uri()) as listener, ThreadPoolExecutor(1) as pool:
        caller = pool.submit(network.connect, listener.uri)
        accepted = listener.accept(60)
        return caller.result(), accepted


@pytest.fixture
def pair():
    a, b = connect()
    with a, b:
        yield a, b


def run_python(code, *arguments):
    """Runs a script that must end cleanly, and returns what it prints."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    here = os.path.dirname(__file__)
    done = subprocess.run(command, capture_output=True, text=True, timeout=100, cwd=here, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout
