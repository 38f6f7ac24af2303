"""`tapvm dump`: listings, source lines, and files that are not modules."""

import re
import subprocess

import pytest

import harness as h

C_GUEST = """\
#include <stdio.h>
__attribute__((noinline)) int ratio(int a, int b)
{
    return a / b;
}
int main(int argc, char **argv) { printf("%d %f\\n", ratio(60, argc), argc * 0.5); }
"""


def dump(*args, **options):
    return h.run([h.TAPVM, "dump", *args], **options)


def our_instructions(text):
    return re.findall(r"^([0-9a-f]{6,}): +(\S+)", text, re.M)


def wabt_instructions(module):
    text = h.run(["wasm-objdump", "-d", module]).stdout
    found = re.findall(r"^ ([0-9a-f]{6,}):[0-9a-f ]+\| +([a-z]\S*)", text, re.M)
    return [(offset, name) for offset, name in found if not name.startswith("local[")]


def test_a_listing_shows_the_interface_the_locals_and_nested_code():
    module = h.wat("""(module $app
        (import "env" "log" (func $log (param i32)))
        (memory (export "memory") 1 2)
        (func $main (export "main") (param i32) (result i32) (local i64 i64 f32)
          (if (local.get 0) (then (call $log (i32.const -7))) (else nop))
          (i32.load offset=8 (local.get 0))))""")
    text = re.sub(r"^[0-9a-f]{6}:", "OFFSET:", dump(module).stdout, flags=re.M)
    assert text.startswith("module app: ")
    assert "\nsection custom name: " in text
    assert text.endswith("""
import env.log: func[0] (param i32)
export memory: memory[0] 1 to 2 pages
export main: func[1] (param i32) (result i32)

func[1] <main> (param i32) (result i32)
        local 1..2 i64
        local 3 f32
OFFSET: local.get 0
OFFSET: if
OFFSET:   i32.const -7
OFFSET:   call 0 <log>
OFFSET: else
OFFSET:   nop
OFFSET: end
OFFSET: local.get 0
OFFSET: i32.load offset=8
OFFSET: end
""")


def test_offsets_and_opcodes_equal_those_of_wasm_objdump():
    module = h.c(C_GUEST)
    ours = our_instructions(dump(module).stdout)
    assert len(ours) > 1000
    assert ours == wabt_instructions(module)


def test_an_instruction_follows_its_source_line():
    text = dump("--filter", "=ratio", h.c(C_GUEST)).stdout
    assert re.findall(r"^func\[\d+\] (.*) /.*\.c:(\d+)$", text, re.M) == [
        ("<ratio> (param i32 i32) (result i32) ;; C,", "2")]
    assert re.findall(r";; /.*\.c:(\d+)", text[:text.index("i32.div_s")])[-1] == "4"


def test_rust_names_have_no_hash_and_no_escapes():
    text = dump(h.rust('fn main() { println!("{:?}", vec![1]); }'), "--filter", "fmt").stdout
    names = re.findall(r"^func\[\d+\] <(.*)>", text, re.M)
    assert "core::fmt::write" in names
    assert not [name for name in names if re.search(r"::h[0-9a-f]{16}|\$LT\$|^_ZN", name)]
    assert ";; Rust, " in text


def test_mangled_cxx_names_are_demangled():
    module = h.cxx("namespace n { int f(long) { return 0; } } int main() { return n::f(1); }",
                   flags=["-g", "-Wl,--no-demangle"])
    assert "<n::f(long)> (param i32) (result i32) ;; C++, " in dump(module).stdout


def test_a_guests_names_cannot_reach_the_terminal_raw():
    text = dump(h.wat(r'(module (import "\1b[2J" "\0a" (func)) (func (export "\1b]0;")))')).stdout
    assert "\x1b" not in text
    assert r"import \x1b[2J.\x0a: func[0]" in text


def test_a_long_branch_table_is_listed_whole():
    labels = " ".join(["0"] * 5000)
    assert f"br_table {labels}\n" in dump(h.wat(f"(func i32.const 0 br_table {labels})")).stdout


def test_a_module_can_come_through_a_pipe():
    module = h.c(C_GUEST)
    piped = h.run(["sh", "-c", 'cat "$1" | "$0" dump /dev/stdin', h.TAPVM, module]).stdout
    assert our_instructions(piped) == our_instructions(dump(module).stdout)


def test_the_instruction_set_is_listed():
    text = dump("--instructions").stdout
    assert re.search(r"^0x6a +i32\.add +- +\[i32 i32\] -> \[i32\]$", text, re.M)


@pytest.mark.parametrize("command", ["dump", "run"])
@pytest.mark.parametrize("contents, cause", [
    (b"", "empty"),
    (b"(module)", "wat2wasm"),
    (b"\0asm\x0c\0\1\0", "component"),
    (b"\0asm\1\0\0\0\1\4\1", "section type, offset 0xb: the file is truncated"),
    (b"\0asm\1\0\0\0\5\4\1\x08\1\0", "section memory, memory 0, offset 0xb: needs the custom"),
])
def test_a_bad_file_gets_one_line_with_its_name_and_the_cause(tmp_path, command, contents, cause):
    path = tmp_path / "bad.wasm"
    path.write_bytes(contents)
    result = h.run([h.TAPVM, command, path], status=1)
    assert result.stdout == ""
    assert result.stderr.startswith(f"tapvm: {path}: ")
    assert cause in result.stderr and result.stderr.count("\n") == 1


@pytest.mark.parametrize("args", [[], ["a", "b"], ["--instructions", "a"], ["--nonsense"]])
def test_bad_usage_exits_with_2(args):
    assert dump(*args, status=2).stderr.startswith("tapvm: ")


def test_a_full_disk_is_a_failure():
    with open("/dev/full", "wb") as full:
        result = subprocess.run([h.TAPVM, "dump", h.c(C_GUEST)], stdout=full,
                                stderr=subprocess.PIPE, timeout=h.LIMIT_SECONDS)
    assert result.returncode == 1
    assert b"No space left" in result.stderr


@pytest.mark.workloads
def test_rubys_functions_have_their_own_source_files():
    text = dump("--filter", "=rb_ary_push", h.workload("ruby")).stdout
    assert re.search(r";; C, /.*/array\.c:\d+", text)
