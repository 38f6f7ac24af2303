"""wasi-threads under `tapvm run`, and what tapstat shows of threads that wait."""

import json
import re
import signal

import pytest

import harness as h
from live import Tracer, wait_until_obeyed
from observing import attach
from sampling import at_least, guest_stacks, names, profile_until
from threaded import (contending, module, start_contending, start_timed_wait, wait_until_blocked,
                      waiters)

READ = """(i32.store (i32.const 20) (i32.const 1))
    (drop (call $read (i32.const 0) (i32.const 16) (i32.const 1) (i32.const 24)))"""
SPAWN = "(drop (call $spawn (i32.const 5)))"


def run(guest, *options, status=0):
    return h.run(h.tapvm_run(guest, options=options), status=status)


def test_threads_share_a_lock_and_are_counted_apart(tier):
    result = run(contending(), "--histogram=thread", "--filter", "=deposit", "--format", "json")
    assert result.stdout == "ready\n200000\n"
    stores = [row for row in json.loads(result.stderr)["rows"]
              if row["opcode"] == "i32.atomic.store"]
    assert [row["count"] for row in stores] == [100_000, 100_000]


def test_precompiled_code_waits_and_notifies(tmp_path):
    guest = module("""(drop (i32.atomic.rmw8.or_u (i32.const 0) (local.get 1)))
                      (drop (memory.atomic.notify (i32.const 0) (i32.const 1)))""",
                   f"""{SPAWN}
                       (drop (memory.atomic.wait32 (i32.const 0) (i32.const 0) (i64.const -1)))
                       (call $exit (i32.atomic.load (i32.const 0)))""")
    h.run([h.TAPVM, "compile", guest, "-o", tmp_path / "compiled.wasm"])
    assert run(tmp_path / "compiled.wasm", "--allow-precompiled", status=5).stderr == ""


def test_a_trap_in_a_thread_is_shown_and_dumped_with_that_threads_stack(tier, tmp_path):
    guest = module("(global.set $own (local.get 1)) (drop (i32.atomic.load (local.get 1)))",
                   f"{SPAWN} (call $sleep)")
    text = run(guest, "--coredump", tmp_path / "core", status=134).stderr
    assert text.startswith("tapvm: trap: unaligned atomic\n")
    assert re.findall(r"#\d+ +(\w+)", text) == ["thread"]
    listing = h.run([h.TAPVM, "dump", tmp_path / "core"]).stdout
    assert "global 0: i32 5\n" in listing and "#0  thread " in listing


def test_an_uncaught_exception_after_a_wait_in_a_handlers_reach_ends_all_threads(tier):
    guest = module("""
        (try (do (drop (memory.atomic.wait32 (i32.const 0) (i32.const 0) (i64.const 9)))
                 (throw $oops))
             (catch_all (rethrow 0)))""", f"{SPAWN} (call $sleep)", more="(tag $oops)")
    assert "uncaught exception" in run(guest, status=134).stderr


@pytest.mark.parametrize("address, outcome", [
    (8, "7"), (12, "unaligned"), (65536, "out of bounds"), (2**32 + 8, "out of bounds"),
    (-8, "out of bounds")])
def test_atomics_check_the_whole_address_in_a_second_and_64_bit_memory(tier, address, outcome):
    guest = h.wat("""(memory 2) (memory i64 1 1 shared)
        (func (export "f") (param i64) (result i64)
          (drop (i32.atomic.rmw.add 1 (i64.const 8) (i32.const 7)))
          (i64.atomic.load 1 (local.get 0)))""", flags=["--enable-all"])
    result = h.run(h.tapvm_run(guest, address, options=["--invoke", "f"]), status=None)
    assert outcome in result.stdout + result.stderr and (result.returncode == 0) == (address == 8)


@pytest.mark.root
def test_a_watchpoint_hears_the_atomic_writes_of_more_threads_than_there_are_breakpoints(tier):
    guest = module("""(drop (i32.atomic.rmw.add (i32.const 0) (i32.const 1)))
                      (drop (memory.atomic.notify (i32.const 0) (i32.const 1))) (call $sleep)""",
                   f"""(loop {SPAWN}
                         (drop (memory.atomic.wait32 (i32.const 0) (global.get $own)
                                                     (i64.const -1)))
                         (global.set $own (i32.add (global.get $own) (i32.const 1)))
                         (br_if 0 (i32.lt_u (global.get $own) (i32.const 6))))""")
    text = h.run([h.TAPSTAT, "watch", "--address", "0+4", "--format", "json", "--",
                  *h.tapvm_run(guest)]).stdout
    writes = [line for line in h.json_lines(text) if "frames" in line]
    assert [names(write) for write in writes] == [("thread",)] * 6
    assert len({write["thread"] for write in writes}) == 6


