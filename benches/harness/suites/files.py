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
from ..report import Report, Row, Target
from ..suite import THREADS, Bench, Count, Suite
from ..verify import check_gzip, digest_of

SPEEDUP_OVER_PIGZ = {6: 5, 1: 4}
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
ONE_THREAD_FLAGS: dict[str, Command] = {
    "wd": ["compress", "-1", "-p1", "-c"],
    "igzip": ["-1", "-n", "-c"],
}

# The MB/s, output bytes and peak MiB of one run.
Sample = tuple[float, int, float]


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
    levels = {level: _at_level(bench, programs, level, source) for level in SPEEDUP_OVER_PIGZ}
    one_thread = _on_one_thread(bench, programs, source)
    sizes = bench.options.megabytes, bench.options.stream_megabytes
    short, long = (_peak_mib_on_pipe(bench, programs["wd"], size) for size in sizes)

    targets = [target for figures in levels.values() for target in _against_pigz(figures)]
    targets += [
        Target(f"level {level}: peak MiB, file", figures["wd"].peak_mib, "under", MEMORY_LIMIT_MIB)
        for level, figures in levels.items()
    ]
    memory = f"level {MEMORY_LEVEL}: peak MiB"
    targets += [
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
            "one_thread": one_thread,
            "pipe": [{"pipe_mb": mb, "peak_mib": peak} for mb, peak in zip(sizes, (short, long))],
        },
        targets=targets,
    )


def _at_level(
    bench: Bench, programs: Mapping[str, Path], level: int, source: Path
) -> dict[str, Figures]:
    commands = {name: [programs[name], *FLAGS[name](level)] for name in FLAGS if name in programs}
    return {
        name: _summarise(name, level, 1 if name in SINGLE_THREADED else THREADS, samples)
        for name, samples in _in_turns(bench, commands, source).items()
    }


def _on_one_thread(bench: Bench, programs: Mapping[str, Path], source: Path) -> list[Row]:
    if "igzip" not in programs:
        return []
    commands = {name: [programs[name], *flags] for name, flags in ONE_THREAD_FLAGS.items()}
    figures = {
        name: _summarise(name, 1, 1, samples)
        for name, samples in _in_turns(bench, commands, source).items()
    }
    igzip = figures["igzip"].mb_per_s
    return [{**asdict(row), "times_igzip": row.mb_per_s / igzip} for row in figures.values()]


def _in_turns(
    bench: Bench, commands: Mapping[str, Command], source: Path
) -> dict[str, list[Sample]]:
    """The programs take turns, so that a change in the machine's speed hits them alike."""
    meter, output = MemoryMeter(bench.scratch), bench.scratch / "output.gz"
    digest = digest_of(bench.corpus.copies(bench.options.megabytes))
    samples: dict[str, list[Sample]] = {name: [] for name in commands}
    for _ in range(bench.options.runs):
        for name, command in commands.items():
            seconds = seconds_to_run(meter.watching([*command, source]), output)
            rate = source.stat().st_size / MB / seconds
            samples[name].append((rate, output.stat().st_size, meter.peak_mib()))
            check_gzip(name, output.open("rb"), digest)
            output.unlink()
    return samples


def _summarise(name: str, level: int, threads: int, samples: list[Sample]) -> Figures:
    rates, sizes, peaks = zip(*samples)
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
    peers=[name for name in [*FLAGS, *ONE_THREAD_FLAGS] if name != "wd"],
    counts=[
        Count("--runs", 5, "runs of each program"),
        Count("--megabytes", 200, "size of the file"),
        Count("--stream-megabytes", 2000, "size of the long pipe"),
    ],
)
