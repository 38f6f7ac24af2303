"""The method: many short samples of each side in shuffled order, and the median of their ratios.

A machine's speed drifts by far more than the effects that matter here, but hardly between two
neighbouring samples. The baseline is sampled twice, as two sides, to show the noise that is left.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import TypeVar

Sample = TypeVar("Sample")


@dataclass(frozen=True)
class Effort:
    rounds: int
    processes: int  # on each side, because the placement of code differs between processes
    long_runs: int  # of a job that takes seconds
    idle_seconds: float
    busy_seconds: float  # before, during and after a tracer's visit
    warm_up_passes: int  # of a guest that works in rounds
    most_warm_up_seconds: float  # of a program that is always busy
    guests: tuple[str, ...]


@dataclass(frozen=True)
class Figure:
    value: float
    unit: str = "x"
    noise: float | None = None  # the baseline over itself
    details: tuple[str, ...] = ()


def take_turns(sides: Sequence[Callable[[], Sample]], rounds: int) -> list[list[Sample]]:
    """Samples each side once a round, and returns the samples of each side."""
    samples: list[list[Sample]] = [[] for _ in sides]
    for _ in range(rounds):
        for index in random.sample(range(len(sides)), len(sides)):
            samples[index].append(sides[index]())
    return samples


def median_ratio(subject: Sequence[float], baseline: Sequence[float]) -> float:
    return median(ours / theirs for ours, theirs in zip(subject, baseline, strict=True))


def compare(sides: Sequence[Sequence[float]], unit: str) -> Figure:
    subject, baseline, twin = sides
    medians = f"{median(subject):.2f} {unit} against {median(baseline):.2f} {unit}"
    return Figure(median_ratio(subject, baseline), noise=median_ratio(twin, baseline),
                  details=(medians,))
