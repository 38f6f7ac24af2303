"""Every script in scripts/bpftrace and every bpftrace command in the manual, run as written."""

import concurrent.futures
import re

import pytest

import harness as h
import manual
from live import SERVER, Vm, serve, wait_until_obeyed
from http_guests import Server
from observing import private_tapvm, with_binary

ROUNDS = 3
PAGE_KIB = 64

# Does a round for each byte of input, and traps at its end. Nothing else in it counts bits. The
# manual's commands look for functions named sort_orders and find_customer.
GUEST = r"""#include <unistd.h>
volatile unsigned long long bits = 3;
volatile unsigned quotient, divisor = 7;

__attribute__((noinline)) void sort_orders(void) {
    bits = __builtin_popcountll(bits);
    quotient = 700 / divisor;
}
__attribute__((noinline)) void mix(void) {
    for (int i = 0; i < 1000; i++)
        quotient ^= divisor;
}
__attribute__((import_module("wasi_snapshot_preview1"), import_name("path_open")))
int path_open(int, int, const char *, int, int, long long, long long, int, int *);
__attribute__((noinline)) int find_customer(const char *name, int tries) {
    usleep(30000);
    return -tries - path_open(77, 0, name, 4, 0, 0, 0, 0, 0);
}
__attribute__((noinline)) void work(void) {
    sort_orders();
    sort_orders();
    mix();
    quotient = find_customer("acme", 5);
    close(99);
    quotient = __builtin_wasm_memory_grow(0, 1);
}
__attribute__((noinline)) void give_up(void) { __builtin_trap(); }

int main(void) {
    for (char byte; write(1, "ready\n", 6), read(0, &byte, 1) == 1;)
        work();
    give_up();
}"""
TRAP_PLACE = r"\S*app\.c:27"
# The guest starts with two pages, so its third round is refused one.
LIMIT = ["--max-memory", f"{4 * PAGE_KIB}K"]


class Expectation:
    """Patterns for whole lines of the output. `act` replaces the usual rounds of work."""

    def __init__(self, *present, absent=None, tier="auto", act=None):
        self.present, self.absent, self.tier = present, absent, tier
        self.act = act or (lambda vm, tracer: vm.work(ROUNDS))


def stay_blocked(vm, tracer):
    tracer.wait_for_line("fd_read")


def stay_blocked_for_over_a_second(vm, tracer):
    probe = "usdt::tapvm:thread__state /arg3 > 1500000000/ { exit() }"
    h.Bpftrace(probe, vm.pid).wait()


def let_it_end(vm, tracer):
    tracer.wait()


def work_under_a_trace(vm, tracer):
    """Tracing a compiled function's instructions sends it back to the interpreter."""
    vm.work(1)
    trace = h.start([h.TAPSTAT, "trace", "-p", vm.pid, "--filter", "main"])
    trace.wait_for_line("^tapstat: attached", stream="stderr")
    vm.work(1)


def work_beside_another_selection(vm, tracer):
    """The other tracer makes the same probes fire for `mix`."""
    for command in ("calls", "trace"):
        other = h.start([h.TAPSTAT, command, "-p", vm.pid, "--filter", "=mix,=work"])
        other.wait_for_line("^tapstat: attached", stream="stderr")
    vm.work(ROUNDS)


CLOCK = r"\d\d:\d\d:\d\d"
BUCKET = r"\[\w+(, \w+\)|\]) +[1-9]\d* \|@+ *\|"

