"""Exceptions and tail calls, as the commands show them."""

import re
import shutil

import pytest

import harness as h
from observing import events, launch

FLAGS = ("--debug-names", "--enable-exceptions", "--enable-tail-call")

# Each odd statement fails after a cleanup. `_start` catches five of those, and then not the last.
PARSE = """(module (tag $error (export "syntax_error") (param i32))
  (func $expect (param i32)
    (if (i32.and (local.get 0) (i32.const 1)) (then (throw $error (local.get 0)))))
  (func $statement (param i32) (try (do (call $expect (local.get 0))) (catch_all (rethrow 0))))
  (func $main (export "_start") (local $at i32)
    (loop $next
      (try (do (call $statement (local.get $at))) (catch $error drop))
      (br_if $next (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 1)))
                             (i32.const 10))))
    (call $statement (i32.const 17))))"""

PARITY = """(module
  (func $even (export "even") (param i32) (result i32)
    (if (result i32) (local.get 0)
      (then (return_call $odd (i32.sub (local.get 0) (i32.const 1)))) (else (i32.const 1))))
  (func $odd (param i32) (result i32)
    (if (result i32) (local.get 0)
      (then (return_call $even (i32.sub (local.get 0) (i32.const 1)))) (else (i32.const 0))))
  (func $main (export "_start") (drop (call $even (i32.const 2)))))"""


def parser(*options):
    return h.tapvm_run(h.wat(PARSE, "parse", FLAGS), options=options)


def parity(*arguments, options=()):
    return h.tapvm_run(h.wat(PARITY, "parity", FLAGS), *arguments, options=options)


def test_an_uncaught_exception_says_where_it_was_thrown_and_dumps_core(tier, tmp_path):
    stderr = h.run(parser("--coredump", tmp_path / "core"), status=134).stderr
    dump = h.run([h.TAPVM, "dump", tmp_path / "core"]).stdout
    for text in stderr, dump:
        assert "uncaught exception: syntax_error(17)\n" in text
        assert re.findall(r"#\d +(\w+) \(", text) == ["expect", "statement", "main"]
    listing = h.run([h.TAPVM, "dump", h.wat(PARSE, "parse", FLAGS)]).stdout
    [throw] = re.findall(r"^0*(\w+): +throw 0", listing, re.M)
    assert f"expect (parse.wasm, function 0, offset 0x{throw})" in stderr


def test_tail_calls_outlast_the_stack_and_a_timeout_ends_them(tier):
    assert h.run(parity(5_000_001, options=["--invoke", "even"])).stdout == "0\n"
    endless = h.wat('(module (func $f (export "_start") (return_call $f)))', "endless", FLAGS)
    h.run(h.tapvm_run(endless, options=["--timeout", "100ms"]), status=1)


def test_exceptions_that_were_caught_take_no_memory(tier):
    again = h.wat("""(module (tag $again) (func (export "_start") (local $count i32)
      (loop $next
        (try (do (try (do (throw $again)) (catch_all (rethrow 0)))) (catch $again))
        (br_if $next (i32.lt_u (local.tee $count (i32.add (local.get $count) (i32.const 1)))
                               (i32.const 200000))))))""", "again", FLAGS)
    h.run(h.tapvm_run(again, options=["--max-memory", "2M"]))


def test_precompiled_code_throws_and_catches(tmp_path):
    h.run([h.TAPVM, "compile", h.wat(PARSE, "parse", FLAGS), "-o", tmp_path / "parse.wasm"])
    run = h.run(h.tapvm_run(tmp_path / "parse.wasm", options=["--allow-precompiled"]), status=134)
    assert re.findall(r"#\d +(\w+) \(", run.stderr) == ["expect", "statement", "main"]


@pytest.mark.root
def test_traps_shows_the_uncaught_one_and_with_thrown_each_first_throw(tier):
    def seen(*options):
        return [(end["cause"], end["message"], [frame["function"] for frame in end["frames"]])
                for end in events(launch("traps", *options, argv=parser(), status=134))]
    stack = ["expect", "statement", "main"]
    uncaught = ("exception", "uncaught exception: syntax_error(17)", stack)
    assert seen() == [uncaught]
    assert seen("--thrown") == [("throw", "syntax_error", stack)] * 6 + [uncaught]


@pytest.mark.root
def test_calls_shows_what_an_exception_unwinds(tier):
    calls = events(launch("calls", "--min", "0ns", "--filter", "*", argv=parser(), status=134))
    assert [(call["function"], call["depth"], call["unwound"]) for call in calls] == [
        (name, depth, bool(at % 2)) for at in [*range(10), 17]
        for name, depth in [("expect", 3), ("statement", 2)]] + [("main", 1, True)]


@pytest.mark.root
def test_calls_shows_tail_calls_side_by_side_and_only_the_last_result(tier):
    calls = events(launch("calls", "--min", "0ns", "--filter", "even,odd", "--show", "arg0",
                          "--show", "ret", argv=parity()))
    assert [(call["function"], call["depth"], call["unwound"], *call["values"].values())
            for call in calls] == [
        ("even", 2, False, 2, None), ("odd", 2, False, 1, None), ("even", 2, False, 0, 1)]


@pytest.mark.root
def test_bpftrace_hears_each_throw_and_catch_with_the_payload(tier, tmp_path):
    vm = shutil.copy(h.TAPVM, tmp_path)
    tracer = h.Bpftrace(f"""
        usdt:{vm}:exception__throw {{ @thrown[str(arg0), str(arg1), arg5] = sum(*(arg4 + 40)); }}
        usdt:{vm}:exception__catch {{ @caught[str(arg1)] = count(); }}""",
                        options=["-c", " ".join(map(str, [vm, *parser()[1:]]))])
    tracer.wait()
    assert tracer.maps == {
        "@thrown": {"syntax_error,expect,0": 42, "syntax_error,statement,1": 42},
        "@caught": {"statement": 6, "main": 5}}
