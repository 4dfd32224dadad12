"""The CPU time that checking an accelerator's results takes, on a model of the device."""

from itertools import product

from .. import cargo
from ..process import output_of
from ..report import Report, Row
from ..suite import Bench, Count, Suite

FORMATS = ("gzip", "zlib", "deflate")
BLOCKS = (64 << 10, 512 << 10)


def run(bench: Bench) -> Report:
    workload = cargo.build_workload()
    source = bench.corpus.write(bench.scratch / "input", bench.options.megabytes)
    rows: list[Row] = []
    for name, block in product(FORMATS, BLOCKS):
        output = output_of([workload, "checking", name, source, "--block", block])
        seconds = [float(line) for line in output.split()]
        for direction, (cpu, unchecked, checked) in (
            ("compress", seconds[:3]),
            ("decompress", seconds[3:]),
        ):
            rows.append(
                {
                    "simulated": f"{name} {direction}",
                    "block": block,
                    "on the CPU": cpu,
                    "unchecked": unchecked,
                    "checked": checked,
                    "the check": checked - unchecked,
                }
            )
    return Report(
        settings={"input_bytes": source.stat().st_size},
        versions={},
        tables={"cpu_seconds_per_gb": rows},
    )


SUITE = Suite(
    "checking",
    "CPU seconds per GB that checking an accelerator takes (simulated)",
    run,
    counts=[Count("--megabytes", 60, "size of the input")],
)
