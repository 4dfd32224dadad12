"""A private network for peers that cannot be told where to listen."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from .errors import BenchError
from .process import Command, arguments, check_status, output_of, require

LOOPBACK = "127.0.0.1"
TIMEOUT_SECONDS = 120
TCP_LISTEN = "0A"


class Namespace:
    """A network with only loopback. The peers' servers listen on every address that they find."""

    def __init__(self, holder: int) -> None:
        self._holder = holder
        self._ports = count(20000)

    def output_of(self, command: Command) -> str:
        return output_of(self._inside(command))

    def new_port(self) -> int:
        return next(self._ports)

    def client_output(self, port: int, server: Command, client: Command) -> str:
        with subprocess.Popen(
            arguments(self._inside(server)), stdout=subprocess.DEVNULL
        ) as process:
            try:
                while not self._is_listening(port):
                    if process.poll() is not None:
                        raise BenchError(f"{server[0]} ended before it listened")
                    time.sleep(0.02)
                output = self.output_of(client)
                check_status(server, process.wait())
                return output
            finally:
                process.terminate()

    def _inside(self, command: Command) -> Command:
        user = ["--user", "--preserve-credentials"] if os.geteuid() else []
        enter: Command = [require("nsenter"), f"--target={self._holder}", "--net", *user]
        return [*enter, "timeout", "--kill-after=5", TIMEOUT_SECONDS, *command]

    def _is_listening(self, port: int) -> bool:
        sockets = map(str.split, Path(f"/proc/{self._holder}/net/tcp").read_text().splitlines())
        return any(row[1].endswith(f":{port:04X}") and row[3] == TCP_LISTEN for row in sockets)


@contextmanager
def loopback_only() -> Iterator[Namespace]:
    """A shell holds the namespace open until its stdin ends."""
    user = ["--map-root-user"] if os.geteuid() else []
    script = '"$0" link set lo up && echo up && exec cat'
    command = arguments([require("unshare"), "--net", *user, "sh", "-c", script, require("ip")])
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if holder.stdout is None or not holder.stdout.readline():
            raise BenchError("cannot make a network namespace: it takes root or user namespaces")
        yield Namespace(holder.pid)
