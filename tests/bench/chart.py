"""Draws the figures of one run as an SVG bar chart: a panel a section, a tick at each target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape

MARGIN, LABEL_WIDTH, BAR_WIDTH, VALUE_WIDTH, TARGET_WIDTH = 16, 430, 230, 88, 176
BAR_X = MARGIN + LABEL_WIDTH
VALUE_X = BAR_X + BAR_WIDTH + VALUE_WIDTH
WIDTH = VALUE_X + TARGET_WIDTH + MARGIN
ROW_HEIGHT = 21
MET, MISSED, NO_TARGET, FAINT = "#3b7dc4", "#c9650f", "#8c959f", "#59636e"


@dataclass(frozen=True)
class Bar:
    label: str
    value: float
    unit: str
    target: float | None


def draw_bar(bar: Bar, y: int, scale: float) -> str:
    unit = bar.unit.replace("x", "×")
    value = f"{bar.value:,.{0 if bar.value >= 50 else 2}f}{unit}"
    colour, marks = NO_TARGET, ""
    if bar.target is not None:
        colour, outcome = (MET, "") if bar.value <= bar.target else (MISSED, ", missed")
        marks = (f'<rect x="{BAR_X + bar.target * scale - 1:.1f}" y="-14" width="2" height="19"/>'
                 f'<text x="{VALUE_X + 14}" fill="{FAINT if colour == MET else MISSED}">'
                 f"target {bar.target:,g}{unit}{outcome}</text>")
    return (f'<g transform="translate(0 {y})"><text x="{MARGIN}">{escape(bar.label)}</text>'
            f'<rect x="{BAR_X}" y="-11" width="{max(bar.value * scale, 1):.1f}" height="13"'
            f' fill="{colour}"/><text x="{VALUE_X}" text-anchor="end">{value}</text>{marks}</g>')


def draw(sections: Mapping[str, Sequence[Bar]], machine: str) -> str:
    y = MARGIN + 12
    parts = [f'<text x="{MARGIN}" y="{y}" fill="{FAINT}">Shorter is better, and a tick is the'
             f" target. {escape(machine)}</text>"]
    for title, bars in sections.items():
        y += ROW_HEIGHT + 14
        parts += [f'<text x="{MARGIN}" y="{y}" font-weight="bold">{escape(title)}</text>',
                  f'<path d="M{MARGIN} {y + 5}H{WIDTH - MARGIN}" stroke="#d1d9e0"/>']
        y += 2
        for bar in bars:
            y += ROW_HEIGHT
            longest = max(max(other.value, other.target or 0) for other in bars
                          if other.unit == bar.unit)
            parts.append(draw_bar(bar, y, BAR_WIDTH / longest))
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + MARGIN}"'
        f' viewBox="0 0 {WIDTH} {y + MARGIN}" font-family="Helvetica, Arial, sans-serif"'
        ' font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])
