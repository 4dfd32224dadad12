"""Decompressing, the other formats, and many small files, beside other programs."""

import gzip
import os
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

from .. import cargo
from ..corpus import MB
from ..errors import BenchError
from ..memory import MemoryMeter
from ..process import Command, arguments, require, seconds_to_run, version_of
from ..report import Report, Target
from ..suite import THREADS, Bench, Count, Suite
from ..verify import digest_of

MEMORY_LIMIT_MIB = 64
ZSTD_SIZE_RATIO = 1.02
SMALL_FILE = 4096

WD = ["compress", f"-p{THREADS}"]
IGZIP = ["-d", "-c"]


@dataclass(frozen=True)
class Race:
    """wd and one peer on the same job. Without `speedup` it carries no target."""

    name: str
    peer: str
    wd_flags: Command
    peer_flags: Command
    speedup: float | None


@dataclass(frozen=True)
class Job:
    """What a race works on. `check` verifies the result, and returns its size."""

    source: Path
    plain_bytes: int
    check: Callable[[str, Path], int]
    prepare: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class Figures:
    race: str
    program: str
    mb_per_s: float
    fastest_mb_per_s: float
    output_bytes: int
    peak_mib: float


# With the program that writes the input, and its flags.
DECOMPRESS: Sequence[tuple[Race, str, Command]] = (
    (Race("read gzip's file", "igzip", [*WD, "-dc"], IGZIP, 1), "gzip", ["-c"]),
    (Race("read wd's file", "igzip", [*WD, "-dc"], IGZIP, 1.5), "wd", [*WD, "-c"]),
    (
        Race("read BGZF", "bgzip", [*WD, "-dc"], ["-d", "-c", f"-@{THREADS}"], 1.1),
        "bgzip",
        ["-c", f"-@{THREADS}"],
    ),
)
COMPRESS = (
    Race("zstd -3", "zstd", [*WD, "--format=zstd", "-3c"], ["-3", f"-T{THREADS}", "-qc"], 1),
    Race("lz4", "lz4", [*WD, "--format=lz4", "-c"], ["-q", "-c"], 1.7),
)
SMALL_FILES = (
    Race("small files, -k", "pigz", [*WD, "-rk"], [f"-p{THREADS}", "-rk"], 1),
    # wd syncs each output before it removes the source, and pigz does not.
    Race("small files, in place", "pigz", [*WD, "-r"], [f"-p{THREADS}", "-r"], None),
)


def run(bench: Bench) -> Report:
    programs = {"wd": cargo.build_wd(), **bench.peers}
    source = bench.corpus.write(bench.scratch / "input", bench.options.megabytes)
    size, digest = source.stat().st_size, digest_of(bench.corpus.copies(bench.options.megabytes))
    results: list[tuple[Race, Figures, Figures]] = []

    def hold(race: Race, job: Job, runs: int = bench.options.runs) -> None:
        results.append((race, *_compare(bench, programs, race, job, runs)))

    for race, writer, flags in DECOMPRESS:
        if race.peer in programs:
            packed = bench.scratch / "input.gz"
            seconds_to_run([programs.get(writer) or require(writer), *flags, source], packed)
            hold(race, Job(packed, size, _restores(["cat"], digest)))
    for race in COMPRESS:
        if race.peer in programs:
            hold(race, Job(source, size, _restores([programs[race.peer], "-dc"], digest)))
    for race in SMALL_FILES:
        if race.peer in programs:
            hold(race, _small_files(bench), bench.options.small_runs)

    return Report(
        settings={
            "input_bytes": size,
            "runs": bench.options.runs,
            "small_files": bench.options.files,
            "small_runs": bench.options.small_runs,
        },
        versions={name: _version(name, path) for name, path in programs.items()},
        tables={"streams": [asdict(row) for _, *rows in results for row in rows]},
        targets=[target for result in results for target in _targets(*result)],
    )


def _version(name: str, path: Path) -> str:
    return version_of(path, "--version" if name == "bgzip" else "-V")


def _compare(
    bench: Bench, programs: Mapping[str, Path], race: Race, job: Job, runs: int
) -> tuple[Figures, Figures]:
    """The programs take turns, so that a change in the machine's speed hits them alike."""
    meter, output = MemoryMeter(bench.scratch), bench.scratch / "output"
    flags = {"wd": race.wd_flags, race.peer: race.peer_flags}
    samples: dict[str, list[tuple[float, int, float]]] = {name: [] for name in flags}
    for _ in range(runs):
        for name in flags:
            job.prepare()
            # Or the write-back of earlier work would compete with this run.
            os.sync()
            command = meter.watching([programs[name], *flags[name], job.source])
            rate = job.plain_bytes / MB / seconds_to_run(command, output)
            samples[name].append((rate, job.check(name, output), meter.peak_mib()))
            output.unlink()

    def summarise(name: str) -> Figures:
        rates, sizes, peaks = zip(*samples[name])
        return Figures(race.name, name, median(rates), max(rates), max(sizes), max(peaks))

    return summarise("wd"), summarise(race.peer)


def _restores(reader: Command, digest: bytes) -> Callable[[str, Path], int]:
    def check(producer: str, output: Path) -> int:
        with subprocess.Popen(arguments([*reader, output]), stdout=subprocess.PIPE) as process:
            plain = process.stdout
            assert plain is not None
            found = digest_of(iter(lambda: plain.read(1 << 20), b""))
        if process.returncode != 0 or found != digest:
            raise BenchError(f"the output of {producer} does not give the input back")
        return output.stat().st_size

    return check


def _small_files(bench: Bench) -> Job:
    folder, data, count = bench.scratch / "small", bench.corpus.data, bench.options.files
    if len(data) < SMALL_FILE:
        raise BenchError(f"the corpus is smaller than {SMALL_FILE} bytes")
    # They overlap if the corpus is small.
    starts = (index * (len(data) - SMALL_FILE) // count for index in range(count))
    pages = {folder / str(index): data[at : at + SMALL_FILE] for index, at in enumerate(starts)}

    def prepare() -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for path, page in pages.items():
            path.write_bytes(page)

    def check(producer: str, _output: Path) -> int:
        packed = [path.with_suffix(".gz").read_bytes() for path in pages]
        if list(map(gzip.decompress, packed)) != list(pages.values()):
            raise BenchError(f"a small file from {producer} does not give its input back")
        return sum(map(len, packed))

    return Job(folder, count * SMALL_FILE, check, prepare)


def _targets(race: Race, wd: Figures, peer: Figures) -> list[Target]:
    targets = [Target(f"{race.name}: peak MiB", wd.peak_mib, "under", MEMORY_LIMIT_MIB)]
    if race.speedup is not None:
        name = f"{race.name}: times {race.peer}'s speed"
        targets.insert(0, Target(name, wd.mb_per_s / peer.mb_per_s, "at least", race.speedup))
    if race.peer == "zstd":
        ratio = wd.output_bytes / peer.output_bytes
        targets.append(Target(f"{race.name}: times zstd's size", ratio, "at most", ZSTD_SIZE_RATIO))
    return targets


SUITE = Suite(
    "streams",
    "wd decompress, zstd, lz4 and many small files, beside other programs",
    run,
    peers=["igzip", "bgzip", "zstd", "lz4", "pigz"],
    counts=[
        Count("--runs", 5, "runs of each program on the large file"),
        Count("--megabytes", 200, "size of the large file"),
        Count("--small-runs", 3, "runs of each program on the small files"),
        Count("--files", 10_000, "number of small files"),
    ],
)
