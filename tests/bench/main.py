"""Takes the figures of comparisons.py, and prints each against its target."""

import argparse
import fnmatch
import os
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from chart import draw
from comparisons import SECTIONS, SPEED_ROWS, Row
from pairs import Effort
from setups import Failure, Unavailable, all_guests
from table import Result, tabulate


def some_of(known: Sequence[str],
            groups: Mapping[str, Sequence[str]]) -> Callable[[str], Sequence[str]]:
    def parse(text: str) -> Sequence[str]:
        names: list[str] = []
        for pattern in text.lower().replace(",", " ").split():
            if not (matches := groups.get(pattern) or fnmatch.filter(known, pattern)):
                raise argparse.ArgumentTypeError(f"'{pattern}' is none of: {', '.join(known)}")
            names += matches
        return names or known
    return parse


def machine() -> str:
    cpu = Path("/proc/cpuinfo").read_text().partition("model name")[2].splitlines()[0]
    return f"{len(os.sched_getaffinity(0))} cores of {cpu.partition(':')[2].strip()}"


def report(row: Row, effort: Effort, results: list[Result]) -> str:
    """Measures one row, prints it, and adds it to the results. Returns the outcome."""
    print(f"{row.name}: {row.description}", flush=True)
    start = time.monotonic()
    try:
        figure = row.measure(effort)
    except (Unavailable, Failure) as error:
        outcome = "failed" if isinstance(error, Failure) else "not measured"
        print(f"  {outcome}: {error}\n")
        return outcome
    for line in (*figure.details, f"measured in {time.monotonic() - start:.0f} s"):
        print(f"    {line}")
    results.append(Result(row.name, row.description, figure, row.target))
    noise = f" (itself {figure.noise:.3f}x)" if figure.noise else ""
    if row.target is None:
        print(f"  {figure.value:.3f}{figure.unit}{noise}\n")
        return "with no target"
    outcome = "missed" if results[-1].is_missed else "met"
    print(f"  {figure.value:.3f}{figure.unit}{noise}, target {row.target:g}{figure.unit}: "
          f"{outcome}\n")
    return outcome


def main() -> int:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    names = [row.name for rows in SECTIONS.values() for row in rows]
    parser.add_argument("--only", type=some_of(names, {"speed": SPEED_ROWS}), default="")
    parser.add_argument("--guests", type=some_of(all_guests(), {}), default="")
    parser.add_argument("--quick", action="store_true", help="too few samples to trust a percent")
    parser.add_argument("--chart", type=Path, help="the SVG file to draw the figures in")
    parser.add_argument("--table", type=Path, help="the Markdown file to list the figures in")
    options = parser.parse_args()
    # A shell's background job ignores SIGINT, and the programs that it has to stop would too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    guests = tuple(options.guests)
    if options.quick:
        effort = Effort(rounds=5, processes=1, long_runs=1, idle_seconds=1, busy_seconds=1,
                        warm_up_passes=2, most_warm_up_seconds=10, guests=guests)
    else:
        effort = Effort(rounds=30, processes=3, long_runs=3, idle_seconds=10, busy_seconds=3,
                        warm_up_passes=4, most_warm_up_seconds=120, guests=guests)

    print(f"{machine()}, Linux {os.uname().release}\n")
    results: dict[str, list[Result]] = {}
    outcomes = Counter(report(row, effort, results.setdefault(title, []))
                       for title, rows in SECTIONS.items() for row in rows
                       if row.name in options.only)
    measured = {title: some for title, some in results.items() if some}
    for path, render in [(options.table, tabulate), (options.chart, draw)]:
        if measured and path:
            path.write_text(render(measured, machine()), encoding="utf-8")
            print(f"The figures are in {path}")
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()))
    return 1 if outcomes["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
