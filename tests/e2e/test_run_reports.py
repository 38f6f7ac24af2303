"""The in-process reports of `tapvm run`: --trace, --histogram, their filters and their file."""

import fcntl
import os
import re
import signal
from collections import Counter

import pytest

import harness as h

# n runs through 3, 2, 1 and 0, and the last call of $invert traps.
COUNTED = """(module $counted
  (import "wasi_snapshot_preview1" "sched_yield" (func $yield (result i32)))
  (func $invert (param $n i32) (result i32)
    i32.const 12  local.get $n  i32.rem_u   ;; 4 times, the trap included
    return)                                 ;; 3 times, so the end never
  (func $main (export "_start") (local $n i32)
    i32.const 4  local.set $n
    loop $again                                         ;; once
      local.get $n  i32.const 1  i32.sub  local.tee $n  ;; 4 times
      call $invert                                      ;; 4 times
      drop                                              ;; 3 times, as are the next two lines
      block $skip
        local.get $n  i32.const 3  i32.eq  br_if $skip
        local.get $n  i32.const 2  i32.eq               ;; twice
        if                                              ;; twice
          nop
        else                                            ;; once, when n is 2
          nop
        end                                             ;; once, when n is 1
      end                                               ;; twice
      br $again                                         ;; 3 times
    end))"""

IN_INVERT = Counter({"i32.const": 4, "local.get": 4, "i32.rem_u": 4, "return": 3})
IN_MAIN = Counter({
    "i32.const": 1 + 4 + 3 + 2, "local.set": 1, "loop": 1, "local.get": 4 + 3 + 2, "i32.sub": 4,
    "local.tee": 4, "call": 4, "drop": 3, "block": 3, "i32.eq": 3 + 2, "br_if": 3, "if": 2,
    "nop": 2, "else": 1, "end": 1 + 2, "br": 3})

SPIN = '(module (func (export "_start") (loop (br 0))))'
NOTHING = '(module (func (export "_start")))'


def run(module, *options, status=134, **more):
    return h.run(h.tapvm_run(module, options=options), status=status, **more)


def report(module, *options, **more):
    return h.json_lines(run(module, *options, "--format", "JSON", "-o", "-", **more).stdout)


def by(key, rows):
    sums = Counter()
    for row in rows:
        sums[row[key]] += row.get("count", 1)
    return sums


def test_the_histogram_and_the_trace_both_give_the_executed_instructions(tier):
    *lines, end, histogram = report(h.wat(COUNTED), "--trace", "--histogram")
    expected = IN_INVERT + IN_MAIN
    assert by("opcode", histogram["rows"]) == by("opcode", lines) == expected
    assert (histogram["total"], histogram["lost"]) == (expected.total(), 0)
    assert end == {"events": expected.total(), "lost": 0}
    assert [line["sequence"] for line in lines] == list(range(1, len(lines) + 1))


def test_every_group_adds_its_key(tier):
    groups = "--histogram=module, Language,source,process,thread,tier,function"
    process = run(h.wat(COUNTED), groups, "--format=json", "--top", "1", "-o", "-")
    [histogram] = h.json_lines(process.stdout)
    [row] = histogram["rows"]
    assert histogram["total"] == (IN_INVERT + IN_MAIN).total()
    assert row.pop("tier") == tier
    assert int(row.pop("id"), 16) & 0xffffffff == 2
    assert row == {"module": "counted", "language": "unknown", "source": "unknown",
                   "pid": process.pid, "thread": process.pid, "function": "main",
                   "opcode": "i32.const", "count": 10}


def test_text_goes_to_standard_error_before_the_trap():
    process = run(h.wat(COUNTED), "--histogram=function", "--trace")
    assert process.stdout == ""
    assert re.search(r"^ +\d+ +\d+  invert +0x\w+  i32.rem_u +\[i32:12 i32:0\]\n73 events, 0 lost\n"
                     r"73 instructions in .*\n.*function > opcode\n +58 +79.5% +█+.? +main\n"
                     r"(.*\n)*tapvm: trap", process.stderr, re.MULTILINE)


def test_source_and_language_come_from_dwarf(tier):
    module = h.c("int twice(int n) {\n  return n << 1;\n}\nint main(void) { return twice(0); }",
                 name="twice", flags=("-O0", "-g"))
    *lines, _, histogram = report(module, "--trace", "--histogram=source,language",
                                  "--filter", "=twice", status=0)
    [shift] = [line for line in lines if line["opcode"] == "i32.shl"]
    assert (os.path.basename(shift["file"]), shift["line"]) == ("twice.c", 2)
    assert {(row["source"], row["language"]) for row in histogram["rows"]} == {(shift["file"], "C")}


