"""Bar charts in SVG."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape

WIDTH, MARGIN = 760, 16
BARS_LEFT, LONGEST_BAR, BAR_HEIGHT, LINE = 290, 290, 18, 26
# A chart brings its own background: no one text colour reads well on both light and dark pages.
PAPER, EDGE, INK, STRONG, FAINT = "#f6f8fa", "#d0d7de", "#1f2328", "#0969da", "#8c959f"


@dataclass(frozen=True)
class Bar:
    name: str
    value: float
    label: str
    stands_out: bool


def draw(title: str, groups: Mapping[str, Sequence[Bar]], caption: str) -> str:
    greatest = max(bar.value for bars in groups.values() for bar in bars)
    y = 2 * MARGIN
    shapes = [_text(MARGIN, y, title, 'font-size="16" font-weight="bold"')]
    for heading, bars in groups.items():
        y += LINE + 6
        shapes.append(_text(MARGIN, y, heading, 'font-weight="bold"'))
        for bar in bars:
            y += LINE
            shapes.extend(_bar(bar, y, greatest))
    y += LINE + 6
    shapes.append(_text(MARGIN, y, caption, 'font-size="12"'))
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


def _text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(content)}</text>'


def _bar(bar: Bar, y: int, greatest: float) -> Iterator[str]:
    length = LONGEST_BAR * bar.value / greatest
    yield _text(BARS_LEFT - 8, y, bar.name, 'text-anchor="end"')
    yield (
        f'<rect x="{BARS_LEFT}" y="{y - BAR_HEIGHT + 4}" width="{length:.1f}"'
        f' height="{BAR_HEIGHT}" fill="{STRONG if bar.stands_out else FAINT}"/>'
    )
    yield _text(BARS_LEFT + length + 8, y, bar.label)
