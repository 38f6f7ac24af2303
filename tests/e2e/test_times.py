"""The times in JSON: since the start, and since 1970, in and across time namespaces."""

import time

import pytest

import harness as h
from observing import Worker, attach, one_round, reports

# The offset of a namespace's clock may not take it below 0.
OFFSETS = [0, 864000, -int(time.monotonic() / 2)]
# Of a clock that is measured against another.
ERROR_NS = 1_000_000


def shifted(seconds):
    return ["unshare", "--time", "--fork", "--kill-child", f"--monotonic={seconds}"]


def timed(lines):
    """All but the last line of a stream."""
    found = [line for line in lines if set(line) != {"events", "lost"}]
    assert found
    return found


def test_each_event_and_report_of_a_run_has_its_unix_time():
    options = ["--tier", "compiled", "--trace", "--trace-compilation", "--histogram", "--format",
               "json", "-o", "-"]
    before_ns = time.time_ns()
    lines = timed(h.json_lines(h.run(h.tapvm_run(one_round(xors=2), options=options)).stdout))
    after_ns = time.time_ns()
    assert all(any(key in line for line in lines) for key in ("sequence", "event", "total"))
    assert all(before_ns < line["unix_ns"] < after_ns for line in lines)


@pytest.mark.root
@pytest.mark.parametrize("tracer_offset, target_offset", zip(OFFSETS, OFFSETS[1:] + OFFSETS[:1]),
                         ids=["host-ahead", "ahead-behind", "behind-host"])
def test_events_have_true_times_whatever_the_clocks_offsets(tracer_offset, target_offset):
    module = h.c("""#include <unistd.h>
                    __attribute__((noinline)) void work(char *byte) { write(1, byte, 1); }
                    int main(void) { for (char byte; read(0, &byte, 1) == 1;) work(&byte); }""")
    vm = Worker(prefix=shifted(target_offset),
                argv=h.tapvm_run(module, options=["--tier", "compiled"]))
    start_ns = time.time_ns()

    def start(*command):
        return attach(*command, "-p", vm.vm_pid, prefix=shifted(tracer_offset))
    compilations = start("jit")
    streams = [start("trace", "--filter", "=work"), start("hostcalls", "--min", "0"),
               start("calls", "--min", "0", "--filter", "=work")]
    before_ns = time.time_ns()
    vm.work(1)
    vm.close_input()
    vm.wait()
    after_ns = time.time_ns()
    for tracer in [compilations, *streams]:
        for line in timed(reports(tracer.wait())):
            earliest_ns = start_ns if tracer is compilations else before_ns
            assert earliest_ns - ERROR_NS < line["unix_ns"] < after_ns + ERROR_NS
            assert 0 < line["time_ns"] < line["unix_ns"] - start_ns


@pytest.mark.root
@pytest.mark.parametrize("command", ["hist", "calls", "hostcalls", "jit --summary", "memory", "top",
                                     "profile", "stacks"])
def test_a_report_has_the_unix_time_of_its_end(command):
    start_ns = time.time_ns()
    vm = Worker(prefix=shifted(OFFSETS[2]))
    before_ns = time.time_ns()
    [report] = reports(h.run([*shifted(OFFSETS[1]), h.TAPSTAT, *command.split(), "--format", "json",
                              "-d", "50ms", "-p", vm.vm_pid]))
    assert before_ns + report.get("duration_ns", 0) < report["unix_ns"] < time.time_ns()
    assert 0 <= report.get("age_ns", 0) < report["unix_ns"] - start_ns
