"""What wd costs with little or nothing to do."""

from collections import defaultdict
from pathlib import Path
from statistics import median

from .. import cargo
from ..process import Command, output_of, seconds_to_run, version_of
from ..report import Report, Target
from ..suite import THREADS, Bench, Count, Suite
from ..verify import check_gzip, digest_of

IDLE_SECONDS = 2
# Going to sleep and reading the clock take some time themselves.
NO_CPU_MS = 1

SMALL_FILE_BYTES = 1000
SMALL_FILE_SAMPLES = 16
# In place, wd syncs its output before it removes the source. gzip does so only when asked.
COMMANDS = ("wd compress -c", "gzip -c", "wd compress", "gzip", "gzip --synchronous")


def run(bench: Bench) -> Report:
    programs = {"wd": cargo.build_wd(), **bench.peers}
    targets = [
        Target(f"CPU ms in {IDLE_SECONDS} idle seconds", _idle_ms(bench), "under", NO_CPU_MS)
    ]
    times = _small_file_ms(bench, programs)
    return Report(
        settings={"file_bytes": SMALL_FILE_BYTES, "runs": bench.options.runs},
        versions={name: version_of(path) for name, path in programs.items()},
        tables={"small_file": [{"command": line, "median_ms": ms} for line, ms in times.items()]},
        targets=targets,
    )


def _idle_ms(bench: Bench) -> float:
    work = bench.corpus.write(bench.scratch / "work", megabytes=1)
    settings: Command = ["--threads", THREADS, "--seconds", IDLE_SECONDS]
    return 1000 * float(output_of([cargo.build_workload(), "idle", work, *settings]))


def _small_file_ms(bench: Bench, programs: dict[str, Path]) -> dict[str, float]:
    contents = bench.corpus.pages(SMALL_FILE_SAMPLES, SMALL_FILE_BYTES)
    samples = defaultdict(list)
    for turn in range(bench.options.runs):
        for line in COMMANDS:
            name, *flags = line.split()
            if name in programs:
                content = contents[turn % len(contents)]
                samples[line].append(_time_once([programs[name], *flags], content, bench.scratch))
    return {line: 1000 * median(seconds) for line, seconds in samples.items()}


def _time_once(command: Command, content: bytes, scratch: Path) -> float:
    source, stdout = scratch / "small", scratch / "stdout"
    source.write_bytes(content)
    seconds = seconds_to_run([*command, source], stdout)
    output = stdout if "-c" in command else source.with_suffix(".gz")
    check_gzip(str(command[0]), output.open("rb"), digest_of([content]))
    for leftover in (source, stdout, output):
        leftover.unlink(missing_ok=True)
    return seconds


SUITE = Suite(
    "idle",
    "CPU time of an idle engine, and wd compress on a 1 KB file",
    run,
    peers=["gzip"],
    counts=[Count("--runs", 400, "runs of each command")],
)
