"""One C program on the system's zlib, on zlib-ng and on wd's libz."""

import shutil
from pathlib import Path

from .. import cargo
from ..corpus import MB
from ..process import Command, output_of, require
from ..report import Cell, Report, Row, Target
from ..suite import Bench, Suite

PEER = "libz-ng.so"
ROUNDS = 3
KIB = 1 << 10
WHOLE = 64 << 20
# The work, the length of its blocks or calls, and the target beside the system's zlib.
CASES: list[tuple[str, int, float | None]] = [
    ("compress2", WHOLE, 3.0),
    ("compress2", 64 * KIB, 3.0),
    ("compress2", 4 * KIB, None),
    ("deflate", 16 * KIB, 3.0),
    ("deflate, flushed", 16 * KIB, None),
    ("deflate, flushed", KIB, None),
    ("uncompress", WHOLE, 1.8),
    ("uncompress", 64 * KIB, 1.8),
    ("uncompress", 4 * KIB, None),
]


def run(bench: Bench) -> Report:
    programs = _build(bench)
    # The program leaves compressed copies beside them.
    files = [Path(shutil.copy(file, bench.scratch)) for file in bench.corpus.files]
    report, megabytes = Report(settings={"level": 6}), len(bench.corpus.data) / MB
    rows: list[Row] = []
    for work, block, limit in CASES:
        seconds, sizes = dict.fromkeys(programs, float("inf")), {}
        for _ in range(ROUNDS):
            for name, program in programs.items():
                took, size = output_of([*program, work, block, *files]).split()
                seconds[name], sizes[name] = min(seconds[name], float(took)), int(size)
        case = f"{work}, " + ("whole files" if block == WHOLE else f"{block // KIB} KiB")
        row: dict[str, Cell] = {"work": case, "zlib MB/s": megabytes / seconds["zlib"]}
        for name in list(programs)[1:]:
            row[f"{name} speed"] = seconds["zlib"] / seconds[name]
            row[f"{name} size"] = sizes[name] / sizes["zlib"]
        rows.append(row)
        if limit is not None:
            speed = seconds["zlib"] / seconds["wd"]
            report.targets.append(Target(f"{case}: over zlib", speed, "at least", limit))
            if "zlib-ng" in programs and work != "uncompress":
                speed = seconds["zlib-ng"] / seconds["wd"]
                report.targets.append(Target(f"{case}: over zlib-ng", speed, "at least", 1.0))
    report.tables["beside zlib"] = rows
    return report


def _build(bench: Bench) -> dict[str, Command]:
    """The system's zlib comes first, so that it writes what the others decompress."""
    prefix, program, native = (bench.scratch / name for name in ("wd", "calls", "calls-ng"))
    output_of([require("make"), "-C", cargo.WORKSPACE / "wd-zlib", "install", f"PREFIX={prefix}"])
    build: Command = [require("cc"), "-O2", cargo.WORKSPACE / "benches/zlib_calls.c"]
    output_of([*build, "-lz", "-o", program])
    programs: dict[str, Command] = {"zlib": [program]}
    if peer := bench.peers.get(PEER):
        headers = peer.parents[1] / "include"
        output_of([*build, "-DZLIB_NG", "-I", headers, peer, "-o", native])
        programs["zlib-ng"] = ["env", f"LD_LIBRARY_PATH={peer.parent}", native]
    programs["wd"] = ["env", f"LD_LIBRARY_PATH={prefix}/lib/wd", program]
    return programs


SUITE = Suite("zlib", "zlib's calls on one thread, beside zlib and zlib-ng", run, [PEER])
