"""Instruction counts."""

import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .errors import BenchError
from .process import Command, output_of, require


def instructions_per_request(
    workload: Command,
    requests: int,
    scratch: Path,
    within: str | None = None,
    environment: Mapping[str, str] | None = None,
) -> float:
    """The slope between two request counts, which cancels start-up and warm-up.

    With `within`, only the functions that match that pattern count, with all that they call.
    """
    command: Command = [f"--toggle-collect={within}", *workload] if within else workload

    def count(n: int) -> int:
        return _count([*command, "--requests", n], scratch / f"callgrind.{n}", environment or {})

    with ThreadPoolExecutor() as pool:
        few, many = pool.map(count, (requests, 2 * requests))
    if many <= few:
        raise BenchError(f"no instruction was counted in {within or 'the requests'}")
    return (many - few) / requests


def version() -> str:
    return output_of([require("valgrind"), "--version"]).strip()


def _count(command: Command, profile: Path, environment: Mapping[str, str]) -> int:
    valgrind: Command = [require("valgrind"), "--tool=callgrind", f"--callgrind-out-file={profile}"]
    settings = [f"{name}={value}" for name, value in environment.items()]
    output_of([require("env"), *settings, *valgrind, *command])
    total = re.search(r"^summary: (\d+)", profile.read_text(), re.MULTILINE)
    if total is None:
        raise BenchError("callgrind wrote no instruction count")
    return int(total[1])
