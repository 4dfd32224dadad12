"""One C program on UADK's libraries and on ours, on a model of the device that does no work."""

import os
from pathlib import Path

from .. import callgrind, cargo
from ..errors import BenchError
from ..process import Command, output_of, require
from ..report import Report, Row, Target
from ..suite import Bench, Suite

PEER = "libwd_comp.so"
RATIO_LIMIT = 0.95
# Whole laps of the ring.
REQUESTS = 2048
CHECKED_REQUESTS = 128
# The model's doorbell traps, and its handler needs the registers as they really were.
PRECISE = [f"--px-{kind}=allregs-at-mem-access" for kind in ("default", "file-backed")]


def run(bench: Bench) -> Report:
    prefix, program, fixture = (bench.scratch / name for name in ("wd", "requests", "fixture"))
    output_of([require("make"), "-C", cargo.WORKSPACE / "wd-capi", "install", f"PREFIX={prefix}"])
    flags: Command = ["-O2", "-I", prefix / "include", "-L", prefix / "lib", "-lwd_comp", "-lwd"]
    output_of([require("cc"), cargo.WORKSPACE / "benches/uadk_requests.c", *flags, "-o", program])
    output_of([_path_from("WD_QM_FIXTURE_SCRIPT"), fixture])
    model = {
        "LD_PRELOAD": str(_path_from("WD_QM_MODEL")),
        "QM_MODEL_ROOT": str(fixture),
    }

    def cost(mode: str, libraries: Path, **settings: str) -> float:
        environment = {**model, "QM_MODEL_NULL": "1", "LD_LIBRARY_PATH": str(libraries), **settings}
        return callgrind.instructions_per_request(
            [*PRECISE, program, mode], REQUESTS, bench.scratch, "make_requests*", environment
        )

    # A check needs real output, and waiting for that would be counted. So it is counted alone.
    check = callgrind.instructions_per_request(
        [*PRECISE, "--fair-sched=yes", program, "sync"],
        CHECKED_REQUESTS,
        bench.scratch,
        "*wd_sched::session::Shared*>::check",
        {**model, "LD_LIBRARY_PATH": str(prefix / "lib"), "WD_ENGINE": "hardware"},
    )
    report = Report(settings={"page_size": 4096}, versions={"valgrind": callgrind.version()})
    rows: list[Row] = []
    for mode in ("sync", "async"):
        direct, staged = (
            cost(mode, prefix / "lib", WD_ENGINE="hardware", WD_VERIFY="never", WD_ZERO_COPY=flag)
            for flag in "10"
        )
        row: dict[str, str | float] = {"simulated": mode, "zero copy": direct, "copying": staged}
        row["default"] = staged + check
        if PEER in bench.peers:
            row["UADK"] = theirs = cost(mode, bench.peers[PEER].parent)
            figure = f"{mode}: instructions over UADK's"
            report.targets.append(Target(figure, direct / theirs, "at most", RATIO_LIMIT))
        rows.append(row)
    report.tables["instructions"] = rows
    return report


def _path_from(variable: str) -> Path:
    if not os.environ.get(variable):
        raise BenchError(f"{variable} is not set; .ci/common.sh says what it names")
    return Path(os.environ[variable])


SUITE = Suite("capi", "instructions per request of a C program, beside UADK", run, [PEER])
