"""Checking a compressor's output with gzip."""

import hashlib
import subprocess
from collections.abc import Iterable
from typing import IO

from .errors import BenchError
from .process import require


def digest_of(pieces: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.digest()


def check_gzip(producer: str, packed: IO[bytes], digest: bytes) -> None:
    with subprocess.Popen([require("gzip"), "-d"], stdin=packed, stdout=subprocess.PIPE) as gzip:
        # gzip is now the only reader, so a pipe's writer stops when gzip does.
        packed.close()
        unpacked = gzip.stdout
        assert unpacked is not None
        found = digest_of(iter(lambda: unpacked.read(1 << 20), b""))
    if gzip.returncode != 0 or found != digest:
        raise BenchError(f"gzip -d does not restore the input from the output of {producer}")