def test_a_trace_line_has_its_offset_immediates_and_every_operand(tier):
    arguments = "".join(f"(i64.const {-n})" for n in range(12))
    module = h.wat(f"""(module (func $many (param {"i64 " * 12}))
                         (func (export "_start") (call $many {arguments})))""")
    lines = report(module, "--trace", status=0)
    assert (lines[1]["opcode"], lines[1]["immediates"]) == ("i64.const", "-1")
    assert lines[12]["operands"] == [f"i64:{-n}" for n in range(12)]
    listing = h.run(["wasm-objdump", "-d", module]).stdout
    assert re.search(rf"{lines[12]['offset']:06x}: .*\| call 0", listing)


@pytest.mark.parametrize("options, expected", [
    (["--filter", "vert"], IN_INVERT),
    (["--filter", " ~inv*t , "], IN_MAIN),
    (["--filter", "=main,invert", "--module-filter", "count"], IN_INVERT + IN_MAIN),
])
def test_filters_narrow_both_reports(options, expected, tier):
    *lines, _, histogram = report(h.wat(COUNTED), "--trace", "--histogram", *options)
    assert by("opcode", histogram["rows"]) == by("opcode", lines) == expected


@pytest.mark.parametrize("options, warning", [
    (["--filter", "Invret"], "no function matches the filter 'Invret'; near names: 'invert'"),
    (["--filter", "yield"], "no function matches the filter 'yield'"),
    (["--module-filter", "other"], "no module matches the filter 'other'; this one is named"),
])
def test_a_filter_that_matches_nothing_warns(options, warning):
    process = run(h.wat(COUNTED), "--histogram", *options)
    assert process.stderr.startswith(f"tapvm: warning: {warning}")
    assert "\n0 instructions" in process.stderr


def test_report_options_without_a_report_warn(tmp_path):
    assert "without --trace" in run(h.wat(NOTHING), "-o", tmp_path / "out", status=0).stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("flags, name", [(("--debug-names",), "invert"), ((), "func[1]")])
def test_imports_count_in_the_one_numbering_of_functions(flags, name):
    module = h.wat(COUNTED, flags=flags)
    *lines, _, histogram = report(module, "--trace", "--histogram=function", "--filter", f"={name}")
    indexes = {int(row["id"], 16) & 0xffffffff for row in lines + histogram["rows"]}
    assert indexes == {1}
    assert re.search(rf"#0  {re.escape(name)} \(\S+, function 1,", run(module).stderr)


def with_names(names, path):
    """A module whose `_start` calls one function of each name; the last of them traps."""
    def sized(data):
        return bytes([len(data) & 0x7f | 0x80, len(data) >> 7]) + data
    functions = "(func nop)" * (len(names) - 1) + "(func unreachable)"
    calls = "".join(f"(call {index})" for index in range(len(names)))
    code = h.wat(f'(module {functions} (func (export "_start") {calls}))', flags=()).read_bytes()
    entries = b"".join(bytes([index]) + sized(name.encode()) for index, name in enumerate(names))
    section = sized(b"name") + b"\x01" + sized(bytes([len(names)]) + entries)
    path.write_bytes(code + b"\x00" + sized(section))
    return path


def test_awkward_names_stay_text_in_every_output(tmp_path):
    shown = {'say "hi" \\': 'say "hi" \\', "two\nlines": r"two\x0alines", "nul\0x": r"nul\x00x",
             "関数": "関数", "\u202eevil": r"\xe2\x80\xaeevil", "\x1b[2J": r"\x1b[2J"}
    module = with_names(list(shown), tmp_path / "odd\x1b.wasm")
    *lines, _, histogram = report(module, "--trace", "--histogram=function,module")
    assert set(by("function", lines)) == set(by("function", histogram["rows"])) == {
        "_start", *shown.values()}
    text = run(module, "--trace", "--histogram=function,module").stderr
    assert not re.search("[\0\x1b\u202e]", text)
    assert r"#0  \x1b[2J (odd\x1b.wasm" in text
    [pasted] = report(module, "--histogram=function", "--filter", r"=two\x0alines")
    assert set(by("function", pasted["rows"])) == {r"two\x0alines"}


def test_equal_and_long_names_keep_their_own_rows(tmp_path):
    names = ["twin", "twin", "x" * 250 + "a" * 50, "x" * 250 + "b" * 50]
    module = with_names(names, tmp_path / "twins.wasm")
    [histogram] = report(module, "--histogram=function", "--filter", "~_start")
    assert sorted({row["id"]: row["function"] for row in histogram["rows"]}.values()) == names
    text = run(module, "--histogram=function").stderr
    assert len(set(re.findall(r"twin \(id (0x\w+)\)", text))) == 2


