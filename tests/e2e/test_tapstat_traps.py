"""tapstat traps, and the probe guest__exit behind it."""

import re
import signal

import pytest

import harness as h
from live import Tracer, Vm, ask, serve, wait_until_obeyed
from observing import SPIN, attach, events, launch, probes_on

pytestmark = pytest.mark.root

SERVICE = r"""#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
static inline __attribute__((always_inline)) int ratio(int left, int right) {
    return left / right;
}
__attribute__((noinline)) int handle(char command) {
    if (command == 'q')
        exit(3);
    close(99);
    return ratio(1000, command - '0');
}
int main(void) {
    volatile int result;
    for (char command; write(1, "ready\n", 6) && read(0, &command, 1) == 1;)
        result = handle(command);
}"""


def traced_service(*options):
    vm = Vm(h.tapvm_run(h.c(SERVICE, "service")))
    tracer = attach("traps", "-p", vm.pid, *options)
    wait_until_obeyed(vm.pid)
    return vm, tracer


def functions(event):
    return [frame["function"] for frame in event["frames"]]


def test_the_last_calls_before_a_trap_in_a_running_process(tier):
    vm, tracer = traced_service("--last", 5, "--filter", "=handle")
    vm.work(40, "7")
    vm.send("0")
    vm.wait(134)
    [trap] = events(tracer.wait())
    assert (trap["cause"], trap["message"], trap["code"], trap["module"], trap["thread"]) == (
        "trap", "integer divide by zero", None, "service.wasm", vm.pid)
    printed = re.findall(r"#\d+ +(\S+) \(service.wasm, .*offset (\w+)\)", vm.stderr)
    assert [(frame["function"], hex(frame["offset"])) for frame in trap["frames"]] == printed
    assert [(call["function"], call["line"]) for call in trap["frames"][0]["inlined"]] == [
        ("ratio", 5), ("handle", 11)]
    assert [tuple(map(call.get, ("function", "error", "unwound"))) for call in trap["last"]] == [
        ("handle", None, False), ("fd_write", None, None), ("fd_read", None, None),
        ("fd_close", "EBADF", None), ("handle", None, True)]
    assert "fd_close" in trap["last"][3]["caller"]
    times = [call["time_ns"] for call in [*trap["last"], trap]]
    assert times == sorted(times)


def test_a_failing_exit_has_its_code_and_stack_and_instruments_nothing(tier):
    vm, tracer = traced_service()
    assert probes_on(vm.pid) == {"guest__exit"} and ask(vm.pid, "describe")["selections"] == 0
    vm.send("q")
    vm.wait(3)
    [end] = events(tracer.wait())
    assert (end["cause"], end["code"]) == ("exit", 3) and "last" not in end
    assert "handle" in functions(end) and "unknown" not in functions(end)


def test_success_and_signals_are_no_failures():
    exits = h.wat("""(module (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
      (memory (export "memory") 1) (func (export "_start") (call $exit (i32.const 0))))""")
    assert events(launch("traps", argv=h.tapvm_run(exits))) == []
    vm, tracer = traced_service()
    vm.stop(signal.SIGTERM, -signal.SIGTERM)
    assert events(tracer.wait()) == []


def test_a_timeout_shows_where_the_guest_was(tier):
    run = h.tapvm_run(h.wat(SPIN), options=["--timeout", "300ms"])
    [end] = events(launch("traps", "--last", 3, argv=run, status=1))
    assert (end["cause"], functions(end), end["last"]) == ("timeout", ["spin"], [])


def test_a_deep_stack_is_cut_and_a_bad_segment_has_none():
    deep = h.wat('(module (func $down (export "_start") (call $down)))', "deep")
    segment = h.wat('(module (memory 0) (data (i32.const 1) "x") (func (export "_start")))')
    script = "; ".join(" ".join(h.tapvm_run(module, options=["--max-stack", "4M"]))
                       for module in (deep, segment))
    first, second = events(launch("traps", argv=["sh", "-c", script], status=134))
    assert functions(first) == ["down"] * 64 and first["truncated"]
    assert (second["message"], second["frames"]) == ("out of bounds memory access", [])
    chosen = launch("traps", "--module-filter", "deep", argv=["sh", "-c", script], status=134)
    assert [end["module"] for end in events(chosen)] == ["deep.wasm"]


def test_text_has_the_frames_and_then_the_calls(tmp_path):
    h.run([h.TAPSTAT, "traps", "--last", 2, "-o", tmp_path / "report", "--",
           *h.tapvm_run(h.c(SERVICE, "service"))], input="0", status=134)
    assert re.search(r"trap in service.wasm, process \d+, thread \d+: integer divide by zero\n"
                     r"  #0 +ratio .* inlined .*service.c:5\n(  #.*\n)+"
                     r"  last calls, oldest first:\n"
                     r".* fd_read from .*\n.* fd_close from .*\(EBADF\)\n\n1 event",
                     (tmp_path / "report").read_text())


@pytest.mark.parametrize("options, message", [(["--last", 65], "at most 64"),
                                              (["--filter", "f"], "add --last")])
def test_bad_options_are_refused(options, message):
    assert message in launch("traps", *options, argv=["true"], status=2).stderr


def test_bpftrace_reads_the_probe():
    vm = serve("(func $work unreachable)")
    tracer = Tracer('usdt::tapvm:guest__exit { printf("end %s %s %d %d %s\\n", str(arg0), '
                    "str(arg1), arg2, ((struct tapvm_usdt_capture *)arg4)->place_count, "
                    "str(arg3)) }", vm.pid)
    vm.send("x")
    assert tracer.result().lines("end") == [["server", "trap", "0", "2", "unreachable", "executed"]]


def test_bpftrace_reads_a_named_backtrace():
    vm = serve("(func $work unreachable)")
    tracer = Tracer('usdt::tapvm:guest__backtrace { printf("end %s\\n", str(arg4)) }', vm.pid)
    vm.send("x")
    [[text]] = tracer.result().lines("end")
    assert re.fullmatch(r"work\tserver\+0x\w+\nmain\tserver\+0x\w+", text)


@pytest.mark.go
def test_a_go_panic_has_the_frames_of_its_goroutine():
    run = h.tapvm_run(h.go(h.ROOT / "tests/e2e/guests/crashing.go"))
    [end] = events(launch("traps", argv=run, status=2))
    assert (end["cause"], end["code"]) == ("exit", 2)
    assert [(frame["function"], frame["line"]) for frame in end["frames"]
            if frame["function"].startswith("main.")] == [
        ("main.inner", 16), ("main.outer", 20), ("main.main", 22)]


def test_an_end_that_passes_through_nested_calls_of_an_embedder_shows_once(tmp_path):
    module = h.wat("""(module (import "host" "nest" (func $nest)) (import "host" "end" (func $end))
      (func $inner (export "inner") (call $end)) (func $outer (export "outer") (call $nest)))""")
    h.run(["cc", f"-I{h.ROOT}/include", f"-L{h.BUILD}", "-o", tmp_path / "host",
           h.ROOT / "tests/e2e/hosts/nesting_host.c", "-ltapvm"])
    ends = events(launch("traps", "--last", 1, argv=[tmp_path / "host", module],
                         env={"LD_LIBRARY_PATH": h.BUILD}))
    assert [(end["cause"], end["code"]) for end in ends] == [
        ("exit", -2), ("error", None), ("interrupt", None)]
    assert ends[1]["message"] == r"no \x1bdatabase"
    for end in ends:
        [call] = end["last"]
        assert functions(end) == ["inner", "outer"]
        assert (call["import_module"], call["function"], call["caller"]) == ("host", "end", "inner")
