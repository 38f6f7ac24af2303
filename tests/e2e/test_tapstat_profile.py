"""tapstat profile: the stacks that it samples, in both tiers and every scope."""

import collections
import os
import shutil

import pytest

import harness as h
from compiling import LOG, STRESS, events_in, having
from observing import (CONTAINER, SPIN, Namespace, Worker, attach, innermost, launch,
                       private_tapvm, probes_on, reports, with_binary)
from sampling import (HZ, at_least, build_states_host, guest_stacks, names, profile_until,
                      start_states)

pytestmark = pytest.mark.root

# Nearly all of its time goes into calls of every kind, so samples fall in every prologue, epilogue,
# stub and helper. Optimised code inlines the direct calls, and the others only with a profile.
CALLS = """(module
  (import "wasi_snapshot_preview1" "args_sizes_get" (func $sizes (param i32 i32) (result i32)))
  (memory (export "memory") 1)
  (table funcref (elem $middle $leaf $asks $fills $work))
  (func $leaf ;; it makes code even where it is inlined
    (f64.store (i32.const 8) (f64.sqrt (f64.load (i32.const 16)))))
  (func $middle (call_indirect (i32.const 1)))
  (func $asks (drop (call $sizes (i32.const 0) (i32.const 4))))
  (func $fills (memory.fill (i32.const 64) (i32.const 0) (i32.load (i32.const 0)))
               (drop (memory.grow (i32.const 0))))
  (func $inner (call_indirect (i32.const 0)) (call_indirect (i32.const 3)))
  (func $outer (call $inner) (call_indirect (i32.const 2)))
  (func $work (call $outer))
  (func $main (export "_start") (loop $again (call_indirect (i32.const 4)) (br $again))))"""

CHAINS = [("main", "work", "outer", "inner", "middle", "leaf"),
          ("main", "work", "outer", "inner", "fills"),
          ("main", "work", "outer", "asks", "args_sizes_get [host]")]
POSSIBLE = {chain[:depth] for chain in CHAINS for depth in range(1, len(chain) + 1)}


@pytest.fixture(scope="module")
def states_host(tmp_path_factory):
    return build_states_host(tmp_path_factory.mktemp("host"))


def spin_module(function="spin"):
    return h.wat(SPIN.replace("spin", function), function)


def start_spinning(argv, prefix=()):
    vm = h.start([*prefix, *argv])
    vm.wait_until(lambda: "#0" in h.run([h.TAPSTAT, "stacks", "-p", innermost(vm)],
                                        status=None).stdout, "the guest began")
    return vm


def check_calls(vm, needed=frozenset(CHAINS)):
    """A sample can catch the runtime between two stores, or code that is freed before naming."""
    report_list = profile_until(lambda stacks: stacks.total() >= 2000 and stacks.keys() >= needed,
                                "-p", vm.pid)
    stacks = guest_stacks(report_list)
    wrong = {stack: count for stack, count in stacks.items() if stack not in POSSIBLE}
    assert sum(wrong.values()) <= stacks.total() / 500, wrong
    return {frame["tier"] for report in report_list for row in report["rows"]
            for frame in row["frames"] if "tier" in frame}


def test_every_stack_of_interpreted_code_is_one_that_the_guest_has():
    vm = start_spinning(h.tapvm_run(h.wat(CALLS), options=["--tier", "interpreted"]))
    assert check_calls(vm) == {"interpreted"}


def test_every_stack_of_optimised_code_is_one_that_the_guest_has_inlined_frames_included():
    vm = h.start(h.tapvm_run(h.wat(CALLS), options=LOG))
    # Any may be first, and a function that its caller has inlined never gets code of its own.
    vm.wait_until(lambda: any(done["inlined_calls"] >= 2 for done in
                              having(events_in(vm.stderr), event="done", level=2)), "inlining")
    assert "compiled" in check_calls(vm)


def test_every_stack_of_precompiled_code_is_one_that_the_guest_has(tmp_path):
    h.run([h.TAPVM, "compile", h.wat(CALLS), "-o", tmp_path / "stored.wasm"])
    vm = start_spinning(h.tapvm_run(tmp_path / "stored.wasm", options=["--allow-precompiled"]))
    assert check_calls(vm) == {"compiled"}


def test_stacks_stay_right_while_frames_change_tiers_and_levels():
    vm = h.start(h.tapvm_run(h.wat(CALLS), options=["--trace-compilation"]), env=STRESS)
    vm.wait_for_line("main", stream="stderr")
    assert check_calls(vm, needed=set(CHAINS[1:])) == {"interpreted", "compiled"}


def test_stacks_stay_right_under_another_tracer(tier):
    vm = start_spinning(h.tapvm_run(h.wat(CALLS)))
    attach("hist", "-p", vm.pid)
    attach("calls", "--filter", "=inner", "-p", vm.pid)
    assert tier in check_calls(vm, needed={CHAINS[0][:4]})


