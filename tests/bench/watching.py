"""An idle VM's CPU, and how long a tracer takes to be heard and to be forgotten."""

import json
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from statistics import median

from live import Process, finish_round, run_round
from pairs import Effort, Figure
from setups import TAPSTAT, Setup, find_program, guest, need_root
from warm import units_for, warm_up

ENDLESS_UNITS = 2**32 - 1

# Full speed is when this many short rounds in a row are at most this much slower than usual.
SHORT_ROUND_MILLISECONDS = 2
FAST_ROUNDS = 5
MOST_SLOWDOWN = 1.25
MOST_RECOVERY_SECONDS = 10

# bpftrace starts its timer just before it attaches the probe, and takes far longer to get there.
FIRST_EVENT_PROGRAM = """
    interval:ms:1 /!@start/ { @start = nsecs }
    usdt::tapvm:function__entry /@start/ { printf("%lu\\n", nsecs - @start); exit() }"""


def idle_cpu(setup: Setup) -> Callable[[Effort], Figure]:
    def measure(effort: Effort) -> Figure:
        with Process(setup.command(guest(effort.guests[0]))) as vm:
            warm_up([vm], effort)
            before = vm.cpu_seconds()
            time.sleep(effort.idle_seconds)
            return Figure(100 * (vm.cpu_seconds() - before) / effort.idle_seconds, "%")
    return measure


def first_event_milliseconds(vm: Process) -> float:
    command = [find_program("bpftrace"), "-q", "-p", str(vm.pid), "-e", FIRST_EVENT_PROGRAM]
    with Process(command) as bpftrace:
        return int(bpftrace.receive()) / 1e6


@contextmanager
def counting(vm: Process, interval: str) -> Iterator[float]:
    """Holds tapstat hist on a busy VM, and gives the milliseconds until its first counts."""
    start = time.perf_counter()
    command = [TAPSTAT, "hist", "-i", interval, "--format", "json", "--top", "1"]
    with Process([*command, "-p", str(vm.pid)]) as tapstat:
        while json.loads(tapstat.receive())["total"] == 0:
            pass
        yield (time.perf_counter() - start) * 1000
        tapstat.stop()


def first_counts_milliseconds(vm: Process) -> float:
    with counting(vm, "20ms") as milliseconds:
        return milliseconds


def while_busy(wait: Callable[[Process], float]) -> Callable[[Process], float]:
    def start_and_wait(vm: Process) -> float:
        vm.send(str(ENDLESS_UNITS))
        return wait(vm)
    return start_and_wait


def recovery_milliseconds(ending: signal.Signals, vm: Process, untraced: Process) -> float:
    """The tracer is the slowest there is, since the cost of batches is lost in a round's noise."""
    def slowdown() -> float:
        return run_round(vm, units).milliseconds / run_round(untraced, units).milliseconds

    # A shared machine's cores each change speed for seconds at a time.
    for process in vm, untraced:
        os.sched_setaffinity(process.pid, {min(os.sched_getaffinity(0))})
    units = units_for(vm, SHORT_ROUND_MILLISECONDS)
    limit = MOST_SLOWDOWN * median(slowdown() for _ in range(20))
    tenfold_round = 10 * run_round(vm, units).milliseconds
    with Process([TAPSTAT, "hist", "--each", "-p", str(vm.pid)]) as tapstat:
        tapstat.wait_for_error("tapstat: attached")
        vm.send(str(units))
        time.sleep(tenfold_round / 1000)
        ended = time.perf_counter()
        tapstat.popen.send_signal(ending)
        if finish_round(vm).milliseconds < tenfold_round:
            raise tapstat.failure("did not slow the guest")
        fast_rounds, fast_since = 0, time.perf_counter()
        while fast_rounds < FAST_ROUNDS and fast_since < ended + MOST_RECOVERY_SECONDS:
            fast_rounds += 1
            if slowdown() > limit:
                fast_rounds, fast_since = 0, time.perf_counter()
    return (fast_since - ended) * 1000


def longest_wait(wait: Callable[..., float], setup: Setup,
                 copies: int = 1) -> Callable[[Effort], Figure]:
    """Gives `wait` that many processes of each guest, once they are warm."""
    def measure(effort: Effort) -> Figure:
        need_root()
        waits = {}
        with ExitStack() as stack:
            running = {name: [stack.enter_context(Process(setup.command(guest(name))))
                              for _ in range(copies)] for name in effort.guests}
            warm_up([vm for vms in running.values() for vm in vms], effort)
            for name, vms in running.items():
                waits[name] = wait(*vms)
                for vm in vms:
                    vm.close()
        each = ", ".join(f"{name} {milliseconds:.0f}" for name, milliseconds in waits.items())
        return Figure(max(waits.values()), " ms", details=(each,))
    return measure
