"""tapstat trace --address: the bytes that an access really touches."""

import re

import pytest

import harness as h
from observing import events, launch

pytestmark = pytest.mark.root

ACCESSES = """(module (memory 1) (data $passive "abcdefgh")
  (func (export "_start")
    (i32.store offset=96 (i32.const 4) (i32.const 0))                       ;; 100 to 103
    (i32.store8 offset=900 (i32.const 100) (i32.const 100))                 ;; 1000
    (drop (i64.load (i32.const 93)))                                        ;; 93 to 100
    (drop (i64.load32_u (i32.const 96)))                                    ;; 96 to 99
    (v128.store (i32.const 103) (v128.const i64x2 0 0))                     ;; 103 to 118
    (v128.store16_lane offset=8 7 (i32.const 90) (v128.const i64x2 0 0))    ;; 98 to 99
    (drop (v128.load32_splat (i32.const 104)))                              ;; 104 to 107
    (memory.fill (i32.const 0) (i32.const 0) (i32.const 500))               ;; 0 to 499
    (memory.fill (i32.const 100) (i32.const 0) (i32.const 0))               ;; nothing
    (memory.copy (i32.const 2000) (i32.const 90) (i32.const 11))            ;; from 90 to 100
    (memory.init $passive (i32.const 3000) (i32.const 2) (i32.const 4))))   ;; 3000 to 3003
"""
AT_100_TO_103 = ["i32.store", "i64.load", "v128.store", "memory.fill", "memory.copy"]


def trace(module, *arguments, **options):
    return launch("trace", *arguments, argv=h.tapvm_run(module), **options)


@pytest.mark.parametrize("arguments, opcodes", [
    (["--address", "0X64 + 4"], AT_100_TO_103),
    (["--address", " 0100-0x67\r"], AT_100_TO_103),
    (["--address", "100..103", "--access", "Write"], ["i32.store", "v128.store", "memory.fill"]),
    (["--address", "100", "--access", "read"], ["i64.load", "memory.copy"]),
    (["--address", "1000", "--address", "3003.."], ["i32.store8", "memory.init"]),
    (["--address", "..5"], ["memory.fill"]),
    (["--address", "976+1K", "--opcode", "=i32.store8", "--opcode", "copy"], ["i32.store8"]),
])
def test_an_access_matches_if_it_touches_any_byte_of_any_range(arguments, opcodes):
    assert [line["opcode"] for line in events(trace(h.wat(ACCESSES), *arguments))] == opcodes


def test_a_line_says_what_is_touched(tier):
    def spans(line):
        return [(key, line[key]["address"], line[key]["bytes"])
                for key in ("read", "written") if key in line]
    assert [spans(line) for line in events(trace(h.wat(ACCESSES), "--address", "0.."))] == [
        [("written", 100, 4)], [("written", 1000, 1)], [("read", 93, 8)], [("read", 96, 4)],
        [("written", 103, 16)], [("written", 98, 2)], [("read", 104, 4)], [("written", 0, 500)],
        [("read", 90, 11), ("written", 2000, 11)], [("written", 3000, 4)]]


def test_an_offset_does_not_wrap_around():
    module = h.wat("""(module (memory 1)
                        (func (export "_start") (drop (i32.load offset=8 (i32.const -4)))))""")
    result = trace(module, "--address", "4", status=134)
    assert events(result) == [] and "none passed the tests of --address" in result.stderr


def test_every_write_to_a_c_global_is_found_with_its_line():
    module = h.c("""#include <stdio.h>
        struct { char name[200]; volatile int quota; } settings;
        __attribute__((noinline)) void set(int quota) { settings.quota = quota; }
        __attribute__((noinline)) void wipe(int n) { __builtin_memset(&settings, 0, n); }
        int main(int argc, char **argv) {
            set(7); wipe(199 + argc); wipe(200 + argc); fprintf(stderr, "%p", &settings.quota);
            return settings.quota; }""", flags=("-O2", "-g", "-mbulk-memory"))
    address = h.run(h.tapvm_run(module)).stderr
    text = h.run([h.TAPSTAT, "trace", "--address", f"{address}+4", "--access", "write", "--",
                  *h.tapvm_run(module)]).stdout
    assert re.findall(r"(\w+) +0x\w+  (\S+) .* writes (\S+) +\S+:(\d+)$", text, re.MULTILINE) == [
        ("set", "i32.store", f"{address}+4", "3"),
        ("wipe", "memory.fill", f"{int(address, 16) - 200:#x}+201", "4")]


@pytest.mark.parametrize("value", ["", "quota", "dc0", "0x", "-4", "9-1", "8+0", "8+", "1,024",
                                   "1.5", "0x7f0000001000", "8+0xffffffffffffffff"])
def test_a_bad_range_is_quoted(value):
    result = h.run([h.TAPSTAT, "trace", "--address", value, "--all"], status=2)
    assert f"--address: '{value}'" in result.stderr
