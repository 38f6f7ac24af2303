"""What being watchable costs and gives: an idle VM's CPU, and the wait for a first event."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import median

from live import Process, run_round, wait_until_quiet
from pairs import Effort, Figure
from setups import TAPSTAT, Setup, find_program, guest, need_root
from warm import warm_up

ENDLESS_UNITS = 2**32 - 1

# bpftrace starts its timer just before it attaches the probe, and takes far longer to get there.
FIRST_EVENT_PROGRAM = """
    interval:ms:1 /!@start/ { @start = nsecs }
    usdt::tapvm:function__entry /@start/ { printf("%lu\\n", nsecs - @start); exit() }"""


def idle_cpu(setup: Setup) -> Callable[[Effort], Figure]:
    def measure(effort: Effort) -> Figure:
        with Process(setup.command(guest(effort.guests[0]))) as vm:
            run_round(vm, 1)
            wait_until_quiet([vm])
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


def longest_wait(wait: Callable[[Process], float], setup: Setup) -> Callable[[Effort], Figure]:
    """Attaches to each guest once it is warm and busy."""
    def measure(effort: Effort) -> Figure:
        need_root()
        waits = []
        for name in effort.guests:
            with Process(setup.command(guest(name))) as vm:
                warm_up([vm])
                vm.send(str(ENDLESS_UNITS))
                waits.append(wait(vm))
        return Figure(max(waits), " ms", details=(f"median {median(waits):.1f} ms",))
    return measure