# Each command must hold exactly one of these keys.
EXPECTED = {
    "/opcodes.bt": Expectation(r"@executed\[i32.xor\]: 3000", r"@total: \d{5}",
                               absent="i64.popcnt"),
    "/hot-functions.bt": Expectation(r"@calls\[sort_orders\]: 6", r"@instructions\[mix\]: \d{5}"),
    "/interpreted.bt": Expectation(r"@interpreted\[mix\]: \d{5}", r"@tier\[interpreted\]: \d{5}",
                                   absent="compiled", tier="interpreted"),
    "/latency.bt": Expectation(r"@us\[sort_orders\]: ?", BUCKET, absent="mix",
                               act=work_beside_another_selection),
    "/instructions.bt": Expectation(r"sort_orders +6 +0x\w+  i64.popcnt +3",
                                    r"sort_orders +\d +0x\w+  i32.const +700",
                                    r"sort_orders +7 +0x\w+  i32.div_u +7", absent="work",
                                    act=work_beside_another_selection),
    "/compile-time.bt": Expectation(r"@function_us\[\w+\]: [1-9]\d*", r"@code_bytes: [1-9]\d+",
                                    BUCKET, tier="compiled"),
    "/deopts.bt": Expectation(rf"{CLOCK} invalidated +\d+ \w*main +\w.* \(\w.*\)",
                              rf"{CLOCK} deopt +\d+ \w*main +\w.*, at offset 0x\w+",
                              tier="compiled", act=work_under_a_trace),
    "/slow-hostcalls.bt": Expectation(rf"{CLOCK} +\d+ +([3-9]\d|\d{{3,}}) poll_oneoff +0 \w+",
                                      absent=rf"{CLOCK} +\d+ +1?\d "),
    "/slow-requests.bt": Expectation(rf"{CLOCK} +\d{{3,}} +[1-9]\d+ GET /sleep", absent="secret"),
    "/wasi-errors.bt": Expectation(r"@errors\[fd_close, 8, \w+\]: 3", absent="fd_write"),
    "/error-stacks.bt": Expectation(r"@errors\[fd_close, EBADF, \d+\]: 3",
                                    r"@errors\[path_open, EBADF, \d+\]: 3",
                                    r" +find_customer +\S*app\.c:17", r" +work +\S*app\.c:24",
                                    absent=r"(?s)fd_write|find_customer.*find_customer"),
    "/opens.bt": Expectation(rf"{CLOCK} +\d+ +8 +77 acme"),
    "/slow-calls.bt": Expectation(rf"{CLOCK} +\d+ +([3-9]\d|\d{{3,}}) "
                                  r'find_customer\(0x\w+ "acme", 0x5\) = -13'),
    "/blocked.bt": Expectation(rf"{CLOCK} +\d+ +([5-9]\d\d|\d{{4,}}) fd_read +\w+",
                               act=stay_blocked),
    "/memory-growth.bt": Expectation(rf"{CLOCK} +128 +192 granted +app.wasm +work",
                                     rf"{CLOCK} +256 +320 REFUSED +app.wasm +work"),
    "/memory-limit.bt": Expectation(r" +128 +256 +50% +1 app.wasm", absent=r"app.wasm\n.*app.wasm",
                                    act=let_it_end),
    "/traps.bt": Expectation(rf"{CLOCK} thread \d+: unreachable.*",
                             rf" +in give_up at offset 0x\w+ {TRAP_PLACE}"),

    " -l ": Expectation(r"usdt:\S+:tapvm:instruction__count", r"usdt:\S+:tapvm:trap"),
    "instruction__count { @[str(arg0)]": Expectation(r"@\[i64.popcnt\]: 6", r"@\[i32.xor\]: 3000"),
    "@instructions[": Expectation(r"@instructions\[mix\]: \d{5}", r"@instructions\[give_up\]: 1"),
    "@calls[": Expectation(r"@calls\[sort_orders\]: [246]", r"@calls\[give_up\]: 1"),
    '"sort_orders"/': Expectation(r"@\[i64.popcnt\]: 6", absent="i32.xor"),
    "@divisions[": Expectation(r"@divisions\[sort_orders\]: 6", absent="mix"),
    "hostcall__entry {": Expectation(r"@\[fd_close\]: 3", r"@\[poll_oneoff\]: 3"),
    '"fd_write"/': Expectation("@us: ?", BUCKET),
    "@bytes[": Expectation(rf"@bytes\[app.wasm\]: {2 * PAGE_KIB * 1024}"),
    "tapvm:trap {": Expectation(rf"@\[unreachable.*, {TRAP_PLACE}\]: 1"),
    "compile__done {": Expectation(r"sort_orders: [1-9]\d* bytes in [1-9]\d* us", tier="compiled"),
    "@ns[": Expectation(r"@ns\[sort_orders\]: \W*count\W+6\W+average\W+[1-9]\d*\W+total\W+\d.*",
                        absent="mix", act=work_beside_another_selection),
    "function__arguments {": Expectation("acme\nacme\nacme", act=work_beside_another_selection),
    "function__result {": Expectation("-13\n-13\n-13", act=work_beside_another_selection),
    "@callers[": Expectation(r"@callers\[work\]: 3"),
    "@depth[": Expectation(r"@depth\[work\]: 4", r"@depth\[sort_orders\]: 5"),
    "function__return /arg3/": Expectation("4 give_up", absent="work"),
    "@[str(arg1), arg2, str(arg0)]": Expectation(r"@\[sort_orders, \d+, i32.div_u\]: 6"),
    "@total = ": Expectation(r"@total: \d{5}"),
    "module__load {": Expectation(r"\d+ app.wasm: [1-9]\d+ bytes in \d+ us"),
    '"i32.div_u"/': Expectation(r"@\[7\]: 6"),
    "thread__state /": Expectation(r"@ms\[\d+, fd_read, \w+\]: \d{4,}",
                                   act=stay_blocked_for_over_a_second),
}

SCRIPTS = sorted((h.ROOT / "scripts/bpftrace").iterdir())


def usage_of(script):
    return re.search(r"Usage: (.*)", script.read_text().replace("\\\n *", ""))[1]


def commands_in(page):
    """Whole lines of code, and spans in backticks, that give bpftrace an option."""
    found = re.findall(r"((?:tapstat select .*)?bpftrace -[^`\n]*)", page.read_text())
    return [command for command in found if re.search(r" -[el] |\.bt\b", command)]


