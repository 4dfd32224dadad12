"""What a suite is, and what it is given."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .corpus import Corpus
from .report import Report

THREADS = 2


@dataclass(frozen=True)
class Bench:
    peers: Mapping[str, Path]
    scratch: Path
    options: argparse.Namespace

    @cached_property
    def corpus(self) -> Corpus:
        return Corpus()


@dataclass(frozen=True)
class Count:
    """A command-line option that takes a positive number."""

    flag: str
    default: int
    help: str


@dataclass(frozen=True)
class Suite:
    name: str
    summary: str
    run: Callable[[Bench], Report]
    peers: Sequence[str] = ()
    counts: Sequence[Count] = ()