def test_a_profile_switches_no_probe_on():
    vm = start_spinning(h.tapvm_run(spin_module()))
    attach("profile", "-p", vm.pid)
    assert probes_on(vm.pid) == set()


SLOW_LINES = {
    "arithmetic": "x = __builtin_sqrt(__builtin_sqrt(__builtin_sqrt(x + y) / y) / y) / y + 3;",
    "memory.fill": "__builtin_memset(buffer, i, size);",
}


@pytest.mark.parametrize("kind", SLOW_LINES)
@pytest.mark.parametrize("way", ["interpreted", "level 1", "level 2"])
def test_samples_fall_on_the_slow_line_and_not_on_the_store_before_it(way, kind):
    guest = h.c(f"""volatile double seed = 1.5; volatile int cheap, size = 1 << 16;
        __attribute__((noinline)) double spin(char *buffer, double x, double y) {{
            for (int i = 0; i < 1000; i++) {{
                cheap = i;
                {SLOW_LINES[kind]}
            }}
            return x;
        }}
        char *volatile heap;
        int main(void) {{ heap = __builtin_malloc(size);
                         for (;;) seed = spin(heap, seed, 1.5); }}""",
                flags=("-O1", "-g", "-mbulk-memory", "-fno-unroll-loops"))
    options = ["--tier", "interpreted" if way == "interpreted" else "compiled"]
    vm = h.start(h.tapvm_run(guest, options=options),
                 env={"TAPVM_FORCE_LEVEL_2": "1"} if way == "level 2" else {})
    found = profile_until(lambda stacks: sum(n for s, n in stacks.items() if "spin" in s) >= 200,
                          "-p", vm.pid)
    lines = collections.Counter()
    for row in (row for report in found for row in report["rows"]):
        lines.update({frame["line"]: row["samples"] for frame in row["frames"]
                      if frame["function"] == "spin"})
    assert lines[5] > 0.6 * lines.total(), lines


def test_a_launched_guest_is_named_to_its_last_sample_with_source_lines(tier):
    guest = h.c("""volatile unsigned sink;
        __attribute__((noinline)) void churn(void) {
            for (int i = 0; i < 5000000; i++) sink = sink * 3 / (sink | 1);
        }
        int main(void) { churn(); return 7; }""", name="brief")
    [report] = reports(launch("profile", "--hz", HZ, argv=h.tapvm_run(guest), status=7))
    hottest = max((row for row in report["rows"] if "tier" in row["frames"][0]),
                  key=lambda row: row["samples"])["frames"][0]
    assert (hottest["function"], hottest["tier"], hottest["line"]) == ("churn", tier, 3)
    assert report["lost"] == 0 and report["unknown_frames"] <= report["frames"] / 100


@pytest.mark.parametrize("depth, root", [(400, "main"), (20000, "[truncated]")])
def test_a_recursion_is_whole_or_marked_as_cut(depth, root, tier):
    vm = start_spinning(h.tapvm_run(h.wat(f"""(module
      (func $spin (loop $again (br $again)))
      (func $down (param i32)
        (if (local.get 0) (then (call $down (i32.sub (local.get 0) (i32.const 1))))
                          (else (call $spin))))
      (func $main (export "_start") (call $down (i32.const {depth}))))""")))
    report_list = profile_until(lambda stacks: any(stack[-1] == "spin" for stack in stacks),
                                "-p", vm.pid, "--hz", 99)
    [stack] = [stack for stack in guest_stacks(report_list) if stack[-1] == "spin"]
    assert stack == (root, *["down"] * min(depth + 1, 511), "spin")
    assert any(report["truncated"] for report in report_list) == (root == "[truncated]")


def test_threads_that_already_exist_are_sampled_and_host_frames_lie_between_guest_ones(
        states_host, tier):
    vm, ids = start_states(states_host, tier, "spinning", "outer", "blocked")
    expected = {(f"[thread {ids['spinning']}]", "spinning", "spin"),
                (f"[thread {ids['outer']}]", "outer", "call_back [host]", "inner", "spin")}
    report_list = profile_until(lambda stacks: stacks.total() > 200 and stacks.keys() >= expected,
                                "--by", "thread", "-p", vm.pid)
    assert guest_stacks(report_list).keys() == expected


def test_the_wall_clock_gives_each_thread_the_same_time_even_if_it_gets_little_cpu(states_host):
    vm, ids = start_states(states_host, "interpreted", "spinning", "outer", "blocked", "idle")
    for export in ("spinning", "outer"):
        os.sched_setaffinity(ids[export], [min(os.sched_getaffinity(0))])
    tracer = attach("profile", "--wall", "--hz", 499, "--by", "thread", "-d", "600ms", "-p", vm.pid)
    [report] = reports(tracer.wait())

    def samples(export, *stack):
        start = (f"[thread {ids[export]}]", *stack)
        return sum(row["samples"] for row in report["rows"] if names(row)[:len(start)] == start)
    ticks = samples("blocked", "blocked", "take_lock", "wait [host]")
    assert ticks == samples("blocked") == samples("idle", "[idle]") > 0
    assert samples("spinning") >= ticks - 1 and samples("outer") >= ticks - 1
    assert samples("spinning", "spinning", "spin") > 0
    assert samples("spinning", "[waiting for a CPU]") + samples("outer", "[waiting for a CPU]") > 0


