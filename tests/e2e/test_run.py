"""`tapvm run`: options, entry points, exit statuses, traps and ways to stop a guest."""

import os
import pty
import re
import resource
import signal
import socket
import subprocess

import pytest

import harness as h

VALUES = """(module
  (func (export "i32") (param i32) (result i32) local.get 0)
  (func (export "i64") (param i64) (result i64) local.get 0)
  (func (export "f32") (param f32) (result f32) local.get 0)
  (func (export "f64") (param f64) (result f64) local.get 0)
  (func (export "ref") (param externref) (result externref) local.get 0)
  (func (export "swap") (param i32 f64) (result f64 i32) local.get 1 local.get 0)
  (func (export "grow") (param i32) (result i32) (memory.grow (local.get 0)))
  (memory (export "memory") 2))"""

# Each function says "ready" and then never returns.
ENDLESS = """(module
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) "\\08\\00\\00\\00\\06\\00\\00\\00ready\\n")
  (func $ready (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 16))))
  (func $spin (export "spin") (call $ready) (loop (br 0)))
  (func $block (export "block") (call $ready)
    (loop (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 16))) (br 0))))"""

SHOW = r"""
#include <stdio.h>
extern char **environ;
int main(int argc, char **argv) {
    for (int i = 0; i < argc; i++) printf("arg %s\n", argv[i]);
    for (char **e = environ; *e; e++) printf("env %s\n", *e);
    char line[64];
    FILE *file = argc > 1 ? fopen(argv[1], "r") : NULL;
    if (file && fgets(line, sizeof line, file)) printf("file %s\n", line);
}"""


def run(module, *args, options=(), **more):
    return h.run(h.tapvm_run(module, *args, options=options), **more)


def invoke(name, *args, options=(), **more):
    return run(h.wat(VALUES), *args, options=[*options, "--invoke", name], **more)


def test_help_and_version_go_to_standard_output():
    assert re.fullmatch(r"tapvm \d+\.\d+\.\d+\n", h.run([h.TAPVM, "--version"]).stdout)
    for words in (["--help"], ["-h"], ["run", "--help"], ["help", "run"]):
        text = h.run([h.TAPVM, *words]).stdout
        assert "Examples:" in text
        assert max(map(len, text.splitlines())) <= 80


def test_the_manual_lists_exactly_the_options_of_the_help():
    text = h.run([h.TAPVM, "run", "--help"]).stdout
    in_help = re.findall(r"^  (-\S+(?: \S+)?)", text, re.MULTILINE)
    manual = (h.ROOT / "docs/tapvm.md").read_text().replace("\\|", "|")
    section = manual.partition("## Options of run")[2].partition("\n## ")[0]
    assert re.findall(r"^\| `(-[^`]+)`", section, re.MULTILINE) == in_help
    assert "--dir HOST[::GUEST]" in in_help


@pytest.mark.parametrize("words, message", [
    ([], "Usage:"),
    (["walk"], "'walk' is not a command"),
    (["app.wasm"], "tapvm run app.wasm"),
    (["--trace", "run"], "options follow"),
    (["run"], "no module to run"),
    (["run", "--dir"], "--dir needs a value"),
])
def test_an_incomplete_command_line_is_bad_usage(words, message):
    assert message in h.run([h.TAPVM, *words], status=2).stderr


@pytest.mark.parametrize("options, message", [
    (["--timout", "1"], "did you mean --timeout?"),
    (["-trace"], "did you mean --trace?"),
    (["--Trace"], "did you mean --trace?"),
    (["-oout.txt"], "did you mean -o FILE?"),
    (["--tarce"], "did you mean --trace?"),
    (["--hist"], "did you mean --histogram?"),
    (["--histogram-intervall=1"], "did you mean --histogram-interval?"),
    (["--output", "x"], "did you mean -o?"),
    (["--out=x"], "did you mean -o?"),
    (["--core"], "did you mean --coredump?"),
    (["--allow-precompile"], "see `tapvm run --help`"),
    (["--allow"], "did you mean --allow-net?"),
    (["--compiled"], "see `tapvm run --help`"),
    (["--port"], "see `tapvm run --help`"),
    (["--zzz"], "see `tapvm run --help`"),
    (["--trace=yes"], "--trace takes no value"),
    (["--filter", "--trace"], "--filter needs a value"),
    (["--timeout", "soon"], "--timeout: 'soon' is not a duration"),
    (["--timeout=0"], "at least 1ms"),
    (["--histogram-interval", "-1"], "is not a duration"),
    (["--max-memory", "lots"], "--max-memory: 'lots' is not a size"),
    (["--max-memory", "0"], "above zero"),
    (["--top", "few"], "is not a count"),
    (["--dir", "::/data"], "HOST::GUEST"),
    (["--env", "=1"], "has no name"),
    (["--listen", "8080"], "ADDR:PORT"),
    (["--format", "x\x1bml"], r"'x\x1bml' is not a format"),
    (["--histogram=colour"], "'colour' is not a group"),
    (["--histogram", "function"], "--histogram=function"),
    (["--filter", "a\\"], "backslash"),
])
def test_a_bad_option_gets_one_line_that_names_it(options, message):
    result = run(h.wat(VALUES), options=options, status=2)
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1


