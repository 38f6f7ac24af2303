"""tapstat stacks: blocked, idle and spinning threads, and where each is."""

import re
import signal

import pytest

import harness as h
from compiling import spinning
from live import serve
from observing import CONTAINER, Namespace, Worker, private_tapvm, with_function_names
from sampling import build_states_host, names, stacks_now, start_states

pytestmark = pytest.mark.root


def text_of(*scope, status=0):
    return h.run([h.TAPSTAT, "stacks", *scope], status=status).stdout


def test_blocked_idle_and_spinning_threads_are_told_apart(tier, tmp_path):
    vm, ids = start_states(build_states_host(tmp_path), tier, "spinning", "blocked", "idle")
    threads = stacks_now("-p", vm.pid)
    assert {t["thread"]: (t["state"], t["host_call"], names(t)) for t in threads} == {
        ids["spinning"]: ("running", "", ("spinning", "spin")),
        ids["blocked"]: ("blocked", "wait", ("blocked", "take_lock")),
        ids["idle"]: ("idle", "", ()),
    }
    assert {frame["tier"] for thread in threads for frame in thread["frames"]} == {tier}

    text = h.wait_for(lambda: "host call: spinning" in (text := text_of("-p", vm.pid)) and text)
    assert re.search(rf"thread {ids['spinning']}: running for .* spinning.*\n  #0 +spin ", text)
    assert re.search(rf"thread {ids['blocked']}: blocked for .* in wait \(host\)\n"
                     r"  #0 +take_lock ", text)
    assert f"thread {ids['idle']}: idle for " in text


def test_an_optimised_endless_loop_is_shown_with_its_source_line():
    [thread] = stacks_now("-p", spinning().pid)
    frame = thread["frames"][0]
    assert (frame["function"], frame["tier"], frame["line"]) == ("spin", "compiled", 3)
    assert frame["file"].endswith("spinner.c") and names(thread)[-2] == "__original_main"


def test_a_deep_recursion_is_cut_and_folded(tier):
    vm = serve("""(func $down (param i32)
                    (if (local.get 0) (then (call $down (i32.sub (local.get 0) (i32.const 1))))
                                      (else (drop (call $wait)))))
                  (func $work (call $down (i32.const 5000)))""")
    vm.work()
    [thread] = h.wait_for(lambda: [t for t in stacks_now("-p", vm.pid)
                                   if t["host_call"] == "fd_read"])
    assert thread["truncated"] and names(thread) == ("down",) * 1023 + ("wait",)
    assert "... and 1021 more of the same\n        ... and outer frames" in text_of("-p", vm.pid)


def test_every_scope_reaches_vms_that_are_each_pid_1(tmp_path):
    inside = Namespace().enter
    binary = private_tapvm(tmp_path)
    vms = [Worker(name=name, binary=binary, prefix=[*inside, *CONTAINER]) for name in "ab"]

    def modules(*scope, prefix=()):
        return sorted((t["frames"][0]["module"], t["thread"])
                      for t in stacks_now(*scope, prefix=prefix))
    assert modules("-p", vms[1].vm_pid) == [("b.wasm", 1)]
    assert modules("--binary", binary) == [("a.wasm", 1), ("b.wasm", 1)]
    assert modules("--all", prefix=inside) == [("a.wasm", 1), ("b.wasm", 1)]
    refused = h.run([*CONTAINER, h.TAPSTAT, "stacks", "--binary", binary], status=1)
    assert "PID namespace" in refused.stderr


def test_a_launched_command_is_shown_at_each_interval_and_needs_one():
    command = h.tapvm_run(h.wat('(module (func $spin (export "_start") (loop (br 0))))'))
    assert "-d or -i" in h.run([h.TAPSTAT, "stacks", "--", *command], status=2).stderr
    tracer = h.start([h.TAPSTAT, "stacks", "-i", "20ms", "--", *command])
    tracer.wait_until(lambda: len(re.findall("#0 +spin", tracer.stdout)) >= 2, "two reports")


def test_odd_names_stay_text(tmp_path):
    name = 'q"\n\0\x1b[2J\u6f22'.encode()
    spin = h.wat('(module (func (export "_start") (loop (br 0))))', flags=())
    vm = h.start(h.tapvm_run(with_function_names(spin, [name], tmp_path)))
    shown = 'q"\\x0a\\x00\\x1b[2J\u6f22'
    h.wait_for(lambda: shown in text_of("-p", vm.pid, status=None), "the guest began")
    assert [names(thread) for thread in stacks_now("-p", vm.pid)] == [(shown,)]


def test_a_stopped_process_is_an_error_that_says_so():
    vm = serve()
    vm.send_signal(signal.SIGSTOP)
    h.wait_for(lambda: ") T " in open(f"/proc/{vm.pid}/stat").read(), "it stopped")
    assert "is stopped" in h.run([h.TAPSTAT, "stacks", "-p", vm.pid], status=1).stderr
