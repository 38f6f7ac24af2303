"""Draws the figures of one run as an SVG bar chart: a panel a section, a tick at each target."""

from collections.abc import Mapping, Sequence
from html import escape

from table import Result

MARGIN, LABEL_WIDTH, BAR_WIDTH, VALUE_WIDTH, TARGET_WIDTH = 16, 430, 230, 88, 176
BAR_X = MARGIN + LABEL_WIDTH
VALUE_X = BAR_X + BAR_WIDTH + VALUE_WIDTH
WIDTH = VALUE_X + TARGET_WIDTH + MARGIN
ROW_HEIGHT = 21
MET, MISSED, NO_TARGET, FAINT = "#3b7dc4", "#c9650f", "#8c959f", "#59636e"


def draw_bar(bar: Result, y: int, scale: float) -> str:
    colour, marks = NO_TARGET, ""
    if bar.target is not None:
        colour = MISSED if bar.is_missed else MET
        marks = (f'<rect x="{BAR_X + bar.target * scale - 1:.1f}" y="-14" width="2" height="19"/>'
                 f'<text x="{VALUE_X + 14}" fill="{MISSED if bar.is_missed else FAINT}">'
                 f"target {bar.target_text}</text>")
    width = max(bar.figure.value * scale, 1)
    return (f'<g transform="translate(0 {y})"><text x="{MARGIN}">{escape(bar.description)}</text>'
            f'<rect x="{BAR_X}" y="-11" width="{width:.1f}" height="13" fill="{colour}"/>'
            f'<text x="{VALUE_X}" text-anchor="end">{bar.value_text}</text>{marks}</g>')


def draw(sections: Mapping[str, Sequence[Result]], machine: str) -> str:
    y = MARGIN + 12
    parts = [f'<text x="{MARGIN}" y="{y}" fill="{FAINT}">Shorter is better, and a tick is the'
             f" target. {escape(machine)}</text>"]
    for title, results in sections.items():
        bars = [result for result in results if result.figure.unit]  # a bare count has no bar
        if not bars:
            continue
        y += ROW_HEIGHT + 14
        parts += [f'<text x="{MARGIN}" y="{y}" font-weight="bold">{escape(title)}</text>',
                  f'<path d="M{MARGIN} {y + 5}H{WIDTH - MARGIN}" stroke="#d1d9e0"/>']
        y += 2
        for bar in bars:
            y += ROW_HEIGHT
            longest = max(max(other.figure.value, other.target or 0) for other in bars
                          if other.figure.unit == bar.figure.unit)
            parts.append(draw_bar(bar, y, BAR_WIDTH / longest))
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + MARGIN}"'
        f' viewBox="0 0 {WIDTH} {y + MARGIN}" font-family="Helvetica, Arial, sans-serif"'
        ' font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])
