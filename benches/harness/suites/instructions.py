"""The instructions that wd adds to a request, with checking off."""

from itertools import product
from pathlib import Path

from .. import callgrind, cargo
from ..process import Command, output_of, require
from ..report import Report, Row, Target
from ..suite import Bench, Suite

SYNC_LIMIT = 200
PAGE_SIZE = 4096
PAGES = 32
# Whole passes over the pages, so that both request counts see the same mix.
SYNC_REQUESTS = 4 * PAGES

# The encoder leaves its vector code to the compiler, and these notice if that stops working.
ENCODER_LIMITS = {1: 34, 6: 66}
ENCODER_BLOCK = 64 << 10
ENCODER_BLOCKS = 32

SUBMIT_POLL_LIMIT = 320
BATCH = 32
CONTEXTS = (1, 8)
SUBMIT_POLL_REQUESTS = 1024 * BATCH

PLUGIN_LIMIT = 60
NULL_PLUGIN = ("drivers/plugin/include", "benches/null_plugin.c")

ACCELERATOR_LIMITS = {"sync": 700, "async": 550, "staged": None}
# Whole laps of the ring.
ACCELERATOR_REQUESTS = 8192
DEVICE_MODEL = ("*wd_driver_sim*::write_register", "*wd_driver_sim*::refresh")
QUEUE_KIB_LIMIT = 256

# Each with whether it has a budget. The others take two descriptors, and one builds a Huffman code.
IDXD_CASES = {"copy": True, "crc32c": True, "fixed": True, "decompress": False, "dynamic": False}
IDXD_MODEL = "*wd_driver_sim*::enqcmd"
IDXD_REQUESTS = 1024


def run(bench: Bench) -> Report:
    workload = cargo.build_workload()
    report = Report(
        settings={"page_size": PAGE_SIZE, "pages": PAGES, "batch": BATCH},
        versions={"valgrind": callgrind.version()},
    )
    _add_sync_calls(report, bench, workload)
    _add_encoder(report, bench, workload)
    _add_submit_poll(report, bench, workload)
    _add_plugin(report, bench, workload)
    _add_accelerator(report, bench, workload)
    _add_idxd(report, bench, workload)
    return report


def _add_sync_calls(report: Report, bench: Bench, workload: Path) -> None:
    pages = bench.scratch / "pages"
    pages.write_bytes(b"".join(bench.corpus.pages(PAGES, PAGE_SIZE)))

    def cost(route: str, *case: str) -> float:
        command: Command = [workload, "sync", route, *case, pages, "--page-size", PAGE_SIZE]
        return callgrind.instructions_per_request(command, SYNC_REQUESTS, bench.scratch)

    rows: list[Row] = []
    formats = output_of([workload, "formats"]).split()
    for name, direction in product(formats, ("compress", "decompress")):
        wd, direct = cost("wd", name, direction), cost("direct", name, direction)
        rows.append({"format": name, "direction": direction, "wd": wd, "direct": direct})
        figure = f"{name} {direction}: instructions added"
        report.targets.append(Target(figure, wd - direct, "at most", SYNC_LIMIT))
    report.tables["sync"] = rows


def _add_encoder(report: Report, bench: Bench, workload: Path) -> None:
    blocks = bench.scratch / "blocks"
    blocks.write_bytes(b"".join(bench.corpus.pages(ENCODER_BLOCKS, ENCODER_BLOCK)))

    def cost(route: str, level: int) -> float:
        command: Command = [workload, "sync", route, "deflate", "compress", blocks]
        command = [*command, "--page-size", ENCODER_BLOCK, "--level", level]
        per_block = callgrind.instructions_per_request(command, ENCODER_BLOCKS, bench.scratch)
        return per_block / ENCODER_BLOCK

    rows: list[Row] = []
    for level, limit in ENCODER_LIMITS.items():
        wd = cost("wd", level)
        rows.append({"level": level, "wd": wd, "libdeflate": cost("direct", level)})
        figure = f"deflate level {level}: instructions per byte"
        report.targets.append(Target(figure, wd, "at most", limit))
    report.tables["encoder"] = rows


