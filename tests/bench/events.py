"""What one hit of a USDT probe costs the guest."""

import json
import tempfile
from pathlib import Path
from statistics import median

from live import Process, run_round
from pairs import Effort, Figure
from setups import TAPSTAT, Failure, guest, need_root, tapvm

UNITS = 2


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
