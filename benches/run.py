#!/usr/bin/env python3
"""Runs one benchmark suite and prints each figure beside its target."""

import argparse
import sys
import tempfile
from pathlib import Path

from harness import peers
from harness.errors import BenchError
from harness.suite import Bench, Suite
from harness.suites import SUITES


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(title="suites", required=True)
    for suite in SUITES:
        command = commands.add_parser(suite.name, help=suite.summary, description=suite.summary)
        command.set_defaults(suite=suite)
        command.add_argument("--save", action="store_true", help=f"write results/{suite.name}.json")
        command.add_argument("--check", action="store_true", help="exit with 1 on a missed target")
        if suite.peers:
            peers.add_options(command, suite.peers)
        for count in suite.counts:
            text = f"{count.help} (default {count.default})"
            command.add_argument(
                count.flag, type=positive, default=count.default, metavar="N", help=text
            )
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    suite: Suite = options.suite
    try:
        with tempfile.TemporaryDirectory(prefix="wd-bench-") as scratch:
            bench = Bench(peers.find(options, suite.peers), Path(scratch), options)
            report = suite.run(bench)
        report.show()
        if options.save:
            print(f"\nsaved {report.save(suite.name)}")
    except (BenchError, OSError) as error:
        print(f"run.py: {error}", file=sys.stderr)
        return 2
    return 1 if options.check and not all(target.met for target in report.targets) else 0


if __name__ == "__main__":
    sys.exit(main())
