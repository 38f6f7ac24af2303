"""`tapvm compile`, and modules that run from the code that it stored."""

import os
import pty
import re
import resource
import signal
import stat
import struct
from pathlib import Path

import pytest

import harness as h
from compiling import GIANT, LOG, events_in
from observing import attach, counts, reports

ALLOW = ["--allow-precompiled"]
NAME = b"tapvm.precompiled"
SAMPLE = h.ROOT / "tests/samples/precompiled-v1.wasm"
FACTORIAL = SAMPLE.with_suffix(".wat")
FACTORIAL_20 = "2432902008176640000\n"

# It says "ready", and then stays for ever in an inner loop, under a frame that waits for it.
NESTED = r"""#include <stdio.h>
    volatile unsigned state = 1, is_done;
    __attribute__((noinline)) void spin(void) {
        for (;; puts("again"))
            while (!is_done) state = state * 3 ^ 5;
    }
    void (*volatile run)(void) = spin;
    int main(void) { puts("ready"); fflush(stdout); run(); return state; }"""


def compile_command(module, output, *options):
    return [h.TAPVM, "compile", module, "-o", output, *options]


def precompile(module, directory, *options):
    output = directory / module.name
    result = h.run(compile_command(module, output, *options))
    assert result.stdout == result.stderr == ""
    return output


@pytest.fixture
def factorial(tmp_path):
    return precompile(h.wat(FACTORIAL), tmp_path)


@pytest.fixture(scope="module")
def nested(tmp_path_factory):
    return precompile(h.c(NESTED, name="nested"), tmp_path_factory.mktemp("nested"))


def run_factorial(module, options=ALLOW, **more):
    """Checks the result. Gives the tiers that ran, and the other lines of standard error."""
    options = [*options, "--histogram=tier", "--format", "json", "--invoke", "factorial"]
    result = h.run(h.tapvm_run(module, 20, options=options), **more)
    assert result.stdout == FACTORIAL_20
    *messages, histogram = result.stderr.splitlines()
    return set(counts(h.json_lines(histogram), "tier")), messages


def expect_stored_code(module, **more):
    assert run_factorial(module, **more) == ({"compiled"}, [])


def expect_fallback(module, cause, **more):
    tiers, [warning] = run_factorial(module, **more)
    assert tiers == {"interpreted"}
    assert re.match(f"tapvm: warning: .* without its precompiled code, because .*{cause}", warning)


def overwrite(module, offset, replace):
    """Changes four bytes, at an offset within the section's contents or from the file's end."""
    data = bytearray(module.read_bytes())
    at = data.index(NAME) + len(NAME) + offset if offset >= 0 else offset
    struct.pack_into("<I", data, at, replace(*struct.unpack_from("<I", data, at)))
    module.write_bytes(data)


def has_llvm(vm):
    return "libLLVM" in Path(f"/proc/{vm.pid}/maps").read_text()


def test_the_file_is_the_module_and_one_more_section(factorial):
    assert factorial.read_bytes().startswith(h.wat(FACTORIAL).read_bytes())
    h.run(["wasm-validate", factorial])
    assert NAME.decode() in h.run([h.TAPVM, "dump", factorial]).stdout


def test_stored_code_runs_only_when_it_is_allowed(factorial):
    expect_stored_code(factorial)
    assert run_factorial(factorial, options=[]) == ({"interpreted"}, [])
    assert run_factorial(factorial, [*ALLOW, "--tier", "interpreted"]) == ({"interpreted"}, [])
    assert run_factorial(h.wat(FACTORIAL)) == ({"interpreted"}, [])


def test_the_module_may_be_a_pipe_or_have_a_later_section(factorial):
    command = h.tapvm_run("/dev/stdin", 20, options=[*ALLOW, "--histogram=tier", "--invoke",
                                                     "factorial"])
    piped = h.run(["sh", "-c", 'cat "$0" | "$@"', factorial, *command])
    assert piped.stdout == FACTORIAL_20 and "compiled" in piped.stderr
    assert "warning" not in piped.stderr
    factorial.write_bytes(factorial.read_bytes() + b"\0\5\4note")
    expect_stored_code(factorial)


@pytest.mark.parametrize("offset, replace, cause", [
    (-4, lambda word: word ^ 0x100, "checksum is wrong"),
    (0, lambda version: 77, "format is version 77"),
    (8, lambda build: build ^ 1, "another build"),
    (16, lambda level: 4, "unknown CPU"),
], ids=["flipped byte", "foreign version", "foreign build", "foreign CPU"])
def test_a_mismatch_is_said_once_and_the_module_runs_as_usual(factorial, offset, replace, cause):
    overwrite(factorial, offset, replace)
    expect_fallback(factorial, cause)
    assert run_factorial(factorial, options=[]) == ({"interpreted"}, [])


