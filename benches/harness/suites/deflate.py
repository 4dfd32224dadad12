"""The deflate encoder on one thread, beside libdeflate, zlib-rs and ISA-L."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path
from statistics import median

from .. import cargo
from ..corpus import MB
from ..process import Command, output_of, require
from ..report import Report, Row, Target
from ..suite import Bench, Count, Suite

DEFAULT_LEVEL = 6
# The name of each block size, its bytes, and the least speed over libdeflate's.
BLOCKS = [("4 KiB", 4 << 10, 1.15), ("64 KiB", 64 << 10, 1.4), ("1 MiB", 1 << 20, 1.4)]
MAX_PERCENT_LARGER = 1.5
WRITER_SPEEDUP = 1.8

ISAL = "ISA-L"
LEVELS = {"wd": range(1, 13), "libdeflate": range(1, 13), "zlib-rs": range(1, 10), ISAL: range(4)}
# One run of these levels takes seconds, which evens out the noise.
SLOW_LEVELS = range(10, 13)


@dataclass(frozen=True)
class Run:
    seconds: float
    output_bytes: int


@dataclass(frozen=True)
class Figures:
    library: str
    level: int
    mb_per_s: float
    output_bytes: int


@dataclass(frozen=True)
class Comparison:
    case: str
    peer: str
    mb_per_s: float
    peer_mb_per_s: float
    speedup: float
    percent_larger: float


def run(bench: Bench) -> Report:
    workload = cargo.build_workload()
    comparisons: list[Row] = []
    targets = []
    for name, size, least in BLOCKS:
        case = f"blocks of {name}"
        blocks = _compare(bench, workload, case, ("wd", "libdeflate"), ["--block", size])
        comparisons.append(asdict(blocks))
        targets += [
            Target(f"{case}: times libdeflate's speed", blocks.speedup, "at least", least),
            Target(f"{case}: % larger", blocks.percent_larger, "at most", MAX_PERCENT_LARGER),
        ]
    writer = _compare(bench, workload, "writer", ("wd-writer", "zlib-rs"), [])
    comparisons.append(asdict(writer))
    targets.append(
        Target("writer: times flate2's speed", writer.speedup, "at least", WRITER_SPEEDUP)
    )

    levels = _every_level(bench, workload)
    for below, above in pairwise(row for row in levels if row.library == "wd"):
        name = f"level {above.level}: bytes, beside level {below.level}'s"
        targets.append(Target(name, above.output_bytes, "at most", below.output_bytes))
    return Report(
        settings={
            "input_bytes": len(bench.corpus.data),
            "runs": bench.options.runs,
            "level_runs": bench.options.level_runs,
        },
        versions={
            name: cargo.locked_version(name) for name in ("libdeflate-sys", "zlib-rs", "flate2")
        },
        tables={"level_6": comparisons, "levels": [asdict(row) for row in levels]},
        targets=targets,
    )


def _compare(
    bench: Bench, workload: Path, case: str, contenders: tuple[str, str], flags: Command
) -> Comparison:
    command = [*_in_turns(workload, contenders, DEFAULT_LEVEL), *flags]
    ours, theirs = zip(*(_measure(bench, command) for _ in range(bench.options.runs)))
    return Comparison(
        case,
        contenders[1],
        _rate(bench, ours),
        _rate(bench, theirs),
        median(peer.seconds / wd.seconds for wd, peer in zip(ours, theirs)),
        100 * (ours[0].output_bytes / theirs[0].output_bytes - 1),
    )


def _every_level(bench: Bench, workload: Path) -> list[Figures]:
    isal = bench.scratch / "isal_level"
    output_of([require("cc"), "-O2", cargo.WORKSPACE / "benches/isal_level.c", "-lisal", "-o", isal])
    runs: dict[tuple[str, int], list[Run]] = defaultdict(list)
    for turn in range(bench.options.level_runs):
        for level in sorted(set().union(*LEVELS.values())):
            if turn > 0 and level in SLOW_LEVELS:
                continue
            linked = [name for name in LEVELS if name != ISAL and level in LEVELS[name]]
            if linked:
                for name, one in zip(linked, _measure(bench, _in_turns(workload, linked, level))):
                    runs[name, level].append(one)
            if level in LEVELS[ISAL]:
                runs[ISAL, level] += _measure(bench, [isal, level])
    return [
        Figures(name, level, _rate(bench, runs[name, level]), runs[name, level][0].output_bytes)
        for name, levels in LEVELS.items()
        for level in levels
    ]


def _in_turns(workload: Path, contenders: Sequence[str], level: int) -> Command:
    return [workload, "deflate", "--contenders", ",".join(contenders), "--level", level]


def _measure(bench: Bench, command: Command) -> list[Run]:
    lines = output_of([*command, *bench.corpus.files]).splitlines()
    return [Run(float(seconds), int(size)) for seconds, size in map(str.split, lines)]


def _rate(bench: Bench, runs: Sequence[Run]) -> float:
    return len(bench.corpus.data) / MB / median(one.seconds for one in runs)


SUITE = Suite(
    "deflate",
    "speed and size of sync calls, the writer and every level, on one thread",
    run,
    counts=[
        Count("--runs", 7, "runs of each comparison at level 6"),
        Count("--level-runs", 3, f"runs of each level below {SLOW_LEVELS[0]}"),
    ],
)
