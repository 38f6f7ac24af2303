"""Past a limit a module is refused, and below it costs what its size does. Both under caps."""

import os
import subprocess

import pytest

import crafting as c
import harness as h
from capping import capped
from compiling import COMPILED, LEVEL_2, LOG, events_in, having

MILLION = 1_000_000
EMPTY = c.body(b"")
FIRST_LOCAL = c.LOCAL_GET + c.number(0)
LEAVE_IF = FIRST_LOCAL + c.BR_IF + c.number(0)
THOUSAND_RESULTS = c.signature(results=1000)
WIDE_BLOCK, OTHER_WIDE_BLOCK = b"\x02\x01", b"\x02\x02"


def run(module, directory, *options, megabytes=256, **more):
    (directory / "guest.wasm").write_bytes(module)
    argv = h.tapvm_run(directory / "guest.wasm", options=options)
    return h.run(capped(argv, megabytes, cpu_seconds=5), **more)


def with_many(identifier, item, count=MILLION + 1):
    types = c.section(c.TYPES, c.listed([c.signature()])) if identifier != c.TYPES else b""
    return c.PREAMBLE + types + c.section(identifier, c.repeated(item, count))


def table(elements):
    return b"\x70\0" + c.number(elements)


PAST_A_LIMIT = {
    "types": lambda: with_many(c.TYPES, c.signature()),
    "imports": lambda: with_many(c.IMPORTS, b"\0\0\0\0"),
    "functions": lambda: with_many(c.FUNCTIONS, b"\0"),
    "tables": lambda: with_many(c.TABLES, table(0)),
    "globals": lambda: with_many(c.GLOBALS, c.I32 + b"\0" + c.ZERO + c.END),
    "exports": lambda: with_many(c.EXPORTS, b"\0\0\0"),
    "element segments": lambda: with_many(c.ELEMENTS, b"\1\0\0"),
    "data segments": lambda: with_many(c.DATA, b"\1\0"),
    "parameters": lambda: with_many(c.TYPES, c.signature(parameters=1001), 1),
    "results": lambda: with_many(c.TYPES, c.signature(results=1001), 1),
    "elements": lambda: with_many(c.ELEMENTS, b"\1\0" + c.repeated(b"\0", 10 * MILLION + 1), 1),
    "8 MiB": lambda: c.program(c.body(c.NOP * (8 << 20))),
    "50000 locals": lambda: c.program(c.body(b"", 2**32 - 1)),
    "locals in all functions": lambda: c.program(*[c.body(b"", 50_000)] * 2001),
    "nest": lambda: c.program(c.body(c.BLOCK * (MILLION + 1) + c.END * (MILLION + 1))),
    "operand stack": lambda: c.program(c.body(c.ZERO * 50_001 + c.RETURN)),
    "all tables together": lambda: c.program(EMPTY, tables=c.repeated(table(MILLION), 1000)),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_a_module_past_a_limit_is_refused_by_its_name(limit, tmp_path):
    [line] = run(PAST_A_LIMIT[limit](), tmp_path, status=1).stderr.splitlines()
    cause = line.partition(".wasm")[2] or line
    assert limit in cause and any(word in cause for word in ("limit", "more than", "larger than"))


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    (tmp_path / "huge.wasm").write_bytes(c.PREAMBLE)
    os.truncate(tmp_path / "huge.wasm", 1 << 40)
    argv = capped(h.tapvm_run(tmp_path / "huge.wasm"), megabytes=64, cpu_seconds=5)
    assert "larger than 1024 MiB" in h.run(argv, status=1).stderr


def test_tables_stop_growing_at_a_limit_that_they_share(tmp_path):
    module = h.wat("""(module (table $a 9_999_999 funcref) (table $b 0 funcref)
        (func $grow (result i32) (table.grow $b (ref.null func) (i32.const 1)))
        (func (export "twice") (result i32 i32) (call $grow) (call $grow)))""")
    assert run(module.read_bytes(), tmp_path, "--invoke", "twice").stdout.split() == ["0", "-1"]


def test_huge_names_are_cut_and_marked_in_a_deep_backtrace(tmp_path):
    module = c.program(c.body(c.CALL + c.number(0)))
    module += c.name_section(["漢".encode() * 3 * MILLION], module=b"m" * 9 * MILLION)
    frame = run(module, tmp_path, "--tier=interpreted", status=134).stderr.splitlines()[1]
    assert f" {'漢' * 21844}... ({'m' * 65533}..., " in frame


@pytest.mark.parametrize("dwarf, is_read", [
    ({"directory": b"/src", "files": 1000, "units": 10, "abbreviations": 1000}, True),
    ({"directory": b"/" * 5000}, False),
    ({"directory": b"/" * 500_000, "files": 100_000}, False),
    ({"directory": b"/src", "units": 20_000, "abbreviations": 50_000}, False)])
def test_dwarf_that_would_cost_the_square_of_its_size_gives_no_lines(dwarf, is_read, tmp_path):
    module = c.with_dwarf(c.program(c.body(c.UNREACHABLE)), **dwarf)
    (tmp_path / "guest.wasm").write_bytes(module)
    vm = subprocess.Popen(capped(h.tapvm_run(tmp_path / "guest.wasm"), 1024, 5), text=True,
                          stderr=subprocess.PIPE)
    frame = vm.stderr.read().splitlines()[1]
    assert frame.endswith(" at /src/f:1" if is_read else ")")
    # Running into the cap gives no lines either.
    assert os.wait4(vm.pid, 0)[2].ru_maxrss < 512 << 10


# Each would take hours if its cost were the product of its two large numbers.
SHAPES = {
    "nested blocks": lambda n: c.program(c.body(c.BLOCK * n + c.END * n)),
    "nested loops": lambda n: c.program(c.body(c.LOOP * n + (LEAVE_IF + c.END) * n, 1)),
    "nested ifs": lambda n: c.program(c.body((FIRST_LOCAL + c.IF) * n + c.END * n, 1)),
    "locals by blocks": lambda n: c.program(c.body(b"".join(
        c.BLOCK + LEAVE_IF + c.ZERO + c.LOCAL_SET + c.number(i % 8000) + c.END
        for i in range(n)), 8000)),
    "a table of every label": lambda n: c.program(c.body(
        c.BLOCK * n + FIRST_LOCAL + c.BR_TABLE + c.listed([*map(c.number, range(n))]) + b"\0" +
        c.END * n, 1)),
    "a table of wide labels": lambda n: c.program(c.body(
        WIDE_BLOCK + OTHER_WIDE_BLOCK + c.ZERO * 1001 + c.BR_TABLE + c.listed([b"\0", b"\1"] * n) +
        b"\0" + c.END * 2 + c.RETURN), types=[THOUSAND_RESULTS] * 2),
    "operands by calls": lambda n: c.program(
        c.body(c.ZERO * 8000 + (c.CALL + c.number(1)) * n + c.RETURN), EMPTY),
    "results by branches": lambda n: c.program(c.body(
        WIDE_BLOCK + c.ZERO * 1001 + LEAVE_IF * n + c.BR + c.number(0) + c.END + c.RETURN, 1),
        types=[THOUSAND_RESULTS]),
}
PRODUCTS_IN_THE_COMPILER = ["operands by calls", "results by branches"]


@pytest.mark.parametrize("shape", SHAPES)
def test_an_extreme_function_is_loaded_run_and_counted_in_linear_time(shape, tmp_path):
    result = run(SHAPES[shape](200_000), tmp_path, "--tier=interpreted", "--histogram",
                 "--format=json")
    assert h.json_lines(result.stderr)[0]["total"] > 0


@pytest.mark.parametrize("shape", SHAPES)
def test_the_baseline_compiler_takes_an_extreme_function_in_linear_time(shape, tmp_path):
    events = events_in(run(SHAPES[shape](60_000), tmp_path, *COMPILED, *LOG, megabytes=768).stderr)
    assert [event["reason"] for event in having(events, event="failed")] == (
        ["function too large"] if shape == "results by branches" else [])
    assert having(events, event="start", function="_start")


@pytest.mark.parametrize("shape", SHAPES)
def test_the_optimiser_takes_an_extreme_function_or_leaves_it(shape, tmp_path):
    events = events_in(
        run(SHAPES[shape](4000), tmp_path, *COMPILED, *LOG, megabytes=768, env=LEVEL_2).stderr)
    assert [event["reason"] for event in having(events, event="failed")] == (
        ["function too large"] if shape in PRODUCTS_IN_THE_COMPILER else [])
    assert having(events, event="start", function="_start")


# In a native frame, an operand has a place for each type that it ever holds across a block.
OPERANDS_OF_THREE_TYPES = b"".join(value * 90 + c.BLOCK + c.END + c.DROP * 90
                                   for value in (FIRST_LOCAL, b"\x42\0", b"\x44" + bytes(8)))
LARGE_FRAMES = {"slots": c.body(b"", 8193), "bytes": c.body(OPERANDS_OF_THREE_TYPES, 8100, c.V128)}


@pytest.mark.parametrize("limit", LARGE_FRAMES)
def test_a_frame_past_the_compilers_limits_is_interpreted(limit, tmp_path):
    result = run(c.program(LARGE_FRAMES[limit]), tmp_path, *COMPILED, *LOG, megabytes=768,
                 env=LEVEL_2 if limit == "bytes" else {})
    assert having(events_in(result.stderr), event="failed", reason="frame too large")


def test_a_guest_runs_on_when_llvm_is_out_of_memory(tmp_path):
    result = run(SHAPES["nested loops"](15_000), tmp_path, *COMPILED, megabytes=400, env=LEVEL_2)
    [warning] = result.stderr.splitlines()
    assert warning.endswith("warning: LLVM failed (out of memory), so nothing more is optimised")
