"""Pebble, the example language, by itself, under each tapstat command and under bpftrace."""

import json
import re
import shutil
import signal

import pytest

import harness as h
from exporting import Exporter
from observing import attach, counts, events, probes_on, reports
from sampling import at_least, guest_stacks, names, profile_until, stacks_now

PEBBLE = h.BUILD / "examples/pebble"
SOURCES = h.ROOT / "docs/examples/pebble"
root = pytest.mark.root

SQUARES = """fn square(n) { return n * n }
fn sum(n) {
    while 0 < n {
        total = square(n)
        n = n - 1
    }
    return total / (n + 1)
}
fn main() {
    n = read()
    while n {
        grow(8)
        print(sum(n))
        n = read()
    }
}
"""


def counts_of_sum(n):
    """Worked out from the source: what sum(n) and its callees run."""
    return {"enter": n + 1, "get": 5 * n + 3, "const": 2 * n + 2, "set": 2 * n, "mul": n, "sub": n,
            "less": n + 1, "unless": n + 1, "loop": n, "call": n, "return": n + 1, "add": 1,
            "div": 1}


@pytest.fixture
def squares(tmp_path):
    (tmp_path / "squares.pb").write_text(SQUARES)
    return tmp_path / "squares.pb"


def launch(squares, *words, input="1500\n", status=0):
    """The lines of a JSON report, apart from what the program prints."""
    report = squares.with_name("report.json")
    h.run([h.TAPSTAT, *words, "--format", "json", "-o", report, "--", PEBBLE, squares],
          input=input, status=status)
    return h.json_lines(report.read_text())


class Running(h.Process):
    """It has answered once, so sum and square are optimised, and it waits for input."""

    def __init__(self, squares, program=PEBBLE):
        super().__init__([program, squares])
        self.ask(2000)

    def ask(self, n):
        answers = self.stdout.count("\n")
        self.send(f"{n}\n")
        self.wait_until(lambda: self.stdout.count("\n") > answers, "its answer")


@pytest.mark.parametrize("program", ["pebble", "pebble-unobserved"])
def test_both_builds_give_known_answers(program):
    result = h.run([h.BUILD / "examples" / program, SOURCES / "primes.pb"], input="10\n10000\n")
    assert result.stdout.split() == ["4", "20", "1229", "262"]


@pytest.mark.parametrize("source, status, message", [
    ("", 2, ":1: there is no function 'main'"),
    ("fn main() {\r\n x }", 2, ":2: nothing has been assigned to 'x'"),
    ("fn f(a) {} fn main() { f() }", 2, "the wrong number of arguments for 'f'"),
    ("fn main() { 1 +", 2, "expected a name"),
    ("fn main() { " + "(" * 1000, 2, "nested too deeply"),
    ("fn main() { 9223372036854775808 }", 2, "not a 64-bit number"),
    ("fn main() { main() }", 1, "stack overflow"),
    ("fn main() { grow(1) poke(1, 0) }", 1, "no such cell"),
    ("fn main() { peek(grow(0 - 1)) }", 1, "no such cell")])
def test_a_mistake_is_named(source, status, message, tmp_path):
    (tmp_path / "bad.pb").write_text(source)
    assert message in h.run([PEBBLE, tmp_path / "bad.pb"], status=status).stderr


def test_its_own_histogram_is_exact(squares):
    result = h.run([PEBBLE, "--histogram", "--filter", "sum,square", "--format", "json", squares],
                   input="1500\n")
    assert counts(h.json_lines(result.stderr), "opcode") == counts_of_sum(1500)


def test_an_instrument_hears_results_and_its_kill_leaves_exact_counts(tmp_path):
    h.run(["cc", "-D_GNU_SOURCE", "-I", h.ROOT, "-I", h.ROOT / "include", "-o", tmp_path / "host",
           h.ROOT / "tests/e2e/hosts/pebble_instrument.c",
           *(SOURCES / f"{name}.c" for name in ("compiler", "interpreter", "optimiser")),
           h.BUILD / "libtapvm-instrument.a", "-ljansson", "-lm"])
    result = h.run([tmp_path / "host", "--histogram", "--format", "json",
                    "fn f(n) { return n * n } fn main() { f(2) f(3) f(4) }"])
    assert result.stdout.splitlines() == ["1 result 4 at depth 2", "1 result 9 at depth 2",
                                          "killed by an instrument"]
    assert counts(h.json_lines(result.stderr), "opcode") == {
        "enter": 4, "const": 3, "call": 3, "get": 6, "mul": 2, "return": 2, "drop": 2}