def test_a_filter_keeps_the_stacks_that_pass_through_it():
    vm = start_spinning(h.tapvm_run(h.wat(CALLS), options=["--tier", "interpreted"]))
    stacks = guest_stacks(profile_until(at_least(30), "--filter", "=middle", "-p", vm.pid))
    assert all("middle" in stack for stack in stacks)


def test_a_filter_that_matches_nothing_shows_near_names():
    tracer = attach("profile", "--wall", "-i", "50ms", "--filter", "fd_reed", "-p", Worker().pid)
    tracer.wait_for_line("warning.*fd_read", stream="stderr")
    assert all(report["total"] == 0 for report in reports(tracer.stop(status=0)))


# Scopes


def test_a_pid_is_enough_for_a_shared_library_in_another_mount_namespace(states_host, tmp_path):
    libraries = " ".join(map(str, h.BUILD.glob("libtapvm.so*")))
    vm = start_spinning(["sh", "-ec", f"mount -t tmpfs none {tmp_path}; cp {libraries} {tmp_path}; "
                         f"LD_LIBRARY_PATH={tmp_path} exec {states_host} compiled {spin_module()} "
                         "_start"], prefix=CONTAINER)
    assert str(tmp_path) in open(f"/proc/{innermost(vm)}/maps").read()
    assert ("spin",) in guest_stacks(profile_until(at_least(20), "-p", innermost(vm)))


def test_two_vms_that_are_each_pid_1_stay_apart_and_a_third_is_left_out(tmp_path):
    binary = private_tapvm(tmp_path)
    start_spinning(h.tapvm_run(spin_module("other")))
    expected = set()
    for name in ("left", "right"):
        vm = start_spinning(with_binary(binary, h.tapvm_run(spin_module(name))), prefix=CONTAINER)
        expected.add((f"[process {innermost(vm)}]", name))
    report_list = profile_until(lambda stacks: stacks.keys() >= expected, "--binary", binary)
    assert guest_stacks(report_list).keys() == expected
    for scope in (["-p", innermost(vm)], ["--binary", binary]):
        result = h.run([*CONTAINER, h.TAPSTAT, "profile", "-d", "1ms", *scope], status=1)
        assert "PID namespace" in result.stderr


def test_all_inside_a_container_finds_a_vm_that_starts_later_and_one_whose_file_is_gone(tmp_path):
    inside = Namespace().enter
    binary = private_tapvm(tmp_path)
    start_spinning(with_binary(binary, h.tapvm_run(spin_module("old"))), prefix=inside)
    os.rename(shutil.copy(h.TAPVM, tmp_path / "upgrade"), binary)
    tracer = attach("profile", "--all", "-i", "100ms", prefix=inside)
    h.start([*inside, *CONTAINER, *with_binary(binary, h.tapvm_run(spin_module("new")))])
    tracer.wait_until(lambda: {stack[-1] for stack in guest_stacks(reports(tracer))} ==
                      {"old", "new"}, "both were sampled")


def test_a_pid_is_followed_into_its_next_program(tmp_path):
    source = """#include <tapvm/tapvm.h>
        #include <stdio.h>
        #include <unistd.h>
        int main(int argc, char **argv) {
            tapvm_engine *engine;
            tapvm_engine_new(NULL, &engine);
            puts("up"); fflush(stdout); getchar();
            execv(argv[1], argv + 1);
        }"""
    h.run(["cc", "-xc", "-", f"-I{h.ROOT}/include", f"-L{h.BUILD}", f"-Wl,-rpath,{h.BUILD}",
           "-ltapvm", "-o", tmp_path / "host"], input=source)
    vm = h.start([tmp_path / "host", *h.tapvm_run(spin_module(), options=["--tier", "compiled"])])
    vm.wait_for_line("up")
    tracer = attach("profile", "-i", "100ms", "-p", vm.pid)
    vm.send("\n")
    tracer.wait_until(lambda: ("spin",) in guest_stacks(reports(tracer)), "a sample")


@pytest.mark.parametrize("options, complaint", [
    (["--hz", "0"], "between 1 and"), (["--format", "png"], "none of folded"),
    (["--by", "tier"], "goroutine or a label"), (["--format", "svg", "-i", "1"], "one profile")])
def test_bad_options_are_refused_by_name(options, complaint):
    assert complaint in h.run([h.TAPSTAT, "profile", *options, "--", "true"], status=2).stderr