def test_a_guest_gets_only_the_arguments_and_variables_given():
    options = ["--env", "A=1=2", "--env=B", "--env", "UNSET_IN_HOST", "--env", "C=", "--"]
    result = run(h.c(SHOW, name="show"), "--trace", "two words", "", options=options,
                 env={"B": "inherited", "SECRET": "x"})
    assert result.stdout.splitlines() == [
        "arg show.wasm", "arg --trace", "arg two words", "arg ",
        "env A=1=2", "env B=inherited", "env C="]


def test_a_directory_is_seen_under_its_own_path_or_another(tmp_path):
    (tmp_path / "note").write_text("hello")
    show = h.c(SHOW, name="show")
    assert "file hello" in run(show, "/data/note", options=["--dir", f"{tmp_path}::/data"]).stdout
    assert "file hello" in run(show, tmp_path / "note", options=["--dir", tmp_path]).stdout
    assert "file hello" not in run(show, tmp_path / "note").stdout
    missing = run(show, options=["--dir", tmp_path / "absent"], status=1)
    assert "absent: No such file" in missing.stderr


def test_a_listener_follows_the_directories_and_announces_its_port(tmp_path):
    server = h.c(r"""
        #include <unistd.h>
        #include <wasi/api.h>
        int main(void) {
            __wasi_fd_t client;
            return __wasi_sock_accept(4, 0, &client) || write(client, "hi", 2) != 2;
        }""")
    process = h.start(h.tapvm_run(server, options=["--listen", "127.0.0.1:0", "--dir", tmp_path]))
    port = int(process.wait_for_line(r"listening on 127\.0\.0\.1:(\d+)", stream="stderr")[1])
    second = run(server, options=["--listen", f"127.0.0.1:{port}"], status=1)
    assert "already in use" in second.stderr
    with socket.create_connection(("127.0.0.1", port)) as client:
        assert client.recv(2) == b"hi"
    process.wait()


@pytest.mark.parametrize("name, argument, result", [
    ("i32", "-7", "-7"), ("i32", " +010\r", "10"), ("i32", "0XfF", "255"),
    ("i32", "4294967295", "-1"), ("i32", "-2147483648", "-2147483648"),
    ("i64", "18446744073709551615", "-1"), ("f32", "0.1", "0.1"), ("f64", "-Inf", "-inf"),
    ("f64", "1e300", "1e+300"), ("f64", "nan", "nan"), ("ref", "null", "null"),
])
def test_invoke_reads_an_argument_by_its_type(name, argument, result):
    assert invoke(name, argument).stdout == result + "\n"


@pytest.mark.parametrize("name, arguments, message", [
    ("i32", ["4294967296"], "out of range for i32"), ("i32", ["-2147483649"], "out of range"),
    ("i32", ["1.5"], "argument 1 of 'i32': '1.5' is no i32"), ("i64", [""], "is no i64"),
    ("f32", ["1e39"], "out of range for f32"), ("f64", ["1,5"], "is no f64"),
    ("ref", ["1"], "write null"), ("swap", ["1"], "takes 2 arguments (i32 f64), but got 1"),
])
def test_invoke_refuses_an_argument_that_does_not_fit(name, arguments, message):
    assert message in invoke(name, *arguments, status=2).stderr


def test_invoke_prints_one_result_a_line_and_notices_when_it_cannot():
    assert invoke("swap", 1, 2.5).stdout == "2.5\n1\n"
    with open("/dev/full", "w") as full:
        assert "No space left" in invoke("i32", 1, stdout=full, status=1).stderr


def test_a_missing_entry_point_is_answered_with_the_exports():
    assert "no function 'memory' (it exports 'i32', 'i64'" in invoke("memory", status=1).stderr
    assert "did you mean 'swap'?" in invoke("Swop", status=1).stderr
    assert re.search("nothing to run.*--invoke.*swap", run(h.wat(VALUES), status=1).stderr)
    assert "exports no functions" in run(h.wat("(module)"), status=1).stderr
    odd = h.wat('(module (func (export "_start") (param i32)))')
    assert "--invoke _start" in run(odd, status=1).stderr


