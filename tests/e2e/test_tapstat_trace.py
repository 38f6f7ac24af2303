"""tapstat trace and select: single instructions, and the selections that keep them cheap."""

import collections
import os
import re
import signal
import subprocess

import pytest

import harness as h
from live import ask, serve
from observing import (SPIN, XORS, Threads, Worker, attach, events, launch, one_round,
                       private_tapvm, probes_on, reports, with_binary, work_function)

pytestmark = pytest.mark.root

PROGRAM = r"""
  #include <stdlib.h>
  #define KEEP __attribute__((noinline))
  KEEP int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
  KEEP double mix(double x, float y, long long z, int a, int b) { return x * y + z / (a - b); }
  KEEP int hidden(int n) { return fib(n) * 3; }
  int main(int argc, char **argv) { return mix(-0.1, argc, -1LL << 40, hidden(argc + 6), 39); }"""

# Long immediates, and more inputs than a probe carries.
WIDE = f"""(module
  (func $many (param {"i64 " * 20}))
  (func $main (export "_start")
    (block (br_table {"0 " * 90} (i32.const 1)))
    (call $many {" ".join(f"(i64.const {n})" for n in range(20))})))"""

VALUES = ["i32:-1", "i32:0", "i32:7", "i32:2147483647", "i64:-1", "i64:7", "i64:4294967295",
          "f32:0.1", "f32:nan", "f64:-0", "f64:7", "f64:-inf"]


def trace(module, *arguments, status=0, options=()):
    return launch("trace", *arguments, argv=h.tapvm_run(module, options=options), status=status)


def without(lines, *keys):
    return [{key: value for key, value in line.items() if key not in keys} for line in lines]


def printed_in_process(module, *options, status=0):
    result = h.run(h.tapvm_run(module,
                               options=["--trace", "--format", "json", "-o", "-", *options]),
                   status=status)
    return without(events(result), "thread", "unix_ns")


def selections(vm):
    return ask(vm.pid, "describe")["selections"]


@pytest.mark.parametrize("tier", ["interpreted", "compiled"])
def test_a_filtered_trace_equals_that_of_tapvm_run_up_to_a_trap(tier):
    module, options = h.c(PROGRAM, flags=("-O1", "-g")), ["--tier", tier]
    traced = events(trace(module, "--filter", "fib,=mix", options=options, status=134))
    assert without(traced, "thread", "pid", "time_ns", "unix_ns") == printed_in_process(
        module, "--filter", "fib,=mix", *options, status=134)
    assert {line["function"] for line in traced} == {"fib", "mix"}
    assert (traced[-1]["opcode"], traced[-1]["line"]) == ("i64.div_s", 5)
    times = [line["time_ns"] for line in traced]
    assert times == sorted(times) and times[0] < times[-1]


def test_long_immediates_are_whole_and_inputs_past_16_are_counted():
    traced = {line["opcode"]: line for line in events(trace(h.wat(WIDE)))}
    expected = {line["opcode"]: line for line in printed_in_process(h.wat(WIDE))}
    assert len(traced["br_table"]["immediates"]) > 128
    assert traced["br_table"]["immediates"] == expected["br_table"]["immediates"]
    assert traced["call"]["operands"] == expected["call"]["operands"][4:]
    assert traced["call"]["operands_left_out"] == 4


def test_text_has_a_line_an_instruction_and_the_cost_is_told_only_without_a_filter():
    command = [h.TAPSTAT, "trace", "--opcode", "xor"]
    program = ["--", *h.tapvm_run(one_round(xors=2))]
    assert "thousands of times slower" in h.run([*command, *program]).stderr
    result = h.run([*command, "--filter", "work", *program])
    *lines, end = result.stdout.splitlines()
    assert [line.split()[5:] for line in lines] == [["i32.xor", f"[i32:{n}", "i32:1]"]
                                                    for n in range(2)]
    assert (end, result.stderr) == ("2 events, 0 lost", "")


@pytest.mark.parametrize("test, expected", [
    ("7", ["i32:7", "i64:7", "f64:7"]),
    ("0", ["i32:0", "f64:-0"]),
    ("0xffffffff", ["i32:-1", "i64:4294967295"]),
    ("..-1", ["i32:-1", "i64:-1", "f64:-inf"]),
    (" 0 = 7.5 .. ", ["i32:2147483647", "i64:4294967295"]),
    ("0.1", ["f32:0.1"]),
    ("NaN", ["f32:nan"]),
    ("1=7", []),
])
def test_an_operand_test_picks_values_of_every_number_type(test, expected):
    drops = " ".join("(drop ({}.const {}))".format(*value.split(":")) for value in VALUES)
    module = h.wat(f'(module (func (export "_start") {drops}))')
    lines = events(trace(module, "--opcode", "=drop", "--operand", test))
    assert [line["operands"][0] for line in lines] == expected


