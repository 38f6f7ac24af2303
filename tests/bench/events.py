"""What one hit of a USDT probe costs the guest."""

import json
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

from live import Process, run_round
from pairs import Effort, Figure, compare, take_turns
from setups import TAPSTAT, Failure, guest, need_root, tapvm

UNITS = 2
LOOKUPS = 20000  # in a round of that guest
LOOKUP_ROUNDS = 5


def microseconds_per_hit() -> float:
    """The instructions themselves take next to no time, so all of a round counts for its hits."""
    with Process(tapvm().command(guest("json"))) as vm, tempfile.NamedTemporaryFile() as output:
        run_round(vm, 1)
        with Process([TAPSTAT, "hist", "--each", "--format", "json", "-o", output.name,
                      "-p", str(vm.pid)]) as tapstat:
            tapstat.wait_for_error("tapstat: attached")
            milliseconds = run_round(vm, UNITS).milliseconds
            tapstat.stop()
        hits: int = json.loads(Path(output.name).read_text())["total"]
    if not hits:
        raise Failure("tapstat hist --each saw nothing")
    return 1000 * milliseconds / hits


def event_cost(effort: Effort) -> Figure:
    need_root()
    return Figure(median(microseconds_per_hit() for _ in range(effort.long_runs)), " µs")


def microseconds_per_call(name: str, *arguments: str) -> float:
    """Of the fastest round. The tracer catches up between rounds, and must lose no call."""
    with (subprocess.Popen(tapvm().command(guest(name)), stdin=subprocess.PIPE,
                           stdout=subprocess.PIPE, bufsize=0) as vm,
          tempfile.NamedTemporaryFile() as output):
        def round_seconds() -> float:
            assert vm.stdin and vm.stdout
            time.sleep(0.2)
            start = time.perf_counter()
            vm.stdin.write(b".")
            vm.stdout.read(1)
            return time.perf_counter() - start
        round_seconds()
        with Process([TAPSTAT, *arguments, "--buffer", "16M",
                      "--format", "json", "-o", output.name, "-p", str(vm.pid)]) as tapstat:
            tapstat.wait_for_error("tapstat: attached")
            seconds = min(round_seconds() for _ in range(LOOKUP_ROUNDS))
            tapstat.stop()
        end = json.loads(Path(output.name).read_text().splitlines()[-1])
    if end.get("events", end.get("total")) != LOOKUPS * LOOKUP_ROUNDS:
        raise Failure(f"tapstat {arguments[0]} missed calls")
    return 1e6 * seconds / LOOKUPS


def cost_of_showing(effort: Effort, values: str, name: str, *arguments: str) -> Figure:
    need_root()
    timed = partial(microseconds_per_call, name, *arguments)
    shown = partial(timed, "--show", values)
    return compare(take_turns([shown, timed, timed], effort.long_runs), "µs")


def shown_call_cost(effort: Effort) -> Figure:
    return cost_of_showing(effort, "str(arg0)", "lookups", "calls", "--filter", "=lookup")


def shown_hostcall_cost(effort: Effort) -> Figure:
    return cost_of_showing(effort, "path", "stats", "hostcalls", "--filter", "=path_filestat_get")
