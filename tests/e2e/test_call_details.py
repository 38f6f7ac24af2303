"""The arguments, results and memory that the probes give to bpftrace."""

import contextlib

import pytest

import harness as h
from live import Session, Tracer, Vm, serve, wait_until_obeyed

pytestmark = pytest.mark.root

MIXED = """(data (i32.const 100) "acme\\00")
  (func $work (drop (drop (call $mix (i32.const 100) (i64.const -2) (f32.const 1) (i32.const -1)))))
  (func $mix (param i32 i64 f32 i32) (result i32 i64)
    (local.set 0 (i32.const 0)) (drop (memory.grow (i32.const 1)))
    (i32.const -7) (i64.const 9))"""

GO = """package main
import ("fmt"; "os"; "time")
//go:noinline
func greet(name string) int { time.Sleep(time.Millisecond); return len(name) }
func main() {
    for b := make([]byte, 1); ; greet("globex, and more"[:6]) {
        fmt.Println("ready")
        if n, _ := os.Stdin.Read(b); n == 0 { return }
    }
}"""


def lend(vm, name, program):
    """Returns once bpftrace has attached."""
    tracer = h.start([h.TAPSTAT, "select", "-p", vm.pid, "--filter", name, "--", "bpftrace", "-B",
                      "line", "-e", program + ' interval:ms:50 { printf("tick\\n") }'])
    tracer.wait_for_line("^tick$")
    wait_until_obeyed(vm.pid)
    return tracer


def printed(tracer, last):
    tracer.wait_for_line(last)
    return [line[2:] for line in tracer.stdout.splitlines() if line.startswith("> ")]


def test_details_have_arguments_results_and_memory(tier):
    vm = serve(MIXED)
    tracer = Tracer("""
      usdt::tapvm:function__entry /str(arg0) == "mix"/ {
        $call = (struct tapvm_usdt_call *)arg3;
        printf("entry %d %s %ld %lx %lx %d\\n", $call->argument_count,
               str($call->memory + $call->arguments[0]), $call->arguments[1], $call->arguments[2],
               $call->arguments[3], $call->memory_bytes) }
      usdt::tapvm:function__return /str(arg0) == "mix"/ {
        $call = (struct tapvm_usdt_call *)arg5;
        printf("return %d %lx %d %d\\n", $call->result_count, $call->results[0], $call->results[1],
               $call->memory_bytes) }
      usdt::tapvm:instruction__enter /str(arg0) == "memory.grow"/ {
        $step = (struct tapvm_usdt_instruction *)arg5;
        printf("step %s %d\\n", str($step->memory + 100), $step->memory_bytes) }
      usdt::tapvm:hostcall__entry /str(arg0) == "fd_write"/ {
        $host = (struct tapvm_usdt_hostcall *)arg4;
        printf("host %s %d\\n", str($host->memory + 100), $host->memory_bytes) }""", vm.pid)
    vm.work()
    vm.finish().close()
    tracer.result()
    assert tracer.lines("entry") == [["4", "acme", "-2", "3f800000", "ffffffff", "65536"]]
    assert tracer.lines("return") == [["2", "fffffff9", "9", "131072"]]
    assert tracer.lines("step") == [["acme", "65536"]]
    assert tracer.lines("host") == [["acme", "131072"]]


def test_each_probe_fires_once_for_two_selections_and_the_highest_bit_is_a_number(tier):
    vm = serve(MIXED)
    for _ in range(62):
        with contextlib.closing(Session(vm.pid)) as session:
            session.ask("select", calls=True)
    with contextlib.closing(Session(vm.pid)) as other:
        other.ask("select", calls=True, values=True, filter="mix")
        tracer = lend(vm, "mix", """
          usdt::tapvm:selected__function__entry { printf("> entry %d\\n", *(arg4 + 32)) }
          usdt::tapvm:selected__function__arguments { printf("> arguments %lx\\n", arg1) }
          usdt::tapvm:selected__function__stack { printf("> from %s\\n", str(*(arg3 + 48))) }
          usdt::tapvm:selected__function__result {
            printf("> result %ld of %d for %lx\\n", arg3, *(arg5 + 32), arg1 & $1) }""")
        vm.work()
        assert sorted(printed(tracer, "^> result")) == [
            "arguments c000000000000000", "entry 100", "from work",
            "result -7 of 100 for 8000000000000000"]


@pytest.mark.go
def test_a_go_string_and_a_go_result():
    vm = Vm(h.tapvm_run(h.go(GO)))
    tracer = lend(vm, "=main.greet", """
      usdt::tapvm:selected__function__arguments { printf("> %r\\n", buf(arg2 + arg3, arg4)) }
      usdt::tapvm:selected__function__result { printf("> %d\\n", arg3) }""")
    vm.work()
    assert printed(tracer, r"^> \d") == ["globex", "6"]
