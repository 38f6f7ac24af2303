"""Writes the figures of one run as the Markdown tables of docs/performance.md."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pairs import Figure


@dataclass(frozen=True)
class Result:
    name: str
    description: str
    figure: Figure
    target: float | None

    @property
    def is_missed(self) -> bool:
        return self.target is not None and self.figure.value > self.target

    @property
    def value_text(self) -> str:
        value, unit = self.figure.value, self.figure.unit
        digits = 0 if value >= 50 or not unit else 3 if unit == "x" else 2
        return f"{value:,.{digits}f}{unit.replace('x', '×')}"

    @property
    def target_text(self) -> str:
        if self.target is None:
            return ""
        outcome = ", missed" if self.is_missed else ""
        return f"{self.target:,g}{self.figure.unit.replace('x', '×')}{outcome}"


def tabulate(sections: Mapping[str, Sequence[Result]], machine: str) -> str:
    lines = [f"Measured on {machine}."]
    for title, results in sections.items():
        lines += ["", f"| Row | {title} | Figure | Noise | Target |", "|---|---|---|---|---|"]
        for result in results:
            noise = f"{abs(result.figure.noise - 1):.1%}" if result.figure.noise else ""
            lines.append(f"| `{result.name}` | {result.description} | {result.value_text} "
                         f"| {noise} | {result.target_text} |")
    return "\n".join([*lines, ""])
