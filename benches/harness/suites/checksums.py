"""Checksums beside the crate that computes them, and copies with a checksum beside memcpy."""

from itertools import product

from .. import cargo
from ..process import output_of
from ..report import Report, Row, Target
from ..suite import Bench, Count, Suite

ALGORITHMS = ("crc32", "crc32c", "crc64nvme")
TARGET_SIZE = 64 << 10
SIZES = (4 << 10, TARGET_SIZE, 64 << 20)
LEAST_SHARE = 0.95


def run(bench: Bench) -> Report:
    workload, rounds = cargo.build_workload(), bench.options.rounds
    report = Report(settings={"threads": 1, "rounds": rounds})
    rows: list[Row] = []
    for name, size in product(ALGORITHMS, SIZES):
        output = output_of([workload, "sum", name, "--size", size, "--rounds", rounds])
        direct, ours, memcpy, copy = (float(line) for line in output.split())
        rows.append(
            {
                "algorithm": name,
                "size": size,
                "crc-fast": direct,
                "wd": ours,
                "memcpy": memcpy,
                "copy with checksum": copy,
            }
        )
        if size == TARGET_SIZE:
            figure = f"{name} at 64 KiB, over the crate called directly"
            report.targets.append(Target(figure, ours / direct, "at least", LEAST_SHARE))
    report.tables["gb_per_s"] = rows
    return report


SUITE = Suite(
    "sum",
    "checksums beside crc-fast, and copies with a checksum beside memcpy",
    run,
    counts=[Count("--rounds", 21, "timings of each case, of which the median counts")],
)
