"""Figures and targets, printed and saved."""

import json
import operator
import os
import platform
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

RESULTS = Path(__file__).resolve().parents[1] / "results"

Cell = str | int | float
Row = Mapping[str, Cell]

_RELATIONS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}


@dataclass(frozen=True)
class Target:
    name: str
    measured: float
    relation: Literal["at least", "at most", "under"]
    limit: float

    @property
    def met(self) -> bool:
        return bool(_RELATIONS[self.relation](self.measured, self.limit))


@dataclass
class Report:
    settings: dict[str, Cell] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    tables: dict[str, Sequence[Row]] = field(default_factory=dict)
    targets: list[Target] = field(default_factory=list)

    def show(self) -> None:
        for name, value in {**_machine(), **self.versions, **self.settings}.items():
            print(f"{name}: {value}")
        verdicts: list[Row] = [
            {
                "figure": target.name,
                "measured": target.measured,
                "target": f"{target.relation} {_text(target.limit)}",
                "result": "met" if target.met else "MISSED",
            }
            for target in self.targets
        ]
        for rows in filter(None, [*self.tables.values(), verdicts]):
            print()
            _print_table(rows)

    def save(self, suite: str) -> Path:
        targets = [{**asdict(target), "met": target.met} for target in self.targets]
        content = {"machine": _machine(), **asdict(self), "targets": targets}
        RESULTS.mkdir(exist_ok=True)
        path = RESULTS / f"{suite}.json"
        path.write_text(json.dumps(content, indent=2) + "\n")
        return path


def _machine() -> dict[str, Cell]:
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {"cpu": model[1] if model else platform.machine(), "cores": len(os.sched_getaffinity(0))}


def _text(cell: Cell) -> str:
    if isinstance(cell, str):
        return cell
    return f"{cell:,}" if isinstance(cell, int) else f"{cell:,.2f}"


def _print_table(rows: Sequence[Row]) -> None:
    columns = []
    for heading, first in rows[0].items():
        texts = [heading, *(_text(row[heading]) for row in rows)]
        align = str.ljust if isinstance(first, str) else str.rjust
        width = max(map(len, texts))
        columns.append([align(text, width) for text in texts])
    for line in zip(*columns):
        print("  ".join(line).rstrip())