def test_a_missing_cpu_feature_falls_back_and_a_lower_level_does_not_need_it(tmp_path):
    without = {"GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX"}
    expect_fallback(precompile(h.wat(FACTORIAL), tmp_path, "--cpu", "x86-64-v3"),
                    "x86-64-v3, and this CPU lacks AVX", env=without)
    expect_stored_code(precompile(h.wat(FACTORIAL), tmp_path, "--cpu", "X86-64-v2"), env=without)


def test_code_is_not_used_for_a_module_that_was_edited(factorial):
    before, _, after = factorial.read_bytes().rpartition(b"factorial")
    factorial.write_bytes(before + b"Factorial" + after)
    expect_fallback(factorial, "the rest of the module has changed")


def test_a_file_of_the_first_format_still_runs_and_can_be_compiled_again(tmp_path):
    assert SAMPLE.read_bytes().count(NAME + struct.pack("<I", 1)) == 1
    assert run_factorial(SAMPLE, options=[]) == ({"interpreted"}, [])
    expect_fallback(SAMPLE, "(another build|format is version 1)")
    expect_stored_code(precompile(SAMPLE, tmp_path))


def test_compiling_again_replaces_the_section_with_the_same_bytes(factorial):
    first = factorial.read_bytes()
    factorial.chmod(0o646)
    link = factorial.with_name("link.wasm")
    link.symlink_to(factorial.name)
    h.run(compile_command(factorial, link, "--threads", 1))
    assert factorial.read_bytes() == first
    assert link.is_symlink() and stat.S_IMODE(factorial.stat().st_mode) == 0o646

    factorial.write_bytes(first + b"\0\5\4note")
    h.run(compile_command(factorial, factorial))
    assert factorial.read_bytes().count(NAME) == 1 and b"\4note" in factorial.read_bytes()
    expect_stored_code(factorial)


def test_a_module_without_functions_compiles(tmp_path):
    h.run(["wasm-validate", precompile(h.wat("(module)"), tmp_path)])


def test_a_function_that_cannot_be_compiled_is_named_and_interpreted(tmp_path):
    module = h.wat(f'(module {GIANT} (func (export "run") (result i32) (call $giant)))')
    result = h.run(compile_command(module, tmp_path / "out.wasm"))
    assert "1 of 2 functions will be interpreted; the first is giant: function too" in result.stderr
    options = [*ALLOW, "--tier", "compiled", "--invoke", "run"]
    result = h.run(h.tapvm_run(tmp_path / "out.wasm", options=options), env={"LD_DEBUG": "files"})
    assert result.stdout == "42\n" and "libLLVM" not in result.stderr


def test_a_long_initialiser_and_its_counts_are_right(tmp_path):
    steps = "(global.set 0 (i32.add (global.get 0) (i32.const 3)))" * 3000
    module = h.wat(f"""(module (global (mut i32) (i32.const 0))
        (func (export "run") (result i32)
          (if (i32.eqz (global.get 0)) (then {steps})) (global.get 0)))""")
    options = [*ALLOW, "--histogram=tier", "--format", "json", "--invoke", "run"]
    result = h.run(h.tapvm_run(precompile(module, tmp_path), options=options))
    assert result.stdout == "9000\n"
    assert counts(h.json_lines(result.stderr), "tier", opcode="i32.add") == {"compiled": 3000}


def test_a_real_program_has_the_interpreters_result_and_counts_without_llvm(tmp_path):
    def outcome(module, *options):
        options = ["--histogram=function", "--format", "json", "-o", "-", *options]
        result = h.run(h.tapvm_run(module, 20, options=options), env={"LD_DEBUG": "files"})
        assert "libLLVM" not in result.stderr
        answer, histogram = result.stdout.splitlines()
        # What prints the time differs from run to run.
        return answer.split()[0], {
            name: count for name, count in counts(h.json_lines(histogram), "function").items()
            if not re.search("print|pad|mem|write|fmt|__", name)}

    module = h.BUILD / "bench/forth.wasm"
    assert outcome(precompile(module, tmp_path), *ALLOW) == outcome(module, "--tier", "interpreted")


def test_a_backtrace_keeps_inlined_frames_and_source_lines(tmp_path):
    module = h.c("""volatile int zero;
        __attribute__((noinline)) int divide(int n) { return 1000 / n; }
        int main(void) { return divide(zero) + 1; }""", name="crash", flags=["-O1", "-g"])
    expected = h.run(h.tapvm_run(module), status=134).stderr
    assert re.search(r"#0  divide .*crash\.c:2", expected)
    stored = precompile(module, tmp_path)
    assert h.run(h.tapvm_run(stored, options=ALLOW), status=134).stderr == expected


