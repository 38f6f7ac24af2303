"""The speed of warmed-up code, from interleaved rounds of guests that stay alive."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import cycle
from statistics import geometric_mean, median

from live import Process, Round, attached, run_round, wait_until_quiet
from pairs import Effort, Figure, median_ratio, take_turns
from setups import Failure, Setup, guest

ROUND_MILLISECONDS = 40
WARM_UP_PASSES = 2


def units_for_a_round(process: Process) -> int:
    units = 1
    while (taken := run_round(process, units).milliseconds) < ROUND_MILLISECONDS / 4:
        units *= 4
    return max(1, round(units * ROUND_MILLISECONDS / taken))


def warm_up(processes: Sequence[Process]) -> None:
    for _ in range(WARM_UP_PASSES):
        for process in processes:
            run_round(process, units_for_a_round(process))
        wait_until_quiet(processes)


def rotating(processes: Sequence[Process], units: int) -> Callable[[], Round]:
    turns = cycle(processes)
    return lambda: run_round(next(turns), units)


def time_sides(name: str, setups: Sequence[Setup], effort: Effort) -> list[list[float]]:
    """The milliseconds that each round took, for each set-up."""
    commands = [setup.command(guest(name)) for setup in setups]
    with ExitStack() as stack:
        sides = [[stack.enter_context(Process(command)) for _ in range(effort.processes)]
                 for command in commands]
        everyone = [process for side in sides for process in side]
        warm_up(everyone)
        for setup, side in zip(setups, sides):
            if setup.tracer:
                tracers = stack.enter_context(ExitStack())
                for process in side:
                    tracers.enter_context(attached(process, setup.tracer))
                warm_up(side)
                if setup.tracer_leaves:
                    tracers.close()
                    wait_until_quiet(side)
        units = min(units_for_a_round(side[0]) for side in sides)
        rounds = take_turns([rotating(side, units) for side in sides], effort.rounds)
    checksums = {one.checksum for side_rounds in rounds for one in side_rounds}
    if len(checksums) > 1:
        raise Failure(f"{name} gave different checksums for {units} units: {sorted(checksums)}")
    return [[one.milliseconds for one in side_rounds] for side_rounds in rounds]


def warmed_up(subject: Setup, baseline: Setup, *rivals: Setup,
              guests: Sequence[str] = ()) -> Callable[[Effort], Figure]:
    """The geometric mean over the guests. With rivals, each guest's baseline is the fastest."""
    def measure(effort: Effort) -> Figure:
        ratios, noises, details = [], [], []
        for name in guests or effort.guests:
            ours, twin, *theirs = time_sides(name, [subject, baseline, baseline, *rivals], effort)
            ratios.append(median_ratio(ours, min(theirs, key=median)))
            noises.append(median_ratio(twin, theirs[0]))
            details.append(f"{name:<10} {ratios[-1]:.3f}x  (itself {noises[-1]:.3f}x)")
        return Figure(geometric_mean(ratios), "x", geometric_mean(noises), tuple(details))
    return measure
