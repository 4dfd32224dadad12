"""The rate of an async channel over that of sync calls, as `wd bench comp` measures them."""

import json
import os
from collections import defaultdict
from statistics import median

from .. import cargo
from ..errors import BenchError
from ..process import Command, output_of, version_of
from ..report import Report, Row, Target
from ..suite import THREADS, Bench, Count, Suite

SPEEDUP_BY_BLOCK_BYTES = {64 << 10: 1.8, 4 << 10: 1.6}
COLUMNS = ("compress_mb_per_s", "async_compress_mb_per_s", "async_over_sync")


def run(bench: Bench) -> Report:
    wd = cargo.build_wd()
    _keep_to_cores(THREADS)
    settings: Command = ["--json", f"-p{THREADS}", "--seconds", bench.options.seconds]
    samples: dict[tuple[str, int], list[dict[str, float]]] = defaultdict(list)
    for _ in range(bench.options.runs):
        measured = json.loads(output_of([wd, "bench", "comp", *settings, *bench.corpus.files]))
        for codec in measured["formats"]:
            for block in codec["blocks"]:
                samples[codec["format"], block["block_bytes"]].append(block)

    rows: list[Row] = []
    targets = []
    for block_bytes, least in SPEEDUP_BY_BLOCK_BYTES.items():
        for name in dict.fromkeys(name for name, _ in samples):
            medians = {
                key: median(run[key] for run in samples[name, block_bytes]) for key in COLUMNS
            }
            rows.append({"format": name, "block_bytes": block_bytes, **medians})
            figure = f"{name}, {block_bytes >> 10} KiB: async over sync"
            targets.append(Target(figure, medians["async_over_sync"], "at least", least))
    return Report(
        settings={"data_bytes": measured["data_bytes"], "runs": bench.options.runs},
        versions={"wd": version_of(wd)},
        tables={"rates": rows},
        targets=targets,
    )


def _keep_to_cores(count: int) -> None:
    """Or a larger machine would give the submitting thread a core of its own."""
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < count:
        raise BenchError(f"this suite needs {count} cores")
    os.sched_setaffinity(0, cores[:count])


SUITE = Suite(
    "async",
    "one submitting thread on two cores, against one thread's sync rate",
    run,
    counts=[Count("--runs", 5, "runs of wd bench comp"), Count("--seconds", 10, "length of each")],
)