def test_a_trace_shows_the_offsets_of_the_original(factorial):
    def offsets(module, *options):
        options = [*options, "--trace", "--format", "json", "--invoke", "factorial"]
        lines = h.json_lines(h.run(h.tapvm_run(module, 3, options=options)).stderr)
        return [line["offset"] for line in lines[:-1]]

    assert offsets(factorial, *ALLOW) == offsets(h.wat(FACTORIAL)) != []


def test_the_perf_map_names_stored_code(nested):
    vm = h.start(h.tapvm_run(nested, options=[*ALLOW, "--perf-map"]))
    perf_map = Path(f"/tmp/perf-{vm.pid}.map")
    try:
        vm.wait_for_line("ready")
        vm.wait_until(lambda: re.search(r"^\w+ \w+ spin$", perf_map.read_text(), re.MULTILINE))
    finally:
        perf_map.unlink(missing_ok=True)


@pytest.mark.root
def test_a_frame_in_an_inner_loop_stays_compiled_while_histograms_come_and_go(nested):
    def is_counted_as_compiled(tracer):
        return any(set(counts([report], "tier")) == {"compiled"} for report in reports(tracer))

    def stands_in_compiled_code():
        return re.search("spin .*compiled", h.run([h.TAPSTAT, "stacks", "-p", vm.pid]).stdout)

    vm = h.start(h.tapvm_run(nested, options=[*ALLOW, *LOG]))
    vm.wait_for_line("ready")
    for _ in range(2):
        tracer = attach("hist", "--by", "tier", "-i", "50ms", "-p", vm.pid)
        tracer.wait_until(lambda: is_counted_as_compiled(tracer), "compiled counts")
        tracer.stop()
        h.wait_for(stands_in_compiled_code, "a compiled frame")
    profile = [h.TAPSTAT, "profile", "-d", "100ms", "-p", vm.pid]
    h.wait_for(lambda: re.search(r"main\w*;spin \d+", h.run(profile).stdout), "a sample")
    assert {event["event"] for event in events_in(vm.stderr)} == {"deopt"}
    assert not has_llvm(vm)


def test_a_terminal_gets_a_progress_bar(tmp_path):
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as reader, open(terminal, "wb") as writer:
        h.run(compile_command(h.wat(FACTORIAL), tmp_path / "out.wasm"), stderr=writer)
        shown = b""
        while b"--allow-precompiled" not in shown:
            shown += reader.read(4096)
    assert re.search(rb"\rcompiling \[#+\] 100% \d+ s\r\ntapvm: wrote \S+out.wasm", shown)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(factorial):
    before = factorial.read_bytes()
    result = h.run(compile_command(factorial, factorial), status=1, preexec_fn=lambda: (
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) - 1,) * 2)))
    assert f"{factorial}: cannot write it: File too large" in result.stderr
    assert list(factorial.parent.iterdir()) == [factorial] and factorial.read_bytes() == before


def test_ctrl_c_leaves_no_file(tmp_path):
    work = "(local.set 0 (i32.div_u (local.get 0) (i32.load (local.get 0))))" * 100
    module = h.wat("(module (memory 1)" + f"(func (param i32) {work})" * 500 + ")")
    compiler = h.start(compile_command(module, tmp_path / "out.wasm", "--threads", 1))
    compiler.wait_until(lambda: has_llvm(compiler), "LLVM is loaded")
    compiler.stop(signal.SIGINT, -signal.SIGINT)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("arguments, status, message", [
    (["MODULE"], 2, "name the file to write"),
    (["MODULE", "-o", "-"], 2, "name the file to write"),
    (["-o", "out"], 2, "name one module"),
    (["MODULE", "MODULE", "-o", "out"], 2, "name one module"),
    (["MODULE", "-o", "out", "--cpu", "pentium"], 2, "neither x86-64-v2 nor x86-64-v3"),
    (["MODULE", "-o", "out", "--threads", "0"], 2, "--threads: the number must be above zero"),
    (["absent", "-o", "out"], 1, "absent: cannot open it"),
    (["MODULE", "-o", "absent/out"], 1, "absent/out: cannot write it: No such file"),
    (["MODULE", "-o", "."], 1, "this is a directory"),
    (["MODULE", "-o", "pipe"], 1, "this is a device or a pipe"),
])
def test_bad_usage_names_its_cause_and_writes_nothing(arguments, status, message, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    words = [h.wat(FACTORIAL) if word == "MODULE" else word for word in arguments]
    assert message in h.run([h.TAPVM, "compile", *words], status=status, cwd=tmp_path).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["pipe"]
