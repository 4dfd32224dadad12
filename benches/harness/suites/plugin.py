"""Compressing a large file at level 1 through the ISA-L plugin, beside other programs."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

from .. import cargo
from ..corpus import MB
from ..process import Command, output_of, require, seconds_to_run, version_of
from ..report import Report, Target
from ..suite import THREADS, Bench, Count, Suite
from ..verify import check_gzip, digest_of

SUBJECT = "wd with isal, unchecked"
SPEEDUP = {"igzip": 1.7, "pigz": 4}
PEER_FLAGS: dict[str, Command] = {
    "igzip": ["-1", "-n", "-c"],
    "pigz": ["-1", f"-p{THREADS}", "-n", "-c"],
}
SINGLE_THREADED = {"igzip"}


@dataclass(frozen=True)
class Figures:
    program: str
    threads: int
    mb_per_s: float
    slowest_mb_per_s: float
    fastest_mb_per_s: float
    output_bytes: int


def run(bench: Bench) -> Report:
    wd, plugin = cargo.build_wd(), bench.scratch.absolute() / "isal.so"
    output_of([require("make"), "-C", cargo.WORKSPACE / "drivers/isal", f"OUT={plugin}"])
    source = bench.corpus.write(bench.scratch / "input", bench.options.megabytes)
    plain: Command = [wd, "compress", "-1", f"-p{THREADS}", "-c"]
    commands: dict[str, Command] = {
        SUBJECT: [*plain, "--plugin", plugin, "--no-verify"],
        "wd with isal, checked": [*plain, "--plugin", plugin, "--verify"],
        "wd": plain,
    }
    commands |= {name: [path, *PEER_FLAGS[name]] for name, path in bench.peers.items()}
    figures = _compare(bench, commands, source)
    return Report(
        settings={"input_bytes": source.stat().st_size, "runs": bench.options.runs},
        versions={name: version_of(path) for name, path in {"wd": wd, **bench.peers}.items()},
        tables={"compress": [asdict(row) for row in figures.values()]},
        targets=[
            target for peer in bench.peers for target in _against(figures[SUBJECT], figures[peer])
        ],
    )


def _compare(bench: Bench, commands: Mapping[str, Command], source: Path) -> dict[str, Figures]:
    """The programs take turns, so that a change in the machine's speed hits them alike."""
    output = bench.scratch / "output.gz"
    digest = digest_of(bench.corpus.copies(bench.options.megabytes))
    rates: dict[str, list[float]] = {name: [] for name in commands}
    sizes = dict.fromkeys(commands, 0)
    for _ in range(bench.options.runs):
        for name, command in commands.items():
            seconds = seconds_to_run([*command, source], output)
            rates[name].append(source.stat().st_size / MB / seconds)
            sizes[name] = max(sizes[name], output.stat().st_size)
            check_gzip(name, output.open("rb"), digest)
            output.unlink()
    return {name: _summarise(name, rates[name], sizes[name]) for name in commands}


def _summarise(name: str, rates: list[float], size: int) -> Figures:
    threads = 1 if name in SINGLE_THREADED else THREADS
    return Figures(name, threads, median(rates), min(rates), max(rates), size)


def _against(wd: Figures, peer: Figures) -> list[Target]:
    name = peer.program
    return [
        Target(f"times {name}'s speed", wd.mb_per_s / peer.mb_per_s, "at least", SPEEDUP[name]),
        Target(f"bytes, beside {name}'s", wd.output_bytes, "at most", peer.output_bytes),
    ]


SUITE = Suite(
    "plugin",
    "speed and size of wd compress -1 with the ISA-L plugin",
    run,
    peers=list(PEER_FLAGS),
    counts=[
        Count("--runs", 7, "runs of each program"),
        Count("--megabytes", 200, "size of the file"),
    ],
)
