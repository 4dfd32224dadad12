"""What all charts share: the colours, the frame and text."""

from collections.abc import Iterable
from html import escape

WIDTH, MARGIN = 760, 16
# A chart brings its own background: no one text colour reads well on both light and dark pages.
PAPER, EDGE, INK, STRONG, FAINT = "#f6f8fa", "#d0d7de", "#1f2328", "#0969da", "#8c959f"
TITLE_Y = 2 * MARGIN


def frame(title: str, shapes: Iterable[str], caption: str, caption_y: int) -> str:
    height = caption_y + MARGIN
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
        f' viewBox="0 0 {WIDTH} {height}" role="img" font-family="sans-serif" font-size="13"'
        f' fill="{INK}">'
    )
    lines = [
        opening,
        f"<title>{escape(title)}</title>",
        f'<rect width="{WIDTH}" height="{height}" rx="6" fill="{PAPER}" stroke="{EDGE}"/>',
        text(MARGIN, TITLE_Y, title, 'font-size="16" font-weight="bold"'),
        *shapes,
        text(MARGIN, caption_y, caption, 'font-size="12"'),
        "</svg>\n",
    ]
    return "\n".join(lines)


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(content)}</text>'
