#!/usr/bin/env python3
"""Draws the charts of docs/operating/performance.md from the saved figures."""

import json
import sys
from typing import Any

from harness import curves
from harness.bars import Bar, draw
from harness.cargo import WORKSPACE
from harness.corpus import MB
from harness.report import RESULTS
from harness.suites import deflate
from harness.suites.files import Figures

# Each bar's name, its suite, and the target that holds its ratio.
BESIDE_PEERS = {
    "Compressing": [
        ("gzip -6, over pigz", "files", "level 6: times pigz's speed"),
        ("gzip -1, over pigz", "files", "level 1: times pigz's speed"),
        ("gzip -1 with ISA-L, over pigz", "plugin", "times pigz's speed"),
        ("zstd -3, over zstd -T2", "streams", "zstd -3: times zstd's speed"),
        ("LZ4, over lz4", "streams", "lz4: times lz4's speed"),
        ("10,000 small files, over pigz", "streams", "small files, -k: times pigz's speed"),
    ],
    "Decompressing": [
        ("wd's file, over igzip", "reading", "wd's file, 2 threads: times igzip's speed"),
        ("gzip's file, over igzip", "reading", "gzip's file, 2 threads: times igzip's speed"),
        ("BGZF, over bgzip", "streams", "read BGZF: times bgzip's speed"),
    ],
    "Copying": [
        ("1 GiB in one process, over memcpy", "copy", "local 1024 MiB: over memcpy"),
        ("Shared memory, over UCX", "copy", "shm 64 MiB: over ucx_perftest"),
        ("tcp, over fi_pingpong", "copy", "tcp 64 MiB: over fi_pingpong"),
    ],
    "Calls a second, over Mercury": [
        ("Shared memory, one at a time", "rpc", "shm: round trip over Mercury's"),
        ("Shared memory, 32 in flight", "rpc", "shm, 32 in flight: rate over Mercury's"),
        ("tcp, one at a time", "rpc", "tcp: round trip over Mercury's"),
        ("tcp, 32 in flight", "rpc", "tcp, 32 in flight: rate over Mercury's"),
    ],
}


def saved(suite: str) -> Any:
    path = RESULTS / f"{suite}.json"
    if not path.is_file():
        sys.exit(f"chart.py: {path} is missing; run `run.py {suite} --save` first")
    return json.loads(path.read_text())


def machine_of(report: Any) -> str:
    return f"{report['machine']['cpu']}, {report['machine']['cores']} cores"


def compression_chart() -> str:
    report = saved("files")
    rows = [Figures(**row) for row in report["tables"]["compress"]]
    groups: dict[str, list[Bar]] = {f"Level {row.level}": [] for row in rows}
    for row in sorted(rows, key=lambda row: -row.mb_per_s):
        name = f"{row.program}, {row.threads} thread{'s' if row.threads > 1 else ''}"
        label = f"{row.mb_per_s:.0f} MB/s, output {row.output_bytes / MB:.1f} MB"
        groups[f"Level {row.level}"].append(Bar(name, row.mb_per_s, label, row.program == "wd"))
    settings = report["settings"]
    title = f"Compressing {settings['input_bytes'] / MB:.0f} MB to gzip (longer is faster)"
    return draw(title, groups, f"Median of {settings['runs']} runs; {machine_of(report)}")


def levels_chart() -> str:
    report = saved("deflate")
    input_bytes = report["settings"]["input_bytes"]
    points: dict[str, list[curves.Point]] = {library: [] for library in deflate.LEVELS}
    for row in (deflate.Figures(**row) for row in report["tables"]["levels"]):
        percent = 100 * row.output_bytes / input_bytes
        points[row.library].append(curves.Point(percent, row.mb_per_s, str(row.level)))
    title = "Each gzip level on one thread (higher is faster, left is smaller)"
    caption = f"{input_bytes / MB:.0f} MB of files, each by itself; {machine_of(report)}"
    return curves.draw(title, points, ("Output, in % of the input", "MB/s"), caption)


def speedup(name: str, suite: str, figure: str) -> Bar:
    target = next(target for target in saved(suite)["targets"] if target["name"] == figure)
    # An upper limit is on a time, and a lower one on a rate.
    ratio = target["measured"] if target["relation"] == "at least" else 1 / target["measured"]
    return Bar(name, ratio, f"{ratio:.2f}x", ratio >= 1)


def peers_chart() -> str:
    groups = {heading: [speedup(*bar) for bar in bars] for heading, bars in BESIDE_PEERS.items()}
    caption = f"Grey where the peer is faster; {machine_of(saved('files'))}"
    return draw("wd's speed over its peer's in the same run", groups, caption)


def main() -> None:
    charts = {"compress": compression_chart(), "levels": levels_chart(), "peers": peers_chart()}
    for name, chart in charts.items():
        (WORKSPACE / "docs" / "operating" / f"{name}.svg").write_text(chart)


if __name__ == "__main__":
    main()
