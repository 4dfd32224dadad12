"""Charts in SVG of labelled points joined by lines, with a logarithmic vertical axis."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle

from .svg import EDGE, MARGIN, STRONG, WIDTH, frame, text

LEFT, RIGHT, TOP, BOTTOM = 64, WIDTH - 2 * MARGIN, 80, 460
LEGEND_Y, LEGEND_STEP = 62, 110
PEER_COLOURS = ("#57606a", "#bc4c00", "#1a7f37")
MOST_X_TICKS = 10
# Labels that would be closer than this, in pixels, overlap.
LABEL_SPACE = 11
CENTRED, RIGHT_ALIGNED = 'text-anchor="middle"', 'text-anchor="end"'


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    label: str


@dataclass(frozen=True)
class Axes:
    x_ticks: Sequence[float]
    y_ticks: Sequence[float]

    def across(self, x: float) -> float:
        low, high = self.x_ticks[0], self.x_ticks[-1]
        return LEFT + (RIGHT - LEFT) * (x - low) / (high - low)

    def down(self, y: float) -> float:
        low, high = self.y_ticks[0], self.y_ticks[-1]
        return BOTTOM - (BOTTOM - TOP) * math.log(y / low) / math.log(high / low)


def draw(
    title: str, curves: Mapping[str, Sequence[Point]], units: tuple[str, str], caption: str
) -> str:
    """The first curve stands out."""
    points = [point for curve in curves.values() for point in curve]
    axes = Axes(_even_ticks([it.x for it in points]), _log_ticks([it.y for it in points]))
    shapes = [
        *_grid(axes),
        text((LEFT + RIGHT) / 2, BOTTOM + 38, units[0], CENTRED),
        text(LEFT - 8, LEGEND_Y, units[1], RIGHT_ALIGNED),
    ]
    labelled: list[tuple[float, float]] = []
    peer_colours = cycle(PEER_COLOURS)
    for index, (name, curve) in enumerate(curves.items()):
        colour, width = (next(peer_colours), 1.0) if index else (STRONG, 2.5)
        left = RIGHT - (len(curves) - index) * LEGEND_STEP
        shapes.append(_line([(left, LEGEND_Y - 4), (left + 20, LEGEND_Y - 4)], colour, width))
        shapes.append(text(left + 26, LEGEND_Y, name))
        places = [(axes.across(point.x), axes.down(point.y)) for point in curve]
        shapes.append(_line(places, colour, width))
        for point, (x, y) in zip(curve, places):
            shapes.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{width + 1.5}" fill="{colour}"/>')
            # The first curve's labels go to the other side, away from those of a peer beside it.
            spot = (x + 9, y + 11) if index else (x - 9, y - 4)
            if all(math.dist(spot, other) >= LABEL_SPACE for other in labelled):
                labelled.append(spot)
                shapes.append(text(*spot, point.label, f'{CENTRED} font-size="11" fill="{colour}"'))
    return frame(title, shapes, caption, BOTTOM + 64)


def _round_numbers(near: float, decades: int) -> list[float]:
    first = math.floor(math.log10(near))
    return [digit * 10.0**power for power in range(first, first + decades) for digit in (1, 2, 5)]


def _even_ticks(values: Sequence[float]) -> list[float]:
    least = (max(values) - min(values) or 1) / MOST_X_TICKS
    step = next(step for step in _round_numbers(least, 2) if step >= least)
    first, last = math.ceil(min(values) / step) - 1, math.floor(max(values) / step) + 1
    return [count * step for count in range(first, last + 1)]


def _log_ticks(values: Sequence[float]) -> list[float]:
    ticks = _round_numbers(min(values), math.ceil(math.log10(max(values) / min(values))) + 2)
    low = max(tick for tick in ticks if tick <= min(values))
    high = min(tick for tick in ticks if tick > max(values))
    return [tick for tick in ticks if low <= tick <= high]


def _grid(axes: Axes) -> Iterator[str]:
    for tick in axes.x_ticks:
        x = axes.across(tick)
        yield _line([(x, TOP), (x, BOTTOM)], EDGE, 1)
        yield text(x, BOTTOM + 18, f"{tick:g}", CENTRED)
    for tick in axes.y_ticks:
        y = axes.down(tick)
        yield _line([(LEFT, y), (RIGHT, y)], EDGE, 1)
        yield text(LEFT - 8, y + 4, f"{tick:g}", RIGHT_ALIGNED)


def _line(places: Sequence[tuple[float, float]], colour: str, width: float) -> str:
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in places)
    return f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="{width}"/>'
