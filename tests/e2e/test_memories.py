"""Several memories and 64-bit ones: where accesses land, their limits, and what observers say."""

import re

import pytest

import harness as h
import observing as o

GIB = 1 << 30
LEVELS = {"interpreted": ("interpreted", {}), "quick": ("compiled", {}),
          "optimised": ("compiled", {"TAPVM_FORCE_LEVEL_2": "1"})}
each_level = pytest.mark.parametrize("level", LEVELS)


def wat(source):
    return h.wat(source, flags=("--debug-names", "--enable-memory64", "--enable-multi-memory"))


def invoke(module, name, *arguments, level="interpreted", options=(), status=0):
    tier, env = LEVELS[level]
    return h.run([h.TAPVM, "run", "--tier", tier, *options, "--invoke", name, module, *arguments],
                 env=env, status=status)


WIDE = """(module (memory i64 1)
  (func $load (export "load") (param i64) (result i32)
    (drop (i32.load8_u (i64.const 0)))
    (i32.load offset=4 (local.get 0)))
  (func (export "high") (param $at i64) (result i64 i64 i64 i32)
    (memory.grow (i64.const 81920))
    (i64.store (local.get $at) (i64.const 7))
    (memory.copy (i64.add (local.get $at) (i64.const 8)) (local.get $at) (i64.const 8))
    (memory.fill (i64.add (local.get $at) (i64.const 9)) (i32.const 1) (memory.size))
    (i64.load offset=8 (local.get $at))
    (i64.load (i64.and (local.get $at) (i64.const 0xffffffff)))
    (i32x4.extract_lane 2 (v128.load (local.get $at))))
  (func (export "fill") (param i64 i64) (memory.fill (local.get 0) (i32.const 1) (local.get 1)))
  (func (export "grow") (param i64) (result i64) (memory.grow (local.get 0))))"""

# WASI's memory is the second, and both have something else at each address.
TWO = """(module
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (memory $first 1) (memory $second 1) (export "memory" (memory $second))
  (data (memory $first) (i32.const 0) "\\10\\00\\00\\00\\06\\00\\00\\00________first\\00")
  (data (memory $second) (i32.const 0) "\\10\\00\\00\\00\\06\\00\\00\\00________second\\00")
  (func $in_first (param i32) (i32.store $first (i32.const 64) (i32.const 1)))
  (func $in_second (param i32) (i32.store $second (i32.const 64) (i32.const 2)))
  (func $in_both (param i32)
    (memory.copy $first $second (i32.const 68) (i32.const 64) (i32.const 4)))
  (func $in_neither (param i32))
  (func $start (export "_start")
    (call $in_first (i32.const 16)) (call $in_second (i32.const 16))
    (call $in_both (i32.const 16)) (call $in_neither (i32.const 16))
    (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8))))
  (func (export "mixed") (param $at i32) (result i32 i32 i32)
    (call $in_first (i32.const 0)) (call $in_second (i32.const 0)) (call $in_both (i32.const 0))
    (i32.load $second (i32.add (local.get $at) (i32.const 0)))
    (i32.load $first (local.get $at))
    (i32.load $first offset=4 (local.get $at)))
  (func (export "grow") (result i32 i32 i32)
    (memory.grow $first (i32.const 1)) (memory.grow $second (i32.const 2))
    (memory.grow $second (i32.const 1)))
  (func (export "trap") (call $start) unreachable))"""
SILENT = TWO.replace("(i32.const 1) (i32.const 8)", "(i32.const 0) (i32.const 8)")


@each_level
def test_a_64_bit_memory_is_used_past_4_gib(level):
    result = invoke(wat(WIDE), "high", 4 * GIB + 64, level=level)
    assert result.stdout.split() == ["1", str(0x0101010101010107), "0", str(0x01010107)]