def test_operand_tests_all_hold_and_a_sample_is_of_what_passed_them():
    lines = events(trace(one_round(), "--opcode", "xor", "--operand", "0=100..129", "--operand",
                         "1=1", "--sample", "10"))
    assert [line["operands"][0] for line in lines] == ["i32:100", "i32:110", "i32:120"]


@pytest.mark.parametrize("option, value", [
    ("--operand", "seven"), ("--operand", "9..1"), ("--operand", "1="), ("--operand", "-1=0"),
    ("--buffer", "2G"), ("--sample", "0")])
def test_a_bad_value_is_quoted(option, value):
    assert f"'{value}'" in h.run([h.TAPSTAT, "trace", option, value, "--all"], status=2).stderr


def test_threads_are_apart_and_numbered_as_the_target_does(tmp_path):
    host = Threads(h.wat(f'(module {work_function()} (export "work" (func $work)))'), tmp_path)
    everything = attach("trace", "--opcode", "xor", "-p", host.vm_pid)
    one = attach("trace", "--opcode", "xor", "--thread", host.threads[1], "-p", host.vm_pid)
    host.go()
    seen = collections.defaultdict(list)
    for line in events(everything.wait()):
        seen[line["thread"]].append(line["operands"][0])
    assert seen == {thread: [f"i32:{n}" for n in range(XORS)] for thread in host.threads}
    assert [line["thread"] for line in events(one.wait())] == [host.threads[1]] * XORS


def test_a_limit_is_exact_and_ends_an_endless_command():
    assert len(events(trace(h.wat(SPIN), "--limit", "25"))) == 25


def test_at_the_default_limit_a_command_runs_on_to_its_own_end():
    module = h.wat(f"""(module {work_function(xors=50_000_000)}
                         (func (export "_start") (call $work) unreachable))""")
    result = h.run([h.TAPSTAT, "trace", "--", *h.tapvm_run(module)], status=134)
    assert result.stdout.endswith("\n100,000 events, 0 lost\n")
    assert "--limit 0" in result.stderr


def test_with_a_small_ring_and_a_paused_reader_delivered_plus_lost_equals_executed():
    vm = Worker()
    tracer = attach("trace", "--opcode", "xor", "--buffer", "4K", "-p", vm.pid)
    tracer.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, tracer.pid, os.WSTOPPED)
    vm.work(5)
    tracer.send_signal(signal.SIGCONT)
    tracer.wait_until(lambda: reports(tracer), "the ring was read")
    vm.work(1)
    *lines, end = reports(tracer.stop(status=0))
    assert end["events"] == len(lines) and end["events"] + end["lost"] == 6 * XORS
    assert end["lost"] > 4 * XORS and "were lost" in tracer.stderr
    # The numbers skip what was lost.
    assert all(line["operands"][0] == f"i32:{(line['sequence'] - 1) % XORS}" for line in lines)


def test_a_pipe_that_nobody_reads_does_not_hold_up_the_guest():
    vm = Worker()
    tracer = attach("trace", "--opcode", "xor", "--buffer", "64K", "-p", vm.pid,
                    stdout=subprocess.PIPE)
    vm.work(10)
    vm.close_input()
    *lines, end = h.json_lines(tracer.popen.stdout.read().decode())
    assert end["lost"] > 0 and len(lines) + end["lost"] == 10 * XORS


@pytest.mark.parametrize("end", [["--limit", "5000"], ["--limit", "0", "-d", "500ms"]])
def test_the_probes_go_off_in_time_though_nobody_reads(end):
    vm = Worker()
    tracer = attach("trace", *end, "-p", vm.pid, stdout=subprocess.PIPE)
    vm.work(1)
    h.wait_for(lambda: probes_on(vm.pid) == set())
    *lines, last = h.json_lines(tracer.popen.stdout.read().decode())
    assert last == {"events": len(lines), "lost": 0}
    tracer.wait(status=0)


# Selections


def test_tracers_with_different_selections_each_see_only_their_own():
    vm = Worker()
    xors = attach("trace", "--filter", "work", "--opcode", "xor", "-p", vm.pid)
    branches = attach("trace", "--filter", "work", "--opcode", "xor,br_if", "-p", vm.pid)
    calls = attach("trace", "--filter", "main", "--opcode", "=call", "-p", vm.pid)
    timed = attach("calls", "--filter", "work", "-p", vm.pid)
    untimed = attach("calls", "--filter", "main", "-p", vm.pid)
    assert selections(vm) == 5
    vm.work(2)

    def seen(tracer):
        return collections.Counter((line["function"], line["opcode"])
                                   for line in events(tracer.stop(status=0)))
    assert seen(xors) == {("work", "i32.xor"): 2 * XORS}
    assert seen(branches) == {("work", "i32.xor"): 2 * XORS, ("work", "br_if"): 2 * XORS}
    assert set(seen(calls)) == {("main", "call")}
    assert [reports(tracer.stop(status=0))[0]["total"] for tracer in (timed, untimed)] == [2, 0]


