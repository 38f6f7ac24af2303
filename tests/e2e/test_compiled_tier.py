"""Compiled code behaves as interpreted code does, and the compiler stays out of the way."""

import collections
import os
import re
from pathlib import Path

import pytest

import harness as h
from capping import SANITIZED
from compiling import (COMPILED, LEVEL_2, LOG, STRESS, events_in, having, spinner, spinning,
                       wait_for_level_2)

INTERPRETED = ("--tier", "interpreted")

# Each is the body of a function with a local $n, beside $nothing, and none ever ends.
LOOPS = {
    "empty": "(loop $l (br $l))",
    "counting": """(loop $l (br_if $l (i32.and (i32.const 1) (i32.xor (i32.const 1)
                     (local.tee $n (i32.add (local.get $n) (i32.const 2)))))))""",
    "stepping over its bound": """(loop $l (br_if $l (i32.ne (i32.const 101)
                                    (local.tee $n (i32.add (local.get $n) (i32.const 2))))))""",
    "watching memory": "(loop $l (br_if $l (i32.eqz (i32.load (i32.const 0)))))",
    "nested": """(loop $outer (local.set $n (i32.const 1000))
                   (loop $l (br_if $l (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
                   (br $outer))""",
    "switching": "(loop $a (loop $b (br_table $a $b (i32.load (i32.const 0)))))",
    "calling": "(loop $l (call $nothing) (br $l))",
    "filling": "(loop $l (memory.fill (i32.const 0) (i32.const 0) (i32.const 65536)) (br $l))",
    "recursive": "(call $branch (i32.const 200))",
}


@pytest.mark.parametrize("name", LOOPS)
def test_the_timeout_stops_any_loop(name):
    module = h.wat(f"""(module (memory 1) (func $nothing)
        (func $branch (param i32) (if (local.get 0) (then
          (call $branch (i32.sub (local.get 0) (i32.const 1)))
          (call $branch (i32.sub (local.get 0) (i32.const 1))))))
        (func $main (export "_start") (local $n i32) {LOOPS[name]}))""")
    runs = [h.start(h.tapvm_run(module, options=["--timeout", "500ms", *options]))
            for options in ([], COMPILED)]
    for run in runs:
        assert "timeout" in run.wait(1).stderr


@pytest.mark.parametrize("fault", ["1000 / n", "*(volatile int *)(n ? 8 : -4)"],
                         ids=["division", "memory"])
def test_a_backtrace_keeps_inlined_frames_and_their_source_lines(fault):
    module = h.c(f"""#include <poll.h>

        #define CALLED __attribute__((noinline))
        volatile int input = 1;
        CALLED int inner(int n) {{ return {fault}; }}
        CALLED int middle(int n) {{ return inner(n) + 1; }}
        CALLED int outer(void) {{
            int sum = 0;
            for (int i = 0; i < 10000; i++) sum += middle(input);
            return sum;
        }}
        int main(void) {{
            for (volatile int sink;; input = !poll(&(struct pollfd){{0, POLLIN}}, 1, 0))
                sink = outer();
        }}""", name="inlined", flags=["-O1", "-g"])
    interpreted = h.run(h.tapvm_run(module, options=INTERPRETED), input="x", status=134).stderr
    assert re.findall(r"(\w+) \(.*inlined\.c:(\d+)", interpreted)[:3] == [
        ("inner", "5"), ("middle", "6"), ("outer", "9")]

    vm = h.start(h.tapvm_run(module, options=[*LOG, "-o", "-"]))
    assert wait_for_level_2(vm, "stdout", "outer")["inlined_calls"] == 2
    vm.send("x")
    assert vm.wait(134).stderr == interpreted


@pytest.mark.parametrize("options, env", [([], {}), (COMPILED, {}), ([], STRESS)],
                         ids=["auto", "compiled", "stress"])
def test_endless_recursion_is_a_trap(options, env):
    module = h.wat("""(module (func $down (export "_start") (local i64)
        (local.set 0 (i64.const 1)) (call $down) (drop (local.get 0))))""")
    result = h.run(h.tapvm_run(module, options=options), status=134, env=env)
    assert "call stack exhausted" in result.stderr and "#0  down" in result.stderr


def libraries_loaded(argv, **env):
    return h.run(argv, env={"LD_DEBUG": "files", **env}).stderr


def test_a_short_program_does_not_load_llvm():
    module = h.c('int puts(const char *); int main(void) { puts("hello"); }')
    assert "libLLVM" not in libraries_loaded(h.tapvm_run(module))
    assert "libLLVM" not in libraries_loaded(h.tapvm_run(module, options=COMPILED))
    assert "libLLVM" in libraries_loaded(h.tapvm_run(module, options=COMPILED), **LEVEL_2)


