"""tapvm run --trace-compilation, and the options that choose a tier."""

import re
import signal

import pytest

import harness as h
from compiling import (COMPILED, GIANT, LEVEL_2, LOG, STRESS, check_jobs, events_in, having,
                       spinner, wait_for_event)

SQUARES = """
    __attribute__((noinline)) unsigned square(unsigned n) { return n * n; }
    __attribute__((export_name("sum"))) unsigned sum(unsigned count) {
        unsigned total = 0;
        while (count) total ^= square(count--);
        return total;
    }"""


def squares():
    return h.c(SQUARES, name="squares", flags=["-O1", "-g", "-nostdlib", "-Wl,--no-entry"])


def run_sum(count, *options, **more):
    return h.run(h.tapvm_run(squares(), count, options=["--invoke", "sum", *options]), **more)


def test_a_done_event_has_its_sizes_times_address_and_source():
    result = run_sum(3, *COMPILED, *LOG)
    assert result.stdout == "12\n"
    events = events_in(result.stderr)
    check_jobs(events)
    assert h.json_lines(result.stderr)[-1] == {"events": len(events), "lost": 0}
    [done] = having(events, event="done", function="square")
    [queued] = having(events, event="queued", job=done["job"])
    [start] = having(events, event="start", job=done["job"])
    listing = h.run(["wasm-objdump", "-x", "-j", "Code", squares()]).stdout
    assert f"size={done['body_bytes']} <square>" in listing
    assert (done["module"], done["configuration"], done["level"]) == ("squares.wasm", "plain", 1)
    assert done["file"].endswith("squares.c") and done["line"] == 2
    assert done["duration_ns"] == done["front_ns"] + done["back_ns"] > done["back_ns"] > 0
    assert done["ir_size_before"] == done["ir_size_after"] > 0  # level 1 is not optimised
    assert done["code_bytes"] > 0 and int(done["code_address"], 16) > 0
    assert (done["inlined_calls"], done["dispatched_calls"]) == (0, 0)
    assert having(events, event="done", function="sum")[0]["dispatched_calls"] == 1
    assert queued["queue_length"] >= 1 and start["waited_ns"] > 0
    assert queued["time_ns"] <= start["time_ns"] <= done["time_ns"] - done["duration_ns"]


def test_text_lines_are_aligned_and_details_are_on_request():
    brief = run_sum(3, *COMPILED, "--trace-compilation").stderr.splitlines()
    assert [line.split()[1] for line in brief[:-1]] == ["done"] * 2 + ["invalidated"] * 2
    assert re.fullmatch(r" +\d+\.\d{3} done +job \d+ +square +L1 plain +body +\d+ B +"
                        r"time +[\d.]+\([\d.]+\+[\d.]+\) ms +inlined +0 +dispatched +0 +"
                        r"IR +\d+ -> +\d+ +code +\d+ B at 0x[0-9a-f]+ +\S*squares\.c:2", brief[1])
    for word in " body ", " ms ", " IR ", " at 0x":
        assert brief[0].index(word) == brief[1].index(word)
    assert brief[2].endswith(", caused by shutdown")

    detailed = run_sum(3, *COMPILED, "--no-counting-ahead",
                       "--trace-compilation=Details").stderr.splitlines()[:-1]
    assert {line.split()[1] for line in detailed} == {"queued", "start", "done", "invalidated"}
    assert len({(line.index(" job "), line.index(" plain ")) for line in detailed}) == 1


def test_a_name_stays_text_and_a_module_without_dwarf_has_no_source():
    module = h.wat(r"""(module (func (export "\1b[2J\0a漢")) (start 0))""", flags=())
    [done, *_] = h.run(h.tapvm_run(module, options=[*COMPILED, "--trace-compilation"])
                       ).stderr.splitlines()
    assert " \\x1b[2J\\x0a漢" + " " * 19 + " L1 " in done and done.endswith(" n/a")


def test_a_filter_narrows_the_log_and_a_file_receives_it(tmp_path):
    result = run_sum(3, *COMPILED, *LOG, "--filter", "=square", "-o", tmp_path / "log")
    assert result.stderr == ""
    assert {event["function"] for event in events_in((tmp_path / "log").read_text())} == {"square"}


def test_the_interpreted_tier_compiles_nothing():
    result = run_sum(3_000_000, "--tier", " Interpreted", *LOG)
    assert h.json_lines(result.stderr) == [{"events": 0, "lost": 0}]