def test_a_timeout_ends_all_threads_and_shows_where_the_first_waits(tier):
    guest = module("(loop (br 0))", f"{SPAWN} (call $sleep)")
    assert "timeout: the guest was stopped" in run(guest, "--timeout", "200ms", status=1).stderr


def test_a_signal_ends_all_threads():
    vm = h.start(h.tapvm_run(contending()))
    vm.wait_for_line("^ready$")
    vm.stop(signal.SIGTERM, status=-signal.SIGTERM)


@pytest.mark.parametrize("options, limit", [(["--max-threads", "3"], 3), ([], 1024)])
def test_spawning_without_end_meets_the_limit(options, limit):
    guest = module("(call $sleep)", f"""
        (loop (if (i32.gt_s (call $spawn (i32.const 0)) (i32.const 0)) (then
          (global.set $own (i32.add (global.get $own) (i32.const 1))) (br 1))))
        {SPAWN} (call $exit (i32.ne (global.get $own) (i32.const {limit})))""")
    assert run(guest, *options).stderr == (
        "tapvm: warning: the guest cannot start another thread: "
        f"it has reached its limit of {limit}\n")


def test_a_module_with_a_memory_of_its_own_is_told_why_it_cannot_spawn():
    guest = h.wat("""(import "wasi" "thread-spawn" (func $spawn (param i32) (result i32)))
        (memory 1 1 shared)
        (func (export "f") (result i32) (call $spawn (i32.const 0)))""", flags=["--enable-threads"])
    result = run(guest, "--invoke", "f")
    assert int(result.stdout) < 0 and "--import-memory" in result.stderr


@pytest.mark.parametrize("text", ["0", "-1", "many", "65536"])
def test_a_bad_limit_is_refused(text):
    assert "--max-threads" in run(contending(), f"--max-threads={text}", status=2).stderr


@pytest.mark.root
def test_stacks_show_who_waits_on_which_variable_and_for_how_long(tier):
    vm = start_contending()
    first, second = h.wait_for(lambda: (found := waiters(vm.pid))[0]["age_ns"] > 10**8 and found)
    assert first["wait"] == second["wait"] | {"variable": "account+4", "expected": 1, "bytes": 4}
    assert (first["state"], first["host_call"]) == ("blocked", "memory.atomic.wait32")
    assert names(first)[:3] == ("start_thread", "deposit", "take")
    place = re.escape(f"{first['wait']['address']:#x} (account+4)")
    text = h.run([h.TAPSTAT, "stacks", "-p", vm.pid]).stdout
    assert re.search(rf"{first['thread']}: blocked for .* on {place}, which held 0x1\n", text)
    assert re.search(rf"by address:\n +{place}: thread \d+ for [\d.]+ m?s, thread \d+ for ", text)


@pytest.mark.root
def test_stacks_show_a_waits_timeout():
    text = h.run([h.TAPSTAT, "stacks", "-p", start_timed_wait().pid]).stdout
    assert "(word), which held 0x0, with a timeout of 10" in text and "by address" not in text


@pytest.mark.root
def test_a_wall_profile_gives_the_time_spent_on_a_lock_to_its_takers():
    vm = start_contending()
    stacks = guest_stacks(profile_until(at_least(60), "--wall", "-p", vm.pid))
    [(stack, samples)] = [each for each in stacks.items() if "deposit" in each[0]]
    assert "take" in stack and re.fullmatch(r"\[waiting on 0x\w+ \(account\+4\)\]", stack[-1])
    assert samples / stacks.total() == pytest.approx(2 / 3, abs=0.05)


@pytest.mark.root
def test_hist_counts_exactly_what_follows_a_wait_on_threads_that_then_end(tier):
    vm = start_contending()
    tracer = attach("hist", "--by", "thread", "--filter", "=deposit", "-p", vm.pid)
    wait_until_obeyed(vm.pid)
    vm.close_input()
    vm.wait()
    [report] = h.json_lines(tracer.wait().stdout)
    assert [row["count"] for row in report["rows"]
            if row["opcode"] == "i32.atomic.store"] == [100_000, 100_000]


@pytest.mark.root
def test_a_guest_that_exits_on_one_of_several_threads_ends_once():
    guest = module("(if (local.get 1) (then (call $sleep))) (call $exit (i32.const 0))",
                   f"{READ} {SPAWN} {SPAWN} (drop (call $spawn (i32.const 0))) (call $sleep)")
    vm = h.start(h.tapvm_run(guest))
    wait_until_blocked(vm)
    tracer = Tracer("usdt::tapvm:guest__exit { @[str(arg1)] = count() }", vm.pid)
    vm.close_input()
    vm.wait()
    assert tracer.result().maps["@"] == {"exit": 1}
