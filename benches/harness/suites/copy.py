"""Copies in memory, between processes and over TCP, beside memcpy, UCX and libfabric."""

import csv
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from .. import cargo
from ..namespace import LOOPBACK, Namespace, loopback_only
from ..process import Command, version_of
from ..report import Report, Row, Target
from ..suite import Bench, Count, Suite

SIZE = 64 << 20
PAGES, PAGE = 1000, 64 << 10
ENDPOINTS = ("msg", "rdm")


def ucx_rate(network: Namespace, program: Path) -> float:
    port = network.new_port()
    server: Command = ["env", "UCX_TLS=sm,self", program, "-p", port]
    test: Command = ["-t", "tag_bw", "-s", SIZE, "-n", 100, "-w", 5, "-f", "-v"]
    output = network.client_output(port, server, [*server, LOOPBACK, *test])
    # Its MB are 2^20 bytes, so this takes the microseconds for each message.
    return gb_per_s(list(csv.DictReader(output.splitlines()))[-1]["overall_lat"])


def pingpong_rate(network: Namespace, program: Path, endpoint: str) -> float:
    port = network.new_port()
    # It has no warm-up, so it gets enough rounds to drown the first.
    both: Command = [program, "-p", "tcp", "-e", endpoint, "-d", "lo", "-S", SIZE, "-I", 40]
    output = network.client_output(port, [*both, "-B", port], [*both, "-P", port, LOOPBACK])
    headings, values = map(str.split, output.splitlines()[-2:])
    # A round is two transfers, one after the other, and this is the time of one.
    return gb_per_s(values[headings.index("usec/xfer")])


def gb_per_s(microseconds: str) -> float:
    return SIZE / float(microseconds) / 1e3


def run(bench: Bench) -> Report:
    wd = cargo.build_wd()
    rates: dict[tuple[str, str], list[float]] = defaultdict(list)
    overlaps: dict[str, list[dict[str, float]]] = defaultdict(list)
    with loopback_only() as network:

        def measure(link: str, *options: str | int) -> Any:
            # The peers do not encrypt.
            command: Command = [wd, "bench", "copy", "--json", "--plaintext", "--link", link, *options]
            return json.loads(network.output_of([*command, "--seconds", bench.options.seconds]))

        def measure_rate(link: str, mebibytes: int, *options: str) -> None:
            report = measure(link, "--size", mebibytes << 20, *options)
            case = " ".join([f"{link} {mebibytes} MiB", *options])
            rates[case, "wd"].append(report["gb_per_s"])
            rates[case, "memcpy"].append(report["memcpy_gb_per_s"])

        for _ in range(bench.options.runs):
            measure_rate("local", 2)
            measure_rate("local", 1024)
            measure_rate("shm", SIZE >> 20)
            if ucx := bench.peers.get("ucx_perftest"):
                rates["shm 64 MiB", "ucx_perftest"].append(ucx_rate(network, ucx))
            measure_rate("shm", SIZE >> 20, "--checksums")
            pulls = measure("shm", "--size", PAGES * PAGE, "--pages", PAGES)["scattered"]
            for by, key in [("wd", "scattered_ms"), ("contiguous", "contiguous_ms")]:
                rates["shm 1000 pages", by].append(PAGES * PAGE / pulls[key] / 1e6)
            measure_rate("tcp", SIZE >> 20)
            if pingpong := bench.peers.get("fi_pingpong"):
                for endpoint in ENDPOINTS:
                    rate = pingpong_rate(network, pingpong, endpoint)
                    rates["tcp 64 MiB", f"fi_pingpong {endpoint}"].append(rate)
            for link in ("shm", "tcp"):
                report = measure(link, "--overlap")
                waiting = {"waiting_cpu_percent": report["waiting_cpu_percent"]}
                overlaps[link].append(report["overlap"] | waiting)

    rate_rows: list[Row] = [
        {"case": case, "by": by, "GB/s": median(runs), "least": min(runs), "most": max(runs)}
        for (case, by), runs in rates.items()
    ]
    overlap_rows: list[Row] = [
        {"link": link, **{key: median(run[key] for run in runs) for key in runs[0]}}
        for link, runs in overlaps.items()
    ]
    versions = {"wd": version_of(wd)}
    for peer, sibling, flag in [
        ("ucx_perftest", "ucx_info", "-v"),
        ("fi_pingpong", "fi_info", "--version"),
    ]:
        if peer in bench.peers:
            versions[peer] = version_of(bench.peers[peer].with_name(sibling), flag).split()[-1]
    return Report(
        settings={"runs": bench.options.runs, "seconds": bench.options.seconds},
        versions=versions,
        tables={"rates": rate_rows, "overlap": overlap_rows},
        targets=[*rate_targets(rates), *overlap_targets(overlap_rows)],
    )


def rate_targets(rates: dict[tuple[str, str], list[float]]) -> Iterator[Target]:
    for case, peer, limit in [
        ("local 2 MiB", "memcpy", 0.95),
        ("local 1024 MiB", "memcpy", 1.3),
        ("shm 64 MiB", "memcpy", 0.9),
        ("shm 64 MiB --checksums", "memcpy", 0.85),
        ("shm 1000 pages", "contiguous", 0.8),
        ("shm 64 MiB", "ucx_perftest", 1.3),
        ("tcp 64 MiB", "fi_pingpong", 0.95),
    ]:
        # Each run is set against the peer's next to it, and the peer's best variant counts.
        ratios = [
            median(ours / theirs for ours, theirs in zip(rates[case, "wd"], runs))
            for (its_case, by), runs in rates.items()
            if its_case == case and by.startswith(peer)
        ]
        if ratios:
            yield Target(f"{case}: over {peer}", min(ratios), "at least", limit)


def overlap_targets(rows: list[Row]) -> Iterator[Target]:
    for row in rows:
        link, waiting = row["link"], float(row["waiting_cpu_percent"])
        yield Target(f"{link}: overlapped over serial", float(row["ratio"]), "at most", 0.6)
        yield Target(f"{link}: waiting receiver, % of a core", waiting, "under", 1)


SUITE = Suite(
    "copy",
    "copies in memory, over shared memory and over TCP",
    run,
    peers=["ucx_perftest", "fi_pingpong"],
    counts=[Count("--runs", 5, "turns of each"), Count("--seconds", 4, "length of wd's turns")],
)
