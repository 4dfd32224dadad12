"""Bar charts in SVG."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from .svg import FAINT, MARGIN, STRONG, TITLE_Y, frame, text

BARS_LEFT, LONGEST_BAR, BAR_HEIGHT, LINE = 290, 290, 18, 26


@dataclass(frozen=True)
class Bar:
    name: str
    value: float
    label: str
    stands_out: bool


def draw(title: str, groups: Mapping[str, Sequence[Bar]], caption: str) -> str:
    greatest = max(bar.value for bars in groups.values() for bar in bars)
    y = TITLE_Y
    shapes = []
    for heading, bars in groups.items():
        y += LINE + 6
        shapes.append(text(MARGIN, y, heading, 'font-weight="bold"'))
        for bar in bars:
            y += LINE
            shapes.extend(_bar(bar, y, greatest))
    return frame(title, shapes, caption, y + LINE + 6)


def _bar(bar: Bar, y: int, greatest: float) -> Iterator[str]:
    length = LONGEST_BAR * bar.value / greatest
    yield text(BARS_LEFT - 8, y, bar.name, 'text-anchor="end"')
    yield (
        f'<rect x="{BARS_LEFT}" y="{y - BAR_HEIGHT + 4}" width="{length:.1f}"'
        f' height="{BAR_HEIGHT}" fill="{STRONG if bar.stands_out else FAINT}"/>'
    )
    yield text(BARS_LEFT + length + 8, y, bar.label)
