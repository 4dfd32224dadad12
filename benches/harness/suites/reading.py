"""Decompressing gzip files with the output thrown away, beside igzip and rapidgzip."""

import resource
import shlex
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

from .. import cargo
from ..corpus import MB
from ..errors import BenchError
from ..memory import MemoryMeter
from ..process import Command, arguments, output_of, require, seconds_to_run, version_of
from ..report import Report, Row, Target
from ..suite import Bench, Count, Suite
from ..verify import digest_of

THREAD_COUNTS = (1, 2, 8, 32)
MIB_PER_THREAD = 32
MOST_SERIAL_PERCENT = 15
NOWHERE = Path("/dev/null")


@dataclass(frozen=True)
class Case:
    """A file by its writer, whether it comes through a pipe, and wd's least speed over igzip's."""

    name: str
    writer: str
    is_piped: bool
    speedups: dict[int, float]


@dataclass(frozen=True)
class Figures:
    case: str
    program: str
    threads: int
    mb_per_s: float
    times_igzip: float
    cpu_seconds: float
    peak_mib: float


CASES = (
    Case("gzip's file", "gzip", False, {1: 1, 2: 1.5}),
    Case("gzip's file from a pipe", "gzip", True, {1: 1, 2: 1.5}),
    Case("wd's file", "wd", False, {2: 1.8}),
)


def run(bench: Bench) -> Report:
    wd, workload = cargo.build_wd(), cargo.build_workload()
    source = bench.corpus.write(bench.scratch / "input", bench.options.megabytes)
    size = source.stat().st_size
    files = {writer: bench.scratch / f"{writer}.gz" for writer in ("gzip", "wd")}
    seconds_to_run([require("gzip"), "-c", source], files["gzip"])
    seconds_to_run([wd, "compress", "-c", source], files["wd"])

    rows: list[Figures] = []
    targets = []
    for case in CASES:
        figures = _race(bench, wd, case, files[case.writer], size)
        rows += figures
        for row in (row for row in figures if row.program == "wd"):
            name = f"{case.name}, {row.threads} threads"
            if least := case.speedups.get(row.threads):
                figure = f"{name}: times igzip's speed"
                targets.append(Target(figure, row.times_igzip, "at least", least))
            per_thread = row.peak_mib / row.threads
            targets.append(Target(f"{name}: MiB a thread", per_thread, "under", MIB_PER_THREAD))

    shares: list[Row] = []
    for writer, file in files.items():
        command: Command = [workload, "serial-share", file, "--threads", THREAD_COUNTS[-1]]
        percent = 100 * median(float(output_of(command)) for _ in range(bench.options.runs))
        shares.append({"writer": writer, "serial_percent": percent})
        targets.append(Target(f"{writer}'s file: % serial", percent, "under", MOST_SERIAL_PERCENT))
    return Report(
        settings={"input_bytes": size, "runs": bench.options.runs},
        versions={name: version_of(path) for name, path in bench.peers.items()},
        tables={"reading": [asdict(row) for row in rows], "serial": shares},
        targets=targets,
    )


def _race(bench: Bench, wd: Path, case: Case, file: Path, size: int) -> list[Figures]:
    """The programs take turns. Ratios are medians of each turn's."""
    programs: dict[tuple[str, int], Command] = {("igzip", 1): [bench.peers["igzip"], "-dc"]}
    for threads in THREAD_COUNTS:
        programs["wd", threads] = [wd, "decompress", "-c", f"-p{threads}"]
        if "rapidgzip" in bench.peers and threads > 1 and not case.is_piped:
            programs["rapidgzip", threads] = [bench.peers["rapidgzip"], "-dc", "-P", threads]
    meter = MemoryMeter(bench.scratch)

    def on_file(program: Command) -> Command:
        watched = meter.watching(program)
        if not case.is_piped:
            return [*watched, file]
        return [require("sh"), "-c", f'cat "$0" | {shlex.join(arguments(watched))}', file]

    expected = digest_of(bench.corpus.copies(bench.options.megabytes))
    for (name, _), program in programs.items():
        seconds_to_run(on_file(program), output := bench.scratch / "output")
        if digest_of([output.read_bytes()]) != expected:
            raise BenchError(f"{name} does not restore {case.name}")
        output.unlink()

    runs: dict[tuple[str, int], list[tuple[float, float, float]]] = defaultdict(list)
    for _ in range(bench.options.runs):
        for key, program in programs.items():
            before = _cpu_seconds_of_children()
            seconds = seconds_to_run(on_file(program), NOWHERE)
            runs[key].append((seconds, _cpu_seconds_of_children() - before, meter.peak_mib()))
    return [
        Figures(
            case.name,
            name,
            threads,
            size / MB / median(seconds for seconds, _, _ in own),
            median(peer[0] / one[0] for one, peer in zip(own, runs["igzip", 1])),
            median(cpu for _, cpu, _ in own),
            max(peak for _, _, peak in own),
        )
        for (name, threads), own in runs.items()
    ]


def _cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


SUITE = Suite(
    "reading",
    "decompressing gzip on 1 to 32 threads, with the output thrown away",
    run,
    peers=["igzip", "rapidgzip"],
    counts=[
        Count("--runs", 11, "runs of each program"),
        Count("--megabytes", 200, "the size of the plain data"),
    ],
)
