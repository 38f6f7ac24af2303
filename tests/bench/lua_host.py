"""The Lua host: unwatched against its build without the framework, and what its hooks cost."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from itertools import cycle

from live import Process, attached
from pairs import Effort, Figure, compare, take_turns
from setups import BUILD, HERE, need_root

# It switches coroutines for each order, which is all that the unwatched host does differently.
PROGRAM = HERE.parents[1] / "docs/examples/lua/orders.lua"
ORDERS, TAKINGS = "6000", "336600\n"
SAMPLES_PER_ROUND = 10


def milliseconds(vm: Process) -> float:
    """Of CPU time, so the watcher thread's counts too."""
    before = vm.cpu_seconds()
    vm.send(ORDERS)
    if vm.receive() != TAKINGS:
        raise vm.failure("printed the wrong output")
    return (vm.cpu_seconds() - before) * 1000


def side(stack: ExitStack, program: str, processes: int, command: str = "") -> Callable[[], float]:
    vms = [stack.enter_context(Process([str(BUILD / "examples" / program), str(PROGRAM)]))
           for _ in range(processes)]
    for vm in vms:
        os.sched_setaffinity(vm.pid, {min(os.sched_getaffinity(0))})
        milliseconds(vm)
        if command:
            stack.enter_context(attached(vm, [command]))
    turns = cycle(vms)
    return lambda: milliseconds(next(turns))


def lua_detached(effort: Effort) -> Figure:
    # Lua seeds its hashes from addresses, so processes differ more than usual.
    with ExitStack() as stack:
        sides = [side(stack, program, 10 * effort.processes)
                 for program in ("lua-host", "lua-host-unobserved", "lua-host-unobserved")]
        samples = take_turns(sides, SAMPLES_PER_ROUND * effort.rounds)
    return compare(samples, "ms")


def lua_watched(command: str) -> Callable[[Effort], Figure]:
    def measure(effort: Effort) -> Figure:
        need_root()
        with ExitStack() as stack:
            sides = [side(stack, "lua-host", 1, tracer) for tracer in (command, "", "")]
            samples = take_turns(sides, 2 * effort.rounds)
        return compare(samples, "ms")
    return measure