@pytest.mark.root
@pytest.mark.parametrize("options", [[], COMPILED], ids=["auto", "compiled"])
def test_without_llvm_the_vm_runs_on_and_says_so_once(options):
    vm = spinning()
    [library] = set(re.findall(r"/\S*libLLVM\S*", Path(f"/proc/{vm.pid}/maps").read_text()))
    vm.close()
    hide = 'for file in "$0"/libLLVM.so.*; do mount --bind /dev/null "$file"; done; exec "$@"'
    hidden = ["unshare", "--mount", "sh", "-ec", hide, Path(library).parent]
    command = h.tapvm_run(h.BUILD / "bench/json.wasm", options=options)
    vm = h.start([*hidden, *command])
    vm.wait_until(lambda: vm.send("100\n") or vm.stderr, "the warning")
    vm.send("100\n" * 3)
    vm.close_input()
    [warning] = vm.wait().stderr.splitlines()
    assert re.match(r"tapvm: warning: cannot load LLVM .*install libllvm\d+", warning)
    assert {line.split()[0] for line in vm.stdout.splitlines()} == {"8bce48b457eff030"}


def test_the_environment_can_name_another_llvm():
    module = h.c("int main(void) {}")
    result = h.run(h.tapvm_run(module, options=COMPILED),
                   env={"TAPVM_LLVM": "/no/libLLVM.so", **LEVEL_2})
    assert re.match(r"tapvm: warning: cannot load LLVM \(/no/libLLVM.so: ", result.stderr)


def test_without_llvm_hot_code_is_made_again_with_nothing_to_measure():
    vm = h.start(h.tapvm_run(spinner(), options=LOG), env={"TAPVM_LLVM": "/no/libLLVM.so"})

    def versions():
        log = re.sub(r"tapvm: warning: .*\n", "", vm.stderr)
        return having(events_in(log), event="done", function="spin", configuration="plain")
    vm.wait_until(lambda: "warning" in vm.stderr and len(versions()) > 1, "another version")
    # One may come between, if it had to wait while the VM looked for LLVM.
    first, *_, last = versions()
    assert first["level"] == last["level"] == 1 and last["code_bytes"] < first["code_bytes"]


@pytest.fixture(name="memory_cgroup")
def fixture_memory_cgroup():
    """A new cgroup with the memory controller, and the name of the file with its limit."""
    own = re.search(r"^\d+:memory:(.*)", Path("/proc/self/cgroup").read_text(), re.MULTILINE)
    parent = Path(f"/sys/fs/cgroup/memory{own[1]}" if own else "/sys/fs/cgroup")
    folder = parent / f"tapvm-test-{os.getpid()}"
    folder.mkdir()
    yield folder, "memory.limit_in_bytes" if own else "memory.max"
    folder.rmdir()


@pytest.mark.root
@pytest.mark.parametrize("megabytes, optimises",
                         [(800, True)] if SANITIZED else [(8, False), (40, False), (80, True)])
def test_a_guest_in_a_small_cgroup_runs_on(memory_cgroup, megabytes, optimises):
    folder, limit = memory_cgroup
    (folder / limit).write_text(f"{megabytes}M")
    inside = ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', folder]
    command = h.tapvm_run(h.BUILD / "bench/json.wasm", 100, options=[*COMPILED, *LOG])
    result = h.run([*inside, *command], env=LEVEL_2)
    assert result.stdout.split()[0] == "8bce48b457eff030"
    levels = re.findall(r'"event": ?"done".*"level": ?(\d)', result.stderr)
    assert set(levels) == {"2" if optimises else "1"}
    assert result.stderr.count("warning: the cgroup's memory limit leaves less") == (not optimises)


@pytest.mark.parametrize("name", ["forth", "json", "trees"])
def test_real_programs_give_the_same_results_and_counts_in_every_tier(name):
    def outcome(*options, **more):
        command = h.tapvm_run(h.BUILD / f"bench/{name}.wasm", 2, options=[
            "--histogram=function", "--filter", "~print,~pad,~mem,~write,~fmt,~__", *LOG, *options])
        result = h.run(command, **more)
        rows = h.json_lines(result.stderr)[-1]["rows"]
        assert bool(having(events_in(result.stderr), event="done")) == (options != INTERPRETED)
        return result.stdout.split()[0], rows

    assert outcome(*INTERPRETED) == outcome(*COMPILED) == outcome(env=STRESS)


def test_counts_by_line_are_the_interpreters_through_batches_and_a_trap():
    guest = h.c("""static volatile unsigned cells[64];
        __attribute__((noinline)) static unsigned climb(unsigned depth) {
            if (depth == 0)
                return cells[cells[63] * 10000000];
            unsigned sum = climb(depth - 1);
            while (sum % 7 != depth)
                sum += ++cells[sum % 50];
            return sum;
        }
        int main(void) {
            for (unsigned turn = 0;; turn++) {
                cells[63] = turn == 50000;
                cells[turn % 50] += climb(turn % 6);
            }
        }""", flags=["-g"])

    def counts(*options, **environment):
        command = h.tapvm_run(guest, options=[*options, "--histogram=line", "--format", "json",
                                              "--histogram-interval", "10ms"])
        lines = h.run(command, env=environment, status=134).stderr.splitlines()
        totals = collections.Counter()
        for report in h.json_lines("\n".join(line for line in lines if line.startswith("{"))):
            for row in report.get("rows", []):
                totals[row.get("line"), row["opcode"]] += row["count"]
        return totals

    expected = counts("--tier", "interpreted")
    assert expected[4, "i32.load"] == 2 * 50001
    assert counts(*COMPILED, **LEVEL_2) == expected
