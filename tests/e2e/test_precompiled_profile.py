"""`tapvm compile --profile`, which stores code only for the hot functions."""

import json
import re

import pytest

import harness as h
from compiling import LOG, events_in, having, wait_for_event
from observing import counts, launch

ALLOW = ["--allow-precompiled"]
COUNTDOWN = "(loop $again (br_if $again (local.tee 0 (i32.sub (local.get 0) (i32.const 1)))))"
PHASES = f"""(module (import "wasi_snapshot_preview1" "sched_yield" (func (result i32)))
    (func $first (param i32) {COUNTDOWN})
    (func $second (param i32) {COUNTDOWN} (call_indirect (param i32) (i32.const 1) (i32.const 0)))
    (table funcref (elem $first))
    (func $main (export "main") (param i32 i32)
      (call $first (local.get 0)) (call $second (local.get 1)))
    (func $forever (export "forever") (loop $again (call $second (i32.const 0)) (br $again))))"""
FIRST = {"function": "first", "id": "0x100000001", "opcode": "i32.sub", "count": 9}


def run_main(module, first, second, *options):
    return h.tapvm_run(module, first, second, options=["--invoke", "main", *options])


def profile_of(module, first, second, *options):
    return h.run(run_main(module, first, second, "--histogram=function", "--format", "json",
                          *options)).stderr


def compile_with(profile, directory, module=None, status=0):
    (directory / "hist.json").write_text(profile, newline="")
    return h.run([h.TAPVM, "compile", module or h.wat(PHASES), "-o", "fast.wasm",
                  "--profile", "hist.json"], cwd=directory, status=status)


def stored(directory):
    """The indices of the functions that run compiled in a run too short to compile any."""
    result = h.run(run_main(directory / "fast.wasm", 1, 1, *ALLOW, "--histogram=function,tier",
                            "--format", "json"))
    [report] = h.json_lines(result.stderr)
    assert counts([report], "opcode")["i32.sub"] == 3
    return {int(row["id"][-8:], 16) for row in report["rows"] if row["tier"] == "compiled"}


def report_with(**changes):
    row = {key: value for key, value in {**FIRST, **changes}.items() if value is not None}
    return json.dumps({"total": 9, "rows": [row]})


@pytest.mark.parametrize("first, second, options, hot", [
    (10_000, 1, [], {1}), (1, 10_000, ["--flat"], {2}), (10_000, 500, [], {1, 2})])
def test_only_the_hot_functions_are_stored(first, second, options, hot, tmp_path):
    assert compile_with(profile_of(h.wat(PHASES), first, second, *options), tmp_path).stderr == ""
    assert stored(tmp_path) == hot


@pytest.mark.root
def test_tapstat_writes_a_profile_that_will_do(tmp_path):
    tracer = launch("hist", "--by", "function,build_id", argv=run_main(h.wat(PHASES), 1, 10_000))
    compile_with(tracer.stdout, tmp_path)
    assert stored(tmp_path) == {2}


def test_reports_are_summed_however_they_are_laid_out(tmp_path):
    one, other = (json.loads(profile_of(h.wat(PHASES), *work)) for work in [(9999, 1), (1, 9999)])
    one["rows"].append({"function": "(other)", "id": "0x0", "count": 5})
    text = f"\ufeff{json.dumps(one, indent=1)}\n\n{json.dumps(other)}\n".replace("\n", "\r\n")
    compile_with(text, tmp_path)
    assert stored(tmp_path) == {1, 2}


def test_the_profile_or_the_module_may_be_stripped(tmp_path):
    named, stripped = h.wat(PHASES), h.wat(PHASES, flags=())
    for profiled, compiled in (named, stripped), (stripped, named):
        compile_with(profile_of(profiled, 10_000, 1), tmp_path, compiled)
        assert stored(tmp_path) == {1}


def test_a_function_without_stored_code_is_compiled_once_it_is_hot(tmp_path):
    compile_with(report_with(), tmp_path)
    vm = h.start(h.tapvm_run(tmp_path / "fast.wasm", options=[*ALLOW, *LOG, "--invoke", "forever"]))
    wait_for_event(vm, event="done", function="second", level=2)
    assert not having(events_in(vm.stderr), function="first")


@pytest.mark.parametrize("profile, cause", [
    (report_with(function="parse"), "another module: its function 1 is parse, and .* is first"),
    (report_with(function="func[1]", opcode=None), r"another module: its function 1 is func\[1\]"),
    (report_with(opcode="f64.sqrt"), "another module: it counts f64.sqrt in first"),
    (report_with(id="0x100000000"), "another module: .* as function 0, and this module defines no"),
    (report_with(id="0x1ffffffff"), "another module: .* as function 4294967295"),
    (report_with(build_id="c0ffee"), "another module: its build id is 'c0ffee'"),
    (report_with(function="\x1b[2J"), r"its function 1 is \\x1b\[2J"),
    (report_with(function=None), "not by function; save one with `tapstat hist --by function"),
    (report_with(id="first"), "first has no 'id'"),
    (report_with(count=-1), "the 'count' of first is not a whole number"),
    (report_with(count=None), "no report of .*: a row has no 'count'"),
    (report_with(count=0), "it counts no instruction"),
    (report_with() + "\n" + report_with()[:-9], "line 2: this report is damaged or cut short"),
    ("[1]", "no report of .*: it has no 'rows'"),
    ("13 instructions\n", "line 1: this is no report of `tapstat hist"),
    ("", "it is empty"),
])
def test_a_profile_that_will_not_do_is_refused_with_the_cause(profile, cause, tmp_path):
    refusal = compile_with(profile, tmp_path, status=1).stderr
    assert re.match(f"tapvm: hist.json: .*{cause}", refusal)
    assert [path.name for path in tmp_path.iterdir()] == ["hist.json"]


@pytest.mark.parametrize("profile", ["./hist.json", "-"])
def test_the_output_may_not_be_the_profile(profile, tmp_path):
    contents = profile_of(h.wat(PHASES), 9, 1)
    (tmp_path / "hist.json").write_text(contents)
    result = h.run(["sh", "-c", '"$@" <hist.json', "sh", h.TAPVM, "compile", h.wat(PHASES),
                    "-o", "hist.json", "--profile", profile], cwd=tmp_path, status=2)
    assert "over the profile" in result.stderr and (tmp_path / "hist.json").read_text() == contents