def test_a_reactor_is_initialised_once_before_the_call():
    reactor = h.wat("""(module (global $n (mut i32) (i32.const 0))
      (func (export "_initialize")
        (if (global.get $n) (then unreachable)) (global.set $n (i32.const 42)))
      (func (export "get") (result i32) global.get $n))""")
    assert run(reactor, options=["--invoke", "get"]).stdout == "42\n"
    run(reactor, options=["--invoke", "_initialize"])


def test_a_start_function_is_something_to_run():
    assert run(h.wat("(module (func $begin) (start $begin))")).stderr == ""
    failing = h.wat("(module (func $begin unreachable) (start $begin))")
    assert "begin" in run(failing, status=134).stderr


@pytest.mark.parametrize("code, status", [(0, 0), (3, 3), (257, 1), (256, 1), (-1, 255)])
def test_the_exit_status_is_the_guests(code, status):
    module = h.wat("""(module (import "wasi_snapshot_preview1" "proc_exit" (func (param i32)))
      (memory (export "memory") 0) (func (export "exit") (param i32) (call 0 (local.get 0))))""")
    assert run(module, code, options=["--invoke", "exit"], status=status).stderr == ""


def test_a_module_that_cannot_be_loaded_or_linked_exits_with_1(tmp_path):
    assert re.search("absent.wasm.*No such file", run(tmp_path / "absent.wasm", status=1).stderr)
    assert "irectory" in run(tmp_path, status=1).stderr
    needy = h.wat('(module (import "env" "log" (func)) (func (export "_start")))')
    assert re.search("env.*log", run(needy, status=1).stderr)


def test_max_memory_limits_growth_and_the_first_size():
    assert invoke("grow", 14, options=["--max-memory", " 1 MiB"]).stdout == "2\n"
    assert invoke("grow", 15, options=["--max-memory=1m"]).stdout == "-1\n"
    assert "memory" in invoke("grow", 0, options=["--max-memory", "64K"], status=1).stderr


def test_a_trap_shows_names_offsets_and_source_lines():
    module = h.c("""int divide(int a, int b) {
                        return a / b;
                    }
                    int main(int argc, char **argv) {
                        return divide(1, argc - 1);
                    }""", name="crash", flags=("-O0", "-g"))
    lines = run(module, status=134).stderr.splitlines()
    assert lines[0] == "tapvm: trap: integer divide by zero"
    frame = re.fullmatch(r"  #0  divide \(crash.wasm, function \d+, offset 0x(\w+)\) "
                         r"at \S*crash\.c:2:\d+", lines[1])
    assert re.search(rf"0*{frame[1]}:.*i32\.div_s", h.run(["wasm-objdump", "-d", module]).stdout)
    assert re.search(r"#1  \w*main.* at \S*crash\.c:5:", lines[2])


def test_cxx_names_are_demangled():
    module = h.cxx("""namespace shop { struct Cart { int total(int) { __builtin_trap(); } }; }
                      int main() { return shop::Cart().total(1); }""", flags=("-O0", "-g"))
    assert "#0  shop::Cart::total(int) (" in run(module, status=134).stderr


def test_rust_names_are_demangled_without_their_hash():
    module = h.rust("""mod shop { #[inline(never)] pub fn total() { std::process::abort() } }
                       fn main() { shop::total() }""", name="store", flags=("-g",))
    assert re.search(r" store::shop::total \(.* at \S*store\.rs:1", run(module, status=134).stderr)


@pytest.mark.parametrize("body", [
    "(func $a (call $a))", "(func $a (call $b)) (func $b (call $a))"])
def test_infinite_recursion_is_a_trap_with_a_short_backtrace(body):
    module = h.wat(f'(module {body} (func $main (export "_start") (call $a)))')
    lines = run(module, status=134).stderr.splitlines()
    assert "stack exhausted" in lines[0]
    assert len(lines) < 200
    assert " main (" in lines[-1]
    left_out = [re.search(r"\.\.\. ([\d,]+) frames", line) for line in lines[1:-1]]
    before_main = sum(int(found[1].replace(",", "")) if found else 1 for found in left_out)
    assert f"#{before_main} main" in lines[-1]