@each_level
def test_no_64_bit_address_wraps_and_the_trap_names_its_instruction(level):
    module = wat(WIDE)
    [offset] = re.findall(r"^ *(?:0x)?([0-9a-f]+)\b.*i32\.load offset=4",
                          h.run([h.TAPVM, "dump", module]).stdout, re.M)
    assert invoke(module, "load", 65528, level=level).stdout == "0\n"
    for address in (65529, 4 * GIB, 64 * GIB - 4, 128 * GIB, -4):
        error = invoke(module, "load", address, level=level, status=134).stderr
        assert "out of bounds memory access" in error and f"offset {int(offset, 16):#x})" in error
    assert "out of bounds" in invoke(module, "fill", 8, -8, level=level, status=134).stderr


@each_level
def test_an_index_into_a_64_bit_table_keeps_its_high_bits(level, tmp_path):
    narrow = h.wat("""(module (table 2 funcref) (func $seven (result i32) (i32.const 7))
      (elem $items func $seven)
      (func (export "call") (param i64) (result i32)
        (table.init $items (i64.const 1) (i32.const 0) (i32.const 1))
        (call_indirect (result i32) (local.get 0))))""", flags=["--no-check"]).read_bytes()
    module = tmp_path / "wide.wasm"
    module.write_bytes(narrow.replace(b"\x70\x00\x02", b"\x70\x04\x02"))
    assert invoke(module, "call", 1, level=level).stdout == "7\n"
    error = invoke(module, "call", 4 * GIB + 1, level=level, status=134).stderr
    assert f"undefined element {4 * GIB + 1}" in error


@each_level
def test_each_access_goes_to_its_own_memory(level):
    assert invoke(wat(TWO), "mixed", 64, level=level).stdout.split() == ["2", "1", "2"]


def test_precompiled_code_finds_each_memory(tmp_path):
    h.run([h.TAPVM, "compile", "-o", tmp_path / "out.wasm", wat(TWO)])
    result = invoke(tmp_path / "out.wasm", "mixed", 64, level="quick",
                    options=["--allow-precompiled"])
    assert (result.stdout.split(), result.stderr) == (["2", "1", "2"], "")


def test_wasi_uses_the_memory_that_is_exported_as_memory():
    assert h.run(h.tapvm_run(wat(TWO))).stdout == "second"


def test_the_limit_holds_for_all_memories_together():
    result = invoke(wat(TWO), "grow", options=["--max-memory", "256K"])
    assert result.stdout.split() == ["1", "-1", "1"]
    refused = h.run(h.tapvm_run(wat(TWO), options=["--max-memory", "64K"]), status=None)
    assert "memories together start with more than the limit" in refused.stderr


