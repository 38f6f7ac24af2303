"""The first report by line of a large program, beside a tool that only reads its line tables."""

import json
import os
import subprocess
import tempfile
import time
from functools import partial

from live import Process
from pairs import Effort, Figure, compare, take_turns
from setups import TAPSTAT, Failure, find_program, need_root, tapvm, workload
from symbolizing import RUBY

# For each line of input it loads libraries and uses them, which reaches much of its code.
AFTER_A_LINE = ("-e", "STDOUT.sync = true; puts 'ready'; "
                      "while gets; require 'json'; require 'erb'; require 'set'; "
                      "puts JSON.generate((1..20_000).map { |n| [n, n.to_s.sub(/1+/, 'x')] }).size; "
                      "end")


def first_report() -> tuple[float, float]:
    """The CPU milliseconds and peak megabytes of a tapstat, from its start to its only report."""
    need_root()
    with (tempfile.NamedTemporaryFile() as output,
          Process(tapvm().command(workload(RUBY), *AFTER_A_LINE)) as ruby):
        ruby.receive()
        with Process([TAPSTAT, "hist", "--by", "line", "--format", "json", "-o", output.name,
                      "-p", str(ruby.pid)]) as tapstat:
            tapstat.wait_for_error("tapstat: attached")
            ruby.send("")
            ruby.receive()
            tapstat.popen.terminate()
            usage = os.wait4(tapstat.pid, 0)[2]
        if len({row["file"] for row in json.load(output)["rows"]}) < 50:
            raise Failure("the report lacks Ruby's lines")
    return (usage.ru_utime + usage.ru_stime) * 1000, usage.ru_maxrss / 1024


def dump_milliseconds(module: str) -> float:
    start = time.perf_counter()
    subprocess.run([find_program("llvm-dwarfdump-19"), "--debug-line", module],
                   stdout=subprocess.DEVNULL, check=True)
    return (time.perf_counter() - start) * 1000


def first_report_time(effort: Effort) -> Figure:
    theirs = partial(dump_milliseconds, str(workload(RUBY)))
    return compare(take_turns([lambda: first_report()[0], theirs, theirs], effort.long_runs), "ms")


def first_report_memory(_: Effort) -> Figure:
    return Figure(first_report()[1], " MB")