def _add_submit_poll(report: Report, bench: Bench, workload: Path) -> None:
    """Counts the whole loop: the scheduler, the null driver and the callback.

    The target is for batches that reach the driver whole. Several contexts split each batch.
    """
    costs = {}
    for contexts in CONTEXTS:
        command: Command = [workload, "submit-poll", "--contexts", contexts, "--batch", BATCH]
        costs[contexts] = callgrind.instructions_per_request(
            command, SUBMIT_POLL_REQUESTS, bench.scratch
        )
    report.tables["submit_poll"] = [
        {"contexts": contexts, "instructions": cost} for contexts, cost in costs.items()
    ]
    figure = "submit and poll: instructions"
    report.targets.append(Target(figure, costs[1], "at most", SUBMIT_POLL_LIMIT))


def _add_plugin(report: Report, bench: Bench, workload: Path) -> None:
    """Whole loops on a null driver: built in, and then in C behind the ABI."""
    queue: Command = ["submit-poll", "--contexts", 1, "--batch"]
    cases: dict[str, Command] = {
        "compute, sync": ["null-calls"],
        f"queue, batches of {BATCH}": [*queue, BATCH],
        "queue, one at a time": [*queue, 1],
    }
    plugin, rows = bench.scratch / "null.so", list[Row]()
    for case, arguments in cases.items():
        flags = ["-O2", "-shared", "-fPIC", f"-DIS_QUEUE={int(case.startswith('queue'))}"]
        header, source = (cargo.WORKSPACE / part for part in NULL_PLUGIN)
        output_of([require("cc"), *flags, "-I", header, source, "-o", plugin])
        built_in, loaded = (
            callgrind.instructions_per_request(
                [workload, *arguments, *extra], SUBMIT_POLL_REQUESTS, bench.scratch
            )
            for extra in ([], ["--plugin", str(plugin)])
        )
        rows.append({"case": case, "built in": built_in, "plugin": loaded})
        figure = f"plugin, {case}: instructions added"
        report.targets.append(Target(figure, loaded - built_in, "at most", PLUGIN_LIMIT))
    report.tables["plugin"] = rows


def _add_accelerator(report: Report, bench: Bench, workload: Path) -> None:
    """The HiSilicon driver on a null model, whose own work stands for the device's."""
    rows: list[Row] = []
    for route, limit in ACCELERATOR_LIMITS.items():
        command: Command = [workload, "accelerator", route, "--batch", BATCH]
        # One pattern per run: given both at once, callgrind misses one.
        loop, *parts = (
            callgrind.instructions_per_request(command, ACCELERATOR_REQUESTS, bench.scratch, within)
            for within in (None, *DEVICE_MODEL)
        )
        model = sum(parts)
        rows.append({"simulated": route, "whole loop": loop, "model": model, "wd": loop - model})
        if limit is not None:
            figure = f"accelerator {route}: instructions"
            report.targets.append(Target(figure, loop - model, "at most", limit))
    report.tables["accelerator"] = rows
    kib = float(output_of([workload, "queue-memory"])) / 1024
    report.targets.append(Target("accelerator queue: KiB", kib, "under", QUEUE_KIB_LIMIT))


def _add_idxd(report: Report, bench: Bench, workload: Path) -> None:
    """The DSA and IAA drivers on a null model, through a shared queue's portal."""
    rows: list[Row] = []
    for (case, has_budget), route in product(IDXD_CASES.items(), ("sync", "async")):
        command: Command = [workload, "idxd", case, "--batch", BATCH if route == "async" else 0]
        loop, model = (
            callgrind.instructions_per_request(command, IDXD_REQUESTS, bench.scratch, within)
            for within in (None, IDXD_MODEL)
        )
        rows.append({"simulated": case, "route": route, "model": model, "wd": loop - model})
        limit = ACCELERATOR_LIMITS[route]
        if has_budget and limit is not None:
            figure = f"idxd {case} {route}: instructions"
            report.targets.append(Target(figure, loop - model, "at most", limit))
    report.tables["idxd"] = rows


SUITE = Suite("instructions", "instructions per request, counted by callgrind", run)
