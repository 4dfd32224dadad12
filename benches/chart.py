#!/usr/bin/env python3
"""Draws the chart of compression speeds from the saved figures of the files suite."""

import argparse
import json
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path

from harness.cargo import WORKSPACE
from harness.corpus import MB
from harness.report import RESULTS
from harness.suites.files import Figures

WIDTH, MARGIN = 760, 16
BARS_LEFT, LONGEST_BAR, BAR_HEIGHT, LINE = 210, 330, 18, 26
# The chart brings its own background: no one text colour reads well on both light and dark pages.
PAPER, EDGE, INK, WD_BAR, PEER_BAR = "#f6f8fa", "#d0d7de", "#1f2328", "#0969da", "#8c959f"


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(content)}</text>'


def bar(row: Figures, y: int, fastest: float) -> Iterator[str]:
    length = LONGEST_BAR * row.mb_per_s / fastest
    colour = WD_BAR if row.program == "wd" else PEER_BAR
    name = f"{row.program}, {row.threads} thread{'s' if row.threads > 1 else ''}"
    label = f"{row.mb_per_s:.0f} MB/s, output {row.output_bytes / MB:.1f} MB"
    yield text(BARS_LEFT - 8, y, name, 'text-anchor="end"')
    yield (
        f'<rect x="{BARS_LEFT}" y="{y - BAR_HEIGHT + 4}" width="{length:.1f}"'
        f' height="{BAR_HEIGHT}" fill="{colour}"/>'
    )
    yield text(BARS_LEFT + length + 8, y, label)


def draw(rows: list[Figures], title: str, caption: str) -> str:
    fastest = max(row.mb_per_s for row in rows)
    y = 2 * MARGIN
    shapes = [text(MARGIN, y, title, 'font-size="16" font-weight="bold"')]
    for level in dict.fromkeys(row.level for row in rows):
        y += LINE + 6
        shapes.append(text(MARGIN, y, f"Level {level}", 'font-weight="bold"'))
        for row in sorted((r for r in rows if r.level == level), key=lambda r: -r.mb_per_s):
            y += LINE
            shapes.extend(bar(row, y, fastest))
    y += LINE + 6
    shapes.append(text(MARGIN, y, caption, 'font-size="12"'))
    height = y + MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
        f' viewBox="0 0 {WIDTH} {height}" role="img" font-family="sans-serif" font-size="13"'
        f' fill="{INK}">',
        f"<title>{escape(title)}</title>",
        f'<rect width="{WIDTH}" height="{height}" rx="6" fill="{PAPER}" stroke="{EDGE}"/>',
        *shapes,
        "</svg>\n",
    ]
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=RESULTS / "files.json")
    parser.add_argument("--output", type=Path, default=WORKSPACE / "docs" / "compress.svg")
    options = parser.parse_args()
    if not options.results.is_file():
        sys.exit(f"chart.py: {options.results} is missing; run `run.py files --save` first")
    saved = json.loads(options.results.read_text())
    settings, machine = saved["settings"], saved["machine"]
    chart = draw(
        [Figures(**row) for row in saved["tables"]["compress"]],
        title=f"Compressing {settings['input_bytes'] / MB:.0f} MB to gzip (longer is faster)",
        caption=f"Median of {settings['runs']} runs; {machine['cpu']}, {machine['cores']} cores",
    )
    options.output.parent.mkdir(parents=True, exist_ok=True)
    options.output.write_text(chart)


if __name__ == "__main__":
    main()
