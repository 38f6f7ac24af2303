"""What the tests of tapstat profile and stacks share."""

import collections
import os
import signal
from pathlib import Path

import harness as h
from observing import attach, innermost, reports

# The kernel lowers its limit by itself when interrupts are slow.
HZ = min(4999, int(Path("/proc/sys/kernel/perf_event_max_sample_rate").read_text()) // 2)

STATES = """(module $states
  (import "host" "wait" (func $wait))
  (import "host" "call_back" (func $call_back))
  (func $spin (loop $again (br $again)))
  (func $take_lock (call $wait))
  (func $spinning (export "spinning") (call $spin))
  (func $blocked (export "blocked") (call $take_lock))
  (func $idle (export "idle"))
  (func $inner (export "inner") (call $spin))
  (func $outer (export "outer") (call $call_back)))"""


def build_states_host(directory):
    program = directory / "states_host"
    h.run(["cc", "-D_GNU_SOURCE", "-I", h.ROOT / "include", "-o", program,
           h.ROOT / "tests/e2e/hosts/states_host.c", f"-L{h.BUILD}", f"-Wl,-rpath,{h.BUILD}",
           "-ltapvm"])
    return program


def stacks_now(*scope, prefix=()):
    return h.json_lines(h.run([*prefix, h.TAPSTAT, "stacks", "--format", "json", *scope]).stdout)


def go_tool_pprof(*arguments):
    quick_build = {"GOCACHE": h.BUILD / "tests/go-cache",
                   "GOFLAGS": "'-gcflags=all=-N -l -dwarf=false'"}
    with h.alone_in(h.BUILD / "tests/pprof"):  # or each worker would build it
        command = [h.find_go(), "tool", "pprof", *arguments]
        return h.run(command, env=quick_build, timeout=360).stdout


def names(row):
    """The functions of a profile's row or of a thread, outermost first."""
    return tuple(frame["function"] for frame in reversed(row["frames"]))


def start_states(host, tier, *exports):
    """Once each thread is where it will stay. Returns the process, and thread ids by export."""
    vm = h.start([host, tier, h.wat(STATES), *exports])
    vm.wait_until(lambda: vm.stdout.count("\n") == len(exports), "the threads began")

    def has_settled(thread):
        return thread["state"] != "running" or names(thread)[-1:] == ("spin",)
    h.wait_for(lambda: sum(map(has_settled, stacks_now("-p", vm.pid))) == len(exports), "rest")
    return vm, {name: int(thread) for name, thread in map(str.split, vm.stdout.splitlines())}


def guest_stacks(report_list):
    """Samples by stack, for stacks that have a guest frame, and without the kernel's label."""
    samples = collections.Counter()
    for report in report_list:
        for row in report["rows"]:
            if any("tier" in frame for frame in row["frames"]):
                samples[tuple(name for name in names(row) if name != "[kernel]")] += row["samples"]
    return samples


def profile_until(is_enough, *arguments, prefix=()):
    """The reports of a profile that runs until its stacks satisfy `is_enough`."""
    tracer = attach("profile", "--hz", HZ, "-i", "100ms", *arguments, prefix=prefix)
    tracer.wait_until(lambda: is_enough(guest_stacks(reports(tracer))), "enough samples")
    os.kill(innermost(tracer), signal.SIGINT)
    return reports(tracer.wait())


def at_least(count):
    return lambda stacks: stacks.total() >= count
