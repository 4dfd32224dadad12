"""Finding, running and timing programs."""

import os
import shlex
import shutil
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from .errors import BenchError

Command = Sequence[str | int | Path]


def arguments(command: Command) -> list[str]:
    return [str(word) for word in command]


def require(program: str) -> Path:
    found = shutil.which(program)
    if found is None:
        raise BenchError(f"{program} is needed and is not on PATH")
    return Path(found)


def check_status(command: Command, status: int, messages: str = "") -> None:
    if status != 0:
        raise BenchError(
            f"{shlex.join(arguments(command))} exited with {status}\n{messages}".strip()
        )


def output_of(command: Command) -> str:
    result = subprocess.run(arguments(command), capture_output=True, text=True, check=False)
    check_status(command, result.returncode, result.stderr)
    return result.stdout


def version_of(program: Path, flag: str = "-V") -> str:
    return output_of([program, flag]).partition("\n")[0]


def seconds_to_run(command: Command, stdout: Path) -> float:
    """Spawns directly: the overhead of `subprocess` would bring short runs closer together."""
    words, environment = arguments(command), dict(os.environb)
    with stdout.open("wb") as sink:
        redirect = [(os.POSIX_SPAWN_DUP2, sink.fileno(), 1)]
        start = time.perf_counter()
        _, status = os.waitpid(
            os.posix_spawn(words[0], words, environment, file_actions=redirect), 0
        )
        elapsed = time.perf_counter() - start
    check_status(command, os.waitstatus_to_exitcode(status))
    return elapsed
