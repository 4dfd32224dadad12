"""The scheduler on model devices, as `wd bench sched` measures it."""

import json
from statistics import median

from .. import cargo
from ..process import output_of, version_of
from ..report import Report, Row, Target
from ..suite import Bench, Count, Suite


def run(bench: Bench) -> Report:
    wd = cargo.build_wd()
    command = [str(wd), "bench", "sched", "--json", "--seconds", str(bench.options.seconds)]
    runs = [json.loads(output_of(command)) for _ in range(bench.options.runs)]

    def figure(*path: str | int) -> float:
        values = runs
        for key in path:
            values = [value[key] for value in values]
        return float(median(values))

    def row(*path: str | int) -> Row:
        first = runs[0]
        for key in path:
            first = first[key]
        return {k: v if isinstance(v, str) else figure(*path, k) for k, v in first.items()}

    shares = [row("uneven", "policies", n) for n in range(len(runs[0]["uneven"]["policies"]))]
    choices = [row("choice", n) for n in range(len(runs[0]["choice"]))]
    targets = [
        Target("8 contexts: async over sync", figure("scaling", "async_over_sync"), "at least", 7),
        Target(
            "uneven devices: share of their sum",
            figure("uneven", "policies", 0, "share_of_sum"),
            "at least",
            0.95,
        ),
        Target("device and CPU: share", figure("hybrid", "share_of_sum"), "at least", 0.9),
        Target(
            "high priority: background requests added to p99",
            figure("priority", "added_service_times"),
            "at most",
            2,
        ),
    ]
    for choice in choices:
        name = f"{choice['policy']}: choice with 256 contexts over 8"
        targets.append(Target(name, float(choice["ratio"]), "at most", 2))
    return Report(
        settings={"devices": "simulated", "runs": bench.options.runs},
        versions={"wd": version_of(wd)},
        tables={
            **{name: [row(name)] for name in ("scaling", "hybrid", "priority")},
            "uneven": shares,
            "choice": choices,
        },
        targets=targets,
    )


SUITE = Suite(
    "scheduler",
    "policies and priorities on model devices (simulated)",
    run,
    counts=[Count("--runs", 3, "runs of wd bench sched"), Count("--seconds", 16, "length of each")],
)