def test_intervals_add_up_to_the_whole_run(tier):
    module = h.wat("""(module
      (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
      (memory (export "memory") 1) (data (i32.const 0) "\\08\\00\\00\\00\\01")
      (func (export "_start")
        (loop (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 16)))
              (br_if 0 (i32.load (i32.const 16))))))""")
    options = ["--histogram-interval", "10ms", "--format", "json"]
    process = h.start(h.tapvm_run(module, options=options))

    def busy_intervals():
        return len(re.findall(r'"total": [1-9]', process.stderr))

    for _ in range(3):
        seen = busy_intervals()
        process.send("x")
        process.wait_until(lambda: busy_intervals() > seen)
    process.close_input()
    reports = h.json_lines(process.wait().stderr)
    [whole] = report(module, "--histogram", input="xxx", status=0)
    assert sum(part["total"] > 0 for part in reports) > 1
    assert by("opcode", [row for part in reports for row in part["rows"]]) == by(
        "opcode", whole["rows"])


def test_intervals_are_printed_during_a_start_function():
    module = h.wat("(module (func $spin (loop (br 0))) (start $spin))")
    process = h.start(h.tapvm_run(module, options=["--histogram-interval=10ms"]))
    process.wait_for_line(r" br$", stream="stderr")


def test_a_timeout_still_writes_the_report(tmp_path):
    run(h.wat(SPIN), "--timeout=50ms", "--histogram", "-o", tmp_path / "out", status=1)
    assert " instructions in " in (tmp_path / "out").read_text()


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
@pytest.mark.parametrize("option", ["--trace", "--histogram", "--histogram-interval=10ms"])
def test_a_timeout_ends_a_run_whose_reader_has_stalled(option, stream):
    reader, writer = os.pipe()
    with open(reader, "rb"), open(writer, "wb", buffering=0) as full:
        full.write(bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
        place = ["-o", "-"] if stream == "stdout" else []
        result = run(h.wat(SPIN), "--timeout=50ms", option, *place, status=1, **{stream: full})
    if stream == "stdout":
        assert "timeout: the guest was stopped" in result.stderr
        assert "its reader stalled" in result.stderr


def test_the_output_file_is_replaced_only_by_a_run_that_starts(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    old.write_text("precious\n" * 100)
    unlinkable = h.wat('(module (import "env" "log" (func)) (func (export "_start")))')
    for module in (tmp_path / "absent.wasm", h.wat("(module)"), unlinkable):
        for path in (old, new):
            run(module, "--trace", "--histogram", "-o", path, status=1)
    assert old.read_text() == "precious\n" * 100
    assert not new.exists()
    assert run(h.wat(NOTHING), "--histogram", "--format=json", "-o", old, status=0).stderr == ""
    assert [part["total"] for part in h.json_lines(old.read_text())] == [1]


def test_the_module_is_never_the_output_file(tmp_path):
    module, link = tmp_path / "app.wasm", tmp_path / "link"
    module.write_bytes(h.wat(NOTHING).read_bytes())
    link.symlink_to(module)
    assert "overwrite the module" in run(module, "--trace", "-o", link, status=2).stderr
    assert module.read_bytes() == h.wat(NOTHING).read_bytes()


@pytest.mark.parametrize("option", ["--trace", "--histogram"])
def test_a_report_that_cannot_be_written_fails_the_run(option, tmp_path):
    full = run(h.wat(NOTHING), option, "-o", "/dev/full", status=1)
    assert full.stderr == "tapvm: cannot write to /dev/full: No space left on device\n"
    assert "No such file" in run(h.wat(NOTHING), option, "-o", tmp_path / "a/b", status=1).stderr


@pytest.mark.parametrize("option", ["--trace", "--histogram-interval=10ms"])
def test_an_endless_report_ends_with_its_reader(option):
    reader, writer = os.pipe()
    process = h.start(h.tapvm_run(h.wat(SPIN), options=[option, "-o", "-"]), stdout=writer)
    os.close(writer)
    assert os.read(reader, 1)
    os.close(reader)
    assert "Broken pipe" in process.wait(-signal.SIGPIPE).stderr


def test_a_guest_cannot_write_into_the_report_through_a_closed_descriptor(tmp_path):
    module = h.c('#include <stdio.h>\nint main(void) { puts("guest"); }')
    run(module, "--histogram", "--format=json", "-o", tmp_path / "out", status=0,
        preexec_fn=lambda: os.close(1))
    assert len(h.json_lines((tmp_path / "out").read_text())) == 1