def test_a_selection_ends_with_its_killed_tracer_and_the_others_go_on():
    vm = Worker()
    killed = attach("trace", "--filter", "work", "-p", vm.pid)
    survivor = attach("trace", "--opcode", "xor", "-p", vm.pid)
    killed.stop(signal.SIGKILL)
    h.wait_for(lambda: selections(vm) == 1)
    vm.work(1)
    assert len(events(survivor.stop(status=0))) == XORS
    assert selections(vm) == 0 and probes_on(vm.pid) == set()


def test_a_filter_that_matches_nothing_shows_near_names_live_and_at_a_launch():
    live = attach("trace", "--filter", "wrok", "-d", "1ms", "-p", Worker().pid).wait()
    for tracer in (live, trace(one_round(), "--filter", "wrok")):
        assert "no function matches the filter 'wrok'; near names: 'work'" in tracer.stderr
    assert trace(one_round(), "--filter", "work\r").stderr == ""


def test_a_later_process_gets_the_selection_and_its_start_is_owned_up_to(tmp_path):
    binary = private_tapvm(tmp_path)
    tracer = attach("trace", "--opcode", "xor", "--binary", binary)
    tracer.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, tracer.pid, os.WSTOPPED)
    vm = Worker(binary=binary)
    tracer.send_signal(signal.SIGCONT)
    while not reports(tracer):
        vm.work(1)
    assert {line["pid"] for line in events(tracer.stop(status=0))} == {vm.pid}
    assert "1 module began to run before" in tracer.stderr


def test_without_a_filter_a_brief_later_process_is_whole(tmp_path):
    binary = private_tapvm(tmp_path)
    tracer = attach("trace", "--binary", binary)
    h.run(with_binary(binary, h.tapvm_run(one_round(xors=3))))
    lines = without(events(tracer.stop(status=0)), "thread", "pid", "time_ns", "unix_ns")
    assert lines == printed_in_process(one_round(xors=3))


def test_a_stopped_process_is_selected_once_it_runs_again(tmp_path):
    binary = private_tapvm(tmp_path)
    vm = Worker(binary=binary)
    vm.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, vm.pid, os.WSTOPPED)
    refusal = h.run([h.TAPSTAT, "trace", "--opcode", "xor", "-p", vm.pid], status=1)
    assert "is stopped" in refusal.stderr
    tracer = attach("trace", "--opcode", "xor", "--binary", binary)
    assert "is left out until" in tracer.stderr
    vm.send_signal(signal.SIGCONT)
    while not reports(tracer):
        vm.work(1)


def test_select_lends_its_selection_to_bpftrace():
    vm = serve()
    attach("calls", "--filter", "work,square", "-p", vm.pid)
    script = """usdt::tapvm:selected__function__return /arg5 & $1/ { @[str(arg0), arg5] = count() }
                interval:ms:50 { printf("tick\\n") }"""
    tracer = h.start([h.TAPSTAT, "select", "-p", vm.pid, "--filter", "work", "--", "sh", "-c",
                      f'exec bpftrace -B line -p {vm.pid} -e "$0" "$TAPVM_SELECTION"', script])
    tracer.wait_for_line("tick")
    ask(vm.pid, "sync")
    vm.work(3)
    assert re.findall("^@.*", tracer.stop(status=0).stdout, re.M) == ["@[work, 3]: 3"]
    h.wait_for(lambda: selections(vm) == 1)


def test_select_exits_as_its_command_does_and_spares_the_target():
    vm = Worker()
    select = [h.TAPSTAT, "select", "--filter", "work", "-p", vm.pid]
    result = h.run([*select, "--", "sh", "-c", "echo $TAPVM_SELECTION; exit 7"], status=7)
    assert result.stdout == "1\n"
    h.run([*select, "-d", "10ms", "--", "sleep", "1000"])
    assert "cannot run" in h.run([*select, "--", "/no/such/program"], status=127).stderr
    assert "-- COMMAND" in h.run(select, status=2).stderr
    vm.work(1)


def test_a_killed_select_ends_its_selection_though_its_command_lives():
    vm = Worker()
    tracer = h.start([h.TAPSTAT, "select", "--filter", "work", "-p", vm.pid, "--", "cat"])
    tracer.wait_for_line("attached", stream="stderr")
    assert selections(vm) == 1
    tracer.stop(signal.SIGKILL)
    h.wait_for(lambda: selections(vm) == 0)
