"""What encryption costs on TCP, beside the same link in plaintext."""

import json
from collections import defaultdict
from statistics import median

from .. import cargo
from ..namespace import loopback_only
from ..process import Command, version_of
from ..report import Report, Row, Target
from ..suite import Bench, Count, Suite

CASES: dict[str, tuple[Command, str]] = {
    "64 MiB, GB/s": (["copy"], "gb_per_s"),
    "round trip, µs": (["rpc"], "round_trip_us"),
    "32 in flight, calls/s": (["rpc", "--inflight", 32], "requests_per_s"),
}


def run(bench: Bench) -> Report:
    wd = cargo.build_wd()
    turns: dict[str, list[tuple[float, float]]] = defaultdict(list)
    with loopback_only() as network:

        def measure(arguments: Command, key: str) -> float:
            options: Command = ["--link", "tcp", "--json", "--seconds", bench.options.seconds]
            return float(json.loads(network.output_of([wd, "bench", *arguments, *options]))[key])

        for _ in range(bench.options.runs):
            for case, (arguments, key) in CASES.items():
                plain = measure([*arguments, "--plaintext"], key)
                turns[case].append((plain, measure(arguments, key)))

    ratios = {case: median(ours / plain for plain, ours in runs) for case, runs in turns.items()}
    rows: list[Row] = [
        {
            "case": case,
            "plaintext": median(plain for plain, _ in runs),
            "encrypted": median(encrypted for _, encrypted in runs),
            "ratio": ratios[case],
        }
        for case, runs in turns.items()
    ]
    return Report(
        settings={"runs": bench.options.runs, "seconds": bench.options.seconds},
        versions={"wd": version_of(wd)},
        tables={"tcp": rows},
        targets=[
            Target("rate over plaintext", ratios["64 MiB, GB/s"], "at least", 0.8),
            Target("round trip over plaintext", ratios["round trip, µs"], "at most", 1.1),
        ],
    )


SUITE = Suite(
    "encryption",
    "transfers and calls over TCP, encrypted and in plaintext",
    run,
    counts=[Count("--runs", 7, "turns of each"), Count("--seconds", 1, "length of a turn")],
)
