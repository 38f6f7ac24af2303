"""Pebble, the example language, while nobody watches: against its build without the framework."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from itertools import cycle

from live import Process
from pairs import Effort, Figure, compare, take_turns
from setups import BUILD, HERE

PROGRAM = HERE.parents[1] / "docs/examples/pebble/primes.pb"
LIMIT, ANSWERS = "20000", ["2262\n", "279\n"]
SAMPLES_PER_ROUND = 10


def milliseconds(vm: Process) -> float:
    """Of CPU time, so the watcher thread's counts too."""
    before = vm.cpu_seconds()
    vm.send(LIMIT)
    if [vm.receive() for _ in ANSWERS] != ANSWERS:
        raise vm.failure("printed the wrong output")
    return (vm.cpu_seconds() - before) * 1000


def pebble_detached(effort: Effort) -> Figure:
    with ExitStack() as stack:
        def side(name: str) -> Callable[[], float]:
            vms = [stack.enter_context(Process([str(BUILD / "examples" / name), str(PROGRAM)]))
                   for _ in range(3 * effort.processes)]
            for vm in vms:
                os.sched_setaffinity(vm.pid, {min(os.sched_getaffinity(0))})
                milliseconds(vm)
            turns = cycle(vms)
            return lambda: milliseconds(next(turns))
        sides = [side("pebble"), side("pebble-unobserved"), side("pebble-unobserved")]
        samples = take_turns(sides, SAMPLES_PER_ROUND * effort.rounds)
    return compare(samples, "ms")