@pytest.mark.parametrize("pages, options, old", [
    (16 * GIB // 65536, [], -1), (16 * GIB // 65536, ["--max-memory", "17G"], 1),
    (64 * GIB // 65536, ["--max-memory", "100G"], -1), (1 << 48, [], -1), (-1, [], -1)])
def test_a_64_bit_memory_meets_its_limit(pages, options, old):
    assert int(invoke(wat(WIDE), "grow", pages, options=options).stdout) == old


def test_a_core_dump_has_every_memory(tmp_path):
    core = tmp_path / "core.wasm"
    invoke(wat(TWO), "trap", options=["--coredump", core], status=134)
    assert re.findall(r"^memory (\d): 65536 bytes, of which 4096",
                      h.run([h.TAPVM, "dump", core]).stdout, re.M) == ["0", "1"]
    text = h.run(["wasm-objdump", "-x", core]).stdout
    assert re.findall(r"memory=(\d).*?(first|second)", text, re.S) == [
        ("0", "first"), ("1", "second")]


def test_a_core_dump_keeps_an_address_past_4_gib(tmp_path):
    core = tmp_path / "core.wasm"
    invoke(wat(WIDE), "high", 5 * GIB, options=["--coredump", core], status=134)
    assert f"memory: {5 * GIB + 65536} bytes" in h.run([h.TAPVM, "dump", core]).stdout
    assert f"(i64.const {5 * GIB})" in h.run(["wasm2wat", "--enable-memory64", core]).stdout


def launch(*arguments, argv, **options):
    return o.events(o.launch(*arguments, argv=argv, **options))


@pytest.mark.root
@pytest.mark.parametrize("arguments, touched", [
    (["--address", "64+4"], [("in_first", None, 0)]),
    (["--address", "64+4", "--memory", "1"], [("in_second", None, 1), ("in_both", 1, 0)]),
    (["--memory", "0"], [("in_first", None, 0), ("in_both", 1, 0)]),
    (["--access", "write"], [("in_first", None, 0), ("in_second", None, 1), ("in_both", 1, 0)])])
def test_a_trace_tells_memories_apart(arguments, touched):
    argv = h.tapvm_run(wat(SILENT))
    assert [(line["function"], *(line[key].get("memory", 0) if key in line else None
                                 for key in ("read", "written")))
            for line in launch("trace", *arguments, argv=argv)] == touched


@pytest.mark.root
def test_a_value_is_read_from_its_functions_memory_or_is_unknown():
    argv = h.tapvm_run(wat(SILENT))
    calls = launch("calls", "--filter", "in_", "--show", "str(arg0)", argv=argv)
    assert {call["function"]: call["values"]["str(arg0)"] for call in calls} == {
        "in_first": "first", "in_second": "second", "in_both": None, "in_neither": "second"}


@pytest.mark.root
def test_a_watch_is_on_one_memory():
    argv = h.tapvm_run(wat(SILENT))
    for arguments, value in (([], 2), (["--memory", "0"], 1)):
        assert [write["new"] for write in launch("watch", "--address", "64", *arguments,
                                                 argv=argv)] == [value]
    for arguments, words in ((["64", "--memory", "2"], "has no memory 2"),
                             ([str(9 * GIB)], "a 32-bit memory ends at 4 GiB")):
        assert words in o.launch("watch", "--address", *arguments, argv=argv, status=None).stderr


ORDERS = """#include <tapvm/guest.h>
struct order { long id; const char *name; struct order *next; };
struct { char pad; long total; } sums;
__attribute__((noinline)) void place(struct order *order, int count) {
    TAPVM_TRACEPOINT(shop, place, order->name);
    sums.total += order->id * count;
}
__attribute__((export_name("_start"))) void start(void) {
    __builtin_wasm_memory_grow(0, 70000);
    struct order *high = (struct order *)0x100000040;
    char *name = (char *)(high + 2);
    name[0] = 'h', name[1] = 'i';
    high[0] = (struct order){1L << 40, name, high + 1};
    high[1].id = 5;
    place(high, 2);
}"""


@pytest.mark.root
@pytest.mark.parametrize("dwarf", ["-gdwarf-4", "-gdwarf-5"])
def test_observers_follow_the_pointers_of_a_wasm64_program(dwarf):
    argv = h.tapvm_run(h.c(ORDERS, flags=("--target=wasm64", "-nostdlib", "-Wl,--no-entry", "-O1",
                                          dwarf, f"-I{h.ROOT}/include")))
    shown = {"order->id": 1 << 40, "order->name": "hi", "order->next->id": 5, "count": 2,
             "u64(arg0)": 1 << 40, "sums.total": 0}
    [call] = launch("calls", "--filter", "=place", "--show", ",".join(shown), argv=argv)
    assert call["values"] == shown
    [event] = launch("events", argv=argv)
    assert list(event["values"].values()) == ["hi"]
    [read] = launch("trace", "--address", "0x100000040", "--access", "read", argv=argv)
    assert (read["read"], read["line"]) == ({"address": 0x100000040, "bytes": 8}, 6)
    writes = launch("watch", "--address", "sums.total", "--address", "0x100000058+8", argv=argv)
    assert [write["new"] for write in writes] == [5, 1 << 41]
