"""The programs that wd is compared with."""

import argparse
import shutil
from collections.abc import Sequence
from pathlib import Path

from .errors import BenchError


def add_options(parser: argparse.ArgumentParser, names: Sequence[str]) -> None:
    parser.add_argument("--peer", action="append", metavar="NAME=PATH", help="where a peer is")
    parser.add_argument("--without", action="append", choices=names, help="leave a peer out")


def find(options: argparse.Namespace, names: Sequence[str]) -> dict[str, Path]:
    if not names:
        return {}
    given: dict[str, str] = {}
    for setting in options.peer or []:
        name, _, path = setting.partition("=")
        if name not in names or not path:
            raise BenchError(f"--peer takes NAME=PATH, with one of the names {', '.join(names)}")
        given[name] = path
    wanted = [name for name in names if name not in (options.without or [])]
    return {name: _locate(name, given.get(name, name)) for name in wanted}


def _locate(name: str, program: str) -> Path:
    found = shutil.which(program)
    if found is None:
        raise BenchError(f"cannot find {program}: give --peer {name}=PATH or --without {name}")
    return Path(found).absolute()