@pytest.mark.parametrize("name", ["spin", "block"])
def test_timeout_stops_a_guest_and_says_where(name):
    options = ["--timeout", "500 MS", "--invoke", name]
    process = h.start(h.tapvm_run(h.wat(ENDLESS), options=options)).wait(1)
    assert process.stderr.startswith("tapvm: timeout: the guest was stopped after 500 ms\n")
    assert f" {name} (" in process.stderr


def test_a_timeout_that_is_not_reached_changes_nothing():
    assert invoke("i32", 5, options=["--timeout", "1d12h"]).stdout == "5\n"


@pytest.mark.parametrize("name", ["spin", "block"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_prints_the_report_and_then_ends_the_process(name, number):
    options = ["--histogram=function", "--format", "json", "--invoke", name]
    process = h.start(h.tapvm_run(h.wat(ENDLESS), options=options),
                      preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    process.wait_for_line("ready")
    [report] = h.json_lines(process.stop(number, status=-number).stderr)
    assert {row["function"] for row in report["rows"]} == {"ready", name}


def test_a_signal_that_the_parent_ignores_stays_ignored():
    process = h.start(h.tapvm_run(h.wat(ENDLESS), options=["--invoke", "block"]),
                      preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    process.wait_for_line("ready")
    process.send_signal(signal.SIGHUP)
    process.stop(signal.SIGTERM, status=-signal.SIGTERM)


# Like `yes`, it never looks at what a write returns. Given a second argument, it does.
YES = r"""
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>
int main(int argc, char **argv) {
    while (write(atoi(argv[1]), "y\n", 2) == 2 || argc < 3) {}
    return errno == EPIPE ? 7 : 1;
}"""


@pytest.mark.parametrize("stream, descriptor", [("stdout", 1), ("stderr", 2)])
def test_a_guest_whose_reader_leaves_dies_of_sigpipe_after_its_report(stream, descriptor, tmp_path):
    options = ["--histogram", "--format", "json", "-o", tmp_path / "report"]
    process = h.start(h.tapvm_run(h.c(YES), descriptor, options=options),
                      **{stream: subprocess.PIPE})
    with getattr(process.popen, stream) as reader:
        assert reader.readline() == b"y\n"
    process.wait(-signal.SIGPIPE)
    assert process.stdout + process.stderr == ""
    assert h.json_lines((tmp_path / "report").read_text())[0]["total"] > 0


def test_a_guest_gets_epipe_if_the_parent_ignores_sigpipe():
    process = h.start(h.tapvm_run(h.c(YES), 1, "checks"), stdout=subprocess.PIPE,
                      restore_signals=False)
    process.popen.stdout.close()
    process.wait(7)


def test_a_module_can_come_from_standard_input(tmp_path):
    module = h.c(SHOW, name="show")
    assert run("-", "x", input=module.read_bytes()).stdout == "arg stdin\narg x\n"
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.setblocking(False)
        process = h.start(h.tapvm_run("-"), stdin=theirs)
        ours.sendall(module.read_bytes())
    assert process.wait().stdout == "arg stdin\n"
    values = h.wat(VALUES).read_bytes()
    assert h.run([h.TAPVM, "dump", "-"], input=values).stdout.startswith("module stdin: ")
    h.run([h.TAPVM, "compile", "-", "-o", tmp_path / "out"], input=values)
    assert run("-", 7, options=["--allow-precompiled", "--invoke=i32"],
               input=(tmp_path / "out").read_bytes()).stderr == ""


def test_standard_input_that_is_no_module_is_refused_at_once():
    for path in os.devnull, "/dev/zero":
        with open(path) as file:
            assert run("-", stdin=file, status=1).stderr.startswith("tapvm: standard input: ")
    controller, terminal = pty.openpty()
    with open(controller), open(terminal):
        assert "is a terminal" in run("-", stdin=terminal, status=2).stderr


def test_an_option_after_the_module_gets_a_hint_where_it_is_the_likely_cause():
    def hint(module, *args, **more):
        found = re.search(r"note: (\S+) follows the module", run(module, *args, **more).stderr)
        return found and found[1]
    ends = h.c("#include <stdlib.h>\nint main(int c, char **v) { return atoi(v[1]); }")
    assert hint(ends, 3, "--dir", ".", status=3) == "--dir"
    assert hint(ends, 3, "--histogram", "input", status=3) == "--histogram"
    assert hint(h.wat(VALUES), "--invoke", "i32", 1, status=1) == "--invoke"
    assert hint(h.wat(VALUES), 1, "-o", "x", options=["--invoke=i32"], status=2) == "-o"
    assert hint(h.wat('(module (func (export "_start")))'), "--trace") == "--trace"
    assert not hint(ends, 0, "--dir", ".")
    assert not hint(ends, 3, "--format=esm", "-o", "x", "--help", "--allow-precompiled", status=3)


def limit_file_size(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@pytest.mark.parametrize("report", ["--trace", "--histogram=function", "--trace-compilation"])
def test_a_report_past_the_limit_on_file_size_leaves_the_guest_running(report, tmp_path):
    options = ["--tier=compiled", report, "-o", tmp_path / "report"]
    result = subprocess.run(h.tapvm_run(h.c(SHOW, name="show"), options=options), text=True,
                            capture_output=True, preexec_fn=limit_file_size(10))
    assert (result.returncode, result.stdout) == (1, "arg show.wasm\n")
    assert f"cannot write to {tmp_path}/report: File too large" in result.stderr


def test_a_perf_map_past_the_limit_on_file_size_is_reported():
    result = subprocess.run(h.tapvm_run(h.c(SHOW, name="show"),
                                        options=["--tier=compiled", "--perf-map"]),
                            text=True, capture_output=True, preexec_fn=limit_file_size(0))
    assert (result.returncode, result.stdout) == (0, "arg show.wasm\n")
    os.unlink(re.search(r"warning: cannot write to (\S+): File too large", result.stderr)[1])


@pytest.mark.parametrize("words", [["dump"], ["dump", "--instructions"], ["run", "--help"]])
def test_standard_output_past_the_limit_on_file_size_is_reported(words):
    module = [h.wat(VALUES)] if words == ["dump"] else []
    result = h.run([h.TAPVM, *words, *module], preexec_fn=limit_file_size(300), status=1)
    assert "File too large" in result.stderr


def test_a_filter_says_when_the_names_are_gone_or_it_names_an_import():
    source = """(module (import "wasi_snapshot_preview1" "sched_yield" (func $y (result i32)))
      %s (func $main (export "_start")))"""
    for command in ["run", "--histogram"], ["dump"]:
        def warning(functions, name, **flags):
            module = h.wat(source % functions, **flags)
            return h.run([h.TAPVM, *command, "--filter", name, module]).stderr.splitlines()[0]
        assert "wasm-opt" in warning("(func $divide)", "divide", flags=())
        assert "wasm-opt" in warning("", "divide", flags=())
        assert "wasm-opt" in warning("(func)", "divide")
        assert warning("(func $other)", "divide").endswith("matches the filter 'divide'")
        assert "'sched_yield' is an import" in warning("", "yield")


def test_a_report_never_replaces_an_input(tmp_path):
    module, data, other = tmp_path / "app.wasm", tmp_path / "data", tmp_path / "other.wasm"
    contents = {module: h.c(SHOW, name="show").read_bytes(), data: b"precious"}
    contents[other] = contents[module]
    for path, content in contents.items():
        path.write_bytes(content)

    def refusal(output, *words, options=(), **more):
        return run(*words, options=["--histogram", "-o", output, *options], cwd=tmp_path, status=2,
                   **more).stderr
    assert "overwrite the module" in refusal("./app.wasm", module)
    with open(module) as file:
        assert "overwrite the module" in refusal(module, "-", stdin=file)
    assert "a WebAssembly module" in refusal(other, module)
    with open(data) as file:
        assert "standard input" in refusal(data, module, stdin=file)
    assert "argument 'data'" in refusal(data, module, "data", options=["--dir=."])
    assert "argument '--in=/x/data'" in refusal(data, module, "--in=/x/data",
                                                options=["--dir=.::/x/"])
    assert {path: path.read_bytes() for path in contents} == contents
    with open(os.devnull) as null:
        run(module, options=["--histogram", "-o", os.devnull], stdin=null)


@pytest.mark.parametrize("report", ["--trace", "--histogram-interval=1ms"])
def test_a_report_that_fails_says_so_while_the_guest_runs_on(report):
    options = [report, "-o", "/dev/full", "--invoke=spin"]
    process = h.start(h.tapvm_run(h.wat(ENDLESS), options=options))
    process.wait_for_line("the guest runs on.*No space left", stream="stderr")
    assert process.returncode is None


def test_max_stack_sets_how_deep_a_guest_can_call():
    module = h.wat("""(module (func $down (export "down") (param i32)
      (if (local.get 0) (then (call $down (i32.sub (local.get 0) (i32.const 1)))))))""")

    def down(size, status):
        return run(module, 300_000, options=["--invoke=down", "--max-stack", size], status=status)
    assert "call stack exhausted" in down("4M", 134).stderr
    down("256M", 0)
    assert "4 MiB" in down("1M", 2).stderr
