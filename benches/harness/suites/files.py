"""Compressing a large file to gzip, beside other programs."""

import subprocess
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from typing import IO

from .. import cargo
from ..corpus import MB
from ..memory import MemoryMeter
from ..process import Command, arguments, check_status, seconds_to_run, version_of
from ..report import Report, Target
from ..suite import THREADS, Bench, Count, Suite
from ..verify import check_gzip, digest_of

SPEEDUP_OVER_PIGZ = {6: 3, 1: 2}
MEMORY_LEVEL = 6
MEMORY_LIMIT_MIB = 32
# Peaks vary by about one buffer from run to run.
SAME_MEMORY_MIB = 1

FLAGS: dict[str, Callable[[int], Command]] = {
    "wd": lambda level: ["compress", f"-{level}", f"-p{THREADS}", "-c"],
    "pigz": lambda level: [f"-{level}", f"-p{THREADS}", "-n", "-c"],
    "crabz": lambda level: [f"-l{level}", f"-p{THREADS}", "--quiet"],
    "libdeflate-gzip": lambda level: [f"-{level}", "-c"],
}
SINGLE_THREADED = {"libdeflate-gzip"}


@dataclass(frozen=True)
class Figures:
    program: str
    level: int
    threads: int
    mb_per_s: float
    slowest_mb_per_s: float
    fastest_mb_per_s: float
    output_bytes: int
    peak_mib: float


def run(bench: Bench) -> Report:
    programs = {"wd": cargo.build_wd(), **bench.peers}
    source = bench.corpus.write(bench.scratch / "input", bench.options.megabytes)
    levels = {level: _compare(bench, programs, level, source) for level in SPEEDUP_OVER_PIGZ}
    sizes = bench.options.megabytes, bench.options.stream_megabytes
    short, long = (_peak_mib_on_pipe(bench, programs["wd"], size) for size in sizes)

    targets = [target for figures in levels.values() for target in _against_pigz(figures)]
    on_file = levels[MEMORY_LEVEL]["wd"].peak_mib
    memory = f"level {MEMORY_LEVEL}: peak MiB"
    targets += [
        Target(f"{memory}, file", on_file, "under", MEMORY_LIMIT_MIB),
        Target(f"{memory}, pipe of {sizes[1]} MB", long, "under", MEMORY_LIMIT_MIB),
        Target(
            f"{memory} beyond a pipe of {sizes[0]} MB", long - short, "at most", SAME_MEMORY_MIB
        ),
    ]
    return Report(
        settings={"input_bytes": source.stat().st_size, "runs": bench.options.runs},
        versions={name: version_of(path) for name, path in programs.items()},
        tables={
            "compress": [asdict(row) for figures in levels.values() for row in figures.values()],
            "pipe": [{"pipe_mb": mb, "peak_mib": peak} for mb, peak in zip(sizes, (short, long))],
        },
        targets=targets,
    )


def _compare(
    bench: Bench, programs: Mapping[str, Path], level: int, source: Path
) -> dict[str, Figures]:
    """The programs take turns, so that a change in the machine's speed hits them alike."""
    meter, output = MemoryMeter(bench.scratch), bench.scratch / "output.gz"
    digest = digest_of(bench.corpus.copies(bench.options.megabytes))
    samples: dict[str, list[tuple[float, int, float]]] = {name: [] for name in programs}
    for _ in range(bench.options.runs):
        for name, path in programs.items():
            seconds = seconds_to_run(meter.watching([path, *FLAGS[name](level), source]), output)
            rate = source.stat().st_size / MB / seconds
            samples[name].append((rate, output.stat().st_size, meter.peak_mib()))
            check_gzip(name, output.open("rb"), digest)
            output.unlink()
    return {name: _summarise(name, level, samples[name]) for name in programs}


def _summarise(name: str, level: int, samples: list[tuple[float, int, float]]) -> Figures:
    rates, sizes, peaks = zip(*samples)
    threads = 1 if name in SINGLE_THREADED else THREADS
    return Figures(
        name, level, threads, median(rates), min(rates), max(rates), max(sizes), max(peaks)
    )


def _against_pigz(figures: Mapping[str, Figures]) -> list[Target]:
    if "pigz" not in figures:
        return []
    wd, pigz = figures["wd"], figures["pigz"]
    speedup, least = wd.mb_per_s / pigz.mb_per_s, SPEEDUP_OVER_PIGZ[wd.level]
    return [
        Target(f"level {wd.level}: times pigz's speed", speedup, "at least", least),
        Target(
            f"level {wd.level}: bytes, beside pigz's", wd.output_bytes, "at most", pigz.output_bytes
        ),
    ]


def _peak_mib_on_pipe(bench: Bench, wd: Path, megabytes: int) -> float:
    meter = MemoryMeter(bench.scratch)
    command = arguments(meter.watching([wd, *FLAGS["wd"](MEMORY_LEVEL)]))
    digest = digest_of(bench.corpus.copies(megabytes))
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process,
        ThreadPoolExecutor(1) as feeder,
    ):
        assert process.stdin is not None and process.stdout is not None
        feeding = feeder.submit(_feed, process.stdin, bench.corpus.copies(megabytes))
        check_gzip("wd", process.stdout, digest)
        feeding.result()
    check_status(command, process.returncode)
    return meter.peak_mib()


def _feed(pipe: IO[bytes], pieces: Iterable[bytes]) -> None:
    with pipe:
        pipe.writelines(pieces)


SUITE = Suite(
    "files",
    "speed, size and memory of wd compress on a large file",
    run,
    peers=[name for name in FLAGS if name != "wd"],
    counts=[
        Count("--runs", 5, "runs of each program"),
        Count("--megabytes", 200, "size of the file"),
        Count("--stream-megabytes", 2000, "size of the long pipe"),
    ],
)