def test_hot_code_is_compiled_quickly_and_then_well_with_its_callee_inlined():
    vm = h.start(h.tapvm_run(h.wat("""(module
        (func $step (param i32) (result i32) (i32.mul (local.get 0) (i32.const 3)))
        (func $main (export "_start") (local i32)
          (loop $again (local.set 0 (call $step (local.get 0))) (br $again))))"""), options=LOG))
    better = wait_for_event(vm, event="done", function="main", level=2)
    assert (better["inlined_calls"], better["dispatched_calls"]) == (1, 0)
    quick = wait_for_event(vm, event="invalidated", function="main", level=1)
    assert (quick["reason"], quick["cause"]) == ("better code", "recompilation")
    events = events_in(vm.stop(signal.SIGTERM, status=-signal.SIGTERM).stderr)
    assert having(events, event="queued", job=quick["job"])[0]["hotness"] > 0
    check_jobs(events)


def test_a_long_lived_process_compiles_counting_code_ahead_unless_told_not_to():
    frugal = h.start(h.tapvm_run(spinner(), options=[*LOG, "--no-counting-ahead"]))
    wait_for_event(frugal, event="done", function="spin", level=2)
    usual = h.start(h.tapvm_run(spinner(), options=LOG))
    counting = wait_for_event(usual, event="done", function="spin", configuration="counting")
    assert not having(events_in(frugal.stderr), configuration="counting")
    # One run of the optimiser made both, and only one has the counters.
    plain = having(events_in(usual.stderr), event="done", function="spin", configuration="plain",
                   level=2)[-1]
    assert counting["ir_size_after"] == plain["ir_size_after"]
    assert counting["code_bytes"] > plain["code_bytes"]


def test_a_function_past_the_size_limit_fails_once_and_stays_interpreted():
    module = h.wat(f"""(module {GIANT}
        (func $main (export "main") (result i32) (i32.add (call $giant) (call $giant))))""")
    result = h.run(h.tapvm_run(module, options=[*COMPILED, *LOG, "--histogram=function,tier",
                                                "--invoke", "main"]))
    assert result.stdout == "84\n"
    events = events_in(result.stderr)
    check_jobs(events)
    [failed] = having(events, event="failed")
    assert (failed["function"], failed["reason"]) == ("giant", "function too large")
    assert {(row["function"], row["tier"]) for row in h.json_lines(result.stderr)[-1]["rows"]} == {
        ("giant", "interpreted"), ("main", "compiled")}


def test_a_bailout_is_unqueued_and_the_function_runs_all_the_same():
    module = h.wat('(module (func $long (export "_start")' + " nop" * 60_000 + "))")
    result = h.run(h.tapvm_run(module, options=[*COMPILED, *LOG, "--trace"]))
    events = events_in(result.stderr)
    assert [event["event"] for event in events] == ["queued", "start", "unqueued"]
    assert (events[2]["reason"], events[2]["cause"]) == ("too many probes", "bailout")
    assert {"events": 60_001, "lost": 0} in h.json_lines(result.stderr)


def test_a_deopt_has_its_reason_and_an_offset_in_its_function():
    result = run_sum(3000, *LOG, env=STRESS)
    events = events_in(result.stderr)
    check_jobs(events)
    assert result.stdout == run_sum(3000).stdout
    listing = h.run([h.TAPVM, "dump", "--filter", "=sum", squares()]).stdout
    deopts = having(events, event="deopt", function="sum", reason="stress test")
    assert deopts and all(re.search(rf"\b(0x)?0*{deopt['offset']:x}\b", listing)
                          for deopt in deopts)


def test_the_end_of_the_program_unqueues_a_compilation_that_takes_long():
    step = "(if (i32.load (local.get 0)) (then (i32.store (local.get 0) (call $f (local.get 0)))))"
    module = h.wat(f"""(module (memory 1) (func $f (param i32) (result i32) (local.get 0))
        (func $long (export "_start") (local i32) {step * 50_000}))""")
    vm = h.start(h.tapvm_run(module, options=[*COMPILED, *LOG]), env=LEVEL_2)
    wait_for_event(vm, event="start", function="long")
    events = events_in(vm.stop(signal.SIGTERM, status=-signal.SIGTERM).stderr)
    assert [(event["event"], event.get("cause")) for event in events] == [
        ("queued", None), ("start", None), ("unqueued", "shutdown")]


@pytest.mark.parametrize("options, message", [
    (["--tier", "fast"], "'fast' is not auto, interpreted or compiled"),
    (["--trace-compilation=all"], "its only value is 'details'"),
    (["--trace-compilation", "details"], "--trace-compilation=details"),
])
def test_a_bad_value_is_bad_usage(options, message):
    assert message in run_sum(1, *options, status=2).stderr
