"""Draws the ratios of one run as an SVG bar chart, each with a tick at its target."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

LABEL_WIDTH, BAR_WIDTH, VALUE_WIDTH = 480, 320, 150
ROW_HEIGHT = 26


@dataclass(frozen=True)
class Bar:
    label: str
    ratio: float
    target: float


def draw_bar(bar: Bar, y: int, scale: float) -> str:
    colour, outcome = ("#3b7dc4", "met") if bar.ratio <= bar.target else ("#d9822b", "missed")
    return f"""<g transform="translate({LABEL_WIDTH} {y})">
  <text x="-10" y="14" text-anchor="end">{escape(bar.label)}</text>
  <rect y="2" width="{bar.ratio * scale:.1f}" height="16" fill="{colour}"/>
  <rect x="{bar.target * scale - 1:.1f}" width="2" height="20"/>
  <text x="{BAR_WIDTH + 10}" y="14">{bar.ratio:.2f}× ({bar.target:g}× {outcome})</text>
</g>"""


def draw(bars: Sequence[Bar]) -> str:
    scale = BAR_WIDTH / max(max(bar.ratio, bar.target) for bar in bars)
    rows = [draw_bar(bar, ROW_HEIGHT * (1 + index) + 8, scale) for index, bar in enumerate(bars)]
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LABEL_WIDTH + BAR_WIDTH + VALUE_WIDTH}"'
        f' height="{ROW_HEIGHT * (len(bars) + 1) + 12}" font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LABEL_WIDTH}" y="20">Shorter is better. The tick is the target.</text>',
        *rows, "</svg>\n"])