# Without repeats, and in a steady order.
COMMANDS = list(dict.fromkeys(" ".join(command.split()) for command in [
    *map(usage_of, SCRIPTS),
    # The other page's guest is not WebAssembly, and test_lua.py covers it.
    *(command for page in manual.PAGES if page.name != "lua.md" for command in commands_in(page))]))


def keys_of(command):
    return [key for key in EXPECTED if key in command]


def attach(line):
    # The variable is how bpftrace's own tests learn that every probe is attached.
    notice = "__BPFTRACE_NOTIFY_PROBES_ATTACHED"
    tracer = manual.start(line, env={notice: 1}, cwd=h.ROOT)
    tracer.wait_until(lambda: notice in tracer.stdout + tracer.stderr or tracer.returncode == 0,
                      "bpftrace had attached")
    return tracer


def output_of(command, module, directory):
    """Gives the command a VM of its own, and ends it by that VM's end wherever it can."""
    [expectation] = [EXPECTED[key] for key in keys_of(command)]
    tapvm = private_tapvm(directory)
    if "requests" in command:
        server = Server("--timeout", "200ms")
        tracer = attach(manual.with_pid(command, server.process.pid))
        wait_until_obeyed(server.process.pid)
        server.ask("/sleep?secret")
        server.stop()
        return tracer.wait().stdout
    argv = with_binary(tapvm, h.tapvm_run(module, options=[*LIMIT, "--tier", expectation.tier]))
    line = command.replace("/usr/bin/tapvm", str(tapvm)).replace("app.wasm", str(module))
    if line.startswith("bpftrace -c"):
        tracer = attach(line)
        tracer.send("x" * ROUNDS)
        tracer.close_input()
        return tracer.wait().stdout
    if " -p " not in line:
        tracer = attach(line)
        h.run(argv, status=134)
        # Not ended by SIGINT, which bpftrace may miss, or obey before it has read the event.
        tracer.wait_for_line(expectation.present[0])
        return tracer.stdout
    vm = Vm(argv)
    tracer = attach(manual.with_pid(line, vm.pid))
    wait_until_obeyed(vm.pid)
    expectation.act(vm, tracer)
    vm.close_input()
    # A newer bpftrace runs on until the process has been reaped.
    vm.wait(134).close()
    return tracer.wait().stdout


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    """Most of a bpftrace run is spent waiting for the kernel, so several run at once."""
    module = h.c(GUEST, "app", flags=("-O1", "-g", "-fdebug-compilation-dir=."))
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        return {command: pool.submit(output_of, command, module, tmp_path_factory.mktemp("vm"))
                for command in COMMANDS}


def test_each_command_has_one_expectation_and_each_expectation_a_command():
    assert [command for command in COMMANDS if len(keys_of(command)) != 1] == []
    assert {key for command in COMMANDS for key in keys_of(command)} == set(EXPECTED)


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.name)
def test_the_manual_lists_each_script_with_its_question(script):
    question = script.read_text().splitlines()[2].removeprefix(" * ")
    assert question.endswith("?")
    assert f"/{script.name}) | {question} |" in (h.ROOT / "docs/one-liners.md").read_text()


@pytest.mark.root
@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: "".join(keys_of(command)))
def test_a_command_prints_what_the_guest_did(command, outputs):
    [key] = keys_of(command)
    output = outputs[command].result()
    for pattern in EXPECTED[key].present:
        assert re.search(f"^{pattern}$", output, re.MULTILINE), f"no {pattern} in:\n{output}"
    assert not (EXPECTED[key].absent and re.search(EXPECTED[key].absent, output)), output


@pytest.mark.root
def test_the_table_of_limits_waits_for_a_probe_that_is_attached_late():
    script = (h.ROOT / "scripts/bpftrace/memory-limit.bt").read_text()
    late = script.replace("module__state\n{", "module__state /@missed > 3/ {")
    assert late != script
    late += "usdt::tapvm:batch__done { @missed++ }"
    output = h.run(["bpftrace", "-p", serve().pid, "-e", late]).stdout
    assert re.findall(r"(?m)^ +(\d.*)", output) == ["64        128   50%         1 server"]


@pytest.mark.root
def test_errors_of_the_older_wasi_are_counted():
    close = '(import "wasi_unstable" "fd_close" (func $close (param i32) (result i32)))'
    work = "(func $work (drop (call $close (i32.const 99))))"
    vm = Vm(h.tapvm_run(h.wat(SERVER.replace("(memory", close + "(memory") % work)))
    tracer = attach(f"bpftrace -p {vm.pid} scripts/bpftrace/wasi-errors.bt")
    wait_until_obeyed(vm.pid)
    vm.work(2)
    vm.finish().close()
    assert "@errors[fd_close, 8, work]: 2" in tracer.wait().stdout