@root
@pytest.mark.parametrize("how", [[], ["--each"]])
def test_hist_counts_a_launched_program_exactly_even_up_to_a_trap(squares, how):
    found = launch(squares, "hist", *how, "--filter", "sum,square", input="1500\n-1\n", status=1)
    trapped = {**counts_of_sum(0), "return": 0}
    assert counts(found, "opcode") == {
        opcode: count + trapped[opcode] for opcode, count in counts_of_sum(1500).items()}


@root
def test_an_attach_undoes_the_optimiser_and_a_detach_lets_it_work_again(squares):
    vm = Running(squares)
    jit = attach("jit", "--details", "--filter", "square", "-p", vm.pid)
    hist = attach("hist", "--filter", "sum,square", "-p", vm.pid)
    vm.ask(3000)
    assert counts(reports(hist.stop(status=0)), "opcode") == counts_of_sum(3000)
    h.wait_for(lambda: "instruction__count" not in probes_on(vm.pid), "the detach")
    h.wait_for(lambda: vm.ask(2000) or any(line["event"] == "done" for line in reports(jit)))
    heard = events(jit.stop(status=0))
    assert [line["event"] for line in heard] == ["invalidated", "queued", "start", "done"]
    assert heard[0]["cause"] == "instruction__count" and heard[0]["job"] < heard[1]["job"]
    assert (heard[-1]["ir_size_before"], heard[-1]["ir_size_after"]) == (7, 6)


@root
def test_top_and_calls_count_calls_and_not_turns_of_a_loop(squares):
    [top], [calls] = launch(squares, "top"), launch(squares, "calls")
    for report in top, calls:
        assert {row["function"]: row["calls"] for row in report["rows"]} == {
            "main": 1, "sum": 1, "square": 1500}


@root
def test_calls_shows_values_and_stacks(squares):
    [call, _] = launch(squares, "calls", "--filter", "square", "--where", "arg0 == 12", "--show",
                       "arg0,ret", "--stack")
    assert call["values"] == {"arg0": 12, "ret": 144}
    assert [(frame["function"], frame["line"]) for frame in call["frames"]] == [
        ("square", 1), ("sum", 4), ("main", 13)]


@root
def test_hostcalls_shows_values(squares):
    [call, _] = launch(squares, "hostcalls", "--filter", "read", "--where", "ret > 0", "--show",
                       "ret")
    assert (call["caller"], call["values"]) == ("main", {"ret": 1500})


@root
def test_trace_shows_each_instruction(squares):
    *lines, _ = launch(squares, "trace", "--filter", "square", input="1\n")
    assert [line["opcode"] for line in lines] == ["enter", "get", "get", "mul", "return"]


@root
def test_annotate_and_hist_count_by_line(squares):
    by_line = counts(launch(squares, "hist", "--by", "line"), "line")
    assert (by_line[1], by_line[4], by_line[5]) == (5 * 1500, 3 * 1500, 4 * 1500)
    lcov = h.run([h.TAPSTAT, "annotate", "--format", "lcov", "--", PEBBLE, squares], input="1500\n")
    assert {"DA:3,1501", "DA:4,1500", "DA:7,1"} <= set(lcov.stdout.splitlines())


@root
def test_traps_has_the_backtrace(squares):
    [trap, _] = launch(squares, "traps", input="-1\n", status=1)
    assert (trap["cause"], trap["message"]) == ("trap", "division by zero")
    assert [(frame["function"], frame["line"]) for frame in trap["frames"]] == [
        ("sum", 7), ("main", 13)]


@root
def test_memory_has_the_size_and_who_grew_it(squares):
    text = h.run([h.TAPSTAT, "memory", "--", PEBBLE, squares], input="1\n1\n").stdout
    assert re.search(r" 128 B +128 MiB .* squares.pb$", text, re.M)
    assert re.search(r" 128 B +2 +0 +main at .*squares.pb:12$", text, re.M)


@root
def test_timeline_has_calls_host_calls_and_compilations(squares):
    trace = squares.with_name("trace.json")
    h.run([h.TAPSTAT, "timeline", "--filter", "sum", "-o", trace, "--", PEBBLE, squares],
          input="1500\n")
    assert {"sum", "read", "print", "compile", "memory.grow"} <= {
        event["name"] for event in json.loads(trace.read_text())["traceEvents"]}


