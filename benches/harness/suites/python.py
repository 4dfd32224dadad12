"""The Python package beside the gzip module, python-isal and zlib-ng, and beside wd in Rust."""

import json
import sys
from pathlib import Path
from statistics import median
from typing import Any

from .. import cargo
from ..corpus import MB
from ..namespace import loopback_only
from ..process import Command, output_of
from ..report import Report, Row, Target
from ..suite import Bench, Count, Suite

SCRIPT = cargo.WORKSPACE / "benches/python_calls.py"
TRANSFER_SIZE = 64 << 20


def run(bench: Bench) -> Report:
    wd, workload, python = cargo.build_wd(), cargo.build_workload(), _install(bench)
    report = Report(settings={"runs": bench.options.runs})
    installed = output_of([python, "-m", "pip", "freeze"]).splitlines()
    report.versions = dict(line.split("==") for line in installed if "==" in line)
    _blocks(bench, report, python)
    _calls(bench, report, python, workload)
    _transfers(bench, report, python, wd)
    return report


def _install(bench: Bench) -> Path:
    output_of([sys.executable, "-m", "venv", bench.scratch / "venv"])
    python = bench.scratch / "venv/bin/python"
    output_of([python, "-m", "pip", "install", cargo.WORKSPACE / "wd-python", "isal", "zlib-ng"])
    return python


def _blocks(bench: Bench, report: Report, python: Path) -> None:
    (file := bench.scratch / "data").write_bytes(bench.corpus.data)
    results = json.loads(output_of([python, SCRIPT, "blocks", file]))
    megabytes, (gzip_seconds, gzip_size) = len(bench.corpus.data) / MB, results["gzip 6"]
    report.tables["blocks of 1 MiB"] = [
        {"module, level": name, "MB/s": megabytes / seconds, "% of gzip 6": 100 * size / gzip_size}
        for name, (seconds, size) in results.items()
    ]
    seconds, size = results["wd 6"]
    report.targets.append(Target("level 6: over gzip's", gzip_seconds / seconds, "at least", 3))
    report.targets.append(Target("level 6: size over gzip's", size / gzip_size, "at most", 1.01))
    for peer in ("isal", "zlib-ng"):
        # The peer's fastest level that is within 1% of the size of gzip's level 6, if it has one.
        times = [
            took
            for name, (took, size) in results.items()
            if name.startswith(peer) and size <= 1.01 * gzip_size
        ]
        if times:
            figure = f"at that size: over {peer}"
            report.targets.append(Target(figure, min(times) / seconds, "at least", 1))


def _calls(bench: Bench, report: Report, python: Path, workload: Path) -> None:
    (file := bench.scratch / "pages").write_bytes(b"".join(bench.corpus.pages(32, 4096)))
    rows: list[Row] = []
    for format in ("gzip", "lz4-block"):
        for direction in ("compress", "decompress"):
            programs: list[Command] = [[workload], [python, SCRIPT]]
            turns = [
                [float(output_of([*it, "calls", file, format, direction])) for it in programs]
                for _ in range(bench.options.runs)
            ]
            in_rust, in_python = (1e6 * min(times) for times in zip(*turns))
            call = f"{format}, {direction}"
            rows.append({"4 KiB": call, "Rust, µs": in_rust, "Python, µs": in_python})
            report.targets.append(Target(f"{call}: µs added", in_python - in_rust, "under", 1))
    report.tables["calls"] = rows


def _transfers(bench: Bench, report: Report, python: Path, wd: Path) -> None:
    rows: list[Row] = []
    with loopback_only() as network:

        def measure(*command: str | int | Path) -> Any:
            return json.loads(network.output_of(command))

        for link in ("shm", "tcp"):
            options = ["--json", "--plaintext", "--seconds", "1", "--link", link]
            turns = [
                (
                    measure(wd, "bench", "copy", *options, "--size", TRANSFER_SIZE)["gb_per_s"],
                    measure(python, SCRIPT, "transfer", link, "region", TRANSFER_SIZE),
                    measure(python, SCRIPT, "transfer", link, "bytearray", TRANSFER_SIZE),
                )
                for _ in range(bench.options.runs)
            ]
            names = ("Rust, GB/s", "from a Region", "from a bytearray")
            rows.append({"64 MiB": link, **dict(zip(names, map(median, zip(*turns))))})
            ratio = median(ours / rust for rust, ours, _ in turns)
            report.targets.append(Target(f"{link}: over Rust", ratio, "at least", 0.9))
    report.tables["transfers"] = rows


SUITE = Suite(
    "python",
    "the Python package beside gzip, isal, zlib-ng and Rust",
    run,
    counts=[Count("--runs", 5, "turns of the calls and the transfers")],
)
