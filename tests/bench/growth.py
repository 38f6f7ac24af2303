"""How cost grows with ten times the job, and what compiling counting versions ahead adds to it."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from cold import Job, run_job, sha256
from live import Process, attached, run_round, wait_until_quiet
from pairs import Effort, Figure, compare, take_turns
from rewriting import assemble, dprint
from setups import Setup, guest, host, need_root, tapvm
from warm import units_for, warm_up

GROWTH = 10
COUNTING = tapvm("--histogram=function", "-o", os.devnull)
DPRINT_UNITS_A_PASS = 1000


@cache
def adder(functions: int, additions: int, repeats: int) -> Path:
    """Calls each of its functions through a table, and traps if their sum is wrong."""
    body = "local.get 0 " + "(block (param i32) (result i32) i32.const 1 i32.add)" * additions
    calls = functions * repeats
    return assemble(f"adder-{functions}-{additions}-{repeats}", f"""
        (type $step (func (param i32) (result i32)))
        (table funcref (elem {" ".join(map(str, range(functions)))}))
        {f"(func (type $step) {body})" * functions}
        (func (export "_start") (local $call i32) (local $sum i32)
          (loop $next
            (local.set $sum (call_indirect (type $step) (local.get $sum)
                              (i32.rem_u (local.get $call) (i32.const {functions}))))
            (local.set $call (i32.add (local.get $call) (i32.const 1)))
            (br_if $next (i32.lt_u (local.get $call) (i32.const {calls}))))
          (if (i32.ne (local.get $sum) (i32.const {calls * additions})) (then unreachable)))""")


def more_functions(scale: int) -> tuple[Setup, Path]:
    return COUNTING, adder(10_000 * scale, additions=4, repeats=20)


def larger_module(scale: int) -> tuple[Setup, Path]:
    return COUNTING, adder(100, additions=500 * scale, repeats=20)


def more_threads(scale: int) -> tuple[Setup, Path]:
    return host("-t", str(4 * scale)), adder(100, additions=20, repeats=5_000)


def tenfold(scaled: Callable[[int], tuple[Setup, Path]]) -> Callable[[Effort], Figure]:
    def sampler(scale: int) -> Callable[[], float]:
        setup, module = scaled(scale)
        job = Job(partial(Path, module), (), sha256(b""))
        return lambda: run_job(setup.command(module), job).milliseconds

    return lambda effort: compare(
        take_turns([sampler(GROWTH), sampler(1), sampler(1)], effort.long_runs), "ms")


@dataclass(frozen=True)
class Use:
    seconds: float
    megabytes: float


@cache
def short_and_long_run(effort: Effort) -> tuple[Use, Use]:
    """Of a warm guest under `tapstat hist`. The memory is that of both processes."""
    need_root()
    with Process(tapvm().command(guest(effort.guests[0]))) as vm:
        warm_up([vm], effort)
        with attached(vm, ("hist", "--by", "function", "-i", "100ms")) as tapstat:
            units = units_for(vm, effort.idle_seconds * 1000 / GROWTH)
            short, long = (Use(run_round(vm, units * scale).milliseconds / 1000,
                               vm.resident_megabytes() + tapstat.resident_megabytes())
                           for scale in (1, GROWTH))
    return long, short


@cache
def with_and_without_ahead(effort: Effort) -> tuple[Use, Use]:
    """The compiler's CPU time and the process's memory, after the same work for dprint."""
    with (Process(tapvm().command(dprint())) as usual,
          Process(tapvm("--no-counting-ahead").command(dprint())) as frugal):
        for _ in range(effort.long_runs):
            for vm in usual, frugal:
                run_round(vm, DPRINT_UNITS_A_PASS)
            wait_until_quiet([usual, frugal])
        ahead, plain = (Use(vm.compiler_seconds(), vm.resident_megabytes())
                        for vm in (usual, frugal))
    return ahead, plain


def seconds(uses: Callable[[Effort], tuple[Use, Use]]) -> Callable[[Effort], Figure]:
    return lambda effort: ratio(*(use.seconds for use in uses(effort)), unit="s")


def megabytes(uses: Callable[[Effort], tuple[Use, Use]]) -> Callable[[Effort], Figure]:
    return lambda effort: ratio(*(use.megabytes for use in uses(effort)), unit="MB")


def ratio(subject: float, baseline: float, *, unit: str) -> Figure:
    return Figure(subject / baseline,
                  details=(f"{subject:.2f} {unit} against {baseline:.2f} {unit}",))
