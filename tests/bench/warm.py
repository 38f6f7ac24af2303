"""The speed of warmed-up code, from interleaved rounds of guests that stay alive."""

import atexit
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from itertools import cycle
from pathlib import Path
from statistics import geometric_mean, median

from live import Process, Round, attached, finish_round, run_round, wait_until_quiet
from pairs import Effort, Figure, median_ratio, take_turns
from rewriting import dprint
from setups import Failure, Setup, guest, tapvm

ROUND_MILLISECONDS = 30
FIRST_PASS_MILLISECONDS = 50
PASSES_FOR_ALL = 2  # more are only for tapvm's compiler, which has two levels to go through
# An engine starts to compile counting versions ahead when it is 2 s old.
AHEAD_SECONDS = 2.1

DPRINT = "dprint"
DPRINT_EXTRA_PASSES = 5


def units_for(process: Process, milliseconds: float) -> int:
    units = 1
    while (taken := run_round(process, units).milliseconds) < ROUND_MILLISECONDS / 4:
        units *= 4
    return max(1, round(units * milliseconds / taken))


def run_pass(processes: Sequence[Process], milliseconds: float) -> None:
    """Gives each that much work, all at once, and then time to compile."""
    for process, units in [(process, units_for(process, milliseconds)) for process in processes]:
        process.send(str(units))
    for process in processes:
        finish_round(process)
    wait_until_quiet(processes)


def warm_up(processes: Sequence[Process], effort: Effort) -> None:
    """Passes of doubling length. They are the same for all, so that no side is the warmer."""
    start = time.monotonic()
    for number in range(effort.warm_up_passes):
        if number == PASSES_FOR_ALL:
            processes = [process for process in processes if process.compiler_seconds()]
        if processes:
            run_pass(processes, FIRST_PASS_MILLISECONDS << number)
    if any(process.compiler_seconds() for process in processes):
        time.sleep(max(0, start + AHEAD_SECONDS - time.monotonic()))
        wait_until_quiet(processes)


def settle(processes: Sequence[Process]) -> None:
    """Code that a tracer changes may be compiled again, at each of the two levels."""
    for _ in range(2):
        run_pass(processes, FIRST_PASS_MILLISECONDS)


@dataclass(frozen=True)
class Side:
    """Processes that run one guest alike. Those that a tracer has touched are kept apart."""
    setup: Setup  # without its tracer
    is_traced: bool
    copy: int  # among the equal sides of one comparison
    module: Path


# Warming up takes longer than timing, so a row's processes wait, stopped, for the next row.
parked: dict[Side, list[Process]] = {}


def end_parked(but: Sequence[Side] = ()) -> None:
    for side in parked.keys() - set(but):
        for process in parked.pop(side):
            process.close()


atexit.register(end_parked)


def sides_for(setups: Sequence[Setup], module: Path) -> list[Side]:
    kinds = [(replace(setup, tracer=(), tracer_leaves=False), bool(setup.tracer))
             for setup in setups]
    return [Side(*kind, kinds[:index].count(kind), module) for index, kind in enumerate(kinds)]


def send_to_all(sides: Sequence[Side], number: signal.Signals) -> None:
    for side in sides:
        for process in parked[side]:
            process.popen.send_signal(number)


def start_missing(sides: Sequence[Side], effort: Effort) -> None:
    started = []
    for side in sides:
        processes = parked.setdefault(side, [])
        while len(processes) < effort.processes:
            processes.append(Process(side.setup.command(side.module)))
            started.append(processes[-1])
            run_round(processes[-1], 1)  # one at a time, so that wasmer compiles only once
    warm_up(started, effort)


def rotating(processes: Sequence[Process], units: int) -> Callable[[], Round]:
    turns = cycle(processes)
    return lambda: run_round(next(turns), units)


def time_sides(setups: Sequence[Setup], module: Path, effort: Effort) -> list[list[float]]:
    """The milliseconds that each round took, for each set-up."""
    sides = sides_for(setups, module)
    send_to_all([side for side in sides if side in parked], signal.SIGCONT)
    start_missing(sides, effort)
    with ExitStack() as stack:
        for setup, side in zip(setups, sides):
            if setup.tracer:
                tracers = stack.enter_context(ExitStack())
                for process in parked[side]:
                    tracers.enter_context(attached(process, setup.tracer))
                settle(parked[side])
                if setup.tracer_leaves:
                    tracers.close()
                    settle(parked[side])
        units = min(units_for(parked[side][0], ROUND_MILLISECONDS) for side in sides)
        rounds = take_turns([rotating(parked[side], units) for side in sides], effort.rounds)
    send_to_all(sides, signal.SIGSTOP)
    checksums = {one.checksum for side_rounds in rounds for one in side_rounds}
    if len(checksums) > 1:
        raise Failure(f"{module.stem} gave different checksums for {units} units: "
                      f"{sorted(checksums)}")
    return [[one.milliseconds for one in side_rounds] for side_rounds in rounds]


@cache
def by_guest(setups: tuple[Setup, ...], names: tuple[str, ...], effort: Effort) -> list[Figure]:
    """The set-ups are the subject, the baseline twice, and any rivals of the baseline."""
    modules = [dprint() if name == DPRINT else guest(name) for name in names]
    for setup in setups:
        setup.command(modules[0])  # so that what is unavailable says so before anything starts
    end_parked(but=[side for module in modules for side in sides_for(setups, module)])
    figures = []
    for name, module in zip(names, modules):
        try:
            ours, twin, *theirs = time_sides(setups, module, effort)
        except Failure:
            end_parked()
            raise
        ratio, noise = median_ratio(ours, min(theirs, key=median)), median_ratio(twin, theirs[0])
        figures.append(Figure(ratio, "x", noise,
                              (f"{name:<10} {ratio:.3f}x  (itself {noise:.3f}x)",)))
    return figures


def warmed_up(subject: Setup, baseline: Setup, *rivals: Setup,
              guests: Sequence[str] = ()) -> Callable[[Effort], Figure]:
    """The geometric mean over the guests. With rivals, each guest's baseline is the fastest."""
    def measure(effort: Effort) -> Figure:
        figures = by_guest((subject, baseline, baseline, *rivals), tuple(guests or effort.guests),
                           effort)
        return Figure(geometric_mean(figure.value for figure in figures), "x",
                      geometric_mean(figure.noise or 1 for figure in figures),
                      tuple(figure.details[0] for figure in figures))
    return measure


def worst_guest(subject: Setup, baseline: Setup) -> Callable[[Effort], Figure]:
    """From the same samples as `warmed_up` of these set-ups."""
    return lambda effort: max(by_guest((subject, baseline, baseline), effort.guests, effort),
                              key=lambda figure: figure.value)


def on_dprint(*setups: Setup) -> Callable[[Effort], Figure]:
    """It takes long to warm up, and is so large that the placement of its code evens out."""
    return lambda effort: warmed_up(*setups, guests=[DPRINT])(
        replace(effort, processes=1, warm_up_passes=effort.warm_up_passes + DPRINT_EXTRA_PASSES))


def two_threads_over_one(*tracer: str) -> Callable[[Effort], Figure]:
    two, one = (tapvm("--env", f"THREADS={count}", tracer=tracer) for count in (2, 1))
    return warmed_up(two, one, guests=["parallel"])


def roughly(measure: Callable[[Effort], Figure], rounds: int) -> Callable[[Effort], Figure]:
    """For a difference so large that one process a side and a few rounds show it."""
    return lambda effort: measure(replace(effort, processes=1, rounds=min(effort.rounds, rounds)))
