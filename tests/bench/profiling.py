"""What tapstat profile and watch cost, and how true a profile is."""

import json
import re
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from statistics import geometric_mean

import attaching
from live import Process, attached, run_round
from pairs import Effort, Figure, compare, take_turns
from setups import TAPSTAT, Failure, guest, need_root, tapvm
from warm import units_for, warm_up

# Long enough to hold one of tapstat's requests for names, which come every 100 ms.
ROUND_MILLISECONDS = 120
ESBUILD_ROUND_SECONDS = 1
TIERS = ("interpreted", "compiled")
SPLIT = {"sixty": 60, "thirty": 30, "ten": 10}
# At 99 Hz, chance alone would miss by 3 points unless each run took half a minute.
SPLIT_HZ = 999


def cost_for(name: str, effort: Effort, command: list[str]) -> Figure:
    """The clock interrupts every process, so the baseline has to run with no profiler at all."""
    with Process(tapvm().command(guest(name))) as vm:
        warm_up([vm], effort)
        units = units_for(vm, ROUND_MILLISECONDS)

        def alone() -> float:
            run_round(vm, 1 + units // 8)  # brings its data back into the caches
            return run_round(vm, units).milliseconds

        def profiled() -> float:
            with attached(vm, command, is_quiet=command[0] == "watch"):
                return alone()
        return compare(take_turns([profiled, alone, alone], effort.rounds // 2), "ms")


def esbuild_profile_cost(effort: Effort) -> Figure:
    """In Go, each sample also reads the goroutine's stack, and the VM unwinds it."""
    need_root()
    with attaching.esbuild() as busy:
        warmth = attaching.warm_up(busy, effort)

        def alone() -> float:
            start = time.time()
            time.sleep(ESBUILD_ROUND_SECONDS)
            replies = [stamp for stamp in map(float, re.findall(
                r"^([\d.]+) ok$", busy.client.error_text(), re.MULTILINE)) if stamp >= start]
            if len(replies) < 2:
                raise Failure("esbuild answers too slowly to be timed")
            return (replies[-1] - replies[0]) * 1000 / (len(replies) - 1)

        def profiled() -> float:
            with attached(busy.vm, ["profile", "--hz", "99"]):
                return alone()
        figure = compare(take_turns([profiled, alone, alone], effort.rounds // 2), "ms")
    return replace(figure, details=(*figure.details, warmth))


def profile_cost(effort: Effort) -> Figure:
    return mean_cost(effort, ["profile", "--hz", "99"])


def watch_cost(effort: Effort) -> Figure:
    """All four breakpoints, below the guests' data, where nothing writes."""
    return mean_cost(effort, ["watch", "--address", "0x100+32"])


def mean_cost(effort: Effort, command: list[str]) -> Figure:
    need_root()
    figures = {name: cost_for(name, effort, command) for name in effort.guests}
    return Figure(geometric_mean(figure.value for figure in figures.values()), "x",
                  geometric_mean(figure.noise or 1 for figure in figures.values()),
                  tuple(f"{name:<10} {figure.value:.3f}x  (itself {figure.noise:.3f}x)"
                        for name, figure in figures.items()))


@dataclass(frozen=True)
class Picture:
    shares: dict[str, float]  # in percent, of the samples in the guest
    unknown_percent: float


@cache
def picture_of_split(tier: str, seconds: float) -> Picture:
    need_root()
    with Process(tapvm("--tier", tier).command(guest("split"))) as vm:
        time.sleep(seconds / 3)
        with Process([TAPSTAT, "profile", "--hz", str(SPLIT_HZ), "--format", "json",
                      "-d", f"{seconds}s", "-p", str(vm.pid)]) as tapstat:
            report = json.loads(tapstat.receive())
    samples: Counter[str] = Counter()
    for row in report["rows"]:
        if not row["frames"][-1]["function"].startswith("[native"):
            samples.update({frame["function"]: row["samples"] for frame in row["frames"]})
            samples["the guest"] += row["samples"]
    if not samples:
        raise Failure("the profile is empty")
    return Picture({name: 100 * samples[name] / samples["the guest"] for name in SPLIT},
                   100 * report["unknown_frames"] / report["frames"])


def in_each_tier(judge: Callable[[Picture], float], unit: str) -> Callable[[Effort], Figure]:
    def measure(effort: Effort) -> Figure:
        pictures = {tier: picture_of_split(tier, 2 * effort.busy_seconds) for tier in TIERS}
        return Figure(max(map(judge, pictures.values())), unit, details=tuple(
            f"{tier:<12}" + " / ".join(f"{share:.1f}" for share in picture.shares.values()) +
            f", {picture.unknown_percent:.2f}% unknown" for tier, picture in pictures.items()))
    return measure


split_error = in_each_tier(
    lambda picture: max(abs(picture.shares[name] - SPLIT[name]) for name in SPLIT), " points")
unknown_frames = in_each_tier(lambda picture: picture.unknown_percent, "%")
