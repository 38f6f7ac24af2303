"""The first report by line of a large program, beside a tool that only reads its line tables."""

import os
import subprocess
from functools import partial

from attaching import ruby
from live import Process
from pairs import Effort, Figure, compare, take_turns
from setups import TAPSTAT, Failure, find_program, need_root, workload
from symbolizing import RUBY


def first_report() -> tuple[float, float]:
    """The CPU milliseconds and peak megabytes of a tapstat that watches a busy Ruby for a second.

    Its wall time would include the wait for Ruby's counting code, which any histogram has.
    """
    need_root()
    with ruby() as busy:
        busy.vm.wait_for_error(" ok")
        with Process([TAPSTAT, "hist", "--by", "line", "-d", "1s",
                      "-p", str(busy.vm.pid)]) as tapstat:
            assert tapstat.popen.stdout
            report = tapstat.popen.stdout.read()
            usage = os.wait4(tapstat.pid, 0)[2]
            if b"/vm_exec.c:" not in report:
                raise tapstat.failure("did not report Ruby's lines")
    return (usage.ru_utime + usage.ru_stime) * 1000, usage.ru_maxrss / 1024


def dump_milliseconds(module: str) -> float:
    with subprocess.Popen([find_program("llvm-dwarfdump-19"), "--debug-line", module],
                          stdout=subprocess.DEVNULL) as dump:
        _, status, usage = os.wait4(dump.pid, 0)
    if status != 0:
        raise Failure("llvm-dwarfdump failed")
    return float(usage.ru_utime + usage.ru_stime) * 1000


def first_report_time(effort: Effort) -> Figure:
    theirs = partial(dump_milliseconds, str(workload(RUBY)))
    return compare(take_turns([lambda: first_report()[0], theirs, theirs], effort.long_runs), "ms")


def first_report_memory(_: Effort) -> Figure:
    return Figure(first_report()[1], " MB")
