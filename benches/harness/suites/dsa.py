"""The CPU time of a long copy on the model of DSA, beside memcpy's."""

from .. import cargo
from ..process import output_of
from ..report import Report, Row, Target
from ..suite import Bench, Count, Suite

SIZE = 64 << 20
MOST_SHARE = 0.1
QUEUES = ("shared", "dedicated")


def run(bench: Bench) -> Report:
    workload, rounds = cargo.build_workload(), bench.options.rounds
    report = Report(settings={"size": SIZE, "rounds": rounds, "simulated": "yes"})
    rows: list[Row] = []
    for queue in QUEUES:
        output = output_of([workload, "dsa-copy", queue, "--size", SIZE, "--rounds", rounds])
        memcpy, cpu, wall = (float(line) for line in output.split())
        rows.append({"queue": queue, "memcpy, CPU": memcpy, "wd, CPU": cpu, "wd, wall": wall})
        figure = f"{queue} queue: CPU time over memcpy's"
        report.targets.append(Target(figure, cpu / memcpy, "under", MOST_SHARE))
    report.tables["milliseconds"] = rows
    return report


SUITE = Suite(
    "dsa",
    "the CPU time of a long copy on a simulated DSA, beside memcpy's",
    run,
    counts=[Count("--rounds", 41, "turns of each, of which the median counts")],
)
