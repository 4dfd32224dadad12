"""Calls of 8 bytes over shared memory and TCP, beside Mercury's on the same provider."""

import json
import math
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

from .. import cargo
from ..errors import BenchError
from ..namespace import LOOPBACK, Namespace, loopback_only
from ..process import Command, version_of
from ..report import Report, Row, Target
from ..suite import Bench, Count, Suite

CLIENT, SERVER = "hg_rate", "hg_perf_server"
SIZE = 8
MANY = 32
SERVERS = 4
OFI: Command = ["--comm", "ofi", "--domain", "lo", "--hostname", LOOPBACK, "--protocol"]
VARIANTS: dict[str, dict[str, Command]] = {
    "shm": {"na+sm": ["--comm", "na", "--protocol", "sm"]},
    "tcp": {
        # Before libfabric 1.18, Mercury takes the first to mean the second.
        "tcp": [*OFI, "tcp"],
        "tcp;ofi_rxm": [*OFI, "tcp;ofi_rxm"],
        "tcp;ofi_rxm, no multi-recv": [*OFI, "tcp;ofi_rxm", "--no-multi-recv"],
    },
}

Rates = dict[tuple[str, int, str], list[float]]


class Mercury:
    """Its own benchmark, busy-polling. The replies are empty, which is less work than an echo."""

    def __init__(self, bench: Bench, network: Namespace) -> None:
        self._bench, self._network = bench, network
        self._rounds: dict[str, int] = {}
        self.version = ""

    def rate(self, variant: Command, inflight: int) -> float:
        """It takes a count and not a time, so runs that turn out too short only set the next count."""
        case, seconds = f"{variant} {inflight}", self._bench.options.seconds
        while True:
            rounds = self._rounds.get(case, 1000)
            rate = self._run(variant, inflight, rounds)
            self._rounds[case] = math.ceil(seconds * rate / inflight)
            if 2 * rounds >= self._rounds[case]:
                return rate

    def _run(self, variant: Command, inflight: int, rounds: int) -> float:
        peers, address = self._bench.peers, self._bench.scratch / "address"
        address.write_text("")
        both: Command = [*variant, "--busy", "--hostfile", address]
        test: Command = ["-y", SIZE, "-z", SIZE, "--handle", inflight, "--loop", rounds]
        with ThreadPoolExecutor() as pool:
            # The client tells it to end. Failing that, the namespace's timeout ends it.
            server = pool.submit(self._network.output_of, [peers[SERVER], *both])
            while not address.read_text().endswith("\n"):
                if server.done():
                    raise BenchError(f"{SERVER} ended before it listened\n{server.result()}")
                time.sleep(0.02)
            output = self._network.output_of([peers[CLIENT], *both, *test])
            server.result()
        found = re.search(rf"^# RPC rate v(\S+).*^{SIZE} +(\d+) ", output, re.MULTILINE | re.DOTALL)
        if found is None:
            raise BenchError(f"{CLIENT} printed no rate\n{output}")
        self.version = found[1]
        return float(found[2])


def run(bench: Bench) -> Report:
    wd = cargo.build_wd()
    has_mercury = CLIENT in bench.peers and SERVER in bench.peers
    rates: Rates = defaultdict(list)
    shares: dict[str, list[float]] = defaultdict(list)
    with loopback_only() as network:
        mercury = Mercury(bench, network)

        def measure(link: str, *options: str | int) -> Any:
            # Mercury does not encrypt.
            command: Command = [wd, "bench", "rpc", "--json", "--plaintext", "--link", link, *options]
            return json.loads(network.output_of([*command, "--seconds", bench.options.seconds]))

        for _ in range(bench.options.runs):
            for link, variants in VARIANTS.items():
                for inflight in (1, MANY):
                    report = measure(link, "--inflight", inflight)
                    rates[link, inflight, "wd"].append(report["requests_per_s"])
                    for name, variant in variants.items() if has_mercury else ():
                        rate = mercury.rate(variant, inflight)
                        rates[link, inflight, f"Mercury {name}"].append(rate)
                shares[link].append(100 * measure(link, "--servers", SERVERS)["share_of_sum"])

    rate_rows: list[Row] = [
        {
            "link": link,
            "in flight": inflight,
            "by": by,
            "round trip µs": 1e6 * inflight / median(runs),
            "requests/s": median(runs),
            "least": min(runs),
            "most": max(runs),
        }
        for (link, inflight, by), runs in rates.items()
    ]
    share_targets = [
        Target(f"{link}: % of {SERVERS} simulated servers' sum", median(runs), "at least", 90)
        for link, runs in shares.items()
    ]
    return Report(
        settings={"runs": bench.options.runs, "seconds": bench.options.seconds},
        versions={"wd": version_of(wd)} | ({"Mercury": mercury.version} if has_mercury else {}),
        tables={"rates": rate_rows},
        targets=[*(rate_targets(rates) if has_mercury else ()), *share_targets],
    )


def rate_targets(rates: Rates) -> Iterator[Target]:
    def over_mercury(link: str, inflight: int) -> float:
        """Each run is set against Mercury's next to it, and Mercury's best variant counts."""
        ours = rates[link, inflight, "wd"]
        variants = (rates[link, inflight, f"Mercury {name}"] for name in VARIANTS[link])
        return min(median(a / b for a, b in zip(ours, theirs)) for theirs in variants)

    for link, limit in [("shm", 1.5), ("tcp", 2)]:
        yield Target(f"{link}: round trip over Mercury's", 1 / over_mercury(link, 1), "at most", 1)
        name = f"{link}, {MANY} in flight: rate over Mercury's"
        yield Target(name, over_mercury(link, MANY), "at least", limit)


SUITE = Suite(
    "rpc",
    "calls over shared memory and over TCP",
    run,
    peers=[CLIENT, SERVER],
    counts=[Count("--runs", 5, "turns of each"), Count("--seconds", 2, "length of a turn")],
)
