"""thread__state and module__state, through bpftrace."""

import time

import pytest

from live import Tracer, ask, serve
from test_live_hosts import start_host

pytestmark = pytest.mark.root

THREADS = """usdt::tapvm:thread__state {
    printf("thread %d %s %s %lu %s %lu\\n", arg0, str(arg1), str(arg2), arg3, str(arg4), arg5) }"""
MODULES = """usdt::tapvm:module__state {
    printf("module %s %lu %lu %lu %lu %lu\\n", str(arg0), arg1, arg2, arg3, arg4, arg5) }"""


def row_where(tracer, word, wanted):
    def matches():
        return [row for row in tracer.lines(word) if wanted(row)]
    tracer.wait_until(matches, f"such a {word}")
    return matches()[0]


def test_a_host_call_that_began_before_the_attach_has_its_whole_age_and_its_caller():
    started = time.monotonic_ns()
    vm = serve()
    time.sleep(0.5)
    tracer = Tracer(THREADS, vm.pid)
    thread, state, call, age, name, function = row_where(tracer, "thread", bool)
    assert (int(thread), state, call, name) == (vm.pid, "blocked", "fd_read", "wait")
    assert int(function) & 0xffffffff == 2
    assert 0.4e9 < int(age) < time.monotonic_ns() - started + 10e6
    assert not ask(vm.pid, "flush")["counting"]


def test_a_spinning_thread_is_running_in_its_function_and_ages():
    vm = serve("(func $work (loop $again (br $again)))")
    tracer = Tracer(THREADS, vm.pid)
    vm.send("x")
    row = row_where(tracer, "thread", lambda row: row[4] == "work" and int(row[3]) > 0.3e9)
    assert row[1:3] == ["running", ""]


def test_a_thread_between_calls_is_idle(tmp_path):
    vm = start_host(tmp_path)
    vm.work()
    row = row_where(Tracer(THREADS, vm.pid), "thread", bool)
    assert (int(row[0]), row[1], row[2], row[4], row[5]) == (vm.pid, "idle", "", "", "0")


def test_a_module_reports_its_memory_as_it_grows():
    vm = serve("(func $work (drop (memory.grow (i32.const 1))))")
    tracer = Tracer(MODULES, vm.pid)
    name, memory, limit, code, module, instances = row_where(tracer, "module", bool)
    assert (name, int(memory), int(limit), int(instances)) == ("server", 1 << 16, 2 << 16, 1)
    assert int(module) == ask(vm.pid, "modules")["modules"][0]["first_id"] >> 32
    vm.work()
    grown = row_where(tracer, "module", lambda row: int(row[1]) == 2 << 16)
    assert int(grown[3]) >= int(code) > 0