@root
def test_diff_compares_two_runs(squares):
    for n in 10, 20:
        [report] = launch(squares, "hist", "--by", "function", input=f"{n}\n")
        squares.with_name(str(n)).write_text(json.dumps(report))
    text = h.run([h.TAPSTAT, "diff", "--fail-over", "1%", squares.with_name("10"),
                  squares.with_name("20")], status=3).stdout
    assert re.search(r"\+50 .* square\b", text)


@root
def test_ps_doctor_stacks_and_profile_look_at_a_running_program(squares):
    vm = Running(squares)
    assert "squares.pb" in h.run([h.TAPSTAT, "ps", "-p", vm.pid]).stdout
    doctor = h.run([h.TAPSTAT, "doctor", "-p", vm.pid], status=None).stdout
    assert re.search(r"Pebble offers counts, .*sampling, .*compilations$", doctor, re.M)
    assert re.search(r"Pebble lacks .*machine_code", doctor)
    [thread] = h.wait_for(lambda: [thread for thread in stacks_now("-p", vm.pid)
                                   if thread["host_call"] == "read"])
    assert (thread["state"], names(thread)) == ("blocked", ("main",))

    vm.send(f"{10**15}\n")
    h.wait_for(lambda: names(stacks_now("-p", vm.pid)[0])[:2] == ("main", "sum"))
    found = profile_until(lambda stacks: at_least(200)(stacks) and len(stacks) > 1, "--by", "line",
                          "-p", vm.pid)
    assert set(guest_stacks(found)) == {("main", "sum"), ("main", "sum", "square")}
    assert {frame["line"] for report in found for row in report["rows"]
            for frame in row["frames"] if frame["function"] == "sum"} <= {3, 4, 5, 6}


@root
@pytest.mark.parametrize("words, lack", [
    ("events", "has no tracepoints"), ("perf-map", "has no machine code"),
    ("watch --address 0x0+8", "has no memory that can be watched"),
    ("calls --show args", "has no values by name")])
def test_a_command_that_it_does_not_support_says_so(squares, words, lack):
    vm = Running(squares)
    result = h.run([h.TAPSTAT, *words.split(), "-p", vm.pid], status=1)
    assert f"runs Pebble, which {lack}" in result.stderr and result.stdout == ""


@root
def test_serve_exports_its_counts_and_its_trap(squares):
    program = shutil.copy(PEBBLE, squares.parent)
    vm = Running(squares, program)
    exporter = Exporter("--functions", 10, "--binary", program)
    vm.ask(700)
    vm.send("-1\n")
    scrape = exporter.scrape_until(lambda scrape: scrape.sum("tapvm_traps_total") and
                                   scrape.sum("tapvm_instructions_total", opcode="div") == 2)
    assert scrape.sum("tapvm_traps_total", module="squares.pb", reason="division by zero") == 1
    assert scrape.sum("tapvm_function_calls_total", function="square") == 700
    assert "warning: process" not in exporter.stderr


@root
def test_bpftrace_sees_a_command_from_its_start(squares):
    program = shutil.copy(PEBBLE, squares.parent)
    squares.write_text(SQUARES.replace("n = read()", "n = 40", 1).replace("read()", "0"))
    tracer = h.Bpftrace(f"""usdt:{program}:tapvm:instruction__count {{ @[str(arg0)] = sum(arg2) }}
                            usdt:{program}:tapvm:function__entry {{ @calls[str(arg0)] = count() }}
                         """, options=["-c", f"{program} {squares}"]).wait()
    assert tracer.maps["@"]["mul"] == 40
    assert tracer.maps["@calls"] == {"main": 1, "sum": 1, "square": 40}


@root
def test_select_lets_bpftrace_hear_one_function(squares):
    vm = Running(squares)
    program = ('usdt::tapvm:selected__function__return { printf("heard %s\\n", str(arg0)) }')
    tracer = h.start([h.TAPSTAT, "select", "-p", vm.pid, "--filter", "sum", "--", "bpftrace", "-B",
                      "line", "-e", program])
    tracer.wait_until(lambda: vm.ask(3) or "heard" in tracer.stdout, "an event")
    assert set(re.findall(r"heard (\w+)\n", tracer.stop(signal.SIGTERM).stdout)) == {"sum"}
